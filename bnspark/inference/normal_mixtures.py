"""Mixtures of multivariate normal distributions: conditioning on values and on ranges, and summaries."""

from collections.abc import Sequence
from math import ceil, log, pi
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri, roots_legendre

from bnspark.core.cpds.base import compute_log
from bnspark.inference.base import NoClosedFormError
from bnspark.inference.elimination_order import MemoryLimitError
from bnspark.inference.evidence import UNBOUNDED, Interval
from bnspark.inference.summaries import QUANTILE_LEVELS

_MAX_COMPONENTS = 1 << 16
_MAX_NODES = 4096
_MIN_NODES = 24
_NODES_PER_SCALE = 1.6  # For a quadrature error below 1e-9.
_TAIL_CUTOFF = 7.0  # In deviations.
_MIN_WIDTH = 1e-3  # In deviations.
_MAX_DISTANCE = 100.0  # In deviations.
_BISECTIONS = 48
_LOG_NEGLIGIBLE_WEIGHT = -32.0


class NormalMixture(NamedTuple):
    """The components of one discrete configuration share their covariance matrix."""

    log_weights: np.ndarray  # [configuration, component], not normalized
    means: np.ndarray  # [configuration, component, variable]
    covariances: np.ndarray  # [configuration, variable, variable]

    def select_variables(self, indices: Sequence[int]) -> "NormalMixture":
        covariances = self.covariances[:, indices][:, :, indices]
        return NormalMixture(self.log_weights, self.means[..., indices], covariances)


def solve_linear_gaussian(design: np.ndarray, responses: np.ndarray) -> NormalMixture:
    """Return the posterior of x, if each element of `design` x - `responses` is standard normal noise.

    `design` is [configuration, equation, variable], and `responses` is [configuration, equation, row]. Each
    row becomes a component, whose log-weight is the log-density of its responses with x integrated out. The
    QR decomposition stays accurate where variables are nearly collinear.
    """
    basis, triangle = np.linalg.qr(design)
    root, projections = np.linalg.inv(triangle), basis.mT @ responses
    with np.errstate(over="ignore"):  # The log-weight is then -inf.
        squared_residuals = ((responses - basis @ projections) ** 2).sum(axis=1)
    log_determinants = np.log(np.abs(triangle.diagonal(axis1=1, axis2=2))).sum(axis=1, keepdims=True)
    constant = (design.shape[1] - design.shape[2]) * log(2 * pi)
    log_weights = -(squared_residuals + constant) / 2 - log_determinants
    return NormalMixture(log_weights, (root @ projections).mT, root @ root.mT)


def integrate_first_variable(mixture: NormalMixture, interval: Interval) -> NormalMixture:
    """Return the mixture of the other variables, given that the first is in `interval`.

    Each component is replaced by one for each node of a Gauss-Legendre rule, which is as fine as the
    correlations require. Raises MemoryLimitError if that gives too many.
    """
    log_weights, means, covariances = mixture
    deviations = np.sqrt(covariances[:, :1, 0])
    lower, upper = _standardize_interval(interval, means[..., 0], deviations)
    if means.shape[-1] == 1:
        return NormalMixture(
            log_weights + _compute_log_mass(lower, upper), means[..., 1:], covariances[:, 1:, 1:]
        )
    reach = np.hypot(np.clip(0, lower, upper), _TAIL_CUTOFF)
    lower, upper = np.maximum(lower, -reach), np.minimum(upper, reach)
    gains = covariances[:, 1:, 0] / deviations
    covariances = covariances[:, 1:, 1:] - gains[:, :, None] * gains[:, None, :]
    remaining = np.maximum(covariances.diagonal(axis1=1, axis2=2), 1e-12 * gains**2)
    sharpness = np.sqrt(1 + (gains**2 / remaining).max())
    node_count = _MIN_NODES + ceil(_NODES_PER_SCALE * sharpness * (upper - lower).max())
    if node_count > _MAX_NODES or node_count * log_weights.size > _MAX_COMPONENTS:
        raise MemoryLimitError("The ranges in the evidence need too many quadrature nodes.")
    nodes, node_weights = roots_legendre(node_count)
    half_widths = (upper - lower)[..., None] / 2
    points = lower[..., None] + half_widths * (nodes + 1)
    log_weights = log_weights[..., None] + compute_log(half_widths * node_weights) + _compute_log_pdf(points)
    means = means[:, :, None, 1:] + points[..., None] * gains[:, None, None, :]
    count = len(means)
    return NormalMixture(
        log_weights.reshape(count, -1), means.reshape(count, -1, gains.shape[1]), covariances
    )


