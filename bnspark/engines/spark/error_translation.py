"""Translates Spark's exceptions to BnsparkErrors with one-line messages."""

import json
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

from bnspark.core.redaction import redact_secrets
from bnspark.engines.spark.private_api import get_java_exception
from bnspark.engines.spark.serialization import TaskFailure
from bnspark.engines.spark.termination import raise_if_terminated
from bnspark.errors import BnsparkError, DataError

_DEPLOYMENT_ADVICE = (
    "Install the driver's Python and bnspark on every node and point PYSPARK_PYTHON at it, or ship the "
    "packed environment with spark-submit --archives, as docs/clusters.md shows."
)
_MAX_CAUSE_LENGTH = 600
_MAX_CAUSE_DEPTH = 20
_PYSPARK_LOGGER_NAMES = ("SQLQueryContextLogger", "DataFrameQueryContextLogger")

# Spark's error classes, and the names of Java's and Python's exception classes.
_MEMORY_ERRORS = {"OutOfMemoryError", "SparkOutOfMemoryError"}
_DATA_ERRORS = {
    "CANNOT_MERGE_INCOMPATIBLE_DATA_TYPE",
    "CANNOT_MERGE_SCHEMAS",
    "CANNOT_READ_FILE_FOOTER",
    "CAST_INVALID_INPUT",
    "FAILED_READ_FILE",
    "_LEGACY_ERROR_TEMP_2064",  # FAILED_READ_FILE in Spark 3.5.
    "FileNotFoundException",
    "SparkFileNotFoundException",
}

# A Python worker's exception reaches the driver only as a traceback, and a Spark Connect server's causes only
# as a stack trace. These patterns parse the type out of them.
_EXECUTOR_ERROR = re.compile(r"bnspark\.engines\.spark\.error_translation\.ExecutorError: (\{.*\})")
_JAVA_TYPE = re.compile(r"\b(?:java|org|com)\.[a-z0-9.]+\.(\w+(?:Exception|Error))\b")
_ERROR_CLASS = re.compile(r"(?m)(?:^|[:)] )\[([A-Z][A-Z_]+)[A-Z_.]*\] ")
_ENVIRONMENT_ERROR = re.compile(
    r"ImportError: bnspark is not shipped: (.*)|(No module named '?[\w.]+'?)"  # `python -m` prints no type.
    r"|\[(?:PYTHON_VERSION_MISMATCH|PACKAGE_NOT_INSTALLED|UNSUPPORTED_PACKAGE_VERSION)\] (.*)"
    r"|java\.io\.IOException: (Cannot run program \S+)"  # Java has no narrower type for this.
)
# Spark reports a failure to read a byte range as a crash of the Python worker. The cause follows.
_RANGE_READ_ERROR = re.compile(r"Caused by: (.*)\n(?:\tat .*\n)*?\tat \S+\.FixedLengthBinaryRecordReader\.")

_is_translating: ContextVar[bool] = ContextVar("is_translating", default=False)
_log_filter_lock = threading.Lock()


class ExecutorError(Exception):
    """Carries a BnsparkError's class hierarchy and message through Spark, as one line of JSON."""


def _get_message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:  # Py4J requests the message from the JVM, which may have exited.
        return "Spark has stopped."


def extract_cause(error: BaseException) -> str:
    """Return the most informative line of the message of `error`, without secrets."""
    message = _get_message(error)
    python_errors = (
        re.findall(r"(?m)^[\w.]*(?:Error|Exception): .*", message) if "Traceback (most" in message else []
    )
    spark_errors = re.findall(r"\[[A-Z][A-Z_.]{5,}\] .*", message)
    lines = [
        line
        for line in message.splitlines()
        if line.strip() and not line.startswith("An error occurred while")
    ]
    line = (python_errors[:1] or spark_errors[:1] or lines[:1] or [type(error).__name__])[0]
    line = re.sub(r"^[:\s]*(?:[a-z]\w*\.)+\w+(?:Exception|Error): | SQLSTATE: \w+.*", "", line)
    return redact_secrets(line.strip().rstrip(";"))[:_MAX_CAUSE_LENGTH]


def _is_spark_error(error: BaseException) -> bool:
    return type(error).__module__.startswith(("py4j", "pyspark", "grpc")) or isinstance(
        error, ConnectionError
    )


