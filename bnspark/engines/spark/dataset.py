"""A cached dataset on Spark: pickled items in a persisted RDD or DataFrame."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from pyspark import StorageLevel

from bnspark.core.execution import CachedDataset
from bnspark.engines.spark import serialization
from bnspark.engines.spark.batches import KEYED_PAYLOAD_SCHEMA, Batches, PartitionedBatches
from bnspark.engines.spark.error_translation import translate_spark_errors
from bnspark.engines.spark.passes import aggregate_partitions, count_task_slots, label_jobs
from bnspark.errors import BnsparkError

_CACHE_FAILURE = "Spark cannot cache the table"
_CACHED_PARTITIONS_PER_SLOT = 8  # A partition is spilled or lost as a unit, so it should be small.
_KEYS_PER_TASK = 16  # Bounds the size of a partition after a shuffle.
_DEFAULT_TASK_SLOTS = 64
# Deserialized: Spark reads a spilled serialized partition back as one array, which may not fit in the heap.
_DERIVED_STORAGE_LEVEL = StorageLevel.MEMORY_AND_DISK_DESER


class SparkDataset[Item](CachedDataset[Item]):
    """The items that `compute_items` yields for each partition of `source`, computed by the first pass.

    While it is persisted, the dataset is listed in `registry`, through which its table can unpersist it.
    """

    def __init__(
        self,
        source: PartitionedBatches,
        compute_items: Callable[[Batches], Iterator[Item]],
        registry: "list[SparkDataset[Any]]",
        storage_level: StorageLevel = _DERIVED_STORAGE_LEVEL,
    ) -> None:
        # Spark runs the shuffles of a DataFrame's plan here, to choose the rest of the plan.
        with label_jobs(source.spark, "compute the input"):
            # Unlike a local checkpoint, a persisted partition is recomputed if its executor is lost.
            self._batches = source.cache_fragments(partial(_store_items, compute_items), storage_level)
        self._is_materialized, self._registry = False, registry
        registry.append(self)

    def aggregate_items[Result](
        self,
        function: Callable[[Iterator[Item]], Result],
        merge: Callable[[Result, Result], Result],
        name: str,
    ) -> Result:
        with translate_spark_errors(f"Spark failed in the pass '{name}'"):
            batches = self._coalesce_partitions(1)
        result, partition_count = aggregate_partitions(
            batches, compose_functions(serialization.deserialize_items, function), merge, name
        )
        if not self._is_materialized:
            self._batches = replace(self._batches, partition_count=partition_count)
            self._is_materialized = True
        return result  # type: ignore[no-any-return]

    def map_items[NewItem](self, function: Callable[[Item], NewItem]) -> CachedDataset[NewItem]:
        with translate_spark_errors(_CACHE_FAILURE):
            batches = self._coalesce_partitions(_CACHED_PARTITIONS_PER_SLOT)
        compute_items = compose_functions(serialization.deserialize_items, partial(map, function))
        return SparkDataset(batches, compute_items, self._registry)

    def repartition[Part, NewItem](
        self,
        split: Callable[[Iterator[Item]], Iterator[tuple[int, Part]]],
        combine: Callable[[list[Part]], NewItem],
        partition_count: int,
    ) -> CachedDataset[NewItem]:
        with translate_spark_errors(_CACHE_FAILURE):
            batches = self._coalesce_partitions(_CACHED_PARTITIONS_PER_SLOT)
        parts = shuffle_parts(
            batches, compose_functions(serialization.deserialize_items, split), partition_count
        )
        compute_items = compose_functions(serialization.deserialize_result_groups, partial(map, combine))
        return SparkDataset(parts, compute_items, self._registry)

    def _coalesce_partitions(self, partitions_per_slot: int) -> PartitionedBatches:
        """Return the batches in few partitions, because each task allocates and returns a full result.

        The first pass is not coalesced: it computes the items, possibly before all executors have started.
        """
        batches = self._batches
        if self._is_materialized and batches.partition_count:
            slot_count = count_task_slots(batches.spark)
            if slot_count and batches.partition_count > partitions_per_slot * slot_count:
                return batches.coalesce(partitions_per_slot * slot_count)
        return batches

    def unpersist(self) -> None:
        if self in self._registry:
            self._registry.remove(self)
            with suppress(Exception):  # If the JVM has exited, the original error must propagate.
                self._batches.unpersist()


def shuffle_parts(
    batches: PartitionedBatches, split: Callable[[Batches], Iterator[tuple[int, Any]]], partition_count: int
) -> PartitionedBatches:
    """Return the keyed parts that `split` yields for each partition, for `deserialize_result_groups`."""
    with translate_spark_errors(_CACHE_FAILURE):
        slot_count = count_task_slots(batches.spark) or _DEFAULT_TASK_SLOTS
        task_count = max(min(partition_count, slot_count), -(-partition_count // _KEYS_PER_TASK), 1)
        parts = batches.map_partitions(partial(_serialize_parts, split), KEYED_PAYLOAD_SCHEMA)
        return parts.shuffle_by_key(task_count)


def compose_functions(*functions: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return a picklable function that applies `functions` from left to right."""
    return partial(_apply_functions, functions)


def _apply_functions(functions: tuple[Callable[[Any], Any], ...], value: Any) -> Any:
    for function in functions:
        value = function(value)
    return value


def _store_items(compute_items: Callable[[Batches], Iterator[Any]], batches: Batches) -> Iterator[bytes]:
    try:
        for item in compute_items(batches):
            yield from serialization.serialize_item(item)
    except BnsparkError as error:
        yield from serialization.serialize_item(serialization.TaskFailure.from_error(error))


def _serialize_parts(split: Callable[[Batches], Iterator[tuple[int, Any]]], batches: Batches) -> Batches:
    try:
        for key, part in split(batches):
            yield serialization.serialize_keyed_result(int(key), part)
    except BnsparkError as error:
        yield serialization.serialize_keyed_result(0, serialization.TaskFailure.from_error(error))
