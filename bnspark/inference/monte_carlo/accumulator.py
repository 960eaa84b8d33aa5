"""Weighted sums over sampled rows, kept apart for independent replicates to give standard errors."""

from collections.abc import Mapping, Sequence
from math import inf, prod
from typing import NamedTuple

import numpy as np

from bnspark.errors import SettingsError
from bnspark.inference.base import Posterior, compute_jackknife_error
from bnspark.inference.monte_carlo.nodes import Rows
from bnspark.inference.summaries import summarize_sample

_MAX_REPLICATES = 64
_MIN_REPLICATES = 8
_MAX_CELLS = 1 << 24


class Batch(NamedTuple):
    rows: Rows
    log_weights: np.ndarray
    positions: np.ndarray  # In [0, 1). They assign the replicates, so dependent rows have the same position.
    # P(state | the rest of the row) as [row, state], which replaces the state of a group's first variable.
    conditionals: Mapping[int, np.ndarray]


class SampleAccumulator:
    """Sums the weights in each cell of each group, and keeps the values of the `summarized` variables."""

    def __init__(
        self, groups: Sequence[Sequence[int]], cardinalities: Sequence[int], summarized: Sequence[int]
    ) -> None:
        self.groups = groups
        self.shapes = [[cardinalities[variable] for variable in group] for group in groups]
        sizes = list(map(prod, self.shapes))
        if max(sizes) * _MIN_REPLICATES > _MAX_CELLS:
            raise SettingsError(
                f"The posterior would have over {_MAX_CELLS // _MIN_REPLICATES:,} rows. "
                "Query fewer variables."
            )
        self.replicate_count = max(_MIN_REPLICATES, min(_MAX_REPLICATES, _MAX_CELLS // sum(sizes)))
        self.sums = [np.zeros((self.replicate_count, size)) for size in sizes]
        self.values: dict[int, list[np.ndarray]] = {variable: [] for variable in summarized}
        self.log_weights: list[np.ndarray] = []
        self.replicates: list[np.ndarray] = []
        self.log_scale = -inf  # The largest log-weight, by whose exponential the sums are divided.

    @property
    def row_count(self) -> int:
        return sum(map(len, self.log_weights))

    def add_batch(self, batch: Batch) -> None:
        rows, log_weights, positions, conditionals = batch
        replicates = (positions * self.replicate_count).astype(np.intp)
        self.replicates.append(replicates)
        self.log_weights.append(log_weights)
        for variable, columns in self.values.items():
            columns.append(rows.values[variable])
        if log_weights.max() > self.log_scale:
            for sums in self.sums:
                sums *= np.exp(self.log_scale - log_weights.max())
            self.log_scale = log_weights.max()
        if self.log_scale == -inf:
            return
        weights = np.exp(log_weights - self.log_scale)
        for group, shape, sums in zip(self.groups, self.shapes, self.sums, strict=True):
            states, addends = [rows.states[variable][:, None] for variable in group], weights[:, None]
            if group and group[0] in conditionals:
                states[0], addends = np.arange(shape[0]), addends * conditionals[group[0]]
            cells = np.broadcast_to(np.ravel_multi_index(states, shape) if group else 0, addends.shape)
            np.add.at(
                sums.reshape(-1), (replicates[:, None] * sums.shape[1] + cells).ravel(), addends.ravel()
            )

    def estimate_posteriors(self, resolution: float) -> list[Posterior]:
        """Return the estimates. `resolution` is the probability that the sample could have missed."""
        return [self._estimate_posterior(index, resolution) for index in range(len(self.groups))]

    def _estimate_posterior(self, index: int, resolution: float) -> Posterior:
        sums, shape = self.sums[index], self.shapes[index]
        totals = sums.sum(axis=0)
        remainders = totals - sums + totals * 1e-12  # A replicate may hold all of the weight.
        replicates = remainders / remainders.sum(axis=1, keepdims=True)
        errors = np.hypot(compute_jackknife_error(replicates), resolution).clip(0, 0.5)
        return Posterior(
            (totals / totals.sum()).reshape(shape), errors.reshape(shape), replicates.reshape(-1, *shape)
        )

    def summarize_values(self, variable: int, resolution: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the summary of the variable's values, and its standard errors."""
        replicates = np.concatenate(self.replicates)
        weights = np.exp(np.concatenate(self.log_weights) - self.log_scale)
        return summarize_sample(
            np.concatenate(self.values[variable]), weights, replicates, self.replicate_count, resolution
        )
