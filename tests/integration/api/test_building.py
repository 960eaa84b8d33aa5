import pickle

import networkx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bnspark
from bnspark import LinearGaussianCPD, SettingsError, TableCPD

YES_NO = ["yes", "no"]
CPDS = {
    "wet": TableCPD(
        YES_NO,
        {
            (True, "on"): [0.99, 0.01],
            (True, "off"): [0.8, 0.2],
            (False, "on"): [0.9, 0.1],
            (False, "off"): [0, 1],
        },
        ["rain", "sprinkler"],
    ),
    "rain": TableCPD([True, False], [0.2, 0.8]),
    "sprinkler": TableCPD(["on", "off"], [[0.01, 0.99], [0.4, 0.6]], "rain"),
}


@pytest.fixture(scope="module")
def model():
    return bnspark.build(CPDS)


@pytest.fixture(scope="module")
def rows(model):
    return model.sample(5_000)


def test_built_tables_give_the_hand_computed_posterior(model, tmp_path):
    model.save(tmp_path / "model")
    for copy in (model, bnspark.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.query("rain", {"wet": "yes"})["true"] == pytest.approx(0.16038 / 0.44838)


def test_built_conditional_gaussian_has_the_stated_moments():
    model = bnspark.build(
        {
            "mode": TableCPD(["low", "high"], [0.75, 0.25]),
            "load": LinearGaussianCPD({"low": 50, "high": 90}, deviation=10, parents="mode"),
            "heat": LinearGaussianCPD(20, {"load": 0.5}, deviation=2),
        }
    )
    answer = model.query("heat", {"mode": "high"})
    assert (answer.mean, answer.deviation) == pytest.approx((65, 29**0.5))
    assert model.sample(20_000).heat.mean() == pytest.approx(50, abs=0.3)
    shifted = model.with_cpd("load", LinearGaussianCPD(1_000, deviation=10))
    assert shifted.arcs == [("load", "heat")]
    assert shifted.sample(2_000).heat.mean() == pytest.approx(520, abs=0.5)
    answer = model.without_arc("load", "heat").query("heat", {"load": 0})
    assert (answer.mean, answer.deviation) == pytest.approx((50, 104**0.5), rel=0.01)
    rows = model.sample(5_000).assign(heat=lambda rows: rows.heat + 7 * (rows["mode"] == "high"))
    refitted = model.with_arc("mode", "heat").refit(rows, quiet=True)
    assert refitted.query("heat", {"mode": "high", "load": 90}).mean == pytest.approx(72, abs=0.2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rain": TableCPD([True, False], [0.2, 0.7])}, "one sum is 0.9"),
        ({"rain": TableCPD([True, False], [-1, 2])}, "negative"),
        ({"rain": TableCPD([True, False], [np.nan, 1])}, "finite"),
        ({"rain": TableCPD([True, True], [0.5, 0.5])}, "distinct"),
        ({"rain": TableCPD([True, False], [[0.5, 0.5]] * 2, "wet")}, "cycle"),
        ({"rain": [0.2, 0.8]}, "must be a bnspark.TableCPD"),
        ({"wet": TableCPD(YES_NO, [0.5, 0.5], "rain")}, r"shape \(2,\), expected \(2, 2\)"),
        ({"wet": TableCPD(YES_NO, [[0.5, 0.5]] * 2, "rian")}, "Did you mean 'rain'"),
        ({"wet": TableCPD(YES_NO, {"on": [0.5, 0.5]}, "sprinkler")}, "no entry"),
        ({"wet": LinearGaussianCPD(slopes={"rain": 1})}, "'rain' to be continuous"),
        ({"wet": LinearGaussianCPD(deviation=0)}, "above 0"),
        (
            {"x": LinearGaussianCPD(), "wet": TableCPD(YES_NO, [[0.5, 0.5]] * 2, "x")},
            "continuous variable 'x'",
        ),
    ],
)
def test_build_rejects_an_invalid_cpd(changes, message):
    with pytest.raises(SettingsError, match=message):
        bnspark.build(CPDS | changes)


