"""Variable elimination for one row at a time, each row with its own unknown variables.

Barren variables (unknown, with no observed descendant) are dropped, a fully observed family is one look-up,
and the remaining unknowns are eliminated in min-weight order. Factors hold logarithms, so nothing underflows.
A factor is a strided view into the network's tables or into a scratch arena. The factor of a structured CPD
is computed into the arena, over the row's unknown members only.

Eliminating a variable stores its message in the arena, followed by its distribution conditional on the
message's variables, which a backward pass can read. row_products.py has the layout.
"""

import numpy as np

from bnspark.inference.row_factors import (
    FactorScratch,
)
from bnspark.inference.row_layout import (
    BITS,
    CARDINALITY,
    CONSUMER,
    COST,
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
    USE_COUNT,
    VARIABLE,
    PackedNetwork,
    Workspace,
)
from bnspark.inference.row_products import multiply_factors, normalize_product
from bnspark.inference.row_structured import evaluate_family, fill_structured_factors, plan_structured_factors
from bnspark.inference.row_values import (
    load_values,
)
from bnspark.jit import compile_inlined

_INFINITE_COST = 1 << 60
_PRODUCT_CELL_COST = 16  # Of one cell of an elimination step, in the unit of `estimate_cell_cost`.


@compile_inlined
def load_row(codes: np.ndarray, row: int, workspace: Workspace) -> None:
    for variable in range(len(codes)):
        workspace.states[variable] = codes[variable, row]
    _load_numbers(workspace.scratch, row)


@compile_inlined
def _load_numbers(scratch: FactorScratch | None, row: int) -> None:
    if scratch is not None:
        load_values(scratch.values, row)


@compile_inlined
def collect_factors(
    network: PackedNetwork,
    workspace: Workspace,
    target: int,
    intervened: int,
    keep_barren: bool,
    counts: np.ndarray,
    increment: int,
) -> tuple[int, int, float]:
    """Create the row's slots and factors. Return their numbers and the observed families' log-probability.

    The family of `intervened` is left out. If `counts` is not empty, the cell of each fully observed
    family grows by `increment`.
    """
    families, members, states = network.families, network.members, workspace.states
    slot_indices, slots, factors, axes = (
        workspace.slot_indices,
        workspace.slots,
        workspace.factors,
        workspace.axes,
    )
    for variable in range(len(slot_indices)):
        slot_indices[variable] = NONE
    slot_indices[target], slots[0, VARIABLE], slots[0, CARDINALITY] = 0, target, network.sizes[target, 0]
    slots[0, BITS] = network.sizes[target, 1]
    slot_count, factor_count, axis_count, log_probability = 1, 0, 0, 0.0
    for family in range(len(families) - 1):
        child = np.uint64(families[family, VARIABLE])
        if states[child] < 0:
            if slot_indices[child] == NONE and not keep_barren:
                continue
        elif child == intervened:
            continue
        offset, first_axis = families[family, OFFSET], axis_count
        for index in range(np.uint64(families[family, FIRST]), np.uint64(families[family + 1, FIRST])):
            member = np.uint64(members[index, VARIABLE])
            if states[member] >= 0:
                offset += states[member] * members[index, STRIDE]
                continue
            if slot_indices[member] == NONE:
                slot_indices[member], slots[slot_count, VARIABLE] = slot_count, member
                slots[slot_count, CARDINALITY] = network.sizes[member, 0]
                slots[slot_count, BITS] = network.sizes[member, 1]
                slot_count += 1
            axes[axis_count, SLOT], axes[axis_count, STRIDE] = slot_indices[member], members[index, STRIDE]
            axis_count += 1
        if axis_count == first_axis and offset < 0:
            log_probability += evaluate_family(network.cpds, workspace.scratch, workspace, ~offset)
        elif axis_count == first_axis:
            log_probability += network.log_tables[np.uint64(offset)]
            if len(counts):
                counts[np.uint64(offset)] += increment
        else:
            factors[factor_count, ELIMINATED], factors[factor_count, CONSUMER] = NONE, NONE
            factors[factor_count, OFFSET], factors[factor_count + 1, FIRST] = offset, axis_count
            factor_count += 1
    return slot_count, factor_count, log_probability


@compile_inlined
def eliminate_slots(
    network: PackedNetwork, workspace: Workspace, slot_count: int, factor_count: int, keep_conditionals: bool
) -> bool:
    """Eliminate every slot but the target. Message i is factor `factor_count + i`.

    Return False, before any arithmetic, if the row exceeds the arena or the cost limit.
    """
    slots, factors, adjacency = workspace.slots, workspace.factors, workspace.adjacency
    for slot in range(slot_count):
        slots[slot, COST], slots[slot, LAST_AXIS] = 0, NONE
        for other in range(slot_count):
            adjacency[slot, other] = 0
    slots[0, COST] = _INFINITE_COST
    for factor in range(factor_count):
        _register_factor(workspace, factor)
    offset, cost = plan_structured_factors(network.cpds, workspace, factor_count)
    for message in range(factor_count, factor_count + slot_count - 1):
        slot = 1
        for other in range(2, slot_count):
            slot = other if slots[other, COST] < slots[slot, COST] else slot
        if not _create_message(workspace, slot, message, offset, slot_count):
            return False
        if factors[message + 1, FIRST] > factors[message, FIRST] + 1:
            _sort_axes(workspace, message)
        _consume_factors(workspace, message)
        _register_factor(workspace, message)
        offset += factors[message, SIZE] * (1 + keep_conditionals * slots[slot, CARDINALITY])
        if factors[message, SIZE] > 1:  # Sampling a single variable costs no less.
            cost += _PRODUCT_CELL_COST * factors[message, SIZE] * slots[slot, CARDINALITY]
    if offset > len(workspace.arena) or cost > workspace.cost_limit.base_cost:
        return False
    fill_structured_factors(network.cpds, workspace.scratch, workspace, factor_count)
    for message in range(factor_count, factor_count + slot_count - 1):
        multiply_factors(network, workspace, message)
        normalize_product(workspace, message, keep_conditionals)
    return True


