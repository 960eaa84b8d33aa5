"""The `forecast`, `filter` and `smooth` operations."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bnspark import logging
from bnspark.api.context import ExecutionContext
from bnspark.api.outputs import check_overwrite_applies, get_input_path
from bnspark.api.row_output import RowOutput
from bnspark.api.sampling import parse_integer
from bnspark.core.events import EventResult
from bnspark.core.result import Result
from bnspark.core.variables import Treatment
from bnspark.errors import SettingsError
from bnspark.preprocessing.dates.calendar_table import add_calendar_columns
from bnspark.preprocessing.query_encoding import QueryEncoder
from bnspark.preprocessing.series.tables import SeriesTable, order_series
from bnspark.settings.temporal import MAX_HORIZON, SeriesSettings
from bnspark.storage.locations import Uri
from bnspark.temporal.outputs import Forecaster, StateEstimator
from bnspark.temporal.template import get_dynamics


def forecast_rows(
    result: Result,
    data: Any,
    target: str | None,
    horizon: int | str,
    output: Uri | None,
    settings: SeriesSettings,
    context: ExecutionContext,
) -> Any:
    """Return the forecasts, or write them to `output` and return counts. See `Model.forecast`."""
    horizon = parse_integer("horizon", horizon, 1, MAX_HORIZON)
    if isinstance(result, EventResult):
        from bnspark.api.event_rows import forecast_event_rows

        return forecast_event_rows(result, data, target, horizon, output, settings, context)
    name = _select_target(result, target, False)
    with _open_series(result, data, output, settings, context) as table:
        forecaster = Forecaster(result, name, horizon, table, settings)
        rows = table.map_chunks(forecaster.columns, forecaster, forecaster.output_schema)
        step_name, input_path = f"forecasting '{name}'", get_input_path(data, settings)
        return RowOutput(
            rows, forecaster.empty_counters, forecaster.report_counters, step_name, result, input_path
        ).deliver(output, settings.overwrite, context)


def estimate_states(
    result: Result,
    data: Any,
    target: str | None,
    output: Uri | None,
    settings: SeriesSettings,
    context: ExecutionContext,
    *,
    is_smoothing: bool,
) -> Any:
    """Return the rows with posteriors, or write them to `output` and return counts. See `Model.filter`."""
    name = _select_target(result, target, True)
    with _open_series(result, data, output, settings, context) as table:
        estimator = StateEstimator(result, name, table.schema, settings, is_smoothing)
        rows = table.append_columns(estimator.columns, estimator, estimator.output_schema)
        step_name = f"{'smoothing' if is_smoothing else 'filtering'} '{name}'"
        return RowOutput(
            rows,
            estimator.empty_counters,
            estimator.report_counters,
            step_name,
            result,
            get_input_path(data, settings),
        ).deliver(output, settings.overwrite, context)


@contextmanager
def _open_series(
    result: Result, data: Any, output: Uri | None, settings: SeriesSettings, context: ExecutionContext
) -> Iterator[SeriesTable]:
    check_overwrite_applies(output, settings)
    with logging.show_progress(settings.quiet), context.open_table(data, settings) as source:
        table = add_calendar_columns(source, result.columns, settings.null_values)
        yield order_series(table, get_dynamics(result), settings)


def _select_target(result: Result, target: str | None, prefers_latent: bool) -> str:
    """Return `target`, or else the model's target or its latent variable."""
    get_dynamics(result)
    latents = [
        column.name for column in result.variables if column.treatment == Treatment.LATENT and not column.lag
    ]
    variable = QueryEncoder(result).get_target(target)
    if target is None and len(latents) == 1 and (prefers_latent or variable is None):
        return latents[0]
    if variable is None:
        raise SettingsError("Set `target`: this model was learned without one.")
    return result.network.names[variable]
