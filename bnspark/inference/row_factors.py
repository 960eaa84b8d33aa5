"""The factor of a structured CPD over one row's unknown members.

`reduce_family` combines the terms that the row determines, once. `fill_factor` then evaluates the other,
open terms for each joint state of some parents, and may be called again after unknown cells have changed.
"""

import math
from typing import NamedTuple

import numpy as np

from bnspark.core.cpds.structured import Link
from bnspark.inference.packed_cpds import (
    CARDINALITY,
    FIRST_TERM,
    IS_PRODUCT,
    LINK,
    WIDTH,
    PackedCPDs,
    apply_link,
    compute_bin_score,
    fill_bin_probabilities,
    find_leaf,
    normalize_weights,
)
from bnspark.inference.row_gaussians import compute_log_evidence, get_term_moments
from bnspark.inference.row_values import PackedValues, attach_rows, compute_normal_mass, is_gaussian
from bnspark.jit import compile_inlined, compile_reduction

_IDENTITY, _NORMAL = int(Link.IDENTITY), int(Link.NORMAL)
_LOOKUP_COST = 32  # Of a tree walk and a logarithm, in multiplications.


class FactorScratch(NamedTuple):
    """The scratch arrays of one thread."""

    # [variable] combines a family's determined terms. After those, line i adds the open terms up to i.
    totals: np.ndarray
    open_terms: np.ndarray  # Each variable's, from its FIRST_TERM on.
    open_counts: np.ndarray  # [variable]
    free_parents: np.ndarray  # The input of `fill_factor`.
    variable_levels: np.ndarray  # [variable]: 1 + its index in `free_parents`, or 0
    term_levels: np.ndarray  # The highest level in each open term's scope.
    sorted_terms: np.ndarray  # The open terms, by level.
    level_starts: np.ndarray  # Into `sorted_terms`.
    distribution: np.ndarray  # For callers. It has an element for each state of any variable.
    zero_probability: float  # Replaces each probability of zero.
    values: PackedValues


def allocate_scratch(
    cpds: PackedCPDs, values: PackedValues, rows: np.ndarray, zero_probability: float
) -> FactorScratch:
    """Return scratch arrays for rows whose numbers are `rows` [numeric variable, row]."""
    count, max_term_count = len(cpds.variables), np.diff(cpds.variables[:, FIRST_TERM]).max()
    width = max(cpds.variables[:, CARDINALITY].max(), 2)
    return FactorScratch(
        totals=np.zeros((count + max_term_count, width)),
        open_terms=np.zeros(len(cpds.roots), np.int64),
        open_counts=np.zeros(count, np.int64),
        free_parents=np.zeros(count, np.int64),
        variable_levels=np.zeros(count, np.int64),
        term_levels=np.zeros(max_term_count, np.int64),
        sorted_terms=np.zeros(max_term_count, np.int64),
        level_starts=np.zeros(count + 1, np.int64),
        distribution=np.zeros(width),
        zero_probability=zero_probability,
        values=attach_rows(values, cpds, rows),
    )


@compile_inlined
def is_always_positive(cpds: PackedCPDs, variable: int) -> bool:
    return cpds.variables[variable, IS_PRODUCT] != 0


@compile_inlined
def estimate_cell_cost(cpds: PackedCPDs, variable: int, is_observed: bool) -> int:
    """Return the cost of one cell of the factor of `variable`, in multiplications."""
    return _LOOKUP_COST + (cpds.variables[variable, WIDTH] if is_observed else 0)


@compile_inlined
def _combine_leaf(
    cpds: PackedCPDs, variable: int, leaf: int, totals: np.ndarray, source: int, destination: int
) -> None:
    width, offset = np.uint64(cpds.variables[variable, WIDTH]), np.uint64(leaf)
    read, written = np.uint64(source), np.uint64(destination)
    if not cpds.variables[variable, IS_PRODUCT]:
        for index in range(width):
            totals[written, index] = totals[read, index] + cpds.values[offset + index]
    elif width == 2:  # The vectorized loop's prologue would cost more than this.
        totals[written, 0] = totals[read, 0] * cpds.weights[offset]
        totals[written, 1] = totals[read, 1] * cpds.weights[offset + np.uint64(1)]
    else:
        for index in range(width):
            totals[written, index] = totals[read, index] * cpds.weights[offset + index]


