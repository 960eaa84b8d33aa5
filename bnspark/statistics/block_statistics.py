"""A `StatisticsProvider` that counts cached blocks on an engine and sums the partial counts."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, pairwise

import numpy as np

from bnspark import logging
from bnspark.core.execution import CachedDataset
from bnspark.core.parallel import map_parallel
from bnspark.errors import DataError, SettingsError
from bnspark.settings.definitions import MAX_TABLE_CELLS
from bnspark.statistics.counts.bit_planes import allocate_codes
from bnspark.statistics.counts.block import (
    CHECKSUM_MODULUS,
    NO_INTERVENTION,
    Block,
    compute_plane_offsets,
    compute_weight_planes,
    make_block,
)
from bnspark.statistics.counts.dispatch import count_block
from bnspark.statistics.requests import CountTables, RequestBatch, RowSelection

DATA_CHANGED = (
    "The data changed during the run: a lost cache partition was recomputed and had different rows. "
    "Learn from a snapshot, or from a DataFrame that gives the same rows each time."
)
_RANGES_PER_THREAD = 4  # Tables differ in cost, so several ranges for each thread balance the load.

_RequestRange = tuple[RowSelection, int, int]  # The selection, start and end of consecutive requests.


@dataclass(frozen=True)
class _PassPlan:
    """The input of each task in a pass. The requests are sorted by selection, then by variables."""

    cardinalities: tuple[int, ...]
    requests: np.ndarray
    starts: np.ndarray  # The index of the first cell of each request.
    request_ranges: tuple[_RequestRange, ...]
    cell_count: int
    seed: int
    thread_count: int  # For each block.
    has_sampling_weights: bool


@dataclass
class PartialCounts:
    """The sum of the counts, weights and checksums of some blocks."""

    cells: np.ndarray
    row_count: int = 0
    checksum: int = 0

    def record_block(self, block: Block) -> None:
        self.row_count += block.weight
        self.checksum = (self.checksum + block.checksum) % CHECKSUM_MODULUS

    def add(self, other: "PartialCounts") -> "PartialCounts":
        cells = self.cells.astype(np.int64, copy=False)
        cells += other.cells
        return PartialCounts(
            cells, self.row_count + other.row_count, (self.checksum + other.checksum) % CHECKSUM_MODULUS
        )

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, int, int]]:
        # Most counts fit 16 or 32 bits, which makes them cheaper to serialize.
        narrowest_dtype = np.min_scalar_type(
            min(-int(self.cells.max(initial=0)) - 1, int(self.cells.min(initial=0)))
        )
        return PartialCounts, (self.cells.astype(narrowest_dtype), self.row_count, self.checksum)


def _count_blocks(plan: _PassPlan, blocks: Iterator[Block]) -> PartialCounts:
    counts = PartialCounts(np.zeros(plan.cell_count, np.int64))
    cardinalities, plane_offsets = (
        np.array(plan.cardinalities, np.int64),
        compute_plane_offsets(plan.cardinalities),
    )

    def count_range(block: Block, request_range: _RequestRange) -> None:
        selection, first, end = request_range
        weights = compute_weight_planes(block, selection, plan.seed, plan.has_sampling_weights)
        requests, starts = plan.requests[first:end], plan.starts[first:end]
        count_block(block.planes, plane_offsets, weights, cardinalities, requests, starts, counts.cells)

    for block in blocks:
        if block.row_count == 0:
            continue
        counts.record_block(block)
        # Read-only arrays would trigger a second compilation.
        block = replace(block, planes=np.require(block.planes, requirements="W"))
        # Request ranges write to disjoint cells.
        map_parallel(partial(count_range, block), plan.request_ranges, plan.thread_count)
    return counts


def count_stored_rows(blocks: Iterator[Block]) -> int:
    return sum(block.row_count for block in blocks)


def convert_total_weight(total_weight: int, weight_unit: float) -> tuple[int, float]:
    """Return the row count, and the nearest unit at which `total_weight` is exactly that many rows."""
    if weight_unit == 1 or not total_weight:
        return total_weight, weight_unit
    row_count = max(round(total_weight / weight_unit), 1)
    return row_count, total_weight / row_count


def _convert_to_rows(counts: CountTables, weight_unit: float) -> CountTables:
    """Round the cumulative sums within each table. Rounding each cell would drop the rows of sparse ones."""
    starts, sums = counts.offsets[:-1], np.cumsum(counts.cells)
    sums -= np.repeat(sums[starts] - counts.cells[starts], np.diff(counts.offsets))
    rounded = np.rint(sums / weight_unit).astype(np.int64)
    cells = np.diff(rounded, prepend=0)
    cells[starts] = rounded[starts]
    return replace(counts, cells=cells, unrounded_cells=counts.cells / weight_unit)


class BlockStatistics:
    """The `StatisticsProvider` over cached blocks. A checksum detects rows that change between passes.

    Blocks hold sampling weights in fixed point, in which about `weight_unit` counts as one row.
    """

    def __init__(
        self,
        blocks: CachedDataset[Block],
        cardinalities: Sequence[int],
        total_weight: int,
        intervened: frozenset[int] = frozenset(),
        seed: int = 0,
        pass_megabytes: float = 64,
        pass_numbers: Iterator[int] | None = None,
        weight_unit: float = 1.0,
    ) -> None:
        self.blocks = blocks
        self.cardinalities = tuple(cardinalities)
        self.total_weight = total_weight
        self.row_count, self.weight_unit = convert_total_weight(total_weight, weight_unit)
        self.intervened = intervened
        self.pass_count = 0
        self.table_count = 0
        self.pass_numbers = pass_numbers or count(1)  # For the log. The providers of one run share them.
        self._seed = seed
        self.cells_per_pass = int(pass_megabytes * 2**20) // 8
        self.is_logged = True  # False for a sample on the driver, whose passes are many and cheap.
        self._checksum: int | None = None

    def with_blocks(
        self, blocks: CachedDataset[Block], cardinalities: Sequence[int], total_weight: int
    ) -> "BlockStatistics":
        """Return a provider with the same settings over other `blocks`."""
        megabytes = self.cells_per_pass * 8 / 2**20
        statistics = BlockStatistics(
            blocks,
            cardinalities,
            total_weight,
            self.intervened,
            self._seed,
            megabytes,
            self.pass_numbers,
            self.weight_unit,
        )
        statistics.is_logged = self.is_logged
        return statistics

    @contextmanager
    def derive_statistics(
        self, blocks: CachedDataset[Block], cardinalities: Sequence[int]
    ) -> Iterator["BlockStatistics"]:
        """Yield a provider of the same rows in other `blocks`, and add its passes to this provider's."""
        derived = self.with_blocks(blocks, cardinalities, self.total_weight)
        try:
            yield derived
        finally:
            blocks.unpersist()
            self.pass_count += derived.pass_count
            self.table_count += derived.table_count

    @contextmanager
    def drop_weights(self) -> Iterator["BlockStatistics"]:
        """Yield a provider in which each stored row counts once."""
        blocks = self.blocks.map_items(partial(replace, weights=None))
        try:
            row_count = blocks.aggregate_items(count_stored_rows, operator.add, "count the rows")
            yield BlockStatistics(blocks, self.cardinalities, row_count, pass_numbers=self.pass_numbers)
        finally:
            blocks.unpersist()

    def count_batch(self, batch: RequestBatch, name: str) -> Iterator[CountTables]:
        offsets = np.append(0, np.cumsum(self._compute_table_sizes(batch)))
        first = 0
        while first < len(batch.variables):
            budget_end = int(np.searchsorted(offsets, offsets[first] + self.cells_per_pass, "right")) - 1
            end = max(budget_end, first + 1)
            pass_offsets = offsets[first : end + 1] - offsets[first]
            count_blocks = partial(_count_blocks, self._plan_pass(batch, first, pass_offsets))
            counts = CountTables(first, self.run_pass(count_blocks, name, end - first), pass_offsets)
            yield counts if self.weight_unit == 1 else _convert_to_rows(counts, self.weight_unit)
            first = end

    def _compute_table_sizes(self, batch: RequestBatch) -> np.ndarray:
        # Floats cannot overflow here, and are exact far beyond the limit. PAD indexes the final 1.
        with np.errstate(over="ignore"):
            sizes = np.array([*self.cardinalities, 1], np.float64)[batch.variables].prod(axis=1)
        if sizes.max(initial=0) > MAX_TABLE_CELLS:
            raise SettingsError(
                f"A table of {sizes.max():,.0f} cells is too large to count (limit: {MAX_TABLE_CELLS:,})."
            )
        return sizes.astype(np.int64)

    def _plan_pass(self, batch: RequestBatch, first: int, offsets: np.ndarray) -> _PassPlan:
        request_slice = slice(first, first + len(offsets) - 1)
        requests, selection_indices = (
            batch.variables[request_slice].astype(np.int16),
            batch.selection_indices[request_slice],
        )
        order = np.lexsort((*requests.T[::-1], selection_indices))
        requests, selection_indices = np.ascontiguousarray(requests[order]), selection_indices[order]
        thread_count = self.blocks.threads_per_item
        even_boundaries = np.linspace(
            0, len(order), (_RANGES_PER_THREAD * thread_count if thread_count > 1 else 1) + 1, dtype=int
        )
        boundaries = np.union1d(even_boundaries, np.flatnonzero(np.diff(selection_indices)) + 1).tolist()
        request_ranges = tuple(
            (batch.selections[selection_indices[start]], start, end) for start, end in pairwise(boundaries)
        )
        cell_count = int(offsets[-1])
        return _PassPlan(
            self.cardinalities,
            requests,
            offsets[order],
            request_ranges,
            cell_count,
            self._seed,
            thread_count,
            self.weight_unit != 1,
        )

    def run_pass(
        self, sum_blocks: Callable[[Iterator[Block]], PartialCounts], name: str, table_count: int
    ) -> np.ndarray:
        """Return the sum of `sum_blocks` over all partitions. Raises DataError if the rows have changed."""
        self.pass_count += 1
        self.table_count += table_count
        label = name
        if self.is_logged:
            label = f"pass {next(self.pass_numbers)}: {name} ({table_count:,} tables)"
            logging.log_step(label)
        total = self.blocks.aggregate_items(sum_blocks, PartialCounts.add, label)
        if total.row_count != self.total_weight or self._checksum not in (None, total.checksum):
            raise DataError(DATA_CHANGED)
        self._checksum = total.checksum
        return total.cells.astype(np.int64, copy=False)


