"""The execution context: the only code that selects an engine, a Spark session and a filesystem.

Engines and sources are imported on first use, so that a query on a local model loads neither.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self

from bnspark.core.blas import limit_blas_threads
from bnspark.core.filesystem import Location
from bnspark.core.resources import get_memory_bytes
from bnspark.errors import SettingsError
from bnspark.settings import ReadSettings, RunSettings, resolve_settings
from bnspark.storage.locations import Uri, create_local_location, get_local_path, has_scheme
from bnspark.storage.uris import ArrowUri, parse_arrow_uri

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from bnspark.core.execution import Engine, InputTable
    from bnspark.core.result import Result
    from bnspark.sources.file_table import FileTable
    from bnspark.sources.table_source import TableSource

_BYTES_PER_CELL = 4  # An encoded cell takes 1 or 2 bytes. The remainder is working memory.
_ADDRESS_SETTINGS = ("master", "remote")


class ExecutionContext:
    """The resources of one public call or command. Use it as a context manager.

    A Spark session starts when a table or a path first needs one. It is held until the context exits, because
    a YARN application can start only one SparkContext.

    Args:
        settings: Its `master` or `remote` is the address of a session that the context starts.
        spark: The caller's session, which is used and never stopped or reconfigured.
        use_default_filesystem: Resolve a path without a scheme on the session's default filesystem, and not
            on the local disk. Implied by `spark`.
    """

    def __init__(
        self,
        settings: RunSettings | None = None,
        spark: SparkSession | None = None,
        *,
        use_default_filesystem: bool = False,
    ) -> None:
        self._settings = settings or RunSettings()
        self._caller_session = spark
        self._use_default_filesystem = use_default_filesystem or spark is not None
        self._session: SparkSession | None = None
        self._exit_stack = ExitStack()
        # The manifest entries that identify the version of the last opened table. Empty if it has none.
        self.input_record: dict[str, Any] = {}

    @classmethod
    def for_command(cls, flags: Mapping[str, Any], *, is_job: bool = False) -> Self:
        """Return the context of a command. A job, `master` or `remote` selects Spark's default filesystem."""
        settings = resolve_address(flags)
        return cls(settings, use_default_filesystem=is_job or bool(settings.master or settings.remote))

    def __enter__(self) -> Self:
        self._exit_stack.enter_context(limit_blas_threads())
        return self

    def __exit__(self, *exception_info: Any) -> None:
        self._session = None
        self._exit_stack.__exit__(*exception_info)

    def get_session(self) -> SparkSession:
        """Return the caller's session, else the running one, else a new one."""
        if self._session is None:
            from bnspark.engines.spark.session import open_session

            self._session = self._exit_stack.enter_context(open_session(self._settings, self._caller_session))
        return self._session

    @contextmanager
    def open_table(self, data: Any, settings: ReadSettings) -> Iterator[InputTable]:
        """Yield `data` on the local engine if it needs no Spark and fits in memory, and otherwise on Spark.

        `data` is a path, a glob, a URI, a catalog table's name, a Spark or pandas DataFrame, Arrow data or a
        `TableSource`. Raises SettingsError if `settings` do not apply to it, and DataError if reading fails.
        """
        self._apply_settings(settings)
        data = os.fspath(data) if isinstance(data, os.PathLike) else data
        self.input_record = {}
        if isinstance(data, str):
            data, local_source = self._resolve_input_name(data, settings)
        else:
            _reject_file_settings(settings)
            if is_spark_frame(data):
                _reject_local_engine(settings, "A Spark DataFrame")
                local_source, self._caller_session, self._session = None, data.sparkSession, None
            else:
                from bnspark.sources.memory import create_memory_source

                data = create_memory_source(data)
                local_source = None if _is_spark_required(settings) else data
        if local_source is not None:
            from bnspark.engines.local.engine import LocalTable

            yield LocalTable(local_source)
            return
        session = self.get_session()  # Called first, to report a missing pyspark before the import fails.
        from bnspark.engines.spark.sources import open_spark_table

        with open_spark_table(data, settings, session) as table:
            yield table

    def create_engine(self, settings: RunSettings) -> Engine:
        """Return an engine for an operation without input: Spark if it is requested or a session is given."""
        self._apply_settings(settings)
        if not self._should_use_spark(settings):
            from bnspark.engines.local.engine import LocalEngine

            return LocalEngine()
        session = self.get_session()
        from bnspark.engines.spark.engine import SparkEngine

        return SparkEngine(session)

    def resolve_location(self, uri: Uri, *, local_first: bool = False) -> Location:
        """Return the location of a path or a URI. Raises SettingsError if no filesystem can open it.

        With `local_first`, a path without a scheme that exists on the local disk is taken from there, such as
        a settings file that spark-submit distributed with `--files`.
        """
        uri = os.fspath(uri)
        if not uri:
            raise SettingsError("A path must not be empty.")
        path = get_local_path(uri)
        if path is not None and (
            has_scheme(uri) or not self._use_default_filesystem or (local_first and os.path.exists(path))
        ):
            return self._resolve_local_path(path)
        if (arrow_uri := parse_arrow_uri(uri)) and not self._should_use_hadoop(arrow_uri, on_driver=True):
            from bnspark.storage.arrow import resolve_arrow_location

            return resolve_arrow_location(uri)
        from bnspark.engines.spark.filesystem import has_local_default_filesystem, resolve_session_location

        session = self.get_session()
        if path and has_local_default_filesystem(session):
            return self._resolve_local_path(path)
        return resolve_session_location(uri, session)

    def load_result(self, uri: Uri, encoding: str | None = None) -> Result:
        """Return the result directory or network file at `uri`. Raises DataError if it cannot be read."""
        from bnspark.persistence.loading import load_result

        # The name as given determines the format, even if it is a symbolic link.
        arrow_uri = parse_arrow_uri(os.fspath(uri))
        file_name = (arrow_uri.path if arrow_uri else os.fspath(uri)).rpartition("/")[2].partition("?")[0]
        return load_result(self.resolve_location(uri, local_first=True), encoding, file_name)

    def find_ephemeral_driver(self, path: str) -> str | None:
        """Describe the cluster-mode driver whose container holds the local `path`, or return None."""
        if self._caller_session is None and "pyspark.sql" not in sys.modules:
            return None
        from bnspark.engines.spark.filesystem import find_ephemeral_driver

        return find_ephemeral_driver(self._caller_session, path)

    def check_session_outlives(self, frame: object) -> None:
        """Raise SettingsError if `frame` is a lazy Spark DataFrame on a session that bnspark will stop."""
        if is_spark_frame(frame) and self._caller_session is None:
            from bnspark.engines.spark.session import is_managed_session

            if is_managed_session(self._session):
                raise SettingsError(
                    "The rows are a lazy Spark DataFrame, and the session stops when this call returns. "
                    "Set `output`, or start a SparkSession first."
                )

    def _apply_settings(self, settings: RunSettings) -> None:
        """Store `settings`, and drop the session if a settings file changed `master` or `remote`."""
        if any(getattr(settings, name) != getattr(self._settings, name) for name in _ADDRESS_SETTINGS):
            self._session = None
            if not self._use_default_filesystem:
                self._exit_stack.close()  # Stops a default session that only read the settings file.
        self._settings = settings

    def _should_use_spark(self, settings: RunSettings) -> bool:
        return settings.engine != "local" and (
            self._caller_session is not None or _is_spark_required(settings)
        )

    def _resolve_local_path(self, path: str) -> Location:
        if "pyspark.sql" not in sys.modules:
            return create_local_location(path)
        from bnspark.engines.spark.filesystem import get_local_root

        return create_local_location(path, get_local_root(self._session or self._caller_session))

    def _should_use_hadoop(self, uri: ArrowUri, *, on_driver: bool = False) -> bool:
        """Return whether Spark's connector opens `uri`, with the session's credentials, and not pyarrow.

        With `on_driver`, this process must open it, which a Spark Connect client can do only through pyarrow.
        """
        if uri.has_options:
            return False
        is_session_implied = (
            self._use_default_filesystem
            or self._session is not None
            or self._caller_session is not None
            or _is_spark_required(self._settings)
            or (
                uri.is_hadoop_scheme and self._settings.engine != "local" and find_spec("pyspark") is not None
            )
        )
        if not is_session_implied and "pyspark.sql" not in sys.modules:
            return False
        from bnspark.engines.spark.filesystem import has_hadoop_filesystem
        from bnspark.engines.spark.session import get_active_session, is_connect

        if not is_session_implied and get_active_session() is None:
            return False
        session = self.get_session()
        return not (on_driver and is_connect(session)) and has_hadoop_filesystem(session, uri.root)

    def _resolve_input_name(
        self, name: str, settings: ReadSettings
    ) -> tuple[str | FileTable, TableSource | None]:
        """Return the input for Spark, and the source for the local engine if that engine reads `name`."""
        if not name.strip():
            raise SettingsError("The input's name is empty.")
        if settings.format == "table":
            _reject_local_engine(settings, "A catalog table")
            return name, None
        table = self._list_file_table(name, settings)
        if table is None:
            return name, None
        self.input_record = {"input_snapshot": dict(table.snapshot)} if table.snapshot else {}
        if not self._should_use_spark(settings) and (source := _create_source_if_fits(table, settings)):
            return name, source
        is_plain_local = not table.snapshot and table.files[0].filesystem is None
        return name if is_plain_local else table, None  # Spark's own reader can also open plain local files.

    def _list_file_table(self, name: str, settings: ReadSettings) -> FileTable | None:
        """Return the files at `name`, or None if Spark lists them or `name` may be a catalog table's."""
        from bnspark.api.delta_input import find_delta_table
        from bnspark.sources.file_table import list_local_table, list_remote_table
        from bnspark.sources.formats import is_table_name

        path, uri = get_local_path(name), parse_arrow_uri(name)
        if path is not None and not self._should_use_spark(settings):
            if table := find_delta_table(name, settings, _resolve_on_local_disk):
                return table
            is_in_catalog = settings.format is None and is_table_name(name) and not os.path.exists(path)
            return (
                None
                if is_in_catalog and settings.engine != "local"
                else list_local_table(name, path, settings)
            )
        if uri is not None and (settings.engine == "local" or not self._should_use_hadoop(uri)):
            from bnspark.storage.arrow import open_arrow_filesystem, resolve_arrow_location

            return find_delta_table(name, settings, resolve_arrow_location) or list_remote_table(
                uri.root, uri.path, open_arrow_filesystem(uri), settings
            )
        _reject_local_engine(settings, "An input on this filesystem")
        session = self.get_session()
        from bnspark.engines.spark.session import is_connect

        # A Spark Connect client may lack access to the server's input, so it does not search for a log there.
        can_search = path is not None or not is_connect(session)
        return find_delta_table(name, settings, self._resolve_for_spark, can_search=can_search)

    def _resolve_for_spark(self, name: str) -> Location:
        """Return the location that Spark reads for the input `name`."""
        from bnspark.engines.spark.filesystem import has_local_default_filesystem, resolve_session_location

        path, session = get_local_path(name), self.get_session()
        if path is not None and (has_scheme(name) or has_local_default_filesystem(session)):
            return create_local_location(path)
        return resolve_session_location(name, session)


