"""The last stage of a search with measurements: decide directions and doubtful arcs by exact fits.

The search scores most families from a covariance matrix, which assumes normal noise of constant variance.
Where that is wrong it reverses arcs and adds others. Fits to the sampled rows are too slow for all families.
Each round here finds the best order under optimistic estimates, and then fits the families that it selected.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import ClassVar

import numpy as np

from bnspark.core.graph.dag import get_children, sort_topologically
from bnspark.core.graph.records import Parents
from bnspark.learning.continuous.scorer import MixedScorer
from bnspark.learning.structure.constraints.prior_knowledge import StructureConstraints
from bnspark.learning.structure.families import count_members, remove_each_parent, to_families, to_graph
from bnspark.learning.structure.learners import LearnedGraph, StructureLearner
from bnspark.learning.structure.scores.family_scorer import FamilyScorer
from bnspark.learning.structure.search.candidate_index import build_candidate_index
from bnspark.learning.structure.search.hill_climbing import apply_best_moves, generate_deletions
from bnspark.learning.structure.search.local_search import search_orders
from bnspark.learning.structure.search.parent_sets import CandidateParentSets
from bnspark.learning.structure.trace import Stage, Trace
from bnspark.statistics.hash_table import hash_families, mark_first_occurrences
from bnspark.statistics.requests import PAD, pad_lists, stack_padded
from bnspark.statistics.scheduler import Task

_MAX_ROUNDS = 20
_MAX_SUBSET_NEIGHBORS = (
    8  # Further neighbors are added to, or removed from, the current parents one at a time.
)
_ITERATIONS_PER_VARIABLE = 10
_OPTIMISM_BITS = 0.01  # Per row.


@dataclass(frozen=True)
class VerifyingLearner(StructureLearner):
    """Runs `learner`, and verifies its graph. Arcs are reversed only if `may_reorder` is set."""

    interruptible: ClassVar[bool] = True

    learner: StructureLearner
    may_reorder: bool

    def check_constraints(self, constraints: StructureConstraints) -> None:
        self.learner.check_constraints(constraints)

    def learn(self, scorer: FamilyScorer, trace: Trace) -> Task[LearnedGraph]:
        assert isinstance(scorer, MixedScorer)
        graph, skeleton = yield from self.learner.learn(scorer, trace)
        if not scorer.context.has_timed_out():
            graph = yield from _delete_unverified_arcs(scorer, graph)
            if self.may_reorder:
                graph = yield from _reorder_variables(scorer, graph)
                graph = yield from _delete_unverified_arcs(scorer, graph)
            yield from trace.record_graph(Stage.VERIFICATION, scorer, graph)
        return graph, skeleton


def _delete_unverified_arcs(scorer: MixedScorer, graph: Parents) -> Task[Parents]:
    while not scorer.context.has_timed_out():
        deletions = generate_deletions(scorer, graph)
        yield from scorer.verify_families(stack_padded([to_families(graph), deletions]))
        previous, (graph, _) = graph, (yield from apply_best_moves(scorer, graph, deletions))
        if graph == previous:
            break
    return graph


def _reorder_variables(scorer: MixedScorer, graph: Parents) -> Task[Parents]:
    """Return the best graph of verified families, among those whose parents are neighbors in `graph`."""
    context, current = scorer.context, graph
    families = yield from _list_candidates(scorer, graph)
    # A variable's largest family reveals what exact fits can gain for it.
    by_size = np.lexsort((scorer.get_cached_scores(families), -count_members(families), families[:, 0]))
    yield from scorer.verify_families(families[by_size[np.diff(families[by_size, 0], prepend=-1) > 0]])
    for seed in range(_MAX_ROUNDS):
        if context.has_timed_out():
            break
        costs = yield from scorer.compute_costs(families, "families")
        corrections = scorer.get_corrections(families)
        optimism = _estimate_corrections(families, corrections) - _OPTIMISM_BITS * context.row_count
        current = _find_best_graph(scorer, families, costs + np.isnan(corrections) * optimism, current, seed)
        if not np.isnan(scorer.get_corrections(to_families(current))).any():
            break
        yield from scorer.verify_families(to_families(current))
    families = families[~np.isnan(scorer.get_corrections(families))]
    costs = yield from scorer.compute_costs(families, "families")
    graphs = [graph, *(_find_best_graph(scorer, families, costs, start, 0) for start in (graph, current))]
    totals = []
    for candidate in graphs:
        totals.append((yield from scorer.compute_costs(to_families(candidate), "the graph")).sum())
    return graphs[np.argmax(totals <= min(totals) + context.tolerance)]


def _estimate_corrections(families: np.ndarray, corrections: np.ndarray) -> np.ndarray:
    """Return optimistic corrections: an exact fit gains as much as for the verified supersets."""
    estimates = np.zeros(len(families))
    for child in np.unique(families[:, 0]):
        rows = np.flatnonzero(families[:, 0] == child)
        verified = rows[~np.isnan(corrections[rows])]
        # [row, verified row]
        members = (families[rows, None, :, None] == families[verified][:, None]).any(axis=3)
        is_subset = (members | (families[rows, None] == PAD)).all(axis=2)
        bounds = np.where(is_subset, corrections[verified], corrections[verified].min(initial=0))
        estimates[rows] = bounds.max(axis=1, initial=-np.inf).clip(max=0) if len(verified) else 0
    return estimates


def _list_candidates(scorer: MixedScorer, graph: Parents) -> Task[np.ndarray]:
    """Return the subsets of each variable's neighbors in which each parent pays, and the current families."""
    context, lists = scorer.context, []
    for child, (parents, children) in enumerate(zip(graph, get_children(graph), strict=True)):
        neighbors = (*parents, *children)[:_MAX_SUBSET_NEIGHBORS]
        lists += [
            (child, *subset) for size in range(len(neighbors) + 1) for subset in combinations(neighbors, size)
        ]
        lists += [(child, *sorted({*parents} ^ {other})) for other in (*parents, *children)]
    families = pad_lists(lists)
    families = families[context.is_admissible(families)]
    # A large table of discrete variables would need a pass, and the search has considered it.
    is_scored = ~np.isnan(scorer.get_cached_scores(families))
    families = families[
        is_scored | context.is_measurement[families[:, 0]] | (context.count_cells(families) <= 1000)
    ]
    reduced, _ = remove_each_parent(families)
    yield from scorer.score_families(stack_padded([families, reduced]), "reorienting arcs")
    best_reduced = np.full(len(families), np.inf)
    np.minimum.at(best_reduced, np.nonzero(families[:, 1:] != PAD)[0], scorer.get_cached_scores(reduced))
    is_useful = (scorer.get_cached_scores(families) < best_reduced) | context.has_required_edge[
        families[:, 0]
    ]
    is_useful |= count_members(families) == 2
    families = stack_padded([to_families(graph), families[is_useful]])
    return families[mark_first_occurrences(hash_families(families, context.variable_count))]


def _find_best_graph(
    scorer: MixedScorer, families: np.ndarray, costs: np.ndarray, start: Parents, seed: int
) -> Parents:
    context = scorer.context
    parent_sets = CandidateParentSets.from_families(families, costs, context.constraints.required_neighbors)
    iteration_count = _ITERATIONS_PER_VARIABLE * context.variable_count
    candidates = build_candidate_index(parent_sets)
    _, selected = search_orders(context, candidates, sort_topologically(start), iteration_count, seed)
    return to_graph(parent_sets.families[selected])
