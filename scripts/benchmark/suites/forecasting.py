"""Hidden Markov models against hmmlearn, and the speed of forecasts."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

import bnspark
from bnspark import LinearGaussianCPD, TableCPD
from scripts.benchmark.datasets import derive_seed, get_or_create
from scripts.benchmark.dynamic_networks import DynamicNetwork
from scripts.benchmark.metrics import Case, Metric, summarize_timing
from scripts.benchmark.runner import BenchmarkRunner
from scripts.benchmark.tools import create_command_job, create_peer_job

_INITIAL = [0.7, 0.1, 0.1, 0.1]
_TRANSITION = np.full((4, 4), 0.02) + 0.92 * np.eye(4)
_MEANS = np.array([[0.0, 0.0, 0.0], [1.5, 0.0, 1.0], [0.0, 2.0, 1.0], [2.0, 2.0, -1.0]])  # [state, sensor]
_MARKOV_ROWS, _MARKOV_STEPS = 500_000, 250
_ENTITY_COUNT, _HISTORY_STEPS, _HORIZON = 5_000, 40, 10
_TIME_OPTIONS = ("--time-column", "time", "--entity-column", "machine")


def _build_markov_model() -> bnspark.Model:
    states = range(len(_INITIAL))
    cpds: dict[str, TableCPD | LinearGaussianCPD] = {
        "state[t-1]": TableCPD(states, _INITIAL),
        "state": TableCPD(states, _TRANSITION, "state[t-1]"),
        **{f"y{index}": LinearGaussianCPD(means, parents="state") for index, means in enumerate(_MEANS.T)},
    }
    return bnspark.build(cpds).to_dynamic("time", "machine", latent="state")


def _get_markov_rows(runner: BenchmarkRunner) -> Path:
    row_count, seed = runner.scale_row_count(_MARKOV_ROWS), derive_seed(runner, "markov")

    def write_rows(path: Path) -> None:
        rows = _build_markov_model().sample(row_count, seed=seed, steps=_MARKOV_STEPS)
        rows.drop(columns="state").to_parquet(path)

    return get_or_create(runner, f"markov-{row_count}.parquet", write_rows)


def _get_history(runner: BenchmarkRunner) -> Path:
    entity_count, seed = runner.scale_row_count(_ENTITY_COUNT), derive_seed(runner, "history")
    network = DynamicNetwork.generate(20, 2, seed)
    return get_or_create(
        runner,
        f"history-{entity_count}.parquet",
        lambda path: pq.write_table(network.simulate_table(entity_count, _HISTORY_STEPS, seed), path),
    )


def _measure_posteriors(runner: BenchmarkRunner, rows: Path) -> Iterator[Metric]:
    parameters = {
        "startprob_": _INITIAL,
        "transmat_": _TRANSITION.tolist(),
        "means_": _MEANS.tolist(),
        "covars_": np.ones(_MEANS.shape).tolist(),
    }
    arguments = rows, len(_INITIAL), json.dumps(parameters)
    expected = runner.get_outputs(create_peer_job(runner, "hmmlearn", "peer_hmmlearn.py", *arguments))
    model, series = _build_markov_model(), pq.read_table(rows, filters=pc.field("machine") == 0).to_pandas()
    for method in ("filter", "smooth"):
        actual = [list(row.values()) for row in getattr(model, method)(series, quiet=True).probabilities]
        difference = float(abs(np.array(actual) - expected[method]).max())
        yield Metric(f"{method}: largest difference from hmmlearn", difference, max_value=1e-9)
    metrics = model.evaluate(rows, quiet=True)
    difference = abs(metrics["log_likelihood"] - expected["log_likelihood"] / metrics["rows"])
    yield Metric("log-likelihood of a row: difference from hmmlearn", difference, max_value=1e-9)


def _measure_learning(runner: BenchmarkRunner, rows: Path) -> Iterator[Metric]:
    options = (*_TIME_OPTIONS, "--latent", f"state={len(_INITIAL)}")
    learned = runner.time_job(
        create_command_job("learn", rows, "--output", runner.output_directory / "model", *options)
    )
    peer = runner.time_job(create_peer_job(runner, "hmmlearn", "peer_hmmlearn.py", rows, len(_INITIAL)))
    timings = [summarize_timing(learned), summarize_timing(peer)]
    yield Metric("Baum-Welch: speed against hmmlearn", peer.seconds / learned.seconds, "x", timings=timings)
    model = bnspark.learn(
        rows, time_column="time", entity_column="machine", latent={"state": len(_INITIAL)}, quiet=True
    )
    metrics = model.evaluate(rows, quiet=True)
    gain = metrics["log_likelihood"] - peer.outputs["log_likelihood"] / metrics["rows"]
    yield Metric("Baum-Welch: log-likelihood of a row, less hmmlearn's", gain, min_value=-1e-4)


def _measure_forecast(runner: BenchmarkRunner, rows: Path) -> Iterator[Metric]:
    def learn_model(path: Path) -> None:
        bnspark.learn(rows, path, time_column="time", entity_column="machine", max_lag=2, quiet=True)

    model = get_or_create(runner, f"{rows.stem}-model", learn_model)
    for horizon in (1, _HORIZON):
        options = (
            "--target",
            "x019",
            "--horizon",
            horizon,
            "--output",
            runner.output_directory / "forecasts",
        )
        run = runner.time_job(create_command_job("forecast", model, rows, *options, "--json"))
        note = f"{run.outputs.get('approximate_rows', 0):,} of {run.outputs['rows']:,} rows sampled"
        name = f"forecast of {run.outputs['entities']:,} entities, horizon {horizon}"
        yield Metric(name, run.seconds, " s", timings=[summarize_timing(run)], note=note)


CASES = [
    Case("markov-posteriors", [_get_markov_rows], _measure_posteriors),
    Case("markov-learning", [_get_markov_rows], _measure_learning),
    Case("forecast", [_get_history], _measure_forecast),
]
