"""Accuracy and time of learning from numeric columns, against FLOP, bnlearn and bins."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bnspark import load
from bnspark.core.cpds.continuous import ContinuousDistribution
from bnspark.evaluation.comparison import compute_named_shd
from scripts.benchmark.datasets import (
    add_missing_values,
    convert_to_csv,
    derive_input,
    locate_input,
    split_into_files,
)
from scripts.benchmark.metrics import Case, Metric, compute_slowdown, summarize_timing
from scripts.benchmark.numeric_networks import (
    generate_gaussian_network,
    generate_mixed_network,
    read_arcs,
    sample_numeric_rows,
)
from scripts.benchmark.runner import BenchmarkRunner, Job, Outputs
from scripts.benchmark.suites.speed import time_in_process
from scripts.benchmark.tools import build_job_command, create_learn_job, create_peer_job

_ECOLI = locate_input("networks/ecoli70.json")
_GAUSSIAN_NETWORKS = {
    "ecoli70": _ECOLI,
    "magic-niab": locate_input("networks/magic-niab.json"),
    "random-64": generate_gaussian_network(64, 102),
    "random-107": generate_gaussian_network(107, 150),
}
_ROW_COUNTS = {"10k": 10_000, "100k": 100_000, "1m": 1_000_000, "10m": 10_000_000}
_MIXED_NETWORK_COUNT = 3
_VERSION_1_OPTIONS = ("--numeric", "bins", "--cpd", "table")
_LARGE_MEAN = 1e9


def _compute_shd(outputs: Outputs, network: Path) -> int:
    return compute_named_shd(read_arcs(network), outputs["arcs"])


def _count_false_links(outputs: Outputs, network: Path) -> int:
    return len(set(map(frozenset, outputs["arcs"])) - set(map(frozenset, read_arcs(network))))


def _learn(runner: BenchmarkRunner, data: Path, *options: object) -> Outputs:
    return runner.get_outputs(create_learn_job(runner, data, "--engine", "local", *options))


def _create_flop_job(runner: BenchmarkRunner, data: Path) -> Job:
    return create_peer_job(runner, "flop", "peer_flop.py", data)


def _compare_with_flop(title: str, runner: BenchmarkRunner, network: Path, data: Path) -> Iterator[Metric]:
    flop_shd = _compute_shd(runner.get_outputs(_create_flop_job(runner, data)), network)
    shd = _compute_shd(_learn(runner, data), network)
    yield Metric(f"{title}: SHD", shd, max_value=flop_shd, note=f"{flop_shd} for FLOP")


def _compare_on_mixed_network(
    title: str, runner: BenchmarkRunner, network: Path, data: Path, csv: Path | None = None
) -> Iterator[Metric]:
    shd, bins_shd = (
        _compute_shd(_learn(runner, data, *options), network) for options in ((), ("--numeric", "bins"))
    )
    yield Metric(f"{title}: SHD", shd, max_value=bins_shd, note=f"{bins_shd} with --numeric bins")
    if csv:
        job = replace(
            create_peer_job(runner, "bnlearn", "peer_conditional_gaussian.R", csv), tool="bnlearn bic-cg"
        )
        peer_shd = _compute_shd(runner.get_outputs(job), network)
        yield Metric(
            f"{title}: SHD against bic-cg", shd, max_value=peer_shd - 1, note=f"{peer_shd} for bnlearn"
        )


def _measure_false_links(
    title: str, runner: BenchmarkRunner, network: Path, *tables: Path
) -> Iterator[Metric]:
    first, *others = (_count_false_links(_learn(runner, data), network) for data in tables)
    for row_count, count in zip(list(_ROW_COUNTS.values())[1:], others, strict=False):
        yield Metric(
            f"{title}, {row_count:,} rows: false links",
            count,
            max_value=first,
            note=f"{first} at 10,000 rows",
        )


def _measure_missing_cells(runner: BenchmarkRunner, network: Path, data: Path) -> Iterator[Metric]:
    outputs = _learn(runner, data)
    note = f"SHD {_compute_shd(outputs, network)}"
    yield Metric(
        "ecoli70, 100,000 rows, 20% MCAR: false links",
        _count_false_links(outputs, network),
        max_value=0,
        note=note,
    )


def _write_shifted(_: BenchmarkRunner, source: Path, output: Path) -> None:
    table = pq.read_table(source)
    pq.write_table(
        pa.table([pc.add(column, _LARGE_MEAN) for column in table.columns], table.column_names), output
    )


def _learn_parameters(runner: BenchmarkRunner, data: Path, *options: object) -> Outputs:
    """Return the job's outputs with `parameters`: each slope as "parent child", and each variance by name."""
    job = create_learn_job(runner, data, "--numeric", "gaussian", "--score", "bic", *options)

    def parse_outputs(stdout: str) -> Outputs:
        network, parameters = load(runner.output_directory / "model").network, {}
        for name, parents, cpd in zip(network.names, network.parents, network.cpds, strict=True):
            form = cpd.to_linear_form() if isinstance(cpd, ContinuousDistribution) else None
            assert form is not None
            parameters[name] = float(form.variances)
            parameters |= {
                f"{network.names[parent]} {name}": slope
                for parent, slope in zip(parents, form.slopes.tolist(), strict=True)
            }
        return job.parse_outputs(stdout) | {"parameters": parameters}

    return runner.get_outputs(replace(job, parse_outputs=parse_outputs))


