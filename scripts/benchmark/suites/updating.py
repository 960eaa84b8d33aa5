"""`update` against a fit on all rows under the same graph."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

import bnspark
from scripts.benchmark.datasets import add_missing_values, sample_rows, shuffle_network
from scripts.benchmark.metrics import Case, Metric
from scripts.benchmark.runner import BenchmarkRunner


def _compare_with_full_fit(
    title: str, max_error: float, runner: BenchmarkRunner, data: Path, network: Path
) -> Iterator[Metric]:
    rows, settings = pd.read_parquet(data), {"structure": network, "cpd": "table", "quiet": True}
    old_row_count = len(rows) * 8 // 9
    model, expected = bnspark.learn(rows[:old_row_count], **settings), bnspark.learn(rows, **settings).cpts
    updated = model.update(rows[old_row_count:], quiet=True)
    after, before = (
        (fit.cpts.probability - expected.probability).abs() @ expected["count"] / expected["count"].sum()
        for fit in (updated, model)
    )
    yield Metric(
        f"Alarm, {title}: mean difference from the probabilities of a fit on all rows",
        after,
        max_value=max_error,
        note=f"Before the update: {before:.2g}",
    )


_ROWS = sample_rows(shuffle_network("alarm"), 45_000)
CASES = [
    Case(
        "update-complete",
        [_ROWS, shuffle_network("alarm")],
        partial(_compare_with_full_fit, "complete", 1e-12),
    ),
    Case(
        "update-missing",
        [add_missing_values(_ROWS), shuffle_network("alarm")],
        partial(_compare_with_full_fit, "20% missing", 1e-3),
    ),
]
