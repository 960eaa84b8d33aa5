"""pyarrow's filesystems, for the local engine, a Spark Connect client, and a scheme that Hadoop lacks."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps

import pyarrow as pa
from pyarrow import fs

from bnspark.core.filesystem import FileStatus, Location, replace_file
from bnspark.core.redaction import redact_secrets
from bnspark.errors import SettingsError
from bnspark.storage.uris import ArrowUri, parse_arrow_uri


def resolve_arrow_location(uri: str) -> Location:
    """Return the location of `uri`, without its login. Raises SettingsError if pyarrow cannot open it."""
    parts = parse_arrow_uri(uri)
    if parts is None:
        scheme, _, remainder = uri.partition(":")
        authority, _, path = remainder.removeprefix("//").partition("/")
        parts = ArrowUri(scheme, authority, f"/{path}".rstrip("/") or "/", "", "")
    return Location(open_arrow_filesystem(parts), parts.root, parts.path)


def open_arrow_filesystem(uri: ArrowUri) -> "ArrowFileSystem":
    """Return the filesystem of `uri`. Raises SettingsError if pyarrow cannot open it."""
    try:
        filesystem, base = fs.FileSystem.from_uri(uri.filesystem_uri)
    except (pa.ArrowException, OSError) as error:
        raise SettingsError(redact_secrets(f"pyarrow cannot open {uri.root}{uri.path}: {error}")) from None
    return ArrowFileSystem(filesystem, base, uri.has_options)


def _raise_os_errors[**Parameters, Result](
    method: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """pyarrow reports an invalid path or an unsupported operation with an error that is not an OSError."""

    @wraps(method)
    def call_method(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        try:
            return method(*arguments, **keywords)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise OSError(str(error)) from None

    return call_method


class ArrowFileSystem:
    """The paths below `base`, such as a bucket. `has_options` tells whether a URI configured `filesystem`."""

    def __init__(self, filesystem: fs.FileSystem, base: str, has_options: bool = False) -> None:
        self._filesystem, self._base, self.has_options = filesystem, base, has_options

    @property
    def region(self) -> str | None:
        """The region of an S3 bucket, if it is known."""
        return getattr(self._filesystem, "region", None) or None

    def _to_arrow_path(self, path: str) -> str:
        """An object store's paths have no leading slash, and there `base` may be empty."""
        return (self._base.rstrip("/") + path if self._base else path.lstrip("/")).rstrip("/") or self._base

    @_raise_os_errors
    def get_status(self, path: str) -> FileStatus | None:
        info = self._filesystem.get_file_info(self._to_arrow_path(path))
        return None if info.type == fs.FileType.NotFound else _to_file_status(info)

    @_raise_os_errors
    def list_directory(self, directory: str) -> list[FileStatus]:
        selector = fs.FileSelector(self._to_arrow_path(directory), allow_not_found=True)
        return [_to_file_status(info) for info in self._filesystem.get_file_info(selector)]

    @_raise_os_errors
    def open_input(self, path: str) -> pa.NativeFile:
        return self._filesystem.open_input_file(self._to_arrow_path(path))

    @_raise_os_errors
    def open_output(self, path: str) -> pa.NativeFile:
        """Open a new file for writing, and create its parent directories."""
        self._filesystem.create_dir(self._to_arrow_path(path.rpartition("/")[0]))
        return self._filesystem.open_output_stream(self._to_arrow_path(path), compression=None)

    @_raise_os_errors
    def read(self, path: str) -> bytes:
        with self._filesystem.open_input_stream(self._to_arrow_path(path), compression=None) as stream:
            return bytes(stream.read())

    def write(self, path: str, content: bytes) -> None:
        with self.open_output(path) as stream:
            stream.write(content)

    def move_path(self, source: str, target: str) -> None:
        entry = self.get_status(source)
        if (
            entry and entry.is_directory and self._filesystem.type_name in ("s3", "gcs")
        ):  # Object stores cannot rename a directory.
            for child in self.list_directory(source):
                self.move_path(f"{source}/{child.name}", f"{target}/{child.name}")
            self.remove_path(source)
        elif (
            self._filesystem.type_name == "hdfs" and (old := self.get_status(target)) and not old.is_directory
        ):
            replace_file(self, self._rename_path, source, target)  # pyarrow would delete the target first.
        else:
            self._rename_path(source, target)

    @_raise_os_errors
    def _rename_path(self, source: str, target: str) -> bool:
        self._filesystem.move(self._to_arrow_path(source), self._to_arrow_path(target))
        return True

    @_raise_os_errors
    def remove_path(self, path: str) -> None:
        if entry := self.get_status(path):
            with suppress(FileNotFoundError):
                (self._filesystem.delete_dir if entry.is_directory else self._filesystem.delete_file)(
                    self._to_arrow_path(path)
                )

    def remove_if_empty(self, directory: str) -> None:
        """Do nothing: pyarrow deletes only recursively, which could remove a concurrent run's files."""


def _to_file_status(info: fs.FileInfo) -> FileStatus:
    is_directory = info.type == fs.FileType.Directory
    return FileStatus(info.base_name, is_directory, (info.mtime_ns or 0) / 1e9, info.size or 0)
