"""The PC algorithm (Spirtes, Glymour and Scheines, 2000), extended to return a DAG."""

from bnspark.core.graph.dag import list_arcs
from bnspark.core.graph.records import Parents
from bnspark.learning.structure.constraints.enforcement import build_feasible_graph
from bnspark.learning.structure.constraints.prior_knowledge import Pair
from bnspark.learning.structure.independence_tests.g_test import IndependenceTester
from bnspark.learning.structure.independence_tests.pairwise_tests import PairwiseTests
from bnspark.learning.structure.scores.family_scorer import FamilyScorer
from bnspark.learning.structure.search.colliders import orient_v_structures
from bnspark.learning.structure.search.orientation import (
    MAX_EXACT_EDGES,
    MAX_EXACT_VARIABLES,
    orient_remaining_edges,
)
from bnspark.learning.structure.search.skeleton_search import (
    Skeleton,
    limit_edge_count,
    prune_conditionally,
    prune_marginally,
)
from bnspark.learning.structure.search_context import SearchContext
from bnspark.learning.structure.trace import Stage, Trace
from bnspark.statistics.scheduler import Task

_CONDITIONAL_STAGES = (Stage.FIRST_ORDER_TESTS, Stage.SECOND_ORDER_TESTS, Stage.HIGHER_ORDER_TESTS)
_MIN_ROWS_PER_CELL = 10
_INEXACT_NOTE = (
    f"Searched, not exact: a part has over {MAX_EXACT_VARIABLES} variables, "
    f"or a variable over {MAX_EXACT_EDGES} undirected links."
)


def learn_skeleton(
    context: SearchContext, tester: IndependenceTester, pairwise: PairwiseTests, trace: Trace
) -> Task[Skeleton]:
    """Return the skeleton that remains after marginal and conditional independence tests."""
    skeleton = prune_marginally(context, pairwise)
    trace.record_stage(Stage.MARGINAL_TESTS, skeleton.edge_count)
    if dropped_count := limit_edge_count(context, pairwise, skeleton):
        note = f"Dropped {dropped_count} links that are not among the strongest of either end."
        trace.record_stage(Stage.LIMIT_ENFORCEMENT, skeleton.edge_count, note=note)
    for order, stage in enumerate(_CONDITIONAL_STAGES, 1):
        if not context.has_timed_out():
            yield from prune_conditionally(context, tester, pairwise, skeleton, order)
            trace.record_stage(stage, skeleton.edge_count)
    return skeleton


def orient_skeleton(
    scorer: FamilyScorer, tester: IndependenceTester, skeleton: Skeleton, trace: Trace
) -> Task[Parents]:
    """Return a DAG: orient v-structures, apply the Meek rules, then orient the remaining edges by score."""
    context, constraints = scorer.context, scorer.context.constraints
    # Hill climbing would spend passes shrinking a sparse table. It may exceed this limit later.
    max_cells = min(constraints.max_cells, max(min(context.row_count // _MIN_ROWS_PER_CELL, 100_000), 1_000))
    edges = skeleton.list_edges()
    edges = _select_retained_edges(
        edges, build_feasible_graph(constraints, edges, max_cells=max_cells), trace
    )

    pdag = yield from orient_v_structures(context, tester, skeleton, edges)
    trace.record_stage(Stage.V_STRUCTURES, len(edges), note=f"{len(pdag.list_arcs())} directed.")
    pdag.apply_meek_rules()
    trace.record_stage(Stage.MEEK_RULES, len(edges), note=f"{len(pdag.list_arcs())} directed.")

    graph = build_feasible_graph(constraints, edges, pdag.list_arcs(), max_cells)
    edges = _select_retained_edges(edges, graph, trace)
    undirected = [(x, y) for x, y in edges if y in pdag.undirected[x]]
    graph, is_exact = yield from orient_remaining_edges(scorer, graph, undirected, max_cells)
    yield from trace.record_graph(Stage.REMAINING_EDGES, scorer, graph, "" if is_exact else _INEXACT_NOTE)
    return graph


def _select_retained_edges(edges: list[Pair], graph: Parents, trace: Trace) -> list[Pair]:
    """Return the `edges` that `graph` retains, and record in `trace` how many were dropped."""
    arcs = set(list_arcs(graph))
    retained = [(x, y) for x, y in edges if (x, y) in arcs or (y, x) in arcs]
    if len(retained) < len(edges):
        note = f"Dropped the {len(edges) - len(retained)} weakest links for the limits on parents and cells."
        trace.record_stage(Stage.LIMIT_ENFORCEMENT, len(retained), note=note)
    return retained
