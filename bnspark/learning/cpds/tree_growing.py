"""Greedy growth of a binary decision tree over the nonzero cells of a count table, with MDL pruning.

The code of a tree spends one bit on each node, and for each split names the parent and its two groups of
states. The code of a leaf's counts is their Dirichlet-multinomial evidence. The kernel works in nats.
"""

import math
from typing import NamedTuple

import numpy as np

from bnspark.jit import compile_inlined, compile_nonallocating_kernel, compile_subroutine
from bnspark.learning.cpds.tree_splits import (
    PairTable,
    cluster_rows,
    compute_log_likelihood,
    compute_split_cost,
    scan_rows,
    sum_groups,
)

MAX_NODES = 4_095
LEAF = -1
# Growth passes this many consecutive splits that do not pay, since parents may matter only jointly.
_LOOKAHEAD = 2
_NODE_COST = math.log(2)


class BinaryTree(NamedTuple):
    """Nodes in breadth-first order. Pruning leaves nodes that the root does not reach."""

    axes: np.ndarray  # int64 [node]: the tested parent, or LEAF
    first_children: np.ndarray  # int64 [node]: group g leads to the node first_children + g
    groups: np.ndarray  # int8 [node, parent state]: 0 or 1
    counts: np.ndarray  # float64 [node, child state]
    split_costs: np.ndarray  # float64 [node]: the code length of the split, with the bits of both children


class _Cells(NamedTuple):
    states: np.ndarray  # int64 [axis, cell]; the last axis is the child
    counts: np.ndarray  # float64 [cell]
    order: np.ndarray  # int64 [cell]: a permutation in which each node's cells are contiguous
    cardinalities: np.ndarray  # int64 [axis]
    is_ordered: np.ndarray  # bool [parent]


class _Buffers(NamedTuple):
    ranges: np.ndarray  # int64 [node, 2]: the node's slice of `order`
    deficits: np.ndarray  # int64 [node]: the number of consecutive splits above the node that did not pay
    evidence: np.ndarray  # float64 [node]
    histogram: np.ndarray  # float64 [parent state, child state], zero between uses
    groups: np.ndarray  # int64 [row of the pair table]
    group_counts: np.ndarray  # float64 [group, child state]
    state_values: np.ndarray  # float64 [child state]


def grow_tree(counts: np.ndarray, is_ordered: np.ndarray, prior: np.ndarray) -> BinaryTree:
    """Return the pruned tree for `counts` (parents, then child). `prior` holds the leaves' pseudo-counts."""
    indices = np.flatnonzero(counts)
    cells = _Cells(
        np.array(np.unravel_index(indices, counts.shape), np.int64),
        counts.ravel()[indices].astype(np.float64),
        np.arange(len(indices)),
        np.array(counts.shape, np.int64),
        np.array(is_ordered, bool),
    )
    width, cardinality = max(counts.shape[:-1]), counts.shape[-1]
    capacity = min(MAX_NODES, 2 * len(indices) + 1)
    tree = BinaryTree(
        np.full(capacity, LEAF),
        np.zeros(capacity, np.int64),
        np.zeros((capacity, width), np.int8),
        np.zeros((capacity, cardinality)),
        np.zeros(capacity),
    )
    tree.counts[0] = counts.reshape(-1, cardinality).sum(axis=0)
    buffers = _Buffers(
        np.zeros((capacity, 2), np.int64),
        np.zeros(capacity, np.int64),
        np.zeros(capacity),
        np.zeros((width, cardinality)),
        np.zeros(width, np.int64),
        np.zeros((2, cardinality)),
        np.zeros(cardinality),
    )
    table = PairTable(
        np.zeros(width, np.int64),
        np.zeros(width + 1, np.int64),
        np.zeros(len(indices), np.int64),
        np.zeros(len(indices)),
    )
    _grow_and_prune(cells, np.ascontiguousarray(prior), tree, table, buffers)
    return tree


@compile_subroutine
def _compute_log_evidence(counts: np.ndarray, prior: np.ndarray) -> float:
    total = weight = evidence = 0.0
    for state in range(len(counts)):
        total += counts[state]
        weight += prior[state]
        if counts[state] > 0:
            evidence += math.lgamma(counts[state] + prior[state]) - math.lgamma(prior[state])
    return evidence + math.lgamma(weight) - math.lgamma(total + weight)


@compile_inlined
def _fill_pair_table(cells: _Cells, node: int, axis: int, table: PairTable, buffers: _Buffers) -> int:
    """Count the parent `axis` and the child over the cells of `node`, and return the number of rows."""
    histogram, occupied = buffers.histogram, buffers.groups
    for state in range(cells.cardinalities[axis]):
        occupied[state] = 0
    for index in range(buffers.ranges[node, 0], buffers.ranges[node, 1]):
        cell = cells.order[index]
        histogram[cells.states[axis, cell], cells.states[-1, cell]] += cells.counts[cell]
        occupied[cells.states[axis, cell]] = 1
    row_count = entry = 0
    for state in range(cells.cardinalities[axis]):
        if occupied[state]:
            for child_state in range(histogram.shape[1]):
                if histogram[state, child_state] > 0:
                    table.child_states[entry] = child_state
                    table.counts[entry] = histogram[state, child_state]
                    histogram[state, child_state] = 0.0
                    entry += 1
            table.states[row_count] = state
            row_count += 1
            table.offsets[row_count] = entry
    return row_count


