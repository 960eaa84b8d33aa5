"""The insertion move of `local_search`: evaluating and changing one variable's position in an order."""

from typing import NamedTuple

import numpy as np

from bnspark.jit import compile_inlined, compile_subroutine
from bnspark.learning.structure.search.candidate_index import CandidateIndex

# The rows of `state`: the variable at each position, and each variable's position, family, and mask of the
# candidate parents that follow it.
ORDER, POSITION, FAMILY, SUCCESSORS = range(4)
HEAD, TAIL, _RANDOM_STATE, _INTERVAL_COUNT = range(4)  # The entries of `counters`.
QUEUE, QUEUED = range(2)  # The rows of `queue`: a ring buffer and membership flags.


class Workspace(NamedTuple):
    """The mutable arrays of one search, allocated outside the kernel."""

    state: np.ndarray
    saved_state: np.ndarray
    # The start of each interval of equal-cost positions, then the position count.
    interval_starts: np.ndarray
    # [0, interval]: the moving variable's cost; [1, interval]: the cost change of the other variables.
    interval_costs: np.ndarray
    crossed_families: np.ndarray  # By group: the child's family after the moving variable crosses it.
    queue: np.ndarray  # The variables that may have a better position.
    counters: np.ndarray


@compile_subroutine
def draw_random(counters: np.ndarray) -> int:
    # Knuth's MMIX linear congruential generator.
    counters[_RANDOM_STATE] = counters[_RANDOM_STATE] * 6364136223846793005 + 1442695040888963407
    return counters[_RANDOM_STATE] >> 33 & 0x7FFFFFFF


@compile_subroutine
def _is_feasible(
    condition_offsets: np.ndarray, conditions: np.ndarray, state: np.ndarray, family: int, position: int
) -> bool:
    """Return whether the conditions of `family` hold with its child at `position`."""
    for index in range(condition_offsets[family], condition_offsets[family + 1]):
        condition = conditions[index]
        if (state[POSITION, max(condition, ~condition)] < position) != (condition >= 0):
            return False
    return True


@compile_subroutine
def _find_disjoint_mask(masks: np.ndarray, start: int, end: int, excluded: int) -> int:
    """Return the first index from `start` whose mask has no bit of `excluded`, or `end` if there is none."""
    while start < end and masks[np.uint64(start)] & excluded:  # Unsigned: no check for a negative index.
        start += 1
    return start


@compile_subroutine
def _compute_successor_mask(bit_variables: np.ndarray, state: np.ndarray, child: int, position: int) -> int:
    """Return the bits of the candidate parents of `child` that are at `position` or later."""
    mask = bit = 0
    while bit_variables[child, bit] >= 0:
        mask |= (state[POSITION, bit_variables[child, bit]] >= position) << bit
        bit += 1
    return mask


@compile_subroutine
def _find_feasible_family(
    family_masks: np.ndarray,
    condition_offsets: np.ndarray,
    conditions: np.ndarray,
    state: np.ndarray,
    family: int,
    position: int,
    successors: int,
) -> int:
    """Return the first family from `family` on that is feasible at `position`. The sentinel always is."""
    while True:
        family = _find_disjoint_mask(family_masks, family, len(family_masks), successors)
        if _is_feasible(condition_offsets, conditions, state, family, position):
            return family
        family += 1


@compile_subroutine
def assign_family(candidates: CandidateIndex, state: np.ndarray, variable: int) -> None:
    """Set the FAMILY and SUCCESSORS of `variable` from the positions in `state`."""
    position = state[POSITION, variable]
    state[SUCCESSORS, variable] = _compute_successor_mask(candidates.bit_variables, state, variable, position)
    state[FAMILY, variable] = _find_feasible_family(
        candidates.family_masks,
        candidates.condition_offsets,
        candidates.conditions,
        state,
        candidates.family_offsets[variable],
        position,
        state[SUCCESSORS, variable],
    )


