"""Output rows on Spark, as a lazy DataFrame or as Parquet files."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import BinaryType, StructType

from bnspark.core.execution import add_counters, replace_columns
from bnspark.core.filesystem import Location
from bnspark.engines.spark import serialization
from bnspark.engines.spark.arrow_output import OutputBatches, write_with_arrow
from bnspark.engines.spark.batches import Batches, BatchSource, map_dataframe
from bnspark.engines.spark.error_translation import translate_spark_errors
from bnspark.engines.spark.filesystem import has_hadoop_filesystem
from bnspark.engines.spark.passes import label_jobs, track_tasks
from bnspark.engines.spark.session import is_connect
from bnspark.engines.spark.types import build_positional_schema, get_positional_names, to_spark_batch
from bnspark.storage.arrow import ArrowFileSystem


@dataclass(frozen=True)
class SparkOutput:
    source: BatchSource
    compute_output: Callable[[Batches], OutputBatches]
    schema: StructType

    def to_native(self) -> tuple[DataFrame, None]:
        with translate_spark_errors("Spark cannot compute the output"):
            schema = build_positional_schema([field.dataType for field in self.schema])
            task = partial(_drop_counters, self.compute_output)
            return self._restore_names(map_dataframe(self.source.to_dataframe(), task, schema)), None

    def write_parquet(self, destination: Location) -> np.ndarray | None:
        """An extra column holds each task's counters in its last row. Spark observes it, then drops it."""
        schema = build_positional_schema([*(field.dataType for field in self.schema), BinaryType()])
        with translate_spark_errors("Spark cannot compute the output"):
            source = self.source.to_dataframe()
        if not _can_spark_write(source.sparkSession, destination):
            return write_with_arrow(self.source.to_batches(), self.compute_output, self.schema, destination)
        with label_jobs(source.sparkSession, "write rows"), track_tasks(source.sparkSession, None):
            frame = map_dataframe(source, partial(_append_counters, self.compute_output), schema)
            observation = Observation()
            # One string, because Spark 3.5 returns an observed list to Python as a JVM object.
            counters = sql.concat_ws(" ", sql.collect_list(sql.hex(schema.names[-1]))).alias("counters")
            writer = self._restore_names(frame.observe(observation, counters)).write
            writer.mode("error").parquet(destination.uri)
            payloads = map(bytes.fromhex, observation.get["counters"].split())
        return reduce(add_counters, map(serialization.deserialize_result, payloads), None)

    def _restore_names(self, frame: DataFrame) -> DataFrame:
        fields = zip(get_positional_names(len(self.schema)), self.schema, strict=True)
        return frame.select(
            [sql.col(name).alias(field.name, metadata=field.metadata or None) for name, field in fields]
        )


def _can_spark_write(spark: SparkSession, destination: Location) -> bool:
    """A Spark Connect client opens every URI through pyarrow, even if the server has a connector for it."""
    filesystem = destination.filesystem
    return not isinstance(filesystem, ArrowFileSystem) or (
        is_connect(spark) and not filesystem.has_options and has_hadoop_filesystem(spark, destination.root)
    )


def build_output_columns(
    batch: pa.RecordBatch, computed: pa.RecordBatch, added_schema: pa.Schema, needs_cast: bool
) -> list[pa.Array]:
    """Return the columns of `batch`, with the replaced and the added ones from `computed`."""
    arrays = replace_columns(batch, computed)
    if needs_cast:
        arrays = to_spark_batch(arrays, batch.schema.names).columns
    added = computed.select(added_schema.names).cast(added_schema)
    return [*arrays, *to_spark_batch(added.columns).columns]


def _drop_counters(compute_output: Callable[[Batches], OutputBatches], batches: Batches) -> Batches:
    for columns, _ in compute_output(batches):
        yield pa.record_batch(columns, get_positional_names(len(columns)))


def _append_counters(compute_output: Callable[[Batches], OutputBatches], batches: Batches) -> Batches:
    def build_batch(columns: list[pa.Array], payload: bytes | None) -> pa.RecordBatch:
        nulls = pa.nulls(len(columns[0]) - 1, pa.binary())
        payloads = pa.concat_arrays([nulls, pa.array([payload], pa.binary())])
        return pa.record_batch([*columns, payloads], get_positional_names(len(columns) + 1))

    last_columns, total = None, None
    for columns, counters in compute_output(batches):
        if last_columns:
            yield build_batch(last_columns, None)
        last_columns, total = columns, add_counters(total, counters)
    if last_columns:
        yield build_batch(last_columns, None if total is None else serialization.serialize_value(total))
