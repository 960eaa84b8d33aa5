"""Partition a log into blocks of bounded size, by the content of its rows alone.

Entities are hashed into groups, with related entities in the same group. A group with too many events is cut
into time slices. A slice receives, as context, the latest earlier events of each type on each entity.
"""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from bnspark.core.events import HISTORY_LENGTH
from bnspark.core.execution import Chunk, InputTable, ShuffledRows
from bnspark.core.shuffle import Routing, RowShuffle
from bnspark.temporal.events.arrays import expand_ranges, mark_run_starts
from bnspark.temporal.events.reading import CELL_COUNT, EventLog, EventReader, Events

BLOCK_EVENTS = 500_000  # The mean size of a group. A group is cut if it has twice as many events.


@dataclass(frozen=True, eq=False)
class BlockLayout:
    reader: EventReader
    max_delay: int  # In ticks. No earlier event is context.
    related_entities: np.ndarray  # As in `EventModel`.
    members: np.ndarray  # The entities that have a related entity, ascending.
    representatives: np.ndarray  # For each of `members`, one entity of its connected component.
    group_count: int
    first_cells: np.ndarray  # For each block, group * CELL_COUNT + its first cell of time, ascending.

    @property
    def has_slices(self) -> bool:
        return len(self.first_cells) > self.group_count

    def get_tick_range(self, block: int) -> tuple[int, int]:
        """Return the first tick that `block` owns, and the tick after its last."""
        start, stop = np.append(self.first_cells, 0)[block : block + 2] % CELL_COUNT * self.reader.cell_ticks
        return int(start), int(stop) or self.reader.tick_count

    def find_cells(self, entities: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        """Return group * CELL_COUNT + the cell of time, for each event."""
        if len(self.members):
            indices = np.minimum(np.searchsorted(self.members, entities), len(self.members) - 1)
            entities = np.where(self.members[indices] == entities, self.representatives[indices], entities)
        return np.asarray(entities % self.group_count * CELL_COUNT + ticks // self.reader.cell_ticks)

    def find_blocks(self, entities: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.first_cells, self.find_cells(entities, ticks), "right") - 1

    def route_rows(self, batch: pa.RecordBatch) -> Routing:
        rows = np.arange(len(batch))
        if len(self.first_cells) == 1:
            return Routing(rows, np.zeros_like(rows), np.zeros(len(rows), bool))
        events = self.reader.read_events(batch)
        blocks = self.find_blocks(events.entities, events.ticks)
        if self.has_slices:
            order = np.lexsort((events.ticks, events.types, events.entities))
            order = order[mark_run_starts(*events.select_rows(order))]
            distinct = events.select_rows(order)
            last_ticks = np.minimum(find_expiry_ticks(distinct, self.max_delay), self.reader.tick_count - 1)
            last_blocks = self.find_blocks(distinct.entities, last_ticks)
            indices, context_blocks = expand_ranges(blocks[order] + 1, last_blocks + 1)
            rows, blocks = np.append(rows, order[indices]), np.append(blocks, context_blocks)
        return Routing(rows, blocks, np.arange(len(rows)) >= len(batch))

    def shuffle_table(self, table: InputTable) -> ShuffledRows:
        return table.shuffle_rows(self.reader.columns, RowShuffle(len(self.first_cells), self.route_rows))


def find_expiry_ticks(events: Events, max_delay: int) -> np.ndarray:
    """Return the last tick on which each event has an effect. Each type on an entity is one ascending run."""
    expiry_ticks = events.ticks + max_delay
    earlier, later = slice(None, -HISTORY_LENGTH), slice(HISTORY_LENGTH, None)
    is_replaced = events.entities[earlier] == events.entities[later]
    is_replaced &= events.types[earlier] == events.types[later]
    np.minimum(expiry_ticks[earlier], events.ticks[later], out=expiry_ticks[earlier], where=is_replaced)
    return expiry_ticks


def plan_layout(
    log: EventLog, related_entities: np.ndarray, max_delay: int, allows_slices: bool = True
) -> BlockLayout:
    """Return the blocks of `log`. A log with more than one group takes a pass, to find the large groups."""
    group_count = max(log.row_count // BLOCK_EVENTS, 1)
    first_cells = np.arange(group_count) * CELL_COUNT
    components = _find_components(related_entities)
    layout = BlockLayout(log.reader, max_delay, related_entities, *components, group_count, first_cells)
    if group_count == 1 or not allows_slices:
        return layout
    counts = log.table.aggregate_chunks(
        log.reader.time_reader.columns, partial(_count_cells, layout), operator.add, "plan the blocks"
    ).reshape(group_count, CELL_COUNT)
    totals = counts.sum(axis=1, keepdims=True)
    slice_counts = np.maximum(totals // BLOCK_EVENTS, 1)
    earlier_counts = np.cumsum(counts, axis=1) - counts
    slices = earlier_counts * slice_counts // np.maximum(totals, 1)
    is_first = (np.diff(slices, axis=1, prepend=0) > 0) & (earlier_counts < totals)
    is_first[:, 0] = True
    return replace(layout, first_cells=np.flatnonzero(is_first))


def _find_components(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    members, indices = np.unique(pairs.ravel(), return_inverse=True)
    if not len(members):
        return members, members
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(pairs)), (indices[::2], indices[1::2])), shape=(len(members),) * 2)
    _, labels = csgraph.connected_components(graph, directed=False)
    return members, members[np.unique(labels, return_index=True)[1][labels]]


def _count_cells(layout: BlockLayout, chunks: Iterator[Chunk]) -> np.ndarray:
    counts = np.zeros(layout.group_count * CELL_COUNT, np.int64)
    for chunk in chunks:
        entities = layout.reader.time_reader.read_entities(chunk.batch)
        np.add.at(counts, layout.find_cells(entities, layout.reader.read_ticks(chunk.batch)), 1)
    return counts
