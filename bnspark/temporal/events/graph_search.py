"""Search for the families of all types, under costs and constraints that the types share."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bnspark.learning.structure.constraints.prior_knowledge import StructureConstraints
from bnspark.temporal.events.design import Design, Structure, Window
from bnspark.temporal.events.selection import FamilySearch, SelectionRules
from bnspark.temporal.events.statistics import EventStatistics
from bnspark.temporal.events.symmetry import MIN_ASYMMETRY, SymmetryTest

_MIN_BURST_BIN = 4  # Events within fewer ticks are as good as simultaneous, and need arcs.
_PEAK_FACTOR = 4  # Above this multiple of the pairs per tick of delay, plus one, the delay 0 is a peak.
_SHORT_DELAY_BINS = (4, 10, 16)  # The delays whose asymmetry orients simultaneous events.


@dataclass(frozen=True, eq=False)
class GraphSearch:
    """The search on the events as `stratum_weights` weight them. `min_strength` is in bits per event."""

    statistics: EventStatistics
    stratum_weights: np.ndarray
    constraints: StructureConstraints
    min_strength: float
    has_max_delay: bool
    deadline: float

    @property
    def symmetry_test(self) -> SymmetryTest:
        return SymmetryTest(self.statistics, self.stratum_weights)

    def create_family_search(self, target: int, rules: SelectionRules) -> FamilySearch:
        return FamilySearch(
            Design(self.statistics, target, self.stratum_weights, rules.simultaneous_arcs), rules
        )

    def select_structure(self) -> tuple[Structure, SelectionRules]:
        """Search with uninformed costs, then continue with the costs that this first graph suggests."""
        rules = self._create_rules()
        structure = self._select_families(rules, [()] * self.statistics.type_count)
        structure, min_bins = self.symmetry_test.remove_directed_pools(structure)
        rules = replace(rules, min_burst_bins=np.maximum(rules.min_burst_bins, min_bins))
        rules = self._update_costs(rules, structure)
        rules = self._orient_required_links(rules, structure)
        structure = self._select_families(rules, structure)
        structure = self.symmetry_test.mark_background(structure, rules.required_arcs, self.has_max_delay)
        for target, windows in enumerate(structure):
            if any(window.is_background for window in windows):  # The rest of an arc must pay for the arc.
                search = self.create_family_search(target, rules)
                structure[target] = search.remove_windows(search.fit_windows(windows)).windows
        return structure, rules

    def _select_families(self, rules: SelectionRules, initial: Structure) -> Structure:
        return [
            self.create_family_search(target, rules).select_family(windows).windows
            for target, windows in enumerate(initial)
        ]

    def _create_rules(self) -> SelectionRules:
        statistics, allowed_arcs = self.statistics, self.constraints.allowed_arcs
        required_arcs = np.zeros_like(allowed_arcs)
        for x, y in self.constraints.required_edges:
            required_arcs[x, y], required_arcs[y, x] = not allowed_arcs[y, x], not allowed_arcs[x, y]
        event_counts = self.stratum_weights @ statistics.event_counts
        return SelectionRules(
            window_costs=_compute_window_costs(len(statistics.edges), []),
            arc_cost=math.log(statistics.type_count),
            min_strength=self.min_strength * math.log(2) * event_counts.sum(),
            allowed_arcs=allowed_arcs,
            required_arcs=required_arcs,
            simultaneous_arcs=self._orient_simultaneous_types(event_counts),
            min_burst_bins=np.full(statistics.type_count, _MIN_BURST_BIN),
            max_parents=self.constraints.max_parents,
            deadline=self.deadline,
        )

    def group_windows_by_arc(self, structure: Structure) -> dict[tuple[int, int], list[Window]]:
        """Return the windows of each arc between two types, in the order of their selection."""
        type_count, bin_count = self.statistics.type_count, len(self.statistics.edges)
        windows_by_arc: dict[tuple[int, int], list[Window]] = {}
        for target, windows in enumerate(structure):
            for window in windows:
                source = window.channel % type_count
                is_specific = window.channel < 2 * type_count and window.first < bin_count
                if is_specific and source != target and not window.is_background:
                    windows_by_arc.setdefault((source, target), []).append(window)
        return windows_by_arc

    def _update_costs(self, rules: SelectionRules, structure: Structure) -> SelectionRules:
        """Make arcs cheaper in a dense graph, and windows cheaper at the time scales of the other arcs."""
        type_count, bin_count = self.statistics.type_count, len(self.statistics.edges)
        windows_by_arc = self.group_windows_by_arc(structure)
        arc_count, pair_count = len(windows_by_arc), type_count * (type_count - 1)
        return replace(
            rules,
            window_costs=_compute_window_costs(
                bin_count, [windows[0] for windows in windows_by_arc.values()]
            ),
            arc_cost=max(math.log((pair_count - arc_count + 1) / (arc_count + 1)), 0.0),
        )

    def _orient_required_links(self, rules: SelectionRules, structure: Structure) -> SelectionRules:
        """Require the stronger direction of each required link for which both are allowed."""

        def compute_strength(arc: tuple[int, int]) -> float:
            if rules.required_arcs[:, arc[1]].sum() >= rules.max_parents:
                return -math.inf
            search = self.create_family_search(arc[1], _require_arc(rules, arc))
            return search.compute_strength(search.select_family(structure[arc[1]]), arc[0])

        for x, y in self.constraints.required_edges:
            if rules.allowed_arcs[x, y] and rules.allowed_arcs[y, x]:
                rules = _require_arc(rules, max((x, y), (y, x), key=compute_strength))
        return rules

    def count_short_delays(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the simultaneous events of each pair of types, and the asymmetry of their short delays.

        The asymmetry is in standard deviations, is positive at [a, b] if b tends to follow a, and is 0 if it
        is not significant. Longer delays count only if the delay 0 is no peak beside them.
        """
        simultaneous = self._count_pairs(0, 0)[0]
        simultaneous, asymmetries = simultaneous + simultaneous.T, np.zeros_like(simultaneous)
        edges = self.statistics.edges
        for index, last_bin in enumerate(np.minimum(_SHORT_DELAY_BINS, len(edges) - 1).tolist()):
            counts, variances = self._count_pairs(1, last_bin)
            scores = (counts - counts.T) / np.sqrt(np.maximum(variances + variances.T, 1))
            is_peak = simultaneous > _PEAK_FACTOR * (np.maximum(counts, counts.T) / edges[last_bin] + 1)
            is_decisive = (abs(scores) > MIN_ASYMMETRY) & ~(is_peak & (index > 0))
            asymmetries = np.where((asymmetries == 0) & is_decisive, scores, asymmetries)
        return simultaneous, asymmetries

    def _count_pairs(self, first_bin: int, last_bin: int) -> np.ndarray:
        """Return the pairs with a delay in these bins, and their variance, as [2, source, target]."""
        type_count = self.statistics.type_count
        sums = np.zeros((2, type_count, type_count))
        for target, sample in enumerate(self.statistics.samples):
            channels, bins = np.divmod(sample.cells, len(self.statistics.edges) + 1)
            entries = np.flatnonzero((bins >= first_bin) & (bins <= last_bin))
            weights = (sample.weights * self.stratum_weights[sample.strata])[sample.rows[entries]]
            sums[:, :, target] = [
                np.bincount(channels[entries] % type_count, weights**power, type_count) for power in (1, 2)
            ]
        return sums

    def _orient_simultaneous_types(self, event_counts: np.ndarray) -> np.ndarray:
        """Return acyclic arcs for the delay 0, so that no two simultaneous events explain each other.

        A pair takes the direction of its short delays. Without evidence, the more frequent type is first.
        """
        simultaneous, asymmetries = self.count_short_delays()
        allowed_arcs = self.constraints.allowed_arcs
        is_forced = allowed_arcs != allowed_arcs.T
        pairs = sorted(
            np.argwhere(np.triu(simultaneous, 1)).tolist(),
            key=lambda pair: (~is_forced[*pair], -abs(asymmetries[*pair]), -simultaneous[*pair]),
        )
        arcs, reaches = np.zeros_like(allowed_arcs), np.eye(len(event_counts), dtype=bool)
        for x, y in pairs:
            source, target = max(
                (x, y),
                (y, x),
                key=lambda arc: (
                    ~reaches[arc[::-1]],
                    allowed_arcs[arc],
                    asymmetries[arc],
                    event_counts[arc[0]],
                ),
            )
            arcs[source, target] = True
            if not reaches[source, target]:
                reaches[reaches[:, source]] |= reaches[target]
        return arcs


def _require_arc(rules: SelectionRules, arc: tuple[int, int]) -> SelectionRules:
    required_arcs = rules.required_arcs.copy()
    required_arcs[arc] = True
    return replace(rules, required_arcs=required_arcs)


def _compute_window_costs(bin_count: int, observed: list[Window]) -> np.ndarray:
    """Return -log of a prior over [first bin, last bin] that is part uninformed and part like `observed`."""
    first, last = np.indices((bin_count, bin_count))
    is_valid = first <= last
    prior = is_valid / is_valid.sum() + is_valid * (first <= 1) / (
        2 * bin_count - 1
    )  # Most effects start at once.
    prior *= (10 + len(observed)) / 2
    for window in observed:
        kernel = is_valid * 0.5 ** (abs(first - window.first) + abs(last - window.last))
        prior += 3 * kernel / kernel.sum()
    with np.errstate(divide="ignore"):
        return np.asarray(-np.log(prior / prior.sum()))
