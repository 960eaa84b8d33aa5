"""The regression features of one variable on the row sample. All have mean 0 and variance 1."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from bnspark.learning.continuous.shapes import compute_negentropy, get_normal_scores

# The predictors of a numeric variable at each level: a line, a cubic, then cubic splines with more knots.
LEVEL_WIDTHS = (1, 4, 7, 13)
MAX_CLASS_RESPONSES = 7
_KNOT_LEVELS = (0.5, 0.25, 0.75, 0.1, 0.9, 0.375, 0.625, 0.02, 0.98)
# Noise of this size, relative to the spread, gives exact copies and sums a joint density.
_RELATIVE_NOISE = 1e-4
_MIN_SPIKE_SHARE = 0.02
_MIN_GRID_PEAKS = 10


class Transform(IntEnum):
    """The monotone transformation of a numeric child. The value is its cost in parameters."""

    IDENTITY = 0
    LOGARITHM = 1
    NORMAL_SCORES = 4


class Features(NamedTuple):
    predictors: np.ndarray  # [predictor, row], orthonormal
    widths: tuple[int, ...]  # The number of predictors at each level.
    responses: np.ndarray  # [transform, row]. Empty for a discrete variable, whose predictors serve as such.
    transforms: tuple[Transform, ...] = ()
    negentropies: tuple[float, ...] = ()  # Of each response.
    # bool [row]: the rows of a value that has far more rows than its neighbors, which no density describes.
    spike_rows: np.ndarray | None = None

    @property
    def is_normal(self) -> bool:
        return self.transforms[:1] == (Transform.IDENTITY,) and self.negentropies[0] == 0

    @property
    def has_spike(self) -> bool:
        return self.spike_rows is not None


def create_discrete_features(states: np.ndarray, max_width: int) -> Features:
    """Return the indicators of the most frequent states, without the least frequent one."""
    counts = np.bincount(states)
    frequent = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts) - 1, max_width)]
    predictors = _create_orthonormal_basis(
        (states == state for state in frequent), len(frequent), len(states)
    )
    return Features(predictors, (len(predictors),) * len(LEVEL_WIDTHS), predictors[:0])


def create_numeric_features(
    values: np.ndarray,
    resolution: float,
    is_positive: bool,
    max_width: int,
    effective_count: float,
    seed: int,
) -> Features:
    """Return the features of `values`, which are multiples of `resolution` unless that is 0.

    The responses are spread at random over the rounding interval, and normal scores break ties at random.
    """
    generator = np.random.default_rng(seed)
    distinct, counts = np.unique(values, return_counts=True)
    lower, median, upper = np.quantile(distinct, [0.25, 0.5, 0.75])
    centered, spike = values - median, _find_spike(distinct, counts)
    noise = _RELATIVE_NOISE * (upper - lower or 1.0) * generator.standard_normal(len(values))
    rounding = resolution * generator.uniform(-0.5, 0.5, len(values))
    responses = {}
    if spike is None:
        responses[Transform.IDENTITY] = centered + rounding + noise
        if is_positive and distinct[-1] > 2 * distinct[0]:
            responses[Transform.LOGARITHM] = np.log(values + rounding)
    responses[Transform.NORMAL_SCORES] = scores = np.empty(len(values))
    scores[np.argsort(centered + rounding + noise)] = get_normal_scores(len(values))
    negentropies = {key: compute_negentropy(response, effective_count) for key, response in responses.items()}
    is_lognormal = negentropies.get(Transform.LOGARITHM, np.inf) < negentropies.get(Transform.IDENTITY, 0)

    spike_rows = None if spike is None else values == spike
    columns = [centered + noise, *([] if spike_rows is None else [spike_rows])]
    columns += _create_spline_basis(np.log(values) if is_lognormal else centered, max_width - 1)
    predictors = _create_orthonormal_basis(columns, min(max_width, len(distinct) - 1), len(values))
    widths = tuple(min(width, len(predictors)) for width in LEVEL_WIDTHS)
    standardized = np.array([(row - row.mean()) / (row.std() or 1) for row in responses.values()], np.float32)
    return Features(
        predictors, widths, standardized, tuple(responses), tuple(negentropies.values()), spike_rows
    )


def _find_spike(distinct: np.ndarray, counts: np.ndarray) -> float | None:
    """Return the most frequent value with far more rows than its neighbors, unless many have nearly as many.

    Those would be a grid to which most values are rounded, as after a change of units.
    """
    padded = np.pad(counts, 1)
    peaks = counts * (counts > 3 * np.maximum(padded[:-2], padded[2:]) + 20)
    is_grid = np.count_nonzero(2 * peaks > peaks.max()) >= _MIN_GRID_PEAKS
    if is_grid or peaks.max() <= _MIN_SPIKE_SHARE * counts.sum():
        return None
    return float(distinct[peaks.argmax()])


def _create_spline_basis(values: np.ndarray, width: int) -> list[np.ndarray]:
    """Return powers and truncated cubes. The tails are compressed, so that outliers do not dominate."""
    low, median, high, *knots = np.quantile(values, [0.05, 0.5, 0.95, *_KNOT_LEVELS])
    scale = 1.5 * (high - low or np.ptp(values) or 1.0)
    points, knots = np.arcsinh((values - median) / scale), np.arcsinh((np.array(knots) - median) / scale)
    columns = [points, points * points, points * points * points]
    for knot in knots[: max(width - len(columns), 0)]:
        excess = np.maximum(points - knot if knot >= 0 else knot - points, 0)
        columns.append(excess * excess * excess)
    return columns


def _create_orthonormal_basis(columns: Iterable[np.ndarray], max_count: int, row_count: int) -> np.ndarray:
    """Gram-Schmidt, which skips each column that the earlier ones determine."""
    basis, count = np.ones((max_count + 1, row_count)), 1
    for column in columns:
        if count > max_count:
            break
        centered = column - column.mean()
        remainder = centered - (basis[:count] @ centered / row_count) @ basis[:count]
        if (square := remainder @ remainder) > 1e-10 * (centered @ centered):
            basis[count] = remainder * np.sqrt(row_count / square)
            count += 1
    return basis[1:count].astype(np.float32)
