import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bnspark
from bnspark import AnswerWarning, DataError, SettingsError
from bnspark.cli import main

FORMAT_1 = Path(__file__).parents[1] / "persistence" / "format_1"
CHAIN = [("a", "b"), ("b", "c")]


def learn(rows, **settings):
    return bnspark.learn(rows, quiet=True, **settings)


def draw_chain(row_count, seed, rate=0.07):
    random = np.random.default_rng(seed)
    a = random.choice(["x", "y", "z"], row_count)
    b = random.random(row_count) < np.where(a == "x", rate, 0.6)
    c = random.random(row_count) < np.where(b, 0.8, 0.1)
    return pd.DataFrame({"a": a, "b": np.where(b, "yes", "no"), "c": np.where(c, "on", "off")})


def draw_numbers(row_count, seed, slope=0.5):
    random = np.random.default_rng(seed)
    group, load = random.choice(["p", "q"], row_count), random.normal(1e4, 10, row_count)
    heat = np.where(group == "p", slope, -1) * (load - 1e4) + random.normal(0, 2, row_count)
    return pd.DataFrame({"group": group, "load": load, "heat": heat})


def get_cpd(model, name):
    return model.network.cpds[model.variables.index(name)]


def assert_same_tables(model, expected, tolerance=1e-12):
    assert model.states == expected.states
    for cpd, expected_cpd in zip(model.network.cpds, expected.network.cpds, strict=True):
        np.testing.assert_allclose(cpd.to_table(), expected_cpd.to_table(), atol=tolerance, rtol=0)


@pytest.fixture(scope="module")
def old_rows():
    return draw_chain(40_000, 0)


@pytest.fixture(scope="module")
def new_rows():
    return draw_chain(5_000, 1, rate=0.46)


@pytest.fixture(scope="module")
def model(old_rows):
    return learn(old_rows, tiers=["a", "b", "c"], target="c")


def test_update_equals_a_fit_on_all_rows(model, old_rows, new_rows):
    before = model.cpts
    updated, rows = model.update(new_rows, quiet=True), pd.concat([old_rows, new_rows])
    expected = learn(rows, structure=model, target="c")
    assert_same_tables(updated, expected)
    assert updated.cpts["count"].tolist() == expected.cpts["count"].tolist()
    assert updated.manifest["rows"] == 45_000
    for variable, counts in expected.result.target_counts.items():
        np.testing.assert_array_equal(updated.result.target_counts[variable], counts)
    rate = (rows.b[rows.a == "x"] == "yes").mean()
    assert updated.query("b", {"a": "x"})["yes"] == pytest.approx(rate, abs=1e-3)
    pd.testing.assert_frame_equal(model.cpts, before)


def test_start_from_says_that_it_drops_the_counts(model, new_rows, capsys, caplog):
    restarted = bnspark.learn(new_rows, start_from=model)
    assert restarted.query("b", {"a": "x"})["yes"] == pytest.approx(0.46, abs=0.03)
    assert "use `update`" in capsys.readouterr().err + caplog.text


def test_forgetting_equals_weighted_rows_across_saves(model, old_rows, new_rows, tmp_path):
    settings = {"forgetting_factor": 0.5, "smoothing": 0, "quiet": True}
    model.update(new_rows[:2_001], tmp_path / "first", **settings)
    updated = bnspark.load(tmp_path / "first").update(new_rows[2_001:], **settings)
    parts = [old_rows.assign(w=1), new_rows[:2_001].assign(w=2), new_rows[2_001:].assign(w=4)]
    assert_same_tables(updated, learn(pd.concat(parts), structure=CHAIN, weight="w", smoothing=0))
    assert updated.manifest["rows"] == pytest.approx(10_000 + 1_000.5 + 2_999, abs=1)


def test_refit_ignores_the_old_rows(model, new_rows):
    assert_same_tables(model.refit(new_rows, quiet=True), learn(new_rows, structure=CHAIN))


def test_update_applies_weights_and_interventions(old_rows, new_rows):
    random = np.random.default_rng(2)
    old, new = (
        rows[:3_000].assign(w=random.integers(0, 4, 3_000), set=random.choice(["", "b"], 3_000))
        for rows in (old_rows, new_rows)
    )
    settings = {"structure": CHAIN, "weight": "w", "experiment": "set"}
    updated = learn(old, **settings).update(new, quiet=True)
    assert_same_tables(updated, learn(pd.concat([old, new]), **settings))


def test_update_regrows_a_tree():
    random = np.random.default_rng(3)
    rows = pd.DataFrame({name: random.choice(list("klmnop"), 9_000) for name in "abc"})
    rate = np.where(rows.a == "k", np.where(rows.b == "l", 0.95, 0.5), np.where(rows.c == "m", 0.7, 0.05))
    rows["d"] = np.where(random.random(9_000) < rate, "yes", "no")
    arcs = [(parent, "d") for parent in "abc"]
    updated = learn(rows[:6_000], structure=arcs).update(rows[6_000:], quiet=True)
    assert get_cpd(updated, "d").kind == "tree"
    assert_same_tables(updated, learn(rows, structure=arcs))


