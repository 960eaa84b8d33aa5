"""The input interface of the Spark engine, through which rows reach the Python workers as chunks.

Spark reads a `DataFrameInput`. The Python workers read a `SourceInput` themselves, and decode the bytes that
Spark reads for a `HadoopFileInput` or a `HadoopParquetInput`. A `FallbackInput` chooses between Arrow's
readers and Spark's.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from bnspark.core.execution import Chunk
from bnspark.engines.spark import serialization
from bnspark.engines.spark.batches import (
    PAYLOAD_SCHEMA,
    Batches,
    BatchSource,
    TaskRange,
    map_dataframe,
    wrap_dataframe,
)
from bnspark.engines.spark.string_packing import StringPacking
from bnspark.engines.spark.task_planning import ChunkRange, plan_tasks
from bnspark.engines.spark.types import (
    build_positional_schema,
    get_positional_names,
    is_read_identically,
    to_arrow_schema,
    to_spark_batch,
    to_spark_schema,
)
from bnspark.sources.schemas import is_text, select_fields
from bnspark.sources.table_source import (
    TableSource,
    get_chunk_row_count,
    read_chunks,
    split_into_batches,
    split_into_chunks,
)

_MAX_PACKED_BYTES = 1 << 25

type ChunkReader = Callable[[Batches], Iterator[Chunk]]


@dataclass(frozen=True)
class Scan:
    source: BatchSource
    read_chunks: ChunkReader  # Converts one partition of `source` to chunks.
    spark_schema: StructType | None = None  # Set if the chunks can return to Spark without a cast.


class SparkInput(ABC):
    """A table that Spark tasks can read."""

    schema: pa.Schema
    is_csv: bool = False

    @abstractmethod
    def scan_columns(self, columns: list[str]) -> Scan:
        """Return a scan of `columns`, in that order."""

    def scan_for_output(self) -> Scan:
        """Return a scan of all columns, whose values are copied to an output."""
        return self.scan_columns(self.schema.names)

    def to_dataframe(self, columns: list[str] | None = None) -> DataFrame:
        """Return `columns` (by default all) as a DataFrame, for Spark SQL to filter."""
        names = self.schema.names if columns is None else columns
        scan, schema = self.scan_columns(names), to_spark_schema(select_fields(self.schema, names))
        positional_schema = build_positional_schema([field.dataType for field in schema])
        task = partial(_convert_chunks, scan.read_chunks)
        return map_dataframe(scan.source.to_dataframe(), task, positional_schema).toDF(*names)


def _convert_chunks(read_partition: ChunkReader, batches: Batches) -> Batches:
    return (
        to_spark_batch(chunk.batch.columns, chunk.batch.schema.names) for chunk in read_partition(batches)
    )


class DataFrameInput(SparkInput):
    """The rows of any DataFrame."""

    def __init__(self, frame: DataFrame, is_csv: bool = False) -> None:
        self._frame = frame
        self.schema, self.is_csv = to_arrow_schema(frame.schema), is_csv

    @cached_property
    def _positional_frame(self) -> DataFrame:
        return self._frame.toDF(*get_positional_names(len(self.schema)))

    def scan_columns(self, columns: list[str]) -> Scan:
        return self._scan_packed(columns, [is_text(self.schema.field(name).type) for name in columns])

    def scan_for_output(self) -> Scan:
        # No column is packed, so that strings return to Spark unchanged even if they are not UTF-8.
        scan = self._scan_packed(self.schema.names, [False] * len(self.schema))
        return replace(scan, spark_schema=self._frame.schema)

    def to_dataframe(self, columns: list[str] | None = None) -> DataFrame:
        return self._frame if columns is None else super().to_dataframe(columns)

    def _scan_packed(self, columns: list[str], is_packable: list[bool]) -> Scan:
        packing = StringPacking.from_columns(columns, is_packable)
        expressions = packing.build_expressions([f"_{self.schema.get_field_index(name)}" for name in columns])
        # The task's partition ID cannot seed the chunk keys: it changes if a later step coalesces partitions.
        frame = self._positional_frame.selectExpr(*expressions, "spark_partition_id()")
        frame = frame.toDF(*get_positional_names(len(expressions) + 1))
        return Scan(wrap_dataframe(frame), partial(_unpack_chunks, packing, len(self.schema)))


def _unpack_chunks(packing: StringPacking, column_count: int, batches: Batches) -> Iterator[Chunk]:
    nonempty = (batch for batch in batches if batch.num_rows)
    if (first := next(nonempty, None)) is not None:
        # Unpacking has a fixed cost for each column, so Spark's small batches are concatenated first.
        row_count = get_chunk_row_count(column_count)
        while row_count > 1 and row_count * first.nbytes > _MAX_PACKED_BYTES * first.num_rows:
            row_count //= 2
        unpacked = map(packing.unpack_batch, split_into_batches(chain([first], nonempty), row_count))
        yield from split_into_chunks(unpacked, first.columns[-1][0].as_py(), column_count, checked=False)


class SourceInput(SparkInput):
    """A TableSource. The executors read it, unless it is in the driver's memory."""

    def __init__(self, spark: SparkSession, source: TableSource) -> None:
        self._spark, self._source = spark, source
        self.schema, self.is_csv = source.schema, source.is_csv

    def scan_columns(self, columns: list[str]) -> Scan:
        if self._source.is_in_memory:
            rows = [
                (_serialize_chunk(chunk),)
                for split_index in range(len(self._source.split_cell_counts))
                for chunk in read_chunks(self._source, split_index, columns, checked=False)
            ]
            return Scan(
                wrap_dataframe(self._spark.createDataFrame(rows, PAYLOAD_SCHEMA)), _deserialize_chunks
            )
        tasks = plan_tasks(self._spark, self._source)
        return Scan(TaskRange(self._spark, len(tasks)), partial(_read_ranges, self._source, tasks, columns))


