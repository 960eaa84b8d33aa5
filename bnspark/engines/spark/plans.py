"""Recognizes a DataFrame whose rows are a selection from some Parquet files, which Arrow can then decode.

Every check is an allowlist over Spark's query plan. Spark reads any DataFrame that fails a check.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import itemgetter

import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from bnspark.core.output_types import to_spark_type
from bnspark.engines.spark.hadoop import split_uri
from bnspark.engines.spark.inputs import FallbackInput, SourceInput, SparkInput
from bnspark.engines.spark.parquet_footers import read_hadoop_footers, read_local_footers
from bnspark.engines.spark.parquet_input import (
    HadoopParquetInput,
    create_parquet_source,
    find_legacy_timestamps,
)
from bnspark.engines.spark.private_api import ParquetScan, find_parquet_scan
from bnspark.engines.spark.row_predicates import RowPredicate, convert_condition
from bnspark.engines.spark.types import is_read_identically, to_arrow_schema
from bnspark.errors import BnsparkError
from bnspark.sources.files import FileLayout, FileReader, FileSource, FileSplit, read_split
from bnspark.sources.listing import DataFile, get_file_version

# These affect only writing, or the file list and the schema, which are both taken from Spark.
_NEUTRAL_OPTIONS = {
    "path", "paths", "basepath", "mergeschema", "recursivefilelookup", "pathglobfilter",
    "modifiedbefore", "modifiedafter", "serialization.format", "compression", "parquet.compression",
    "partitionoverwritemode", "maxrecordsperfile", "parquet.block.size", "parquet.page.size",
    "parquet.enable.dictionary", "field.delim", "line.delim",
}  # fmt: skip
_SKIPPING_OPTIONS = {"ignorecorruptfiles", "ignoremissingfiles"}
# Other keys change the values: column defaults, Parquet field IDs. The padding of CHAR is part of the plan.
_DESCRIPTIVE_METADATA = {"comment", "ml_attr", "__CHAR_VARCHAR_TYPE_STRING"}


def find_parquet_input(frame: DataFrame) -> SparkInput | None:
    """Return an input with the rows and columns of the classic DataFrame `frame`, if that is provable."""
    # Spark may read files that Arrow rejects, and a platform may deny access to the plan.
    with suppress(BnsparkError, OSError, Py4JError, PySparkException):
        scan = find_parquet_scan(frame)
        if scan and _has_default_semantics(frame, scan):
            predicate = convert_condition(scan.condition) if scan.condition else None
            if predicate or not scan.condition:
                return _create_input(frame, scan, predicate)
    return None


def _has_default_semantics(frame: DataFrame, scan: ParquetScan) -> bool:
    """Return whether no option, column metadata or session property changes the values that Spark reads."""
    conf = frame.sparkSession.conf
    # Only this property, and no footer, marks values from other writers as being in the hybrid calendar.
    has_legacy_datetimes = (
        any(field["type"] in ("date", "timestamp") for field in scan.fields)
        and str(conf.get("spark.sql.parquet.datetimeRebaseModeInRead")).upper() == "LEGACY"
    )
    return (
        all(scan.options[name] == "false" for name in scan.options.keys() & _SKIPPING_OPTIONS)
        and scan.options.keys() <= _NEUTRAL_OPTIONS | _SKIPPING_OPTIONS
        and set(frame.columns) <= {field["name"] for field in scan.fields}
        and all(field["metadata"].keys() <= _DESCRIPTIVE_METADATA for field in scan.fields)
        and str(conf.get("spark.sql.files.ignoreCorruptFiles")).lower() == "false"
        and not has_legacy_datetimes
    )


def _create_input(frame: DataFrame, scan: ParquetScan, predicate: RowPredicate | None) -> SparkInput | None:
    spark, frame_schema = frame.sparkSession, to_arrow_schema(frame.schema)
    filter_fields = predicate.list_fields() if predicate else []
    fields = {field.name: field for field in [*frame_schema, *filter_fields]}
    partitions = pa.schema(field for name, field in fields.items() if name in scan.partition_names)
    readable_names = [field.name for field in partitions if _is_partition_type_supported(field.type)]
    files = [DataFile(*file) for file in sorted(scan.list_files(readable_names), key=itemgetter(0))]
    if is_local := all(split_uri(file.path)[0] in ("file:", "file://") for file in files):
        files = list(map(_convert_to_local_file, files))
    footers = (
        read_local_footers(files, predicate) if is_local else read_hadoop_footers(spark, files, predicate)
    )
    stored = create_parquet_source(files, footers, partitions)
    is_case_sensitive = str(spark.conf.get("spark.sql.caseSensitive")).lower() == "true"
    stored_names = _match_names(list(fields), stored.schema.names, is_case_sensitive)
    excluded = find_legacy_timestamps(footers) | (set(partitions.names) - set(readable_names))
    arrow_fields = {
        name: stored.schema.field(stored_name).with_name(name)
        for name, stored_name in stored_names.items()
        if stored_name not in excluded
        and _is_same_type(fields[name].type, stored.schema.field(stored_name).type)
    }
    filter_names = [field.name for field in filter_fields]
    if not stored.split_groups or not arrow_fields or not arrow_fields.keys() >= set(filter_names):
        return None
    source = FileSource(
        _PlanReader(stored.reader, stored_names, predicate),
        pa.schema(arrow_fields.get(field.name, field) for field in frame_schema),
        stored.split_groups,
    )
    arrow_input = (
        SourceInput(spark, source) if is_local else HadoopParquetInput(spark, source, footers, filter_names)
    )
    return FallbackInput(arrow_input, lambda: frame, set(frame.columns) - arrow_fields.keys())


def _is_partition_type_supported(data_type: pa.DataType) -> bool:
    """Return whether Spark's internal value of this type reaches Python as a value that Arrow accepts."""
    return data_type in (pa.string(), pa.date32(), pa.bool_()) or pa.types.is_signed_integer(data_type)


