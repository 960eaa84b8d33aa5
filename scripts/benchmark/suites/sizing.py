"""A cost model for Spark, with the cache size and the size of the results sent to the driver.

seconds = start + passes x (cost of a pass) + rows x (cost of a row + tables x cost of a table) / cores

A run on 5,000 rows gives the costs that do not grow with the rows, and one on 10M the others. Both read
Parquet files through a Hadoop filesystem, as a cluster does.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from scripts.benchmark.datasets import sample_rows
from scripts.benchmark.metrics import Case, Metric
from scripts.benchmark.runner import BenchmarkRunner, Measurement, Outputs
from scripts.benchmark.suites.production import time_through_hadoop
from scripts.benchmark.suites.speed import (
    ALARM,
    ALARM_10M,
    ALARM_100M,
    ALARM_5000,
    get_search_seconds,
)
from scripts.benchmark.tools import build_job_command, build_spark_submit, create_learn_job, create_python_job

_CORE_COUNT = 2
_PROJECTED_SIZES = ((10**9, 16), (10**9, 64), (10**10, 64), (10**10, 256))  # Rows and cores.


@dataclass(frozen=True)
class CostModel:
    startup_seconds: float  # For the session, the workers and the result.
    seconds_per_pass: float  # Includes the driver's search between passes.
    seconds_per_row: float  # Core seconds to read and encode a row.
    seconds_per_table_row: float  # Core seconds to count one row in one table.

    def predict_seconds(self, reference: Measurement, row_count: int, core_count: int) -> float:
        """Return the projected time of a run with the pass and table counts of `reference`."""
        parallel_seconds = (
            row_count
            * (self.seconds_per_row + _count_tables(reference) * self.seconds_per_table_row)
            / core_count
        )
        return self.startup_seconds + reference.outputs["passes"] * self.seconds_per_pass + parallel_seconds


def _count_tables(measurement: Measurement) -> int:
    return sum(stage["tables"] for stage in measurement.outputs["trace"])


def _get_reading_seconds(measurement: Measurement) -> float:
    return measurement.outputs["trace"][0]["seconds"]


def _fit_cost_model(small: Measurement, large: Measurement) -> CostModel:
    row_count, seconds_per_pass = large.outputs["rows"], get_search_seconds(small) / small.outputs["passes"]
    counting_seconds = get_search_seconds(large) - large.outputs["passes"] * seconds_per_pass
    return CostModel(
        startup_seconds=small.seconds - get_search_seconds(small),
        seconds_per_pass=seconds_per_pass,
        seconds_per_row=(_get_reading_seconds(large) - _get_reading_seconds(small)) * _CORE_COUNT / row_count,
        seconds_per_table_row=counting_seconds * _CORE_COUNT / row_count / _count_tables(large),
    )


def _measure_unit_costs(runner: BenchmarkRunner, *samples: Path) -> Iterator[Metric]:
    small, large = (time_through_hadoop(runner, data) for data in samples)
    costs = _fit_cost_model(small, large)
    yield Metric("Start and finish", costs.startup_seconds, " s")
    yield Metric(
        "A pass, with the driver's search",
        costs.seconds_per_pass,
        " s",
        note=f"{large.outputs['passes']} passes",
    )
    yield Metric("Reading and encoding 1M rows of 37 columns", costs.seconds_per_row * 1e6, " core s")
    yield Metric(
        "A table over 1M rows",
        costs.seconds_per_table_row * 1e9,
        " core ms",
        note=f"{_count_tables(large):,} tables",
    )
    for row_count, core_count in _PROJECTED_SIZES:
        yield Metric(
            f"Projection: {row_count:,} rows on {core_count} cores",
            costs.predict_seconds(large, row_count, core_count),
            " s",
        )


def _check_projection(runner: BenchmarkRunner, *samples: Path) -> Iterator[Metric]:
    small, large, huge = (time_through_hadoop(runner, data) for data in samples)
    projected = _fit_cost_model(small, large).predict_seconds(large, huge.outputs["rows"], _CORE_COUNT)
    note = f"{huge.seconds:.1f} s against {projected:.1f} s"
    note += f"; {_count_tables(huge):,} tables in {huge.outputs['passes']} passes"
    yield Metric("100M rows: measured time over projected", huge.seconds / projected, "x", note=note)


def _build_event_log_properties(directory: Path) -> list[str]:
    settings = ("enabled=true", "logBlockUpdates.enabled=true", "compress=false", "rolling.enabled=false")
    return [f"spark.eventLog.{setting}" for setting in (*settings, f"dir={directory}")]


def _read_events(directory: Path, event_type: str) -> list[Outputs]:
    (log,) = directory.glob("local-*")
    with log.open() as lines:
        return [event for event in map(json.loads, lines) if event["Event"] == f"SparkListener{event_type}"]


def _read_cache_sizes(directory: Path) -> Outputs:
    """Return the size in bytes of each cached RDD in the event log, in order of creation."""
    sizes: dict[int, dict[int, int]] = {}
    for event in _read_events(directory, "BlockUpdated"):
        update = event["Block Updated Info"]
        block_type, *block_ids = update["Block ID"].split("_")
        if block_type == "rdd" and (size := update["Memory Size"] + update["Disk Size"]):
            sizes.setdefault(int(block_ids[0]), {})[int(block_ids[1])] = size
    return {"bytes": [sum(sizes[rdd].values()) for rdd in sorted(sizes)]}


def _measure_cache(runner: BenchmarkRunner, data: Path) -> Iterator[Metric]:
    job = create_learn_job(
        runner,
        data,
        "--algorithm",
        "chow-liu",
        "--cpd",
        "table",
        launcher=build_job_command(_CORE_COUNT, _build_event_log_properties(runner.output_directory)),
    )
    outputs = runner.get_outputs(
        replace(
            job,
            parse_outputs=lambda stdout: (
                job.parse_outputs(stdout) | _read_cache_sizes(runner.output_directory)
            ),
        )
    )
    # A third dataset is cached only if merging equal rows is worthwhile.
    for name, size in zip(("raw chunks", "blocks", "distinct rows"), outputs["bytes"], strict=False):
        yield Metric(f"Cached {name}, for a row of 37 columns", size / outputs["rows"], " bytes")


def _read_result_sizes(directory: Path) -> Outputs:
    """Return the bytes sent by all tasks and by result tasks, and the task counts, from the event log."""
    task_ends = _read_events(directory, "TaskEnd")
    return {
        "bytes": sum(task_end["Task Metrics"]["Result Size"] for task_end in task_ends),
        "result_bytes": sum(
            task_end["Task Metrics"]["Result Size"]
            for task_end in task_ends
            if task_end["Task Type"] == "ResultTask"
        ),
        "tasks": len(task_ends),
        "max_stage_tasks": max(task_end["Task Info"]["Index"] for task_end in task_ends) + 1,
    }


def _measure_traffic(
    partition_counts: Sequence[int], runner: BenchmarkRunner, data: Path
) -> Iterator[Metric]:
    launcher = build_spark_submit(_CORE_COUNT, _build_event_log_properties(runner.output_directory))
    for partition_count in partition_counts:
        job = create_python_job(
            "learn", str(partition_count), launcher, data=data, algorithm="chow-liu", cpd="table"
        )
        outputs = runner.get_outputs(
            replace(job, parse_outputs=lambda _: _read_result_sizes(runner.output_directory))
        )
        note = f"{outputs['bytes'] / 1e6:.2f} MB with Spark's reports on all {outputs['tasks']:,} tasks"
        note += f", of which at most {outputs['max_stage_tasks']:,} were in one stage"
        name = f"chow-liu on {partition_count:,} partitions: results sent to the driver"
        yield Metric(name, outputs["result_bytes"] / 1e6, " MB", note=note)


CASES = [
    Case("unit-costs", [ALARM_5000, ALARM_10M], _measure_unit_costs),
    Case("projection-check", [ALARM_5000, ALARM_10M, ALARM_100M], _check_projection),
    Case("cache", [ALARM_10M], _measure_cache),
    Case("traffic", [sample_rows(ALARM, 100_000)], partial(_measure_traffic, (2, 2000))),
]
