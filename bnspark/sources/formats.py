"""The registry of file formats, and the choice of a format for a list of files.

A format imports its reader on first use, because Arrow's readers add to the start-up time.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import PurePosixPath

import pyarrow as pa

from bnspark.errors import DataError, SettingsError
from bnspark.settings import ReadSettings, get_non_default_values
from bnspark.sources.files import (
    FileLayout,
    FileReader,
    FileSource,
    build_table_schema,
    group_splits,
    inspect_file,
    open_file,
)
from bnspark.sources.listing import COMPRESSIONS, DataFile
from bnspark.sources.text.lines import HEAD_BYTES, open_decompressed

_UNSUPPORTED_SUFFIXES = {".zip", ".xz", ".7z", ".tar", ".avro", ".feather", ".arrow", ".pkl"}
_CSV_OPTIONS = ("no_header", "separator", "encoding", "skip_rows")

type HeadReader = Callable[[DataFile], bytes]
type FileMapper = Callable[[Callable[[DataFile], FileLayout], Sequence[DataFile]], Sequence[FileLayout]]


def read_local_head(file: DataFile) -> bytes:
    """Return the first HEAD_BYTES decompressed bytes of the local `file`."""
    with open_file(file) as content:
        return bytes(open_decompressed(file, content).read(HEAD_BYTES))


class FileFormat(ABC):
    """A file format: its suffixes, its reader, and how the schemas of several files merge.

    To add a format, subclass this class and add an instance to FILE_FORMATS.
    """

    name: str  # The value of the `format` setting, and for a columnar format the name of Spark's reader.
    suffixes: tuple[str, ...]  # In lower case, with the dot.
    is_columnar = False  # Whether the files store their schema, and Spark's reader returns the same values.
    is_csv = False  # The value of `TableSource.is_csv`.
    options: tuple[str, ...] = ()  # Those of the CSV options and `sheet` that apply.
    infers_schema_from_rows = False  # Whether `FileReader.inspect` reads every row.

    @abstractmethod
    def create_reader(
        self, files: Sequence[DataFile], settings: ReadSettings, read_head: HeadReader
    ) -> FileReader:
        """Return a picklable reader for `files`. `read_head` returns a file's first decompressed bytes."""

    def create_strict_reader(self, column_names: Collection[str]) -> FileReader | None:
        """Return a reader that rejects a file with a column outside `column_names`, if the format has one."""
        return None

    def merge_schemas(
        self, files: Sequence[DataFile], schemas: Sequence[pa.Schema], partitions: pa.Schema
    ) -> pa.Schema:
        """Return the table's schema, given one schema per file. Raises DataError if they are incompatible."""
        return build_table_schema(files, schemas, partitions)

    def create_source(
        self, files: Sequence[DataFile], partitions: pa.Schema, settings: ReadSettings, map_files: FileMapper
    ) -> FileSource:
        """Return the source for the local `files`. `map_files` inspects them, on threads or on executors."""
        reader = self.create_reader(files, settings, read_local_head)
        layouts = map_files(partial(inspect_file, reader), files)
        schema = self.merge_schemas(files, [layout.schema for layout in layouts], partitions)
        file_splits = [split for layout in layouts for split in layout.splits]
        return FileSource(reader, schema, group_splits(file_splits, len(schema)))


class ParquetFormat(FileFormat):
    name = "parquet"
    suffixes = (".parquet", ".parq", ".pq")
    is_columnar = True

    def create_reader(
        self, files: Sequence[DataFile], settings: ReadSettings, read_head: HeadReader
    ) -> FileReader:
        from bnspark.sources.columnar import ParquetReader

        return ParquetReader()

    def create_strict_reader(self, column_names: Collection[str]) -> FileReader:
        from bnspark.sources.columnar import ParquetReader

        return ParquetReader(frozenset(column_names))


class OrcFormat(FileFormat):
    name = "orc"
    suffixes = (".orc",)
    is_columnar = True

    def create_reader(
        self, files: Sequence[DataFile], settings: ReadSettings, read_head: HeadReader
    ) -> FileReader:
        from bnspark.sources.columnar import OrcReader

        return OrcReader()


class CsvFormat(FileFormat):
    name = "csv"
    suffixes = (".csv", ".tsv", ".tab", ".psv", ".txt", ".data", ".dat", ".test")
    is_csv = True
    options = _CSV_OPTIONS

    def create_reader(
        self, files: Sequence[DataFile], settings: ReadSettings, read_head: HeadReader
    ) -> FileReader:
        from bnspark.sources.text.delimited import CsvReader
        from bnspark.sources.text.dialect import find_dialect

        largest = max(files, key=lambda file: file.size)  # The file most likely to have rows to sample.
        return CsvReader(find_dialect(largest.path, read_head(largest), settings))


