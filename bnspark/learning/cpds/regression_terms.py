"""Stepwise ridge regression on sampled rows. Terms are priced by their evidence, as in `additive_model`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from bnspark.learning.cpds.search_space import SearchSpace
from bnspark.statistics.residuals import Columns

_VARIANCES = 100 * 4.0 ** -np.arange(12)  # Of a weight, relative to the noise.
_ROUNDS, _MAX_ITERATIONS = 7, 60
_MAX_PAIRED_PARENTS, _MAX_PAIR_CELLS, _MIN_ROWS_PER_CELL = 10, 1024, 20
_TERM_COST = 3.0  # Nats.
_MAX_REDUNDANCY = 0.3
_MIN_NOISE = 1e-9  # Relative to the variance of the response.


class TermKey(NamedTuple):
    """A line or a spline of one variable's values, or a table over columns of states."""

    form: str  # "line", "spline" or "table"
    columns: Columns


@dataclass(eq=False)
class StepwiseRegression:
    """Each term has a last weight for the rows in which one of its cells is missing."""

    space: SearchSpace
    child: int
    candidates: Sequence[int]  # The variables that may be parents.
    response: np.ndarray  # Standardized.
    codes: np.ndarray  # [variable, row], negative where missing
    values: Mapping[int, np.ndarray]  # Standardized, for the continuous variables.
    knots: Mapping[int, np.ndarray]  # On the scale of `values`.
    weights: dict[TermKey, np.ndarray] = field(default_factory=dict)
    evidences: dict[TermKey, float] = field(default_factory=dict)
    intercept: float = 0.0
    parameter_count: float = 0.0  # The weights that the rows determine, rather than the prior.
    residuals: np.ndarray = field(init=False)
    _variances: dict[TermKey, float] = field(default_factory=dict)

    def select_terms(self) -> None:
        self.residuals, tried = self.response, set[TermKey]()
        for _ in range(_ROUNDS):
            added = self._select_new_terms([key for key in self._list_candidates() if key not in tried])
            if not added or self.space.has_timed_out():
                break
            tried.update(added)
            self._variances |= added
            self._fit_weights()
            if weak := [key for key in self.weights if self.evidences[key] < self._compute_cost(key, key)]:
                self._variances = {key: value for key, value in self._variances.items() if key not in weak}
                self._fit_weights()

    def estimate_new_residuals(self) -> np.ndarray:
        """Return `residuals`, enlarged to what new rows would have, as in generalized cross-validation."""
        return self.residuals / max(1 - self.parameter_count / len(self.response), 0.5)

    def compute_parent_gains(self) -> dict[int, float]:
        """Return for each parent the estimated nats that its terms save on the sample."""
        gains: dict[int, float] = {}
        for key in self.weights:
            for parent in self.space.columns.get_variables(key.columns):
                gains[parent] = gains.get(parent, 0.0) + self.evidences[key]
        return gains

    def _list_candidates(self) -> Iterator[TermKey]:
        columns = self.space.columns
        for variable in self.candidates:
            if variable in self.values:
                yield from (TermKey("line", (variable,)), TermKey("spline", (variable,)))
            else:
                yield TermKey("table", (variable,))
        gains = self.compute_parent_gains()
        strongest = sorted(gains, key=lambda parent: -gains[parent])[:_MAX_PAIRED_PARENTS]
        max_cells = min(
            _MAX_PAIR_CELLS, len(self.response) // _MIN_ROWS_PER_CELL, self.space.constraints.max_cells
        )
        for pair in combinations(sorted(strongest), 2):
            yield from (
                TermKey("table", term)
                for term in columns.list_interactions(pair, max_cells, is_exhaustive=False)
            )

    def _select_new_terms(self, keys: Sequence[TermKey]) -> dict[TermKey, float]:
        """Return the prior variance of the best terms, none of which may stand in for another."""
        noise, proposals = max(self.residuals.var(), _MIN_NOISE), []
        for key in keys:
            design = self._build_design(key)
            sums, curvatures = (design.T @ self.residuals)[:-1], design.power(2).sum(axis=0)[:-1]
            scaled = np.outer(_VARIANCES, curvatures)
            evidences = (sums**2 / noise * _VARIANCES[:, None] / (1 + scaled) - np.log1p(scaled)).sum(
                axis=1
            ) / 2
            proposals.append((self._compute_cost(key) - evidences.max(), key, _VARIANCES[evidences.argmax()]))
        added: dict[TermKey, float] = {}
        parents, used = set(self.compute_parent_gains()), set[int]()
        for loss, key, variance in sorted(proposals):
            variables = self.space.columns.get_variables(key.columns)
            similar = {
                v
                for u in variables
                for v, share in self.space.associations[u].items()
                if share > _MAX_REDUNDANCY
            }
            has_capacity = len(parents.union(variables)) <= self.space.constraints.max_parents
            if (
                loss < 0
                and has_capacity
                and len(added) < len(self.weights) + 3
                and not used.issuperset(variables)
            ):
                added[key] = variance * noise
                parents.update(variables)
                used.update(variables, similar)
        return added

    def _compute_cost(self, key: TermKey, excluded: TermKey | None = None) -> float:
        """Return the nats that `key` must save, given the terms other than `excluded`."""
        get_variables = self.space.columns.get_variables
        parents = {
            parent for other in self.weights if other != excluded for parent in get_variables(other.columns)
        }
        new_parents = set(get_variables(key.columns)) - parents
        arc_costs = (
            self.space.compute_arc_cost(parent, self.child, len(self.response)) for parent in new_parents
        )
        return _TERM_COST * len(key.columns) + sum(arc_costs)

    def _build_design(self, key: TermKey) -> sparse.csr_array:
        variable = key.columns[0]
        if key.form == "table":
            cells, width = np.zeros(len(self.response), np.intp), 1
            is_missing = (self.codes[list(self.space.columns.get_variables(key.columns))] < 0).any(axis=0)
            for column in key.columns:
                source, groups = self.space.columns.columns[column]
                size = self.space.columns.cardinalities[column]
                cells, width = cells * size + groups[self.codes[source]], width * size
            indices, entries = cells[:, None], np.ones((len(cells), 1))
        elif key.form == "line":
            is_missing, width, entries = np.isnan(self.values[variable]), 1, self.values[variable][:, None]
            indices = np.zeros(entries.shape, np.intp)
        else:  # Hat functions, which are constant beyond the outer knots.
            is_missing, width = np.isnan(self.values[variable]), len(self.knots[variable])
            positions = np.interp(
                np.nan_to_num(self.values[variable]), self.knots[variable], np.arange(width)
            )
            lower = np.minimum(positions.astype(np.intp), max(width - 2, 0))
            indices, entries = (
                lower[:, None] + [0, 1],
                np.column_stack([lower + 1 - positions, positions - lower]),
            )
        indices = np.where(is_missing[:, None], width, indices)
        entries = np.where(is_missing[:, None], 1 / entries.shape[1], entries)
        row_starts = np.arange(len(indices) + 1) * indices.shape[1]
        return sparse.csr_array((entries.ravel(), indices.ravel(), row_starts), (len(indices), width + 1))

    def _fit_weights(self) -> None:
        """Solve the ridge equations by conjugate gradients, and update the prior variances once."""
        keys, noise = list(self._variances), max(self.residuals.var(), _MIN_NOISE)
        blocks = [sparse.csr_array(np.ones((len(self.response), 1))), *map(self._build_design, keys)]
        widths = [block.shape[1] for block in blocks]
        design = sparse.hstack(blocks, format="csr")
        penalties = np.repeat([0, *(noise / self._variances[key] for key in keys)], widths)
        curvatures, shape = design.power(2).sum(axis=0), (len(penalties),) * 2
        start = [
            np.array([self.intercept]),
            *(self.weights.get(key, np.zeros(n)) for key, n in zip(keys, widths[1:], strict=True)),
        ]
        solution, _ = cg(
            LinearOperator(shape, lambda x: design.T @ (design @ x) + penalties * x, dtype=float),
            design.T @ self.response,
            np.concatenate(start),
            rtol=1e-6,
            maxiter=_MAX_ITERATIONS,
            M=sparse.diags_array(1 / (curvatures + penalties)),
        )
        self.intercept, self.residuals = float(solution[0]), self.response - design @ solution
        noise, bounds = max(self.residuals.var(), _MIN_NOISE), np.cumsum(widths)[:-1]
        self.weights = dict(zip(keys, np.split(solution, bounds)[1:], strict=True))
        self.parameter_count = float((curvatures / (curvatures + penalties)).sum())
        for key, sums in zip(keys, np.split(curvatures, bounds)[1:], strict=True):
            weights, scaled = self.weights[key][:-1], sums[:-1] * self._variances[key] / noise
            centered = weights - (key.form != "line") * (weights @ sums[:-1]) / max(sums[:-1].sum(), 1)
            self.evidences[key] = (
                float((centered**2 * (1 + scaled)).sum() / self._variances[key] - np.log1p(scaled).sum()) / 2
            )
            self._variances[key] = max(
                float(weights @ weights / max((scaled / (1 + scaled)).sum(), 1e-9)), math.ulp(1)
            )
