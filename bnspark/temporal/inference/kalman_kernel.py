"""The Kalman filter with one scalar equation at a time, and the Bryson-Frazier smoother.

Each node is `offset + Σ slope × unknown parent + noise`. An unknown node takes a free slot of the state, and
an observed one updates the state. The backward pass keeps the adjoints r and N, such that at any node

    smoothed mean = mean + P r,    smoothed covariance = P - P N P.

It equals the Rauch-Tung-Striebel smoother, but inverts no matrix.
"""

import math
from typing import NamedTuple

import numpy as np

from bnspark.jit import compile_nonallocating_kernel, compile_subroutine

_OBSERVED = -1  # The slot of an observed node.


class Equations(NamedTuple):
    parents: np.ndarray  # As in `Nodes`.
    last_uses: np.ndarray
    is_first: np.ndarray
    is_probe: np.ndarray
    slopes: np.ndarray  # Shaped like `parents`.
    offsets: np.ndarray
    variances: np.ndarray
    observations: np.ndarray  # NaN for an unknown node.


class Workspace(NamedTuple):
    """A state has the covariance matrix in its first rows, and the means in its last."""

    states: np.ndarray  # [3, slot + 1, slot]: the current state, the state before a probe, and N with r.
    expiries: np.ndarray  # [2, slot]: the last use of each slot's node, for the first two states.
    slots: np.ndarray  # [node]
    gains: np.ndarray  # [node in the segment, slot]: its covariance with the state before it.
    vector: np.ndarray  # [slot]


@compile_subroutine
def _predict_node(
    equations: Equations, node: int, work: Workspace, depth: int, width: int
) -> tuple[float, float]:
    """Fill the gains of `node`, and return its mean and variance given the earlier nodes."""
    mean, variance = equations.offsets[node], equations.variances[node]
    for slot in range(work.gains.shape[1]):
        work.gains[depth, slot] = 0.0
    for axis in range(equations.parents.shape[1]):
        if equations.parents[node, axis] >= 0:
            source, slope = work.slots[equations.parents[node, axis]], equations.slopes[node, axis]
            mean += slope * work.states[0, -1, source]
            for slot in range(width):
                work.gains[depth, slot] += slope * work.states[0, source, slot]
    explained = 0.0
    for axis in range(equations.parents.shape[1]):
        if equations.parents[node, axis] >= 0:
            source = work.slots[equations.parents[node, axis]]
            explained += equations.slopes[node, axis] * work.gains[depth, source]
    return mean, variance + max(explained, 0.0)


@compile_subroutine
def _run_forward_pass(
    equations: Equations, first: int, end: int, work: Workspace, width: int, results: np.ndarray
) -> int:
    """Absorb the nodes of one segment. `width` is the number of slots in use, which is returned."""
    for node in range(first, end):
        depth = node - first
        mean, variance = _predict_node(equations, node, work, depth, width)
        results[0, node], results[1, node] = mean, variance
        if math.isnan(equations.observations[node]):
            free = 0
            while free < width and work.expiries[0, free] >= node:
                free += 1
            width, work.slots[node] = max(width, free + 1), free
            work.expiries[0, free], work.gains[depth, free] = equations.last_uses[node], variance
            work.states[0, -1, free] = mean
            for slot in range(width):
                work.states[0, free, slot] = work.states[0, slot, free] = work.gains[depth, slot]
        else:
            work.slots[node] = _OBSERVED
            for row in range(width):
                gain = work.gains[depth, row] / variance
                work.states[0, -1, row] += gain * (equations.observations[node] - mean)
                for slot in range(width):
                    work.states[0, row, slot] -= gain * work.gains[depth, slot]
    return width


@compile_subroutine
def _run_backward_pass(
    equations: Equations, first: int, end: int, work: Workspace, width: int, results: np.ndarray
) -> None:
    """Each node adds `a shift` to r and `a u' + u a' + curvature a a'` to N, where a holds its slopes."""
    for row in range(width):
        work.states[2, -1, row] = 0.0
        for slot in range(width):
            work.states[2, row, slot] = 0.0
    for node in range(end - 1, first - 1, -1):
        depth, node_slot, variance = node - first, work.slots[node], results[1, node]
        linear = quadratic = 0.0
        for row in range(width):
            product = 0.0
            for slot in range(width):
                product += work.states[2, row, slot] * work.gains[depth, slot]
            work.vector[row] = (
                -product / variance if node_slot == _OBSERVED else work.states[2, row, node_slot]
            )
            linear += work.gains[depth, row] * work.states[2, -1, row]
            quadratic += work.gains[depth, row] * product
        if node_slot == _OBSERVED:
            shift = (equations.observations[node] - results[0, node] - linear) / variance
            curvature = (1 + quadratic / variance) / variance
        else:
            results[0, node], results[1, node] = results[0, node] + linear, variance - quadratic
            shift, curvature = work.states[2, -1, node_slot], work.states[2, node_slot, node_slot]
            work.states[2, -1, node_slot] = work.vector[node_slot] = 0.0
            for slot in range(width):
                work.states[2, node_slot, slot] = work.states[2, slot, node_slot] = 0.0
        for axis in range(equations.parents.shape[1]):
            if equations.parents[node, axis] >= 0:  # Half of the curvature goes into each copy of u.
                source = work.slots[equations.parents[node, axis]]
                work.vector[source] += curvature * equations.slopes[node, axis] / 2
        for axis in range(equations.parents.shape[1]):
            if equations.parents[node, axis] >= 0:
                source, slope = work.slots[equations.parents[node, axis]], equations.slopes[node, axis]
                work.states[2, -1, source] += slope * shift
                for slot in range(width):
                    work.states[2, source, slot] += slope * work.vector[slot]
                    work.states[2, slot, source] += slope * work.vector[slot]


@compile_subroutine
def _copy_state(work: Workspace, source: int, target: int, width: int) -> None:
    for row in range(width):
        work.expiries[target, row] = work.expiries[source, row]
        work.states[target, -1, row] = work.states[source, -1, row]
        for slot in range(width):
            work.states[target, row, slot] = work.states[source, row, slot]


@compile_nonallocating_kernel
def run_kalman_smoother(
    equations: Equations, segments: np.ndarray, is_requested: np.ndarray, work: Workspace, results: np.ndarray
) -> None:
    """Fill `results` [(mean, variance), node], given the earlier nodes.

    An unknown node in a segment of the mask `is_requested` is conditioned on that whole segment.
    """
    width = 0
    for segment in range(len(segments) - 1):
        first, end = segments[segment], segments[segment + 1]
        if equations.is_first[first]:
            width = 0
        if equations.is_probe[first]:
            _copy_state(work, 0, 1, width)
        new_width = _run_forward_pass(equations, first, end, work, width, results)
        if is_requested[segment]:
            _run_backward_pass(equations, first, end, work, new_width, results)
        if equations.is_probe[first]:
            _copy_state(work, 1, 0, width)
        else:
            width = new_width