@compile_inlined
def _register_factor(workspace: Workspace, factor: int) -> None:
    """Add a factor to the list of each of its slots, and make those slots adjacent."""
    slots, axes, adjacency = workspace.slots, workspace.axes, workspace.adjacency
    first, end = np.uint64(workspace.factors[factor, FIRST]), np.uint64(workspace.factors[factor + 1, FIRST])
    for axis in range(first, end):
        slot = np.uint64(axes[axis, SLOT])
        axes[axis, FACTOR], axes[axis, PREVIOUS_AXIS] = factor, slots[slot, LAST_AXIS]
        slots[slot, LAST_AXIS] = axis
        for other_axis in range(first, end):
            other = np.uint64(axes[other_axis, SLOT])
            if other != slot and not adjacency[slot, other]:
                adjacency[slot, other] = 1
                slots[slot, COST] += slots[other, BITS]


@compile_inlined
def _create_message(workspace: Workspace, slot: int, message: int, offset: int, slot_count: int) -> bool:
    """Detach `slot` and declare a factor over its neighbours. False if it would overflow the arena."""
    slots, factors, axes, adjacency = workspace.slots, workspace.factors, workspace.axes, workspace.adjacency
    size, axis = 1, factors[message, FIRST]
    slots[slot, COST] = _INFINITE_COST
    for other in range(slot_count):
        if adjacency[slot, other]:
            adjacency[other, slot] = 0
            slots[other, COST] -= slots[slot, BITS]
            axes[axis, SLOT], axes[axis, STRIDE] = other, size
            axis += 1
            size *= slots[other, CARDINALITY]
            if size > len(workspace.arena):
                return False
    factors[message, ELIMINATED], factors[message, CONSUMER] = slot, NONE
    factors[message, OFFSET], factors[message, SIZE], factors[message + 1, FIRST] = offset, size, axis
    return offset + size * (1 + slots[slot, CARDINALITY]) <= len(workspace.arena)


@compile_inlined
def _sort_axes(workspace: Workspace, message: int) -> None:
    """Put the axes first that most of the message's factors have, so that those factors have low levels."""
    slots, factors, axes = workspace.slots, workspace.factors, workspace.axes
    first, end = factors[message, FIRST], factors[message + 1, FIRST]
    axis = slots[factors[message, ELIMINATED], LAST_AXIS]
    while axis != NONE:
        factor, axis = axes[axis, FACTOR], axes[axis, PREVIOUS_AXIS]
        if factors[factor, CONSUMER] == NONE:
            for other in range(factors[factor, FIRST], factors[factor + 1, FIRST]):
                slots[axes[other, SLOT], USE_COUNT] += 1
    for axis in range(first + 1, end):  # A stable insertion sort.
        slot, position = axes[axis, SLOT], axis
        while position > first and slots[axes[position - 1, SLOT], USE_COUNT] < slots[slot, USE_COUNT]:
            axes[position, SLOT] = axes[position - 1, SLOT]
            position -= 1
        axes[position, SLOT] = slot
    stride, slots[factors[message, ELIMINATED], USE_COUNT] = 1, 0
    for axis in range(first, end):
        axes[axis, STRIDE], slots[axes[axis, SLOT], USE_COUNT] = stride, 0
        stride *= slots[axes[axis, SLOT], CARDINALITY]


@compile_inlined
def _consume_factors(workspace: Workspace, message: int) -> None:
    """Set the CONSUMER and the LEVEL of each remaining factor of the slot that `message` eliminates."""
    factors, axes = workspace.factors, workspace.axes
    first, end = factors[message, FIRST], factors[message + 1, FIRST]
    axis = workspace.slots[factors[message, ELIMINATED], LAST_AXIS]
    while axis != NONE:
        factor, axis = axes[axis, FACTOR], axes[axis, PREVIOUS_AXIS]
        if factors[factor, CONSUMER] == NONE:
            factors[factor, CONSUMER], factors[factor, LEVEL] = message, 0
            for message_axis in range(first, end):
                for other in range(factors[factor, FIRST], factors[factor + 1, FIRST]):
                    if axes[other, SLOT] == axes[message_axis, SLOT]:
                        factors[factor, LEVEL] = message_axis - first + 1


@compile_inlined
def sum_scalar_messages(workspace: Workspace, first_message: int, end: int) -> float:
    """Return the log-product of the messages that have no variable."""
    factors, total = workspace.factors, 0.0
    for message in range(first_message, end):
        if factors[message, FIRST] == factors[message + 1, FIRST]:
            total += workspace.arena[factors[message, OFFSET]]
    return total
