"""Infer the step of a table of readings, and the rule that maps its readings to steps."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bnspark.core.dynamics import Dynamics, Resampling

_MAX_SAMPLE_ROWS, _MAX_ROWS_PER_ENTITY = 16_384, 2_048
# Readings are regular if most intervals are near a multiple of the step, and enough are near one step.
_TOLERANCE_STEPS, _MIN_REGULAR_FRACTION, _MIN_SINGLE_STEP_FRACTION = 0.3, 0.9, 0.2
_MAX_CHECKED_STEPS = 10  # A longer outage may end at any time.
_MAX_STEP_ERROR = 0.05  # Between a given step and the mean interval.
_SECONDS_PER_UNIT = {"d": 86_400, "h": 3_600, "min": 60}


@dataclass(frozen=True)
class ReadingSample:
    """The earliest readings of the entities with the smallest hashes, sorted by entity and time."""

    entities: np.ndarray = field(default_factory=partial(np.empty, 0, np.int64))
    times: np.ndarray = field(default_factory=partial(np.empty, 0))

    def add_readings(self, entities: np.ndarray, times: np.ndarray) -> "ReadingSample":
        """Return the sample of both sets of readings. It does not depend on the order of additions."""
        if len(self.entities):  # Sorting is the main cost, so first drop the rows that cannot be selected.
            last_rows = (np.searchsorted(self.entities, entities, "right") - 1).clip(0)
            first_rows = last_rows - (_MAX_ROWS_PER_ENTITY - 1)
            is_complete = (first_rows >= 0) & (self.entities[first_rows.clip(0)] == entities)
            is_dropped = is_complete & (times > self.times[last_rows])
            if len(self.entities) == _MAX_SAMPLE_ROWS:
                is_dropped |= entities > self.entities[-1]
            entities, times = entities[~is_dropped], times[~is_dropped]
        entities, times = np.append(self.entities, entities), np.append(self.times, times)
        order = sort_readings(entities, times)
        entities, times = entities[order], times[order]
        ranks = np.arange(len(entities)) - np.searchsorted(entities, entities)
        selected = np.flatnonzero(ranks < _MAX_ROWS_PER_ENTITY)[:_MAX_SAMPLE_ROWS]
        return ReadingSample(entities[selected], times[selected])

    def compute_intervals(self) -> np.ndarray:
        """Return the positive time differences between consecutive readings of an entity."""
        intervals = np.diff(self.times)[self.entities[1:] == self.entities[:-1]]
        return intervals[intervals > 0]


def sort_readings(entities: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the indices that sort by entity, then by time. This is several times faster than `lexsort`."""
    by_time = np.argsort(times)
    _, entity_ranks = np.unique(entities[by_time], return_inverse=True)
    return by_time[np.sort(entity_ranks << 32 | np.arange(len(times))) & 0xFFFFFFFF]


def infer_step(intervals: np.ndarray, given_step: float | None = None) -> tuple[float, Resampling]:
    """Return the step and the resampling rule for the `intervals` between readings.

    `intervals` may be empty only with `given_step`.
    """
    if given_step is not None:
        step = _fit_regular_step(intervals, given_step)
        is_regular = step is not None and abs(step / given_step - 1) <= _MAX_STEP_ERROR
        return given_step, Resampling.NEAREST if is_regular else Resampling.LAST
    median, *smaller = np.quantile(intervals, [0.5, 0.25, 0.1], method="lower").tolist()
    for candidate in median, *smaller:
        if (step := _fit_regular_step(intervals, candidate)) is not None:
            return step, Resampling.NEAREST
    return _round_to_digits(median, 2), Resampling.LAST


def format_step(dynamics: Dynamics) -> str:
    """Return the step as `time_step` accepts it, such as 5min."""
    for unit, seconds in _SECONDS_PER_UNIT.items() if dynamics.has_timestamps else ():
        if dynamics.step % seconds == 0:
            return f"{dynamics.step / seconds:g}{unit}"
    return f"{dynamics.step:g}{'s' * dynamics.has_timestamps}"


def format_time(time: float, dynamics: Dynamics) -> str | float:
    """Return a timestamp in ISO 8601, and a number as it is."""
    if not dynamics.has_timestamps:
        return time
    return str(np.datetime64(round(time * 1e6), "us")).removesuffix(".000000")


def _fit_regular_step(intervals: np.ndarray, candidate: float) -> float | None:
    """Return the step near `candidate` of which `intervals` are multiples, or None if there is none."""
    near = intervals[np.abs(intervals / candidate - 1) < 0.5]
    if len(near) <= _MIN_SINGLE_STEP_FRACTION * len(intervals):
        return None
    step = _round_to_digits(float(np.median(near)), 6)
    if np.isclose(near, step, rtol=1e-5, atol=0).mean() < _MIN_REGULAR_FRACTION:
        step = _round_to_digits(float(near.mean()), 3)
    ratios = intervals[intervals < _MAX_CHECKED_STEPS * step] / step
    is_regular = np.abs(ratios - np.rint(ratios).clip(1)) <= _TOLERANCE_STEPS
    return step if is_regular.mean() >= _MIN_REGULAR_FRACTION else None


def _round_to_digits(number: float, digit_count: int) -> float:
    return float(f"{number:.{digit_count}g}")
