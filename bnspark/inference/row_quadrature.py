"""The posterior of one continuous cell, the pivot, given all other cells, by adaptive quadrature.

The pivot's range is divided into intervals, each inside one bin. An interval's mass is its exact probability
under the pivot's CPD, times the likelihood of the children at its middle. Intervals that hold much of the
posterior are divided again, so a child with little noise is resolved far below the width of a bin.
"""

import math

import numpy as np

from bnspark.inference.packed_cpds import CARDINALITY, compute_bin_score
from bnspark.inference.row_factors import compute_location
from bnspark.inference.row_gaussians import compute_log_evidence
from bnspark.inference.row_gibbs import BARREN, STATE_ARC, Chain, SamplingNetwork
from bnspark.inference.row_values import (
    BIN,
    FIRST_SEGMENT,
    HIGH,
    LOW,
    PROBABILITY,
    RESOLUTION,
    PackedValues,
    compute_normal_mass,
    compute_value,
    is_gaussian,
    set_value,
)
from bnspark.jit import compile_inlined

# Columns of `intervals`, after BIN, LOW, HIGH and PROBABILITY. The bounds are scores for a Gaussian pivot.
VALUE, _LOG_LIKELIHOOD, MASS = range(4, 7)
_INNER_SCORES = np.array([*np.arange(0.125, 2.8, 0.125), 3, 3.25, 3.5, 4, 4.5, 5, 6, 8, 12, 20, 35])
_SCORES = np.array([*-_INNER_SCORES[::-1], 0, *_INNER_SCORES])
# Of the posterior, in an interval that is not divided. `_SCORES` resolve a Gaussian pivot's tails.
_MAX_SHARE, _MAX_INITIAL_SHARE = 0.025, 0.06
_PARTS = 4
_MAX_ROUNDS = 12
_MAX_ADDED_INTERVALS = math.ceil(1 / _MAX_SHARE) * 3 * (_PARTS - 1) * _MAX_ROUNDS


def allocate_intervals(network: SamplingNetwork) -> np.ndarray:
    segment_count = np.diff(network.values.variables[:, FIRST_SEGMENT]).max()
    return np.empty((segment_count + len(_SCORES) + _MAX_ADDED_INTERVALS, 7))


@compile_inlined
def integrate_pivot(
    network: SamplingNetwork, chain: Chain, pivot: int, intervals: np.ndarray
) -> tuple[int, float]:
    """Fill `intervals`, ascending, with bounds as values and a MASS that sums to 1.

    `chain.posterior` must hold the weight of each bin, as `compute_conditional` leaves it for integration.
    Return the number of intervals and the log-integral, which is -inf if there are none.
    """
    values, location, scale = chain.scratch.values, 0.0, 1.0
    if is_gaussian(values, pivot):
        location, scale = compute_location(network.cpds, chain.scratch, pivot, chain.states)
        count = _divide_scores(network, chain, pivot, location, scale, intervals)
    else:
        count = _copy_segments(chain, pivot, intervals)
    maximum = total = 0.0
    for round_index in range(_MAX_ROUNDS + 1):
        maximum, total = -math.inf, 0.0
        for index in range(count):
            if math.isnan(intervals[index, _LOG_LIKELIHOOD]):
                _evaluate_interval(network, chain, pivot, location, scale, intervals, index)
            maximum = max(maximum, intervals[index, _LOG_LIKELIHOOD])
        for index in range(count):
            difference = intervals[index, _LOG_LIKELIHOOD] - maximum
            intervals[index, MASS] = intervals[index, PROBABILITY] * (
                math.exp(difference) if difference else 1.0
            )
            total += intervals[index, MASS]
        if not total > 0:
            return 0, -math.inf
        previous_count = count
        max_share = _MAX_INITIAL_SHARE if round_index == 0 and is_gaussian(values, pivot) else _MAX_SHARE
        if round_index < _MAX_ROUNDS:
            count = _refine_intervals(chain, pivot, intervals, count, max_share * total)
        if count == previous_count:
            break
    for index in range(count):
        intervals[index, MASS] /= total
        for column in range(LOW, HIGH + 1 if is_gaussian(values, pivot) else LOW):
            intervals[index, column] = compute_value(values, pivot, intervals[index, column], location, scale)
    return count, maximum + math.log(total)


@compile_inlined
def _set_interval(
    intervals: np.ndarray, index: int, state: float, low: float, high: float, probability: float
) -> None:
    intervals[index, BIN], intervals[index, LOW], intervals[index, HIGH] = state, low, high
    intervals[index, PROBABILITY], intervals[index, _LOG_LIKELIHOOD] = probability, math.nan


