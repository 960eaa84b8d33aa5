"""Learning time on a cluster's usual inputs: a Hadoop filesystem, a catalog table and a joined DataFrame."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pyarrow.dataset as ds

from scripts.benchmark.datasets import derive_input, partition_by_day, split_into_files
from scripts.benchmark.metrics import Case, Metric, compute_speedup
from scripts.benchmark.process import PROGRAMS, run_command
from scripts.benchmark.runner import BNSPARK_TOOL, BenchmarkRunner, Job, Measurement
from scripts.benchmark.suites.speed import ALARM, ALARM_10M
from scripts.benchmark.tools import (
    build_job_command,
    build_spark_submit,
    create_learn_job,
    create_peer_learn_job,
    read_result_outputs,
)

_PROGRAM = PROGRAMS / "learn_spark_input.py"
_LAKE = "viewfs://lake/data"  # Python cannot open this scheme, so every byte passes through Hadoop.
_BY_DAY = partition_by_day(split_into_files(ALARM_10M, 1))


def _build_mount_property(data: Path) -> str:
    return f"spark.hadoop.fs.viewfs.mounttable.lake.link./data={data.parent.as_uri()}"


def _build_hive_properties(metastore: Path) -> list[str]:
    return [
        "spark.sql.catalogImplementation=hive",
        f"spark.sql.warehouse.dir={metastore / 'warehouse'}",
        f"spark.hadoop.javax.jdo.option.ConnectionURL=jdbc:derby:{metastore / 'db'};create=true",
    ]


def _build_table_arguments(data: Path) -> list[str]:
    columns = ", ".join(f"`{name}` STRING" for name in ds.dataset(data).schema.names)
    return [f"{_LAKE}/{data.name}", columns]


def _create_metastore(_: BenchmarkRunner, data: Path, metastore: Path) -> None:
    launcher = build_spark_submit(1, [_build_mount_property(data), *_build_hive_properties(metastore)])
    run_command([*launcher, _PROGRAM, "register", *_build_table_arguments(data)])


def time_through_hadoop(runner: BenchmarkRunner, data: Path) -> Measurement:
    launcher = build_job_command(properties=[_build_mount_property(data)])
    return runner.time_job(create_learn_job(runner, f"{_LAKE}/{data.name}", launcher=launcher))


def _time_hive_table(runner: BenchmarkRunner, data: Path, metastore: Path) -> Measurement:
    launcher = build_job_command(properties=[_build_mount_property(data), *_build_hive_properties(metastore)])
    options = ("--where", "day = 2", "--exclude", "day")
    return runner.time_job(create_learn_job(runner, "events", *options, launcher=launcher))


def _time_program(source: str, runner: BenchmarkRunner, data: Path) -> Measurement:
    result = runner.output_directory / "model"
    launcher = build_spark_submit(properties=[_build_mount_property(data)])
    command = [*launcher, _PROGRAM, source, *_build_table_arguments(data), result]
    return runner.time_job(Job(BNSPARK_TOOL, command, lambda _: read_result_outputs(result)))


def _measure_speedup(
    title: str,
    min_value: float,
    time_bnspark: Callable[..., Measurement],
    runner: BenchmarkRunner,
    peer_data: Path,
    true_network: Path,
    *inputs: Path,
) -> Iterator[Metric]:
    bnspark_run = time_bnspark(runner, *inputs)
    timeout = runner.stop_peers_at and runner.stop_peers_at * bnspark_run.seconds
    peer = runner.time_job(create_peer_learn_job(runner, "pybnesian", peer_data), timeout=timeout)
    yield compute_speedup(f"Alarm, 10M rows, {title}", bnspark_run, peer, true_network, min_value)


CASES = [
    Case(
        "hadoop-10m",
        [ALARM_10M, ALARM, split_into_files(ALARM_10M, 1)],
        partial(_measure_speedup, "one Parquet file on viewfs", 13, time_through_hadoop),
    ),
    Case(
        "catalog-10m",
        [ALARM_10M, ALARM, _BY_DAY],
        partial(_measure_speedup, "a partition in Spark's catalog", 13, partial(_time_program, "table")),
    ),
    Case(
        "hive-10m",
        [ALARM_10M, ALARM, _BY_DAY, derive_input(_BY_DAY, "-metastore", _create_metastore)],
        partial(_measure_speedup, "a partition in an embedded Hive metastore", 13, _time_hive_table),
    ),
    Case(
        "join-10m",
        [ALARM_10M, ALARM, ALARM_10M],
        partial(_measure_speedup, "a joined DataFrame", 8, partial(_time_program, "join")),
    ),
]
