"""The imputer."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from bnspark.sklearn.base import NetworkEstimator, read_weights


class BayesianNetworkImputer(OneToOneFeatureMixin, TransformerMixin, NetworkEstimator):
    """Fills each missing cell with its most probable value given its row, or a number with its mean.

    Attributes:
        model_: The learned `bnspark.Model`. The columns of an array are named x0, x1, ...
        fill_values_: By column, the mean or the most frequent value in training, and 0 for a column without
            any. They fill the cells that `Model.impute` leaves, such as those of an ID.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the network from the incomplete rows of `X`. `y` is ignored."""
        frame = self._read_features(X, reset=True)
        self.model_ = self._learn_model(frame, sample_weight)
        weights = read_weights(1 if sample_weight is None else sample_weight, frame)
        self.fill_values_ = {name: _compute_fill_value(frame[name], weights) for name in frame.columns}
        return self

    def transform(self, X: Any) -> np.ndarray | pd.DataFrame:
        """Return `X` without missing cells: an array, unless `X` is a DataFrame with non-numeric columns."""
        check_is_fitted(self, "model_")
        frame = self.model_.impute(self._read_features(X, reset=False), engine="local", quiet=True)
        for name in frame.columns[frame.isna().any()]:
            column, value = frame[name], self.fill_values_[name]
            if isinstance(column.dtype, pd.CategoricalDtype) and value not in column.cat.categories:
                column = column.cat.add_categories([value])
            frame[name] = column.fillna(str(value) if isinstance(column.dtype, pd.StringDtype) else value)
        if all(map(pd.api.types.is_numeric_dtype, frame.dtypes)):
            return frame.to_numpy(float, copy=True)
        return frame if isinstance(X, pd.DataFrame) else frame.to_numpy(object)


def _compute_fill_value(column: pd.Series, weights: np.ndarray) -> Any:
    is_observed = column.notna().to_numpy() & (weights > 0)
    if not is_observed.any():
        return 0
    if pd.api.types.is_float_dtype(column):
        return float(np.average(column[is_observed], weights=weights[is_observed]))
    return pd.Series(weights[is_observed]).groupby(column[is_observed].to_numpy()).sum().idxmax()
