"""The CPDs of a network in flat arrays, and their evaluation inside compiled kernels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.decision_tree import DecisionTree
from bnspark.core.cpds.structured import Link, StructuredCPD, Term, TreeCPD
from bnspark.core.graph.records import Parents
from bnspark.jit import compile_inlined, compile_reduction

# Columns of `variables`. Variable v has the terms from its FIRST_TERM up to that of v + 1.
# Where IS_PRODUCT is set, the probabilities are proportional to the product of the leaves in `weights`.
LINK, CARDINALITY, WIDTH, FIRST_TERM, FIRST_THRESHOLD, IS_PRODUCT = range(6)
# Columns of `nodes`. A branch or a root holds a node, or ~(the offset of a leaf in `values`).
TESTED_VARIABLE, FIRST_BRANCH = range(2)
_SOFTMAX, _CUMULATIVE, _NORMAL = int(Link.SOFTMAX), int(Link.CUMULATIVE), int(Link.NORMAL)
_MAX_LOGIT_RANGE = 690.0  # exp(-x) underflows from x = 708 on.


class PackedCPDs(NamedTuple):
    variables: np.ndarray
    roots: np.ndarray  # [term]
    nodes: np.ndarray
    branches: np.ndarray
    values: np.ndarray
    thresholds: np.ndarray  # Under Link.NORMAL, the knots and the values of the residual map follow them.
    weights: np.ndarray  # The exponentials of `values`, so that a softmax computes none.
    scope_starts: np.ndarray  # [term + 1], into `scopes`
    scopes: np.ndarray  # The variables that each term tests.
    value_starts: np.ndarray  # [term + 1], into `values`


def to_structured(cpd: ConditionalDistribution) -> StructuredCPD:
    """Return `cpd` as a sum of terms. Any other CPD becomes a tree with a leaf for each row of its table."""
    if isinstance(cpd, StructuredCPD):
        return cpd
    *parent_cardinalities, cardinality = cpd.shape
    groups = list(map(np.arange, parent_cardinalities))
    tree = DecisionTree.from_groups(range(len(groups)), groups)
    return TreeCPD(cpd.shape, (Term(tree, cpd.to_table().reshape(-1, cardinality)),))


def pack_cpds(parents: Parents, cpds: Sequence[ConditionalDistribution]) -> PackedCPDs:
    """Return the flat form that `compute_distribution` reads."""
    variables: list[tuple[int, ...]] = []
    roots: list[int] = []
    thresholds: list[float] = []
    nodes, branches, values, weights, scopes = [], [], [], [], []
    node_count = branch_count = value_count = 0
    for family, cpd in zip(parents, map(to_structured, cpds), strict=True):
        width = cpd.terms[0].values.shape[1]
        leaf_weights = _compute_weights(cpd)
        variables.append(
            (cpd.link, cpd.shape[-1], width, len(roots), len(thresholds), bool(leaf_weights.any()))
        )
        weights.append(leaf_weights.ravel())
        thresholds += cpd.thresholds.tolist()
        if cpd.link is Link.NORMAL:
            thresholds += [*cpd.get_residual_map().knots, *cpd.get_residual_map().values]
        for tree, leaf_values in cpd.terms:
            roots.append(node_count if len(tree.axes) else ~value_count)
            tested = np.array(family, np.int64)[tree.axes]
            nodes.append(np.column_stack([tested, branch_count + tree.offsets[:-1].astype(np.int64)]))
            scopes.append([family[axis] for axis in tree.scope])
            targets = tree.branches.astype(np.int64)
            branches.append(np.where(targets < 0, ~(value_count + ~targets * width), node_count + targets))
            values.append(leaf_values.ravel())
            node_count, branch_count = node_count + len(tree.axes), branch_count + len(targets)
            value_count += leaf_values.size
    variables.append((Link.IDENTITY, 1, 1, len(roots), len(thresholds), False))
    return PackedCPDs(
        np.array(variables, np.int64),
        np.array(roots, np.int64),
        np.concatenate(nodes),
        np.concatenate(branches),
        np.concatenate(values),
        np.array(thresholds, np.float64),
        np.concatenate(weights),
        np.cumsum([0, *map(len, scopes)]),
        np.array([variable for scope in scopes for variable in scope], np.int64),
        np.cumsum([0, *map(len, values)]),
    )


def _compute_weights(cpd: StructuredCPD) -> np.ndarray:
    """Return exp(values) [leaf, state] for a softmax whose products cannot underflow, and otherwise zeros."""
    values = np.concatenate([term.values for term in cpd.terms])
    if cpd.link is Link.SOFTMAX:
        logits = values - values.max(axis=1, keepdims=True)
        starts = np.cumsum([0, *(len(term.values) for term in cpd.terms[:-1])])
        if np.minimum.reduceat(logits, starts).sum(axis=0).min() > -_MAX_LOGIT_RANGE:
            return np.exp(logits)
    return np.zeros(values.shape)


@compile_inlined
def find_leaf(cpds: PackedCPDs, term: int, states: np.ndarray) -> int:
    """Return the offset of the leaf of `term` that `states` select, or -1 if a tested state is negative."""
    node = cpds.roots[np.uint64(term)]
    while node >= 0:
        index = np.uint64(node)
        state = states[np.uint64(cpds.nodes[index, TESTED_VARIABLE])]
        if state < 0:
            return -1
        node = cpds.branches[np.uint64(cpds.nodes[index, FIRST_BRANCH] + state)]
    return ~node


@compile_reduction
def normalize_weights(weights: np.ndarray, count: int) -> None:
    """Divide the first `count` of `weights` by their sum."""
    total = 0.0
    for index in range(np.uint64(count)):
        total += weights[index]
    scale = 1 / total
    for index in range(np.uint64(count)):
        weights[index] *= scale


@compile_inlined
def add_term(cpds: PackedCPDs, term: int, width: int, states: np.ndarray, total: np.ndarray) -> None:
    """Add the leaf of `term` that `states` select to `total`. `states` is indexed by variable."""
    offset = np.uint64(find_leaf(cpds, term, states))
    for index in range(np.uint64(width)):
        total[index] += cpds.values[offset + index]


@compile_inlined
def compute_bin_score(cpds: PackedCPDs, variable: int, state: int, mean: float, deviation: float) -> float:
    """Return the standard normal score at which the bin `state` starts, under Link.NORMAL."""
    first, cardinality = cpds.variables[variable, FIRST_THRESHOLD], cpds.variables[variable, CARDINALITY]
    if state == 0 or state == cardinality:
        return math.inf if state else -math.inf
    numbers, knot = cpds.thresholds, first + cardinality - 1
    residual = (numbers[first + state - 1] - mean) / deviation
    knot_count = (cpds.variables[variable + 1, FIRST_THRESHOLD] - knot) // 2
    last_segment = knot + knot_count - 2
    while knot < last_segment and numbers[knot + 1] <= residual:
        knot += 1
    slope = (numbers[knot + knot_count + 1] - numbers[knot + knot_count]) / (
        numbers[knot + 1] - numbers[knot]
    )
    return numbers[knot + knot_count] + slope * (residual - numbers[knot])


@compile_inlined
def fill_bin_probabilities(
    cpds: PackedCPDs, variable: int, mean: float, deviation: float, out: np.ndarray
) -> None:
    lower, lower_tail = -math.inf, 0.0
    for state in range(cpds.variables[variable, CARDINALITY]):
        upper = compute_bin_score(cpds, variable, state + 1, mean, deviation)
        upper_tail = 0.5 * math.erfc(abs(upper) * math.sqrt(0.5))
        out[state] = 1 - lower_tail - upper_tail if lower < 0 <= upper else abs(upper_tail - lower_tail)
        lower, lower_tail = upper, upper_tail


@compile_inlined
def apply_link(cpds: PackedCPDs, variable: int, total: np.ndarray) -> None:
    """Replace the sum of the terms in `total` by the probability of each state."""
    link, cardinality = cpds.variables[variable, LINK], np.uint64(cpds.variables[variable, CARDINALITY])
    if link == _SOFTMAX:
        maximum = total[0]
        for state in range(cardinality):
            maximum = max(maximum, total[state])
        for state in range(cardinality):
            total[state] = math.exp(total[state] - maximum)
        normalize_weights(total, cpds.variables[variable, CARDINALITY])
    elif link == _CUMULATIVE:
        previous, first = 0.0, cpds.variables[variable, FIRST_THRESHOLD]
        has_order = cpds.variables[variable + 1, FIRST_THRESHOLD] > first
        for rank in range(cpds.variables[variable, CARDINALITY]):
            ranked_state = int(cpds.thresholds[first + rank]) if has_order else rank
            cumulative = math.exp(total[ranked_state])
            total[ranked_state], previous = max(cumulative - previous, 0.0), cumulative
    elif link == _NORMAL:
        fill_bin_probabilities(cpds, variable, total[0], math.sqrt(total[1]), total)


@compile_inlined
def compute_distribution(cpds: PackedCPDs, variable: int, states: np.ndarray, out: np.ndarray) -> None:
    """Write P(`variable` | its parents' `states`) to the start of `out`, which has at least two elements."""
    width, is_product = cpds.variables[variable, WIDTH], cpds.variables[variable, IS_PRODUCT]
    for index in range(np.uint64(width)):
        out[index] = is_product
    for term in range(cpds.variables[variable, FIRST_TERM], cpds.variables[variable + 1, FIRST_TERM]):
        if is_product:
            offset = np.uint64(find_leaf(cpds, term, states))
            for index in range(np.uint64(width)):
                out[index] *= cpds.weights[offset + index]
        else:
            add_term(cpds, term, width, states, out)
    if is_product:
        normalize_weights(out, width)
    else:
        apply_link(cpds, variable, out)
