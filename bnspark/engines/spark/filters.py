"""The `where` setting. It prunes partition directories if that is exact, and otherwise filters the rows."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from bnspark.engines.spark.error_translation import translate_spark_errors
from bnspark.engines.spark.inputs import SparkInput
from bnspark.engines.spark.partition_predicates import compile_predicate
from bnspark.engines.spark.passes import label_jobs
from bnspark.engines.spark.types import get_positional_names, to_spark_schema
from bnspark.errors import DataError, SettingsError
from bnspark.settings import ReadSettings
from bnspark.sources.listing import DataFile
from bnspark.sources.sentinels import DEFAULT_MARKERS

_INTEGER_PATTERN = r"^[-+]?\d{1,18}$"
_NUMBER_PATTERN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_LEADING_ZERO_PATTERN = r"^0\d"

type PartitionValues = tuple[Any, ...]


@dataclass(frozen=True)
class RowFilter:
    condition: str
    partition_names: Collection[str] = ()
    # The SQL types to which string partition columns are cast for the condition.
    partition_types: Mapping[str, str] = field(default_factory=dict)

    def cast_partition_column(self, name: str, column: Column) -> Column:
        return column.cast(self.partition_types[name]) if name in self.partition_types else column


def filter_input(spark_input: SparkInput, row_filter: RowFilter, settings: ReadSettings) -> DataFrame:
    """Return the rows of `spark_input` that satisfy the condition. Raises SettingsError if it is invalid.

    The condition sees the numeric columns of a CSV file as numbers, and partition columns in the types that
    Spark infers. The returned rows keep their original values.
    """
    frame, condition = spark_input.to_dataframe(), row_filter.condition
    folded_condition = condition.replace("``", "`").casefold()
    referenced = [field for field in spark_input.schema if field.name.casefold() in folded_condition]
    conversions: dict[str, Callable[[Column], Column]] = {
        field.name: partial(row_filter.cast_partition_column, field.name)
        for field in referenced
        if field.name in row_filter.partition_types
    }
    csv_names = [
        field.name
        for field in referenced
        if spark_input.is_csv and field.type == pa.string() and field.name not in row_filter.partition_names
    ]
    if csv_names:
        if len(referenced) < len(spark_input.schema):  # Report a misspelled name before running a job.
            _apply_condition(frame, condition)
        numeric_types = _infer_numeric_types(spark_input, csv_names, settings)
        for name in csv_names:
            conversions[name] = partial(_parse_csv_column, numeric_types.get(name), settings)
    return _filter_converted_rows(frame, condition, conversions)


def _translate_condition_errors(condition: str) -> AbstractContextManager[None]:
    return translate_spark_errors(f'The `where` condition "{condition}" is invalid', SettingsError)


def _apply_condition(frame: DataFrame, condition: str) -> DataFrame:
    with _translate_condition_errors(condition):
        filtered = frame.where(condition)
        _ = filtered.schema  # Spark Connect analyzes a plan only on demand.
    return filtered


def _filter_converted_rows(
    frame: DataFrame, condition: str, conversions: Mapping[str, Callable[[Column], Column]]
) -> DataFrame:
    """Evaluate `condition` on converted columns, and return the matching rows with their original values."""
    if not conversions:
        return _apply_condition(frame, condition)
    names = frame.columns
    # Columns are selected by these aliases, since their names may contain dots or differ only in case.
    aliases = {name: f"bnspark {index}" for index, name in enumerate(names)}
    converted = [convert(sql.col(aliases[name])).alias(name) for name, convert in conversions.items()]
    visible_names = [aliases[name] if name in conversions else name for name in names]
    extended = frame.toDF(*aliases.values()).select("*", *converted).toDF(*visible_names, *conversions)
    filtered = _apply_condition(extended, condition)
    extra_aliases = get_positional_names(len(conversions))
    return filtered.toDF(*aliases.values(), *extra_aliases).drop(*extra_aliases).toDF(*names)


def _parse_csv_column(numeric_type: str | None, settings: ReadSettings, column: Column) -> Column:
    column = _replace_null_values(column, settings)
    if numeric_type is None:
        return column
    normalized = _normalize_number(column, settings)
    return sql.when(normalized.rlike(_NUMBER_PATTERN), normalized.cast(numeric_type))


def _replace_null_values(column: Column, settings: ReadSettings) -> Column:
    return sql.when(~column.isin(list(settings.null_values)), column) if settings.null_values else column


def _normalize_number(column: Column, settings: ReadSettings) -> Column:
    """Return the strings with a point as the decimal separator, and without thousands separators."""
    if settings.decimal is None:
        return column
    return sql.translate(column, ",.", ".") if settings.decimal == "," else sql.translate(column, ",", "")


def _infer_numeric_types(spark_input: SparkInput, names: list[str], settings: ReadSettings) -> dict[str, str]:
    """Return the SQL type of each numeric column among `names`. This runs one Spark job.

    Without a cast, Spark would compare '30.5' with 30 as an integer, or raise an error in ANSI mode.
    """
    positional_names = get_positional_names(len(names))
    frame = spark_input.to_dataframe(names).toDF(*positional_names)
    summaries = []
    for column in map(sql.col, positional_names):
        value = _normalize_number(_replace_null_values(column, settings), settings)
        is_number, is_integer = value.rlike(_NUMBER_PATTERN), value.rlike(_INTEGER_PATTERN)
        # `null_values` replaces the default sentinels.
        is_sentinel = sql.lit(False) if settings.null_values else column.isin("", *DEFAULT_MARKERS)
        non_number = sql.when(~is_number & ~is_sentinel, value)
        flags = [is_number, is_number & ~is_integer, value.rlike(_LEADING_ZERO_PATTERN)]
        summaries.append(sql.struct(*map(sql.max, flags), sql.min(non_number), sql.max(non_number)))
    with label_jobs(frame.sparkSession, "infer the filter's column types"):
        (row,) = frame.select(summaries).collect()
    numeric_types = {}
    for name, summary in zip(names, row, strict=True):
        has_numbers, has_fractions, has_leading_zeros, min_non_number, max_non_number = summary
        # A column of fractions may have one unlisted sentinel, such as "n.d.".
        is_numeric = min_non_number is None or (has_fractions and min_non_number == max_non_number)
        if has_numbers and is_numeric and not has_leading_zeros:
            numeric_types[name] = "double" if has_fractions else "bigint"
    return numeric_types


def prune_files(
    spark: SparkSession, files: Sequence[DataFile], partitions: pa.Schema, row_filter: RowFilter
) -> list[DataFile] | None:
    """Return the files whose partitions satisfy the condition, or None if it depends on more than those.

    Raises DataError if no partition satisfies it.
    """
    if not partitions:
        return None
    names = partitions.names
    values_by_file = [tuple(file.partition[name] for name in names) for file in files]
    candidates = list(dict.fromkeys(values_by_file))
    selected = _select_partitions_in_python(candidates, partitions, row_filter)
    if selected is None:
        selected = _select_partitions_in_sql(spark, candidates, partitions, row_filter)
    if selected is None:
        return None
    if not selected:
        raise DataError(
            f'The input has no rows: no partition satisfies the `where` condition "{row_filter.condition}".'
        )
    return [file for file, values in zip(files, values_by_file, strict=True) if values in selected]


def _select_partitions_in_python(
    candidates: list[PartitionValues], partitions: pa.Schema, row_filter: RowFilter
) -> set[PartitionValues] | None:
    """Return the matching candidates without starting Spark SQL, or None if the condition is too complex."""
    # A column of any other inferred type gets the null type, which no literal matches.
    cast_types = {
        name: pa.int64() if sql_type in ("int", "bigint") else pa.null()
        for name, sql_type in row_filter.partition_types.items()
    }
    schema = pa.schema([(column.name, cast_types.get(column.name, column.type)) for column in partitions])
    if (predicate := compile_predicate(row_filter.condition, schema)) is None:
        return None
    are_integers = [pa.types.is_integer(column.type) for column in schema]

    def convert_values(values: PartitionValues) -> list[Any]:
        pairs = zip(values, are_integers, strict=True)
        return [int(value) if is_integer and value is not None else value for value, is_integer in pairs]

    return {values for values in candidates if predicate(convert_values(values))}


def _select_partitions_in_sql(
    spark: SparkSession, candidates: list[PartitionValues], partitions: pa.Schema, row_filter: RowFilter
) -> set[PartitionValues] | None:
    """Return the matching candidates, or None if the condition is not a function of the partition columns."""
    names, condition = get_positional_names(len(partitions) + 1), row_filter.condition
    sql_types = [*(column.dataType.simpleString() for column in to_spark_schema(partitions)), "int"]
    records = [dict(zip(names, (*values, index), strict=True)) for index, values in enumerate(candidates)]
    fields = ",".join(f"{name}:{sql_type}" for name, sql_type in zip(names, sql_types, strict=True))
    with _translate_condition_errors(condition):
        array = sql.from_json(sql.lit(json.dumps(records, default=str)), f"array<struct<{fields}>>")
        columns = [
            row_filter.cast_partition_column(name, sql.col(positional_name)).alias(name)
            for name, positional_name in zip(partitions.names, names[:-1], strict=True)
        ]
        frame = spark.range(0, 1, 1, 1).select(sql.inline(array))
        frame = frame.select(*columns, sql.col(names[-1]).alias("bnspark index"))
        try:
            # This also fails for a nondeterministic expression such as rand(), which Spark cannot aggregate.
            _ = frame.select(sql.max(sql.expr(condition))).schema
        except (AnalysisException, ParseException):
            return None
        matching = _apply_condition(frame, condition)
    with label_jobs(spark, "prune partitions"):
        return {candidates[row[-1]] for row in matching.collect()}
