"""The arithmetic of one elimination step of row_elimination.py: the product of its factors, and the sum.

The product follows its message in the arena, as [state of the eliminated slot, cell of the message]. The
message's first axis changes fastest. The product grows by one axis at a time, and takes each factor as soon
as it has that factor's axes, so a small factor costs no pass over the whole product.
"""

import math

import numpy as np

from bnspark.inference.row_layout import (
    CARDINALITY,
    CONSUMER,
    ELIMINATED,
    FACTOR,
    FACTOR_STRIDE,
    FIRST,
    LAST_AXIS,
    LEVEL,
    NONE,
    OFFSET,
    PREVIOUS_AXIS,
    SIZE,
    SLOT,
    STRIDE,
    PackedNetwork,
    Workspace,
)
from bnspark.jit import compile_inlined

_MIN_VECTOR_LENGTH = 16
_MIN_EXPONENT = -708.0  # A smaller one gives a subnormal number.
_ROUNDING_OFFSET = 1.5 * 2.0**52  # Adding it rounds to an integer, which is then in the lowest bits.
_LOG_2_HIGH = float(np.float32(math.log(2)))  # Its product with any binary exponent is exact.
_LOG_2_LOW = -1.9046542999577678785e-09
_SERIES = tuple(1 / math.factorial(order) for order in range(13))


@compile_inlined
def map_cells(workspace: Workspace, message: int, factor: int) -> np.uint64:
    """Set `cell_indices` to the position in `factor` of each cell over the message's first LEVEL axes.

    The positions are for state 0 of the eliminated slot. Return their number.
    """
    slots, factors, axes, indices = workspace.slots, workspace.factors, workspace.axes, workspace.cell_indices
    indices[0], filled = factors[factor, OFFSET], 1
    if factors[factor, LEVEL]:
        for axis in range(factors[factor, FIRST], factors[factor + 1, FIRST]):
            slots[axes[axis, SLOT], FACTOR_STRIDE] = axes[axis, STRIDE]
        for axis in range(factors[message, FIRST], factors[message, FIRST] + factors[factor, LEVEL]):
            slot = axes[axis, SLOT]
            stride, slots[slot, FACTOR_STRIDE] = np.uint64(slots[slot, FACTOR_STRIDE]), 0
            for cell in range(np.uint64(filled * (slots[slot, CARDINALITY] - 1))):
                indices[np.uint64(filled) + cell] = indices[cell] + stride
            filled *= slots[slot, CARDINALITY]
        slots[factors[message, ELIMINATED], FACTOR_STRIDE] = 0
    return np.uint64(filled)


@compile_inlined
def get_product_layout(workspace: Workspace, message: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Return the product's offset in the arena, its number of states, and the cells of each state."""
    factors = workspace.factors
    cardinality = workspace.slots[factors[message, ELIMINATED], CARDINALITY]
    size = factors[message, SIZE]
    return np.uint64(factors[message, OFFSET] + size), np.uint64(cardinality), np.uint64(size)


@compile_inlined
def multiply_factors(network: PackedNetwork, workspace: Workspace, message: int) -> None:
    """Store the log-product of the factors that `message` consumes."""
    slots, factors, axes = workspace.slots, workspace.factors, workspace.axes
    arena, indices = workspace.arena, workspace.cell_indices
    start, cardinality, size = get_product_layout(workspace, message)
    for state in range(cardinality):
        arena[start + state * size] = 0.0
    first_axis = factors[message, FIRST]
    for level in range(factors[message + 1, FIRST] - first_axis + 1):
        if level:
            length = np.uint64(axes[first_axis + level - 1, STRIDE])
            for state in range(cardinality):
                line = start + state * size
                for index in range(1, slots[axes[first_axis + level - 1, SLOT], CARDINALITY]):
                    copy = line + np.uint64(index) * length
                    for cell in range(length):
                        arena[copy + cell] = arena[line + cell]
        axis = slots[factors[message, ELIMINATED], LAST_AXIS]
        while axis != NONE:
            factor, stride, axis = (
                axes[axis, FACTOR],
                np.uint64(axes[axis, STRIDE]),
                axes[axis, PREVIOUS_AXIS],
            )
            if factors[factor, CONSUMER] != message or factors[factor, LEVEL] != level:
                continue
            cell_count = map_cells(workspace, message, factor)
            source = network.log_tables if factors[factor, ELIMINATED] == NONE else arena
            if not level:
                for state in range(cardinality):
                    arena[start + state * size] += source[indices[0] + state * stride]
                continue
            for state in range(cardinality):
                for cell in range(cell_count):
                    arena[start + state * size + cell] += source[indices[cell] + state * stride]


@compile_inlined
def normalize_product(workspace: Workspace, message: int, keep_conditionals: bool) -> None:
    """Store the log-totals of the product as the message. Optionally, make the product a conditional."""
    arena, totals = workspace.arena, workspace.totals
    start, cardinality, size = get_product_layout(workspace, message)
    offset = start - size
    if size < _MIN_VECTOR_LENGTH:
        for cell in range(size):
            arena[offset + cell] = _normalize_cell(arena, start + cell, cardinality, size)
        return
    for cell in range(size):
        arena[offset + cell], totals[cell] = -1e300, 0.0
    for state in range(cardinality):
        for cell in range(size):
            arena[offset + cell] = max(arena[offset + cell], arena[start + state * size + cell])
    for state in range(cardinality):
        for cell in range(size):
            weight = compute_exponential(arena[start + state * size + cell] - arena[offset + cell])
            arena[start + state * size + cell] = weight
            totals[cell] += weight
    for cell in range(size):
        arena[offset + cell] += math.log(totals[cell])
    if keep_conditionals:
        for cell in range(size):
            totals[cell] = 1 / max(totals[cell], 1.0)
        for state in range(cardinality):
            for cell in range(size):
                arena[start + state * size + cell] *= totals[cell]


@compile_inlined
def _normalize_cell(arena: np.ndarray, start: np.uint64, cardinality: np.uint64, stride: np.uint64) -> float:
    """Turn one cell's logarithms into a distribution. Return the logarithm of their total."""
    maximum, total = -1e300, 0.0
    for state in range(cardinality):
        maximum = max(maximum, arena[start + state * stride])
    for state in range(cardinality):
        weight = math.exp(arena[start + state * stride] - maximum)
        arena[start + state * stride], total = weight, total + weight
    scale = 1 / max(total, 1.0)  # The total is 0 for an impossible cell, and otherwise at least 1.
    for state in range(cardinality):
        arena[start + state * stride] *= scale
    return maximum + math.log(total)


@compile_inlined
def compute_exponential(exponent: float) -> float:
    """Return exp(`exponent`) for `exponent` <= 0, to a relative 1e-15. Unlike `math.exp`, it vectorizes."""
    shifted = exponent * (1 / math.log(2)) + _ROUNDING_OFFSET
    power = shifted - _ROUNDING_OFFSET
    x = exponent - power * _LOG_2_HIGH - power * _LOG_2_LOW
    square = x * x
    fourth = square * square
    low = _SERIES[0] + _SERIES[1] * x + square * (_SERIES[2] + _SERIES[3] * x)
    middle = _SERIES[4] + _SERIES[5] * x + square * (_SERIES[6] + _SERIES[7] * x)
    high = _SERIES[8] + _SERIES[9] * x + square * (_SERIES[10] + _SERIES[11] * x) + fourth * _SERIES[12]
    scale = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    return (low + fourth * (middle + fourth * high)) * scale if exponent > _MIN_EXPONENT else 0.0
