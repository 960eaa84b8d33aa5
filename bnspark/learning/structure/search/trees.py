"""Chow-Liu trees, naive Bayes, and tree-augmented naive Bayes."""

import numpy as np

from bnspark.core.graph.branching import find_maximum_branching
from bnspark.core.graph.dag import build_parents, list_arcs, sort_topologically
from bnspark.core.graph.records import Parents
from bnspark.learning.structure.constraints.enforcement import enforce_constraints
from bnspark.learning.structure.families import append_members, count_members, to_families
from bnspark.learning.structure.scorers import create_scorer
from bnspark.learning.structure.scores.count_scores import CountScore
from bnspark.learning.structure.scores.family_scorer import FamilyScorer
from bnspark.learning.structure.search_context import SearchContext
from bnspark.statistics.requests import stack_padded
from bnspark.statistics.scheduler import Task


def build_naive_bayes(context: SearchContext, target: int) -> Parents:
    """Return the graph with the required edges and an arc from `target` to every permitted child."""
    children = np.flatnonzero(context.candidate_arcs[:, target]).tolist()
    return enforce_constraints(context.constraints, [(target, child) for child in children])


def add_tree(
    scorer: FamilyScorer, base: Parents, root: int | None, *, by_score: bool = False
) -> Task[Parents]:
    """Return `base` with at most one more parent for each variable, maximizing the likelihood.

    The score replaces the likelihood if `by_score` is set, or if `min_strength` is, because arc strengths are
    measured by the score.
    """
    context = scorer.context
    tree_scorer = scorer if by_score or context.min_strength else create_scorer(context, CountScore())
    is_candidate = context.candidate_arcs[:-1, :-1].copy()
    for source, target in list_arcs(base):
        is_candidate[source, :] &= np.arange(context.variable_count) != target
        is_candidate[target, source] = False
    if root is not None and any(base):
        is_candidate[root] = False
    bases = to_families(base)
    child, parent = np.nonzero(is_candidate)
    families = append_members(bases[child], parent)
    within_limits = count_members(families) - 1 <= context.constraints.max_parents
    within_limits &= context.count_cells(families) <= context.constraints.max_cells
    child, parent = child[within_limits], parent[within_limits]
    costs = yield from tree_scorer.compute_costs(stack_padded([bases, families[within_limits]]), "every pair")

    gains = np.full((context.variable_count, context.variable_count), -np.inf)
    gains[child, parent] = costs[child] - costs[context.variable_count :]
    # Required edges outweigh any gain. Ties go to the tree rooted at `root`.
    gains += context.required_edges[:-1, :-1] * (np.abs(costs).max() * 4 + 1)
    root_gains = np.zeros(context.variable_count)
    if context.initial_graph is None:
        root_gains[root or 0] = context.tolerance
    tree = sorted(find_maximum_branching(gains, root_gains), key=lambda arc: gains[arc[1], arc[0]])
    order = sort_topologically(build_parents(context.variable_count, tree))
    return enforce_constraints(context.constraints, tree + list_arcs(base), order)
