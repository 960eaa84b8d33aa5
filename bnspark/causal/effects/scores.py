"""The doubly robust score of each row, whose mean is the effect:

    score = μ(1, x) - μ(0, x) + α(t, x) · (y - μ(t, x))

μ is the outcome regression. For two arms, α is ± the inverse propensity, which gives augmented inverse
probability weighting (AIPW). For a numeric treatment, α is the Riesz representer in the span of μ's columns
(Chernozhukov et al., 2022), which needs no density of the treatment.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from bnspark.causal.effects.bases import build_design
from bnspark.causal.effects.nuisance import (
    GROUP_LINE,
    TREATMENT_LINE,
    NuisanceModels,
    Response,
    mark_rows_in_arms,
)
from bnspark.causal.effects.rows import Sample

# The probability of an arm in a row, relative to the arm's share of all rows.
_UNSUPPORTED_RATIO, _WEAK_RATIO, _MAX_UNSUPPORTED_RATIO = 0.002, 0.02, 0.04
_PRIOR_ROWS = 5  # The prior keeps an impossible arm at a probability of up to this many rows of the sample.
_WEAK_RESIDUAL_LEVEL = 0.005


class RowScores(NamedTuple):
    effects: np.ndarray  # [row]
    control_means: np.ndarray  # [row]
    is_unsupported: np.ndarray  # [row]: rows like this one practically never get one of the treatments.
    is_weak: np.ndarray  # [row]: they seldom do.
    corrections: np.ndarray | None = None  # [population, row]: terms that also come from rows outside it.


@dataclass(frozen=True, eq=False)
class Scorer(ABC):
    models: NuisanceModels

    @abstractmethod
    def score_rows(self, cells: np.ndarray) -> RowScores:
        """Return the scores, on the scale of `scale_outcomes`."""

    def mark_populations(self, cells: np.ndarray) -> np.ndarray:
        """Return bool [population, row]. The first population has all rows, and the others are subgroups."""
        count = self.models.layout.group_count
        groups = np.nan_to_num(cells[GROUP_LINE], nan=count - 1) if count else np.empty(cells.shape[1])
        return np.vstack([np.ones(cells.shape[1], bool), groups == np.arange(count)[:, None]])

    def _predict_outcomes(self, cells: np.ndarray) -> list[np.ndarray]:
        regression = self.models.regressions[Response.OUTCOME]
        return [regression.predict_means(_set_treatment(cells, value)) for value in (0, 1)]

    def _compute_residuals(self, cells: np.ndarray, means: np.ndarray) -> np.ndarray:
        return np.where(mark_rows_in_arms(cells), self.models.scale_outcomes(cells) - means, 0)


@dataclass(frozen=True, eq=False)
class ArmScorer(Scorer):
    """For a treatment with a control arm and a treated arm."""

    shares: np.ndarray  # [arm, 1]
    min_probabilities: np.ndarray  # [arm, 1]

    @classmethod
    def from_sample(cls, models: NuisanceModels, sample: Sample) -> "ArmScorer":
        rows, treatments = models.select_training_rows(sample, Response.TREATMENT)
        row_count = sample.weights.sum()
        shares = (np.array([1 - treatments, treatments]) @ rows.weights)[:, None] / row_count
        limits = np.clip(
            _PRIOR_ROWS / row_count, _UNSUPPORTED_RATIO * shares, _MAX_UNSUPPORTED_RATIO * shares
        )
        return cls(models, shares, np.maximum(limits, np.finfo(float).eps))

    def score_rows(self, cells: np.ndarray) -> RowScores:
        propensities = self.models.regressions[Response.TREATMENT].predict_means(cells)
        probabilities = np.array([1 - propensities, propensities])
        if in_arms := self.models.regressions.get(Response.IN_ARMS):
            probabilities *= in_arms.predict_means(cells)
        inverses = 1 / np.maximum(probabilities, self.min_probabilities)
        control, treated = (
            means + (cells[TREATMENT_LINE] == arm) * inverses[arm] * self._compute_residuals(cells, means)
            for arm, means in enumerate(self._predict_outcomes(cells))
        )
        is_unsupported = (probabilities < self.min_probabilities).any(axis=0)
        is_weak = is_unsupported | (probabilities < _WEAK_RATIO * self.shares).any(axis=0)
        return RowScores(treated - control, control, is_unsupported, is_weak)


@dataclass(frozen=True, eq=False)
class DoseScorer(Scorer):
    """For two values of a numeric treatment."""

    representers: np.ndarray  # [column, population]
    residual_quantiles: np.ndarray  # Of the treatment's regression: the least, a low, a high, the greatest.

    @classmethod
    def from_sample(cls, models: NuisanceModels, sample: Sample) -> "DoseScorer":
        rows, treatments = models.select_training_rows(sample, Response.TREATMENT)
        residuals = treatments - models.regressions[Response.TREATMENT].predict_means(rows.cells)
        levels = [0, _WEAK_RESIDUAL_LEVEL, 1 - _WEAK_RESIDUAL_LEVEL, 1]
        quantiles = np.quantile(residuals, levels, weights=rows.weights, method="inverted_cdf")
        outcome = models.regressions[Response.OUTCOME]
        weights = sample.weights * models.compute_inflation(sample.cells)
        members = cls(models, np.empty(0), quantiles).mark_populations(sample.cells)
        gradients = []  # Of each population's total of μ, with respect to the coefficients.
        for value in 0, 1:
            design = build_design(outcome.terms, _set_treatment(sample.cells, value))
            gradients.append(
                design.T @ (members * weights * outcome.compute_slopes(outcome.compute_means(design))).T
            )
        factor = outcome.compute_hessian_factor(build_design(outcome.terms, rows.cells), rows.weights)
        return cls(models, cho_solve((factor, True), gradients[1] - gradients[0]), quantiles)

    def score_rows(self, cells: np.ndarray) -> RowScores:
        outcome = self.models.regressions[Response.OUTCOME]
        design = build_design(outcome.terms, cells)
        residuals = self._compute_residuals(cells, outcome.compute_means(design))
        control, treated = self._predict_outcomes(cells)
        expected = self.models.regressions[Response.TREATMENT].predict_means(cells)
        least, low, high, greatest = self.residual_quantiles
        is_unsupported, is_weak = (
            (-expected < lower) | (1 - expected > upper) for lower, upper in ((least, greatest), (low, high))
        )
        corrections = (design @ self.representers).T * residuals
        return RowScores(treated - control, control, is_unsupported, is_weak, corrections)


def _set_treatment(cells: np.ndarray, value: int) -> np.ndarray:
    changed = cells.copy()
    changed[TREATMENT_LINE] = value
    return changed
