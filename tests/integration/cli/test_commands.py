import json
import subprocess
import sys
from dataclasses import replace

import pyarrow.parquet as pq
import pytest

from bnspark.cli import main
from tests.support.inference import MACHINES, create_model_from_network, create_network, create_weather_model


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    create_weather_model().export("weather.bif")
    (tmp_path / "days.csv").write_text("rain,wet\nyes,yes\nno,yes\nno,no\nhail,\n")

    def run_command_line(line, *extra_arguments, status=0):
        capsys.readouterr()
        assert main([*line.split(), *extra_arguments]) == status
        return capsys.readouterr()

    return run_command_line


def test_query_prints_table_or_json(run_cli):
    assert run_cli("query weather.bif wet").out == "wet  probability\nno        0.7400\nyes       0.2600\n"

    def run_query(arguments):
        return json.loads(run_cli(f"query weather.bif {arguments} --json").out)

    assert run_query("rain --given wet=yes")["yes"] == pytest.approx(0.18 / 0.26)
    assert run_query("rain --soft rain=yes:3,no:1")["yes"] == pytest.approx(0.6 / 1.4)
    assert run_query("rain wet")["wet"]["yes"] == pytest.approx(0.26)
    assert run_query("rain wet --joint")["no"]["yes"] == pytest.approx(0.08)
    estimate = run_query("rain --approximate --seed 3")
    assert list(estimate) == ["probabilities", "standard_error"]
    assert estimate["probabilities"]["yes"] == pytest.approx(0.2, abs=0.01)


def test_intervention_warning_goes_to_stderr(run_cli):
    out, err = run_cli("query weather.bif wet --do rain=yes --json")
    assert json.loads(out) == pytest.approx({"no": 0.1, "yes": 0.9})
    assert "cannot tell: rain -> wet" in err


@pytest.mark.parametrize(
    ("flag", "text", "expected_probability"),
    [
        ("--given", "a=<=50K", 1),
        ("--given", "a=b=x, y: z", 0),
        ("--given", "a = <=50K", 1),
        ("--soft", "a=b=x, y: z:3, =:1", 0.25),
    ],
)
def test_evidence_names_and_states_may_contain_separators(run_cli, flag, text, expected_probability):
    network = create_network([(), (0,)], [[0.5, 0.5], [[0, 1], [1, 0]]])
    create_model_from_network(
        replace(network, names=("a", "a=b"), states=(("<=50K", ">50K"), ("x, y: z", "=")))
    ).export("odd.bif")
    assert json.loads(run_cli("query odd.bif a --json", flag, text).out)["<=50K"] == pytest.approx(
        expected_probability
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("query weather.bif snow", "Choose from: rain, wet"),
        ("query weather.bif rain --given snow=<=3", "variable 'snow'"),
        ("query weather.bif rain --given wet", "VARIABLE=STATE"),
        ("query weather.bif rain --given wet=yes --given wet=no", "twice"),
        ("query weather.bif rain --soft wet=yes", "STATE:ODDS"),
        ("query weather.bif rain --samples 10", "only with --approximate"),
        ("evaluate weather.bif days.csv --output days.csv --overwrite", "holds the input"),
        ("drivers weather.bif", "Name a target"),
        ("evaluate weather.bif days.csv --overwrite", "only when there is an output"),
    ],
)
def test_invalid_arguments_exit_with_status_2(run_cli, line, message):
    assert message in run_cli(line, status=2).err


def test_zero_probability_evidence_exits_with_status_3(run_cli):
    create_model_from_network(create_network([(), ()], [[0.5, 0.5], [1, 0]])).export("sure.bif")
    out, err = run_cli("query sure.bif v0 --given v1=s1 --json", status=3)
    assert not out and "probability zero" in err


def test_explain_and_drivers_print_table_or_json(run_cli):
    result = json.loads(run_cli("explain weather.bif --given wet=yes --json").out)
    assert result["explanation"] == {"rain": "yes"}
    assert "0.6923" in run_cli("explain weather.bif --given wet=yes").out
    (driver,) = json.loads(run_cli("drivers weather.bif --target rain --json").out)["drivers"]
    assert driver["bits"] == pytest.approx(0.826746 - 0.468996, abs=1e-6)  # H(0.26) - H(0.1)
    assert "Markov blanket of rain: wet" in run_cli("drivers weather.bif rain").out


def test_predict_writes_parquet_and_reports_missing_and_unseen_values(run_cli):
    out, err = run_cli("predict weather.bif days.csv --target rain --output out")
    assert pq.read_table("out")["prediction"].to_pylist() == ["yes", "yes", "no", "no"]
    assert not out and "summed out: wet 1" in err and "never saw: rain 1" in err


def test_evaluate_prints_and_writes_the_same_json(run_cli, tmp_path):
    line = "evaluate weather.bif days.csv --target rain --output figures.json"
    printed = json.loads(run_cli(line, "--json").out)
    assert printed == json.loads((tmp_path / "figures.json").read_text()) and printed["accuracy"] == 0.5
    assert "already exists" in run_cli(line, status=2).err
    assert "1 rows have a target value that the model lacks" in run_cli(line, "--overwrite").out


def test_query_imports_no_slow_library():
    script = (
        "import sys; from bnspark.cli import main;"
        "main(['query', sys.argv[1], 'fault', '--given', 'age=old']);"
        "print(sorted({'numba', 'pandas', 'pyspark', 'scipy', 'duckdb'} & set(sys.modules)))"
    )
    process = subprocess.run(
        [sys.executable, "-c", script, MACHINES], capture_output=True, text=True, check=True
    )
    assert "bearing" in process.stdout and process.stdout.endswith("[]\n")


def test_closed_pipe_gives_no_traceback():
    command = [sys.executable, "-m", "bnspark", "query", MACHINES, "fault"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)
