"""The features and the exposures of one target type, under given weights of the strata."""

from typing import NamedTuple

import numpy as np

from bnspark.temporal.events.statistics import EventStatistics


class Window(NamedTuple):
    """A candidate term: the sum of consecutive features of a channel.

    The two channels after those of `blocks` pool all types: on the own entity, and on the related entities.
    """

    channel: int
    first: int
    last: int  # Inclusive.
    is_background: bool = False  # Set after the search, for a window of one type that shows no trigger.


type Structure = list[tuple[Window, ...]]  # The windows of each target.


class Design:
    def __init__(
        self,
        statistics: EventStatistics,
        target: int,
        stratum_weights: np.ndarray,
        simultaneous_arcs: np.ndarray,
    ) -> None:
        """Only the sources in `simultaneous_arcs` [source, target] count at the delay 0."""
        self._has_simultaneous = simultaneous_arcs[:, target]
        self.target, self.type_count = target, statistics.type_count
        self.rate_feature = len(statistics.edges)
        self._sample = sample = statistics.samples[target]
        self.weights = sample.weights * stratum_weights[sample.strata]
        self.entity_ticks = float(stratum_weights @ statistics.entity_ticks)
        exposures = np.tensordot(stratum_weights, statistics.exposures, 1)
        self._offsets = np.searchsorted(sample.cells, np.arange(exposures.size + 1))
        channels = np.flatnonzero(np.diff(self._offsets[:: self.rate_feature + 1])).tolist()
        pools = np.arange(2 * self.type_count).reshape(2, -1).tolist()
        self.exposures = np.vstack([exposures, *(exposures[pool].sum(axis=0) for pool in pools)])
        # The channels that each channel sums, without those that precede no event.
        self.members = {channel: [channel] for channel in channels}
        for channel, pool in enumerate(pools, 2 * self.type_count):
            if members := sorted(set(pool).intersection(channels)):
                self.members[channel] = members

    def get_source(self, window: Window) -> int | None:
        """Return the type whose events `window` counts, or None if it belongs to the background."""
        is_background = window.channel >= 2 * self.type_count or window.first == self.rate_feature
        return None if is_background or window.is_background else window.channel % self.type_count

    def get_first_bin(self, channel: int) -> int:
        return 0 if self._has_simultaneous[channel % self.type_count] else 1

    def get_exposure(self, window: Window) -> float:
        return float(self.exposures[window.channel, window.first : window.last + 1].sum())

    def get_entries(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and the values of the entries of `window`, whose channel is not a pool."""
        cell = window.channel * (self.rate_feature + 1)
        first = max(window.first, self.get_first_bin(window.channel))
        entries = slice(self._offsets[cell + first], self._offsets[cell + window.last + 1])
        return self._sample.rows[entries], self._sample.values[entries]

    def compute_column(self, window: Window) -> np.ndarray:
        """Return the value of `window` at each sampled event."""
        column = np.zeros(len(self.weights))
        for channel in self.members.get(window.channel, ()):
            rows, values = self.get_entries(window._replace(channel=channel))
            column += np.bincount(rows, values if window.first == self.rate_feature else None, len(column))
        return column

    def sum_by_bin(self, channel: int, row_values: np.ndarray) -> np.ndarray:
        """Return the sum of `row_values` [event, column] over the entries of each bin, as [bin, column]."""
        sums = np.zeros((self.rate_feature, row_values.shape[1]))
        for member in self.members.get(channel, ()):
            cell, first = member * (self.rate_feature + 1), self.get_first_bin(member)
            offsets = self._offsets[cell + first : cell + self.rate_feature + 1]
            bins = np.flatnonzero(np.diff(offsets))
            gathered = row_values.take(self._sample.rows[offsets[0] : offsets[-1]], axis=0)
            sums[first + bins] += np.add.reduceat(gathered, offsets[bins] - offsets[0])
        return sums
