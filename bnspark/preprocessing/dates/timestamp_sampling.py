"""Draw timestamps that agree with sampled calendar variables."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnspark.core.bin_values import get_bin_values
from bnspark.core.variables import CALENDAR_PARTS, ColumnEncoding
from bnspark.preprocessing.cell_types import get_training_type
from bnspark.preprocessing.dates.calendar_table import WEEKDAYS, compute_part
from bnspark.preprocessing.dates.timestamps import SECONDS_PER_DAY, SECONDS_PER_HOUR
from bnspark.preprocessing.parsing.numbers import to_string_array
from bnspark.preprocessing.parsing.values import TICKS_PER_SECOND, fill_nulls, to_arrow_array

_POOL_SIZE = 1 << 16  # The days are drawn from this many quantiles of the column.
_MAX_ATTEMPTS = 8  # An hour on the first or the last day can be outside the observed range.
_ANY = -1


class TimestampDecoder:
    """Draws the cells of a column that has Treatment.CALENDAR and a stored distribution."""

    def __init__(self, column: ColumnEncoding) -> None:
        self.distribution = get_bin_values(column)
        self.constants = dict(zip(CALENDAR_PARTS, map(int, column.calendar_constants), strict=True))
        self.unit_type = pa.date32() if column.resolution % SECONDS_PER_DAY == 0 else pa.timestamp("s")
        self.data_type = get_training_type(column)
        if column.is_csv:
            self.data_type = pa.date32() if self.unit_type == pa.date32() else pa.timestamp("us")

    def draw_cells(
        self, parts: Mapping[str, pa.Array], is_missing: np.ndarray, generator: np.random.Generator
    ) -> pa.Array:
        """Return a timestamp for each row of `parts`, which holds calendar variables by part."""
        hours, weekdays, months = (
            _convert_part(parts[part]) if part in parts else np.full(len(is_missing), self.constants[part])
            for part in CALENDAR_PARTS
        )
        pool = self._draw_seconds(generator, _POOL_SIZE) // SECONDS_PER_DAY * SECONDS_PER_DAY
        seconds, pending = np.zeros(len(hours), np.int64), np.arange(len(hours))
        minimum, maximum = self.distribution.stored_range
        for _ in range(_MAX_ATTEMPTS):
            times = self._draw_seconds(generator, len(pending)) % SECONDS_PER_DAY
            fixed_times = hours[pending] * SECONDS_PER_HOUR + times % SECONDS_PER_HOUR
            days = _draw_days(pool, weekdays[pending], months[pending], generator)
            seconds[pending] = days + np.where(hours[pending] == _ANY, times, fixed_times)
            if not len(pending := pending[(seconds[pending] < minimum) | (seconds[pending] > maximum)]):
                break
        if pa.types.is_timestamp(self.data_type):
            return to_arrow_array(seconds * TICKS_PER_SECOND[self.data_type.unit], is_missing).view(
                self.data_type
            )
        return (
            to_arrow_array(seconds, is_missing)
            .view(pa.timestamp("s"))
            .cast(self.unit_type)
            .cast(self.data_type)
        )

    def _draw_seconds(self, generator: np.random.Generator, count: int) -> np.ndarray:
        return self.distribution.compute_quantiles(0, generator.random(count)).astype(np.int64)


def _convert_part(cells: pa.Array) -> np.ndarray:
    if pa.types.is_string(cells.type):
        cells = pc.index_in(cells, to_string_array(list(WEEKDAYS)))
    return fill_nulls(cells, _ANY).astype(np.int64)


def _draw_days(
    pool: np.ndarray, weekdays: np.ndarray, months: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Return a day of `pool` for each row. If none has its weekday and its month, one of them is ignored."""
    pool_weekdays, pool_months = compute_part("weekday", pool), compute_part("month", pool)
    days, keys = np.empty(len(weekdays), np.int64), (months - _ANY) * 8 + weekdays - _ANY
    for key in np.unique(keys).tolist():
        rows = np.flatnonzero(keys == key)
        has_weekday, has_month = pool_weekdays == weekdays[rows[0]], pool_months == months[rows[0]]
        choices = (pool[mask] for mask in (has_weekday & has_month, has_weekday, has_month, slice(None)))
        days[rows] = generator.choice(next(filter(len, choices)), len(rows))
    return days
