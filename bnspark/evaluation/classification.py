"""Accuracy, log-loss, AUC and the confusion matrix of a target, over the labelled rows."""

from collections import Counter
from collections.abc import Iterable
from math import fsum, log
from typing import Any

import numpy as np
import pyarrow as pa

from bnspark.core.result import Result
from bnspark.core.variables import MISSING, UNSEEN
from bnspark.errors import DataError, SettingsError
from bnspark.evaluation.accumulator import (
    FIXED_POINT_SCALE,
    NO_PREDICTION,
    EvaluationAccumulator,
    PairCounts,
    compute_auc,
    compute_score_histograms,
    count_pairs,
    sum_fixed_point,
    truncate_values,
)
from bnspark.evaluation.alignment import compute_common_fingerprint, compute_log_adjustment, count_state_pairs
from bnspark.evaluation.curves import compute_curves
from bnspark.inference.costs import minimize_expected_cost
from bnspark.inference.row_inference import UNSEEN_PROBABILITY, RowScores
from bnspark.inference.row_solver import RowSolver
from bnspark.preprocessing.cell_counts import format_names
from bnspark.preprocessing.masking import MIN_VALUE_ROWS
from bnspark.preprocessing.row_encoding import encode_rows
from bnspark.preprocessing.target_classes import TargetClasses
from bnspark.settings import ReadSettings

_MAX_DENSE_CONFUSION_CLASSES = 100  # With more classes, the confusion matrix omits its zeros.


class ClassificationMetrics:
    """Accumulates and summarizes the metrics of `target`. `solver` computes its prior if needed."""

    def __init__(
        self,
        result: Result,
        target: int,
        settings: ReadSettings,
        solver: RowSolver,
        align_with: Result | None,
        costs: np.ndarray | None = None,
    ) -> None:
        self.costs = costs
        self.column = result.variables[target]
        self.classes = TargetClasses(self.column)
        self.settings = settings
        self.other_classes = None if align_with is None else _find_classes(align_with, self.column.name)
        self.quotable_labels = self.classes.labels
        # The class counts in training, or the prior for a network that has no counts.
        counts = _count_labels(result, target)
        if counts is None or not counts[self.classes.states].any():
            frequencies = solver.compute_prior(target)[self.classes.states]
        else:
            frequencies = counts[self.classes.states]
            self.quotable_labels = _select_quotable(zip(self.classes.labels, frequencies, strict=True))
        self.base_rates = frequencies / (frequencies.sum() or 1)

    def accumulate_predictions(
        self, rows: pa.RecordBatch, target_codes: np.ndarray, scores: RowScores, weights: np.ndarray
    ) -> dict[str, Any]:
        """Return the fields of an EvaluationAccumulator that concern the target."""
        actual = self.classes.get_class_indices(target_codes)
        weights = np.where(actual == MISSING, 0, weights)
        log_posteriors = scores.log_posteriors[np.maximum(actual, 0), np.arange(len(actual))]
        losses = -np.where(
            (actual >= 0) & (log_posteriors > -np.inf), log_posteriors, log(UNSEEN_PROBABILITY)
        )
        if self.column.is_continuous:  # A normal tail would let one outlier decide the mean.
            losses = np.minimum(losses, -log(UNSEEN_PROBABILITY))
        class_pairs: PairCounts = Counter()
        if self.other_classes is not None:
            other_codes = encode_rows([self.other_classes.column], rows, self.settings)[0]
            other_actual = self.other_classes.get_class_indices(other_codes)
            weights[other_actual == MISSING] = 0  # Both models must be scored on the same rows.
            losses[(actual == UNSEEN) & (other_actual >= 0)] = 0  # The alignment accounts for these.
            class_pairs = count_state_pairs(actual, other_actual, weights)
        unknown_values: Counter[str] = Counter()
        if (unknown := (actual == UNSEEN) & (weights > 0)).any():
            values = map(str, rows.column(self.column.name).filter(unknown).to_pylist())
            unknown_values = truncate_values(Counter(values))
        if self.costs is None:
            classes = scores.select_best_states()
        else:
            classes, _ = minimize_expected_cost(self.costs, np.exp(scores.log_posteriors))
        predicted = np.where(scores.possible, classes, NO_PREDICTION)
        return {
            "log_loss": sum_fixed_point(losses, weights),
            "confusion": count_pairs(actual, predicted, weights),
            "histograms": compute_score_histograms(scores.log_posteriors, actual, weights),
            "class_pairs": class_pairs,
            "unknown_values": unknown_values,
        }

    def summarize_accumulator(self, accumulator: EvaluationAccumulator) -> dict[str, Any]:
        """Return the keys of the evaluation that concern the target."""
        actual_counts: Counter[int] = Counter()
        for (actual, _), count in accumulator.confusion.items():
            actual_counts[actual] += count
        row_count, unknown_count = actual_counts.total(), actual_counts[UNSEEN]
        # Rows of a class that only the other model has carry no penalty.
        actual_counts[UNSEEN] -= sum(
            count for (actual, _), count in accumulator.class_pairs.items() if actual == MISSING
        )
        self._check_labels(row_count, actual_counts[UNSEEN], accumulator.unknown_values)

        rates = {index: rate for index, rate in enumerate(self.base_rates.tolist()) if rate > 0}
        base_loss = -sum(
            count * log(rates.get(index, UNSEEN_PROBABILITY))
            for index, count in sorted(actual_counts.items())
        )
        adjustment = compute_log_adjustment(accumulator.class_pairs)
        base_class, labels = int(self.base_rates.argmax()), self.classes.labels
        cost, base_cost = {}, {}
        if self.costs is not None:
            base_class = int(minimize_expected_cost(self.costs, self.base_rates)[0])
            cost = {"mean_cost": _compute_mean_cost(self.costs, accumulator.confusion)}
            base_cost = {"mean_cost": _compute_mean_cost(self.costs, accumulator.confusion, base_class)}
        auc = compute_auc(np.asarray(accumulator.histograms))
        other_columns = None if self.other_classes is None else [self.other_classes.column]
        return {
            "target": self.column.name,
            "target_rows": row_count,
            "accuracy": sum(accumulator.confusion[index, index] for index in range(len(labels))) / row_count,
            "log_loss": accumulator.log_loss / (FIXED_POINT_SCALE * row_count) - adjustment / row_count,
            "auc": auc,
            **cost,
            "base_rate": {
                "prediction": labels[base_class],
                "accuracy": actual_counts[base_class] / row_count,
                "log_loss": abs(base_loss - adjustment) / row_count,
                "auc": None if auc is None else 0.5,
                **base_cost,
            },
            "confusion": _format_confusion(labels, accumulator.confusion),
            "curves": compute_curves(np.asarray(accumulator.histograms), self.classes.states),
            "unknown_target_rows": unknown_count,
            "unknown_target_values": sorted(accumulator.unknown_values),
            "target_encoding": compute_common_fingerprint([self.column], other_columns),
        }

    def _check_labels(self, row_count: int, unknown_count: int, unknown_values: Counter[str]) -> None:
        name = self.column.name
        if not row_count:
            raise DataError(
                f"The target '{name}' is empty in every row, or was set by an intervention, "
                "so it cannot be evaluated."
            )
        if unknown_count == row_count:
            input_values, model_values = (
                format_names(values) or f"only values that fewer than {MIN_VALUE_ROWS} rows contain"
                for values in (_select_quotable(sorted(unknown_values.items())), self.quotable_labels)
            )
            raise DataError(
                f"The model has none of the input's values of '{name}'. "
                f"The input has {input_values}; the model has {model_values}."
            )


