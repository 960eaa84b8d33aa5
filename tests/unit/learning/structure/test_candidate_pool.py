import numpy as np
import pytest

from bnspark.core.graph.dag import list_arcs
from bnspark.learning.structure.families import to_families
from bnspark.learning.structure.search import candidate_pool
from bnspark.statistics.requests import PAD, pad_lists
from bnspark.statistics.scheduler import run_task
from tests.support import graphs


def draw_families(rng, variable_count, family_count):
    return [rng.permutation(variable_count)[: rng.integers(1, 5)].tolist() for _ in range(family_count)]


def list_families(parent_sets):
    rows = parent_sets.families[parent_sets.is_real].tolist()
    return {(child, frozenset(parents) - {PAD}) for child, *parents in rows}


def test_regrets_match_brute_force():
    rng = np.random.default_rng(0)
    families, costs, order = draw_families(rng, 9, 400), rng.random(400), rng.permutation(9).tolist()
    earliest = [max((order.index(parent) for parent in family[1:]), default=-1) for family in families]
    expected = [
        costs[i] - min(costs[j] for j in range(400) if families[j][0] == child and earliest[j] <= earliest[i])
        for i, (child, *_) in enumerate(families)
    ]
    assert candidate_pool.compute_regrets(pad_lists(families), costs, order).tolist() == expected


def test_deferred_families_are_not_lost(monkeypatch):
    monkeypatch.setattr(candidate_pool, "MAX_CANDIDATES_PER_VARIABLE", 6)
    rng = np.random.default_rng(0)
    statistics = graphs.create_statistics(graphs.draw_rows(rng, graphs.generate_dag(rng, 9, 3), 5000))
    requested, graph = pad_lists(draw_families(rng, 9, 400)), ((),) * 9
    pools = []
    for _ in range(2):
        scorer = graphs.create_scorer(statistics, score="bic")
        scorer.track_new_families()
        pools.append(candidate_pool.CandidatePool(scorer))
        run_task(statistics, pools[-1].add_families(requested, graph))
    expected = list_families(pools[0].select_candidates(None))
    limited = list_families(pools[1].select_candidates(list(range(9))))
    assert pools[1].is_dense and not pools[0].is_dense and len(limited) < len(expected)
    run_task(statistics, pools[1].add_families(to_families(graph), graph))
    assert list_families(pools[1].select_candidates(None)) == expected


@pytest.mark.parametrize("seed", range(3))
def test_dense_search_respects_constraints_and_improves_on_classic(seed, monkeypatch):
    monkeypatch.setattr(candidate_pool, "MAX_CANDIDATES_PER_VARIABLE", 2)
    rng = np.random.default_rng(seed)
    codes = graphs.draw_rows(rng, graphs.generate_dag(rng, 16, 3), 2000)
    settings = {"require_link": (("v000", "v009"),), "require_arc": (("v005", "v002"),), "max_parents": 3}
    result = graphs.learn_from_codes(codes, score="bic", **settings)
    classic = graphs.learn_from_codes(codes, score="bic", algorithm="classic", **settings)
    arcs = set(list_arcs(result.parents))
    assert (5, 2) in arcs and arcs & {(0, 9), (9, 0)} and max(map(len, result.parents)) <= 3
    assert result.description_length <= classic.description_length + 1e-6
