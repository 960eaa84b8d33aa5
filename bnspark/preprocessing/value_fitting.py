"""Fit the distribution of a numeric column from its sketch: resolution, point masses and uniform segments.

No stored number is a value that few rows hold. A point mass has at least MIN_VALUE_ROWS rows, the knots
between segments are rounded, and the outermost knots are derived from the mean of that many rows.
"""

import math
from bisect import bisect
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from bnspark.core.bin_values import compute_cell_boundaries, round_to_resolution
from bnspark.core.variables import MIN_VALUE_ROWS, ColumnEncoding
from bnspark.preprocessing.profiling.refinement import MAX_BUCKET_FRACTION
from bnspark.preprocessing.profiling.resolution import find_resolution
from bnspark.preprocessing.profiling.sketch import ColumnSketch

_MAX_QUANTILE_SEGMENTS = 64  # The tails and the empty intervals add further segments.
_MAX_TAIL_SEGMENTS = 12
_MAX_POINT_MASSES = 256
_MIN_POINT_FRACTION = 1e-4
_POINT_SEARCH_ROUNDS = 3  # A large point mass hides the smaller ones in its segment.
_MAX_EMPTY_INTERVALS = 32
_MIN_EXPECTED_ROWS = 20  # An interval without rows is modeled as empty if its neighbors predict this many.
_ROWS_PER_PROTECTED_ROW = 50  # In a small table, ordinary values have few rows too.


@dataclass(frozen=True)
class _Histogram:
    values: np.ndarray  # Ascending and finite: exact values, or the lower bounds of buckets.
    counts: np.ndarray
    exact_counts: np.ndarray  # The rows that are known to equal the value.
    resolution: float
    min_rows: int  # A value that fewer rows hold is rare.
    is_exact: bool

    def remove_points(self, is_point: np.ndarray) -> "_Histogram":
        """Return the histogram without the rows that equal the values that `is_point` selects."""
        removed = self.exact_counts * is_point
        reduced = replace(self, counts=self.counts - removed, exact_counts=self.exact_counts - removed)
        return reduced.select_values(reduced.counts > 0)

    def select_values(self, indices: np.ndarray | slice) -> "_Histogram":
        """Return the histogram of the values at `indices`."""
        values, counts, exact_counts = self.values[indices], self.counts[indices], self.exact_counts[indices]
        return replace(self, values=values, counts=counts, exact_counts=exact_counts)


def fit_value_distribution(column: ColumnEncoding, sketch: ColumnSketch) -> ColumnEncoding:
    """Return `column` with the distribution of the finite numbers in `sketch`. See core/bin_values.py."""
    histogram = _create_histogram(sketch)
    if not len(histogram.values):
        return column
    is_point = _find_point_masses(histogram)
    knots, weights = _fit_segments(histogram.remove_points(is_point))
    points = round_to_resolution(histogram.values[is_point], histogram.resolution)
    return replace(
        column,
        resolution=histogram.resolution,
        segment_knots=tuple(knots),
        segment_weights=tuple(weights),
        point_values=tuple(points.tolist()),
        point_weights=tuple(histogram.exact_counts[is_point].astype(float).tolist()),
    )