def test_edits_leave_the_original_unchanged(model):
    before = model.cpts
    assert model.without_arc("rain", "sprinkler").query("sprinkler", {"rain": True})["on"] == pytest.approx(
        0.322
    )
    assert model.with_cpd("rain", TableCPD([False, True], [0.1, 0.9])).query("rain")["true"] == pytest.approx(
        0.9
    )
    with pytest.raises(SettingsError, match="cycle"):
        model.with_arc("wet", "rain")
    with pytest.raises(SettingsError, match="no arc"):
        model.without_arc("wet", "rain")
    pd.testing.assert_frame_equal(model.cpts, before)


def test_added_arc_takes_effect_after_a_refit(rows, tmp_path):
    learned = bnspark.learn(rows, structure=[("rain", "wet")], quiet=True)
    edited = learned.with_arc("sprinkler", "wet")
    edited.save(tmp_path / "model")
    edited, given = bnspark.load(tmp_path / "model"), {"rain": False, "sprinkler": "on"}
    assert edited.query("wet", given) == pytest.approx(learned.query("wet", given))
    assert edited.refit(rows, quiet=True).query("wet", given)["yes"] == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("settings", [{"max_cells": 32}, {"noisy_or": "y"}])
def test_structured_cpd_gains_and_loses_a_parent(settings, tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.random((6_000, 7)) < 0.3, columns=list("abcdefg"))
    rows["y"] = random.random(6_000) < expit(0.7 * rows.sum(axis=1) - 2)
    model = bnspark.learn(rows, structure=[(name, "y") for name in "abcdef"], quiet=True, **settings)
    edited = model.without_arc("a", "y").with_arc("g", "y")
    edited.save(tmp_path / "model")
    assert edited.query("y", {"a": True, "g": True}) == pytest.approx(model.query("y"), abs=0.01)
    refitted = bnspark.load(tmp_path / "model").refit(rows, quiet=True)
    assert refitted.cpds.kind.tolist() == model.cpds.kind.tolist()
    assert refitted.query("y", {"g": True})["true"] == pytest.approx(rows.y[rows.g].mean(), abs=0.02)


def test_assignment_into_a_model_frame_is_not_silent(model):
    with pytest.raises(SettingsError, match="with_cpd"):
        model.cpts.loc[0, "probability"] = 0.5
    with pytest.raises(SettingsError, match="with_arc"):
        model.edges.iat[0, 0] = "wet"
    frame = model.cpts
    with pytest.warns(UserWarning, match="does not change the model"):
        frame["probability"] = 0.5
    copy = frame.copy()
    copy.loc[0, "probability"] = 0.25
    assert copy.loc[:1, "probability"].tolist() == [0.25, 0.5]


@pytest.mark.parametrize(
    "convert", [lambda model: model, lambda model: model.arcs, bnspark.Model.to_networkx]
)
def test_graph_settings_accept_objects(model, rows, convert, tmp_path):
    fitted = bnspark.learn(rows, tmp_path / "model", structure=convert(model), quiet=True)
    assert sorted(fitted.arcs) == sorted(model.arcs)
    assert isinstance(bnspark.load(tmp_path / "model").manifest["settings"]["structure"], str)
    started = bnspark.learn(rows, start_from=convert(model), quiet=True)
    assert "starting graph" in started.trace.stage.tolist()


def test_structure_of_no_arcs_and_invalid_graphs(rows):
    assert bnspark.learn(rows, structure=[], quiet=True).arcs == []
    with pytest.raises(SettingsError, match="directed"):
        bnspark.learn(rows, structure=networkx.Graph([("rain", "wet")]))
    with pytest.raises(SettingsError, match="cycle"):
        bnspark.learn(rows, structure=["rain->wet", "wet->rain"], quiet=True)
