"""Select the terms of one type's intensity by description length: forward steps, then backward steps.

A term pays for its window and its coefficient. The first term of another type also pays for the arc. The
background terms (rates, and windows that pool all types) compete on the same scale, so an arc remains only if
neither the entity's base rates nor a burst of all types explains the events as well.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnspark.temporal.events.design import Design, Window
from bnspark.temporal.events.fitting import (
    IntensityFit,
    estimate_design_effect,
    fit_added_column,
    fit_intensity,
)

_MAX_STEPS = 300
# A term's gain grows when the other coefficients are refitted, so this fraction of its cost earns a refit.
_SCREENING_FRACTION = 0.5
_MIN_COUNT = 1e-6


@dataclass(frozen=True, eq=False)
class SelectionRules:
    """The costs in nats, and the constraints. Matrices over types are [source, target]."""

    window_costs: np.ndarray  # [first bin, last bin], infinite below the diagonal
    arc_cost: float
    min_strength: float
    allowed_arcs: np.ndarray
    required_arcs: np.ndarray
    simultaneous_arcs: np.ndarray  # The acyclic set of arcs that may have the delay 0.
    min_burst_bins: np.ndarray  # For each target, the first bin at which a pooled window may end.
    max_parents: int
    deadline: float


class Family(NamedTuple):
    """A fitted intensity. Index 0 of `columns` and of the counts is the constant, and `windows` follow."""

    windows: tuple[Window, ...]
    columns: np.ndarray
    fit: IntensityFit


class _Proposal(NamedTuple):
    priority: float
    window: Window
    count_estimate: float


class FamilySearch:
    def __init__(self, design: Design, rules: SelectionRules) -> None:
        self.design, self._rules = design, rules
        self._required = set(np.flatnonzero(rules.required_arcs[:, design.target]).tolist())

    def select_family(self, initial_windows: Sequence[Window] = ()) -> Family:
        """Return the family with the shortest description that the search finds from `initial_windows`."""
        design = self.design
        base_rate = Window(design.target, design.rate_feature, design.rate_feature)
        family = self.fit_windows(initial_windows or [base_rate] * (design.get_exposure(base_rate) > 0))
        for source in sorted(self._required - self.list_parents(family)):
            proposal = self._propose_window(family, source, is_forced=True)
            family = self._add_window(family, proposal) if proposal else family
        family = self._add_windows(family)
        pruned = self.remove_windows(family)
        return family if pruned is family else self.remove_windows(self._add_windows(pruned))

    def fit_windows(self, windows: Sequence[Window]) -> Family:
        design = self.design
        constant = np.full(len(design.weights), 1 / design.entity_ticks)
        columns = np.array([constant, *map(self._compute_column, windows)])
        return self._refit_family(tuple(windows), columns, np.ones(len(columns)))

    def list_parents(self, family: Family) -> set[int]:
        sources = map(self.design.get_source, family.windows)
        return {source for source in sources if source is not None and source != self.design.target}

    def compute_strength(self, family: Family, source: int) -> float:
        """Return the increase in description length, in nats, if the arc from `source` is deleted."""
        removed = [window for window in family.windows if self.design.get_source(window) == source]
        return self._compute_saving(family, self.drop_windows(family, removed), removed, scales_cost=False)

    def compute_description_length(self, family: Family) -> float:
        costs = sum(map(self._compute_window_cost, family.windows, family.fit.counts[1:]))
        return costs + len(self.list_parents(family)) * self._rules.arc_cost - family.fit.log_likelihood

    def drop_windows(self, family: Family, removed: Sequence[Window]) -> Family:
        is_retained = np.array([True, *(window not in removed for window in family.windows)])
        windows = tuple(window for window in family.windows if window not in removed)
        return self._refit_family(windows, family.columns[is_retained], family.fit.counts[is_retained])

    def _add_windows(self, family: Family) -> Family:
        """Add terms greedily. A gain seldom grows, so only the best outdated proposal is recomputed."""
        rate_feature, rejected = self.design.rate_feature, set[Window]()
        keys = [(channel, is_rate) for channel in self.design.members for is_rate in (True, False)]
        priorities: dict[tuple[int, bool], float] = {}
        proposals: dict[tuple[int, bool], _Proposal] = {}  # Those that are up to date.
        step_count, swept_step_count = 0, -1
        while step_count < _MAX_STEPS and time.monotonic() < self._rules.deadline:
            if not priorities:
                if swept_step_count == step_count:
                    break
                priorities, swept_step_count = dict.fromkeys(keys, math.inf), step_count
            if not keys:
                break
            channel, is_rate = key = max(priorities, key=priorities.__getitem__)
            del priorities[key]
            if (proposal := proposals.pop(key, None)) is None:
                if is_rate:
                    proposal = self._evaluate_window(family, Window(channel, rate_feature, rate_feature))
                else:
                    proposal = self._propose_window(family, channel)
                if proposal and proposal.priority > 0 and proposal.window not in rejected:
                    proposals[key], priorities[key] = proposal, proposal.priority
                continue
            extended = self._add_window(family, proposal)
            is_added = proposal.window in extended.windows
            if is_added and self._compute_saving(extended, family, [proposal.window]) > 0:
                family, proposals, priorities[key] = extended, {}, proposal.priority
                step_count += 1
            else:
                rejected.add(proposal.window)
        return family

    def remove_windows(self, family: Family) -> Family:
        """Remove the redundant terms, smallest first, and then the redundant arcs."""
        get_source = self.design.get_source
        windows = [family.windows[index] for index in np.argsort(family.fit.counts[1:], kind="stable")]
        sources = [source for source in dict.fromkeys(map(get_source, windows)) if source is not None]
        arcs = [[window for window in windows if get_source(window) == source] for source in sources]
        for group in [[window] for window in windows] + [arc for arc in arcs if len(arc) > 1]:
            if removed := [window for window in group if window in family.windows]:
                reduced = self.drop_windows(family, removed)
                lost_parents = self.list_parents(family) - self.list_parents(reduced)
                if lost_parents & self._required:
                    continue
                if (
                    self._compute_saving(family, reduced, removed)
                    <= len(lost_parents) * self._rules.min_strength
                ):
                    family = reduced
        return family

    def _compute_saving(
        self, larger: Family, smaller: Family, windows: Sequence[Window], scales_cost: bool = True
    ) -> float:
        """Return the nats that `larger`, which has the additional `windows`, saves against `smaller`."""
        gain = larger.fit.log_likelihood - smaller.fit.log_likelihood
        cost = self.compute_description_length(larger) - self.compute_description_length(smaller) + gain
        if scales_cost:
            indices = [1 + larger.windows.index(window) for window in windows]
            shares = larger.fit.counts[indices] @ larger.columns[indices] / larger.fit.intensities
            cost *= estimate_design_effect(shares, self.design.weights)
        return gain - cost

    def _compute_window_cost(self, window: Window, count: float) -> float:
        is_rate = window.first == self.design.rate_feature
        choice_cost = (
            math.log(self.design.type_count)
            if is_rate
            else self._rules.window_costs[window.first, window.last]
        )
        # A pool costs more than an arc, so that it never replaces a single type that dominates the log.
        is_pooled = not is_rate and window.channel >= 2 * self.design.type_count
        return float(choice_cost) + is_pooled * (self._rules.arc_cost + 1) + math.log1p(count) / 2

    def _compute_column(self, window: Window) -> np.ndarray:
        return self.design.compute_column(window) / (self.design.get_exposure(window) or math.inf)

    def _add_window(self, family: Family, proposal: _Proposal) -> Family:
        columns = np.vstack([family.columns, self._compute_column(proposal.window)])
        counts = np.append(family.fit.counts, proposal.count_estimate)
        return self._refit_family((*family.windows, proposal.window), columns, counts)

    def _refit_family(self, windows: tuple[Window, ...], columns: np.ndarray, counts: np.ndarray) -> Family:
        """Fit the counts, and drop the terms that explain nothing, except those of required arcs."""
        fit = fit_intensity(columns, self.design.weights, counts)
        is_retained = fit.counts > _MIN_COUNT
        is_retained[1:] |= np.array(
            [self.design.get_source(window) in self._required for window in windows], bool
        )
        if is_retained.all():
            return Family(windows, columns, fit)
        windows = tuple(window for window, retains in zip(windows, is_retained[1:], strict=True) if retains)
        return Family(windows, columns[is_retained], fit._replace(counts=fit.counts[is_retained]))

    def _get_arc_cost(self, family: Family, source: int | None) -> float:
        """Return the cost of an arc from `source`, which is infinite if the constraints forbid it."""
        parents, rules = self.list_parents(family) | self._required, self._rules
        if source is None or source == self.design.target or source in parents:
            return 0.0
        is_allowed = rules.allowed_arcs[source, self.design.target] and len(parents) < rules.max_parents
        return rules.arc_cost if is_allowed else math.inf

    def _propose_window(self, family: Family, channel: int, is_forced: bool = False) -> _Proposal | None:
        """Return the best window of delays for `channel`, among those that two approximations rank first."""
        design, source = self.design, self.design.get_source(Window(channel, 0, 0))
        costs = self._rules.window_costs + self._get_arc_cost(family, source)
        if source is None:
            costs[:, : self._rules.min_burst_bins[design.target]] = math.inf
        elif design.get_first_bin(source):
            costs[0] = math.inf
        if np.isinf(costs).all():
            return None
        ratios = design.weights / family.fit.intensities
        moments = np.column_stack([design.weights, ratios, ratios / family.fit.intensities])
        sums = np.column_stack([design.sum_by_bin(channel, moments), design.exposures[channel, :-1]])
        # [first, last] sums. A difference of cumulative sums would lose the small bins next to large ones.
        counts, slopes, curvatures, exposures = np.cumsum(
            np.triu(sums.T[:, None, :].repeat(len(sums), 1)), axis=2
        )
        is_candidate = (slopes > exposures) & (exposures > 0) & np.isfinite(costs)
        lifts, costs = slopes[is_candidate] / exposures[is_candidate], costs[is_candidate]
        # The gain is at most counts * unit_gains, by Jensen's inequality, and equal for equal intensities.
        unit_gains = np.log(lifts) - 1 + 1 / lifts
        upper_gains = unit_gains * counts[is_candidate]
        if not (upper_gains > (0 if is_forced else _SCREENING_FRACTION) * costs).any():
            return _Proposal(0.0, Window(channel, 1, 1), 0.0) if is_forced else None
        lower_gains = unit_gains * slopes[is_candidate] ** 2 / curvatures[is_candidate]
        estimates = upper_gains, np.sqrt(upper_gains * lower_gains), lower_gains
        best = sorted({int(np.argmax(gains - costs)) for gains in estimates})
        windows = (Window(channel, *bins) for bins in np.argwhere(is_candidate)[best].tolist())
        return max(self._evaluate_window(family, window) for window in windows)

    def _evaluate_window(self, family: Family, window: Window) -> _Proposal:
        if window in family.windows:
            return _Proposal(-math.inf, window, 0.0)
        ratios = self._compute_column(window) / family.fit.intensities
        rows = np.flatnonzero(ratios)
        ratios, weights = ratios[rows], self.design.weights[rows]
        count, gain = fit_added_column(ratios, weights)
        cost = self._compute_window_cost(window, count) + self._get_arc_cost(
            family, self.design.get_source(window)
        )
        cost *= estimate_design_effect(ratios / (1 + count * ratios), weights)
        return _Proposal(gain - _SCREENING_FRACTION * cost, window, count)
