"""Prediction and density estimation on public tables, against gradient boosting and published circuits."""

import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bnspark
from bnspark.inference.row_blanket import BlanketPosterior
from bnspark.inference.value_sampling import ValueSampler
from scripts.benchmark.datasets import InputFactory, derive_input, derive_seed, locate_input
from scripts.benchmark.metrics import Case, Metric, compute_slowdown
from scripts.benchmark.process import PROGRAMS
from scripts.benchmark.runner import BenchmarkRunner, Job, Outputs
from scripts.benchmark.suites.real_data import ADULT, DIABETIC
from scripts.benchmark.tools import create_learn_job

_SAMPLE_ROWS = 400_000
_MIN_STATE_ROWS = 200
_KNOWN_AFTER_DEPARTURE = ["dep_time", "arr_time", "air_time"]


def _count_matching_rates(model: bnspark.Model, target: str) -> tuple[int, int]:
    """Return how many frequent states imply the target's observed rates, and how many there are."""
    network, index = model.network, model.variables.index(target)
    codes = (
        ValueSampler(network, model.result.variables)
        .sample_rows(_SAMPLE_ROWS, np.random.default_rng(1))
        .states
    )
    posteriors = np.exp(BlanketPosterior(network.parents, network.cpds, index).compute_log_posteriors(codes))
    matches = []
    for variable, counts in model.result.target_counts.items():
        sums = np.column_stack([np.bincount(codes[variable], line, len(counts)) for line in posteriors])
        row_counts = counts.sum(axis=1, keepdims=True).clip(1)
        observed, implied = counts / row_counts, sums / sums.sum(axis=1, keepdims=True).clip(1)
        is_close = abs(implied - observed) <= 0.01 + 3 * np.sqrt(observed * (1 - observed) / row_counts)
        matches += is_close.all(axis=1)[row_counts[:, 0] >= _MIN_STATE_ROWS].tolist()
    return sum(matches), len(matches)


def _compute_calibration_error(model: bnspark.Model, test: Path, target: str) -> float:
    """Return the mean difference between predicted and observed rates, over each class and its deciles."""
    rows = model.predict(test, target, quiet=True)
    probabilities = pd.DataFrame(map(dict, rows["probabilities"]))
    errors = [
        (column - (rows[target].astype(str) == label))
        .groupby(pd.qcut(column.rank(method="first"), 10))
        .mean()
        .abs()
        .mean()
        for label, column in probabilities.items()
    ]
    return float(np.mean(errors))


def _create_job(runner: BenchmarkRunner, train: Path, test: Path, target: str | None, *options: str) -> Job:
    def evaluate(_: str) -> Outputs:
        model = bnspark.load(runner.output_directory / "model")
        evaluation = model.evaluate(test, target, no_header=target is None, quiet=True)
        outputs = {name: evaluation.get(name) for name in ("log_likelihood", "log_loss", "rmse", "coverage")}
        if target and outputs["rmse"] is None:
            outputs["rates"] = _count_matching_rates(model, target)
            outputs["calibration_error"] = _compute_calibration_error(model, test, target)
        return outputs | {"arc_count": len(model.arcs)}

    reading = ["--target", target] if target else ["--no-header"]
    return replace(create_learn_job(runner, train, *reading, *options), parse_outputs=evaluate)


def _run_boosting(runner: BenchmarkRunner, train: Path, test: Path, target: str) -> Outputs:
    return runner.get_outputs(
        Job("scikit-learn", [sys.executable, PROGRAMS / "peer_boosting.py", train, test, target], json.loads)
    )


def _measure_classifier(
    name: str, target: str, runner: BenchmarkRunner, train: Path, test: Path
) -> Iterator[Metric]:
    default, tables = (
        runner.time_job(_create_job(runner, train, test, target, *options))
        for options in ([], ["--cpd", "table", "--numeric", "bins"])
    )
    outputs, peer_loss = default.outputs, _run_boosting(runner, train, test, target)["log_loss"]
    note = f"{outputs['log_loss']:.4f} against {peer_loss:.4f}, with {outputs['arc_count']} arcs"
    note += f"; tables: {tables.outputs['log_loss']:.4f}"
    yield Metric(
        f"{name}: log-loss over boosting's", outputs["log_loss"] / peer_loss, "x", max_value=1.03, note=note
    )
    note = f"tables: {tables.outputs['calibration_error']:.4f}"
    yield Metric(f"{name}: calibration error", outputs["calibration_error"], note=note)
    (match_count, state_count), table_rates = outputs["rates"], tables.outputs["rates"]
    note = f"{match_count} of {state_count} states; tables: {table_rates[0]} of {table_rates[1]}"
    yield Metric(f"{name}: implied rates that match", 100 * match_count / state_count, "%", 99, note=note)
    yield compute_slowdown(f"{name}: time against tables", {"default": default, "tables": tables}, 5)


