"""The value-level parts of a network in flat arrays, and the numbers of the row that a kernel is scoring.

A variable is Gaussian here if its CPD is a `GaussianCPD` and its column is continuous. Any other CPD sees
only states. A Gaussian variable's score is the standard normal quantile that corresponds to its value.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnspark.core.bin_values import get_bin_values
from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.gaussian import GaussianCPD
from bnspark.core.cpds.piecewise_linear import PiecewiseLinear
from bnspark.core.graph.records import Parents
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.packed_cpds import FIRST_TERM, PackedCPDs
from bnspark.jit import compile_inlined, compile_subroutine

# Columns of `variables`. VALUE_INDEX is the line in `rows`, and TRANSFORM a function; either may be -1.
# Variable v is the argument of the effects from its FIRST_EFFECT up to that of v + 1. Segments are alike.
VALUE_INDEX, TRANSFORM, IS_LINEAR, FIRST_EFFECT, FIRST_SEGMENT = range(5)
# The functions that follow a variable's TRANSFORM.
RESIDUAL_MAP, INVERSE_TRANSFORM, INVERSE_RESIDUAL_MAP = 1, 2, 3
RESOLUTION, CENTER = range(2)  # Columns of `scales`.
TERM, FUNCTION, CHILD = range(3)  # Columns of `effects`.
# Columns of `segments`, as in `BinValues`. END_LEVEL is the probability of the bin's segments up to this one.
BIN, LOW, HIGH, PROBABILITY, END_LEVEL = range(5)
_KNOT, _KNOT_VALUE, _SLOPE = range(3)
NO_VALUES = np.empty((0, 0))


class PackedValues(NamedTuple):
    variables: np.ndarray
    scales: np.ndarray
    effects: np.ndarray
    slopes: np.ndarray  # Of the effects, at the offsets of their leaves in `PackedCPDs.values`.
    function_starts: np.ndarray  # [function + 1], into `knots`
    knots: np.ndarray
    segments: np.ndarray
    # The rest belongs to one thread; see `attach_rows`. NaN stands for an unknown number.
    rows: np.ndarray = NO_VALUES  # [numeric variable, row]
    current: np.ndarray = np.empty(0)  # [variable]
    effect_values: np.ndarray = np.empty(0)  # [term]: the effect's function of its current argument


def list_numeric_variables(columns: Sequence[ColumnEncoding]) -> list[int]:
    """Return the variables whose numbers the kernels receive. There are none unless one is continuous."""
    if not any(column.is_continuous for column in columns):
        return []
    return [variable for variable, column in enumerate(columns) if column.edges]


def find_gaussian_cpds(
    cpds: Sequence[ConditionalDistribution], columns: Sequence[ColumnEncoding]
) -> dict[int, GaussianCPD]:
    """Return the CPD of each Gaussian variable. `columns` may omit the last variables."""
    pairs = enumerate(zip(cpds, columns, strict=False))
    return {
        index: cpd for index, (cpd, column) in pairs if isinstance(cpd, GaussianCPD) and column.is_continuous
    }


def pack_values(
    parents: Parents,
    cpds: Sequence[ConditionalDistribution],
    packed: PackedCPDs,
    columns: Sequence[ColumnEncoding],
) -> PackedValues:
    """Return the value-level parts of `cpds`, whose flat form is `packed`."""
    gaussians, numeric = find_gaussian_cpds(cpds, columns), list_numeric_variables(columns)
    variables, scales = np.zeros((len(cpds) + 1, 5), np.int64), np.zeros((len(cpds), 2))
    variables[:, [VALUE_INDEX, TRANSFORM]] = -1
    variables[numeric, VALUE_INDEX] = range(len(numeric))
    functions: list[PiecewiseLinear] = []
    effects, slopes = [], np.zeros(len(packed.values) if gaussians else 0)
    for child, cpd in gaussians.items():
        variables[child, TRANSFORM] = len(functions)
        variables[child, IS_LINEAR] = cpd.transform.is_linear and cpd.residual_map.is_linear
        functions += [cpd.transform, cpd.residual_map, cpd.transform.invert(), cpd.residual_map.invert()]
        for term, effect in enumerate(
            cpd.effects, packed.variables[child, FIRST_TERM] + len(cpd.state_terms)
        ):
            if parents[child][effect.axis] in numeric:
                effects.append((parents[child][effect.axis], term, len(functions), child))
                functions.append(effect.function)
                slopes[packed.value_starts[term] : packed.value_starts[term + 1]] = np.repeat(
                    effect.slopes, 2 * cpd.shape[effect.axis]
                )
    effect_table = np.array(sorted(effects), np.int64).reshape(-1, 4)
    variables[:, FIRST_EFFECT] = np.searchsorted(effect_table[:, 0], np.arange(len(variables)))
    segments = [np.empty((0, 5))]
    for variable in numeric:
        bins = get_bin_values(columns[variable])
        scales[variable] = bins.resolution, np.average(bins.means, weights=bins.bin_weights)
        end_levels = np.cumsum(bins.probabilities) - bins.interval_bins
        segments.append(
            np.column_stack([bins.interval_bins, bins.lows, bins.highs, bins.probabilities, end_levels])
        )
        variables[variable + 1 :, FIRST_SEGMENT] += len(end_levels)
    knots = [np.column_stack([line.knots, line.values, np.append(line.slopes, 0)]) for line in functions]
    return PackedValues(
        variables,
        scales,
        np.ascontiguousarray(effect_table[:, 1:]),
        slopes,
        np.cumsum([0, *map(len, knots)]),
        np.concatenate([np.empty((0, 3)), *knots]),
        np.concatenate(segments),
    )


def attach_rows(values: PackedValues, cpds: PackedCPDs, rows: np.ndarray) -> PackedValues:
    """Return `values` with `rows` [numeric variable, row], and scratch arrays for one thread."""
    return values._replace(
        rows=np.ascontiguousarray(rows),
        current=np.full(len(values.variables), np.nan),
        effect_values=np.full(len(cpds.roots), np.nan),
    )


@compile_inlined
def is_gaussian(values: PackedValues, variable: int) -> bool:
    return values.variables[variable, TRANSFORM] >= 0


@compile_inlined
def _find_segment(values: PackedValues, function: int, point: float) -> np.uint64:
    first, count = values.function_starts[function], values.function_starts[function + 1] - 1
    count -= first
    while count > 1:
        half = count >> 1
        first += half * (values.knots[np.uint64(first + half), _KNOT] <= point)
        count -= half
    return np.uint64(first)


@compile_inlined
def apply_function(values: PackedValues, function: int, point: float) -> float:
    segment, knots = _find_segment(values, function, point), values.knots
    return knots[segment, _KNOT_VALUE] + knots[segment, _SLOPE] * (point - knots[segment, _KNOT])


@compile_inlined
def get_slope(values: PackedValues, function: int, point: float) -> float:
    return values.knots[_find_segment(values, function, point), _SLOPE]


@compile_inlined
def set_value(values: PackedValues, variable: int, value: float) -> None:
    """Give `variable` a number, or NaN, and update the effects that read it."""
    values.current[variable] = value
    for effect in range(
        values.variables[variable, FIRST_EFFECT], values.variables[variable + 1, FIRST_EFFECT]
    ):
        function_value = apply_function(values, values.effects[effect, FUNCTION], value)
        values.effect_values[values.effects[effect, TERM]] = function_value


@compile_inlined
def load_values(values: PackedValues, row: int) -> None:
    for variable in range(len(values.scales) if len(values.rows) else 0):
        if values.variables[variable, VALUE_INDEX] >= 0:
            set_value(values, variable, values.rows[values.variables[variable, VALUE_INDEX], row])


@compile_inlined
def compute_value(values: PackedValues, variable: int, score: float, location: float, scale: float) -> float:
    """Return the value of a Gaussian variable that has `score`."""
    transform = values.variables[variable, TRANSFORM]
    residual = apply_function(values, transform + INVERSE_RESIDUAL_MAP, score)
    return apply_function(values, transform + INVERSE_TRANSFORM, location + scale * residual)


@compile_inlined
def compute_score(values: PackedValues, variable: int, value: float, location: float, scale: float) -> float:
    transform = values.variables[variable, TRANSFORM]
    residual = (apply_function(values, transform, value) - location) / scale
    return apply_function(values, transform + RESIDUAL_MAP, residual)


@compile_inlined
def compute_score_slope(
    values: PackedValues, variable: int, value: float, location: float, scale: float
) -> float:
    """Return the derivative of the score with respect to the value."""
    transform = values.variables[variable, TRANSFORM]
    residual = (apply_function(values, transform, value) - location) / scale
    return get_slope(values, transform, value) * get_slope(values, transform + RESIDUAL_MAP, residual) / scale


@compile_subroutine
def compute_normal_mass(lower: float, upper: float) -> float:
    """Return the standard normal probability between two scores."""
    if lower > 0:  # The upper tail is mirrored, because differences of numbers near 1 round to zero.
        lower, upper = -upper, -lower
    return 0.5 * (math.erfc(-upper * math.sqrt(0.5)) - math.erfc(-lower * math.sqrt(0.5)))


@compile_subroutine
def compute_normal_quantile(level: float) -> float:
    """Return the standard normal quantile, by Newton's method on the logarithm of the tail."""
    log_tail = math.log(max(min(level, 1 - level), 1e-300))
    score = math.sqrt(max(-2 * log_tail - math.log(1 - 4 * math.pi * log_tail), 0.0))
    for _ in range(4):
        tail = 0.5 * math.erfc(score * math.sqrt(0.5))
        score += (math.log(tail) - log_tail) * tail * math.sqrt(2 * math.pi) * math.exp(score * score / 2)
    return score if level > 0.5 else -score
