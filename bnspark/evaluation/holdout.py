"""Evaluate a new model on the rows that its scan held out."""

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

from bnspark.core.execution import InputTable
from bnspark.core.result import Result
from bnspark.evaluation.accumulator import EvaluationAccumulator, merge_accumulators
from bnspark.evaluation.evaluator import Evaluator
from bnspark.evaluation.experiments import create_experiment_column
from bnspark.evaluation.overlap import count_overlap
from bnspark.preprocessing.pipeline import EncodedTable
from bnspark.preprocessing.profiling.chunks import ScannedChunk
from bnspark.settings import LearnSettings


def evaluate_held_out(
    result: Result, table: InputTable, prepared: EncodedTable, settings: LearnSettings
) -> dict[str, Any]:
    """Return the metrics that the manifest stores under `holdout`."""
    group_column = prepared.splitter.group_column if prepared.splitter else None
    experiment = None
    if settings.experiment is not None:
        experiment = create_experiment_column(settings.experiment, result.columns)
    target = settings.target if settings.target in table.schema.names else None  # A latent one has no labels.
    evaluator = Evaluator(result, target, settings, experiment=experiment, group_column=group_column)
    accumulator = prepared.scanned.aggregate_items(
        partial(_accumulate_chunks, evaluator), merge_accumulators, "evaluate the hold-out"
    )
    summary = evaluator.summarize_accumulator(accumulator)
    summary.pop("unknown_target_values", None)  # These are rare values, which may be personal.
    names = [column.name for column in prepared.variables]
    overlap = count_overlap(table, prepared.scanned, names, accumulator.row_count, settings)
    return summary | overlap | {"group_column": group_column}


def _accumulate_chunks(evaluator: Evaluator, chunks: Iterator[ScannedChunk]) -> EvaluationAccumulator:
    accumulators = (
        evaluator.accumulate_batch(chunk.held_out, chunk.held_out_weights)
        for chunk in chunks
        if chunk.held_out
    )
    return reduce(merge_accumulators, accumulators, EvaluationAccumulator())
