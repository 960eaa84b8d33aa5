"""The DataFrames of a model's properties. They are copies, so they object to being taken for the model."""

import warnings
from typing import Any

import pandas as pd

from bnspark.errors import PACKAGE_PREFIX, SettingsError

_MESSAGE = (
    "This DataFrame is a copy of the model's table, so an assignment does not change the model. To edit the "
    "model, use `with_cpd`, `with_arc` or `without_arc`. To edit the DataFrame, call `copy()` first."
)


class _ReadOnlyIndexer:
    def __init__(self, indexer: Any) -> None:
        self._indexer = indexer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._indexer, name)

    def __call__(self, axis: Any = None) -> "_ReadOnlyIndexer":
        return _ReadOnlyIndexer(self._indexer(axis))

    def __getitem__(self, key: Any) -> Any:
        return self._indexer[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        raise SettingsError(_MESSAGE)


def _protect_indexer(name: str) -> property:
    return property(lambda frame: _ReadOnlyIndexer(getattr(pd.DataFrame, name).fget(frame)))


class ModelFrame(pd.DataFrame):
    """Setting a cell raises SettingsError, and replacing a column warns. Derived frames are ordinary."""

    loc, iloc, at, iat = map(_protect_indexer, ("loc", "iloc", "at", "iat"))

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(key, str) or key in self.columns:
            warnings.warn(_MESSAGE, skip_file_prefixes=(PACKAGE_PREFIX,))
        super().__setitem__(key, value)
