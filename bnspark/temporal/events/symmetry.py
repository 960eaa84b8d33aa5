"""Tell triggers from shared changes of rate, by the direction of time.

A hidden cause, such as a burst or a slow drift, puts a before b as often as b before a. A trigger does not.
Two types that trigger each other can also be symmetric, so symmetry alone is not enough: a symmetric window
joins the background only if it is much slower than the directed ones, or as slow as a burst of all types.
"""

from dataclasses import dataclass

import numpy as np

from bnspark.temporal.events.design import Structure, Window
from bnspark.temporal.events.statistics import EventStatistics

MIN_ASYMMETRY = 3.0  # In standard deviations.

# A window is slow if it ends this many bins after the median directed window: a factor of 256. Repetitions of
# one type can show no direction, and are slow from a factor of 16.
_SLOW_BINS, _SLOW_REPEAT_BINS = 16, 8
# The ratio of the two directions that a pooled or a slow window needs. Drifts and cascades give smaller ones.
_MIN_STRONG_RATIO = 5.0
_BURST_BINS = 4  # Between the ends of a window and of a pooled window: a factor of 4.


@dataclass(frozen=True, eq=False)
class SymmetryTest:
    statistics: EventStatistics
    stratum_weights: np.ndarray

    def _count_pairs(self, target: int, channel: int, window: Window) -> np.ndarray:
        """Return the pairs at the positive delays of `window`, and the variance of that count."""
        sample, cell = self.statistics.samples[target], channel * (len(self.statistics.edges) + 1)
        bounds = np.array([cell + max(window.first, 1), cell + window.last + 1], sample.cells.dtype)
        counts = np.bincount(
            sample.rows[slice(*np.searchsorted(sample.cells, bounds))], minlength=len(sample.weights)
        )
        counts = counts * sample.weights * self.stratum_weights[sample.strata]
        return np.array([counts.sum(), counts @ counts])

    def _count_both_directions(self, target: int, window: Window) -> np.ndarray:
        """Return `_count_pairs` for `window`, and for its mirror image, in which the types change roles."""
        source = window.channel % self.statistics.type_count
        mirrored_channel = window.channel - source + target
        return np.array(
            [
                self._count_pairs(target, window.channel, window),
                self._count_pairs(source, mirrored_channel, window),
            ]
        )

    def is_directed(self, target: int, window: Window, min_ratio: float = 1.0) -> bool:
        """Return whether `window` has significantly more pairs than its mirror image, by `min_ratio`."""
        return _is_directed(self._count_both_directions(target, window), min_ratio)

    def remove_directed_pools(self, structure: Structure) -> tuple[Structure, np.ndarray]:
        """Remove the pooled windows that stand for many arcs into one type, and not for a burst.

        Also return, for each target, the first bin at which a pooled window may still end.
        """
        type_count, bin_count = self.statistics.type_count, len(self.statistics.edges)
        min_bins, retained = np.zeros(type_count, np.int64), []
        for target, windows in enumerate(structure):
            pools = [
                window for window in windows if window.channel >= 2 * type_count and window.first < bin_count
            ]
            for pool in pools:
                first_channel = (pool.channel - 2 * type_count) * type_count
                members = (
                    pool._replace(channel=first_channel + source)
                    for source in range(type_count)
                    if source != target
                )
                counts = sum(
                    (self._count_both_directions(target, member) for member in members), np.zeros((2, 2))
                )
                if _is_directed(counts, _MIN_STRONG_RATIO):
                    min_bins[target] = max(min_bins[target], pool.last + _BURST_BINS + 1)
            retained.append(
                tuple(window for window in windows if window not in pools or window.last >= min_bins[target])
            )
        return retained, min_bins

    def mark_background(
        self, structure: Structure, required_arcs: np.ndarray, has_max_delay: bool
    ) -> Structure:
        """Return `structure` with the symmetric windows that are slow or part of a burst as background.

        With `has_max_delay`, the user has set the time scale, and no window is slow.
        """
        type_count, bin_count = self.statistics.type_count, len(self.statistics.edges)
        is_directed = {
            (target, window): self.is_directed(target, window)
            for target, windows in enumerate(structure)
            for window in windows
            if window.channel < 2 * type_count and window.first < bin_count
        }
        ends = [window.last for (_, window), has_direction in is_directed.items() if has_direction]
        median_end = np.median(ends) if ends and not has_max_delay else bin_count

        def is_background(target: int, window: Window) -> bool:
            if (target, window) not in is_directed or required_arcs[window.channel % type_count, target]:
                return False
            if window.last > median_end + (
                _SLOW_REPEAT_BINS if window.channel % type_count == target else _SLOW_BINS
            ):
                return not self.is_directed(target, window, _MIN_STRONG_RATIO)
            return not is_directed[target, window] and any(
                other.channel == 2 * type_count + window.channel // type_count
                and other.first < bin_count
                and abs(other.last - window.last) <= _BURST_BINS
                for other in structure[target]
            )

        return [
            tuple(window._replace(is_background=bool(is_background(target, window))) for window in windows)
            for target, windows in enumerate(structure)
        ]


def _is_directed(counts: np.ndarray, min_ratio: float) -> bool:
    (forward, forward_variance), (backward, backward_variance) = counts.tolist()
    deviation = np.sqrt(forward_variance + backward_variance)
    return bool(forward - backward > MIN_ASYMMETRY * deviation and forward > min_ratio * backward)
