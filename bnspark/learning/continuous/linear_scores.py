"""Scores of conditional linear Gaussian families, from the moments of all rows.

For each joint state of the discrete parents, with n rows, k numeric parents and s² = RSS / (n - k - 1):

    -log-likelihood = n/2 · log(2π s²) + (n - k - 1) / 2

and there are k + 2 parameters. These are the definitions of bnlearn's `bic-g` and `bic-cg`.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from threading import Lock
from typing import NamedTuple

import numpy as np

from bnspark.learning.continuous.regression import Penalty, run_regressions
from bnspark.learning.structure.families import count_members, get_last_two
from bnspark.statistics.moments import Feature, Moments, MomentStatistics
from bnspark.statistics.requests import PAD, RowSelection

# As a share of each variance. It keeps the scores of copies and sums finite, and equal for equivalent graphs.
RIDGE = 1e-9


class MomentKey(NamedTuple):
    conditions: tuple[int, ...] = ()
    selection: RowSelection = RowSelection()


class LinearScores:
    """Families whose child is one of `variables`. Any other parent is a condition. It is thread-safe."""

    def __init__(
        self,
        statistics: MomentStatistics,
        variables: Sequence[int],
        intervened: frozenset[int],
        total: Moments,
    ) -> None:
        """`total` has the moments of `variables` over all rows."""
        self.statistics, self.variables, self.intervened = statistics, list(variables), intervened
        self.total, variable_count = total, len(statistics.state_groups)
        self.is_linear = np.isin(np.arange(variable_count + 1), self.variables)
        self.scales = np.ones(variable_count)
        deviations = np.sqrt(total.covariances[0].diagonal().clip(0))
        self.scales[self.variables] = np.where(deviations > 0, deviations, 1)
        # [x, y]: the factor by which missing cells inflate the statistic of an absent arc.
        self.inflation: np.ndarray | None = None
        self._cache, self._lock = {MomentKey(): total}, Lock()
        self._registered: set[MomentKey] = set()

    def register_replicate(self, replicate: int) -> None:
        """Let the next pass compute the moments of this bootstrap replicate too."""
        self._registered.add(MomentKey((), RowSelection(replicate=replicate // 2)))

    def compute_scores(
        self, families: np.ndarray, penalty: Penalty, replicate: int | None = None
    ) -> np.ndarray:
        """Return the description length of each family in bits. For `replicate`, see bootstrap.py."""
        numeric, conditions = self._split_families(families)
        batches = self._group_by_key(conditions, families[:, :1])
        needed = {key: np.unique(numeric[indices]) for key, indices in batches.items()}
        half_keys = {} if replicate is None else {key: _select_half(key, replicate) for key in batches}
        moments = self._get_moments(needed | {half: needed[key] for key, half in half_keys.items()})
        scores = penalty.per_arc * (count_members(families) - 1.0)
        for key, indices in batches.items():
            variables, total = moments[key]
            scores[indices] += self._compute_fits(numeric[indices], variables, total)
            scores[indices] += (
                penalty.per_parameter * len(total.counts) * (count_members(numeric[indices]) + 1)
            )
            if replicate is not None:
                half = moments[half_keys[key]][1]
                first, second = (
                    self._compute_fits(numeric[indices], variables, part) for part in (half, total - half)
                )
                scores[indices] += second - first if replicate % 2 else first - second
        if self.inflation is not None:
            surplus = np.where(numeric[:, 1:] == PAD, 0, self.inflation[numeric[:, :1], numeric[:, 1:]] - 1)
            scores += surplus.sum(axis=1) * sum(penalty)
        return scores

    def compute_test_statistics(self, tests: np.ndarray) -> np.ndarray:
        """Return [3, test]: the likelihood ratio statistic, its degrees of freedom and the rows."""
        x, y = get_last_two(tests)
        families, reduced = to_nested_families(tests, y, x)
        batches = self._group_by_key(np.full((len(tests), 1), PAD), np.column_stack([x, y]))
        moments = self._get_moments({key: np.unique(tests[indices]) for key, indices in batches.items()})
        results = np.zeros((3, len(tests)))
        for key, indices in batches.items():
            variables, total = moments[key]
            (after, after_counts), (before, before_counts) = (
                self._compute_residuals(rows[indices], variables, total) for rows in (families, reduced)
            )
            results[0, indices] = total.counts[0] * np.log(before / after)[:, 0]
            results[1, indices], results[2, indices] = (after_counts - before_counts)[:, 0], total.counts[0]
        if self.inflation is not None:
            results[0] /= self.inflation[x, y]
        return results

    def get_covariances(self, replicate: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return standardized covariance matrices, and for each variable its matrix and its row count.

        A replicate gets the matrices of its half-sample, which vary between replicates as samples do.
        """
        keys = [MomentKey((), self._select_rows([variable])) for variable in self.variables]
        distinct = list(dict.fromkeys(keys))
        half_keys = {} if replicate is None else {key: _select_half(key, replicate) for key in distinct}
        moments = self._get_moments(dict.fromkeys([*distinct, *half_keys.values()], np.array(self.variables)))
        matrices, row_counts = [], np.array([moments[key][1].counts[0] for key in keys])
        for key in distinct:
            part = moments[half_keys.get(key, key)][1]
            part = moments[key][1] - part if replicate is not None and replicate % 2 else part
            matrices.append(self._standardize_covariances(self.variables, part)[0])
        return np.array(matrices), np.array(list(map(distinct.index, keys))), row_counts

    def get_family_moments(self, families: Sequence[tuple[Sequence[int], Sequence[int]]]) -> list[Moments]:
        """Return the moments of each (child and numeric parents, conditions), in at most one batch."""
        keys = [
            MomentKey(tuple(conditions), self._select_rows(members[:1])) for members, conditions in families
        ]
        needed: dict[MomentKey, np.ndarray] = {}
        for key, (members, _) in zip(keys, families, strict=True):
            needed[key] = np.union1d(needed.get(key, members), members)
        moments = self._get_moments(needed)
        return [
            moments[key][1].select_features(np.searchsorted(moments[key][0], members))
            for key, (members, _) in zip(keys, families, strict=True)
        ]

    def compute_moments(self, needed: Mapping[MomentKey, Sequence[int]]) -> list[Moments]:
        """Return the moments of the variables of each key, from the rows."""
        create_request = self.statistics.create_request
        requests = [create_request(list(map(Feature, variables)), *key) for key, variables in needed.items()]
        return self.statistics.compute_moments(requests, f"moments ({len(requests):,} matrices)")

    def _select_rows(self, variables: Sequence[int]) -> RowSelection:
        return RowSelection(self.intervened.intersection(variables))

    def _split_families(self, families: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the families without their conditions, and the conditions in descending order."""
        is_linear = self.is_linear[families]
        order = np.argsort(~is_linear, axis=1, kind="stable")
        numeric = np.take_along_axis(np.where(is_linear, families, PAD), order, axis=1)
        return numeric, np.sort(np.where(is_linear, PAD, families), axis=1)[:, ::-1]

    def _group_by_key(self, conditions: np.ndarray, subjects: np.ndarray) -> dict[MomentKey, np.ndarray]:
        """Return the row indices for each key. The rows that intervene on `subjects` are excluded."""
        excluded = np.where(np.isin(subjects, list(self.intervened)), subjects, PAD)
        is_default = (conditions[:, 0] == PAD) & (excluded == PAD).all(axis=1)
        batches = defaultdict(list)
        for index in np.flatnonzero(~is_default).tolist():
            members = tuple(sorted(conditions[index][conditions[index] != PAD].tolist()))
            batches[MomentKey(members, self._select_rows(excluded[index].tolist()))].append(index)
        default = {MomentKey(): np.flatnonzero(is_default)} if is_default.any() else {}
        return default | {key: np.array(indices) for key, indices in batches.items()}

    def _get_moments(
        self, needed: Mapping[MomentKey, np.ndarray]
    ) -> dict[MomentKey, tuple[list[int], Moments]]:
        """Return ascending variables that include the needed ones, and their moments."""
        variables = {
            key: self.variables if _is_reused(key) else members[members != PAD].tolist()
            for key, members in needed.items()
        }
        with self._lock:
            moments = dict(self._cache)
            if missing := {key: members for key, members in variables.items() if key not in moments}:
                missing |= dict.fromkeys(self._registered - moments.keys(), self.variables)
                moments.update(zip(missing, self.compute_moments(missing), strict=True))
                self._cache |= {key: moments[key] for key in missing if _is_reused(key)}
        return {key: (members, moments[key]) for key, members in variables.items()}

    def _standardize_covariances(self, variables: list[int], moments: Moments) -> np.ndarray:
        scales = self.scales[variables]
        return moments.covariances / np.outer(scales, scales) + RIDGE * np.eye(len(variables))

    def _compute_residuals(
        self, families: np.ndarray, variables: list[int], moments: Moments
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return [family, group]: the residual share of the child's total variance, and the slope count."""
        covariances, group_count = self._standardize_covariances(variables, moments), len(moments.counts)
        layout = np.ones((len(self.scales), 4), np.int64)
        layout[variables, 0] = layout[variables, 2] = range(len(variables))
        groups = np.tile(np.arange(group_count), len(families))
        fits = run_regressions(covariances, layout, np.repeat(families, group_count, axis=0), groups)
        children = np.repeat(layout[families[:, 0], 0], group_count)
        residuals = np.maximum(covariances[groups, children, children] - fits.explained[:, 0, 0], RIDGE)
        return residuals.reshape(-1, group_count), fits.predictor_counts.reshape(-1, group_count)

    def _compute_fits(self, families: np.ndarray, variables: list[int], moments: Moments) -> np.ndarray:
        """Return -log-likelihood in bits. A group with too few rows for a regression gains nothing."""
        residuals, _ = self._compute_residuals(families, variables, moments)
        counts = moments.counts
        dof = counts - count_members(families)[:, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            nats = np.where(dof > 1, counts * np.log(residuals * counts / dof) + dof, counts) / 2
        units = counts.sum() * np.log(math.sqrt(2 * math.pi) * self.scales[families[:, 0]])
        return (nats.sum(axis=1) + units) / math.log(2)


def to_nested_families(
    tests: np.ndarray, child: np.ndarray, parent: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the families (child, Z..., parent) and (child, Z...) for the tests (Z..., X, Y)."""
    reduced, rows, lengths = np.roll(tests, 1, axis=1), np.arange(len(tests)), count_members(tests)
    reduced[:, 0] = child
    reduced[np.arange(tests.shape[1]) >= lengths[:, None] - 1] = PAD
    families = reduced.copy()
    families[rows, lengths - 1] = parent
    return families, reduced


def _select_half(key: MomentKey, replicate: int) -> MomentKey:
    return MomentKey(key.conditions, RowSelection(key.selection.excluded_interventions, replicate // 2))


def _is_reused(key: MomentKey) -> bool:
    return not key.conditions and len(key.selection.excluded_interventions) <= 1
