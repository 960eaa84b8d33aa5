"""Parquet files that Arrow decodes on the executors, from the column chunks that Hadoop fetches."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import SparkSession

from bnspark.core.execution import Chunk
from bnspark.engines.spark.batches import Batches
from bnspark.engines.spark.byte_ranges import ByteRangeSource, FileRanges, RecordStream, align_ranges
from bnspark.engines.spark.inputs import Scan, SparkInput
from bnspark.engines.spark.parquet_footers import ParquetFooter, compute_checksum
from bnspark.engines.spark.task_planning import ChunkRange, plan_tasks
from bnspark.sources.columnar import ParquetReader
from bnspark.sources.files import (
    FileReader,
    FileSource,
    FileSplit,
    build_table_schema,
    create_changed_file_error,
    group_splits,
    read_split,
)
from bnspark.sources.listing import DataFile
from bnspark.sources.schemas import select_fields
from bnspark.sources.table_source import split_into_chunks


def create_parquet_source(
    files: Sequence[DataFile], footers: Sequence[ParquetFooter], partitions: pa.Schema
) -> FileSource:
    """Return the source of `files`. Raises DataError if their schemas are incompatible."""
    schema = build_table_schema(files, [footer.layout.schema for footer in footers], partitions)
    splits = [split for footer in footers for split in footer.layout.splits]
    return FileSource(ParquetReader(), schema, group_splits(splits, len(schema)))


def find_legacy_timestamps(footers: Sequence[ParquetFooter]) -> frozenset[str]:
    """Return the timestamp columns that only Spark is certain to read."""
    return frozenset(
        field.name
        for footer in footers
        if footer.has_legacy_timestamps
        for field in footer.layout.schema
        if pa.types.is_timestamp(field.type)
    )


class _SplitRequest(NamedTuple):
    split: FileSplit
    file_ranges: FileRanges
    tail: range
    tail_checksum: int


type _Task = list[tuple[ChunkRange, list[_SplitRequest]]]


class HadoopParquetInput(SparkInput):
    """Has the tasks and the chunks of a SourceInput. A task holds the bytes of one split at a time.

    `filter_columns` are fetched for every scan, because the source's reader filters by them.
    """

    def __init__(
        self,
        spark: SparkSession,
        source: FileSource,
        footers: Sequence[ParquetFooter],
        filter_columns: Sequence[str] = (),
    ) -> None:
        self._filter_columns = filter_columns
        self._spark, self._source, self.schema = spark, source, source.schema
        self._footers = {split.file.path: footer for footer in footers for split in footer.layout.splits}

    def scan_columns(self, columns: list[str]) -> Scan:
        groups = [
            [self._create_request(split, columns) for split in group] for group in self._source.split_groups
        ]
        tasks: list[_Task] = [
            [(chunk_range, groups[chunk_range[0]]) for chunk_range in chunk_ranges]
            for chunk_ranges in plan_tasks(self._spark, self._source)
        ]
        file_ranges = [[request.file_ranges for _, group in task for request in group] for task in tasks]
        projection = select_fields(self.schema, columns)
        decode = partial(_decode_chunks, self._source.reader, tasks, projection, len(self.schema))
        return Scan(ByteRangeSource(self._spark, file_ranges), decode)

    def _create_request(self, split: FileSplit, columns: list[str]) -> _SplitRequest:
        footer = self._footers[split.file.path]
        ranges = footer.get_ranges(
            split.span or range(len(footer.chunk_offsets)), [*columns, *self._filter_columns]
        )
        file_ranges = FileRanges(split.file, align_ranges(split.file, ranges))
        return _SplitRequest(split, file_ranges, footer.tail, footer.tail_checksum)


def _decode_chunks(
    reader: FileReader, tasks: list[_Task], projection: pa.Schema, column_count: int, batches: Batches
) -> Iterator[Chunk]:
    stream = RecordStream(batches)
    for (split_index, start, stop), group in tasks[stream.task_index]:
        contents = (_receive_split(stream, request) for request in group)
        decoded = chain.from_iterable(
            read_split(reader, request.split, content, projection)
            for request, content in zip(group, contents, strict=True)
        )
        yield from islice(split_into_chunks(decoded, split_index, column_count, checked=False), start, stop)
        for _ in contents:  # The stream must advance past the splits after `stop`.
            pass


def _receive_split(stream: RecordStream, request: _SplitRequest) -> pa.NativeFile:
    """The footer is fetched last, so if it is unchanged, the column chunks are from the same file."""
    content = stream.read_ranges(request.file_ranges)
    if compute_checksum(content, request.tail) != request.tail_checksum:
        raise create_changed_file_error(request.split.file)
    return content