class JsonLinesFormat(FileFormat):
    name = "json"
    suffixes = (".json", ".jsonl", ".ndjson")
    infers_schema_from_rows = True

    def create_reader(
        self, files: Sequence[DataFile], settings: ReadSettings, read_head: HeadReader
    ) -> FileReader:
        from bnspark.sources.text.json_lines import JsonLinesReader

        return JsonLinesReader()

    def merge_schemas(
        self, files: Sequence[DataFile], schemas: Sequence[pa.Schema], partitions: pa.Schema
    ) -> pa.Schema:
        from bnspark.sources.text.json_lines import merge_json_schemas

        return build_table_schema(files[:1], [merge_json_schemas(schemas)], partitions)


class ExcelFormat(FileFormat):
    name = "excel"
    suffixes = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
    is_csv = True
    options = ("sheet", "no_header", "skip_rows")

    def create_reader(
        self, files: Sequence[DataFile], settings: ReadSettings, read_head: HeadReader
    ) -> FileReader:
        from bnspark.sources.excel import ExcelReader

        return ExcelReader(settings)


class ArffFormat(FileFormat):
    name = "arff"
    suffixes = (".arff",)
    options = ("encoding",)
    infers_schema_from_rows = True

    def create_reader(
        self, files: Sequence[DataFile], settings: ReadSettings, read_head: HeadReader
    ) -> FileReader:
        from bnspark.sources.text.arff import ArffReader
        from bnspark.sources.text.dialect import resolve_encoding

        return ArffReader(resolve_encoding(settings))


_PARQUET, _CSV = ParquetFormat(), CsvFormat()
FILE_FORMATS: dict[str, FileFormat] = {
    file_format.name: file_format
    for file_format in (_PARQUET, OrcFormat(), _CSV, JsonLinesFormat(), ExcelFormat(), ArffFormat())
}


def detect_format(path: str, files: Sequence[DataFile], settings: ReadSettings) -> FileFormat:
    """Return the format that `settings.format` names, or else the one that the suffixes of `files` share.

    Raises DataError for mixed or unsupported suffixes, and SettingsError for an unknown suffix or for CSV
    options on another format.
    """
    file_format = FILE_FORMATS[settings.format] if settings.format else _infer_format(path, files, settings)
    reject_csv_options(settings, f"{path} is read as {file_format.name}", file_format.options)
    return file_format


def _infer_format(path: str, files: Sequence[DataFile], settings: ReadSettings) -> FileFormat:
    formats_by_suffix = _index_formats_by_suffix()
    example_paths = {formats_by_suffix.get(_get_format_suffix(file.path)): file.path for file in files}
    if len(example_paths) > 1:
        first, second, *_ = example_paths.values()
        raise DataError(
            f"{path} contains files of several formats, such as {first} and {second}. "
            "Select the table's files with a glob, such as 'directory/*.csv'."
        )
    if file_format := next(iter(example_paths)) or formats_by_suffix.get(_get_format_suffix(path)):
        return file_format
    suffix = _get_format_suffix(files[0].path)
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise DataError(f"Cannot read {suffix} files. Save {path} as CSV or Parquet.")
    if _find_csv_option(settings):
        return _CSV
    if not suffix:  # bnspark and Hive write Parquet files without a suffix.
        return _PARQUET
    raise SettingsError(f"Cannot infer the format of {path} from its suffix. Set `format`.")


def _index_formats_by_suffix() -> dict[str, FileFormat]:
    return {suffix: file_format for file_format in FILE_FORMATS.values() for suffix in file_format.suffixes}


def _get_format_suffix(path: str) -> str:
    """Return the suffix before any compression suffix: .csv for rows.csv.gz."""
    name = PurePosixPath(path.lower())
    return PurePosixPath(name.stem).suffix if name.suffix in COMPRESSIONS else name.suffix


def _find_csv_option(settings: ReadSettings, allowed: Collection[str] = ()) -> str | None:
    values = get_non_default_values(settings)
    return next((option for option in _CSV_OPTIONS if option in values and option not in allowed), None)


def reject_csv_options(settings: ReadSettings, reason: str, allowed: Collection[str] = ()) -> None:
    """Raise SettingsError if a CSV option or `sheet` is set and not `allowed`. `reason` names the input."""
    if settings.sheet is not None and "sheet" not in allowed:
        raise SettingsError(f"`sheet` applies only to Excel workbooks, and {reason}.")
    if option := _find_csv_option(settings, allowed):
        raise SettingsError(f"`{option}` applies only to CSV files, and {reason}.")


def is_table_name(name: str) -> bool:
    """Return whether `name` is a valid identifier in Spark's catalog, and has no known file suffix."""
    if PurePosixPath(name).suffix.lower() in {
        *COMPRESSIONS,
        *_UNSUPPORTED_SUFFIXES,
        *_index_formats_by_suffix(),
    }:
        return False
    return bool(re.fullmatch(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`)){0,3}", name))


def drop_empty_files(path: str, files: Sequence[DataFile]) -> list[DataFile]:
    """Return `files` without those of zero bytes, which writers leave as markers and for empty partitions.

    Raises DataError if no file remains.
    """
    if not any(file.size for file in files):
        raise DataError(f"The input {path} has no rows: it {'is empty' if files else 'has no data file'}.")
    return [file for file in files if file.size]
