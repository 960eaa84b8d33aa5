"""Listed data files and their Hive partition values."""

import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from bnspark.core.filesystem import FileStatus, RemoteFileSystem
from bnspark.errors import DataError

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_HOST_NAME = socket.gethostname()


class FileVersion(NamedTuple):
    host_name: str  # Each executor may have a local copy of a file, with a different modification time.
    modified_ns: int


def get_file_version(status: os.stat_result) -> FileVersion:
    return FileVersion(_HOST_NAME, status.st_mtime_ns)


def get_remote_version(status: FileStatus) -> FileVersion:
    """Return the version in whole seconds: S3 lists a file with a finer time than it gives for one path."""
    return FileVersion("", int(status.modification_time) * 10**9)


def get_remote_path(uri: str) -> str:
    """Return the absolute path of a URI of the form `scheme://authority/path`."""
    return "/" + uri.partition("://")[2].partition("/")[2]


@dataclass(frozen=True)
class DataFile:
    """A file of a table, as it was when listed."""

    path: str
    size: int  # In bytes.
    partition: dict[str, Any] = field(default_factory=dict)  # Values by partition column.
    version: FileVersion | None = None  # Unknown for a file that only Spark opens, or that a log lists.
    # If set, `path` is a URI on this filesystem.
    filesystem: RemoteFileSystem | None = field(default=None, compare=False, repr=False)

    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(PurePosixPath(self.path).suffix.lower())


def is_hidden(name: str) -> bool:
    """Return whether Hadoop's convention marks `name` as a marker, a checksum or an incomplete file."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith("._COPYING_")


def parse_partition(relative_path: str) -> dict[str, Any]:
    """Return the values of the `name=value` directories in `relative_path`, as strings or None."""
    pairs = [directory.split("=", 1) for directory in relative_path.split("/")[:-1] if "=" in directory]
    return {unquote(name): None if value in ("", _HIVE_NULL) else unquote(value) for name, value in pairs}


def infer_partition_types(files: Sequence[DataFile]) -> tuple[list[DataFile], pa.Schema]:
    """Return `files` with typed partition values, and the schema of the partition columns.

    A column is an integer or a date only if every value converts back to the same string: 007 stays a string.
    Raises DataError if the files have different partition columns.
    """
    for file in files:
        if file.partition.keys() != files[0].partition.keys():
            raise DataError(f"{files[0].path} and {file.path} have different partition columns.")
    data_types = {
        name: _infer_partition_type({file.partition[name] for file in files} - {None})
        for name in files[0].partition
    }

    def parse_value(name: str, string: str | None) -> str | int | date | None:
        if string is None or data_types[name] == pa.string():
            return string
        return date.fromisoformat(string) if data_types[name] == pa.date32() else int(string)

    typed_files = [
        replace(file, partition={name: parse_value(name, value) for name, value in file.partition.items()})
        for file in files
    ]
    return typed_files, pa.schema(data_types.items())


def _infer_partition_type(strings: set[str]) -> pa.DataType:
    values = pa.array(strings, pa.string())
    for data_type in (pa.int32(), pa.int64(), pa.date32()) if strings else ():
        try:
            if values.cast(data_type).cast(pa.string()).equals(values):
                return data_type
        except pa.ArrowInvalid:
            continue
    return pa.string()