def resolve_address(options: Mapping[str, Any]) -> RunSettings:
    """Return settings that hold only the `master` and `remote` of `options`."""
    return resolve_settings(RunSettings, {name: options.get(name) for name in _ADDRESS_SETTINGS})


def is_spark_frame(data: object) -> bool:
    """Return whether `data` is a classic or Connect DataFrame, without importing pyspark."""
    return hasattr(type(data), "mapInArrow")


def _is_spark_required(settings: RunSettings) -> bool:
    return settings.engine == "spark" or any(
        getattr(settings, name, None) for name in (*_ADDRESS_SETTINGS, "where")
    )


def _reject_local_engine(settings: RunSettings, subject: str) -> None:
    if settings.engine == "local":
        raise SettingsError(f'{subject} needs Spark, so it cannot be used with `engine="local"`.')


def _reject_file_settings(settings: ReadSettings) -> None:
    from bnspark.sources.formats import reject_csv_options

    reject_csv_options(settings, "the input is not a file")
    if settings.format:
        raise SettingsError("`format` applies only to a path or a table's name.")


def _resolve_on_local_disk(name: str) -> Location:
    return create_local_location(get_local_path(name) or name)


def _create_source_if_fits(table: FileTable, settings: ReadSettings) -> TableSource | None:
    """Return the source of `table`, or None if it exceeds the memory and `engine` is not "local"."""
    from bnspark.core.parallel import map_parallel

    max_bytes = float("inf") if settings.engine == "local" else get_memory_bytes()
    if sum(file.size for file in table.files) > 2 * max_bytes:
        return None
    source = table.create_source(table.files, map_parallel)
    return source if sum(source.split_cell_counts) * _BYTES_PER_CELL <= max_bytes else None