@compile_inlined
def reduce_family(cpds: PackedCPDs, scratch: FactorScratch, variable: int, states: np.ndarray) -> None:
    """Combine the terms of `variable` that test no negative state. At least one term stays open."""
    first, end = cpds.variables[variable, FIRST_TERM], cpds.variables[variable + 1, FIRST_TERM]
    for index in range(np.uint64(cpds.variables[variable, WIDTH])):
        scratch.totals[variable, index] = cpds.variables[variable, IS_PRODUCT]
    open_count = 0
    for term in range(first, end):
        leaf = find_leaf(cpds, term, states) if open_count or term + 1 < end else -1
        if leaf < 0:
            scratch.open_terms[first + open_count] = term
            open_count += 1
        elif is_gaussian(scratch.values, variable):
            mean, variance = get_term_moments(cpds, scratch.values, term, leaf)
            scratch.totals[variable, 0] += mean
            scratch.totals[variable, 1] += variance
        else:
            _combine_leaf(cpds, variable, leaf, scratch.totals, variable, variable)
    scratch.open_counts[variable] = open_count


@compile_inlined
def compute_location(
    cpds: PackedCPDs, scratch: FactorScratch, variable: int, states: np.ndarray
) -> tuple[float, float]:
    """Return the location and the scale of a reduced Gaussian family whose parents all have states."""
    first = cpds.variables[variable, FIRST_TERM]
    location, total_variance = scratch.totals[variable, 0], scratch.totals[variable, 1]
    for index in range(first, first + scratch.open_counts[variable]):
        term = scratch.open_terms[index]
        mean, variance = get_term_moments(cpds, scratch.values, term, find_leaf(cpds, term, states))
        location, total_variance = location + mean, total_variance + variance
    return location, math.sqrt(total_variance)


