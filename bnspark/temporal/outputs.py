"""The rows that `forecast` writes, and the columns that `filter` and `smooth` append."""

from typing import Any

import numpy as np
import pyarrow as pa

from bnspark import logging
from bnspark.core.execution import Chunk
from bnspark.core.result import Result
from bnspark.inference.row_errors import count_errors
from bnspark.prediction.predictor import Predictor, find_unused_name
from bnspark.preprocessing.cell_counts import count_cells
from bnspark.preprocessing.row_encoding import encode_evidence
from bnspark.preprocessing.series.tables import TIME_VALUE, SeriesTable
from bnspark.settings.inference import PredictSettings
from bnspark.settings.temporal import SeriesSettings
from bnspark.temporal.estimation import estimate_rows, forecast_steps
from bnspark.temporal.inference.posteriors import DEVIATION, Marginals, Request
from bnspark.temporal.scoring import convert_to_scores
from bnspark.temporal.series_rows import KEY_COLUMNS, SeriesRows
from bnspark.temporal.step_model import create_step_result
from bnspark.temporal.step_times import advance_times, convert_times, select_time_type
from bnspark.temporal.template import Template


class _PosteriorWriter:
    """Converts the posteriors of `target` to the columns and the counters of a `Predictor`."""

    def __init__(self, result: Result, target: str, schema: pa.Schema, settings: SeriesSettings) -> None:
        self.template, self.settings = Template(result), settings
        self.target = self.template.get_variable(target)
        reading = PredictSettings(decimal=settings.decimal, null_values=settings.null_values)
        self.predictor = Predictor(create_step_result(result), self.target, schema, reading)
        self.columns = [*self.predictor.columns, *KEY_COLUMNS]
        self.empty_counters = self.predictor.empty_counters
        extra_names = ["standard_error"]
        if self.predictor.is_continuous:
            extra_names = ["prediction_deviation", "standard_error", "prediction_standard_error"]
        self.types = self.predictor.get_output_types() | dict.fromkeys(extra_names, pa.float64())
        del self.types["log_likelihood"]

    def create_request(self, is_smoothing: bool = False) -> Request:
        settings = self.settings
        return Request(is_smoothing, False, False, settings.interval_level, settings.samples, settings.seed)

    def encode_chunk(self, chunk: Chunk) -> tuple[SeriesRows, np.ndarray]:
        """Return the rows, and their counts of missing and unseen cells."""
        variables = self.template.variables
        rows = encode_evidence(variables, (), chunk.batch, self.settings)
        series = SeriesRows.from_encoded(variables, self.template.is_static, rows, chunk.batch)
        return series, count_cells(rows.codes)

    def build_columns(
        self, marginals: Marginals, cell_counts: np.ndarray
    ) -> tuple[list[pa.Array], np.ndarray]:
        """Return an array for each of `types`, and the counters."""
        zeros = np.zeros(len(marginals.positions))
        scores = convert_to_scores(marginals, self.predictor.classes.states, zeros, zeros)
        arrays = self.predictor.build_arrays(scores, np.empty((0, len(zeros)), np.int32))
        columns = dict(zip(self.predictor.get_output_types(), arrays, strict=True)) | {
            "prediction_deviation": pa.array(marginals.summaries[DEVIATION]),
            "standard_error": pa.array(marginals.standard_errors[0]),
            "prediction_standard_error": pa.array(marginals.standard_errors[1]),
        }
        counters = np.concatenate(
            [[len(zeros), 0], cell_counts.ravel(), count_errors(scores.standard_errors)]
        )
        return [columns[name] for name in self.types], counters

    def summarize_counters(self, counters: np.ndarray | None, schema: pa.Schema) -> dict[str, Any]:
        """A lazy output has no `counters`, and its rows state their own errors."""
        report = self.predictor.report_counters(self.empty_counters if counters is None else counters)
        del report["impossible_rows"]
        return report | {"added_columns": schema.names}


