"""The `predict` operation."""

from typing import Any

from bnspark import logging
from bnspark.api.context import ExecutionContext
from bnspark.api.costs import load_costs
from bnspark.api.outputs import check_overwrite_applies, get_input_path
from bnspark.api.row_output import RowOutput
from bnspark.core.events import EventResult
from bnspark.core.result import Result
from bnspark.prediction.predictor import Predictor
from bnspark.preprocessing.dates.calendar_table import add_calendar_columns
from bnspark.preprocessing.query_encoding import QueryEncoder
from bnspark.settings.inference import PredictSettings
from bnspark.storage.locations import Uri


def predict_rows(
    result: Result,
    data: Any,
    target: str | None,
    output: Uri | None,
    settings: PredictSettings,
    context: ExecutionContext,
) -> Any:
    """Return the rows with predictions, or write them to `output` and return counts. See `Model.predict`."""
    if isinstance(result, EventResult):
        from bnspark.api.event_rows import predict_event_rows

        return predict_event_rows(result, data, target, output, settings, context)
    check_overwrite_applies(output, settings)
    variable = QueryEncoder(result).get_target(target)
    costs = load_costs(result, target, settings.cost_matrix, context)
    with logging.show_progress(settings.quiet), context.open_table(data, settings) as source:
        table = add_calendar_columns(source, result.columns, settings.null_values)
        predictor_type: type[Predictor] = Predictor
        if result.dynamics:
            from bnspark.preprocessing.series.tables import order_series
            from bnspark.temporal.scoring import SeriesPredictor

            table, predictor_type = order_series(table, result.dynamics, settings), SeriesPredictor
        predictor = predictor_type(result, variable, table.schema, settings, costs)
        predictor.warn_about_renamed_columns()
        if variable is None:
            logging.log_note("With no `target`, only log_likelihood is added.")
        rows = table.append_columns(predictor.columns, predictor, predictor.output_schema)
        input_path = get_input_path(data, settings)
        return RowOutput(
            rows, predictor.empty_counters, predictor.report_counters, "scoring the rows", result, input_path
        ).deliver(output, settings.overwrite, context)
