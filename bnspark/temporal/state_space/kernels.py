"""The E-steps of a hidden Markov model and of a scalar linear Gaussian state-space model.

The statistics of each series are rounded to multiples of 1 / FIXED_POINT_SCALE before they are added to the
totals, so the totals do not depend on the order of the series. The first cell is the log-likelihood.
"""

import math
from typing import NamedTuple

import numpy as np

from bnspark.jit import compile_nonallocating_kernel, compile_subroutine
from bnspark.temporal.state_space.readings import Readings

FIXED_POINT_SCALE = 2.0**22
# The rows of the statistics. Those of a hidden Markov model have a column for each state, and continue with
# a row for each previous state, for each state of each variable, and three for each measurement: Σ 1, y, y².
INITIAL, TRANSITION = 1, 2
# Those of a linear model have the columns Σ 1, x, x², y, y², xy, and continue with each measurement.
MOMENT_COUNT = 6
_LOG_TAU = math.log(2 * math.pi)


class MarkovParameters(NamedTuple):
    initial: np.ndarray  # [state]
    transition: np.ndarray  # [previous state, state]
    table_offsets: np.ndarray  # [variable]: its first row in `log_tables`.
    log_tables: np.ndarray  # [state of a variable, state]
    normals: np.ndarray  # [measurement, 3, state]: log-density = first - third × (y - second)².


@compile_subroutine
def _flush_sums(sums: np.ndarray, totals: np.ndarray) -> None:
    for row in range(sums.shape[0]):
        for column in range(sums.shape[1]):
            totals[row, column] += np.rint(sums[row, column] * FIXED_POINT_SCALE)
            sums[row, column] = 0.0


@compile_subroutine
def _compute_emissions(readings: Readings, model: MarkovParameters, step: int, out: np.ndarray) -> float:
    """Fill `out` [state] with the likelihoods of a step over the largest, and return the log of that."""
    for state in range(len(out)):
        out[state] = 0.0
    for variable in range(readings.codes.shape[1]):
        if readings.codes[step, variable] >= 0:
            row = model.table_offsets[variable] + readings.codes[step, variable]
            for state in range(len(out)):
                out[state] += model.log_tables[row, state]
    for index in range(readings.scores.shape[1]):
        if not math.isnan(readings.scores[step, index]):
            for state in range(len(out)):
                residual = readings.scores[step, index] - model.normals[index, 1, state]
                out[state] += model.normals[index, 0, state] - model.normals[index, 2, state] * residual**2
    peak = -math.inf
    for state in range(len(out)):
        peak = max(peak, out[state])
    for state in range(len(out)):
        out[state] = math.exp(out[state] - peak)
    return peak


@compile_subroutine
def _count_emissions(
    readings: Readings, model: MarkovParameters, step: int, posterior: np.ndarray, sums: np.ndarray
) -> None:
    first_row = TRANSITION + len(posterior)
    for variable in range(readings.codes.shape[1]):
        if readings.codes[step, variable] >= 0:
            row = first_row + model.table_offsets[variable] + readings.codes[step, variable]
            for state in range(len(posterior)):
                sums[row, state] += posterior[state]
    for index in range(readings.scores.shape[1]):
        score, row = readings.scores[step, index], first_row + len(model.log_tables) + 3 * index
        if not math.isnan(score):
            for state in range(len(posterior)):
                sums[row, state] += posterior[state]
                sums[row + 1, state] += posterior[state] * score
                sums[row + 2, state] += posterior[state] * score * score


