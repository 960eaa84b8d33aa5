"""End-to-end learning time, from Parquet with string columns to the result, against the fastest peer."""

import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from scripts.benchmark.datasets import (
    discretize_columns,
    generate_network,
    make_half_numeric,
    partition_by_day,
    sample_rows,
    shuffle_network,
    split_into_files,
)
from scripts.benchmark.metrics import (
    Case,
    Metric,
    compute_cold_speedup,
    compute_slowdown,
    compute_speedup,
    summarize_timing,
)
from scripts.benchmark.runner import BenchmarkRunner, Measurement
from scripts.benchmark.tools import (
    build_job_command,
    build_spark_submit,
    create_command_job,
    create_learn_job,
    create_peer_learn_job,
    create_python_job,
)

ALARM = shuffle_network("alarm")
ALARM_5000 = sample_rows(ALARM, 5_000)
ALARM_1M = sample_rows(ALARM, 1_000_000)
ALARM_10M = sample_rows(ALARM, 10_000_000)
ALARM_100M = sample_rows(ALARM, 100_000_000)

_MEDIUM_NETWORKS = ("insurance", "hailfinder", "hepar2", "andes")
_NUMERIC = make_half_numeric(sample_rows(generate_network(30), 10_000_000))
_MEGABYTES_IN_GB = 1024


def time_on_spark(runner: BenchmarkRunner, data: Path, *options: object, cores: int = 2) -> Measurement:
    return runner.time_job(create_learn_job(runner, data, *options, launcher=build_job_command(cores)))


def time_in_process(
    runner: BenchmarkRunner, data: Path, *options: object, cold_start: bool = False
) -> Measurement:
    return runner.time_job(
        create_learn_job(runner, data, "--engine", "local", *options), cold_start=cold_start
    )


def get_search_seconds(measurement: Measurement) -> float:
    """Return the time of the stages that count tables, including driver time between their passes."""
    return sum(stage["seconds"] for stage in measurement.outputs["trace"] if stage["tables"])


def _time_peer(
    runner: BenchmarkRunner,
    data: Path,
    bnspark_run: Measurement,
    peer: str = "pybnesian",
    timeout_factor: float = 0,
) -> Measurement:
    factor = runner.stop_peers_at or timeout_factor
    return runner.time_job(
        create_peer_learn_job(runner, peer, data), timeout=factor * bnspark_run.seconds or None
    )


def _create_memory_metric(name: str, measurement: Measurement, gigabytes: int) -> Metric:
    return Metric(name, measurement.get_median("megabytes"), " MB", max_value=gigabytes * _MEGABYTES_IN_GB)


def _measure_spark(runner: BenchmarkRunner, data: Path, true_network: Path) -> Iterator[Metric]:
    bnspark_run = runner.time_job(
        create_learn_job(runner, data, launcher=build_job_command()), cold_start=True
    )
    name, peer = "Alarm, 10M rows, Spark", _time_peer(runner, data, bnspark_run)
    yield compute_speedup(name, bnspark_run, peer, true_network, 16)
    yield compute_cold_speedup(name, bnspark_run, peer, 13)


def _measure_classic(runner: BenchmarkRunner, data: Path, true_network: Path) -> Iterator[Metric]:
    bnspark_run = time_on_spark(runner, data, "--algorithm", "classic")
    yield compute_speedup(
        "Alarm, 10M rows, Spark, classic", bnspark_run, _time_peer(runner, data, bnspark_run), true_network, 4
    )
    yield _create_memory_metric("Alarm, 10M rows, Spark, classic: the driver's Python", bnspark_run, 1)


def _measure_filter(runner: BenchmarkRunner, data: Path, by_day: Path) -> Iterator[Metric]:
    filtered = time_on_spark(runner, by_day, "--where", "day = 2", "--exclude", "day")
    times = {"filtered": filtered, "plain": time_on_spark(runner, data)}
    yield compute_slowdown("Alarm, 10M rows, Spark, a filter on a partition column: time", times, 1.2)


