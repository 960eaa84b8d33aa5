"""Statistics of rows whose encoding is known before they are read, as it is for a model's new rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial, reduce

import numpy as np

from bnspark.core.execution import CachedDataset
from bnspark.core.variables import MISSING, UNSEEN
from bnspark.engines.local.engine import create_local_dataset
from bnspark.errors import DataError
from bnspark.statistics.block_statistics import BlockStatistics
from bnspark.statistics.counts.block import NO_INTERVENTION, Block, make_block
from bnspark.statistics.values import ValueBlock

_DRIVER_BLOCK_ROWS = 1 << 15  # So that threads share a sample.


@dataclass(eq=False)
class EncodedChunk:
    """A `ValueBlock` whose unknown cells have negative codes."""

    key: int
    codes: np.ndarray  # int16 [variable, row]
    values: Mapping[int, np.ndarray]  # float64 [row] by numeric variable; NaN without a number.
    weights: np.ndarray | None = None  # int64 [row], all positive
    experiment: np.ndarray | None = None
    row_count: int = field(init=False)

    def __post_init__(self) -> None:
        self.row_count = self.codes.shape[1]

    def read_values(self, variable: int) -> np.ndarray:
        return self.values[variable]

    def read_codes(self, variable: int) -> np.ndarray:
        """An unknown cell has the code -1, which indexes the last entry of a variable's state groups."""
        return np.maximum(self.codes[variable], MISSING, dtype=np.int32)


@dataclass(frozen=True, eq=False)
class ChunkSummary:
    total_weight: int
    cell_counts: np.ndarray  # [missing or unseen, variable], as `count_cells` returns. Rows are not weighted.
    state_row_counts: tuple[np.ndarray, ...]  # For each variable, the rows in each state, not weighted.
    extents: Mapping[int, tuple[float, float]]  # Of the variables that have a number.
    intervened: frozenset[int]


@dataclass(frozen=True, eq=False)
class EncodedRowStatistics:
    """The counts of the rows, and their `ValueSource`."""

    stored: BlockStatistics  # A variable with unknown cells has a further code for them.
    has_missing_code: tuple[bool, ...]
    summary: ChunkSummary
    chunks: CachedDataset[EncodedChunk]

    @property
    def row_count(self) -> int:
        return self.stored.row_count

    @property
    def total_weight(self) -> int:
        return self.stored.total_weight

    @property
    def extents(self) -> Mapping[int, tuple[float, float]]:
        return self.summary.extents

    def aggregate_blocks[Result](
        self,
        function: Callable[[Iterator[ValueBlock]], Result],
        merge: Callable[[Result, Result], Result],
        name: str,
    ) -> Result:
        return self.chunks.aggregate_items(partial(_process_chunks, function), merge, name)


@contextmanager
def open_encoded_rows(
    chunks: CachedDataset[EncodedChunk], cardinalities: Sequence[int], weight_unit: float = 1.0
) -> Iterator[EncodedRowStatistics]:
    """Yield the statistics of `chunks`, and unpersist them on exit. Raises DataError if there is no row."""
    try:
        summary = chunks.aggregate_items(
            partial(_summarize_chunks, cardinalities), _merge_summaries, "read and encode"
        )
        if summary is None:
            raise DataError("The table has no rows with a weight above 0.")
        has_missing_code = tuple(summary.cell_counts.any(axis=0).tolist())
        sizes = [size + flag for size, flag in zip(cardinalities, has_missing_code, strict=True)]
        blocks = chunks.map_items(partial(_create_block, sizes))
        try:
            stored = BlockStatistics(
                blocks, sizes, summary.total_weight, summary.intervened, weight_unit=weight_unit
            )
            yield EncodedRowStatistics(stored, has_missing_code, summary, chunks)
        finally:
            blocks.unpersist()
    finally:
        chunks.unpersist()


def cache_on_driver(
    codes: np.ndarray, values: Mapping[int, np.ndarray], weight: int = 1
) -> CachedDataset[EncodedChunk]:
    """Return the rows of `codes` [variable, row] as chunks, in which each row has the same `weight`."""
    chunks = []
    for start in range(0, codes.shape[1], _DRIVER_BLOCK_ROWS):
        rows = slice(start, start + _DRIVER_BLOCK_ROWS)
        part, numbers = codes[:, rows].astype(np.int16), {v: line[rows] for v, line in values.items()}
        chunks.append(
            EncodedChunk(start, part, numbers, None if weight == 1 else np.full(part.shape[1], weight))
        )
    return create_local_dataset(chunks)


def _process_chunks[Result](
    function: Callable[[Iterator[ValueBlock]], Result], chunks: Iterator[EncodedChunk]
) -> Result:
    return function(chunk for chunk in chunks if chunk.row_count)


def _summarize_chunks(cardinalities: Sequence[int], chunks: Iterator[EncodedChunk]) -> ChunkSummary | None:
    summaries = (_summarize_chunk(cardinalities, chunk) for chunk in chunks if chunk.row_count)
    return reduce(_merge_summaries, summaries, None)


def _summarize_chunk(cardinalities: Sequence[int], chunk: EncodedChunk) -> ChunkSummary:
    counts = [
        np.bincount(codes - UNSEEN, minlength=size - UNSEEN)
        for codes, size in zip(chunk.codes, cardinalities, strict=True)
    ]
    intervened = () if chunk.experiment is None else np.unique(chunk.experiment).tolist()
    return ChunkSummary(
        chunk.row_count if chunk.weights is None else int(chunk.weights.sum()),
        np.array([[line[code - UNSEEN] for line in counts] for code in (MISSING, UNSEEN)]),
        tuple(line[-UNSEEN:] for line in counts),
        {
            variable: (float(np.nanmin(line)), float(np.nanmax(line)))
            for variable, line in chunk.values.items()
            if not np.isnan(line).all()
        },
        frozenset(intervened) - {NO_INTERVENTION},
    )


def _merge_summaries(first: ChunkSummary | None, second: ChunkSummary | None) -> ChunkSummary | None:
    if first is None or second is None:
        return first or second
    extents = dict(first.extents)
    for variable, (low, high) in second.extents.items():
        other_low, other_high = extents.get(variable, (low, high))
        extents[variable] = min(low, other_low), max(high, other_high)
    return ChunkSummary(
        first.total_weight + second.total_weight,
        first.cell_counts + second.cell_counts,
        tuple(map(np.add, first.state_row_counts, second.state_row_counts)),
        extents,
        first.intervened | second.intervened,
    )


def _create_block(cardinalities: Sequence[int], chunk: EncodedChunk) -> Block:
    columns = (
        np.pad(np.where(codes < 0, size - 1, codes).astype(np.int32), (0, -chunk.row_count % 64))
        for codes, size in zip(chunk.codes, cardinalities, strict=True)
    )
    return make_block(chunk.key, chunk.row_count, columns, cardinalities, chunk.weights, chunk.experiment)
