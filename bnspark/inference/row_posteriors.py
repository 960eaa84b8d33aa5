"""The backward pass over a row's eliminated variables: expected counts and marginals of its unknown cells."""

import math

import numpy as np

from bnspark.inference.row_elimination import (
    collect_factors,
    eliminate_slots,
    load_row,
    sum_scalar_messages,
)
from bnspark.inference.row_layout import (
    CARDINALITY,
    CONSUMER,
    ELIMINATED,
    FACTOR,
    FIRST,
    LAST_AXIS,
    LEVEL,
    NONE,
    OFFSET,
    PREVIOUS_AXIS,
    SIZE,
    SLOT,
    STRIDE,
    STRUCTURED,
    VARIABLE,
    PackedNetwork,
    Workspace,
)
from bnspark.inference.row_products import get_product_layout, map_cells
from bnspark.jit import compile_inlined, compile_nonallocating_kernel


@compile_inlined
def _distribute_beliefs(
    workspace: Workspace, first_message: int, end: int, counts: np.ndarray, weight: float
) -> None:
    """Add `weight` times each family's posterior to `counts`.

    Each conditional becomes its clique's posterior, whose axes are then summed out from the last. The first
    cell of each state is left with the marginal of the eliminated slot.
    """
    slots, factors, axes, arena = workspace.slots, workspace.factors, workspace.axes, workspace.arena
    for message in range(first_message, end):  # From here on a message holds the posterior of its variables.
        for cell in range(np.uint64(factors[message, SIZE])):
            arena[np.uint64(factors[message, OFFSET]) + cell] = (
                factors[message, FIRST] == factors[message + 1, FIRST]
            )
    for message in range(end - 1, first_message - 1, -1):
        start, cardinality, size = get_product_layout(workspace, message)
        first_axis = factors[message, FIRST]
        axis_count = factors[message + 1, FIRST] - first_axis
        for state in range(cardinality if axis_count else np.uint64(0)):
            for cell in range(size):
                arena[start + state * size + cell] *= arena[start - size + cell]
        for level in range(axis_count, -1, -1):
            _add_posteriors(workspace, message, level, counts, weight)
            for state in range(cardinality if level else np.uint64(0)):
                line, length = start + state * size, np.uint64(axes[first_axis + level - 1, STRIDE])
                for index in range(1, slots[axes[first_axis + level - 1, SLOT], CARDINALITY]):
                    part = line + np.uint64(index) * length
                    for cell in range(length):
                        arena[line + cell] += arena[part + cell]


@compile_inlined
def _add_posteriors(
    workspace: Workspace, message: int, level: int, counts: np.ndarray, weight: float
) -> None:
    """Pass the posterior over the first `level` axes of `message` to its factors of that level."""
    factors, axes, arena, indices = workspace.factors, workspace.axes, workspace.arena, workspace.cell_indices
    start, cardinality, size = get_product_layout(workspace, message)
    axis = workspace.slots[factors[message, ELIMINATED], LAST_AXIS]
    while axis != NONE:
        factor, stride, axis = axes[axis, FACTOR], np.uint64(axes[axis, STRIDE]), axes[axis, PREVIOUS_AXIS]
        is_table = factors[factor, ELIMINATED] == NONE
        if factors[factor, CONSUMER] != message or factors[factor, LEVEL] != level:
            continue
        if factors[factor, ELIMINATED] == STRUCTURED or (is_table and not len(counts)):
            continue
        cell_count = map_cells(workspace, message, factor)
        for state in range(cardinality):
            line, offset = start + state * size, state * stride
            if is_table:
                for cell in range(cell_count):
                    counts[indices[cell] + offset] += np.int64(arena[line + cell] * weight + 0.5)
            else:
                for cell in range(cell_count):
                    arena[indices[cell] + offset] += arena[line + cell]


@compile_nonallocating_kernel
def accumulate_expected_counts(
    network: PackedNetwork,
    workspace: Workspace,
    codes: np.ndarray,
    interventions: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    log_likelihoods: np.ndarray,
) -> None:
    """Add each row's family posteriors, times its fixed-point weight, to the integer `counts`.

    A row that is impossible gets the log-likelihood -inf, and one that overflows the arena NaN. Neither
    is counted.
    """
    no_target = len(codes)
    for row in range(len(weights)):
        load_row(codes, row, workspace)
        slot_count, factor_count, log_likelihood = collect_factors(
            network, workspace, no_target, interventions[row], row < 0, counts, weights[row]
        )
        end = factor_count + slot_count - 1
        if eliminate_slots(network, workspace, slot_count, factor_count, row >= 0):
            log_likelihoods[row] = log_likelihood + sum_scalar_messages(workspace, factor_count, end)
        else:
            log_likelihoods[row] = math.nan
        if log_likelihoods[row] > -math.inf:
            _distribute_beliefs(workspace, factor_count, end, counts, float(weights[row]))
        else:
            collect_factors(network, workspace, no_target, interventions[row], row < 0, counts, -weights[row])


@compile_nonallocating_kernel
def accumulate_marginals(
    network: PackedNetwork,
    workspace: Workspace,
    codes: np.ndarray,
    interventions: np.ndarray,
    starts: np.ndarray,
    marginals: np.ndarray,
    log_likelihoods: np.ndarray,
) -> None:
    """Add the posterior of each unknown cell to `marginals`, from `starts[variable, row]` on."""
    slots, factors, arena = workspace.slots, workspace.factors, workspace.arena
    no_counts = workspace.states[:0]
    for row in range(len(log_likelihoods)):
        load_row(codes, row, workspace)
        slot_count, factor_count, log_likelihood = collect_factors(
            network, workspace, len(codes), interventions[row], row >= 0, no_counts, row
        )
        end = factor_count + slot_count - 1
        if not eliminate_slots(network, workspace, slot_count, factor_count, row >= 0):
            log_likelihoods[row] = math.nan if log_likelihood > -math.inf else log_likelihood
            continue
        log_likelihoods[row] = log_likelihood + sum_scalar_messages(workspace, factor_count, end)
        _distribute_beliefs(workspace, factor_count, end, no_counts, log_likelihood)
        for message in range(factor_count, end if log_likelihoods[row] > -math.inf else 0):
            start, cardinality, size = get_product_layout(workspace, message)
            first = np.uint64(starts[slots[factors[message, ELIMINATED], VARIABLE], row])
            for state in range(cardinality):
                marginals[first + state] += arena[start + state * size]
