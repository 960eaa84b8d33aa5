"""Hadoop's filesystems, accessed through the JVM with the session's configuration and credentials."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from bnspark.core.filesystem import FileStatus, Location, generate_scratch_name, replace_file
from bnspark.engines.spark import private_api
from bnspark.engines.spark.private_api import JavaObject
from bnspark.engines.spark.session import get_active_session, is_connect, is_managed_session
from bnspark.errors import SettingsError
from bnspark.storage.locations import translate_os_errors
from bnspark.storage.mounts import is_on_network_mount

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_MAX_WRITE_BYTES = 8 << 20  # Py4J sends each argument as one line of text.
_MAX_RENAME_ATTEMPTS = 5
_MISSING_CONNECTOR = re.compile(r"No FileSystem for scheme|Class \S+FileSystem not found")
_VOLUME_MOUNT = re.compile(
    r"(spark\.kubernetes\.driver\.volumes\.(?:persistentVolumeClaim|nfs)\..+)\.mount\.path"
)


def has_local_default_filesystem(spark: SparkSession) -> bool:
    """Return whether a path without a scheme names a local file, which is assumed under Spark Connect."""
    return is_connect(spark) or get_hadoop_configuration(spark).get("fs.defaultFS", "file:").startswith(
        "file:"
    )


def has_hadoop_filesystem(spark: SparkSession, root: str) -> bool:
    """Return whether Spark has a Hadoop connector for the scheme of `root`, which has no path."""
    try:
        if is_connect(spark):  # The server's classes are not visible, so it is asked for a missing path.
            _ = spark.read.format("binaryFile").load(f"{root}/{generate_scratch_name()}").schema
        else:
            filesystem_type = private_api.get_jvm(spark.sparkContext).org.apache.hadoop.fs.FileSystem
            filesystem_type.getFileSystemClass(root.partition(":")[0], get_hadoop_configuration(spark))
    except Exception as error:  # Any other failure recurs when Spark opens the path, and is reported then.
        return not _MISSING_CONNECTOR.search(str(error))
    return True


def get_local_root(spark: SparkSession | None) -> str:
    """Return the prefix with which `spark`, or else the active session, resolves a local path."""
    with suppress(Exception):  # The JVM has exited.
        if (session := spark or get_active_session()) and not has_local_default_filesystem(session):
            return "file:"
    return ""


def find_ephemeral_driver(spark: SparkSession | None, path: str) -> str | None:
    """Describe the driver if it is in cluster mode and the local `path` is outside its shared volumes."""
    spark = spark or get_active_session()
    if spark is None or is_connect(spark):
        return None
    master = spark.sparkContext.master or ""
    if not master.startswith(("k8s:", "yarn")):
        return None
    properties = dict(spark.sparkContext.getConf().getAll())
    # A driver pod runs spark-submit again in client mode, so deployMode alone is insufficient.
    is_in_pod = properties.get("spark.kubernetes.submitInDriver", "").lower() == "true"
    if not (is_in_pod or properties.get("spark.submit.deployMode") == "cluster") or is_on_network_mount(path):
        return None
    if master.startswith("yarn"):
        return "driver's YARN container"
    for key, mount_path in properties.items():
        volume = _VOLUME_MOUNT.fullmatch(key)
        # A claim that is created on demand is deleted with the pod.
        is_persistent = volume and properties.get(f"{volume[1]}.options.claimName") != "OnDemand"
        if is_persistent and PurePosixPath(path).is_relative_to(mount_path):
            return None
    return "Kubernetes driver pod"


def resolve_session_location(uri: str, spark: SparkSession) -> Location:
    """Return the location of `uri` on the filesystem of `spark`. Raises SettingsError if there is none."""
    if is_connect(spark):
        from bnspark.storage.arrow import resolve_arrow_location

        return resolve_arrow_location(uri)
    with translate_os_errors(SettingsError, "open", uri), translate_java_errors():
        jvm = private_api.get_jvm(spark.sparkContext)
        path = jvm.org.apache.hadoop.fs.Path(uri)
        filesystem = path.getFileSystem(get_hadoop_configuration(spark))
        qualified = filesystem.makeQualified(path).toUri()
        root = f"{qualified.getScheme()}://{qualified.getAuthority() or ''}"
        return Location(HadoopFileSystem(jvm, filesystem, root), root, qualified.getPath() or "/")


def get_hadoop_configuration(spark: SparkSession) -> JavaObject:
    """Return the Hadoop configuration, including the properties set on `spark` since it started."""
    if is_managed_session(spark):  # It has no such properties, and reading them would start Spark SQL.
        return private_api.get_context_hadoop_configuration(spark.sparkContext)
    return private_api.get_session_hadoop_configuration(spark)


@contextmanager
def translate_java_errors() -> Iterator[None]:
    """Raise a JVM exception in the block as an OSError, or a FileNotFoundError for a missing path."""
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import PySparkException

    try:
        yield
    except Py4JJavaError as error:
        cause = error.java_exception
        is_missing = cause.getClass().getSimpleName() in ("FileNotFoundException", "NoSuchFileException")
        message = (cause.getMessage() or cause.toString()).partition("\n")[0]
        raise (FileNotFoundError if is_missing else OSError)(message) from None
    except PySparkException as error:
        raise OSError(str(error).partition("\n")[0]) from None


def read_hadoop_file(filesystem: JavaObject, path: JavaObject, read_stream: JavaObject) -> bytes:
    """Return the content of the file at the Hadoop `path`. `read_stream` is IOUtils.toByteArray."""
    stream = filesystem.open(path)
    try:
        return bytes(read_stream(stream))
    finally:
        stream.close()


class HadoopFileSystem:
    def __init__(self, jvm: JavaObject, filesystem: JavaObject, root: str) -> None:
        self._filesystem = filesystem
        self._root = root
        self._path_type = jvm.org.apache.hadoop.fs.Path
        self._read_stream = jvm.org.apache.commons.io.IOUtils.toByteArray

    def _to_hadoop_path(self, path: str) -> JavaObject:
        return self._path_type(self._root + path)

    def get_status(self, path: str) -> FileStatus | None:
        with suppress(FileNotFoundError), translate_java_errors():
            return _to_file_status(self._filesystem.getFileStatus(self._to_hadoop_path(path)))
        return None

    def list_directory(self, directory: str) -> list[FileStatus]:
        with suppress(FileNotFoundError), translate_java_errors():
            return [
                _to_file_status(status)
                for status in self._filesystem.listStatus(self._to_hadoop_path(directory))
            ]
        return []

    def read(self, path: str) -> bytes:
        with translate_java_errors():
            return read_hadoop_file(self._filesystem, self._to_hadoop_path(path), self._read_stream)

    def write(self, path: str, content: bytes) -> None:
        with translate_java_errors():
            stream = self._filesystem.create(self._to_hadoop_path(path), False)
            try:
                for start in range(0, len(content), _MAX_WRITE_BYTES):
                    stream.write(content[start : start + _MAX_WRITE_BYTES])
            finally:
                stream.close()

    def move_path(self, source: str, target: str) -> None:
        # Hadoop's rename does not replace a file, and moves the source into an existing directory.
        for _ in range(_MAX_RENAME_ATTEMPTS):
            entry = self.get_status(target)
            if entry and entry.is_directory:
                raise FileExistsError(f"{target} exists and is not a regular file")
            if (
                replace_file(self, self._rename_path, source, target)
                if entry
                else self._rename_path(source, target)
            ):
                return
        raise OSError(f"the filesystem refuses to rename {source}")

    def _rename_path(self, source: str, target: str) -> bool:
        with translate_java_errors():
            return bool(self._filesystem.rename(self._to_hadoop_path(source), self._to_hadoop_path(target)))

    def remove_path(self, path: str) -> None:
        with suppress(FileNotFoundError), translate_java_errors():
            self._filesystem.delete(self._to_hadoop_path(path), True)

    def remove_if_empty(self, directory: str) -> None:
        with suppress(OSError), translate_java_errors():
            self._filesystem.delete(self._to_hadoop_path(directory), False)


def _to_file_status(status: JavaObject) -> FileStatus:
    return FileStatus(status.getPath().getName(), status.isDirectory(), status.getModificationTime() / 1000)
