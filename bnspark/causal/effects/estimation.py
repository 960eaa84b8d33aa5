"""Estimate an effect from cached rows, for several adjustment sets in the same passes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from bnspark.causal.effects.nuisance import (
    TREATMENT_LINE,
    LineLayout,
    NuisanceModels,
    fit_nuisance_models,
    mark_rows_in_arms,
    refine_nuisance_models,
)
from bnspark.causal.effects.rows import CachedRows, Sample, sum_exactly
from bnspark.causal.effects.scores import ArmScorer, DoseScorer, Scorer

SAMPLE_ROWS = 1 << 16
_NEWTON_PASSES = 2


class _Sums(NamedTuple):
    """Sums over one population. w is a row's weight, v its weight in a variance, and u its score."""

    weight: float  # Σ w
    score: float  # Σ w u
    variance_weight: float  # Σ v
    variance_score: float  # Σ v u
    variance_square: float  # Σ v u²
    control_mean: float
    unsupported: float
    weak: float
    used_rows: float  # The rows that are complete and in the arms.
    treated_rows: float
    # The moments of the treatment t and the outcome y over all rows in the arms, without adjustment.
    raw_weight: float
    raw_t: float
    raw_tt: float
    raw_y: float
    raw_ty: float


@dataclass(frozen=True)
class Estimate:
    """The effect in one population."""

    effect: float
    standard_error: float
    control_mean: float
    unadjusted: float  # The slope of the outcome on the treatment: for two arms, the difference in means.
    unsupported_share: float
    weak_share: float
    row_count: int  # The rows whose outcome was used.
    treated_row_count: int  # It has no meaning for a numeric treatment.


class Estimates(NamedTuple):
    models: NuisanceModels
    populations: list[Estimate | None]  # All rows, and then each subgroup. None if it has no rows.


def estimate_effects(rows: CachedRows, sample: Sample, layouts: Sequence[LineLayout]) -> list[Estimates]:
    """Return the estimates for each of `layouts`. `sample` must have rows in both arms."""
    all_models = [fit_nuisance_models(layout, sample, rows) for layout in layouts]
    for _ in range(_NEWTON_PASSES if rows.row_count > SAMPLE_ROWS or rows.has_sampling_weights else 0):
        all_models = refine_nuisance_models(all_models, sample, rows)
    scorer_type = DoseScorer if layouts[0].is_numeric[TREATMENT_LINE] else ArmScorer
    scorers = [scorer_type.from_sample(models, sample) for models in all_models]
    totals = rows.sum_rows(partial(_sum_scores, scorers, rows.has_sampling_weights), "score the rows")
    return [
        Estimates(models, [_summarize_sums(models, _Sums(*sums)) for sums in populations.tolist()])
        for models, populations in zip(all_models, totals, strict=True)
    ]


def _sum_scores(scorers: Sequence[Scorer], has_sampling_weights: bool, rows: Sample) -> np.ndarray:
    """Return `_Sums` as [scorer, population, field]."""
    return np.array([_sum_populations(scorer, has_sampling_weights, rows) for scorer in scorers], object)


def _sum_populations(scorer: Scorer, has_sampling_weights: bool, rows: Sample) -> list[np.ndarray]:
    cells, raw_weights = rows.cells, rows.weights
    counts = np.ones(len(raw_weights)) if has_sampling_weights else raw_weights
    inflation, scores = scorer.models.compute_inflation(cells), scorer.score_rows(cells)
    weights, is_in_arms = raw_weights * inflation, mark_rows_in_arms(cells)
    variance_weights, used = weights**2 / counts, counts * (is_in_arms & (inflation > 0))
    t, y = np.where(is_in_arms, [cells[TREATMENT_LINE], scorer.models.scale_outcomes(cells)], 0)
    row_terms = np.array(
        [
            *(weights * values for values in (scores.control_means, scores.is_unsupported, scores.is_weak)),
            *(used, used * (t == 1)),
            *(raw_weights * values for values in (is_in_arms, t, t * t, y, t * y)),
        ]
    )
    sums = []
    for index, is_member in enumerate(scorer.mark_populations(cells)):
        members = np.flatnonzero(is_member) if index else slice(None)
        u = scores.effects * is_member
        if scores.corrections is not None:
            u += scores.corrections[index]
        v = variance_weights[members]
        terms = [
            weights[members],
            weights * u,
            v,
            v * u[members],
            variance_weights * u * u,
            *row_terms[:, members],
        ]
        sums.append(np.concatenate(list(map(sum_exactly, terms))))
    return sums


def _summarize_sums(models: NuisanceModels, sums: _Sums) -> Estimate | None:
    if not sums.weight:
        return None
    effect, scale = sums.score / sums.weight, models.outcome_scale
    squares = sums.variance_square - 2 * effect * sums.variance_score + effect**2 * sums.variance_weight
    determinant = sums.raw_weight * sums.raw_tt - sums.raw_t**2
    slope = (
        (sums.raw_weight * sums.raw_ty - sums.raw_t * sums.raw_y) / determinant
        if determinant > 0
        else math.nan
    )
    return Estimate(
        effect=effect * scale,
        standard_error=math.sqrt(max(squares, 0) * models.variance_correction) / sums.weight * scale,
        control_mean=sums.control_mean / sums.weight * scale + models.outcome_center,
        unadjusted=slope * scale,
        unsupported_share=sums.unsupported / sums.weight,
        weak_share=sums.weak / sums.weight,
        row_count=round(sums.used_rows),
        treated_row_count=round(sums.treated_rows),
    )
