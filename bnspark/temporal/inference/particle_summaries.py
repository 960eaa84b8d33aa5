"""Posteriors and their standard errors, from weighted particles. Arrays are indexed [node, particle]."""

import numpy as np

from bnspark.temporal.inference.posteriors import Marginals, Request

ISLAND_COUNT = 8  # Each is a consecutive range of the particles.


def sum_islands(terms: np.ndarray) -> np.ndarray:
    """Return `terms` with the particle axis summed within each island."""
    island_size = terms.shape[1] // ISLAND_COUNT
    return terms.reshape(len(terms), ISLAND_COUNT, island_size, *terms.shape[2:]).sum(axis=2)


def compute_island_error(residuals: np.ndarray) -> np.ndarray:
    """Return the standard error of an estimate, given each island's weighted deviation from it."""
    return np.sqrt((residuals**2).sum(axis=1) * ISLAND_COUNT / (ISLAND_COUNT - 1))


def count_states(weights: np.ndarray, states: np.ndarray, cardinality: int) -> np.ndarray:
    """Return the weight of each state, as [node, island, state]."""
    island_states = states.reshape(len(states) * ISLAND_COUNT, -1)
    cells = np.arange(len(island_states))[:, None] * cardinality + island_states
    masses = np.bincount(cells.ravel(), weights.ravel(), len(island_states) * cardinality)
    return masses.reshape(len(states), ISLAND_COUNT, cardinality)


def store_estimates(
    marginals: Marginals,
    positions: np.ndarray,
    masses: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray | None,
    request: Request,
) -> None:
    """Store the probabilities in `masses` [node, island, state], and summaries of the weighted `values`."""
    indices, probabilities = np.searchsorted(marginals.positions, positions), masses.sum(axis=1)
    marginals.probabilities[indices], marginals.is_sampled[indices] = probabilities, True
    residuals = masses - masses.sum(axis=2, keepdims=True) * probabilities[:, None]
    marginals.standard_errors[0, indices] = compute_island_error(residuals).max(axis=1)
    if values is None or not marginals.column.is_continuous:
        return
    weights, values = np.where(np.isnan(values), 0, weights), np.nan_to_num(values)
    weights /= weights.sum(axis=1, keepdims=True).clip(1e-300)
    mean = (weights * values).sum(axis=1)
    deviations = values - mean[:, None]
    marginals.standard_errors[1, indices] = compute_island_error(sum_islands(weights * deviations))
    order, rows = np.argsort(values, axis=1), np.arange(len(values))
    cumulative = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)[:, :-1]
    bounds = (values[rows, order[rows, (cumulative < level).sum(axis=1)]] for level in request.levels)
    marginals.summaries[:, indices] = mean, np.sqrt((weights * deviations**2).sum(axis=1)), *bounds


def store_draws(
    marginals: Marginals,
    positions: np.ndarray,
    weights: np.ndarray,
    states: np.ndarray,
    values: np.ndarray | None,
    levels: np.ndarray,
) -> None:
    """Store the particle at each of `levels` in [0, 1) of the cumulative weights, as a point mass."""
    cells = np.arange(len(states)), (weights.cumsum(axis=1)[:, :-1] <= levels[:, None]).sum(axis=1)
    marginals.store_points(
        positions, states[cells], np.zeros(len(states)) if values is None else values[cells]
    )
