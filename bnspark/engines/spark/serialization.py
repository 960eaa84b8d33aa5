"""Serializes Python objects as rows of a binary column. This module also runs on the executors."""

import pickle
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any, Self

import numpy as np
import pyarrow as pa

from bnspark.core.redaction import redact_secrets
from bnspark.errors import BnsparkError

# An RDD caches each fragment as one array. From 512 KB on, the JVM may round an array up to whole megabytes.
# Spark does not account for that padding, so a full cache would overflow the heap.
_FRAGMENT_BYTES = 192_000
_LENGTH_PREFIX = struct.Struct("<Q")


@dataclass(frozen=True)
class TaskFailure:
    """An error that a task returns as a value. If raised, Spark would retry the task and log the stack."""

    error_type: type[BnsparkError]
    message: str

    @classmethod
    def from_error(cls, error: BnsparkError) -> Self:
        return cls(type(error), redact_secrets(str(error)))

    def to_error(self) -> BnsparkError:
        """Return the error. This bypasses `__init__`, whose parameters a subclass may have changed."""
        return self.error_type.__new__(self.error_type, self.message)


def _raise_if_failed(value: Any) -> Any:
    if isinstance(value, TaskFailure):
        raise value.to_error()
    return value


def split_into_rows(content: bytes, row_bytes: int | None = None) -> pa.RecordBatch:
    """Return `content` without a copy, as rows of `row_bytes` or by default as one row."""
    starts = np.arange(0, len(content), row_bytes or len(content))
    offsets = np.append(starts, len(content)).astype(np.int32)
    column = pa.Array.from_buffers(
        pa.binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(content)]
    )
    return pa.RecordBatch.from_arrays([column], ["payload"])


def concatenate_rows(column: pa.Array) -> memoryview:
    _, offset_buffer, content = column.buffers()
    offset_type = np.int64 if column.type == pa.large_binary() else np.int32
    offsets = np.frombuffer(offset_buffer, offset_type, column.offset + len(column) + 1)
    return memoryview(content)[offsets[column.offset] : offsets[-1]]


def serialize_item(item: Any) -> Iterator[bytes]:
    """Yield the length and the pickle of `item` as consecutive fragments, which must stay in order."""
    content = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
    content = _LENGTH_PREFIX.pack(len(content)) + content
    for start in range(0, len(content), _FRAGMENT_BYTES):
        yield content[start : start + _FRAGMENT_BYTES]


def deserialize_items(batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
    """Yield the items that `serialize_item` wrote, however they are batched. Raises a stored TaskFailure."""
    fragments: list[memoryview] = []
    pending_bytes = 0
    for batch in batches:
        unread = concatenate_rows(batch.column(0)) if batch.num_rows else memoryview(b"")
        while len(unread):
            if not pending_bytes:  # Each item starts a row, so its length prefix is never split.
                (pending_bytes,), unread = _LENGTH_PREFIX.unpack_from(unread), unread[_LENGTH_PREFIX.size :]
            fragments.append(unread[:pending_bytes])
            unread, pending_bytes = unread[pending_bytes:], pending_bytes - len(fragments[-1])
            if not pending_bytes:
                item = pickle.loads(fragments[0] if len(fragments) == 1 else b"".join(fragments))
                fragments = []
                yield _raise_if_failed(item)


def serialize_value(value: Any) -> bytes:
    """Return the length of the pickle of `value`, followed by that pickle compressed with LZ4."""
    content = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    return _LENGTH_PREFIX.pack(len(content)) + bytes(pa.compress(content, "lz4", asbytes=True))


def serialize_result(value: Any) -> pa.RecordBatch:
    """Return `value` as a single row, which a shuffle cannot split."""
    return split_into_rows(serialize_value(value))


def serialize_keyed_result(key: int, value: Any) -> pa.RecordBatch:
    return serialize_result(value).append_column("key", pa.array([key], pa.int64()))


def deserialize_result(payload: pa.Buffer | bytes) -> Any:
    """Return the value that `serialize_value` wrote. If it is a TaskFailure, raise its error."""
    (length,) = _LENGTH_PREFIX.unpack_from(payload)
    content = pa.decompress(memoryview(payload)[_LENGTH_PREFIX.size :], length, "lz4")
    return _raise_if_failed(pickle.loads(content))


def deserialize_results(batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
    for batch in batches:
        for payload in batch.column(0):
            yield deserialize_result(payload.as_buffer())


def deserialize_result_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[list[Any]]:
    """Yield the values of each key, from rows of `serialize_keyed_result` that are sorted by key."""
    rows = (
        row for batch in batches for row in zip(batch.column(1).to_pylist(), batch.column(0), strict=True)
    )
    for _, group in groupby(rows, itemgetter(0)):
        yield [deserialize_result(payload.as_buffer()) for _, payload in group]
