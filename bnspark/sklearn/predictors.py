"""The classifier and the regressor."""

from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d

from bnspark.core.bin_values import get_bin_values
from bnspark.core.cpds.base import compute_log
from bnspark.core.variables import ColumnEncoding
from bnspark.errors import DataError
from bnspark.prediction.predictor import find_unused_name
from bnspark.preprocessing.encoders import get_encoder
from bnspark.sklearn.base import NetworkEstimator


class _TargetEstimator(NetworkEstimator):
    def _read_training_rows(self, X: Any, y: Any, dtype: type | None) -> tuple[pd.DataFrame, np.ndarray]:
        """Also set `target_name_`: the name of a Series `y`, or else y."""
        frame, name = self._read_features(X, reset=True), getattr(y, "name", None)
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        values = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=dtype, input_name="y")
        check_consistent_length(frame, values)
        self.target_name_ = find_unused_name(
            name if name and isinstance(name, str) else "y", list(frame.columns)
        )
        return frame, values

    def _get_target_column(self) -> ColumnEncoding:
        return self.model_.result.variables[self.model_.variables.index(self.target_name_)]

    def _predict_column(self, X: Any, name: str) -> pa.Array:
        """Return the column `name` of `Model.predict`."""
        frame = self._read_features(X, reset=False)
        rows = pa.Table.from_pandas(frame, preserve_index=False)
        rows = rows.append_column(self.target_name_, pa.nulls(len(frame)))
        output = self.model_.predict(rows, self.target_name_, engine="local", quiet=True)
        return output[find_unused_name(name, rows.column_names)].combine_chunks()

    def _predict_states(self, X: Any) -> np.ndarray:
        """Return [row, state]. A row that the model gives probability zero gets the marginal."""
        maps, states = self._predict_column(X, "probabilities"), self._get_target_column().states
        is_possible, probabilities = np.asarray(maps.is_valid()), np.empty((len(maps), len(states)))
        probabilities[is_possible] = np.reshape(maps.items.to_numpy(), (-1, len(states)))
        if not is_possible.all():
            probabilities[~is_possible] = list(self.model_.query(self.target_name_).values())
        return probabilities


class BayesianNetworkClassifier(ClassifierMixin, _TargetEstimator):
    """Predicts a class from a network over the features and the class.

    `X` is an array or a DataFrame, and may hold numbers, strings, categoricals and missing values.

    Attributes:
        model_: The learned `bnspark.Model`. The columns of an array are named x0, x1, ...
        target_name_: The name of the class in `model_`.
        classes_: The sorted classes.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the network, with `y` as its target."""
        frame, values = self._read_training_rows(X, y, None)
        check_classification_targets(values)
        self.classes_, codes = np.unique(values, return_inverse=True)
        frame[self.target_name_] = pd.Categorical.from_codes(codes, list(map(str, self.classes_)))
        self.model_ = self._learn_model(frame, sample_weight, self.target_name_, [self.target_name_])
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of `classes_` in each row. Missing values are summed out."""
        check_is_fitted(self, "model_")
        labels = pa.array(list(map(str, self.classes_)))
        states = get_encoder(self._get_target_column()).encode_array(labels)  # A class of weight 0 has none.
        probabilities = self._predict_states(X)[:, states.clip(0)] * (states >= 0)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the natural logarithm of `predict_proba`."""
        return compute_log(self.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row."""
        indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[indices]


class BayesianNetworkRegressor(RegressorMixin, _TargetEstimator):
    """Predicts the posterior mean of a number from a network over the features and that number.

    `X` is as for the classifier.

    Attributes:
        model_: The learned `bnspark.Model`, whose `predict` also gives prediction intervals.
        target_name_: The name of the number in `model_`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the network, with `y` as its target."""
        frame, values = self._read_training_rows(X, y, np.float64)
        frame[self.target_name_] = values
        self.model_ = self._learn_model(frame, sample_weight, self.target_name_)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the posterior mean in each row. Missing values are summed out."""
        check_is_fitted(self, "model_")
        column = self._get_target_column()
        if not column.is_continuous:  # Its states are a few values, or bins that the parameters asked for.
            values = get_bin_values(column).means if column.edges else np.array(column.states, float)
            return self._predict_states(X) @ values
        means, bins = self._predict_column(X, "prediction"), get_bin_values(column)
        return np.array(means.fill_null(float(np.average(bins.means, weights=bins.bin_weights))))
