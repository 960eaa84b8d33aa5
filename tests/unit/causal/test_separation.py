"""d-separation, adjustment sets and equivalent graphs, against networkx and brute force."""

from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pytest

from bnspark.causal.effects.orientations import list_orientations
from bnspark.causal.separation import (
    find_adjustment_set,
    is_adjustment_set,
    is_d_separated,
    minimize_adjustment_set,
)
from bnspark.core.graph.dag import build_parents, find_ancestors, list_arcs
from bnspark.core.graph.equivalence import compute_shd, find_compelled_arcs
from bnspark.prediction.causal_knowledge import CausalKnowledge


def draw_graph(seed, variable_count):
    random = np.random.default_rng(seed)
    pairs = combinations(random.permutation(variable_count).tolist(), 2)
    return build_parents(variable_count, [pair for pair in pairs if random.random() < 0.45])


def list_subsets(variables):
    return [set(subset) for size in range(len(variables) + 1) for subset in combinations(variables, size)]


@pytest.mark.parametrize("seed", range(20))
def test_d_separation_equals_networkx(seed):
    parents = draw_graph(seed, 7)
    graph = nx.DiGraph(list_arcs(parents))
    graph.add_nodes_from(range(7))
    for given in list_subsets(range(3, 7)):
        for first, second in ({0}, {1}), ({0, 2}, {1}):
            assert is_d_separated(parents, first, second, given) == nx.is_d_separator(
                graph, first, second, given
            )


@pytest.mark.parametrize("seed", range(60))
def test_adjustment_sets_are_those_that_recover_a_linear_effect(seed):
    parents, slopes = draw_graph(seed, 6), np.zeros((6, 6))
    slopes[tuple(np.array(list_arcs(parents)).T)] = np.random.default_rng(seed).uniform(
        0.5, 1.5, sum(map(len, parents))
    )
    total_effects = np.linalg.inv(np.eye(6) - slopes)
    covariance = total_effects.T @ total_effects
    valid_sets = []
    for variables in list_subsets(range(2, 6)):
        predictors = [0, *variables]
        slope = np.linalg.solve(covariance[np.ix_(predictors, predictors)], covariance[predictors, 1])[0]
        is_unbiased = abs(slope - total_effects[0, 1]) < 1e-9
        assert is_adjustment_set(parents, 0, 1, variables) == is_unbiased
        valid_sets += [variables] * int(is_unbiased)
    for unobserved in set(), {2}, {2, 3}:
        usable = [variables for variables in valid_sets if variables.isdisjoint(unobserved)]
        found = find_adjustment_set(parents, 0, 1, unobserved)
        assert found in usable if usable else found is None
        if usable:
            minimal = minimize_adjustment_set(parents, 0, 1, found)
            assert [variables for variables in usable if variables <= minimal] == [minimal]


@pytest.mark.parametrize("seed", range(40))
def test_orientations_have_the_parent_sets_of_all_equivalent_graphs(seed):
    parents = draw_graph(seed, 5)
    graphs = {
        build_parents(5, (sorted(arc, key=order.index) for arc in list_arcs(parents)))
        for order in permutations(range(5))
    }
    expected = {
        graph for graph in graphs if not compute_shd(graph, parents) and 1 not in find_ancestors(graph, [0])
    }
    knowledge = CausalKnowledge(np.zeros((5, 5), bool), np.ones((5, 5), bool), False).with_order(0, 1)
    found = list_orientations(parents, find_compelled_arcs(parents), knowledge, 0, 1)
    assert expected.issuperset(found)
    assert sorted(graph[0] for graph in found) == sorted({graph[0] for graph in expected})
