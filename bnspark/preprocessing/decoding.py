"""Map state codes back to cell values of a column's type. This is the inverse of encoders.py."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import types

from bnspark.core.variables import BIN_QUANTILE_LEVELS, ColumnEncoding
from bnspark.errors import DataError
from bnspark.preprocessing.cell_types import convert_labels, get_training_type
from bnspark.preprocessing.discretization import estimate_bin_quantiles
from bnspark.preprocessing.encoders import encode_column
from bnspark.preprocessing.masking import RARE_LABEL
from bnspark.preprocessing.parsing.numbers import format_number, parse_numbers, to_string_array
from bnspark.settings import ReadSettings
from bnspark.sources.schemas import is_text

_TICK_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_INTEGER_TYPE_NAME = re.compile(r"u?int\d+")


@dataclass(frozen=True)
class StateValues:
    """The values that stand for each state, in state order.

    A category has one value, a bin has its quantiles, and the infrequent category has its members. A state
    has none if it is the missing state, if it is masked, or if the column's type cannot represent it.
    """

    values: pa.Array
    value_counts: np.ndarray  # int64 [state]
    value_fractions: np.ndarray  # [state]: the fraction of the state's probability that one value has.

    def select_values(self, states: np.ndarray, levels: np.ndarray | float) -> np.ndarray:
        """Return the index into `values` for each of `states`. `levels` in [0, 1) select within a state."""
        offsets = np.cumsum(self.value_counts) - self.value_counts
        return offsets[states] + (self.value_counts[states] * levels).astype(np.int64)


def decode_states(column: ColumnEncoding, data_type: pa.DataType, settings: ReadSettings) -> StateValues:
    """Return the values of `data_type` that `encode_column` maps to each state of `column`.

    A column of the null type gets the type that it had in training, or else strings.
    """
    if types.is_null(data_type):
        data_type = get_training_type(column)
    bin_count = len(column.edges) + 1 if column.edges else 0
    state_labels = _format_bin_values(column, data_type) if bin_count else []
    for state, label in enumerate(column.states[bin_count:], bin_count):
        if state == column.infrequent_state:
            state_labels.append(list(column.infrequent_values))
        else:
            state_labels.append(
                [] if state == column.missing_state or RARE_LABEL.fullmatch(label) else [label]
            )
    states = np.repeat(np.arange(len(state_labels)), list(map(len, state_labels)))
    labels = [label for group in state_labels for label in group]
    if is_text(data_type) and (settings.decimal or column.decimal) == "," and not column.verbatim:
        is_number = ~np.isnan(parse_numbers(to_string_array(labels)))
        labels = [
            label.replace(".", ",") if flag else label for label, flag in zip(labels, is_number, strict=True)
        ]
    values = convert_labels(labels, data_type)
    is_valid = np.zeros(len(labels), bool)
    with suppress(DataError):  # No value of a nested type has a state.
        is_valid = encode_column(column, values, settings) == states
    value_counts = np.bincount(states[is_valid], minlength=len(column.states))
    value_fractions = (value_counts > 0).astype(float)
    if column.infrequent_state is not None:  # The counts of its members are not stored.
        value_fractions[column.infrequent_state] /= max(len(column.infrequent_values), 1)
    return StateValues(values.filter(is_valid), value_counts, value_fractions)


def _format_bin_values(column: ColumnEncoding, data_type: pa.DataType) -> list[list[str]]:
    """Return the quantiles of each bin, rounded to the precision of `data_type` without leaving the bin."""
    edges = np.array(column.edges)
    fraction_digits = _get_fraction_digits(data_type)
    if column.bin_quantiles:
        quantiles = np.reshape(column.bin_quantiles, (-1, len(BIN_QUANTILE_LEVELS)))
    else:
        quantiles = estimate_bin_quantiles(column.edges)
        has_integer_edges = column.source_type == "string" and (edges == np.floor(edges)).all()
        if has_integer_edges or _INTEGER_TYPE_NAME.fullmatch(column.source_type):
            fraction_digits = 0
    if fraction_digits is not None:
        scale = 10.0**fraction_digits
        # Rounding removes the error of the product, which would move a bound by one step.
        bounds = np.ceil(np.round(np.array([-np.inf, *edges, np.inf]) * scale, 6))[:, None]
        quantiles = np.clip(np.rint(quantiles * scale), bounds[:-1], bounds[1:] - 1) / scale
    return [list(map(format_number, bin_quantiles)) for bin_quantiles in quantiles.tolist()]


def _get_fraction_digits(data_type: pa.DataType) -> int | None:
    if types.is_decimal(data_type):
        return int(data_type.scale)
    if types.is_duration(data_type):
        return _TICK_DIGITS[data_type.unit]
    return 0 if types.is_integer(data_type) else None
