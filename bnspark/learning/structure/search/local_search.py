"""Iterated local search over variable orders. It reads no data.

A move reinserts one variable at its best position. An iteration perturbs the order by moving a few related
variables past each other, applies moves until none improves the cost, and is reverted if the cost increased.
"""

from collections.abc import Sequence

import numpy as np

from bnspark.jit import compile_nonallocating_kernel, compile_subroutine
from bnspark.learning.structure.search.candidate_index import CandidateIndex
from bnspark.learning.structure.search.order_moves import (
    FAMILY,
    HEAD,
    ORDER,
    POSITION,
    QUEUE,
    QUEUED,
    TAIL,
    Workspace,
    assign_family,
    draw_random,
    enqueue_variable,
    move_variable,
)
from bnspark.learning.structure.search_context import SearchContext

_ITERATIONS_PER_CALL = 2_000  # The deadline is checked between kernel calls.
_MAX_PERTURBATION_MOVES = 6


def search_orders(
    context: SearchContext,
    candidates: CandidateIndex,
    order: Sequence[int],
    iteration_count: int,
    seed: int,
) -> tuple[list[int], np.ndarray]:
    """Return an order that costs no more than `order`, and each variable's family index under it."""
    variable_count = len(order)
    state = np.zeros((4, variable_count), np.int64)
    state[ORDER], state[POSITION] = order, np.argsort(order)
    queue, counters = np.zeros((2, variable_count), np.int64), np.array([0, 0, seed, 0], np.int64)
    crossed_families = np.zeros(len(candidates.group_child), np.int64)
    interval_starts = np.zeros(variable_count + 1, np.int64)
    interval_costs = np.zeros((2, variable_count + 1))
    workspace = Workspace(
        state, state.copy(), interval_starts, interval_costs, crossed_families, queue, counters
    )
    for completed in range(0, iteration_count, _ITERATIONS_PER_CALL):
        _run_iterations(
            candidates, workspace, min(iteration_count - completed, _ITERATIONS_PER_CALL), context.tolerance
        )
        if context.has_timed_out():
            break
    return state[ORDER].tolist(), state[FAMILY]


@compile_subroutine
def _draw_related_variable(candidates: CandidateIndex, workspace: Workspace, variable: int) -> int:
    """Return a random variable of the current or a top-ranked family's conditions, else `variable`."""
    family = workspace.state[FAMILY, variable]
    if (
        candidates.condition_offsets[family] == candidates.condition_offsets[family + 1]
        or draw_random(workspace.counters) % 3 == 0
    ):
        family = candidates.family_offsets[variable] + draw_random(workspace.counters) % min(
            candidates.family_offsets[variable + 1] - candidates.family_offsets[variable], 8
        )
    first, end = candidates.condition_offsets[family], candidates.condition_offsets[family + 1]
    if first == end:
        return variable
    condition = candidates.conditions[first + draw_random(workspace.counters) % (end - first)]
    return max(condition, ~condition)


@compile_nonallocating_kernel
def _run_iterations(
    candidates: CandidateIndex, workspace: Workspace, iteration_count: int, tolerance: float
) -> None:
    """Descend to a local optimum, then run `iteration_count` iterations."""
    state, saved_state, counters = workspace.state, workspace.saved_state, workspace.counters
    variable_count = state.shape[1]
    for variable in range(variable_count):
        assign_family(candidates, state, variable)
        enqueue_variable(workspace.queue, counters, variable)
    excess = 0.0  # Cost of the saved state above the best so far, so that ties cannot drift upwards.
    for iteration in range(iteration_count + 1):
        variable = draw_random(counters) % variable_count
        perturbation_count = 1 + draw_random(counters) % _MAX_PERTURBATION_MOVES if iteration else 0
        while perturbation_count or counters[HEAD] < counters[TAIL]:
            if perturbation_count:
                other = _draw_related_variable(candidates, workspace, variable)
                moving, anchor = (variable, other) if draw_random(counters) & 1 else (other, variable)
                destination = state[POSITION, anchor]
                variable = other
                perturbation_count -= 1
            else:
                moving, destination = workspace.queue[QUEUE, counters[HEAD] % variable_count], -1
                counters[HEAD] += 1
            was_queued = workspace.queue[QUEUED, moving] and destination >= 0
            move_variable(candidates, workspace, moving, destination, tolerance)
            workspace.queue[QUEUED, moving] = was_queued
            if destination >= 0:
                enqueue_variable(workspace.queue, counters, moving)
        change = excess
        for variable in range(variable_count if iteration else 0):
            if state[FAMILY, variable] != saved_state[FAMILY, variable]:
                change += (
                    candidates.costs[state[FAMILY, variable]]
                    - candidates.costs[saved_state[FAMILY, variable]]
                )
        source, target = (state, saved_state) if change <= tolerance else (saved_state, state)
        excess = max(change, 0.0) if change <= tolerance else excess
        for row in range(len(state)):
            for variable in range(variable_count):
                target[row, variable] = source[row, variable]