@compile_inlined
def fill_factor(
    cpds: PackedCPDs,
    scratch: FactorScratch,
    variable: int,
    free_count: int,
    states: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the probabilities of a reduced family to `out`, in C order.

    The axes are the first `free_count` of `scratch.free_parents`, whose `states` become -1, and then
    `variable` if its state is negative. All other parents must have states. For a Gaussian variable that has
    a state, the cells are logarithms, since the density of an outlier would underflow.
    """
    free_parents = scratch.free_parents
    _sort_open_terms(cpds, scratch, variable, free_count)
    for level in range(free_count):
        states[free_parents[level]] = 0
    level, offset = 0, free_count - free_count  # A literal 0 would compile the callees a second time.
    while True:
        if is_gaussian(scratch.values, variable):
            offset = _write_gaussian_cells(cpds, scratch, variable, states, out, offset)
        else:
            offset = _write_cells(cpds, scratch, variable, scratch.level_starts[level], states, out, offset)
        level = free_count
        while (
            level
            and states[free_parents[level - 1]] + 1 == cpds.variables[free_parents[level - 1], CARDINALITY]
        ):
            level -= 1
            states[free_parents[level]] = 0
        if not level:
            break
        states[free_parents[level - 1]] += 1
    for level in range(free_count):
        states[free_parents[level]] = -1


@compile_inlined
def _sort_open_terms(cpds: PackedCPDs, scratch: FactorScratch, variable: int, free_count: int) -> None:
    """Order the open terms so that those of the fastest-changing parent come last."""
    first, count = cpds.variables[variable, FIRST_TERM], scratch.open_counts[variable]
    for level in range(free_count):
        scratch.variable_levels[scratch.free_parents[level]] = level + 1
    for index in range(count):
        term, level = scratch.open_terms[first + index], 0
        for member in range(cpds.scope_starts[term], cpds.scope_starts[term + 1] if free_count else 0):
            level = max(level, scratch.variable_levels[cpds.scopes[member]])
        scratch.term_levels[index] = level
    position = 0
    for level in range(free_count + 1):
        scratch.level_starts[level] = position
        for index in range(count):
            if scratch.term_levels[index] == level:
                scratch.sorted_terms[position] = scratch.open_terms[first + index]
                position += 1
    for level in range(free_count):
        scratch.variable_levels[scratch.free_parents[level]] = 0


@compile_inlined
def _write_gaussian_cells(
    cpds: PackedCPDs, scratch: FactorScratch, variable: int, states: np.ndarray, out: np.ndarray, offset: int
) -> int:
    location, scale = compute_location(cpds, scratch, variable, states)
    if states[variable] < 0:
        fill_bin_probabilities(cpds, variable, location, scale, out[offset:])
        return offset + cpds.variables[variable, CARDINALITY]
    out[offset] = compute_log_evidence(cpds, scratch.values, variable, states[variable], location, scale)
    return offset + 1


@compile_inlined
def _write_cells(
    cpds: PackedCPDs,
    scratch: FactorScratch,
    variable: int,
    first_changed: int,
    states: np.ndarray,
    out: np.ndarray,
    offset: int,
) -> int:
    """Write the cells for the parents' states, reusing the totals before `first_changed`. Return the end."""
    totals, stack, last = scratch.totals, len(cpds.variables), scratch.open_counts[variable] - 1
    for position in range(first_changed, last):
        leaf = find_leaf(cpds, scratch.sorted_terms[position], states)
        _combine_leaf(
            cpds, variable, leaf, totals, stack + position - 1 if position else variable, stack + position
        )
    leaf, source = find_leaf(cpds, scratch.sorted_terms[last], states), stack + last - 1 if last else variable
    state, link = states[variable], cpds.variables[variable, LINK]
    cardinality, is_product = cpds.variables[variable, CARDINALITY], cpds.variables[variable, IS_PRODUCT]
    if state >= 0 and is_product:
        weight = totals[source, state] * cpds.weights[leaf + state]
        out[offset] = weight / _compute_dot_product(totals, source, cpds.weights, leaf, cardinality)
        return offset + 1
    if state >= 0 and link == _IDENTITY:
        probability = totals[source, state] + cpds.values[leaf + state]
    elif state >= 0 and link == _NORMAL:
        mean, variance = totals[source, 0] + cpds.values[leaf], totals[source, 1] + cpds.values[leaf + 1]
        probability = _compute_interval_probability(cpds, variable, state, mean, variance)
    else:
        _combine_leaf(cpds, variable, leaf, totals, source, stack + last)
        distribution = totals[stack + last]
        if is_product:
            normalize_weights(distribution, cardinality)
        else:
            apply_link(cpds, variable, distribution)
        if state < 0:
            for index in range(np.uint64(cardinality)):
                value = distribution[index]
                out[np.uint64(offset) + index] = value if value > 0 else scratch.zero_probability
            return offset + cardinality
        probability = distribution[state]
    out[offset] = probability if probability > 0 else scratch.zero_probability
    return offset + 1


@compile_reduction
def _compute_dot_product(
    totals: np.ndarray, source: int, weights: np.ndarray, leaf: int, width: int
) -> float:
    product = 0.0
    for index in range(np.uint64(width)):
        product += totals[np.uint64(source), index] * weights[np.uint64(leaf) + index]
    return product


@compile_inlined
def _compute_interval_probability(
    cpds: PackedCPDs, variable: int, state: int, mean: float, variance: float
) -> float:
    lower = compute_bin_score(cpds, variable, state, mean, math.sqrt(variance))
    upper = compute_bin_score(cpds, variable, state + 1, mean, math.sqrt(variance))
    return compute_normal_mass(lower, upper)
