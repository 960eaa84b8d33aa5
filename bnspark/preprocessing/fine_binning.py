"""Finer bins for the CPDs that can afford them. The search over tables uses the coarse bins."""

import math
from dataclasses import replace

import numpy as np

from bnspark.core.variables import ColumnEncoding
from bnspark.preprocessing.discretization import compute_quantile_edges, get_default_bin_count
from bnspark.preprocessing.encoder_fitting import create_binned_encoding
from bnspark.preprocessing.profiling.sketch import ColumnSketch

MAX_QUANTILE_BINS = 24
_ROWS_PER_QUANTILE_BIN = 500
_MIN_BIN_ROWS = 20
_MIN_BIN_FRACTION = 0.4  # Of a quantile bin, for the bins on both sides of a further quantile edge.
_MAX_SUPERVISED_BINS = 40
_MAX_SUPERVISED_CLASSES = 64
_MAX_COARSE_BINS = 16


def refine_bins(
    column: ColumnEncoding, sketch: ColumnSketch, supervised_edges: tuple[float, ...] = ()
) -> ColumnEncoding:
    """Return `column` with its bins divided at `supervised_edges` and at further quantiles."""
    row_count = sketch.numeric_row_count
    bin_count = min(row_count // _ROWS_PER_QUANTILE_BIN, MAX_QUANTILE_BINS)
    if bin_count <= get_default_bin_count(row_count):
        return column
    order = np.argsort(sketch.numbers)
    values, cumulative = sketch.numbers[order], np.append(0, np.cumsum(sketch.number_counts[order]))
    edges = list(column.edges)
    quantile_edges = compute_quantile_edges(sketch.numbers, sketch.number_counts, bin_count)
    quantile_bin_rows = np.diff([0, *cumulative[np.searchsorted(values, quantile_edges)], row_count])
    for candidates, min_rows in (
        (supervised_edges, _MIN_BIN_ROWS),
        (quantile_edges, max(_MIN_BIN_FRACTION * np.median(quantile_bin_rows), _MIN_BIN_ROWS)),
    ):
        for edge in candidates:
            rank, *ranks = cumulative[np.searchsorted(values, [edge, *edges])].tolist()
            if min(abs(rank - other) for other in (0, row_count, *ranks)) >= min_rows:
                edges.append(edge)
    refined = create_binned_encoding(column, sketch, tuple(sorted(edges)), "")
    return replace(refined, reason=column.reason)


def select_coarse_edges(column: ColumnEncoding, sketch: ColumnSketch) -> tuple[float, ...]:
    """Return the edges of about equal weight among those that `column` took from an initial model."""
    if len(column.edges) < _MAX_COARSE_BINS:
        return column.edges
    bins = np.searchsorted(column.edges, sketch.numbers, "right").astype(float)
    cuts = compute_quantile_edges(bins, sketch.number_counts, get_default_bin_count(sketch.numeric_row_count))
    return tuple(column.edges[math.ceil(cut) - 1] for cut in cuts)


def map_to_coarse_states(column: ColumnEncoding, coarse_edges: tuple[float, ...]) -> np.ndarray:
    """Return the coarse state of each state of `column`. States that are not bins stay distinct."""
    bins = np.searchsorted(coarse_edges, [-np.inf, *column.edges], "right")
    return np.append(bins, bins[-1] + 1 + np.arange(len(column.states) - len(bins))).astype(np.int32)


def find_optimal_cuts(counts: np.ndarray) -> list[int]:
    """Return the cuts of `counts` [candidate bin, class] that minimize the classes' description length.

    Unlike recursive splitting, dynamic programming isolates a narrow interval whose classes differ.
    """
    candidate_count, class_count = counts.shape
    if class_count > _MAX_SUPERVISED_CLASSES:
        return []
    cumulative = np.vstack([np.zeros(class_count), np.cumsum(counts, axis=0, dtype=float)])
    costs = []  # costs[end - 1][start], in nats
    for end in range(1, candidate_count + 1):
        intervals = cumulative[end] - cumulative[:end]
        totals = np.maximum(intervals.sum(axis=1), 1)
        fit = totals * np.log(totals) - (intervals * np.log(np.maximum(intervals, 1))).sum(axis=1)
        costs.append(fit + (class_count - 1) / 2 * np.log(totals))
    cut_penalty = math.log(candidate_count) / 2
    while True:
        best, starts = np.zeros(candidate_count + 1), [0]
        for end, interval_costs in enumerate(costs, 1):
            starts.append(int(np.argmin(best[:end] + interval_costs)))
            best[end] = best[starts[end]] + interval_costs[starts[end]] + cut_penalty
        cuts = [starts[-1]]
        while cuts[-1]:
            cuts.append(starts[cuts[-1]])
        if len(cuts) <= _MAX_SUPERVISED_BINS:
            return cuts[-2::-1]
        cut_penalty = 2 * cut_penalty + 1
