"""Convert typed or textual dates and timestamps to whole seconds since 1970, as floats with NaN for missing.

A value that has a time zone or an offset is converted to UTC. Any other value is taken as written.
"""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from bnspark.preprocessing.parsing.numbers import to_string_array
from bnspark.preprocessing.parsing.values import (
    TICKS_PER_SECOND,
    extract_values,
    fill_nulls,
    to_arrow_array,
    to_mask,
)
from bnspark.sources.schemas import is_text

SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 86_400

_MONTH_PREFIXES = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_FIRST_SHORT_YEAR = 1969  # As in POSIX, 69 is 1969 and 68 is 2068.
_TIME = (
    r"(?:(?:T|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r"[ \x{202f}]?(?:(?P<meridiem>[AaPp])\.?[Mm]\b\.? ?)?"
    r"(?:(?:UTC|GMT)?(?P<sign>[+-])(?P<offset_hour>\d\d?):?(?P<offset_minute>\d\d)?\b)?.*)?"
)
_WEEKDAY, _MONTH_NAME = r"(?:[A-Z][a-z]+, )?", r"(?P<month_name>[A-Za-z]{3})[a-z]{0,6}\.?"
_YEAR = r"(?P<year>\d\d(?:\d\d)?)"
_AMBIGUOUS_DATE = rf"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.]{_YEAR}"
_DATES = (
    r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
    _AMBIGUOUS_DATE,
    rf"{_WEEKDAY}(?P<day>\d\d?)[- ]{_MONTH_NAME}[- ]{_YEAR}",
    rf"{_WEEKDAY}{_MONTH_NAME} (?P<day>\d\d?),? {_YEAR}",
)
# Arrow's own parser reads these forms, and is much faster than a pattern with groups.
_ISO_TIME = r"[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_ISO_FORMS = {
    rf"^\d{{4}}-\d\d-\d\d({_ISO_TIME})?$": pa.timestamp("us"),
    rf"^\d{{4}}-\d\d-\d\d{_ISO_TIME}(Z|[+-]\d\d(:?\d\d)?)$": pa.timestamp("us", "UTC"),
}


class Readings(NamedTuple):
    """The seconds of each cell under both orders. They differ only for forms such as 03/04/2024."""

    day_first: np.ndarray
    month_first: np.ndarray

    def select_order(self, date_order: str | None) -> np.ndarray:
        """Return the reading for `date_order`. Without an order, a cell that has two readings is NaN."""
        if date_order is not None:
            return self.day_first if date_order == "day" else self.month_first
        return np.where(self.find_ambiguous(), np.nan, np.fmax(*self))

    def find_ambiguous(self) -> np.ndarray:
        """Return a mask of the cells that have two different readings."""
        return np.abs(self.day_first - self.month_first) > 0


def is_date_type(data_type: pa.DataType) -> bool:
    """Return whether `data_type` holds dates or timestamps."""
    return bool(types.is_date(data_type) or types.is_timestamp(data_type))


def read_timestamps(name: str, cells: pa.Array, null_values: Collection[str] = ()) -> Readings:
    """Return the seconds of the `cells` of column `name`. A cell that is no valid date is NaN."""
    value_type = cells.type.value_type if types.is_dictionary(cells.type) else cells.type
    if is_date_type(value_type):
        seconds = _convert_to_seconds(cells.cast(value_type))
        if null_values:
            seconds[np.isin(seconds, parse_timestamps(to_string_array(list(null_values))).day_first)] = np.nan
        return Readings(seconds, seconds)
    if not (is_text(value_type) or types.is_string_view(value_type)):
        return Readings(*np.full((2, len(cells)), np.nan))
    column = extract_values(name, cells)
    assert isinstance(column.values, pa.Array)
    readings = parse_timestamps(column.values)
    if null_values:
        is_null = to_mask(pc.is_in(column.values, to_string_array(list(null_values))))
        readings = Readings(*np.where(is_null, np.nan, readings))
    return Readings(*(column.expand_to_rows(seconds, np.nan) for seconds in readings))


