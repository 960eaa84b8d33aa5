"""The equivalent graphs of a network keep its distribution."""

import numpy as np
import pytest

import bnspark
from bnspark import LinearGaussianCPD, TableCPD
from bnspark.causal.attribution.equivalent_graphs import list_components
from bnspark.causal.attribution.families import list_families
from bnspark.core.graph.dag import list_arcs
from bnspark.core.graph.equivalence import find_compelled_arcs
from bnspark.inference.value_sampling import ValueSampler

GRAPHS = {  # The parents, and the size of the equivalence class.
    "chain": ({"a": "", "b": "a", "c": "b", "d": "c"}, 4),
    "clique": ({"a": "", "b": "a", "c": "ab"}, 6),
    "collider": ({"a": "", "b": "", "c": "ab", "d": "c"}, 1),
    "pair below a collider": ({"a": "", "b": "", "c": "ab", "d": "abc"}, 2),
}


def create_table(random, parents):
    return TableCPD(list("xyz"), random.dirichlet(np.ones(3), [3] * len(parents)), list(parents))


def create_regression(random, parents):
    return LinearGaussianCPD(
        random.normal(), {name: random.normal() for name in parents}, 0.5 + random.random()
    )


@pytest.mark.parametrize("create_cpd", [create_table, create_regression])
@pytest.mark.parametrize("name", GRAPHS)
def test_every_equivalent_graph_has_the_same_likelihood(name, create_cpd):
    (parents, graph_count), random = GRAPHS[name], np.random.default_rng(0)
    result = bnspark.build({child: create_cpd(random, family) for child, family in parents.items()}).result
    graph = result.network.parents
    links = set(map(frozenset, set(list_arcs(graph)) - find_compelled_arcs(graph)))
    components = list_components(list_families(result.network, result.variables), links)
    assert np.prod([len(component.graphs) for component in components]) == graph_count
    rows = ValueSampler(result.network, result.variables).sample_rows(50, random)
    for component in components:
        log_likelihoods = [
            sum(family.compute_log_likelihoods(rows) for family in component.get_families(index))
            for index in range(len(component.graphs))
        ]
        assert np.ptp(log_likelihoods, axis=0).max() < 1e-9
