"""Blocked Gibbs sampling of DAGs (Goudie and Mukherjee, 2016).

A step removes the parents of four variables, and draws their four parent sets jointly from the exact
conditional distribution. Whether the result is acyclic depends only on each set's *class*: the block members
whose descendants it meets. The step therefore draws one of the 543 DAGs over the block, then a family of the
resulting class for each member. The chain moves between DAGs, so no order biases its prior.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from bnspark.core.graph.dag import find_cycle
from bnspark.jit import compile_kernel, compile_subroutine
from bnspark.statistics.requests import PAD

BLOCK_SIZE = 4
_CLASS_COUNT = 1 << BLOCK_SIZE
_NEGLIGIBLE_NATS = 18.0


class FamilyList(NamedTuple):
    """Families sorted by child, then by descending weight."""

    families: np.ndarray
    log_weights: np.ndarray
    offsets: np.ndarray  # Child v has the families offsets[v]:offsets[v + 1].
    required_neighbors: np.ndarray  # [variable, index], padded. These must be adjacent to the variable.


def run_chain(
    candidates: FamilyList,
    start: np.ndarray,
    blocks: np.ndarray,
    powers: np.ndarray,
    generator: np.random.Generator,
) -> np.ndarray:
    """Return [sweep, variable]: the index of each variable's family after each sweep, from `start`.

    `blocks` is [sweep, step, member]. A sweep targets the posterior raised to its entry of `powers`.
    """
    states = np.empty((len(blocks), len(start)), np.int32)
    uniforms = generator.random((*blocks.shape[:2], BLOCK_SIZE + 1))
    _run_sweeps(candidates, _list_block_graphs(), start.copy(), blocks, powers, uniforms, states)
    return states


@cache
def _list_block_graphs() -> np.ndarray:
    """Return [graph, member]: the bit mask of each member's parents, for every DAG over a block."""
    members = range(BLOCK_SIZE)
    masks = [[mask for mask in range(_CLASS_COUNT) if not mask >> member & 1] for member in members]
    return np.array(
        [
            graph
            for graph in product(*masks)
            if not find_cycle([[parent for parent in members if mask >> parent & 1] for mask in graph])
        ]
    )


@compile_subroutine
def _mark_descendants(
    families: np.ndarray, state: np.ndarray, block: np.ndarray, masks: np.ndarray, stack: np.ndarray
) -> None:
    """Set `masks[v]` to the block members that v is or descends from, without the arcs into the block."""
    for variable in range(len(state)):
        masks[variable] = -1
    for member in range(BLOCK_SIZE):
        masks[block[member]] = 1 << member
    for root in range(len(state)):
        stack[0], depth = root, 1 if masks[root] < 0 else 0
        while depth:
            variable, mask = stack[depth - 1], 0
            for column in range(1, families.shape[1]):
                parent = families[state[variable], column]
                if parent == PAD:
                    break
                if masks[parent] < 0:
                    stack[depth], mask = parent, -1
                    break
                mask |= masks[parent]
            masks[variable] = mask
            depth += 1 if mask < 0 else -1


@compile_subroutine
def _has_parent(families: np.ndarray, family: int, variable: int) -> bool:
    is_found = False
    for column in range(1, families.shape[1]):
        is_found |= families[family, column] == variable
    return is_found


@compile_subroutine
def _check_required_links(
    candidates: FamilyList, state: np.ndarray, block: np.ndarray, masks: np.ndarray, family: int, mask: int
) -> bool:
    """A neighbor in the block may instead take the child as a parent, unless it becomes its ancestor."""
    child = candidates.families[family, 0]
    for neighbor in candidates.required_neighbors[child]:
        if neighbor == PAD or _has_parent(candidates.families, family, neighbor):
            continue
        is_member = False
        for member in block:
            is_member |= member == neighbor
        if (
            mask & masks[neighbor]
            if is_member
            else not _has_parent(candidates.families, state[neighbor], child)
        ):
            return False
    return True