def test_update_of_gaussian_cpds_equals_least_squares(tmp_path):
    old, new = draw_numbers(4_000, 0), draw_numbers(1_000, 1, slope=2)
    learn(old, structure=[("group", "heat"), ("load", "heat")]).save(tmp_path / "model")
    updated = bnspark.load(tmp_path / "model").update(new, quiet=True)
    form = get_cpd(updated, "heat").to_linear_form()
    for index, (_, rows) in enumerate(pd.concat([old, new]).groupby("group")):
        (slope, intercept), (squares,), *_ = np.polyfit(rows.load, rows.heat, 1, full=True)
        assert form.slopes[index, 0] == pytest.approx(slope, rel=1e-7)
        assert form.intercepts[index] == pytest.approx(intercept, rel=1e-7)
        assert form.variances[index] == pytest.approx(squares / (len(rows) - 2), rel=1e-6)


def test_update_over_merged_bins_equals_a_refit_on_all_rows(tmp_path):
    random = np.random.default_rng(4)
    amount = random.exponential(size=30_000) * (random.random(30_000) < 0.7)
    rows = pd.DataFrame({"amount": amount, "flag": random.random(30_000) < 0.2 + 0.5 * (amount == 0)})
    model = learn(rows[:20_000], structure=[("amount", "flag")])
    assert any("state_groups" in arrays for arrays in model.result.statistics.values())
    model.save(tmp_path / "model")
    assert_same_tables(model.refit(rows[:20_000], quiet=True), model)
    updated = bnspark.load(tmp_path / "model").update(rows[20_000:], quiet=True)
    assert_same_tables(updated, model.refit(rows, quiet=True))


def draw_causes(row_count, seed, compute_rate):
    random = np.random.default_rng(seed)
    causes = random.random((row_count, 10)) < 0.3
    rows = pd.DataFrame(causes, columns=[f"x{index}" for index in range(10)])
    return rows.assign(y=random.random(row_count) < compute_rate(causes))


@pytest.mark.parametrize(
    ("kind", "settings", "compute_rate"),
    [
        ("additive", {"max_cells": 64}, lambda total: expit(total - 2)),
        ("noisy-max", {"noisy_or": "y"}, lambda total: 1 - 0.95 * np.exp(-total / 3)),
    ],
)
def test_update_without_sufficient_statistics_is_near_a_fit_on_all_rows(kind, settings, compute_rate):
    effects = np.linspace(0.3, 1.5, 10)
    old = draw_causes(12_000, 0, lambda causes: compute_rate(causes @ effects))
    new = draw_causes(4_000, 1, lambda causes: compute_rate(causes @ effects[::-1]))
    settings = {"structure": [(name, "y") for name in old.columns[:-1]], **settings}
    model, expected = learn(old, **settings), learn(pd.concat([old, new]), **settings)
    updated = model.update(new, quiet=True)
    assert get_cpd(updated, "y").kind == kind
    states = list(new.to_numpy(int).T[:-1])
    errors = [
        abs(
            get_cpd(fit, "y").compute_probabilities(states)
            - get_cpd(expected, "y").compute_probabilities(states)
        ).mean()
        for fit in (updated, model)
    ]
    assert errors[0] < 0.004
    assert errors[1] > 0.015


def test_update_of_a_target_regression_pools_both_tables():
    def draw_rows(row_count, seed, offset):
        random = np.random.default_rng(seed)
        rows = pd.DataFrame({name: random.integers(0, 20, row_count) for name in "abc"})
        noise = random.normal(0, 1, row_count)
        return (
            rows.astype(str)
            .map("s{}".format)
            .assign(y=np.sin(rows).sum(axis=1) * 3 + offset * (rows.a == 0) + noise)
        )

    old, new = draw_rows(6_000, 0, 0), draw_rows(3_000, 1, 6)
    model = learn(old, target="y")
    assert len(get_cpd(model, "y").state_terms) > 1
    rows = pd.concat([old, new], ignore_index=True)
    errors = model.update(new, quiet=True).predict(rows, quiet=True).prediction - rows.y
    assert abs(errors[rows.a == "s0"].mean()) < 0.25  # It is -2 before the update.
    assert errors[rows.a != "s0"].std() < 1.05


def mask_cells(rows, seed):
    return rows.mask(np.random.default_rng(seed).random(rows.shape) < 0.2)


def test_update_after_em_is_near_em_on_all_rows(old_rows, new_rows):
    old, new = mask_cells(old_rows[:12_000], 10), mask_cells(new_rows[:3_000], 11)
    updated = learn(old, structure=CHAIN).update(new, quiet=True)
    expected = learn(pd.concat([old, new]), structure=CHAIN)
    assert_same_tables(updated, expected, tolerance=0.003)  # The new rows move one probability by 0.07.
    for mechanism, expected_mechanism in zip(
        updated.result.missingness, expected.result.missingness, strict=True
    ):
        assert mechanism.observed_counts == expected_mechanism.observed_counts
        assert mechanism.probabilities == pytest.approx(expected_mechanism.probabilities)


