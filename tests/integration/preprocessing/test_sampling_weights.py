import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bnspark


def learn(rows, **settings):
    return bnspark.learn(rows, weight="w", quiet=True, **settings)


def assert_close_cpds(model, expected, tolerance):
    for cpd, expected_cpd in zip(model.network.cpds, expected.network.cpds, strict=True):
        assert cpd.kind == expected_cpd.kind
        np.testing.assert_allclose(cpd.to_table(), expected_cpd.to_table(), atol=tolerance, rtol=0)


@pytest.fixture(scope="module")
def survey():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({name: random.choice(list("klmn"), 6_000) for name in "acde"})
    rows["b"] = np.where(random.random(6_000) < np.where(rows.a == "k", 0.8, 0.3), "yes", "no")
    return rows.assign(w=random.lognormal(0, 0.8, 6_000) * np.where(rows.b == "yes", 300, 900))


@pytest.mark.parametrize("scale", [1, 1e-7])
def test_scale_of_the_weights_does_not_matter(survey, scale):
    model = learn(survey.assign(w=survey.w * scale), smoothing=0, bootstrap=4)
    assert [set(arc) for arc in model.arcs] == [{"a", "b"}]
    assert model.manifest["rows"] == round(survey.w.sum() ** 2 / (survey.w**2).sum())
    group = survey[survey.a == "k"]
    expected = np.average(group.b == "yes", weights=group.w)
    assert model.query("b", {"a": "k"})["yes"] == pytest.approx(expected, abs=1e-6)


def test_evaluation_and_holdout_are_weighted(survey):
    model = learn(survey, target="b", holdout=0.3)
    summary, is_correct = (
        model.evaluate(survey, "b", quiet=True),
        model.predict(survey, quiet=True).prediction == survey.b,
    )
    assert summary["accuracy"] == pytest.approx(np.average(is_correct, weights=survey.w), abs=1e-6)
    assert model.manifest["rows"] + model.manifest["holdout"]["rows"] == pytest.approx(summary["rows"], abs=1)
    assert sum(sum(row.values()) for row in summary["confusion"].values()) == pytest.approx(
        summary["rows"], abs=2
    )
    assert model.manifest["holdout"]["rows"] / summary["rows"] == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize("missing_rate", [0, 0.1])
def test_gaussian_cpd_is_weighted_least_squares(missing_rate):
    random = np.random.default_rng(1)
    x, w = random.normal(size=3_000), random.choice([0.25, 1.5], 3_000)
    y = np.where(w > 1, 1, 2) * x + random.normal(size=3_000)
    rows = pd.DataFrame({"x": x, "y": np.where(random.random(3_000) < missing_rate, np.nan, y), "w": w})
    model = learn(rows, structure=[("x", "y")], numeric="gaussian")
    rows = rows.dropna()
    slope = model.network.cpds[1].to_linear_form().slopes[0]
    assert slope == pytest.approx(
        np.polyfit(rows.x, rows.y, 1, w=rows.w**0.5)[0], rel=1e-4 + missing_rate / 50
    )


@pytest.mark.parametrize("settings", [{"max_cells": 32}, {"noisy_or": "y"}, {"smoothing": 0}])
def test_other_cpds_with_missing_cells_match_frequency_weights(settings):
    random = np.random.default_rng(2)
    rows = pd.DataFrame(random.random((8_000, 6)) < 0.4, columns=list("abcdef")).astype(int)
    rows["y"] = random.random(8_000) < expit(0.6 * rows.sum(axis=1) - 2)
    rows = rows.assign(a=rows.a.mask(random.random(8_000) < 0.1), w=np.where(rows.y, 1, 3))
    settings = {"structure": [(name, "y") for name in "abcdef"], "target": "y", **settings}
    model, expected = learn(rows.assign(w=rows.w / 7), **settings), learn(rows, **settings)
    for fitted in (model, model.update(rows.assign(w=rows.w / 7), quiet=True)):
        assert fitted.cpds.kind.tolist() == expected.cpds.kind.tolist()
        for given in ({}, {"a": 1}, {"b": 1, "c": 1}):
            assert fitted.query("y", given) == pytest.approx(expected.query("y", given), abs=0.01)


def test_heavy_weight_does_not_unmask_a_rare_value(survey, tmp_path):
    rows = survey.assign(id=range(6_000))
    rows.loc[0, ["c", "w"]] = "one-respondent", 50_000.5
    model = learn(rows, output=tmp_path / "model")
    assert "id" not in model.variables
    assert "one-respondent" not in (tmp_path / "model" / "report.html").read_text()


def test_sampling_weights_give_the_same_model_on_spark(survey, spark):
    rows = survey.assign(a=survey.a.astype(object).mask(survey.index % 9 == 0, None))
    model = learn(spark.createDataFrame(rows).repartition(3), structure=[("a", "b")])
    assert_close_cpds(model, learn(rows, structure=[("a", "b")]), 0)
