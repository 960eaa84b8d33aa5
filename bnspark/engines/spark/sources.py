"""Resolves a path, a table name, a DataFrame or a table source to the fastest exact input for Spark."""

import operator
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from bnspark.core import parallel
from bnspark.core.redaction import redact_secrets
from bnspark.engines.spark import hadoop
from bnspark.engines.spark.background import start_warm_up
from bnspark.engines.spark.batches import Batches, wrap_dataframe
from bnspark.engines.spark.engine import SparkTable
from bnspark.engines.spark.error_translation import find_error_classes, translate_spark_errors
from bnspark.engines.spark.file_trees import discover_spark_files
from bnspark.engines.spark.filesystem import has_local_default_filesystem
from bnspark.engines.spark.filters import RowFilter, filter_input, prune_files
from bnspark.engines.spark.hadoop import FileListing, HadoopFileInput
from bnspark.engines.spark.inputs import DataFrameInput, FallbackInput, SourceInput, SparkInput
from bnspark.engines.spark.native_reader import read_columnar_files
from bnspark.engines.spark.parquet_footers import read_hadoop_footers
from bnspark.engines.spark.parquet_input import (
    HadoopParquetInput,
    create_parquet_source,
    find_legacy_timestamps,
)
from bnspark.engines.spark.partition_types import infer_filter_types
from bnspark.engines.spark.passes import aggregate_partitions, count_task_slots
from bnspark.engines.spark.plans import find_parquet_input
from bnspark.engines.spark.session import is_connect, is_managed_session
from bnspark.engines.spark.types import is_read_identically
from bnspark.errors import BnsparkError, DataError, SettingsError
from bnspark.settings import ReadSettings
from bnspark.sources.discovery import LocalFileTree, create_not_found_error, discover_files
from bnspark.sources.file_table import FileTable
from bnspark.sources.formats import (
    FileFormat,
    FileMapper,
    detect_format,
    drop_empty_files,
    is_table_name,
    reject_csv_options,
)
from bnspark.sources.globs import get_glob_root, is_glob
from bnspark.sources.listing import DataFile, infer_partition_types
from bnspark.sources.table_source import TableSource
from bnspark.storage import get_local_path

_DEFAULT_TASK_COUNT = 64
_PRUNABLE_TYPES = (pa.string(), pa.int32(), pa.int64(), pa.date32())  # Those that `prune_files` supports.
_MISSING_TABLE_ERRORS = (
    "TABLE_OR_VIEW_NOT_FOUND", "SCHEMA_NOT_FOUND", "CATALOG_NOT_FOUND", "REQUIRES_SINGLE_PART_NAMESPACE",
)  # fmt: skip


@contextmanager
def open_spark_table(
    data: str | DataFrame | TableSource | FileTable, settings: ReadSettings, spark: SparkSession
) -> Iterator[SparkTable]:
    """Yield the rows of `data` that satisfy `settings.where`. Cached datasets are unpersisted on exit.

    Raises DataError if `data` cannot be read, and SettingsError if a setting is invalid for it.
    """
    try:
        with translate_spark_errors(
            f"Cannot read {data if isinstance(data, str) else 'the input'}", DataError
        ):
            spark_input, row_filter = _resolve_input(data, settings, spark)
            if row_filter:
                frame = filter_input(spark_input, row_filter, settings)
                spark_input = DataFrameInput(frame, spark_input.is_csv)
            if isinstance(spark_input, DataFrameInput) and not is_connect(spark):
                spark_input = find_parquet_input(spark_input.to_dataframe()) or spark_input
            table = SparkTable(spark_input)
    except BnsparkError as error:
        raise type(error)(redact_secrets(str(error))) from None
    try:
        yield table
    finally:
        table.close()


