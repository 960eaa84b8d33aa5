"""Read a time column as floats, and an entity column as hashes."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from bnspark.preprocessing.dates.timestamps import Readings, is_date_type, parse_timestamps
from bnspark.preprocessing.hashing import MISSING_HASH, hash_values
from bnspark.preprocessing.parsing.numbers import parse_numbers, to_string_array
from bnspark.preprocessing.parsing.values import ColumnValues, extract_values, fill_nulls, to_mask

MISSING_ENTITY = int(MISSING_HASH)
# The forms of a time. Any other form is the time zone of a timestamp, such as +02:00 or CET.
INVALID, NUMBER, LOCAL = "invalid", "number", "local"

_ENTITY_SEED = 0
_MICROSECONDS_PER_SECOND = 1e6
_FRACTION = r":\d\d:\d\d[.,](?P<digits>\d{1,6})"
_ZONE = r"\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\W?[AaPp]\.?[Mm]\b\.?)?\s*(?P<zone>.*?)\s*$"


class ParsedTimes(NamedTuple):
    """The time of each row, which is NaN if it is invalid, and its form as an index into `forms`."""

    times: np.ndarray
    form_indices: np.ndarray
    forms: tuple[str, ...]
    # Among dates such as 03/04/2024: the rows valid only day first, only month first, and both ways.
    order_counts: tuple[int, int, int] = (0, 0, 0)


@dataclass(frozen=True)
class TimeReader:
    """Reads the time and the entity of each row. A timestamp is seconds since 1970, to the microsecond."""

    time_column: str
    entity_column: str | None = None
    null_values: tuple[str, ...] = ()
    decimal: str | None = None
    date_order: str | None = None
    has_timestamps: bool = False

    @property
    def columns(self) -> list[str]:
        return [self.time_column] + ([] if self.entity_column is None else [self.entity_column])

    def read_entities(self, batch: pa.RecordBatch) -> np.ndarray:
        """Return an int64 hash for each row, which is MISSING_ENTITY for a missing value."""
        if (name := self.entity_column) is None:
            return np.ones(len(batch), np.int64)
        return hash_values(name, batch[name], _ENTITY_SEED, self.null_values).view(np.int64)

    def read_times(self, batch: pa.RecordBatch) -> np.ndarray:
        """Return a float64 for each row, which is NaN for a missing or invalid time."""
        return self.parse_times(batch, reads_zones=False).times

    def parse_times(self, batch: pa.RecordBatch, reads_zones: bool = True) -> ParsedTimes:
        """Return the times with their forms. Without `reads_zones`, a timestamp may count as LOCAL."""
        cells = batch[self.time_column]
        value_type = cells.type.value_type if types.is_dictionary(cells.type) else cells.type
        if is_date_type(value_type):
            return _label_times(_convert_to_seconds(cells.cast(value_type)), LOCAL)
        if types.is_integer(value_type):
            column = ColumnValues(fill_nulls(cells.cast(value_type).cast("f8", safe=False), np.nan), None)
        else:
            column = extract_values(self.time_column, cells)
        if not isinstance(column.values, pa.Array):
            return _label_times(column.expand_to_rows(column.values, np.nan), NUMBER)
        strings = column.values
        if self.null_values:
            is_null = pc.is_in(strings, to_string_array(list(self.null_values)))
            strings = pc.if_else(is_null, pa.nulls(len(strings), pa.string()), strings)
        parsed, orders = self._parse_strings(strings, reads_zones)
        order_counts = (0, 0, 0)
        if orders is not None:
            _, day, month, both = np.bincount(column.expand_to_rows(orders, 0), minlength=4).tolist()
            order_counts = day, month, both
        times = column.expand_to_rows(parsed.times, np.nan)
        return ParsedTimes(times, column.expand_to_rows(parsed.form_indices, 0), parsed.forms, order_counts)

    def _parse_strings(self, strings: pa.Array, reads_zones: bool) -> tuple[ParsedTimes, np.ndarray | None]:
        """Also return, for each string, 0 or one plus its index in `ParsedTimes.order_counts`."""
        # Arrow's casts are much faster than patterns, but fail for the whole array.
        with suppress(pa.ArrowInvalid):
            return _label_times(fill_nulls(strings.cast(pa.float64()), np.nan), NUMBER), None
        with suppress(pa.ArrowInvalid):
            return _label_times(_convert_to_seconds(strings.cast(pa.timestamp("us"))), LOCAL), None
        readings = parse_timestamps(strings)
        day_first, month_first = ~np.isnan(readings)
        orders = np.where(day_first != month_first, 1 + month_first, 3 * readings.find_ambiguous())
        digits = pc.struct_field(pc.extract_regex(strings, _FRACTION), "digits")
        microseconds = fill_nulls(pc.ascii_rpad(digits, 6, "0").cast(pa.float64()), 0)
        seconds = _select_reading(readings, self.date_order) * _MICROSECONDS_PER_SECOND + microseconds
        seconds /= _MICROSECONDS_PER_SECOND
        numbers = parse_numbers(pc.utf8_trim_whitespace(strings), self.decimal)
        form_indices = np.where(np.isnan(seconds), np.isfinite(numbers), 2)
        forms = [INVALID, NUMBER, LOCAL]
        if reads_zones:
            zones = pc.struct_field(pc.extract_regex(strings, _ZONE), "zone").dictionary_encode()
            forms += [zone or LOCAL for zone in zones.dictionary.to_pylist()]
            has_zone = ~np.isnan(seconds) & to_mask(zones.is_valid())
            form_indices = np.where(has_zone, 3 + fill_nulls(zones.indices, 0), form_indices)
        times = np.where(form_indices == 1, numbers, seconds)
        return ParsedTimes(times, form_indices, tuple(forms)), orders


def _select_reading(readings: Readings, date_order: str | None) -> np.ndarray:
    return np.fmax(*readings) if date_order is None else readings.select_order(date_order)


def _label_times(times: np.ndarray, form: str) -> ParsedTimes:
    is_valid = np.isfinite(times)
    return ParsedTimes(np.where(is_valid, times, np.nan), is_valid.view(np.uint8), (INVALID, form))


def _convert_to_seconds(cells: pa.Array) -> np.ndarray:
    data_type = pa.timestamp("us", cells.type.tz if types.is_timestamp(cells.type) else None)
    microseconds = cells.cast(data_type, safe=False).view(pa.int64()).cast(pa.float64(), safe=False)
    return fill_nulls(microseconds, np.nan) / _MICROSECONDS_PER_SECOND
