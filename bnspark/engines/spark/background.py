"""Start-up work that overlaps the first lookup of a table, which waits seconds for Spark SQL and Hive."""

import threading
from collections.abc import Callable
from contextlib import suppress

from pyspark.sql import SparkSession

from bnspark.engines.spark.batches import Batches, TaskRange
from bnspark.engines.spark.passes import DRIVER_FAN_IN, count_task_slots, label_jobs
from bnspark.engines.spark.private_api import find_parquet_scan
from bnspark.engines.spark.warmup import preload_worker


def start_warm_up(spark: SparkSession) -> None:
    """Start the Python workers and load Spark's query planner, on other threads."""
    for function in (_start_workers, _load_planner):
        threading.Thread(target=_ignore_errors, args=(function, spark), daemon=True).start()


def _ignore_errors(function: Callable[[SparkSession], None], spark: SparkSession) -> None:
    with suppress(Exception):  # The session has stopped, or the first pass reports the same failure.
        function(spark)


def _start_workers(spark: SparkSession) -> None:
    tasks = TaskRange(spark, count_task_slots(spark) or DRIVER_FAN_IN).to_batches()
    with label_jobs(spark, "start the workers"):
        tasks.map_partitions(_preload_partition).collect_payloads()


def _preload_partition(_: Batches) -> Batches:
    preload_worker()
    return iter(())


def _load_planner(spark: SparkSession) -> None:
    find_parquet_scan(spark.range(1).where("id > 0"))
