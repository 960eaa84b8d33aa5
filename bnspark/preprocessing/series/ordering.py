"""Partition readings by entity and time range, sort each partition, and find each reading's earlier steps."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bnspark.core.dynamics import Dynamics, Resampling
from bnspark.core.shuffle import Routing
from bnspark.preprocessing.series.steps import sort_readings
from bnspark.preprocessing.series.times import TimeProfile

NO_ROW = -1

PARTITION_CELLS = 1 << 22
_PARTITION_ROWS = (1 << 12, 1 << 18)
_RANGES_PER_PARTITION = 8  # Small ranges balance the partitions.
_MIN_RANGE_HALOS = 16  # Bounds the fraction of rows that are copied as context.
_ROUNDING_STEPS = 1e-4  # Rounding error must not move a reading at the start of a step to the previous one.


@dataclass(frozen=True)
class SeriesPartitioner:
    """Assigns each range of `range_steps` steps of each entity to a partition.

    A partition also receives the readings within a halo around each of its ranges, as context.
    """

    dynamics: Dynamics
    partition_count: int
    range_steps: int | None  # None keeps each entity whole.

    @classmethod
    def from_profile(
        cls, dynamics: Dynamics, profile: TimeProfile, column_count: int, splits_entities: bool = True
    ) -> Self:
        """Return a partitioner whose partitions have a bounded number of cells in `column_count` columns."""
        row_count = int(np.clip(PARTITION_CELLS // max(column_count, 1), *_PARTITION_ROWS))
        partition_count = max(math.ceil(profile.row_count / row_count), 1)
        if partition_count == 1 or not splits_entities:
            return cls(dynamics, partition_count, None)
        intervals = profile.sample.compute_intervals()
        rows_per_step = max(dynamics.step / np.median(intervals), 1) if len(intervals) else 1
        range_steps = int(row_count / rows_per_step / _RANGES_PER_PARTITION)
        return cls(
            dynamics, partition_count, max(range_steps, _MIN_RANGE_HALOS * _count_halo_steps(dynamics))
        )

    def route_readings(self, entities: np.ndarray, times: np.ndarray) -> Routing:
        rows, partitions = np.arange(len(times)), entities % self.partition_count
        if self.range_steps is None:
            return Routing(rows, partitions, np.zeros(len(rows), bool))
        ranges, offsets = np.divmod(_compute_step_indices(times, self.dynamics.step), self.range_steps)
        partitions += ranges
        # The next reading may be in the same step, so the halo also extends one step into the next range.
        late = np.flatnonzero(offsets >= self.range_steps - _count_halo_steps(self.dynamics))
        early = np.flatnonzero(offsets == 0)
        partitions = np.concatenate([partitions, partitions[late] + 1, partitions[early] - 1])
        is_context = np.arange(len(partitions)) >= len(rows)
        return Routing(np.concatenate([rows, late, early]), partitions % self.partition_count, is_context)


@dataclass(frozen=True)
class OrderedReadings:
    """The readings of a partition, sorted by entity and time. `order` holds their original indices."""

    order: np.ndarray
    entities: np.ndarray
    times: np.ndarray
    steps: np.ndarray  # int64. Only differences within an entity are meaningful.

    @classmethod
    def from_readings(cls, entities: np.ndarray, times: np.ndarray, dynamics: Dynamics) -> Self:
        order = sort_readings(entities, times)
        entities, times = entities[order], times[order]
        if dynamics.resampling == Resampling.LAST:
            return cls(order, entities, times, _compute_step_indices(times, dynamics.step))
        increments = np.floor(np.diff(times) / dynamics.step + 0.5) * (entities[1:] == entities[:-1])
        return cls(order, entities, times, np.append(0, np.cumsum(increments.astype(np.int64))))

    @cached_property
    def has_same_entity(self) -> np.ndarray:
        """bool [reading - 1]: the next reading has the same entity."""
        return np.equal(self.entities[1:], self.entities[:-1])

    @cached_property
    def is_representative(self) -> np.ndarray:
        """bool [reading]: it is the last of its step."""
        return np.append(~self.has_same_entity | (np.diff(self.steps) > 0), True)

    def find_repeated(self) -> np.ndarray:
        """Return the readings that have the same entity and time as the next one."""
        return np.flatnonzero(self.has_same_entity & (self.times[1:] == self.times[:-1]))

    def find_history(self, max_lag: int) -> np.ndarray:
        """Return [lag, reading]: the reading that represents the step `lag` steps earlier.

        Lag 0 is the reading itself. NO_ROW stands for a step before the series or before a hole.
        """
        readings = np.arange(len(self.steps))
        is_first = np.append(True, self.is_representative[:-1])
        first_in_step = np.maximum.accumulate(readings * is_first)
        follows_step = np.append(False, self.has_same_entity & (np.diff(self.steps) == 1))
        # The final entry maps NO_ROW to itself.
        previous = np.append(np.where(follows_step[first_in_step], first_in_step - 1, NO_ROW), NO_ROW)
        history = [readings]
        for _ in range(max_lag):
            history.append(previous[history[-1]])
        return np.array(history)


def _count_halo_steps(dynamics: Dynamics) -> int:
    """Under Resampling.NEAREST, consecutive steps may be up to 1.5 steps apart."""
    return 2 * dynamics.max_lag + 1


def _compute_step_indices(times: np.ndarray, step: float) -> np.ndarray:
    return np.floor(times / step + _ROUNDING_STEPS).astype(np.int64)
