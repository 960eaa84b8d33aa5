"""`attribute`: root causes and contributions for each row."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from scipy.stats import cauchy, norm

import bnspark
from bnspark import LinearGaussianCPD, TableCPD
from bnspark.cli import main
from bnspark.errors import DataError, SettingsError
from bnspark.persistence.loading import create_result
from tests.support.attribution import (
    build_churn_model,
    build_linear_chain,
    compute_shapley_values,
    create_binary_cpd,
    get_contributions,
    sample_linear_chain,
)
from tests.support.structured_networks import build_network, create_additive_cpd, create_structured_network

PRIOR_ODDS = 0.01


def get_scores(model, **cells):
    row = model.attribute(pd.DataFrame([cells]), max_causes=100, quiet=True).iloc[0]
    return dict(zip(row.root_causes, row.root_cause_scores, strict=True))


def to_posterior(bayes_factor):
    return PRIOR_ODDS * bayes_factor / (1 + PRIOR_ODDS * bayes_factor)


def get_first_causes(model, rows):
    return model.attribute(rows, quiet=True).root_causes.str[0]


def wrap_network(network):
    return bnspark.Model(create_result(network))


@pytest.fixture(scope="module")
def relay():
    """a → b → c, where each child nearly copies its parent."""
    cpds = {"b": create_binary_cpd([0.001, 0.99], "a"), "c": create_binary_cpd([0, 0.98], "b")}
    return bnspark.build({"a": create_binary_cpd(0.02), **cpds})


def test_scores_are_posteriors_and_a_follower_ranks_low(relay):
    scores = get_scores(relay, a="no", b="yes", c="yes")
    assert next(iter(scores)) == "b"
    assert scores == pytest.approx(
        {"b": to_posterior(999), "a": to_posterior(2 / 98), "c": to_posterior(2 / 98)}
    )


def test_impossible_and_unseen_values_are_causes(relay):
    assert get_scores(relay, a="no", b="no", c="yes")["c"] > 0.999
    scores = get_scores(relay, a="no", b="broken", c="no")
    assert next(iter(scores)) == "b" and scores["b"] > 0.999 > 0.001 > scores["c"]


def test_missing_parent_is_summed_out_and_is_no_cause(relay):
    probability = 0.001 * 0.98
    expected = {"c": to_posterior((1 - probability) / probability), "a": to_posterior(2 / 98)}
    assert get_scores(relay, a="no", b=None, c="yes") == pytest.approx(expected, rel=1e-4)
    assert get_scores(relay, a=None, b=None, c=None) == {}


def test_numbers_are_scored_by_their_residuals():
    def compute_posterior(score):
        return to_posterior(cauchy.pdf(score, scale=3) / norm.pdf(score))

    model = build_linear_chain()
    expected = {"heat": compute_posterior(4), "load": compute_posterior(1), "wear": compute_posterior(0)}
    assert get_scores(model, load=60, heat=58, wear=116) == pytest.approx(expected)
    assert get_scores(model, load=20, heat=30, wear=np.inf)["wear"] > 0.99
    # Given the load alone, the wear has the mean 100 and the variance 2² × 2² + 1.
    scores = get_scores(model, load=60, heat=np.nan, wear=116)
    assert scores["wear"] == pytest.approx(compute_posterior(16 / 17**0.5), rel=0.02)


@pytest.mark.parametrize("cause, shift", [("load", 200), ("heat", 40), ("wear", 80)])
def test_row_identifies_the_cause_across_reversible_arcs(cause, shift):
    model = bnspark.learn(sample_linear_chain(3000, 0), quiet=True)
    assert not model.edges.compelled.any()
    assert (get_first_causes(model, sample_linear_chain(200, 1, **{cause: shift})) == cause).mean() > 0.9


def test_value_outside_the_range_outranks_its_children():
    def sample_rows(seed, row_count, factor=1):
        random = np.random.default_rng(seed)
        size = random.uniform(1, 2, row_count) * factor
        return pd.DataFrame({"size": size, "cost": size**6 + random.normal(0, 0.5, row_count)})

    model = bnspark.learn(sample_rows(0, 5000), tiers=[["size"], ["cost"]], quiet=True)
    assert set(get_first_causes(model, sample_rows(1, 50, 5))) == {"size"}
    assert set(get_first_causes(model, sample_rows(1, 50).assign(size=1e6))) == {"size"}
    assert set(get_first_causes(model, sample_rows(1, 50).assign(cost=-500))) == {"cost"}


def test_contributions_of_a_small_blanket_are_shapley_values():
    model, inputs = build_churn_model(), ["plan", "outage", "refund"]
    joint = model.query(inputs, joint=True)
    row = {"region": "no", "plan": "yes", "outage": "no", "refund": "yes", "survey": "no"}

    def compute_value(members):
        return sum(
            probability
            * model.query(
                "churn", dict(zip(inputs, states, strict=True)) | {name: row[name] for name in members}
            )["yes"]
            for states, probability in joint.items()
        )

    rows = model.attribute(pd.DataFrame([row]), "churn", quiet=True)
    expected = compute_shapley_values(inputs, compute_value) | {"region": 0, "survey": 0}
    assert dict(rows.contributions[0]) == pytest.approx(expected, abs=1e-9)
    assert rows.explained_class[0] == "yes"
    assert rows.base_value[0] == pytest.approx(model.query("churn")["yes"])
    negated = get_contributions(model.attribute(pd.DataFrame([row]), "churn=no", quiet=True))
    assert (-negated).iloc[0].to_dict() == pytest.approx(expected, abs=1e-9)


def test_missing_input_passes_its_share_to_its_predictors():
    row = pd.DataFrame([{"region": "yes", "plan": None, "outage": None, "survey": "yes"}])
    model = build_churn_model()
    difference = model.query("churn", {"region": "yes"})["yes"] - model.query("churn")["yes"]
    expected = {"region": difference, "plan": 0, "outage": 0, "survey": 0}
    assert dict(model.attribute(row, "churn", quiet=True).contributions[0]) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_contributions_sum_to_the_prediction_of_any_cpd(seed):
    model = wrap_network(create_structured_network(seed, variable_count=12))
    rows = model.sample(60, seed=seed)
    rows = rows.mask(np.random.default_rng(seed).random(rows.shape) < 0.15)
    for target in model.variables[:3]:
        explained, predicted = (
            model.attribute(rows, target, quiet=True),
            model.predict(rows, target, quiet=True),
        )
        base = model.query(target)
        pairs = zip(predicted.probabilities, explained.explained_class, strict=True)
        expected = [dict(probabilities)[label] - base[label] for probabilities, label in pairs]
        assert get_contributions(explained).sum(axis=1).tolist() == pytest.approx(expected, abs=1e-9)


def test_contributions_of_a_dense_additive_model_are_scaled_shapley_values_of_the_log_odds():
    random, count = np.random.default_rng(0), 12
    roots = [create_additive_cpd(random, (2,), 0.1) for _ in range(count)]
    cpd = create_additive_cpd(random, (2,) * (count + 1), 0.2)
    model = wrap_network(build_network([()] * count + [range(count)], [*roots, cpd]))
    rows = model.sample(5, seed=0).iloc[:, :count]
    explained = model.attribute(rows, f"v{count}", quiet=True)
    predictions, base = explained.explained_value, explained.base_value
    slopes = (predictions - base) / (logit(predictions) - logit(base))
    background = np.array([random.random(10_000) < root.to_table()[1] for root in roots], int)
    ranks = random.random(background.shape)  # A random permutation for each background row.
    for index, cells in enumerate((rows == "s1").to_numpy(int)):
        for variable in range(count):
            with_variable, without_variable = (
                cpd.compute_probabilities(
                    np.where(compare(ranks, ranks[variable]), cells[:, None], background)
                )[:, 1]
                for compare in (np.less_equal, np.less)
            )
            expected = slopes[index] * (logit(with_variable) - logit(without_variable)).mean()
            assert dict(explained.contributions[index])[f"v{variable}"] == pytest.approx(expected, abs=0.008)


def test_linear_contributions_are_slopes_times_deviations():
    cpds = {"x": LinearGaussianCPD(10, deviation=2), "z": LinearGaussianCPD(0), "noise": LinearGaussianCPD(0)}
    model = bnspark.build(cpds | {"y": LinearGaussianCPD(1, {"x": 2, "z": -3})})
    row = pd.DataFrame([{"x": 14.0, "z": 1.0, "noise": 2.0, "y": 26.0}])
    explained = model.attribute(row, "y", quiet=True).iloc[0]
    assert dict(explained.contributions) == pytest.approx({"x": 8, "z": -3, "noise": 0}, abs=0.05)
    assert (explained.base_value, explained.explained_value) == pytest.approx((21, 26))
    assert "explained_class" not in explained
    # x given y + 3 z has the slope 2 × 4 / 17.
    expected = {"y": 5 * 8 / 17, "z": 3 * 8 / 17, "noise": 0}
    assert dict(model.attribute(row, "x", quiet=True).contributions[0]) == pytest.approx(expected, abs=0.05)


def test_class_with_gaussian_children_is_explained():
    children = {name: LinearGaussianCPD([0, 1], parents=["fault"]) for name in ("x", "z")}
    model = bnspark.build({"fault": create_binary_cpd(0.5), **children})
    explained = model.attribute(pd.DataFrame({"x": [2.5, 1.5], "z": [0.5, 1.5]}), "fault", quiet=True)
    difference = expit(2) - 0.5
    expected = np.array([[difference, 0], [difference / 2] * 2])
    assert get_contributions(explained)[["x", "z"]].to_numpy() == pytest.approx(expected, abs=0.01)


def test_several_classes_default_to_the_predicted_one_and_impossible_rows_get_nulls():
    cpds = {"y": TableCPD(list("abc"), [[0.7, 0.2, 0.1], [0.1, 0.1, 0.8], [0.3, 0.3, 0.4]], "x")}
    model = bnspark.build({"x": TableCPD(list("pqr"), [0.5, 0.5, 0]), **cpds})
    explained = model.attribute(pd.DataFrame({"x": list("pqr")}), "y", quiet=True)
    assert explained.explained_class[:2].tolist() == ["a", "c"]
    assert [dict(pairs)["x"] for pairs in explained.contributions[:2]] == pytest.approx([0.3, 0.35])
    assert explained.contributions[2] is None and explained.root_causes[2][0] == "x"


def test_dynamic_model_blames_the_step_of_a_shock():
    random, rows = np.random.default_rng(0), []
    for machine in range(40):
        load = heat = 0.0
        for step in range(60):
            heat = 0.5 * heat + load + random.normal()
            load = 0.6 * load + random.normal() + 9 * (machine == 0 and step == 30)
            rows.append({"machine": machine, "step": step, "load": load, "heat": heat})
    rows = pd.DataFrame(rows)
    model = bnspark.learn(rows[60:], time_column="step", entity_column="machine", quiet=True)
    explained = model.attribute(rows[:60][::-1], "heat", quiet=True).sort_index()
    assert explained.root_causes[30][0] == "load" and explained.root_cause_scores[30][0] > 0.99
    assert explained.root_cause_scores[31][0] < 0.5
    assert set(explained.root_causes.explode()) == {"load", "heat"}
    assert get_contributions(explained).loc[31].idxmax() == "load[t-1]"


def test_calendar_variables_are_causes_and_inputs():
    random = np.random.default_rng(0)
    times = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(24 * 28, size=4000), "h"))
    rows = pd.DataFrame(
        {"time": times, "busy": random.random(4000) < np.where(times.dt.day_of_week < 5, 0.9, 0.1)}
    )
    explained = bnspark.learn(rows, target="busy", quiet=True).attribute(rows[:20], quiet=True)
    assert set(get_contributions(explained).abs().idxmax(axis=1)) == {"time_weekday"}
    assert list(explained.columns[:3]) == ["time", "busy", "root_causes"]


def test_invalid_arguments_are_reported(relay):
    rows = pd.DataFrame({"a": ["no"], "root_causes": [1]})
    with pytest.raises(DataError, match="none of the model's columns"):
        relay.attribute(pd.DataFrame({"other": [1]}), quiet=True)
    with pytest.raises(DataError, match="but the target 'a'"):
        relay.attribute(rows, "a", quiet=True)
    with pytest.raises(SettingsError, match="maybe"):
        relay.attribute(rows, "b=maybe", quiet=True)
    with pytest.raises(SettingsError, match="continuous"):
        build_linear_chain().attribute(rows, "wear=3", quiet=True)
    with pytest.warns(UserWarning, match="root_causes_2"):
        assert list(relay.attribute(rows, quiet=True).root_causes_2[0]) == ["a"]


def test_command_writes_the_same_rows_as_spark(tmp_path, capsys, spark):
    model = build_churn_model()
    rows = model.sample(200)
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.1).assign(index=range(200))
    model.save(tmp_path / "model")
    rows.to_parquet(tmp_path / "rows.parquet")
    paths = [str(tmp_path / name) for name in ("model", "rows.parquet", "causes.parquet")]
    assert main(["attribute", *paths[:2], "--target", "churn", "--output", paths[2], "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rows"] == 200
    local = pd.read_parquet(paths[2])
    distributed = model.attribute(spark.read.parquet(paths[1]).repartition(3), "churn", quiet=True)
    for row in distributed.collect():
        expected = local.iloc[row["index"]]
        assert row.root_causes == list(expected.root_causes)
        assert row.contributions == pytest.approx(dict(expected.contributions), abs=1e-12)
