"""Check the directions around a treatment on the rows, with the treatment before the outcome.

A search over tables reverses arcs where a variable has more parents than a table can afford, and `target`
reverses arcs for prediction. An additive score has neither motive. The score here is the degenerate Gaussian
BIC (Andrews et al., 2019), which is equal for equivalent graphs, and the search is BOSS (Andrews et al.,
2023). Inside this module, variables are the lines of the sample.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import combinations

import numpy as np
from scipy.linalg.lapack import dpotrf
from scipy.special import ndtri

from bnspark.causal.effects.bases import create_indicators
from bnspark.causal.effects.rows import Sample
from bnspark.core.graph.dag import sort_topologically
from bnspark.core.graph.records import Parents

_MAX_LEVELS = 8
_MIN_NATS_PER_ROW = 1e-4  # The least gain of an arc, so that small misfits do not turn into arcs.
_RIDGE = 1e-9
_TOLERANCE = 1e-3  # Nats.
_MAX_SWEEPS = 4
_MAX_TABLE_ROWS = 4096


class AdditiveScore:
    """The description length in nats of each variable's features, given those of its parents."""

    def __init__(self, sample: Sample, is_numeric: Sequence[bool], allowed_arcs: np.ndarray) -> None:
        self.sample, self.allowed_arcs, self.row_count = sample, allowed_arcs, sample.weights.sum()
        self.codes = [
            create_indicators(sample, line, flag, 4 if flag else _MAX_LEVELS).assign_columns(sample.cells)
            for line, flag in enumerate(is_numeric)
        ]
        self.features = [self._compute_features(line, flag) for line, flag in enumerate(is_numeric)]
        self.sizes = list(map(len, self.features))
        self.owners = np.repeat(np.arange(len(self.sizes)), self.sizes)
        stacked = np.vstack(self.features) * np.sqrt(sample.weights / self.row_count)
        self.covariance = stacked @ stacked.T + _RIDGE * np.eye(len(stacked))
        self.parameter_cost = math.log(self.row_count) / 2
        # Sets of variables are bit masks.
        self.compute_entropy = cache(self._compute_entropy)
        self.select_family = cache(self._select_family)

    def compute_cost(self, child: int, parents: int) -> float:
        entropy, size = self.compute_entropy(parents)
        arc_cost = _MIN_NATS_PER_ROW * self.row_count * parents.bit_count()
        parameter_cost = self.parameter_cost * size * self.sizes[child]
        return self.compute_entropy(parents | 1 << child)[0] - entropy + parameter_cost + arc_cost

    def compute_interaction_gain(self, child: int, parents: Sequence[int]) -> float:
        """Return the nats that tables over pairs of `parents`, or over all, save beyond their sum."""
        if len(parents) < 2 or not self.sizes[child]:
            return 0.0
        inputs = np.flatnonzero(np.isin(self.owners, parents))
        slopes = np.linalg.solve(
            self.covariance[np.ix_(inputs, inputs)], self.covariance[inputs][:, self.owners == child]
        )
        predictors = np.vstack([self.features[parent] for parent in sorted(parents)])
        residuals = (self.features[child] - slopes.T @ predictors) * self.sample.weights
        gains = {parent: self._compute_table_gain(residuals, [parent]) for parent in parents}

        def compute_excess(members: Sequence[int]) -> float:
            return max(self._compute_table_gain(residuals, members) - sum(map(gains.__getitem__, members)), 0)

        return max(sum(map(compute_excess, combinations(parents, 2))), compute_excess(parents))

    def _compute_table_gain(self, residuals: np.ndarray, members: Sequence[int]) -> float:
        """Return the gain of a mean of the weighted `residuals` for each joint state of `members`."""
        shape = [int(self.codes[member].max()) + 1 for member in members]
        if math.prod(shape) > _MAX_TABLE_ROWS:
            return -math.inf
        cells = np.ravel_multi_index([self.codes[member] for member in members], shape)
        counts = np.bincount(cells, self.sample.weights)
        sums = np.array([np.bincount(cells, line) for line in residuals])[:, counts > 0]
        return (sums**2 / counts[counts > 0]).sum() / 2 - self.parameter_cost * (sums.size - len(sums))

    def _compute_features(self, line: int, is_numeric: bool) -> np.ndarray:
        """Return white features: of the states, or of the normal score and its square."""
        shares, values = self.sample.weights / self.row_count, self.sample.cells[line]
        if is_numeric:
            ranks = np.unique(values, return_inverse=True)[1]
            masses = np.bincount(ranks, shares)
            scores = ndtri(np.cumsum(masses) - masses / 2)[ranks] * ~np.isnan(values)
            features = np.array([scores, scores**2, np.isnan(values)])
        else:
            features = (self.codes[line] == np.unique(self.codes[line])[:, None]).astype(float)
        features -= (features @ shares)[:, None]
        variances, axes = np.linalg.eigh((features * shares) @ features.T)
        return (axes[:, variances > _RIDGE] / np.sqrt(variances[variances > _RIDGE])).T @ features

    def _compute_entropy(self, variables: int) -> tuple[float, int]:
        """Return the entropy of the rows of `variables`, up to a constant, and the number of features."""
        indices = ((variables >> self.owners) & 1).nonzero()[0]
        if not len(indices):
            return 0.0, 0
        factor, _ = dpotrf(self.covariance.take(indices, 0).take(indices, 1), clean=False)
        return self.row_count * float(np.log(factor.diagonal()).sum()), len(indices)

    def _select_family(self, child: int, predecessors: int) -> tuple[float, int]:
        """Return the cost and the parents of `child` among `predecessors`, by backward elimination."""
        candidates = [other for other in _list_members(predecessors) if self.allowed_arcs[other, child]]
        parents = sum(1 << other for other in candidates)
        best = self.compute_cost(child, parents)
        for _, other in sorted(
            (self.compute_cost(child, parents ^ 1 << other), other) for other in candidates
        ):
            if (cost := self.compute_cost(child, parents ^ 1 << other)) < best:
                best, parents = cost, parents ^ 1 << other
        return best, parents