@compile_inlined
def _divide_scores(
    network: SamplingNetwork, chain: Chain, pivot: int, location: float, scale: float, intervals: np.ndarray
) -> int:
    """Cut the range of scores at `_SCORES` and at the bins' boundaries."""
    count, node, low, low_tail = 0, 1, _SCORES[0], 0.0
    for state in range(network.cpds.variables[pivot, CARDINALITY]):
        end = compute_bin_score(network.cpds, pivot, state + 1, location, scale)
        while low < end and node < len(_SCORES):
            high = min(_SCORES[node], end)
            high_tail = 0.5 * math.erfc(abs(high) * math.sqrt(0.5))  # No interval spans 0, which is a node.
            probability = chain.posterior[state] * abs(high_tail - low_tail)
            _set_interval(intervals, count, float(state), low, high, probability)
            count, node = count + (probability > 0), node + (high == _SCORES[node])
            low, low_tail = high, high_tail
    return count


@compile_inlined
def _copy_segments(chain: Chain, pivot: int, intervals: np.ndarray) -> int:
    variables, segments, count = chain.scratch.values.variables, chain.scratch.values.segments, 0
    for segment in range(variables[pivot, FIRST_SEGMENT], variables[pivot + 1, FIRST_SEGMENT]):
        probability = chain.posterior[int(segments[segment, BIN])] * segments[segment, PROBABILITY]
        _set_interval(
            intervals,
            count,
            segments[segment, BIN],
            segments[segment, LOW],
            segments[segment, HIGH],
            probability,
        )
        count += probability > 0
    return count


@compile_inlined
def _evaluate_interval(
    network: SamplingNetwork,
    chain: Chain,
    pivot: int,
    location: float,
    scale: float,
    intervals: np.ndarray,
    index: int,
) -> None:
    """Set the interval's VALUE, and the log-likelihood there of the children that read the pivot's number."""
    cpds, values, states = network.cpds, chain.scratch.values, chain.states
    low, high, log_likelihood = intervals[index, LOW], intervals[index, HIGH], 0.0
    value = (low + high) / 2
    if is_gaussian(values, pivot):  # The normal density shifts the interval's mean toward 0.
        shift = min(abs(value) * (high - low) / 12, 0.25) * (high - low)
        value = compute_value(values, pivot, value - math.copysign(shift, value), location, scale)
    intervals[index, VALUE], states[pivot] = value, int(intervals[index, BIN])
    set_value(values, pivot, value)
    for arc in range(network.child_starts[pivot], network.child_starts[pivot + 1]):
        child = network.children[arc]
        if network.arc_kinds[arc] != STATE_ARC and chain.roles[child] < BARREN:
            child_location, child_scale = compute_location(cpds, chain.scratch, child, states)
            log_likelihood += compute_log_evidence(
                cpds, values, child, states[child], child_location, child_scale
            )
    intervals[index, _LOG_LIKELIHOOD] = log_likelihood


@compile_inlined
def _count_parts(values: PackedValues, pivot: int, intervals: np.ndarray, index: int) -> int:
    """Return into how many parts an interval can be divided. A point mass and a rounded value have one."""
    width, resolution = intervals[index, HIGH] - intervals[index, LOW], values.scales[pivot, RESOLUTION]
    if resolution and not is_gaussian(values, pivot):
        return max(int(min(width / resolution + 0.5, _PARTS)), 1)
    return _PARTS if width > 1e-14 * abs(intervals[index, HIGH]) else 1


@compile_inlined
def _refine_intervals(chain: Chain, pivot: int, intervals: np.ndarray, count: int, max_mass: float) -> int:
    """Divide each interval above `max_mass` and its neighbors, which may hold the peak. Return the count."""
    values, is_after_heavy, new_count = chain.scratch.values, False, count
    for index in range(count):  # A negative MASS marks an interval to divide.
        is_heavy = intervals[index, MASS] > max_mass and _count_parts(values, pivot, intervals, index) > 1
        is_before_heavy = index + 1 < count and intervals[index + 1, MASS] > max_mass
        is_before_heavy = is_before_heavy and _count_parts(values, pivot, intervals, index + 1) > 1
        if is_heavy or is_after_heavy or is_before_heavy:
            intervals[index, MASS] = -1.0
            new_count += _count_parts(values, pivot, intervals, index) - 1
        is_after_heavy = is_heavy
    end, resolution = new_count, values.scales[pivot, RESOLUTION]
    for index in range(count - 1 if new_count > count else -1, -1, -1):  # Backward, in place.
        state, low, high = intervals[index, BIN], intervals[index, LOW], intervals[index, HIGH]
        part_count = _count_parts(values, pivot, intervals, index) if intervals[index, MASS] < 0 else 1
        density, upper, end = intervals[index, PROBABILITY] / (high - low), high, end - part_count
        for column in range(intervals.shape[1] if part_count == 1 else 0):
            intervals[end, column] = intervals[index, column]
        for part in range(part_count - 1 if part_count > 1 else -1, -1, -1):
            lower = low + (high - low) * part / part_count
            if is_gaussian(values, pivot):
                probability = chain.posterior[int(state)] * compute_normal_mass(lower, upper)
            else:
                lower = low + np.rint((lower - low) / resolution) * resolution if resolution else lower
                probability = density * (upper - lower)
            _set_interval(intervals, end + part, state, lower, upper, probability)
            upper = lower
    return new_count
