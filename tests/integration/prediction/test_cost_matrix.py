import pandas as pd
import pyarrow.parquet as pq
import pytest

import bnspark
from bnspark.cli import main
from tests.support.gaussian_networks import create_mixture_model
from tests.support.inference import create_weather_model

# P(rain | wet) = 18 / 26 and P(rain | dry) = 2 / 74. Predicting rain pays from a probability of 0.75.
COSTS = {"no": {"yes": 3}, "yes": {"no": 1}}
ROWS = pd.DataFrame({"wet": ["yes", "yes", "no", "no"], "rain": ["yes", "yes", "no", "hail"]})


@pytest.mark.parametrize(
    "costs",
    [
        COSTS,
        {("no", "yes"): 3, ("yes", "no"): 1},
        pd.DataFrame([[0, 3], [1, 0]], ["no", "yes"], ["no", "yes"]),
    ],
)
def test_prediction_minimizes_the_expected_cost(costs):
    predicted = create_weather_model().predict(ROWS, "rain", cost_matrix=costs, quiet=True)
    assert predicted["prediction"].tolist() == ["no"] * 4
    assert predicted["expected_cost"].tolist() == pytest.approx([18 / 26, 18 / 26, 2 / 74, 2 / 74])


def test_evaluation_compares_the_mean_cost_with_the_cheapest_constant():
    costs = {"no": {"yes": 1}, "yes": {"no": 5}}
    summary = create_weather_model().evaluate(ROWS, "rain", cost_matrix=costs, quiet=True)
    assert summary["mean_cost"] == 5 / 4  # Hail takes the highest cost of predicting no.
    assert (summary["base_rate"]["prediction"], summary["base_rate"]["mean_cost"]) == ("yes", 2 / 4)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("costs.csv", ",yes,no\nno,3,\nyes,0,1\n"),
        ("costs.yaml", "no: {yes: 3}\nyes: {no: 1}\n"),
        ("costs.json", '{"no": {"yes": 3}, "yes": {"no": 1}}'),
    ],
)
def test_commands_read_a_cost_file(tmp_path, monkeypatch, capsys, name, content):
    monkeypatch.chdir(tmp_path)
    create_weather_model().export("weather.bif")
    ROWS.to_csv("rows.csv", index=False)
    (tmp_path / name).write_text(content)
    arguments = ["weather.bif", "rows.csv", "--target", "rain", "--cost-matrix", name, "--quiet"]
    assert main(["predict", *arguments, "--output", "predicted"]) == main(["evaluate", *arguments]) == 0
    assert pq.read_table("predicted")["prediction"].to_pylist() == ["no"] * 4
    assert ["mean", "cost", "0.7500", "0.7500"] in map(str.split, capsys.readouterr().out.splitlines())


def test_spark_applies_the_same_costs(spark):
    from bnspark.spark.ml import BayesianNetworkModel

    model, frame = create_weather_model(), spark.createDataFrame(ROWS)
    assert model.evaluate(frame, "rain", cost_matrix=COSTS, quiet=True)["mean_cost"] == 0.75
    rows = BayesianNetworkModel(model, target="rain", cost_matrix=COSTS).transform(frame).collect()
    assert {(row.prediction, row.prediction_index) for row in rows} == {("no", 0)}


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ({"no": {"yes": 3}}, "lacks the cost of predicting 'no' for 'yes'"),
        ({**COSTS, "yse": {"no": 1}}, "yse"),
        ({"no": {"yes": "high"}}, "finite number"),
        ({"no": 3}, "a cost for each predicted class"),
        ([[0, 3], [1, 0]], "not a list"),
        ("absent.csv", "absent.csv"),
    ],
)
def test_invalid_costs_are_rejected(costs, message):
    with pytest.raises(bnspark.SettingsError, match=message):
        create_weather_model().predict(ROWS, "rain", cost_matrix=costs)


def test_costs_need_a_target_with_classes():
    with pytest.raises(bnspark.SettingsError, match="needs `target`"):
        create_weather_model().evaluate(ROWS, cost_matrix=COSTS)
    with pytest.raises(bnspark.SettingsError, match="'y' is continuous"):
        create_mixture_model().predict(ROWS, "y", cost_matrix=COSTS)
