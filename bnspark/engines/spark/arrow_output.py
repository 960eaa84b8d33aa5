"""Output rows that the executors write through pyarrow, for a filesystem that Spark's writer cannot open."""

import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
from pyspark.sql.types import StructType

from bnspark.core.execution import add_counters
from bnspark.core.filesystem import Location, generate_scratch_name
from bnspark.engines.spark.batches import Batches, PartitionedBatches
from bnspark.engines.spark.passes import aggregate_partitions
from bnspark.engines.spark.types import to_arrow_schema
from bnspark.storage.parquet import open_parquet_writer
from bnspark.storage.staging import remove_on_exit

_CONCURRENT_REQUESTS = 16

# The columns and the counters of each output batch of a partition.
type OutputBatches = Iterator[tuple[list[pa.Array], np.ndarray | None]]
type _WrittenFiles = tuple[list[str], np.ndarray | None]  # The file names, and the summed counters.


def write_with_arrow(
    batches: PartitionedBatches,
    compute_output: Callable[[Batches], OutputBatches],
    schema: StructType,
    destination: Location,
) -> np.ndarray | None:
    """Write one Parquet file for each non-empty partition into `destination`. Return the summed counters.

    Each task attempt writes its own file in a scratch directory. Only the files of the attempts that Spark
    accepted are moved to `destination`, so a retried or speculated task adds no row.
    """
    attempts = destination.parent / generate_scratch_name()
    with remove_on_exit(attempts):
        task = partial(_write_partition, compute_output, schema.names, attempts)
        (names, counters), _ = aggregate_partitions(batches, task, _merge_written_files, "write rows")
        with ThreadPoolExecutor(_CONCURRENT_REQUESTS) as executor:
            (destination / "_SUCCESS").write(b"")  # Creates the directory.
            list(executor.map(lambda name: (attempts / name).move_path(destination / name), names))
    if not names:
        _write_empty_file(destination / "part-empty.parquet", schema)
    return counters


def _write_empty_file(file: Location, schema: StructType) -> None:
    """Readers need a file to find the columns. A nested column gets the null type."""
    fields = [
        field.with_type(pa.null()) if pa.types.is_nested(field.type) else field
        for field in to_arrow_schema(schema)
    ]
    with open_parquet_writer(file, pa.schema(fields)):
        pass


def _write_partition(
    compute_output: Callable[[Batches], OutputBatches],
    column_names: list[str],
    directory: Location,
    batches: Batches,
) -> _WrittenFiles:
    output_batches = compute_output(batches)
    if (first := next(output_batches, None)) is None:
        return [], None
    name, total = f"part-{secrets.token_hex(16)}.parquet", None
    schema = pa.schema(zip(column_names, (column.type for column in first[0]), strict=True))
    with open_parquet_writer(directory / name, schema) as write_columns:
        for columns, counters in chain([first], output_batches):
            write_columns(columns)
            total = add_counters(total, counters)
    return [name], total


def _merge_written_files(first: _WrittenFiles, second: _WrittenFiles) -> _WrittenFiles:
    return first[0] + second[0], add_counters(first[1], second[1])
