"""Regrouped rows on Spark. The parts of each chunk pass through one shuffle as serialized Arrow batches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from bnspark.core.execution import CachedDataset, Chunk, LazyOutput
from bnspark.core.shuffle import GroupFunction, RowGroup, RowShuffle, combine_groups, take_rows
from bnspark.engines.spark import serialization
from bnspark.engines.spark.arrow_output import OutputBatches
from bnspark.engines.spark.batches import PartitionedBatches, wrap_dataframe
from bnspark.engines.spark.dataset import SparkDataset, compose_functions, shuffle_parts
from bnspark.engines.spark.inputs import ChunkReader
from bnspark.engines.spark.output import SparkOutput, build_output_columns
from bnspark.engines.spark.types import to_spark_batch, to_spark_schema

if TYPE_CHECKING:
    from bnspark.engines.spark.engine import SparkTable

_read_groups = compose_functions(
    serialization.deserialize_result_groups, partial(map, combine_groups), partial(filter, None)
)


@dataclass(frozen=True)
class SparkShuffledRows:
    table: "SparkTable"
    columns: list[str]
    shuffle: RowShuffle
    registry: list[SparkDataset[Any]]

    def _shuffle_chunks(self, batches: PartitionedBatches, read_chunks: ChunkReader) -> Any:
        split = compose_functions(read_chunks, partial(_split_chunks, self.shuffle))
        return shuffle_parts(batches, split, self.shuffle.partition_count)

    def _read_selected_groups(self) -> Callable[[Any], Iterator[RowGroup]]:
        select_columns = partial(self.shuffle.select_columns, columns=self.columns)
        return compose_functions(_read_groups, partial(map, select_columns))

    def cache_groups[Item](self, function: Callable[[RowGroup], Item]) -> CachedDataset[Item]:
        source, read_chunks = self.table.scan_columns(self.columns)
        compute_items = compose_functions(self._read_selected_groups(), partial(map, function))
        return SparkDataset(
            self._shuffle_chunks(source.to_batches(), read_chunks), compute_items, self.registry
        )

    def map_groups(self, function: GroupFunction, schema: pa.Schema) -> LazyOutput:
        source, read_chunks = self.table.scan_columns(self.columns)
        parts = self._shuffle_chunks(wrap_dataframe(source.to_dataframe()), read_chunks)
        compute_output = compose_functions(
            self._read_selected_groups(), partial(_map_groups, function, schema)
        )
        return SparkOutput(parts, compute_output, to_spark_schema(schema))

    def append_columns(
        self, function: GroupFunction, added_schema: pa.Schema, replaced_fields: Sequence[pa.Field] = ()
    ) -> LazyOutput:
        """All input columns pass through the shuffle, so the output is in the order of the groups."""
        scan, output_schema = self.table.plan_output(added_schema, replaced_fields)
        parts = self._shuffle_chunks(wrap_dataframe(scan.source.to_dataframe()), scan.read_chunks)
        compute_columns = compose_functions(
            partial(self.shuffle.select_columns, columns=self.columns), function
        )
        append = partial(_append_to_groups, scan.spark_schema is None, compute_columns, added_schema)
        return SparkOutput(parts, compose_functions(_read_groups, append), output_schema)


def _split_chunks(shuffle: RowShuffle, chunks: Iterator[Chunk]) -> Iterator[tuple[int, RowGroup]]:
    return (
        (part.partition, part) for chunk in chunks for part in shuffle.split_batch(chunk.key, chunk.batch)
    )


def _map_groups(function: GroupFunction, schema: pa.Schema, groups: Iterator[RowGroup]) -> OutputBatches:
    for batch, counters in map(function, groups):
        if batch.num_rows:
            yield to_spark_batch(batch.select(schema.names).cast(schema).columns).columns, counters


def _append_to_groups(
    needs_cast: bool, function: GroupFunction, added_schema: pa.Schema, groups: Iterator[RowGroup]
) -> OutputBatches:
    for group in groups:
        computed, counters = function(group)
        owned = take_rows(group.batch, np.flatnonzero(~group.is_context))
        yield build_output_columns(owned, computed, added_schema, needs_cast), counters
