"""From a grown binary tree to a `TreeCPD`: its description length, its leaves' estimates and its nodes."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from bnspark.core.cpds.decision_tree import DecisionTree
from bnspark.core.cpds.structured import Term, TreeCPD
from bnspark.learning.cpds.evidence import compute_evidence
from bnspark.learning.cpds.tree_growing import LEAF, BinaryTree
from bnspark.learning.parameters.estimation import estimate_probabilities
from bnspark.learning.parameters.shrinkage import compute_level_prior, estimate_marginal, normalize_rows


def compute_tree_saving(tree: BinaryTree) -> float:
    """Return the `FittedFamily.saving` of `tree`: the evidence of its leaves minus its own code length."""
    nodes = np.concatenate(_list_levels(tree))
    is_leaf = tree.axes[nodes] == LEAF
    split_bits = math.fsum(tree.split_costs[nodes[~is_leaf]]) / math.log(2)
    return compute_evidence(tree.counts[nodes[is_leaf]]).saving - split_bits


def list_tested_axes(tree: BinaryTree) -> set[int]:
    """Return the axes of the parents that `tree` tests."""
    return set(tree.axes[np.concatenate(_list_levels(tree))].tolist()) - {LEAF}


def build_tree_cpd(
    tree: BinaryTree, shape: Sequence[int], retained_axes: Sequence[int], smoothing: float | None
) -> TreeCPD:
    """Return the CPD of `tree` over the `retained_axes` of a table of `shape`. They include the tested axes.

    Consecutive tests of one parent become one node.
    """
    nodes, branches = [0], []
    leaves: list[int] = []
    for node in nodes:  # The list grows while it is read.
        axis = tree.axes[node]
        successors, states = np.full(shape[axis], node), np.arange(shape[axis])
        while (is_pending := tree.axes[successors] == axis).any():
            successors = np.where(
                is_pending, tree.first_children[successors] + tree.groups[successors, states], successors
            )
        targets = {}
        for successor in dict.fromkeys(successors.tolist()):
            is_leaf = tree.axes[successor] == LEAF
            targets[successor] = ~len(leaves) if is_leaf else len(nodes)
            (leaves if is_leaf else nodes).append(successor)
        branches.append([targets[successor] for successor in successors.tolist()])
    decision_tree = DecisionTree(
        np.searchsorted(retained_axes, tree.axes[nodes]).astype(np.int32),
        np.cumsum([0, *map(len, branches)], dtype=np.int32),
        np.concatenate(branches, dtype=np.int32),
    )
    values = (
        _estimate_nodes(tree)[leaves]
        if smoothing is None
        else estimate_probabilities(tree.counts[leaves], smoothing)
    )
    return TreeCPD((*(shape[axis] for axis in retained_axes), shape[-1]), (Term(decision_tree, values),))


def _list_levels(tree: BinaryTree) -> list[np.ndarray]:
    """Return the nodes at each depth. Siblings are adjacent, in the order of their parents."""
    levels = [np.zeros(1, np.int64)]
    while len(inner := levels[-1][tree.axes[levels[-1]] != LEAF]):
        levels.append((tree.first_children[inner, None] + np.arange(2)).ravel())
    return levels


def _estimate_nodes(tree: BinaryTree) -> np.ndarray:
    """Return [node, state]: each node's estimate, whose prior mean is the estimate of the node above it."""
    estimates, levels = np.zeros(tree.counts.shape), _list_levels(tree)
    estimates[0] = marginal = estimate_marginal(tree.counts[0])
    for upper, level in pairwise(levels):
        coarser = np.repeat(estimates[upper[tree.axes[upper] != LEAF]], 2, axis=0)
        counts = tree.counts[level]
        estimates[level] = normalize_rows(counts + compute_level_prior(counts, coarser, marginal))
    return estimates
