"""Orientation of the edges that the Meek rules leave undirected, by minimum description length."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from bnspark.core.graph.dag import build_parents, find_ancestors, get_children, sort_topologically
from bnspark.core.graph.records import Parents
from bnspark.learning.structure.constraints.prior_knowledge import Pair
from bnspark.learning.structure.families import to_families, to_graph
from bnspark.learning.structure.scores.family_scorer import FamilyScorer
from bnspark.learning.structure.search.candidate_index import build_candidate_index
from bnspark.learning.structure.search.dynamic_programming import find_optimal_families
from bnspark.learning.structure.search.local_search import search_orders
from bnspark.learning.structure.search.parent_sets import CandidateParentSets
from bnspark.statistics.requests import pad_lists, stack_padded
from bnspark.statistics.scheduler import Task

MAX_EXACT_VARIABLES = 16  # Per component.
# Per variable. With more, it takes at most two as parents, or retains its current family.
MAX_EXACT_EDGES = 10
_ITERATIONS_PER_VARIABLE = 20


def orient_remaining_edges(
    scorer: FamilyScorer, graph: Parents, edges: list[Pair], max_cells: int
) -> Task[tuple[Parents, bool]]:
    """Return the best DAG that differs from `graph` only in the directions of `edges`.

    The second result is whether the DAG is provably optimal.
    """
    context = scorer.context
    undirected = build_parents(context.variable_count, edges + [(y, x) for x, y in edges])
    alternatives = pad_lists(
        family
        for child in range(context.variable_count)
        for family in _iter_families(child, graph, undirected)
    )
    alternatives = alternatives[
        context.is_admissible(alternatives) & (context.count_cells(alternatives) <= max_cells)
    ]
    families = stack_padded([to_families(graph), alternatives])
    parent_sets = CandidateParentSets.from_families(
        families, (yield from scorer.compute_costs(families, "the remaining directions")), undirected
    )
    components = list(_iter_components(graph, undirected))
    small_components = [component for component in components if len(component) <= MAX_EXACT_VARIABLES]
    selected = np.array(parent_sets.family_offsets[:-1])
    if len(small_components) < len(components):
        _, selected = search_orders(
            context,
            build_candidate_index(parent_sets),
            sort_topologically(graph),
            _ITERATIONS_PER_VARIABLE * context.variable_count,
            0,
        )
    for component in small_components:
        selected[component] = find_optimal_families(parent_sets, component)
    return to_graph(parent_sets.families[selected]), len(small_components) == len(components) and max(
        map(len, undirected)
    ) <= MAX_EXACT_EDGES


def _iter_families(child: int, graph: Parents, undirected: Parents) -> Iterator[tuple[int, ...]]:
    fixed_parents = [parent for parent in graph[child] if parent not in undirected[child]]
    for count in range(len(undirected[child]) + 1 if len(undirected[child]) <= MAX_EXACT_EDGES else 3):
        for new_parents in combinations(undirected[child], count):
            yield child, *fixed_parents, *new_parents


def _iter_components(graph: Parents, undirected: Parents) -> Iterator[list[int]]:
    """Yield the strongly connected components with undirected edges. Each can be oriented independently."""
    predecessors = [{*parents, *neighbors} for parents, neighbors in zip(graph, undirected, strict=True)]
    successors = get_children(predecessors)
    visited: set[int] = set()
    for variable, neighbors in enumerate(undirected):
        if neighbors and variable not in visited:
            component = find_ancestors(predecessors, [variable]) & find_ancestors(successors, [variable])
            visited |= component
            yield sorted(component)
