"""Scan a training table together with the calendar variables of its dates and timestamps.

Columns of a date type are known from the schema, so their variables are part of the first scan. Dates in text
are recognized from that scan, and cost another. In the scan, each source column is replaced by its seconds.
"""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace

from bnspark.core.execution import InputTable
from bnspark.core.variables import CALENDAR_PARTS, ENCODING_VERSION, ColumnEncoding, Treatment
from bnspark.errors import DataError
from bnspark.preprocessing.column_roles import ColumnRoles
from bnspark.preprocessing.config import EncodingConfig
from bnspark.preprocessing.dates.calendar_table import (
    PART_TYPES,
    SECONDS,
    WEEKDAYS,
    CalendarTable,
    Derivation,
)
from bnspark.preprocessing.dates.detection import DateProfile, detect_date_columns, profile_date_columns
from bnspark.preprocessing.dates.timestamps import is_date_type
from bnspark.preprocessing.parse_options import InitialBins, create_parse_options
from bnspark.preprocessing.profiling.sketch import ColumnSketch
from bnspark.preprocessing.series.time_parsing import TimeReader
from bnspark.preprocessing.table_scan import TableScan, TableScanner
from bnspark.preprocessing.value_fitting import fit_value_distribution

_UNKNOWN_ORDER = (
    "the column does not show whether the day or the month is first; write its dates as YYYY-MM-DD"
)


def scan_with_calendar(
    table: InputTable,
    roles: ColumnRoles,
    config: EncodingConfig,
    initial_bins: Mapping[str, InitialBins],
    cleanup: ExitStack,
    time_reader: TimeReader | None = None,
) -> tuple[TableScanner, ColumnRoles, TableScan]:
    """Return the scanner of `table` with its calendar columns, the roles with those columns, and the scan.

    In the roles, the sources are fitted, and a calendar variable that does not vary is ignored. Raises
    DataError if the settings name a calendar variable that cannot be derived.
    """
    profiles = _profile_declared_sources(table, roles, config)
    table, roles = _add_sources(table, roles, profiles, config)
    scanner = TableScanner(table, config, cleanup, time_reader)
    scan = scanner.scan_table(roles, initial_bins)
    sketches = dict(zip(roles.candidates, scan.sketches, strict=False))
    text_sketches = {name: sketches[name] for name in roles.calendar_names if name not in profiles}
    if detected := detect_date_columns(table, text_sketches, config.null_values):
        known_options = {options.name: options for options in scan.options if options.name not in detected}
        table, roles = _add_sources(table, roles, detected, config)
        options = (known_options.get(new.name, new) for new in create_parse_options(roles, config, {}))
        scan.chunks.unpersist()
        scanner = TableScanner(table, config, cleanup, time_reader)
        scan = scanner.run_scan(tuple(options), scan.splitter)
        sketches = dict(zip(roles.candidates, scan.sketches, strict=False))
    columns = {column.name: column for column in roles.columns}
    for name, profile in (profiles | detected).items():
        columns |= _fit_source(name, profile, columns, sketches, roles)
    return scanner, replace(roles, columns=tuple(columns.values())), scan


def describe_unknown_orders(columns: Iterable[ColumnEncoding]) -> list[str]:
    """Return a note for each of `columns` whose dates are ambiguous."""
    return [
        f"'{column.name}' gives no weekday or month: {_UNKNOWN_ORDER}."
        for column in columns
        if _UNKNOWN_ORDER in column.reason
    ]


def _profile_declared_sources(
    table: InputTable, roles: ColumnRoles, config: EncodingConfig
) -> dict[str, DateProfile]:
    """Return the profiles of the columns that have a date type, or whose calendar variables are required."""
    profiles = {
        name: DateProfile() for name in roles.calendar_names if is_date_type(table.schema.field(name).type)
    }
    required = {
        source: {name: part for name, part in parts.items() if name in roles.required}
        for source, parts in roles.calendar_names.items()
    }
    text_names = [source for source, parts in required.items() if parts and source not in profiles]
    for source, profile in profile_date_columns(table, text_names, config.null_values).items():
        for name, part in required[source].items():
            if not profile.has_dates:
                raise DataError(f"The settings name '{name}', but the column '{source}' does not hold dates.")
            if profile.is_unresolved and part != "hour":
                raise DataError(f"'{name}' cannot be derived from '{source}': {_UNKNOWN_ORDER}.")
        profiles[source] = profile
    return profiles


def _add_sources(
    table: InputTable, roles: ColumnRoles, profiles: Mapping[str, DateProfile], config: EncodingConfig
) -> tuple[InputTable, ColumnRoles]:
    """Return `table` and `roles` with the calendar columns of each source in `profiles`."""
    if not profiles:
        return table, roles
    derivations, added, categorical = [], [], dict(roles.categorical)
    for source, profile in profiles.items():
        parts = {
            name: part
            for name, part in roles.calendar_names[source].items()
            if part == "hour" or not profile.is_unresolved
        }
        derivations.append(
            Derivation(source, parts | {source: SECONDS}, profile.date_order, config.null_values)
        )
        categorical[source] = ()
        for name, part in parts.items():
            if not config.has_explicit_bins(name):
                categorical[name] = WEEKDAYS if part == "weekday" else ()
            added.append(
                ColumnEncoding(
                    name,
                    source_type=str(PART_TYPES[part]),
                    encoding_version=ENCODING_VERSION,
                    source_column=source,
                    calendar_part=part,
                    date_order=profile.date_order,
                )
            )
    columns = [
        replace(column, treatment=Treatment.CALENDAR) if column.name in profiles else column
        for column in roles.columns
    ]
    candidates = tuple(sorted([*roles.candidates, *(column.name for column in added)]))
    roles = replace(roles, columns=(*columns, *added), candidates=candidates, categorical=categorical)
    return CalendarTable(table, derivations), roles


def _fit_source(
    source: str,
    profile: DateProfile,
    columns: Mapping[str, ColumnEncoding],
    sketches: Mapping[str, ColumnSketch],
    roles: ColumnRoles,
) -> dict[str, ColumnEncoding]:
    """Return the fitted encoding of `source`, and the ignored ones of its constant calendar variables."""
    fitted, variable_names, constants = {}, [], dict.fromkeys(CALENDAR_PARTS, -1.0)
    for name, part in roles.calendar_names[source].items():
        if name not in columns:
            continue
        values = [*sketches[name].numbers.tolist(), *map(WEEKDAYS.index, sketches[name].string_counts or ())]
        if len(values) > 1 or name in roles.required:
            variable_names.append(name)
        else:
            fitted[name] = replace(columns[name], treatment=Treatment.IGNORED)
            constants[part] = float(values[0]) if values else -1.0
    reason = "dates or timestamps"
    reason += f", as {', '.join(variable_names)}" if variable_names else ", without a part that varies"
    if profile.is_unresolved:
        reason += f"; no weekday or month, because {_UNKNOWN_ORDER}"
    elif profile.date_order:
        reason += f"; the {profile.date_order} is first"
    if profile.unreadable_count:
        reason += f"; cells that are no valid date ({profile.unreadable_count:,}) are missing values"
    column = replace(columns[source], reason=reason, calendar_constants=tuple(constants.values()))
    if not variable_names:
        column = replace(column, treatment=Treatment.IGNORED)
    elif not profile.is_unresolved:
        column = fit_value_distribution(column, sketches[source])
    return fitted | {source: column}
