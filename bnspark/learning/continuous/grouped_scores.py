"""Costs on the row sample of a separate linear regression for each joint state of the discrete parents.

An additive regression cannot see a discrete parent that changes only a slope or the variance.
"""

import math
from collections import defaultdict
from itertools import pairwise

import numpy as np

from bnspark.learning.continuous.features import Transform
from bnspark.learning.continuous.regression import Penalty, run_regressions
from bnspark.learning.continuous.sample_model import SampleModel
from bnspark.learning.structure.families import count_members
from bnspark.statistics.requests import PAD

_MAX_GROUPS = 64
_MIN_ROWS_PER_PARAMETER = 10
_MAX_CACHED_CELLS = 1 << 23
_MIN_RESIDUAL = 1e-3


class GroupedScores:
    """The costs are those of `SampleScores` over the rows in `mask`, without the cost of the arcs."""

    def __init__(self, model: SampleModel, mask: np.ndarray, penalty: Penalty) -> None:
        self.model, self.penalty, self._rows = model, penalty, np.flatnonzero(mask)
        self._weight = model.sample.effective_count / len(mask)
        variable_count = len(model.table.columns)
        responses: list[np.ndarray] = []
        self._layout = np.ones((variable_count, 4), np.int64)
        self._negentropies = np.full(variable_count, np.inf)
        for variable, features in model.features.items():
            if features.transforms:
                index = int(
                    Transform.LOGARITHM in features.transforms
                    and features.negentropies[1] < features.negentropies[0]
                )
                self._layout[variable, [0, 2]] = len(responses)
                self._negentropies[variable] = np.inf if features.has_spike else features.negentropies[index]
                responses.append(features.responses[index])
        self._values = np.array(responses).T.copy()  # [row, measurement]
        self._cache: dict[tuple[int, ...], tuple[np.ndarray, np.ndarray]] = {}
        self._cached_cells = 0

    def compute_costs(self, families: np.ndarray) -> np.ndarray:
        """Return the cost of each family, or infinity if it has no discrete parent or too many groups."""
        table, costs = self.model.table, np.full(len(families), np.inf)
        is_numeric = table.is_measurement[families]
        conditions = np.sort(np.where(is_numeric, PAD, families), axis=1)
        group_counts = table.cardinalities[conditions].astype(float).prod(axis=1)
        is_viable = (
            (group_counts > 1)
            & (group_counts <= _MAX_GROUPS)
            & np.isfinite(self._negentropies[families[:, 0]])
        )
        numeric = np.take_along_axis(
            np.where(is_numeric, families, PAD), np.argsort(~is_numeric, axis=1, kind="stable"), axis=1
        )
        batches = defaultdict(list)
        for index, members in zip(
            np.flatnonzero(is_viable).tolist(), conditions[is_viable].tolist(), strict=True
        ):
            batches[tuple(members[members.count(PAD) :])].append(index)
        for members, indices in batches.items():
            costs[indices] = self._compute_group_costs(numeric[indices], *self._get_covariances(members))
        return costs

    def _compute_group_costs(
        self, families: np.ndarray, counts: np.ndarray, covariances: np.ndarray
    ) -> np.ndarray:
        """A group with too few rows gains nothing."""
        groups, repeated = (
            np.tile(np.arange(len(counts)), len(families)),
            np.repeat(families, len(counts), axis=0),
        )
        explained = run_regressions(covariances, self._layout, repeated, groups).explained[:, 0, 0]
        children = self._layout[repeated[:, 0], 0]
        residuals = np.maximum(covariances[groups, children, children] - explained, _MIN_RESIDUAL)
        parameter_counts = count_members(families) + 1
        is_large = counts >= _MIN_ROWS_PER_PARAMETER * parameter_counts[:, None]
        nats = (np.log(residuals).reshape(is_large.shape) * is_large) @ counts / 2
        nats += counts.sum() * self._negentropies[families[:, 0]]
        return nats / math.log(2) + self.penalty.per_parameter * (parameter_counts * len(counts) - 2)

    def _get_covariances(self, conditions: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return the effective row count and the covariance matrix of each group that has rows."""
        if conditions in self._cache:
            return self._cache[conditions]
        shape = self.model.table.cardinalities[list(conditions)]
        groups = np.ravel_multi_index([self.model.states[variable] for variable in conditions], shape)[
            self._rows
        ]
        values = self._values.take(self._rows[np.argsort(groups.astype(np.uint8), kind="stable")], axis=0)
        counts = np.bincount(groups)
        counts = counts[counts > 0]
        covariances = np.empty((len(counts), values.shape[1], values.shape[1]))
        for covariance, (start, end) in zip(covariances, pairwise([0, *np.cumsum(counts)]), strict=True):
            part = values[start:end].astype(float)
            means = np.ones(len(part)) @ part / len(part)
            covariance[:] = part.T @ part / len(part) - np.outer(means, means)
        result = counts * self._weight, covariances
        if self._cached_cells < _MAX_CACHED_CELLS:
            self._cache[conditions] = result
            self._cached_cells += covariances.size
        return result
