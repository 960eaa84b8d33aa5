import math
from functools import cache
from itertools import combinations, product

import numpy as np
import pytest
from scipy.special import gammaln

from bnspark.core.graph.dag import list_arcs
from bnspark.learning.structure.posterior import exact, family_space, gibbs
from tests.support.graphs import create_bic_function, draw_rows, generate_dag, learn_from_codes

PRIOR_KNOWLEDGE = {
    "require_arc": (("v003", "v000"),),
    "require_link": (("v001", "v002"), ("v002", "v004")),
    "forbid_arc": (("v000", "v001"),),
    "max_parents": 2,
}


@cache
def list_dags():
    """Return bool [DAG, source, target] for five variables. A graph is acyclic if no path has five arcs."""
    states = np.array(list(product(range(3), repeat=10)))
    graphs = np.zeros((len(states), 5, 5), np.int64)
    for column, (x, y) in enumerate(combinations(range(5), 2)):
        graphs[:, x, y], graphs[:, y, x] = states[:, column] == 1, states[:, column] == 2
    return graphs[~np.linalg.matrix_power(graphs, 5).any(axis=(1, 2))].astype(bool)


def create_score_function(codes, name):
    compute_bic, sizes = create_bic_function(codes), codes.max(axis=0) + 1

    def compute_score(child, parents):
        if name != "bdeu":
            return compute_bic(child, parents) + (name == "mdl") * len(parents) * math.log2(5)
        counts = np.zeros(sizes[[*parents, child]])
        np.add.at(counts, tuple(codes[:, [*parents, child]].T), 1)
        margins = counts.sum(axis=-1)
        nats = [
            np.sum(gammaln(table + 1 / table.size) - gammaln(1 / table.size)) for table in (margins, counts)
        ]
        return (nats[0] - nats[1]) / math.log(2)

    return compute_score


def enumerate_posterior(codes, name, graphs):
    compute_score, bits = create_score_function(codes, name), np.zeros(len(graphs))
    for child in range(5):
        subsets = [[v for v in range(5) if mask >> v & 1 and v != child] for mask in range(32)]
        bits += np.take(
            [compute_score(child, parents) for parents in subsets], graphs[:, :, child] @ 2 ** np.arange(5)
        )
    return np.average(graphs, 0, 2 ** (bits.min() - bits))


def learn_posterior(codes, posterior_samples=4_000, **settings):
    posterior = learn_from_codes(
        codes, posterior_samples=posterior_samples, cpd="table", **settings
    ).posterior
    probabilities = np.zeros((codes.shape[1],) * 2)
    for arc in posterior.arcs:
        probabilities[arc.source, arc.target] = arc.probability
    return probabilities, posterior


def draw_table(seed, variable_count, row_count):
    rng = np.random.default_rng(seed)
    return draw_rows(rng, generate_dag(rng, variable_count), row_count)


@pytest.fixture(params=["exact", "sampled"])
def tolerance(request, monkeypatch):
    if request.param == "sampled":
        monkeypatch.setattr(exact, "MAX_VARIABLES", 0)
    return 1e-6 if request.param == "exact" else 0.03


def test_enumerations_have_robinsons_counts():
    assert (len(gibbs._list_block_graphs()), len(list_dags())) == (543, 29_281)


@pytest.mark.parametrize("score", ["mdl", "bic", "bdeu"])
@pytest.mark.parametrize(("seed", "row_count"), [(0, 20), (1, 150), (2, 50_000)])
def test_posterior_equals_the_enumeration_of_all_dags(tolerance, score, seed, row_count):
    codes = draw_table(seed, 5, row_count)
    probabilities, posterior = learn_posterior(codes, score=score)
    assert probabilities == pytest.approx(enumerate_posterior(codes, score, list_dags()), abs=tolerance)
    assert not posterior.warnings


@pytest.mark.parametrize("seed", range(3))
def test_prior_knowledge_restricts_the_dags(tolerance, seed):
    codes, graphs = draw_table(seed, 5, 60), list_dags()
    links = graphs | graphs.transpose(0, 2, 1)
    is_allowed = graphs[:, 3, 0] & links[:, 1, 2] & links[:, 2, 4] & ~graphs[:, 0, 1]
    graphs = graphs[is_allowed & (graphs.sum(axis=1) <= 2).all(axis=1)]
    probabilities, _ = learn_posterior(codes, score="bic", **PRIOR_KNOWLEDGE)
    assert probabilities == pytest.approx(enumerate_posterior(codes, "bic", graphs), abs=tolerance)


def test_selected_parent_sets_and_chains_approach_the_exact_sum(monkeypatch):
    codes = draw_table(4, 10, 300)
    expected, _ = learn_posterior(codes, score="bic")
    monkeypatch.setattr(family_space.FamilySpace, "list_all_families", lambda _: None)
    assert learn_posterior(codes, score="bic")[0] == pytest.approx(expected, abs=0.005)
    monkeypatch.setattr(exact, "MAX_VARIABLES", 0)
    assert learn_posterior(codes, score="bic")[0] == pytest.approx(expected, abs=0.04)


def test_seed_determines_the_samples_and_too_few_of_them_warn():
    codes = draw_table(5, 16, 200)
    first, second, other = (learn_posterior(codes, 16, seed=seed)[1] for seed in (1, 1, 2))
    assert first == second != other
    assert "have not converged" in first.warnings[0]


@pytest.mark.parametrize("variable_count", [1, 2, 3])
def test_few_variables_have_every_arc_listed(variable_count):
    structure = learn_from_codes(draw_table(0, variable_count, 5_000), posterior_samples=10)
    probabilities = {(arc.source, arc.target): arc.probability for arc in structure.posterior.arcs}
    assert len(probabilities) == variable_count * (variable_count - 1)
    for arc in list_arcs(structure.parents):
        assert probabilities[arc] + probabilities[arc[::-1]] > 0.5