def _count_labels(result: Result, target: int) -> np.ndarray | None:
    """Return the training rows by state of `target`, without the unlabelled rows in expected counts."""
    for mechanism in result.missingness:
        if mechanism.variable == target:
            return np.array(mechanism.observed_counts)
    if result.counts is None:
        return None
    return np.asarray(result.counts[target].reshape(-1, result.counts[target].shape[-1]).sum(axis=0))


def _compute_mean_cost(costs: np.ndarray, confusion: PairCounts, constant_class: int | None = None) -> float:
    """An unknown class, or a row without a prediction, takes the highest cost that it could have."""

    def get_cost(*classes: int) -> float:
        return float(costs[tuple(index if index >= 0 else slice(None) for index in classes)].max())

    total = fsum(
        count * get_cost(actual, predicted if constant_class is None else constant_class)
        for (actual, predicted), count in confusion.items()
    )
    return total / confusion.total()


def _find_classes(align_with: Result, name: str) -> TargetClasses:
    if name not in align_with.network.names:
        raise SettingsError(f"The target '{name}' is not a variable of the `align_with` model.")
    return TargetClasses(align_with.variables[align_with.network.names.index(name)])


def _select_quotable(value_counts: Iterable[tuple[str, int]]) -> list[str]:
    """Return the values that messages may quote. A rare value could identify a person."""
    return [value for value, count in value_counts if count >= MIN_VALUE_ROWS]


def _format_confusion(labels: list[str], counts: PairCounts) -> dict[str, dict[str, int]]:
    """Return the row counts by actual class, then by predicted class."""
    zeros = dict.fromkeys(labels, 0) if len(labels) <= _MAX_DENSE_CONFUSION_CLASSES else {}
    table = {label: zeros.copy() for label in labels}
    for (actual, predicted), count in sorted(counts.items()):
        if actual >= 0 and predicted >= 0 and count:
            table[labels[actual]][labels[predicted]] = count
    return table
