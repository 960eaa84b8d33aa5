"""`cpd="auto"` on a target with six causes of eight states each, which no table can afford."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bnspark
from bnspark.core.graph.equivalence import find_compelled_arcs
from bnspark.datasets import simulate_readings

CAUSES = [f"x{index}" for index in range(6)]
STATES = np.array(list("abcdefgh"))
EFFECTS = np.random.default_rng(0).permuted(np.tile(np.linspace(-0.9, 0.9, 8), (6, 1)), axis=1)


def generate_rows(row_count, seed):
    """Return the rows and the true probability of each. x0 and x1 also interact."""
    generator = np.random.default_rng(seed)
    codes = generator.integers(0, 8, (7, row_count))
    probabilities = expit(
        np.take_along_axis(EFFECTS, codes[:6], axis=1).sum(axis=0) + 2.0 * (codes[0] == codes[1])
    )
    frame = pd.DataFrame(dict(zip([*CAUSES, "noise"], STATES[codes], strict=True)))
    return frame.assign(y=np.where(generator.random(row_count) < probabilities, "yes", "no")), probabilities


def learn(frame, **options):
    return bnspark.learn(frame, quiet=True, **options)


def get_cpd(model, name):
    return model.network.cpds[model.variables.index(name)]


def compute_error(model):
    """Return the mean absolute error of P(y = yes) on new rows."""
    frame, expected = generate_rows(2_000, 99)
    predicted = model.predict(frame.drop(columns="y"), "y", quiet=True)["probabilities"]
    return np.abs([dict(row)["yes"] for row in predicted] - expected).mean()


@pytest.fixture(scope="module")
def frame():
    return generate_rows(12_000, 1)[0]


@pytest.fixture(scope="module")
def model(frame):
    return learn(frame, target="y")


def test_target_gains_exactly_its_causes_and_their_interaction(model):
    assert sorted(model.arcs) == [(cause, "y") for cause in CAUSES]
    scopes = [term.tree.scope for term in get_cpd(model, "y").terms]
    assert [scope for scope in scopes if len(scope) > 1] == [(0, 1)]
    assert compute_error(model) < 0.035
    assert model.result.discrepancies == ()
    assert (model.edges["strength"] > 100).all()


def test_table_class_keeps_tables_and_predicts_worse(frame):
    model = learn(frame, target="y", cpd="table")
    assert {cpd.kind for cpd in model.network.cpds} == {"table"}
    assert compute_error(model) > 0.045


def test_compelled_arcs_are_those_of_the_equivalence_class(model):
    compelled = {(arc.source, arc.target) for arc in model.result.arcs if arc.compelled}
    assert compelled == find_compelled_arcs(model.network.parents)


def test_target_counts_equal_a_group_by(model, frame):
    counts = model.result.target_counts[model.variables.index("x3")]
    assert counts.tolist() == pd.crosstab(frame["x3"], frame["y"]).to_numpy().tolist()


def test_row_order_and_column_order_change_no_weight(model, frame):
    shuffled = learn(frame.sample(frac=1, random_state=0).iloc[:, ::-1], target="y", pass_megabytes=0.01)
    assert np.array_equal(
        get_cpd(shuffled, "y").to_arrays()["values"], get_cpd(model, "y").to_arrays()["values"]
    )


def test_missing_cells_add_no_arc_and_barely_dilute_the_effects(frame):
    is_missing = np.random.default_rng(2).random(frame.shape) < 0.1
    model = learn(frame.mask(is_missing), target="y")
    assert sorted(model.arcs) == [(cause, "y") for cause in CAUSES]
    assert compute_error(model) < 0.05


def test_prior_knowledge_binds_additive_cpds(frame):
    model = learn(
        frame, target="y", forbid_link=[("x2", "y")], require_arc=[("noise", "y"), ("y", "x3")], max_parents=4
    )
    assert {("noise", "y"), ("y", "x3")} <= set(model.arcs)
    assert not {("x2", "y"), ("y", "x2")} & set(model.arcs)
    assert max(map(len, model.network.parents)) <= 4


def test_given_family_beyond_max_cells_gets_an_additive_cpd_and_a_named_approximation(frame, tmp_path):
    arcs = [(cause, "y") for cause in [*CAUSES, "noise"]]
    pd.DataFrame(arcs, columns=["source", "target"]).to_csv(tmp_path / "arcs.csv", index=False)
    model = learn(frame, structure=str(tmp_path / "arcs.csv"))
    target = model.variables.index("y")
    assert sorted(model.arcs) == sorted(arcs)
    assert compute_error(model) < 0.035
    assert list(model.result.approximations) == [target]
    assert model.result.counts[target].sum() == len(frame)


def test_fixed_shape_gains_no_arc_and_records_what_it_misses(frame):
    model = learn(frame.assign(copy=frame["x0"]), algorithm="naive-bayes", target="y")
    assert {source for source, _ in model.arcs} == {"y"}
    worst = model.result.discrepancies[0]
    assert {model.variables[worst.x], model.variables[worst.y]} == {"copy", "x0"}
    assert (worst.observed, worst.implied) == (1.0, pytest.approx(0.13, abs=0.03))
    assert worst.distance == pytest.approx(0.87, abs=0.03)


def test_with_experiments_only_the_target_gains_parents(frame):
    rows = frame.assign(experiment=np.where(frame.index % 50, None, frame.columns[0]))
    tables, default, with_target = (
        bnspark.learn(rows, experiment="experiment", quiet=True, **options)
        for options in ({"cpd": "table"}, {}, {"target": "y"})
    )
    assert set(default.arcs) <= set(tables.arcs)
    assert {target for _, target in set(with_target.arcs) - set(tables.arcs)} == {"y"}


def test_bootstrap_gives_added_arcs_a_frequency(frame):
    edges = learn(frame, target="y", bootstrap=4).edges
    assert (edges["link_frequency"] > 0.99).all()
    np.testing.assert_allclose(
        edges["direction_frequency"] + edges["reverse_frequency"], edges["link_frequency"]
    )


def test_finer_bins_find_a_spike_that_coarse_bins_hide():
    generator = np.random.default_rng(3)
    amount = generator.integers(0, 200, 30_000)
    frame = pd.DataFrame({"amount": amount, "y": generator.random(30_000) < np.where(amount == 77, 0.9, 0.2)})
    model = learn(frame, target="y", numeric="bins")
    assert model.query("y", {"amount": 77})["true"] == pytest.approx(0.9, abs=0.07)
    assert model.query("y", {"amount": 76})["true"] == pytest.approx(0.2, abs=0.04)


def test_spark_and_a_table_beyond_the_driver_sample_give_the_same_weights(frame, spark):
    # The weights raise the row count above the sample's, so the last passes run on the executors.
    # Under the default score, tables would memorize the repeated rows.
    weighted = frame.assign(count=25)
    local = learn(weighted, target="y", weight="count", score="bic")
    distributed = learn(
        spark.createDataFrame(weighted).repartition(3), target="y", weight="count", score="bic"
    )
    assert distributed.arcs == local.arcs
    np.testing.assert_array_equal(
        get_cpd(distributed, "y").to_arrays()["values"], get_cpd(local, "y").to_arrays()["values"]
    )


def generate_prices(row_count, seed):
    """Return rows whose price depends on two skewed numbers and on all causes, and its true mean."""
    frame, _ = generate_rows(row_count, seed)
    generator = np.random.default_rng(seed)
    size, age = generator.lognormal(size=row_count), generator.exponential(size=row_count)
    effects = sum(
        np.take(EFFECTS[index], np.searchsorted(STATES, frame[name])) for index, name in enumerate(CAUSES)
    )
    means = 1_000 + 3 * size + 4 * np.exp(-age) + 2 * effects
    prices = means + generator.standard_t(5, row_count)
    return frame.drop(columns="y").assign(size=size, age=age, price=prices), means


@pytest.mark.parametrize("missing_fraction", [0, 0.03])
def test_continuous_target_is_regressed_on_all_its_causes(missing_fraction):
    frame, _ = generate_prices(12_000, 4)
    model = learn(frame.mask(np.random.default_rng(5).random(frame.shape) < missing_fraction), target="price")
    assert {source for source, target in model.arcs if target == "price"} == {*CAUSES, "size", "age"}
    frame, means = generate_prices(3_000, 6)
    rows = model.predict(frame, "price", quiet=True)
    assert np.sqrt(np.mean((rows["prediction"] - means) ** 2)) < 0.3
    assert frame["price"].between(rows["prediction_lower"], rows["prediction_upper"]).mean() == pytest.approx(
        0.9, abs=0.03
    )


def test_target_keeps_its_symptom_and_gains_no_proxy_parent():
    model = learn(simulate_readings(), target="fault", time_column="time", entity_column="machine")
    assert {arc for arc in model.arcs if {"fault", "shutdown"} & set(arc)} == {
        ("oil_celsius[t-1]", "fault"),
        ("vibration_mm_s[t-1]", "fault"),
        ("fault", "shutdown"),
    }