@contextmanager
def translate_spark_errors(summary: str, error_type: type[BnsparkError] = BnsparkError) -> Iterator[None]:
    """Convert Spark's exceptions to errors "`summary`: cause", by default of `error_type`."""
    with _log_filter_lock:
        _install_log_filter()
    token = _is_translating.set(True)
    try:
        yield
    except Exception as error:
        raise_if_terminated()
        if not _is_spark_error(error):
            raise
        raise _translate_error(error, summary, error_type) from None
    finally:
        _is_translating.reset(token)


def wrap_task_errors(task: Callable[[Any], Iterator[Any]], batches: Any) -> Iterator[Any]:
    """Run `task`, and encode a BnsparkError as one line that `translate_spark_errors` can parse."""
    try:
        yield from task(batches)
    except BnsparkError as error:
        names = [_qualify_name(error_type) for error_type in type(error).__mro__[:-3]]
        raise ExecutorError(json.dumps({"message": redact_secrets(str(error)), "types": names})) from None


@cache
def _install_log_filter() -> None:
    """PySpark logs each analysis error as JSON with a stack trace, besides raising it.

    The filter stays installed. It drops only the records of a thread inside `translate_spark_errors`.
    """
    with suppress(ImportError):  # The loggers came with Spark 4.
        from pyspark.logger import PySparkLogger

        for name in _PYSPARK_LOGGER_NAMES:
            PySparkLogger.getLogger(name).addFilter(lambda record: not _is_translating.get())


def _qualify_name(error_type: type) -> str:
    return f"{error_type.__module__}.{error_type.__qualname__}"


def _resolve_error_type(names: list[str]) -> type[BnsparkError]:
    """Return the first class in `names` that the driver has loaded. Nothing is imported by name."""
    error_types = [BnsparkError]
    for error_type in error_types:
        error_types.extend(error_type.__subclasses__())
    by_name = {_qualify_name(error_type): error_type for error_type in error_types}
    return next((by_name[name] for name in names if name in by_name), BnsparkError)


def find_error_classes(error: BaseException) -> set[str]:
    """Return the top-level Spark error classes and Java class names of `error` and its causes."""
    names = set()
    with suppress(Exception):  # The JVM may have exited.
        cause = get_java_exception(error)
        for _ in range(_MAX_CAUSE_DEPTH):
            if cause is None:
                break
            names.add(cause.getClass().getSimpleName())
            if "getErrorClass" in dir(cause):
                names.add((cause.getErrorClass() or "").partition(".")[0])
            cause = cause.getCause()
    # Without a JVM object, and for a lost executor, whose exception Spark only quotes.
    if names <= {"SparkException", ""}:
        message = _get_message(error)
        names.update(_JAVA_TYPE.findall(message), _ERROR_CLASS.findall(message))
    return names - {""}


def _translate_error(error: Exception, summary: str, error_type: type[BnsparkError]) -> BnsparkError:
    message = _get_message(error)
    if match := _EXECUTOR_ERROR.search(message):
        with suppress(ValueError):  # Spark Connect may truncate the line.
            record = json.loads(match[1])
            return TaskFailure(_resolve_error_type(record["types"]), record["message"]).to_error()
    if match := _ENVIRONMENT_ERROR.search(message):
        cause = redact_secrets("".join(match.groups(""))).rstrip(".")
        return BnsparkError(f"Spark's executors cannot run bnspark: {cause}. {_DEPLOYMENT_ADVICE}")
    error_classes = find_error_classes(error)
    if error_classes & _MEMORY_ERRORS:
        return BnsparkError(
            f"{summary}: Spark ran out of memory. Increase --executor-memory "
            "(--driver-memory in local mode), or lower `pass_megabytes`."
        )
    if match := _RANGE_READ_ERROR.search(message):
        is_truncated = "EOFException" in match[1]
        cause = "a file changed during the run. Run again when nothing writes to it."
        return DataError(f"{summary}: {cause if is_truncated else extract_cause(Exception(match[1]))}")
    if isinstance(error, ConnectionError) or type(error).__name__ in ("Py4JError", "Py4JNetworkError"):
        return BnsparkError(f"{summary}: Spark has stopped.")
    return (DataError if error_classes & _DATA_ERRORS else error_type)(f"{summary}: {extract_cause(error)}")
