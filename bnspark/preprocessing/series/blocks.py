"""Order the encoded rows of a training table in time. Only codes and numbers pass through the shuffle."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from bnspark.core.variables import ColumnEncoding
from bnspark.preprocessing.hashing import mix_hashes
from bnspark.preprocessing.profiling.chunks import ScannedChunk
from bnspark.preprocessing.recoding import Recoder, decode_values
from bnspark.preprocessing.series.ordering import NO_ROW, OrderedReadings, SeriesPartitioner
from bnspark.preprocessing.series.row_listing import MAX_LISTED_ROWS
from bnspark.statistics.counts.block import UNIT_COUNT

_MIN_PART_ROWS, _BATCH_BYTES = 4_096, 32 << 20
_PROBE_ROWS = 256  # Most variables change within this many rows.
_MIN_BLOCK_LAGS = 8  # The minimum length of a bootstrap block, in multiples of `max_lag`.


@dataclass(frozen=True)
class EncodedRows:
    """Rows of the variables at lag 0."""

    codes: np.ndarray  # [variable, row], of the narrowest unsigned type
    values: Mapping[int, np.ndarray]  # float64 [row] for each binned variable
    weights: np.ndarray | None
    experiment: np.ndarray | None

    def take_rows(self, rows: np.ndarray) -> "EncodedRows":
        return EncodedRows(
            self.codes.take(rows, axis=1),
            {variable: values.take(rows) for variable, values in self.values.items()},
            None if self.weights is None else self.weights.take(rows),
            None if self.experiment is None else self.experiment.take(rows),
        )

    @classmethod
    def from_parts(cls, parts: Sequence["EncodedRows"]) -> "EncodedRows":
        weights = [part.weights for part in parts if part.weights is not None]
        experiments = [part.experiment for part in parts if part.experiment is not None]
        return cls(
            np.concatenate([part.codes for part in parts], axis=1),
            {v: np.concatenate([part.values[v] for part in parts]) for v in parts[0].values},
            np.concatenate(weights) if weights else None,
            np.concatenate(experiments) if experiments else None,
        )


@dataclass(frozen=True)
class SeriesSummary:
    """What ordering reveals about a table. It merges in any order."""

    window_count: int
    window_weight: int
    superseded_count: int  # The readings that are not the last of their step.
    is_varying: np.ndarray  # bool [variable]: it changes within some entity
    entity_sizes: np.ndarray  # The number of windows in each of UNIT_COUNT hash buckets of entities.
    repeated: tuple[tuple[int, float], ...]  # The smallest pairs of entity and time that occur twice.

    def merge(self, other: "SeriesSummary") -> "SeriesSummary":
        return SeriesSummary(
            self.window_count + other.window_count,
            self.window_weight + other.window_weight,
            self.superseded_count + other.superseded_count,
            self.is_varying | other.is_varying,
            self.entity_sizes + other.entity_sizes,
            tuple(sorted({*self.repeated, *other.repeated})[:MAX_LISTED_ROWS]),
        )


@dataclass(frozen=True)
class SeriesBlock:
    """The windows of a partition. A window is `max_lag + 1` consecutive steps of one entity."""

    key: int
    rows: EncodedRows
    history: np.ndarray  # int32 [lag, window]: an index into `rows`
    hashes: np.ndarray  # uint32 [window], from the entity and the time
    units: np.ndarray  # uint16 [2, window]: the hash bucket of its entity, and that of its block of steps
    summary: SeriesSummary | None = None

    def select_windows(self, windows: np.ndarray) -> "SeriesBlock":
        """Return a block with a copy of the rows of each of `windows`."""
        history = self.history[:, windows]
        rows = self.rows.take_rows(history.T.ravel())
        positions = np.arange(history.size, dtype=np.int32).reshape(history.shape[::-1]).T
        return SeriesBlock(self.key, rows, positions, self.hashes[windows], self.units[:, windows])


@dataclass(frozen=True)
class _Part:
    """The rows that some chunks send to one partition."""

    partition: int
    rows: EncodedRows
    entities: np.ndarray
    times: np.ndarray
    is_context: np.ndarray


@dataclass(frozen=True)
class SeriesOrderer:
    """The two sides of the shuffle that turns scanned chunks into `SeriesBlock`s."""

    recoder: Recoder
    partitioner: SeriesPartitioner
    missing_codes: tuple[int | None, ...]
    row_count: int

    def split_chunks(self, chunks: Iterator[ScannedChunk]) -> Iterator[tuple[int, _Part]]:
        for batch in self._batch_chunks(chunks):
            encoded = EncodedRows.from_parts(list(map(self._encode_chunk, batch)))
            entities, times = map(
                np.concatenate, zip(*(chunk.readings or () for chunk in batch), strict=True)
            )
            for key, rows, is_context in self.partitioner.route_readings(
                entities, times
            ).split_by_partition():
                yield key, _Part(key, encoded.take_rows(rows), entities[rows], times[rows], is_context)

    def _batch_chunks(self, chunks: Iterator[ScannedChunk]) -> Iterator[list[ScannedChunk]]:
        """Yield chunks to split together, so that parts are not tiny if there are many partitions."""
        row_bytes = compute_row_bytes(self.recoder.encodings.values())
        min_row_count = min(self.partitioner.partition_count * _MIN_PART_ROWS, _BATCH_BYTES // row_bytes)
        batch: list[ScannedChunk] = []
        for chunk in chunks:
            batch += [chunk] if chunk.row_count else []
            if sum(member.row_count for member in batch) > min_row_count:
                yield batch
                batch = []
        if batch:
            yield batch

    def _encode_chunk(self, chunk: ScannedChunk) -> EncodedRows:
        recoder, values = self.recoder, {}
        code_type = np.min_scalar_type(max(recoder.cardinalities))
        codes = np.empty((len(recoder.encodings), chunk.row_count), code_type)
        for variable, (index, column) in enumerate(recoder.encodings.items()):
            codes[variable] = recoder.recode_column(chunk, index)
            if column.edges:
                values[variable] = decode_values(chunk.columns[index], chunk.row_count)
        return EncodedRows(codes, values, chunk.weights, recoder.recode_experiment(chunk))

    def combine_parts(self, parts: list[_Part]) -> SeriesBlock:
        entities, times, is_context = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("entities", "times", "is_context")
        )
        dynamics = self.partitioner.dynamics
        readings = OrderedReadings.from_readings(entities, times, dynamics)
        rows = EncodedRows.from_parts([part.rows for part in parts]).take_rows(readings.order)
        history, is_owned = readings.find_history(dynamics.max_lag), ~is_context[readings.order]
        history = history[:, is_owned & readings.is_representative & (history[-1] != NO_ROW)]
        entities, times = readings.entities[history[0]].view(np.uint64), readings.times[history[0]] + 0.0
        block_steps = max(math.isqrt(self.row_count) // 4, _MIN_BLOCK_LAGS * dynamics.max_lag)
        time_blocks = np.floor(times / (dynamics.step * block_steps)) + 0.0
        # The low bits of an entity's hash select its partition.
        units = np.array([entities, mix_hashes(entities + time_blocks.view(np.uint64))]) >> np.uint64(32)
        units = (units % UNIT_COUNT).astype(np.uint16)
        repeated = readings.find_repeated()[:MAX_LISTED_ROWS]
        summary = SeriesSummary(
            len(times),
            len(times) if rows.weights is None else int(rows.weights[history[0]].sum()),
            int(np.count_nonzero(is_owned & ~readings.is_representative)),
            np.array([self._is_varying(rows, v, readings.entities) for v in range(len(rows.codes))]),
            np.bincount(units[0], minlength=UNIT_COUNT),
            tuple(zip(readings.entities[repeated].tolist(), readings.times[repeated].tolist(), strict=True)),
        )
        hashes = mix_hashes(entities + times.view(np.uint64)).astype(np.uint32)
        return SeriesBlock(parts[0].partition, rows, history.astype(np.int32), hashes, units, summary)

    def _is_varying(self, rows: EncodedRows, variable: int, entities: np.ndarray) -> bool:
        """Return whether two observed cells of one entity differ."""
        for end in _PROBE_ROWS, len(entities):
            cells = rows.codes[variable, :end]
            is_observed = (
                cells != self.missing_codes[variable] if self.missing_codes[variable] else slice(None)
            )
            if variable in rows.values:  # A slow change may stay within one bin.
                cells = np.where(np.isnan(rows.values[variable][:end]), cells, rows.values[variable][:end])
            cells, keys = cells[is_observed], entities[:end][is_observed]
            if ((cells[1:] != cells[:-1]) & (keys[1:] == keys[:-1])).any():
                return True
        return False


def compute_row_bytes(variables: Iterable[ColumnEncoding]) -> int:
    """Return the approximate size of a row of `EncodedRows`."""
    return sum(9 if column.edges else 1 for column in variables)


def summarize_blocks(blocks: Iterator[SeriesBlock]) -> SeriesSummary | None:
    """Return the merged summary of `blocks`, or None if there are none."""
    return reduce(merge_summaries, (block.summary for block in blocks), None)


def merge_summaries(first: SeriesSummary | None, second: SeriesSummary | None) -> SeriesSummary | None:
    return first.merge(second) if first and second else first or second


def sample_blocks(max_hash: int, blocks: Iterator[SeriesBlock]) -> list[SeriesBlock]:
    """Return the windows of each block whose hashes are at most `max_hash`."""
    return [block.select_windows(np.flatnonzero(block.hashes <= max_hash)) for block in blocks]


def merge_samples(samples: Sequence[SeriesBlock]) -> SeriesBlock:
    """Return one block with the windows of `sample_blocks`, in the random order of their hashes."""
    samples = sorted(samples, key=lambda block: block.key)
    rows = EncodedRows.from_parts([block.rows for block in samples])
    hashes = np.concatenate([block.hashes for block in samples])
    order, lag_count = np.argsort(hashes, kind="stable"), len(samples[0].history)
    history = (order * lag_count + np.arange(lag_count)[:, None]).astype(np.int32)
    units = np.concatenate([block.units for block in samples], axis=1)
    return replace(samples[0], rows=rows, history=history, hashes=hashes[order], units=units[:, order])
