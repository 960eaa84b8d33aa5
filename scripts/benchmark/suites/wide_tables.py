"""Each feature on real tables: through each interface, and at 10x the rows and 10x the columns.

`INPUTS/data/wide/table.csv` is any table of at least 30,000 rows. Its first two columns with two values are
the target and the treatment. The base tables are a tenth of the longer ones, so all rows are real. Further
columns are copies with their rows rearranged, which keeps the dependences within each copy.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scripts.benchmark.datasets import InputFactory, derive_input, derive_seed, locate_input
from scripts.benchmark.metrics import Case, Metric, summarize_timing
from scripts.benchmark.process import Command, run_command
from scripts.benchmark.runner import BNSPARK_TOOL, BenchmarkRunner, Job
from scripts.benchmark.suites.wide import format_flags
from scripts.benchmark.tools import BNSPARK_COMMAND, build_job_command, create_python_job

_BASE_ROW_COUNT, _FACTOR = 3_000, 10
_SERIES_SETTINGS = {"time_column": "time_hour", "entity_column": "origin", "target": "temp"}
_SERIES_KEYS = ["origin", "time_hour"]


class Size(NamedTuple):
    label: str
    row_factor: int = 1
    column_factor: int = 1


_SIZES = Size("command"), Size("10x the rows", _FACTOR, 1), Size("10x the columns", 1, _FACTOR)


@dataclass(frozen=True)
class Feature:
    call: str  # The method, which names the subcommand too.
    settings: Mapping[str, Any] = field(default_factory=dict)  # A string may name a role, as in "{target}".
    is_series: bool = False


_FEATURES = {
    "em": Feature("learn", {"cpd": "table", "numeric": "bins"}),
    "cpds": Feature("learn", {"target": "{target}"}),
    "gaussian": Feature("learn", {"numeric": "gaussian", "cpd": "table", "missing": "state"}),
    "noisy-or": Feature("learn", {"noisy_or": "{treatment}", "cpd": "table", "missing": "state"}),
    "impute": Feature("impute"),
    "predict": Feature("predict"),
    "evaluate": Feature("evaluate", {"target": "{target}"}),
    "update": Feature("update"),
    "effect": Feature(
        "effect",
        {"treatment": "{treatment}", "control": "{control}", "treated": "{treated}", "outcome": "{target}"},
    ),
    "attribute": Feature("attribute"),
    "attribute-change": Feature("attribute_change"),
    "series": Feature("learn", _SERIES_SETTINGS, is_series=True),
    "forecast": Feature("forecast", {"horizon": 24}, is_series=True),
}


def _find_roles(table: pd.DataFrame) -> dict[str, Any]:
    target, treatment = table.columns[table.nunique() == 2][:2]
    control, treated = sorted(table[treatment].dropna().unique())
    return {"target": target, "treatment": treatment, "control": control, "treated": treated}


def widen_table(table: pd.DataFrame, target: str, factor: int, random: np.random.Generator) -> pd.DataFrame:
    """Append copies of the other columns, each with the rows permuted within each value of `target`."""
    groups = table.groupby(target, dropna=False).ngroup().to_numpy()
    ranks = np.argsort(np.argsort(groups, kind="stable"))
    orders = [np.lexsort((random.random(len(table)), groups))[ranks] for _ in range(factor - 1)]
    return _append_copies(table, [table.drop(columns=target).iloc[order] for order in orders])


def _append_copies(table: pd.DataFrame, copies: list[pd.DataFrame]) -> pd.DataFrame:
    renamed = (copy.add_suffix(f"_{index}").set_axis(table.index) for index, copy in enumerate(copies, 1))
    return pd.concat([table, *renamed], axis=1)


def _write_table(size: Size, seed_name: str, runner: BenchmarkRunner, source: Path, output: Path) -> None:
    table, random = pd.read_csv(source), np.random.default_rng(derive_seed(runner, seed_name))
    target = _find_roles(table)["target"]
    table = table.sample(frac=1, random_state=random)[: _BASE_ROW_COUNT * size.row_factor]
    widen_table(table, target, size.column_factor, random).to_parquet(output, index=False)


def _write_series(size: Size, _: BenchmarkRunner, source: Path, output: Path) -> None:
    """The base is the first tenth of the year, and the copies of its columns are the other tenths."""
    table = pd.read_csv(source).drop(columns=["year", "month", "day", "hour"])
    steps = table.groupby("origin").cumcount()
    length = table["origin"].value_counts().min() // _FACTOR * size.row_factor
    periods = [table[steps // length == index] for index in range(size.column_factor)]
    copies = [period.drop(columns=_SERIES_KEYS) for period in periods[1:]]
    _append_copies(periods[0], copies).to_parquet(output, index=False)


def _create_table(is_series: bool, size: Size, name: str) -> InputFactory:
    suffix = f"-{name}-{size.row_factor}x{size.column_factor}.parquet"
    if is_series:
        return derive_input(
            locate_input("data/nycflights13/weather.csv"), suffix, partial(_write_series, size)
        )
    return derive_input(locate_input("data/wide/table.csv"), suffix, partial(_write_table, size, name))


def _format_settings(feature: Feature, data: Path) -> dict[str, Any]:
    roles = {} if feature.is_series else _find_roles(pd.read_parquet(data))
    return {
        name: value.format(**roles) if isinstance(value, str) else value
        for name, value in feature.settings.items()
    }


def _write_model(feature: Feature, _: BenchmarkRunner, data: Path, output: Path) -> None:
    flags = format_flags(_format_settings(feature, data))
    run_command([*BNSPARK_COMMAND, "learn", data, "--output", output, *flags])


def _list_inputs(feature: Feature, size: Size) -> list[InputFactory]:
    """Return the table, the rows of the model, and the model. More rows use the model of the base table."""
    if feature.call == "learn":
        return [_create_table(feature.is_series, size, "old")] * 3
    old = _create_table(feature.is_series, size._replace(row_factor=1), "old")
    learner = _FEATURES["series" if feature.is_series else "cpds"]
    model = derive_input(old, "-model", partial(_write_model, learner))
    return [_create_table(feature.is_series, size, "new"), old, model]


def _build_keywords(
    runner: BenchmarkRunner, feature: Feature, data: Path, old: Path, model: Path
) -> tuple[dict[str, Path], dict[str, Any]]:
    """Return the arguments that the command takes by position, and the others."""
    inputs = {"before": old, "after": data} if feature.call == "attribute_change" else {"data": data}
    settings = _format_settings(feature, old)
    if feature.call not in ("evaluate", "effect", "attribute_change"):
        settings["output"] = runner.output_directory / "result"
    return inputs if feature.call == "learn" else {"model": model, **inputs}, settings


def _create_job(launcher: Command, runner: BenchmarkRunner, feature: Feature, *paths: Path) -> Job:
    inputs, settings = _build_keywords(runner, feature, *paths)
    return Job(BNSPARK_TOOL, [*launcher, *inputs.values(), *format_flags(settings)], lambda _: {})


def _measure_in_process(name: str, runner: BenchmarkRunner, *paths: Path) -> Iterator[Metric]:
    feature = _FEATURES[name]
    launcher = [*BNSPARK_COMMAND, feature.call.replace("_", "-")]
    base, *larger = (
        runner.time_job(_create_job(launcher, runner, feature, *paths[start : start + 3]))
        for start in (0, 3, 6)
    )
    inputs, settings = _build_keywords(runner, feature, *paths[:3])
    python = runner.time_job(create_python_job(feature.call, "path", **inputs, **settings))
    labels = [_SIZES[0].label, "Python", *(size.label for size in _SIZES[1:])]
    yield Metric(
        f"{name}: time at 10x the rows or columns, whichever is longer",
        max(measurement.seconds for measurement in larger) / base.seconds,
        "x",
        max_value=_FACTOR**2 if feature.call == "learn" else _FACTOR,  # Learning compares pairs of columns.
        timings=[
            summarize_timing(measurement, label=label)
            for label, measurement in zip(labels, (base, python, *larger), strict=True)
        ],
    )


def _measure_job_file(name: str, runner: BenchmarkRunner, *paths: Path) -> Iterator[Metric]:
    feature, log_directory = _FEATURES[name], runner.output_directory
    properties = ["enabled=true", "compress=false", "rolling.enabled=false", f"dir={log_directory.as_uri()}"]
    launcher = build_job_command(
        properties=[f"spark.eventLog.{setting}" for setting in properties],
        name="learn_network" if feature.call == "learn" else feature.call,
    )

    def count_jobs(_: str) -> dict[str, int]:
        logs = (path.read_text() for path in log_directory.glob("local-*"))
        return {"jobs": sum(log.count('"Event":"SparkListenerJobStart"') for log in logs)}

    job = replace(_create_job(launcher, runner, feature, *paths), parse_outputs=count_jobs)
    measurement = runner.time_job(job)
    timings, note = [summarize_timing(measurement)], f"{measurement.outputs['jobs']} Spark jobs"
    yield Metric(f"{name}, by the job file", measurement.seconds, " s", timings=timings, note=note)


def _create_cases(prefix: str, measure: Callable[..., Iterator[Metric]], *sizes: Size) -> list[Case]:
    return [
        Case(
            f"{prefix}-{name}",
            [factory for size in sizes for factory in _list_inputs(feature, size)],
            partial(measure, name),
        )
        for name, feature in _FEATURES.items()
    ]


CASES = _create_cases("table", _measure_in_process, *_SIZES)
JOB_CASES = _create_cases("table-job", _measure_job_file, _SIZES[0])
