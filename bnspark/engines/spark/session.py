"""Use of the caller's Spark session, or management of one that bnspark starts and stops."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from bnspark.core.redaction import redact_secrets
from bnspark.engines.spark import private_api
from bnspark.engines.spark.archives import select_installed_pyspark
from bnspark.engines.spark.catalog import get_catalog_properties
from bnspark.engines.spark.configuration import (
    build_session_properties,
    configure_session,
    get_submitted_properties,
)
from bnspark.engines.spark.lazy_session import LazySession
from bnspark.engines.spark.termination import cancel_on_sigterm
from bnspark.errors import BnsparkError, SettingsError
from bnspark.settings import RunSettings

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_LOCAL_ENGINE_HINT = 'Local files that fit in memory need no Spark: set `engine="local"`, and omit `where`.'
_MASTER_URL = re.compile(
    r"local(\[(\d+|\*)(\s*,\s*\d+)?\])?|local-cluster\[[\d\s,]+\]|yarn|(k8s|mesos)://.+"
    r"|spark://[^,/]+:\d+(,[^,/]+:\d+)*"
)


class _SessionManager:
    """Reference counting for the session that bnspark started.

    Spark allows one session per process, so concurrent calls share it, and the last to finish stops it.
    """

    def __init__(self) -> None:
        self.session: SparkSession | None = None
        self.remote: str | None = None  # Spark Connect does not expose a session's address.
        self._reference_count = 0
        self._cleanup = ExitStack()
        self._lock = threading.RLock()  # Guards the fields, and is held while a session starts or stops.

    @contextmanager
    def acquire_session(self, settings: RunSettings, spark: SparkSession | None) -> Iterator[SparkSession]:
        with ExitStack() as stack:
            with self._lock:
                spark = spark or get_active_session() or self._create_session(settings)
                if spark is self.session:
                    self._reference_count += 1
                    stack.callback(self._release_session, spark)
            yield spark

    def _create_session(self, settings: RunSettings) -> SparkSession:
        """Create a session, and manage it unless it runs on the caller's SparkContext."""
        if (context := private_api.get_active_context()) is not None:
            # The caller's later getOrCreate returns this session, so its warehouse must not be temporary.
            properties: dict[str, Any] = get_catalog_properties(context, temporary_warehouse=False)
            return _create_builder().config(map=properties).getOrCreate()
        remote = settings.remote or (None if settings.master else os.environ.get("SPARK_REMOTE"))
        with ExitStack() as cleanup:
            cleanup.enter_context(_ignore_pyspark_future_warnings())
            spark = _start_session(settings, remote)
            self.session, self.remote, self._cleanup = spark, remote, cleanup.pop_all()
        return spark

    def _release_session(self, spark: SparkSession) -> None:
        with self._lock:
            self._reference_count -= 1
            if self._reference_count == 0:
                self.session = None
                # If the JVM has exited, the error from stop() must not replace the original error.
                with self._cleanup, suppress(Exception):
                    spark.stop()


_MANAGER = _SessionManager()


@contextmanager
def open_session(settings: RunSettings, spark: SparkSession | None = None) -> Iterator[SparkSession]:
    """Yield `spark`, else the running session, else a new one.

    A session that bnspark started stops when the last block that uses it, in any thread, ends. Raises
    SettingsError if `master` or `remote` contradicts the session, and BnsparkError if Spark cannot start.
    """
    if spark is not None and not hasattr(type(spark), "createDataFrame") and not is_managed_session(spark):
        raise SettingsError(f"`spark` must be a SparkSession, not a {type(spark).__name__}.")
    with _MANAGER.acquire_session(settings, spark) as session, ExitStack() as stack:
        is_managed = is_managed_session(session)
        _check_address(settings, session, _MANAGER.remote if is_managed else os.environ.get("SPARK_REMOTE"))
        if is_managed:
            cancel_jobs = session.interruptAll if is_connect(session) else session.sparkContext.cancelAllJobs
            stack.enter_context(cancel_on_sigterm(cancel_jobs))
        yield session


@contextmanager
def _ignore_pyspark_future_warnings() -> Iterator[None]:
    """Add and remove one filter. `warnings.catch_warnings` would also revert other threads' filters."""
    warnings.filterwarnings("ignore", category=FutureWarning, module="pyspark")
    added_filter = ("ignore", None, FutureWarning, re.compile("pyspark"), 0)
    try:
        yield
    finally:
        with suppress(ValueError):
            cast(list[Any], warnings.filters).remove(added_filter)


def is_managed_session(spark: SparkSession | None) -> bool:
    """Return whether bnspark started `spark`, and will stop it."""
    return spark is not None and spark is _MANAGER.session