def summarize_mixture(
    mixture: NormalMixture, interval: Interval, boundaries: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the bin probabilities and the summary of a univariate mixture, truncated to `interval`."""
    means = mixture.means[..., 0]
    deviations = np.broadcast_to(np.sqrt(mixture.covariances[:, 0]), means.shape)
    lower, upper = _standardize_interval(interval, means, deviations)
    log_masses = _compute_log_mass(lower, upper)
    log_weights = mixture.log_weights + log_masses - logsumexp(mixture.log_weights + log_masses)
    is_significant = log_weights > _LOG_NEGLIGIBLE_WEIGHT
    weights, means, deviations = (
        np.exp(log_weights[is_significant]),
        means[is_significant],
        deviations[is_significant],
    )
    weights /= weights.sum()
    ends, log_masses = np.array([lower[is_significant], upper[is_significant]]), log_masses[is_significant]

    def compute_probabilities(starts: np.ndarray | float, stops: np.ndarray) -> np.ndarray:
        bounds = ((np.clip(end, *interval)[..., None] - means) / deviations for end in (starts, stops))
        return np.exp(_compute_log_mass(*bounds) - log_masses) @ weights

    ratios = np.exp(_compute_log_pdf(ends) - log_masses)
    shifts, products = ratios[0] - ratios[1], np.where(np.isfinite(ends), ends, 0) * ratios
    centers, variances = (
        means + deviations * shifts,
        deviations**2 * (1 + products[0] - products[1] - shifts**2),
    )
    mean = centers[0] + weights @ (centers - centers[0])
    deviation = np.sqrt(weights @ (variances.clip(0) + (centers - mean) ** 2))
    if len(weights) == 1 and interval == UNBOUNDED:
        quantiles = mean + deviation * ndtri(QUANTILE_LEVELS)
    else:  # By Cantelli's inequality, every level lies within ten deviations of the mean.
        quantiles = np.full(len(QUANTILE_LEVELS), mean)
        for step in 5 * deviation / 2.0 ** np.arange(_BISECTIONS):
            quantiles += np.where(compute_probabilities(-np.inf, quantiles) < QUANTILE_LEVELS, step, -step)
    histogram = compute_probabilities(np.append(-np.inf, boundaries), np.append(boundaries, np.inf))
    return histogram / histogram.sum(), np.array([mean, deviation, *quantiles])


def _standardize_interval(interval: Interval, means: np.ndarray, deviations: np.ndarray) -> list[np.ndarray]:
    """Return the ends in deviations. Raises NoClosedFormError if rounding would dominate their moments."""
    lower, upper = ((end - means) / deviations for end in interval)
    if (upper - lower).max() < _MIN_WIDTH or np.abs(np.clip(0, lower, upper)).min() > _MAX_DISTANCE:
        raise NoClosedFormError("A range is too narrow or too improbable.")
    return [lower, upper]


def _compute_log_pdf(points: np.ndarray) -> np.ndarray:
    return -(points**2 + log(2 * pi)) / 2


def _compute_log_mass(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return log(Φ(upper) - Φ(lower)). The upper tail is mirrored, since Φ rounds to 1 there."""
    log_lower, log_upper = log_ndtr(np.minimum(lower, -upper)), log_ndtr(np.minimum(upper, -lower))
    with np.errstate(invalid="ignore"):
        return np.where(lower < upper, log_upper + compute_log(-np.expm1(log_lower - log_upper)), -np.inf)
