"""The arcs between alarm types in real logs, against the graphs that experts gave."""

import csv
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from scripts.benchmark.datasets import locate_input
from scripts.benchmark.metrics import Case, Metric
from scripts.benchmark.runner import BenchmarkRunner
from scripts.benchmark.tools import create_learn_job

_OPTIONS = ("--event-column", "alarm_id", "--time-column", "start_timestamp", "--entity-column", "device_id")
_BEST_PUBLISHED_F1 = {"wireless": 0.577, "microwave": 0.488}


def _measure_alarms(name: str, runner: BenchmarkRunner, log: Path, true_graph: Path) -> Iterator[Metric]:
    true_arcs = set(map(tuple, csv.reader(true_graph.read_text().splitlines()[1:])))
    arcs = set(map(tuple, runner.get_outputs(create_learn_job(runner, log, *_OPTIONS))["arcs"]))
    correct_count, type_count = len(arcs & true_arcs), len(set().union(*true_arcs, *arcs))
    precision, recall = correct_count / max(len(arcs), 1), correct_count / len(true_arcs)
    trivial_f1 = 2 * len(true_arcs) / (len(true_arcs) + type_count * (type_count - 1))
    yield Metric(
        f"Alarms, {name}: F1",
        2 * correct_count / (len(arcs) + len(true_arcs)),
        min_value=_BEST_PUBLISHED_F1[name],
        note=f"precision {precision:.3f}, recall {recall:.3f}. "
        f"Every pair scores {trivial_f1:.2f}. The target is the best published.",
    )
    yield Metric(f"Alarms, {name}: arcs", len(arcs), max_value=2 * len(true_arcs))


CASES = [
    Case(
        f"alarms-{name}",
        [locate_input(f"data/alarms/{name}.{suffix}") for suffix in ("csv.gz", "arcs.csv")],
        partial(_measure_alarms, name),
    )
    for name in _BEST_PUBLISHED_F1
]
