"""Exact arc probabilities for a few variables, by inclusion-exclusion over sinks (Tian and He, 2009).

With A_v(S) the total weight of the parent sets of v within S, the weight of all DAGs on a subset is

    H(U) = Σ over non-empty T ⊆ U of (-1)^(|T| + 1) H(U - T) Π_{v in T} A_v(U - T)

A backward pass gives G(S), the weight of all ways to extend a DAG on S. Each DAG counts once, so the prior is
uniform over DAGs and not over orders. Subsets are bit masks, and weights are natural logarithms.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from bnspark.learning.structure.constraints.prior_knowledge import Pair
from bnspark.statistics.requests import PAD

MAX_VARIABLES = 12
MAX_FREE_LINKS = 4  # Each doubles the time.


def compute_arc_probabilities(
    families: np.ndarray, log_weights: np.ndarray, variable_count: int, free_links: Sequence[Pair]
) -> np.ndarray:
    """Return [source, target], over the DAGs made of `families` in which each of `free_links` is adjacent."""
    parents, subsets = families[:, 1:], np.arange(1 << variable_count)
    masks = np.where(parents == PAD, 0, 1 << parents.clip(0)).sum(axis=1)
    table = np.full((variable_count, len(subsets)), -np.inf)
    table[families[:, 0], masks] = log_weights
    table -= table.max(axis=1, keepdims=True)
    log_totals, probabilities = [], []
    for arcs in product(*((link, link[::-1]) for link in free_links)):
        oriented = table.copy()
        for source, target in arcs:
            oriented[target, subsets >> source & 1 == 0] = -np.inf
        with np.errstate(invalid="ignore", divide="ignore"):
            log_total, arc_probabilities = _sum_over_dags(_sum_over_subsets(oriented))
        log_totals.append(log_total)
        probabilities.append(arc_probabilities)
    return np.average(probabilities, 0, np.exp(np.array(log_totals) - max(log_totals))).clip(0, 1)


def _sum_over_subsets(table: np.ndarray) -> np.ndarray:
    """Turn the weights [child, parent set] into A, in place."""
    for variable in range(len(table)):
        halves = table.reshape(len(table), -1, 2, 1 << variable)
        np.logaddexp(halves[:, :, 0], halves[:, :, 1], out=halves[:, :, 1])
    return table


def _sum_over_dags(sums: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the log-weight of all DAGs and the arc probabilities, given A."""
    variable_count, subset_count = sums.shape
    bits = 1 << np.arange(variable_count)
    is_member = np.arange(subset_count)[:, None] & bits > 0  # [subset, variable]
    signs = np.where(is_member.sum(axis=1) % 2, 1.0, -1.0)
    sink_sets = [_list_sink_sets(sums, subset) for subset in range(subset_count)]
    forward, parts = (
        np.zeros(subset_count),
        np.full((2, subset_count), -np.inf),
    )  # The negative, the positive.
    for subset, (sinks, log_products) in enumerate(sink_sets):
        if subset:
            negative, positive = parts[:, subset]
            forward[subset] = (
                positive + np.log(max(-np.expm1(negative - positive), 0)) if positive > negative else -np.inf
            )
        cells = (signs[sinks] > 0).astype(int), subset | sinks
        parts[cells] = np.logaddexp(parts[cells], forward[subset] + log_products)
    log_total, probabilities = forward[-1], np.zeros((variable_count, variable_count))
    backward = np.zeros(subset_count)
    for subset in reversed(range(subset_count - 1) if log_total > -np.inf else ()):
        sinks, log_products = sink_sets[subset]
        log_terms = log_products + backward[subset | sinks]
        if (scale := log_terms.max()) == -np.inf:
            backward[subset] = -np.inf
            continue
        terms = signs[sinks] * np.exp(log_terms - scale)
        backward[subset] = scale + np.log(max(terms.sum(), 0))
        # The probability that `subset` holds exactly the non-descendants of each child.
        shares = terms @ is_member[sinks] * np.exp(forward[subset] + scale - log_total)
        probabilities -= np.nan_to_num(np.expm1(sums[:, subset & ~bits].T - sums[:, subset])) * shares
    return float(log_total), probabilities


def _list_sink_sets(sums: np.ndarray, subset: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each non-empty set T outside `subset`, and log Π_{v in T} A_v(`subset`)."""
    sinks, log_products = np.zeros(1, np.int64), np.zeros(1)
    for variable in range(len(sums)):
        if not subset >> variable & 1:
            sinks = np.concatenate([sinks, sinks | 1 << variable])
            log_products = np.concatenate([log_products, log_products + sums[variable, subset]])
    return sinks[1:], log_products[1:]
