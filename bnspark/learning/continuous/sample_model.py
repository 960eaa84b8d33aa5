"""The features of all variables on the row sample, and the additive regressions between them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnspark.core.bin_values import get_bin_values
from bnspark.core.variables import ColumnEncoding
from bnspark.learning.continuous.features import (
    LEVEL_WIDTHS,
    MAX_CLASS_RESPONSES,
    Features,
    create_discrete_features,
    create_numeric_features,
)
from bnspark.learning.continuous.regression import (
    FIRST_WIDTH,
    PREDICTOR_START,
    RESPONSE_COUNT,
    RESPONSE_START,
)
from bnspark.statistics.moments import MomentStatistics
from bnspark.statistics.requests import PAD
from bnspark.statistics.value_sample import RowSample

_SAMPLE_ROWS = (1 << 12, 1 << 15)
_SAMPLE_FEATURE_CELLS = 1 << 24
_MAX_FEATURES = 2_400  # Unless there are so many variables that each gets a single predictor.
_MAX_INDICATORS = 32
_SLICE_ROWS = 2048


def get_sample_size(variable_count: int) -> int:
    """Return the number of rows to sample. It is smaller for wide tables."""
    return int(np.clip(_SAMPLE_FEATURE_CELLS // (10 * variable_count), *_SAMPLE_ROWS))


@dataclass(frozen=True, eq=False)
class NumericTable:
    """The training rows as the learner of continuous CPDs sees them. Discrete states are the coarse ones."""

    columns: Sequence[ColumnEncoding]
    measurements: frozenset[int]  # The continuous variables whose states are all bins.
    statistics: MomentStatistics
    intervened: frozenset[int]

    @property
    def row_count(self) -> int:
        return self.statistics.source.row_count

    @cached_property
    def cardinalities(self) -> np.ndarray:
        """The number of coarse states of each variable, then 1 for PAD."""
        return np.array([*(groups.max() + 1 for groups in self.statistics.state_groups), 1], np.int64)

    @cached_property
    def is_measurement(self) -> np.ndarray:
        """bool [variable], then False for PAD."""
        return np.isin(np.arange(len(self.columns) + 1), list(self.measurements))

    def compute_marginal_log_densities(self, variable: int, values: np.ndarray) -> np.ndarray:
        """Return the log-density of `values` under a measurement's bins and the distribution within them."""
        bins = get_bin_values(self.columns[variable])
        log_shares = np.log(bins.bin_weights / bins.bin_weights.sum())
        return log_shares[bins.find_bins(values)] + bins.compute_log_densities(values)

    def find_states(self, sample: RowSample, variable: int) -> np.ndarray:
        """Return the coarse state of `variable` in each row of `sample`, where it must be known."""
        if variable not in self.measurements:
            return sample.cells[variable].astype(np.int32)
        bins = np.searchsorted(self.columns[variable].edges, sample.cells[variable], "right")
        return self.statistics.state_groups[variable].astype(np.int32)[bins]


class SampleModel:
    """The features of `variables`, which must be known in every row of `sample`."""

    def __init__(self, table: NumericTable, sample: RowSample, variables: Collection[int]) -> None:
        self.table, self.sample = table, sample
        max_width = max(_MAX_FEATURES // len(variables) - 3, 1)
        self.states = {variable: table.find_states(sample, variable) for variable in variables}
        self.features = {variable: self._create_features(variable, max_width) for variable in variables}
        self.layout = np.zeros((len(table.columns), FIRST_WIDTH + len(LEVEL_WIDTHS)), np.int64)
        start = 0
        for variable, features in self.features.items():
            row, end = self.layout[variable], start + len(features.predictors)
            row[PREDICTOR_START], row[FIRST_WIDTH:] = start, features.widths
            if features.transforms:
                row[RESPONSE_START], row[RESPONSE_COUNT] = end, len(features.responses)
            else:
                row[RESPONSE_START], row[RESPONSE_COUNT] = start, min(end - start, MAX_CLASS_RESPONSES)
            start = end + len(features.responses)
        self._products = self._sum_products(np.arange(sample.row_count))
        self._covariances: dict[int, np.ndarray] = {}

    def select_rows(self, child: int) -> np.ndarray:
        """Return a mask of the rows that do not intervene on `child`. For PAD, it has all rows."""
        return (self.sample.experiment != child) | (child == PAD)

    def get_covariance(self, child: int = PAD) -> np.ndarray:
        """Return the covariance matrix of the features over `select_rows(child)`."""
        child = child if child in self.table.intervened else PAD
        if child not in self._covariances:
            self._covariances[child] = self.compute_covariance(self.select_rows(child))
        return self._covariances[child]

    def compute_covariance(self, mask: np.ndarray) -> np.ndarray:
        """Return the covariance matrix of the features over the rows in `mask`."""
        products = self._products - self._sum_products(np.flatnonzero(~mask))
        averages = products / max(products[-1, -1], 1)
        return averages[:-1, :-1] - np.outer(averages[-1, :-1], averages[-1, :-1])

    def _create_features(self, variable: int, max_width: int) -> Features:
        if variable not in self.table.measurements:
            return create_discrete_features(self.states[variable], min(max_width, _MAX_INDICATORS))
        return create_numeric_features(
            self.sample.cells[variable],
            resolution := get_bin_values(self.table.columns[variable]).resolution,
            self.table.statistics.source.extents[variable][0] > resolution / 2,
            min(max_width, LEVEL_WIDTHS[-1]),
            self.sample.effective_count,
            variable,
        )

    def _sum_products(self, rows: np.ndarray) -> np.ndarray:
        """Return the Gram matrix of the features and a constant, in double precision."""
        parts = [
            part for features in self.features.values() for part in (features.predictors, features.responses)
        ]
        width = sum(map(len, parts)) + 1
        products = np.zeros((width, width))
        for start in range(0, len(rows), _SLICE_ROWS):
            indices = rows[start : start + _SLICE_ROWS]
            matrix = np.vstack([*(part.take(indices, axis=1) for part in parts), np.ones(len(indices))])
            products += matrix @ matrix.T
        return products
