"""The most probable trigger of each event in a block, and the root of its chain of triggers.

An intensity is a sum over the background and the earlier events, so the posterior probability that one of
them caused an event is its share of that sum.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnspark.core.events import ANY_TYPE, EventModel, IntensityTerm, TermKind
from bnspark.temporal.events.arrays import mark_run_starts
from bnspark.temporal.events.blocks import History, Predecessors

NO_TRIGGER = -1


class Triggers(NamedTuple):
    """Indexed by the events of a block. A context event and an event of an unknown type are roots."""

    triggers: np.ndarray  # NO_TRIGGER if the background is at least as probable as all triggers together.
    roots: np.ndarray
    trigger_probabilities: np.ndarray
    root_probabilities: np.ndarray  # The share of the background.


def get_max_delay(model: EventModel) -> int:
    return max(term.max_delay for term in model.terms)


def select_channel_terms(model: EventModel, channel: int) -> list[IntensityTerm]:
    """Return the terms that depend on the events of `channel`."""
    is_related, source = divmod(channel, len(model.type_names))
    return [
        term
        for term in model.terms
        if term.kind is not TermKind.CONSTANT
        and term.is_related == is_related
        and term.source in (source, ANY_TYPE)
    ]


def get_constants(model: EventModel) -> np.ndarray:
    """Return the constant term of each type."""
    constants = {term.target: term.coefficient for term in model.terms if term.kind is TermKind.CONSTANT}
    return np.array([constants[target] for target in range(len(model.type_names))])


def find_triggers(model: EventModel, history: History) -> Triggers:
    _, types, ticks = history.block.events
    scored = np.flatnonzero((ticks >= history.block.start_tick) & (types >= 0))
    background, triggered, best = get_constants(model)[types], np.zeros(len(types)), np.zeros(len(types))
    triggers = np.full(len(types), NO_TRIGGER)
    for channel in history.list_channels():
        if not (terms := select_channel_terms(model, channel)):
            continue
        queried = scored[np.isin(types[scored], [term.target for term in terms])]
        pairs = history.find_predecessors(channel, queried)
        added_background, effects = _evaluate_terms(terms, types[queried], pairs, len(model.type_names))
        background[queried] += added_background
        triggered[queried] += np.bincount(pairs.queries, effects, len(queried))
        # Each event's largest effect, and of equal effects the latest.
        order = np.flatnonzero(effects)
        order = order[np.lexsort((pairs.delays[order], -effects[order], pairs.queries[order]))]
        order = order[mark_run_starts(pairs.queries[order])]
        order = order[effects[order] > best[queried[pairs.queries[order]]]]
        improved = queried[pairs.queries[order]]
        best[improved], triggers[improved] = effects[order], pairs.sources[order]
    triggers[triggered <= background] = NO_TRIGGER
    roots = np.where(triggers == NO_TRIGGER, np.arange(len(types)), triggers)
    for _ in range(len(roots).bit_length()):  # Each round doubles the distance along the chains.
        roots, previous = roots[roots], roots
        if np.array_equal(roots, previous):
            break
    return Triggers(triggers, roots, best / (background + triggered), background / (background + triggered))


def _evaluate_terms(
    terms: Sequence[IntensityTerm], types: np.ndarray, pairs: Predecessors, type_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the background intensity of each event of `types`, and the triggering effect of each pair."""
    edges = np.unique([[term.min_delay, term.max_delay + 1] for term in terms])
    kernels, rate_coefficients = np.zeros((2, type_count, len(edges) + 1)), np.zeros(type_count)
    for term in terms:
        if term.kind is TermKind.RATE:
            rate_coefficients[term.target] += term.coefficient
        else:
            start, stop = np.searchsorted(edges, [term.min_delay, term.max_delay + 1], "right")
            kernels[int(term.is_trigger), term.target, start:stop] += term.coefficient
    background, effects = kernels[:, types[pairs.queries], np.searchsorted(edges, pairs.delays, "right")]
    return rate_coefficients[types] * pairs.rates + np.bincount(
        pairs.queries, background, len(types)
    ), effects
