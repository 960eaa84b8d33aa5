"""The kernel that sums the residuals of multinomial logistic models into tables.

Each row's residuals are rounded to fixed point before they are added, so the sums do not depend on the
order or the partitioning of the rows.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from bnspark.jit import compile_inlined, compile_nonallocating_kernel
from bnspark.statistics.counts.bit_planes import unpack_codes

WEIGHT_LANES, SUM_LANES = 8, 4  # The float32 and int64 elements of one vector.
TILE_WORDS, BATCH_ROWS = 32, 128
MAX_LOGIT = 80.0
# Columns of `models`. Terms from FIRST_TERM have weights. Those from FIRST_CANDIDATE to END_TERM have none.
# A model's sums are [vector, CELL_COUNT, SUM_LANES], and stay 0 for its first SKIPPED_COUNT terms.
CHILD, CARDINALITY, WEIGHTED_CELL_COUNT, SUM_WIDTH, FIRST_TERM, FIRST_CANDIDATE, END_TERM = range(7)
WEIGHT_OFFSET, SUM_OFFSET, CELL_COUNT, SKIPPED_COUNT = range(7, 11)


class PackedModels(NamedTuple):
    models: np.ndarray
    terms: np.ndarray  # [term, axis]: columns, padded with -1
    first_cells: np.ndarray  # [term]: the index of its first cell within its model
    weights: np.ndarray  # float32: each model's [vector, cell with weights, WEIGHT_LANES]
    columns: np.ndarray  # [column, (first plane, end plane, cardinality)]


class Workspace(NamedTuple):
    codes: np.ndarray  # int32 [column, row of the tile]
    cells: np.ndarray  # int32 [term * BATCH_ROWS]: the row's cell within the model, times SUM_LANES
    logits: np.ndarray  # float32 [row of the batch * WEIGHT_LANES]
    odds: np.ndarray  # float32 [state * BATCH_ROWS]
    totals: np.ndarray  # float32 [WEIGHT_LANES, row of the batch]
    weights: np.ndarray  # int64 [row of the batch]; 0 for a row that does not count
    weighted_rows: np.ndarray  # int64: the rows of the batch whose weight is not 1
    residuals: np.ndarray  # int64 [vector of SUM_LANES, row of the batch, lane]


def _emit_add_vector(context: Any, target: Any, target_index: Any, source: Any, source_index: Any) -> Any:
    """`target[i:i + n] += source[j:j + n]` for 32 bytes. LLVM does not vectorize loops this short."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector_type = ir.VectorType(context.get_data_type(target.dtype), 256 // target.dtype.bitwidth)
        pointers = []
        for position in (0, 2):
            array = context.make_array(signature.args[position])(context, builder, arguments[position])
            element = builder.gep(array.data, [arguments[position + 1]])
            pointers.append(builder.bitcast(element, vector_type.as_pointer()))
        add = builder.fadd if isinstance(target.dtype, types.Float) else builder.add
        total = add(*(builder.load(pointer, align=4) for pointer in pointers))
        builder.store(total, pointers[0], align=4)

    return types.void(target, types.int64, source, types.int64), generate_code


_add_vector: Any = intrinsic(_emit_add_vector)


@compile_inlined
def _exponentiate(values: np.ndarray, count: int) -> None:
    """A polynomial, which vectorizes and gives the same bits on every processor. Relative error: 3e-7."""
    for index in range(np.uint64(count)):
        exponent = min(max(values[index], np.float32(-MAX_LOGIT)), np.float32(MAX_LOGIT))
        power = np.rint(exponent * np.float32(1 / math.log(2)))
        x = exponent - power * np.float32(0.693359375) + power * np.float32(2.12194440e-4)
        series = np.float32(1 / 24) + x * (np.float32(1 / 120) + x * np.float32(1 / 720))
        series = np.float32(1) + x * (
            np.float32(1) + x * (np.float32(0.5) + x * (np.float32(1 / 6) + x * series))
        )
        values[index] = series * np.int32((np.int32(power) + np.int32(127)) << 23).view(np.float32)


@compile_inlined
def _append_axis(cells: np.ndarray, codes: np.ndarray, cardinality: int) -> None:
    for row in range(BATCH_ROWS):
        cells[row] = cells[row] * cardinality + codes[row]


