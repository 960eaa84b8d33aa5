import json

import pytest

import bnspark
from bnspark.cli import main
from tests.support.diagrams import (
    create_oil_diagram,
    create_random_diagram,
    enumerate_strategies,
    get_information,
)
from tests.support.inference import create_weather_model


def test_perfect_information_about_the_oil_is_worth_32_5():
    answer = create_oil_diagram().to_model().rank_observations(observation_cost={"oil": 40})
    assert [(entry["variable"], entry["net_value"]) for entry in answer["observations"]] == [
        ("oil", pytest.approx(0.3 * 50 + 0.2 * 200 - 22.5 - 40)),
    ]


@pytest.mark.parametrize("seed", range(15))
def test_value_in_a_diagram_equals_brute_force(seed):
    model = create_random_diagram(seed, max_observed=1)
    information = get_information(model)
    base = enumerate_strategies(model, information)
    for entry in model.rank_observations()["observations"]:
        variable, informed = model.variables.index(entry["variable"]), dict(information)
        for decision in map(model.variables.index, entry["decisions"]):
            informed[decision] = sorted({*information[decision], variable})
        assert entry["value"] == pytest.approx(enumerate_strategies(model, informed) - base, abs=1e-8)


def test_value_for_a_target_is_the_reduction_of_the_expected_cost(tmp_path, capsys):
    """Predicting rain costs 0.8. After seeing the ground, the errors cost 0.8 × 0.1 + 0.2 × 0.1 × 5."""
    create_weather_model().export(tmp_path / "weather.bif")
    (tmp_path / "costs.csv").write_text("actual,no,yes\nno,0,1\nyes,5,0\n")
    arguments = [
        "--target",
        "rain",
        "--cost-matrix",
        str(tmp_path / "costs.csv"),
        "--observation-cost",
        "wet=0.5",
    ]
    assert main(["rank-observations", str(tmp_path / "weather.bif"), *arguments, "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert (answer["prediction"], answer["expected_cost"]) == ("yes", pytest.approx(0.8))
    assert answer["observations"] == [
        {"variable": "wet", "value": pytest.approx(0.62), "cost": 0.5, "net_value": pytest.approx(0.12)}
    ]
    assert create_weather_model().rank_observations("rain")["observations"][0]["value"] == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Name a `target`"),
        ({"target": "rain", "given": {"rain": "no"}}, "also in `given`"),
        ({"target": "rain", "observation_cost": {"wett": 1}}, "Did you mean 'wet'"),
        ({"target": "rain", "observation_cost": "wet"}, "a variable and its cost"),
        ({"target": "rain", "limited_memory": True}, "only to an influence diagram"),
    ],
)
def test_invalid_argument_is_rejected(arguments, message):
    with pytest.raises(bnspark.SettingsError, match=message):
        create_weather_model().rank_observations(**arguments)
