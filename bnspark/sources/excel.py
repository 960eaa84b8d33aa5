"""The reader of Excel and OpenDocument workbooks.

A sheet is converted to CSV text, so titles, totals, missing values and types follow the rules of CSV files.
"""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime, time
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from bnspark.errors import DataError, SettingsError, format_unknown_name
from bnspark.settings import ReadSettings
from bnspark.sources.files import FileLayout, FileReader, FileSplit
from bnspark.sources.listing import DataFile
from bnspark.sources.text.delimited import CsvReader
from bnspark.sources.text.dialect import find_dialect
from bnspark.sources.text.lines import HEAD_BYTES, open_decompressed

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_MAX_EXACT_INTEGER = 2**53


class _ConvertedSheet(NamedTuple):
    file: DataFile
    text: bytes
    reader: CsvReader
    cell_count: int


class ExcelReader(FileReader):
    """Reads one sheet of each workbook. Raises SettingsError if the extra `excel` is not installed."""

    is_csv = True

    def __init__(self, settings: ReadSettings) -> None:
        try:
            import python_calamine  # noqa: F401
        except ImportError:
            raise SettingsError(
                "Reading a workbook needs python-calamine, on Spark's executors too. "
                "Install bnspark with the extra `excel`, or save the sheet as CSV."
            ) from None
        self._settings = settings
        self._last_sheet: _ConvertedSheet | None = None  # A run scans its input several times.

    def __reduce__(self) -> tuple[type, tuple[ReadSettings]]:
        settings = self._settings
        names = ("sheet", "no_header", "skip_rows", "decimal", "null_values")
        return ExcelReader, (ReadSettings(**{name: getattr(settings, name) for name in names}),)

    def inspect(self, file: DataFile, content: pa.NativeFile) -> FileLayout:
        sheet = self._convert_sheet(file, content)
        return FileLayout(sheet.reader.common_schema, [FileSplit(file, sheet.cell_count)])

    def read(self, split: FileSplit, content: pa.NativeFile, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        sheet = self._convert_sheet(split.file, content)
        return sheet.reader.read(split, pa.BufferReader(sheet.text), schema)

    def _convert_sheet(self, file: DataFile, content: pa.NativeFile) -> _ConvertedSheet:
        if (last_sheet := self._last_sheet) is not None and last_sheet.file == file:
            return last_sheet
        settings = self._settings
        rows = _read_cells(file, content, settings.sheet)
        columns = [_format_column(cells, settings.decimal or ".") for cells in zip(*rows, strict=True)]
        text = _format_csv([column for column in columns if any(column)], not settings.no_header)
        dialect = find_dialect(file.path, text[:HEAD_BYTES], replace(settings, separator=","))
        reader = CsvReader(replace(dialect, has_escapes=False))
        sheet = self._last_sheet = _ConvertedSheet(file, text, reader, len(rows) * len(columns))
        return sheet


def _read_cells(file: DataFile, content: pa.NativeFile, sheet_name: str | None) -> list[list[Any]]:
    """Return the rows of a sheet from its first, so that a line number in a message is a row number."""
    from python_calamine import CalamineError, CalamineWorkbook

    if file.compression or not content.seekable():
        raise DataError(
            f"Cannot read {file.path}: the workbook is compressed, or too large for Spark to fetch. "
            "Pass an uncompressed local copy."
        )
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(open_decompressed(file, content).read()))
        sheet = _select_sheet(workbook, sheet_name, file.path)
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
        merged_ranges = sheet.merged_cell_ranges or ()
    except CalamineError as error:
        raise DataError(
            f"Cannot read {file.path} as a workbook: {str(error).rstrip('.')}. "
            'If it is a text file, set `format="csv"`.'
        ) from None
    for (top, left), (bottom, right) in merged_ranges:  # A cell that spans rows is a value of each.
        if left == right and top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    return rows


def _select_sheet(workbook: "CalamineWorkbook", name: str | None, path: str) -> "CalamineSheet":
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    if name is not None:
        if name not in workbook.sheet_names:
            problem = format_unknown_name("sheet", name, workbook.sheet_names)
            raise SettingsError(f"`sheet` is not in {path}: {problem}")
        return workbook.get_sheet_by_name(name)
    visible_sheets = (
        workbook.get_sheet_by_name(metadata.name)
        for metadata in workbook.sheets_metadata
        if metadata.typ == SheetTypeEnum.WorkSheet and metadata.visible == SheetVisibleEnum.Visible
    )
    sheets = [sheet for sheet in visible_sheets if sheet.height]
    if not sheets:
        raise DataError(f"The input {path} has no rows: its visible sheets are empty.")
    if len(sheets) > 1:
        names = ", ".join(f"'{sheet.name}'" for sheet in sheets)
        raise SettingsError(f"{path} has several sheets with cells: {names}. Set `sheet` to one of them.")
    return sheets[0]


def _format_column(cells: tuple[Any, ...], decimal_mark: str) -> list[str]:
    """Return `cells` as strings. The library returns a timestamp at midnight as a date."""
    has_timestamps = datetime in set(map(type, cells))

    def format_cell(cell: Any) -> str:
        if type(cell) is str:
            return cell
        if type(cell) is float:
            is_integer = cell.is_integer() and abs(cell) <= _MAX_EXACT_INTEGER
            return str(int(cell)) if is_integer else repr(cell).replace(".", decimal_mark)
        if has_timestamps and type(cell) is date:
            return str(datetime.combine(cell, time()))
        return str(cell).lower()

    return list(map(format_cell, cells))


def _format_csv(columns: list[list[str]], has_header: bool) -> bytes:
    rows: list[Any] = list(zip(*columns, strict=True))
    # A title in CSV has fewer fields than the header. Two columns may also be an unnamed index and a name.
    for index, row in enumerate(rows if has_header else ()):
        fields = list(filter(None, row))
        if len(fields) > 1 or (fields and len(row) == 2 and not row[0]):
            break
        rows[index] = fields
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