def parse_timestamps(strings: pa.Array) -> Readings:
    """Return the seconds of each string, in any of the forms that type inference recognizes."""
    seconds = np.full((2, len(strings)), np.nan)
    is_pending = to_mask(strings.is_valid())
    for pattern, data_type in _ISO_FORMS.items():
        if is_pending.any():
            matches = pc.match_substring_regex(strings, pattern)
            with suppress(pa.ArrowInvalid):  # One invalid date, such as February 30, fails the whole cast.
                seconds[:, to_mask(matches)] = _convert_to_seconds(strings.filter(matches).cast(data_type))
                is_pending &= ~to_mask(matches)
    for date in _DATES:
        if not is_pending.any():
            break
        indices = np.flatnonzero(is_pending)
        pending = strings.take(to_arrow_array(indices))
        groups = pc.extract_regex(pending, rf"^\s*{date}{_TIME}\s*$")
        if len(indices := indices[to_mask(groups.is_valid())]):
            seconds[:, indices] = _combine_groups(groups.drop_null(), date == _AMBIGUOUS_DATE)
            is_pending[indices] = False
    return Readings(*seconds)


def _convert_to_seconds(cells: pa.Array) -> np.ndarray:
    if types.is_date32(cells.type):
        seconds = fill_nulls(cells.view(pa.int32()), 0) * float(SECONDS_PER_DAY)
    else:
        unit = "ms" if types.is_date64(cells.type) else cells.type.unit
        seconds = (fill_nulls(cells.view(pa.int64()), 0) // TICKS_PER_SECOND[unit]).astype(float)
    if cells.null_count:
        seconds[to_mask(cells.is_null())] = np.nan
    return seconds


def _combine_groups(groups: pa.StructArray, is_ambiguous: bool) -> np.ndarray:
    """Return the day-first and the month-first seconds from the named groups of a pattern."""

    def get_numbers(name: str) -> np.ndarray:
        return fill_nulls(pc.ascii_lpad(groups.field(name), 1, "0").cast(pa.int64()), 0)

    def find_choices(name: str, choices: list[str]) -> np.ndarray:
        return fill_nulls(pc.index_in(pc.ascii_lower(groups.field(name)), to_string_array(choices)), -1)

    year, day, hour, minute, second = map(get_numbers, ("year", "day", "hour", "minute", "second"))
    is_short = fill_nulls(pc.binary_length(groups.field("year")), 0) == 2
    year = np.where(is_short, _FIRST_SHORT_YEAR + (year - _FIRST_SHORT_YEAR) % 100, year)
    has_name = groups.type.get_field_index("month_name") >= 0
    month = find_choices("month_name", _MONTH_PREFIXES) + 1 if has_name else get_numbers("month")
    meridiem = find_choices("meridiem", ["a", "p"])
    hour = np.where((meridiem >= 0) & (hour <= 12), hour % 12 + 12 * meridiem, hour)
    offset = (get_numbers("offset_hour") * 60 + get_numbers("offset_minute")) * 60
    offset = np.where(find_choices("sign", ["-"]) == 0, -offset, offset)
    is_valid = (minute < 60) & (second <= 60) & ((hour < 24) | (hour * 60 + minute + second == 24 * 60))
    time = np.where(is_valid, hour * SECONDS_PER_HOUR + minute * 60 + second - offset, np.nan)
    days = _count_days(year, month, day)
    return np.array([days, _count_days(year, day, month) if is_ambiguous else days]) * SECONDS_PER_DAY + time


def _count_days(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Return the days since 1970, or NaN for a date that does not exist."""
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]").astype(np.int64) + day - 1
    is_valid = (month >= 1) & (month <= 12) & (days.astype("datetime64[D]").astype("datetime64[M]") == months)
    return np.where(is_valid, days, np.nan)
