"""The form of a continuous CPD, which the row sample decides: its transformation and its splines."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from bnspark.core.cpds.piecewise_linear import IDENTITY, PiecewiseLinear, round_knots
from bnspark.learning.continuous.family_fits import AdditiveFit
from bnspark.learning.continuous.features import Transform
from bnspark.learning.continuous.sample_scores import SampleScores
from bnspark.learning.continuous.shapes import fit_normalizing_map
from bnspark.statistics.moments import Feature

_SPLINE_LEVELS = ndtr(np.linspace(-3, 3, 41))
_LOGARITHM_KNOTS = 96


@dataclass(frozen=True, eq=False)
class FamilyDesign:
    parents: tuple[int, ...]
    features: tuple[Feature, ...]  # The transformed child, then the effect of each numeric parent.
    conditions: tuple[int, ...]  # The other parents.
    scores: SampleScores | None = (
        None  # Of the sampled rows that have the family. None if it is linear Gaussian.
    )

    @property
    def child(self) -> int:
        return self.features[0].variable


def select_design(scores: SampleScores, child: int, parents: tuple[int, ...]) -> FamilyDesign | None:
    """Return the design of the best additive regression, or None if no continuous CPD suits `child`."""
    model = scores.model
    features, measurements = model.features[child], model.table.measurements
    conditions = tuple(parent for parent in parents if parent not in measurements)
    if not parents:
        return FamilyDesign((), (Feature(child),), (), scores) if features.is_normal else None
    if features.has_spike:
        return None
    fit = AdditiveFit(scores, child, parents)
    response, coefficients, _ = fit.select_response()
    values = model.sample.cells[child][scores.mask]
    selected = [Feature(child, _create_transform(features.transforms[response], values, scores.row_count))]
    for parent, width, component in zip(
        parents, fit.widths, fit.compute_components(coefficients), strict=True
    ):
        if parent in measurements:
            spline = (
                _create_spline(model.sample.cells[parent][scores.mask], component) if width > 1 else IDENTITY
            )
            selected.append(Feature(parent, spline))
    # The knots are values of single rows until they are rounded.
    rounded = tuple(Feature(variable, round_knots(function)) for variable, function in selected)
    return FamilyDesign(parents, rounded, conditions, scores)


def _create_transform(transform: Transform, values: np.ndarray, row_count: float) -> PiecewiseLinear:
    if transform is Transform.LOGARITHM:
        # Rounded outwards to powers of two, so that the knots reveal no extreme value.
        exponents = np.floor(np.log2(values.min())) - 1, np.ceil(np.log2(values.max())) + 1
        knots = np.logspace(*exponents, _LOGARITHM_KNOTS, base=2)
        return PiecewiseLinear(knots, np.log(knots))
    return (
        fit_normalizing_map(values, row_count) if transform is Transform.NORMAL_SCORES else None
    ) or IDENTITY


def _create_spline(values: np.ndarray, component: np.ndarray) -> PiecewiseLinear:
    """Return `component` as a function of `values`. The end segments fit all rows beyond them."""
    distinct, first = np.unique(values, return_index=True)
    tail_share = min(10 / len(values), 0.1)
    knots = np.quantile(values, _SPLINE_LEVELS.clip(tail_share, 1 - tail_share), method="nearest")
    knots, repeats = np.unique(knots, return_counts=True)
    # The effect may jump next to a frequent value.
    frequent = np.searchsorted(distinct, knots[repeats > 1])
    knots = np.union1d(knots, distinct[np.clip(np.append(frequent - 1, frequent + 1), 0, len(distinct) - 1)])
    heights = np.interp(knots, distinct, component[first])
    points = dict(zip(knots.tolist(), heights.tolist(), strict=True))
    for tail in (values < knots[0], values > knots[-1]):
        if tail.any():
            points[float(values[tail].mean())] = float(component[tail].mean())
    return (
        PiecewiseLinear(*map(np.array, zip(*sorted(points.items()), strict=True)))
        if len(points) > 1
        else IDENTITY
    )
