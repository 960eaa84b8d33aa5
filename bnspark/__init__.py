"""Learn Bayesian networks from every row of a large table, on Spark or in-process."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bnspark.errors import AnswerWarning, BnsparkError, DataError, SettingsError

if TYPE_CHECKING:
    from bnspark.api.building import LinearGaussianCPD, TableCPD, build
    from bnspark.api.influence_diagram import InfluenceDiagram
    from bnspark.api.learning import learn, profile
    from bnspark.api.model import Model, load

__version__ = "0.1.0"
__all__ = [
    "AnswerWarning",
    "BnsparkError",
    "DataError",
    "InfluenceDiagram",
    "LinearGaussianCPD",
    "Model",
    "SettingsError",
    "TableCPD",
    "build",
    "learn",
    "load",
    "profile",
]

# Imported on first use, so that `bnspark --help` and Spark's workers load only the modules that they need.
_LAZY_EXPORTS = {
    "Model": "api.model",
    "load": "api.model",
    "build": "api.building",
    "TableCPD": "api.building",
    "LinearGaussianCPD": "api.building",
    "InfluenceDiagram": "api.influence_diagram",
    "learn": "api.learning",
    "profile": "api.learning",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    if name not in _LAZY_EXPORTS:
        raise AttributeError(f"module 'bnspark' has no attribute {name!r}")
    return getattr(import_module(f"bnspark.{_LAZY_EXPORTS[name]}"), name)
