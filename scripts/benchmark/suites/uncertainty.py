"""The coverage of credible intervals, and the calibration of the arcs' posterior probabilities."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from bnspark import AnswerWarning, Model, learn, load
from scripts.benchmark.datasets import shuffle_network
from scripts.benchmark.metrics import Case, Metric
from scripts.benchmark.runner import BenchmarkRunner

# Returns a table, its settings, and queries on `y` as (evidence, true probability or mean).
type Simulation = Callable[
    [np.random.Generator], tuple[pd.DataFrame, dict[str, Any], list[tuple[dict, float]]]
]

_TABLE_COUNT = 20
_PROBABILITY_BINS = (0, 0.1, 0.3, 0.7, 0.9, 1.01)


def _report_coverage(title: str, covers: list[bool], note: str = "") -> Metric:
    note = f"{len(covers):,} intervals{note}"
    return Metric(f"{title}: coverage of 95% intervals", 100 * np.mean(covers), "%", 90, 99.5, note=note)


def _measure_table_coverage(row_count: int, runner: BenchmarkRunner, network: Path) -> Iterator[Metric]:
    truth, generator, covers = load(network), np.random.default_rng(runner.seed), []
    for seed in range(_TABLE_COUNT):
        model = learn(truth.sample(row_count, seed=seed), structure=network, cpd="table", quiet=True)
        for row in truth.sample(row_count, seed=seed)[:5].astype(str).to_dict("records"):
            target, *observed = generator.choice(truth.variables, 4, replace=False).tolist()
            given = {name: row[name] for name in observed}
            intervals = model.query(target, given, credible_level=0.95).credible_intervals
            expected = {state.lower(): value for state, value in truth.query(target, given).items()}
            covers += [
                lower <= expected[state.lower()] <= upper for state, (lower, upper) in intervals.items()
            ]
    yield _report_coverage(f"Alarm, {row_count:,} rows", covers)


def _simulate_binary(kind: str, generator: np.random.Generator) -> Any:
    cardinality, names = 2 if kind == "noisy-max" else 4, list("abcdef")
    weights = generator.normal(0, 0.7, (len(names), cardinality))

    def compute_probabilities(codes: np.ndarray) -> np.ndarray:
        effects = weights[np.arange(len(names)), codes]
        if kind == "tree":
            return np.where(
                codes[:, 0] < 2, np.where(codes[:, 1] < 2, 0.1, 0.7), np.where(codes[:, 2] < 1, 0.9, 0.4)
            )
        return (
            expit(effects.sum(axis=1))
            if kind == "additive"
            else 1 - 0.95 * (1 - codes * expit(effects - 1)).prod(axis=1)
        )

    codes, grid = (
        generator.integers(cardinality, size=(3_000, 6)),
        np.array(list(product(range(cardinality), repeat=6))),
    )
    table = pd.DataFrame(np.take(list("pqrs"), codes), columns=names)
    table["y"] = np.where(generator.random(len(codes)) < compute_probabilities(codes), "yes", "no")
    queries = [
        (
            dict(zip(names, np.take(list("pqrs"), row[:length]).tolist(), strict=False)),
            compute_probabilities(grid[(grid[:, :length] == row[:length]).all(axis=1)]).mean(),
        )
        for row, length in zip(codes, (1, 2, 3, 6, 6), strict=False)
    ]
    settings = {
        "structure": [(name, "y") for name in names],
        "noisy_or": ["y"] if kind == "noisy-max" else None,
    }
    return table, {"require_arc": ["a->y", "b->y", "c->y"]} if kind == "tree" else settings, queries


def _simulate_gaussian(generator: np.random.Generator) -> Any:
    a, noise, residual = generator.normal(size=(3, 300))
    b = 50 + 2 * a + noise
    table = pd.DataFrame({"a": a, "b": b, "y": 0.5 * b - 2 * a + residual})
    queries = [
        ({}, 25.0),
        ({"a": 2}, 23.0),
        ({"b": 52}, 26 - 2 * 0.8),
        ({"a": 0, "b": 54}, 27.0),
        ({"a": -1, "b": 47}, 25.5),
    ]
    return table, {"structure": [("a", "b"), ("a", "y"), ("b", "y")], "numeric": "gaussian"}, queries


def _measure_cpd_coverage(kind: str, simulate: Simulation, runner: BenchmarkRunner) -> Iterator[Metric]:
    covers, matching_count = [], 0
    for seed in range(_TABLE_COUNT):
        table, settings, queries = simulate(np.random.default_rng([runner.seed, seed]))
        model = learn(table, quiet=True, **settings)
        matching_count += model.network.cpds[model.variables.index("y")].kind == kind
        for given, expected in queries:
            with warnings.catch_warnings(action="ignore", category=AnswerWarning):
                answer = model.query("y", given, credible_level=0.95)
            lower, upper = answer.mean_interval if kind == "gaussian" else answer.credible_intervals["yes"]
            covers.append(lower <= expected <= upper)
    yield _report_coverage(f"CPD {kind}", covers, f"; learned as {kind} in {matching_count} tables")


def _list_link_outcomes(model: Model, truth: Model) -> list[tuple[float, bool]]:
    """Return the probability of each link in either direction, and whether `truth` has it."""
    probabilities = {(row.source, row.target): row.probability for row in model.posterior.itertuples()}
    links = set(map(frozenset, truth.arcs))
    return [
        (probability + probabilities[target, source], {source, target} in links)
        for (source, target), probability in probabilities.items()
        if source < target
    ]


def _measure_calibration(
    score: str, row_count: int, runner: BenchmarkRunner, network: Path
) -> Iterator[Metric]:
    truth, outcomes = load(network), []
    for seed in range(_TABLE_COUNT // 2):
        model = learn(
            truth.sample(row_count, seed=runner.seed + seed), score=score, posterior_samples=1_000, quiet=True
        )
        outcomes += _list_link_outcomes(model, truth)
    probabilities, is_true = np.array(outcomes).T
    for lower, upper in pairwise(_PROBABILITY_BINS):
        selected = (lower <= probabilities) & (probabilities < upper)
        yield Metric(
            f"Alarm, {row_count:,} rows, {score}: true links at probability {lower:g} to {min(upper, 1):g}",
            100 * is_true[selected].mean(),
            "%",
            note=f"{selected.sum():,} links, with a mean probability of {probabilities[selected].mean():.1%}",
        )


_ALARM = [shuffle_network("alarm")]
CASES = [
    *(
        Case(f"posterior-{score}-{row_count}", _ALARM, partial(_measure_calibration, score, row_count))
        for score, row_count in (("mdl", 200), ("mdl", 1_000), ("bdeu", 1_000))
    ),
    *(
        Case(f"intervals-table-{row_count}", _ALARM, partial(_measure_table_coverage, row_count))
        for row_count in (200, 1_000)
    ),
    *(
        Case(f"intervals-{kind}", [], partial(_measure_cpd_coverage, kind, partial(_simulate_binary, kind)))
        for kind in ("tree", "additive", "noisy-max")
    ),
    Case("intervals-gaussian", [], partial(_measure_cpd_coverage, "gaussian", _simulate_gaussian)),
]
