from itertools import product

import networkx as nx
import numpy as np
import pytest

from bnspark.core.graph.branching import find_maximum_branching
from bnspark.core.graph.dag import (
    Reachability,
    build_parents,
    find_ancestors,
    find_cycle,
    get_markov_blanket,
    list_arcs,
    sort_topologically,
)
from tests.support.graphs import generate_dag, to_networkx


@pytest.mark.parametrize("seed", range(10))
def test_topological_order_ancestors_and_markov_blanket_match_networkx(seed):
    parents = generate_dag(np.random.default_rng(seed), 12)
    graph = to_networkx(parents)
    assert find_cycle(parents) is None
    assert sort_topologically(parents) == list(nx.lexicographical_topological_sort(graph))
    for variable in graph:
        assert find_ancestors(parents, [variable]) == nx.ancestors(graph, variable) | {variable}
        assert get_markov_blanket(parents, variable) == set(nx.moral_graph(graph)[variable])


def test_find_cycle_returns_only_cycle_variables_in_arc_order():
    parents = build_parents(5, [(3, 0), (1, 3), (3, 2), (2, 1), (4, 1)])
    assert find_cycle(parents) == [1, 3, 2]
    assert find_cycle(((0,),)) == [0]
    with pytest.raises(ValueError, match="cycle"):
        sort_topologically(parents)


@pytest.mark.parametrize("seed", range(20))
def test_maximum_branching_matches_brute_force(seed):
    rng, variable_count = np.random.default_rng(seed), 4 + (seed < 4)
    gains = rng.normal(1, 1, (variable_count, variable_count))
    gains = np.where(
        (rng.random(gains.shape) < 0.2) | np.eye(variable_count, dtype=bool),
        -np.inf,
        gains + seed % 2 * gains.T,
    )
    choices = product(*[[(), *((p,) for p in range(variable_count))]] * variable_count)
    expected = max(sum(gains[t, s] for s, t in list_arcs(c)) for c in choices if find_cycle(c) is None)
    arcs = find_maximum_branching(gains, np.zeros(variable_count))
    assert nx.is_branching(to_networkx(build_parents(variable_count, arcs)))
    assert sum(gains[t, s] for s, t in arcs) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_reachability_matches_networkx_after_each_insertion(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(12)
    arcs = [tuple(order[np.sort(rng.choice(12, 2, replace=False))].tolist()) for _ in range(25)]
    reachability = Reachability(build_parents(12, set(arcs[:5])))
    graph = nx.empty_graph(12, nx.DiGraph)
    graph.add_edges_from(arcs[:5])
    for arc in arcs[5:]:
        reachability.add_arc(*arc)
        graph.add_edge(*arc)
        for pair in product(range(12), repeat=2):
            assert reachability.has_path(*pair) == nx.has_path(graph, *pair)
