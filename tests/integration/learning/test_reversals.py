"""Which variables the model check sends to the selection of CPDs, and the arcs that it then reverses."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bnspark
from bnspark.core.network import list_named_arcs
from bnspark.learning.structure.trace import Stage
from tests.support.causal_tables import simulate_offer
from tests.support.graphs import draw_rows, generate_dag


def learn_from_columns(columns, **settings):
    labels = {name: np.char.add("s", codes.astype(int).astype(str)) for name, codes in columns.items()}
    return bnspark.learn(pd.DataFrame(labels), quiet=True, **settings)


def draw_logistic_columns(parent_count, cardinality, row_count=20_000):
    """Return independent parents, their logistic child y, and a noisy copy of y."""
    random = np.random.default_rng(parent_count)
    parents = random.integers(cardinality, size=(parent_count, row_count))
    weights = random.choice([-1, 1], parent_count) * random.uniform(0.8, 1.4, parent_count)
    child = random.random(row_count) < expit(weights @ (parents / (cardinality - 1) - 0.5))
    columns = {f"x{index}": codes for index, codes in enumerate(parents)}
    return columns | {"y": child, "copy": child ^ (random.random(row_count) < 0.2)}


def has_selected_cpds(model):
    return Stage.CPD_SELECTION in {stage.stage for stage in model.result.trace}


@pytest.mark.parametrize(("parent_count", "cardinality"), [(12, 2), (8, 4)])
def test_logistic_child_of_independent_parents_is_recovered(parent_count, cardinality):
    columns = draw_logistic_columns(parent_count, cardinality)
    expected = {(f"x{index}", "y") for index in range(parent_count)} | {("y", "copy")}
    network = learn_from_columns(columns).network
    assert set(list_named_arcs(network)) == expected
    assert network.cpds[network.names.index("y")].kind == "additive"
    assert set(list_named_arcs(learn_from_columns(columns, cpd="table").network)) != expected


def test_reversal_respects_prior_knowledge():
    model = learn_from_columns(draw_logistic_columns(12, 2), require_arc=["y->x0"], forbid_arc=["x1->y"])
    arcs = list_named_arcs(model.network)
    assert ("y", "x0") in arcs and ("x1", "y") not in arcs


@pytest.mark.parametrize("seed", range(3))
def test_rows_from_tables_skip_the_selection(seed):
    random = np.random.default_rng(seed)
    codes = draw_rows(random, generate_dag(random, 25), 10_000)
    assert not has_selected_cpds(learn_from_columns({f"v{v}": column for v, column in enumerate(codes.T)}))


def test_many_weak_dependences_among_rare_items_start_the_selection():
    random = np.random.default_rng(0)
    rates = random.gamma(1, 0.03, (4_000, 1)) * np.ones(60)
    items = random.poisson(rates) > 0
    assert has_selected_cpds(learn_from_columns({f"v{v}": column for v, column in enumerate(items.T)}))


def test_target_with_independent_causes_keeps_its_symptom():
    network = learn_from_columns(draw_logistic_columns(8, 4), target="y").network
    assert set(list_named_arcs(network)) == {(f"x{index}", "y") for index in range(8)} | {("y", "copy")}


def test_target_that_shares_its_causes_with_a_treatment_becomes_a_sink():
    table, expected = simulate_offer(200_000, 0)
    model = bnspark.learn(table, target="churn", quiet=True)
    with pytest.warns(bnspark.AnswerWarning, match="direction"):
        treated, control = (model.query("churn", do={"offer": state})["yes"] for state in ("yes", "no"))
    assert treated - control == pytest.approx(expected, abs=0.01)