def is_connect(spark: SparkSession) -> bool:
    """Return whether `spark` is a Spark Connect session."""
    return type(spark).__module__.startswith("pyspark.sql.connect")


def _create_builder() -> SparkSession.Builder:
    from pyspark.sql import SparkSession

    return SparkSession.builder


def get_active_session() -> SparkSession | None:
    """Return the session that is open in this process, or None. Raises BnsparkError without pyspark."""
    if session := _MANAGER.session:
        return session
    select_installed_pyspark()
    if find_spec("pyspark") is None:
        raise BnsparkError(
            f"This needs Spark, and pyspark is missing: pip install 'bnspark[spark]'. {_LOCAL_ENGINE_HINT}"
        )
    from pyspark.errors import PySparkException
    from pyspark.sql import SparkSession

    # Without a classic session, `active` imports the Spark Connect client and pandas to look for another.
    if "pyspark.sql.connect.session" not in sys.modules and private_api.get_active_context() is None:
        return None
    try:
        spark = SparkSession.active()
    except PySparkException:
        return None
    return None if is_connect(spark) and getattr(spark, "is_stopped", False) else spark


def _check_address(settings: RunSettings, spark: SparkSession, remote: str | None) -> None:
    if settings.remote and not is_connect(spark):
        raise SettingsError("`remote` cannot apply: a classic Spark session is already running.")
    if settings.remote and remote != settings.remote:
        raise SettingsError("`remote` cannot apply: a Spark Connect session is already open. Omit it.")
    master = "Spark Connect" if is_connect(spark) else settings.master and spark.sparkContext.master
    if settings.master and settings.master != master:
        raise SettingsError(
            redact_secrets(
                f'`master="{settings.master}"` cannot apply: Spark is already running on {master}. '
            )
            + "With spark-submit, put its --master before the job file."
        )


def _start_session(settings: RunSettings, remote: str | None) -> SparkSession:
    if settings.remote and not settings.remote.startswith("sc://"):
        raise SettingsError(
            redact_secrets(f"`remote` takes an address such as sc://host:15002, not {settings.remote}.")
        )
    is_submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    properties: dict[str, str] = {}
    try:
        if is_submitted and not os.environ.get("SPARK_REMOTE"):
            properties = get_submitted_properties()
            return _start_classic_session(properties)
        if remote:
            return _create_builder().remote(remote).getOrCreate()
        if settings.master and not _MASTER_URL.fullmatch(settings.master):
            raise _create_master_error(settings.master)  # The JVM would print a stack trace.
        _check_java()
        with tempfile.TemporaryDirectory() as directory:
            properties = build_session_properties(settings.master, Path(directory, "log4j2.properties"))
            return _start_classic_session(properties)
    except BnsparkError:
        raise
    except ImportError as error:
        raise BnsparkError(f"Spark lacks a package ({error}): pip install 'bnspark[connect]'.") from None
    except Exception as error:
        raise _translate_start_error(error, properties.get("spark.master")) from None


def _create_master_error(master: str) -> SettingsError:
    return SettingsError(
        redact_secrets(f"Cannot start Spark: '{master}' is not a valid master URL. ")
        + "Set `master` to local[N], spark://HOST:PORT, yarn or k8s://URL."
    )


def _translate_start_error(error: Exception, master: str | None) -> BnsparkError:
    from bnspark.engines.spark.error_translation import extract_cause

    if master is not None and not _MASTER_URL.fullmatch(master):
        return _create_master_error(master)
    # Spark 4 renamed getErrorClass to getCondition.
    get_condition = getattr(error, "getCondition", None) or getattr(error, "getErrorClass", None)
    condition = get_condition() if get_condition else None
    if condition == "JAVA_GATEWAY_EXITED":
        return BnsparkError(
            "Cannot start Spark: Java exited during start-up. Check `master`, and the Java version: "
            "Spark 4 needs 17 or later."
        )
    error_type = SettingsError if condition == "INVALID_CONNECT_URL" else BnsparkError
    return error_type(f"Cannot start Spark: {extract_cause(error)}")


def _check_java() -> None:
    home = os.environ.get("JAVA_HOME")
    if home and not shutil.which("java", path=os.path.join(home, "bin")):
        raise BnsparkError(f"Spark needs Java, and JAVA_HOME ({home}) has no bin/java. {_LOCAL_ENGINE_HINT}")
    if not home and not shutil.which("java"):
        raise BnsparkError(
            f"Spark needs Java 17 or later. Install it, or set JAVA_HOME. {_LOCAL_ENGINE_HINT}"
        )


def _start_classic_session(properties: dict[str, str]) -> SparkSession:
    return configure_session(cast("SparkSession", LazySession(properties)))