def create_statistics_from_codes(
    codes: np.ndarray,
    cardinalities: Sequence[int],
    *,
    weights: np.ndarray | None = None,
    experiment: np.ndarray | None = None,
    seed: int = 0,
    pass_megabytes: float = 64,
    block_rows: int = 1 << 18,
) -> BlockStatistics:
    """Return an in-process provider over `codes` [row, variable], for testing learners without a table."""
    from bnspark.engines.local.engine import create_local_dataset

    blocks = []
    for start in range(0, len(codes), block_rows):
        row_slice = slice(start, start + block_rows)
        row_count = len(codes[row_slice])
        columns = np.tile(allocate_codes(row_count), (len(cardinalities), 1))
        columns[:, :row_count] = codes[row_slice].T
        block_weights = None if weights is None else np.asarray(weights[row_slice], np.int64)
        block_experiment = None if experiment is None else np.asarray(experiment[row_slice], np.int16)
        blocks.append(make_block(start, row_count, columns, cardinalities, block_weights, block_experiment))
    intervened = frozenset(() if experiment is None else np.unique(experiment).tolist()) - {NO_INTERVENTION}
    total = sum(block.weight for block in blocks)
    return BlockStatistics(
        create_local_dataset(blocks), cardinalities, total, intervened, seed, pass_megabytes
    )