def _measure_regressor(runner: BenchmarkRunner, train: Path, test: Path) -> Iterator[Metric]:
    outputs = runner.time_job(_create_job(runner, train, test, "arr_delay")).outputs
    peer_rmse = _run_boosting(runner, train, test, "arr_delay")["rmse"]
    note = f"{outputs['rmse']:.2f} against {peer_rmse:.2f} minutes"
    yield Metric(
        "Arrival delay: RMSE over boosting's", outputs["rmse"] / peer_rmse, "x", max_value=1.05, note=note
    )
    yield Metric("Arrival delay: coverage of 90% intervals", 100 * outputs["coverage"], "%", 88, 92)


def _measure_density(
    name: str, min_value: float, runner: BenchmarkRunner, train: Path, test: Path
) -> Iterator[Metric]:
    default, tables = (
        runner.time_job(_create_job(runner, train, test, None, *options))
        for options in ([], ["--cpd", "table"])
    )
    note = f"{default.outputs['arc_count']} arcs; tables: {tables.outputs['log_likelihood']:.3f}"
    yield Metric(
        f"{name}: mean test log-likelihood", default.outputs["log_likelihood"], min_value=min_value, note=note
    )
    yield compute_slowdown(f"{name}: time against tables", {"default": default, "tables": tables}, 5)


def _read_delays(path: Path) -> pd.DataFrame:
    weather = pd.read_csv(path.with_name("weather.csv")).drop(columns=["year", "month", "day", "hour"])
    flights = pd.read_csv(path).merge(weather, on=["origin", "time_hour"], how="left")
    return flights.dropna(subset="arr_delay").drop(columns=_KNOWN_AFTER_DEPARTURE)


def _read_late_flights(path: Path) -> pd.DataFrame:
    flights = _read_delays(path)
    return flights.assign(late=np.where(flights["arr_delay"] > 15, "yes", "no")).drop(
        columns=["arr_delay", "dep_delay"]
    )


def _read_bank(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep=";").drop(columns="duration")  # It is known only after the call.


def _split_table(source: str, label: str, read_table: Callable[[Path], pd.DataFrame]) -> list[InputFactory]:
    """Return the training input, and the test input with a random fifth of the rows."""

    def write(is_test_set: bool, runner: BenchmarkRunner, source_path: Path, output: Path) -> None:
        table = read_table(source_path)
        is_held_out = np.random.default_rng(derive_seed(runner, source)).random(len(table)) < 0.2
        table[is_held_out == is_test_set].to_csv(output, index=False)

    return [
        derive_input(locate_input(source), f"-{label}-{part}.csv", partial(write, part == "test"))
        for part in ("train", "test")
    ]


def _locate_splits(pattern: str) -> list[InputFactory]:
    return [locate_input(pattern.format(part)) for part in ("train", "test")]


_FLIGHTS = "data/nycflights13/flights.csv.zip"

# The bounds on log-likelihood are those of the best published probabilistic circuits; for NLTCS, less 0.5%.
CASES = [
    Case(
        "boosting-bank",
        _split_table("data/bank-full.csv.gz", "before-call", _read_bank),
        partial(_measure_classifier, "Bank", "y"),
    ),
    Case("boosting-adult", ADULT, partial(_measure_classifier, "Adult", "c15")),
    Case("boosting-diabetes", DIABETIC, partial(_measure_classifier, "Diabetes", "readmitted")),
    Case(
        "boosting-flights",
        _split_table(_FLIGHTS, "late", _read_late_flights),
        partial(_measure_classifier, "Flights", "late"),
    ),
    Case("boosting-delay", _split_table(_FLIGHTS, "delay", _read_delays), _measure_regressor),
    Case(
        "density-nltcs",
        _locate_splits("data/nltcs/{}.csv"),
        partial(_measure_density, "NLTCS", -5.99 * 1.005),
    ),
    Case(
        "density-plants",
        _locate_splits("data/density/plants.{}.csv.gz"),
        partial(_measure_density, "Plants", -12.81),
    ),
    Case(
        "density-audio",
        _locate_splits("data/density/baudio.{}.csv.gz"),
        partial(_measure_density, "Audio", -39.77),
    ),
]
