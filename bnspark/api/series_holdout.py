"""Evaluate a new dynamic network on the rows that it held out, each given the rows before it."""

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

from bnspark.core.execution import Chunk
from bnspark.core.result import Result
from bnspark.evaluation.accumulator import EvaluationAccumulator, merge_accumulators
from bnspark.evaluation.experiments import create_experiment_column
from bnspark.preprocessing.holdout import HoldoutSplitter
from bnspark.preprocessing.parsing.values import fill_nulls, to_arrow_array
from bnspark.preprocessing.parsing.weights import parse_weights
from bnspark.preprocessing.pipeline import EncodedTable
from bnspark.preprocessing.series.holdout import PeriodSplitter
from bnspark.preprocessing.series.steps import format_time
from bnspark.preprocessing.series.tables import IS_CONTEXT, STEP_INDEX, SeriesTable
from bnspark.settings import LearnSettings
from bnspark.temporal.scoring import SeriesEvaluator
from bnspark.temporal.series_rows import KEY_COLUMNS


def evaluate_held_out_series(
    result: Result, encoded: EncodedTable, settings: LearnSettings
) -> dict[str, Any]:
    """Return the metrics that the manifest stores under `holdout`."""
    splitter, dynamics, experiment = encoded.splitter, result.dynamics, None
    assert splitter is not None and dynamics is not None
    if settings.experiment is not None:
        experiment = create_experiment_column(settings.experiment, result.columns)
    target = settings.target if settings.target in encoded.table.schema.names else None
    evaluator = SeriesEvaluator(
        result, target, settings, experiment=experiment, group_column=splitter.group_column
    )
    # A latent state depends on the whole past, so only then must an entity stay whole.
    table = SeriesTable(encoded.table, dynamics, settings, {}, not settings.latent, encoded.times)
    names = [column.name for column in encoded.variables]
    names += [name for name in (settings.weight, settings.experiment) if name is not None]
    columns = list(dict.fromkeys([*names, *splitter.required_columns, *KEY_COLUMNS, IS_CONTEXT]))
    accumulate = partial(_accumulate_chunks, evaluator, splitter, settings)
    accumulator = table.aggregate_chunks(columns, accumulate, merge_accumulators, "evaluate the hold-out")
    summary = evaluator.summarize_accumulator(accumulator) | {"group_column": splitter.group_column}
    summary.pop("unknown_target_values", None)  # These are rare values, which may be personal.
    if isinstance(splitter, PeriodSplitter):
        summary["start_time"] = format_time(splitter.start_time, dynamics)
    return summary


def _accumulate_chunks(
    evaluator: SeriesEvaluator, splitter: HoldoutSplitter, settings: LearnSettings, chunks: Iterator[Chunk]
) -> EvaluationAccumulator:
    def accumulate_chunk(chunk: Chunk) -> EvaluationAccumulator:
        batch, weights = chunk.batch, 1 - fill_nulls(chunk.batch[IS_CONTEXT], 0).astype(np.int64)
        if settings.weight is not None:
            weights *= parse_weights(settings.weight, batch[settings.weight], settings.decimal)
        weights = splitter.draw_held_out_weights(chunk, weights)
        if not weights.any():
            return EvaluationAccumulator()
        rows = np.arange(len(weights))
        if not settings.latent:  # Scoring the rest of the training period would only cost time.
            held_out, steps = np.flatnonzero(weights), fill_nulls(batch[STEP_INDEX], 0)
            following = held_out[np.searchsorted(held_out, rows).clip(max=len(held_out) - 1)]
            rows = rows[np.abs(steps[following] - steps) <= 2 * settings.max_lag]
        return evaluator.accumulate_batch(batch.take(to_arrow_array(rows)), weights[rows])

    return reduce(merge_accumulators, map(accumulate_chunk, chunks), EvaluationAccumulator())
