"""Parameters by exact expectation-maximization, accelerated by SQUAREM (Varadhan and Roland, 2008)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bnspark.core.missingness import AugmentedNetwork
from bnspark.learning.parameters.estimation import compute_prior_counts
from bnspark.learning.parameters.shrinkage import normalize_rows
from bnspark.statistics.incomplete.provider import ExpectedCounts, IncompleteStatistics

MAX_ITERATIONS = 300
_MIN_SMOOTHING = 1e-9  # Keeps every row possible while EM runs.
_FIXED_TABLE_WEIGHT = 100.0  # Of a prior that holds a table in place, relative to the rows.
_MAX_STEP_LENGTH = 64.0
_MAX_LOG_STEP = 4.0  # Bounds the extrapolation of cells that have almost no rows.


@dataclass(frozen=True)
class ParameterFit:
    network: AugmentedNetwork  # Estimated from `expected`.
    expected: ExpectedCounts  # The last E-step.
    iteration_count: int
    is_converged: bool


def compute_tolerance(network: AugmentedNetwork, row_count: int) -> float:
    """Return the gain in nats below which an iteration counts as converged.

    Sampling noise is worth half a nat for each parameter. The tolerance reaches that at about 2M rows, and
    is far smaller for few rows, where iterations are cheap.
    """
    return max(network.parameter_count, 1) * min(0.1 * (max(row_count, 100) / 1e6) ** 2, 0.5)


def fit_parameters(
    statistics: IncompleteStatistics,
    network: AugmentedNetwork,
    smoothing: float | None,
    max_iterations: int = MAX_ITERATIONS,
    old_counts: Mapping[int, np.ndarray] | None = None,
) -> ParameterFit:
    """Run EM from the tables of `network`, which must be positive, for at most `max_iterations` E-steps.

    If `smoothing` is None, the prior is estimated from the first E-step. It then stays fixed, so that all
    iterations have the same objective. `old_counts` are added to the expected counts of their variables,
    and the tables of the others stay as they are.
    """
    smoothing = None if smoothing is None else max(smoothing, _MIN_SMOOTHING)
    priors: list[np.ndarray] = []
    tolerance = compute_tolerance(network, statistics.row_count)
    fit, objective, iteration_count = None, -math.inf, 0
    history: list[AugmentedNetwork] = []  # The consecutive plain EM iterates that led to `network`.
    while iteration_count < max_iterations:
        expected = statistics.compute_expected_counts(network)
        iteration_count += 1
        priors = priors or _create_priors(network, expected, smoothing, old_counts)
        reached = expected.log_likelihood + _compute_log_prior(network, priors)
        if fit and reached < objective and network is not fit.network:  # The extrapolation overshot.
            network, history = fit.network, []
            continue
        posteriors = [counts + prior for counts, prior in zip(expected.tables, priors, strict=True)]
        updated = network.with_tables([normalize_rows(posterior) for posterior in posteriors])
        is_converged = _compute_gain(posteriors, network, updated) < tolerance
        # Sampled rows add noise that no iteration removes.
        is_converged |= bool(expected.sampled_row_count) and reached <= objective
        fit, objective = ParameterFit(updated, expected, iteration_count, is_converged), reached
        if is_converged:
            break
        history.append(network)
        if len(history) == 2:
            network, history = _extrapolate_tables([*history, updated], expected), []
        else:
            network = updated
    assert fit is not None
    return ParameterFit(fit.network, fit.expected, iteration_count, fit.is_converged)


def _create_priors(
    network: AugmentedNetwork,
    expected: ExpectedCounts,
    smoothing: float | None,
    old_counts: Mapping[int, np.ndarray] | None,
) -> list[np.ndarray]:
    if old_counts is None:
        return [compute_prior_counts(counts, smoothing) for counts in expected.tables]
    return [
        old_counts[child] + compute_prior_counts(old_counts[child] + counts, smoothing)
        if child in old_counts
        else table * _FIXED_TABLE_WEIGHT * (1 + counts.sum())
        for child, (table, counts) in enumerate(zip(network.tables, expected.tables, strict=True))
    ]


def _compute_log_prior(network: AugmentedNetwork, priors: Sequence[np.ndarray]) -> float:
    return math.fsum(
        (prior * np.log(table)).sum() for prior, table in zip(priors, network.tables, strict=True)
    )


def _compute_gain(posteriors: Sequence[np.ndarray], old: AugmentedNetwork, new: AugmentedNetwork) -> float:
    """Return the M-step's gain in expected log-posterior, a lower bound on the gain in log-posterior.

    `posteriors` are the expected counts plus the prior's pseudo-counts.
    """
    return math.fsum(
        (posterior * np.log(after / before)).sum()
        for posterior, before, after in zip(posteriors, old.tables, new.tables, strict=True)
    )


def _extrapolate_tables(iterates: Sequence[AugmentedNetwork], expected: ExpectedCounts) -> AugmentedNetwork:
    """Extrapolate three iterates in log space. Step lengths are measured in the Fisher metric."""
    logs = [np.log(np.array(tables)) for tables in zip(*(one.tables for one in iterates), strict=True)]
    differences = [(second - first, third - 2 * second + first) for first, second, third in logs]
    slope, curvature = (
        math.fsum(
            (counts * pair[order] ** 2).sum()
            for counts, pair in zip(expected.tables, differences, strict=True)
        )
        for order in range(2)
    )
    step = min(max(math.sqrt(slope / max(curvature, 1e-300)), 1.0), _MAX_STEP_LENGTH)
    tables = []
    for (first, _, last), (linear, quadratic) in zip(logs, differences, strict=True):
        change = first + 2 * step * linear + step**2 * quadratic - last
        table = np.exp(last + change.clip(-_MAX_LOG_STEP, _MAX_LOG_STEP))
        tables.append(table / table.sum(axis=-1, keepdims=True))
    return iterates[0].with_tables(tables)
