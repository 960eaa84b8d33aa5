"""The columns that `impute` computes: model columns without missing values, and optional probabilities."""

import warnings
from typing import Any

import numpy as np
import pyarrow as pa

from bnspark import logging
from bnspark.core.execution import Chunk
from bnspark.core.missingness import augment_network
from bnspark.core.result import Result
from bnspark.core.variables import MISSING, ColumnEncoding, Treatment
from bnspark.inference.row_imputation import StateSelector
from bnspark.inference.row_solver import EncodedRows, create_solver
from bnspark.prediction.number_imputation import NumberSelector
from bnspark.prediction.predictor import find_unused_name
from bnspark.preprocessing.cell_counts import count_cells, describe_cells, format_names, summarize_cells
from bnspark.preprocessing.cell_types import convert_numbers
from bnspark.preprocessing.decoding import StateValues, decode_states
from bnspark.preprocessing.row_encoding import encode_evidence, find_present_columns
from bnspark.settings.inference import ROW_MEGABYTES, ImputeSettings

_NOT_IN_MODEL = "not in the model"
_MEDIAN_LEVEL = 0.5

# The values of a column's filled cells, and their probabilities.
type Fill = tuple[pa.Array, np.ndarray | None]


class Imputer:
    """Computes the replaced and the appended columns for one chunk of rows, on a thread or an executor.

    Its counters are: rows, impossible rows, then missing values by variable and unseen values by variable.
    """

    def __init__(self, result: Result, schema: pa.Schema, settings: ImputeSettings) -> None:
        self.variables, self.settings = result.variables, settings
        names = [column.name for column in self.variables if column.treatment != Treatment.LATENT]
        self.columns = find_present_columns(names, schema)
        self.empty_counters = np.zeros(2 + 2 * len(self.variables), np.int64)
        self.skip_reasons = dict.fromkeys(schema.names, _NOT_IN_MODEL)
        self.state_values: dict[int, StateValues] = {}  # By variable, for the columns that are filled.
        declared_states = result.manifest.get("settings", {}).get("missing_as_state") or ()
        allowed_states, derived_names = {}, {column.name for column in self.variables if column.source_column}
        for name in self.columns:
            variable = result.network.names.index(name)
            column, data_type = self.variables[variable], schema.field(name).type
            if name in derived_names:
                self.skip_reasons |= dict.fromkeys(
                    self.skip_reasons.keys() & {name, column.source_column}, "dates"
                )
                continue
            decoded = decode_states(column, data_type, settings)
            if reason := _get_skip_reason(column, decoded, name in declared_states):
                self.skip_reasons[name] = reason
                continue
            del self.skip_reasons[name]
            self.state_values[variable] = decoded
            is_real_state = np.array([state != column.missing_state for state in range(len(column.states))])
            allowed_states[variable] = decoded.value_counts > 0 if settings.draw else is_real_state
        self.replaced_fields = [
            pa.field(self.variables[variable].name, decoded.values.type)
            for variable, decoded in self.state_values.items()
        ]
        self.probability_names = _get_probability_names(
            [name for name in self.columns if settings.probabilities and name not in derived_names], schema
        )
        self.added_schema = pa.schema((name, pa.float64()) for name in self.probability_names.values())
        solver, self.indicated = create_solver(result, ROW_MEGABYTES)
        self.numeric_variables, self.number_selector = solver.numeric_variables, NumberSelector(solver)
        weights = {
            variable: decoded.value_fractions
            for variable, decoded in self.state_values.items()
            if not self.variables[variable].is_continuous
        }
        self.continuous_variables = [variable for variable in self.state_values if variable not in weights]
        allowed_states = {variable: allowed_states[variable] for variable in weights}
        augmented = augment_network(result.network, result.missingness)
        self.selector = StateSelector(augmented, weights, allowed_states, self.variables)

    def __call__(self, chunk: Chunk) -> tuple[pa.RecordBatch, np.ndarray]:
        """Return the columns of `replaced_fields` and of `added_schema`, and the counters for `chunk`."""
        rows, is_requested, cell_counts = self._encode_chunk(chunk.batch)
        # Seeds depend on the position, so that equal rows get independent draws.
        random = np.random.default_rng([self.settings.seed, chunk.key])
        fills, is_impossible, evidence = self._fill_states(rows, is_requested, random)
        for variable in self.continuous_variables:
            indices = np.flatnonzero(is_requested[variable])
            fills[variable], are_impossible = self._fill_numbers(rows, evidence, variable, indices, random)
            is_impossible[indices] |= are_impossible
        counters = np.concatenate([[len(chunk.batch), np.count_nonzero(is_impossible)], cell_counts.ravel()])
        return self._fill_columns(chunk.batch, is_requested, fills), counters

    def _fill_columns(
        self, batch: pa.RecordBatch, is_requested: np.ndarray, fills: dict[int, Fill]
    ) -> pa.RecordBatch:
        arrays = dict.fromkeys(self.added_schema.names, pa.nulls(batch.num_rows, pa.float64()))
        for variable in self.state_values:
            name, mask, (values, probabilities) = (
                self.variables[variable].name,
                is_requested[variable],
                fills[variable],
            )
            arrays[name] = _replace_cells(batch[name], mask, values)
            if probabilities is not None:
                probability_name = self.probability_names[name]
                arrays[probability_name] = _replace_cells(
                    arrays[probability_name], mask, pa.array(probabilities)
                )
        return pa.record_batch(list(arrays.values()), list(arrays))

    def _fill_states(
        self, rows: EncodedRows, is_requested: np.ndarray, random: np.random.Generator
    ) -> tuple[dict[int, Fill], np.ndarray, EncodedRows]:
        """Fill the discrete columns. Also return the mask of impossible rows, and the rows with the draws."""
        settings, is_requested, fills = self.settings, is_requested.copy(), {}
        is_requested[self.continuous_variables] = False
        seeds = (
            random.integers(1 << 64, size=(rows.codes.shape[1],), dtype=np.uint64) if settings.draw else None
        )
        selected = self.selector.select_states(
            rows.codes, rows.values, is_requested, seeds, settings.probabilities
        )
        for variable, decoded in self.state_values.items():
            if variable in self.continuous_variables:
                continue
            mask, probabilities = is_requested[variable], None
            states = selected.states[variable, mask]
            levels = random.random(len(states)) if settings.draw else _MEDIAN_LEVEL
            if selected.probabilities is not None:
                probabilities = selected.probabilities[variable, mask] * decoded.value_fractions[states]
            fills[variable] = decoded.values.take(decoded.select_values(states, levels)), probabilities
        if settings.draw and self.continuous_variables:
            rows = EncodedRows(rows.codes.copy(), rows.values.copy(), rows.is_present)
            np.copyto(rows.codes[: len(is_requested)], selected.states, where=is_requested)
        return fills, selected.is_impossible, rows

    def _fill_numbers(
        self,
        rows: EncodedRows,
        evidence: EncodedRows,
        variable: int,
        indices: np.ndarray,
        random: np.random.Generator,
    ) -> tuple[Fill, np.ndarray]:
        """Fill a continuous column at the row `indices`. A draw becomes `evidence` for later draws."""
        settings, selector, probabilities = self.settings, self.number_selector, None
        levels = random.random(len(indices)) if settings.draw else None
        selected = marginal = selector.select_numbers(evidence.select_rows(indices), variable, levels)
        if settings.draw:
            evidence.codes[variable, indices] = selected.states
            evidence.values[self.numeric_variables.index(variable), indices] = selected.numbers
        if settings.probabilities:
            if settings.draw:
                marginal = selector.select_numbers(rows.select_rows(indices), variable, None)
            probabilities = marginal.posteriors[selected.states, np.arange(len(indices))]
        data_type = self.state_values[variable].values.type
        values = convert_numbers(
            selected.numbers, data_type, settings.decimal or self.variables[variable].decimal
        )
        return (values, probabilities), selected.is_impossible

    def _encode_chunk(self, batch: pa.RecordBatch) -> tuple[EncodedRows, np.ndarray, np.ndarray]:
        """Return the rows with their indicators, the mask of the cells to fill, and the cell counts."""
        rows = encode_evidence(self.variables, self.indicated, batch, self.settings)
        codes = rows.codes[: len(self.variables)]
        cell_counts, is_requested = count_cells(codes), np.zeros(codes.shape, bool)
        for variable, column in enumerate(self.variables):
            is_missing = codes[variable] == (
                MISSING if column.missing_state is None else column.missing_state
            )
            cell_counts[0, variable] = np.count_nonzero(is_missing)
            if variable in self.state_values:
                is_requested[variable], codes[variable, is_missing] = is_missing, MISSING
        return rows, is_requested, cell_counts

    def report_counters(self, counters: np.ndarray | None) -> dict[str, Any]:
        """Log and return a summary of `counters`. A lazy output has None: only the columns are known."""
        row_count, impossible_count, *cell_counts = (
            self.empty_counters if counters is None else counters
        ).tolist()
        summary = summarize_cells(self.variables, np.reshape(cell_counts, (2, -1)), self.columns, None)
        missing_counts = summary.pop("empty_cells")
        filled = {name: count for name, count in missing_counts.items() if name not in self.skip_reasons}
        unfilled = {name: count for name, count in missing_counts.items() if name in self.skip_reasons}
        if filled:
            logging.log_note(f"Filled {sum(filled.values()):,} cells, in: {format_names(list(filled))}.")
        for line in describe_cells(summary | {"empty_cells": {}}):
            logging.log_note(line)
        self._log_limitations(None if counters is None else missing_counts)
        if impossible_count:
            logging.log_note(
                f"{impossible_count:,} incomplete rows have probability zero under this model. They were "
                "filled with each zero probability replaced by a small number."
            )
        return {
            "rows": row_count,
            "impossible_rows": impossible_count,
            "filled_cells": filled,
            "unfilled_cells": unfilled,
            "skipped_columns": self.skip_reasons,
            **summary,
            "added_columns": self.added_schema.names,
        }

    def _log_limitations(self, missing_counts: dict[str, int] | None) -> None:
        """Name the columns that are not filled, and those that are filled although missing is a state."""
        affected_names = set(self.columns if missing_counts is None else missing_counts)
        names_by_reason: dict[str, list[str]] = {}
        for name, reason in self.skip_reasons.items():
            if reason == _NOT_IN_MODEL or name in affected_names:
                names_by_reason.setdefault(reason, []).append(name)
        for reason, names in names_by_reason.items():
            logging.log_note(f"Not filled ({reason}): {format_names(names)}.")
        columns = (self.variables[variable] for variable in self.state_values)
        if names := [
            column.name
            for column in columns
            if column.missing_state is not None and column.name in affected_names
        ]:
            logging.log_note(
                f"The model has a state for the missing values of: {format_names(names)}. They were filled "
                "from the other states, which assumes that they are missing completely at random. A model "
                'learned with `missing="auto"` is more accurate.'
            )


