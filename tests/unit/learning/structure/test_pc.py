from itertools import permutations
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest

from bnspark.core.graph.dag import build_parents, list_arcs
from bnspark.core.graph.equivalence import find_compelled_arcs
from bnspark.learning.structure.independence_tests.g_test import TEST_RESULT_DTYPE, IndependenceTester
from bnspark.learning.structure.independence_tests.pairwise_tests import run_pairwise_tests
from bnspark.learning.structure.search import conditioning_sets, orientation, pc
from bnspark.learning.structure.search.colliders import orient_v_structures
from bnspark.learning.structure.trace import Stage, Trace
from bnspark.statistics.scheduler import run_task
from tests.support import graphs


class DSeparationTester:
    """An independence tester that uses d-separation, with a random strength for each dependence."""

    def __init__(self, parents, rng):
        self.graph, self.rng = graphs.to_networkx(parents), rng

    def compute_critical_value(self, dof):
        return np.inf

    def run_tests(self, tests, purpose):
        test_variables = [[v for v in row if v >= 0] for row in tests.tolist()]
        results = np.zeros(len(test_variables), TEST_RESULT_DTYPE)
        results["conclusive"] = True
        results["independent"] = [nx.is_d_separator(self.graph, x, y, set(z)) for *z, x, y in test_variables]
        results["information"] = results["statistic"] = (
            self.rng.random(len(test_variables)) * ~results["independent"]
        )
        yield from ()
        return results


def run_pc_with_oracle(parents, rng, **settings):
    statistics = SimpleNamespace(
        cardinalities=(2,) * len(parents),
        row_count=10**9,
        intervened=frozenset(),
        table_count=0,
        pass_count=0,
    )
    context, tester = graphs.create_scorer(statistics, **settings).context, DSeparationTester(parents, rng)
    pairwise = run_task(statistics, run_pairwise_tests(context, tester))
    skeleton = run_task(statistics, pc.learn_skeleton(context, tester, pairwise, Trace(statistics)))
    pdag = run_task(statistics, orient_v_structures(context, tester, skeleton, skeleton.list_edges()))
    pdag.apply_meek_rules()
    return skeleton, pdag


def test_pc_with_oracle_retains_true_edges_and_recovers_cpdag():
    exact_count = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        parents = graphs.generate_dag(rng, 9, 1.6)
        skeleton, pdag = run_pc_with_oracle(parents, rng)
        edges = set(map(frozenset, skeleton.list_edges()))
        assert edges >= graphs.get_skeleton(parents)
        for independence in skeleton.collect_independences():
            assert nx.is_d_separator(
                graphs.to_networkx(parents), independence.x, independence.y, set(independence.separating_set)
            )
        if edges == graphs.get_skeleton(parents):
            exact_count += 1
            assert set(pdag.list_arcs()) == find_compelled_arcs(parents)
    assert exact_count >= 50


@pytest.mark.parametrize(
    ("parents", "arcs"),
    [(((), (0,), (1,)), []), (((), (0, 2), ()), [(0, 1), (2, 1)]), (((), (0,), (0, 1)), [])],
    ids=["chain", "collider", "no separating set"],
)
def test_forbidden_edge_forms_v_structure_only_by_separating_set(parents, arcs):
    skeleton, pdag = run_pc_with_oracle(parents, np.random.default_rng(0), forbid_link=(("v000", "v002"),))
    assert sorted(skeleton.list_edges()) == [(0, 1), (1, 2)]
    assert pdag.list_arcs() == arcs


