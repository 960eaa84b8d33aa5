"""The sorted events of one block, and the earlier events that can affect each of them.

A channel is a source of effects: channel `a` is the type `a` on an event's own entity, and channel
`type_count + a` is the type `a` on the related entities.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnspark.core.events import HISTORY_LENGTH
from bnspark.core.shuffle import RowGroup
from bnspark.temporal.events.arrays import expand_ranges, find_run_starts, mark_run_starts
from bnspark.temporal.events.layout import BlockLayout, find_expiry_ticks
from bnspark.temporal.events.reading import Events


@dataclass(frozen=True, eq=False)
class EventBlock:
    """Distinct events, sorted by entity, tick and type. Those before `start_tick` are context."""

    index: int
    start_tick: int
    stop_tick: int
    events: Events


def create_block(layout: BlockLayout, group: RowGroup) -> tuple[EventBlock, np.ndarray]:
    """Return the block of `group`, and the index of each row's event, which is -1 for unused context."""
    start_tick, stop_tick = layout.get_tick_range(group.partition)
    rows = layout.reader.read_events(group.batch)
    order = np.lexsort((rows.types, rows.ticks, rows.entities))
    is_first = mark_run_starts(*rows.select_rows(order))
    events, indices = rows.select_rows(order[is_first]), np.empty_like(order)
    indices[order] = np.cumsum(is_first) - 1
    if group.is_context.any():  # Each chunk sends its own latest events, of which only the latest are kept.
        is_retained = mark_effective_events(events, layout.max_delay, start_tick)
        events, indices = (
            events.select_rows(is_retained),
            np.where(is_retained, np.cumsum(is_retained) - 1, -1)[indices],
        )
    return EventBlock(group.partition, start_tick, stop_tick, events), indices


def mark_effective_events(events: Events, max_delay: int, tick: int) -> np.ndarray:
    """Return a mask of the events of a block that have an effect at `tick` or later."""
    order = np.argsort(events.types, kind="stable")
    is_effective = np.empty(len(order), bool)
    is_effective[order] = find_expiry_ticks(events.select_rows(order), max_delay) >= tick
    return is_effective


class Predecessors(NamedTuple):
    """Pairs of a queried event and an earlier or simultaneous event of one channel."""

    queries: np.ndarray  # Indices into the queried events.
    sources: np.ndarray  # Indices into the block's events.
    delays: np.ndarray
    rates: np.ndarray  # For each queried event: the channel's events per tick on its entity so far.


class History:
    """The events of a block by channel, with a copy of each event for each related entity."""

    def __init__(self, block: EventBlock, layout: BlockLayout, rate_prior_ticks: float) -> None:
        self.block, self.max_delay = block, layout.max_delay
        self.type_count = len(layout.reader.type_names)
        self.rate_origin = block.start_tick - rate_prior_ticks
        events, event_count = block.events, len(block.events.ticks)
        copied, receivers = _copy_to_related_entities(events, layout.related_entities)
        sources = np.append(np.arange(event_count), copied)
        channels = np.append(events.types, events.types[copied] + self.type_count)
        entries = Events(np.append(events.entities, receivers), channels, events.ticks[sources])
        order = np.lexsort((entries.ticks, entries.entities)) if len(copied) else sources
        # An instant is the rank of (entity, tick). Unlike a combined key, it cannot overflow.
        ranks = find_run_starts(entries.entities[order], entries.ticks[order])
        instants, first_instants = np.empty((2, len(order)), np.int64)
        instants[order], first_instants[order] = ranks, find_run_starts(entries.entities[order])
        self._event_instants, self._first_instants = instants[:event_count], first_instants[:event_count]
        order = order[channels[order] >= 0]
        order = order[np.argsort(channels[order].astype(np.int16), kind="stable")]
        # Sorted by channel, then by entity and tick. Its `types` are channels.
        self.entries = entries.select_rows(order)
        self._sources, self._instants = sources[order], instants[order]
        # A rate starts again in each time slice, because the context is not all earlier events.
        self._owned_counts = np.append(0, np.cumsum(self.entries.ticks >= block.start_tick))
        self._offsets = np.searchsorted(self.entries.types, np.arange(2 * self.type_count + 1))

    def list_channels(self) -> list[int]:
        """Return the channels that have events."""
        return list(map(int, np.flatnonzero(np.diff(self._offsets))))

    def find_predecessors(self, channel: int, queried: np.ndarray) -> Predecessors:
        """Return the events of `channel` that can affect the events with the indices `queried`."""
        events, offset = self.block.events, self._offsets[channel]
        instants, query_instants = (
            self._instants[offset : self._offsets[channel + 1]],
            self._event_instants[queried],
        )
        first = np.searchsorted(instants, self._first_instants[queried])
        simultaneous = np.searchsorted(instants, query_instants)
        is_same_type = events.types[queried] == channel % self.type_count
        stops = np.where(is_same_type, simultaneous, np.searchsorted(instants, query_instants, "right"))
        queries, positions = expand_ranges(np.maximum(first, simultaneous - HISTORY_LENGTH), stops)
        ticks, sources = events.ticks[queried], self._sources[offset + positions]
        delays = ticks[queries] - events.ticks[sources]
        is_recent = delays <= self.max_delay
        owned_counts = self._owned_counts[offset + simultaneous] - self._owned_counts[offset + first]
        rates = owned_counts / (ticks - self.rate_origin)
        return Predecessors(queries[is_recent], sources[is_recent], delays[is_recent], rates)


def _copy_to_related_entities(events: Events, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of the event and the receiving entity, for each copy of an event of a known type."""
    senders, receivers = np.concatenate([pairs, pairs[:, ::-1]]).T
    starts, stops = (
        np.searchsorted(events.entities, senders),
        np.searchsorted(events.entities, senders, "right"),
    )
    indices, copied = expand_ranges(np.asarray(starts), np.asarray(stops))
    is_known = events.types[copied] >= 0
    return copied[is_known], receivers[indices[is_known]]
