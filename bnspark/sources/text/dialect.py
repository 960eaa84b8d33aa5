"""CSV dialect detection. CleverCSV scores the separators, and the resulting header is validated."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from typing import TextIO
from unicodedata import normalize

import pyarrow as pa

from bnspark import logging
from bnspark.errors import DataError, SettingsError
from bnspark.settings import ReadSettings
from bnspark.sources.schemas import check_names
from bnspark.sources.text.escapes import convert_escapes, has_backslash_escapes
from bnspark.sources.text.header import (
    count_titles,
    get_modal_field_count,
    has_row_names,
    is_numeric,
    starts_with_header,
)
from bnspark.sources.text.header_validation import (
    HEADER_HINT,
    check_column_names,
    check_header_is_not_data,
    check_single_header,
)
from bnspark.sources.text.lines import HEAD_BYTES, create_encoding_error
from bnspark.sources.text.whitespace import collapse_whitespace, is_table

QUOTE = '"'  # Never an apostrophe, which would merge rows that contain '90s and O'Neil.
_SEPARATORS = ",;\t|"
_SAMPLE_LINES = 300
_SNIFFED_CHARACTERS = 30_000
_MIN_SNIFFED_LINES = 4
_MIN_FIT = 0.9  # A few ragged rows do not turn a table into one column: the reader reports them.
_PANDAS_INDEX = re.compile(r"Unnamed: 0(\.\d+)*")
_QUOTED_OR_DECIMAL = re.compile(r'"[^"]*"|(?<=\d),(?=\d)')
_PADDING = re.compile(r"  |\t")
_SPARK_PART_FILE = re.compile(r"part-\d+-[^/]*c\d{3}\.[^/]*$")


@dataclass(frozen=True)
class Dialect:
    """The syntax and the header that all CSV files of a table share."""

    encoding: str
    separator: str
    skip_line_count: int  # The number of lines above the header.
    has_header: bool
    names: tuple[str, ...] = ()
    sample_path: str = ""  # The file from which the dialect was detected.
    has_escapes: bool = False  # Whether backslashes are escapes in a block that is valid either way.
    is_aligned: bool = False  # Whether any run of spaces and tabs is one separator.
    has_row_names: bool = False  # Whether rows start with a field that the header lacks.

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, pa.string()) for name in self.names])


def find_dialect(path: str, head: bytes, settings: ReadSettings) -> Dialect:
    """Return the dialect of the file at `path`, whose first decompressed bytes are `head`.

    Raises DataError for an empty file or an ambiguous header, and SettingsError for an invalid CSV option.
    """
    encoding = resolve_encoding(settings)
    sample = _decode_head(path, head, encoding)
    if settings.skip_rows is None and not sample.strip():
        raise DataError(f"The input {path} has no rows: it is empty.")
    skip_count, separator = settings.skip_rows or 0, _resolve_separator(settings)
    content = "".join(io.StringIO(sample).readlines()[skip_count:]).encode()
    separators = separator or _SEPARATORS + " "
    if len(head) == HEAD_BYTES and has_backslash_escapes(content + b'"', separators):
        content += b'"'  # The sample ends inside a quoted field.
    has_escapes = bool(_SPARK_PART_FILE.search(path)) or has_backslash_escapes(content, separators)
    lines = io.StringIO(convert_escapes(content, separators, has_escapes).decode()).readlines()
    dialect = Dialect(
        encoding,
        separator or _sniff_separator(path, lines[:_SAMPLE_LINES]),
        skip_count,
        not settings.no_header,
        sample_path=path,
        has_escapes=has_escapes,
    )
    if separator in (None, " "):
        dialect = _detect_whitespace(lines, dialect, settings)
    dialect, title_count, _ = _detect_layout(lines, dialect, settings.skip_rows is None)
    rows = list(islice(_parse_rows(lines, dialect), _SAMPLE_LINES))
    if not rows:
        raise DataError(f"The input {path} has no rows after `skip_rows={skip_count}`.")
    if title_count:
        dialect, rows = replace(dialect, skip_line_count=rows[title_count - 1][0]), rows[title_count:]
        logging.log_note(f"Skipped lines 1 to {dialect.skip_line_count} of {path} as a title.")
    header, body = _get_names(rows[0][1], dialect), [fields for _, fields in rows[1:]]
    location = f"The header of {path} (line {rows[0][0] + skip_count})"
    if dialect.has_header:
        check_column_names(header, body, location)
        if settings.skip_rows is None:
            check_single_header(header, body, location, settings.null_values or ())
            check_header_is_not_data(header, body, location)
    check_names([name or f"\0{index}" for index, name in enumerate(header)], location, HEADER_HINT)
    return replace(dialect, names=tuple(filter(None, header)))


def read_header(text: TextIO, dialect: Dialect, path: str) -> list[str] | None:
    """Advance `text` to the first data row, and return each field's name, or None for an empty file.

    A dropped field has an empty name. Raises DataError if the names differ from `dialect.names`.
    """
    skipped = list(islice(text, dialect.skip_line_count))
    if not dialect.has_header:
        return list(dialect.names)
    lines = (convert_escapes(line.encode(), dialect.separator, dialect.has_escapes).decode() for line in text)
    _, fields = next(_parse_rows(lines, dialect), (0, []))
    header = _get_names(fields, dialect)
    if (fields or any(map(str.strip, skipped))) and sorted(filter(None, header)) != sorted(dialect.names):
        found, expected = set(filter(None, header)), set(dialect.names)
        # A line that shares few names with the header may be data, which is not echoed.
        names = found ^ expected if 2 * len(found & expected) >= len(expected) else expected - found
        differing = ", ".join(f"'{name}'" for name in sorted(names)[:5])
        raise DataError(
            f"The headers of {path} and {dialect.sample_path} differ in {differing or 'a repeated name'}. "
            "CSV files that are read together need the same columns, in any order."
        )
    return header if fields else None


def resolve_encoding(settings: ReadSettings) -> str:
    """Return the canonical name of `settings.encoding`. Raises SettingsError if it is unknown."""
    try:
        "".encode(settings.encoding or "utf-8")
        return codecs.lookup(settings.encoding or "utf-8").name.removesuffix("-sig")
    except (LookupError, ValueError):
        raise SettingsError(f"`encoding` is not a known text encoding: '{settings.encoding}'.") from None


def _resolve_separator(settings: ReadSettings) -> str | None:
    separator = "\t" if settings.separator in (r"\t", "tab") else settings.separator
    if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0'):
        raise SettingsError(rf"`separator` must be one ASCII character, or \t for a tab, not '{separator}'.")
    return separator


def _decode_head(path: str, head: bytes, encoding: str) -> str:
    is_complete = len(head) < HEAD_BYTES
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(head, is_complete)
    except UnicodeError as error:
        raise create_encoding_error(path, encoding, error) from None
    if text[:1000].count("\0") * 20 > len(text[:1000]):
        raise DataError(
            f"{path} is not {encoding} text. Set `encoding`, for example to utf-16-le, or `format`."
        )
    text = io.StringIO(text.removeprefix("\ufeff"), newline=None).read()
    return text if is_complete else text.rpartition("\n")[0] or text


def _sniff_separator(path: str, lines: list[str]) -> str:
    """Return the separator with the highest consistency score. Ties follow the order of _SEPARATORS."""
    from clevercsv import Error
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    nonblank_lines = [f"{line.removesuffix('\n')}\n".replace("\0", "") for line in lines if line.strip()]
    line_count = sum(end <= _SNIFFED_CHARACTERS for end in accumulate(map(len, nonblank_lines)))
    sample = "".join(
        line[-_SNIFFED_CHARACTERS * 4 :] for line in nonblank_lines[: max(line_count, _MIN_SNIFFED_LINES)]
    )
    separators = [separator for separator in _SEPARATORS if separator in sample] or [","]
    if (
        "|" in separators[1:]
        and "|" not in nonblank_lines[0]
        and all(separators[0] in line for line in nonblank_lines)
    ):
        separators.remove("|")  # Lists within a cell, such as Drama|Comedy, can look more regular than rows.
    candidates = [SimpleDialect(separator, QUOTE, "") for separator in separators]
    best = candidates[0]
    if len(candidates) > 1:
        try:
            scores = ConsistencyDetector().compute_consistency_scores(sample, candidates)
        except Error as error:
            raise DataError(f"Cannot detect the separator of {path} ({error}). Set `separator`.") from None
        best = max(candidates, key=lambda candidate: scores[candidate].Q or 0)
    return str(best.delimiter)


def _parse_rows(lines: Iterable[str], dialect: Dialect) -> Iterator[tuple[int, list[str]]]:
    """Yield the number of the last line and the fields of each non-empty row."""
    if dialect.is_aligned:
        lines = (collapse_whitespace(line.encode()).decode() for line in lines)
    reader = csv.reader(
        lines, delimiter=dialect.separator, quotechar=QUOTE, skipinitialspace=dialect.separator != " "
    )
    try:
        for row in reader:
            if any(fields := [normalize("NFC", field.strip().removeprefix("\ufeff")) for field in row]):
                yield reader.line_num, fields
    except csv.Error:  # A field exceeds the csv module's limit. Arrow's reader validates the rows later.
        return


def _parse_sample(lines: list[str], dialect: Dialect) -> list[list[str]]:
    return [fields for _, fields in islice(_parse_rows(lines, dialect), _SAMPLE_LINES)]


def _detect_layout(lines: list[str], dialect: Dialect, detect_titles: bool) -> tuple[Dialect, int, float]:
    """Return `dialect` with `has_row_names` set, the title count, and the fraction of rows that fit."""
    rows = _parse_sample(lines, dialect)
    if not rows:
        return dialect, 0, 0.0
    is_named = dialect.has_header and has_row_names(rows, dialect.separator, _is_quoted(lines))
    title_count = count_titles(rows, dialect.has_header) if detect_titles and not is_named else 0
    if dialect.separator == " " and detect_titles and not is_named:  # A title may have any number of words.
        field_count = get_modal_field_count(rows)
        regular = [fields for fields in rows if len(fields) == field_count]
        title_count = rows.index(regular[0]) if starts_with_header(regular) else 0
    header, *body = rows[title_count:]
    field_count = len(header) + is_named
    fit = sum(len(fields) == field_count for fields in body) / len(body) if body and field_count > 1 else 0.0
    return replace(dialect, has_row_names=is_named), title_count, fit


def _is_quoted(lines: list[str]) -> bool:
    return next((line.lstrip() for line in lines if line.strip()), "").startswith(QUOTE)


def _detect_whitespace(lines: list[str], dialect: Dialect, settings: ReadSettings) -> Dialect:
    """Return the whitespace-separated dialect of `lines` if they have one, or else `dialect`."""
    detect_titles, is_requested = settings.skip_rows is None, dialect.separator == " "
    _, title_count, delimited_fit = _detect_layout(lines, dialect, detect_titles)
    unquoted = _QUOTED_OR_DECIMAL.sub("x", "".join(lines[:_SAMPLE_LINES])).strip()
    is_delimited = dialect.separator in (unquoted if delimited_fit else unquoted.partition("\n")[0])
    if not is_requested and (
        (delimited_fit == 1 and not title_count)
        or (is_delimited and (dialect.separator != "\t" or delimited_fit >= _MIN_FIT))
    ):
        return dialect
    # Consecutive spaces are padding in an aligned file, and otherwise enclose a missing value.
    single = replace(dialect, separator=" ")
    aligned = replace(single, is_aligned=True)
    single_rows, rows = _parse_sample(lines, single), _parse_sample(lines, aligned)
    if not rows or not single_rows:
        return dialect
    single_fit = _detect_layout(lines, single, detect_titles)[2]
    _, title_count, aligned_fit = _detect_layout(lines, aligned, detect_titles)
    is_padded = aligned_fit > single_fit or (aligned_fit == single_fit and single_rows[0] != rows[0])
    candidate, rows = (aligned, rows) if is_padded else (single, single_rows)
    if is_requested:
        return candidate
    field_count = get_modal_field_count(rows)
    body = [fields for fields in rows[title_count + dialect.has_header :] if len(fields) == field_count]
    if field_count < 2 or not body:
        return dialect
    if max(single_fit, aligned_fit) < (1 if is_delimited else _MIN_FIT):
        # Columns of numbers are a table even if the header does not fit, which the reader then reports.
        is_matrix = not is_delimited and len(rows[0]) > 1 and all(map(is_numeric, zip(*body, strict=True)))
        return candidate if is_matrix else dialect
    padded_count = sum(bool(_PADDING.search(line.strip())) for line in lines[:_SAMPLE_LINES])
    is_evident = _is_quoted(lines) or 2 * padded_count > len(rows)
    return candidate if is_evident or is_table(body, dialect.sample_path) else dialect


def _get_names(fields: list[str], dialect: Dialect) -> list[str]:
    if not dialect.has_header:
        return [f"c{number}" for number in range(1, len(fields) + 1)]
    return [""] * dialect.has_row_names + [
        "" if _PANDAS_INDEX.fullmatch(field) else field for field in fields
    ]
