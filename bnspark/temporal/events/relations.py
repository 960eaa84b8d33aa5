"""Infer which entities are related, from events that follow each other more often than chance allows.

The expected coincidences of a pair are its share of the coincidences of all pairs, so a period in which all
entities are busy relates none of them. Several time scales are tried.
"""

import math
import operator
from collections.abc import Iterator
from functools import partial

import numpy as np

from bnspark.core.execution import Chunk
from bnspark.temporal.events.arrays import find_run_starts, mark_run_starts
from bnspark.temporal.events.exposure import hash_to_uniform
from bnspark.temporal.events.reading import CELL_COUNT, EventLog, EventReader

NO_RELATIONS = np.empty((0, 2), np.int64)

_MAX_SAMPLE_EVENTS = 1_000_000
_MAX_RANK_DISTANCE = 4  # Coinciding events are at most this far apart in the order of the whole log.
_TIME_SCALES = 4.0 / 8.0 ** np.arange(4)  # In units of the mean time between two events of the log.
_BURST_FACTOR = 4  # An event repeats its predecessor on the entity if it is within this many time scales.
_MAX_RELATED_ENTITIES = 8
_SIGNIFICANCE_LEVEL = 0.05  # For all pairs and time scales together.
_MIN_LIFT = 3.0  # The observed over the expected number of coincidences.


def infer_related_entities(log: EventLog, stop_tick: int) -> np.ndarray:
    """Return the pairs of related entities, as int64 [pair, 2], from the events before `stop_tick`."""
    reader = log.reader
    if reader.time_reader.entity_column is None:
        return NO_RELATIONS
    columns, is_sampled = reader.time_reader.columns, np.ones(CELL_COUNT, bool)
    if log.row_count > _MAX_SAMPLE_EVENTS:
        counts = log.table.aggregate_chunks(
            columns, partial(_count_cells, reader), operator.add, "count times"
        )
        order = np.random.default_rng(0).permutation(CELL_COUNT)
        is_sampled[order] = np.cumsum(counts[order]) <= _MAX_SAMPLE_EVENTS
    collect_events = partial(_collect_events, reader, is_sampled, stop_tick)
    parts = log.table.aggregate_chunks(columns, collect_events, operator.iadd, "relate the entities")
    entities, ticks = np.concatenate(parts, axis=1)
    return find_related_entities(entities, ticks)


def find_related_entities(entities: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """Return the significant pairs of `entities` in which each is among the other's strongest."""
    order = np.lexsort((ticks, entities))
    entities, ticks = entities[order], ticks[order]
    is_first = mark_run_starts(entities)
    hashes, codes = entities[is_first], np.cumsum(is_first) - 1
    if len(hashes) < 2:
        return NO_RELATIONS
    intervals, mean_interval = (
        np.where(is_first, np.inf, np.diff(ticks, prepend=0)),
        np.ptp(ticks) / len(ticks),
    )
    # Simultaneous events are ordered pseudo-randomly. A fixed order would keep the same entities adjacent.
    order = np.lexsort((hash_to_uniform(entities + ticks), ticks))
    scores = []
    for max_interval in np.unique(np.floor(mean_interval * _TIME_SCALES)):
        onsets = order[intervals[order] > _BURST_FACTOR * max_interval]
        scores.append(_score_pairs(codes[onsets], ticks[onsets], max_interval))
    keys, evidence = map(np.concatenate, zip(*scores, strict=True))
    order = np.flatnonzero(evidence > math.log(math.comb(len(hashes), 2) * len(scores) / _SIGNIFICANCE_LEVEL))
    order = order[np.lexsort((-evidence[order], keys[order]))]
    order = order[mark_run_starts(keys[order])]
    pairs = np.column_stack(np.divmod(keys[order], len(hashes)))
    return np.asarray(hashes[_limit_degrees(pairs, evidence[order])])


def _score_pairs(codes: np.ndarray, ticks: np.ndarray, max_interval: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs that coincide often, as first * entity count + second, and -log of their p-values."""
    counts, parts = np.bincount(codes).astype(float), []
    for distance in range(1, _MAX_RANK_DISTANCE + 1):
        first, second = codes[:-distance], codes[distance:]
        keys = np.minimum(first, second) * len(counts) + np.maximum(first, second)
        parts.append(keys[(ticks[distance:] - ticks[:-distance] <= max_interval) & (first != second)])
    keys, observed = np.unique(np.concatenate(parts), return_counts=True)
    shares = (
        2 * counts[keys // len(counts)] * counts[keys % len(counts)] / (len(codes) ** 2 - counts @ counts)
    )
    expected = shares * observed.sum()
    evidence = observed * np.log(observed / expected) - observed + expected  # Chernoff's bound.
    is_frequent = observed > _MIN_LIFT * expected
    return keys[is_frequent], evidence[is_frequent]


def _limit_degrees(pairs: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    order = np.lexsort((-np.repeat(evidence, 2), pairs.ravel()))
    ranks = np.empty(pairs.size, np.int64)
    ranks[order] = np.arange(pairs.size) - find_run_starts(pairs.ravel()[order])
    return np.asarray(pairs[(ranks.reshape(-1, 2) < _MAX_RELATED_ENTITIES).all(axis=1)])


def _count_cells(reader: EventReader, chunks: Iterator[Chunk]) -> np.ndarray:
    counts = np.zeros(CELL_COUNT, np.int64)
    for chunk in chunks:
        counts += np.bincount(reader.read_ticks(chunk.batch) // reader.cell_ticks, minlength=CELL_COUNT)
    return counts


def _collect_events(
    reader: EventReader, is_sampled: np.ndarray, stop_tick: int, chunks: Iterator[Chunk]
) -> list[np.ndarray]:
    parts = []
    for chunk in chunks:
        ticks = reader.read_ticks(chunk.batch)
        mask = is_sampled[ticks // reader.cell_ticks] & (ticks < stop_tick)
        parts.append(np.array([reader.time_reader.read_entities(chunk.batch)[mask], ticks[mask]]))
    return parts
