"""Fill the cells of continuous columns: with the posterior mean, or with a draw from the joint posterior."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnspark.core.bin_values import get_bin_values
from bnspark.inference.factors import compute_log_sum_exp
from bnspark.inference.row_inference import UNSEEN_PROBABILITY
from bnspark.inference.row_integration import COMMON_TERM, LOWER, TARGET_MEAN
from bnspark.inference.row_solver import EncodedRows, RowSolver


class SelectedNumbers(NamedTuple):
    numbers: np.ndarray  # Rounded like the column's values, and inside their range.
    states: np.ndarray  # The bin of each number.
    posteriors: np.ndarray  # [bin, row]
    is_impossible: np.ndarray


class NumberSelector:
    """Picklable, and safe to share between threads."""

    def __init__(self, solver: RowSolver) -> None:
        self._solver = solver

    def select_numbers(self, rows: EncodedRows, variable: int, levels: np.ndarray | None) -> SelectedNumbers:
        """Return the posterior mean of `variable` in each row, or its posterior quantile at `levels`."""
        bin_values, rows = (
            get_bin_values(self._solver.columns[variable]),
            self._solver.remove_column(rows, variable),
        )
        bounds = (0.5, 0.5) if levels is None else np.stack([levels, levels])
        results = self._solver.compute_results(rows, variable, False, bounds)
        log_joints = results[: len(bin_values.means)]
        is_impossible = log_joints.max(axis=0) + results[COMMON_TERM] == -np.inf
        if len(indices := np.flatnonzero(is_impossible)):
            bounds = bounds if isinstance(bounds, tuple) else bounds[:, indices]
            results[:, indices] = self._solver_without_zeros.compute_results(
                rows.select_rows(indices), variable, False, bounds
            )
        numbers = bin_values.round_values(results[TARGET_MEAN if levels is None else LOWER])
        posteriors = np.exp(log_joints - compute_log_sum_exp(log_joints))
        return SelectedNumbers(numbers, bin_values.find_bins(numbers), posteriors, is_impossible)

    @cached_property
    def _solver_without_zeros(self) -> RowSolver:
        return RowSolver(
            self._solver.network, self._solver.megabytes, self._solver.columns, UNSEEN_PROBABILITY
        )