def _measure_dataframe(runner: BenchmarkRunner, data: Path, true_network: Path) -> Iterator[Metric]:
    bnspark_run = runner.time_job(
        create_python_job(
            "learn", "spark", build_spark_submit(), data=data, output=runner.output_directory / "model"
        )
    )
    yield compute_speedup(
        "Alarm, 10M rows, a filtered DataFrame",
        bnspark_run,
        _time_peer(runner, data, bnspark_run),
        true_network,
        8,
    )


def _measure_local(runner: BenchmarkRunner, data: Path, true_network: Path) -> Iterator[Metric]:
    bnspark_run = time_in_process(runner, data, cold_start=True)
    peer = _time_peer(runner, data, bnspark_run)
    yield compute_speedup("Alarm, 10M rows, in-process", bnspark_run, peer, true_network, 40)
    if not peer.timed_out:
        memory_ratio = bnspark_run.get_median("megabytes") / peer.get_median("megabytes")
        yield Metric(
            "Alarm, 10M rows, in-process: fraction of the peer's memory", memory_ratio, max_value=0.25
        )


def _measure_medium_network(
    name: str, runner: BenchmarkRunner, data: Path, true_network: Path
) -> Iterator[Metric]:
    bnspark_run = time_in_process(runner, data)
    yield compute_speedup(
        f"{name.title()}, 1M rows, in-process",
        bnspark_run,
        _time_peer(runner, data, bnspark_run),
        true_network,
        4 if name == "mildew" else 2,
    )


def _measure_mean_speedup(runner: BenchmarkRunner, *samples: Path) -> Iterator[Metric]:
    bnspark_runs = [time_in_process(runner, data) for data in samples]
    peers = [_time_peer(runner, *pair) for pair in zip(samples, bnspark_runs, strict=True)]
    mean = statistics.geometric_mean(
        peer.seconds / measurement.seconds for measurement, peer in zip(bnspark_runs, peers, strict=True)
    )
    timed_out = any(peer.timed_out for peer in peers)
    yield Metric(
        "Four medium networks: geometric mean of the speedups", mean, "x", 5, is_lower_bound=timed_out
    )


def _measure_ges(runner: BenchmarkRunner, data: Path, true_network: Path) -> Iterator[Metric]:
    bnspark_run = time_in_process(runner, data)
    yield compute_speedup(
        "Alarm, 1M rows, in-process",
        bnspark_run,
        _time_peer(runner, data, bnspark_run, "andrey"),
        true_network,
        20,
    )


def _measure_large_network(
    name: str, runner: BenchmarkRunner, data: Path, true_network: Path
) -> Iterator[Metric]:
    bnspark_run, title = time_in_process(runner, data), f"{name.title()}, 100,000 rows, in-process"
    yield compute_speedup(
        title, bnspark_run, _time_peer(runner, data, bnspark_run, timeout_factor=10), true_network, 10
    )
    yield _create_memory_metric(f"{title}: memory", bnspark_run, 4)


def _measure_row_scaling(runner: BenchmarkRunner, data: Path, smaller_data: Path) -> Iterator[Metric]:
    bnspark_run = time_on_spark(runner, data)
    yield compute_slowdown(
        "Alarm, 100M rows, Spark: time", {"100M": bnspark_run, "10M": time_on_spark(runner, smaller_data)}, 10
    )
    yield _create_memory_metric("Alarm, 100M rows, Spark: the driver's Python", bnspark_run, 1)


def _measure_core_scaling(
    row_label: str, min_value: float | None, runner: BenchmarkRunner, data: Path
) -> Iterator[Metric]:
    one_core_seconds, two_core_seconds = (
        get_search_seconds(time_on_spark(runner, data, cores=cores)) for cores in (1, 2)
    )
    name = f"Alarm, {row_label} rows: counting passes on local[2] against local[1]"
    yield Metric(
        name,
        one_core_seconds / two_core_seconds,
        "x",
        min_value,
        note=f"{two_core_seconds:.1f} s against {one_core_seconds:.1f} s, from the trace",
    )


