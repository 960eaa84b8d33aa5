"""The commands of bnspark and its peers, and the peers' environments."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from scripts.benchmark.process import CHECKOUT, PROGRAMS, BenchmarkError, Command
from scripts.benchmark.runner import BNSPARK_TOOL, BenchmarkRunner, Job, Outputs

PEERS = {
    "pybnesian": "PyBNesian hc",
    "andrey": "Andrey GES",
    "bnlearn": "bnlearn tabu",
    "pgmpy": "pgmpy",
    "pyagrum": "pyAgrum",
    "flop": "FLOP",
    "dowhy": "DoWhy",
    "hmmlearn": "hmmlearn",
    "tigramite": "tigramite PCMCI+",
}
BNSPARK_COMMAND = (Path(sys.executable).with_name("bnspark"),)
PYTHON_API_PROGRAM = PROGRAMS / "call_python_api.py"

_PACKAGES = {
    "pybnesian": "pybnesian==0.5.1",
    "andrey": "andrey-core==0.10.*",
    "pgmpy": "pgmpy==1.1.*",
    "pyagrum": "pyagrum==3.3.*",
    "flop": "flopsearch==0.3.0",
    "dowhy": "dowhy==0.14",
    "hmmlearn": "hmmlearn==0.3.3",
    "tigramite": "tigramite==5.2.* numba joblib scikit-learn",
}


def _get_python_command(peer: str) -> Command:
    if peer not in ("pybnesian", "hmmlearn", "dowhy"):
        return [sys.executable]
    # These have no build for a later Python.
    setup = Path(__file__).parents[1] / "setup.sh"
    return ["bash", "-c", 'source "$0" && exec "$(ensure_python_version 3.13)" "$@"', setup]


def install_peers(directory: Path) -> None:
    """Create the missing peer environments in `directory`. bnlearn requires micromamba."""
    for peer in PEERS:
        environment = directory / peer
        if (environment / "bin").exists():
            continue
        if peer == "bnlearn":
            steps: list[Command] = [
                [
                    "micromamba",
                    "create",
                    "-y",
                    "-p",
                    environment,
                    "-c",
                    "conda-forge",
                    "r-bnlearn",
                    "r-data.table",
                ]
            ]
        else:
            install = [
                environment / "bin/python",
                "-m",
                "pip",
                "install",
                "-q",
                *_PACKAGES[peer].split(),
                "pandas",
                "pyarrow",
            ]
            steps = [[*_get_python_command(peer), "-m", "venv", environment], install]
        try:
            for step in steps:
                subprocess.run(list(map(str, step)), check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise BenchmarkError(
                f"Cannot install {PEERS[peer]}: {error} Remove {environment} before trying again."
            ) from None


def create_peer_job(runner: BenchmarkRunner, peer: str, program: str, *arguments: object) -> Job:
    interpreter = runner.peer_directory / peer / "bin" / ("Rscript" if peer == "bnlearn" else "python")
    if not interpreter.exists():
        raise BenchmarkError(f"{PEERS[peer]} is not in {runner.peer_directory}. Add --install-peers.")
    return Job(PEERS[peer], [interpreter, PROGRAMS / program, *arguments], json.loads)


def create_peer_learn_job(runner: BenchmarkRunner, peer: str, data: Path) -> Job:
    """Return the structure learning job of `peer`. `data` is CSV for bnlearn, and Parquet otherwise."""
    if peer == "bnlearn":
        return create_peer_job(runner, peer, "peer_learn.R", data)
    return create_peer_job(runner, peer, "peer_learn.py", peer, data)


def create_command_job(*arguments: object) -> Job:
    """Return a job for a bnspark command. With --json, its outputs are the parsed standard output."""
    return Job(
        BNSPARK_TOOL,
        [*BNSPARK_COMMAND, *arguments],
        json.loads if "--json" in arguments else lambda output: {},
    )


def create_learn_job(
    runner: BenchmarkRunner, data: Path, *options: object, launcher: Command = (*BNSPARK_COMMAND, "learn")
) -> Job:
    result = runner.output_directory / "model"
    return Job(
        BNSPARK_TOOL,
        [*launcher, data, "--output", result, *options],
        lambda output: read_result_outputs(result),
    )


def build_spark_submit(core_count: int = 2, properties: Sequence[str] = ()) -> Command:
    conf_arguments = [
        argument for setting in ("spark.ui.enabled=false", *properties) for argument in ("--conf", setting)
    ]
    return ["spark-submit", "--master", f"local[{core_count}]", *conf_arguments]


def build_job_command(
    core_count: int = 2, properties: Sequence[str] = (), name: str = "learn_network"
) -> Command:
    return [*build_spark_submit(core_count, properties), CHECKOUT / "jobs" / f"{name}.py"]


def create_python_job(call: str, source: str, launcher: Command = (sys.executable,), **keywords: Any) -> Job:
    output = keywords.get("output") if call == "learn" else None
    arguments = [*launcher, PYTHON_API_PROGRAM, call, source, json.dumps(keywords, default=str)]
    return Job(BNSPARK_TOOL, arguments, lambda stdout: read_result_outputs(output) if output else {})


def read_result_outputs(result: Path) -> Outputs:
    manifest = json.loads((result / "manifest.json").read_text())
    edges = pq.read_table(result / "edges.parquet").to_pylist()
    return {
        "arcs": [[edge["source"], edge["target"]] for edge in edges],
        "lags": [edge["lag"] for edge in edges],
        "trace": pq.read_table(result / "trace.parquet").to_pylist(),
        **{name: manifest[name] for name in ("rows", "engine", "passes", "description_length")},
    }
