"""Hill climbing by arc additions and deletions."""

import numpy as np

from bnspark.core.graph.dag import Reachability
from bnspark.core.graph.records import Parents
from bnspark.learning.structure.families import get_last_two, remove_each_parent, to_families, to_graph
from bnspark.learning.structure.independence_tests.pairwise_tests import PairwiseTests
from bnspark.learning.structure.scores.family_scorer import FamilyScorer
from bnspark.learning.structure.search.candidates import (
    MAX_NEIGHBORS,
    find_nearby_variables,
    generate_additions,
    generate_all_additions,
)
from bnspark.learning.structure.search.substitutions import generate_substitutions
from bnspark.statistics.requests import pad_lists, stack_padded
from bnspark.statistics.scheduler import Task


def run_hill_climbing(scorer: FamilyScorer, pairwise: PairwiseTests, graph: Parents) -> Task[Parents]:
    """Return a local optimum reached from `graph`, or the current graph at the deadline.

    For a family that changed in the previous round, the candidate parents are the nearby variables and those
    whose addition lowered its cost in an earlier round. For an unchanged family, all candidates are scored.
    """
    variable_count = scorer.context.variable_count
    unchanged = np.zeros(variable_count, bool)
    # Indexed by [child, last member of an improving move].
    improved_before = np.zeros((variable_count, variable_count + 1), bool)
    while not scorer.context.has_timed_out():
        families = to_families(graph)
        previous_parents = pad_lists(np.flatnonzero(row)[:MAX_NEIGHBORS].tolist() for row in improved_before)
        nearby_additions = generate_additions(
            scorer, families, np.hstack([find_nearby_variables(pairwise, graph), previous_parents])
        )
        all_additions = generate_all_additions(scorer, pairwise, families[unchanged])
        substitutions = generate_substitutions(pairwise, families[unchanged])
        moves = [nearby_additions, all_additions, substitutions, generate_deletions(scorer, graph)]
        next_graph, improving_moves = yield from apply_best_moves(scorer, graph, stack_padded(moves))
        if next_graph == graph and unchanged.all():
            break
        improved_before[improving_moves[:, 0], get_last_two(improving_moves)[1]] = True
        unchanged = np.array([new == old for new, old in zip(next_graph, graph, strict=True)])
        graph = next_graph
    return graph


def delete_redundant_arcs(scorer: FamilyScorer, graph: Parents) -> Task[Parents]:
    """Delete arcs until each one that is not required gains at least `min_strength`, and return the graph."""
    while (
        next_graph := (yield from apply_best_moves(scorer, graph, generate_deletions(scorer, graph)))[0]
    ) != graph:
        graph = next_graph
    return graph


def generate_deletions(scorer: FamilyScorer, graph: Parents) -> np.ndarray:
    """Return each family of `graph` with one parent removed, except for required edges."""
    reduced, removed = remove_each_parent(to_families(graph))
    return reduced[~scorer.context.required_edges[reduced[:, 0], removed]]


def apply_best_moves(
    scorer: FamilyScorer, graph: Parents, moves: np.ndarray
) -> Task[tuple[Parents, np.ndarray]]:
    """Apply each variable's best move that keeps the graph acyclic, in order of descending gain.

    A move is a family with one parent removed, with one appended, or both. Return the new graph and all moves
    that improve the cost, applied or not.
    """
    context = scorer.context
    families = stack_padded([to_families(graph), moves])
    costs = yield from scorer.compute_costs(families, "adding and deleting arcs")
    # Row i of `families` is the current family of variable i. Gains are in units of the tie tolerance.
    gains = np.round((costs[families[:, 0]] - costs) / context.tolerance)
    improving = np.flatnonzero(gains > 1)
    improving = improving[np.argsort(-gains[improving], kind="stable")]
    _, last_members = get_last_two(families[improving])
    reachability, selected = Reachability(graph), list(range(context.variable_count))
    for move, child, parent in zip(
        improving.tolist(), families[improving, 0].tolist(), last_members.tolist(), strict=True
    ):
        # `selected[child] == child` until a move is applied to `child`.
        # For a deletion, `parent` is a remaining parent, or `child` if none remains, so there is no cycle.
        if selected[child] == child and (parent == child or not reachability.has_path(child, parent)):
            reachability.add_arc(parent, child)
            selected[child] = move
    return to_graph(families[selected]), families[improving]
