"""The best division of one parent's states into two groups, as subroutines of the tree kernel.

All quantities are in nats. A split's value is its gain in log-likelihood minus the code length of its groups.
"""

import math
from typing import NamedTuple

import numpy as np

from bnspark.jit import compile_inlined, compile_subroutine

_MAX_ITERATIONS = 8


class PairTable(NamedTuple):
    """The nonzero counts of one parent and the child at one node. A row is an occupied parent state."""

    states: np.ndarray  # int64 [row]: the parent's state, ascending
    offsets: np.ndarray  # int64 [row + 1]: row i has the entries offsets[i]:offsets[i + 1]
    child_states: np.ndarray  # int64 [entry]
    counts: np.ndarray  # float64 [entry]


@compile_subroutine
def _compute_n_log_n(count: float) -> float:
    return count * math.log(count) if count > 1e-9 else 0.0


@compile_subroutine
def compute_log_likelihood(counts: np.ndarray) -> float:
    """Return the maximum log-likelihood of `counts` under one distribution."""
    total = terms = 0.0
    for count in counts:
        total += count
        terms += _compute_n_log_n(count)
    return terms - _compute_n_log_n(total)


@compile_subroutine
def compute_split_cost(row_count: int, right_count: int, is_ordered: bool) -> float:
    """Return the code length of a threshold, or else of the smaller group's size and members."""
    if is_ordered:
        return math.log(row_count - 1)
    left_count = row_count - right_count
    subsets = math.lgamma(row_count + 1.0) - math.lgamma(right_count + 1.0) - math.lgamma(left_count + 1.0)
    return math.log(row_count // 2) + subsets - (math.log(2.0) if left_count == right_count else 0.0)


@compile_inlined
def scan_rows(
    table: PairTable, row_count: int, totals: np.ndarray, is_cumulative: bool, moved: np.ndarray
) -> int:
    """Return the row that is best separated from the rest: alone, or with all earlier rows.

    `totals` are the child's counts at the node. `moved` is a buffer of the same length.
    """
    total = 0.0
    for state in range(len(totals)):
        total += totals[state]
        moved[state] = 0.0
    best_row, best_gain, cell_terms, moved_total = 0, -np.inf, 0.0, 0.0
    for row in range(row_count - is_cumulative):
        if not is_cumulative:
            cell_terms = moved_total = 0.0
        for entry in range(table.offsets[row], table.offsets[row + 1]):
            state, count = table.child_states[entry], table.counts[entry]
            before = moved[state]
            cell_terms += _compute_n_log_n(before + count) + _compute_n_log_n(totals[state] - before - count)
            cell_terms -= _compute_n_log_n(before) + _compute_n_log_n(totals[state] - before)
            moved[state] += count * is_cumulative
            moved_total += count
        gain = cell_terms - _compute_n_log_n(moved_total) - _compute_n_log_n(total - moved_total)
        if gain > best_gain + 1e-12 * total:
            best_row, best_gain = row, gain
    return best_row


@compile_inlined
def sum_groups(table: PairTable, row_count: int, groups: np.ndarray, group_counts: np.ndarray) -> int:
    """Fill `group_counts` ([group, child state]), and return the number of rows in group 1."""
    for state in range(group_counts.shape[1]):
        group_counts[0, state] = group_counts[1, state] = 0.0
    right_count = 0
    for row in range(row_count):
        right_count += groups[row]
        for entry in range(table.offsets[row], table.offsets[row + 1]):
            group_counts[groups[row], table.child_states[entry]] += table.counts[entry]
    return right_count


@compile_inlined
def cluster_rows(
    table: PairTable, row_count: int, groups: np.ndarray, group_counts: np.ndarray, log_ratios: np.ndarray
) -> None:
    """Improve `groups` by 2-means under the KL divergence. Both groups stay nonempty."""
    cardinality = len(log_ratios)
    for iteration in range(_MAX_ITERATIONS):
        right_count = sum_groups(table, row_count, groups, group_counts)
        left_total = right_total = 0.0
        for state in range(cardinality):
            left_total += group_counts[0, state]
            right_total += group_counts[1, state]
        for state in range(cardinality):
            left, right = group_counts[0, state], group_counts[1, state]
            prior = (left + right) / (left_total + right_total)
            if prior > 0:
                log_ratios[state] = math.log(
                    (right + prior) * (left_total + 1) / ((left + prior) * (right_total + 1))
                )
        # A row that cannot tell the groups apart is cheapest to encode in the larger group.
        bias = math.log(right_count / (row_count - right_count)) if iteration else 0.0
        has_changed = False
        for row in range(row_count):
            preference = bias
            for entry in range(table.offsets[row], table.offsets[row + 1]):
                preference += table.counts[entry] * log_ratios[table.child_states[entry]]
            change = int(preference > 0) - groups[row]
            if change and 0 < right_count + change < row_count:
                groups[row] += change
                right_count += change
                has_changed = True
        if not has_changed:
            break
