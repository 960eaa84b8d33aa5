"""`learn` and `profile` for an event log."""

import time
import warnings
from dataclasses import asdict, fields
from typing import Any

from bnspark import logging
from bnspark.api.context import ExecutionContext
from bnspark.api.export import save_result
from bnspark.api.outputs import get_input_path, resolve_output
from bnspark.core.events import EventResult, create_event_graph
from bnspark.core.execution import InputTable
from bnspark.core.graph.records import TraceStage
from bnspark.core.variables import ColumnEncoding, Treatment
from bnspark.errors import PACKAGE_PREFIX, SettingsError, format_unknown_name
from bnspark.learning.structure.constraints.prior_knowledge import ConstraintConfig
from bnspark.persistence.event_tables import MANIFEST_KEY
from bnspark.persistence.publishing import check_output
from bnspark.persistence.run_record import build_run_record
from bnspark.settings import LearnSettings, ReadSettings
from bnspark.settings.resolution import get_non_default_values
from bnspark.storage.locations import Uri
from bnspark.temporal.events.learning import learn_events
from bnspark.temporal.events.masking import TYPE_SETTINGS
from bnspark.temporal.events.reading import EventLog, profile_log

_CONSTRAINT_SETTINGS = (*TYPE_SETTINGS, "max_parents")
_APPLICABLE_SETTINGS = {
    *(field.name for field in fields(ReadSettings)),
    *("event_column", "time_column", "entity_column", "max_delay", "time_step", "columns", "exclude"),
    *("holdout", "holdout_by", "bootstrap", "seed", "min_strength", "time_limit", "show_rare_values"),
    *("pass_megabytes", *_CONSTRAINT_SETTINGS),
}


def learn_event_log(
    data: Any, output: Uri | None, settings: LearnSettings, context: ExecutionContext
) -> EventResult:
    """Learn which event types trigger which, and publish the result if there is an `output`."""
    _check_settings(settings)
    with logging.show_progress(settings.quiet), context.open_table(data, settings) as table:
        start_time, destination = time.perf_counter(), None
        if output is not None:
            destination = resolve_output(output, context, input_path=get_input_path(data, settings))
            check_output(destination, settings.overwrite)
        log = _profile_log(table, settings)
        stage = TraceStage("read and encode", None, None, 0, 2, time.perf_counter() - start_time)
        config = ConstraintConfig(**{name: getattr(settings, name) for name in _CONSTRAINT_SETTINGS})
        learned = learn_events(log, config, settings)
        if settings.holdout and learned.holdout is None:
            learned.notes.append("The hold-out could not be evaluated. It has no event.")
        for note in learned.notes:
            logging.log_note(note)
        trace = (stage, *learned.structure.trace)
        totals = {
            "rows": sum(learned.model.event_counts),
            "passes": sum(stage.passes for stage in trace),
            "tables": 0,
        }
        manifest = build_run_record(
            data, table.engine, totals, learned.structure, settings, learned.notes, learned.holdout
        )
        manifest |= context.input_record
        result = EventResult(
            create_event_graph(learned.model.type_names, learned.arcs),
            _describe_columns(log),
            learned.arcs,
            absent_links=learned.structure.absent_links,
            trace=trace,
            manifest=manifest | {MANIFEST_KEY: asdict(learned.model.log_format)},
            events=learned.model,
        )
        if destination is not None:
            logging.log_step("writing the result")
            save_result(result, destination, overwrite=settings.overwrite)
        return result


def profile_event_log(
    data: Any, settings: LearnSettings, context: ExecutionContext
) -> tuple[tuple[ColumnEncoding, ...], int]:
    """Return the role of every column, and the row count."""
    _check_settings(settings)
    with logging.show_progress(settings.quiet), context.open_table(data, settings) as table:
        log = _profile_log(table, settings)
        return _describe_columns(log), log.row_count


def _check_settings(settings: LearnSettings) -> None:
    if settings.time_column is None:
        raise SettingsError("`event_column` needs `time_column`, the column with the time of each event.")
    for name in sorted(get_non_default_values(settings).keys() - _APPLICABLE_SETTINGS):
        hint = " Limit the delays with `max_delay`." * (name == "max_lag")
        raise SettingsError(f"`{name}` does not apply to an event log (`event_column`).{hint}")


def _profile_log(table: InputTable, settings: LearnSettings) -> EventLog:
    assert settings.event_column is not None and settings.time_column is not None
    for name in sorted({*settings.columns, *settings.exclude} - set(table.schema.names)):
        raise SettingsError(format_unknown_name("column", name, table.schema.names))
    log = profile_log(table, settings.event_column, settings.time_column, settings.entity_column, settings)
    for message in log.warnings:
        warnings.warn(message, skip_file_prefixes=(PACKAGE_PREFIX,))
    return log


def _describe_columns(log: EventLog) -> tuple[ColumnEncoding, ...]:
    reader = log.reader
    unit = " s" * reader.time_reader.has_timestamps
    roles = {
        reader.event_column: (Treatment.EVENT, f"{len(reader.type_names):,} event types"),
        reader.time_reader.time_column: (
            Treatment.TIME,
            f"a clock with the resolution {reader.resolution:g}{unit}",
        ),
        reader.time_reader.entity_column: (Treatment.ENTITY, "the entity of each event"),
    }
    unused = Treatment.EXCLUDED, "an event log uses only its type, time and entity"
    return tuple(ColumnEncoding(name, (), *roles.get(name, unused)) for name in log.table.schema.names)
