"""Readers for Parquet and ORC files."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from bnspark.errors import DataError
from bnspark.sources.categories import declare_pandas_categoricals
from bnspark.sources.files import FileLayout, FileReader, FileSplit
from bnspark.sources.listing import DataFile
from bnspark.sources.memory import is_pandas_index
from bnspark.sources.schemas import is_bytes, normalize_schema
from bnspark.sources.spark_datetimes import (
    SPARK_VERSION_KEY,
    check_int96_precision,
    find_int96_columns,
    find_legacy_calendar,
    read_arrow_schema,
)
from bnspark.sources.table_source import get_chunk_row_count

TRAILER_BYTES = 8  # The footer's length and the magic number.
_DICTIONARY_BYTES_PER_ROW = 3  # A larger column has too many distinct values to gain from a dictionary.


def _drop_pandas_index(schema: pa.Schema) -> pa.Schema:
    return normalize_schema(pa.schema([field for field in schema if not is_pandas_index(field.name)]))


@contextmanager
def translate_name_errors(file: DataFile) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise DataError(f"Cannot read {file.path}: a column name is not valid UTF-8.") from None


def _decode_names(fields: Iterable[pa.Field]) -> list[str]:
    """Decode all field names, including nested ones. Arrow decodes lazily, so errors would surface later."""
    return [
        name
        for field in fields
        for name in [field.name, *_decode_names(map(field.type.field, range(field.type.num_fields)))]
    ]


class ParquetReader(FileReader):
    """Reads Parquet files, with one split for each row group.

    If Spark, which ignores letter case, has determined the table's columns, pass them as `allowed_columns`.
    `read` then raises DataError for a file that has any other column.
    """

    def __init__(self, allowed_columns: frozenset[str] | None = None) -> None:
        self._allowed_columns = allowed_columns
        self._schema_cache: tuple[pq.ParquetSchema, pa.Schema, list[str]] | None = None

    def __reduce__(self) -> tuple[type, tuple[frozenset[str] | None]]:
        return ParquetReader, (self._allowed_columns,)

    def _get_schema(self, file: DataFile, footer: pq.FileMetaData) -> tuple[pa.Schema, list[str]]:
        """Return the Arrow schema and the names of its INT96 columns.

        The last result is cached: conversion is slower than reading a footer, and schemas rarely differ.
        """
        cached = self._schema_cache
        with translate_name_errors(file):
            if cached is None or not cached[0].equals(footer.schema):
                int96_columns = find_int96_columns(footer)
                schema = read_arrow_schema(footer) if int96_columns else footer.schema.to_arrow_schema()
                _decode_names(schema)
                cached = self._schema_cache = footer.schema, _drop_pandas_index(schema), int96_columns
        return cached[1:]

    def _check_columns(self, schema: pa.Schema, file: DataFile) -> None:
        if self._allowed_columns is not None and (unexpected := set(schema.names) - self._allowed_columns):
            raise DataError(f"Column '{min(unexpected)}' of {file.path} is spelled differently elsewhere.")

    def inspect(self, file: DataFile, content: pa.NativeFile) -> FileLayout:
        with translate_name_errors(file):
            footer = pq.read_metadata(content)
        splits = [
            FileSplit(file, footer.row_group(index).num_rows * footer.num_columns, range(index, index + 1))
            for index in range(footer.num_row_groups)
        ]
        return FileLayout(
            declare_pandas_categoricals(self._get_schema(file, footer)[0], footer, content), splits
        )

    def read(self, split: FileSplit, content: pa.NativeFile, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        with translate_name_errors(split.file):
            footer = pq.read_metadata(content)
        (stored_schema, int96_columns), names = self._get_schema(split.file, footer), set(schema.names)
        self._check_columns(stored_schema, split.file)
        batch_size = get_chunk_row_count(len(stored_schema))
        row_groups = range(footer.num_row_groups) if split.span is None else split.span
        string_columns = [
            field.name for field in stored_schema if field.name in names and is_bytes(field.type)
        ]
        is_large = footer.num_rows > batch_size
        if is_large and has_encrypted_columns(footer, content):
            string_columns = []
        elif is_large:
            string_columns = _select_dictionary_columns(footer, row_groups, string_columns)
        reader = pq.ParquetFile(
            content,
            metadata=footer,
            read_dictionary=string_columns,
            pre_buffer=split.file.filesystem is not None,  # Merges the requests for one row group.
            buffer_size=1 << 18 if is_large else 0,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",
        )
        columns = [name for name in stored_schema.names if name in names]
        int96_columns = [name for name in int96_columns if name in names]
        has_datetimes = any(_can_contain_datetimes(stored_schema.field(name).type) for name in columns)
        calendar = find_legacy_calendar(footer, int96_columns, split.file.path) if has_datetimes else None
        is_written_by_spark = SPARK_VERSION_KEY in (footer.metadata or {})
        for group in row_groups:
            if int96_columns and not is_written_by_spark:  # Spark never writes nanoseconds.
                readers = reader, pq.ParquetFile(content, metadata=footer)
                batch_iterators = (
                    parquet_file.iter_batches(batch_size, [group], int96_columns) for parquet_file in readers
                )
                for microseconds, nanoseconds in zip(*batch_iterators, strict=True):
                    check_int96_precision(microseconds, nanoseconds, split.file.path)
            for batch in reader.iter_batches(batch_size, [group], columns, use_threads=is_large):
                for name in int96_columns:
                    field = stored_schema.field(name)
                    index = batch.schema.get_field_index(name)
                    batch = batch.set_column(index, field, batch[name].cast(field.type))
                yield calendar.rebase_batch(batch) if calendar else batch


def has_encrypted_columns(footer: pq.FileMetaData, content: pa.NativeFile) -> bool:
    """Return whether a signature follows `footer`. Arrow aborts on an encrypted column chunk's metadata."""
    content.seek(content.size() - TRAILER_BYTES)
    return bool(int.from_bytes(content.read(4), "little") != footer.serialized_size)


