import numpy as np
import pytest

from bnspark.core.graph.dag import build_parents, list_arcs
from bnspark.learning.structure.families import to_families
from bnspark.learning.structure.independence_tests import pairwise_tests
from bnspark.learning.structure.independence_tests.g_test import IndependenceTester
from bnspark.learning.structure.independence_tests.pairwise_tests import run_pairwise_tests
from bnspark.learning.structure.search import candidate_pool, candidates, ordering_search
from bnspark.statistics.block_statistics import create_statistics_from_codes
from bnspark.statistics.hash_table import HashTable
from bnspark.statistics.scheduler import run_task
from tests.support import graphs


def draw_network(seed, variable_count, row_count, density=1.5):
    rng = np.random.default_rng(seed)
    parents = graphs.generate_dag(rng, variable_count, density)
    return parents, graphs.draw_rows(rng, parents, row_count)


@pytest.mark.parametrize(("seed", "variable_count"), [*((seed, 8) for seed in range(8)), (8, 12)])
def test_search_reaches_exact_optimum_on_small_networks(seed, variable_count, monkeypatch):
    _, codes = draw_network(seed, variable_count, 500 * (1 + seed % 4), density=2)
    optimum = pytest.approx(graphs.compute_optimal_score(graphs.create_bic_function(codes), variable_count))
    assert graphs.learn_from_codes(codes, score="bic").description_length == optimum
    monkeypatch.setattr(ordering_search, "MAX_EXACT_VARIABLES", 0)  # Forces local search.
    assert graphs.learn_from_codes(codes, score="bic").description_length == optimum


@pytest.mark.parametrize("seed", range(4))
def test_hybrid_scores_no_worse_than_classic_or_true_graph_in_few_passes(seed):
    parents, codes = draw_network(seed, 40, 20_000)
    result = graphs.learn_from_codes(codes, score="bic")
    assert (
        result.description_length
        <= graphs.learn_from_codes(codes, algorithm="classic", score="bic").description_length + 1e-6
    )
    assert result.description_length <= graphs.sum_scores(graphs.create_bic_function(codes), parents) + 1e-6
    assert sum(stage.passes for stage in result.trace) <= 25


def test_result_is_independent_of_row_order_block_size_and_memory_budget(monkeypatch):
    _, codes = draw_network(0, 20, 3000)
    expected = graphs.learn_from_statistics(graphs.create_statistics(codes))
    monkeypatch.setattr(pairwise_tests, "_PAIRS_PER_REQUEST", 64)
    actual = graphs.learn_from_statistics(
        graphs.create_statistics(codes[::-1], pass_megabytes=0.02, block_rows=1024)
    )
    assert (actual.arcs, actual.independences) == (expected.arcs, expected.independences)


def test_tolerance_absorbs_rounding_error_at_billions_of_rows():
    # The exact distribution of a 16-variable chain: any further arc gains only rounding error.
    codes = (np.arange(2**16)[:, None] >> np.arange(16) & 1).astype(np.int32)
    weights = 3 ** (codes[:, 1:] == codes[:, :-1]).sum(axis=1) * 5
    statistics = create_statistics_from_codes(codes, [2] * 16, weights=weights)
    chain = build_parents(16, [(v, v + 1) for v in range(7, 15)] + [(v + 1, v) for v in range(7)])
    assert statistics.row_count > 10**10
    assert graphs.learn_from_statistics(statistics, chain).parents == chain


@pytest.mark.parametrize("variable_count", [8, 20])
def test_warm_start_preserves_reversible_arc_directions(variable_count):
    rng = np.random.default_rng(1)
    codes = graphs.draw_rows(rng, graphs.generate_dag(rng, variable_count, 3, max_parents=1), 5000)
    best = graphs.learn_from_codes(codes).parents
    initial_graph, equivalent_dags = best, set()
    for _ in range(20):  # Reversing a covered arc gives an equivalent DAG.
        covered = [
            (s, t) for s, t in list_arcs(initial_graph) if set(initial_graph[t]) == {s, *initial_graph[s]}
        ]
        s, t = covered[rng.integers(len(covered))]
        initial_graph = build_parents(variable_count, set(list_arcs(initial_graph)) ^ {(s, t), (t, s)})
        equivalent_dags.add(initial_graph)
    assert len(equivalent_dags) > 2
    for initial_graph in sorted(equivalent_dags)[::2]:
        assert graphs.learn_from_codes(codes, initial_graph=initial_graph).parents == initial_graph


