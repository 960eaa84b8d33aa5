"""The `FileSystem` protocol, and `Location`: a path bound to a filesystem."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

from bnspark.core.redaction import redact_secrets

if TYPE_CHECKING:
    import pyarrow as pa

SCRATCH_PATTERN = r"\.bnspark-[0-9a-f]{16}"


def generate_scratch_name() -> str:
    """Return a random name that starts with a dot, so that Spark, Hive and pyarrow skip it."""
    return f".bnspark-{secrets.token_hex(8)}"


@dataclass(frozen=True)
class FileStatus:
    name: str
    is_directory: bool
    modification_time: float  # Seconds since the epoch. Not meaningful for an object store's directories.
    size: int = 0  # In bytes. Only a `RemoteFileSystem` reports it.


class FileSystem(Protocol):
    """Paths are absolute. Every failure is an OSError, and FileNotFoundError for a missing path."""

    def get_status(self, path: str) -> FileStatus | None: ...

    def list_directory(self, directory: str) -> list[FileStatus]:
        """Return the entries of `directory`, or an empty list if it does not exist."""

    def read(self, path: str) -> bytes: ...

    def write(self, path: str, content: bytes) -> None:
        """Write a new file durably, and create its parent directories."""

    def move_path(self, source: str, target: str) -> None:
        """Rename a file or a directory. A file replaces a file; a directory's target must not exist.

        A failure leaves a target file old or new, but may split a directory's files between the two paths.
        """

    def remove_path(self, path: str) -> None:
        """Remove a file or a directory tree, if it exists."""

    def remove_if_empty(self, directory: str) -> None: ...


class RemoteFileSystem(FileSystem, Protocol):
    """A picklable filesystem from which the driver and the executors read data files without Spark."""

    def open_input(self, path: str) -> "pa.NativeFile":
        """Open a file for random access."""


def replace_file(
    filesystem: FileSystem, rename: Callable[[str, str], bool], source: str, target: str
) -> bool:
    """Move `source` over the file `target` with a `rename` that cannot overwrite. Returns whether it moved.

    The old file is renamed to a backup, which is removed only while `target` exists.
    """
    backup = f"{target.rpartition('/')[0]}/{generate_scratch_name()}.old"
    try:
        with suppress(FileNotFoundError):  # A concurrent writer has moved it.
            rename(target, backup)
        return rename(source, target)
    finally:
        is_safe = False
        with suppress(OSError):
            is_safe = (
                bool(filesystem.get_status(target))
                or not filesystem.get_status(backup)
                or rename(backup, target)
            )
            if is_safe:
                filesystem.remove_path(backup)
        if not is_safe:
            raise OSError(f"the replacement was interrupted, and the previous file is kept as {backup}")


@dataclass(frozen=True)
class Location:
    filesystem: FileSystem
    root: str  # The scheme and authority; empty if a path without a scheme refers to this filesystem.
    path: str

    def __truediv__(self, name: str) -> "Location":
        return replace(self, path=f"{self.path.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return redact_secrets(self.uri)

    @property
    def uri(self) -> str:
        return self.root + self.path

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return replace(self, path=self.path.rpartition("/")[0] or "/")

    def get_status(self) -> FileStatus | None:
        return self.filesystem.get_status(self.path)

    def list_directory(self) -> list[FileStatus]:
        return self.filesystem.list_directory(self.path)

    def read(self) -> bytes:
        return self.filesystem.read(self.path)

    def read_if_exists(self) -> bytes | None:
        try:
            return self.read()
        except FileNotFoundError:
            return None

    def write(self, content: bytes) -> None:
        self.filesystem.write(self.path, content)

    def move_path(self, target: "Location") -> None:
        self.filesystem.move_path(self.path, target.path)

    def remove_path(self) -> None:
        self.filesystem.remove_path(self.path)

    def remove_if_empty(self) -> None:
        self.filesystem.remove_if_empty(self.path)