def _measure_layout(
    layout: str, runner: BenchmarkRunner, data: Path, baseline_data: Path
) -> Iterator[Metric]:
    for engine, measure in (("Spark", time_on_spark), ("in-process", time_in_process)):
        times = {layout: measure(runner, data), "plain": measure(runner, baseline_data)}
        yield compute_slowdown(f"Alarm, 10M rows as {layout}, {engine}: time", times, 2)
        note = f"{times['plain'].get_median('cores'):.2f} with the plain layout"
        yield Metric(
            f"Alarm, 10M rows as {layout}, {engine}: busy cores", times[layout].get_median("cores"), note=note
        )


def _measure_small_sample(runner: BenchmarkRunner, data: Path, true_network: Path) -> Iterator[Metric]:
    bnspark_run = time_in_process(runner, data, cold_start=True)
    name, peer = "Alarm, 5,000 rows, in-process", _time_peer(runner, data, bnspark_run, "pgmpy")
    yield compute_speedup(name, bnspark_run, peer, true_network, 1)
    yield compute_cold_speedup(name, bnspark_run, peer, 1)


def _measure_help(runner: BenchmarkRunner) -> Iterator[Metric]:
    measurement = runner.time_job(create_command_job("--help"))
    yield Metric(
        "bnspark --help", measurement.seconds, " s", max_value=0.3, timings=[summarize_timing(measurement)]
    )


def _measure_binning(engine: str, runner: BenchmarkRunner, raw: Path, binned: Path) -> Iterator[Metric]:
    measure = time_on_spark if engine == "Spark" else time_in_process
    times = {"half numeric": measure(runner, raw), "already binned": measure(runner, binned)}
    yield compute_slowdown(f"10M rows of 30 columns, {engine}: time with binning", times, 2)


def _measure_bootstrap(runner: BenchmarkRunner, data: Path) -> Iterator[Metric]:
    times = {
        "100 replicates": time_in_process(runner, data, "--bootstrap", 100),
        "one run": time_in_process(runner, data),
    }
    yield compute_slowdown("Alarm, 1M rows, in-process: time with the bootstrap", times, 30)


CASES = [
    Case("spark-10m", [ALARM_10M, ALARM], _measure_spark),
    Case("classic-10m", [ALARM_10M, ALARM], _measure_classic),
    Case("filter-10m", [ALARM_10M, partition_by_day(ALARM_10M)], _measure_filter),
    Case("dataframe-10m", [ALARM_10M, ALARM], _measure_dataframe),
    Case("local-10m", [ALARM_10M, ALARM], _measure_local),
    *(
        Case(
            f"local-{name}",
            [sample_rows(shuffle_network(name), 1_000_000), shuffle_network(name)],
            partial(_measure_medium_network, name),
        )
        for name in (*_MEDIUM_NETWORKS, "mildew")
    ),
    Case(
        "local-mean",
        [sample_rows(shuffle_network(name), 1_000_000) for name in _MEDIUM_NETWORKS],
        _measure_mean_speedup,
    ),
    Case("ges-1m", [ALARM_1M, ALARM], _measure_ges),
    *(
        Case(
            name,
            [sample_rows(shuffle_network(name), 100_000), shuffle_network(name)],
            partial(_measure_large_network, name),
        )
        for name in ("pigs", "munin")
    ),
    Case("spark-100m", [ALARM_100M, ALARM_10M], _measure_row_scaling),
    Case("cores-100m", [ALARM_100M], partial(_measure_core_scaling, "100M", 1.8)),
    Case("cores-10m", [ALARM_10M], partial(_measure_core_scaling, "10M", None)),
    Case(
        "small-files", [split_into_files(ALARM_10M, 2000), ALARM_10M], partial(_measure_layout, "2,000 files")
    ),
    Case("one-file", [split_into_files(ALARM_10M, 1), ALARM_10M], partial(_measure_layout, "one file")),
    Case("small-5000", [ALARM_5000, ALARM], _measure_small_sample),
    Case("help", [], _measure_help),
    Case("binning", [_NUMERIC, discretize_columns(_NUMERIC)], partial(_measure_binning, "in-process")),
    Case("binning-spark", [_NUMERIC, discretize_columns(_NUMERIC)], partial(_measure_binning, "Spark")),
    Case("bootstrap", [ALARM_1M], _measure_bootstrap),
]
