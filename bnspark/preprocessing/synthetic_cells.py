"""Convert sampled states and numbers to cells of the type that a column had in training."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from bnspark.core.bin_values import get_bin_values
from bnspark.core.variables import ColumnEncoding
from bnspark.preprocessing.cell_types import convert_labels, convert_numbers, get_training_type
from bnspark.preprocessing.masking import RARE_LABEL
from bnspark.preprocessing.parsing.numbers import INTEGER_LIMIT, parse_numbers, to_string_array
from bnspark.preprocessing.parsing.values import to_arrow_array
from bnspark.sources.schemas import is_text


class CellDecoder:
    """Decodes one variable. `public_states` are its masked labels, and a value of fewer rows than `min_rows`
    is rare.

    `usable_fractions` [state] is the part of each state's rows that holds a value that may be written. The
    caller replaces the other rows' states. The placeholders of a model that knows no better stay in text.
    """

    def __init__(self, column: ColumnEncoding, public_states: tuple[str, ...], min_rows: int) -> None:
        self.column = column
        self.bin_count = len(column.edges) + 1 if column.edges else 0
        member_counts = dict(zip(column.infrequent_values, column.infrequent_counts, strict=False))
        members = {value: count for value, count in member_counts.items() if count >= min_rows}
        labels = {
            state: label
            for state, label in enumerate(column.states[self.bin_count :], self.bin_count)
            if label == public_states[state] and state != column.missing_state
        }
        values = [
            label
            for state, label in labels.items()
            if state != column.infrequent_state and not RARE_LABEL.fullmatch(label)
        ]
        self.data_type = _select_type(column, [*values, *members])
        if column.infrequent_state is not None and member_counts:
            del labels[column.infrequent_state]
        converted = convert_labels([*labels.values(), *members], self.data_type)
        # The cells are those of the states, then of the infrequent category's members, then a null.
        positions = np.full(len(column.states), len(converted))
        positions[list(labels)] = np.arange(len(labels))
        positions = np.append(positions, np.arange(len(labels), len(converted) + 1))
        self.cells = pa.concat_arrays([converted, pa.nulls(1, self.data_type)]).take(
            to_arrow_array(positions)
        )
        self.usable_fractions = np.array(self.cells[: len(column.states)].is_valid().to_pylist(), float)
        self.usable_fractions[: self.bin_count] = 1
        if column.missing_state is not None:
            self.usable_fractions[column.missing_state] = 1
        self.member_weights = np.array(list(members.values()), float)
        if members:
            self.usable_fractions[column.infrequent_state] = sum(members.values()) / sum(
                member_counts.values()
            )

    def decode_cells(
        self,
        states: np.ndarray,
        numbers: np.ndarray | None,
        is_missing: np.ndarray | None,
        generator: np.random.Generator,
    ) -> pa.Array:
        """Return a cell for each of `states`. `numbers` has the values of the rows whose state is a bin."""
        cells, indices = self.cells, states
        if len(self.member_weights):
            rows, indices = np.flatnonzero(states == self.column.infrequent_state), states.copy()
            probabilities = self.member_weights / self.member_weights.sum()
            indices[rows] = len(self.column.states) + generator.choice(
                len(probabilities), len(rows), p=probabilities
            )
        if numbers is not None:
            is_bin = states < self.bin_count
            numbers = get_bin_values(self.column).round_values(numbers[is_bin])
            indices = np.where(is_bin, len(cells) - 1 + np.cumsum(is_bin), indices)
            cells = pa.concat_arrays([cells, convert_numbers(numbers, self.data_type, self.column.decimal)])
        if is_missing is not None:
            indices = np.where(is_missing, len(self.cells) - 1, indices)
        return cells.take(to_arrow_array(indices))


def _select_type(column: ColumnEncoding, labels: list[str]) -> pa.DataType:
    """Return the type in training, or for CSV the type that `labels` and the bins imply."""
    data_type, strings = get_training_type(column), to_string_array(labels)
    if not is_text(data_type):
        return pa.string() if convert_labels(labels, data_type).null_count else data_type
    if not column.is_csv or column.verbatim or not (labels or column.edges):
        return data_type
    numbers = parse_numbers(strings)
    if not np.isnan(numbers).any():
        step = get_bin_values(column).resolution if column.edges else 1
        numbers = np.append(numbers, step)
        is_integer = step and ((numbers == np.floor(numbers)) & (np.abs(numbers) < INTEGER_LIMIT)).all()
        return pa.int64() if is_integer else pa.float64()
    if not column.edges:
        if {label.lower() for label in labels} <= {"true", "false"}:
            return pa.bool_()
        with suppress(pa.ArrowInvalid):
            return strings.cast(pa.date32()).type
    return data_type
