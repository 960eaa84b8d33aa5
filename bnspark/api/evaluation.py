"""The `evaluate` operation: the log-likelihood of a table, and the metrics for a target."""

import json
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import chain
from os import PathLike
from typing import Any

from bnspark import logging
from bnspark.api.context import ExecutionContext
from bnspark.api.costs import load_costs
from bnspark.api.outputs import check_overwrite_applies, get_input_path, resolve_output
from bnspark.api.weights import rescale_counts
from bnspark.core.execution import Chunk, InputTable
from bnspark.core.result import Result
from bnspark.core.variables import ColumnEncoding, Treatment
from bnspark.errors import DataError, SettingsError, format_unknown_name
from bnspark.evaluation.accumulator import EvaluationAccumulator, merge_accumulators
from bnspark.evaluation.evaluator import Evaluator
from bnspark.evaluation.experiments import ExperimentColumn, create_experiment_column
from bnspark.preprocessing.cell_counts import format_names
from bnspark.preprocessing.dates.calendar_table import add_calendar_columns
from bnspark.preprocessing.parsing.weights import parse_weights
from bnspark.preprocessing.row_encoding import find_present_columns
from bnspark.preprocessing.sampling_weights import resolve_weight_column
from bnspark.settings.inference import EvaluateSettings
from bnspark.storage.files import check_file, write_file
from bnspark.storage.locations import Uri


def evaluate_result(
    result: Result,
    data: Any,
    target: str | None,
    output: Uri | None,
    settings: EvaluateSettings,
    context: ExecutionContext,
    *,
    align_with: object = None,
) -> dict[str, Any]:
    """Return the metrics of `result` on `data`, and write them to `output` as JSON. See `Model.evaluate`."""
    check_overwrite_applies(output, settings)
    if target is None and settings.cost_matrix is not None:
        raise SettingsError("`cost_matrix` needs `target`.")
    costs = load_costs(result, target, settings.cost_matrix, context)
    other = None if align_with is None else _load_other_result(align_with, context, settings.encoding)
    results = [result] if other is None else [result, other]
    with logging.show_progress(settings.quiet), context.open_table(data, settings) as source:
        table = add_calendar_columns(
            source, chain(*(model.columns for model in results)), settings.null_values
        )
        names = table.schema.names
        weight = find_role_column(Treatment.WEIGHT, settings.weight, results, names)
        weight = resolve_weight_column(table, weight, settings.decimal)
        experiment = find_experiment_column(settings, weight, results, names)
        table, evaluator_type, key_columns = _select_evaluator(table, results, settings)
        evaluator = evaluator_type(
            result,
            target,
            settings,
            settings.memory_limit,
            align_with=other,
            experiment=experiment,
            interval_level=settings.interval_level,
            costs=costs,
        )
        experiment_name = None if experiment is None else experiment.column.name
        columns = [
            name for model in results for name in find_present_columns(model.network.names, table.schema)
        ]
        columns += [name for name in (weight, experiment_name, *key_columns) if name is not None]
        if target is not None and str(target) not in names:
            raise DataError(
                f"The input has no column '{target}' to check against. It has {format_names(names)}."
            )
        file = None
        if output is not None:
            file = resolve_output(output, context, input_path=get_input_path(data, settings), results=results)
            check_file(file, settings.overwrite)
        logging.log_step("scoring the rows" + (f", weighted by '{weight}'" if weight else ""))
        accumulate = partial(_accumulate_chunks, evaluator, weight)
        accumulator = table.aggregate_chunks(
            list(dict.fromkeys(columns)), accumulate, merge_accumulators, "evaluate"
        )
        summary = rescale_counts(evaluator.summarize_accumulator(accumulator), weight) | {
            "weight": weight and str(weight),
            "experiment": experiment_name,
        }
        if file is not None:
            content = json.dumps(summary, indent=2, allow_nan=False) + "\n"
            write_file(file, content.encode(), settings.overwrite)
    return summary


def _select_evaluator(
    table: InputTable, results: Sequence[Result], settings: EvaluateSettings
) -> tuple[InputTable, type[Evaluator], Sequence[str]]:
    """Return the table to scan, the evaluator of the first result, and the further columns that it reads."""
    if len({result.dynamics is None for result in results}) > 1:
        raise SettingsError("`align_with` needs two models that both have a `time_column`, or neither.")
    if (dynamics := results[0].dynamics) is None:
        return table, Evaluator, ()
    from bnspark.preprocessing.series.tables import order_series
    from bnspark.temporal.scoring import SeriesEvaluator
    from bnspark.temporal.series_rows import KEY_COLUMNS

    return order_series(table, dynamics, settings), SeriesEvaluator, KEY_COLUMNS


def _load_other_result(align_with: object, context: ExecutionContext, encoding: str | None) -> Result:
    if isinstance(align_with, str | PathLike):
        return context.load_result(align_with, encoding)
    if isinstance(result := getattr(align_with, "result", None), Result):
        return result
    raise SettingsError(f"`align_with` must be a Model or its path, not a {type(align_with).__name__}.")


def find_role_column(
    role: Treatment, requested: str | None, results: Sequence[Result], names: Sequence[str]
) -> str | None:
    """Return the requested column, or else the one that had `role` in training, if the table has it."""
    if requested is not None:
        if requested not in names:
            raise SettingsError(format_unknown_name(f"`{role}` column", requested, names))
        return requested
    training_names = {
        column.name for result in results for column in result.columns if column.treatment == role
    }
    present = sorted(training_names.intersection(names))
    if len(present) > 1:
        raise SettingsError(
            f"The models have different {role} columns ({format_names(present)}). Set `{role}`."
        )
    return present[0] if present else None


def find_experiment_column(
    settings: EvaluateSettings, weight: str | None, results: Sequence[Result], names: Sequence[str]
) -> ExperimentColumn | None:
    name = find_role_column(Treatment.EXPERIMENT, settings.experiment, results, names)
    if name is None:
        return None
    if name == weight:
        raise SettingsError("`weight` and `experiment` cannot name the same column.")
    for result in results:  # A column position in a cell refers to the column order of the training table.
        if any((column.name, column.treatment) == (name, Treatment.EXPERIMENT) for column in result.columns):
            return create_experiment_column(name, result.columns)
    treatments = {weight: Treatment.WEIGHT, name: Treatment.EXPERIMENT}
    columns = [
        ColumnEncoding(column, treatment=treatments.get(column, Treatment.CATEGORICAL)) for column in names
    ]
    return create_experiment_column(name, columns)


def _accumulate_chunks(
    evaluator: Evaluator, weight: str | None, chunks: Iterator[Chunk]
) -> EvaluationAccumulator:
    decimal = evaluator.settings.decimal
    accumulators = (
        evaluator.accumulate_batch(
            chunk.batch, parse_weights(weight, chunk.batch[weight], decimal) if weight else None
        )
        for chunk in chunks
    )
    return reduce(merge_accumulators, accumulators, EvaluationAccumulator())
