"""A table source over files: the reader interface, file splits, and detection of changed files."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from bnspark.core.filesystem import RemoteFileSystem
from bnspark.errors import DataError
from bnspark.sources.listing import DataFile, get_file_version, get_remote_path, get_remote_version
from bnspark.sources.schemas import cast_to_schema, check_names, merge_schemas, select_fields
from bnspark.sources.table_source import TableSource, get_chunk_row_count

_CHUNKS_PER_GROUP = 4


@dataclass(frozen=True)
class FileSplit:
    """A part of a file that can be read independently."""

    file: DataFile
    cell_count: int  # Estimated.
    span: range | None = None  # Row groups, stripes or bytes. None selects the entire file.


class FileLayout(NamedTuple):
    schema: pa.Schema
    splits: list[FileSplit]


class FileReader(ABC):
    """Decodes the files of one table. A reader is pickled to Spark's executors, and shared among threads."""

    is_csv = False  # The value of `TableSource.is_csv`.

    @property
    def common_schema(self) -> pa.Schema | None:
        """The schema of all files, if it is known without inspecting them."""
        return None

    @abstractmethod
    def inspect(self, file: DataFile, content: pa.NativeFile) -> FileLayout:
        """Return the schema and the splits of `file`, which is open as `content`."""

    @abstractmethod
    def read(self, split: FileSplit, content: pa.NativeFile, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """Yield the rows of `split`, with at least those columns of `schema` that the file has."""


@dataclass(frozen=True)
class FileSource(TableSource):
    """Files that every process can open by path. `read` raises DataError if one changed after its listing."""

    reader: FileReader
    schema: pa.Schema
    split_groups: Sequence[Sequence[FileSplit]]  # Each group is one split of the table.

    @property
    def split_cell_counts(self) -> list[int]:
        return [sum(split.cell_count for split in group) for group in self.split_groups]

    @property
    def snapshot(self) -> list[DataFile]:
        return list({split.file.path: split.file for group in self.split_groups for split in group}.values())

    @property
    def is_csv(self) -> bool:
        return self.reader.is_csv

    def read(self, split_index: int, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        schema = select_fields(self.schema, columns)
        for split in self.split_groups[split_index]:
            with open_file(split.file) as content:
                check_unchanged = _create_change_check(split.file)
                for batch in read_split(self.reader, split, content, schema):
                    # Checked for each batch, because a task may stop before the end of the split.
                    check_unchanged()
                    yield batch


@contextmanager
def translate_read_errors(file: DataFile) -> Iterator[None]:
    """Convert I/O and Arrow errors to a DataError that names `file`."""
    try:
        yield
    except pa.ArrowMemoryError:
        raise
    except FileNotFoundError:
        raise DataError(
            f"{file.path} does not exist. It was removed during the run, or a Spark executor cannot see it."
        ) from None
    except (OSError, pa.ArrowException) as error:
        cause = str(error).strip().splitlines()[0].rstrip(".")
        hint = " If it is not Parquet, set `format`." * ("footer" in cause)
        raise DataError(f"Cannot read {file.path}: {cause}.{hint}") from None


@contextmanager
def open_file(file: DataFile) -> Iterator[pa.NativeFile]:
    """Open `file`, and raise DataError if it changes between its listing and the end of the block."""
    open_content = partial(_open_remote_file, file.filesystem) if file.filesystem else _open_local_file
    with translate_read_errors(file), open_content(file) as content:
        yield content


@contextmanager
def _open_remote_file(filesystem: RemoteFileSystem, file: DataFile) -> Iterator[pa.NativeFile]:
    with filesystem.open_input(get_remote_path(file.path)) as content:
        try:
            yield content
        except (DataError, OSError, pa.ArrowException):  # A concurrent write may be the cause.
            _check_remote_unchanged(filesystem, file)
            raise
        _check_remote_unchanged(filesystem, file)


@contextmanager
def _open_local_file(file: DataFile) -> Iterator[pa.NativeFile]:
    with pa.OSFile(file.path) as content:
        # A reader may close `content`, so the checks use a duplicate descriptor.
        descriptor = os.dup(content.fileno())
        try:
            initial_status = os.fstat(descriptor)
            _check_unchanged(file, initial_status, initial_status)
            try:
                yield content
            except (DataError, OSError, pa.ArrowException):  # A concurrent write may be the cause.
                _check_unchanged(file, initial_status, os.fstat(descriptor))
                raise
            _check_unchanged(file, initial_status, os.fstat(descriptor))
        finally:
            os.close(descriptor)


def _create_change_check(file: DataFile) -> Callable[[], None]:
    """Return a function that raises DataError if the file at the path of `file` has changed."""
    if file.filesystem:
        return partial(_check_remote_unchanged, file.filesystem, file)
    initial_status = os.stat(file.path)
    return lambda: _check_unchanged(file, initial_status, os.stat(file.path))


def _check_remote_unchanged(filesystem: RemoteFileSystem, file: DataFile) -> None:
    status = filesystem.get_status(get_remote_path(file.path))
    if status is None:
        raise FileNotFoundError(file.path)
    if status.size != file.size or file.version not in (None, get_remote_version(status)):
        raise create_changed_file_error(file)


def _check_unchanged(file: DataFile, initial_status: os.stat_result, status: os.stat_result) -> None:
    version = get_file_version(status)
    is_same_host = file.version is not None and file.version.host_name == version.host_name
    expected = file.version if is_same_host else get_file_version(initial_status)
    if status.st_size != file.size or version != expected:
        raise create_changed_file_error(file)


def create_changed_file_error(file: DataFile) -> DataError:
    return DataError(f"{file.path} changed during the run. Run again when nothing writes to it.")


def read_split(
    reader: FileReader, split: FileSplit, content: pa.NativeFile, schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    """Yield the rows of `split` cast to `schema`. As in Spark, partition values override stored ones."""
    partition = split.file.partition
    stored_schema = (
        pa.schema([field for field in schema if field.name not in partition]) if partition else schema
    )
    with translate_read_errors(split.file):
        for batch in reader.read(split, content, stored_schema):
            if partition and not partition.keys().isdisjoint(batch.schema.names):
                batch = batch.select([name for name in batch.schema.names if name not in partition])
            yield cast_to_schema(batch, schema, partition)


def inspect_file(reader: FileReader, file: DataFile) -> FileLayout:
    with open_file(file) as content:
        return reader.inspect(file, content)


def build_table_schema(
    files: Iterable[DataFile], schemas: Iterable[pa.Schema], partitions: pa.Schema
) -> pa.Schema:
    """Return the stored columns, followed by the partition columns.

    As in Spark, a partition column replaces a stored column of the same case-insensitive name, at its index.
    """
    stored_schema = merge_schemas((file.path, schema) for file, schema in zip(files, schemas, strict=True))
    overrides = {field.name.casefold(): field for field in partitions}
    fields = [overrides.get(field.name.casefold(), field) for field in stored_schema]
    names = {field.name for field in fields}
    schema = pa.schema([*fields, *(field for field in partitions if field.name not in names)])
    check_names(schema.names, "The table")
    return schema


def group_splits(splits: Iterable[FileSplit], column_count: int) -> list[list[FileSplit]]:
    """Group consecutive `splits` up to _CHUNKS_PER_GROUP chunks, so that small files yield full chunks."""
    groups: list[list[FileSplit]] = []
    capacity = 0
    for split in splits:
        if not groups or split.cell_count > capacity:
            groups.append([])
            capacity = _CHUNKS_PER_GROUP * get_chunk_row_count(column_count) * column_count
        capacity -= split.cell_count
        previous = groups[-1][-1] if groups[-1] else None
        if previous and previous.file is split.file and previous.span and split.span:
            groups[-1][-1] = FileSplit(
                split.file,
                previous.cell_count + split.cell_count,
                range(previous.span.start, split.span.stop),
            )
        else:
            groups[-1].append(split)
    return groups
