"""A bounded sample of the rows that depends only on their content.

The sample holds the distinct rows with the smallest hashes, each with its total weight. A row that holds a
large share of the table must not be left to chance. A histogram of the hashes reveals such rows, and a second
pass then collects them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bnspark.jit import compile_nonallocating_kernel, to_read_only
from bnspark.statistics.counts.block import NO_INTERVENTION
from bnspark.statistics.values import ValueBlock, ValueSource, get_total_weight, run_reducers

_BUCKET_COUNT = 1 << 16
_HEAVY_FRACTION = 1e-3
_MAX_HASH = np.uint64(2**64 - 1)


@dataclass(frozen=True, eq=False)
class RowSample:
    """Rows of equal weight, in random order."""

    cells: np.ndarray  # float64 [variable, row]: a value or a state, and NaN if it is unknown
    experiment: np.ndarray  # [row]: the intervened variable, or NO_INTERVENTION
    effective_count: float  # The number of independent rows that would be as informative.

    @property
    def row_count(self) -> int:
        return self.cells.shape[1]

    def select_rows(self, mask: np.ndarray) -> Self:
        """Return the sample of the rows in the boolean `mask`."""
        effective_count = self.effective_count * mask.sum() / max(len(mask), 1)
        return type(self)(self.cells.compress(mask, axis=1), self.experiment[mask], effective_count)


class _DistinctRows(NamedTuple):
    hashes: np.ndarray  # uint64, ascending
    weights: np.ndarray  # int64
    cells: np.ndarray  # [row, variable], then the experiment
    bucket_weights: np.ndarray  # Of all rows, by the low bits of the hash.


@dataclass(frozen=True, eq=False)
class SampleRequest:
    """The `Reducer` of a sample of `row_count` rows."""

    state_groups: Sequence[np.ndarray | None]  # As in `MomentStatistics`, or None for a variable's values.
    row_count: int
    buckets: np.ndarray | None = None  # If given, all rows of these buckets are collected instead.

    def add_block(self, state: _DistinctRows | None, block: ValueBlock) -> _DistinctRows:
        columns = [
            block.read_values(variable)
            if groups is None
            else np.where(groups < 0, np.nan, groups).take(block.read_codes(variable))
            for variable, groups in enumerate(self.state_groups)
        ]
        experiment = (
            np.full(block.row_count, NO_INTERVENTION) if block.experiment is None else block.experiment
        )
        columns.append(experiment.astype(float))
        hashes = np.zeros(block.row_count, np.uint64)
        for column in columns:
            _update_hashes(hashes, to_read_only(column))
        weights = np.ones(block.row_count, np.int64) if block.weights is None else block.weights
        buckets, bucket_weights = _get_buckets(hashes), np.zeros(_BUCKET_COUNT, np.int64)
        np.add.at(bucket_weights, buckets, weights)
        if self.buckets is not None:
            rows = np.flatnonzero(np.isin(buckets, self.buckets))
        else:
            is_full = state is not None and len(state.hashes) > self.row_count
            rows = np.flatnonzero(hashes <= (state.hashes[-1] if state and is_full else _MAX_HASH))
        distinct_hashes, first, totals = self._select_smallest(hashes[rows], weights[rows])
        cells = np.array([column.take(rows[first]) for column in columns]).T
        added = _DistinctRows(distinct_hashes, totals, cells, bucket_weights)
        return added if state is None else self.merge_states(state, added)

    def merge_states(self, first: _DistinctRows, second: _DistinctRows) -> _DistinctRows:
        hashes, rows, weights = self._select_smallest(
            np.append(first.hashes, second.hashes), np.append(first.weights, second.weights)
        )
        cells = np.concatenate([first.cells, second.cells])[rows]
        return _DistinctRows(hashes, weights, cells, first.bucket_weights + second.bucket_weights)

    def to_sample(self, state: _DistinctRows, source: ValueSource) -> RowSample:
        """Return the sample for the final state. This takes a pass if some rows repeat very often."""
        cells, weights, effective_count = state.cells, state.weights.astype(float), float(source.row_count)
        if len(weights) > self.row_count:
            heavy = self._collect_heavy_rows(state, source)
            light = np.flatnonzero(~np.isin(state.hashes[:-1], heavy.hashes))
            total_weight = get_total_weight(source)
            weights = weights[light] * (total_weight - heavy.weights.sum()) / weights[light].sum()
            effective_count = total_weight**2 / float(weights @ weights)
            cells, weights = np.concatenate([heavy.cells, cells[light]]), np.append(heavy.weights, weights)
        row_count = min(self.row_count, source.row_count)
        positions = (np.arange(row_count) + 0.5) * (weights.sum() / row_count)
        rows = np.random.default_rng(0).permutation(np.searchsorted(np.cumsum(weights), positions))
        columns = np.ascontiguousarray(cells[rows].T) + 0.0
        columns[np.isinf(columns)] = np.nan
        return RowSample(columns[:-1], columns[-1].astype(np.int64), min(effective_count, row_count))

    def _collect_heavy_rows(self, state: _DistinctRows, source: ValueSource) -> _DistinctRows:
        min_weight = _HEAVY_FRACTION * get_total_weight(source)
        buckets = np.flatnonzero(state.bucket_weights > min_weight)
        if len(buckets):
            (state,) = run_reducers(source, [replace(self, buckets=buckets)], "frequently repeated rows")
        rows = np.flatnonzero(state.weights > min_weight)
        return _DistinctRows(state.hashes[rows], state.weights[rows], state.cells[rows], state.bucket_weights)

    def _select_smallest(
        self, hashes: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the smallest `row_count` + 1 distinct hashes, an index of each, and its total weight."""
        order = np.argsort(hashes)
        is_first = np.ones(len(order), bool)
        is_first[1:] = np.diff(hashes[order]) > 0
        starts = np.flatnonzero(is_first)
        totals = np.diff(np.append(0, np.cumsum(weights[order]))[np.append(starts, len(order))])
        limit = self.row_count + 1 if self.buckets is None else None
        return hashes[order[starts[:limit]]], order[starts[:limit]], totals[:limit]


def _get_buckets(hashes: np.ndarray) -> np.ndarray:
    return (hashes % _BUCKET_COUNT).astype(np.intp)


@compile_nonallocating_kernel
def _update_hashes(hashes: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(hashes)):
        value = values[row] + 0.0 if values[row] == values[row] else np.inf  # NaN has many bit patterns.
        mixed = hashes[row] + np.float64(value).view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
        hashes[row] = mixed ^ (mixed >> np.uint64(32))
