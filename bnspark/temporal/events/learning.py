"""Learn the model of an event log. `learn_events` shows the steps in order."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bnspark import logging
from bnspark.core.events import EventFormat, EventModel, IntensityTerm, TriggerArc
from bnspark.core.execution import CachedDataset
from bnspark.core.graph.records import LearnedStructure, TraceStage
from bnspark.core.shuffle import RowGroup
from bnspark.errors import DataError, SettingsError, format_unknown_name
from bnspark.learning.structure.constraints.prior_knowledge import (
    ConstraintConfig,
    StructureConstraints,
    get_constrained_columns,
)
from bnspark.settings import LearnSettings
from bnspark.temporal.events.blocks import EventBlock, create_block
from bnspark.temporal.events.design import Design
from bnspark.temporal.events.exposure import create_delay_edges
from bnspark.temporal.events.graph_search import GraphSearch
from bnspark.temporal.events.layout import BlockLayout, plan_layout
from bnspark.temporal.events.reading import EventLog
from bnspark.temporal.events.relations import infer_related_entities
from bnspark.temporal.events.statistics import EventStatistics, StatisticsCollector
from bnspark.temporal.events.summaries import compute_attributed_fraction, describe_arc, list_terms
from bnspark.temporal.events.validation import Split, create_split, run_bootstrap, score_held_out

_MAX_DELAY_FRACTION = 0.1  # Of the log's duration. A longer window cannot be told from a base rate.
_MIN_MAX_DELAY = 16  # In ticks, for a coarse clock.
_RATE_PRIOR_FRACTION = 0.001
_ROUND_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1_800, 3_600, 7_200, 21_600, 43_200, 86_400)


@dataclass(frozen=True)
class LearnedEvents:
    model: EventModel
    arcs: tuple[TriggerArc, ...]
    structure: LearnedStructure  # Without `parents`.
    holdout: dict[str, Any] | None
    notes: list[str]


@dataclass(frozen=True)
class _FittedFamilies:
    terms: list[IntensityTerm]
    arcs: list[TriggerArc]
    root_fractions: list[float]
    repeat_fractions: list[float]
    description_length: float  # In bits.
    held_out_scores: np.ndarray


def learn_events(log: EventLog, config: ConstraintConfig, settings: LearnSettings) -> LearnedEvents:
    """Relate the entities, collect the statistics, search for the graph, and validate it."""
    names, start_time = log.reader.type_names, time.perf_counter()
    for name in sorted(get_constrained_columns(config) - set(names)):
        raise SettingsError(format_unknown_name("event type", name, names))
    constraints = StructureConstraints.from_config(config, names)
    logging.log_step("relating the entities")
    relations = infer_related_entities(log, create_split(settings, log.reader.tick_count, None).stop_tick)
    logging.log_step("collecting the statistics of the events")
    statistics, split = _collect_statistics(log, relations, settings)
    trace = [TraceStage("event statistics", None, None, 0, 3, time.perf_counter() - start_time)]

    logging.log_step("searching for the triggers")
    start_time, deadline = time.perf_counter(), time.monotonic() + (settings.time_limit or math.inf)
    search = GraphSearch(
        statistics,
        split.is_training * 1.0,
        constraints,
        settings.min_strength,
        settings.max_delay is not None,
        deadline,
    )
    fitted = _fit_families(search, log.reader.resolution)
    arcs = tuple(sorted(fitted.arcs, key=lambda arc: (arc.source, arc.target)))
    seconds = time.perf_counter() - start_time
    trace.append(TraceStage("trigger search", len(arcs), fitted.description_length, 0, 0, seconds))
    structure = LearnedStructure((), (), fitted.description_length)
    if settings.bootstrap:
        logging.log_step("running the bootstrap")
        frequencies = run_bootstrap(search, settings.bootstrap, settings.seed)
        arcs = tuple(map(frequencies.annotate_arc, arcs)) if frequencies.replicate_count else arcs
        structure = replace(
            structure,
            absent_links=frequencies.list_absent_links(arcs),
            bootstrap_replicates=frequencies.replicate_count,
        )
        unit = "entities" if split.strata.shape[1] > 2 else "periods"
        note = f"{frequencies.replicate_count} of {settings.bootstrap} replicates. They resample {unit}."
        trace.append(
            TraceStage("bootstrap", None, None, 0, 0, time.perf_counter() - start_time - seconds, note)
        )
    model = EventModel(
        _create_format(log, arcs, settings),
        names,
        tuple(fitted.terms),
        relations,
        tuple((split.is_training @ statistics.event_counts).tolist()),
        tuple(fitted.root_fractions),
        tuple(fitted.repeat_fractions),
    )
    structure = replace(structure, arcs=arcs, trace=tuple(trace), cut_short=time.monotonic() > deadline)
    holdout = _summarize_holdout(log, statistics, split, fitted.held_out_scores, settings)
    return LearnedEvents(model, arcs, structure, holdout, _list_notes(log, statistics, model))


def _collect_statistics(
    log: EventLog, relations: np.ndarray, settings: LearnSettings
) -> tuple[EventStatistics, Split]:
    tick_count = log.reader.tick_count
    max_delay = max(_MAX_DELAY_FRACTION * tick_count, min(_MIN_MAX_DELAY, tick_count / 2))
    if settings.max_delay is not None:
        max_delay = min(round(settings.max_delay / log.reader.resolution, 6), tick_count)
    layout = plan_layout(log, relations, max(int(max_delay), 1))
    blocks = layout.shuffle_table(log.table).cache_groups(partial(_create_cached_block, layout))
    try:
        split = create_split(
            settings, tick_count, _count_entity_events(blocks) if settings.bootstrap else None
        )
        edges = create_delay_edges(layout.max_delay)
        collector = StatisticsCollector(layout, edges, split.strata, _get_rate_prior_ticks(log))
        statistics = collector.collect_statistics(blocks)
    finally:
        blocks.unpersist()
    if not statistics.event_counts[split.is_training].any():
        raise DataError(f"`holdout={settings.holdout}` leaves no event to learn from.")
    return statistics, split


def _get_rate_prior_ticks(log: EventLog) -> float:
    return max(_RATE_PRIOR_FRACTION * log.reader.tick_count, 1.0)


def _create_cached_block(layout: BlockLayout, group: RowGroup) -> EventBlock:
    return create_block(layout, group)[0]


def _count_entity_events(blocks: CachedDataset[EventBlock]) -> np.ndarray:
    counts = blocks.aggregate_items(_count_block_entities, Counter.__iadd__, "count the entities")
    return np.array(sorted(counts.values()), float)


def _count_block_entities(blocks: Iterator[EventBlock]) -> Counter[int]:
    counts: Counter[int] = Counter()
    for block in blocks:
        owned = block.events.entities[block.events.ticks >= block.start_tick]
        entities, entity_counts = np.unique(owned, return_counts=True)
        counts.update(dict(zip(entities.tolist(), entity_counts.tolist(), strict=True)))
    return counts


def _fit_families(search: GraphSearch, resolution: float) -> _FittedFamilies:
    statistics, (structure, rules) = search.statistics, search.select_structure()
    event_counts, (_, asymmetries) = (
        search.stratum_weights @ statistics.event_counts,
        search.count_short_delays(),
    )
    windows_by_arc = search.group_windows_by_arc(structure)
    terms: list[IntensityTerm] = []
    arcs, root_fractions, repeat_fractions, nats, scores = [], [], [], 0.0, np.zeros(2)
    for target, windows in enumerate(structure):
        family_search = search.create_family_search(target, rules)
        design, family = family_search.design, family_search.fit_windows(windows)
        terms += list_terms(design, family, statistics.edges)
        for source in family_search.list_parents(family):
            arc = describe_arc(family_search, family, source, event_counts[source], resolution)
            is_oriented = (
                asymmetries[source, target] > 0
                if arc.delay == 0
                else (target, source) not in windows_by_arc
                or any(
                    search.symmetry_test.is_directed(target, window)
                    for window in windows_by_arc[source, target]
                )
            )
            arcs.append(replace(arc, compelled=bool(is_oriented or not rules.allowed_arcs[target, source])))
        root_fractions.append(compute_attributed_fraction(design, family, None))
        repeat_fractions.append(compute_attributed_fraction(design, family, target))
        nats += family_search.compute_description_length(family)
        if not search.stratum_weights.all():
            scores += score_held_out(
                family_search,
                family,
                Design(statistics, target, 1 - search.stratum_weights, rules.simultaneous_arcs),
            )
    return _FittedFamilies(terms, arcs, root_fractions, repeat_fractions, nats / math.log(2), scores)


def _create_format(log: EventLog, arcs: tuple[TriggerArc, ...], settings: LearnSettings) -> EventFormat:
    reader, times = log.reader, log.reader.time_reader
    return EventFormat(
        reader.event_column,
        times.time_column,
        times.entity_column,
        times.has_timestamps,
        times.date_order,
        reader.resolution,
        _get_rate_prior_ticks(log),
        settings.time_step or _choose_step(log, arcs),
    )


def _choose_step(log: EventLog, arcs: tuple[TriggerArc, ...]) -> float:
    """Return a round duration that covers the median delay of the median arc."""
    reader, delays = log.reader, [arc.delay for arc in arcs if arc.delay]
    duration = float(np.median(delays)) if delays else _get_rate_prior_ticks(log) * reader.resolution
    duration = max(duration, reader.resolution)
    if reader.time_reader.has_timestamps and duration >= 1:
        day = _ROUND_SECONDS[-1]
        return float(
            next((step for step in _ROUND_SECONDS if step >= duration), math.ceil(duration / day) * day)
        )
    power = 10.0 ** math.floor(math.log10(duration))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= duration)


def _summarize_holdout(
    log: EventLog, statistics: EventStatistics, split: Split, scores: np.ndarray, settings: LearnSettings
) -> dict[str, Any] | None:
    if not (event_count := int(statistics.event_counts[~split.is_training].sum())):
        return None
    # Densities in the unit of the time column do not depend on the clock's resolution.
    log_likelihood, baseline = (scores / event_count - math.log(log.reader.resolution)).tolist()
    start_time = log.reader.start_time + split.stop_tick * log.reader.resolution
    return {
        "rows": event_count,
        "group_column": settings.holdout_by,
        "start_time": None if settings.holdout_by else start_time,
        "log_likelihood": log_likelihood,
        "baseline_log_likelihood": baseline,
    }


def _list_notes(log: EventLog, statistics: EventStatistics, model: EventModel) -> list[str]:
    notes, event_count = [], int(statistics.event_counts.sum())
    if event_count < log.row_count:
        notes.append(
            f"{log.row_count - event_count:,} rows repeat the type, the time and the entity of another row, "
            "and count as the same event."
        )
    if any(term.is_related and term.is_trigger for term in model.terms):
        notes.append(
            f"Triggers also cross between {len(model.related_entities):,} pairs of related entities."
        )
    if (sample_count := sum(len(sample.weights) for sample in statistics.samples)) < event_count:
        notes.append(
            f"Frequent types were thinned: the search used {sample_count:,} of {event_count:,} events."
        )
    if log.reader.time_reader.entity_column is None:
        notes.append("With no `entity_column`, all events belong to one entity.")
    return notes
