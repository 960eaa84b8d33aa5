"""The `impute` operation."""

from typing import Any

from bnspark import logging
from bnspark.api.context import ExecutionContext
from bnspark.api.outputs import check_overwrite_applies, get_input_path
from bnspark.api.row_output import RowOutput
from bnspark.core.result import Result
from bnspark.errors import SettingsError
from bnspark.prediction.imputer import Imputer
from bnspark.preprocessing.dates.calendar_table import add_calendar_columns
from bnspark.settings.inference import ImputeSettings
from bnspark.storage.locations import Uri


def impute_rows(
    result: Result, data: Any, output: Uri | None, settings: ImputeSettings, context: ExecutionContext
) -> Any:
    """Return the filled rows, or write them to `output` and return counts. See `Model.impute`."""
    check_overwrite_applies(output, settings)
    if settings.seed and not settings.draw:
        raise SettingsError("`seed` applies only with `draw=True`.")
    with logging.show_progress(settings.quiet), context.open_table(data, settings) as source:
        table = add_calendar_columns(source, result.columns, settings.null_values)
        imputer_type = Imputer
        if result.dynamics:
            from bnspark.preprocessing.series.tables import order_series
            from bnspark.temporal.imputation import SeriesImputer

            table, imputer_type = order_series(table, result.dynamics, settings), SeriesImputer
        imputer = imputer_type(result, table.schema, settings)
        rows = table.append_columns(imputer.columns, imputer, imputer.added_schema, imputer.replaced_fields)
        input_path = get_input_path(data, settings)
        return RowOutput(
            rows,
            imputer.empty_counters,
            imputer.report_counters,
            "filling the missing cells",
            result,
            input_path,
        ).deliver(output, settings.overwrite, context)