def _compute_max_error(actual: Outputs, expected: Outputs) -> float:
    return max(abs(actual["parameters"][key] / value - 1) for key, value in expected["parameters"].items())


def _measure_exactness(
    runner: BenchmarkRunner, network: Path, data: Path, csv: Path, shifted: Path
) -> Iterator[Metric]:
    arcs = derive_input(lambda _: network, "-arcs.csv", _write_arcs)(runner)
    expected = runner.get_outputs(create_peer_job(runner, "bnlearn", "peer_gaussian_fit.R", csv, arcs))
    actual = _learn_parameters(runner, data, "--structure", arcs)
    error = abs(actual["description_length"] / expected["description_length"] - 1)
    yield Metric("ecoli70: relative error of BIC against bnlearn", error, max_value=1e-6)
    yield Metric(
        "ecoli70: relative error of the parameters", _compute_max_error(actual, expected), max_value=1e-6
    )
    error = _compute_max_error(_learn_parameters(runner, shifted, "--structure", arcs), expected)
    yield Metric("ecoli70 with means of 1e9: relative error of the parameters", error, max_value=1e-6)


def _write_arcs(_: BenchmarkRunner, network: Path, output: Path) -> None:
    output.write_text(
        "".join(f"{source},{target}\n" for source, target in [("source", "target"), *read_arcs(network)])
    )


def _compare_partitions(title: str, runner: BenchmarkRunner, data: Path, split: Path) -> Iterator[Metric]:
    spark_outputs = runner.get_outputs(create_learn_job(runner, split, launcher=build_job_command()))
    local_arcs, spark_arcs = (
        set(map(tuple, outputs["arcs"])) for outputs in (_learn(runner, data), spark_outputs)
    )
    yield Metric(
        f"{title}: arcs that differ on Spark, from seven files", len(local_arcs ^ spark_arcs), max_value=0
    )


def _measure_speed(runner: BenchmarkRunner, network: Path, data: Path) -> Iterator[Metric]:
    title, flop = "ecoli70, 10M rows, in-process", runner.time_job(_create_flop_job(runner, data))
    gaussian, default, tables = (
        time_in_process(runner, data, *options)
        for options in (("--numeric", "gaussian"), (), _VERSION_1_OPTIONS)
    )
    timings = [summarize_timing(gaussian), summarize_timing(flop)]
    yield Metric(
        f"{title}, gaussian: speed against FLOP", flop.seconds / gaussian.seconds, "x", 2, timings=timings
    )
    memory_ratio = gaussian.get_median("megabytes") / flop.get_median("megabytes")
    yield Metric(f"{title}, gaussian: memory against FLOP", memory_ratio, "x", max_value=0.25)
    yield compute_slowdown(
        f"{title}: default against gaussian", {"default": default, "gaussian": gaussian}, 3
    )
    yield compute_slowdown(
        f"{title}: default against tables over bins", {"default": default, "bins": tables}, 1
    )
    yield Metric(
        f"{title}: SHD", _compute_shd(default.outputs, network), max_value=_compute_shd(flop.outputs, network)
    )


def _generate_cases() -> Iterator[Case]:
    for name, network in _GAUSSIAN_NETWORKS.items():
        for size in ("100k", "1m"):
            inputs = [network, sample_numeric_rows(network, _ROW_COUNTS[size])]
            yield Case(
                f"numbers-{name}-{size}",
                inputs,
                partial(_compare_with_flop, f"{name}, {_ROW_COUNTS[size]:,} rows"),
            )
    for index in range(_MIXED_NETWORK_COUNT):
        network, title = generate_mixed_network(index), f"Mixed network {index}"
        tables = {size: sample_numeric_rows(network, row_count) for size, row_count in _ROW_COUNTS.items()}
        for size in ("10k", "100k", "1m"):
            inputs = [network, tables[size], *([convert_to_csv(tables[size])] if size == "10k" else [])]
            measure = partial(_compare_on_mixed_network, f"{title}, {_ROW_COUNTS[size]:,} rows")
            yield Case(f"numbers-mixed-{index}-{size}", inputs, measure)
        inputs = [network, *list(tables.values())[: 3 if index else 4]]
        yield Case(f"numbers-false-links-{index}", inputs, partial(_measure_false_links, title))
    data, small = (sample_numeric_rows(_ECOLI, _ROW_COUNTS[size]) for size in ("100k", "10k"))
    yield Case("numbers-missing", [_ECOLI, add_missing_values(data)], _measure_missing_cells)
    shifted = derive_input(small, "-shifted.parquet", _write_shifted)
    yield Case("numbers-exactness", [_ECOLI, small, convert_to_csv(small), shifted], _measure_exactness)
    mixed = sample_numeric_rows(generate_mixed_network(0), _ROW_COUNTS["100k"])
    for name, rows in (("ecoli70", data), ("mixed", mixed)):
        yield Case(
            f"numbers-partitions-{name}",
            [rows, split_into_files(rows, 7)],
            partial(_compare_partitions, name),
        )
    yield Case("numbers-speed-10m", [_ECOLI, sample_numeric_rows(_ECOLI, _ROW_COUNTS["10m"])], _measure_speed)


CASES = list(_generate_cases())