def _get_skip_reason(column: ColumnEncoding, decoded: StateValues, is_declared_state: bool) -> str | None:
    """Return why the missing values of `column` stay missing, or None if they are filled."""
    if column.missing_state is not None:
        if len(column.states) == 1:
            return "no value was observed in training"
        if is_declared_state:
            return "missing was declared a state"
        if len(column.states) == 2:
            return "a flag that has one value or is missing"
    return None if len(decoded.values) else f"no state is a value of type {decoded.values.type}"


def _get_probability_names(names: list[str], schema: pa.Schema) -> dict[str, str]:
    """Return the name of the probability column for each of `names`. Warns if the default name is in use."""
    output_names: dict[str, str] = {}
    for name in names:
        default_name = f"{name}_probability"
        output_names[name] = find_unused_name(default_name, [*schema.names, *output_names.values()])
        if output_names[name] != default_name:
            warnings.warn(
                f"The input already has a column '{default_name}', so the new column is named "
                f"'{output_names[name]}'.",
                stacklevel=5,
            )
    return output_names


def _replace_cells(cells: pa.Array, mask: np.ndarray, values: pa.Array) -> pa.Array:
    """Return the decoded `cells`, with `values` in order at the rows of `mask`."""
    if isinstance(cells, pa.DictionaryArray):
        cells = cells.dictionary_decode()
    if pa.types.is_null(cells.type):
        cells = pa.nulls(len(cells), values.type)
    if not len(values):
        return cells
    indices = np.arange(len(cells))  # Arrow's replace_with_mask does not support every type.
    indices[mask] = len(cells) + np.arange(len(values))
    return pa.concat_arrays([cells, values.cast(cells.type)]).take(indices)
