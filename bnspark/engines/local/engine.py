"""The local engine. It caches items as Python objects, and runs functions on threads."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import pyarrow as pa

from bnspark.core.execution import (
    CachedDataset,
    Chunk,
    ColumnFunction,
    LazyOutput,
    ShuffledRows,
    replace_columns,
)
from bnspark.core.parallel import count_threads_per_item, map_ordered, map_sorted_by_key, reduce_parallel
from bnspark.core.shuffle import RowShuffle
from bnspark.engines.local.output import LocalOutput, NativeTable, OutputBatch, to_pandas
from bnspark.logging import track_progress
from bnspark.sources.schemas import check_added, check_cells, decode_dictionaries
from bnspark.sources.table_source import TableSource, get_chunk_row_count, read_chunks


def _aggregate_streams[Item, Result](
    streams: Iterable[Iterator[Item]],
    function: Callable[[Iterator[Item]], Result],
    merge: Callable[[Result, Result], Result],
    item_count: int,
    unit: str,
) -> Result:
    """`reduce_parallel` with a progress bar. `item_count` may be an estimate."""
    with track_progress(unit, item_count) as advance:

        def report_items(items: Iterator[Item]) -> Iterator[Item]:
            for item in items:
                yield item
                advance()

        return reduce_parallel(streams, lambda items: function(report_items(items)), merge, item_count)


def _cache_streams[Item, NewItem](
    streams: Iterable[Iterator[tuple[int, Item]]],
    function: Callable[[Item], NewItem],
    item_count: int,
    unit: str,
) -> CachedDataset[NewItem]:
    """`map_sorted_by_key` with a progress bar. `item_count` may be an estimate."""
    with track_progress(unit, item_count) as advance:

        def compute_item(item: Item) -> NewItem:
            new_item = function(item)
            advance()
            return new_item

        return LocalDataset(map_sorted_by_key(compute_item, streams, item_count))


class LocalDataset[Item](CachedDataset[Item]):
    def __init__(self, items: list[Item]) -> None:
        self._items = items
        self.threads_per_item = count_threads_per_item(len(items))

    def aggregate_items[Result](
        self,
        function: Callable[[Iterator[Item]], Result],
        merge: Callable[[Result, Result], Result],
        name: str,
    ) -> Result:
        return _aggregate_streams([iter(self._items)], function, merge, len(self._items), "blocks")

    def map_items[NewItem](self, function: Callable[[Item], NewItem]) -> CachedDataset[NewItem]:
        return _cache_streams([enumerate(self._items)], function, len(self._items), "blocks")

    def repartition[Part, NewItem](
        self,
        split: Callable[[Iterator[Item]], Iterator[tuple[int, Part]]],
        combine: Callable[[list[Part]], NewItem],
        partition_count: int,
    ) -> CachedDataset[NewItem]:
        parts_by_key: dict[int, list[Part]] = defaultdict(list)
        for key, part in self.aggregate_items(lambda items: list(split(items)), operator.iadd, "repartition"):
            parts_by_key[key].append(part)
        # Popping frees the parts of each key soon after they are combined.
        groups = ((key, parts_by_key.pop(key)) for key in sorted(parts_by_key))
        return _cache_streams([groups], combine, len(parts_by_key), "blocks")

    def unpersist(self) -> None:
        self._items = []


def create_local_dataset[Item](items: Iterable[Item]) -> CachedDataset[Item]:
    return LocalDataset(list(items))


class LocalTable:
    """An InputTable that reads `source` in this process."""

    engine = "local"

    def __init__(self, source: TableSource) -> None:
        self._source = source
        self.schema, self.is_csv = source.schema, source.is_csv

    def _open_splits(self, columns: Sequence[str], checked: bool = True) -> Iterator[Iterator[Chunk]]:
        split_count = len(self._source.split_cell_counts)
        return (read_chunks(self._source, index, columns, checked) for index in range(split_count))

    def _estimate_chunk_count(self) -> int:
        column_count = max(len(self.schema), 1)
        cells_per_chunk = get_chunk_row_count(column_count) * column_count
        return sum(-(-cell_count // cells_per_chunk) for cell_count in self._source.split_cell_counts)

    def cache_chunks[Item](
        self, columns: Sequence[str], function: Callable[[Chunk], Item]
    ) -> CachedDataset[Item]:
        streams = [((chunk.key, chunk) for chunk in split) for split in self._open_splits(columns)]
        return _cache_streams(streams, function, self._estimate_chunk_count(), "chunks")

    def aggregate_chunks[Result](
        self,
        columns: Sequence[str],
        function: Callable[[Iterator[Chunk]], Result],
        merge: Callable[[Result, Result], Result],
        name: str,
    ) -> Result:
        streams = self._open_splits(columns)
        return _aggregate_streams(streams, function, merge, self._estimate_chunk_count(), "chunks")

    def append_columns(
        self,
        columns: Sequence[str],
        function: ColumnFunction,
        added_schema: pa.Schema,
        replaced_fields: Sequence[pa.Field] = (),
    ) -> LocalOutput:
        check_added(self.schema.names, added_schema)

        def append_to_chunk(chunk: Chunk) -> OutputBatch:
            selected = chunk.batch.select(list(columns))
            check_cells(selected)
            computed, counters = function(Chunk(chunk.key, selected))
            arrays = [*replace_columns(chunk.batch, computed), *computed.select(added_schema.names).columns]
            return decode_dictionaries(pa.record_batch(arrays, schema.names)), counters

        def compute_batches() -> Iterator[OutputBatch]:
            splits = self._open_splits(self.schema.names, checked=False)
            return map_ordered(append_to_chunk, (chunk for split in splits for chunk in split))

        replacements = {field.name: field for field in replaced_fields}
        schema = pa.schema([*map(replacements.get, self.schema.names, self.schema), *added_schema])
        convert_table = partial(self._convert_output, list(replacements), added_schema.names)
        return LocalOutput(compute_batches, self._estimate_chunk_count(), schema, convert_table)

    def shuffle_rows(self, columns: Sequence[str], shuffle: RowShuffle) -> ShuffledRows:
        from bnspark.engines.local.shuffle import LocalShuffledRows

        is_arrow = self._source.is_in_memory and self._source.frame is None
        return LocalShuffledRows(self, columns, shuffle, is_arrow)

    def _convert_output(
        self, replaced_names: list[str], added_names: list[str], table: pa.Table
    ) -> NativeTable:
        """Return `table` in the type of the input. A pandas input keeps its index and its dtypes."""
        if self._source.frame is None:
            return table if self._source.is_in_memory else to_pandas(table)
        from bnspark.engines.local.frames import update_series  # Importing pandas is slow.

        frame, added = self._source.frame.copy(), to_pandas(table.select(added_names))
        labels = {str(label): label for label in frame.columns}
        for name in replaced_names:
            frame[labels[name]] = update_series(frame[labels[name]], table[name])
        for name in added_names:
            frame[name] = added[name].array
        return frame


class LocalEngine:
    def generate_rows(
        self, batch_count: int, generate_batch: Callable[[int], pa.RecordBatch], schema: pa.Schema
    ) -> LazyOutput:
        def compute_batches() -> Iterator[OutputBatch]:
            return map_ordered(lambda index: (generate_batch(index), None), range(batch_count))

        return LocalOutput(compute_batches, batch_count, schema)
