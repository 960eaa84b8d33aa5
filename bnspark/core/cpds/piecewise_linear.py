"""Piecewise-linear functions of one number: the splines and the monotone maps of continuous CPDs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_MIN_STEPS_PER_SEGMENT = 20
_TOLERANCE = 1e-3  # In steps. It absorbs the error of a division.


@dataclass(frozen=True, eq=False)
class PiecewiseLinear:
    """The function through the points (`knots`, `values`). The first and last segments are unbounded."""

    knots: np.ndarray  # At least two, strictly ascending.
    values: np.ndarray

    def __post_init__(self) -> None:
        if not 2 <= len(self.knots) == len(self.values) or not (np.diff(self.knots) > 0).all():
            raise ValueError("Expected two or more ascending knots, with one value for each.")

    @property
    def is_linear(self) -> bool:
        return len(self.knots) == 2

    @property
    def slopes(self) -> np.ndarray:
        """The slope of each segment."""
        return np.diff(self.values) / np.diff(self.knots)

    def __call__(self, points: np.ndarray | float) -> np.ndarray:
        segments = self._find_segments(points)
        return self.values[segments] + self.slopes[segments] * (points - self.knots[segments])

    def compute_derivative(self, points: np.ndarray | float) -> np.ndarray:
        """Return the slope at each of `points`."""
        return self.slopes[self._find_segments(points)]

    def invert(self) -> Self:
        """Return the inverse function. Raises ValueError unless `values` are strictly ascending."""
        return type(self)(self.values, self.knots)

    def _find_segments(self, points: np.ndarray | float) -> np.ndarray | int:
        return 0 if self.is_linear else np.searchsorted(self.knots[1:-1], points, "right")


IDENTITY = PiecewiseLinear(np.array([0.0, 1.0]), np.array([0.0, 1.0]))


def round_knots(function: PiecewiseLinear) -> PiecewiseLinear:
    """Return nearly the same function through knots that are short decimals. A second call changes nothing.

    An inner knot moves by at most 2.5% of its shorter segment. An end knot only fixes the slope of an
    unbounded segment, so it moves to a power of ten from its neighbor. A line is returned unchanged.
    """
    if function.is_linear:
        return function
    widths = np.diff(function.knots)
    widths[[0, -1]] = _round_down_to_power_of_ten(widths[[0, -1]])
    steps = _round_down_to_power_of_ten(np.minimum(widths[:-1], widths[1:]) / _MIN_STEPS_PER_SEGMENT)
    inner = function.knots[1:-1]
    # Rounding changes the widths, so a second call may find a step that is ten times as large.
    tenths = inner / steps * 10
    inner = np.where(abs(tenths - np.rint(tenths)) < _TOLERANCE, inner, np.rint(inner / steps) * steps)
    knots = np.array([inner[0] - widths[0], *inner, inner[-1] + widths[-1]])
    if np.array_equal(knots, function.knots) or not (np.diff(knots) > 0).all():
        return function
    values = function(knots)
    values[[0, -1]] = values[[1, -2]] + function.slopes[[0, -1]] * (knots[[0, -1]] - knots[[1, -2]])
    return PiecewiseLinear(knots, values)


def _round_down_to_power_of_ten(numbers: np.ndarray) -> np.ndarray:
    return 10.0 ** np.floor(np.log10(numbers) + _TOLERANCE)
