"""Decide which text columns hold dates, and whether their day or their month comes first."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnspark import logging
from bnspark.core.execution import Chunk, InputTable
from bnspark.preprocessing.dates.timestamps import parse_timestamps
from bnspark.preprocessing.parsing.numbers import to_string_array
from bnspark.preprocessing.parsing.values import extract_values, to_mask
from bnspark.preprocessing.profiling.sketch import ColumnSketch
from bnspark.preprocessing.type_inference import has_timestamps, is_timestamp_text
from bnspark.sources.sentinels import DEFAULT_MARKERS

_MIN_DATE_FRACTION = 0.5
_MAX_CONFLICT_FRACTION = 0.01  # Of the rows that show one order, the rows that may show the other.


class DateProfile(NamedTuple):
    """Row counts of a column. The default describes a column of a date type."""

    unambiguous: int = 1  # Rows that have one reading, whatever the order.
    day_first: int = 0  # Rows such as 13/04/2024.
    month_first: int = 0
    ambiguous: int = 0
    invalid: int = 0  # Rows that are neither a date nor a missing value.

    @property
    def has_dates(self) -> bool:
        return self.invalid < (1 - _MIN_DATE_FRACTION) * sum(self)

    @property
    def date_order(self) -> str | None:
        """The order that the rows show, or None if they show none or both."""
        fewer, more = sorted((self.day_first, self.month_first))
        if not more or fewer > _MAX_CONFLICT_FRACTION * more:
            return None
        return "day" if self.day_first == more else "month"

    @property
    def is_unresolved(self) -> bool:
        """Whether some dates cannot be read because the order is unknown."""
        return self.ambiguous > 0 and self.date_order is None

    @property
    def unreadable_count(self) -> int:
        """The rows that become missing values."""
        return self.invalid + (min(self.day_first, self.month_first) if self.date_order else 0)


def detect_date_columns(
    table: InputTable, sketches: Mapping[str, ColumnSketch], null_values: Sequence[str]
) -> dict[str, DateProfile]:
    """Return the profile of each column of `sketches` that holds dates as text.

    Only a column that has too many distinct dates for its sketch is read again.
    """
    profiles, unsketched_names = {}, []
    for name, sketch in sketches.items():
        if sketch.string_counts is None:
            if any(map(is_timestamp_text, sketch.non_numeric_sample)):
                unsketched_names.append(name)
        elif has_timestamps(sketch):
            strings, counts = to_string_array(list(sketch.string_counts)), list(sketch.string_counts.values())
            profile = DateProfile(*_count_readings(strings, np.array(counts)).tolist())
            profiles[name] = profile._replace(invalid=profile.invalid + sketch.numeric_row_count)
    profiles |= profile_date_columns(table, unsketched_names, null_values)
    return {name: profile for name, profile in profiles.items() if profile.has_dates}


def profile_date_columns(
    table: InputTable, names: Sequence[str], null_values: Sequence[str]
) -> dict[str, DateProfile]:
    """Scan the text columns `names`, if there are any, and return their profiles."""
    if not names:
        return {}
    logging.log_step("checking the format of dates")
    sentinels = tuple(null_values or (DEFAULT_MARKERS if table.is_csv else ()))
    counts = table.aggregate_chunks(
        names, partial(_profile_chunks, len(names), sentinels), operator.add, "profile dates"
    )
    return {name: DateProfile(*row) for name, row in zip(names, counts.tolist(), strict=True)}


def _profile_chunks(column_count: int, sentinels: tuple[str, ...], chunks: Iterator[Chunk]) -> np.ndarray:
    totals = np.zeros((column_count, len(DateProfile._fields)), np.int64)
    for chunk in chunks:
        for total, name in zip(totals, chunk.batch.schema.names, strict=True):
            column = extract_values(name, chunk.batch[name])
            if isinstance(column.values, pa.Array) and column.indices is not None:
                counts = np.bincount(column.indices, minlength=len(column.values) + 1)[:-1]
                counts[to_mask(pc.is_in(column.values, to_string_array(list(sentinels))))] = 0
                total += _count_readings(column.values, counts * to_mask(column.values.is_valid()))
    return totals


def _count_readings(strings: pa.Array, counts: np.ndarray) -> np.ndarray:
    """Return the fields of a `DateProfile` for `strings`, which `counts` rows hold."""
    readings = parse_timestamps(strings)
    no_day_first, no_month_first = np.isnan(readings)
    masks = (
        readings.day_first == readings.month_first,
        no_month_first & ~no_day_first,
        no_day_first & ~no_month_first,
        readings.find_ambiguous(),
        no_day_first & no_month_first,
    )
    return np.array([counts[mask].sum() for mask in masks], np.int64)
