"""The distribution of a numeric column's values within each of its bins.

`ColumnEncoding` stores one distribution for the whole column: point masses, and segments of uniform density.
It does not depend on the bin edges. `get_bin_values` conditions it on each bin.

A value v stands for the cell [v - w/2, v + w/2), where w is `cell_width`. The density of v is the probability
of that cell divided by w. Continuous CPDs use the same scale, so that log-likelihoods are comparable on
rounded and zero-inflated columns.
"""

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from bnspark.core.variables import ColumnEncoding

_INTEGER_TYPE_NAME = re.compile(r"u?int\d+")
_RELATIVE_CELL_WIDTH = 1e-6  # Of the median segment, in a column that has no resolution.
_UNBOUNDED = (-np.inf, np.inf)
_GRID_TOLERANCE = 1e-6  # In steps of the resolution. It absorbs the error of a division.


@dataclass(frozen=True, eq=False)
class BinValues:
    """A piecewise uniform distribution in each bin, whose draws are rounded to `resolution`.

    The intervals are ascending and disjoint, and every bin has at least one. A point mass is an interval of
    one cell. The arguments of each method broadcast against each other.
    """

    edges: np.ndarray  # [bin - 1]
    resolution: float  # The values are multiples of it. It is 0 if they are not rounded.
    cell_width: float  # The resolution, or a negligible width if there is none.
    lows: np.ndarray  # [interval]
    highs: np.ndarray  # [interval]: equal to `lows` for a point mass in a column that has no resolution.
    interval_bins: np.ndarray  # [interval]
    probabilities: np.ndarray  # [interval]: P(interval | bin).
    bin_weights: np.ndarray  # [bin]: the approximate number of training rows.
    stored_range: tuple[float, float]  # Inside the observed range, or unbounded if that is unknown.

    @property
    def minimum(self) -> float:
        """The smallest value that is drawn. It is inside the observed range, if that is known."""
        return float(round_to_resolution(self.lows[0] + self.resolution / 2, self.resolution))

    @property
    def maximum(self) -> float:
        """The largest value that is drawn. It is inside the observed range, if that is known."""
        return float(round_to_resolution(self.highs[-1] - self.resolution / 2, self.resolution))

    @cached_property
    def boundaries(self) -> np.ndarray:
        """[bin - 1]: the edges before rounding. For integers, the edge 40 has the boundary 39.5."""
        return compute_cell_boundaries(self.edges, self.resolution)

    @cached_property
    def means(self) -> np.ndarray:
        """[bin]"""
        return np.bincount(self.interval_bins, self.probabilities * (self.lows + self.highs) / 2)

    @cached_property
    def variances(self) -> np.ndarray:
        """[bin]"""
        offsets = (self.lows + self.highs) / 2 - self.means[self.interval_bins]
        interval_variances = np.maximum((self.highs - self.lows) ** 2 - self.resolution**2, 0) / 12
        return np.bincount(self.interval_bins, self.probabilities * (interval_variances + offsets**2))

    @cached_property
    def _start_levels(self) -> np.ndarray:
        """[interval]: the interval's bin plus the probability of the earlier intervals of that bin."""
        levels = np.cumsum(self.probabilities) - self.probabilities
        return self.interval_bins + (levels - levels[np.searchsorted(self.interval_bins, self.interval_bins)])

    def find_bins(self, values: ArrayLike) -> np.ndarray:
        """Return the bin of each value."""
        return np.searchsorted(self.edges, np.asarray(values), "right")

    def round_values(self, values: ArrayLike) -> np.ndarray:
        """Return `values` rounded to the resolution and clipped to `stored_range`. NaN stays NaN."""
        return round_to_resolution(np.clip(values, *self.stored_range), self.resolution)

    def compute_cdf(self, bins: ArrayLike, values: ArrayLike, inclusive: bool = True) -> np.ndarray:
        """Return P(X <= value | bin), or P(X < value | bin) unless `inclusive`, for any real `values`."""
        points = np.asarray(values, float)
        if step := self.resolution:
            if inclusive:
                points = (np.floor(points / step + _GRID_TOLERANCE) + 0.5) * step
            else:
                points = compute_cell_boundaries(points, step)
        intervals = np.searchsorted(self.lows, points, "right" if inclusive else "left") - 1
        is_below, intervals = intervals < 0, np.maximum(intervals, 0)
        widths = (self.highs - self.lows)[intervals]
        fractions = np.divide(points - self.lows[intervals], widths, np.ones(points.shape), where=widths > 0)
        levels = self._start_levels[intervals] + self.probabilities[intervals] * np.clip(fractions, 0, 1)
        return np.clip(np.where(is_below, 0, levels) - np.asarray(bins), 0, 1)

    def compute_quantiles(self, bins: ArrayLike, levels: ArrayLike) -> np.ndarray:
        """Return the value at each of `levels` in [0, 1] within `bins`. Uniform levels give a sample."""
        bins = np.asarray(bins)
        positions = bins + np.clip(levels, 0, 1 - 1e-12)
        intervals = np.searchsorted(self._start_levels, positions, "right") - 1
        fractions = np.clip((positions - self._start_levels[intervals]) / self.probabilities[intervals], 0, 1)
        lows, highs, margin = self.lows[intervals], self.highs[intervals], self.resolution / 2
        values = np.clip(lows + fractions * (highs - lows), lows + margin, highs - margin)
        if self.resolution:
            return round_to_resolution(values, self.resolution)
        return np.minimum(values, np.nextafter(np.append(self.edges, np.inf), -np.inf)[bins])

    def compute_log_densities(self, values: ArrayLike) -> np.ndarray:
        """Return the log-density of each value given its bin. It is finite, except that NaN stays NaN.

        The weight of one row in each bin is spread over the whole bin, for values that training did not have.
        """
        points = np.clip(np.asarray(values, float), -1e300, 1e300)
        bins = self.find_bins(points)
        widths = self.highs - self.lows
        densities = self.probabilities / np.where(widths > 0, widths, self.cell_width)
        # A point mass of zero width precedes the interval that starts at its value, so `highs` finds it.
        intervals = np.minimum(np.searchsorted(self.highs, points), len(widths) - 1)
        following = np.minimum(intervals + 1, len(widths) - 1)
        intervals = np.where(
            self.lows[following] == points, np.where(widths[intervals], following, intervals), intervals
        )
        is_inside = (self.lows[intervals] <= points) & (points <= self.highs[intervals])
        is_inside &= self.interval_bins[intervals] == bins
        weights = self.bin_weights[bins]
        with np.errstate(divide="ignore", invalid="ignore"):
            observed = np.log(weights * densities[intervals] * is_inside)
            mixture = np.logaddexp(observed, self._compute_background(bins, points)) - np.log1p(weights)
        return np.where(np.isnan(points), np.nan, mixture)

    def _compute_background(self, bins: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return a log-density that is uniform in a bounded bin, and s / (s + distance)² in the others."""
        bounds = np.array([self.lows[0], *self.boundaries, self.highs[-1]])
        scales = np.maximum(np.diff(bounds), self.cell_width)[bins]
        distances = np.maximum(np.maximum(bounds[1] - points, points - bounds[-2]), 0)
        return np.log(scales) - 2 * np.log(scales + distances)


def round_to_resolution(values: ArrayLike, resolution: float) -> np.ndarray:
    """Return the nearest multiples of `resolution`, as their shortest decimals. A resolution of 0 is none."""
    numbers = np.asarray(values, float)
    if not resolution:
        return numbers
    scale = 10.0 ** max(-int(Decimal(repr(float(resolution))).as_tuple().exponent), 0)
    return np.rint(numbers / resolution) * round(resolution * scale) / scale + 0.0


def compute_cell_boundaries(edges: np.ndarray, resolution: float) -> np.ndarray:
    """Return the lower boundary of the cell of the first multiple of `resolution` at or above each edge."""
    return (np.ceil(edges / resolution - _GRID_TOLERANCE) - 0.5) * resolution if resolution else edges


@lru_cache(maxsize=4096)
def get_bin_values(column: ColumnEncoding) -> BinValues:
    """Return the distribution within each bin of `column`, which must have edges or a distribution.

    Without a stored distribution, each bin is uniform and an unbounded bin is as wide as its neighbor.
    """
    edges = np.array(column.edges, float)
    is_fitted = bool(column.segment_weights or column.point_weights)
    resolution = column.resolution if is_fitted else _infer_resolution(column)
    if (np.diff(compute_cell_boundaries(edges, resolution)) == 0).any():  # A bin contains no multiple.
        resolution = 0.0
    boundaries = compute_cell_boundaries(edges, resolution)
    if is_fitted:
        lows, highs, weights = _split_into_intervals(column, boundaries, resolution)
    else:
        knots = _estimate_knots(column, boundaries, resolution)
        lows, highs, weights = knots[:-1], knots[1:], np.ones(len(knots) - 1)
    stored_range = (lows.min() + resolution / 2, highs.max() - resolution / 2) if is_fitted else _UNBOUNDED
    widths = (highs - lows)[highs > lows]
    cell_width = resolution or _RELATIVE_CELL_WIDTH * float(np.median(widths) if len(widths) else 1)

    # A bin without weight gets its whole interval, or one cell next to its edge if it is unbounded.
    bounds = np.array([*boundaries[:1] - cell_width, *boundaries, *boundaries[-1:] + resolution])
    bins = np.searchsorted(boundaries, lows + resolution / 2, "right")
    empty_bins = np.setdiff1d(np.arange(len(edges) + 1), bins)
    lows, highs = np.append(lows, bounds[empty_bins]), np.append(highs, bounds[empty_bins + 1])
    bins, weights = np.append(bins, empty_bins), np.append(weights, np.ones(len(empty_bins)))
    order = np.lexsort((highs, lows, bins))
    bin_weights = np.bincount(bins, weights)
    probabilities = (weights / bin_weights[bins])[order]
    intervals = lows[order], highs[order], bins[order], probabilities
    return BinValues(edges, resolution, cell_width, *intervals, bin_weights, stored_range)


def _split_into_intervals(
    column: ColumnEncoding, boundaries: np.ndarray, resolution: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the low, the high and the weight of each interval. A segment omits the cells of point masses."""
    points, knots = np.array(column.point_values, float), np.array(column.segment_knots, float)
    point_lows, point_highs = points - resolution / 2, points + resolution / 2
    cuts = np.concatenate([knots, boundaries, point_lows, point_highs])
    cuts = np.unique((np.rint(cuts / resolution - 0.5) + 0.5) * resolution if resolution else cuts)
    lows, highs = cuts[:-1], cuts[1:]
    segments = np.searchsorted(knots, lows + resolution / 2, "right") - 1
    is_selected = (segments >= 0) & (segments < len(knots) - 1)
    if resolution:
        is_selected &= ~np.isin(np.rint(lows / resolution + 0.5), np.rint(points / resolution))
    lows, highs, segments = lows[is_selected], highs[is_selected], segments[is_selected]
    fractions = (highs - lows) / np.bincount(segments, highs - lows)[segments]
    weights = np.append(np.array(column.segment_weights, float)[segments] * fractions, column.point_weights)
    is_positive = weights > 0
    lows, highs = np.append(lows, point_lows), np.append(highs, point_highs)
    return lows[is_positive], highs[is_positive], weights[is_positive]


def _infer_resolution(column: ColumnEncoding) -> float:
    numbers = np.array([*column.edges, *column.bin_quantiles])
    is_integer_text = column.source_type == "string" and (numbers == np.floor(numbers)).all()
    is_integer_text &= not column.is_continuous  # A Gaussian network's edges can be integers by chance.
    return 1.0 if is_integer_text or _INTEGER_TYPE_NAME.fullmatch(column.source_type) else 0.0


def _estimate_knots(column: ColumnEncoding, boundaries: np.ndarray, resolution: float) -> np.ndarray:
    """Return `boundaries` between the estimated ends of the range. Positive edges imply no negative value."""
    edges = column.edges
    if column.bin_quantiles:
        minimum, maximum = column.bin_quantiles[0], column.bin_quantiles[-1]
    else:
        widths = np.diff(edges) if len(edges) > 1 else [abs(edges[0]) or 1.0]
        minimum = max(edges[0] - widths[0], 0 if edges[0] > 0 else -np.inf)
        maximum = edges[-1] + widths[-1] - resolution
    low, high = compute_cell_boundaries(np.array([minimum, maximum + resolution]), resolution)
    return np.array(
        [min(low, boundaries[0] - resolution), *boundaries, max(high, boundaries[-1] + resolution)]
    )
