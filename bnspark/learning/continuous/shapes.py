"""The shape of a sample of numbers: how far it is from normal, and the monotone map that makes it normal."""

import math
from functools import lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from bnspark.core.cpds.piecewise_linear import PiecewiseLinear

_SHAPE_PARAMETERS = 8
_MIN_TAIL_ROWS = 10
_MIN_SEGMENT_ROWS = 4


def compute_negentropy(values: np.ndarray, effective_count: float) -> float:
    """Return the nats per row that the shape of `values` saves over a normal one, net of its cost.

    It is 0 unless the difference is significant. With x = Q(z) for a standard normal z, the entropy of x is
    that of z plus the mean of log Q'(z). Q is interpolated between sample quantiles.
    """
    ranks, normals = _get_knot_ranks(len(values), int(effective_count), 0.15)
    if len(ranks) < 3 or not (deviation := float(values.std(dtype=np.float64))):
        return 0.0
    widths = np.maximum(np.diff(np.sort(values)[ranks].astype(float)), 1e-12 * deviation)
    shares = np.diff([0, *ranks[1:-1], len(values)]) / len(values)
    log_slope = shares @ np.log(widths / np.diff(normals))
    cost = (len(widths) + _SHAPE_PARAMETERS * math.log(effective_count)) / (2 * effective_count)
    return max(math.log(deviation) - log_slope - cost, 0.0)


def fit_normalizing_map(values: np.ndarray, effective_count: float) -> PiecewiseLinear | None:
    """Return the ascending map under which `values` are standard normal, or None if they are too few."""
    ranks, normals = _get_knot_ranks(len(values), int(effective_count), 0.3)
    knots, indices = np.unique(np.sort(values)[ranks].astype(float), return_inverse=True)
    if len(knots) < 3:
        return None
    return PiecewiseLinear(knots, np.bincount(indices, normals) / np.bincount(indices))


@lru_cache(maxsize=16)
def get_normal_scores(row_count: int) -> np.ndarray:
    """Return the standard normal quantile at each rank."""
    return ndtri((np.arange(row_count) + 0.5) / row_count)


@lru_cache(maxsize=64)
def _get_knot_ranks(row_count: int, effective_count: int, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Return ranks whose normal scores are about `step` apart, and those scores."""
    if effective_count < 4 * _MIN_TAIL_ROWS:
        return np.empty(0, np.int64), np.empty(0)
    limit, spacing = -ndtri(_MIN_TAIL_ROWS / effective_count), _MIN_SEGMENT_ROWS * row_count / effective_count
    candidates = (ndtr(np.linspace(-limit, limit, int(2 * limit / step) + 1)) * row_count).astype(np.int64)
    ranks = [candidates[0]]
    for rank in candidates:
        if rank - ranks[-1] >= spacing:
            ranks.append(rank)
    return np.array(ranks), get_normal_scores(row_count)[ranks]