class StateEstimator(_PosteriorWriter):
    """Computes the filtered or smoothed posterior of `target` in each row of a chunk of `order_series`."""

    def __init__(
        self, result: Result, target: str, schema: pa.Schema, settings: SeriesSettings, is_smoothing: bool
    ) -> None:
        super().__init__(result, target, schema, settings)
        self.request = self.create_request(is_smoothing)
        names = {name: find_unused_name(name, schema.names) for name in self.types}
        self.output_schema = pa.schema(zip(names.values(), self.types.values(), strict=True))
        for default_name, name in names.items():
            if name != default_name:
                logging.log_note(
                    f"The input has a column '{default_name}', so the new one is named '{name}'."
                )

    def __call__(self, chunk: Chunk) -> tuple[pa.RecordBatch, np.ndarray]:
        rows, cell_counts = self.encode_chunk(chunk)
        codes, indices = rows.cells.codes[self.target], np.arange(len(rows))
        rows.cells.hide_cells(self.target, codes == self.template.variables[self.target].missing_state)
        marginals = estimate_rows(self.template, rows, {self.target: indices}, self.request).marginals
        observed = indices[codes >= 0]  # Such a row may not be the one that represents its step.
        marginals[self.target].store_points(
            observed, codes[observed], rows.cells.get_values(self.target, observed)
        )
        arrays, counters = self.build_columns(marginals[self.target], cell_counts)
        return pa.RecordBatch.from_arrays(arrays, schema=self.output_schema), counters

    def report_counters(self, counters: np.ndarray | None) -> dict[str, Any]:
        return self.summarize_counters(counters, self.output_schema)


class Forecaster(_PosteriorWriter):
    """Computes a row for each entity in a chunk of `table`, and each of the next `horizon` steps."""

    def __init__(
        self, result: Result, target: str, horizon: int, table: SeriesTable, settings: SeriesSettings
    ) -> None:
        super().__init__(result, target, table.schema, settings)
        self.horizon, dynamics, profile = horizon, self.template.dynamics, table.profile
        self.entity_column = dynamics.entity_column
        self.time_type = select_time_type(
            table.schema.field(dynamics.time_column).type, dynamics, [profile.min_time, profile.max_time]
        )
        keys = {dynamics.time_column: self.time_type}
        if self.entity_column is not None:
            keys = {self.entity_column: table.schema.field(self.entity_column).type} | keys
            self.columns = list(dict.fromkeys([*self.columns, self.entity_column]))
        added = {"step": pa.int64()} | self.types
        names = [find_unused_name(name, list(added)) for name in keys]
        self.output_schema = pa.schema([*zip(names, keys.values(), strict=True), *added.items()])

    def __call__(self, chunk: Chunk) -> tuple[pa.RecordBatch, np.ndarray]:
        rows, cell_counts = self.encode_chunk(chunk)
        marginals = forecast_steps(self.template, rows, self.target, self.horizon, self.create_request())
        arrays, counters = self.build_columns(marginals, cell_counts)
        last_rows = np.repeat(rows.last_rows, self.horizon)
        steps = np.tile(np.arange(1, self.horizon + 1), len(rows.last_rows))
        times = advance_times(chunk.batch[TIME_VALUE].to_numpy()[last_rows], steps, self.template.dynamics)
        keys = [convert_times(times, self.time_type), pa.array(steps)]
        if self.entity_column is not None:
            keys.insert(0, chunk.batch[self.entity_column].take(last_rows).cast(self.output_schema[0].type))
        return pa.RecordBatch.from_arrays([*keys, *arrays], schema=self.output_schema), counters

    def report_counters(self, counters: np.ndarray | None) -> dict[str, Any]:
        report = self.summarize_counters(counters, self.output_schema)
        report["columns"] = report.pop("added_columns")
        return {"entities": report["rows"] // self.horizon, "horizon": self.horizon} | report
