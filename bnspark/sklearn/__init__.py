"""Estimators for scikit-learn. Their parameters are bnspark's settings, under the same names."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ModuleNotFoundError(
        "bnspark.sklearn needs scikit-learn: pip install 'bnspark[sklearn]'",
        name="sklearn",
    )

from bnspark.sklearn.imputer import BayesianNetworkImputer
from bnspark.sklearn.predictors import BayesianNetworkClassifier, BayesianNetworkRegressor

__all__ = ["BayesianNetworkClassifier", "BayesianNetworkImputer", "BayesianNetworkRegressor"]
