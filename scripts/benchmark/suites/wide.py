"""Every feature through every interface, and its scaling to 10x the rows and columns, on random networks."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from bnspark.settings import format_flag
from bnspark.settings.definitions import ALGORITHMS
from scripts.benchmark.datasets import (
    InputFactory,
    add_missing_values,
    add_weights,
    convert_to_csv,
    generate_network,
    learn_model,
    locate_input,
    make_half_numeric,
    sample_rows,
)
from scripts.benchmark.metrics import Case, Metric, summarize_timing
from scripts.benchmark.runner import BenchmarkRunner, Job, Measurement
from scripts.benchmark.tools import (
    BNSPARK_COMMAND,
    build_job_command,
    create_command_job,
    create_learn_job,
    create_python_job,
)

_ROW_COUNT = 100_000
_COLUMN_COUNT = 20
_TARGET = "v1"


@dataclass(frozen=True)
class Feature:
    call: str  # The subcommand, and the method of the same name.
    settings: Mapping[str, Any] = field(default_factory=dict)
    table: Callable[[InputFactory], InputFactory] = lambda sample: sample  # Derives its input.
    output_name: str = ""

    @property
    def reads_rows(self) -> bool:
        return self.call in ("learn", "predict", "evaluate")


_TARGET_SETTINGS = {"target": _TARGET}
_FEATURES = {
    **{
        name: Feature(
            "learn", {"algorithm": name, **(_TARGET_SETTINGS if name in ("naive-bayes", "tan") else {})}
        )
        for name in ALGORITHMS
    },
    "binning": Feature("learn", table=make_half_numeric),
    "weights": Feature("learn", {"weight": "weight"}, add_weights),
    "bootstrap": Feature("learn", {"bootstrap": 10}),
    "predict": Feature("predict", _TARGET_SETTINGS, add_missing_values, "rows.parquet"),
    "evaluate": Feature("evaluate", _TARGET_SETTINGS, add_missing_values),
    "sample": Feature("sample", output_name="rows.parquet"),
    "query": Feature("query"),
    "load": Feature("load"),
    "export": Feature("export", output_name="network.bif"),
    "report": Feature("export", output_name="report.html"),
}


def _create_inputs(
    feature: Feature, row_count: int = _ROW_COUNT, column_count: int = _COLUMN_COUNT
) -> tuple[InputFactory, InputFactory]:
    """Return the table and the model for `feature`. For `learn`, the table stands in for the unused model."""
    sample = sample_rows(generate_network(column_count), row_count)
    table = feature.table(sample)
    return table, table if feature.call == "learn" else learn_model(
        sample_rows(generate_network(column_count), _ROW_COUNT)
    )


def format_flags(settings: Mapping[str, Any]) -> list[object]:
    return [argument for name, value in settings.items() for argument in (format_flag(name), value)]


def _create_cli_job(
    runner: BenchmarkRunner, feature: Feature, data: Path, model: Path, row_count: int = _ROW_COUNT
) -> Job:
    output, flags = runner.output_directory / feature.output_name, format_flags(feature.settings)
    if feature.call == "learn":
        return create_learn_job(runner, data, *flags)
    if feature.call == "load":  # `load` has no subcommand.
        return _create_api_job(runner, feature, data, model, "path")
    arguments: dict[str, list[object]] = {
        "predict": [data, "--output", output],
        "evaluate": [data],
        "sample": ["--rows", runner.scale_row_count(row_count), "--output", output],
        "query": [_TARGET, "--given", "v2=s0"],
        "export": [output],
    }
    return create_command_job(feature.call, model, *arguments[feature.call], *flags)


def _create_api_job(runner: BenchmarkRunner, feature: Feature, data: Path, model: Path, source: str) -> Job:
    output = runner.output_directory / feature.output_name
    keywords: dict[str, dict[str, Any]] = {
        "learn": {"data": data, "output": runner.output_directory / "model"},
        "predict": {"model": model, "data": data, "output": None if source == "pandas" else output},
        "evaluate": {"model": model, "data": data},
        "sample": {"model": model, "rows": runner.scale_row_count(_ROW_COUNT), "output": output},
        "query": {"model": model, "variables": _TARGET, "given": {"v2": "s0"}},
        "load": {"path": model},
        "export": {"model": model, "path": output},
    }
    return create_python_job(feature.call, source, **keywords[feature.call], **feature.settings)


def _report_slowest(name: str, measurements: Mapping[str, Measurement]) -> Metric:
    timings = [summarize_timing(measurement, label=label) for label, measurement in measurements.items()]
    return Metric(name, max(timing.seconds for timing in timings), " s", timings=timings)


def _measure_interfaces(
    name: str, runner: BenchmarkRunner, data: Path, model: Path, csv: Path
) -> Iterator[Metric]:
    feature = _FEATURES[name]
    create_cli_job, create_api_job = (
        partial(_create_cli_job, runner, feature),
        partial(_create_api_job, runner, feature),
    )
    jobs = {"command": create_cli_job(data, model), "Python": create_api_job(data, model, "path")}
    if feature.reads_rows:
        jobs["command, CSV"] = create_cli_job(csv, model)
        jobs["Python, CSV"] = create_api_job(csv, model, "path")
        jobs["Python, pandas"] = create_api_job(data, model, "pandas")
    if feature.call == "load":
        del jobs["command"]
    yield _report_slowest(
        f"{name}, in-process: the slowest interface",
        {interface: runner.time_job(job) for interface, job in jobs.items()},
    )


def _measure_spark_formats(
    name: str, runner: BenchmarkRunner, data: Path, model: Path, csv: Path
) -> Iterator[Metric]:
    feature = _FEATURES[name]

    def create_job(table: Path) -> Job:
        local = _create_cli_job(runner, feature, table, model)
        if feature.call == "sample":  # It has no job file.
            return replace(local, command=[*local.command, "--master", "local[2]"])
        launcher = build_job_command() if feature.call == "learn" else build_job_command(name=feature.call)
        return replace(local, command=[*launcher, *local.command[len(BNSPARK_COMMAND) + 1 :]])

    tables = {"Parquet": data, "CSV": csv} if feature.reads_rows else {"Parquet": data}
    measurements = {file_format: runner.time_job(create_job(table)) for file_format, table in tables.items()}
    yield _report_slowest(f"{name}, on Spark: the slowest format", measurements)


def _measure_scaling(name: str, runner: BenchmarkRunner, *inputs: Path) -> Iterator[Metric]:
    feature = _FEATURES[name]
    base = runner.time_job(_create_cli_job(runner, feature, inputs[0], inputs[1]))
    # Learning is quadratic in the column count.
    scaled_inputs = {"columns": (inputs[2:4], _ROW_COUNT, 100 if feature.call == "learn" else 10)}
    if feature.reads_rows or feature.call == "sample":
        scaled_inputs["rows"] = (inputs[4:], 10 * _ROW_COUNT, 10)
    for axis, ((data, model), row_count, max_value) in scaled_inputs.items():
        larger = runner.time_job(_create_cli_job(runner, feature, data, model, row_count))
        timings = [summarize_timing(larger, label=f"10x the {axis}"), summarize_timing(base, label="base")]
        memory = f"memory {larger.get_median('megabytes') / base.get_median('megabytes'):.1f}x"
        ratio = larger.seconds / base.seconds
        yield Metric(
            f"{name}: time at 10x the {axis}", ratio, "x", max_value=max_value, timings=timings, note=memory
        )


def _measure_shape(
    name: str, options: tuple[str, ...], runner: BenchmarkRunner, data: Path
) -> Iterator[Metric]:
    measurement = runner.time_job(create_learn_job(runner, data, *options))
    note = f"{len(measurement.outputs['arcs'])} arcs in {measurement.outputs['passes']} passes"
    yield Metric(
        f"learn, {name}", measurement.seconds, " s", timings=[summarize_timing(measurement)], note=note
    )


_SHAPES: dict[str, tuple[InputFactory, tuple[str, ...]]] = {
    "many-states": (
        sample_rows(generate_network(40, max_cardinality=100, parent_count=1), 10 * _ROW_COUNT),
        (),
    ),
    "dense": (sample_rows(generate_network(30, max_cardinality=2, parent_count=6), 10 * _ROW_COUNT), ()),
    "1000-columns": (sample_rows(generate_network(1000), _ROW_COUNT // 5), ()),
    "diabetic": (locate_input("data/diabetic_data.csv.gz"), ()),
    "adult": (locate_input("data/adult.data.gz"), ("--no-header",)),
    "bank": (locate_input("data/bank-full.csv.gz"), ()),
    "mushrooms": (locate_input("data/mushrooms.csv"), ()),
    "titanic": (locate_input("data/titanic_train.csv"), ()),
}


def _generate_cases() -> Iterator[Case]:
    for name, feature in _FEATURES.items():
        table, model = _create_inputs(feature)
        yield Case(f"doors-{name}", [table, model, convert_to_csv(table)], partial(_measure_interfaces, name))
        larger = [
            *_create_inputs(feature, column_count=10 * _COLUMN_COUNT),
            *_create_inputs(feature, row_count=10 * _ROW_COUNT),
        ]
        yield Case(f"growth-{name}", [table, model, *larger], partial(_measure_scaling, name))
        if feature.reads_rows or feature.call == "sample":
            yield Case(
                f"job-{name}", [table, model, convert_to_csv(table)], partial(_measure_spark_formats, name)
            )
    for name, (table, options) in _SHAPES.items():
        yield Case(f"shape-{name}", [table], partial(_measure_shape, name, options))


CASES = list(_generate_cases())
