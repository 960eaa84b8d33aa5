"""Ordering-based search (Teyssier and Koller, 2005), which escapes the local optima of hill climbing.

Each round finds the best order for the families scored so far, without reading data, and then scores in one
pass the new candidate families that this order suggests.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, count

import numpy as np

from bnspark import logging
from bnspark.core.graph.dag import sort_topologically
from bnspark.core.graph.records import Parents
from bnspark.learning.structure.families import count_members, remove_each_parent, to_families, to_graph
from bnspark.learning.structure.independence_tests.pairwise_tests import PairwiseTests
from bnspark.learning.structure.scores.family_scorer import FamilyScorer
from bnspark.learning.structure.search.candidate_index import build_candidate_index
from bnspark.learning.structure.search.candidate_pool import CandidatePool
from bnspark.learning.structure.search.candidates import (
    COST_BUDGET_PER_ROUND,
    MAX_NEIGHBORS,
    compute_budget_multiplier,
    estimate_counting_cost,
    find_nearby_variables,
    generate_additions,
    generate_all_additions,
    generate_neighborhood_additions,
)
from bnspark.learning.structure.search.dynamic_programming import find_optimal_families
from bnspark.learning.structure.search.hill_climbing import generate_deletions, run_hill_climbing
from bnspark.learning.structure.search.local_search import search_orders
from bnspark.learning.structure.search.parent_sets import CandidateParentSets
from bnspark.learning.structure.search_context import SearchContext
from bnspark.statistics.hash_table import HashTable, hash_families, mark_first_occurrences
from bnspark.statistics.requests import PAD, pad_lists, stack_padded
from bnspark.statistics.scheduler import Task

MAX_EXACT_VARIABLES = 12
RESTART_COUNT, MAX_RESTART_VARIABLES = 2, 150  # With more variables, random restarts are not competitive.
MAX_ROUNDS_WITHOUT_IMPROVEMENT = 2  # One more is allowed after an improvement beyond the first round.
ITERATIONS_PER_VARIABLE = 5
# A round's time grows with the pool. If that is dense, the search ends once two rounds together gain less
# than this many bits for each of its families.
MIN_GAIN_PER_CANDIDATE = 0.002
# With a dense pool, many small rounds gain more than a few large ones.
_DENSE_NEIGHBOR_COUNT, _DENSE_ITERATIONS_PER_VARIABLE = 8, 2
COST_BUDGET_PER_VARIABLE = 8_000  # Per round, for changes to families outside the current graph.
_TOP_PARENT_COUNT = 8  # The most associated parents are candidates at any graph distance.
_MAX_NEIGHBORHOOD_SIZE = 64  # Candidate parents within distance 2, for the families of the current graph.
_COST_PER_MEASUREMENT_PAIR = 4
_MAX_MEASUREMENT_ROUNDS = 8  # Later rounds gain only by the error of approximate scores.
_SCORING_COST_PER_REGRESSION = 1e9
_MAX_EXHAUSTIVE_COST = 4e12  # Counting cost times row count: a few seconds on one core.


def run_ordering_search(
    scorer: FamilyScorer, pairwise: PairwiseTests, graph: Parents, effort: int | None
) -> Task[tuple[Parents, str]]:
    """Return a graph whose cost is at most that of `graph`, and a note for the trace.

    `effort` is the number of local search iterations in each round; None scales it with the variable count.
    """
    context = scorer.context
    active_variables = np.flatnonzero(
        (context.candidate_arcs | context.candidate_arcs.T).any(axis=1)
    ).tolist()
    is_exact = len(active_variables) <= MAX_EXACT_VARIABLES
    if is_exact and effort:
        logging.log_note(
            f"`effort` has no effect: the search is exact for up to {MAX_EXACT_VARIABLES} variables."
        )
    all_families = (yield from _enumerate_families(scorer, graph, active_variables)) if is_exact else None
    pool = CandidatePool(scorer)
    yield from pool.add_families(to_families(graph) if all_families is None else all_families, graph)
    best_cost = math.fsum((yield from scorer.compute_costs(to_families(graph), "the graph")))
    current, expanded, remaining_rounds = graph, HashTable(), MAX_ROUNDS_WITHOUT_IMPROVEMENT
    order, cost_history = sort_topologically(graph), [best_cost]
    for round_number in count(1):
        parent_sets = pool.select_candidates(None if is_exact else order)
        iterations_per_variable = _DENSE_ITERATIONS_PER_VARIABLE if pool.is_dense else ITERATIONS_PER_VARIABLE
        iteration_count = effort or iterations_per_variable * context.variable_count
        if is_exact:
            order, selected, restart_solutions = _find_optimal_order(parent_sets, active_variables)
        else:
            order, selected, restart_solutions = _find_best_order(
                pairwise, parent_sets, pool.is_dense, current, iteration_count, round_number
            )
        current, cost = to_graph(parent_sets.families[selected]), math.fsum(parent_sets.costs[selected])
        if cost < best_cost - context.tolerance:
            graph = current
            best_cost = cost
            remaining_rounds = MAX_ROUNDS_WITHOUT_IMPROVEMENT + (round_number > 1)
        elif round_number > 1:
            remaining_rounds -= 1
        if all_families is not None:
            return graph, "The optimum: every family that could be chosen was scored."
        is_exhausted = context.measurements is not None and round_number == _MAX_MEASUREMENT_ROUNDS
        if not remaining_rounds or is_exhausted or context.has_timed_out():
            break
        cost_history.append(best_cost)
        if pool.is_dense and _has_diminishing_gains(len(pool), cost_history):
            graph = yield from run_hill_climbing(scorer, pairwise, graph)
            break
        bases = np.union1d(restart_solutions, _select_best_per_position(parent_sets, order))
        neighbor_count = _DENSE_NEIGHBOR_COUNT if pool.is_dense else MAX_NEIGHBORS
        requested = _propose_families(
            scorer, pairwise, current, parent_sets.families[bases], expanded, neighbor_count
        )
        yield from pool.add_families(requested, current)
    return graph, f"{round_number} rounds, each {'exact' if is_exact else f'of {iteration_count} steps'}."


def _has_diminishing_gains(candidate_count: int, cost_history: list[float]) -> bool:
    """Return whether the last two rounds of `cost_history` gained too little for their many candidates."""
    return (
        len(cost_history) > 3  # The first round has no candidates from the ordering-based search.
        and cost_history[-3] - cost_history[-1] < MIN_GAIN_PER_CANDIDATE * candidate_count
    )


def _find_optimal_order(
    parent_sets: CandidateParentSets, active_variables: list[int]
) -> tuple[list[int], np.ndarray, np.ndarray]:
    """Like `_find_best_order`, by dynamic programming."""
    selected = np.array(parent_sets.family_offsets[:-1])
    selected[active_variables] = find_optimal_families(parent_sets, active_variables)
    return sort_topologically(to_graph(parent_sets.families[selected])), selected, selected


def _find_best_order(
    pairwise: PairwiseTests,
    parent_sets: CandidateParentSets,
    is_dense: bool,
    graph: Parents,
    iteration_count: int,
    seed: int,
) -> tuple[list[int], np.ndarray, np.ndarray]:
    """Run local search from the order of `graph` and, unless the pool `is_dense`, from random orders.

    Return the best order, its family indices, and the family indices of the solutions of all starts.
    """
    context = pairwise.context
    if is_dense:  # Random orders rarely do better, so two searches from `graph` share the iterations.
        local_sets, indices = parent_sets, np.arange(len(parent_sets.costs))
        starts = [(sort_topologically(graph), 2 * seed + half) for half in range(2)]
        iteration_count = -(-iteration_count // 2)
    else:
        local_sets, indices = _select_local_families(pairwise, parent_sets, graph)
        rng = np.random.default_rng(seed)
        restart_count = RESTART_COUNT if context.variable_count <= MAX_RESTART_VARIABLES else 0
        starts = [(sort_topologically(graph), seed)]
        starts += [(rng.permutation(context.variable_count).tolist(), seed) for _ in range(restart_count)]
    candidates = build_candidate_index(local_sets)
    with ThreadPoolExecutor(len(starts)) as executor:
        solutions = list(
            executor.map(
                lambda start: search_orders(context, candidates, start[0], iteration_count, start[1]), starts
            )
        )
    costs = np.array([math.fsum(local_sets.costs[selected]) for _, selected in solutions])
    order, selected = solutions[np.argmax(costs <= costs.min() + context.tolerance)]
    restart_solutions = np.concatenate([selected for _, selected in solutions])
    return order, indices[selected], indices[restart_solutions[local_sets.is_real[restart_solutions]]]


def _enumerate_families(
    scorer: FamilyScorer, graph: Parents, active_variables: list[int]
) -> Task[np.ndarray | None]:
    """Return every family that its penalty does not exclude, or None if scoring them exceeds the budget."""
    context = scorer.context
    subsets = pad_lists(
        subset for size in range(len(active_variables)) for subset in combinations(active_variables, size + 1)
    )
    families = stack_padded(
        [
            np.roll(subsets[count_members(subsets) == size, :size], shift, axis=1)
            for size in range(1, subsets.shape[1] + 1)
            for shift in range(size)
        ]
    )
    families = families[context.is_admissible(families)]
    parentless_scores = yield from scorer.score_families(context.parentless_families, "single variables")
    child, cell_counts = families[:, 0], context.count_cells(families)
    penalty = scorer.score.compute_penalty(
        cell_counts, context.cardinalities[child], count_members(families) - 1
    )
    is_viable = (penalty <= parentless_scores[child]) | context.has_required_edge[child]
    families_per_table = np.where(context.intervention_index[child] == PAD, count_members(families), 1)
    family_costs = estimate_counting_cost(cell_counts) / families_per_table
    counting_cost = family_costs[is_viable].sum() * context.row_count
    scoring_cost = cell_counts[is_viable].sum() * (100_000 if scorer.score.is_bayesian else 20_000)
    scoring_cost += (
        _SCORING_COST_PER_REGRESSION * context.is_measurement[families[is_viable]].any(axis=1).sum()
    )
    return (
        stack_padded([to_families(graph), families[is_viable]])
        if counting_cost + scoring_cost <= _MAX_EXHAUSTIVE_COST
        else None
    )


def _select_local_families(
    pairwise: PairwiseTests, parent_sets: CandidateParentSets, graph: Parents
) -> tuple[CandidateParentSets, np.ndarray]:
    """Return `parent_sets` without weak families of distant parents, and the indices of the retained ones."""
    children = np.arange(parent_sets.variable_count)[:, None]
    is_nearby = np.zeros((parent_sets.variable_count, parent_sets.variable_count + 1), bool)
    for variables in (
        find_nearby_variables(pairwise, graph),
        pairwise.ranked_parents[:, :_TOP_PARENT_COUNT],
        to_families(graph),
    ):
        is_nearby[children, variables] = True
    child = parent_sets.families[:, 0]
    in_graph = np.zeros_like(is_nearby)
    in_graph[children, to_families(graph)] = True
    is_subfamily = parent_sets.mark_families_within(in_graph)
    max_costs = np.full(parent_sets.variable_count, np.inf)
    np.minimum.at(max_costs, child[is_subfamily], parent_sets.costs[is_subfamily])
    is_retained = parent_sets.mark_families_within(is_nearby) | (parent_sets.costs < max_costs[child])
    return parent_sets.select_families(is_retained), np.flatnonzero(is_retained)


def _propose_families(
    scorer: FamilyScorer,
    pairwise: PairwiseTests,
    graph: Parents,
    bases: np.ndarray,
    expanded: HashTable,
    neighbor_count: int = MAX_NEIGHBORS,
) -> np.ndarray:
    """Return the families to score next.

    These are the one-parent changes to the families of `graph` and, within the budget, to `bases`. `expanded`
    records the families that were already extended by every candidate parent.
    """
    context = scorer.context
    families = to_families(graph)
    is_new = expanded.add(hash_families(families, context.variable_count), np.zeros(len(families)))
    all_additions = generate_all_additions(scorer, pairwise, families[is_new])
    neighborhoods = find_nearby_variables(pairwise, graph, _MAX_NEIGHBORHOOD_SIZE)
    neighborhood_additions = generate_neighborhood_additions(scorer, families[is_new], neighborhoods)
    nearby = neighborhoods[:, :MAX_NEIGHBORS]
    nearby_additions = generate_additions(scorer, families, nearby)
    reduced = remove_each_parent(bases)[0]
    reduced = reduced[context.is_admissible(reduced)]
    bases = stack_padded([bases, reduced])
    modified = generate_additions(
        scorer,
        bases[mark_first_occurrences(hash_families(bases, context.variable_count))],
        nearby[:, :neighbor_count],
    )
    optional = _select_within_budget(context, scorer.select_unscored(stack_padded([reduced, modified])))
    return stack_padded(
        [all_additions, neighborhood_additions, nearby_additions, generate_deletions(scorer, graph), optional]
    )


def _select_within_budget(context: SearchContext, families: np.ndarray) -> np.ndarray:
    """Return each child's smallest tables within the budget. They are the likeliest to be selected."""
    cell_counts = context.count_cells(families)
    order = np.lexsort((context.is_measurement[families].sum(axis=1), cell_counts, families[:, 0]))
    child = families[order, 0]
    # A regression's cost grows with its measurements, and not with the rows.
    regression_costs = context.is_measurement[families].sum(axis=1) ** 2 * compute_budget_multiplier(context)
    costs = estimate_counting_cost(cell_counts) + _COST_PER_MEASUREMENT_PAIR * regression_costs
    cumulative_cost = np.append(0, np.cumsum(costs[order]))
    budget = min(
        COST_BUDGET_PER_VARIABLE * compute_budget_multiplier(context),
        COST_BUDGET_PER_ROUND / context.variable_count,
    )
    return families[order[cumulative_cost[:-1] - cumulative_cost[np.searchsorted(child, child)] < budget]]


def _select_best_per_position(parent_sets: CandidateParentSets, order: list[int]) -> np.ndarray:
    """Return the families that are feasible earlier in `order` than any cheaper family of the same child."""
    positions = np.append(np.argsort(order), PAD)
    # The offsets restart the running minimum at each child.
    child_offsets = parent_sets.families[:, 0] * np.int64(parent_sets.variable_count + 1)
    earliest = np.full(len(child_offsets), PAD)
    for parents in parent_sets.families.T[1:]:
        np.maximum(earliest, positions[parents], out=earliest)
    earliest -= child_offsets
    is_new_minimum = np.diff(np.minimum.accumulate(earliest), prepend=parent_sets.variable_count + 1) < 0
    return np.flatnonzero(is_new_minimum & parent_sets.is_real)
