"""Every use of a private Spark interface, each with its reason. Check this module when Spark is upgraded.

Only `convert_arrow_type` and `get_java_exception` apply to Spark Connect. Importing this module does not
import pyspark.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark import RDD, SparkContext
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.types import DataType

type JavaObject = Any  # A Py4J proxy.

_EXECUTION = "org.apache.spark.sql.execution"
_DATA_SOURCES = f"{_EXECUTION}.datasources"
_MAX_EXPRESSION_DEPTH = 64
_FILE_INDEXES = (f"{_DATA_SOURCES}.InMemoryFileIndex", f"{_DATA_SOURCES}.CatalogFileIndex")


def get_jvm(context: SparkContext) -> JavaObject:
    """Return the root of the driver JVM's packages.

    Required: PySpark has no public interface to Hadoop's filesystems, the JVM's system properties or the
    level of a single logger.
    """
    return context._jvm


def get_context_hadoop_configuration(context: SparkContext) -> JavaObject:
    """Return the context's Hadoop configuration, without starting Spark SQL.

    Required: it holds the default filesystem, the credentials and the contents of hive-site.xml.
    """
    return context._jsc.hadoopConfiguration()


def get_session_hadoop_configuration(spark: SparkSession) -> JavaObject:
    """Return the Hadoop configuration that the session's readers use.

    Required: unlike the context's, it includes the properties that were set with `spark.conf.set`.
    """
    return spark._jsparkSession.sessionState().newHadoopConf()


def get_active_context() -> SparkContext | None:
    """Return the running SparkContext, or None.

    Required: the public `SparkContext.getOrCreate` starts a context if there is none.
    """
    from pyspark import SparkContext

    return getattr(SparkContext, "_active_spark_context", None)


def detach_accumulator_server(context: SparkContext) -> Callable[[], None]:
    """Return the function that stops the context's accumulator server, which `stop` then no longer calls.

    An optimization: that call waits for the server's next poll, up to a second.
    """
    server, context._accumulatorServer = context._accumulatorServer, None  # type: ignore[assignment]
    return server.shutdown if server else lambda: None


def connect_gateway() -> None:
    """Connect to the JVM of spark-submit without starting a context.

    Required: until then, `SparkConf` does not show the submitted properties, which must not be overridden.
    """
    from pyspark import SparkContext

    SparkContext._ensure_initialized()


def get_temporary_directory(context: SparkContext) -> str:
    """Return a driver directory that Spark deletes at exit.

    Required: a temporary warehouse must last as long as the JVM, which can outlive the Python process.
    """
    return str(context._temp_dir)


def get_java_exception(error: BaseException) -> JavaObject | None:
    """Return the JVM exception that `error` wraps, or None.

    Required: PySpark's exceptions do not expose the error classes of their causes.
    """
    return getattr(error, "java_exception", None) or getattr(error, "_origin", None)


def convert_arrow_type(data_type: pa.DataType) -> DataType:
    """Return the Spark type of `data_type`. Raises PySparkException or TypeError if there is none.

    Required: the schema given to `mapInArrow` must follow this mapping, which varies by Spark version.
    """
    from pyspark.sql.pandas.types import from_arrow_type

    return from_arrow_type(data_type, prefer_timestamp_ntz=True)


class Expression(NamedTuple):
    """A node of an optimized Catalyst expression."""

    operator: str  # The simple name of its class.
    type_name: str
    value: Any = None  # The name of an attribute, or the internal value of a literal.
    children: tuple[Expression, ...] = ()


@dataclass(frozen=True)
class ParquetScan:
    """Spark's description of a scan of Parquet files. Fields are in Spark's JSON schema format."""

    options: dict[str, str]  # In lower case.
    condition: Expression | None  # The filter that remains after partitions are selected.
    fields: list[dict[str, Any]]
    partition_names: list[str]
    # Takes some of `partition_names`. Yields each file's URI and size, and its values of those columns.
    list_files: Callable[[Sequence[str]], Iterator[tuple[str, int, dict[str, Any]]]]


def find_parquet_scan(frame: DataFrame) -> ParquetScan | None:
    """Return the scan of which the physical plan of `frame` only selects columns and rows, or None.

    An optimization: Arrow can then decode the files in the Python workers, several times faster than Spark.
    """
    # A DataFrame is planned once. The alias has a new plan, which reflects the current cache.
    plan = frame.alias("bnspark")._jdf.queryExecution().sparkPlan()
    if _get_class_name(plan) == f"{_EXECUTION}.ProjectExec" and plan.projectList().equals(plan.output()):
        plan = plan.child()
    condition = None
    if _get_class_name(plan) == f"{_EXECUTION}.FilterExec":
        plan, condition = plan.child(), plan.condition()
    if _get_class_name(plan) != f"{_EXECUTION}.FileSourceScanExec":
        return None
    relation = plan.relation()
    if (
        _get_class_name(relation.fileFormat()) != f"{_DATA_SOURCES}.parquet.ParquetFileFormat"
        or _get_class_name(relation.location()) not in _FILE_INDEXES
    ):
        return None
    return ParquetScan(
        options={pair._1().lower(): str(pair._2()).lower() for pair in _iterate_sequence(relation.options())},
        condition=condition and _convert_expression(condition),
        fields=[*_get_fields(relation.schema()), *_get_fields(relation.dataSchema())],
        partition_names=[field["name"] for field in _get_fields(relation.partitionSchema())],
        list_files=partial(_list_scanned_files, plan),
    )


def _convert_expression(expression: JavaObject, depth: int = 0) -> Expression:
    operator, type_name = expression.getClass().getSimpleName(), expression.dataType().catalogString()
    if depth > _MAX_EXPRESSION_DEPTH:
        return Expression("Truncated", type_name)
    if operator == "AttributeReference":
        return Expression(operator, type_name, expression.name())
    if operator == "Literal":
        return Expression(operator, type_name, _convert_internal_value(expression.value()))
    children = [_convert_expression(child, depth + 1) for child in _iterate_sequence(expression.children())]
    if operator == "InSet":  # The optimizer's form of a long IN list.
        values = map(_convert_internal_value, _iterate_sequence(expression.hset()))
        operator = "In"
        children += [Expression("Literal", children[0].type_name, value) for value in values]
    return Expression(operator, type_name, None, tuple(children))


def _convert_internal_value(value: Any) -> Any:
    """Py4J converts numbers and booleans, and a date is a number of days. A string remains a Java object."""
    return value if value is None or isinstance(value, int | float) else str(value)


def _list_scanned_files(plan: JavaObject, names: Sequence[str]) -> Iterator[tuple[str, int, dict[str, Any]]]:
    schema = plan.relation().partitionSchema()
    columns = {name: (schema.fieldIndex(name), schema.apply(name).dataType()) for name in names}
    directories = plan.relation().location().listFiles(plan.partitionFilters(), plan.dataFilters())
    for directory in _iterate_sequence(directories):
        row = directory.values()
        values = {name: _convert_internal_value(row.get(*column)) for name, column in columns.items()}
        for status in _iterate_sequence(directory.files()):
            yield status.getPath().toString(), status.getLen(), values


class RecordSplit(NamedTuple):
    uri: str
    start: int
    byte_count: int  # A multiple of `record_length`.
    record_length: int


def create_record_rdd(
    context: SparkContext, configuration: JavaObject, partitions: Sequence[Sequence[RecordSplit]]
) -> JavaObject:
    """Return a JavaRDD of byte arrays. Each partition has the records of its splits, in order.

    Required: `binaryRecords` can read any byte range, but no public interface selects its splits or groups
    them. This sets the partitions that its HadoopRDD and a CoalescedRDD would compute on first use.
    """
    jvm, new_array = get_jvm(context), context._gateway.new_array  # type: ignore[union-attr]
    hadoop, spark = jvm.org.apache.hadoop, jvm.org.apache.spark
    create_path, create_split = cache(hadoop.fs.Path), hadoop.mapreduce.lib.input.FileSplit
    create_parent, create_child = spark.rdd.NewHadoopPartition, spark.rdd.CoalescedRDDPartition
    int_type, no_location = jvm.int, jvm.scala.Option.empty()

    def create_array(element_type: JavaObject, elements: Sequence[Any]) -> JavaObject:
        array = new_array(element_type, len(elements))
        for index, element in enumerate(elements):
            array[index] = element
        return array

    def set_partitions(rdd: JavaObject, elements: Sequence[JavaObject]) -> None:
        array = create_array(spark.Partition, elements)
        jvm.org.apache.commons.lang3.reflect.FieldUtils.writeField(rdd, "partitions_", array, True)

    get_length = attrgetter("record_length")
    splits = sorted(dict.fromkeys(chain.from_iterable(partitions)), key=get_length)
    union = None
    for length, group in groupby(splits, get_length):
        # The path is never listed. The call modifies the configuration, so it gets a copy.
        records = context._jsc.sc().binaryRecords("file:/", length, hadoop.conf.Configuration(configuration))
        hadoop_rdd = records.dependencies().head().rdd()
        rdd_id = hadoop_rdd.id()
        file_splits = (create_split(create_path(uri), start, size, None) for uri, start, size, _ in group)
        set_partitions(hadoop_rdd, [create_parent(rdd_id, *pair) for pair in enumerate(file_splits)])
        union = records if union is None else union.union(records)
    indices = {split: index for index, split in enumerate(splits)}
    coalesced = union.toJavaRDD().coalesce(len(partitions))  # type: ignore[union-attr]
    parent_indices = (create_array(int_type, [indices[split] for split in group]) for group in partitions)
    children = [
        create_child(index, union, parents, no_location) for index, parents in enumerate(parent_indices)
    ]
    set_partitions(coalesced.rdd(), children)
    return coalesced


def wrap_binary_rdd(context: SparkContext, java_rdd: JavaObject) -> RDD[bytes]:
    """Return the byte arrays of `java_rdd` as they are, without unpickling them.

    Required: PySpark has no public constructor for an RDD.
    """
    from pyspark import RDD
    from pyspark.serializers import NoOpSerializer

    return RDD(java_rdd, context, NoOpSerializer())


def disable_pickling(rdd: RDD[bytes]) -> RDD[bytes]:
    """Make the new result of a `mapPartitions` send its byte strings to the JVM as they are.

    An optimization: it saves a copy of the cached bytes in every pass.
    """
    rdd._bypass_serializer = True  # type: ignore[attr-defined]
    return rdd


def convert_to_binary_rdd(frame: DataFrame) -> RDD[bytes]:
    """Return the values of the only column of `frame`, which is binary. This runs the plan's shuffles.

    An optimization: `DataFrame.rdd` would pickle each value as a Row.
    """
    context = frame.sparkSession.sparkContext
    dataset = getattr(frame._jdf, "as")(get_jvm(context).org.apache.spark.sql.Encoders.BINARY())
    return wrap_binary_rdd(context, dataset.javaRDD())


def convert_to_binary_dataframe(spark: SparkSession, java_rdd: JavaObject) -> DataFrame:
    """Return the byte arrays of `java_rdd` as the column `value`.

    An optimization: `createDataFrame` would pass each through a Python worker.
    """
    from pyspark.sql import DataFrame

    encoder = get_jvm(spark.sparkContext).org.apache.spark.sql.Encoders.BINARY()
    dataset = spark._jsparkSession.createDataset(java_rdd.rdd(), encoder)
    return DataFrame(dataset.toDF(), spark.range(0).sparkSession)  # `spark` may be a LazySession.


def create_array_joiner(jvm: JavaObject) -> Callable[[JavaObject, str], str]:
    """Return a function that joins the string forms of the elements of a Java array with a separator.

    An optimization, not measured: one call to the JVM for a directory listing, instead of several per file.
    """
    wrap_array = jvm.scala.Predef.genericWrapArray
    return lambda array, separator: str(wrap_array(array).mkString(separator))


def _iterate_sequence(sequence: JavaObject) -> Iterator[JavaObject]:
    iterator = sequence.iterator()
    return (iterator.next() for _ in range(sequence.size()))


def _get_class_name(java_object: JavaObject) -> str:
    return str(java_object.getClass().getName())


def _get_fields(java_schema: JavaObject) -> list[dict[str, Any]]:
    return list(json.loads(java_schema.json())["fields"])
