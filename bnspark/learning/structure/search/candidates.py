"""Selection of the parent additions to score, within a counting budget."""

import numpy as np

from bnspark.core.graph.dag import get_children
from bnspark.core.graph.records import Parents
from bnspark.learning.structure.families import append_members, count_members
from bnspark.learning.structure.independence_tests.pairwise_tests import PairwiseTests
from bnspark.learning.structure.scores.family_scorer import FamilyScorer
from bnspark.learning.structure.scores.sparse_mdl import MAX_NML_CELLS, SparseMDLScore
from bnspark.learning.structure.search_context import SearchContext
from bnspark.statistics.requests import PAD, pad_lists, stack_padded

# Divided evenly among the variables. Only wide, high-cardinality data reaches it.
COST_BUDGET_PER_ROUND = 24_000_000
# The part available to parents that are marginally independent of the child.
INDEPENDENT_PARENT_BUDGET = 1_000_000
MAX_NEIGHBORS = 16
_COST_PER_TABLE = 16
# Bounds tables under Bayesian scores, which have no penalty: larger ones are nearly empty.
_MAX_CELLS_PER_ROW = 16
_MAX_BATCH_ENTRIES = 1 << 20
# The cost of a sparse table is unknown until it is counted, and no useful bound exists. The estimate is
# MDL's penalty times √(_SPARSE_COST_CELLS / cells), and a parent is expected to gain at most _MAX_GAIN_RATIO
# times what it gains alone.
_SPARSE_COST_CELLS, _MAX_GAIN_RATIO = 256, 2
# The limits for up to two parents, and for more. Wide families are numerous, and additive CPDs cover them.
_MAX_SPARSE_CELLS, _MAX_WIDE_SPARSE_CELLS, _MAX_SPARSE_CELLS_PER_ROW = 1 << 18, 1 << 13, 4


def estimate_counting_cost(cell_counts: np.ndarray) -> np.ndarray:
    """Return each table's counting cost, in cells. Large tables are counted by row, so size matters less."""
    return np.minimum(cell_counts, 2_000) + cell_counts / 16 + _COST_PER_TABLE


def compute_budget_multiplier(context: SearchContext) -> float:
    """Return the factor, from 1 to 8, by which optional budgets grow when there are few rows."""
    return min(max(1e6 / max(context.row_count, 1), 1), 8)