def test_warm_start_respects_data_and_constraints():
    _, codes = draw_network(2, 15, 5000)
    unrelated_graph = graphs.generate_dag(np.random.default_rng(9), 15)
    best = graphs.learn_from_codes(codes)
    assert graphs.learn_from_codes(codes, initial_graph=unrelated_graph).description_length == pytest.approx(
        best.description_length
    )
    source, target = list_arcs(best.parents)[0]
    forbidden = ((f"v{source:03}", f"v{target:03}"),)
    assert (
        source
        not in graphs.learn_from_codes(codes, initial_graph=best.parents, forbid_arc=forbidden).parents[
            target
        ]
    )


@pytest.mark.parametrize("algorithm", ["hybrid", "classic", "k2"])
def test_timeout_is_reported_and_graph_satisfies_constraints(algorithm):
    _, codes = draw_network(3, 15, 2000)
    result = graphs.learn_from_codes(
        codes, algorithm=algorithm, time_limit=1e-9, require_arc=(("v000", "v001"),), max_parents=2
    )
    assert result.cut_short and "time limit" in result.trace[-1].note
    assert 0 in result.parents[1] and max(map(len, result.parents)) <= 2
    assert not graphs.learn_from_codes(codes, algorithm=algorithm, time_limit=1e6).cut_short


@pytest.mark.parametrize("algorithm", ["hybrid", "classic", "k2"])
def test_immediate_timeout_scores_no_worse_than_chow_liu(algorithm):
    _, codes = draw_network(3, 25, 2000)
    tree = graphs.learn_from_codes(codes, algorithm="chow-liu")
    timed_out = graphs.learn_from_codes(codes, algorithm=algorithm, time_limit=1e-9)
    assert timed_out.description_length <= tree.description_length + 1e-6


def test_effort_sets_iteration_count():
    _, codes = draw_network(3, 15, 2000)
    assert any("of 7 steps" in stage.note for stage in graphs.learn_from_codes(codes, effort=7).trace)


def test_dense_search_stops_early_at_a_local_optimum(monkeypatch):
    _, codes = draw_network(1, 30, 3000, density=3)
    monkeypatch.setattr(ordering_search, "MAX_ROUNDS_WITHOUT_IMPROVEMENT", 10)
    monkeypatch.setattr(candidate_pool, "MAX_CANDIDATES_PER_VARIABLE", 5)
    monkeypatch.setattr(ordering_search, "MIN_GAIN_PER_CANDIDATE", np.inf)
    result = graphs.learn_from_codes(codes, score="bic")
    assert any(stage.note.startswith("3 rounds") for stage in result.trace)
    assert min(arc.strength for arc in result.arcs) > 0
    classic = graphs.learn_from_codes(codes, algorithm="classic", score="bic")
    assert result.description_length <= classic.description_length + 1e-6


def test_marginally_independent_parent_is_proposed_beyond_the_nearest_neighbors(monkeypatch):
    # Variable 0 selects which of 1 and 2 is copied to 3. Its substitute is 4, and 3 has 20 children.
    rng = np.random.default_rng(0)
    selector, first, second = (np.arange(4000)[:, None] >> np.arange(3) & 1).T
    output = np.where(selector, first, second)
    columns = [selector, first, second, output, graphs.flip_bits(rng, selector)]
    statistics = graphs.create_statistics(
        np.column_stack(columns + [graphs.flip_bits(rng, output) for _ in range(20)])
    )
    graph = ((), (), (), (1, 2, 4), (0,), *[(3,)] * 20)
    scorer = graphs.create_scorer(statistics, score="bic")
    pairwise = run_task(statistics, run_pairwise_tests(scorer.context, IndependenceTester(scorer)))
    monkeypatch.setattr(candidates, "INDEPENDENT_PARENT_BUDGET", 0)
    proposed = ordering_search._propose_families(scorer, pairwise, graph, to_families(graph), HashTable())
    assert not pairwise.dependent[3, 0] and 0 not in candidates.find_nearby_variables(pairwise, graph)[3]
    assert [3, 1, 2, 4, 0] in proposed.tolist()
