"""The statistics that the search needs, in two passes over the cached blocks.

The log-likelihood of a type is the sum of log(intensity) over its events, less the intensity summed over all
ticks and entities. The second sum is linear in the exposures, which are exact. The first needs each event's
features, so a large log is thinned with known probabilities, by a hash of each event's content.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from bnspark.core.events import HISTORY_LENGTH
from bnspark.core.execution import CachedDataset
from bnspark.temporal.events.arrays import mark_run_starts
from bnspark.temporal.events.blocks import EventBlock, History
from bnspark.temporal.events.exposure import Strata, compute_exposures, hash_to_uniform
from bnspark.temporal.events.layout import BlockLayout

MAX_SAMPLE_EVENTS = 200_000

_MAX_SAMPLE_ENTRIES = 15_000_000
_MIN_SAMPLE_EVENTS_PER_TYPE = 200


class TypeSample(NamedTuple):
    """Sampled events of one type, and their nonzero features as entries."""

    weights: np.ndarray  # For each event, the inverse of its probability of being sampled.
    strata: np.ndarray  # For each event, period * the bucket count + bucket.
    rows: np.ndarray  # For each entry, the index of its event.
    cells: np.ndarray  # For each entry, channel * the feature count + feature.
    values: np.ndarray  # For each entry, the delay of one earlier event, or the rate.


@dataclass(frozen=True, eq=False)
class EventStatistics:
    edges: np.ndarray  # Of the bins of delay.
    event_counts: np.ndarray  # [stratum, type]
    entity_ticks: np.ndarray  # [stratum]: the exposure of the constant.
    exposures: np.ndarray  # [stratum, channel, feature]
    samples: list[TypeSample]  # With entries sorted by cell.

    @property
    def type_count(self) -> int:
        return len(self.samples)


class _BlockTotals(NamedTuple):
    event_counts: np.ndarray
    exposures: np.ndarray
    entities: np.ndarray
    entry_count: float  # An upper bound on the entries of all the block's events.


@dataclass(frozen=True, eq=False)
class StatisticsCollector:
    layout: BlockLayout
    edges: np.ndarray
    strata: Strata
    rate_prior_ticks: float

    def collect_statistics(self, blocks: CachedDataset[EventBlock]) -> EventStatistics:
        totals = _map_blocks(blocks, self._summarize_block, "sum the exposures")
        event_counts = np.sum([block.event_counts for block in totals], axis=0)
        entities = np.unique(np.concatenate([block.entities for block in totals]))
        entity_counts = np.bincount(self.strata.find_buckets(entities), minlength=self.strata.shape[1])
        entity_ticks = np.outer(np.diff(self.strata.period_edges).astype(float), entity_counts).ravel()
        entries_per_event = sum(block.entry_count for block in totals) / event_counts.sum()
        budget = min(MAX_SAMPLE_EVENTS, _MAX_SAMPLE_ENTRIES / entries_per_event)
        ratios = _compute_sampling_ratios(event_counts.sum(axis=0), budget)
        parts = _map_blocks(blocks, partial(self._sample_block, ratios), "sample the events")
        samples = [_combine_samples([part.pop(0) for part in parts]) for _ in ratios]
        exposures = sum((block.exposures for block in totals[1:]), totals[0].exposures)
        return EventStatistics(self.edges, event_counts, entity_ticks, exposures, samples)

    def _find_strata(self, block: EventBlock, indices: np.ndarray) -> np.ndarray:
        events, strata = block.events.select_rows(indices), self.strata
        return np.asarray(
            strata.find_periods(events.ticks) * strata.shape[1] + strata.find_buckets(events.entities)
        )

    def _summarize_block(self, block: EventBlock) -> _BlockTotals:
        history, events = History(block, self.layout, self.rate_prior_ticks), block.events
        exposures = compute_exposures(history, self.edges, self.strata)
        exposures = exposures.reshape(-1, *exposures.shape[2:])
        owned = np.flatnonzero(events.ticks >= block.start_tick)
        counts = np.zeros((len(exposures), history.type_count), np.int64)
        np.add.at(counts, (self._find_strata(block, owned), events.types[owned]), 1)
        starts = np.flatnonzero(mark_run_starts(history.entries.entities, history.entries.types))
        lengths, entities = (
            np.diff(starts, append=len(history.entries.ticks)),
            history.entries.entities[starts],
        )
        readers = np.searchsorted(events.entities, entities, "right") - np.searchsorted(
            events.entities, entities
        )
        entry_count = float(readers @ (np.minimum(lengths, HISTORY_LENGTH) + 1))
        return _BlockTotals(counts, exposures, events.entities[mark_run_starts(events.entities)], entry_count)

    def _sample_block(self, ratios: np.ndarray, block: EventBlock) -> list[TypeSample]:
        history, events = History(block, self.layout, self.rate_prior_ticks), block.events
        probabilities = _compute_sampling_probabilities(block, ratios)
        draws = hash_to_uniform(events.entities + events.ticks * 0x2545F4914F6CDD1D + events.types)
        sampled = np.flatnonzero((draws < probabilities) & (events.ticks >= block.start_tick))
        sampled = sampled[np.argsort(events.types[sampled], kind="stable")]
        offsets = np.searchsorted(events.types[sampled], np.arange(len(ratios) + 1))
        rows, cells, values = self._list_entries(history, sampled)
        types = events.types[sampled].astype(np.int16)[rows]
        entries = np.split(
            np.argsort(types, kind="stable"), np.cumsum(np.bincount(types, minlength=len(ratios)))
        )
        weights, strata = 1 / probabilities[sampled], self._find_strata(block, sampled)
        return [
            TypeSample(
                weights[start:stop],
                strata[start:stop],
                rows[indices] - int(start),
                cells[indices],
                values[indices],
            )
            for start, stop, indices in zip(offsets, offsets[1:], entries, strict=False)
        ]

    def _list_entries(self, history: History, sampled: np.ndarray) -> tuple[np.ndarray, ...]:
        rows, cells, values = [], [], []
        for channel in history.list_channels():
            predecessors = history.find_predecessors(channel, sampled)
            rated = np.flatnonzero(predecessors.rates)
            features = np.append(
                np.searchsorted(self.edges, predecessors.delays), np.full(len(rated), len(self.edges))
            )
            rows.append(np.append(predecessors.queries, rated).astype(np.int32))
            cells.append((channel * (len(self.edges) + 1) + features).astype(np.int32))
            values.append(np.append(predecessors.delays, predecessors.rates[rated]).astype(np.float32))
        return np.concatenate(rows), np.concatenate(cells), np.concatenate(values)


def _map_blocks[Result](
    blocks: CachedDataset[EventBlock], function: Callable[[EventBlock], Result], name: str
) -> list[Result]:
    """Return the results in the order of the blocks, so that sums of floats do not depend on the engine."""
    results = blocks.aggregate_items(partial(_apply_to_blocks, function), operator.or_, name)
    return [results[index] for index in sorted(results)]


def _apply_to_blocks[Result](
    function: Callable[[EventBlock], Result], blocks: Iterator[EventBlock]
) -> dict[int, Result]:
    return {block.index: function(block) for block in blocks}


def _compute_sampling_ratios(counts: np.ndarray, budget: float) -> np.ndarray:
    """Return quota / count for each type, with the largest common quota that keeps `budget` events."""
    if counts.sum() <= budget:
        return np.ones(len(counts))
    ascending = np.sort(counts)
    quotas = (budget - np.cumsum(ascending) + ascending) / np.arange(len(counts), 0, -1)
    return np.asarray(max(quotas.max(), _MIN_SAMPLE_EVENTS_PER_TYPE) / counts)


def _compute_sampling_probabilities(block: EventBlock, ratios: np.ndarray) -> np.ndarray:
    """Favour the events of rare types, and the events after them, which show their effects."""
    entities, types, ticks = block.events
    probabilities, inherited = ratios[types], ratios[types] / HISTORY_LENGTH
    for distance in range(1, HISTORY_LENGTH + 1):
        earlier, later = slice(None, -distance), slice(distance, None)
        is_same_entity = entities[earlier] == entities[later]
        probabilities[later] = np.maximum(probabilities[later], inherited[earlier] * is_same_entity)
        is_simultaneous = is_same_entity & (ticks[earlier] == ticks[later])
        probabilities[earlier] = np.maximum(probabilities[earlier], inherited[later] * is_simultaneous)
    return np.asarray(np.minimum(probabilities, 1))


def _combine_samples(parts: list[TypeSample]) -> TypeSample:
    offsets = np.cumsum([0, *(len(part.weights) for part in parts)]).tolist()
    parts = [part._replace(rows=part.rows + offset) for part, offset in zip(parts, offsets, strict=False)]
    weights, strata, rows, cells, values = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(cells, kind="stable")
    return TypeSample(weights, strata, rows[order], cells[order], values[order])
