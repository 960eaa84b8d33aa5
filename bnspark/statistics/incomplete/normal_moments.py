"""The E-step for a multivariate normal distribution: moments with each missing cell at its expectation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bnspark.jit import compile_nonallocating_kernel
from bnspark.statistics.moments import ROUNDING_OFFSET, ROUNDING_OFFSET_BITS, MomentRequest, Moments

_RIDGE = 1e-9


@dataclass(frozen=True, eq=False)
class ExpectedMomentRequest(MomentRequest):
    """The expected moments under `model`, which has the same features. There must be no conditions."""

    model: Moments = field(kw_only=True)

    def find_usable_rows(self, columns: Sequence[np.ndarray], row_count: int) -> np.ndarray:
        return np.ones(row_count, bool)

    def add_rows(self, tile: np.ndarray, groups: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
        self._fill_tile(tile, len(groups), weights, sums)
        super().add_rows(tile, groups, weights, sums)

    def fill_cells(self, cells: np.ndarray) -> np.ndarray:
        """Return `cells` [feature, row] with each NaN replaced by its conditional mean."""
        centers, factors = (array[:, None] for array in self.scaling)
        tile = np.vstack([np.zeros(cells.shape[1]), (cells - centers) * factors])
        self._fill_tile(
            tile, cells.shape[1], np.empty(0, np.int64), np.zeros((1, len(tile), len(tile)), np.int64)
        )
        return np.where(np.isnan(cells), tile[1:] / factors + centers, cells)

    @cached_property
    def _scaled_model(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the precision matrix of the scaled features."""
        factors, covariance = self.scaling[1], self.model.covariances[0]
        deviations = np.sqrt(covariance.diagonal())
        precision = np.linalg.inv(
            covariance / np.outer(deviations, deviations) + _RIDGE * np.eye(len(factors))
        )
        return self.model.means[0] * factors, precision / np.outer(deviations * factors, deviations * factors)

    def _fill_tile(self, tile: np.ndarray, row_count: int, weights: np.ndarray, sums: np.ndarray) -> None:
        width = len(self.features)
        scratch = np.empty(width, np.int64), np.empty((2, width)), np.empty((width, width))
        _fill_missing_cells(tile[1:], row_count, weights, *self._scaled_model, self.unit, *scratch, sums[0])


@compile_nonallocating_kernel
def _fill_missing_cells(
    features: np.ndarray,
    row_count: int,
    weights: np.ndarray,
    means: np.ndarray,
    precision: np.ndarray,
    limit: float,
    missing: np.ndarray,
    vectors: np.ndarray,
    inverse: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill the cells, and add their conditional covariance to `sums`, whose first row is for the constant.

    With the precision matrix Λ, the missing cells m have the covariance C = inv(Λ_mm), and the mean
    μ_m - C Λ_mo (x_o - μ_o).
    """
    deviations, gradient = vectors[0], vectors[1]
    for row in range(row_count):
        count = 0
        for feature in range(len(means)):
            is_known = np.isfinite(features[feature, row])
            deviations[feature] = features[feature, row] - means[feature] if is_known else 0.0
            missing[count] = feature
            count += not is_known
        for first in range(count):
            precision_row, total = precision[missing[first]], 0.0
            for feature in range(len(means)):
                total += precision_row[feature] * deviations[feature]
            gradient[first] = total
            for second in range(count):
                inverse[first, second] = precision_row[missing[second]]
        for pivot in range(count):  # Gauss-Jordan elimination in place.
            reciprocal, inverse[pivot, pivot] = 1 / inverse[pivot, pivot], 1.0
            for second in range(count):
                inverse[pivot, second] *= reciprocal
            for first in range(count):
                if first != pivot:
                    factor, inverse[first, pivot] = inverse[first, pivot], 0.0
                    for second in range(count):
                        inverse[first, second] -= factor * inverse[pivot, second]
        for first in range(count):
            value = means[missing[first]]
            for second in range(count):
                value -= inverse[first, second] * gradient[second]
            features[missing[first], row] = min(max(value, -limit), limit)
            for second in range(first + 1):
                bits = (
                    np.float64(inverse[first, second] + ROUNDING_OFFSET).view(np.int64) - ROUNDING_OFFSET_BITS
                )
                sums[missing[first] + 1, missing[second] + 1] += bits * (weights[row] if len(weights) else 1)
