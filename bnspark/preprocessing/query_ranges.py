"""Ranges in the evidence of a query, such as `>60`, `>=20,<30`, `20<=age<30` and `[20, 30)`."""

import re
from collections.abc import Sequence
from math import floor, inf, nan, nextafter
from typing import NamedTuple

import numpy as np

from bnspark.core.bin_values import get_bin_values
from bnspark.core.variables import ColumnEncoding
from bnspark.errors import SettingsError
from bnspark.inference.evidence import Interval

_NUMBER = r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*"
_CONDITION = re.compile(rf"\s*([<>]=?){_NUMBER}")
_CHAINED_COMPARISON = re.compile(rf"{_NUMBER}<(=?)[^<>]*(<=?){_NUMBER}")
_BRACKETS = re.compile(rf"\s*([\[(]){_NUMBER},{_NUMBER}([\])])\s*")
_GRID_TOLERANCE = 1e-6  # In steps of the resolution. It absorbs the error of a division.


class Condition(NamedTuple):
    operator: str  # <, <=, > or >=
    bound: float


def parse_range(text: str) -> list[Condition] | None:
    """Return the conditions that `text` places on a number, or None if it is not a range."""
    if match := _CHAINED_COMPARISON.fullmatch(text):
        text = f">{match[2]}{match[1]},{match[3]}{match[4]}"
    elif match := _BRACKETS.fullmatch(text):
        text = f">{'=' * (match[1] == '[')}{match[2]},<{'=' * (match[4] == ']')}{match[3]}"
    matches = list(map(_CONDITION.fullmatch, text.split(",")))
    conditions = [Condition(match[1], float(match[2])) for match in matches if match]
    return conditions if len(conditions) == len(matches) else None


def encode_numeric_range(
    column: ColumnEncoding, conditions: Sequence[Condition]
) -> tuple[Interval, np.ndarray]:
    """Return the interval of a binned column, and the fraction of each state's values that it contains."""
    bin_values = get_bin_values(column)
    interval = _to_interval(conditions, bin_values.resolution)
    if interval.lower >= interval.upper:
        raise SettingsError(f"The range for '{column.name}' contains none of its values.")
    if interval.upper == nextafter(interval.lower, inf) < inf:
        raise SettingsError(f"The range for '{column.name}' is a single value. Give the value instead.")
    lower, upper = interval.compute_bin_levels(bin_values)
    fractions = upper - lower
    if not fractions.any():  # As a single value does, a range outside the training data selects its bins.
        bounds = np.array([-inf, *bin_values.boundaries, inf])
        fractions = (bounds[:-1] < interval.upper) & (bounds[1:] > interval.lower)
    return interval, np.append(fractions / fractions.max(), np.zeros(len(column.states) - len(fractions)))


def encode_categorical_range(column: ColumnEncoding, conditions: Sequence[Condition]) -> np.ndarray | None:
    """Return whether each state is a number in the range, or None if the states are not numbers."""
    numbers = np.array(list(map(parse_finite_number, column.states)))
    if np.isfinite(numbers).sum() < min(2, len(numbers)):
        return None
    lower, upper = _to_interval(conditions, 0)
    likelihood = ((lower <= numbers) & (numbers < upper)).astype(float)
    if column.infrequent_state is not None and column.infrequent_values:
        numbers = np.array(list(map(parse_finite_number, column.infrequent_values)))
        likelihood[column.infrequent_state] = ((lower <= numbers) & (numbers < upper)).mean()
    if not likelihood.any():
        raise SettingsError(f"The range for '{column.name}' contains none of its values.")
    return likelihood


def parse_finite_number(text: str) -> float:
    """Return the number in `text`, or NaN."""
    number = float(text) if re.fullmatch(_NUMBER, text) else nan
    return number if abs(number) < inf else nan


def _to_interval(conditions: Sequence[Condition], resolution: float) -> Interval:
    """With a resolution, the ends lie between two multiples: for integers, `>60` starts at 60.5."""
    lower, upper = -inf, inf
    for operator, bound in conditions:
        is_above = operator in (">", "<=")  # Whether the cut lies just above `bound`, not just below it.
        if resolution and abs(bound) < inf:
            shift = _GRID_TOLERANCE if is_above else -_GRID_TOLERANCE
            cut = (floor(bound / resolution + shift) + 0.5) * resolution
        else:
            cut = nextafter(bound, inf) if is_above else bound
        lower, upper = (max(lower, cut), upper) if operator[0] == ">" else (lower, min(upper, cut))
    return Interval(lower, upper)
