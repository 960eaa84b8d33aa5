"""The columns that `predict` appends to a table: prediction, class probabilities and log-likelihood."""

import warnings
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from bnspark import logging
from bnspark.core.execution import Chunk
from bnspark.core.result import Result
from bnspark.inference.costs import minimize_expected_cost
from bnspark.inference.row_errors import (
    ERROR_COUNTER_COUNT,
    LAZY_OUTPUT_NOTE,
    count_errors,
    describe_errors,
    summarize_errors,
)
from bnspark.inference.row_inference import RowScorer, RowScores
from bnspark.inference.row_solver import create_solver
from bnspark.preprocessing.cell_counts import count_cells, describe_cells, summarize_cells
from bnspark.preprocessing.encoders import encode_column
from bnspark.preprocessing.parsing.numbers import to_string_array
from bnspark.preprocessing.row_encoding import encode_evidence, find_present_columns
from bnspark.preprocessing.target_classes import TargetClasses
from bnspark.settings.inference import PredictSettings

_PROBABILITIES_TYPE = pa.map_(pa.string(), pa.float64())
_ESTIMATE_NAMES = ("prediction", "prediction_lower", "prediction_upper")


class Predictor:
    """Computes the appended columns for one chunk of rows, on a thread or an executor.

    Its counters are: rows, impossible rows, missing values by variable, unseen values by variable, and
    those of `count_errors`. With `costs` [actual class, predicted class], it minimizes the expected cost.
    """

    def __init__(
        self,
        result: Result,
        target: int | None,
        schema: pa.Schema,
        settings: PredictSettings,
        costs: np.ndarray | None = None,
    ) -> None:
        self.variables = result.variables
        self.target = target
        self.settings = settings
        self.costs = costs
        self.columns = find_present_columns(result.network.names, schema)
        self.empty_counters = np.zeros(2 + 2 * len(self.variables) + ERROR_COUNTER_COUNT, np.int64)
        self.input_names = schema.names
        class_states = None
        if target is not None:
            self.classes = TargetClasses(self.variables[target])
            class_states = self.classes.states
            self.class_labels = to_string_array(self.classes.labels)
            self.values = get_class_values(self.classes, schema, settings)
        self.is_continuous = target is not None and self.variables[target].is_continuous
        solver, self.indicated = create_solver(result, settings.memory_limit)
        self.scorer = RowScorer(solver, target, class_states, len(self.indicated), settings.interval_level)

    def get_output_types(self) -> dict[str, pa.DataType]:
        """Return the type of each appended column, by its default name."""
        if self.target is None:
            return {"log_likelihood": pa.float64()}
        return {
            **(
                dict.fromkeys(_ESTIMATE_NAMES, pa.float64())
                if self.is_continuous
                else {"prediction": self.values.type}
            ),
            **({} if self.costs is None else {"expected_cost": pa.float64()}),
            "probabilities": _PROBABILITIES_TYPE,
            "log_likelihood": pa.float64(),
        }

    @cached_property
    def output_names(self) -> dict[str, str]:
        """Maps each default name to a name that does not collide with an input column."""
        return {name: find_unused_name(name, self.input_names) for name in self.get_output_types()}

    @cached_property
    def output_schema(self) -> pa.Schema:
        return pa.schema(
            [(self.output_names[name], data_type) for name, data_type in self.get_output_types().items()]
        )

    def warn_about_renamed_columns(self) -> None:
        """Warn about each appended column that cannot have its default name."""
        for default_name, name in self.output_names.items():
            if name != default_name:
                warnings.warn(
                    f"The input already has a column '{default_name}', so the new column is named '{name}'.",
                    stacklevel=4,
                )

    def __call__(self, chunk: Chunk) -> tuple[pa.RecordBatch, np.ndarray]:
        """Return the appended columns and the counters for `chunk`."""
        rows = encode_evidence(self.variables, self.indicated, chunk.batch, self.settings, self.target)
        scores, codes = self.scorer.score(rows), rows.codes[: len(self.variables)]
        impossible_count = np.count_nonzero(scores.log_likelihoods == -np.inf)
        counters = np.concatenate(
            [
                [chunk.batch.num_rows, impossible_count],
                count_cells(codes).ravel(),
                count_errors(scores.standard_errors),
            ]
        )
        return pa.RecordBatch.from_arrays(
            self.build_arrays(scores, codes), schema=self.output_schema
        ), counters

    def build_arrays(self, scores: RowScores, codes: np.ndarray) -> list[pa.Array]:
        """Return the appended columns, in the order of `get_output_types`."""
        log_likelihoods = pa.array(scores.log_likelihoods)
        if self.target is None:
            return [log_likelihoods]
        class_count = len(scores.log_posteriors)
        null_mask = None if scores.possible.all() else ~scores.possible
        offsets = np.concatenate([[0], np.cumsum(scores.possible) * class_count]).astype(np.int32)
        class_indices = np.tile(np.arange(class_count, dtype=np.int32), offsets[-1] // class_count)
        probabilities = pa.MapArray.from_arrays(
            pa.array(offsets, mask=None if null_mask is None else np.append(null_mask, False)),
            self.class_labels.take(class_indices),
            pa.array(np.exp(scores.log_posteriors.T[scores.possible]).ravel()),
            _PROBABILITIES_TYPE,
        )
        if self.is_continuous:
            estimates = [pa.array(np.ascontiguousarray(line), mask=null_mask) for line in scores.estimates]
            return [*estimates, probabilities, log_likelihoods]
        classes, *expected_costs = (pa.array(line, mask=null_mask) for line in self.select_classes(scores))
        return [self.values.take(classes), *expected_costs, probabilities, log_likelihoods]

    def select_classes(self, scores: RowScores) -> tuple[np.ndarray, ...]:
        """Return the predicted class of each row and, with `costs`, its expected cost."""
        if self.costs is None:
            return (scores.select_best_states(),)
        return minimize_expected_cost(self.costs, np.exp(scores.log_posteriors))

    def report_counters(self, counters: np.ndarray | None) -> dict[str, Any]:
        """Log and return a summary of `counters`. A lazy output has None: only absent columns are known."""
        counts, error_counts = np.split(
            self.empty_counters if counters is None else counters, [-ERROR_COUNTER_COUNT]
        )
        row_count, impossible_count, *cell_counts = counts.tolist()
        report = {"rows": row_count, "impossible_rows": impossible_count}
        report |= summarize_cells(self.variables, np.reshape(cell_counts, (2, -1)), self.columns, self.target)
        for line in describe_cells(report):
            logging.log_note(line)
        if impossible_count:
            logging.log_note(
                f"{impossible_count:,} rows have probability zero under this model. Their log_likelihood is "
                "-inf, and their prediction is null unless the value of the target is the only cause."
            )
        if errors := summarize_errors(error_counts):
            logging.log_note(describe_errors(errors))
        elif counters is None and (report["absent_columns"] or not self.scorer.solver.is_tabular):
            logging.log_note(LAZY_OUTPUT_NOTE)
        return report | errors | {"added_columns": self.output_schema.names}


def find_unused_name(default_name: str, existing_names: list[str]) -> str:
    """Return `default_name`, with a numeric suffix if it exists. Like Spark, this ignores case."""
    folded_names = {name.casefold() for name in existing_names}
    name, suffix = default_name, 1
    while name.casefold() in folded_names:
        suffix += 1
        name = f"{default_name}_{suffix}"
    return name


def get_class_values(classes: TargetClasses, schema: pa.Schema, settings: PredictSettings) -> pa.Array:
    """Return each class as a value of the target column's type if all convert exactly, else as its label."""
    column, labels = classes.column, to_string_array(classes.labels)
    if column.edges or column.infrequent_state is not None:
        return labels
    data_types = [schema.field(column.name).type] if column.name in schema.names else []
    with suppress(ValueError):  # Parameterized types have no alias.
        training_type = pa.type_for_alias(column.source_type)
        # Spark has no unsigned integers.
        data_types.append(pa.int64() if pa.types.is_unsigned_integer(training_type) else training_type)
    for data_type in data_types:
        with suppress(pa.ArrowException):
            values = labels.cast(data_type)
            if np.array_equal(encode_column(column, values, settings), classes.states):
                return values
    return labels
