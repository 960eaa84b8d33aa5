"""The regression of a numeric variable for each joint state of its discrete parents, from their moments."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnspark.learning.continuous.linear_scores import RIDGE
from bnspark.learning.continuous.regression import solve_normal_equations
from bnspark.statistics.moments import Moments

_MIN_ROWS_PER_PARAMETER = 10  # For a group to get parameters of its own, unless that is forced.


class ConditionalRegression(NamedTuple):
    """Feature 0 on the others. The features are relative to the centers of their moments."""

    intercepts: np.ndarray  # [group]
    slopes: np.ndarray  # [group, feature], or [1, feature] if the groups share them
    variances: np.ndarray  # [group], unbiased
    parameter_count: int
    log_likelihood: float


def fit_conditional_regression(
    moments: Moments, shape: Sequence[int], bits_per_parameter: float | None
) -> ConditionalRegression:
    """Return the regression for the groups of `moments`, which are the cells of an array of `shape`.

    With a penalty, the groups have their own slopes or variances only if that shortens the description. With
    None they always do, if they have enough rows. The other groups follow a model of main effects.
    """
    variances = moments.merge_groups().covariances[0].diagonal()
    scales = np.sqrt(np.where(variances > 0, variances, 1))
    scaled = moments._replace(
        means=moments.means / scales, covariances=moments.covariances / np.outer(scales, scales)
    )
    counts, width = scaled.counts, len(scales)
    is_large = counts > width * (1 if bits_per_parameter is None else _MIN_ROWS_PER_PARAMETER)
    shared = _fit_main_effects(scaled, shape)
    slopes = solve_normal_equations(scaled.covariances[:, 1:, 1:], scaled.covariances[:, 1:, :1])[..., 0]
    intercepts = scaled.means[:, 0] - (slopes * scaled.means[:, 1:]).sum(axis=1)
    separate = (
        np.where(is_large, intercepts, shared[0]),
        np.where(is_large[:, None], slopes, shared[1]),
        width * int(is_large.sum()) + shared[2] * bool(counts[~is_large].any()),
    )
    candidates = [_fit_variances(scaled, *separate, is_large)]
    if bits_per_parameter is not None:
        pooled = np.zeros_like(is_large)
        candidates += [_fit_variances(scaled, *shared, groups) for groups in (pooled, is_large)]
        candidates.append(_fit_variances(scaled, *separate, pooled))
    cost_per_parameter = (bits_per_parameter or 0) * math.log(2)
    best = min(candidates, key=lambda fit: cost_per_parameter * fit.parameter_count - fit.log_likelihood)
    return ConditionalRegression(
        best.intercepts * scales[0],
        best.slopes * scales[0] / scales[1:],
        best.variances * scales[0] ** 2,
        best.parameter_count,
        best.log_likelihood - counts.sum() * math.log(scales[0]),
    )


def _fit_main_effects(moments: Moments, shape: Sequence[int]) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the intercepts, the shared slopes and the parameter count of an additive model."""
    width, shares = moments.means.shape[1], moments.counts / max(moments.counts.sum(), 1)
    states = np.indices(shape).reshape(len(shape), len(shares))
    indicators = [
        axis_states[:, None] == np.arange(size) for axis_states, size in zip(states, shape, strict=True)
    ]
    means = np.hstack([moments.means, *indicators])
    overall = shares @ means
    covariance = (shares * (means - overall).T) @ (means - overall)
    covariance[:width, :width] += np.tensordot(shares, moments.covariances, 1)
    coefficients = solve_normal_equations(covariance[1:, 1:], covariance[1:, :1])[:, 0]
    intercepts = overall[0] - overall[1:] @ coefficients + means[:, width:] @ coefficients[width - 1 :]
    return intercepts, coefficients[None, : width - 1], width + sum(shape) - len(shape)


def _fit_variances(
    moments: Moments,
    intercepts: np.ndarray,
    slopes: np.ndarray,
    parameter_count: int,
    is_separate: np.ndarray,
) -> ConditionalRegression:
    """The groups in `is_separate` get a variance each, and the others get the pooled one."""
    counts, width = moments.counts, moments.means.shape[1]
    weights = np.column_stack([np.ones(len(counts)), -np.broadcast_to(slopes, (len(counts), width - 1))])
    biases = (weights * moments.means).sum(axis=1) - intercepts
    squares = counts * (np.einsum("gi,gij,gj->g", weights, moments.covariances, weights).clip(0) + biases**2)
    pooled = squares.sum() / (counts.sum() - parameter_count) if counts.sum() > parameter_count else 1.0
    variances = np.maximum(np.where(is_separate, squares / np.maximum(counts - width, 1), pooled), RIDGE)
    log_likelihood = -float((counts * np.log(2 * np.pi * variances) + squares / variances).sum()) / 2
    parameter_count += int(is_separate.sum()) + bool(counts[~is_separate].any())
    return ConditionalRegression(intercepts, slopes, variances, parameter_count, log_likelihood)
