"""The rows of an effect as cached blocks of numbers, with their totals and a sample."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol, Self

import numpy as np
import pyarrow as pa

from bnspark.core.execution import Chunk, InputTable
from bnspark.errors import DataError
from bnspark.statistics.value_sample import SampleRequest
from bnspark.statistics.values import run_reducers

_FRACTION_BITS = 32
_SLICE_ROWS = 1 << 15


class LineReader(Protocol):
    """Converts a column to one number for each row, which is NaN if the cell is unknown."""

    @property
    def name(self) -> str:
        """The name of the column."""

    def read_line(self, batch: pa.RecordBatch) -> np.ndarray:
        """Return a float for each row of `batch`."""


@dataclass(frozen=True, eq=False)
class Sample:
    cells: np.ndarray  # float64 [line, row]
    weights: np.ndarray  # [row]. In the driver's sample, their sum is the number of independent rows.

    def select_rows(self, rows: np.ndarray | slice) -> "Sample":
        return Sample(np.ascontiguousarray(self.cells[:, rows]), self.weights[rows])


class RowWeights(Protocol):
    @property
    def columns(self) -> list[str]:
        """The columns that `read_weights` needs."""

    @property
    def unit(self) -> float:
        """The weight that counts as one row. It is 1 unless the weights are sampling weights."""

    def read_weights(self, batch: pa.RecordBatch) -> np.ndarray:
        """Return an int64 for each row of `batch`, which is 0 if the row does not count."""


@dataclass(eq=False)
class _Block:
    """Implements `ValueBlock`."""

    key: int
    row_count: int
    lines: list[np.ndarray]
    weights: np.ndarray
    experiment = None

    def read_values(self, variable: int) -> np.ndarray:
        return self.lines[variable].astype(float)

    read_codes = read_values


def sum_exactly(values: np.ndarray, indices: np.ndarray | None = None, size: int = 1) -> np.ndarray:
    """Return the sum of `values` for each index, as Python integers that `from_fixed_point` converts.

    Each value is rounded before it is added, so the sums do not depend on the order of the rows.
    """
    integers = np.rint(values)
    fractions = np.rint((values - integers) * 2.0**_FRACTION_BITS)
    high, low = (
        part.sum(keepdims=True) if indices is None else np.bincount(indices, part, size)
        for part in (integers, fractions)
    )
    return np.array([(int(a) << _FRACTION_BITS) + int(b) for a, b in zip(high, low, strict=True)], object)


def from_fixed_point(sums: np.ndarray) -> np.ndarray:
    return sums.astype(float) / 2.0**_FRACTION_BITS


class CachedRows:
    """The lines of a table, from one scan. It implements `ValueSource`, and is a context manager."""

    def __init__(self, table: InputTable, weights: RowWeights, readers: Sequence[LineReader]) -> None:
        columns = list(dict.fromkeys([*(reader.name for reader in readers), *weights.columns]))
        self.line_count, self.weight_unit = len(readers), weights.unit
        self.extents: dict[int, tuple[float, float]] = {}
        self._blocks = table.cache_chunks(columns, partial(_create_block, readers, weights))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._blocks.unpersist()

    def aggregate_blocks[Result](
        self, function: Callable[..., Result], merge: Callable[[Result, Result], Result], name: str
    ) -> Result:
        return self._blocks.aggregate_items(partial(_skip_empty_blocks, function), merge, name)

    def sum_rows(self, function: Callable[[Sample], np.ndarray], name: str) -> np.ndarray:
        """Run one pass, and return the total of the results of `sum_exactly` that `function` returns."""
        totals = self.aggregate_blocks(partial(_sum_blocks, function, self.weight_unit), operator.add, name)
        if isinstance(totals, int):
            raise DataError("The input has no rows to estimate the effect from.")
        return from_fixed_point(totals)

    @cached_property
    def _totals(self) -> np.ndarray:
        return self.sum_rows(_count_rows, "count the rows")

    @property
    def has_sampling_weights(self) -> bool:
        return self.weight_unit != 1

    @property
    def total_weight(self) -> int:
        return round(self._totals[0] * self.weight_unit)

    @property
    def row_count(self) -> int:
        """Under sampling weights, this is the effective sample size."""
        return max(round(self._totals[0]), 1)

    @property
    def missing_shares(self) -> np.ndarray:
        """For each line, the share of the weight in which it is NaN."""
        return self._totals[1:] / self._totals[0]

    def draw_sample(self, max_row_count: int) -> Sample:
        """Return the distinct rows of a sample that depends only on the rows' content."""
        request = SampleRequest([None] * self.line_count, min(max_row_count, self.row_count))
        rows = request.to_sample(run_reducers(self, [request], "sample the rows")[0], self)
        cells = rows.cells[:, np.lexsort(rows.cells)]
        is_equal = (cells[:, 1:] == cells[:, :-1]) | (np.isnan(cells[:, 1:]) & np.isnan(cells[:, :-1]))
        starts = np.flatnonzero(np.append(True, ~is_equal.all(axis=0)))
        counts = np.diff(starts, append=rows.row_count)
        return Sample(cells.take(starts, axis=1), counts * (rows.effective_count / rows.row_count))


def _create_block(readers: Sequence[LineReader], row_weights: RowWeights, chunk: Chunk) -> _Block:
    weights = row_weights.read_weights(chunk.batch)
    rows = slice(None) if weights.all() else weights > 0
    lines = [reader.read_line(chunk.batch)[rows] for reader in readers]
    return _Block(chunk.key, len(lines[0]), lines, weights[rows])


def _skip_empty_blocks[Result](function: Callable[..., Result], blocks: Iterator[_Block]) -> Result:
    return function(block for block in blocks if block.row_count)


def _sum_blocks(
    function: Callable[[Sample], np.ndarray], weight_unit: float, blocks: Iterator[_Block]
) -> np.ndarray | int:
    total: np.ndarray | int = 0
    for block in blocks:
        for start in range(0, block.row_count, _SLICE_ROWS):
            rows = slice(start, start + _SLICE_ROWS)
            cells = np.array([line[rows] for line in block.lines], float)
            total = total + function(Sample(cells, block.weights[rows] / weight_unit))
    return total


def _count_rows(rows: Sample) -> np.ndarray:
    terms = [rows.weights, *(rows.weights[np.isnan(line)] for line in rows.cells)]
    return np.concatenate(list(map(sum_exactly, terms)))