@pytest.mark.parametrize("max_exact_variables", [16, 2])
@pytest.mark.parametrize("seed", range(12))
def test_orient_remaining_edges_matches_brute_force(seed, max_exact_variables, monkeypatch):
    monkeypatch.setattr(orientation, "MAX_EXACT_VARIABLES", max_exact_variables)
    rng = np.random.default_rng(seed)
    codes = graphs.draw_rows(rng, graphs.generate_dag(rng, 8, 2), 1000)
    graph = graphs.generate_dag(rng, 8, 2)
    shuffled = [tuple(arc) for arc in rng.permutation(list_arcs(graph)).tolist()]
    edges, arcs = shuffled[:7], shuffled[7:]
    statistics, bic = graphs.create_statistics(codes), graphs.create_bic_function(codes)
    task = orientation.orient_remaining_edges(
        graphs.create_scorer(statistics, score="bic"), graph, edges, 10**6
    )
    actual, is_exact = run_task(statistics, task)
    all_dags = list(graphs.iter_orientations(8, edges, arcs))
    assert actual in all_dags
    assert graphs.sum_scores(bic, actual) == pytest.approx(
        min(graphs.sum_scores(bic, dag) for dag in all_dags)
    )
    assert is_exact == (max_exact_variables == 16)


def test_trace_reports_inexact_orientation():
    rng = np.random.default_rng(0)
    columns = [rng.integers(2, size=5000)]
    for _ in range(24):
        columns.append(graphs.flip_bits(rng, columns[-1], 0.2))
    result = graphs.learn_from_codes(np.column_stack(columns), algorithm="classic")
    assert graphs.get_skeleton(result.parents) == {frozenset((v, v + 1)) for v in range(24)}
    assert not any(arc.compelled for arc in result.arcs)
    assert "Searched" in next(stage.note for stage in result.trace if stage.stage == Stage.REMAINING_EDGES)


@pytest.mark.parametrize("seed", range(6))
def test_hill_climbing_reaches_local_optimum(seed):
    rng = np.random.default_rng(seed)
    codes = graphs.draw_rows(rng, graphs.generate_dag(rng, 10, 2), 2000)
    result, bic = (
        graphs.learn_from_codes(codes, algorithm="classic", score="bic"),
        graphs.create_bic_function(codes),
    )
    assert result.description_length == pytest.approx(graphs.sum_scores(bic, result.parents))
    for arc in nx.complete_graph(10, nx.DiGraph).edges:
        neighbor_graph = build_parents(10, set(list_arcs(result.parents)) ^ {arc})
        if nx.is_directed_acyclic_graph(graphs.to_networkx(neighbor_graph)):
            assert graphs.sum_scores(bic, neighbor_graph) >= result.description_length - 1e-6


def test_trace_reports_edges_dropped_for_max_parents():
    rng = np.random.default_rng(0)
    latent = rng.integers(2, size=20_000)
    codes = np.column_stack([graphs.flip_bits(rng, latent, 0.2) for _ in range(6)])
    result = graphs.learn_from_codes(codes, algorithm="classic", max_parents=2)
    assert max(map(len, result.parents)) == 2
    assert any(stage.note.startswith("Dropped") for stage in result.trace)


@pytest.mark.parametrize("epsilon", [None, 0.01])
def test_tests_that_the_pair_tables_decide_are_all_dependent(epsilon):
    rng = np.random.default_rng(0)
    statistics = graphs.create_statistics(graphs.draw_rows(rng, graphs.generate_dag(rng, 10, 2), 3000))
    tester = IndependenceTester(graphs.create_scorer(statistics), epsilon=epsilon)
    pairwise = run_task(statistics, run_pairwise_tests(tester.scorer.context, tester))
    tests = np.array(list(permutations(range(10), 3)), np.int32)
    z, x, y = tests.T
    is_decided = conditioning_sets._mark_certain_dependences(tester, pairwise, x, y, z)
    is_independent = run_task(statistics, tester.run_tests(tests, "tests"))["independent"]
    assert is_decided.sum() > 50 and is_independent.sum() > 50
    assert not (is_decided & is_independent).any()


def test_deferred_test_finds_a_separator_that_ranks_low():
    # Only 2 separates 0 and 1, but the random strengths often rank children of 0 above it.
    parents = ((2,), (2,), (), *[(0,)] * 8)
    for seed in range(10):
        skeleton, _ = run_pc_with_oracle(parents, np.random.default_rng(seed))
        assert 2 in skeleton.get_separating_set(0, 1)