@compile_inlined
def _index_cells(packed: PackedModels, model: np.ndarray, workspace: Workspace, start: int) -> None:
    for term in range(model[FIRST_TERM], model[END_TERM]):
        cells = workspace.cells[(term - model[FIRST_TERM]) * BATCH_ROWS :]
        for row in range(BATCH_ROWS):
            cells[row] = 0
        for column in packed.terms[term]:
            if column >= 0:
                _append_axis(cells, workspace.codes[column][start:], packed.columns[column, 2])
        first_cell = packed.first_cells[term]
        for row in range(BATCH_ROWS):
            cells[row] = (cells[row] + first_cell) * SUM_LANES


@compile_inlined
def _compute_odds(packed: PackedModels, model: np.ndarray, workspace: Workspace) -> None:
    """Set `odds`, and their sum over the states in line 0 of `totals`."""
    logits, odds, totals = workspace.logits, workspace.odds, workspace.totals
    cardinality = model[CARDINALITY]
    for lane in range(0, cardinality, WEIGHT_LANES):
        for index in range(BATCH_ROWS * WEIGHT_LANES):
            logits[index] = 0
        weights = packed.weights[model[WEIGHT_OFFSET] + lane * model[WEIGHTED_CELL_COUNT] :]
        for term in range(model[FIRST_CANDIDATE] - model[FIRST_TERM]):
            cells = workspace.cells[term * BATCH_ROWS :]
            for row in range(BATCH_ROWS):
                _add_vector(
                    logits, row * WEIGHT_LANES, weights, np.int64(cells[row]) * (WEIGHT_LANES // SUM_LANES)
                )
        for state in range(lane, min(lane + WEIGHT_LANES, cardinality)):
            line, column = odds[state * BATCH_ROWS :], logits[state - lane :]
            for row in range(BATCH_ROWS):
                line[row] = column[row * WEIGHT_LANES]
    _exponentiate(odds, cardinality * BATCH_ROWS)
    for lane in range(WEIGHT_LANES):
        for row in range(BATCH_ROWS):
            totals[lane, row] = 0
    for state in range(cardinality):
        line, total = odds[state * BATCH_ROWS :], totals[state % WEIGHT_LANES]
        for row in range(BATCH_ROWS):
            total[row] += line[row]
    for row in range(BATCH_ROWS):
        totals[0, row] = ((totals[0, row] + totals[1, row]) + (totals[2, row] + totals[3, row])) + (
            (totals[4, row] + totals[5, row]) + (totals[6, row] + totals[7, row])
        )
        totals[1, row] = np.float32(1) / totals[0, row]


@compile_inlined
def _round_terms(probability: np.float32, unit: np.float32) -> tuple[np.int64, np.int64]:
    """Return -p and p(1 - p) in fixed point."""
    scaled, half = probability * unit, np.float32(0.5)
    return np.int64(-np.int32(scaled + half)), np.int64(np.int32(scaled - scaled * probability + half))


@compile_inlined
def _compute_residuals(model: np.ndarray, workspace: Workspace, weighted_count: int, scale: float) -> None:
    """Set `residuals` to -p and p(1 - p) of two states in each vector, times the row's weight."""
    inverses, weights, unit = workspace.totals[1], workspace.weights, np.float32(scale)
    for vector in range(model[SUM_WIDTH] // SUM_LANES):
        first = workspace.odds[2 * vector * BATCH_ROWS :]
        second = workspace.odds[min(2 * vector + 1, model[CARDINALITY] - 1) * BATCH_ROWS :]
        line = workspace.residuals[vector * BATCH_ROWS * SUM_LANES :]
        for row in range(BATCH_ROWS):
            line[4 * row], line[4 * row + 1] = _round_terms(first[row] * inverses[row], unit)
            line[4 * row + 2], line[4 * row + 3] = _round_terms(second[row] * inverses[row], unit)
        for row in workspace.weighted_rows[:weighted_count]:
            for lane in range(SUM_LANES):
                line[np.uint64(SUM_LANES * row + lane)] *= weights[np.uint64(row)]


@compile_inlined
def _add_observed_states(workspace: Workspace, states: np.ndarray, scale: float, losses: np.ndarray) -> None:
    """Add 1 to the residual of each row's state, and the rows' loss and weight to `losses`."""
    loss = total_weight = 0
    for row in range(BATCH_ROWS):
        state, weight = np.int64(states[row]), workspace.weights[row]
        position = ((state >> 1) * BATCH_ROWS + row) * SUM_LANES + 2 * (state & 1)
        workspace.residuals[np.uint64(position)] += np.int64(scale) * weight
        ratio = np.float64(workspace.totals[0, row]) / workspace.odds[np.uint64(state * BATCH_ROWS + row)]
        loss, total_weight = loss + np.int64(math.log(ratio) * scale + 0.5) * weight, total_weight + weight
    losses[0] += loss
    losses[1] += total_weight


@compile_inlined
def _add_block(
    model: np.ndarray,
    workspace: Workspace,
    sums: np.ndarray,
    term: int,
    term_count: np.int64,
    vector: int,
    vector_count: np.int64,
) -> None:
    """Add `vector_count` vectors of `residuals` to `term_count` terms. Both counts must be constants."""
    stride = model[CELL_COUNT] * SUM_LANES
    table, cells = sums[model[SUM_OFFSET] + vector * stride :], workspace.cells[term * BATCH_ROWS :]
    residuals = workspace.residuals[vector * BATCH_ROWS * SUM_LANES :]
    for row in range(BATCH_ROWS):
        for term_index in range(term_count):
            cell = np.int64(cells[np.uint64(term_index * BATCH_ROWS + row)])
            for index in range(vector_count):
                _add_vector(table, cell + index * stride, residuals, (index * BATCH_ROWS + row) * SUM_LANES)


@compile_inlined
def _add_to_tables(model: np.ndarray, workspace: Workspace, sums: np.ndarray) -> None:
    """Add `residuals` to each term's cells, several at a time, since a repeated cell waits for its store."""
    first, end = model[SKIPPED_COUNT], model[END_TERM] - model[FIRST_TERM]
    vector_count = model[SUM_WIDTH] // SUM_LANES
    one, two, four = np.int64(1), np.int64(2), np.int64(4)  # Each literal would compile `_add_block` again.
    for vector in range(0, vector_count - 3, 4):
        for term in range(first, end - 1, 2):
            _add_block(model, workspace, sums, term, two, vector, four)
        if (end - first) % 2:
            _add_block(model, workspace, sums, end - 1, one, vector, four)
    for vector in range(vector_count - vector_count % 4, vector_count):
        for term in range(first, end - 3, 4):
            _add_block(model, workspace, sums, term, four, vector, one)
        for term in range(end - (end - first) % 4, end):
            _add_block(model, workspace, sums, term, one, vector, one)


@compile_nonallocating_kernel
def accumulate_residuals(
    packed: PackedModels,
    workspace: Workspace,
    planes: np.ndarray,
    row_weights: np.ndarray,
    interventions: np.ndarray,
    scale: float,
    sums: np.ndarray,
    losses: np.ndarray,
) -> None:
    """Add each model's tables to `sums`, and its loss and row count to `losses`, times `scale`."""
    for first_word in range(0, planes.shape[1], TILE_WORDS):
        word_count = min(TILE_WORDS, planes.shape[1] - first_word)
        for column in range(len(packed.columns)):
            first, end = packed.columns[column, 0], packed.columns[column, 1]
            if first >= 0:
                unpack_codes(planes[first:end], first_word, word_count, workspace.codes[column])
        for index in range(len(packed.models)):
            model = packed.models[index]
            for start in range(0, word_count * 64, BATCH_ROWS):
                weighted_count = 0
                for row in range(BATCH_ROWS):
                    position = first_word * 64 + start + row
                    is_counted = position < len(row_weights) and interventions[position] != model[CHILD]
                    workspace.weights[row] = row_weights[position] if is_counted else 0
                    workspace.weighted_rows[weighted_count] = row
                    weighted_count += workspace.weights[row] != 1
                _index_cells(packed, model, workspace, start)
                _compute_odds(packed, model, workspace)
                _compute_residuals(model, workspace, weighted_count, scale)
                _add_observed_states(workspace, workspace.codes[model[CHILD]][start:], scale, losses[index])
                _add_to_tables(model, workspace, sums)
