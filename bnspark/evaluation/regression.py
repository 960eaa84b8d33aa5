"""RMSE, MAE and the coverage of the interval for a continuous target, over the rows that have its number."""

from collections import Counter
from math import sqrt
from typing import Any

import numpy as np

from bnspark.core.bin_values import get_bin_values
from bnspark.core.variables import ColumnEncoding
from bnspark.evaluation.accumulator import FIXED_POINT_SCALE, sum_fixed_point
from bnspark.inference.row_inference import RowScores
from bnspark.inference.row_solver import summarize_bins

_UNIT_PER_RANGE = 2.0**-20  # Errors are summed in this fraction of the column's range, to keep their digits.
_MAX_ERROR = 1e140  # In that unit. Its square must be finite in fixed point.


class RegressionMetrics:
    """The baseline predicts the mean and the interval of `bin_rates`, a distribution over the bins."""

    def __init__(self, column: ColumnEncoding, bin_rates: np.ndarray, interval_level: float) -> None:
        self.interval_level = interval_level
        levels = np.array([[1 - interval_level], [1 + interval_level]]) / 2
        self.baseline = summarize_bins(bin_rates[:, None], column, levels)
        self.unit = float(np.ptp(get_bin_values(column).means) or 1) * _UNIT_PER_RANGE

    def accumulate_errors(self, values: np.ndarray, scores: RowScores, weights: np.ndarray) -> Counter[str]:
        """Return the sums for `values`, the target's numbers. An impossible row gets the baseline."""
        has_value = ~np.isnan(values)
        values, weights = values[has_value], weights[has_value]
        estimates = np.where(scores.possible, scores.estimates, self.baseline)[:, has_value]
        sums = Counter(rows=int(weights.sum()))
        for prefix, (mean, lower, upper) in (("", estimates), ("base_", self.baseline)):
            errors = np.minimum(abs(values - mean) / self.unit, _MAX_ERROR)
            sums[f"{prefix}squared"] = sum_fixed_point(errors**2, weights)
            sums[f"{prefix}absolute"] = sum_fixed_point(errors, weights)
            sums[f"{prefix}covered"] = int(weights[(lower <= values) & (values <= upper)].sum())
        return sums

    def extend_summary(self, summary: dict[str, Any], sums: Counter[str]) -> dict[str, Any]:
        """Return the classification `summary` with these metrics. They are None if no row has a number."""
        base_rate = (
            summary["base_rate"] | {"mean": float(self.baseline[0, 0])} | self._compute_metrics(sums, "base_")
        )
        return (
            summary
            | self._compute_metrics(sums, "")
            | {"interval_level": self.interval_level, "base_rate": base_rate}
        )

    def _compute_metrics(self, sums: Counter[str], prefix: str) -> dict[str, float | None]:
        if not (row_count := sums["rows"]):
            return dict.fromkeys(("rmse", "mae", "coverage"))
        return {
            "rmse": self.unit * sqrt(sums[f"{prefix}squared"] / (FIXED_POINT_SCALE * row_count)),
            "mae": self.unit * (sums[f"{prefix}absolute"] / (FIXED_POINT_SCALE * row_count)),
            "coverage": sums[f"{prefix}covered"] / row_count,
        }