def _create_histogram(sketch: ColumnSketch) -> _Histogram:
    order = np.argsort(sketch.numbers)
    order = order[np.isfinite(sketch.numbers[order]) & (sketch.number_counts[order] > 0)]
    values, counts = sketch.numbers[order], sketch.number_counts[order]
    if sketch.is_exact:
        exact_counts, resolution = counts, find_resolution(values)
    else:
        # Extremes that are too large for the resolution give 0, whichever chunk held them.
        resolution = sketch.resolution and find_resolution(np.array([sketch.resolution, *sketch.extent]))
        if sketch.rounded_counts is None:  # Refinement has split every heavy bucket that had several values.
            exact_counts = counts * (counts > MAX_BUCKET_FRACTION * sketch.numeric_row_count)
        else:
            exact_counts = counts - sketch.rounded_counts[order]
    row_count = sketch.numeric_row_count + sketch.missing_count + sum((sketch.string_counts or {}).values())
    min_rows = min(max(row_count // _ROWS_PER_PROTECTED_ROW, 1), MIN_VALUE_ROWS)
    return _Histogram(values, counts, exact_counts, resolution, min_rows, sketch.is_exact)


def _get_segment_weight(histogram: _Histogram) -> float:
    row_count = int(histogram.counts.sum())
    return row_count / min(max(math.isqrt(row_count) // 2, 2), _MAX_QUANTILE_SEGMENTS)


def _find_point_masses(histogram: _Histogram) -> np.ndarray:
    """Select the frequent values that fill a segment, or whose count a uniform segment cannot explain."""
    values, counts, row_count = histogram.values, histogram.exact_counts, int(histogram.counts.sum())
    candidates = np.flatnonzero(counts >= max(histogram.min_rows, _MIN_POINT_FRACTION * row_count, 2))
    is_point = np.zeros(len(values), bool)
    is_point[candidates] = counts[candidates] >= _get_segment_weight(histogram)
    for _ in range(_POINT_SEARCH_ROUNDS):
        candidates = candidates[~is_point[candidates]]
        if not len(candidates):
            break
        remainder = histogram.remove_points(is_point)
        starts = np.append(0, _find_quantile_cuts(remainder))
        bounds = np.append(remainder.values[starts], remainder.values[-1] + histogram.resolution)
        segments = np.searchsorted(bounds[1:-1], values[candidates], "right")
        expected = np.full(len(candidates), 1e-9)
        if histogram.resolution:
            point_counts = np.diff(np.searchsorted(values[is_point], bounds))
            cell_counts = np.maximum(np.diff(bounds) / histogram.resolution - point_counts, 1)
            expected = (np.add.reduceat(remainder.counts, starts) / cell_counts)[segments]
        observed = counts[candidates]
        gains = observed * np.log(observed / expected) - observed + expected  # Poisson log-likelihood ratio.
        best = np.argsort(-gains, kind="stable")[: max(_MAX_POINT_MASSES - int(is_point.sum()), 0)]
        is_point[candidates[best[gains[best] > math.log(row_count)]]] = True
    if len((remainder := histogram.remove_points(is_point)).values) == 1:  # A segment needs two values.
        is_point |= (values == remainder.values[0]) & (counts >= histogram.min_rows)
    return is_point


def _find_quantile_cuts(histogram: _Histogram) -> np.ndarray:
    """Return the index of the first value of each later segment. In the tails, the weights halve."""
    cumulative = np.cumsum(histogram.counts)
    total, weight = cumulative[-1], _get_segment_weight(histogram)
    tail_ranks = weight / 2.0 ** np.arange(1, _MAX_TAIL_SEGMENTS + 1)
    tail_ranks = tail_ranks[tail_ranks >= histogram.min_rows]
    ranks = np.concatenate([tail_ranks, np.arange(weight, total - weight / 2, weight), total - tail_ranks])
    return _select_inner_cuts(histogram, np.unique(np.searchsorted(cumulative, ranks) + 1))


def _select_inner_cuts(histogram: _Histogram, cuts: np.ndarray) -> np.ndarray:
    """Return the `cuts` that have `min_rows` rows on both sides, or else the middle index."""
    cumulative = np.cumsum(histogram.counts)
    cuts = cuts[(cuts > 0) & (cuts < len(cumulative))]
    cuts = cuts[np.minimum(cumulative[cuts - 1], cumulative[-1] - cumulative[cuts - 1]) >= histogram.min_rows]
    return cuts if len(cuts) or len(cumulative) < 2 else np.array([len(cumulative) // 2])


def _find_clusters(histogram: _Histogram, cuts: np.ndarray) -> list[int]:
    """Return the ascending index bounds of the runs of values that empty intervals separate."""
    values, starts = histogram.values, np.append(0, cuts)
    widths = np.diff(np.append(values[starts], values[-1] + histogram.resolution))
    densities = np.add.reduceat(histogram.counts, starts) / np.where(widths > 0, widths, np.inf)
    densities = np.repeat(densities, np.diff(starts, append=len(values)))
    expected = (np.diff(values) - histogram.resolution) * np.maximum(densities[:-1], densities[1:])
    if not histogram.is_exact:  # The rows of a bucket lie between its lower bound and the next.
        expected -= 3 * histogram.counts[:-1]
    candidates = np.flatnonzero(expected > _MIN_EXPECTED_ROWS)
    bounds, cumulative = [0, len(values)], np.append(0, np.cumsum(histogram.counts))
    for bound in (
        candidates[np.argsort(-expected[candidates], kind="stable")[:_MAX_EMPTY_INTERVALS]] + 1
    ).tolist():
        position = bisect(bounds, bound)
        sides = np.array([bounds[position - 1], bound, bounds[position]])
        if np.diff(sides).min() > 1 and np.diff(cumulative[sides]).min() >= 2 * histogram.min_rows:
            bounds.insert(position, bound)
    return bounds


def _fit_segments(histogram: _Histogram) -> tuple[list[float], list[float]]:
    """Return the knots and the weights between them. An empty interval has the weight 0."""
    knots: list[float] = []
    weights: list[float] = []
    if len(histogram.values) < 2 or histogram.counts.sum() < histogram.min_rows:
        return knots, weights
    cuts = _find_quantile_cuts(histogram)
    for start, stop in pairwise(_find_clusters(histogram, cuts)):
        cluster = histogram.select_values(slice(start, stop))
        cluster_knots = _find_knots(cluster, _select_inner_cuts(cluster, cuts - start))
        if len(cluster_knots) > 1:
            segments = np.searchsorted(cluster_knots[1:-1], cluster.values, "right")
            weights += [0.0] * bool(knots)
            weights += np.bincount(segments, cluster.counts, len(cluster_knots) - 1).tolist()
            knots += cluster_knots.tolist()
    return knots, weights


def _find_knots(cluster: _Histogram, cuts: np.ndarray) -> np.ndarray:
    """Return the ascending bounds of the segments that `cuts` separate."""
    values, step = cluster.values, cluster.resolution
    inner = (values[cuts - 1] + values[cuts]) / 2 if cluster.is_exact else values[cuts]
    lower_tail = cluster.select_values(slice(cuts[0] - 1, None, -1))
    low = -_find_upper_end(replace(lower_tail, values=-lower_tail.values), -inner[0])
    high = _find_upper_end(cluster.select_values(slice(cuts[-1], None)), inner[-1])
    if high < low:
        return np.empty(0)
    spacings = np.diff([low, *inner, high])
    inner = _round_coarsely(inner, np.minimum(spacings[:-1], spacings[1:])).clip(low, high)
    knots = np.unique(compute_cell_boundaries(np.array([low, *inner, high + step]), step))
    if step:
        return round_to_resolution(knots, step / 2)
    indices = np.minimum(np.searchsorted(values, knots), len(values) - 1)
    row_counts = cluster.exact_counts[indices] * (values[indices] == knots)
    return knots[(row_counts == 0) | (row_counts >= cluster.min_rows)]


def _find_upper_end(tail: _Histogram, start: float) -> float:
    """Return the largest value of the segment that begins at `start` and holds the rows of `tail`.

    Unless the largest value is frequent, the end preserves the mean and is at most the second largest value.
    """
    if tail.exact_counts[-1] >= tail.min_rows and tail.is_exact:
        return float(tail.values[-1])
    limit = tail.values[-2] if len(tail.values) > 1 else start
    end = min(2 * np.average(tail.values, weights=tail.counts) - start, limit)
    rounded, step = float(_round_coarsely(np.array(end), np.array(end - start))), tail.resolution
    return float(round_to_resolution(math.floor(rounded / step + 1e-6) * step, step)) if step else rounded


def _round_coarsely(numbers: np.ndarray, spacings: np.ndarray) -> np.ndarray:
    """Round `numbers` down to the largest power of ten that is at most a tenth of `spacings`."""
    spacings = np.where(spacings > 0, spacings, np.abs(numbers) * 1e-9)
    exponents = np.floor(np.log10(np.maximum(spacings, 1e-290))) - 1
    multipliers, divisors = 10.0 ** np.maximum(-exponents, 0), 10.0 ** np.maximum(exponents, 0)
    return np.floor(numbers * multipliers / divisors + 1e-9) * divisors / multipliers
