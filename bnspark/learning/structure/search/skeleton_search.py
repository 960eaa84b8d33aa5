"""The skeleton phase of the PC algorithm: edge removal by conditional independence tests."""

from dataclasses import dataclass, field

import numpy as np

from bnspark.core.graph.independences import VALUE_TYPES, IndependenceColumns
from bnspark.learning.structure.families import append_members, count_members, get_last_two
from bnspark.learning.structure.independence_tests.g_test import IndependenceTester, compute_min_row_count
from bnspark.learning.structure.independence_tests.pairwise_tests import PairwiseTests
from bnspark.learning.structure.search.conditioning_sets import generate_conditioning_sets
from bnspark.learning.structure.search_context import SearchContext
from bnspark.statistics.hash_table import HashTable, hash_children, hash_variable_sets
from bnspark.statistics.requests import PAD, stack_padded
from bnspark.statistics.scheduler import Task

# The cell budget of one pass is divided evenly among its tests, subject to this minimum.
CELLS_PER_ORDER, MIN_CELLS_PER_TEST = 4_000_000, 2_000
MAX_EDGES, EDGES_PER_VARIABLE = 6_000, 16


@dataclass
class Skeleton:
    """An undirected graph, with the separating sets of its removed edges."""

    adjacency: np.ndarray  # bool [x, y]
    unseparated: np.ndarray  # bool [x, y]: no separating set is known
    min_information: np.ndarray  # [x, y]: the minimum mutual information over the tests of the pair
    # Non-empty sets only.
    separating_sets: dict[tuple[int, int], tuple[int, ...]] = field(default_factory=dict)
    # For each pass: its tests, their results, and a mask or indices of the tests that removed an edge.
    removals: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = field(default_factory=list)
    tested: HashTable = field(default_factory=HashTable)  # The keys of the conditional tests so far.

    @property
    def edge_count(self) -> int:
        return int(self.adjacency.sum()) // 2

    def list_edges(self) -> list[tuple[int, int]]:
        """Return the edges, weakest first."""
        return [(x, y) for x, y in self.sort_pairs(self.adjacency).tolist()]

    def sort_pairs(self, mask: np.ndarray) -> np.ndarray:
        pairs = np.argwhere(np.triu(mask))
        return pairs[np.argsort(self.min_information[pairs[:, 0], pairs[:, 1]], kind="stable")]

    def mark_untested(self, sets: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Return which of `pairs` were not yet tested given their `sets`, and record them as tested."""
        variable_count = len(self.adjacency)
        keys = hash_variable_sets(sets, variable_count) + hash_children(pairs, variable_count).sum(axis=1)
        return self.tested.add(keys, np.zeros(len(keys)))

    def get_separating_set(self, x: int, y: int) -> tuple[int, ...] | None:
        return None if self.unseparated[x, y] else self.separating_sets.get((min(x, y), max(x, y)), ())

    def collect_independences(self) -> IndependenceColumns:
        """Return the tests that removed an edge, in the order of removal."""
        ends, set_sizes, set_members = [], [], []
        for tests, _, selection in self.removals:
            applied = tests[selection]
            ends.append(np.stack(get_last_two(applied)))
            set_sizes.append(count_members(applied).astype(np.int32) - 2)
            in_set = np.arange(applied.shape[1] - 2) < set_sizes[-1][:, None]
            sets = np.sort(np.where(in_set, applied[:, :-2], PAD), axis=1)
            set_members.append(sets[sets != PAD])
        x, y = np.hstack(ends)
        return IndependenceColumns(
            x,
            y,
            np.cumulative_sum(np.concatenate(set_sizes), dtype=np.int32, include_initial=True),
            np.concatenate(set_members),
            {
                name: np.concatenate([results[name][selection] for _, results, selection in self.removals])
                for name in VALUE_TYPES
            },
        )


def prune_marginally(context: SearchContext, pairwise: PairwiseTests) -> Skeleton:
    """Return the complete graph without forbidden edges and marginally independent pairs."""
    required_edges = context.required_edges[:-1, :-1]
    removed = pairwise.results["independent"] & ~required_edges[pairwise.pairs[:, 0], pairwise.pairs[:, 1]]
    is_candidate = (context.candidate_arcs | context.candidate_arcs.T)[:-1, :-1]
    skeleton = Skeleton(
        adjacency=is_candidate & pairwise.to_matrix(~removed),
        unseparated=~pairwise.to_matrix(removed) & ~np.eye(context.variable_count, dtype=bool),
        min_information=pairwise.to_matrix(pairwise.results["information"]),
    )
    skeleton.removals.append((pairwise.pairs, pairwise.results, removed))
    return skeleton


def limit_edge_count(context: SearchContext, pairwise: PairwiseTests, skeleton: Skeleton) -> int:
    """Above MAX_EDGES, retain only each variable's strongest edges. Return the number removed.

    The limits on table size would remove nearly all of the others later, after far more tests.
    """
    initial_count = skeleton.edge_count
    if initial_count > MAX_EDGES:
        retained = context.required_edges.copy()
        ranking = pairwise.rank_by_association(skeleton.adjacency, EDGES_PER_VARIABLE)
        np.put_along_axis(retained[:-1], ranking, True, axis=1)
        skeleton.adjacency &= (retained | retained.T)[:-1, :-1]
    return initial_count - skeleton.edge_count


def prune_conditionally(
    context: SearchContext,
    tester: IndependenceTester,
    pairwise: PairwiseTests,
    skeleton: Skeleton,
    order: int,
) -> Task[None]:
    """Remove edges in one pass, conditioning on one neighbor (`order` 1), two (2), or nearly all (3)."""
    forbidden = skeleton.unseparated & ~(context.candidate_arcs | context.candidate_arcs.T)[:-1, :-1]
    conditioned = list(context.constraints.conditioned)
    forbidden[np.ix_(conditioned, conditioned)] = False
    pending_pairs = skeleton.sort_pairs((skeleton.adjacency & ~context.required_edges[:-1, :-1]) | forbidden)
    if not len(pending_pairs):
        return
    degree = skeleton.adjacency.sum(axis=1)
    x, y = pending_pairs[:, 0], pending_pairs[:, 1]
    hub: np.ndarray = np.where(degree[x] >= degree[y], x, y)
    other: np.ndarray = x + y - hub
    edge, endpoint, sets = generate_conditioning_sets(tester, pairwise, skeleton.adjacency, hub, other, order)
    tests = append_members(sets, x[edge], y[edge])
    selected = np.flatnonzero(select_testable(context, tests))
    selected = selected[skeleton.mark_untested(sets[selected], pending_pairs[edge[selected]])]
    edge, endpoint, sets = edge[selected], endpoint[selected], sets[selected]
    tests = stack_padded([tests[selected]])
    if not len(tests):
        return
    results = yield from tester.run_tests(tests, f"independence tests of order {order}")
    conclusive = results["conclusive"]
    for a, b in (x, y), (y, x):
        np.minimum.at(
            skeleton.min_information,
            (a[edge[conclusive]], b[edge[conclusive]]),
            results["information"][conclusive],
        )
    independent = np.flatnonzero(results["independent"])
    applied = independent[
        _remove_separated_edges(
            skeleton, pending_pairs[edge[independent]], endpoint[independent], sets[independent]
        )
    ]
    skeleton.removals.append((tests, results, applied))


def select_testable(context: SearchContext, tests: np.ndarray) -> np.ndarray:
    """Return which tests have enough rows to be conclusive and are within the cell budget."""
    cell_counts = context.count_cells(tests)
    x, y = get_last_two(tests)
    has_enough_rows = context.row_count >= compute_min_row_count(
        cell_counts, context.cardinalities[x], context.cardinalities[y]
    )
    return has_enough_rows & (
        cell_counts <= max(CELLS_PER_ORDER // max(int(has_enough_rows.sum()), 1), MIN_CELLS_PER_TEST)
    )


def _remove_separated_edges(
    skeleton: Skeleton, edges: np.ndarray, endpoints: np.ndarray, sets: np.ndarray
) -> list[int]:
    """Remove each edge by its first separating set that is still adjacent to the endpoint.

    Return the indices of the tests that removed an edge.
    """
    applied, adjacency = [], skeleton.adjacency
    for test, ((x, y), endpoint, row) in enumerate(
        zip(edges.tolist(), endpoints.tolist(), sets.tolist(), strict=True)
    ):
        if (x, y) not in skeleton.separating_sets and all(z == PAD or adjacency[endpoint, z] for z in row):
            adjacency[x, y] = adjacency[y, x] = False
            skeleton.unseparated[x, y] = skeleton.unseparated[y, x] = False
            skeleton.separating_sets[x, y] = tuple(sorted(z for z in row if z != PAD))
            applied.append(test)
    return applied
