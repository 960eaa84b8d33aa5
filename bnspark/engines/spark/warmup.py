"""Loads the libraries of a Python worker ahead of its first task, or in the daemon that forks it.

The kernel is not in daemon.py, which runs as `__main__`: numba's cache records a kernel's module name.
"""

from importlib import import_module

import numpy as np

from bnspark.jit import compile_kernel

_PRELOADED_MODULES = (
    "pandas",
    "pyarrow.parquet",
    "bnspark.engines.spark.sources",
    "bnspark.preprocessing.recoding",
    "bnspark.statistics.distinct_rows",
)


def preload_worker() -> None:
    for name in _PRELOADED_MODULES:
        import_module(name)
    initialize_numba()


def initialize_numba() -> None:
    """Call a trivial kernel. The first call of any kernel loads numba's registries and runtime."""
    _copy_array(np.zeros(1, np.uint8))


@compile_kernel
def _copy_array(values: np.ndarray) -> np.ndarray:
    return values.copy()
