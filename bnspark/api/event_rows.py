"""`predict` and `forecast` for the model of an event log."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from bnspark import logging
from bnspark.api.context import ExecutionContext
from bnspark.api.outputs import check_overwrite_applies, get_input_path
from bnspark.api.row_output import RowOutput
from bnspark.core.events import EventResult
from bnspark.errors import PACKAGE_PREFIX, SettingsError, format_unknown_name
from bnspark.settings import ReadSettings
from bnspark.storage.locations import Uri
from bnspark.temporal.events.prediction import COUNTER_NAMES, predict_triggers
from bnspark.temporal.events.reading import EventLog, open_log


def predict_event_rows(
    result: EventResult,
    data: Any,
    target: str | None,
    output: Uri | None,
    settings: ReadSettings,
    context: ExecutionContext,
) -> Any:
    """Return the rows of a log with their triggers and roots, or write them to `output` and return counts."""
    if target not in (None, result.events.log_format.event_column):
        raise SettingsError(
            "For an event log, predict names the trigger of every event, and takes no `target`."
        )
    with _open_log(result, data, output, settings, context) as log:
        rows, predictor = predict_triggers(result.events, log)
        counters, input_path = np.zeros(len(COUNTER_NAMES), np.int64), get_input_path(data, settings)
        return RowOutput(
            rows, counters, predictor.report_counters, "finding the triggers", result, input_path
        ).deliver(output, settings.overwrite, context)


def forecast_event_rows(
    result: EventResult,
    data: Any,
    target: str | None,
    horizon: int,
    output: Uri | None,
    settings: ReadSettings,
    context: ExecutionContext,
) -> Any:
    """Return the forecasts of the event type `target`, or write them to `output` and return counts."""
    from bnspark.temporal.events.forecasting import forecast_events  # It loads scipy.signal, which is slow.

    names = result.events.type_names
    if target is None:
        raise SettingsError("Set `target` to the event type to forecast.")
    if str(target) not in names:
        raise SettingsError(format_unknown_name("event type", target, names))
    with _open_log(result, data, output, settings, context) as log:
        rows, forecaster = forecast_events(result.events, log, names.index(str(target)), horizon)
        counters, input_path = np.zeros(1, np.int64), get_input_path(data, settings)
        return RowOutput(
            rows, counters, forecaster.report_counters, f"forecasting '{target}'", result, input_path
        ).deliver(output, settings.overwrite, context)


@contextmanager
def _open_log(
    result: EventResult, data: Any, output: Uri | None, settings: ReadSettings, context: ExecutionContext
) -> Iterator[EventLog]:
    check_overwrite_applies(output, settings)
    with logging.show_progress(settings.quiet), context.open_table(data, settings) as table:
        log = open_log(table, result.events, settings)
        for message in log.warnings:
            warnings.warn(message, skip_file_prefixes=(PACKAGE_PREFIX,))
        yield log
