"""Dynamic networks: accuracy, speed against pyAgrum and tigramite, random walks, and memory on Spark."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from scripts.benchmark.datasets import InputFactory, get_or_create
from scripts.benchmark.dynamic_networks import DynamicNetwork
from scripts.benchmark.metrics import Case, Metric, summarize_timing
from scripts.benchmark.runner import BenchmarkRunner, Job, Outputs
from scripts.benchmark.suites.speed import time_in_process, time_on_spark
from scripts.benchmark.tools import create_learn_job, create_peer_job

type _Arcs = set[tuple[str, str, int]]

_STEP_COUNT, _ROWS_PER_FILE = 1_000, 1_000_000
_PEERS = ("pyagrum", "tigramite")
_MIN_SPEEDUP, _TIMEOUT_FACTOR = 10, 12
_SHAPES = ((20, 1), (20, 3), (50, 2), (100, 3))  # The number of variables, and the maximum lag.


def _simulate_readings(variable_count: int, max_lag: int, row_count: int) -> InputFactory:
    """Beyond one file, all rows belong to one machine. Each run of `_STEP_COUNT` steps ends in a hole."""

    def write(runner: BenchmarkRunner, output: Path) -> None:
        network, scaled_count = (
            DynamicNetwork.generate(variable_count, max_lag, runner.seed),
            count_rows(runner),
        )
        if scaled_count <= _ROWS_PER_FILE:
            step_count = min(_STEP_COUNT, scaled_count // 10)
            pq.write_table(network.simulate_table(scaled_count // step_count, step_count), output)
            return
        output.mkdir()
        run_count = _ROWS_PER_FILE // _STEP_COUNT
        for index in range(scaled_count // _ROWS_PER_FILE):
            table = network.simulate_table(run_count, _STEP_COUNT, index)
            runs = table["machine"].to_numpy() + index * run_count
            times = runs * (_STEP_COUNT + 1) + table["time"].to_numpy()
            table = table.set_column(0, "machine", [0 * runs]).set_column(1, "time", [times])
            pq.write_table(table, output / f"part-{index:03}.parquet")

    def count_rows(runner: BenchmarkRunner) -> int:
        return runner.scale_row_count(row_count)

    return lambda runner: get_or_create(
        runner, f"dynamic-{variable_count}-{max_lag}-{count_rows(runner)}.parquet", partial(write, runner)
    )


def _simulate_walks(runner: BenchmarkRunner) -> Path:
    row_count = runner.scale_row_count(200_000)
    a, b = np.random.default_rng(runner.seed).standard_normal((2, row_count)).cumsum(axis=1)
    table = pa.table({"time": np.arange(row_count), "a": a, "b": b})
    return get_or_create(runner, f"walks-{row_count}.parquet", partial(pq.write_table, table))


def _get_options(max_lag: int) -> list[object]:
    return ["--time-column", "time", "--entity-column", "machine", "--max-lag", max_lag]


def _read_arcs(outputs: Outputs) -> _Arcs:
    if "lags" not in outputs:  # A peer lists the lag with each arc.
        return set(map(tuple, outputs["arcs"]))
    return {
        (source, target, lag) for (source, target), lag in zip(outputs["arcs"], outputs["lags"], strict=True)
    }


def _count_errors(outputs: Outputs, network: DynamicNetwork) -> int:
    """Return the number of lagged arcs that are false or missed."""
    return sum(lag > 0 for _, _, lag in _read_arcs(outputs) ^ network.list_arcs())


def _create_peer_job(runner: BenchmarkRunner, peer: str, data: Path, max_lag: int) -> Job:
    return create_peer_job(runner, peer, "peer_dynamic.py", peer, data, max_lag)


def _measure_accuracy(
    variable_count: int, max_lag: int, runner: BenchmarkRunner, data: Path
) -> Iterator[Metric]:
    network = DynamicNetwork.generate(variable_count, max_lag, runner.seed)
    error_count = _count_errors(
        runner.get_outputs(create_learn_job(runner, data, *_get_options(max_lag))), network
    )
    arc_count = sum(lag > 0 for _, _, lag in network.list_arcs())
    name = f"{variable_count} variables, lags up to {max_lag}, 200,000 rows: wrong lagged arcs"
    yield Metric(name, 100 * error_count / arc_count, "%", max_value=2, note=f"{error_count} of {arc_count}")


def _compare_errors(
    variable_count: int, max_lag: int, peer: str, runner: BenchmarkRunner, data: Path
) -> Iterator[Metric]:
    network = DynamicNetwork.generate(variable_count, max_lag, runner.seed)
    peer_job = _create_peer_job(runner, peer, data, max_lag)
    bnspark_count, peer_count = (
        _count_errors(runner.get_outputs(job), network)
        for job in (create_learn_job(runner, data, *_get_options(max_lag)), peer_job)
    )
    title = f"{variable_count} variables, lags up to {max_lag}, {pq.read_metadata(data).num_rows:,} rows"
    note = f"{peer_count} with {peer_job.tool}"
    yield Metric(f"{title}: wrong lagged arcs", bnspark_count, max_value=max(peer_count - 1, 0), note=note)


def _compare_speed(
    variable_count: int, max_lag: int, peer: str, runner: BenchmarkRunner, data: Path
) -> Iterator[Metric]:
    bnspark_run = time_in_process(runner, data, *_get_options(max_lag))
    timeout = (runner.stop_peers_at or _TIMEOUT_FACTOR) * bnspark_run.seconds
    peer_run = runner.time_job(_create_peer_job(runner, peer, data, max_lag), timeout=timeout)
    yield Metric(
        f"{variable_count} variables, lags up to {max_lag}, 1M rows: speed against {peer_run.tool}",
        peer_run.seconds / bnspark_run.seconds,
        "x",
        _MIN_SPEEDUP,
        is_lower_bound=peer_run.timed_out,
        timings=[summarize_timing(bnspark_run), summarize_timing(peer_run)],
    )


def _compare_engines(runner: BenchmarkRunner, data: Path) -> Iterator[Metric]:
    local, spark = (
        _read_arcs(time_learning(runner, data, *_get_options(3)).outputs)
        for time_learning in (time_in_process, time_on_spark)
    )
    yield Metric(
        "20 variables, lags up to 3: arcs that only one engine learns", len(local ^ spark), max_value=0
    )


def _measure_walks(runner: BenchmarkRunner, data: Path) -> Iterator[Metric]:
    for numeric in "auto", "bins":
        outputs = runner.get_outputs(
            create_learn_job(runner, data, "--time-column", "time", "--numeric", numeric)
        )
        link_count = sum(source != target for source, target in outputs["arcs"])
        yield Metric(
            f"Two independent random walks, --numeric {numeric}: arcs between them", link_count, max_value=0
        )


def _measure_memory(runner: BenchmarkRunner, data: Path) -> Iterator[Metric]:
    run, title = time_on_spark(runner, data, *_get_options(1)), "One machine, 5 variables, 100M rows, Spark"
    timings = [summarize_timing(run)]
    yield Metric(
        f"{title}: the driver's Python", run.get_median("megabytes"), " MB", max_value=1024, timings=timings
    )
    error_count = _count_errors(run.outputs, DynamicNetwork.generate(5, 1, runner.seed))
    yield Metric(f"{title}: wrong lagged arcs", error_count, max_value=0)


def _generate_cases() -> Iterator[Case]:
    for variable_count, max_lag in _SHAPES:
        shape = variable_count, max_lag
        suffix, inputs = f"{variable_count}-lag-{max_lag}", [_simulate_readings(*shape, 200_000)]
        yield Case(f"series-accuracy-{suffix}", inputs, partial(_measure_accuracy, *shape))
        for peer in _PEERS:
            inputs = [_simulate_readings(*shape, 1_000_000)]
            yield Case(f"series-speed-{peer}-{suffix}", inputs, partial(_compare_speed, *shape, peer))
    # The peers need fewer rows to finish.
    for peer, variable_count, max_lag, row_count in ("pyagrum", 20, 3, 50_000), ("tigramite", 8, 1, 2_000):
        inputs = [_simulate_readings(variable_count, max_lag, row_count)]
        yield Case(f"series-errors-{peer}", inputs, partial(_compare_errors, variable_count, max_lag, peer))
    yield Case("series-engines", [_simulate_readings(20, 3, 1_000_000)], _compare_engines)
    yield Case("series-walks", [_simulate_walks], _measure_walks)
    yield Case("series-spark-100m", [_simulate_readings(5, 1, 100_000_000)], _measure_memory)


CASES = list(_generate_cases())
