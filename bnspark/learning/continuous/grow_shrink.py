"""The best parents of a linear Gaussian variable among its predecessors, by greedy selection."""

import math
from typing import NamedTuple

import numpy as np

from bnspark.jit import compile_subroutine
from bnspark.learning.continuous.regression import MIN_PIVOT

_MAX_STEPS = 200
_MIN_RESIDUAL = 1e-12


class LinearProblem(NamedTuple):
    covariances: np.ndarray  # [matrix, variable, variable], standardized
    matrix_indices: np.ndarray  # [child]
    row_counts: np.ndarray  # [child]
    arc_costs: np.ndarray  # [child, parent], in bits
    thresholds: np.ndarray  # [child, parent]: the squared partial correlation above which the arc pays


class Families(NamedTuple):
    """A slot for each variable, and two more for trials."""

    parents: np.ndarray  # [slot, index]; its width is the limit on parents
    counts: np.ndarray  # [slot]
    costs: np.ndarray  # [slot], in bits
    improves: np.ndarray  # bool [slot, variable]: adding the variable would lower the cost


class Scratch(NamedTuple):
    factor: np.ndarray  # [index, variable]: the rows of a Cholesky factorization that pivots on the parents
    partials: np.ndarray  # [2, variable]: the variance, and the covariance with the child, given the parents
    inverse: np.ndarray  # [index]


@compile_subroutine
def _condition_on_parent(
    covariance: np.ndarray, scratch: Scratch, index: int, parent: int, child: int
) -> None:
    """Make `parent` row `index` of the factor. The row is zero if the earlier parents determine it."""
    row, variances, covariances = scratch.factor[index], scratch.partials[0], scratch.partials[1]
    scale, source = (
        1 / math.sqrt(variances[parent]) if variances[parent] > MIN_PIVOT else 0.0,
        covariance[parent],
    )
    for variable in range(len(row)):
        row[variable] = source[variable] * scale
    for earlier in range(index):
        other = scratch.factor[earlier]
        weight = other[parent] * scale
        for variable in range(len(row)):
            row[variable] -= weight * other[variable]
    weight = row[child]
    for variable in range(len(row)):
        variances[variable] -= row[variable] * row[variable]
        covariances[variable] -= weight * row[variable]


@compile_subroutine
def _find_deletion(scratch: Scratch, parents: np.ndarray, child: int, thresholds: np.ndarray) -> int:
    """Return the index of the parent that falls furthest short of its threshold, or -1."""
    factor, column, residual = scratch.factor, scratch.inverse, max(scratch.partials[0, child], _MIN_RESIDUAL)
    worst, worst_margin = -1, 0.0
    for index in range(len(parents)):
        slope = precision = 0.0
        for later in range(index, len(parents)):  # Forward substitution gives a column of the inverse factor.
            remainder = 1.0 if later == index else 0.0
            for between in range(index, later):
                remainder -= factor[between, parents[later]] * column[between]
            pivot = factor[later, parents[later]]
            column[later] = remainder / pivot if pivot else 0.0
            slope += column[later] * factor[later, child]
            precision += column[later] * column[later]
        square = slope * slope / (precision * residual + slope * slope) if precision else 0.0
        margin = square * (1 + 1e-9) - thresholds[parents[index]]
        worst = index if margin < worst_margin else worst
        worst_margin = min(margin, worst_margin)
    return worst


@compile_subroutine
def select_parents(
    problem: LinearProblem,
    families: Families,
    scratch: Scratch,
    positions: np.ndarray,
    slot: int,
    child: int,
    limit: int,
    added: int | np.int64,
    removed: int | np.int64,
) -> None:
    """Improve the family in `slot`. The candidates are `added` and those before `limit`, except `removed`."""
    covariance, thresholds = problem.covariances[problem.matrix_indices[child]], problem.thresholds[child]
    parents, improves = families.parents[slot], families.improves[slot]
    variances, covariances, count = scratch.partials[0], scratch.partials[1], 0
    for parent in parents[: families.counts[slot]]:
        parents[count] = parent
        count += parent != removed
    factored_count = -1
    for step in range(_MAX_STEPS + 1):
        if factored_count < 0:
            for variable in range(len(positions)):
                variances[variable], covariances[variable] = (
                    covariance[variable, variable],
                    covariance[child, variable],
                )
        for index in range(max(factored_count, 0), count):
            _condition_on_parent(covariance, scratch, index, parents[index], child)
        factored_count, residual = count, max(variances[child], _MIN_RESIDUAL)
        for variable in range(len(positions)):
            bound = thresholds[variable] * variances[variable] * residual
            is_useful = (covariances[variable] ** 2 > bound) & (variances[variable] > MIN_PIVOT)
            improves[variable] = is_useful | (thresholds[variable] < 0)
        for parent in parents[:count]:
            improves[parent] = False
        if step == _MAX_STEPS:
            break
        best, best_margin = -1, -np.inf
        for variable in range(len(positions) if count < len(parents) else 0):
            if (
                improves[variable]
                and (positions[variable] < limit or variable == added)
                and variable != removed
            ):
                margin = covariances[variable] ** 2 / (max(variances[variable], MIN_PIVOT) * residual)
                best = variable if margin - thresholds[variable] > best_margin else best
                best_margin = max(margin - thresholds[variable], best_margin)
        if best >= 0:
            parents[count] = best
            count += 1
            continue
        worst = _find_deletion(scratch, parents[:count], child, thresholds)
        if worst < 0:
            break
        parents[worst], factored_count = parents[count - 1], -1
        count -= 1
    cost = problem.row_counts[child] * math.log2(max(variances[child], _MIN_RESIDUAL)) / 2
    for parent in parents[:count]:
        cost += problem.arc_costs[child, parent]
    families.counts[slot], families.costs[slot] = count, cost
