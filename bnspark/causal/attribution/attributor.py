"""The columns that `attribute` appends to a table."""

import warnings
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import expit

from bnspark import logging
from bnspark.causal.attribution.contributions import PredictionExplainer
from bnspark.causal.attribution.root_causes import RootCauseScorer, rank_variables
from bnspark.causal.attribution.targets import Target
from bnspark.core.execution import Chunk
from bnspark.core.result import Result
from bnspark.errors import PACKAGE_PREFIX, DataError
from bnspark.inference.row_solver import EncodedRows
from bnspark.prediction.predictor import find_unused_name
from bnspark.preprocessing.cell_counts import count_cells, describe_cells, summarize_cells
from bnspark.preprocessing.parsing.numbers import to_string_array
from bnspark.preprocessing.row_encoding import encode_evidence, find_present_columns
from bnspark.settings.attribution import AttributeSettings

_CONTRIBUTIONS_TYPE = pa.map_(pa.string(), pa.float64())
_BATCH_CELLS, _MIN_BATCH_ROWS = 1 << 20, 1 << 10


class Attributor:
    """Computes the appended columns for one chunk of rows, on a thread or an executor.

    Its counters are: rows, then missing values by variable and unseen values by variable.
    """

    def __init__(
        self, result: Result, target: Target | None, schema: pa.Schema, settings: AttributeSettings
    ) -> None:
        self.variables, self.settings, names = result.variables, settings, result.network.names
        self.columns = find_present_columns(names, schema)
        self.empty_counters = np.zeros(1 + 2 * len(names), np.int64)
        self.names, self.scorer, self.explainer = to_string_array(list(names)), RootCauseScorer(result), None
        types = {"root_causes": pa.list_(pa.string()), "root_cause_scores": pa.list_(pa.float64())}
        cells_per_row = len(names)
        if target is not None:
            if not (inputs := [names.index(name) for name in self.columns if name != names[target.variable]]):
                raise DataError(
                    f"The input has none of the model's columns but the target '{self.columns[0]}'."
                )
            self.explainer = PredictionExplainer(result, target, inputs)
            types |= {"contributions": _CONTRIBUTIONS_TYPE, "base_value": pa.float64()}
            types |= {"explained_value": pa.float64()}
            if not self.explainer.classes.column.is_continuous:
                types["explained_class"] = pa.string()
            cells_per_row *= len(self.explainer.classes.states)
        self.batch_size = max(_BATCH_CELLS // cells_per_row, _MIN_BATCH_ROWS)
        self.output_schema = pa.schema([(_find_output_name(name, schema), types[name]) for name in types])

    def __call__(self, chunk: Chunk) -> tuple[pa.RecordBatch, np.ndarray]:
        """Return the appended columns and the counters for `chunk`."""
        explainer, row_count = self.explainer, chunk.batch.num_rows
        indicated, target = (explainer.indicated, explainer.target.variable) if explainer else ((), None)
        rows = encode_evidence(self.variables, indicated, chunk.batch, self.settings, target)
        batches = []
        for start in range(0, row_count, self.batch_size):
            selected = rows.select_rows(np.arange(start, min(start + self.batch_size, row_count)))
            arrays = [*self._list_root_causes(selected), *self._list_contributions(selected)]
            batches.append(pa.RecordBatch.from_arrays(arrays, schema=self.output_schema))
        return pa.concat_batches(batches), np.append(
            row_count, count_cells(rows.codes[: len(self.variables)])
        )

    def report_counters(self, counters: np.ndarray | None) -> dict[str, Any]:
        """Log and return a summary of `counters`. A lazy output has None: only absent columns are known."""
        counters = self.empty_counters if counters is None else counters
        target = self.explainer.target.variable if self.explainer else None
        summary = summarize_cells(self.variables, counters[1:].reshape(2, -1), self.columns, target)
        for line in describe_cells(summary):
            logging.log_note(line)
        return {"rows": int(counters[0]), **summary, "added_columns": self.output_schema.names}

    def _list_root_causes(self, rows: EncodedRows) -> list[pa.Array]:
        count = len(self.variables)
        log_odds = self.scorer.compute_log_odds(
            EncodedRows(rows.codes[:count], rows.values, rows.is_present[:count])
        )
        variables, ranked_odds = rank_variables(log_odds, self.settings.max_causes)
        is_listed = ranked_odds > -np.inf
        offsets = pa.array(np.append(0, is_listed.sum(axis=1).cumsum()), pa.int32())
        return [
            pa.ListArray.from_arrays(offsets, self.names.take(variables[is_listed])),
            pa.ListArray.from_arrays(offsets, pa.array(expit(ranked_odds[is_listed]))),
        ]

    def _list_contributions(self, rows: EncodedRows) -> list[pa.Array]:
        """An impossible row has no prediction, and gets nulls."""
        if (explainer := self.explainer) is None:
            return []
        contributions, base_values, predictions, classes = explainer.explain_rows(rows)
        is_null = np.isnan(predictions)
        offsets = np.append(0, np.cumsum(~is_null) * len(explainer.inputs)).astype(np.int32)
        arrays = [
            pa.MapArray.from_arrays(
                pa.array(offsets, mask=np.append(is_null, False)),
                self.names.take(np.tile(explainer.inputs, np.count_nonzero(~is_null))),
                pa.array(contributions.T[~is_null].ravel()),
                _CONTRIBUTIONS_TYPE,
            ),
            pa.array(np.ascontiguousarray(base_values), mask=is_null),
            pa.array(predictions, mask=is_null),
        ]
        if not explainer.classes.column.is_continuous:
            arrays.append(to_string_array(explainer.classes.labels).take(pa.array(classes, mask=is_null)))
        return arrays


def _find_output_name(default_name: str, schema: pa.Schema) -> str:
    if (name := find_unused_name(default_name, schema.names)) != default_name:
        message = f"The input already has a column '{default_name}', so the new column is named '{name}'."
        warnings.warn(message, skip_file_prefixes=(PACKAGE_PREFIX,))
    return name
