"""Byte ranges of files on Hadoop's filesystems, which the executors' JVMs stream to the Python workers.

The JVM opens the files, so every connector works with the session's settings and credentials. It reads a
range as records of a fixed length, and cannot read a partial record. Records are therefore aligned to the end
of a file, and its first bytes are read as one more record, which overlaps the next.
"""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from bnspark.engines.spark import private_api
from bnspark.engines.spark.batches import Batches, PartitionedBatches, RddBatches
from bnspark.engines.spark.filesystem import get_hadoop_configuration, translate_java_errors
from bnspark.engines.spark.private_api import JavaObject, RecordSplit
from bnspark.engines.spark.serialization import concatenate_rows
from bnspark.sources.files import create_changed_file_error
from bnspark.sources.listing import DataFile

# A file uses the first length that it can hold. A DataFrame sends 10,000 records to Python in one batch.
_RECORD_LENGTHS = (1 << 13, 1 << 8, 1)
_RECORDS_PER_BATCH = 128
# Ranges this close are merged: each opens the file again, which on an object store takes as long.
_MAX_SKIPPED_BYTES = 1 << 21


def _get_record_length(file: DataFile) -> int:
    return next(length for length in _RECORD_LENGTHS if length <= file.size)


def align_ranges(file: DataFile, ranges: Iterable[range]) -> list[range]:
    """Return ascending, disjoint ranges that cover `ranges` within `file`, and are aligned to its records."""
    record_length = _get_record_length(file)
    aligned: list[range] = []
    for byte_range in sorted(ranges, key=lambda byte_range: byte_range.start):
        start = max(byte_range.start - (byte_range.start - file.size) % record_length, 0)
        stop = max(byte_range.stop, record_length)
        stop = min(stop + (file.size - stop) % record_length, file.size)
        if aligned and start <= aligned[-1].stop + _MAX_SKIPPED_BYTES:
            previous = aligned.pop()
            start, stop = previous.start, max(previous.stop, stop)
        aligned.append(range(start, stop))
    return aligned


def _split_into_record_ranges(file: DataFile, byte_range: range) -> list[range]:
    """Return ranges of complete records that cover the aligned `byte_range`."""
    record_length = _get_record_length(file)
    remainder = len(byte_range) % record_length  # Zero unless the range starts the file.
    return [byte_range[:record_length], byte_range[remainder:]] if remainder else [byte_range]


@dataclass(frozen=True)
class FileRanges:
    file: DataFile
    ranges: Sequence[range]  # From `align_ranges`.


@dataclass(frozen=True)
class ByteRangeSource:
    """A BatchSource with one partition for each task. Its columns are a record and the task's index."""

    spark: SparkSession
    tasks: Sequence[Sequence[FileRanges]]

    @cached_property
    def _java_records(self) -> JavaObject:
        splits = [
            [
                RecordSplit(request.file.path, part.start, len(part), _get_record_length(request.file))
                for request in task
                for byte_range in request.ranges
                for part in _split_into_record_ranges(request.file, byte_range)
            ]
            for task in self.tasks
        ]
        configuration = get_hadoop_configuration(self.spark)
        return private_api.create_record_rdd(self.spark.sparkContext, configuration, splits)

    def to_dataframe(self) -> DataFrame:
        records = private_api.convert_to_binary_dataframe(self.spark, self._java_records)
        return records.selectExpr("value AS _0", "spark_partition_id() AS _1")

    def to_batches(self) -> PartitionedBatches:
        batch_size = _RECORDS_PER_BATCH

        # Pickled by value, so that an executor without bnspark reaches the version check.
        def create_batches(task_index: int, records: Iterator[bytes]) -> Batches:
            import itertools

            import pyarrow

            while rows := list(itertools.islice(records, batch_size)):
                columns = [pyarrow.array(rows, "binary"), pyarrow.repeat(task_index, len(rows))]
                yield pyarrow.record_batch(columns, ["_0", "_1"])

        records = private_api.wrap_binary_rdd(self.spark.sparkContext, self._java_records)
        return RddBatches(self.spark, len(self.tasks), records.mapPartitionsWithIndex(create_batches))  # type: ignore[arg-type]


class MissingRangeError(Exception):
    """A read of bytes that a SparseFile does not hold."""


class SparseFile(io.RawIOBase):
    """A seekable file of which only `segments`, keyed by offset, are in memory. `fetch` reads the others."""

    def __init__(
        self, size: int, segments: dict[int, pa.Buffer], fetch: Callable[[range], bytes] | None = None
    ) -> None:
        self._size, self._segments, self._fetch = size, segments, fetch
        self._position = 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        return bytes(self.read_buffer(self._size if size < 0 else size))

    def read_buffer(self, size: int) -> pa.Buffer:
        """Read without a copy. Arrow prefers this method to `read`."""
        start = self._position
        stop = self._position = max(min(start + size, self._size), start)
        for offset, segment in self._segments.items():
            if offset <= start and stop <= offset + len(segment):
                return segment.slice(start - offset, stop - start)
        if self._fetch is None:
            raise MissingRangeError(f"Bytes {start} to {stop} of the file were not requested.")
        self._segments[start] = pa.py_buffer(self._fetch(range(start, stop)))
        return self._segments[start]


class RecordStream:
    """One partition of a ByteRangeSource. Its ranges must be read in the order of the task's requests."""

    def __init__(self, batches: Batches) -> None:
        nonempty = (batch for batch in batches if batch.num_rows)
        first = next(nonempty)
        self.task_index: int = first.column(1)[0].as_py()
        self._blocks = (concatenate_rows(batch.column(0)).cast("B") for batch in chain([first], nonempty))
        self._unread = memoryview(b"")

    def read_ranges(self, request: FileRanges) -> pa.NativeFile:
        """Return the file of `request`, with its ranges in memory."""
        segments = {}
        for byte_range in request.ranges:
            segment = segments[byte_range.start] = pa.allocate_buffer(len(byte_range))
            for part in _split_into_record_ranges(request.file, byte_range):
                target = memoryview(segment).cast("B")[part.start - byte_range.start :][: len(part)]
                self._read_into(target, request.file)
        return pa.PythonFile(SparseFile(request.file.size, segments), "r")

    def _read_into(self, target: memoryview, file: DataFile) -> None:
        while len(target):
            if not len(self._unread):
                if (block := next(self._blocks, None)) is None:  # With spark.files.ignoreCorruptFiles.
                    raise create_changed_file_error(file)
                self._unread = block
            byte_count = min(len(target), len(self._unread))
            target[:byte_count] = self._unread[:byte_count]
            target, self._unread = target[byte_count:], self._unread[byte_count:]


class DriverFileOpener:
    """Opens files for random access through the driver's JVM. Py4J is slow, so this suits only footers."""

    def __init__(self, spark: SparkSession) -> None:
        packages = private_api.get_jvm(spark.sparkContext).org.apache
        self._create_path = packages.hadoop.fs.Path
        self._read_stream = packages.commons.io.IOUtils.toByteArray
        self._configuration = get_hadoop_configuration(spark)

    def open_file(self, file: DataFile) -> pa.NativeFile:
        def fetch(byte_range: range) -> bytes:
            with translate_java_errors():
                path = self._create_path(file.path)
                stream = path.getFileSystem(self._configuration).open(path)
                try:
                    stream.seek(byte_range.start)
                    return bytes(self._read_stream(stream, len(byte_range)))
                finally:
                    stream.close()

        return pa.PythonFile(SparseFile(file.size, {}, fetch), "r")
