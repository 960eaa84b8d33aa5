"""The evidence that a mechanism was disturbed in a row: log q(value) - log p(value | parents).

q is the distribution under a disturbance. For r states it is (1 - p) / (r - 1): the value that the mechanism
produced is replaced by any other. For a number, the normal score of the value has a Cauchy distribution. Both
ratios are Bayes factors, so categories and numbers share one scale.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from bnspark.causal.attribution.families import Family, index_values, select_rows
from bnspark.core.bin_values import BinValues, get_bin_values
from bnspark.core.cpds.transformed_normal import TransformedNormal
from bnspark.core.graph.dag import find_ancestors, get_children
from bnspark.core.graph.records import Parents
from bnspark.core.variables import MISSING, UNSEEN
from bnspark.inference.factors import compute_log_sum_exp
from bnspark.inference.row_inference import UNSEEN_PROBABILITY
from bnspark.inference.row_integration import COMMON_TERM, LOWER
from bnspark.inference.row_solver import EncodedRows, RowSolver

_CAUCHY_SCALE = 3.0
_MAX_SCORE = 1e6  # Of a normal score. It keeps sums of squared scores accurate.
_SCORES = np.array([-1.0, 1.0])  # The quantiles at these scores locate a predictive distribution.


def compute_log_factors(family: Family, graph: Parents, rows: EncodedRows, solver: RowSolver) -> np.ndarray:
    """Return the log Bayes factor of `family`, which belongs to `graph`, in each row.

    It is 0 where the child is missing. Unknown parents are summed out, given the child's non-descendants.
    """
    child, indexed = family.child, index_values(rows, solver.numeric_variables)
    log_factors = np.where(rows.codes[child] == UNSEEN, -math.log(UNSEEN_PROBABILITY), 0.0)
    is_observed = rows.codes[child] >= 0
    has_parents = (rows.codes[list(family.parents)] >= 0).all(axis=0)
    if len(indices := np.flatnonzero(is_observed & has_parents)):
        complete = indexed if len(indices) == len(log_factors) else select_rows(indexed, indices)
        log_factors[indices] = (
            _score_values(family, family.condition_on_parents(complete), complete.values[child])
            if family.gaussian
            else _score_states(family, family.compute_probabilities(complete))
        )
    if len(indices := np.flatnonzero(is_observed & ~has_parents)):
        log_factors[indices] = _score_incomplete_rows(family, graph, rows.select_rows(indices), solver)
    if family.gaussian:  # A bin's label and an infinite number have only a state.
        if len(indices := np.flatnonzero(is_observed & has_parents & np.isnan(indexed.values[child]))):
            log_factors[indices] = _score_states(
                family, family.compute_probabilities(select_rows(indexed, indices))
            )
    elif child in indexed.values:
        log_factors += _score_tails(get_bin_values(family.column), indexed.values[child])
    return log_factors


def _score_states(family: Family, probabilities: np.ndarray) -> np.ndarray:
    probabilities = probabilities.clip(UNSEEN_PROBABILITY, 1 - UNSEEN_PROBABILITY)
    return np.log((1 - probabilities) / probabilities / max(family.cpd.shape[-1] - 1, 1))


def _score_values(family: Family, distribution: TransformedNormal, values: np.ndarray) -> np.ndarray:
    """A rounded value gets the least extreme score in its cell. NaN gets 0."""
    margin = get_bin_values(family.column).resolution / 2
    lower, upper = (
        distribution.residual_map(
            (distribution.transform(bound) - distribution.location) / distribution.scale
        )
        for bound in (values - margin, values + margin)
    )
    squares = np.clip(0.0, lower, upper).clip(-_MAX_SCORE, _MAX_SCORE) ** 2
    constant = math.log(math.sqrt(2 / math.pi) / _CAUCHY_SCALE)
    return np.nan_to_num(squares / 2 - np.log1p(squares / _CAUCHY_SCALE**2) + constant)


def _score_tails(bins: BinValues, values: np.ndarray) -> np.ndarray:
    """Return the evidence from the position of each value within the first or the last bin, and 0 elsewhere.

    t = -log P(a value of the bin is as extreme) has the density exp(-t), and 1 / (1 + t)² if disturbed.
    Beyond the training range, the tail decays exponentially.
    """
    log_factors, last_bin = np.zeros(len(values)), len(bins.edges)
    deviation = math.sqrt(np.average(bins.variances, weights=bins.bin_weights) + np.var(bins.means))
    states = np.where(np.isnan(values), MISSING, bins.find_bins(values))
    for state, sign, limit in ((0, -1, bins.minimum), (last_bin, 1, bins.maximum)):
        indices = np.flatnonzero(states == state)
        below = bins.compute_cdf(state, values[indices], inclusive=sign < 0)
        tails = np.maximum(below if sign < 0 else 1 - below, 1 / (1 + bins.bin_weights[state]))
        scale = max(math.sqrt(bins.variances[state]), deviation / 4, bins.cell_width)
        depths = np.clip(sign * (values[indices] - limit) / scale, 0, _MAX_SCORE**2) - np.log(tails)
        log_factors[indices] = depths - 2 * np.log1p(depths)
    return log_factors


def _score_incomplete_rows(
    family: Family, graph: Parents, rows: EncodedRows, solver: RowSolver
) -> np.ndarray:
    child = family.child
    hidden = _remove_columns(rows, sorted(find_ancestors(get_children(graph), [child])), solver)
    results = solver.compute_results(hidden, child, False, ndtr(_SCORES).tolist())
    if (cpd := family.gaussian) is None:
        log_joints = results[:COMMON_TERM]
        observed = log_joints[rows.codes[child], np.arange(log_joints.shape[1])]
        return np.nan_to_num(_score_states(family, np.exp(observed - compute_log_sum_exp(log_joints))))
    (lower, upper), residuals = cpd.transform(results[LOWER:]), cpd.residual_map.invert()(_SCORES)
    scale = np.maximum((upper - lower) / (residuals[1] - residuals[0]), 1e-100)
    distribution = TransformedNormal(lower - scale * residuals[0], scale, cpd.transform, cpd.residual_map)
    return _score_values(family, distribution, rows.values[solver.numeric_variables.index(child)])


def _remove_columns(rows: EncodedRows, variables: Sequence[int], solver: RowSolver) -> EncodedRows:
    is_removed = np.isin(range(len(rows.codes)), variables)
    return replace(
        rows,
        codes=np.where(is_removed[:, None], MISSING, rows.codes),
        values=np.where(is_removed[solver.numeric_variables, None], np.nan, rows.values),
    )