@compile_inlined
def _find_crossed_family(candidates: CandidateIndex, state: np.ndarray, group: int, successors: int) -> int:
    """Return the best family of the group's child after the group's variable has crossed it in `state`."""
    condition_offsets, conditions = candidates.condition_offsets, candidates.conditions
    child, bit = candidates.group_child[group], candidates.group_masks[group]
    position, current = state[POSITION, child], state[FAMILY, child]
    if not successors & bit:  # Otherwise the crossing makes no family feasible.
        member, end = candidates.member_offsets[group], candidates.member_offsets[group + 1]
        low = member
        while low < end:  # Binary search for the end of the members that are cheaper than `current`.
            middle = (low + end) >> 1
            if candidates.group_members[middle] < current:
                low = middle + 1
            else:
                end = middle
        while True:
            member = _find_disjoint_mask(candidates.member_masks, member, end, successors)
            if member == end:
                break
            if _is_feasible(condition_offsets, conditions, state, candidates.group_members[member], position):
                return candidates.group_members[member]
            member += 1
    if bit and not candidates.family_masks[current] & successors:
        return current
    return _find_feasible_family(
        candidates.family_masks, condition_offsets, conditions, state, current, position, successors
    )


@compile_subroutine
def _split_interval(
    interval_starts: np.ndarray, interval_costs: np.ndarray, counters: np.ndarray, position: int
) -> int:
    """Return the interval that starts at `position`, splitting the interval that contains it if necessary."""
    interval = 0
    while interval_starts[interval] < position:
        interval += 1
    if interval_starts[interval] > position:
        counters[_INTERVAL_COUNT] += 1
        for later in range(counters[_INTERVAL_COUNT], interval, -1):
            interval_starts[later] = interval_starts[later - 1]
            interval_costs[0, later] = interval_costs[0, later - 1]
            interval_costs[1, later] = interval_costs[1, later - 1]
        interval_starts[interval] = position
        interval_costs[0, interval] = interval_costs[0, interval - 1]
        interval_costs[1, interval] = 0.0
    return interval


@compile_subroutine
def _compute_position_costs(candidates: CandidateIndex, workspace: Workspace, variable: int) -> None:
    """Fill `interval_costs[0]` with the order's cost, up to a constant, for each position of `variable`."""
    state = workspace.state
    interval_starts = workspace.interval_starts
    interval_costs = workspace.interval_costs
    counters = workspace.counters
    condition_offsets, conditions = candidates.condition_offsets, candidates.conditions
    variable_count, origin = state.shape[1], state[POSITION, variable]
    counters[_INTERVAL_COUNT] = 1
    interval_starts[0] = 0
    interval_starts[1] = variable_count
    interval_costs[0, 0] = np.inf
    interval_costs[1, 0] = 0.0
    # Positions from `unassigned_end` on have their cheapest family.
    family, unassigned_end = candidates.family_offsets[variable], variable_count
    family_masks, successors = candidates.family_masks, 0
    while unassigned_end:
        family = _find_disjoint_mask(family_masks, family, len(family_masks), successors)
        low, end = 0, variable_count
        for index in range(condition_offsets[family], condition_offsets[family + 1]):
            position = state[POSITION, max(conditions[index], ~conditions[index])]
            boundary = position + (position < origin)
            low, end = (max(low, boundary), end) if conditions[index] >= 0 else (low, min(end, boundary))
        if low < min(end, unassigned_end):
            first = _split_interval(interval_starts, interval_costs, counters, low)
            for interval in range(
                first, _split_interval(interval_starts, interval_costs, counters, min(end, unassigned_end))
            ):
                interval_costs[0, interval] = min(interval_costs[0, interval], candidates.costs[family])
        unassigned_end = min(low, unassigned_end) if end >= unassigned_end else unassigned_end
        successors = _compute_successor_mask(
            candidates.bit_variables, state, variable, unassigned_end - (unassigned_end <= origin)
        )
        family += 1
    for group in range(candidates.group_offsets[variable], candidates.group_offsets[variable + 1]):
        child = candidates.group_child[group]
        position, current = state[POSITION, child], state[FAMILY, child]
        state[POSITION, variable] = variable_count if origin < position else -1
        successors = state[SUCCESSORS, child] ^ candidates.group_masks[group]
        family = _find_crossed_family(candidates, state, group, successors)
        workspace.crossed_families[group] = family
        if family != current:
            change = candidates.costs[family] - candidates.costs[current]
            interval = _split_interval(
                interval_starts, interval_costs, counters, position + (position < origin)
            )
            interval_costs[1, interval] += change if origin < position else -change
    state[POSITION, variable] = origin
    cumulative_change = 0.0
    for interval in range(counters[_INTERVAL_COUNT]):
        cumulative_change += interval_costs[1, interval]
        interval_costs[0, interval] += cumulative_change


