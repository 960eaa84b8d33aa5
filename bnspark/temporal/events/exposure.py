"""Exposures: the sum of each feature over all ticks and entities, computed from the events alone.

The features of a channel are its event counts in each bin of delay, followed by its rate. Bin 0 is the delay
0, and bin k holds the delays in (edges[k - 1], edges[k]].
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bnspark.temporal.events.blocks import History
from bnspark.temporal.events.layout import find_expiry_ticks

_BINS_PER_DOUBLING = 2
_MAX_BINS = 48


@dataclass(frozen=True)
class Strata:
    """Parts of a log that the hold-out and the bootstrap weight separately: periods times entity buckets."""

    period_edges: tuple[int, ...]  # In ticks, from 0 to the log's tick count.
    bucket_edges: tuple[float, ...] = (0.0, 1.0)  # Fractions of the entities.
    seed: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.period_edges) - 1, len(self.bucket_edges) - 1

    def find_periods(self, ticks: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.period_edges, ticks, "right") - 1

    def find_buckets(self, entities: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.bucket_edges, hash_to_uniform(entities + self.seed), "right") - 1


def hash_to_uniform(keys: np.ndarray) -> np.ndarray:
    """Return a number in [0, 1) for each int64 key, by the finalizer of SplitMix64."""
    hashes = keys.astype(np.uint64)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        hashes = (hashes ^ hashes >> np.uint64(shift)) * np.uint64(multiplier)
    return np.asarray((hashes >> np.uint64(11)) / 2**53)


def create_delay_edges(max_delay: int) -> np.ndarray:
    """Return geometrically spaced integer edges from 0 to `max_delay`."""
    exponents = np.arange(int(_BINS_PER_DOUBLING * np.log2(max_delay)) + 1) / _BINS_PER_DOUBLING
    edges = np.unique(np.append(np.minimum(np.rint(2**exponents), max_delay), max_delay)).astype(np.int64)
    return np.append(0, edges[-_MAX_BINS:])


def compute_exposures(history: History, edges: np.ndarray, strata: Strata) -> np.ndarray:
    """Return the exposures of a block, as [period, bucket, channel, feature]."""
    block, entries, channel_count = history.block, history.entries, 2 * history.type_count
    expiry_ticks = find_expiry_ticks(entries, history.max_delay)
    groups = strata.find_buckets(entries.entities) * channel_count + entries.types
    group_count = strata.shape[1] * channel_count
    exposures = np.zeros((strata.shape[0], group_count, len(edges) + 1))
    periods = pairwise(np.clip(strata.period_edges, block.start_tick, block.stop_tick).tolist())
    for exposure, (start, stop) in zip(exposures, periods, strict=True):
        if start == stop:
            continue
        is_earlier = entries.ticks < stop
        ticks, members = entries.ticks[is_earlier], groups[is_earlier]
        exposure[:, 0] = np.bincount(members, ticks >= start, group_count)
        # The integral of 1 / (tick - rate_origin) over the ticks after each event.
        first_ticks = np.maximum(ticks + 1, start)
        integrals = np.log1p((stop - first_ticks) / (first_ticks - 0.5 - history.rate_origin))
        exposure[:, -1] = np.bincount(members, integrals * (ticks >= block.start_tick), group_count)
        last_ticks = np.minimum(expiry_ticks[is_earlier], stop - 1)
        is_active = last_ticks >= first_ticks
        for sign, bounds in (1, last_ticks), (-1, first_ticks - 1):
            delays = (bounds - ticks)[is_active]
            exposure[:, 1:-1] += sign * _sum_bin_overlaps(delays, members[is_active], group_count, edges)
    return exposures.reshape(*strata.shape, channel_count, -1)


def _sum_bin_overlaps(
    delays: np.ndarray, groups: np.ndarray, group_count: int, edges: np.ndarray
) -> np.ndarray:
    """Return the ticks that the ranges (0, delay] have in each positive bin, as [group, bin - 1]."""
    bins = np.maximum(np.searchsorted(edges, delays) - 1, 0)
    cells, shape = groups * (len(edges) - 1) + bins, (group_count, len(edges) - 1)
    counts = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
    partial_ticks = np.bincount(cells, delays - edges[bins], counts.size).reshape(shape)
    longer_counts = counts.sum(axis=1, keepdims=True) - np.cumsum(counts, axis=1)
    return np.asarray(partial_ticks + longer_counts * np.diff(edges).astype(float))
