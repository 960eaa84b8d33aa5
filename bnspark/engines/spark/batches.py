"""Partitions of Arrow batches, held in a DataFrame or in an RDD.

The JVM only stores and shuffles bytes, so an RDD suffices. It avoids starting Spark SQL and planning each
pass, which took a third of a run on 10 million rows. A DataFrame therefore becomes an RDD when it is cached.
Spark Connect has no RDDs, so it always uses DataFrames.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, Self

import pyarrow as pa
from pyspark import StorageLevel, cloudpickle
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import BinaryType, LongType, StructField, StructType

import bnspark
from bnspark.engines.spark import private_api
from bnspark.engines.spark.error_translation import wrap_task_errors
from bnspark.engines.spark.serialization import split_into_rows
from bnspark.engines.spark.session import is_connect

if TYPE_CHECKING:  # A Spark Connect client may be installed without the classic API.
    from pyspark import RDD

type Batches = Iterator[pa.RecordBatch]
type Task = Callable[[Batches], Batches]
type FragmentTask = Callable[[Batches], Iterator[bytes]]

PAYLOAD_SCHEMA = StructType([StructField("payload", BinaryType())])
KEYED_PAYLOAD_SCHEMA = StructType([*PAYLOAD_SCHEMA, StructField("key", LongType())])
# A DataFrame is cached in batches of 10,000 rows, and Java buffers 100 batches while it writes or reads them
# on disk. Rows of this size keep a batch just under one megabyte.
_CACHED_ROW_BYTES = 96


@dataclass(frozen=True)
class PartitionedBatches(ABC):
    """A lazy, distributed collection of Arrow batches."""

    spark: SparkSession
    partition_count: int | None  # None if only running a job would tell.

    @abstractmethod
    def map_partitions(self, task: Task, schema: StructType = PAYLOAD_SCHEMA) -> PartitionedBatches:
        """Return the batches that `task` yields for each partition. They must have `schema`."""

    @abstractmethod
    def cache_fragments(self, task: FragmentTask, storage_level: StorageLevel) -> PartitionedBatches:
        """Return the bytes that `task` yields for each partition, cached by the first job that computes them.

        They become the values of PAYLOAD_SCHEMA, in order. A fragment may be divided among several rows.
        """

    @abstractmethod
    def unpersist(self) -> None:
        """Free the cached batches."""

    @abstractmethod
    def coalesce(self, partition_count: int) -> Self:
        """Concatenate partitions without a shuffle."""

    @abstractmethod
    def shuffle_evenly(self, partition_count: int) -> Self:
        """Distribute single-row batches evenly over `partition_count` partitions."""

    @abstractmethod
    def shuffle_by_key(self, partition_count: int) -> Self:
        """Partition single-row batches of KEYED_PAYLOAD_SCHEMA by key, and sort each partition by key."""

    @abstractmethod
    def collect_payloads(self) -> list[pa.Buffer | bytes]:
        """Run a job, and return the value of each row of PAYLOAD_SCHEMA."""


@dataclass(frozen=True)
class DataFrameBatches(PartitionedBatches):
    frame: DataFrame

    def to_batches(self) -> Self:
        return self

    def to_dataframe(self) -> DataFrame:
        return self.frame

    def map_partitions(self, task: Task, schema: StructType = PAYLOAD_SCHEMA) -> Self:
        return replace(self, frame=map_dataframe(self.frame, task, schema))

    def cache_fragments(self, task: FragmentTask, storage_level: StorageLevel) -> PartitionedBatches:
        if is_connect(self.spark):
            frame = map_dataframe(
                self.frame, partial(_convert_output, task, _CACHED_ROW_BYTES), PAYLOAD_SCHEMA
            )
            return replace(self, frame=frame.persist(storage_level))
        frame = map_dataframe(self.frame, partial(_convert_output, task, None), PAYLOAD_SCHEMA)
        fragments = private_api.convert_to_binary_rdd(frame).persist(storage_level)
        return FragmentBatches(self.spark, fragments.getNumPartitions(), fragments)

    def unpersist(self) -> None:
        self.frame.unpersist()

    def coalesce(self, partition_count: int) -> Self:
        return replace(self, partition_count=partition_count, frame=self.frame.coalesce(partition_count))

    def shuffle_evenly(self, partition_count: int) -> Self:
        return replace(self, partition_count=partition_count, frame=self.frame.repartition(partition_count))

    def shuffle_by_key(self, partition_count: int) -> Self:
        frame = self.frame.repartition(partition_count, "key").sortWithinPartitions("key")
        return replace(self, partition_count=partition_count, frame=frame)

    def collect_payloads(self) -> list[pa.Buffer | bytes]:
        return [row[0] for row in self.frame.collect()]


@dataclass(frozen=True)
class RddBatches(PartitionedBatches):
    rdd: RDD

    def map_partitions(self, task: Task, schema: StructType = PAYLOAD_SCHEMA) -> PartitionedBatches:
        return RddBatches(self.spark, self.partition_count, self._map_rdd(task))

    def cache_fragments(self, task: FragmentTask, storage_level: StorageLevel) -> PartitionedBatches:
        fragments = private_api.disable_pickling(self._map_rdd(task)).persist(storage_level)
        return FragmentBatches(self.spark, self.partition_count, fragments)

    def _map_rdd(self, task: Task | FragmentTask) -> RDD:
        return self.rdd.mapPartitions(_wrap_task(task))  # type: ignore[arg-type]

    def unpersist(self) -> None:
        self.rdd.unpersist()

    def coalesce(self, partition_count: int) -> Self:
        return replace(self, partition_count=partition_count, rdd=self.rdd.coalesce(partition_count))

    def shuffle_evenly(self, partition_count: int) -> Self:
        # RDD.repartition moves ten elements at a time, so it would distribute a few results unevenly.
        keyed = self.rdd.mapPartitionsWithIndex(lambda index, batches: ((index, batch) for batch in batches))
        shuffled = keyed.partitionBy(partition_count, int)
        return replace(self, partition_count=partition_count, rdd=shuffled.values())

    def shuffle_by_key(self, partition_count: int) -> Self:
        keyed = self.rdd.keyBy(lambda batch: batch["key"][0].as_py())
        shuffled = keyed.repartitionAndSortWithinPartitions(partition_count, int)
        return replace(self, partition_count=partition_count, rdd=shuffled.values())

    def collect_payloads(self) -> list[pa.Buffer | bytes]:
        return [payload.as_buffer() for batch in self.rdd.collect() for payload in batch.column(0)]


class FragmentBatches(RddBatches):
    """An RDD of plain bytes, which a task receives as batches of one row."""

    def _map_rdd(self, task: Task | FragmentTask) -> RDD:
        return super()._map_rdd(partial(_convert_input, task))


def _convert_input(task: Task | FragmentTask, fragments: Iterator[Any]) -> Iterator[Any]:
    return task(map(split_into_rows, fragments))


def _convert_output(task: FragmentTask, row_bytes: int | None, batches: Batches) -> Batches:
    return (split_into_rows(fragment, row_bytes) for fragment in task(batches))


class BatchSource(Protocol):
    """The input of a scan. It is equally available as batches for a pass, and as a DataFrame for output."""

    def to_batches(self) -> PartitionedBatches: ...

    def to_dataframe(self) -> DataFrame: ...


def wrap_dataframe(frame: DataFrame, partition_count: int | None = None) -> DataFrameBatches:
    return DataFrameBatches(frame.sparkSession, partition_count, frame)


@dataclass(frozen=True)
class TaskRange:
    """The integers in `range(task_count)`, one in each partition."""

    spark: SparkSession
    task_count: int

    def to_dataframe(self) -> DataFrame:
        return self.spark.range(0, self.task_count, 1, max(self.task_count, 1))

    def to_batches(self) -> PartitionedBatches:
        partition_count = max(self.task_count, 1)
        if is_connect(self.spark):
            return wrap_dataframe(self.to_dataframe(), partition_count)

        # Pickled by value, so that an executor without bnspark reaches the check in `_wrap_task`.
        def create_batches(indices: Iterator[int]) -> list[pa.RecordBatch]:
            import pyarrow

            return [pyarrow.record_batch([pyarrow.array(indices, "int64")], ["id"])]

        rdd = self.spark.sparkContext.parallelize(range(self.task_count), partition_count)
        return RddBatches(self.spark, partition_count, rdd.mapPartitions(create_batches))  # type: ignore[arg-type]


def map_dataframe(frame: DataFrame, task: Task, schema: StructType) -> DataFrame:
    """Return the DataFrame, with `schema`, of the batches that `task` yields for each partition."""
    return frame.mapInArrow(_wrap_task(task), schema)  # type: ignore[arg-type]


def _wrap_task(task: Task | FragmentTask) -> Task:
    """Return `task` with a check of the executor's bnspark version, which runs before it is unpickled."""
    pickled_task, driver_version = cloudpickle.dumps(partial(wrap_task_errors, task)), bnspark.__version__

    # Pickled by value, so it must not refer to a name from this module.
    def run_bnspark(batches: Batches) -> Batches:
        import gc
        import importlib
        import pickle
        import sys
        import zipimport

        version = importlib.import_module("bnspark").__version__
        if version != driver_version:
            raise ImportError(
                f"bnspark is not shipped: {f'they have version {version}, and the driver {driver_version}'}"
            )
        module_count = len(sys.modules)
        yield from pickle.loads(pickled_task)(batches)
        # Spark collects garbage after each task. Freezing excludes the objects of new modules, such as numba.
        if len(sys.modules) > module_count:
            gc.collect()
            gc.freeze()
        for _ in batches:  # Spark reuses only a worker that has read all its input.
            pass
        # Before each task Spark makes every zip importer reread its archive's index, which takes longer than
        # a small pass. A deleted importer is recreated on demand, from the cached index.
        for path, importer in list(sys.path_importer_cache.items()):
            if isinstance(importer, zipimport.zipimporter):
                del sys.path_importer_cache[path]

    return run_bnspark
