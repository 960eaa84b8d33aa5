"""Root causes and changes, with one mechanism of a published network disturbed and a learned graph."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from bnspark import Model, load
from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.gaussian import GaussianCPD
from bnspark.core.cpds.structured import Term
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.graph.dag import find_ancestors
from scripts.benchmark.datasets import (
    derive_input,
    derive_seed,
    learn_model,
    locate_input,
    sample_rows,
    shuffle_network,
)
from scripts.benchmark.metrics import Case, Metric, Timing, summarize_timing
from scripts.benchmark.runner import BenchmarkRunner
from scripts.benchmark.tools import create_command_job, create_peer_job

_TRAINING_ROWS, _DISTURBED_ROWS, _TIMED_ROWS, _PEER_ROWS = 20_000, 5000, 200_000, 10
_SHIFT = 4.0  # In standard deviations of the noise.
_CAUSE_COLUMN = "disturbed_variable"
_ECOLI = locate_input("networks/ecoli70.json")
_PEER_TARGET = "asnA"  # It has four ancestors. With more, DoWhy samples permutations and is much slower.


def _disturb_cpd(cpd: ConditionalDistribution, strength: float) -> ConditionalDistribution:
    """Shift a number's mean, or replace a state by any other with the probability `strength`."""
    if isinstance(cpd, GaussianCPD):
        (tree, moments), *others = cpd.terms
        shifted = moments + strength * _SHIFT * np.sqrt(moments[:, 1:]) * [1, 0]
        return replace(cpd, terms=(Term(tree, shifted), *others))
    table = cpd.to_table()
    return TabularCPD((1 - strength) * table + strength * (1 - table) / (table.shape[-1] - 1))


def _sample_disturbed_rows(
    model: Model, name: str, strength: float, row_count: int, seed: int
) -> pd.DataFrame:
    network = model.network
    cpds = tuple(
        _disturb_cpd(cpd, strength) if child == name else cpd
        for child, cpd in zip(network.names, network.cpds, strict=True)
    )
    disturbed = Model(replace(model.result, network=replace(network, cpds=cpds)))
    return disturbed.sample(row_count, seed=seed, quiet=True)


def _list_candidates(model: Model, target: str | None) -> list[str]:
    """Return `target` and its ancestors, or all variables without a target."""
    names = model.variables
    if target is None:
        return names
    return [names[index] for index in sorted(find_ancestors(model.network.parents, [names.index(target)]))]


def _write_disturbed_rows(
    target: str | None, row_count: int, runner: BenchmarkRunner, network: Path, output: Path
) -> None:
    """Consecutive rows have different causes."""
    model = load(network)
    names = _list_candidates(model, target)
    part_size = runner.scale_row_count(row_count) // len(names)
    parts = [
        _sample_disturbed_rows(model, name, 1, part_size, derive_seed(runner, name)).assign(
            **{_CAUSE_COLUMN: name}
        )
        for name in names
    ]
    pd.concat(parts).sort_index(kind="stable").to_parquet(output, index=False)


def _find_first_causes(model: Model, rows: pd.DataFrame, candidates: Sequence[str]) -> pd.Series:
    causes = model.attribute(rows, max_causes=len(model.variables), quiet=True)["root_causes"]
    return causes.map(lambda names: next(name for name in names if name in candidates))


def _compute_outlier_scores(training: pd.Series, values: pd.Series) -> pd.Series:
    if pd.api.types.is_float_dtype(training):
        return (values - training.mean()).abs() / training.std()
    return -values.astype(str).map(training.value_counts(normalize=True)).fillna(0)


