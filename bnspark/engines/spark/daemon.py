"""Spark's Python daemon, for local mode, with the libraries loaded once before it forks its workers.

A pass that fills a cache chains several workers on each core, and each would spend seconds on imports.
"""

import gc
import runpy
import warnings
from importlib import import_module

from bnspark.engines.spark.archives import select_installed_pyspark


def main() -> None:
    gc.disable()
    select_installed_pyspark()
    import_module("pyspark.worker")
    from bnspark.engines.spark.warmup import preload_worker

    preload_worker()
    gc.freeze()
    gc.enable()
    # The other threads are those of jemalloc and OpenBLAS, which both prepare for a fork.
    warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
    runpy.run_module("pyspark.daemon", run_name="__main__")


if __name__ == "__main__":
    main()