def search_graph(
    score: AdditiveScore, precedes: np.ndarray, initial_orders: Sequence[Sequence[int]]
) -> tuple[Parents, list[int]]:
    """Return the best graph that a search from each of `initial_orders` finds, and its order."""
    orders = dict.fromkeys(_enforce_precedence(order, precedes) for order in initial_orders)
    best_cost, best_order = math.inf, []
    for order in (_optimize_order(score, precedes, list(order)) for order in orders):
        if (cost := sum(cost for cost, _ in _select_families(score, order))) < best_cost - _TOLERANCE:
            best_cost, best_order = cost, order
    families = dict(zip(best_order, _select_families(score, best_order), strict=True))
    return tuple(tuple(_list_members(families[child][1])) for child in sorted(families)), best_order


def compute_graph_cost(score: AdditiveScore, parents: Parents, order: Sequence[int]) -> float:
    """Return the cost of a graph with interactions, which the search cannot see but a model's tables can.

    A family may also take the best additive parents among its predecessors in `order`.
    """
    total = 0.0
    for child, (cost, selected) in zip(order, _select_families(score, order), strict=True):
        members = selected | sum(1 << parent for parent in parents[child])
        gain = score.compute_interaction_gain(child, _list_members(members))
        total += min(cost, score.compute_cost(child, members) - gain)
    return total


def _list_members(variables: int) -> list[int]:
    return [variable for variable in range(variables.bit_length()) if variables >> variable & 1]


def _select_families(score: AdditiveScore, order: Sequence[int]) -> list[tuple[float, int]]:
    families, predecessors = [], 0
    for child in order:
        families.append(score.select_family(child, predecessors))
        predecessors |= 1 << child
    return families


def _enforce_precedence(order: Sequence[int], precedes: np.ndarray) -> tuple[int, ...]:
    permuted = precedes[np.ix_(order, order)]
    indices = sort_topologically([np.flatnonzero(column).tolist() for column in permuted.T])
    return tuple(order[index] for index in indices)


def _optimize_order(score: AdditiveScore, precedes: np.ndarray, order: list[int]) -> list[int]:
    """Move each variable to its best index, until no move lowers the cost."""
    best = sum(cost for cost, _ in _select_families(score, order))
    for _ in range(_MAX_SWEEPS):
        initial_cost = best
        for variable in list(order):
            others = [other for other in order if other != variable]
            first = max((index + 1 for index in np.flatnonzero(precedes[others, variable])), default=0)
            last = min(np.flatnonzero(precedes[variable, others]), default=len(others))
            for index in range(first, last + 1):
                moved = [*others[:index], variable, *others[index:]]
                if (cost := sum(cost for cost, _ in _select_families(score, moved))) < best - _TOLERANCE:
                    best, order = cost, moved
        if best == initial_cost:
            break
    return order