@compile_inlined
def _store_groups(
    table: PairTable, row_count: int, is_ordered: bool, buffers: _Buffers, state_groups: np.ndarray
) -> None:
    """Write the group of every state. An unoccupied state joins the nearer bin, or else the heavier group."""
    threshold, balance = 0, 0.0
    for row in range(row_count - 1):
        if not buffers.groups[row]:
            threshold = (table.states[row] + table.states[row + 1]) // 2
    for state in range(buffers.group_counts.shape[1]):
        balance += buffers.group_counts[1, state] - buffers.group_counts[0, state]
    for state in range(len(state_groups)):
        state_groups[state] = state > threshold if is_ordered else balance > 0
    for row in range(row_count):
        state_groups[table.states[row]] = buffers.groups[row]


@compile_inlined
def _select_split(
    cells: _Cells, node: int, prior: np.ndarray, tree: BinaryTree, table: PairTable, buffers: _Buffers
) -> float:
    """Store the best split of `node` in `tree`, and return what it saves, or -inf if there is none."""
    parent_count, best_saving = len(cells.is_ordered), -np.inf
    groups, group_counts = buffers.groups, buffers.group_counts
    for axis in range(parent_count):
        row_count, is_ordered = _fill_pair_table(cells, node, axis, table, buffers), cells.is_ordered[axis]
        if row_count < 2:
            continue
        selected = scan_rows(table, row_count, tree.counts[node], is_ordered, buffers.state_values)
        for row in range(row_count):
            groups[row] = row > selected if is_ordered else row == selected
        for is_clustered in range(1 if is_ordered or row_count < 4 else 2):
            if is_clustered:
                cluster_rows(table, row_count, groups, group_counts, buffers.state_values)
            right_count = sum_groups(table, row_count, groups, group_counts)
            cost = (
                2 * _NODE_COST
                + math.log(parent_count)
                + compute_split_cost(row_count, right_count, is_ordered)
            )
            saving = -cost - buffers.evidence[node]
            for group in range(2):
                saving += _compute_log_evidence(group_counts[group], prior)
            if saving > best_saving + 1e-9:
                best_saving, tree.axes[node], tree.split_costs[node] = saving, axis, cost
                _store_groups(table, row_count, is_ordered, buffers, tree.groups[node])
    return best_saving


@compile_inlined
def _split_node(cells: _Cells, node: int, left: int, tree: BinaryTree, buffers: _Buffers) -> None:
    """Divide the cells of `node` between the new nodes `left` and `left + 1`."""
    start, end = buffers.ranges[node, 0], buffers.ranges[node, 1]
    middle = start
    for index in range(start, end):
        cell = cells.order[index]
        group = tree.groups[node, cells.states[tree.axes[node], cell]]
        tree.counts[left + group, cells.states[-1, cell]] += cells.counts[cell]
        if not group:
            cells.order[index], cells.order[middle] = cells.order[middle], cell
            middle += 1
    tree.first_children[node] = left
    buffers.ranges[left, 0], buffers.ranges[left, 1] = start, middle
    buffers.ranges[left + 1, 0], buffers.ranges[left + 1, 1] = middle, end


@compile_nonallocating_kernel
def _grow_and_prune(
    cells: _Cells, prior: np.ndarray, tree: BinaryTree, table: PairTable, buffers: _Buffers
) -> None:
    buffers.ranges[0, 1] = len(cells.order)
    node, node_count = 0, 1
    while node < node_count:
        buffers.evidence[node] = _compute_log_evidence(tree.counts[node], prior)
        # No split can gain more than the node's entropy.
        if node_count + 2 <= len(tree.axes) and -compute_log_likelihood(tree.counts[node]) > 2 * _NODE_COST:
            saving = _select_split(cells, node, prior, tree, table, buffers)
            deficit = 0 if saving > 0 else buffers.deficits[node] + 1
            if saving > -np.inf and deficit <= _LOOKAHEAD:
                _split_node(cells, node, node_count, tree, buffers)
                buffers.deficits[node_count] = buffers.deficits[node_count + 1] = deficit
                node_count += 2
            else:
                tree.axes[node] = LEAF
        node += 1
    for node in range(node_count - 1, -1, -1):
        if tree.axes[node] != LEAF:
            left = tree.first_children[node]
            subtree = buffers.evidence[left] + buffers.evidence[left + 1] - tree.split_costs[node]
            if subtree > buffers.evidence[node]:
                buffers.evidence[node] = subtree
            else:
                tree.axes[node] = LEAF
