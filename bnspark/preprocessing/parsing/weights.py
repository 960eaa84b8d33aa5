"""Row weights, as integers: frequency weights as they are, and sampling weights in fixed point."""

import re
from typing import Self

import numpy as np
import pyarrow as pa

from bnspark.errors import DataError
from bnspark.preprocessing.parsing.numbers import INTEGER_LIMIT, format_number, parse_numbers
from bnspark.preprocessing.parsing.values import extract_values, get_unsupported_type

MAX_TOTAL_WEIGHT = 2**61  # Counts stay within int64 even if a pass counts every row twice.
_LONG_INTEGER = re.compile(r"-?[1-9]\d{15,}(?:\.0*)?")  # Too long to be parsed as a number.


class SamplingWeightColumn(str):
    """The name of a column of fractional weights, with their scale. See preprocessing/sampling_weights.py."""

    exponent: int  # A weight times 2 ** exponent, rounded, is its fixed-point value.
    unit: float  # The fixed-point weight that counts as one row.

    @classmethod
    def from_scale(cls, name: str, exponent: int, unit: float) -> Self:
        column = cls(name)
        column.exponent, column.unit = exponent, unit
        return column


def get_weight_unit(name: str | None) -> float:
    """Return the result of `parse_weights` that counts as one row. It is 1 for frequency weights."""
    return name.unit if isinstance(name, SamplingWeightColumn) else 1.0


def parse_weights(name: str, values: pa.Array, decimal: str | None = None) -> np.ndarray:
    """Return the weights in the column `name` as int64, in units of 1 / `get_weight_unit(name)` rows.

    Raises DataError as `read_weights` does, if their sum exceeds MAX_TOTAL_WEIGHT, or if one is fractional
    and `name` is not a `SamplingWeightColumn`.
    """
    weights = read_weights(name, values, decimal)
    if isinstance(name, SamplingWeightColumn):
        weights = np.maximum(np.rint(np.ldexp(weights, name.exponent)), weights > 0)
    elif (is_fractional := weights != np.floor(weights)).any():
        raise DataError(
            f"The weight column '{name}' holds a fractional weight, "
            f"{format_number(weights[is_fractional][0])}. This operation needs integer row counts."
        )
    check_total_weight(weights.sum())
    return weights.astype(np.int64)


def read_weights(name: str, values: pa.Array, decimal: str | None = None) -> np.ndarray:
    """Return the weights in the column `name`. Raises DataError unless each is a non-negative number."""
    if unsupported_type := get_unsupported_type(values.type):
        raise DataError(f"The weight column '{name}' must hold numbers, but its type is {unsupported_type}.")
    column = extract_values(name, values)
    is_string = isinstance(column.values, pa.Array)
    weights = column.expand_to_rows(
        parse_numbers(column.values, decimal) if is_string else column.values, np.nan
    )
    is_valid = (weights >= 0) & (weights < INTEGER_LIMIT)
    if not is_valid.all():
        index = int(is_valid.argmin())
        cell = values[index].as_py()
        has_mark = is_string and decimal is None and bool({".", ","} & set(str(cell)))
        raise DataError(
            f"The weight column '{name}' holds {_describe_invalid_weight(weights[index], cell, is_string)}. "
            "Weights are non-negative numbers."
            + " If they are written as 1,234 or 1.234 or 2,0, set `decimal`."
            * has_mark
        )
    return weights


def check_total_weight(total_weight: float) -> None:
    """Raise DataError if `total_weight` exceeds MAX_TOTAL_WEIGHT."""
    if total_weight > MAX_TOTAL_WEIGHT:
        raise DataError(f"The weights add up to more than the limit of {MAX_TOTAL_WEIGHT:,} rows.")


def _describe_invalid_weight(weight: float, cell: object, is_string: bool) -> str:
    if _LONG_INTEGER.fullmatch(str(cell)):
        weight = float(str(cell))
    if np.isnan(weight):
        return "a string that is not a weight" if is_string and cell is not None else "a missing weight"
    if weight >= INTEGER_LIMIT:
        return f"a weight that is too large: the limit for one row is {INTEGER_LIMIT - 1:,}"
    return f"a negative weight, {format_number(weight)}"
