"""The weighted mixture of a target's posteriors over a component's configurations, and its errors."""

import math
from typing import NamedTuple

import numpy as np

from bnspark.inference.row_values import compute_normal_mass, compute_normal_quantile
from bnspark.jit import compile_inlined, compile_subroutine

# The lines of `sums`: Σ w x, Σ w² x and Σ w² x² for each statistic x, where w is the weight over the largest.
_WEIGHTED, _SQUARE_WEIGHTED, _SQUARES = range(3)
# The statistics after the states' probabilities, from the end. The moments are about the target's center.
MEAN, SECOND_MOMENT, _ONE = -3, -2, -1
# Columns of `parts`, which are uniform (low, high) or normal (mean, deviation).
_FIRST, _SECOND, _SHARE, _LOG_WEIGHT = range(4)
_MAX_PARTS = 1 << 19
_BISECTIONS = 64


class Mixture(NamedTuple):
    """The scratch arrays of one thread."""

    statistics: np.ndarray  # Of the current configuration.
    sums: np.ndarray
    parts: np.ndarray  # The distribution of a continuous target.


def allocate_mixture(cardinality: int, is_numeric: bool) -> Mixture:
    return Mixture(
        np.ones(cardinality + 3), np.zeros((3, cardinality + 3)), np.empty((_MAX_PARTS * is_numeric, 4))
    )


@compile_inlined
def add_configuration(mixture: Mixture, has_target: bool, log_weight: float, maximum: float) -> float:
    """Add `statistics` to the sums, given the `maximum` earlier log-weight. Return the new maximum."""
    sums, statistics = mixture.sums, mixture.statistics
    first = 0 if has_target else len(statistics) - 1
    if log_weight > maximum:
        scale = math.exp(maximum - log_weight)
        for index in range(first, len(statistics)):
            sums[_WEIGHTED, index] *= scale
            sums[_SQUARE_WEIGHTED, index] *= scale * scale
            sums[_SQUARES, index] *= scale * scale
        maximum = log_weight
    weight = math.exp(log_weight - maximum)
    for index in range(first, len(statistics)):
        term = weight * statistics[index]
        sums[_WEIGHTED, index] += term
        sums[_SQUARE_WEIGHTED, index] += weight * term
        sums[_SQUARES, index] += term * term
    return maximum


@compile_inlined
def clear_sums(mixture: Mixture, has_target: bool) -> None:
    for index in range(0 if has_target else len(mixture.statistics) - 1, len(mixture.statistics)):
        for line in range(len(mixture.sums)):
            mixture.sums[line, index] = 0.0


@compile_inlined
def get_total_weight(mixture: Mixture) -> float:
    return mixture.sums[_WEIGHTED, _ONE]


@compile_inlined
def compute_average(mixture: Mixture, statistic: int) -> float:
    return mixture.sums[_WEIGHTED, statistic] / mixture.sums[_WEIGHTED, _ONE]


@compile_inlined
def compute_deviation(mixture: Mixture) -> float:
    return math.sqrt(max(compute_average(mixture, SECOND_MOMENT) - compute_average(mixture, MEAN) ** 2, 0.0))


@compile_inlined
def compute_errors(mixture: Mixture, has_target: bool, sample_count: int) -> tuple[float, float, float]:
    """Return the standard errors of the probabilities (the largest), of the log-integral and of the mean.

    These are the delta-method errors of self-normalized importance sampling. They vanish if one weight
    dominates, so each also has a term that is inverse to the effective sample size.
    """
    sums, total = mixture.sums, get_total_weight(mixture)
    if not total > 0:
        return 0.5 * has_target, 1.0, 0.0
    inverse_size = sums[_SQUARE_WEIGHTED, _ONE] / total**2
    log_error = math.sqrt(max(inverse_size - 1 / sample_count, 0.0) + inverse_size**2)
    if not has_target:
        return 0.0, log_error, 0.0
    state_variance = variance = 0.0
    for index in range(len(mixture.statistics) + MEAN + 1):  # The mean is last.
        state_variance, average = max(state_variance, variance), compute_average(mixture, index)
        variance = sums[_SQUARES, index] - 2 * average * sums[_SQUARE_WEIGHTED, index]
        variance = max(variance / total**2 + average**2 * inverse_size, 0.0)
    mean_error = math.sqrt(variance + (compute_deviation(mixture) * inverse_size) ** 2)
    return math.sqrt(state_variance + (0.5 * inverse_size) ** 2), log_error, mean_error


@compile_inlined
def set_part(
    mixture: Mixture, index: int, first: float, second: float, share: float, log_weight: float
) -> None:
    """Store a part that has `share` of a configuration with `log_weight`."""
    parts = mixture.parts
    parts[index, _FIRST], parts[index, _SECOND] = first, second
    parts[index, _SHARE], parts[index, _LOG_WEIGHT] = share, log_weight


@compile_subroutine
def normalize_parts(parts: np.ndarray, log_total: float) -> None:
    """Make each share a share of the mixture, whose weights sum to exp(`log_total`)."""
    log_weight = scale = math.nan
    for index in range(len(parts)):
        if parts[index, _LOG_WEIGHT] != log_weight:
            log_weight = parts[index, _LOG_WEIGHT]
            scale = math.exp(log_weight - log_total)
        parts[index, _SHARE] *= scale


@compile_subroutine
def compute_quantile(parts: np.ndarray, is_normal: bool, level: float) -> float:
    """Return the quantile of normalized parts, by bisection between those of its runs of ascending parts."""
    low, high, mass, end = math.inf, -math.inf, 0.0, 0
    score = compute_normal_quantile(level) if is_normal else 0.0
    while end < len(parts):
        start, end, mass = end, end + 1, parts[end, _SHARE]
        while not is_normal and end < len(parts) and parts[end, _FIRST] >= parts[end - 1, _SECOND]:
            end, mass = end + 1, mass + parts[end, _SHARE]
        quantile = parts[start, _FIRST] + score * parts[start, _SECOND]
        remaining = level * mass
        for index in range(start, start if is_normal else end):
            width = parts[index, _SECOND] - parts[index, _FIRST]
            quantile = parts[index, _FIRST] + width * min(remaining / max(parts[index, _SHARE], 1e-300), 1.0)
            remaining -= parts[index, _SHARE]
            if remaining < 0:
                break
        if mass > 1e-12:
            low, high = min(low, quantile), max(high, quantile)
    for _ in range(_BISECTIONS if is_normal else _BISECTIONS // 4):
        middle = (low + high) / 2
        if not low < middle < high:
            break
        low, high = (middle, high) if _compute_cumulative(parts, is_normal, middle) < level else (low, middle)
    return high


@compile_subroutine
def _compute_cumulative(parts: np.ndarray, is_normal: bool, value: float) -> float:
    total = 0.0
    for index in range(len(parts)):
        first, second = parts[index, _FIRST], parts[index, _SECOND]
        if is_normal:
            total += parts[index, _SHARE] * compute_normal_mass(-math.inf, (value - first) / second)
        elif value >= first:
            total += parts[index, _SHARE] * (1.0 if value >= second else (value - first) / (second - first))
    return total
