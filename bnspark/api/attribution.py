"""The operations `attribute` and `attribute_change`."""

from typing import Any

from bnspark import logging
from bnspark.api.context import ExecutionContext
from bnspark.api.evaluation import find_role_column
from bnspark.api.outputs import check_overwrite_applies, get_input_path
from bnspark.api.row_output import RowOutput
from bnspark.causal.attribution.targets import parse_target
from bnspark.core.execution import InputTable
from bnspark.core.result import Result
from bnspark.core.variables import Treatment
from bnspark.errors import DataError, SettingsError
from bnspark.preprocessing.cell_counts import format_names
from bnspark.preprocessing.dates.calendar_table import add_calendar_columns
from bnspark.preprocessing.sampling_weights import resolve_weight_column
from bnspark.preprocessing.series.tables import add_lag_columns
from bnspark.settings import ReadSettings
from bnspark.settings.attribution import AttributeChangeSettings, AttributeSettings
from bnspark.storage.locations import Uri


def attribute_rows(
    result: Result,
    data: Any,
    target: str | None,
    output: Uri | None,
    settings: AttributeSettings,
    context: ExecutionContext,
) -> Any:
    """Return the rows with their causes, or write them and return counts. See `Model.attribute`."""
    from bnspark.causal.attribution.attributor import Attributor

    check_overwrite_applies(output, settings)
    parsed = parse_target(result, target)
    with logging.show_progress(settings.quiet), context.open_table(data, settings) as source:
        table = _add_derived_columns(source, result, settings)
        attributor = Attributor(result, parsed, table.schema, settings)
        rows = table.append_columns(attributor.columns, attributor, attributor.output_schema)
        input_path = get_input_path(data, settings)
        return RowOutput(
            rows,
            attributor.empty_counters,
            attributor.report_counters,
            "attributing the rows",
            result,
            input_path,
        ).deliver(output, settings.overwrite, context)


def attribute_change(
    result: Result,
    before: Any,
    after: Any,
    target: str | None,
    settings: AttributeChangeSettings,
    context: ExecutionContext,
) -> dict[str, Any]:
    """Return the contribution of each mechanism to the change in `target`. See `Model.attribute_change`."""
    from bnspark.causal.attribution.change import ChangeAttributor
    from bnspark.causal.attribution.table_sample import BlockEncoder, sample_table

    check_overwrite_applies(None, settings)
    if (parsed := parse_target(result, target)) is None:
        raise SettingsError("`target` is required, because the model was learned without one.")
    attributor, samples = ChangeAttributor(result, parsed), []
    with logging.show_progress(settings.quiet):
        for label, data in (("before", before), ("after", after)):
            with context.open_table(data, settings) as source:
                table = _add_derived_columns(source, result, settings)
                names = table.schema.names
                absent = {
                    column.source_column or column.current_variable or column.name: None
                    for column in attributor.required_columns
                    if column.name not in names
                }
                if absent:
                    raise DataError(
                        f"The {label} table lacks columns that the target depends on: "
                        f"{format_names(list(absent))}. It has {format_names(source.schema.names)}."
                    )
                weight = find_role_column(Treatment.WEIGHT, settings.weight, [result], names)
                weight = resolve_weight_column(source, weight, settings.decimal)
                logging.log_step(
                    f"reading the {label} table" + (f", weighted by '{weight}'" if weight else "")
                )
                encoder = BlockEncoder(attributor.columns, attributor.outcome, weight, settings)
                samples.append(sample_table(table, encoder, label))
        logging.log_step("comparing the mechanisms")
        summary = attributor.attribute_change(samples, settings.include_separating)
        if separating := summary["separating_variables"]:
            logging.log_note(
                f"The tables share almost no value of {format_names(separating)}, so the change goes to the "
                "other mechanisms. `include_separating` attributes it to these variables too."
            )
    return summary


def _add_derived_columns(table: InputTable, result: Result, settings: ReadSettings) -> InputTable:
    return add_lag_columns(
        add_calendar_columns(table, result.columns, settings.null_values), result, settings
    )
