"""Compiled loops over a batch of rows. `states` is int32 [variable, row]."""

import numpy as np

from bnspark.inference.packed_cpds import (
    FIRST_BRANCH,
    FIRST_TERM,
    IS_PRODUCT,
    TESTED_VARIABLE,
    WIDTH,
    PackedCPDs,
    apply_link,
    normalize_weights,
)
from bnspark.jit import compile_inlined, compile_nonallocating_kernel, compile_reduction

BLOCK_ROWS = 64  # The distributions of a block stay in the L1 cache while every term is applied to them.


@compile_nonallocating_kernel
def fill_distributions(
    cpds: PackedCPDs, variable: int, states: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    """Write P(`variable` | parents) to `out` [row, state]. `offsets` is int64 scratch of BLOCK_ROWS."""
    width, is_product = np.uint64(cpds.variables[variable, WIDTH]), cpds.variables[variable, IS_PRODUCT]
    for start in range(0, len(out), BLOCK_ROWS):
        block = out[start : start + BLOCK_ROWS]
        block[:] = is_product
        for term in range(cpds.variables[variable, FIRST_TERM], cpds.variables[variable + 1, FIRST_TERM]):
            _find_leaves(cpds, term, states, np.uint64(start), np.uint64(len(block)), offsets)
            if not is_product:
                for row in range(np.uint64(len(block))):
                    offset = np.uint64(~offsets[row])
                    for index in range(width):
                        block[row, index] += cpds.values[offset + index]
            elif width == 2:
                for row in range(np.uint64(len(block))):
                    offset = np.uint64(~offsets[row])
                    block[row, 0] *= cpds.weights[offset]
                    block[row, 1] *= cpds.weights[offset + np.uint64(1)]
            else:
                for row in range(np.uint64(len(block))):
                    offset = np.uint64(~offsets[row])
                    for index in range(width):
                        block[row, index] *= cpds.weights[offset + index]
        for block_row in range(len(block)):
            if is_product:
                normalize_weights(block[block_row], cpds.variables[variable, WIDTH])
            else:
                apply_link(cpds, variable, block[block_row])


@compile_inlined
def _find_leaves(
    cpds: PackedCPDs, term: int, states: np.ndarray, start: np.uint64, count: np.uint64, out: np.ndarray
) -> None:
    """Write ~(the offset of the term's leaf) for `count` rows from `start` on, one tree level at a time."""
    root = cpds.roots[term]
    if root < 0:
        out[:] = root
        return
    tested, first_branch = cpds.nodes[root, TESTED_VARIABLE], cpds.nodes[root, FIRST_BRANCH]
    deepest = -1
    for row in range(count):
        out[row] = cpds.branches[np.uint64(first_branch + states[np.uint64(tested), start + row])]
        deepest = max(deepest, out[row])
    while deepest >= 0:
        deepest = -1
        for row in range(count):
            if out[row] >= 0:
                node = np.uint64(out[row])
                state = states[np.uint64(cpds.nodes[node, TESTED_VARIABLE]), start + row]
                out[row] = cpds.branches[np.uint64(cpds.nodes[node, FIRST_BRANCH] + state)]
                deepest = max(deepest, out[row])


@compile_reduction
def _sum_products(probabilities: np.ndarray, weights: np.ndarray) -> float:
    total = 0.0
    for state in range(np.uint64(len(weights))):
        total += probabilities[state] * weights[state]
    return total


@compile_nonallocating_kernel
def draw_states(
    probabilities: np.ndarray, weights: np.ndarray, uniform: np.ndarray, out: np.ndarray, totals: np.ndarray
) -> None:
    """Draw each row's state in proportion to `probabilities` [row, state] × `weights`, and write the sums."""
    for row in range(np.uint64(len(out))):
        totals[row] = _sum_products(probabilities[row], weights)
        threshold, cumulative, state = uniform[row] * totals[row], 0.0, 0
        for index in range(np.uint64(len(weights) - 1)):  # Counting has no branch to mispredict.
            cumulative += probabilities[row, index] * weights[index]
            state += cumulative <= threshold
        while state > 0 and probabilities[row, state] * weights[state] == 0:  # Only after rounding.
            state -= 1
        out[row] = state
