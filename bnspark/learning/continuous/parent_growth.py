"""Add the parents that a search over bins missed, by regressions on the rows that have a whole family.

A table cannot afford many binned parents, and in a series the variable's own past takes one of them.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from bnspark.core.graph.dag import Reachability
from bnspark.core.graph.records import Arc, Parents
from bnspark.core.parallel import map_parallel
from bnspark.core.variables import ColumnEncoding
from bnspark.learning.continuous.family_fits import compute_verified_cost
from bnspark.learning.continuous.incomplete import MIN_COMPLETE_SHARE
from bnspark.learning.continuous.sample_model import NumericTable
from bnspark.learning.continuous.sample_scores import MISFIT_BITS_PER_ARC, score_complete_rows
from bnspark.learning.structure.constraints.prior_knowledge import StructureConstraints
from bnspark.learning.structure.scores.local_score import LocalScore
from bnspark.statistics.value_sample import RowSample

type _Candidate = tuple[int, ...]  # Parents that are added together.

_MAX_ADDITIONS, _MAX_VERIFIED_CANDIDATES = 6, 2  # For each variable, and for each addition.
_SCREENING_ROWS = 1 << 14
_MIN_STATISTIC = 16.0  # Twice the log-likelihood ratio of a candidate that is worth a fit.


def grow_parents(
    table: NumericTable,
    sample: RowSample,
    graph: Parents,
    score: LocalScore,
    constraints: StructureConstraints,
) -> tuple[Parents, list[Arc]]:
    """Return `graph` with further parents for the variables that are not conditioned, and the new arcs.

    `constraints` must have the cardinalities of the coarse states.
    """
    grown, arcs, paths = list(graph), [], Reachability(graph)
    lag_pairs = _list_consecutive_lags(table.columns)
    for child in sorted(set(range(len(graph))) - constraints.conditioned):
        for _ in range(_MAX_ADDITIONS):
            parents = grown[child]
            allowed = [
                parent
                for parent in np.flatnonzero(constraints.allowed_arcs[:, child]).tolist()
                if parent not in parents
                and not table.measurements.isdisjoint((child, *parents, parent))
                and not paths.has_path(child, parent)
            ]
            for groups in (zip(allowed, strict=True), filter(set(allowed).issuperset, lag_pairs)):
                candidates = [
                    group for group in groups if constraints.is_within_limits(child, (*parents, *group))
                ]
                ranked = _rank_candidates(sample.cells[:, :_SCREENING_ROWS], child, parents, candidates)
                gains = map_parallel(partial(_compute_gain, table, sample, score, child, parents), ranked)
                if max(gains, default=0) > 0:
                    break
            else:
                break
            best = ranked[int(np.argmax(gains))]
            grown[child] = tuple(sorted((*parents, *best)))
            for parent in best:
                paths.add_arc(parent, child)
                arcs.append(Arc(parent, child, False, max(gains) * table.row_count))
    return tuple(grown), arcs


def _list_consecutive_lags(columns: Sequence[ColumnEncoding]) -> list[_Candidate]:
    """Return each measurement at two consecutive lags. Its change can matter where neither value does."""
    indices = {
        (column.current_variable or column.name, column.lag): index
        for index, column in enumerate(columns)
        if column.is_measurement
    }
    return [
        (index, indices[name, lag + 1])
        for (name, lag), index in indices.items()
        if (name, lag + 1) in indices
    ]


def _rank_candidates(
    cells: np.ndarray, child: int, parents: Sequence[int], candidates: Sequence[_Candidate]
) -> list[_Candidate]:
    """Return the few `candidates` whose values or magnitudes best predict the child's linear residual."""
    is_complete = ~np.isnan(cells[[child, *parents]]).any(axis=0)
    family, statistics = cells[[*parents, child]][:, is_complete], {}
    for candidate in candidates:
        values = cells[list(candidate)].compress(is_complete, axis=1)
        is_observed = ~np.isnan(values).any(axis=0)
        if (row_count := int(is_observed.sum())) <= 4 * len(family):
            continue
        values = values.compress(is_observed, axis=1)
        values = values - values.mean(axis=1, keepdims=True)
        covariance = np.cov(np.vstack([values, np.abs(values), family.compress(is_observed, axis=1)]))
        scales = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
        correlation = covariance / np.outer(scales, scales) + 1e-9 * np.eye(len(scales))
        # The last diagonal entry of an inverse is the reciprocal of the child's residual variance.
        reduced = correlation[-len(family) :, -len(family) :]
        ratio = np.linalg.inv(correlation)[-1, -1] / np.linalg.inv(reduced)[-1, -1]
        if ratio > 2**MISFIT_BITS_PER_ARC and row_count * math.log(ratio) > _MIN_STATISTIC:
            statistics[candidate] = ratio
    return sorted(statistics, key=lambda candidate: -statistics[candidate])[:_MAX_VERIFIED_CANDIDATES]


def _compute_gain(
    table: NumericTable,
    sample: RowSample,
    score: LocalScore,
    child: int,
    parents: Sequence[int],
    added: _Candidate,
) -> float:
    """Return the bits per row that the parents `added` save, net of their cost."""
    scores = score_complete_rows(table, sample, (child, *parents, *added), score)
    if scores is None or scores.mask.sum() < MIN_COMPLETE_SHARE * sample.row_count:
        return 0.0
    before = min(compute_verified_cost(scores, child, parents), 0) if parents else 0.0
    return (before - compute_verified_cost(scores, child, sorted((*parents, *added)))) / scores.row_count
