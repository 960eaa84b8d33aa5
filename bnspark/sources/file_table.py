"""A listed table whose files Python opens itself: on the local disk, or on one of pyarrow's filesystems."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa

from bnspark.core.filesystem import FileStatus, RemoteFileSystem
from bnspark.settings import ReadSettings
from bnspark.sources.discovery import (
    Children,
    DirectoryEntry,
    create_not_found_error,
    discover_files,
    discover_local_files,
)
from bnspark.sources.files import FileSource
from bnspark.sources.formats import FileMapper, detect_format, drop_empty_files
from bnspark.sources.listing import DataFile, get_remote_path, get_remote_version, infer_partition_types

_CONCURRENT_REQUESTS = 16


@dataclass(frozen=True)
class FileTable:
    """The files of a table, before any is opened."""

    files: Sequence[DataFile]
    partitions: pa.Schema
    # Returns the source for a subset of `files`, which the mapper inspects.
    create_source: Callable[[Sequence[DataFile], FileMapper], FileSource]
    infers_schema_from_rows: bool = False
    has_declared_partition_types: bool = False  # Otherwise they are inferred from directory names.
    snapshot: Mapping[str, Any] = field(default_factory=dict)  # Identifies the version of a versioned table.


def list_local_table(name: str, path: str, settings: ReadSettings) -> FileTable:
    """Return the files at the local `path`, which messages call `name`. Raises DataError if there is none."""
    return _create_table(name, discover_local_files(path).files, settings)


def list_remote_table(
    root: str, path: str, filesystem: RemoteFileSystem, settings: ReadSettings
) -> FileTable:
    """Return the files at `path` of `filesystem`, whose scheme and authority are `root`."""
    discovered = discover_files(root + path, RemoteFileTree(root, filesystem))
    if discovered is None:
        raise create_not_found_error(root + path)
    files = [replace(file, filesystem=filesystem) for file in discovered.files]
    return _create_table(root + path, files, settings)


def _create_table(name: str, listed_files: Sequence[DataFile], settings: ReadSettings) -> FileTable:
    files, partitions = infer_partition_types(drop_empty_files(name, listed_files))
    file_format = detect_format(name, files, settings)

    def create_source(selected_files: Sequence[DataFile], map_files: FileMapper) -> FileSource:
        return file_format.create_source(selected_files, partitions, settings, map_files)

    return FileTable(files, partitions, create_source, file_format.infers_schema_from_rows)


@dataclass(frozen=True)
class RemoteFileTree:
    """A `FileTree` whose paths are URIs below `root`."""

    root: str
    filesystem: RemoteFileSystem

    def resolve_path(self, path: str) -> str:
        return path.rstrip("/")

    def get_ancestors(self, path: str) -> list[str]:
        return [
            self.root + str(parent).rstrip("/") for parent in PurePosixPath(get_remote_path(path)).parents
        ]

    def get_status(self, path: str) -> DirectoryEntry | None:
        status = self.filesystem.get_status(get_remote_path(path))
        return None if status is None else _convert_status(status)

    def list_directory(self, path: str) -> Children:
        statuses = self.filesystem.list_directory(get_remote_path(path))
        return {status.name: partial(_convert_status, status) for status in statuses}

    def read_file(self, path: str) -> bytes:
        return self.filesystem.read(get_remote_path(path))

    def map_requests[Item, Result](
        self, request: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterable[Result]:
        with ThreadPoolExecutor(_CONCURRENT_REQUESTS) as executor:
            return list(executor.map(request, items))


def _convert_status(status: FileStatus) -> DirectoryEntry:
    return DirectoryEntry(status.is_directory, status.size, get_remote_version(status))
