"""The regressions that an estimate rests on, and their refinement on all rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial

import numpy as np

from bnspark.causal.effects.bases import CubicSpline, Spline, Term, create_spline
from bnspark.causal.effects.regression import Regression, fit_regression
from bnspark.causal.effects.rows import CachedRows, Sample
from bnspark.causal.effects.term_selection import Predictor, select_regression

# The first lines of the rows. The treatment is 0 for `control` and 1 for `treated`. Covariates follow.
TREATMENT_LINE, OUTCOME_LINE, GROUP_LINE = range(3)

_MIN_COMPLETE_SHARE = 0.2
_MIN_COMPLETE_PROBABILITY = 0.02
_MAX_UNREPRESENTED_SHARE = 0.01
_DOSE_KNOT_COUNT = 12
_SIMPLER_CURVES = ((2, Spline), (3, CubicSpline), (7, CubicSpline))  # The first is a line.
_NATS_PER_KNOT = 1.5
_MAX_SIMPLIFIED_RATIO = 4  # In a table that is larger than this many samples, the sample could miss a curve.


class Response(Enum):
    COMPLETE = auto()  # Whether the row has the `required_lines`.
    IN_ARMS = auto()  # Whether the row has an outcome, and one of the two treatments.
    TREATMENT = auto()
    OUTCOME = auto()


@dataclass(frozen=True)
class LineLayout:
    is_numeric: tuple[bool, ...]  # For each line. The outcome is binary unless it is numeric.
    covariates: tuple[int, ...]  # The lines of one adjustment set.
    optional_lines: frozenset[int]  # The covariates in which NaN is a state, and not an unknown value.
    group_count: int  # The values of GROUP_LINE, and one more for NaN. 0 without subgroups.


@dataclass(frozen=True, eq=False)
class NuisanceModels:
    layout: LineLayout
    regressions: Mapping[Response, Regression]
    required_lines: tuple[int, ...] = ()  # A row that lacks one of these covariates is left out.
    outcome_center: float = 0.0
    outcome_scale: float = 1.0
    variance_correction: float = 1.0  # Residuals of the rows that a regression was fitted to are too small.

    def compute_inflation(self, cells: np.ndarray) -> np.ndarray:
        """Return 1 / P(complete) for each complete row, and 0 for any other."""
        if not self.required_lines:
            return np.ones(cells.shape[1])
        probabilities = self.regressions[Response.COMPLETE].predict_means(cells)
        return self._mark_complete_rows(cells) / np.maximum(probabilities, _MIN_COMPLETE_PROBABILITY)

    def scale_outcomes(self, cells: np.ndarray) -> np.ndarray:
        return (cells[OUTCOME_LINE] - self.outcome_center) / self.outcome_scale

    def select_training_rows(self, rows: Sample, response: Response) -> tuple[Sample, np.ndarray]:
        """Return the weighted rows of the regression for `response`, and the values that it predicts."""
        if response is Response.COMPLETE:
            return rows, self._mark_complete_rows(rows.cells).astype(float)
        weights = rows.weights * self.compute_inflation(rows.cells)
        if response is not Response.IN_ARMS:
            weights *= mark_rows_in_arms(rows.cells)
        rows = Sample(rows.cells, weights)
        rows = rows if weights.all() else rows.select_rows(weights > 0)
        if response is Response.IN_ARMS:
            return rows, mark_rows_in_arms(rows.cells).astype(float)
        return rows, self.scale_outcomes(rows.cells) if response is Response.OUTCOME else rows.cells[
            TREATMENT_LINE
        ]

    def with_regression(self, response: Response, regression: Regression) -> "NuisanceModels":
        return replace(self, regressions={**self.regressions, response: regression})

    def _mark_complete_rows(self, cells: np.ndarray) -> np.ndarray:
        return ~np.isnan(cells[list(self.required_lines)]).any(axis=0)


def mark_rows_in_arms(cells: np.ndarray) -> np.ndarray:
    return ~np.isnan(cells[TREATMENT_LINE] + cells[OUTCOME_LINE])


def fit_nuisance_models(layout: LineLayout, sample: Sample, table: CachedRows) -> NuisanceModels:
    """Select and fit the regressions on `sample`, which must have rows in both arms."""
    missing_shares = table.missing_shares
    models = _fit_completeness(layout, sample, missing_shares)
    has_numeric_treatment, has_numeric_outcome = layout.is_numeric[:GROUP_LINE]
    if not has_numeric_treatment and missing_shares[:GROUP_LINE].any():
        rows, response = models.select_training_rows(sample, Response.IN_ARMS)
        predictors = _create_predictors(layout, rows, layout.covariates)
        models = models.with_regression(Response.IN_ARMS, select_regression(rows, response, True, predictors))
    rows, response = models.select_training_rows(sample, Response.TREATMENT)
    if has_numeric_outcome:
        center, scale = _compute_scaling(rows, OUTCOME_LINE)
        models = replace(models, outcome_center=center, outcome_scale=scale)
    treatment, *predictors = _create_predictors(layout, rows, (TREATMENT_LINE, *layout.covariates))
    propensity = select_regression(rows, response, not has_numeric_treatment, predictors)
    # A term that predicts the treatment stays however weakly it predicts the outcome (Belloni et al., 2014).
    terms = list(propensity.terms)
    if has_numeric_treatment:
        curve = create_spline(rows, TREATMENT_LINE, _DOSE_KNOT_COUNT, CubicSpline)
        treatment = replace(treatment, main=curve)
    if layout.group_count and has_numeric_treatment:
        terms.append((treatment.coarse, Predictor.from_sample(rows, GROUP_LINE, False).main))
    outcomes = models.scale_outcomes(rows.cells)
    outcome = select_regression(rows, outcomes, not has_numeric_outcome, [treatment, *predictors], terms)
    if has_numeric_treatment and table.row_count <= _MAX_SIMPLIFIED_RATIO * sample.weights.sum():
        outcome = _simplify_dose_response(outcome, (treatment.main,), rows, outcomes)
    fitted_share = len(outcome.coefficients) * sample.weights.sum() / (rows.weights.sum() * table.row_count)
    models = replace(models, variance_correction=1 / (1 - min(fitted_share, 0.5)))
    return models.with_regression(Response.TREATMENT, propensity).with_regression(Response.OUTCOME, outcome)


def refine_nuisance_models(
    all_models: Sequence[NuisanceModels], sample: Sample, rows: CachedRows
) -> list[NuisanceModels]:
    """Take a Newton step in every regression, with the gradients from one pass over all rows."""
    gradients = rows.sum_rows(partial(_sum_gradients, all_models), "fit the regressions")
    gradients *= sample.weights.sum() / rows.row_count
    refined, offset = list(all_models), 0
    for index, models in enumerate(all_models):
        for response, regression in models.regressions.items():
            gradient = gradients[offset : offset + len(regression.coefficients)]
            offset += len(gradient)
            stepped = regression.apply_newton_step(models.select_training_rows(sample, response)[0], gradient)
            refined[index] = refined[index].with_regression(response, stepped)
    return refined


def _sum_gradients(all_models: Sequence[NuisanceModels], rows: Sample) -> np.ndarray:
    return np.concatenate(
        [
            regression.sum_gradient(*models.select_training_rows(rows, response))
            for models in all_models
            for response, regression in models.regressions.items()
        ]
    )


def _create_predictors(layout: LineLayout, rows: Sample, lines: Sequence[int]) -> list[Predictor]:
    return [Predictor.from_sample(rows, line, layout.is_numeric[line]) for line in lines]


def _compute_scaling(rows: Sample, line: int) -> tuple[float, float]:
    center = float(np.average(rows.cells[line], weights=rows.weights))
    return center, float(np.sqrt(np.average((rows.cells[line] - center) ** 2, weights=rows.weights))) or 1.0


def _fit_completeness(layout: LineLayout, sample: Sample, missing_shares: np.ndarray) -> NuisanceModels:
    """Require as many covariates as leave enough rows, and such rows that can stand for all others.

    In any other covariate a missing value is a state, which leaves that covariate's confounding in the row.
    """
    incomplete = [
        line for line in layout.covariates if missing_shares[line] and line not in layout.optional_lines
    ]
    required: list[int] = []
    for line in sorted(incomplete, key=missing_shares.__getitem__):
        is_complete = ~np.isnan(sample.cells[[*required, line]]).any(axis=0)
        if np.average(is_complete, weights=sample.weights) >= _MIN_COMPLETE_SHARE:
            required.append(line)
    while required:
        models = NuisanceModels(layout, {}, tuple(required))
        lines = [TREATMENT_LINE, OUTCOME_LINE, *(line for line in layout.covariates if line not in required)]
        _, response = models.select_training_rows(sample, Response.COMPLETE)
        regression = select_regression(sample, response, True, _create_predictors(layout, sample, lines))
        is_unrepresented = regression.predict_means(sample.cells) < _MIN_COMPLETE_PROBABILITY
        # Rows that lack the treatment too, as at the start of a series, say nothing about the effect.
        weights = sample.weights * mark_rows_in_arms(sample.cells)
        if weights @ response and np.average(is_unrepresented, weights=weights) <= _MAX_UNREPRESENTED_SHARE:
            return models.with_regression(Response.COMPLETE, regression)
        required.pop()
    return NuisanceModels(layout, {})


def _simplify_dose_response(model: Regression, curve: Term, rows: Sample, outcomes: np.ndarray) -> Regression:
    """Replace the treatment's spline `curve` by one with fewer knots if that fits about as well."""

    def compute_cost(candidate: Regression) -> float:
        means = candidate.predict_means(rows.cells)
        if candidate.is_logistic:
            losses = -np.log(np.maximum(np.where(outcomes > 0, means, 1 - means), 1e-300))
        else:
            losses = (outcomes - means) ** 2 / (2 * model.dispersion)
        return float(rows.weights @ losses) + _NATS_PER_KNOT * len(candidate.coefficients)

    candidates = [model]
    for knot_count, spline_type in _SIMPLER_CURVES:
        terms = [
            (create_spline(rows, TREATMENT_LINE, knot_count, spline_type),),
            *(term for term in model.terms if term != curve),
        ]
        initial = Regression((), model.is_logistic, np.empty(0), model.dispersion).add_terms(terms)
        candidates.append(fit_regression(initial, rows, outcomes)[0])
    return min(candidates, key=compute_cost)
