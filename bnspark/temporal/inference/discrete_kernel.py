"""The frontier algorithm: forward-backward over discrete nodes, one factor at a time.

A belief is a table over the frontier: the unknown nodes that a later factor reads. The first node of its
scope changes fastest. A factor's table has an axis for each unknown parent, then the node's own, which
changes fastest and has size 1 if the node is observed.
"""

from typing import NamedTuple

import numpy as np

from bnspark.jit import compile_nonallocating_kernel, compile_subroutine

_MIN_BELIEF = 1e-290  # A smaller one counts as zero, so that its backward message cannot overflow.


class Factors(NamedTuple):
    parents: np.ndarray  # As in `Nodes`.
    last_uses: np.ndarray
    is_first: np.ndarray
    is_probe: np.ndarray
    sizes: np.ndarray  # [node]: the length of its own axis.
    offsets: np.ndarray  # [node + 1], into `tables`
    tables: np.ndarray


class Workspace(NamedTuple):
    """Beliefs and scopes are stored before each node of one segment, and after its last node."""

    beliefs: np.ndarray
    belief_offsets: np.ndarray
    scopes: np.ndarray  # [node in the segment, axis], which ends with -1
    indices: np.ndarray  # [2, cell of a belief]: its first cell in the factor, and in the next belief.
    messages: np.ndarray  # [2, cell of a belief]


@compile_subroutine
def _map_cells(factors: Factors, node: int, work: Workspace, depth: int) -> tuple[int, int, int]:
    """Fill `indices` and the next scope. Return the sizes of both beliefs, and the stride of `node`."""
    cell_count, next_count, axis, next_axis = 1, 1, 0, 0
    work.indices[0, 0] = work.indices[1, 0] = 0
    while work.scopes[depth, axis] >= 0:
        member = work.scopes[depth, axis]
        factor_stride, stride = 0, factors.sizes[node]
        for index in range(factors.parents.shape[1] - 1, -1, -1):
            parent = factors.parents[node, index]
            if parent == member:
                factor_stride = stride
            if parent >= 0:
                stride *= factors.sizes[parent]
        next_stride = 0
        if factors.last_uses[member] > node:
            work.scopes[depth + 1, next_axis] = member
            next_stride, next_count, next_axis = next_count, next_count * factors.sizes[member], next_axis + 1
        for state in range(1, factors.sizes[member]):
            for cell in range(cell_count):
                work.indices[0, state * cell_count + cell] = work.indices[0, cell] + state * factor_stride
                work.indices[1, state * cell_count + cell] = work.indices[1, cell] + state * next_stride
        cell_count, axis = cell_count * factors.sizes[member], axis + 1
    node_stride = 0
    if factors.sizes[node] > 1 and factors.last_uses[node] > node:
        work.scopes[depth + 1, next_axis] = node
        node_stride, next_count, next_axis = next_count, next_count * factors.sizes[node], next_axis + 1
    work.scopes[depth + 1, next_axis] = -1
    return cell_count, next_count, node_stride


@compile_subroutine
def _absorb_factor(factors: Factors, node: int, work: Workspace, depth: int) -> float:
    """Store the next belief, and return its normalizer. If that is zero, the belief is invalid."""
    cell_count, next_count, stride = _map_cells(factors, node, work, depth)
    start, offset = work.belief_offsets[depth], factors.offsets[node]
    output = work.belief_offsets[depth + 1] = start + cell_count
    for cell in range(output, output + next_count):
        work.beliefs[cell] = 0.0
    total = 0.0
    for cell in range(cell_count):
        belief = work.beliefs[start + cell]
        if belief > _MIN_BELIEF:
            source, target = offset + work.indices[0, cell], output + work.indices[1, cell]
            for state in range(factors.sizes[node]):
                product = belief * factors.tables[source + state]
                work.beliefs[target + state * stride] += product
                total += product
    for cell in range(output, output + next_count):
        work.beliefs[cell] /= total
    work.belief_offsets[depth + 2] = output + next_count
    return total


@compile_subroutine
def _run_backward_pass(
    factors: Factors, first: int, end: int, work: Workspace, totals: np.ndarray, posteriors: np.ndarray
) -> None:
    for cell in range(work.belief_offsets[end - first + 1] - work.belief_offsets[end - first]):
        work.messages[end % 2, cell] = 1.0
    for node in range(end - 1, first - 1, -1):
        cell_count, _, stride = _map_cells(factors, node, work, node - first)
        start, scale = work.belief_offsets[node - first], 1 / abs(totals[node])
        for cell in range(cell_count):
            belief, message = work.beliefs[start + cell], 0.0
            if belief > _MIN_BELIEF:
                source, target = factors.offsets[node] + work.indices[0, cell], work.indices[1, cell]
                for state in range(factors.sizes[node]):
                    following = work.messages[(node + 1) % 2, target + state * stride]
                    product = factors.tables[source + state] * scale * following
                    posteriors[source + state] += belief * product
                    message += product
            work.messages[node % 2, cell] = message


@compile_nonallocating_kernel
def run_forward_backward(
    factors: Factors,
    segments: np.ndarray,
    is_requested: np.ndarray,
    work: Workspace,
    totals: np.ndarray,
    posteriors: np.ndarray,
) -> None:
    """Add the posterior of each cell of `tables`, given the evidence up to the end of its segment.

    Only segments that are in the mask `is_requested` get posteriors. `totals` receives the likelihood of each
    node. An observation of probability zero is ignored, and its total is negative.
    """
    for segment in range(len(segments) - 1):
        first, end = segments[segment], segments[segment + 1]
        if factors.is_first[first]:
            work.beliefs[0], work.scopes[0, 0] = 1.0, -1
        for node in range(first, end):
            totals[node] = _absorb_factor(factors, node, work, node - first)
            if totals[node] == 0:
                for cell in range(factors.offsets[node], factors.offsets[node + 1]):
                    factors.tables[cell] = 1.0
                totals[node] = -_absorb_factor(factors, node, work, node - first)
        if is_requested[segment]:
            _run_backward_pass(factors, first, end, work, totals, posteriors)
        if not factors.is_probe[first]:
            start = work.belief_offsets[end - first]
            for cell in range(work.belief_offsets[end - first + 1] - start):
                work.beliefs[cell] = work.beliefs[start + cell]
            for axis in range(work.scopes.shape[1]):
                work.scopes[0, axis] = work.scopes[end - first, axis]
