"""The header of an ARFF file: its attributes and their types."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from bnspark.errors import DataError
from bnspark.sources.categories import declare_categorical
from bnspark.sources.text.strings import normalize_string

QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""

_ATTRIBUTE = re.compile(rf"@attribute\s++({QUOTED}|[^\s{{]++)\s*+(.+)", re.IGNORECASE)
_COMMENT = re.compile(rf"({QUOTED})|%.*")
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED_CHARACTERS = {"n": "\n", "r": "\r", "t": "\t"}
_COMMA_SEPARATED = re.compile(rf"(?:^|,)\s*+((?:{QUOTED})(?=\s*+(?:,|$))|[^,]*+)")
_SPACE_SEPARATED = re.compile(rf"{QUOTED}|[^\s,]++")
_DATE_TOKEN = re.compile(r"'([^']*)'|([A-Za-z])\2*|%")
_DATE_DIRECTIVES = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d",
    "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "m": "%M", "ss": "%S", "s": "%S", "SSS": "%f",
    "a": "%p", "EEE": "%a", "EEEE": "%A", "Z": "%z", "X": "%z", "XX": "%z", "XXX": "%z", "%": "%%",
}  # fmt: skip

type NumberedLines = Iterator[tuple[int, str]]


class Attribute(NamedTuple):
    field: pa.Field
    categories: tuple[str, ...] = ()  # Of a nominal attribute.
    date_format: str | None = None  # For `pandas.to_datetime`.

    @property
    def sparse_default(self) -> str:
        """The value of the attribute in a sparse row that omits it."""
        return self.categories[0] if self.categories else "0" if self.field.type == pa.float64() else "?"


def read_attributes(lines: NumberedLines, path: str) -> list[Attribute]:
    """Advance `lines` past `@data`, and return the attributes. Raises DataError for an invalid header."""
    attributes = []
    for number, line in lines:
        text, location = strip_comment(line), f"Line {number:,} of {path}"
        # A list of nominal values may continue on the following lines.
        while "{" in (bare := re.sub(QUOTED, "", text)) and "}" not in bare and (more := next(lines, None)):
            text += " " + strip_comment(more[1])
        if declaration := _ATTRIBUTE.fullmatch(text):
            attributes.append(_parse_attribute(unquote_value(declaration[1]), declaration[2], location))
        elif text.lower() == "@data" and attributes:
            return attributes
        elif text and not text.lower().startswith("@relation"):
            raise DataError(f"{location} is not ARFF: expected @relation, @attribute NAME TYPE, then @data.")
    raise DataError(f"{path} has no line @data, so it is not a complete ARFF file.")


def _parse_attribute(name: str, type_text: str, location: str) -> Attribute:
    name, keyword = normalize_string(name), re.split(r"[\s\[(]", type_text)[0].lower()
    if type_text.startswith("{") and type_text.endswith("}"):
        values = split_values(type_text[1:-1])
        values = values if len(values) > 1 else split_on_whitespace(type_text[1:-1])
        categories = tuple(filter(None, map(normalize_string, values)))
        return Attribute(declare_categorical(pa.field(name, pa.string())), categories)
    if keyword in ("numeric", "real", "integer"):
        return Attribute(pa.field(name, pa.float64()))
    if keyword == "string":
        return Attribute(pa.field(name, pa.string()))
    if keyword != "date":
        raise DataError(
            f"{location} gives '{name}' the type '{keyword}'. Supported are numeric, real, integer, "
            "string, date and a list of values in braces."
        )
    pattern = unquote_value(type_text[len(keyword) :].strip())
    try:
        date_format = _DATE_TOKEN.sub(
            lambda token: _DATE_DIRECTIVES[token[0]] if token[1] is None else token[1], pattern
        )
    except KeyError as error:
        raise DataError(
            f"{location} has {error} in the date format of '{name}', which is not supported."
        ) from None
    has_time = not pattern or re.search("%[HIMS]", date_format)
    timestamp_type = pa.timestamp("us", "UTC" if "%z" in date_format else None)
    return Attribute(
        pa.field(name, timestamp_type if has_time else pa.date32()), (), date_format or "ISO8601"
    )


def strip_comment(line: str) -> str:
    """Return `line` without surrounding whitespace, and without a comment that starts with `%`."""
    return (_COMMENT.sub(lambda match: match[1] or "", line) if "%" in line else line).strip()


def split_values(text: str) -> list[str]:
    """Return the comma-separated values of `text`, unquoted."""
    if "'" not in text and '"' not in text:
        return text.split(",")
    return [unquote_value(value) for value in _COMMA_SEPARATED.findall(" " + text)]


def split_on_whitespace(text: str) -> list[str]:
    """Like `split_values`, but whitespace separates values too, as in Weka."""
    return list(map(unquote_value, _SPACE_SEPARATED.findall(text)))


def unquote_value(text: str) -> str:
    """Return the content of a quoted value, or else `text` itself."""
    if len(text) < 2 or text[0] not in "'\"" or text[-1] != text[0]:
        return text
    content = text[1:-1]
    return (
        _ESCAPE.sub(lambda match: _ESCAPED_CHARACTERS.get(match[1], match[1]), content)
        if "\\" in text
        else content
    )
