"""The footers of Parquet files: their schemas, and the byte ranges of their column chunks."""

import operator
import sys
import zlib
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from bnspark.core import parallel
from bnspark.engines.spark.batches import Batches
from bnspark.engines.spark.byte_ranges import (
    ByteRangeSource,
    DriverFileOpener,
    FileRanges,
    MissingRangeError,
    RecordStream,
    align_ranges,
)
from bnspark.engines.spark.passes import DRIVER_FAN_IN, aggregate_partitions, count_task_slots
from bnspark.engines.spark.row_predicates import RowPredicate
from bnspark.errors import DataError
from bnspark.sources.columnar import (
    TRAILER_BYTES,
    ParquetReader,
    has_encrypted_columns,
    translate_name_errors,
)
from bnspark.sources.files import FileLayout, FileSplit, open_file, translate_read_errors
from bnspark.sources.listing import DataFile
from bnspark.sources.spark_datetimes import SPARK_VERSION_KEY, find_int96_columns, find_legacy_calendar

_MIN_TAIL_BYTES = 1 << 16  # Arrow reads this much from the end of a file, whatever the footer's length.
_CHUNK_PADDING_BYTES = 100  # Arrow reads past a column chunk of parquet-mr before 1.2.9 (PARQUET-816).
_UNSUPPORTED_CODECS = {"LZO"}
_MAX_DRIVER_FILES = 128  # For more files, a Spark job reads the footers.
_MAX_FILES_PER_TASK = 512
_CONCURRENT_REQUESTS = 16


@dataclass(frozen=True)
class ParquetFooter:
    layout: FileLayout
    tail: range  # The bytes that Arrow reads to find the footer.
    tail_checksum: int
    leaf_paths: tuple[str, ...]
    chunk_offsets: np.ndarray  # [row group, leaf, 2]: the start and stop offsets of each column chunk.
    # Whether Arrow may reject timestamps that Spark reads: in the legacy calendar, or with nanoseconds.
    has_legacy_timestamps: bool

    def get_ranges(self, row_groups: range, columns: Collection[str]) -> list[range]:
        """Return the byte ranges that Arrow needs to read `columns`, in any letter case, of `row_groups`."""
        roots = {_get_root(name) for name in columns}
        is_selected = np.array([_get_root(path) in roots for path in self.leaf_paths], bool)
        offsets = self.chunk_offsets[row_groups.start : row_groups.stop, is_selected].reshape(-1, 2)
        return [*(range(start, stop + _CHUNK_PADDING_BYTES) for start, stop in offsets.tolist()), self.tail]


def _get_root(path: str) -> str:
    """A dot may belong to a name or start a nested field, so names with equal roots are read together."""
    return path.partition(".")[0].casefold()


def compute_checksum(content: pa.NativeFile, byte_range: range) -> int:
    content.seek(byte_range.start)
    return zlib.crc32(content.read_buffer(len(byte_range)))


def _select_splits(layout: FileLayout, metadata: pq.FileMetaData, predicate: RowPredicate) -> list[FileSplit]:
    """Return the splits, one for each row group, whose statistics allow a row to satisfy `predicate`."""
    paths = [metadata.schema.column(leaf).path for leaf in range(metadata.num_columns)]
    names = [field.name for field in predicate.list_fields() if field.name in layout.schema.names]
    leaves = {name: paths.index(name) for name in names if paths.count(name) == 1}
    selected = []
    file = None
    for group, split in enumerate(layout.splits):
        statistics = {
            name: metadata.row_group(group).column(leaf).statistics
            for name, leaf in leaves.items()
            if name not in split.file.partition
        }
        if predicate.can_match(layout.schema, statistics):
            # Splits of the same object are merged later, which must not span a skipped row group.
            file = file or replace(split.file)
            selected.append(replace(split, file=file))
        else:
            file = None
    return selected


