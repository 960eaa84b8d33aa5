"""The probabilities and densities of a Gaussian variable, given its parents' numbers in a row."""

import math

from bnspark.inference.packed_cpds import PackedCPDs, compute_bin_score
from bnspark.inference.row_values import (
    RESOLUTION,
    PackedValues,
    compute_normal_mass,
    compute_score,
    compute_score_slope,
)
from bnspark.jit import compile_inlined, compile_subroutine

LOG_NORMAL_PEAK = -math.log(2 * math.pi) / 2
_MIN_CELL_WIDTH = 1e-4  # In scores. The density is constant over a narrower cell.
_MIN_MASS = 1e-290


@compile_inlined
def get_term_moments(cpds: PackedCPDs, values: PackedValues, term: int, leaf: int) -> tuple[float, float]:
    """Return the mean and the variance of a term. An effect whose argument has a number has no variance."""
    if math.isnan(values.effect_values[term]):
        return cpds.values[leaf], cpds.values[leaf + 1]
    return values.slopes[leaf] * values.effect_values[term], 0.0


@compile_inlined
def compute_log_evidence(
    cpds: PackedCPDs, values: PackedValues, variable: int, state: int, location: float, scale: float
) -> float:
    """Return the log-density of the variable's number or, if it has none, the log-probability of `state`.

    The density of a rounded number is the probability of its cell, divided by the resolution.
    """
    value, resolution = values.current[variable], values.scales[variable, RESOLUTION]
    if math.isnan(value):
        lower = compute_bin_score(cpds, variable, state, location, scale)
        return _compute_log_mass(lower, compute_bin_score(cpds, variable, state + 1, location, scale))
    if resolution:
        lower = compute_score(values, variable, value - resolution / 2, location, scale)
        upper = compute_score(values, variable, value + resolution / 2, location, scale)
        if upper - lower > _MIN_CELL_WIDTH:
            return _compute_log_mass(lower, upper) - math.log(resolution)
    score = compute_score(values, variable, value, location, scale)
    slope = compute_score_slope(values, variable, value, location, scale)
    return LOG_NORMAL_PEAK + math.log(slope) - score * score / 2


@compile_subroutine
def _compute_log_mass(lower: float, upper: float) -> float:
    mass = compute_normal_mass(lower, upper)
    if mass > _MIN_MASS or not upper > lower or min(abs(lower), abs(upper)) < 1:
        return math.log(mass)
    nearest = min(abs(lower), abs(upper))  # Far in a tail, the density decays exponentially.
    return LOG_NORMAL_PEAK - nearest**2 / 2 + math.log(-math.expm1(nearest * (lower - upper)) / nearest)
