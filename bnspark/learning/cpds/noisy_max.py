"""Maximum likelihood for a noisy-MAX CPD, including its order of severity and each parent's off state.

The likelihood is a product of noisy-ORs, one for each state but the child's off state: among the rows that
are at most that severe, those with the state are positive. Orders of severity are searched on a sample, and
the best are then fitted to all rows.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from bnspark.core.cpds.noisy_max import NoisyMaxCPD
from bnspark.errors import SettingsError
from bnspark.learning.cpds.fitted_family import FittedFamily
from bnspark.learning.cpds.noisy_or import (
    PRIOR_ROWS,
    NoisyOrFit,
    NoisyOrProblem,
    compute_prior_loss,
    fit_noisy_ors,
)
from bnspark.statistics.block_statistics import BlockStatistics
from bnspark.statistics.hazard_sums import FamilyFeatures
from bnspark.statistics.requests import RequestBatch, RowSelection, count_tables
from bnspark.statistics.row_sample import collect_sample

type Order = tuple[int, ...]  # The child's states, from off to the most severe.
type Level = tuple[int, frozenset[int]]  # A state, and the less severe ones.

MAX_PARENT_STATES = 2_000  # In total. Newton's method takes their cube in time.
_SAMPLE_ROWS = 50_000
_MAX_SWAPPED_STATES = 8  # With more states, only the initial orders are compared.
_MAX_FINAL_ORDERS = 3
_SAMPLE_MARGIN = 20.0  # Nats. An order that is further behind on the sample is not fitted to all rows.
_TIE_MARGIN = 2.0  # Nats.


def fit_noisy_max(statistics: BlockStatistics, child: int, parents: Sequence[int]) -> FittedFamily:
    """Return the leaky noisy-MAX of `child` given all of `parents`. With two states it is a noisy-OR.

    No cell of the family may be missing. Raises SettingsError if the parents have too many states.
    """
    parents = tuple(sorted(parents))
    if (state_count := sum(statistics.cardinalities[parent] for parent in parents)) > MAX_PARENT_STATES:
        raise SettingsError(
            f"The parents of a `noisy_or` or `noisy_max` variable have {state_count:,} states in total "
            f"(limit: {MAX_PARENT_STATES:,}). Lower `max_parents` or `max_bins`."
        )
    fitter = sample_fitter = _LevelFitter(collect_sample(statistics, _SAMPLE_ROWS), child, parents)
    if statistics.row_count > _SAMPLE_ROWS:
        fitter = _LevelFitter(statistics, child, parents, sample_fitter.fits)
    losses = _search_orders(sample_fitter, _list_initial_orders(fitter.counts))
    min_loss = min(losses.values())
    finalists = [
        order
        for order in _rank_orders(losses, fitter.counts[0])
        if losses[order] <= min_loss + _SAMPLE_MARGIN
    ]
    order = _rank_orders(fitter.compute_losses(finalists[:_MAX_FINAL_ORDERS]), fitter.counts[0])[0]
    fits = fitter.fit_with_off_states(order)
    cpd = _build_cpd(fits, order, fitter.features.offsets)
    totals = fitter.counts[0][fitter.counts[0] > 0]
    loss = sum(fit.loss - compute_prior_loss(fit.hazards) for fit in fits)
    penalty = (cpd.parameter_count - len(order) + 1) * math.log(max(totals.sum(), 1)) / 2
    return FittedFamily(
        parents, cpd, (float(totals @ np.log(totals.sum() / totals)) - loss - penalty) / math.log(2)
    )


class _LevelFitter:
    """Fits and caches the noisy-OR of each level on one set of rows. Every state of a parent has a hazard."""

    def __init__(
        self,
        statistics: BlockStatistics,
        child: int,
        parents: tuple[int, ...],
        initial_fits: Mapping[Level, NoisyOrFit] | None = None,
    ) -> None:
        self.statistics, self.initial_fits = statistics, initial_fits
        self.fits: dict[Level, NoisyOrFit] = {}
        families = [(child,), *((parent, child) for parent in parents)]
        selection = RowSelection(statistics.intervened & {child})
        tables = count_tables(
            statistics, RequestBatch.from_variable_lists(families, selection), "noisy-MAX pairs"
        )
        self.counts = np.vstack(tables)  # [feature, the child's state]
        offsets = np.cumsum([1, *map(len, tables[1:])])
        modes = np.array([table.sum(axis=1).argmax() for table in tables[1:]], np.int64)
        self.features = FamilyFeatures(child, parents, offsets, modes)

    def compute_losses(self, orders: Sequence[Order]) -> dict[Order, float]:
        """Return the negative log-likelihood of the best noisy-MAX with each of `orders`."""
        levels = dict.fromkeys(
            level for order in orders for level in _list_levels(order) if level not in self.fits
        )
        is_free = np.ones(len(self.counts), bool)
        problems = [
            self._create_problem(level, self._get_initial_hazards(level), is_free) for level in levels
        ]
        self.fits.update(zip(levels, fit_noisy_ors(self.statistics, self.features, problems), strict=True))
        return {order: sum(self.fits[level].loss for level in _list_levels(order)) for order in orders}

    def fit_with_off_states(self, order: Order) -> list[NoisyOrFit]:
        """Return the fit of each level, in which each parent's weakest state has no hazard."""
        levels, offsets = _list_levels(order), self.features.offsets
        fits = [self.fits[level] for level in levels]
        totals = sum((fit.hazards for fit in fits), np.zeros(len(self.counts)))
        ranks = np.argsort(
            np.lexsort((-self.counts.sum(axis=1), totals))
        )  # A tie goes to the frequent state.
        off_states = np.array([ranks[start:end].argmin() for start, end in pairwise(offsets)], np.int64)
        off_features = offsets[:-1] + off_states
        is_free = ~np.isin(np.arange(len(totals)), off_features)
        problems = {}
        for index, (hazards, _) in enumerate(fits):
            if (shifts := hazards[off_features]).any():
                shifted = hazards - np.append(-shifts.sum(), shifts.repeat(np.diff(offsets)))
                problems[index] = self._create_problem(levels[index], shifted.clip(0), is_free)
        features = self.features._replace(reference_states=off_states)
        refits = dict(
            zip(problems, fit_noisy_ors(self.statistics, features, list(problems.values())), strict=True)
        )
        return [refits.get(index, fit) for index, fit in enumerate(fits)]

    def _create_problem(self, level: Level, hazards: np.ndarray, is_free: np.ndarray) -> NoisyOrProblem:
        return NoisyOrProblem(level[0], self.counts[:, sorted(level[1])].sum(axis=1), hazards, is_free)

    def _get_initial_hazards(self, level: Level) -> np.ndarray:
        if self.initial_fits:
            return self.initial_fits[level].hazards
        state, milder_states = level
        odds = (self.counts[0, state] + PRIOR_ROWS) / (
            self.counts[0, sorted(milder_states)].sum() + PRIOR_ROWS
        )
        return np.append(math.log1p(odds), np.zeros(len(self.counts) - 1))


