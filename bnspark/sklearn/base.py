"""What the estimators share: settings as parameters, and the conversion of `X` to a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_consistent_length, validate_data

from bnspark.api.learning import learn
from bnspark.api.model import Model
from bnspark.api.signatures import expose_settings
from bnspark.errors import DataError
from bnspark.prediction.predictor import find_unused_name
from bnspark.settings import LearnSettings, ReadSettings, get_options

# An estimator gets its rows, labels and weights as arguments, and scikit-learn treats rows as independent.
_EXCLUDED_SETTINGS = {
    *(get_options(ReadSettings).keys() - {"decimal", "null_values"}),
    *("target", "weight", "holdout", "holdout_by", "show_rare_values"),
    *(name for name, option in get_options(LearnSettings).items() if option.group in ("time", "events")),
}
_PARAMETER_NAMES = {"score": "scoring_method"}  # An estimator has a method `score`.
_SETTING_NAMES = {parameter: name for name, parameter in _PARAMETER_NAMES.items()}
_DEFAULTS = {
    _PARAMETER_NAMES.get(name, name): getattr(LearnSettings, name)
    for name in get_options(LearnSettings)
    if name not in _EXCLUDED_SETTINGS
}
_MIXED_TYPES = ("mixed", "mixed-integer", "unknown-array")  # Results of pandas' `infer_dtype`.


class NetworkEstimator(BaseEstimator):
    """The base of the estimators. After `fit`, `model_` is the learned `bnspark.Model`."""

    @expose_settings(LearnSettings, _EXCLUDED_SETTINGS, _PARAMETER_NAMES)
    def __init__(self, **settings: Any) -> None:
        """Store the settings of `bnspark.learn`. `fit` validates them. `scoring_method` is its `score`."""
        if unknown_names := sorted(settings.keys() - _DEFAULTS.keys()):
            raise TypeError(
                f"{type(self).__name__}() got an unexpected keyword argument '{unknown_names[0]}'"
            )
        for name, value in (_DEFAULTS | settings).items():
            setattr(self, name, value)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _read_features(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """Return `X` with a name and one type for each column. The columns of an array are x0, x1, ..."""
        if not isinstance(X, pd.DataFrame):
            cells = np.array(X, object) if isinstance(X, list) else X  # NumPy would turn NaN into a string.
            frame = pd.DataFrame(check_array(cells, dtype=None, ensure_all_finite=False, estimator=self))
        elif (frame := X.copy(deep=False)).empty:
            raise DataError(f"`X` has the shape {frame.shape}, but needs at least one row and one column.")
        validate_data(self, X, reset=reset, skip_check_array=True)
        frame.columns = list(
            getattr(self, "feature_names_in_", [f"x{index}" for index in range(frame.shape[1])])
        )
        for name in frame.columns[frame.dtypes == np.dtype(object)]:
            is_mixed = pd.api.types.infer_dtype(frame[name]) in _MIXED_TYPES
            frame[name] = frame[name].astype("str") if is_mixed else frame[name].infer_objects()
        return frame

    def _learn_model(
        self,
        frame: pd.DataFrame,
        sample_weight: Any,
        target: str | None = None,
        categorical: Sequence[str] = (),
    ) -> Model:
        """`categorical` adds to the parameter of that name."""
        settings = {
            _SETTING_NAMES.get(name, name): value
            for name, value in self.get_params(deep=False).items()
            if type(value) is not type(_DEFAULTS[name]) or value != _DEFAULTS[name]
        }
        if categorical:
            declared = get_options(LearnSettings)["categorical"].parse(settings.get("categorical") or ())
            settings["categorical"] = [*declared, *categorical]
        if sample_weight is not None:
            settings["weight"] = find_unused_name("sample_weight", list(frame.columns))
            frame = frame.assign(**{settings["weight"]: read_weights(sample_weight, frame)})
        return learn(frame, target=target, engine="local", quiet=True, **settings)


def read_weights(sample_weight: Any, frame: pd.DataFrame) -> np.ndarray:
    """Return a float for each row of `frame`. Raises ValueError if `sample_weight` is invalid."""
    if np.isscalar(sample_weight):
        sample_weight = np.full(len(frame), sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    check_consistent_length(frame, weights)
    if weights.ndim != 1:
        raise DataError(f"`sample_weight` must have one dimension, but has the shape {weights.shape}.")
    if not weights.any():
        raise DataError("`sample_weight` must have at least one weight that is not zero.")
    return weights
