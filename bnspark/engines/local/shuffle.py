"""Regrouped rows on the local engine."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from bnspark.core.execution import CachedDataset, Chunk, LazyOutput, add_counters
from bnspark.core.parallel import map_ordered
from bnspark.core.shuffle import GroupFunction, RowGroup, RowShuffle, combine_groups, take_rows
from bnspark.engines.local.engine import LocalTable, create_local_dataset
from bnspark.engines.local.output import LocalOutput, OutputBatch


@dataclass(frozen=True)
class LocalShuffledRows:
    table: LocalTable
    columns: Sequence[str]
    shuffle: RowShuffle
    returns_arrow: bool  # Otherwise `map_groups` returns a pandas DataFrame.

    def _map_groups[Result](self, function: Callable[[RowGroup], Result]) -> Iterator[Result]:
        parts: dict[int, list[RowGroup]] = {}
        for part in self.table.aggregate_chunks(self.columns, self._split_chunks, operator.iadd, "shuffle"):
            parts.setdefault(part.partition, []).append(part)
        groups = filter(None, (combine_groups(parts.pop(partition)) for partition in sorted(parts)))
        return map_ordered(lambda group: function(self.shuffle.select_columns(group, self.columns)), groups)

    def _split_chunks(self, chunks: Iterator[Chunk]) -> list[RowGroup]:
        return [part for chunk in chunks for part in self.shuffle.split_batch(chunk.key, chunk.batch)]

    def cache_groups[Item](self, function: Callable[[RowGroup], Item]) -> CachedDataset[Item]:
        return create_local_dataset(self._map_groups(function))

    def map_groups(self, function: GroupFunction, schema: pa.Schema) -> LazyOutput:
        def compute_batch(group: RowGroup) -> OutputBatch:
            batch, counters = function(group)
            return batch.select(schema.names).cast(schema), counters

        output = LocalOutput(partial(self._map_groups, compute_batch), self.shuffle.partition_count, schema)
        return replace(output, convert_table=lambda table: table) if self.returns_arrow else output

    def append_columns(
        self, function: GroupFunction, added_schema: pa.Schema, replaced_fields: Sequence[pa.Field] = ()
    ) -> LazyOutput:
        """Compute the columns of all groups first. A second scan then appends them in the input's order."""
        pending: dict[int, OutputBatch] = {}

        def compute_batches() -> Iterator[OutputBatch]:
            pending.update(self._compute_by_chunk(function))
            return output.compute_batches()

        def get_computed(chunk: Chunk) -> Any:
            return pending.pop(chunk.key)

        output = self.table.append_columns((), get_computed, added_schema, replaced_fields)
        return replace(output, compute_batches=compute_batches)

    def _compute_by_chunk(self, function: GroupFunction) -> Iterator[tuple[int, OutputBatch]]:
        """Yield the key and the computed columns of each input chunk. The first has all the counters."""
        results = list(self._map_groups(lambda group: (*function(group), group.origins[~group.is_context])))
        if not results:
            return
        batches, counters, origins = zip(*results, strict=True)
        computed = pa.concat_batches([batch.cast(batches[0].schema) for batch in batches])
        keys, rows = np.concatenate(origins).T
        order, total = np.lexsort((rows, keys)), reduce(add_counters, counters)
        for indices in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            yield int(keys[indices[0]]), (take_rows(computed, indices), total)
            total = None