def _resolve_input(
    data: str | DataFrame | TableSource | FileTable, settings: ReadSettings, spark: SparkSession
) -> tuple[SparkInput, RowFilter | None]:
    """Return the input, and the filter that remains to be applied to its rows."""
    row_filter = None if settings.where is None else RowFilter(settings.where)
    if isinstance(data, TableSource):
        return SourceInput(spark, data), row_filter
    if isinstance(data, FileTable):
        return _resolve_file_table(data, settings, spark)
    if not isinstance(data, str):
        if data.isStreaming:
            raise SettingsError("A streaming DataFrame cannot be read. Call bnspark inside foreachBatch.")
        return DataFrameInput(data), row_filter
    if settings.format != "table" and (listing := _list_files(data, settings, spark)):
        return _resolve_file_input(data, listing, settings)
    return DataFrameInput(_load_catalog_table(data, settings, spark)), row_filter


def _load_catalog_table(name: str, settings: ReadSettings, spark: SparkSession) -> DataFrame:
    if is_managed_session(spark) and not is_connect(spark):
        start_warm_up(spark)
    try:
        frame = spark.table(name)
        _ = frame.schema  # Spark Connect analyzes a plan only on demand.
    except AnalysisException as error:
        if find_error_classes(error).isdisjoint(_MISSING_TABLE_ERRORS):
            raise
        predicate = "is not" if settings.format else "does not exist as a path, nor as"
        raise DataError(f"The input {name} {predicate} a table in Spark's catalog.") from None
    reject_csv_options(settings, f"{name} is a catalog table")
    return frame


def _list_files(name: str, settings: ReadSettings, spark: SparkSession) -> FileListing | None:
    """Return the files at `name`, or None if there are none and `name` may be a catalog table's."""
    path = get_local_path(name)
    is_local = (
        path is not None
        and not is_connect(spark)
        and (name.startswith("file:") or has_local_default_filesystem(spark))
    )
    if path is not None and is_local:
        discovered = discover_files(path, LocalFileTree())
    elif (
        path is not None
        and is_connect(spark)
        and os.path.exists(get_glob_root(path) or "." if is_glob(path) else path)
    ):
        # The server has a different working directory.
        discovered = discover_spark_files(spark, os.path.abspath(path))
    else:
        discovered = discover_spark_files(spark, name)
    if discovered is None:
        if settings.format is None and is_table_name(name):
            return None
        raise create_not_found_error(name)
    files, partitions = infer_partition_types(drop_empty_files(name, discovered.files))
    root = "file:" * is_local + discovered.root
    return FileListing(spark, files, partitions, root, discovered.is_complete, is_local)


def _resolve_file_input(
    name: str, listing: FileListing, settings: ReadSettings
) -> tuple[SparkInput, RowFilter | None]:
    file_format, row_filter = detect_format(name, listing.files, settings), None
    if settings.where is not None:
        partition_types = infer_filter_types(listing.files, listing.partitions)
        row_filter = RowFilter(settings.where, listing.partitions.names, partition_types)
        if files := prune_files(listing.spark, listing.files, listing.partitions, row_filter):
            listing, row_filter = replace(listing, files=files, is_complete=False), None
    if listing.is_local:
        return _create_local_file_input(listing, file_format, settings), row_filter
    if file_format.is_columnar:
        return _create_remote_columnar_input(listing, file_format), row_filter
    return _create_remote_text_input(listing, file_format, settings), row_filter


def _resolve_file_table(
    table: FileTable, settings: ReadSettings, spark: SparkSession
) -> tuple[SparkInput, RowFilter | None]:
    files, row_filter = table.files, None
    if settings.where is not None:
        partitions = pa.schema(field for field in table.partitions if field.type in _PRUNABLE_TYPES)
        cast_types = {} if table.has_declared_partition_types else infer_filter_types(files, partitions)
        row_filter = RowFilter(settings.where, table.partitions.names, cast_types)
        if selected_files := prune_files(spark, files, partitions, row_filter):
            files, row_filter = selected_files, None
    source = table.create_source(files, _select_file_mapper(spark, table.infers_schema_from_rows))
    return SourceInput(spark, source), row_filter


