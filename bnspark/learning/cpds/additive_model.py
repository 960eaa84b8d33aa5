"""An additive model while it is learned, and its description length.

The weights of a term have a normal prior whose variance is estimated, so that a term with many weak effects
is cheap. By Laplace's approximation with a diagonal Hessian, a term with residuals g, curvatures h and prior
variance v shortens the description by its *evidence*, in nats:

    ½ Σ g² v / (1 + v h) - ½ f Σ log(1 + v h)

The sums run over cells and states. Lower-order terms and the softmax leave the fraction f of them free.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy.special import entr

from bnspark.core.cpds.structured import AdditiveCPD, Term
from bnspark.learning.cpds.lbfgs import LBFGS
from bnspark.learning.cpds.term_columns import TermColumns
from bnspark.statistics.block_statistics import BlockStatistics
from bnspark.statistics.requests import RequestBatch, count_tables
from bnspark.statistics.residuals import Columns, ResidualRequest, ResidualTables, sum_residuals

_VARIANCES = 4.0 * 3.0 ** -np.arange(10)  # The candidates for a new term.
_MIN_VARIANCE, _MAX_VARIANCE = 1e-6, 25.0
_INTERCEPT_VARIANCE = 100.0
# Terms overlap, so the diagonal overstates the determinant of a whole model's Hessian.
_OVERLAP_DISCOUNT = 0.5
_TOLERANCE_PER_ROW, _TOLERANCE_PER_GAIN = 1e-5, 3e-4
_TOLERANCE_PER_WEIGHT = 0.02  # Sampling noise is worth half a nat for each free weight.


@dataclass(eq=False)
class AdditiveModel:
    """Term 0 is the intercept. `tables` hold the residuals at `weights`, once the model has been fitted."""

    child: int
    columns: TermColumns
    weights: np.ndarray  # [cell, state]
    entropy: float  # Of the child's marginal, in nats.
    terms: list[Columns] = field(default_factory=lambda: [()])
    variances: np.ndarray = field(default_factory=lambda: np.array([_INTERCEPT_VARIANCE]))
    prior_means: np.ndarray | float = 0.0  # Only `fit_weights` reads them.
    sample_row_count: int = 0  # Of the rows on which the terms were selected.
    tables: ResidualTables = field(init=False)

    @classmethod
    def from_marginal(cls, child: int, columns: TermColumns, counts: np.ndarray) -> "AdditiveModel":
        probabilities = (counts + 0.5) / (counts + 0.5).sum()
        logits = np.log(probabilities)
        return cls(
            child, columns, logits[None] - logits.mean(), -float(counts @ logits) / max(counts.sum(), 1)
        )

    @property
    def parents(self) -> set[int]:
        return {variable for term in self.terms for variable in self.columns.get_variables(term)}

    @property
    def cardinality(self) -> int:
        return self.weights.shape[1]

    def create_request(self, candidates: Sequence[Columns] = ()) -> ResidualRequest:
        return ResidualRequest(self.child, self.terms, self.weights, candidates)

    def add_terms(self, terms: Sequence[Columns], variances: Sequence[float]) -> None:
        self.terms = [*self.terms, *terms]
        self.variances = np.append(self.variances, variances)
        self.weights = np.vstack([self.weights, np.zeros((self._count_cells(terms).sum(), self.cardinality))])

    def retain_terms(self, is_retained: np.ndarray) -> None:
        cells = np.repeat(is_retained, self._count_cells(self.terms))
        mean_effect = (self.get_cell_shares() * self.weights)[~cells].sum(axis=0)
        self.weights = self.weights[cells]
        self.weights[0] += mean_effect
        self.store_tables(self.tables, cells)
        self.terms = [term for term, flag in zip(self.terms, is_retained, strict=True) if flag]
        self.variances = self.variances[is_retained]

    def store_tables(self, tables: ResidualTables, cells: np.ndarray | None = None) -> None:
        """Set `tables` to the given `cells`, by default those of the terms."""
        index = np.arange(len(self.weights)) if cells is None else cells
        self.tables = replace(tables, residuals=tables.residuals[index], curvatures=tables.curvatures[index])

    def screen_candidates(
        self, candidates: Sequence[Columns], tables: ResidualTables
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the evidence and the best prior variance of each candidate, from the answer to a request."""
        # The intercept takes its share of the residuals, which is not zero unless the weights have converged.
        shifts = tables.residuals[0] / np.maximum(tables.curvatures[0], 1)
        residuals = (tables.residuals - shifts * tables.curvatures)[len(self.weights) :].astype(np.float32)
        curvatures = self.scale_curvatures(tables.curvatures[len(self.weights) :]).astype(np.float32)
        # The third-order term of the likelihood, without which an unexpected state would promise any gain.
        robust = np.maximum(curvatures + residuals / 3, np.abs(residuals) / 3)
        squares, fractions = residuals**2, self._compute_free_fractions(candidates)
        evidences = np.array(
            [
                self._sum_by_term(squares / (robust + 1 / variance), candidates)
                - fractions * self._sum_by_term(np.log(1 + variance * curvatures), candidates)
                for variance in _VARIANCES.tolist()
            ]
        )
        return evidences.max(axis=0) / 2, _VARIANCES[evidences.argmax(axis=0)]

    def compute_evidences(self) -> np.ndarray:
        """Return the growth of the description without each term, if the other terms did not change."""
        curvatures = self.scale_curvatures(self.tables.curvatures) + self.get_precisions()
        return (
            self._sum_by_term(self.weights**2 * curvatures, self.terms) / 2 - self._compute_log_determinants()
        )

    def compute_saving(self) -> float:
        """Return the nats saved against the child's marginal, before the cost of naming the terms."""
        prior = self._sum_by_term(self.weights**2, self.terms) / self.variances / 2
        complexity = (prior + _OVERLAP_DISCOUNT * self._compute_log_determinants())[1:].sum()
        return float(self.entropy * self.tables.row_count - self.tables.loss - complexity)

    def count_effective_parameters(self) -> np.ndarray:
        """Return the number of each term's weights that the rows determine, rather than the prior."""
        curvatures = self.scale_curvatures(self.tables.curvatures)
        determined = self._sum_by_term(curvatures / (curvatures + self.get_precisions()), self.terms)
        return determined * self._compute_free_fractions(self.terms)

    def update_variances(self) -> None:
        """Take a step toward the variances that maximize the evidence (MacKay, 1992)."""
        squares = self._sum_by_term(self.weights**2, self.terms)
        estimates = squares / np.maximum(self.count_effective_parameters(), 1e-9)
        self.variances[1:] = estimates.clip(self.variances / 4, 4 * self.variances).clip(
            _MIN_VARIANCE, _MAX_VARIANCE
        )[1:]

    def get_cell_shares(self) -> np.ndarray:
        """Return each cell's fraction of its term's curvature, as [cell, state]. The intercept has 0."""
        shares = self.tables.curvatures / np.maximum(self.tables.curvatures[0], 1e-3)
        shares[0] = 0
        return shares

    def get_precisions(self) -> np.ndarray:
        """Return the inverse prior variance as [cell, 1]."""
        return np.repeat(1 / self.variances, self._count_cells(self.terms))[:, None]

    def to_cpd(self, parents: Sequence[int]) -> AdditiveCPD:
        """Return the CPD, in which the main effects of a parent at all its resolutions are one term."""
        merged: dict[Columns, np.ndarray] = {}
        blocks = np.split(self.weights, np.cumsum(self._count_cells(self.terms))[:-1])
        for term, weights in zip(self.terms, blocks, strict=True):
            if len(term) == 1:
                variable, groups = self.columns.columns[term[0]]
                term, weights = (variable,), weights[groups]
            merged[term] = merged.get(term, 0) + weights
        terms = (
            Term(self.columns.create_tree(term, parents), merged[term])
            for term in sorted(merged, key=lambda term: (len(term), term))
        )
        return AdditiveCPD(tuple(self.columns.cardinalities[v] for v in (*parents, self.child)), tuple(terms))

    def _count_cells(self, terms: Sequence[Columns]) -> np.ndarray:
        return np.array(list(map(self.columns.count_cells, terms)), np.int64)

    def _sum_by_term(self, values: np.ndarray, terms: Sequence[Columns]) -> np.ndarray:
        sizes = self._count_cells(terms) * self.cardinality
        return np.add.reduceat(values.ravel(), np.cumsum(sizes) - sizes, dtype=np.float64)

    def scale_curvatures(self, curvatures: np.ndarray) -> np.ndarray:
        """The softmax has one direction fewer than states, so each other direction is this much steeper."""
        return curvatures * (self.cardinality / (self.cardinality - 1))

    def _compute_free_fractions(self, terms: Sequence[Columns]) -> np.ndarray:
        sizes = self.columns.cardinalities
        fixed = [1 + (len(term) > 1) * sum(sizes[column] - 1 for column in term) for term in terms]
        return (1 - fixed / self._count_cells(terms)) * (1 - 1 / self.cardinality)

    def _compute_log_determinants(self) -> np.ndarray:
        logs = np.log1p(self.scale_curvatures(self.tables.curvatures) / self.get_precisions())
        return self._sum_by_term(logs, self.terms) * self._compute_free_fractions(self.terms) / 2