@compile_subroutine
def _classify_families(
    candidates: FamilyList,
    state: np.ndarray,
    block: np.ndarray,
    masks: np.ndarray,
    member: int,
    power: float,
    classes: np.ndarray,
    weights: np.ndarray,
    log_totals: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Set each family's class, and its weight relative to the first of that class. Sum the classes."""
    families, child = candidates.families, block[member]
    has_links = candidates.required_neighbors[child, 0] != PAD
    for mask in range(_CLASS_COUNT):
        log_totals[mask], totals[mask] = -np.inf, 0.0
    for family in range(candidates.offsets[child], candidates.offsets[child + 1]):
        log_weight, mask = power * candidates.log_weights[family], 0
        if not has_links and log_weight < log_totals[0] - _NEGLIGIBLE_NATS:  # Class 0 is always acyclic.
            break
        for column in range(1, families.shape[1]):
            if families[family, column] == PAD:
                break
            mask |= masks[families[family, column]]
        classes[family] = -1
        if mask >> member & 1 or log_weight < log_totals[mask] - _NEGLIGIBLE_NATS:
            continue
        if has_links and not _check_required_links(candidates, state, block, masks, family, mask):
            continue
        log_totals[mask] = max(log_totals[mask], log_weight)
        classes[family], weights[family] = mask, np.exp(log_weight - log_totals[mask])
        totals[mask] += weights[family]
    for mask in range(_CLASS_COUNT):
        log_totals[mask] += np.log(totals[mask])


@compile_subroutine
def _draw_block_graph(
    candidates: FamilyList,
    graphs: np.ndarray,
    block: np.ndarray,
    log_totals: np.ndarray,
    weights: np.ndarray,
    uniform: float,
) -> int:
    for graph in range(len(graphs)):
        weights[graph] = 0.0
        for member in range(BLOCK_SIZE):
            weights[graph] += log_totals[member, graphs[graph, member]]
    for first, second in np.ndindex(BLOCK_SIZE, BLOCK_SIZE):
        for neighbor in candidates.required_neighbors[block[first]]:
            for graph in range(len(graphs) if neighbor == block[second] else 0):
                if not (graphs[graph, first] >> second | graphs[graph, second] >> first) & 1:
                    weights[graph] = -np.inf
    maximum, total = -np.inf, 0.0
    for graph in range(len(graphs)):
        maximum = max(maximum, weights[graph])
    for graph in range(len(graphs)):
        if weights[graph] > maximum - _NEGLIGIBLE_NATS:
            total += np.exp(weights[graph] - maximum)
        weights[graph] = total
    graph = 0
    while weights[graph] <= uniform * total and weights[graph] < total:
        graph += 1
    return graph


@compile_kernel
def _run_sweeps(
    candidates: FamilyList,
    graphs: np.ndarray,
    state: np.ndarray,
    blocks: np.ndarray,
    powers: np.ndarray,
    uniforms: np.ndarray,
    states: np.ndarray,
) -> None:
    masks, stack = np.empty(len(state), np.int64), np.empty(len(state) + 1, np.int64)
    classes, weights = np.empty(len(candidates.families), np.int64), np.empty(len(candidates.families))
    log_totals, totals = np.empty((BLOCK_SIZE, _CLASS_COUNT)), np.empty((BLOCK_SIZE, _CLASS_COUNT))
    graph_weights = np.empty(len(graphs))
    for sweep in range(len(blocks)):
        for step in range(blocks.shape[1]):
            block, randoms, power = blocks[sweep, step], uniforms[sweep, step], powers[sweep]
            _mark_descendants(candidates.families, state, block, masks, stack)
            for member in range(BLOCK_SIZE):
                sums = log_totals[member], totals[member]
                _classify_families(candidates, state, block, masks, member, power, classes, weights, *sums)
            graph = _draw_block_graph(
                candidates, graphs, block, log_totals, graph_weights, randoms[BLOCK_SIZE]
            )
            for member in range(BLOCK_SIZE):
                mask, family, total = graphs[graph, member], candidates.offsets[block[member]], 0.0
                # The partial sums repeat those above, so the last one equals the total exactly.
                while total <= randoms[member] * totals[member, mask] and total < totals[member, mask]:
                    if classes[family] == mask:
                        total += weights[family]
                        state[block[member]] = family
                    family += 1
        for variable in range(len(state)):
            states[sweep, variable] = state[variable]
