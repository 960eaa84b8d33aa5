"""The hold-out and the bootstrap. Both reweight the strata of one set of statistics, so they take no pass."""

import time
from dataclasses import dataclass, replace

import numpy as np

from bnspark import logging
from bnspark.core.events import TriggerArc
from bnspark.core.graph.records import AbsentLink
from bnspark.errors import SettingsError
from bnspark.settings import LearnSettings
from bnspark.temporal.events.design import Design
from bnspark.temporal.events.exposure import Strata
from bnspark.temporal.events.graph_search import GraphSearch
from bnspark.temporal.events.selection import Family, FamilySearch
from bnspark.temporal.events.summaries import compute_coefficients

_BOOTSTRAP_STRATA = 32
_MIN_BOOTSTRAP_ENTITIES = 64  # Effective entities: (sum of counts)² / sum of squared counts.


@dataclass(frozen=True, eq=False)
class Split:
    strata: Strata
    is_training: np.ndarray  # For each stratum.
    stop_tick: int  # The end of the training period.


def create_split(settings: LearnSettings, tick_count: int, entity_event_counts: np.ndarray | None) -> Split:
    """Hold out the latest period or whole entities. Resample entities if there are many, else periods."""
    if settings.holdout_by not in (None, settings.entity_column):
        raise SettingsError("For an event log, `holdout_by` can name only the `entity_column`.")
    fraction = 1 - (settings.holdout or 0)
    stop_tick = tick_count if settings.holdout_by else max(int(fraction * tick_count), 1)
    stop_bucket = fraction if settings.holdout_by else 1.0
    period_count = bucket_count = 1
    if (counts := entity_event_counts) is not None:
        if counts.sum() ** 2 >= _MIN_BOOTSTRAP_ENTITIES * (counts**2).sum():
            bucket_count = _BOOTSTRAP_STRATA
        else:
            period_count = _BOOTSTRAP_STRATA
    periods = np.unique(np.append(np.linspace(0, stop_tick, period_count + 1).astype(np.int64), tick_count))
    buckets = np.unique(np.append(np.linspace(0, stop_bucket, bucket_count + 1), 1.0))
    is_training = np.outer(periods[:-1] < stop_tick, buckets[:-1] < stop_bucket).ravel()
    return Split(
        Strata(tuple(periods.tolist()), tuple(buckets.tolist()), settings.seed), is_training, stop_tick
    )


def score_held_out(search: FamilySearch, family: Family, held_out: Design) -> np.ndarray:
    """Return the log-likelihoods of the held-out events: under `family`, and under a family without arcs."""
    parents = search.list_parents(family)
    windows = [window for window in family.windows if search.design.get_source(window) in parents]
    log_likelihoods = []
    for scored in family, search.drop_windows(family, windows):
        exposures = [held_out.entity_ticks, *map(held_out.get_exposure, scored.windows)]
        expected_count = compute_coefficients(search.design, scored) @ exposures
        log_likelihoods.append(held_out.weights @ np.log(scored.fit.intensities) - expected_count)
    return np.array(log_likelihoods)


@dataclass(frozen=True, eq=False)
class ArcFrequencies:
    """Fractions of the replicates, as [source, target]. A replicate may have both directions of a link."""

    replicate_count: int
    arcs: np.ndarray
    links: np.ndarray

    def get_frequencies(self, x: int, y: int) -> tuple[float, float, float]:
        return float(self.links[x, y]), float(self.arcs[x, y]), float(self.arcs[y, x])

    def annotate_arc(self, arc: TriggerArc) -> TriggerArc:
        link, direction, reverse = self.get_frequencies(arc.source, arc.target)
        return replace(arc, link_frequency=link, direction_frequency=direction, reverse_frequency=reverse)

    def list_absent_links(self, arcs: tuple[TriggerArc, ...]) -> tuple[AbsentLink, ...]:
        """Return the links that `arcs` lack, most frequent first, each in its more frequent direction."""
        present = {frozenset((arc.source, arc.target)) for arc in arcs}
        links = [
            AbsentLink(x, y, *self.get_frequencies(x, y))
            for x, y in np.argwhere(self.links).tolist()
            if frozenset((x, y)) not in present and (self.arcs[x, y], y) > (self.arcs[y, x], x)
        ]
        return tuple(sorted(links, key=lambda link: -link.link_frequency))


def run_bootstrap(search: GraphSearch, replicate_count: int, seed: int) -> ArcFrequencies:
    """Search again from the beginning on strata that are drawn with replacement, until the deadline."""
    statistics, generator = search.statistics, np.random.default_rng(seed)
    is_drawn = search.stratum_weights * statistics.entity_ticks > 0
    arcs, links = np.zeros((2, statistics.type_count, statistics.type_count))
    finished_count = 0
    with logging.track_progress("bootstrap replicates", replicate_count) as advance:
        while finished_count < replicate_count:
            weights = generator.multinomial(is_drawn.sum(), is_drawn / is_drawn.sum()).astype(float)
            replicate = replace(search, stratum_weights=weights)
            structure, _ = replicate.select_structure()
            if time.monotonic() > search.deadline:
                break
            has_arc = np.zeros(arcs.shape, bool)
            for arc in replicate.group_windows_by_arc(structure):
                has_arc[arc] = True
            arcs, links, finished_count = arcs + has_arc, links + (has_arc | has_arc.T), finished_count + 1
            advance()
    return ArcFrequencies(finished_count, arcs / max(finished_count, 1), links / max(finished_count, 1))