@compile_nonallocating_kernel
def run_baum_welch(
    readings: Readings, model: MarkovParameters, work: np.ndarray, sums: np.ndarray, totals: np.ndarray
) -> None:
    """Add the expected counts to `totals`. `sums` is zero, and `work` is [2, step of a series, state]."""
    state_count, predicted, posteriors = len(model.initial), work[0], work[1]
    for series in range(len(readings.bounds) - 1):
        first, length = readings.bounds[series], readings.bounds[series + 1] - readings.bounds[series]
        for age in range(length):
            peak, total = _compute_emissions(readings, model, first + age, posteriors[age]), 0.0
            for state in range(state_count):
                prior = 0.0 if age else model.initial[state]
                for previous in range(state_count if age else 0):
                    prior += posteriors[age - 1, previous] * model.transition[previous, state]
                predicted[age, state] = prior
                posteriors[age, state] *= prior
                total += posteriors[age, state]
            for state in range(state_count):
                posteriors[age, state] /= total
            sums[0, 0] += peak + math.log(total)
        for age in range(length - 1, 0, -1):  # Each filtered posterior becomes the smoothed one.
            _count_emissions(readings, model, first + age, posteriors[age], sums)
            for state in range(state_count):
                predicted[age, state] = posteriors[age, state] / predicted[age, state]
            for previous in range(state_count):
                filtered, posteriors[age - 1, previous] = posteriors[age - 1, previous], 0.0
                for state in range(state_count):
                    joint = filtered * model.transition[previous, state] * predicted[age, state]
                    sums[TRANSITION + previous, state] += joint
                    posteriors[age - 1, previous] += joint
        _count_emissions(readings, model, first, posteriors[0], sums)
        for state in range(state_count):
            sums[INITIAL, state] = posteriors[0, state]
        _flush_sums(sums, totals)


@compile_subroutine
def _add_moments(
    sums: np.ndarray, x: float, x_variance: float, y: float, y_variance: float, covariance: float
) -> None:
    sums[0] += 1.0
    sums[1] += x
    sums[2] += x * x + x_variance
    sums[3] += y
    sums[4] += y * y + y_variance
    sums[5] += x * y + covariance


@compile_nonallocating_kernel
def run_scalar_smoother(
    readings: Readings, equations: np.ndarray, work: np.ndarray, sums: np.ndarray, totals: np.ndarray
) -> None:
    """Add the expected moments to `totals`, by the Rauch-Tung-Striebel smoother.

    `equations` has the intercept, the slope and the variance for each row of the statistics. A measurement
    whose variance is infinite is left out. `sums` is zero, and `work` is [2, step of a series].
    """
    intercept, slope, noise = equations[TRANSITION, 0], equations[TRANSITION, 1], equations[TRANSITION, 2]
    for series in range(len(readings.bounds) - 1):
        first, length = readings.bounds[series], readings.bounds[series + 1] - readings.bounds[series]
        mean, variance = equations[INITIAL, 0], equations[INITIAL, 2]
        for age in range(length):
            if age:
                mean, variance = intercept + slope * mean, slope * slope * variance + noise
            for index in range(readings.scores.shape[1]):
                row = TRANSITION + 1 + index
                residual = readings.scores[first + age, index] - equations[row, 0] - equations[row, 1] * mean
                innovation = equations[row, 1] ** 2 * variance + equations[row, 2]
                if not math.isnan(readings.scores[first + age, index]) and equations[row, 2] != math.inf:
                    sums[0, 0] -= (residual * residual / innovation + math.log(innovation) + _LOG_TAU) / 2
                    mean += variance * equations[row, 1] * residual / innovation
                    variance *= equations[row, 2] / innovation
            work[0, age], work[1, age] = mean, variance
        for age in range(length - 1, -1, -1):
            if age < length - 1:
                later_mean, later_variance = mean, variance
                predicted_variance = slope * slope * work[1, age] + noise
                gain = work[1, age] * slope / predicted_variance
                mean = work[0, age] + gain * (later_mean - intercept - slope * work[0, age])
                variance = work[1, age] * noise / predicted_variance + gain * gain * later_variance
                _add_moments(
                    sums[TRANSITION], mean, variance, later_mean, later_variance, gain * later_variance
                )
            for index in range(readings.scores.shape[1]):
                if not math.isnan(readings.scores[first + age, index]):
                    score = readings.scores[first + age, index]
                    _add_moments(sums[TRANSITION + 1 + index], mean, variance, score, 0.0, 0.0)
        _add_moments(sums[INITIAL], 0.0, 0.0, mean, variance, 0.0)
        _flush_sums(sums, totals)