def _can_contain_datetimes(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_temporal(data_type) or pa.types.is_nested(data_type))


def _select_dictionary_columns(
    footer: pq.FileMetaData, row_groups: range, string_columns: Sequence[str]
) -> list[str]:
    """Return the `string_columns` to read as dictionaries.

    A dictionary grows within a row group, so each batch of an ID column would repeat all earlier values.
    """
    selected = set(string_columns)
    for group in map(footer.row_group, row_groups):
        for column in map(group.column, range(group.num_columns)):
            if column.total_uncompressed_size > _DICTIONARY_BYTES_PER_ROW * group.num_rows + (1 << 18):
                selected.discard(column.path_in_schema)
    return sorted(selected)


class OrcReader(FileReader):
    """Reads ORC files, with one split for each stripe."""

    def inspect(self, file: DataFile, content: pa.NativeFile) -> FileLayout:
        from pyarrow.orc import ORCFile

        with translate_name_errors(file):
            reader = ORCFile(content)
            _decode_names(reader.schema)
        cell_count = reader.nrows * len(reader.schema) // max(reader.nstripes, 1)
        splits = [FileSplit(file, cell_count, range(index, index + 1)) for index in range(reader.nstripes)]
        return FileLayout(_drop_pandas_index(reader.schema), splits)

    def read(self, split: FileSplit, content: pa.NativeFile, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        from pyarrow.orc import ORCFile

        reader = ORCFile(content)
        names = set(schema.names)
        selected = [name for name in reader.schema.names if name in names] or reader.schema.names[:1]
        # ORC parses a dot or a backtick in a name as part of a nested field's path.
        columns = None if any("." in name or "`" in name for name in selected) else selected
        for stripe in range(reader.nstripes) if split.span is None else split.span:
            yield reader.read_stripe(stripe, columns)
