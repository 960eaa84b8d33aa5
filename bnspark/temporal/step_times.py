"""The times of steps that have no row, as cells of a time column. A timestamp is seconds since 1970."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyarrow import types

from bnspark.core.dynamics import Dynamics
from bnspark.preprocessing.dates.timestamps import SECONDS_PER_DAY
from bnspark.preprocessing.parsing.values import TICKS_PER_SECOND

_DAYS_PER_MONTH = 30.4375
_MONTH_TOLERANCE_DAYS = 1.5


def select_time_type(data_type: pa.DataType, dynamics: Dynamics, times: Sequence[float]) -> pa.DataType:
    """Return `data_type`, or a type that can hold the steps after `times` if it cannot."""
    if not dynamics.has_timestamps:
        if types.is_duration(data_type):
            return pa.duration("us")
        is_integer = not types.is_floating(data_type) and all(
            time % 1 == 0 for time in [*times, dynamics.step]
        )
        return pa.int64() if is_integer else pa.float64()
    if types.is_date(data_type) and (_count_months(dynamics) or dynamics.step % SECONDS_PER_DAY == 0):
        return data_type
    return pa.timestamp("us", data_type.tz if types.is_timestamp(data_type) else None)


def advance_times(times: np.ndarray, step_counts: np.ndarray, dynamics: Dynamics) -> np.ndarray:
    """Return the time `step_counts` steps after `times`.

    Steps of about whole months keep the first or the last day of a month, if `times` is on one.
    """
    advanced = times + step_counts * dynamics.step
    if month_count := _count_months(dynamics):
        for offset in (0, 1):
            days = (times // SECONDS_PER_DAY + offset).astype(np.int64).astype("datetime64[D]")
            months = days.astype("datetime64[M]")
            elapsed = (months + step_counts * month_count).astype(days.dtype) - days
            advanced = np.where(days == months, times + elapsed.astype(np.int64) * SECONDS_PER_DAY, advanced)
    return advanced


def convert_times(times: np.ndarray, data_type: pa.DataType) -> pa.Array:
    """Return `times` as a type that `select_time_type` returned."""
    if types.is_integer(data_type) or types.is_floating(data_type):
        return pa.array(times).cast(data_type, safe=False)
    ticks = pa.array(np.rint(times * TICKS_PER_SECOND["us"]).astype(np.int64))
    return (
        ticks.view(pa.timestamp("us")).cast(data_type) if types.is_date(data_type) else ticks.view(data_type)
    )


def _count_months(dynamics: Dynamics) -> int:
    """Return the whole number of months in a step, or else 0."""
    days = dynamics.step / SECONDS_PER_DAY
    count = round(days / _DAYS_PER_MONTH)
    return (
        count
        if dynamics.has_timestamps and abs(days - count * _DAYS_PER_MONTH) <= _MONTH_TOLERANCE_DAYS
        else 0
    )