def _select_file_mapper(spark: SparkSession, infers_schema_from_rows: bool) -> FileMapper:
    """The driver reads footers and headers. Inferring a schema from every row needs the executors."""
    return partial(_map_files_on_executors, spark) if infers_schema_from_rows else parallel.map_parallel


def _create_local_file_input(
    listing: FileListing, file_format: FileFormat, settings: ReadSettings
) -> SparkInput:
    map_files = _select_file_mapper(listing.spark, file_format.infers_schema_from_rows)
    source = file_format.create_source(listing.files, listing.partitions, settings, map_files)
    source_input = SourceInput(listing.spark, source)
    if not file_format.is_columnar:
        return source_input
    load_frame = partial(_load_matching_frame, listing, file_format, source.schema)
    return FallbackInput(source_input, load_frame)


def _load_matching_frame(
    listing: FileListing, file_format: FileFormat, schema: pa.Schema
) -> DataFrame | None:
    """Return Spark's DataFrame of the files, or None if Spark cannot read them or finds other columns."""
    try:
        frame = read_columnar_files(listing, file_format.name)
    except BnsparkError:
        return None
    return frame if sorted(frame.columns) == sorted(schema.names) else None


def _create_hadoop_parquet_input(listing: FileListing, file_format: FileFormat) -> SparkInput | None:
    """Return None if Arrow cannot read a footer, such as an encrypted one, or the files have no row group."""
    try:
        footers = read_hadoop_footers(listing.spark, listing.files)
    except DataError:
        return None
    source = create_parquet_source(listing.files, footers, listing.partitions)
    if not source.split_groups:
        return None
    load_frame = partial(_load_matching_frame, listing, file_format, source.schema)
    arrow_input = HadoopParquetInput(listing.spark, source, footers)
    return FallbackInput(arrow_input, load_frame, find_legacy_timestamps(footers))


def _create_remote_columnar_input(listing: FileListing, file_format: FileFormat) -> SparkInput:
    can_read_ranges = file_format.name == "parquet" and not is_connect(listing.spark)
    if can_read_ranges and (parquet_input := _create_hadoop_parquet_input(listing, file_format)):
        return parquet_input
    frame = read_columnar_files(listing, file_format.name)
    frame_input = DataFrameInput(frame)
    reader = file_format.create_strict_reader(frame_input.schema.names)
    if can_read_ranges or reader is None or not all(map(hadoop.is_small_file, listing.files)):
        return frame_input
    file_input = HadoopFileInput(listing, reader, frame_input.schema)
    spark_columns = [field.name for field in frame_input.schema if not is_read_identically(field.type)]
    return FallbackInput(file_input, lambda: frame, spark_columns)


def _create_remote_text_input(
    listing: FileListing, file_format: FileFormat, settings: ReadSettings
) -> SparkInput:
    reader = file_format.create_reader(listing.files, settings, partial(hadoop.read_head, listing.spark))
    if reader.common_schema is None:
        files, schemas = listing.files, hadoop.infer_file_schemas(listing, reader)
    else:
        files, schemas = listing.files[:1], [reader.common_schema]
    schema = file_format.merge_schemas(files, schemas, listing.partitions)
    return HadoopFileInput(listing, reader, schema, file_format.is_csv)


def _map_files_on_executors[Result](
    spark: SparkSession, function: Callable[[DataFile], Result], files: Sequence[DataFile]
) -> list[Result]:
    def map_partition(batches: Batches) -> dict[int, Result]:
        return {index: function(files[index]) for batch in batches for index in batch.column(0).to_pylist()}

    task_count = min(len(files), count_task_slots(spark) or _DEFAULT_TASK_COUNT)
    indices = wrap_dataframe(spark.range(0, len(files), 1, task_count), task_count)
    results, _ = aggregate_partitions(indices, map_partition, operator.or_, "infer the schema")
    return [results[index] for index in range(len(files))]
