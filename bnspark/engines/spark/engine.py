"""The Spark engine. Rows stay on the executors, and only merged results reach the driver."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import SparkSession
from pyspark.sql.types import StructType

from bnspark.core.execution import CachedDataset, Chunk, ColumnFunction, LazyOutput, ShuffledRows
from bnspark.core.shuffle import RowShuffle
from bnspark.engines.spark.arrow_output import OutputBatches
from bnspark.engines.spark.batches import Batches, BatchSource, PartitionedBatches, wrap_dataframe
from bnspark.engines.spark.dataset import SparkDataset, compose_functions
from bnspark.engines.spark.error_translation import translate_spark_errors
from bnspark.engines.spark.inputs import ChunkReader, Scan, SparkInput
from bnspark.engines.spark.output import SparkOutput, build_output_columns
from bnspark.engines.spark.passes import aggregate_partitions, count_task_slots
from bnspark.engines.spark.shuffle import SparkShuffledRows
from bnspark.engines.spark.types import to_spark_batch, to_spark_schema
from bnspark.errors import DataError
from bnspark.sources.schemas import check_added, check_cells

_READ_FAILURE = "Spark cannot read the input"
_GENERATED_BATCHES_PER_TASK = 64
# Scanned items are large and rarely read, and the source's readers need the heap during the scan.
_SCAN_STORAGE_LEVEL = StorageLevel.DISK_ONLY


class SparkTable:
    """An InputTable on Spark. `close` unpersists every dataset that is derived from it."""

    engine = "spark"

    def __init__(self, spark_input: SparkInput) -> None:
        self._input = spark_input
        self._datasets: list[SparkDataset[Any]] = []
        self.schema, self.is_csv = spark_input.schema, spark_input.is_csv

    def scan_columns(self, columns: Sequence[str]) -> tuple[BatchSource, ChunkReader]:
        """Return the source of `columns`, and the function that converts its partitions to chunks."""
        with translate_spark_errors(_READ_FAILURE, DataError):
            scan = self._input.scan_columns(list(columns))
            return scan.source, compose_functions(scan.read_chunks, partial(map, _check_chunk))

    def _scan_columns(self, columns: Sequence[str]) -> tuple[PartitionedBatches, ChunkReader]:
        source, read_chunks = self.scan_columns(columns)
        with translate_spark_errors(_READ_FAILURE, DataError):
            return source.to_batches(), read_chunks

    def cache_chunks[Item](
        self, columns: Sequence[str], function: Callable[[Chunk], Item]
    ) -> CachedDataset[Item]:
        batches, read_chunks = self._scan_columns(columns)
        compute_items = compose_functions(read_chunks, partial(map, function))
        return SparkDataset(batches, compute_items, self._datasets, _SCAN_STORAGE_LEVEL)

    def aggregate_chunks[Result](
        self,
        columns: Sequence[str],
        function: Callable[[Iterator[Chunk]], Result],
        merge: Callable[[Result, Result], Result],
        name: str,
    ) -> Result:
        batches, read_chunks = self._scan_columns(columns)
        result, _ = aggregate_partitions(batches, compose_functions(read_chunks, function), merge, name)
        return result  # type: ignore[no-any-return]

    def append_columns(
        self,
        columns: Sequence[str],
        function: ColumnFunction,
        added_schema: pa.Schema,
        replaced_fields: Sequence[pa.Field] = (),
    ) -> LazyOutput:
        scan, output_schema = self.plan_output(added_schema, replaced_fields)
        compute_output = compose_functions(
            scan.read_chunks,
            partial(_append_to_chunks, scan.spark_schema is None, list(columns), function, added_schema),
        )
        return SparkOutput(scan.source, compute_output, output_schema)

    def shuffle_rows(self, columns: Sequence[str], shuffle: RowShuffle) -> ShuffledRows:
        return SparkShuffledRows(self, list(columns), shuffle, self._datasets)

    def plan_output(
        self, added_schema: pa.Schema, replaced_fields: Sequence[pa.Field]
    ) -> tuple[Scan, StructType]:
        """Return the scan of all columns, and the schema of the output of `append_columns`."""
        check_added(self.schema.names, added_schema)
        with translate_spark_errors(_READ_FAILURE, DataError):
            scan = self._input.scan_for_output()
        input_schema = to_spark_schema(self.schema) if scan.spark_schema is None else scan.spark_schema
        retyped = pa.schema(
            field for field in replaced_fields if self.schema.field(field.name).type != field.type
        )
        replacements = {field.name: field for field in to_spark_schema(retyped)}
        input_fields = [replacements.get(field.name, field) for field in input_schema]
        return scan, StructType([*input_fields, *to_spark_schema(added_schema)])

    def close(self) -> None:
        for dataset in self._datasets[::-1]:
            dataset.unpersist()


def _check_chunk(chunk: Chunk) -> Chunk:
    check_cells(chunk.batch)
    return chunk


def _append_to_chunks(
    needs_cast: bool,
    columns: list[str],
    function: ColumnFunction,
    added_schema: pa.Schema,
    chunks: Iterator[Chunk],
) -> OutputBatches:
    for chunk in chunks:
        batch = chunk.batch
        computed, counters = function(_check_chunk(Chunk(chunk.key, batch.select(columns))))
        yield build_output_columns(batch, computed, added_schema, needs_cast), counters


@dataclass(frozen=True)
class SparkEngine:
    spark: SparkSession

    def generate_rows(
        self, batch_count: int, generate_batch: Callable[[int], pa.RecordBatch], schema: pa.Schema
    ) -> LazyOutput:
        slot_count = count_task_slots(self.spark) or batch_count
        task_count = min(batch_count, max(slot_count, batch_count // _GENERATED_BATCHES_PER_TASK))
        indices = wrap_dataframe(self.spark.range(0, batch_count, 1, max(task_count, 1)))
        return SparkOutput(
            indices, partial(_generate_batches, generate_batch, schema), to_spark_schema(schema)
        )


def _generate_batches(
    generate_batch: Callable[[int], pa.RecordBatch], schema: pa.Schema, index_batches: Batches
) -> OutputBatches:
    for indices in index_batches:
        for batch in map(generate_batch, indices.column(0).to_pylist()):
            if batch.num_rows:
                yield to_spark_batch(batch.cast(schema).columns).columns, None
