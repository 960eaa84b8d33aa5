"""Regroup the rows of a table, so that a function sees related rows together. Both engines use this."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa


class Routing(NamedTuple):
    """The destinations of a batch's rows. One partition owns each row, which may be context in others."""

    rows: np.ndarray
    partitions: np.ndarray
    is_context: np.ndarray

    def split_by_partition(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield each partition that occurs, with its `rows` and their `is_context`."""
        narrow_type = np.min_scalar_type(self.partitions.max(initial=0))  # NumPy then sorts by radix.
        order = np.argsort(self.partitions.astype(narrow_type), kind="stable")
        counts = np.bincount(self.partitions)
        for partition, indices in enumerate(np.split(order, np.cumsum(counts)[:-1])):
            if len(indices):
                yield partition, self.rows[indices], self.is_context[indices]


@dataclass(frozen=True)
class RowGroup:
    """Rows of one partition, in any order."""

    partition: int
    batch: pa.RecordBatch
    is_context: np.ndarray
    origins: np.ndarray  # int64 [row, 2]: the key of the row's chunk, and its index in that chunk


# Returns rows, and int64 counters that the engine sums over all groups.
type GroupFunction = Callable[[RowGroup], tuple[pa.RecordBatch, np.ndarray]]


@dataclass(frozen=True)
class RowShuffle:
    """`route_rows` reads columns by name, because a batch may have more than were requested."""

    partition_count: int
    route_rows: Callable[[pa.RecordBatch], Routing]
    # Applied in order to the requested columns after the shuffle, for views of a table.
    derivations: tuple[Callable[[pa.RecordBatch], pa.RecordBatch], ...] = ()

    def split_batch(self, key: int, batch: pa.RecordBatch) -> Iterator[RowGroup]:
        """Yield each partition's part of the chunk `key`."""
        routing = self.route_rows(batch)
        batch = pa.record_batch(list(map(_decode_array, batch.columns)), batch.schema.names)
        for partition, rows, is_context in routing.split_by_partition():
            origins = np.column_stack([np.full(len(rows), key), rows])
            yield RowGroup(partition, take_rows(batch, rows), is_context, origins)

    def select_columns(self, group: RowGroup, columns: Sequence[str]) -> RowGroup:
        """Return `group` with the columns that are derived from `columns`."""
        batch = group.batch.select(list(columns))
        for derive_columns in self.derivations:
            batch = derive_columns(batch)
        return replace(group, batch=batch)


def take_rows(batch: pa.RecordBatch, rows: np.ndarray) -> pa.RecordBatch:
    """Like `batch.take(rows)`, but without importing pandas."""
    indices = pa.py_buffer(np.ascontiguousarray(rows, np.int64))
    return batch.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, indices]))


def combine_groups(parts: Sequence[RowGroup]) -> RowGroup | None:
    """Concatenate the parts of one partition. Return None if it owns no row."""
    is_context = np.concatenate([part.is_context for part in parts])
    if is_context.all():
        return None
    schema = parts[0].batch.schema
    batches = [part.batch if part.batch.schema == schema else part.batch.cast(schema) for part in parts]
    origins = np.concatenate([part.origins for part in parts])
    return RowGroup(parts[0].partition, pa.concat_batches(batches), is_context, origins)


def _decode_array(array: pa.Array) -> pa.Array:
    """Each part would hold a whole dictionary, and Arrow has no `take` for string views."""
    if isinstance(array, pa.DictionaryArray):
        array = array.dictionary_decode()
    return array.cast(pa.string()) if pa.types.is_string_view(array.type) else array