def generate_additions(
    scorer: FamilyScorer, bases: np.ndarray, candidates: np.ndarray, budget: np.ndarray | None = None
) -> np.ndarray:
    """Return each base family extended by each of its child's `candidates`.

    Additions that exceed the limits or cannot improve the score are omitted. So is a candidate at which the
    base's cumulative counting cost exceeds `budget[base, rank]`.
    """
    context, score = scorer.context, scorer.score
    is_extensible = count_members(bases) <= context.constraints.max_parents
    bases, budget = bases[is_extensible], None if budget is None else budget[is_extensible]
    scores = np.nan_to_num(
        scorer.get_cached_scores(stack_padded([context.parentless_families, bases])), nan=np.inf
    )
    # A parent's gain is bounded by the child's fit and by the parent's own score.
    max_gains = np.append(scores[: context.variable_count], 0)
    max_gains[(context.intervention_index != PAD) | score.is_bayesian] = np.inf
    max_cells = context.constraints.max_cells
    if score.is_bayesian:
        max_cells = min(max_cells, max(_MAX_CELLS_PER_ROW * context.row_count, 10_000))
    additions, batch_size = [bases[:0]], max(_MAX_BATCH_ENTRIES // candidates.shape[1], 1)
    for start in range(0, len(bases), batch_size):
        batch = bases[start : start + batch_size]
        new_parents, child_cardinalities = candidates[batch[:, 0]], context.cardinalities[batch[:, :1]]
        cell_counts, arc_counts = context.count_cells(batch)[:, None], count_members(batch)[:, None] - 1
        base_penalty = score.compute_penalty(cell_counts, child_cardinalities, arc_counts)
        new_cell_counts = cell_counts * context.cardinalities[new_parents]
        base_scores = scores[context.variable_count + start :][: len(batch), None]
        added_penalty = (
            score.compute_penalty(new_cell_counts, child_cardinalities, arc_counts + 1)
            - base_penalty
            + context.min_strength * context.row_count
        )
        selected = added_penalty < np.minimum(base_scores - base_penalty, max_gains[new_parents])
        if isinstance(score, SparseMDLScore):
            costs = added_penalty * np.sqrt(_SPARSE_COST_CELLS / new_cell_counts)
            limits = np.where(arc_counts < 2, _MAX_SPARSE_CELLS, _MAX_WIDE_SPARSE_CELLS)
            limits = np.minimum(limits, _MAX_SPARSE_CELLS_PER_ROW * context.row_count)
            is_eligible = (new_cell_counts > MAX_NML_CELLS) & (new_cell_counts <= limits)
            is_eligible &= (costs < base_scores) & (new_parents != PAD) & ~selected
            selected |= _select_sparse_additions(scorer, batch[:, :1], new_parents, costs, is_eligible)
        selected &= new_cell_counts <= max_cells
        selected |= context.required_edges[batch[:, :1], new_parents] & (
            new_cell_counts <= context.constraints.max_cells
        )
        selected &= context.candidate_arcs[batch[:, :1], new_parents]
        for parent in batch[:, 1:].T:
            selected &= new_parents != parent[:, None]
        if budget is not None:
            counting_costs = np.cumsum(estimate_counting_cost(new_cell_counts) * selected, axis=1)
            selected &= counting_costs <= budget[start : start + batch_size]
        row, column = np.nonzero(selected)
        additions.append(append_members(batch[row], new_parents[row, column]))
    return stack_padded(additions)


def _select_sparse_additions(
    scorer: FamilyScorer,
    children: np.ndarray,
    new_parents: np.ndarray,
    costs: np.ndarray,
    is_eligible: np.ndarray,
) -> np.ndarray:
    """Return the eligible additions whose `costs` are within reach of the gain from the pair table."""
    row, column = np.nonzero(is_eligible)
    pairs = np.column_stack([children[row, 0], new_parents[row, column]])
    pair_gains = scorer.get_cached_scores(children)[row] - scorer.get_cached_scores(pairs)
    selected = np.zeros(is_eligible.shape, bool)
    selected[row, column] = costs[row, column] < _MAX_GAIN_RATIO * pair_gains
    return selected


def generate_all_additions(scorer: FamilyScorer, pairwise: PairwiseTests, bases: np.ndarray) -> np.ndarray:
    """Return each base family extended by every candidate parent, strongest first, within the budget."""
    context = scorer.context
    full_budget = COST_BUDGET_PER_ROUND / context.variable_count
    candidates = pairwise.ranked_parents[:, : int(full_budget / _COST_PER_TABLE)]
    budget = np.where(
        pairwise.dependent[bases[:, :1], candidates[bases[:, 0]]],
        full_budget,
        INDEPENDENT_PARENT_BUDGET * compute_budget_multiplier(context) / context.variable_count,
    )
    return generate_additions(scorer, bases, candidates, budget)


def generate_neighborhood_additions(
    scorer: FamilyScorer, bases: np.ndarray, neighborhoods: np.ndarray
) -> np.ndarray:
    """Return each base family extended by its child's `neighborhoods`, within the full budget.

    A parent can be marginally independent of the child, as the selector of a multiplexer is. It then ranks
    too low for the other budgets, but it is usually adjacent to the parents that substitute for it.
    """
    budget = np.full((len(bases), 1), COST_BUDGET_PER_ROUND / scorer.context.variable_count)
    return generate_additions(scorer, bases, neighborhoods, budget)


def find_nearby_variables(
    pairwise: PairwiseTests, graph: Parents, max_count: int = MAX_NEIGHBORS
) -> np.ndarray:
    """Return [child, rank]: the Markov blanket, then other variables at distance 2, each by association."""
    children = get_children(graph)
    blankets = [
        {*parents, *direct_children}.union(*(graph[child] for child in direct_children))
        for parents, direct_children in zip(graph, children, strict=True)
    ]
    rows = []
    for variable, blanket in enumerate(blankets):
        second_neighbors = set().union(
            *(graph[v] + children[v] for v in graph[variable] + children[variable])
        )
        rows.append([*sorted(blanket - {variable}), *sorted(second_neighbors - blanket - {variable})])
    nearby = pad_lists(rows)
    outside_blanket = (
        np.arange(nearby.shape[1])
        >= np.array([len(blanket - {v}) for v, blanket in enumerate(blankets)])[:, None]
    )
    ranks = np.lexsort(
        (-np.take_along_axis(pairwise.association, nearby, axis=1), outside_blanket, nearby == PAD)
    )
    return np.take_along_axis(nearby, ranks[:, :max_count], axis=1)
