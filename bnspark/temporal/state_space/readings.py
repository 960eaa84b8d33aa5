"""The blocks of encoded series that EM passes over, their summary, and a sample for the driver."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from bnspark.core.bin_values import get_bin_values
from bnspark.core.execution import Chunk
from bnspark.core.variables import ColumnEncoding
from bnspark.preprocessing.holdout import HoldoutSplitter
from bnspark.preprocessing.row_encoding import encode_evidence
from bnspark.settings import ReadSettings
from bnspark.temporal.series_rows import SeriesRows

_SAMPLE_STEPS, _SAMPLE_CELLS = 1 << 15, 1 << 19
_SEGMENT_STEPS = 512  # The sample takes segments of series, so that it covers the whole of a long one.


class Readings(NamedTuple):
    """Consecutive steps of whole series. A step in a hole has no known cell."""

    bounds: np.ndarray  # [series + 1]: the first step of each series, then the number of steps.
    codes: np.ndarray  # int32 [step, variable]; negative where unknown
    scores: np.ndarray  # [step, measurement]: standardized values; NaN where unknown
    seeds: np.ndarray  # uint64 [step]

    def select_ranges(self, starts: np.ndarray, ends: np.ndarray) -> "Readings":
        """Return a series for each range of steps."""
        bounds = np.append(0, np.cumsum(ends - starts))
        steps = np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], ends - starts)
        return Readings(bounds, self.codes[steps], self.scores[steps], self.seeds[steps])


@dataclass(frozen=True)
class ReadingEncoder:
    """Converts a chunk of `order_series` to `Readings`, without the rows that `splitter` holds out."""

    variables: Sequence[ColumnEncoding]
    measurements: Sequence[int]  # The variables that have a normal distribution given the state.
    settings: ReadSettings
    splitter: HoldoutSplitter | None = None

    def get_scale(self, variable: int) -> tuple[float, float]:
        """Return the approximate mean and deviation of a measurement, which standardize it."""
        bins = get_bin_values(self.variables[variable])
        mean = np.average(bins.means, weights=bins.bin_weights)
        variance = np.average(bins.variances + (bins.means - mean) ** 2, weights=bins.bin_weights)
        return float(mean), float(np.sqrt(variance))

    def __call__(self, chunk: Chunk) -> Readings | None:
        batch = chunk.batch
        if self.splitter:
            batch = batch.filter(
                self.splitter.draw_held_out_weights(chunk, np.ones(len(batch), np.int64)) == 0
            )
        if not len(batch):
            return None
        rows, is_static = (
            encode_evidence(self.variables, (), batch, self.settings),
            np.zeros(len(self.variables), bool),
        )
        timeline = SeriesRows.from_encoded(self.variables, is_static, rows, batch).build_layout().timeline
        scores = np.empty((len(timeline), len(self.measurements)))
        for line, variable in zip(scores.T, self.measurements, strict=True):
            mean, deviation = self.get_scale(variable)
            line[:] = (timeline.values[variable] - mean) / deviation
        bounds = np.append(np.flatnonzero(timeline.ages == 0), len(timeline))
        return Readings(bounds, np.ascontiguousarray(timeline.codes.T), scores, timeline.seeds)


@dataclass(frozen=True)
class ReadingSummary:
    """It merges in any order, and does not depend on the partitioning."""

    step_count: int
    series_count: int
    state_counts: tuple[np.ndarray, ...]  # By variable.
    is_varying: np.ndarray  # [variable]: it changes within some series.
    sample: Readings  # The segments of series that have the smallest seeds.

    @classmethod
    def from_readings(cls, readings: Readings, cardinalities: Sequence[int]) -> Self:
        starts, lengths, codes = readings.bounds[:-1], np.diff(readings.bounds), readings.codes
        lowest = np.minimum.reduceat(np.where(codes < 0, max(cardinalities), codes), starts)
        is_varying = (np.maximum.reduceat(codes, starts) > lowest).any(axis=0)
        counts = (
            np.bincount(line[line >= 0], minlength=size)
            for line, size in zip(codes.T, cardinalities, strict=True)
        )
        is_segment_start = (np.arange(len(codes)) - np.repeat(starts, lengths)) % _SEGMENT_STEPS == 0
        segments = readings._replace(bounds=np.append(np.flatnonzero(is_segment_start), len(codes)))
        return cls(len(codes), len(starts), tuple(counts), is_varying, _select_segments(segments))

    def merge(self, other: Self) -> Self:
        first, second = self.sample, other.sample
        bounds = np.append(first.bounds[:-1], second.bounds + first.bounds[-1])
        return replace(
            self,
            step_count=self.step_count + other.step_count,
            series_count=self.series_count + other.series_count,
            state_counts=tuple(map(np.add, self.state_counts, other.state_counts)),
            is_varying=self.is_varying | other.is_varying,
            sample=_select_segments(
                Readings(bounds, *map(np.concatenate, zip(first[1:], second[1:], strict=True)))
            ),
        )


def summarize_blocks(
    cardinalities: Sequence[int], blocks: Iterator[Readings | None]
) -> ReadingSummary | None:
    summaries: Iterable[ReadingSummary | None] = (
        ReadingSummary.from_readings(block, cardinalities) for block in blocks if block
    )
    return reduce(merge_summaries, summaries, None)


def merge_summaries(first: ReadingSummary | None, second: ReadingSummary | None) -> ReadingSummary | None:
    return first.merge(second) if first and second else first or second


def _select_segments(segments: Readings) -> Readings:
    """Return the segments with the smallest seeds, up to and including the one that fills the sample."""
    starts, ends = segments.bounds[:-1], segments.bounds[1:]
    order = np.argsort(segments.seeds[starts], kind="stable")
    lengths, limit = (ends - starts)[order], min(_SAMPLE_STEPS, _SAMPLE_CELLS // segments.codes.shape[1])
    selected = order[np.cumsum(lengths) - lengths < limit]
    return segments.select_ranges(starts[selected], ends[selected])
