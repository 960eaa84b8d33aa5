"""The default CPDs against `--cpd table`, on rows from the published tabular networks."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from scripts.benchmark.datasets import sample_rows, shuffle_network
from scripts.benchmark.metrics import Case, Metric, compute_shd, compute_slowdown
from scripts.benchmark.runner import BenchmarkRunner
from scripts.benchmark.suites.accuracy import NETWORK_NAMES
from scripts.benchmark.suites.speed import time_in_process

_SPARSE_NETWORKS = ("mildew", "munin")  # Their SHD must fall. The others' must not rise.
_WORKLOADS = [
    *((name, 100_000) for name in (*NETWORK_NAMES, "win95pts", "andes", "pigs", *_SPARSE_NETWORKS)),
    *((name, row_count) for name in ("alarm", "mildew") for row_count in (5_000, 1_000_000)),
]
_MAX_SLOWDOWN = 1.1


def _compare_with_tables(
    name: str, row_count: int, runner: BenchmarkRunner, data: Path, true_network: Path
) -> Iterator[Metric]:
    title = f"{name.title()}, {row_count:,} rows"
    default, table = time_in_process(runner, data), time_in_process(runner, data, "--cpd", "table")
    table_distance = compute_shd(table.outputs, true_network)
    yield Metric(
        f"{title}: SHD",
        compute_shd(default.outputs, true_network),
        max_value=table_distance - (name in _SPARSE_NETWORKS),
        note=f"With --cpd table: {table_distance}",
    )
    yield compute_slowdown(
        f"{title}: time against --cpd table", {"default": default, "--cpd table": table}, _MAX_SLOWDOWN
    )


CASES = [
    Case(
        f"cpd-{name}-{row_count}",
        [sample_rows(shuffle_network(name), row_count), shuffle_network(name)],
        partial(_compare_with_tables, name, row_count),
    )
    for name, row_count in _WORKLOADS
]