def test_unseen_values_and_absent_columns_are_reported(model, new_rows, tmp_path):
    rows = new_rows.drop(columns="c")
    rows.loc[:6, "a"] = "a-secret-value"
    with pytest.warns(AnswerWarning) as records:
        updated = model.update(rows, tmp_path / "model", quiet=True)
    assert "in: a (7)" in str(records[0].message)
    record = bnspark.load(tmp_path / "model").manifest["updates"][0]
    assert (record["unseen_cells"], record["absent_columns"]) == ({"a": 7}, ["c"])
    assert record["unchanged_variables"] == ["c"]
    assert get_cpd(updated, "c") is get_cpd(model, "c")
    assert updated.query("b", {"a": "x"})["yes"] == pytest.approx(0.113, abs=0.01)
    assert "a-secret-value" not in (tmp_path / "model" / "report.html").read_text()


def test_rare_states_stay_masked_after_forgetting(old_rows, new_rows, tmp_path):
    rows = old_rows[:3_000].copy()
    rows.loc[:2, "a"] = "rare-label"
    learn(rows).refit(new_rows[:12], tmp_path / "model", quiet=True)
    text = (tmp_path / "model" / "network.bif").read_text()
    assert "rare-label" not in text
    assert "yes" in text


def test_format_1_result_updates_with_the_stored_smoothing(tmp_path):
    model = bnspark.load(FORMAT_1)
    model.update(model.sample(300), tmp_path / "model", quiet=True)
    updated = bnspark.load(tmp_path / "model")
    for old, counts, cpd in zip(
        model.result.counts, updated.result.counts, updated.network.cpds, strict=True
    ):
        assert counts.sum() == old.sum() + 300
        expected = (counts + 1 / counts.shape[-1]) / (counts.sum(axis=-1, keepdims=True) + 1)
        np.testing.assert_allclose(cpd.to_table(), expected)


def test_command_replaces_the_model_only_with_overwrite(model, new_rows, tmp_path, capsys):
    model.save(tmp_path / "model")
    new_rows.to_csv(tmp_path / "new.csv", index=False)
    arguments = ["update", f"{tmp_path}/model", f"{tmp_path}/new.csv", "--output", f"{tmp_path}/model"]
    assert main(arguments) == 2
    assert main([*arguments, "--overwrite", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["total_rows"] == 45_000
    assert_same_tables(bnspark.load(tmp_path / "model"), model.update(new_rows, quiet=True))


def test_update_rejects_unusable_input(model, new_rows, tmp_path):
    with pytest.raises(DataError, match="none of the model's columns"):
        model.update(pd.DataFrame({"other": [1]}))
    with pytest.raises(DataError, match="no rows"):
        model.update(new_rows[:0])
    with pytest.raises(SettingsError, match="forgetting_factor"):
        model.update(new_rows, forgetting_factor=2)
    with pytest.raises(SettingsError, match="was edited"):
        model.without_arc("a", "b").update(new_rows)
    model.export(tmp_path / "model.bif")
    with pytest.raises(SettingsError, match="no counts"):
        bnspark.load(tmp_path / "model.bif").update(new_rows)


def test_update_is_the_same_on_spark(spark):
    def draw_rows(row_count, seed):
        causes = draw_causes(row_count, seed, lambda causes: expit(causes.sum(axis=1) - 3))
        return causes.join(draw_numbers(row_count, seed))

    arcs = [*((f"x{index}", "y") for index in range(10)), ("group", "heat"), ("load", "heat")]
    model, new = learn(draw_rows(3_000, 0), structure=arcs, max_cells=200), draw_rows(1_000, 1)
    new.loc[::7, "group"] = None
    on_spark = model.update(
        spark.createDataFrame(new.astype(object).where(new.notna(), None)).repartition(3), quiet=True
    )
    assert on_spark.manifest["updates"][0]["engine"] == "spark"
    assert_same_tables(on_spark, model.update(new, quiet=True), tolerance=0)


def test_update_of_a_dynamic_network_adds_transitions():
    random = np.random.default_rng(5)
    old, new = (
        pd.DataFrame({"time": range(2_000), "x": np.cumsum(random.random(2_000) < rate) % 2})
        for rate in (0.1, 0.3)
    )
    updated = learn(old, time_column="time", smoothing=0).update(new, quiet=True)
    pairs = np.hstack([[rows.x[:-1], rows.x[1:]] for rows in (old, new)])
    assert updated.query("x", {"x[t-1]": 1})["1"] == pytest.approx(pairs[1, pairs[0] == 1].mean())
    assert updated.missingness.empty


def test_update_with_splines_equals_a_refit_on_all_rows():
    random = np.random.default_rng(6)
    x = random.normal(size=6_000)
    rows = pd.DataFrame(
        {"x": x, "y": np.sin(2 * x) * np.linspace(1, 2, 6_000) + random.normal(0, 0.3, 6_000)}
    )
    model = learn(rows[:4_000], structure=[("x", "y")])
    assert not get_cpd(model, "y").effects[0].function.is_linear
    assert_same_tables(model.update(rows[4_000:], quiet=True), model.refit(rows, quiet=True), tolerance=1e-6)
