"""The sums of an evaluation. All are integers, so accumulators merge exactly and in any order."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from operator import mul
from typing import Any

import numpy as np

MAX_UNKNOWN_VALUES = 20
NO_PREDICTION = -1
FIXED_POINT_SCALE = 1 << 40  # Sums of logarithms are integers, in units of 1 / FIXED_POINT_SCALE nats.

_HISTOGRAM_CELLS = 1 << 19
_MAX_BINS = 1 << 16
_MIN_BINS = 1 << 8
LOGIT_SCALE = 4.0

type PairCounts = Counter[tuple[int, int]]


@dataclass
class EvaluationAccumulator:
    """Partial sums over rows. Rows are weighted, except in `cell_counts` and `unknown_values`."""

    row_count: int = 0
    impossible_row_count: int = 0
    log_likelihood: int = 0
    cell_counts: np.ndarray | int = 0  # [missing or unseen, variable]
    columns: frozenset[str] = frozenset()  # The names of the input columns.
    log_loss: int = 0
    confusion: PairCounts = field(default_factory=Counter)  # By actual and predicted class.
    histograms: np.ndarray | int = 0  # [class, whether it is the actual class, bin of its probability]
    unknown_values: Counter[str] = field(default_factory=Counter)  # Truncated by `truncate_values`.
    # For alignment: counts by (this model's state, the other model's state), per column and for the target.
    state_pairs: Mapping[str, PairCounts] = field(default_factory=dict)
    class_pairs: PairCounts = field(default_factory=Counter)
    error_counters: np.ndarray | int = 0  # From `count_errors`.
    regression_sums: Counter[str] = field(default_factory=Counter)  # None is negative.


def merge_accumulators(first: EvaluationAccumulator, second: EvaluationAccumulator) -> EvaluationAccumulator:
    """Return the accumulator of the rows of both arguments."""
    merged: dict[str, Any] = {}
    for name in (member.name for member in fields(EvaluationAccumulator)):
        left, right = getattr(first, name), getattr(second, name)
        if name == "state_pairs":
            merged[name] = {
                column: left.get(column, Counter()) + right.get(column, Counter()) for column in left | right
            }
        else:
            merged[name] = left | right if isinstance(left, frozenset) else left + right
    merged["unknown_values"] = truncate_values(merged["unknown_values"])
    return EvaluationAccumulator(**merged)


def truncate_values(value_counts: Counter[str]) -> Counter[str]:
    """Return the first MAX_UNKNOWN_VALUES values in sorted order, whose counts stay exact in any merge."""
    return Counter(dict(sorted(value_counts.items())[:MAX_UNKNOWN_VALUES]))


def sum_fixed_point(log_values: np.ndarray, weights: np.ndarray) -> int:
    """Return the weighted sum of `log_values` in units of 1 / FIXED_POINT_SCALE."""
    return sum(map(mul, map(int, np.rint(log_values * FIXED_POINT_SCALE).tolist()), weights.tolist()))


def count_pairs(actual: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> PairCounts:
    """Return the total weight of each (`actual`, `predicted`) pair."""
    span = int(predicted.max(initial=0)) - NO_PREDICTION + 1
    pairs, inverse = np.unique(
        actual.astype(np.int64) * span + predicted - NO_PREDICTION, return_inverse=True
    )
    totals = np.zeros(len(pairs), np.int64)
    np.add.at(totals, inverse, weights)
    keys = zip((pairs // span).tolist(), (pairs % span + NO_PREDICTION).tolist(), strict=True)
    return Counter(dict(zip(keys, totals.tolist(), strict=True)))


def compute_score_histograms(
    log_posteriors: np.ndarray, actual: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return weights as [class, is actual, bin]. Binning by log-odds resolves probabilities near 0 and 1."""
    class_count = len(log_posteriors)
    # An odd count puts probability 0.5 at the centre of a bin.
    bin_count = min(max(_HISTOGRAM_CELLS // class_count, _MIN_BINS), _MAX_BINS) - 1
    histograms = np.zeros((class_count, 2 * bin_count), np.int64)
    for class_index, log_values in enumerate(np.clip(log_posteriors, -1e6, -1e-300)):
        logits = log_values - np.log(-np.expm1(log_values))
        bin_indices = (1 + logits / (np.abs(logits) + LOGIT_SCALE)) * (bin_count / 2)
        np.add.at(
            histograms[class_index],
            bin_indices.astype(np.int64) + bin_count * (actual == class_index),
            weights,
        )
    return histograms.reshape(class_count, 2, bin_count)


def compute_auc(histograms: np.ndarray) -> float | None:
    """Return the macro-averaged one-vs-rest AUC of the classes that occur, or None if only one occurs."""
    areas = []
    for negatives, positives in histograms.astype(float):
        if negatives.any() and positives.any():
            areas.append(
                positives @ (np.cumsum(negatives) - negatives / 2) / (positives.sum() * negatives.sum())
            )
    return float(np.mean(areas)) if areas else None
