"""Hierarchical shrinkage: the prior of a distribution is the estimate of a coarser one.

A row j with counts N_jk has the Dirichlet prior a_j · m_j, where m_j is the estimate of the coarser row that
contains j. The rows of one level share the weight a, which leave-one-out cross-validation estimates.
"""

import numpy as np

_LOG_WEIGHTS = np.log(2.0) * np.arange(-5, 11)  # The grid of ln a.
_WEIGHTS = np.exp(_LOG_WEIGHTS)[:, None]
# A log-normal hyperprior with median 2. It decides where the rows cannot, as when each has one observation.
_LOG_HYPERPRIOR = -((_LOG_WEIGHTS - np.log(2.0)) ** 2) / 8
# The marginal's part in every prior mean. Without it, a zero count is discounted again at each level.
_MARGINAL_FRACTION = 0.05
_TIE_TOLERANCE = 1e-9  # Relative.
_TINY = 1e-300


def compute_backoff_prior(counts: np.ndarray) -> np.ndarray:
    """Return the pseudo-count of each cell of a family's table, whose last axis is the child.

    The levels run from the marginal to the full table, and each adds the next most informative parent.
    `counts` may be fractional.
    """
    cardinality = counts.shape[-1]
    pending_axes = list(range(counts.ndim - 1))
    marginal = estimate = estimate_marginal(counts)
    prior = np.full(cardinality, 1 / cardinality)
    for axes in _rank_parents(counts):
        pending_axes = [axis for axis in pending_axes if axis not in axes]
        level_counts = counts.sum(axis=tuple(pending_axes), keepdims=True)
        prior = compute_level_prior(level_counts, estimate, marginal)
        estimate = normalize_rows(level_counts + prior)
    return np.broadcast_to(prior, counts.shape)


def estimate_marginal(counts: np.ndarray) -> np.ndarray:
    """Return the distribution of the last axis, under a uniform prior with the weight of one row."""
    cardinality = counts.shape[-1]
    return normalize_rows(counts.reshape(-1, cardinality).sum(axis=0) + 1 / cardinality)


def compute_level_prior(counts: np.ndarray, coarser: np.ndarray, marginal: np.ndarray) -> np.ndarray:
    """Return the pseudo-counts that shrink the rows of `counts` toward the distributions `coarser`."""
    means = np.empty(counts.shape)
    means[...] = (1 - _MARGINAL_FRACTION) * coarser + _MARGINAL_FRACTION * marginal
    totals = counts.sum(axis=-1, keepdims=True)
    weight = _estimate_weight(counts.ravel(), totals.ravel(), means.ravel())
    # One weight cannot suit a few distinctive rows among many similar ones. So no probability moves by more
    # than the largest standard error of a frequency, plus one observation (Efron and Morris, 1971).
    # In counts, with d = max_k |N_jk - N_j·m_jk|: a·d / (N_j + a) <= √N_j / 2 + 1.
    max_shifts = np.sqrt(totals) / 2 + 1
    excess = np.abs(counts - totals * means).max(axis=-1, keepdims=True) - max_shifts
    weights = np.full(totals.shape, weight)
    np.divide(max_shifts * totals, excess, out=weights, where=weight * excess > max_shifts * totals)
    return weights * means


def normalize_rows(weights: np.ndarray) -> np.ndarray:
    """Divide `weights` by their sums over the last axis, which must be positive."""
    return weights / weights.sum(axis=-1, keepdims=True)


def _estimate_weight(cells: np.ndarray, totals: np.ndarray, means: np.ndarray) -> float:
    """Return the posterior geometric mean of a, given Π ((N_jk - 1 + a·m_jk) / (N_j - 1 + a)) ^ N_jk."""
    is_occupied = cells > 0
    cells, means, totals = cells[is_occupied], means[is_occupied], totals[totals > 0]
    log_posterior = (
        np.log(np.maximum(cells - 1, 0) + _WEIGHTS * means) @ cells
        - np.log(np.maximum(totals - 1, 0) + _WEIGHTS) @ totals
        + _LOG_HYPERPRIOR
    )
    posterior = np.exp(log_posterior - log_posterior.max())
    return float(np.exp(posterior @ _LOG_WEIGHTS / posterior.sum()))


def _rank_parents(counts: np.ndarray) -> list[list[int]]:
    """Return the parents' axes, by decreasing AIC of the table without each. Tied axes form one group."""
    if counts.ndim <= 2:
        return [[0]] * (counts.ndim - 1)
    losses = [_compute_aic(counts.sum(axis=axis)) for axis in range(counts.ndim - 1)]
    groups: list[list[int]] = []
    for axis in sorted(range(len(losses)), key=lambda axis: -losses[axis]):
        if groups and losses[groups[-1][-1]] - losses[axis] <= _TIE_TOLERANCE * (1 + losses[axis]):
            groups[-1].append(axis)
        else:
            groups.append([axis])
    return groups


def _compute_aic(counts: np.ndarray) -> float:
    """Return the negative log-likelihood, plus one nat for each occupied cell."""
    frequencies = counts / np.maximum(counts.sum(axis=-1, keepdims=True), _TINY)
    return float((np.minimum(counts, 1) - counts * np.log(np.maximum(frequencies, _TINY))).sum())
