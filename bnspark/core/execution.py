"""The engine protocols: cache and aggregate the chunks of a table, append columns, and generate rows.

The functions passed to an engine run concurrently on threads or executors, so they must be picklable. `merge`
must be associative and commutative, and may modify and return its first argument. A BnsparkError that one of
them raises reaches the caller with the same type and message. `name` labels the pass in the Spark UI.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from bnspark.core.filesystem import Location
from bnspark.core.shuffle import GroupFunction, RowGroup, RowShuffle

# Returns the new columns of a chunk, and int64 counters that the engine sums over all chunks.
type ColumnFunction = Callable[["Chunk"], tuple[pa.RecordBatch, np.ndarray]]


@dataclass(frozen=True)
class Chunk:
    """A non-empty batch of rows of a table. Any column may be dictionary-encoded."""

    key: int  # Non-negative, unique in the table and equal for equal input layouts. It seeds random draws.
    batch: pa.RecordBatch


class CachedDataset[Item](Protocol):
    """Items cached where they were computed. They may be computed lazily, and recomputed after a failure.

    Unpersist a dataset only after a pass over each dataset that is derived from it.
    """

    threads_per_item: int = 1  # Above 1 if there are too few items to use every core.

    def aggregate_items[Result](
        self,
        function: Callable[[Iterator[Item]], Result],
        merge: Callable[[Result, Result], Result],
        name: str,
    ) -> Result:
        """Apply `function` to each partition of the items, which may be empty, and merge the results."""

    def map_items[NewItem](self, function: Callable[[Item], NewItem]) -> "CachedDataset[NewItem]":
        """Apply `function` to each item, and return the cached results."""

    def repartition[Part, NewItem](
        self,
        split: Callable[[Iterator[Item]], Iterator[tuple[int, Part]]],
        combine: Callable[[list[Part]], NewItem],
        partition_count: int,
    ) -> "CachedDataset[NewItem]":
        """Regroup the items by key, and return one cached item for each key that occurs.

        `split` runs once for each task or thread on its items, which may be none, and yields picklable parts
        with keys in `range(partition_count)`. `combine` receives all the parts of one key, in any order.
        """

    def unpersist(self) -> None:
        """Free the cached items."""


class LazyOutput(Protocol):
    """Output rows that have not been computed yet."""

    def write_parquet(self, destination: Location) -> np.ndarray | None:
        """Write the rows to `destination`, which must not exist. Return the summed counters, if any."""

    def to_native(self) -> tuple[Any, np.ndarray | None]:
        """Return the rows in the engine's table type, and the summed counters.

        The Spark engine returns a lazy DataFrame and no counters. The local engine returns an Arrow table for
        Arrow input, and otherwise a pandas DataFrame with the input's index.
        """


class ShuffledRows(Protocol):
    """The rows of a table, regrouped. Each method reads the table, and skips a group that owns no row."""

    def cache_groups[Item](self, function: Callable[[RowGroup], Item]) -> CachedDataset[Item]:
        """Cache the result of `function` for each group."""

    def map_groups(self, function: GroupFunction, schema: pa.Schema) -> LazyOutput:
        """Return the rows of `schema` that `function` computes from each group, which may be any number."""

    def append_columns(
        self, function: GroupFunction, added_schema: pa.Schema, replaced_fields: Sequence[pa.Field] = ()
    ) -> LazyOutput:
        """Like `InputTable.append_columns`. `function` returns a row for each row that the group owns.

        Only the local engine keeps the order of the input.
        """


class InputTable(Protocol):
    """A user's table, bound to the engine that reads it."""

    engine: str  # "local" or "spark"
    schema: pa.Schema  # Value types, never dictionary types. Every column of a CSV file is a string.
    is_csv: bool

    def cache_chunks[Item](
        self, columns: Sequence[str], function: Callable[[Chunk], Item]
    ) -> CachedDataset[Item]:
        """Scan `columns` in the given order, and cache the result of `function` for each chunk."""

    def aggregate_chunks[Result](
        self,
        columns: Sequence[str],
        function: Callable[[Iterator[Chunk]], Result],
        merge: Callable[[Result, Result], Result],
        name: str,
    ) -> Result:
        """Scan `columns`, apply `function` to each partition of the chunks, and merge the results."""

    def append_columns(
        self,
        columns: Sequence[str],
        function: ColumnFunction,
        added_schema: pa.Schema,
        replaced_fields: Sequence[pa.Field] = (),
    ) -> LazyOutput:
        """Return all input columns, followed by those that `function` computes from `columns`.

        `function` also returns a column for each of `replaced_fields`, which replaces the input column of
        that name. It must have the same value type, unless the input column has the null type.

        Raises DataError if the table already has a column that `added_schema` names.
        """

    def shuffle_rows(self, columns: Sequence[str], shuffle: RowShuffle) -> ShuffledRows:
        """Return `columns`, regrouped into the partitions of `shuffle`."""


class Engine(Protocol):
    def generate_rows(
        self, batch_count: int, generate_batch: Callable[[int], pa.RecordBatch], schema: pa.Schema
    ) -> LazyOutput:
        """Return the rows of `generate_batch(index)` for each index in `range(batch_count)`, in order."""


def replace_columns(batch: pa.RecordBatch, computed: pa.RecordBatch) -> list[pa.Array]:
    """Return the columns of `batch`, each replaced by the column of `computed` that has its name, if any."""
    replacements = dict(zip(computed.schema.names, computed.columns, strict=True))
    return list(map(replacements.get, batch.schema.names, batch.columns))


def add_counters(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """Return the sum of two arrays of counters. None is the identity."""
    return second if first is None else first if second is None else first + second
