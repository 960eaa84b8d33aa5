"""The simulated readings, as a new user learns from them."""

import bnspark
from bnspark.cli import main
from bnspark.datasets import simulate_readings
from tests.support.readings import READINGS_ARCS, list_lagged_arcs


def test_readings_depend_only_on_the_seed():
    readings = simulate_readings(machine_count=3, hour_count=20, seed=1)
    assert len(readings) == 60 and not readings.duplicated(["machine", "time"]).any()
    assert readings.equals(simulate_readings(3, 20, seed=1))
    assert not readings.equals(simulate_readings(3, 20, seed=2))


def test_command_recovers_simulated_arcs_and_reports_held_out_period(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    simulate_readings(seed=3).to_csv("export.csv", sep=";", decimal=",", na_rep="NA", index=False)
    options = "--time-column time --entity-column machine --target fault --holdout 0.2 --output plant"
    assert main(["learn", "export.csv", *options.split()]) == 0
    assert "On 10,000 held-out rows from time 2026-01-17T16:00:00:" in capsys.readouterr().out
    assert list_lagged_arcs(bnspark.load("plant")) == READINGS_ARCS
