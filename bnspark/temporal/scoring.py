"""`predict` and `evaluate` for a dynamic model: each row is scored given the earlier rows of its entity."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from math import log
from typing import Any

import numpy as np
import pyarrow as pa

from bnspark.core.cpds.base import compute_log
from bnspark.core.execution import Chunk
from bnspark.core.result import Result
from bnspark.core.variables import UNSEEN
from bnspark.evaluation.accumulator import EvaluationAccumulator
from bnspark.evaluation.evaluator import Evaluator
from bnspark.inference.row_inference import UNSEEN_PROBABILITY, RowScorer, RowScores
from bnspark.inference.row_solver import EncodedRows
from bnspark.prediction.predictor import Predictor
from bnspark.settings import ReadSettings
from bnspark.settings.inference import PredictSettings
from bnspark.settings.temporal import ROW_SAMPLE_COUNT
from bnspark.temporal.estimation import estimate_rows
from bnspark.temporal.inference.posteriors import LOWER, MEAN, UPPER, Marginals, Request
from bnspark.temporal.series_rows import KEY_COLUMNS, SeriesRows
from bnspark.temporal.step_model import create_step_result
from bnspark.temporal.template import Template


@dataclass(frozen=True)
class _SeriesScorer(RowScorer):
    """Scores the rows whose KEY_COLUMNS are in `keys`. `solver` is that of the step result."""

    template: Template = field(kw_only=True)
    keys: pa.RecordBatch = field(kw_only=True)

    @classmethod
    def from_scorer(cls, scorer: RowScorer, template: Template, keys: pa.RecordBatch) -> RowScorer:
        arguments = scorer.solver, scorer.target, scorer.class_states, 0, scorer.interval_level
        return cls(*arguments, template=template, keys=keys)

    def score(self, rows: EncodedRows) -> RowScores:
        template, target, row_count = self.template, self.target, self.keys.num_rows
        series = SeriesRows.from_encoded(template.variables, template.is_static, rows, self.keys)
        if target is not None and template.is_static[target]:  # Its earlier cells would reveal it.
            series.cells.hide_cells(target, np.arange(row_count))
        request = Request(
            needs_likelihood=True, interval_level=self.interval_level, sample_count=ROW_SAMPLE_COUNT
        )
        requested_rows = {} if target is None else {target: np.arange(row_count)}
        marginals, log_likelihoods, errors = estimate_rows(template, series, requested_rows, request, target)
        log_likelihoods += np.count_nonzero(rows.codes == UNSEEN, axis=0) * log(UNSEEN_PROBABILITY)
        if target is None:
            standard_errors = np.array([0, 1, 0])[:, None] * errors
            certain, possible = np.zeros((1, row_count)), np.ones(row_count, bool)
            return RowScores(certain, possible, log_likelihoods, standard_errors, np.zeros((3, row_count)))
        return convert_to_scores(marginals[target], self.class_states, log_likelihoods, errors)


def convert_to_scores(
    marginals: Marginals, class_states: list[int] | None, log_likelihoods: np.ndarray, errors: np.ndarray
) -> RowScores:
    """Return `marginals` conditioned on `class_states`. `errors` are those of `log_likelihoods`."""
    probabilities = marginals.probabilities.T[class_states or slice(None)]
    totals = sum(probabilities, np.zeros(len(errors)))
    return RowScores(
        compute_log(probabilities / np.where(totals > 0, totals, 1)),
        totals > 0,
        log_likelihoods,
        np.array([marginals.standard_errors[0], errors, marginals.standard_errors[1]]),
        marginals.summaries[[MEAN, LOWER, UPPER]],
    )


class SeriesPredictor(Predictor):
    """A `Predictor` for the chunks of `order_series`. `target` is a variable of `result`."""

    def __init__(
        self,
        result: Result,
        target: int | None,
        schema: pa.Schema,
        settings: PredictSettings,
        *arguments: Any,
    ) -> None:
        self.template = Template(result)
        step_target = None if target is None else self.template.get_variable(result.network.names[target])
        super().__init__(create_step_result(result), step_target, schema, settings, *arguments)
        self.columns += KEY_COLUMNS

    def __call__(self, chunk: Chunk) -> tuple[pa.RecordBatch, np.ndarray]:
        bound = copy(self)  # Threads share this object.
        bound.scorer = _SeriesScorer.from_scorer(self.scorer, self.template, chunk.batch)
        return Predictor.__call__(bound, chunk)


class SeriesEvaluator(Evaluator):
    """An `Evaluator` for batches of whole entities with the KEY_COLUMNS. A row of weight 0 is history."""

    def __init__(
        self, result: Result, target: str | None, settings: ReadSettings, *arguments: Any, **options: Any
    ) -> None:
        self.template = Template(result)
        if target is not None:
            self.template.get_variable(target)
        if (other := options.get("align_with")) is not None:
            options["align_with"] = create_step_result(other)
        super().__init__(create_step_result(result), target, settings, *arguments, **options)

    def _iterate_accumulators(
        self, rows: pa.RecordBatch, weights: np.ndarray
    ) -> Iterator[EvaluationAccumulator]:
        yield self._score_batch(
            rows, weights, _SeriesScorer.from_scorer(self.scorer, self.template, rows), None
        )
