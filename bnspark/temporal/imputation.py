"""`impute` for a dynamic model: each missing cell is smoothed over the whole series of its entity."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from bnspark.core.bin_values import get_bin_values, round_to_resolution
from bnspark.core.execution import Chunk
from bnspark.core.result import Result
from bnspark.prediction.imputer import Fill, Imputer
from bnspark.preprocessing.cell_types import convert_numbers
from bnspark.settings.inference import ImputeSettings
from bnspark.settings.temporal import ROW_SAMPLE_COUNT
from bnspark.temporal.estimation import estimate_rows
from bnspark.temporal.inference.posteriors import MEAN, Marginals, Request
from bnspark.temporal.series_rows import KEY_COLUMNS, SeriesRows
from bnspark.temporal.step_model import create_step_result
from bnspark.temporal.template import Template

_MIN_PROBABILITY = 1e-300


class SeriesImputer(Imputer):
    """An `Imputer` for the chunks of `order_series`."""

    def __init__(self, result: Result, schema: pa.Schema, settings: ImputeSettings) -> None:
        self.template = Template(result)
        super().__init__(create_step_result(result), schema, settings)
        self.columns += KEY_COLUMNS

    def __call__(self, chunk: Chunk) -> tuple[pa.RecordBatch, np.ndarray]:
        settings, template = self.settings, self.template
        encoded, is_requested, cell_counts = self._encode_chunk(chunk.batch)
        rows = SeriesRows.from_encoded(self.variables, template.is_static, encoded, chunk.batch)
        requested_rows = {variable: np.flatnonzero(is_requested[variable]) for variable in self.state_values}
        request = Request(is_smoothing=True, sample_count=ROW_SAMPLE_COUNT, seed=settings.seed)
        marginals = selections = {}
        if settings.probabilities or not settings.draw:
            marginals = selections = estimate_rows(template, rows, requested_rows, request).marginals
        if settings.draw:
            request = replace(request, is_drawing=True)
            selections = estimate_rows(template, rows, requested_rows, request).marginals
        random = np.random.default_rng([settings.seed, chunk.key])
        fills = {
            variable: self._select_values(variable, selections[variable], marginals.get(variable), random)
            for variable in self.state_values
        }
        counters = np.concatenate([[len(rows), 0], cell_counts.ravel()])
        return self._fill_columns(chunk.batch, is_requested, fills), counters

    def _select_values(
        self, variable: int, selection: Marginals, marginals: Marginals | None, random: np.random.Generator
    ) -> Fill:
        """Return the mean or the mode of `selection`, with its probability under `marginals`."""
        settings, column, decoded = self.settings, self.variables[variable], self.state_values[variable]
        if column.is_continuous:
            # A series may drift beyond the range of the training rows, so the numbers are not clipped to it.
            bins = get_bin_values(column)
            numbers = round_to_resolution(np.nan_to_num(selection.summaries[MEAN]), bins.resolution)
            states, fractions = bins.find_bins(numbers), np.ones(len(column.states))
            values = convert_numbers(numbers, decoded.values.type, settings.decimal or column.decimal)
        else:
            fractions = decoded.value_fractions
            states = ((selection.probabilities + _MIN_PROBABILITY) * fractions).argmax(axis=1)
            levels = random.random(len(states)) if settings.draw else 0.5
            values = decoded.values.take(decoded.select_values(states, levels))
        if marginals is None or not settings.probabilities:
            return values, None
        return values, marginals.probabilities[np.arange(len(states)), states] * fractions[states]
