"""Bias and interval coverage of `effect`, on simulations with confounders, mediators and colliders."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np

from bnspark import AnswerWarning, learn
from scripts.benchmark.causal_systems import CONFOUNDERS, DESCENDANTS, TIERS, CausalSystem
from scripts.benchmark.metrics import Case, Metric
from scripts.benchmark.runner import BenchmarkRunner

_SYSTEM_COUNT = 10
_ROW_COUNT = 200_000


def _run_simulations(row_count: int, table_count: int, has_effect: bool, has_tiers: bool) -> np.ndarray:
    """Return [measure, system, table]. Each system's network is learned from its first table."""
    measures = np.zeros((4, _SYSTEM_COUNT, table_count))
    for seed, index in np.ndindex(_SYSTEM_COUNT, table_count):
        table, expected = CausalSystem(seed, has_effect).sample_rows(row_count, index)
        if not index:
            model = learn(table, tiers=TIERS if has_tiers else None, quiet=True)
        with warnings.catch_warnings(action="ignore", category=AnswerWarning):
            answer = model.effect(table, "treatment", False, True, "outcome", quiet=True)
        members, (lower, upper) = set(answer["adjustment_set"]), answer["interval"]
        is_valid = members.issuperset(CONFOUNDERS) and members.isdisjoint(DESCENDANTS)
        errors = answer["effect"] - expected, answer["unadjusted"] - expected
        measures[:, seed, index] = *errors, lower <= expected <= upper, is_valid
    return measures


def _measure_accuracy(title: str, has_effect: bool, runner: BenchmarkRunner) -> Iterator[Metric]:
    errors, raw_errors, covers, _ = _run_simulations(runner.scale_row_count(_ROW_COUNT), 10, has_effect, True)
    note = (
        f"unadjusted: {abs(raw_errors).mean():.3f}; root mean squared error: {np.mean(errors**2) ** 0.5:.4f}"
    )
    yield Metric(f"{title}: bias", abs(errors.mean()), max_value=0.005, note=note)
    yield Metric(f"{title}: largest bias of a system", abs(errors.mean(axis=1)).max(), max_value=0.005)
    yield Metric(f"{title}: coverage of 95% intervals", 100 * covers.mean(), "%", min_value=90, max_value=99)


def _measure_without_tiers(runner: BenchmarkRunner) -> Iterator[Metric]:
    errors, _, _, is_valid = _run_simulations(runner.scale_row_count(_ROW_COUNT), 1, True, False)
    yield Metric("Effects without tiers: valid adjustment sets", 100 * is_valid.mean(), "%")
    yield Metric("Effects without tiers: largest error", abs(errors).max())


CASES = [
    Case("effects-nonzero", [], partial(_measure_accuracy, "100 effects", True)),
    Case("effects-zero", [], partial(_measure_accuracy, "100 zero effects", False)),
    Case("effects-without-tiers", [], _measure_without_tiers),
]
