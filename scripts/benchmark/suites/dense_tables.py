"""The search on real tables against PyBNesian's hill climbing, and on the widest table that is accepted."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bnspark
from scripts.benchmark.datasets import (
    InputFactory,
    derive_input,
    derive_seed,
    generate_network,
    locate_input,
    sample_rows,
)
from scripts.benchmark.metrics import Case, Metric, summarize_timing
from scripts.benchmark.runner import BenchmarkRunner, Outputs
from scripts.benchmark.tools import create_learn_job, create_peer_learn_job

_TEST_ROW_COUNT = 1_500  # Diabetes then retains 100,000 rows.
_BIN_COUNT = 10
_MAX_LOG_LIKELIHOOD_LOSS = 0.003


def _compute_log_likelihood(model: bnspark.Model, test: Path) -> float:
    return model.evaluate(test, engine="local", quiet=True)["log_likelihood"]


def _compare_with_peer(
    name: str, min_speedup: float, reference: float | None, runner: BenchmarkRunner, train: Path, test: Path
) -> Iterator[Metric]:
    """Time both tools. bnspark fits the parameters of both graphs, so only the graphs differ."""
    job = create_learn_job(runner, train, "--engine", "local", "--cpd", "table")

    def evaluate(_: str) -> Outputs:
        model = bnspark.load(runner.output_directory / "model")
        return {"log_likelihood": _compute_log_likelihood(model, test), "arc_count": len(model.arcs)}

    bnspark_run = runner.time_job(replace(job, parse_outputs=evaluate))
    peer_run = runner.time_job(create_peer_learn_job(runner, "pybnesian", train))
    yield Metric(
        f"{name}: speed against {peer_run.tool}",
        peer_run.seconds / bnspark_run.seconds,
        "x",
        min_speedup,
        timings=[summarize_timing(bnspark_run), summarize_timing(peer_run)],
    )
    peer_arcs = list(map(tuple, peer_run.outputs["arcs"]))
    peer_model = bnspark.learn(train, structure=peer_arcs, engine="local", cpd="table", quiet=True)
    peer_log_likelihood = _compute_log_likelihood(peer_model, test)
    yield Metric(
        f"{name}: mean test log-likelihood",
        bnspark_run.outputs["log_likelihood"],
        min_value=reference * (1 + _MAX_LOG_LIKELIHOOD_LOSS) if reference else peer_log_likelihood,
        note=f"{bnspark_run.outputs['arc_count']} arcs; "
        f"{peer_run.tool}: {peer_log_likelihood:.3f} with {len(peer_arcs)} arcs",
    )


def _measure_widest_table(runner: BenchmarkRunner, data: Path, true_network: Path) -> Iterator[Metric]:
    run = runner.time_job(create_learn_job(runner, data))
    name, timings = "5,000 columns, 2,000 rows", [summarize_timing(run, true_network)]
    yield Metric(f"{name}: time", run.seconds, " s", max_value=120, timings=timings)
    yield Metric(f"{name}: memory", run.get_median("megabytes"), " MB", max_value=4096)


def _convert_density_splits(name: str) -> list[InputFactory]:
    def write(_: BenchmarkRunner, source: Path, output: Path) -> None:
        pd.read_csv(source, header=None, dtype=str).add_prefix("c").to_parquet(output)

    return [
        derive_input(locate_input(f"data/density/{name}.{part}.csv.gz"), f"-{part}.parquet", write)
        for part in ("train", "test")
    ]


def _read_diabetes(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False).drop(columns=["encounter_id", "patient_nbr"])


def _read_flights(path: Path) -> pd.DataFrame:
    """Join the five tables of nycflights13, as labels. PyBNesian accepts neither numbers nor nulls here."""

    def read_table(name: str, prefix: str) -> pd.DataFrame:
        return pd.read_csv(path.with_name(f"{name}.csv")).add_prefix(prefix)

    weather = read_table("weather", "").drop(columns=["year", "month", "day", "hour"])
    flights = pd.read_csv(path).merge(weather, on=["origin", "time_hour"], how="left")
    for name, key, foreign_key in (
        ("planes", "tailnum", "tailnum"),
        ("airlines", "carrier", "carrier"),
        ("airports", "faa", "origin"),
        ("airports", "faa", "dest"),
    ):
        flights = flights.join(
            read_table(name, f"{foreign_key}_").set_index(f"{foreign_key}_{key}"), foreign_key
        )
    flights["weekday"] = pd.to_datetime(flights[["year", "month", "day"]]).dt.day_name()
    return flights.drop(columns=["tailnum", "time_hour"]).apply(_convert_to_labels)


def _convert_to_labels(column: pd.Series) -> pd.Series:
    """Return a label for each value, or for each decile of a number with many values, and for null."""
    if pd.api.types.is_numeric_dtype(column) and column.nunique() > 4 * _BIN_COUNT:
        column = pd.qcut(column, _BIN_COUNT, labels=False, duplicates="drop")
    codes, _ = pd.factorize(column, sort=True, use_na_sentinel=False)
    return "s" + pd.Series(codes, column.index).astype(str)


def _split_table(source: str, read_table: Callable[[Path], pd.DataFrame]) -> list[InputFactory]:
    def write(is_test_set: bool, runner: BenchmarkRunner, source_path: Path, output: Path) -> None:
        table = read_table(source_path)
        ranks = np.random.default_rng(derive_seed(runner, source)).permutation(len(table))
        table[(ranks < _TEST_ROW_COUNT) == is_test_set].to_parquet(output, index=False)

    return [
        derive_input(locate_input(source), f"-strings-{part}.parquet", partial(write, part == "test"))
        for part in ("train", "test")
    ]


_WIDEST_NETWORK = generate_network(5_000)

CASES = [
    Case(
        "tables-plants", _convert_density_splits("plants"), partial(_compare_with_peer, "Plants", 1, -13.02)
    ),
    Case("tables-audio", _convert_density_splits("baudio"), partial(_compare_with_peer, "Audio", 1, -40.27)),
    Case(
        "tables-diabetes",
        _split_table("data/diabetic_data.csv.gz", _read_diabetes),
        partial(_compare_with_peer, "Diabetes", 3, None),
    ),
    Case(
        "tables-flights",
        _split_table("data/nycflights13/flights.csv.zip", _read_flights),
        partial(_compare_with_peer, "Flights, five tables joined", 3, None),
    ),
    Case("columns-5000", [sample_rows(_WIDEST_NETWORK, 2_000), _WIDEST_NETWORK], _measure_widest_table),
]
