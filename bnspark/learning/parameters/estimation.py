"""Estimation of conditional probability tables from counts."""

import numpy as np

from bnspark.core.graph.records import Parents
from bnspark.learning.parameters.shrinkage import compute_backoff_prior
from bnspark.statistics.requests import RequestBatch, StatisticsProvider, count_tables


def fit_tables(
    statistics: StatisticsProvider, parents: Parents, smoothing: float | None
) -> tuple[tuple[np.ndarray, ...], tuple[np.ndarray, ...]]:
    """Return the probability table and the count table of each variable, counted in one batch.

    Each table has one axis for each parent, then one for the child. A variable's table excludes the rows in
    which that variable was intervened on.
    """
    counts = count_tables(
        statistics,
        RequestBatch.from_families(parents, statistics.intervened),
        "probabilities",
        is_rounded=False,
    )
    tables = tuple(estimate_probabilities(table, smoothing) for table in counts)
    return tables, tuple(map(round_counts, counts))


def round_counts(counts: np.ndarray) -> np.ndarray:
    """Return `counts` as contiguous int64. Rounding the cumulative sums preserves the total of fractions."""
    if counts.dtype.kind == "f":
        counts = np.diff(np.rint(counts.cumsum()), prepend=0).clip(0).reshape(counts.shape)
    return np.ascontiguousarray(counts, np.int64)


def estimate_probabilities(counts: np.ndarray, smoothing: float | None) -> np.ndarray:
    """Return the posterior mean of each row under the prior of `compute_prior_counts`.

    For a number `smoothing`, P(k | j) = (N_jk + smoothing / r) / (N_j + smoothing), where r is the child's
    cardinality. An unobserved parent configuration then gets 1 / r, also under maximum likelihood
    (`smoothing=0`).
    """
    weights = counts + compute_prior_counts(counts, smoothing)
    totals = weights.sum(axis=-1, keepdims=True)
    return np.divide(weights, totals, out=np.full(counts.shape, 1 / counts.shape[-1]), where=totals > 0)


def compute_prior_counts(counts: np.ndarray, smoothing: float | None) -> np.ndarray:
    """Return the Dirichlet prior of a family's table, as a pseudo-count for each cell.

    It is uniform, with the weight `smoothing` in each row. If `smoothing` is None, it is estimated from
    `counts`, and shrinks each row toward the estimate from fewer parents.
    """
    if smoothing is None:
        return compute_backoff_prior(counts)
    return np.broadcast_to(smoothing / counts.shape[-1], counts.shape)
