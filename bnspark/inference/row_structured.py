"""The steps of row elimination for structured CPDs. Each compiles to nothing if `cpds` is None."""

import math

from bnspark.inference.packed_cpds import PackedCPDs
from bnspark.inference.row_factors import (
    FactorScratch,
    estimate_cell_cost,
    fill_factor,
    is_always_positive,
    reduce_family,
)
from bnspark.inference.row_layout import (
    CARDINALITY,
    CHILD,
    ELIMINATED,
    FIRST,
    OFFSET,
    SIZE,
    SLOT,
    STRIDE,
    STRUCTURED,
    VARIABLE,
    Workspace,
)
from bnspark.inference.row_values import (
    is_gaussian,
)
from bnspark.jit import compile_inlined


@compile_inlined
def evaluate_family(
    cpds: PackedCPDs | None, scratch: FactorScratch | None, workspace: Workspace, child: int
) -> float:
    """Return the log-probability of a fully observed structured family."""
    if cpds is None or scratch is None:
        return 0.0
    if not workspace.needs_likelihood and is_always_positive(cpds, child):
        return 0.0
    reduce_family(cpds, scratch, child, workspace.states)
    fill_factor(cpds, scratch, child, child - child, workspace.states, workspace.distribution)
    cell = workspace.distribution[0]
    return cell if is_gaussian(scratch.values, child) else math.log(cell)


@compile_inlined
def plan_structured_factors(
    cpds: PackedCPDs | None, workspace: Workspace, factor_count: int
) -> tuple[int, float]:
    """Lay out the structured factors in the arena. Return their end, and their cost less the sweeps'."""
    if cpds is None:
        return 0, 0.0
    slots, factors, axes, end, cost = workspace.slots, workspace.factors, workspace.axes, 0, 0.0
    for factor in range(factor_count):
        if factors[factor, OFFSET] >= 0:
            continue
        child, size, state_count = ~factors[factor, OFFSET], 1, 0
        for axis in range(factors[factor + 1, FIRST] - 1, factors[factor, FIRST] - 1, -1):
            cardinality = slots[axes[axis, SLOT], CARDINALITY]
            axes[axis, STRIDE], size = size, min(size * cardinality, len(workspace.arena) + 1)
            state_count += cardinality
        factors[factor, ELIMINATED], factors[factor, CHILD] = STRUCTURED, child
        factors[factor, OFFSET], factors[factor, SIZE] = end, size
        end += size
        cell_cost = estimate_cell_cost(cpds, child, workspace.states[child] >= 0)
        cost += (size - workspace.cost_limit.sweep_count * state_count) * cell_cost
    return end, cost


@compile_inlined
def fill_structured_factors(
    cpds: PackedCPDs | None, scratch: FactorScratch | None, workspace: Workspace, factor_count: int
) -> None:
    if cpds is None or scratch is None:
        return
    factors, states = workspace.factors, workspace.states
    for factor in range(factor_count):
        if factors[factor, ELIMINATED] != STRUCTURED:
            continue
        child, first_axis = factors[factor, CHILD], factors[factor, FIRST]
        free_count = factors[factor + 1, FIRST] - first_axis - (states[child] < 0)
        for index in range(free_count):
            scratch.free_parents[index] = workspace.slots[workspace.axes[first_axis + index, SLOT], VARIABLE]
        cells = workspace.arena[factors[factor, OFFSET] : factors[factor, OFFSET] + factors[factor, SIZE]]
        reduce_family(cpds, scratch, child, states)
        fill_factor(cpds, scratch, child, free_count, states, cells)
        has_logarithms = is_gaussian(scratch.values, child) and states[child] >= 0
        for cell in range(0 if has_logarithms else len(cells)):
            cells[cell] = math.log(cells[cell])
