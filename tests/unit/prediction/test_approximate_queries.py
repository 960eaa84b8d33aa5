from dataclasses import replace

import numpy as np
import pytest

import bnspark
from bnspark import AnswerWarning, Model
from tests.support.inference import MACHINES, create_model_from_network, enumerate_joint
from tests.support.missingness import build_incomplete_result
from tests.support.results import build_structured_result
from tests.support.structured_networks import create_noisy_or_network, create_structured_network

pytestmark = pytest.mark.filterwarnings("error", "ignore:This answer (depends|relies) on")

NO_MEMORY = {"memory_limit": 1e-6}


def test_query_beyond_the_memory_limit_keeps_its_shape_and_states_its_error():
    model, given = bnspark.load(MACHINES), {"vibration_alarm": "on"}
    exact = model.query("fault", given)
    with pytest.warns(AnswerWarning, match="approximate.*largest standard error") as warnings:
        estimate = model.query("fault", given, **NO_MEMORY)
    assert warnings[0].filename == __file__
    assert f"{max(estimate.standard_error.values()):.2g}" in str(warnings[0].message)
    assert exact.standard_error is None and list(estimate) == list(exact)
    for state, probability in exact.items():
        assert estimate[state] == pytest.approx(probability, abs=4 * estimate.standard_error[state])


def test_sampled_joint_query_takes_missing_evidence():
    model, given = Model(build_incomplete_result()), {"v2": None, "v1": None}
    exact = model.query(["v0", "v3"], given, joint=True)
    with pytest.warns(AnswerWarning, match="approximate"):
        estimate = model.query(["v0", "v3"], given, joint=True, **NO_MEMORY)
    for states, probability in exact.items():
        assert estimate[states] == pytest.approx(probability, abs=4 * estimate.standard_error[states])


def test_sampled_drivers_are_within_their_standard_errors():
    z_scores = []
    for seed in range(10):
        model = create_model_from_network(create_structured_network(seed))
        exact = model.drivers("v0", {"v6": "s1"})
        with pytest.warns(AnswerWarning, match="approximate.*bits"):
            estimate = model.drivers("v0", {"v6": "s1"}, **NO_MEMORY)
        assert list(estimate) == [*exact, "approximate"]
        bits = {driver["variable"]: driver["bits"] for driver in exact["drivers"]}
        z_scores += [
            (driver["bits"] - bits[driver["variable"]]) / (driver["standard_error"] + 1e-5)
            for driver in estimate["drivers"]
        ]
    assert 0.5 < np.std(z_scores) < 1.4 and np.abs(z_scores).max() < 4.5


@pytest.mark.parametrize("variables", [None, ["v0", "v3"]])
@pytest.mark.parametrize("seed", range(4))
def test_searched_explanation_equals_the_exact_one_on_small_networks(seed, variables):
    model = create_model_from_network(create_structured_network(seed))
    given = {"v6": "s1", "v3": np.linspace(1, 0.5, len(model.states["v3"]))}
    exact = model.explain(given, do={"v1": "s0"}, variables=variables)
    with pytest.warns(AnswerWarning, match="best that a search found"):
        found = model.explain(given, do={"v1": "s0"}, variables=variables, **NO_MEMORY)
    assert found["explanation"] == exact["explanation"] and found["approximate"]
    assert found["probability"] == pytest.approx(exact["probability"], abs=4 * found["standard_error"] + 1e-9)


def test_searched_explanation_sums_out_indicators():
    model = Model(build_incomplete_result())
    with pytest.warns(AnswerWarning, match="search"):
        found = model.explain({"v3": None}, **NO_MEMORY)
    assert found["explanation"] == model.explain({"v3": None})["explanation"]


def test_explanation_of_a_wide_noisy_or_is_its_most_probable_single_cause():
    strengths = np.linspace(0.2, 0.9, 100)
    model = create_model_from_network(create_noisy_or_network([0.05] * 100, strengths, 0.001))
    with pytest.warns(AnswerWarning, match="search"):
        answer = model.explain({"v100": "s1"})
    assert [name for name, state in answer["explanation"].items() if state == "s1"] == ["v99"]
    expected = 0.05 * 0.95**99 * (1 - 0.999 * 0.1) / (1 - 0.999 * np.prod(1 - 0.05 * strengths))
    assert answer["probability"] == pytest.approx(expected)
    assert "approximate" not in model.explain({"v100": "s0"})


def test_approximate_query_on_structured_cpds_has_the_documented_shape():
    network = create_structured_network(2)
    estimate = create_model_from_network(network).query(["v0"], approximate=True, samples=5000, seed=3)
    expected = enumerate_joint(network).reshape(network.cardinalities[0], -1).sum(axis=1)
    assert list(estimate) == ["probabilities", "standard_error"]
    assert estimate["probabilities"]["v0"]["s0"] == pytest.approx(
        expected[0], abs=4 * estimate["standard_error"]["v0"]["s0"]
    )


def test_observed_rate_accompanies_the_target_given_one_variable():
    result = build_structured_result(parent_count=4)
    model = Model(replace(result, target_counts={1: np.array([[30, 10], [5, 15], [0, 0]])}))
    assert model.query("additive", {"x1": "a"}).observed == {
        "rows": 40,
        "probabilities": {"no": 0.75, "yes": 0.25},
    }
    assert model.query(["x0", "additive"], {"x1": {"a", "b"}})["additive"].observed["rows"] == 60
    for given in ({}, {"x1": "c"}, {"x0": "a"}, {"x1": "a", "x2": "a"}, {"x1": [1, 0.5, 0]}):
        assert model.query("additive", given).observed is None
    assert model.query("tree", {"x1": "a"}).observed is None
    assert model.query("additive", {"x1": "a"}, do={"x2": "a"}).observed is None


def test_model_has_frames_of_cpds_and_discrepancies():
    model = Model(build_structured_result(parent_count=4))
    assert model.cpds["kind"].tolist() == [*["table"] * 4, "tree", "additive"]
    assert model.discrepancies[["observed", "implied"]].to_numpy().tolist() == [[0.5, 0.25]]