def _measure_accuracy(
    label: str, runner: BenchmarkRunner, network: Path, training: Path, model: Path, disturbed: Path
) -> Iterator[Metric]:
    rows, true_model, history = pd.read_parquet(disturbed), load(network), pd.read_parquet(training)
    scores = pd.DataFrame({name: _compute_outlier_scores(history[name], rows[name]) for name in history})
    learned, true, marginal = (
        float((causes == rows[_CAUSE_COLUMN]).mean())
        for causes in (
            _find_first_causes(load(model), rows, true_model.variables),
            _find_first_causes(true_model, rows, true_model.variables),
            scores.idxmax(axis=1),
        )
    )
    note = f"first in {learned:.1%} of rows; true network {true:.1%}, marginal scores {marginal:.1%}"
    yield Metric(
        f"root causes, {label}: accuracy against the true network's", learned / true, "x", 0.9, note=note
    )
    yield Metric(f"root causes, {label}: accuracy against marginal scores", learned / marginal, "x", 1)


def _measure_peer(
    runner: BenchmarkRunner, network: Path, training: Path, model: Path, disturbed: Path
) -> Iterator[Metric]:
    """Both tools choose among the target's ancestors. bnspark's rate includes process startup."""
    peer = runner.time_job(
        create_peer_job(
            runner, "dowhy", "peer_root_causes.py", network, training, disturbed, _PEER_TARGET, _PEER_ROWS
        )
    )
    bnspark_run = runner.time_job(
        create_command_job("attribute", model, disturbed, "--output", runner.output_directory / "rows")
    )
    rows, rate = pd.read_parquet(disturbed), peer.get_median("rate")
    timings = [
        summarize_timing(bnspark_run),
        Timing(peer.tool, len(rows) / rate, f"{peer.tool}: {rate:.2f} rows/s"),
    ]
    ratio = len(rows) / bnspark_run.seconds / rate
    yield Metric("attribute, ecoli70: speed against DoWhy", ratio, "x", 1000, timings=timings)
    rows = rows.head(_PEER_ROWS)
    causes = _find_first_causes(load(model), rows, _list_candidates(load(network), _PEER_TARGET))
    bnspark_count, peer_count = (
        int((rows[_CAUSE_COLUMN] == first).sum()) for first in (causes, peer.outputs["causes"])
    )
    note = f"{bnspark_count} and {peer_count} of {len(rows)} rows"
    yield Metric(
        "attribute, ecoli70: more causes ranked first than by DoWhy",
        bnspark_count - peer_count,
        "",
        0,
        note=note,
    )


def _measure_change(
    label: str, target: str, runner: BenchmarkRunner, network: Path, training: Path, model: Path
) -> Iterator[Metric]:
    """Change each ancestor of the target in turn. Changes within sampling error have no share to find."""
    true_model, learned, shares = load(network), load(model), []
    for name in _list_candidates(true_model, target.partition("=")[0]):
        after = _sample_disturbed_rows(
            true_model, name, 0.3, runner.scale_row_count(_TRAINING_ROWS), derive_seed(runner, name)
        )
        summary = learned.attribute_change(training, after, target, quiet=True)
        if abs(summary["change"]) > np.ptp(summary["change_interval"]):
            sizes = pd.Series(summary["contributions"]).abs()
            shares.append(100 * sizes[name] / sizes.sum())
    note = f"{len(shares)} changed mechanisms, median {np.median(shares):.0f}%"
    yield Metric(
        f"attribute-change, {label}: smallest share of the changed mechanism", min(shares), "%", 80, note=note
    )


def _generate_cases() -> Iterator[Case]:
    for label, network, target in (
        ("Alarm", shuffle_network("alarm"), "BP=LOW"),
        ("ecoli70", _ECOLI, "lacZ"),
    ):
        training = sample_rows(network, _TRAINING_ROWS)
        inputs = [network, training, learn_model(training)]
        rows = derive_input(
            network, "-disturbed.parquet", partial(_write_disturbed_rows, None, _DISTURBED_ROWS)
        )
        yield Case(f"root-causes-{label.lower()}", [*inputs, rows], partial(_measure_accuracy, label))
        yield Case(f"change-{label.lower()}", inputs, partial(_measure_change, label, target))
        if network is _ECOLI:
            write_rows = partial(_write_disturbed_rows, _PEER_TARGET, _TIMED_ROWS)
            yield Case(
                "root-causes-dowhy",
                [*inputs, derive_input(network, "-ancestors.parquet", write_rows)],
                _measure_peer,
            )


CASES = list(_generate_cases())
