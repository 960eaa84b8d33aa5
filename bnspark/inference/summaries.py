"""Summaries of the posterior of a number, as arrays: the mean, the deviation, then one quantile per level."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from bnspark.inference.base import Posterior, compute_jackknife_error
from bnspark.inference.evidence import Interval

if TYPE_CHECKING:
    from bnspark.core.bin_values import BinValues

QUANTILE_LEVELS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975, 0.99)
SUMMARY_LENGTH = 2 + len(QUANTILE_LEVELS)

_LEVELS = np.array(QUANTILE_LEVELS)
_MAX_MISSED_DISTANCE = 10.0  # In deviations.
_MOMENT_LEVELS = (np.arange(4096) + 0.5) / 4096


def summarize_point(value: float) -> np.ndarray:
    return np.array([value, 0.0, *[value] * len(_LEVELS)])


def summarize_sample(
    values: np.ndarray, weights: np.ndarray, replicates: np.ndarray, replicate_count: int, resolution: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the summary of the weighted `values` that are not NaN, and its standard errors.

    `resolution` is the probability that the sample could have missed.
    """
    order = np.argsort(values)
    order = order[~np.isnan(values[order]) & (weights[order] > 0)]
    if not len(order):
        return np.full(SUMMARY_LENGTH, np.nan), np.full(SUMMARY_LENGTH, np.nan)
    values, weights, replicates = values[order], weights[order] / weights[order].sum(), replicates[order]
    cumulative, center = weights.cumsum(), weights @ values

    def find_quantiles(levels: np.ndarray) -> np.ndarray:
        return values.take(np.searchsorted(cumulative, levels), mode="clip")

    quantiles, offsets = find_quantiles(_LEVELS), values - center
    ranks = np.arange(len(values))
    addends = [1.0, offsets, offsets**2, *(ranks < rank for rank in np.searchsorted(cumulative, _LEVELS))]
    sums = np.column_stack([np.bincount(replicates, weights * addend, replicate_count) for addend in addends])
    remainders = sums.sum(axis=0) * (1 + 1e-12) - sums
    means = remainders[:, 1:] / remainders[:, :1]
    means[:, 1] = np.sqrt((means[:, 1] - means[:, 0] ** 2).clip(0))
    deviation = np.sqrt(weights @ offsets**2)
    # The missed probability is assumed to lie as far from the mean as the most distant sampled value.
    distance = min(np.abs(offsets).max() / deviation, _MAX_MISSED_DISTANCE) if deviation else 0.0
    missed_effects = [distance * deviation, distance**2 / 2 * deviation, *[1.0] * len(_LEVELS)]
    errors = np.hypot(compute_jackknife_error(means), resolution * np.array(missed_effects))
    errors[2:] = _convert_level_errors(find_quantiles, errors[2:])
    return np.array([center, deviation, *quantiles]), errors


def summarize_bins(posterior: Posterior, bin_values: "BinValues", interval: Interval) -> Posterior:
    """Add the summary of a variable that has its training distribution in each bin, within `interval`."""
    lower, upper = interval.compute_bin_levels(bin_values)
    means, variances = bin_values.means.clip(*interval), bin_values.variances.copy()
    for index in np.flatnonzero((lower < upper) & (upper - lower < 1)):
        values = bin_values.compute_quantiles(index, lower[index] + (upper - lower)[index] * _MOMENT_LEVELS)
        means[index], variances[index] = values.mean(), values.var()
    tables = np.vstack(
        [posterior.probabilities, *(() if posterior.replicates is None else posterior.replicates)]
    )
    tables = tables[:, : len(means)]  # Without the state for missing values.
    if not tables[0].any():
        return posterior._replace(summary=np.full(SUMMARY_LENGTH, np.nan))
    tables = tables / tables.sum(axis=1, keepdims=True)
    mean = tables @ means
    moments = np.column_stack(
        [mean, np.sqrt((tables * (variances + (means - mean[:, None]) ** 2)).sum(axis=1))]
    )
    starts = tables.cumsum(axis=1) - tables

    def locate_levels(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        levels = levels.clip(0, 1 - 1e-9)
        bins = np.searchsorted(starts[0], levels, "right") - 1
        return bins, (levels - starts[0, bins]) / tables[0, bins]

    def find_quantiles(levels: np.ndarray) -> np.ndarray:
        bins, fractions = locate_levels(levels)
        return bin_values.compute_quantiles(bins, lower[bins] + fractions * (upper - lower)[bins]).clip(
            *interval
        )

    posterior = posterior._replace(summary=np.append(moments[0], find_quantiles(_LEVELS)))
    if posterior.replicates is None:
        return posterior
    bins, fractions = locate_levels(_LEVELS)
    errors = compute_jackknife_error(np.hstack([moments, starts[:, bins] + fractions * tables[:, bins]])[1:])
    errors[2:] = _convert_level_errors(find_quantiles, errors[2:])
    return posterior._replace(summary_error=errors)


def _convert_level_errors(
    find_quantiles: Callable[[np.ndarray], np.ndarray], errors: np.ndarray
) -> np.ndarray:
    """Return the errors of the quantiles, given those of their levels (Woodruff's method)."""
    return (find_quantiles(_LEVELS + 2 * errors) - find_quantiles(_LEVELS - 2 * errors)) / 4