def _parse_footer(
    reader: ParquetReader, predicate: RowPredicate | None, file: DataFile, content: pa.NativeFile
) -> ParquetFooter:
    with translate_read_errors(file):
        with translate_name_errors(file):
            metadata = pq.read_metadata(content)
        if has_encrypted_columns(metadata, content):
            raise DataError(f"Arrow cannot decrypt {file.path}.")
        layout = reader.inspect(file, content)
        tail = range(file.size)[-max(metadata.serialized_size + TRAILER_BYTES, _MIN_TAIL_BYTES) :]
        offsets = np.empty((metadata.num_row_groups, metadata.num_columns, 2), np.int64)
        for group, group_offsets in zip(map(metadata.row_group, range(len(offsets))), offsets, strict=True):
            for leaf in range(metadata.num_columns):
                chunk = group.column(leaf)
                if chunk.compression in _UNSUPPORTED_CODECS:
                    raise DataError(f"Arrow cannot decompress {file.path}, which uses {chunk.compression}.")
                # Some writers record a missing dictionary page as offset 0.
                start = min(filter(None, (chunk.dictionary_page_offset, chunk.data_page_offset)), default=0)
                group_offsets[leaf] = start, start + chunk.total_compressed_size
        int96_columns = find_int96_columns(metadata)
        has_legacy_timestamps = find_legacy_calendar(metadata, int96_columns, file.path) is not None or (
            bool(int96_columns) and SPARK_VERSION_KEY not in (metadata.metadata or {})
        )
        leaf_paths = tuple(
            sys.intern(metadata.schema.column(leaf).path) for leaf in range(metadata.num_columns)
        )
        checksum = compute_checksum(content, tail)
        if predicate and not has_legacy_timestamps:  # Their statistics are in the legacy calendar too.
            layout = layout._replace(splits=_select_splits(layout, metadata, predicate))
    return ParquetFooter(layout, tail, checksum, leaf_paths, offsets, has_legacy_timestamps)


def read_local_footers(
    files: Sequence[DataFile], predicate: RowPredicate | None = None
) -> list[ParquetFooter]:
    """Return each file's footer, without the splits that `predicate` rules out. May raise DataError."""
    reader = ParquetReader()

    def read_footer(file: DataFile) -> ParquetFooter:
        with open_file(file) as content:
            return _parse_footer(reader, predicate, file, content)

    return list(parallel.map_parallel(read_footer, files))


def read_hadoop_footers(
    spark: SparkSession, files: Sequence[DataFile], predicate: RowPredicate | None = None
) -> list[ParquetFooter]:
    """Return each file's footer, without the splits that `predicate` rules out. May raise DataError."""
    reader, opener = ParquetReader(), DriverFileOpener(spark)

    def read_on_driver(file: DataFile) -> ParquetFooter:
        return _parse_footer(reader, predicate, file, opener.open_file(file))

    footers = {}
    if len(files) > _MAX_DRIVER_FILES:
        largest_footer = read_on_driver(max(files, key=lambda file: file.size))
        footers = _read_on_executors(spark, files, predicate, 2 * len(largest_footer.tail))
    with ThreadPoolExecutor(_CONCURRENT_REQUESTS) as executor:
        remaining = [file for file in files if file.path not in footers]
        footers |= zip(
            [file.path for file in remaining], executor.map(read_on_driver, remaining), strict=True
        )
    return [footers[file.path] for file in files]


def _read_on_executors(
    spark: SparkSession, files: Sequence[DataFile], predicate: RowPredicate | None, tail_bytes: int
) -> dict[str, ParquetFooter]:
    """Return the footers by path, for the files whose last `tail_bytes` suffice."""
    requests = [FileRanges(file, align_ranges(file, [range(file.size)[-tail_bytes:]])) for file in files]
    task_count = max(count_task_slots(spark) or DRIVER_FAN_IN, -(-len(files) // _MAX_FILES_PER_TASK))
    tasks = [requests[index::task_count] for index in range(min(task_count, len(files)))]
    batches = ByteRangeSource(spark, tasks).to_batches()
    parse_footers = partial(_parse_footers, tasks, predicate)
    return aggregate_partitions(batches, parse_footers, operator.or_, "read the schema")[0]


def _parse_footers(
    tasks: Sequence[Sequence[FileRanges]], predicate: RowPredicate | None, batches: Batches
) -> dict[str, ParquetFooter]:
    reader, stream = ParquetReader(), RecordStream(batches)
    footers = {}
    for request in tasks[stream.task_index]:
        with suppress(MissingRangeError):
            content = stream.read_ranges(request)
            footers[request.file.path] = _parse_footer(reader, predicate, request.file, content)
    return footers
