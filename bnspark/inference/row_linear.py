"""The closed-form integral over a component's linear Gaussian cells, given all its other cells.

Each family's score is affine in the deviations d of those cells from their centers: s + a·d. The integrand
is therefore proportional to exp(-dᵀPd / 2 + bᵀd), with the precision P = Σ a aᵀ and b = -Σ s a.
"""

import math
from typing import NamedTuple

import numpy as np

from bnspark.inference.packed_cpds import FIRST_TERM, find_leaf
from bnspark.inference.row_components import IS_INTEGRATED, KIND, LINEAR, LINEAR_INDEX, Component, Plan
from bnspark.inference.row_factors import compute_location
from bnspark.inference.row_gaussians import LOG_NORMAL_PEAK
from bnspark.inference.row_gibbs import Chain, SamplingNetwork
from bnspark.inference.row_values import (
    CENTER,
    FIRST_EFFECT,
    FUNCTION,
    TERM,
    TRANSFORM,
    compute_score,
    compute_score_slope,
    get_slope,
    set_value,
)
from bnspark.jit import compile_inlined


class LinearSystem(NamedTuple):
    """The scratch arrays of one thread."""

    matrix: np.ndarray  # The lower triangle of P, with b as a further line.
    term_effects: np.ndarray  # [term, 0 for its argument or 1 for its function], or -1
    indices: np.ndarray  # The nonzero entries of one family's a.
    coefficients: np.ndarray


def allocate_system(network: SamplingNetwork) -> LinearSystem:
    values = network.values
    term_effects = np.full((len(network.cpds.roots), 2), -1)
    arguments = np.repeat(np.arange(len(values.scales)), np.diff(values.variables[:, FIRST_EFFECT]))
    term_effects[values.effects[:, TERM]] = np.column_stack([arguments, values.effects[:, FUNCTION]])
    size, capacity = np.count_nonzero(values.variables[:, TRANSFORM] >= 0), len(arguments) + 1
    return LinearSystem(
        np.empty((size + 1, size + 1)), term_effects, np.empty(capacity, np.int64), np.empty(capacity)
    )


@compile_inlined
def integrate_linear_cells(
    network: SamplingNetwork, chain: Chain, component: Component, plan: Plan, system: LinearSystem
) -> tuple[float, float, float]:
    """Return the log-integral, and the last linear cell's posterior mean (less its center) and deviation."""
    table, matrix, size = component.variables, system.matrix, plan.linear_count
    for line in range(size + 1):
        for column in range(line + 1):
            matrix[line, column] = 0.0
    log_integral = -size * LOG_NORMAL_PEAK
    for family in component.families[: plan.family_count]:
        if table[family, KIND] == LINEAR:
            chain.states[family] = 0  # Effects need a state to find their slope, which does not depend on it.
            set_value(chain.scratch.values, family, network.values.scales[family, CENTER])
        if table[family, IS_INTEGRATED]:
            log_integral += _add_family(network, chain, component, family, system, size)
    for line in range(size + 1):  # Cholesky decomposition P = L Lᵀ, which turns the last line into L⁻¹b.
        for column in range(min(line + 1, size)):
            entry = matrix[line, column]
            for index in range(np.uint64(column)):
                entry -= matrix[line, index] * matrix[column, index]
            if column < line:
                matrix[line, column] = entry / matrix[column, column]
            else:  # Rounding can cancel the pivot of collinear cells.
                matrix[line, line] = math.sqrt(max(entry, 1e-15 * matrix[line, line]))
    for column in range(size):
        log_integral += matrix[size, column] ** 2 / 2 - math.log(matrix[column, column])
    deviation = 1 / matrix[size - 1, size - 1]
    return log_integral, matrix[size, size - 1] * deviation, deviation


@compile_inlined
def _add_family(
    network: SamplingNetwork, chain: Chain, component: Component, family: int, system: LinearSystem, size: int
) -> float:
    """Add a family to P and b. Return its log-density at the centers."""
    cpds, values, table = network.cpds, chain.scratch.values, component.variables
    indices, coefficients, value = system.indices, system.coefficients, values.current[family]
    location, scale = compute_location(cpds, chain.scratch, family, chain.states)
    score = compute_score(values, family, value, location, scale)
    slope = compute_score_slope(values, family, value, location, scale)
    location_slope = -slope / get_slope(values, values.variables[family, TRANSFORM], value)
    indices[0], coefficients[0] = table[family, LINEAR_INDEX], slope
    count = np.int64(table[family, KIND] == LINEAR)
    for term in range(cpds.variables[family, FIRST_TERM], cpds.variables[family + 1, FIRST_TERM]):
        argument = system.term_effects[term, 0]
        if argument >= 0 and table[argument, KIND] == LINEAR:
            gain = values.slopes[find_leaf(cpds, term, chain.states)]
            gain *= get_slope(values, system.term_effects[term, 1], value)
            indices[count], coefficients[count] = table[argument, LINEAR_INDEX], location_slope * gain
            count += 1
    for first in range(count):
        system.matrix[size, indices[first]] -= score * coefficients[first]
        for second in range(count):
            if indices[second] <= indices[first]:
                system.matrix[indices[first], indices[second]] += coefficients[first] * coefficients[second]
    return LOG_NORMAL_PEAK + math.log(slope) - score * score / 2
