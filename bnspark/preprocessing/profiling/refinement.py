"""More digits for the histogram buckets that hold too much of a column's weight.

The first scan keeps one number of significant digits for each column. A dense cluster can then fall into
one bucket, which no bin edge can split. A further scan rounds the numbers outside such buckets as before,
and allocates additional buckets to the numbers inside. Each level depends only on the merged histogram of
the level before, so the result does not depend on the partitioning.
"""

from dataclasses import dataclass

import numpy as np

from bnspark.preprocessing.profiling.histogram import MAX_BUCKETS, round_down
from bnspark.preprocessing.profiling.sketch import ColumnSketch

MAX_BUCKET_FRACTION, _MAX_COARSE_BUCKET_FRACTION = 0.01, 0.1
MAX_REFINEMENTS = 8  # At most 100 buckets are heavy, so each level adds at least two of the 17 digits.
_MIN_MAGNITUDE = 1e-290  # Smaller magnitudes share a bucket at any number of digits.


@dataclass(frozen=True)
class Refinement:
    """The heavy buckets of a histogram with `digits` significant digits, by their lower bounds."""

    digits: int
    lower_bounds: tuple[float, ...]


def find_refinement(sketch: ColumnSketch) -> Refinement | None:
    """Return the buckets to split, or None. Rows exactly at a bucket's lower bound need no more digits."""
    if sketch.rounded_counts is None:
        return None
    point_masses = sketch.number_counts - sketch.rounded_counts
    spread_weight = (
        sketch.numeric_row_count
        - point_masses[point_masses > MAX_BUCKET_FRACTION * sketch.numeric_row_count].sum()
    )
    fraction = MAX_BUCKET_FRACTION if sketch.max_buckets == MAX_BUCKETS else _MAX_COARSE_BUCKET_FRACTION
    lower_bounds = np.sort(sketch.numbers[sketch.rounded_counts > fraction * spread_weight])
    lower_bounds = lower_bounds[np.abs(lower_bounds) > _MIN_MAGNITUDE]
    return Refinement(sketch.digits, tuple(lower_bounds.tolist())) if len(lower_bounds) else None


def round_outside_heavy_buckets(numbers: np.ndarray, refinements: tuple[Refinement, ...]) -> np.ndarray:
    """Round each number down at the first level where its bucket is not heavy. Keep the others exact."""
    result, remaining = numbers.copy(), np.arange(len(numbers))
    for refinement in refinements:
        rounded = round_down(numbers[remaining], refinement.digits)
        is_heavy = np.isin(rounded, refinement.lower_bounds)
        result[remaining[~is_heavy]] = rounded[~is_heavy]
        remaining = remaining[is_heavy]
    return result
