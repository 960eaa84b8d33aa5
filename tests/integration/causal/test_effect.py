"""`effect` on simulated tables, whose true effects follow from the equations that generate them."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bnspark
from bnspark import AnswerWarning, DataError, SettingsError
from bnspark.causal.effects import estimation, pipeline
from bnspark.cli import main
from tests.support.causal_tables import CONFOUNDERS, TIERS, simulate_customers, simulate_offer

pytestmark = pytest.mark.filterwarnings("ignore::bnspark.AnswerWarning")

QUESTION = {"treatment": "offer", "control": "no", "treated": "yes", "outcome": "churn=yes", "quiet": True}
FLAGS = ["--treatment", "offer", "--control", "no", "--treated", "yes", "--outcome", "churn=yes", "--quiet"]
ROW_COUNT = 30_000


@pytest.fixture(scope="module")
def customers():
    return simulate_customers(ROW_COUNT, 0)


@pytest.fixture(scope="module")
def model(customers):
    return bnspark.learn(customers[0], tiers=TIERS, quiet=True)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def learn_in_order(table, **settings):
    return bnspark.learn(table, tiers=[[name] for name in table if name != "weight"], quiet=True, **settings)


def draw_events(random, logits):
    return (random.random(len(logits)) < expit(logits)).astype(int)


def assert_estimates(answer, expected, max_error):
    assert abs(answer["effect"] - expected) < 3.5 * answer["standard_error"] < 3.5 * max_error


def test_effect_equals_standardization_by_hand():
    counts = {(0, 0, 0): 6400, (0, 0, 1): 1600, (0, 1, 0): 1800, (0, 1, 1): 200}
    counts |= {(1, 0, 0): 400, (1, 0, 1): 600, (1, 1, 0): 2400, (1, 1, 1): 1600}
    table = pd.DataFrame(
        [(*cell, count) for cell, count in counts.items()], columns=["z", "t", "y", "weight"]
    )
    answer = learn_in_order(table, weight="weight").effect(table, "t", 0, 1, "y", by="z", quiet=True)
    assert answer["effect"] == pytest.approx(2 / 3 * (0.1 - 0.2) + 1 / 3 * (0.4 - 0.6), abs=1e-5)
    assert answer["control_mean"] == pytest.approx(2 / 3 * 0.2 + 1 / 3 * 0.6, abs=1e-5)
    assert answer["unadjusted"] == pytest.approx(1800 / 6000 - 2200 / 9000)
    assert (answer["rows"], answer["weight"], answer["outcome_state"]) == (15_000, "weight", "1")
    subgroup = answer["subgroups"]["1"]
    assert subgroup["effect"] == pytest.approx(-0.2, abs=1e-5)
    assert subgroup["standard_error"] == pytest.approx((0.24 / 1000 + 0.24 / 4000) ** 0.5, rel=0.01)


def test_effect_adjusts_for_confounders_only(model, customers):
    table, effects = customers
    answer = model.effect(table, **QUESTION, by="plan")
    assert set(CONFOUNDERS) <= set(answer["adjustment_set"]) <= set(TIERS[0])
    assert answer["warnings"] == answer["alternatives"] == []
    assert_estimates(answer, effects.mean(), 0.006)
    for plan in "basic", "plus":
        assert_estimates(answer["subgroups"][plan], effects[table["plan"] == plan].mean(), 0.01)


@pytest.mark.parametrize("target", [None, "churn", "offer"])
def test_effect_infers_directions_without_tiers(customers, target):
    table, effects = customers
    answer = bnspark.learn(table, target=target, quiet=True).effect(table, **QUESTION)
    assert set(CONFOUNDERS) <= set(answer["adjustment_set"]) <= set(TIERS[0])
    assert_estimates(answer, effects.mean(), 0.006)


@pytest.mark.parametrize("tiers", [(), [[f"z{index}" for index in range(6)], ["offer"], ["churn"]]])
def test_do_query_agrees_with_effect_or_warns(tiers):
    table, expected = simulate_offer(200_000, 0)
    model = bnspark.learn(table, tiers=tiers, quiet=True)
    assert_estimates(model.effect(table, **QUESTION), expected, 0.002)
    with warnings.catch_warnings(record=True, action="always") as caught:
        treated, control = (model.query("churn", do={"offer": state})["yes"] for state in ("yes", "no"))
    assert abs(treated - control - expected) < 0.01 or any(
        "Model.effect" in str(item.message) for item in caught
    )


def test_pruned_arcs_do_not_bias_the_effect(customers):
    table, effects = customers
    pruned = bnspark.learn(table, tiers=TIERS, max_parents=1, quiet=True)
    assert_estimates(pruned.effect(table, **QUESTION), effects.mean(), 0.006)


def test_collider_before_the_treatment_is_left_out(random):
    a, b = random.integers(0, 2, (2, ROW_COUNT))
    table = pd.DataFrame({"a": a, "b": b, "collider": draw_events(random, 3 * (a + b - 1))})
    table["t"] = draw_events(random, 2 * a - 1)
    table["y"] = draw_events(random, 2 * b - 1)
    answer = learn_in_order(table).effect(table, "t", 0, 1, "y", quiet=True)
    assert answer["adjustment_set"] == ["a", "b"]
    assert_estimates(answer, 0, 0.007)


def test_open_direction_gives_a_range(random):
    z = random.integers(0, 2, ROW_COUNT)
    t = draw_events(random, 2 * z - 1)
    table = pd.DataFrame(
        {"z": z, "t": t, "y": (random.random(ROW_COUNT) < 0.2 + 0.1 * t + 0.5 * z).astype(int)}
    )
    with pytest.warns(AnswerWarning, match="between the treatment and 'z'"):
        answer = bnspark.learn(table, quiet=True).effect(table, "t", 0, 1, "y", quiet=True)
    assert_estimates(answer, 0.1, 0.007)
    assert answer["range"] == pytest.approx([answer["effect"], answer["unadjusted"]], abs=1e-5)
    assert [entry["adjustment_set"] for entry in answer["alternatives"]] == [[]]


def test_interaction_without_pairwise_trace_is_adjusted_for(random):
    table = pd.DataFrame(random.integers(0, 2, (ROW_COUNT, 3)), columns=["a", "b", "c"])
    parity = table.sum(axis=1).to_numpy() % 2
    table["t"] = draw_events(random, 2 * parity - 1)
    table["y"] = draw_events(random, 2 * parity - 1)
    assert_estimates(learn_in_order(table).effect(table, "t", 0, 1, "y", quiet=True), 0, 0.007)


def test_curved_interaction_leaves_no_confounding(random):
    z, group = random.normal(size=ROW_COUNT), random.integers(0, 2, ROW_COUNT)
    shared = (2 * group - 1) * (np.sin(2 * z) + (z > 0.4))
    table = pd.DataFrame({"z": z, "group": group, "t": draw_events(random, shared)})
    table["y"] = 3 * shared + random.normal(size=ROW_COUNT)
    assert_estimates(learn_in_order(table).effect(table, "t", 0, 1, "y", quiet=True), 0, 0.02)


def test_multistate_treatment_averages_over_all_rows(random):
    z = random.normal(size=ROW_COUNT)
    t = np.argmax(np.outer(z, [0, 0.7, -1.5]) + random.gumbel(size=(ROW_COUNT, 3)), axis=1)
    y = 1e9 + 3 * z + np.sin(2 * z) + (t == 1) * (2 + z) - (t == 2) + random.normal(size=ROW_COUNT)
    table = pd.DataFrame({"z": z, "t": np.array(["none", "mail", "call"])[t], "y": y})
    model = learn_in_order(table)
    assert_estimates(model.effect(table, "t", "none", "mail", "y", quiet=True), 2, 0.03)
    assert_estimates(model.effect(table, "t", "call", "none", "y", quiet=True), 1, 0.05)


@pytest.mark.parametrize("curvature", [0, 0.5])
def test_numeric_treatment_follows_the_dose_response_curve(random, curvature):
    z, group = random.normal(size=ROW_COUNT), random.integers(0, 2, ROW_COUNT)
    dose = z + random.normal(size=ROW_COUNT)
    y = (1 + group) * dose + curvature * dose**2 + 2 * z + z**2 + random.normal(size=ROW_COUNT)
    table = pd.DataFrame({"z": z, "group": group, "dose": dose, "y": y})
    model = learn_in_order(table)
    answer = model.effect(table, "dose", 0, 1, "y", by="group", quiet=True)
    assert_estimates(answer, 1.5 + curvature, 0.04)
    assert_estimates(answer["subgroups"]["1"], 2 + curvature, 0.05)
    assert answer["unadjusted"] == pytest.approx(np.polyfit(dose, y, 1)[0])
    with pytest.raises(DataError, match="50 is outside the range of 'dose'"):
        model.effect(table, "dose", 0, 50, "y", quiet=True)


def test_ranges_define_arms_and_outcomes(random):
    z = random.integers(0, 2, ROW_COUNT)
    dose = z + random.normal(size=ROW_COUNT)
    table = pd.DataFrame(
        {"z": z, "dose": dose, "y": random.uniform(0, 10, ROW_COUNT) + 2 * (dose > 1) + 2 * z}
    )
    assert_estimates(learn_in_order(table).effect(table, "dose", "<0", ">1", "y>6", quiet=True), 0.2, 0.01)


def test_missing_cells_that_depend_on_observed_ones_leave_no_bias(model, customers, random):
    table, effects = customers[0].copy(), customers[1]
    table.loc[random.random(ROW_COUNT) < np.where(table["churn"] == "yes", 0.6, 0.1), "age"] = np.nan
    answer = model.effect(table, **QUESTION)
    assert_estimates(answer, effects.mean(), 0.009)
    assert "missing value in 'age'" in answer["warnings"][0]
    table = customers[0].copy()
    table.loc[random.random(ROW_COUNT) < np.where(table["age"] > 50, 0.6, 0.1), "churn"] = np.nan
    answer = model.effect(table, **QUESTION)
    assert_estimates(answer, effects.mean(), 0.009)
    assert (answer["rows"], answer["input_rows"]) == (table["churn"].count(), ROW_COUNT)


def test_weights_equal_repeated_rows(model, customers, random):
    table = customers[0][:4000].assign(weight=random.integers(0, 4, 4000))
    weighted = model.effect(table, **QUESTION, weight="weight")
    repeated = model.effect(table.loc[table.index.repeat(table["weight"])], **QUESTION)
    assert weighted["interval"] == pytest.approx(repeated["interval"], abs=1e-8)


def test_sampling_weights_restore_the_population_at_any_scale(model, customers, random):
    table, effects = customers
    rates = np.where(table["churn"] == "yes", 0.9, 0.3)
    survey = table.assign(weight=1 / rates)[random.random(ROW_COUNT) < rates]
    answer = model.effect(survey, **QUESTION, weight="weight")
    assert_estimates(answer, effects.mean(), 0.01)
    scaled = model.effect(survey.assign(weight=survey["weight"] / 1024), **QUESTION, weight="weight")
    assert (scaled["interval"], scaled["rows"]) == (answer["interval"], len(survey))


def test_given_graph_decides_between_confounder_and_mediator(customers):
    table = customers[0][["plan", "offer", "churn"]]
    for arc, expected in (("plan", "offer"), ["plan"]), (("offer", "plan"), []):
        model = bnspark.learn(table, structure=[arc, ("plan", "churn"), ("offer", "churn")], quiet=True)
        assert model.effect(table, **QUESTION)["adjustment_set"] == expected


def test_answer_is_equal_for_any_engine_and_row_order(model, customers, spark, monkeypatch):
    table = customers[0].astype(dict.fromkeys(customers[0].select_dtypes("category"), str))
    whole = model.effect(table, **QUESTION)
    for module in estimation, pipeline:
        monkeypatch.setattr(module, "SAMPLE_ROWS", 8000)
    expected = model.effect(table, **QUESTION)
    assert expected["effect"] == pytest.approx(whole["effect"], abs=0.3 * whole["standard_error"])
    assert model.effect(table[::-1], **QUESTION) == expected
    assert model.effect(spark.createDataFrame(table).repartition(3), **QUESTION) == expected


@pytest.mark.parametrize("row_count", [600, ROW_COUNT])
@pytest.mark.parametrize("rule", ["region != 'east' and offer == 'yes'", "age > 47"])
def test_no_overlap_is_refused(model, customers, rule, row_count):
    table = customers[0][:row_count]
    table = table.assign(offer=np.where(table.eval(rule), "yes", "no"))
    with pytest.raises(DataError, match=f"no overlap.*predictor of the treatment is '{rule.split()[0]}'"):
        model.effect(table, **QUESTION)


def test_dynamic_model_adjusts_for_the_previous_step(random):
    valve, alarm = np.zeros((2, 30, 1000), int)
    for step in range(1, 30):
        valve[step] = draw_events(random, 2 * alarm[step - 1] - 1)
        alarm[step] = random.random(1000) < 0.3 + 0.5 * alarm[step - 1] - 0.2 * valve[step]
    time, machine = np.indices(valve.shape).reshape(2, -1)
    table = pd.DataFrame({"time": time, "machine": machine, "valve": valve.ravel(), "alarm": alarm.ravel()})
    model = bnspark.learn(table, time_column="time", entity_column="machine", max_lag=2, quiet=True)
    answer = model.effect(table, "valve", 0, 1, "alarm", quiet=True)
    assert "alarm[t-1]" in answer["adjustment_set"]
    assert_estimates(answer, -0.2, 0.008)
    # The valve lowers the earlier alarm by 0.2, which acts directly and through the next valve.
    expected = -0.2 * (0.5 - 0.2 * (expit(1) - expit(-1)))
    assert_estimates(model.effect(table, "valve[t-1]", 0, 1, "alarm", quiet=True), expected, 0.008)
    with pytest.raises(SettingsError, match="max_lag=3"):
        model.effect(table, "valve[t-2]", 0, 1, "alarm", quiet=True)


def test_latent_confounder_is_refused(customers):
    table = customers[0][["offer", "churn"]][:2000]
    arcs = [("loyalty", "offer"), ("loyalty", "churn"), ("offer", "churn")]
    model = bnspark.learn(table, structure=arcs, latent={"loyalty": 2}, quiet=True)
    assert model.find_adjustment_set("offer", "churn") is None
    with pytest.raises(DataError, match="confounded by the latent variable 'loyalty'"):
        model.effect(table, **QUESTION)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="churn"), "no column for 'churn'"),
        (lambda table: table.drop(columns="age"), "no column for the confounder 'age'"),
        (lambda table: table.add_prefix("x"), "none of the model's columns"),
        (lambda table: table[table["offer"] == "no"], "too few rows .* 'offer' at yes"),
        (lambda table: table[:0], "no rows"),
    ],
)
def test_unusable_table_is_refused(model, customers, change, message):
    with pytest.raises(DataError, match=message):
        model.effect(change(customers[0]), **QUESTION)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"treated": "no"}, "must be different states"),
        ({"treated": "maybe"}, "Unknown state"),
        ({"treated": None}, "Expected a state"),
        ({"outcome": "offer"}, "must differ"),
        ({"outcome": "chrun=yes"}, "Did you mean 'churn'"),
        ({"outcome": "plan"}, "'plan' precedes the treatment"),
        ({"treatment": "season", "outcome": "region"}, "must name a state of 'region'"),
        ({"by": "usage"}, "`by` takes only"),
        ({"adjust": ["age", "complaint"]}, "`adjust` takes only"),
        ({"treatment": "age", "control": 30, "treated": ">50"}, "two numbers, two ranges"),
        ({"weight": "count"}, "Unknown `weight` column"),
    ],
)
def test_invalid_question_is_refused(model, customers, arguments, message):
    with pytest.raises(SettingsError, match=message):
        model.effect(customers[0], **QUESTION | arguments)


def test_rows_of_other_experiments_are_left_out(customers):
    table = customers[0][["plan", "offer", "churn"]].assign(
        set_column=np.resize(["0", "offer", "churn"], ROW_COUNT)
    )
    model = bnspark.learn(table, experiment="set_column", tiers=[["plan"], ["offer"], ["churn"]], quiet=True)
    assert model.effect(table, **QUESTION)["rows"] == ROW_COUNT * 2 // 3


def test_empty_adjustment_set_gives_the_unadjusted_difference(model, customers):
    table = customers[0]
    rates = (table["churn"] == "yes").groupby(table["offer"]).mean()
    answer = model.effect(table, **QUESTION, adjust=[])
    assert answer["effect"] == pytest.approx(rates["yes"] - rates["no"], abs=1e-6)


def test_graph_methods_take_names(model):
    assert model.is_d_separated("campaign", "season")
    assert not model.is_d_separated("campaign", ["season"], given="survey")
    assert model.find_adjustment_set("offer", "churn", minimal=True) == CONFOUNDERS
    assert model.find_adjustment_set("offer", "churn", unobserved="age") is None
    assert model.is_adjustment_set("offer", "churn", CONFOUNDERS)
    assert not model.is_adjustment_set("offer", "churn", [*CONFOUNDERS, "usage"])
    with pytest.raises(SettingsError, match="'offer' is in more than one argument"):
        model.is_d_separated("offer", "churn", "offer")


def test_command_prints_the_answer(model, customers, tmp_path, capsys):
    table = customers[0][:5000].round(3)
    table.to_csv(tmp_path / "rows.csv", index=False)
    model.save(tmp_path / "model")
    command = ["effect", str(tmp_path / "model"), str(tmp_path / "rows.csv"), *FLAGS]
    expected = model.effect(table, **QUESTION, by="plan")
    assert main([*command, "--by", "plan", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == expected
    assert main([*command, "--by", "plan"]) == 0
    assert f"{expected['subgroups']['plus']['effect']:+.4f}" in capsys.readouterr().out
    assert main([*command, "--adjust", "age,plan", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["adjustment_set"] == ["age", "plan"]
    assert main([*command, "--by", "usage"]) == 2
    assert "--by takes only" in capsys.readouterr().err