def _list_levels(order: Order) -> list[Level]:
    return [(order[rank], frozenset(order[:rank])) for rank in range(1, len(order))]


def _list_initial_orders(counts: np.ndarray) -> list[Order]:
    """Return the order by frequency, and both directions of the given one and a correspondence analysis."""
    totals = counts[0] + PRIOR_ROWS
    expected = np.outer(counts.sum(axis=1) + PRIOR_ROWS, totals / totals.sum())
    axis = np.linalg.svd((counts - expected) / np.sqrt(expected), full_matrices=False)[2][0]
    orders = [tuple(range(len(totals))), tuple(np.argsort(axis / np.sqrt(totals), kind="stable").tolist())]
    by_frequency = tuple(np.argsort(-totals, kind="stable").tolist())
    return sorted({by_frequency, *orders, *(order[::-1] for order in orders)})


def _search_orders(fitter: _LevelFitter, initial_orders: Sequence[Order]) -> dict[Order, float]:
    """Return the loss of each order that was tried. Adjacent states are swapped while the loss falls."""
    losses: dict[Order, float] = {}
    candidates = initial_orders
    while candidates:
        losses |= fitter.compute_losses(candidates)
        best = min(losses, key=losses.__getitem__)
        swaps = (
            (*best[:rank], best[rank + 1], best[rank], *best[rank + 2 :]) for rank in range(len(best) - 1)
        )
        candidates = [order for order in swaps if order not in losses and len(best) <= _MAX_SWAPPED_STATES]
    return losses


def _rank_orders(losses: Mapping[Order, float], state_counts: np.ndarray) -> list[Order]:
    """Return the best order first. In a tie, which is common with one parent, a frequent off state wins."""
    tie_loss = min(losses.values()) + _TIE_MARGIN
    return sorted(
        losses, key=lambda order: (max(losses[order], tie_loss), -state_counts[order[0]], losses[order])
    )


def _build_cpd(fits: Sequence[NoisyOrFit], order: Order, offsets: np.ndarray) -> NoisyMaxCPD:
    """A feature produces at most a given severity unless the hazard of a more severe level takes effect."""
    hazards = np.column_stack([*(fit.hazards for fit in fits), np.zeros(offsets[-1])])
    cumulative = np.exp(-np.cumsum(hazards[:, ::-1], axis=1)[:, ::-1])
    probabilities = np.diff(cumulative, prepend=0.0)[:, np.argsort(order)]
    return NoisyMaxCPD.from_effects(probabilities[0], np.split(probabilities, offsets)[1:-1], order)
