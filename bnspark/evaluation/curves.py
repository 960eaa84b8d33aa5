"""One-vs-rest ROC and calibration curves, from the score histograms of an evaluation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bnspark.core.variables import MIN_VALUE_ROWS
from bnspark.evaluation.accumulator import LOGIT_SCALE, compute_auc

MAX_CURVE_CLASSES = 10  # The most frequent classes get curves.
MAX_ROC_SEGMENTS = 50
MAX_CALIBRATION_GROUPS = 10

_DECIMALS = 5


def compute_curves(histograms: np.ndarray, states: Sequence[int]) -> list[dict[str, Any]]:
    """Return the curves of each class that has MIN_VALUE_ROWS positive and negative rows.

    `histograms` is [class, is actual, bin], and `states` has the target's state index for each class. `roc`
    has [false positive rate, true positive rate, threshold] by descending threshold. `calibration` has [mean
    predicted probability, observed rate, row count] for groups of similar size. No point describes fewer
    than MIN_VALUE_ROWS rows.
    """
    totals = histograms.sum(axis=2)
    ranked = np.argsort(-totals[:, 1], kind="stable")[:MAX_CURVE_CLASSES]
    return [
        {
            "state": int(states[index]),
            "auc": compute_auc(histograms[[index]]),
            "roc": _compute_roc(histograms[index]),
            "calibration": _compute_calibration(histograms[index]),
        }
        for index in sorted(ranked)
        if totals[index].min() >= MIN_VALUE_ROWS
    ]


def _compute_probabilities(bin_positions: np.ndarray, bin_count: int) -> np.ndarray:
    """Invert the binning of `compute_score_histograms`. Position i is the lower edge of bin i."""
    squashed = 2 * bin_positions / bin_count - 1
    logits = LOGIT_SCALE * squashed / np.maximum(1 - np.abs(squashed), 1e-12)
    return np.asarray((1 + np.tanh(logits / 2)) / 2)


def _find_group_starts(weights: np.ndarray, row_counts: np.ndarray, max_groups: int) -> np.ndarray:
    """Return the first bin of each group. Groups have similar `weights`, and MIN_VALUE_ROWS or more rows."""
    midpoints = (np.cumsum(weights) - weights / 2) / weights.sum()
    occupied = np.flatnonzero(row_counts)
    candidates = occupied[np.unique((midpoints[occupied] * max_groups).astype(int), return_index=True)[1]]
    rows_before = np.cumsum(row_counts) - row_counts
    starts = [candidates[0]]
    for start in candidates[1:]:
        group_rows = rows_before[start] - rows_before[starts[-1]]
        if min(group_rows, row_counts.sum() - rows_before[start]) >= MIN_VALUE_ROWS:
            starts.append(start)
    return np.array(starts)


def _compute_roc(histogram: np.ndarray) -> list[list[float]]:
    rates = histogram / histogram.sum(axis=1, keepdims=True)
    starts = _find_group_starts(rates.sum(axis=0), histogram.sum(axis=0), MAX_ROC_SEGMENTS)
    cumulative_rates = np.cumsum(np.add.reduceat(rates, starts, axis=1)[:, ::-1], axis=1)
    thresholds = _compute_probabilities(starts[::-1], histogram.shape[1])
    thresholds = np.floor(thresholds * 10**_DECIMALS) / 10**_DECIMALS  # Rounding up could exclude a row.
    points: list[list[float]] = np.column_stack([*cumulative_rates, thresholds]).round(_DECIMALS).tolist()
    return points


def _compute_calibration(histogram: np.ndarray) -> list[list[float]]:
    row_counts, bin_count = histogram.sum(axis=0), histogram.shape[1]
    starts = _find_group_starts(row_counts, row_counts, MAX_CALIBRATION_GROUPS)
    predicted = row_counts * _compute_probabilities(np.arange(bin_count) + 0.5, bin_count)
    sums = np.add.reduceat(np.array([predicted, histogram[1], row_counts]), starts, axis=1)
    return [
        [round(expected / total, _DECIMALS), round(positives / total, _DECIMALS), round(total)]
        for expected, positives, total in sums.T.tolist()
    ]
