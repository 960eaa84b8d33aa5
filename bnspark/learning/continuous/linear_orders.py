"""Iterated local search over the orders of linear Gaussian variables. It reads only covariance matrices.

As in BOSS (Andrews et al., 2023) and FLOP (Wienöbst et al., 2025), a move reinserts one variable at its best
position, and each family that it passes is selected again from its previous parents. The search over tables
instead chooses among families that were scored in advance, and misses those that a dense graph needs.
"""

from typing import NamedTuple

import numpy as np

from bnspark.core.graph.records import Parents
from bnspark.jit import compile_nonallocating_kernel, compile_subroutine
from bnspark.learning.continuous.grow_shrink import Families, LinearProblem, Scratch, select_parents

_MAX_MOVES_PER_VARIABLE = 20  # In one descent. Rounding error could otherwise prolong it.
_MAX_PERTURBATION_MOVES = 4


class _Order(NamedTuple):
    variables: np.ndarray  # [position]
    positions: np.ndarray  # [variable]
    is_pending: np.ndarray  # bool [variable]: it may have a better position


class OrderSearch:
    """An order with the best families found for it. They are a local optimum after each call."""

    def __init__(self, problem: LinearProblem, order: list[int], max_parents: int, tolerance: float) -> None:
        size, self._problem, self._tolerance = len(order), problem, tolerance
        self._order = _Order(np.array(order, np.int64), np.argsort(order), np.ones(size, bool))
        self._families = Families(
            np.zeros((size + 2, max_parents), np.int64),
            np.zeros(size + 2, np.int64),
            np.zeros(size + 2),
            np.zeros((size + 2, size), bool),
        )
        self._scratch = Scratch(np.empty((max_parents, size)), np.empty((2, size)), np.empty(max_parents))
        self._run_moves([], selects_all=True)

    @property
    def cost(self) -> float:
        return float(self._families.costs[:-2].sum())

    @property
    def graph(self) -> Parents:
        families = zip(self._families.parents[:-2].tolist(), self._families.counts.tolist(), strict=False)
        return tuple(tuple(sorted(parents[:count])) for parents, count in families)

    def perturb_order(self, generator: np.random.Generator) -> bool:
        """Move some members of a family and descend. Undo a rise in cost, and return whether it fell."""
        arrays, cost = (*self._order, *self._families), self.cost
        saved = [array.copy() for array in arrays]
        counts, parents, moves = self._families.counts[:-2], self._families.parents, []
        # Large families are the sign of a wrong order.
        weights = counts**2 + 0.1
        child = int(generator.choice(len(counts), p=weights / weights.sum()))
        members = [child, *parents[child, : counts[child]].tolist()]
        for _ in range(generator.integers(1, _MAX_PERTURBATION_MOVES + 1)):
            moving, anchor = generator.choice(members, 2)
            moves.append((int(moving), int(generator.integers(len(counts)) if moving == anchor else anchor)))
        self._run_moves(moves, selects_all=False)
        if self.cost > cost + self._tolerance:
            for array, previous in zip(arrays, saved, strict=True):
                array[:] = previous
        return self.cost < cost - 1e3 * self._tolerance

    def _run_moves(self, moves: list[tuple[int, int]], selects_all: bool) -> None:
        state = self._problem, self._families, self._scratch, self._order
        _move_and_descend(*state, np.array(moves, np.int64).reshape(-1, 2), selects_all, self._tolerance)


@compile_subroutine
def _has_parent(families: Families, slot: int, variable: int) -> bool:
    is_found = False
    for parent in families.parents[slot, : families.counts[slot]]:
        is_found |= parent == variable
    return is_found


@compile_subroutine
def _copy_family(families: Families, source: int, target: int) -> None:
    families.counts[target], families.costs[target] = families.counts[source], families.costs[source]
    for index in range(families.counts[source]):
        families.parents[target, index] = families.parents[source, index]


@compile_subroutine
def _mark_family(families: Families, order: _Order, child: int) -> None:
    order.is_pending[child] = True
    for parent in families.parents[child, : families.counts[child]]:
        order.is_pending[parent] = True


@compile_subroutine
def _pass_variables(
    problem: LinearProblem,
    families: Families,
    scratch: Scratch,
    order: _Order,
    moving: int,
    end: int,
    commits: bool | np.bool_,
) -> tuple[int, float]:
    """Move the variable `moving` to position `end`. Return the best position on the way, and its cost change.

    Unless `commits` is set, the new families go to the trial slots and the order is left as it is.
    """
    origin, positions, size = order.positions[moving], order.positions, len(order.positions)
    slot, step = moving if commits else size, 1 if end > origin else -1
    _copy_family(families, moving, slot)
    for variable in range(size):
        families.improves[slot, variable] = families.improves[moving, variable]
    best_position, best_change, change = origin, 0.0, 0.0
    for position in range(origin + step, end + step, step):
        other = order.variables[position]
        for side in range(2):  # The moving variable, then the one that it passes.
            child, source, parent = (other, other, moving) if side else (moving, slot, other)
            gains_candidate = (step > 0) != (side > 0)
            if (
                families.improves[source, parent]
                if gains_candidate
                else _has_parent(families, source, parent)
            ):
                target = size + 1 if side and not commits else source
                _copy_family(families, source, target)
                if commits:
                    _mark_family(families, order, child)
                change -= families.costs[target]
                added, removed = (parent, -1) if gains_candidate else (-1, parent)
                select_parents(problem, families, scratch, positions, target, child, position, added, removed)
                change += families.costs[target]
                if commits:
                    _mark_family(families, order, child)
        if change < best_change:
            best_position, best_change = position, change
    if commits:
        for position in range(origin, end, step):
            order.variables[position] = order.variables[position + step]
            positions[order.variables[position]] = position
        order.variables[end], positions[moving] = moving, end
    return best_position, best_change


@compile_nonallocating_kernel
def _move_and_descend(
    problem: LinearProblem,
    families: Families,
    scratch: Scratch,
    order: _Order,
    moves: np.ndarray,
    selects_all: bool,
    tolerance: float,
) -> None:
    """Move each `moves[i, 0]` past `moves[i, 1]`, then reinsert pending variables while that pays."""
    # NumPy scalars, because numba would compile a subroutine again for each literal argument.
    size, no_variable, commits = len(order.positions), np.int64(-1), np.bool_(True)
    for child in range(size if selects_all else 0):
        limit = order.positions[child]
        select_parents(
            problem, families, scratch, order.positions, child, child, limit, no_variable, no_variable
        )
    for move in moves:
        _pass_variables(problem, families, scratch, order, move[0], order.positions[move[1]], commits)
    moving = moves[-1, 0] if len(moves) else 0  # It comes last, since it would undo the move.
    for _ in range(_MAX_MOVES_PER_VARIABLE * size):
        for _ in range(size):
            moving = (moving + 1) % size
            if order.is_pending[moving]:
                break
        if not order.is_pending[moving]:
            break
        best_position, best_change = -1, -tolerance
        for end in (0, size - 1):
            position, change = _pass_variables(problem, families, scratch, order, moving, end, not commits)
            if change < best_change:
                best_position, best_change = position, change
        if best_position >= 0:
            _pass_variables(problem, families, scratch, order, moving, best_position, commits)
        order.is_pending[moving] = False