def _serialize_chunk(chunk: Chunk) -> bytes:
    """Uses Arrow IPC, because the pickle of a slice would contain the buffers of its entire table."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, chunk.batch.schema) as writer:
        writer.write_batch(chunk.batch)
    return serialization.serialize_value((chunk.key, bytes(sink.getvalue())))


def _deserialize_chunks(batches: Batches) -> Iterator[Chunk]:
    for key, content in serialization.deserialize_results(batches):
        yield Chunk(key, pa.ipc.open_stream(content).read_next_batch())


def _read_ranges(
    source: TableSource, tasks: list[list[ChunkRange]], columns: list[str], index_batches: Batches
) -> Iterator[Chunk]:
    for batch in index_batches:
        for task_index in batch.column(0).to_pylist():
            for split_index, start, stop in tasks[task_index]:
                yield from islice(read_chunks(source, split_index, columns, checked=False), start, stop)


class FallbackInput(SparkInput):
    """Columnar files that Arrow decodes, which is much faster than receiving their rows from the JVM.

    Arrow and Spark read some types differently, such as timestamps. Where that would change a result, the
    DataFrame of `load_frame` is read instead. `load_frame` returns None if Spark cannot read the files.
    A scan uses it for any of `spark_columns`, and an output also for any type that could differ.
    """

    def __init__(
        self,
        arrow_input: SparkInput,
        load_frame: Callable[[], DataFrame | None],
        spark_columns: Collection[str] = (),
    ) -> None:
        self.arrow_input, self.schema = arrow_input, arrow_input.schema
        self._load_frame, self._spark_columns = load_frame, frozenset(spark_columns)

    def scan_columns(self, columns: list[str]) -> Scan:
        selected = self.arrow_input if self._spark_columns.isdisjoint(columns) else self._load_native_input()
        return selected.scan_columns(columns)

    def scan_for_output(self) -> Scan:
        is_identical = not self._spark_columns and all(map(is_read_identically, self.schema.types))
        return (self.arrow_input if is_identical else self._load_native_input()).scan_for_output()

    def to_dataframe(self, columns: list[str] | None = None) -> DataFrame:
        return self._load_native_input().to_dataframe(columns)  # Spark's reader can push a filter down.

    def _load_native_input(self) -> SparkInput:
        frame = self._load_frame()
        return self.arrow_input if frame is None else DataFrameInput(frame)
