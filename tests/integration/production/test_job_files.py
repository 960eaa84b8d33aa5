"""Every job file gives the local engine's answer on each supported kind of Spark."""

import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

import bnspark
from bnspark.cli import main
from bnspark.datasets import simulate_readings
from tests.support.jobs import (
    CURRENT_ENVIRONMENT,
    ROOT,
    build_environment_variables,
    build_submit_command,
    ensure_environment,
    run_command,
)

pytestmark = pytest.mark.slow

SERIES = "--time-column time --entity-column machine"
COMMANDS = [
    f"learn before.parquet {SERIES} --target fault --output series",
    "learn before.parquet --exclude time,machine --target fault --output static",
    f"learn before.parquet {SERIES} --event-column fault --output events",
    "update static after.parquet --output updated",
    "predict events after.parquet --output triggers.parquet",
    "forecast series after.parquet --target fault --horizon 2 --output forecasts.parquet",
    "filter series after.parquet --target fault --output filtered.parquet",
    "smooth series after.parquet --target fault --output smoothed.parquet",
    "impute static after.parquet --output imputed.parquet",
    "attribute series after.parquet --output causes.parquet",
    "attribute-change static before.parquet after.parquet --target shutdown=yes --json",
    "effect static after.parquet --treatment model --control compact --treated heavy --outcome shutdown=yes "
    "--json",
    "evaluate series after.parquet --target fault --json",
]
COMPARED_COLUMNS = {"triggers": "root_time", "causes": "explained_value", "imputed": "oil_celsius"}
COMPARED_KEYS = {"attribute-change": "change", "effect": "effect", "evaluate": "log_loss"}


def write_tables(directory):
    for seed, name in enumerate(["before", "after"]):
        simulate_readings(20, 150, seed).to_parquet(directory / f"{name}.parquet", coerce_timestamps="us")


def get_job_command(command):
    name, arguments = command.split(" ", 1)
    job = ROOT / "jobs" / f"{'learn_network' if name == 'learn' else name.replace('-', '_')}.py"
    return f"{shlex.quote(str(job))} {arguments}"


def read_column(path):
    rows = pd.read_parquet(path).sort_values(["machine", "time"], ignore_index=True)
    return rows[COMPARED_COLUMNS.get(path.stem, "prediction")]


@pytest.mark.parametrize("kind", ["classic", "spark35", "connect"])
def test_job_files_match_local_engine(kind, tmp_path, monkeypatch, capsys, request):
    local, distributed = tmp_path / "local", tmp_path / "spark"
    for directory in (local, distributed):
        directory.mkdir()
        write_tables(directory)
    environment = ensure_environment(kind) if kind == "spark35" else CURRENT_ENVIRONMENT
    variables = build_environment_variables(environment, PYTHONPATH=ROOT)
    arguments = [Path(__file__).with_name("run_job_files.py"), *map(get_job_command, COMMANDS)]
    submit_command = build_submit_command(*arguments, environment=environment)
    if kind == "connect":
        variables["SPARK_REMOTE"] = request.getfixturevalue("connect_server")
        submit_command = ["python", *arguments]
    run_command(*submit_command, cwd=distributed, env=variables)

    monkeypatch.chdir(local)
    for index, command in enumerate(COMMANDS):
        assert main(command.split()) == 0
        answer, name, output = capsys.readouterr().out, command.split()[0], command.split()[-1]
        if key := COMPARED_KEYS.get(name):
            actual = json.loads((distributed / f"stdout-{index}.json").read_text())
            assert actual[key] == pytest.approx(json.loads(answer)[key]), command
        elif output.endswith(".parquet"):
            pd.testing.assert_series_equal(read_column(distributed / output), read_column(local / output))
        else:
            pd.testing.assert_frame_equal(
                *(bnspark.load(path / output).edges for path in (distributed, local))
            )
