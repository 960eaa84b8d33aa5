"""Count tables row by row, one table at a time, so that the table stays in the CPU cache.

Incrementing a cell is the dominant step. Small tables of one group are therefore *fused*: counted as one
table over all their variables, which is then marginalized.
"""

from typing import Any

import numpy as np

from bnspark.jit import compile_nonallocating_kernel, compile_subroutine
from bnspark.statistics.counts.bit_planes import unpack_codes
from bnspark.statistics.counts.request_groups import find_request_group

_FIRST_ROW: Any = np.int64(0)  # Typed like any row, so that `append_digits` is compiled only once.
_BUFFER_ROWS = 1024
_MAX_FUSED_CELLS = 8192  # Fits the L1 cache.
_ROWS_PER_FUSED_CELL = 16  # With fewer rows, marginalizing costs more than fusing saves.


def count_rowwise(
    planes: np.ndarray,
    plane_offsets: np.ndarray,
    cardinalities: np.ndarray,
    row_mask: np.ndarray,
    weight: int,
    requests: np.ndarray,
    starts: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Add `weight` to the tables for each row in `row_mask`."""
    rows = np.flatnonzero(np.unpackbits(row_mask.view(np.uint8), bitorder="little").view(bool))
    codes = unpack_requested_codes(planes, plane_offsets, requests, rows)
    joint_states, index_buffer = np.empty(len(rows), np.uint32), np.empty(_BUFFER_ROWS, np.uint32)
    fused = np.zeros(min(_MAX_FUSED_CELLS, len(rows) // _ROWS_PER_FUSED_CELL), np.uint32)
    _count_groups(codes, cardinalities, joint_states, index_buffer, fused, weight, requests, starts, cells)


def unpack_requested_codes(
    planes: np.ndarray, plane_offsets: np.ndarray, requests: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Return codes [variable, index in the ascending `rows`]. Only requested variables are initialized."""
    codes = np.empty((len(plane_offsets) - 1, 64 * planes.shape[1]), np.uint16)
    is_requested = np.zeros(len(plane_offsets), bool)  # PAD indexes the extra last entry.
    is_requested[requests] = True
    _unpack_selected_rows(planes, plane_offsets, is_requested, rows, codes)
    return codes


@compile_nonallocating_kernel
def _unpack_selected_rows(
    planes: np.ndarray,
    plane_offsets: np.ndarray,
    is_requested: np.ndarray,
    rows: np.ndarray,
    codes: np.ndarray,
) -> None:
    for variable in range(len(codes)):
        if is_requested[variable] and len(rows):
            variable_codes = codes[variable]
            unpack_codes(
                planes[plane_offsets[variable] : plane_offsets[variable + 1]],
                0,
                planes.shape[1],
                variable_codes,
            )
            if rows[-1] >= len(rows):
                for index in range(len(rows)):
                    variable_codes[index] = variable_codes[np.uint64(rows[index])]


@compile_subroutine
def append_digits(
    joint_states: np.ndarray,
    codes: np.ndarray,
    first_row: int,
    cardinalities: np.ndarray,
    variables: np.ndarray,
) -> None:
    """Extend each row's mixed-radix joint state by its states of `variables`."""
    for variable in variables:
        variable_codes, cardinality = codes[variable, first_row:], np.uint32(cardinalities[variable])
        for row in range(len(joint_states)):
            joint_states[row] = np.uint32(joint_states[row] * cardinality) + variable_codes[row]


@compile_subroutine
def fill_joint_states(
    joint_states: np.ndarray, codes: np.ndarray, cardinalities: np.ndarray, variables: np.ndarray
) -> None:
    for row in range(len(joint_states)):
        joint_states[row] = 0
    append_digits(joint_states, codes, _FIRST_ROW, cardinalities, variables)


@compile_subroutine
def count_joint_states(cardinalities: np.ndarray, variables: np.ndarray) -> int:
    product = 1
    for variable in variables:
        product *= cardinalities[variable]
    return product


@compile_nonallocating_kernel
def _count_groups(
    codes: np.ndarray,
    cardinalities: np.ndarray,
    joint_states: np.ndarray,
    index_buffer: np.ndarray,
    fused: np.ndarray,
    weight: int,
    requests: np.ndarray,
    starts: np.ndarray,
    cells: np.ndarray,
) -> None:
    first = 0
    while first < len(requests):
        prefix_length, group_end = find_request_group(requests, first)
        fill_joint_states(joint_states, codes, cardinalities, requests[first, :prefix_length])
        joint_state_count = count_joint_states(cardinalities, requests[first, :prefix_length])
        while first < group_end:
            end, width = first + 1, cardinalities[requests[first, prefix_length]]
            while end < group_end and joint_state_count * width * cardinalities[
                requests[end, prefix_length]
            ] <= len(fused):
                width *= cardinalities[requests[end, prefix_length]]
                end += 1
            last_variables, table = requests[first:end, prefix_length], cells[starts[first] :]
            for first_row in range(0, len(joint_states), len(index_buffer)):
                cell_indices, remaining_states = (
                    index_buffer[: len(joint_states) - first_row],
                    joint_states[first_row:],
                )
                last_codes, cardinality = (
                    codes[last_variables[0], first_row:],
                    np.uint32(cardinalities[last_variables[0]]),
                )
                for row in range(len(cell_indices)):
                    cell_indices[row] = np.uint32(remaining_states[row] * cardinality) + last_codes[row]
                append_digits(cell_indices, codes, first_row, cardinalities, last_variables[1:])
                if joint_state_count * width <= len(fused):
                    _increment_cells(fused, cell_indices, np.uint32(1))
                else:
                    _increment_cells(table, cell_indices, weight)
            if joint_state_count * width <= len(fused):
                _flush_fused_table(
                    cells,
                    starts[first:end],
                    fused,
                    joint_state_count,
                    width,
                    cardinalities,
                    last_variables,
                    weight,
                )
            first = end


@compile_subroutine
def _increment_cells(table: np.ndarray, cell_indices: np.ndarray, weight: Any) -> None:
    """Interleave distant rows: neighbors often have the same cell, whose increments wait for each other."""
    stride = np.uint64(len(cell_indices) // 4)
    for row in range(stride):
        first, second, third, fourth = (
            cell_indices[row],
            cell_indices[row + stride],
            cell_indices[row + stride + stride],
            cell_indices[row + stride + stride + stride],
        )
        table[first] += weight
        table[second] += weight
        table[third] += weight
        table[fourth] += weight
    for index in cell_indices[len(cell_indices) // 4 * 4 :]:
        table[index] += weight


@compile_subroutine
def _flush_fused_table(
    cells: np.ndarray,
    starts: np.ndarray,
    fused: np.ndarray,
    joint_state_count: int,
    width: int,
    cardinalities: np.ndarray,
    last_variables: np.ndarray,
    weight: int,
) -> None:
    """Add each table's marginal of `fused`, which has `width` cells for each joint state, and clear it."""
    stride = width
    for index in range(len(last_variables)):
        cardinality = cardinalities[last_variables[index]]
        repeat_count, stride, offset = width // stride, stride // cardinality, 0
        for joint_state in range(joint_state_count):
            for _ in range(repeat_count):
                for state in range(cardinality):
                    row_count = 0
                    for step in range(stride):
                        row_count += fused[np.uint64(offset + step)]
                    cells[np.uint64(starts[index] + joint_state * cardinality + state)] += row_count * weight
                    offset += stride
    for offset in range(joint_state_count * width):
        fused[offset] = 0
