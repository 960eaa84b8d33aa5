"""Runs a pass as Spark jobs: labels them, reports their progress, and merges their results in a tree."""

import re
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial, reduce
from typing import Any

from pyspark.sql import SparkSession

from bnspark.engines.spark import serialization
from bnspark.engines.spark.batches import Batches, PartitionedBatches
from bnspark.engines.spark.configuration import is_local_master
from bnspark.engines.spark.error_translation import translate_spark_errors
from bnspark.engines.spark.session import is_connect
from bnspark.errors import BnsparkError
from bnspark.logging import ProgressCallback, is_progress_visible, track_progress

DRIVER_FAN_IN = 8  # The maximum number of partial results that the driver collects.
_REDUCER_FAN_IN = 32
_POLL_INTERVAL_SECONDS = 0.25


@contextmanager
def label_jobs(spark: SparkSession, name: str) -> Iterator[None]:
    """Label the block's jobs with `name`, translate their errors, and cancel them on KeyboardInterrupt."""
    description = f"bnspark: {name}"
    tag = f"{description.replace(',', '')} {uuid.uuid4().hex[:8]}"
    with translate_spark_errors(f"Spark failed in the pass '{name}'"):
        if is_connect(spark):
            add_tag, remove_tag, cancel_jobs = spark.addTag, spark.removeTag, spark.interruptTag
        else:
            context = spark.sparkContext
            add_tag, remove_tag = context.addJobTag, context.removeJobTag
            cancel_jobs = context.cancelJobsWithTag  # type: ignore[assignment]
            previous_description = context.getLocalProperty("spark.job.description")
            context.setJobDescription(description)
        add_tag(tag)
        try:
            yield
        except KeyboardInterrupt:
            cancel_jobs(tag)
            raise
        finally:
            with suppress(Exception):  # If the JVM has exited, the original error must propagate.
                remove_tag(tag)
                if not is_connect(spark):
                    context.setJobDescription(previous_description)  # type: ignore[arg-type]


@contextmanager
def track_tasks(spark: SparkSession, task_count: int | None) -> Iterator[None]:
    """Show the number of tasks that complete during the block, if a progress bar is visible.

    Spark Connect has no status tracker. The public tracker cannot select by job tag, so the concurrent jobs
    of other threads are counted too.
    """
    if not is_progress_visible() or is_connect(spark):
        yield
        return
    stopped = threading.Event()
    with track_progress("tasks", task_count) as advance:
        poller = threading.Thread(target=_poll_completed_tasks, args=(spark, advance, stopped), daemon=True)
        poller.start()
        try:
            yield
        finally:
            stopped.set()
            poller.join(_POLL_INTERVAL_SECONDS)


def _poll_completed_tasks(spark: SparkSession, advance: ProgressCallback, stopped: threading.Event) -> None:
    stage_ids: set[int] = set()
    reported_count = 0
    with suppress(Exception):  # If the JVM has exited, the pass reports it.
        while not stopped.wait(_POLL_INTERVAL_SECONDS):
            tracker = spark.sparkContext.statusTracker()
            stage_ids.update(tracker.getActiveStageIds())
            stages = filter(None, map(tracker.getStageInfo, stage_ids))
            completed_count = max(sum(stage.numCompletedTasks for stage in stages), reported_count)
            advance(completed_count - reported_count)
            reported_count = completed_count


def count_local_cores(spark: SparkSession) -> int | None:
    """Return the number of worker threads of a local master, or None for any other session."""
    if is_connect(spark) or not is_local_master(master := str(spark.sparkContext.master)):
        return None
    match = re.match(r"local\[(\d+)", master)
    return int(match[1]) if match else int(spark.sparkContext.defaultParallelism)


def count_task_slots(spark: SparkSession) -> int | None:
    """Return the number of tasks that saturates the session, or None if the executor count can change."""
    if core_count := count_local_cores(spark):
        return core_count
    if is_connect(spark):
        return None
    context = spark.sparkContext  # `spark.conf` would start Spark SQL.
    conf = context.getConf()
    if conf.get("spark.dynamicAllocation.enabled", "false").lower() == "true":
        return None
    # A standalone cluster's executors may not have registered yet.
    return 2 * max(int(context.defaultParallelism), int(conf.get("spark.cores.max", "0")))


def aggregate_partitions[Result](
    batches: PartitionedBatches,
    function: Callable[[Batches], Result],
    merge: Callable[[Result, Result], Result],
    name: str,
) -> tuple[Result, int]:
    """Apply `function` to each partition. Return the merged result, and the number of partitions."""
    with label_jobs(batches.spark, name), track_tasks(batches.spark, batches.partition_count):
        results = batches.map_partitions(partial(_aggregate_partition, function))
        while results.partition_count is None or results.partition_count > DRIVER_FAN_IN:
            reducer_count = (
                min(DRIVER_FAN_IN, count_local_cores(batches.spark) or DRIVER_FAN_IN)
                if results.partition_count is None
                else -(-results.partition_count // _REDUCER_FAN_IN)
            )
            results = results.shuffle_evenly(reducer_count).map_partitions(partial(_merge_partition, merge))
        payloads = results.collect_payloads()
    # Popping frees each payload as soon as it is merged.
    partial_results = (serialization.deserialize_result(payloads.pop()) for _ in range(len(payloads)))
    return _merge_results(merge, partial_results) or (function(iter(())), 0)


def _merge_results[Result](
    merge: Callable[[Result, Result], Result], results: Iterable[tuple[Result, int]]
) -> tuple[Result, int] | None:
    """Merge pairs of a result and its number of partitions. Return None if there are none."""
    remaining = iter(results)
    first = next(remaining, None)
    return first and reduce(
        lambda left, right: (merge(left[0], right[0]), left[1] + right[1]), remaining, first
    )


def _aggregate_partition(function: Callable[[Batches], Any], batches: Batches) -> Batches:
    try:
        yield serialization.serialize_result((function(batches), 1))
    except BnsparkError as error:
        yield serialization.serialize_result(serialization.TaskFailure.from_error(error))


def _merge_partition(merge: Callable[[Any, Any], Any], batches: Batches) -> Batches:
    try:
        if merged := _merge_results(merge, serialization.deserialize_results(batches)):
            yield serialization.serialize_result(merged)
    except BnsparkError as error:
        yield serialization.serialize_result(serialization.TaskFailure.from_error(error))