def measure_entropies(statistics: BlockStatistics, models: Sequence[AdditiveModel]) -> None:
    """Set each model's `entropy` to that of its child in `statistics`, which its loss is compared with."""
    children = [model.child for model in models]
    batch = RequestBatch.from_child_tables(list(zip(children, strict=True)), children, statistics.intervened)
    for model, counts in zip(models, count_tables(statistics, batch, "single variables"), strict=True):
        model.entropy = float(entr(counts / max(counts.sum(), 1)).sum())


def fit_weights(statistics: BlockStatistics, models: Sequence[AdditiveModel], max_passes: int) -> None:
    """Move the weights of all `models` toward their posterior mode. They share each pass."""
    fits = [_Fit(model) for model in models]
    for _ in range(max_passes):
        requests = [ResidualRequest(fit.model.child, fit.model.terms, fit.proposal) for fit in fits]
        answers = sum_residuals(statistics, requests, "fitting additive models")
        fits = [fit for fit, tables in zip(fits, answers, strict=True) if fit.record_residuals(tables)]


def _apply_preconditioner(diagonal: np.ndarray, shares: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Divide by `diagonal`, in coordinates in which each term has mean zero and the intercept holds the rest.

    Otherwise every term would take the whole step for the intercept.
    """
    step = (gradient - shares * gradient[0]) / diagonal
    step[0] -= np.einsum("ij,ij->j", shares, step)
    return step


class _Fit:
    """The optimization of one model, which always holds the best weights so far."""

    def __init__(self, model: AdditiveModel) -> None:
        self.model = model
        self.proposal = model.weights
        self._precisions = model.get_precisions()
        self._optimizer = LBFGS(len(model.terms) ** -0.25)
        self._objective, self._gradient = math.inf, np.zeros_like(model.weights)
        self._small_step_count = 0

    def record_residuals(self, tables: ResidualTables) -> bool:
        """Take the residuals at `proposal`, and propose again. Return False once converged."""
        model, offsets = self.model, self.proposal - self.model.prior_means
        shrinkage = self._precisions * offsets
        objective = tables.loss + float((shrinkage * offsets).sum()) / 2
        gradient, is_accepted = shrinkage - tables.residuals, objective < self._objective
        self._optimizer.record_step(self.proposal - model.weights, gradient - self._gradient, is_accepted)
        if is_accepted:
            model.weights, model.tables, self._objective, self._gradient = (
                self.proposal,
                tables,
                objective,
                gradient,
            )
        diagonal = (
            model.scale_curvatures(model.tables.curvatures) + np.abs(self._gradient) / 2 + self._precisions
        )
        precondition = partial(_apply_preconditioner, diagonal, model.get_cell_shares())
        step, decrease = self._optimizer.propose_step(self._gradient, precondition)
        self.proposal = model.weights + step
        gain = max(model.entropy * tables.row_count - self._objective, 0)
        tolerance = _TOLERANCE_PER_ROW * tables.row_count + _TOLERANCE_PER_GAIN * gain
        is_small = decrease < min(tolerance, _TOLERANCE_PER_WEIGHT * step.size)
        self._small_step_count = self._small_step_count + 1 if is_small else 0
        return self._small_step_count < 2
