"""Maximum likelihood for an intensity that is a non-negative combination of columns.

Each column is divided by its exposure, so its coefficient is the number of events that it explains:

    log-likelihood = sum(weights * log(counts @ columns)) - sum(counts)
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

_PRIOR_EVENTS = 0.5  # Added to column 0, the constant, so that no event is impossible.
_TOLERANCE = 1e-3  # In nats.
_EM_ITERATIONS = 2
_MAX_NEWTON_ITERATIONS = 30
_RIDGE = 1e-9
_STEP_SIZES = 0.25 ** np.arange(8)


class IntensityFit(NamedTuple):
    counts: np.ndarray
    intensities: np.ndarray
    log_likelihood: float


def fit_intensity(columns: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> IntensityFit:
    """Maximize the log-likelihood of `columns` [term, event] by projected Newton steps from `counts`."""

    def evaluate_counts(counts: np.ndarray) -> IntensityFit:
        counts[0] = max(counts[0], _PRIOR_EVENTS)
        intensities = counts @ columns
        log_likelihood = weights @ np.log(intensities) - counts.sum() + _PRIOR_EVENTS * np.log(counts[0])
        return IntensityFit(counts, intensities, float(log_likelihood))

    for _ in range(_EM_ITERATIONS):  # Newton's method is slow from an intensity that is far too low.
        counts = counts * (columns @ (weights / (counts @ columns)))
        counts[0] += _PRIOR_EVENTS
    fit, root_weights = evaluate_counts(counts), np.sqrt(weights)
    for _ in range(_MAX_NEWTON_ITERATIONS):
        scaled = columns * (root_weights / fit.intensities)
        gradient, hessian = scaled @ root_weights - 1, scaled @ scaled.T
        gradient[0] += _PRIOR_EVENTS / fit.counts[0]
        hessian[0, 0] += _PRIOR_EVENTS / fit.counts[0] ** 2
        step = _solve_quadratic_model(fit.counts, gradient, hessian) - fit.counts
        if gradient @ step < _TOLERANCE:
            break
        trials = (evaluate_counts(fit.counts + size * step) for size in _STEP_SIZES)
        improved = next((trial for trial in trials if trial.log_likelihood > fit.log_likelihood), None)
        if improved is None:
            break
        fit = improved
    return fit


def _solve_quadratic_model(counts: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    """Return the non-negative maximum of the second-order expansion at `counts`."""
    scales = np.sqrt(np.diag(hessian)) + _RIDGE
    factor = np.linalg.cholesky(hessian / np.outer(scales, scales) + _RIDGE * np.eye(len(counts)))
    offsets = solve_triangular(factor, gradient / scales, lower=True, check_finite=False)
    solution, _ = nnls(factor.T, factor.T @ (counts * scales) + offsets, maxiter=100 * len(counts))
    return np.asarray(solution / scales)


def fit_added_column(ratios: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the best count of a new column, and its gain in nats, with the other counts fixed.

    `ratios` is the column over the current intensity.
    """
    count = 0.0
    for _ in range(_MAX_NEWTON_ITERATIONS):
        # Newton's method on 1 / slope = 1, which is concave in `count`, and linear for equal ratios.
        shares = ratios / (1 + count * ratios)
        slope = weights @ shares
        if slope < 1 + _TOLERANCE:
            break
        count += slope * (slope - 1) / (weights @ shares**2)
    return count, float(weights @ np.log1p(count * ratios) - count)


def estimate_design_effect(shares: np.ndarray, weights: np.ndarray) -> float:
    """Return the factor by which `weights` inflate the chance gains of a term that has these `shares`."""
    information = weights * shares**2
    return max(float(weights @ information / information.sum()), 1.0) if information.any() else 1.0
