"""The conditioning sets that each pass of the PC algorithm tries for an edge.

An edge's *hub* is its endpoint with more neighbors.
"""

from itertools import combinations

import numpy as np

from bnspark.jit import compile_kernel
from bnspark.learning.structure.independence_tests.g_test import IndependenceTester
from bnspark.learning.structure.independence_tests.pairwise_tests import MAX_TESTED_CELLS, PairwiseTests
from bnspark.statistics.requests import PAD, pad_lists, stack_padded

# The budget of one test order is divided evenly among the edges, subject to this minimum.
TESTS_PER_ORDER, MIN_TESTS_PER_EDGE = 6_000, 3
_MIN_ROWS_TO_DEFER = 50_000  # With fewer rows a test costs little, and its table gives candidate families.
_MAX_CARDINALITY_TO_DEFER = 32  # With more states, deferring leads the search to worse local optima.
_MAX_CONDITIONING_SET_SIZE = 24  # A larger conditioning set cannot fit the cell budget of a pass.


def generate_conditioning_sets(
    tester: IndependenceTester,
    pairwise: PairwiseTests,
    adjacency: np.ndarray,
    hub: np.ndarray,
    other: np.ndarray,
    order: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the tests of the pass for `order`, like `_generate_small_sets`, sorted by edge.

    The few likeliest sets of an order remove most of the edges that it can remove. Its other sets are
    deferred to the next pass, by which time most of them are obsolete.
    """
    tests_per_edge = max(TESTS_PER_ORDER // len(hub), MIN_TESTS_PER_EDGE)
    context = pairwise.context
    tests_all = (
        context.row_count < _MIN_ROWS_TO_DEFER or context.cardinalities.max() > _MAX_CARDINALITY_TO_DEFER
    )
    initial_count = tests_per_edge if tests_all else MIN_TESTS_PER_EDGE
    arguments = adjacency, pairwise.association, hub, other
    batches = []
    if order > 1 and tests_per_edge > initial_count:
        edge, endpoint, sets = _generate_small_sets(*arguments, order - 1, tests_per_edge)
        if order == 2:
            is_open = ~_mark_certain_dependences(tester, pairwise, hub[edge], other[edge], sets[:, 0])
            edge, endpoint, sets = edge[is_open], endpoint[is_open], sets[is_open]
        batches.append((edge, endpoint, sets))
    if order < 3:
        batches.append(_generate_small_sets(*arguments, order, initial_count))
    else:
        batches.append(_generate_large_sets(*arguments, order, tests_per_edge))
    edges, endpoints, set_arrays = zip(*batches, strict=True)
    edge = np.concatenate(edges)
    by_edge = np.argsort(edge, kind="stable")
    return edge[by_edge], np.concatenate(endpoints)[by_edge], stack_padded(set_arrays)[by_edge]


def _mark_certain_dependences(
    tester: IndependenceTester, pairwise: PairwiseTests, x: np.ndarray, y: np.ndarray, z: np.ndarray
) -> np.ndarray:
    """Return the tests of `x` and `y` given `z` that the pair tables already decide.

    By the chain rule, G²(X;Y|Z) >= G²(X;Y) - G²(X;Z), and likewise with G²(Y;Z), if all count the same rows.
    """
    context, association = pairwise.context, pairwise.association
    x_dof, y_dof, z_dof = (context.cardinalities[variables] - 1 for variables in (x, y, z))
    explained = np.minimum(association[x, z] + x_dof * z_dof, association[y, z] + y_dof * z_dof)
    max_statistic = tester.compute_critical_value(x_dof * y_dof * (z_dof + 1))
    triples = np.column_stack([x, y, z])
    has_bound = ((context.intervention_index == PAD) & ~context.is_measurement)[triples].all(axis=1)
    has_bound &= context.count_cells(triples) <= MAX_TESTED_CELLS  # Then all three pairs were counted.
    return has_bound & (association[x, y] - explained > max_statistic)


def _generate_small_sets(
    adjacency: np.ndarray,
    association: np.ndarray,
    hub: np.ndarray,
    other: np.ndarray,
    order: int,
    tests_per_edge: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each test's edge index, the endpoint adjacent to its conditioning set, and that set."""
    neighbor_count = min(
        tests_per_edge if order == 1 else int((2 * tests_per_edge + 0.25) ** 0.5 + 0.5), len(adjacency)
    )
    neighbors = _find_likely_separators(adjacency, association, hub, other, neighbor_count)
    choices = np.array(sorted(combinations(range(neighbor_count), order), key=lambda choice: choice[::-1]))
    edge, choice = np.nonzero(neighbors[:, choices[:, -1]] != PAD)
    return edge, hub[edge], neighbors[edge[:, None], choices[choice]]


def _generate_large_sets(
    adjacency: np.ndarray,
    association: np.ndarray,
    hub: np.ndarray,
    other: np.ndarray,
    order: int,
    tests_per_edge: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Like `_generate_small_sets`, for the hub's neighbors (all, or all but one) and the other endpoint's."""
    degree = adjacency.sum(axis=1)
    eligible = np.flatnonzero(degree[other] <= _MAX_CONDITIONING_SET_SIZE)
    hub_rows, other_rows = (
        _find_likely_separators(
            adjacency, association, a[eligible], b[eligible], _MAX_CONDITIONING_SET_SIZE
        ).tolist()
        for a, b in ((hub, other), (other, hub))
    )
    tests: list[tuple[int, int, list[int]]] = []
    for edge, hub_row, other_row in zip(eligible.tolist(), hub_rows, other_rows, strict=True):
        hub_neighbors, other_neighbors = [z for z in hub_row if z != PAD], [z for z in other_row if z != PAD]
        if order <= len(hub_neighbors) < _MAX_CONDITIONING_SET_SIZE:  # Lower orders tested the smaller sets.
            omitted_indices = (
                range(len(hub_neighbors))[::-1][: tests_per_edge - 2] if len(hub_neighbors) > order else ()
            )
            tests += [
                (edge, hub[edge], hub_neighbors[:omitted] + hub_neighbors[omitted + 1 :])
                for omitted in omitted_indices
            ]
            tests.append((edge, hub[edge], hub_neighbors))
        if other_neighbors:
            tests.append((edge, other[edge], other_neighbors))
    edges, endpoints = (np.array([test[index] for test in tests], np.int64) for index in (0, 1))
    return edges, endpoints, pad_lists(test[2] for test in tests)


def _find_likely_separators(
    adjacency: np.ndarray, association: np.ndarray, hub: np.ndarray, other: np.ndarray, neighbor_count: int
) -> np.ndarray:
    separators = np.full((len(hub), neighbor_count), PAD, np.int32)
    _rank_neighbors(adjacency, association, hub, other, separators, np.empty(neighbor_count))
    return separators


@compile_kernel
def _rank_neighbors(
    adjacency: np.ndarray,
    association: np.ndarray,
    hub: np.ndarray,
    other: np.ndarray,
    separators: np.ndarray,
    strengths: np.ndarray,
) -> None:
    """Rank each hub's neighbors by their minimum association with both endpoints.

    A separator must depend on both.
    """
    for edge in range(len(hub)):
        x, y, length = hub[edge], other[edge], 0
        for z in range(len(adjacency)):
            strength = min(association[x, z], association[y, z])
            if (length < len(strengths) or strength > strengths[-1]) and adjacency[x, z] and z != y:
                length = min(length + 1, len(strengths))
                position = length - 1
                while position and strengths[position - 1] < strength:
                    strengths[position] = strengths[position - 1]
                    separators[edge, position] = separators[edge, position - 1]
                    position -= 1
                strengths[position], separators[edge, position] = strength, z
