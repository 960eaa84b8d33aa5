"""The commands that apply a dynamic model, with real time columns and on both engines."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import bnspark
from bnspark import DataError, SettingsError, TableCPD
from bnspark.cli import main
from tests.support.dynamic_models import create_discrete_model, draw_history, to_matrix

TRANSITION = np.array([[0.9, 0.1], [0.3, 0.7]])
CHAIN = {"x[t-1]": TableCPD(["a", "b"], [0.5, 0.5]), "x": TableCPD(["a", "b"], TRANSITION, "x[t-1]")}


@pytest.mark.parametrize(
    ("time_step", "times", "expected"),
    [
        (0.5, [1.0, 1.5], [2.0, 2.5]),
        (10, ["10", "20"], [30, 40]),
        (
            "5min",
            ["2024-03-01 23:50", "2024-03-01 23:55"],
            pd.to_datetime(["2024-03-02 00:00", "2024-03-02 00:05"]),
        ),
        (
            "1h",
            pd.date_range("2024-03-31", periods=2, freq="h", tz="CET"),
            pd.date_range("2024-03-31 03:00", periods=2, freq="h", tz="CET"),
        ),
        (
            "30.5d",
            pd.to_datetime(["2023-12-31", "2024-01-31"]).date,
            pd.to_datetime(["2024-02-29", "2024-03-31"]).date,
        ),
    ],
)
def test_forecast_continues_the_time_column(time_step, times, expected):
    model = bnspark.build(CHAIN).to_dynamic("time", time_step=time_step)
    output = model.forecast(pd.DataFrame({"time": times, "x": ["a", "b"]}), "x", 2, quiet=True)
    assert output.time.tolist() == list(expected)
    assert to_matrix(output.probabilities) == pytest.approx(
        np.array([TRANSITION[1], TRANSITION[1] @ TRANSITION])
    )


def test_time_column_named_step_is_renamed():
    model = bnspark.build(CHAIN).to_dynamic("step")
    output = model.forecast(pd.DataFrame({"step": [7], "x": ["a"]}), "x", 2, quiet=True)
    assert (output.step.tolist(), output.step_2.tolist()) == ([1, 2], [8, 9])


def test_short_hole_is_bridged_and_long_hole_restarts():
    rows = pd.DataFrame({"time": [0, 3, 10**9], "x": ["b", None, None]})
    output = bnspark.build(CHAIN).to_dynamic("time").filter(rows, "x", quiet=True)
    expected = [[0, 1], np.linalg.matrix_power(TRANSITION, 3)[1], [0.5, 0.5]]
    assert to_matrix(output.probabilities) == pytest.approx(np.array(expected))


def test_last_reading_represents_its_step():
    rows = pd.DataFrame({"time": [0, 1, 1.1, 1.2, 2.2], "x": ["a", None, "a", "b", None]})
    model = bnspark.build(CHAIN).to_dynamic("time")
    expected = [[1, 0], TRANSITION[0], [1, 0], [0, 1], TRANSITION[1]]
    assert to_matrix(model.filter(rows, "x", quiet=True).probabilities) == pytest.approx(np.array(expected))
    predicted = model.predict(rows, "x", quiet=True)
    assert to_matrix(predicted.probabilities)[1:] == pytest.approx(TRANSITION[[0, 0, 0, 1]])
    assert np.exp(predicted.log_likelihood).tolist() == pytest.approx([0.5, 1, 0.9, 0.1, 1])


def test_impossible_observation_is_ignored():
    cpds = CHAIN | {"x": TableCPD(["a", "b"], np.eye(2), "x[t-1]")}
    rows = pd.DataFrame({"time": range(4), "x": ["a", None, "b", None]})
    output = bnspark.build(cpds).to_dynamic("time").predict(rows, "x", quiet=True)
    assert output.prediction.tolist() == ["a", "a", "a", "b"]
    assert output.log_likelihood.tolist() == pytest.approx([np.log(0.5), 0, -np.inf, 0])


def test_invalid_requests_are_rejected():
    model, rows = bnspark.build(CHAIN).to_dynamic("time"), pd.DataFrame({"time": [0, 1], "x": ["a", "b"]})
    for call, error, message in [
        (lambda: bnspark.build(CHAIN).forecast(rows, "x"), SettingsError, "not a dynamic network"),
        (lambda: bnspark.build(CHAIN).sample(5, steps=2), SettingsError, "`steps` applies only"),
        (lambda: model.forecast(rows, "x", 0), SettingsError, "`horizon`"),
        (lambda: model.forecast(rows), SettingsError, "Set `target`"),
        (lambda: model.smooth(rows, "x[t-1]"), SettingsError, "target"),
        (lambda: model.filter(rows[["x"]], "x"), DataError, "orders rows by time"),
        (lambda: model.forecast(rows.assign(time=0), "x"), DataError, "repeated times"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_commands_write_parquet(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    bnspark.build(CHAIN).to_dynamic("time", "machine").save("model")
    (tmp_path / "rows.csv").write_text("machine,time,x\nm,2,b\nm,1,\nm,0,a\nn,0,a\n")
    assert (
        main(["forecast", "model", "rows.csv", "--target", "x", "--horizon", "3", "--output", "f", "--json"])
        == 0
    )
    report = json.loads(capsys.readouterr().out)
    assert (report["entities"], report["rows"], pq.read_table("f").num_rows) == (2, 6, 6)
    for command, probability in ("filter", 0.9), ("smooth", 0.09 / (0.09 + 0.07)):
        assert main([command, "model", "rows.csv", "--target", "x", "--output", command]) == 0
        assert dict(pq.read_table(command)["probabilities"][1].as_py())["a"] == pytest.approx(probability)
    assert main(["query", "model", "x[t+1]", "--given", "x[t-2]=b", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["a"] == pytest.approx(
        np.linalg.matrix_power(TRANSITION, 3)[1, 0]
    )


@pytest.mark.filterwarnings("ignore:EM did not converge")
def test_engines_agree(spark, tmp_path, monkeypatch):
    model = create_discrete_model(1, {f"x{index}": 3 for index in range(12)}, 2)
    rows = draw_history(model, 0, 30, 12).reset_index(drop=True)
    rows.to_parquet(tmp_path / "rows")
    frame, keys = spark.read.parquet(str(tmp_path / "rows")).repartition(3), ["machine", "time"]
    for method, arguments in ("forecast", ["x11", 6]), ("smooth", ["x11"]), ("predict", ["x11"]):
        local = getattr(model, method)(rows, *arguments, quiet=True).sort_values(keys)
        remote = getattr(model, method)(frame, *arguments, quiet=True).orderBy(keys).collect()
        assert [row.probabilities for row in remote] == local.probabilities.tolist()
        assert method != "forecast" or local.standard_error.any()
    options = {"time_column": "time", "entity_column": "machine", "latent": {"state": 2}, "quiet": True}
    monkeypatch.setattr("bnspark.temporal.state_space.em._MAX_COLLECTED_CELLS", 0)
    monkeypatch.setattr("bnspark.temporal.state_space.em._MAX_CYCLES", 1)
    local, remote = (bnspark.learn(data, columns=["x0", "x1"], **options) for data in (rows, frame))
    assert local.cpts.equals(remote.cpts)
