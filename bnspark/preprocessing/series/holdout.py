"""Hold out the latest period of a table over time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from bnspark.core.execution import Chunk, InputTable
from bnspark.errors import DataError
from bnspark.preprocessing.hashing import mix_hashes
from bnspark.preprocessing.holdout import HoldoutSplitter
from bnspark.preprocessing.series.time_parsing import TimeReader

_SAMPLE_ROWS = 1 << 16

type _TimeSample = tuple[np.ndarray, np.ndarray]  # The smallest hashes of readings, and their times.


@dataclass(frozen=True, kw_only=True)
class PeriodSplitter(HoldoutSplitter):
    """Holds out the rows from `start_time` on."""

    reader: TimeReader
    start_time: float

    @property
    def required_columns(self) -> tuple[str, ...]:
        return (self.reader.time_column,)

    def draw_held_out_weights(self, chunk: Chunk, weights: np.ndarray) -> np.ndarray:
        return np.where(self.reader.read_times(chunk.batch) >= self.start_time, weights, 0)


def create_period_splitter(table: InputTable, reader: TimeReader, fraction: float) -> PeriodSplitter:
    """Return the splitter of the latest period that holds about `fraction` of the rows. This takes a pass."""
    sample_times = partial(_sample_times, reader)
    _, times = table.aggregate_chunks(reader.columns, sample_times, _merge_samples, "find the latest period")
    distinct_times, counts = np.unique(times, return_counts=True)
    if len(distinct_times) < 2:
        raise DataError(f"`holdout` needs at least 2 distinct times in '{reader.time_column}'.")
    later_fractions = 1 - np.cumsum(counts)[:-1] / len(times)
    start_time = float(distinct_times[1 + np.abs(later_fractions - fraction).argmin()])
    return PeriodSplitter(fraction, 0, reader=reader, start_time=start_time)


def _sample_times(reader: TimeReader, chunks: Iterator[Chunk]) -> _TimeSample:
    def read_chunk(chunk: Chunk) -> _TimeSample:
        times = reader.read_times(chunk.batch)
        return mix_hashes(reader.read_entities(chunk.batch).view(np.uint64) + times.view(np.uint64)), times

    return reduce(_merge_samples, map(read_chunk, chunks), (np.empty(0, np.uint64), np.empty(0)))


def _merge_samples(first: _TimeSample, second: _TimeSample) -> _TimeSample:
    hashes, times = map(np.append, first, second)
    rows = np.argpartition(hashes, _SAMPLE_ROWS)[:_SAMPLE_ROWS] if len(hashes) > _SAMPLE_ROWS else slice(None)
    return hashes[rows], times[rows]