def _convert_to_local_file(file: DataFile) -> DataFile:
    """Keeps the size that Spark recorded, so that a file that has changed since is rejected."""
    path = split_uri(file.path)[1]
    return replace(file, path=path, version=get_file_version(os.stat(path)))


def _match_names(names: list[str], stored_names: list[str], is_case_sensitive: bool) -> dict[str, str]:
    """Return the stored name of each of `names` that has one, or none if letter case makes one ambiguous."""
    by_folded_name = {name.casefold(): name for name in stored_names}
    if len(by_folded_name) < len(stored_names):
        return {}
    matches = {name: by_folded_name[name.casefold()] for name in names if name.casefold() in by_folded_name}
    return {
        name: stored_name
        for name, stored_name in matches.items()
        # Beyond ASCII, Java's and Python's rules for letter case differ.
        if name == stored_name or (not is_case_sensitive and (name + stored_name).isascii())
    }


def _is_same_type(data_type: pa.DataType, stored_type: pa.DataType) -> bool:
    """Return whether Arrow reads a column of `stored_type` as Spark reads it into `data_type`."""
    if pa.types.is_timestamp(data_type):
        return bool(stored_type == data_type)
    return (
        is_read_identically(data_type)
        and to_spark_type(stored_type) == data_type
        and not pa.types.is_time(stored_type)
    )


@dataclass(frozen=True)
class _PlanReader(FileReader):
    """Reads the rows that satisfy `predicate`, under the table's names, which Hive has in lower case."""

    reader: FileReader
    stored_names: Mapping[str, str]
    predicate: RowPredicate | None

    def inspect(self, file: DataFile, content: pa.NativeFile) -> FileLayout:
        return self.reader.inspect(file, content)

    def read(self, split: FileSplit, content: pa.NativeFile, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        filter_fields = self.predicate.list_fields() if self.predicate else []
        fields = {field.name: field for field in [*filter_fields, *schema]}
        stored_schema = pa.schema(field.with_name(self.stored_names[name]) for name, field in fields.items())
        for stored_batch in read_split(self.reader, split, content, stored_schema):
            batch = stored_batch.rename_columns(list(fields)) if fields else stored_batch
            mask = self.predicate.evaluate(batch) if self.predicate else None
            yield batch if mask is None or mask.true_count == len(mask) else batch.filter(mask)
