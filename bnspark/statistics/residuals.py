"""Residual tables: the gradient and the curvature of logistic models, summed where the rows are cached."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bnspark.statistics import residual_kernel as kernel
from bnspark.statistics.block_statistics import BlockStatistics, PartialCounts
from bnspark.statistics.counts.block import NO_INTERVENTION, Block, compute_plane_offsets
from bnspark.statistics.requests import PAD, pad_lists

type Columns = tuple[int, ...]  # The axes of a table. Without any, the table has one cell.

_MAX_FRACTION_BITS = 22  # float32 resolves no more.
_CACHE_LINE_BYTES = 64
_LOSS_BITS = 8  # A row's loss is below 2 * MAX_LOGIT.


@dataclass(frozen=True)
class ResidualRequest:
    """The model P(child) = softmax(Σ over `terms` of the weights in the row's cell)."""

    child: int
    terms: Sequence[Columns]
    weights: np.ndarray  # [cell, state], with the cells of all terms concatenated
    candidates: Sequence[Columns] = ()  # Further tables to sum the residuals in.


@dataclass(frozen=True)
class ResidualTables:
    """Sums over the rows that do not intervene on the child. The candidates' cells follow the terms'."""

    loss: float  # The negative log-likelihood, in nats.
    row_count: int
    residuals: np.ndarray  # [cell, state]: Σ (1 if the row has the state) - p
    curvatures: np.ndarray  # [cell, state]: Σ p(1 - p)


def count_cells(cardinalities: Sequence[int], columns: Columns) -> int:
    return math.prod([cardinalities[column] for column in columns])


def sum_residuals(
    statistics: BlockStatistics, requests: Sequence[ResidualRequest], name: str
) -> list[ResidualTables]:
    """Answer `requests` in as few passes as the provider's memory budget allows."""
    batches: list[list[tuple[ResidualRequest, list[int]]]] = []
    capacity = 0
    for request in requests:
        sizes = [
            count_cells(statistics.cardinalities, term) for term in (*request.terms, *request.candidates)
        ]
        size = 2 * sum(sizes) * request.weights.shape[1]
        if size > capacity:
            batches.append([])
            capacity = statistics.cells_per_pass
        batches[-1].append((request, sizes))
        capacity -= size
    return [tables for batch in batches for tables in _run_pass(statistics, batch, name)]


def _run_pass(
    statistics: BlockStatistics, batch: Sequence[tuple[ResidualRequest, list[int]]], name: str
) -> Iterator[ResidualTables]:
    packed, sum_count = _pack_requests(statistics.cardinalities, batch)
    scale = 2.0 ** min(_MAX_FRACTION_BITS, 62 - _LOSS_BITS - statistics.total_weight.bit_length())
    totals = statistics.run_pass(partial(_sum_blocks, packed, sum_count, scale), name, len(packed.terms))
    scale *= statistics.weight_unit
    for model, (loss, row_count), (_, sizes) in zip(
        packed.models, totals[sum_count:].reshape(-1, 2).tolist(), batch, strict=True
    ):
        cardinality, width = model[kernel.CARDINALITY], model[kernel.SUM_WIDTH]
        vectors = totals[model[kernel.SUM_OFFSET] :][: sum(sizes) * width].reshape(-1, sum(sizes), 2, 2)
        if model[kernel.SKIPPED_COUNT]:
            vectors[:, 0] = vectors[:, 1 : 1 + sizes[1]].sum(axis=1)
        residuals, curvatures = vectors.transpose(3, 1, 0, 2).reshape(2, sum(sizes), -1)[..., :cardinality]
        yield ResidualTables(
            loss / scale,
            row_count if statistics.weight_unit == 1 else round(row_count / statistics.weight_unit),
            residuals / scale,
            curvatures / scale,
        )


def _pack_requests(
    cardinalities: Sequence[int], batch: Sequence[tuple[ResidualRequest, list[int]]]
) -> tuple[kernel.PackedModels, int]:
    """Return the kernel's input, and the number of sums."""
    models, first_cells, weights = [], [], []
    terms: list[Columns] = []
    weight_count = sum_count = 0
    for request, sizes in batch:
        cell_count, cardinality = request.weights.shape
        weight_width = cardinality + -cardinality % kernel.WEIGHT_LANES
        sum_width = 2 * cardinality + -2 * cardinality % kernel.SUM_LANES
        bounds = len(terms), len(terms) + len(request.terms), len(terms) + len(sizes)
        has_intercept = len(sizes) > 1 and not request.terms[0]  # Its sums are those of any other term.
        layout = weight_count, sum_count, sum(sizes), has_intercept
        models.append((request.child, cardinality, cell_count, sum_width, *bounds, *layout))
        terms += [*request.terms, *request.candidates]
        first_cells.append(np.cumsum([0, *sizes[:-1]]))
        padded = np.full((cell_count, weight_width), -kernel.MAX_LOGIT, np.float32)
        padded[:, :cardinality] = request.weights
        weights.append(padded.reshape(cell_count, -1, kernel.WEIGHT_LANES).swapaxes(0, 1).ravel())
        weight_count, sum_count = weight_count + padded.size, sum_count + sum(sizes) * sum_width
    term_columns, offsets = pad_lists(terms), compute_plane_offsets(cardinalities)
    used = np.setdiff1d([*np.unique(term_columns), *(model[kernel.CHILD] for model in models)], [PAD])
    columns = np.full((len(cardinalities), 3), -1)  # Unused columns are not decoded.
    columns[used] = np.column_stack([offsets[:-1], offsets[1:], cardinalities])[used]
    arrays = np.array(models), term_columns, np.concatenate(first_cells), np.concatenate(weights), columns
    return kernel.PackedModels(*arrays), sum_count


def _allocate_aligned(length: int, data_type: type[np.generic]) -> np.ndarray:
    """Return zeros that start a cache line. A vector that spans two lines takes twice as long to store."""
    buffer = np.zeros(length + _CACHE_LINE_BYTES, data_type)
    return buffer[-buffer.ctypes.data % _CACHE_LINE_BYTES // buffer.itemsize :][:length]


def _sum_blocks(
    packed: kernel.PackedModels, sum_count: int, scale: float, blocks: Iterator[Block]
) -> PartialCounts:
    # Read-only arrays would trigger a second compilation.
    packed = kernel.PackedModels(*(np.require(array, requirements="W") for array in packed))
    weights = _allocate_aligned(len(packed.weights), np.float32)
    weights[:] = packed.weights
    packed = packed._replace(weights=weights)
    models = packed.models
    max_term_count = max(models[:, kernel.END_TERM] - models[:, kernel.FIRST_TERM])
    workspace = kernel.Workspace(
        codes=np.zeros((len(packed.columns), kernel.TILE_WORDS * 64), np.int32),
        cells=np.empty(max_term_count * kernel.BATCH_ROWS, np.int32),
        logits=_allocate_aligned(kernel.BATCH_ROWS * kernel.WEIGHT_LANES, np.float32),
        odds=_allocate_aligned(kernel.BATCH_ROWS * max(models[:, kernel.CARDINALITY]), np.float32),
        totals=np.empty((kernel.WEIGHT_LANES, kernel.BATCH_ROWS), np.float32),
        weights=np.empty(kernel.BATCH_ROWS, np.int64),
        weighted_rows=np.empty(kernel.BATCH_ROWS, np.int64),
        residuals=_allocate_aligned(kernel.BATCH_ROWS * max(models[:, kernel.SUM_WIDTH]), np.int64),
    )
    totals = PartialCounts(_allocate_aligned(sum_count + 2 * len(models), np.int64))
    sums, losses = totals.cells[:sum_count], totals.cells[sum_count:].reshape(-1, 2)
    for block in blocks:
        totals.record_block(block)
        weights = np.ones(block.row_count, np.int64) if block.weights is None else block.weights
        experiment = (
            np.full(block.row_count, NO_INTERVENTION, np.int16)
            if block.experiment is None
            else block.experiment
        )
        planes, weights, experiment = (
            np.require(array, requirements=("C", "W")) for array in (block.planes, weights, experiment)
        )
        kernel.accumulate_residuals(packed, workspace, planes, weights, experiment, scale, sums, losses)
    return totals