@compile_subroutine
def _select_best_position(workspace: Workspace, origin: int, tolerance: float) -> tuple[int, bool]:
    """Return a random minimum-cost position, and whether it improves on `origin` beyond the tolerance."""
    interval_starts = workspace.interval_starts
    costs = workspace.interval_costs[0]
    interval_count = workspace.counters[_INTERVAL_COUNT]
    min_cost, current_cost, tie_count = np.inf, np.inf, 0
    for interval in range(interval_count):
        min_cost = min(min_cost, costs[interval])
        current_cost = costs[interval] if interval_starts[interval] <= origin else current_cost
    for interval in range(interval_count):
        tie_count += (costs[interval] <= min_cost + tolerance) * (
            interval_starts[interval + 1] - interval_starts[interval]
        )
    offset, interval = draw_random(workspace.counters) % tie_count, -1
    while offset >= 0:
        interval += 1
        offset -= (costs[interval] <= min_cost + tolerance) * (
            interval_starts[interval + 1] - interval_starts[interval]
        )
    return interval_starts[interval + 1] + offset, costs[interval] < current_cost - 2 * tolerance


@compile_subroutine
def enqueue_variable(queue: np.ndarray, counters: np.ndarray, variable: int) -> None:
    if not queue[QUEUED, variable]:
        queue[QUEUED, variable] = 1
        queue[QUEUE, counters[TAIL] % queue.shape[1]] = variable
        counters[TAIL] += 1


@compile_subroutine
def _enqueue_conditions(
    condition_offsets: np.ndarray,
    conditions: np.ndarray,
    queue: np.ndarray,
    counters: np.ndarray,
    family: int,
) -> None:
    """Enqueue the variables in the conditions of `family`."""
    for index in range(condition_offsets[family], condition_offsets[family + 1]):
        enqueue_variable(queue, counters, max(conditions[index], ~conditions[index]))


@compile_subroutine
def move_variable(
    candidates: CandidateIndex, workspace: Workspace, variable: int, destination: int, tolerance: float
) -> None:
    """Move `variable` to `destination`, or to a minimum-cost position if `destination` is -1."""
    _compute_position_costs(candidates, workspace, variable)
    state, queue, counters = workspace.state, workspace.queue, workspace.counters
    condition_offsets, conditions = candidates.condition_offsets, candidates.conditions
    origin, should_enqueue = state[POSITION, variable], True
    if destination < 0:  # A move between equal costs enqueues nothing, which ensures termination.
        destination, should_enqueue = _select_best_position(workspace, origin, tolerance)
    queue[QUEUED, variable] = 1  # Its costs are current, so this move must not enqueue it.
    low, high = min(origin, destination), max(origin, destination)
    for group in range(candidates.group_offsets[variable], candidates.group_offsets[variable + 1]):
        child, family = candidates.group_child[group], workspace.crossed_families[group]
        if low <= state[POSITION, child] <= high:
            state[SUCCESSORS, child] ^= candidates.group_masks[group]
            if should_enqueue and family != state[FAMILY, child]:
                _enqueue_conditions(condition_offsets, conditions, queue, counters, state[FAMILY, child])
                _enqueue_conditions(condition_offsets, conditions, queue, counters, family)
                enqueue_variable(queue, counters, child)
            state[FAMILY, child] = family
    step = 1 if destination > origin else -1
    for position in range(origin, destination, step):
        state[ORDER, position] = state[ORDER, position + step]
        state[POSITION, state[ORDER, position]] = position
    state[ORDER, destination], state[POSITION, variable] = variable, destination
    previous_family = state[FAMILY, variable]
    assign_family(candidates, state, variable)
    if should_enqueue:
        _enqueue_conditions(condition_offsets, conditions, queue, counters, previous_family)
        _enqueue_conditions(condition_offsets, conditions, queue, counters, state[FAMILY, variable])
