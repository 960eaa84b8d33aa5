from dataclasses import replace

import pytest

import bnspark
from bnspark import Model, SettingsError
from bnspark.core.variables import ColumnEncoding
from bnspark.errors import AnswerWarning
from tests.support.inference import MACHINES, create_model_from_network, create_network, create_weather_model


def test_query_result_structure_follows_arguments():
    model = create_weather_model()
    assert model.query("rain", {"wet": "yes"}) == pytest.approx({"no": 0.08 / 0.26, "yes": 0.18 / 0.26})
    assert model.query(["wet"]) == {"wet": pytest.approx({"no": 0.74, "yes": 0.26})}
    assert list(model.query(given={"wet": "no"})) == ["rain"]
    assert model.query(["wet", "rain"], joint=True)["yes", "no"] == pytest.approx(0.08)
    estimate = model.query("wet", approximate=True, samples=10_000)
    assert estimate["standard_error"]["yes"] == pytest.approx((0.26 * 0.74 / 10_000) ** 0.5, rel=0.05)
    assert estimate["probabilities"]["yes"] == pytest.approx(0.26, abs=0.02)


@pytest.mark.parametrize("likelihoods", [{"yes": 0.6, "no": 0.2}, [1, 3], [1e300, 3e300]])
def test_soft_evidence_is_scale_invariant(likelihoods):
    assert create_weather_model().query("rain", {"rain": likelihoods})["yes"] == pytest.approx(0.6 / 1.4)


def test_numeric_evidence_selects_its_bin():
    result = create_weather_model().result
    model = Model(
        replace(result, columns=(result.columns[0], ColumnEncoding("wet", ("no", "yes"), edges=(2.5,))))
    )
    assert (
        model.query("rain", {"wet": 47})
        == model.query("rain", {"wet": "2.5"})
        == model.query("rain", {"wet": "yes"})
    )


def test_intervention_leaves_parents_unchanged_and_warns_about_reversible_arcs(recwarn):
    with pytest.warns(AnswerWarning, match="cannot tell: rain -> wet"):
        assert create_weather_model().query("rain", do={"wet": "yes"})["yes"] == pytest.approx(0.2)
    bnspark.load(MACHINES).query("shutdown", do={"fault": "bearing"})
    assert not recwarn


def test_marginal_map_can_differ_from_full_map():
    model = create_model_from_network(create_network([(), (0,)], [[0.4, 0.6], [[1, 0], [0.5, 0.5]]]))
    full_map, marginal_map = model.explain(), model.explain(variables="v0")
    assert (full_map["explanation"], full_map["probability"]) == (
        {"v0": "s0", "v1": "s0"},
        pytest.approx(0.4),
    )
    assert (marginal_map["explanation"], marginal_map["probability"]) == ({"v0": "s1"}, pytest.approx(0.6))


@pytest.mark.parametrize("settings", [{}, {"approximate": True}])
def test_drivers_report_markov_blanket_and_condition_on_evidence(settings):
    model = bnspark.load(MACHINES)
    actual = model.drivers("noise", **settings)
    assert (actual["markov_blanket"], actual["drivers"][0]["variable"]) == (["fault"], "fault")
    assert model.drivers("noise", {"fault": "none"}, **settings)["drivers"][0]["bits"] < 0.001


def test_approximate_query_warns_about_small_effective_sample_size():
    model = create_model_from_network(create_network([(), (0,)], [[0.999, 0.001], [[1, 0], [0, 1]]]))
    with pytest.warns(AnswerWarning, match="raise `samples`") as warnings:
        model.query("v0", {"v1": "s1"}, approximate=True, samples=10_000)
    assert warnings[0].filename == __file__


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"given": {"Wet": "yes"}}, "Choose from: rain, wet"),
        ({"given": {"wet": "damp"}}, "Choose from: no, yes"),
        ({"given": ["wet"]}, "must map"),
        ({"given": {"wet": {"yes": 0.5}}}, "each of its states"),
        ({"given": {"wet": [0, 0]}}, "not all zero"),
        ({"given": {"wet": [float("nan"), 1]}}, "finite"),
        ({"given": {"wet": "no"}, "do": {"wet": "no"}}, "both"),
        ({"do": {"wet": [1, 0]}}, "one state"),
        ({"seed": 0}, "only with .*approximate"),
        ({"approximate": True, "samples": 0}, "samples`? must"),
        ({"evidence": {}}, "Unknown setting"),
    ],
)
def test_query_rejects_invalid_arguments(arguments, message):
    with pytest.raises(SettingsError, match=message):
        create_weather_model().query("rain", **arguments)
