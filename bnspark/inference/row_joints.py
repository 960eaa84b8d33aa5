"""The joint probability of each row's observed cells and each state of a target."""

import math

import numpy as np

from bnspark.inference.row_elimination import collect_factors, eliminate_slots, load_row, sum_scalar_messages
from bnspark.inference.row_layout import (
    CARDINALITY,
    CONSUMER,
    ELIMINATED,
    FIRST,
    NO_COST_LIMIT,
    NONE,
    OFFSET,
    SLOT,
    STRIDE,
    USE_COUNT,
    CostLimit,
    PackedNetwork,
    Workspace,
    allocate_workspace,
    get_padded_length,
)
from bnspark.inference.row_values import NO_VALUES
from bnspark.jit import compile_inlined, compile_nonallocating_kernel

ARENA_CELLS = 1 << 20


def compute_log_joints(
    network: PackedNetwork,
    codes: np.ndarray,
    target: int | None,
    arena_cells: int,
    cost_limit: CostLimit = NO_COST_LIMIT,
    needs_likelihood: bool = True,
    values: np.ndarray = NO_VALUES,
) -> np.ndarray:
    """Return log P(target state, observed cells) as [state, row], less a term that all states share.

    The shared term follows the last state, so that cells outside the target's Markov blanket cannot change
    even the last digit of its posterior. It is NaN for a row whose factors exceed `arena_cells` or
    `cost_limit`. `codes` is [variable, row] and negative where unknown, as the target must be. Without
    `needs_likelihood`, the shared term is arbitrary, except that -inf implies an impossible row.
    """
    variable_count, row_count = codes.shape
    padded = np.empty((variable_count, get_padded_length(row_count)), np.int16)
    padded[:, :row_count] = codes
    target = variable_count if target is None else target
    joints = np.zeros((network.sizes[target, 0] + 1, row_count))
    workspace = allocate_workspace(network, arena_cells, cost_limit, needs_likelihood, values)
    _fill_joints(network, workspace, padded, target, joints)
    return joints


@compile_inlined
def _retain_target_component(workspace: Workspace, slot_count: int, factor_count: int) -> int:
    """Remove the factors that no unknown cells connect to the target. Return the number of the others."""
    slots, factors, axes = workspace.slots, workspace.factors, workspace.axes
    slots[0, USE_COUNT], has_grown = 1, True  # Marks the slots of the component.
    while has_grown:
        has_grown = False
        for factor in range(factor_count):
            first, end, marked_count = factors[factor, FIRST], factors[factor + 1, FIRST], 0
            for axis in range(first, end):
                marked_count += slots[axes[axis, SLOT], USE_COUNT]
            if 0 < marked_count < end - first:
                has_grown = True
                for axis in range(first, end):
                    slots[axes[axis, SLOT], USE_COUNT] = 1
    retained_count = axis_count = end = 0
    for factor in range(factor_count):
        first, end = end, factors[factor + 1, FIRST]
        if slots[axes[first, SLOT], USE_COUNT]:
            for axis in range(first, end):
                axes[axis_count, SLOT], axes[axis_count, STRIDE] = axes[axis, SLOT], axes[axis, STRIDE]
                axis_count += 1
            factors[retained_count, OFFSET] = factors[factor, OFFSET]
            retained_count += 1
            factors[retained_count, FIRST] = axis_count
    for slot in range(slot_count):
        if not slots[slot, USE_COUNT]:  # It is still eliminated, at no cost.
            slots[slot, CARDINALITY] = 1
        slots[slot, USE_COUNT] = 0
    return retained_count


@compile_nonallocating_kernel
def _fill_joints(
    network: PackedNetwork, workspace: Workspace, codes: np.ndarray, target: int, joints: np.ndarray
) -> None:
    factors, cardinality = workspace.factors, len(joints) - 1
    no_intervention, no_counts = len(codes), workspace.states[:0]
    for row in range(joints.shape[1]):
        load_row(codes, row, workspace)
        slot_count, factor_count, shared = collect_factors(
            network, workspace, target, no_intervention, row < 0, no_counts, row
        )
        if not workspace.needs_likelihood:
            factor_count = _retain_target_component(workspace, slot_count, factor_count)
        if not eliminate_slots(network, workspace, slot_count, factor_count, row < 0):
            joints[cardinality, row] = math.nan
            continue
        end = factor_count + slot_count - 1
        joints[cardinality, row] = shared + sum_scalar_messages(workspace, factor_count, end)
        for factor in range(end):
            axis = factors[factor, FIRST]
            if factors[factor, CONSUMER] == NONE and axis < factors[factor + 1, FIRST]:
                source = network.log_tables if factors[factor, ELIMINATED] == NONE else workspace.arena
                for state in range(cardinality):
                    joints[state, row] += source[
                        factors[factor, OFFSET] + state * workspace.axes[axis, STRIDE]
                    ]
