"""Output rows of the local engine, as an in-memory table or as one Parquet file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from bnspark.core.execution import add_counters
from bnspark.core.filesystem import Location
from bnspark.logging import track_progress

if TYPE_CHECKING:
    import pandas as pd

type OutputBatch = tuple[pa.RecordBatch, np.ndarray | None]  # Rows and their counters.
type NativeTable = pd.DataFrame | pa.Table


def to_pandas(table: pa.Table) -> "pd.DataFrame":
    return table.to_pandas(maps_as_pydicts="strict")


@dataclass(frozen=True)
class LocalOutput:
    compute_batches: Callable[[], Iterator[OutputBatch]]
    estimated_batch_count: int
    schema: pa.Schema
    convert_table: Callable[[pa.Table], NativeTable] = to_pandas

    def write_parquet(self, destination: Location) -> np.ndarray | None:
        from bnspark.storage.parquet import open_parquet_writer  # Importing the Parquet writer is slow.

        with open_parquet_writer(destination, self.schema) as write_columns:
            return self._consume_batches(lambda batch: write_columns(batch.columns))

    def to_native(self) -> tuple[NativeTable, np.ndarray | None]:
        schema, batches = self.schema, []
        counters = self._consume_batches(
            lambda batch: batches.append(batch if batch.schema.equals(schema) else batch.cast(schema))
        )
        return self.convert_table(pa.Table.from_batches(batches, schema)), counters

    def _consume_batches(self, consume_batch: Callable[[pa.RecordBatch], None]) -> np.ndarray | None:
        """Call `consume_batch` on each batch in order, and return the summed counters."""
        total = None
        with track_progress("chunks", self.estimated_batch_count) as advance:
            for batch, counters in self.compute_batches():
                consume_batch(batch)
                total = add_counters(total, counters)
                advance()
        return total
