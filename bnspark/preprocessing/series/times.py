"""Validate and profile the time and entity columns of a table, in one pass."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from bnspark import logging
from bnspark.core.execution import Chunk, InputTable
from bnspark.errors import DataError, SettingsError, format_unknown_name
from bnspark.preprocessing.parsing.values import get_unsupported_type
from bnspark.preprocessing.series.row_listing import describe_rows
from bnspark.preprocessing.series.steps import ReadingSample
from bnspark.preprocessing.series.time_parsing import INVALID, LOCAL, MISSING_ENTITY, NUMBER, TimeReader
from bnspark.settings import ReadSettings

_OFFSET = re.compile(r"Z|UTC|GMT|(?:UTC|GMT)?[+-]\d.*")
_ZERO_OFFSET = re.compile(r"Z|(?:UTC|GMT)?(?:[+-][0:]+)?")


@dataclass(frozen=True)
class TimeProfile:
    """The times of a table. `reader` reads them with the table's date order."""

    reader: TimeReader
    row_count: int = 0
    min_time: float = np.inf
    max_time: float = -np.inf
    sample: ReadingSample = field(default_factory=ReadingSample)
    form_counts: Counter[str] = field(default_factory=Counter)
    order_counts: tuple[int, ...] = (0, 0, 0)  # As in `ParsedTimes`.
    missing_entity_count: int = 0
    warnings: tuple[str, ...] = ()

    def merge(self, other: "TimeProfile") -> "TimeProfile":
        return TimeProfile(
            self.reader,
            self.row_count + other.row_count,
            min(self.min_time, other.min_time),
            max(self.max_time, other.max_time),
            self.sample.add_readings(other.sample.entities, other.sample.times),
            self.form_counts + other.form_counts,
            tuple(map(sum, zip(self.order_counts, other.order_counts, strict=True))),
            self.missing_entity_count + other.missing_entity_count,
        )


def check_time_columns(schema: pa.Schema, time_column: str, entity_column: str | None) -> None:
    """Raise SettingsError or DataError if either column is unknown or has an unusable type."""
    if time_column == entity_column:
        raise SettingsError("`time_column` and `entity_column` cannot name the same column.")
    for setting, name in ("time_column", time_column), ("entity_column", entity_column):
        if name is None:
            continue
        if name not in schema.names:
            raise SettingsError(format_unknown_name(f"`{setting}`", name, schema.names))
        data_type = schema.field(name).type
        if get_unsupported_type(data_type) in ("nested", "binary" if name == time_column else "nested"):
            raise DataError(f"The `{setting}` '{name}' has the unsupported type {data_type}.")


def profile_times(
    table: InputTable,
    time_column: str,
    entity_column: str | None,
    settings: ReadSettings,
    date_order: str | None = None,
) -> TimeProfile:
    """Return the profile of the times. `date_order` applies if the dates do not show their order.

    Raises DataError, which names the rows, for a missing entity, a missing or invalid time, and a mixture of
    forms that cannot be compared.
    """
    check_time_columns(table.schema, time_column, entity_column)
    logging.log_step(f"reading the times in '{time_column}'")
    reader = TimeReader(time_column, entity_column, settings.null_values, settings.decimal)
    profile = _run_pass(table, reader)
    day_count, month_count, ambiguous_count = profile.order_counts
    if day_count or month_count:
        date_order = "day" if day_count >= month_count else "month"
    elif ambiguous_count and date_order is None:
        raise DataError(
            f"The dates in the time column '{time_column}' do not show whether the day or the month is "
            "first. Write them as YYYY-MM-DD."
        )
    if any(profile.order_counts):
        profile = _run_pass(table, reader := replace(reader, date_order=date_order))
    if profile.missing_entity_count:
        rows = describe_rows(table, reader.columns, partial(_has_missing_entity, reader))
        raise DataError(
            f"The entity column '{entity_column}' has missing values: {rows}. "
            "Fill them in, or leave these rows out with `where`."
        )
    warnings = _check_forms(table, reader, profile.form_counts)
    has_timestamps = bool(profile.row_count) and not profile.form_counts[NUMBER]
    return replace(profile, reader=replace(reader, has_timestamps=has_timestamps), warnings=warnings)


def _run_pass(table: InputTable, reader: TimeReader) -> TimeProfile:
    profile_chunks = partial(_profile_chunks, reader)
    return table.aggregate_chunks(reader.columns, profile_chunks, TimeProfile.merge, "profile the times")


def _profile_chunks(reader: TimeReader, chunks: Iterator[Chunk]) -> TimeProfile:
    profile = TimeProfile(reader)
    for chunk in chunks:
        parsed, entities = reader.parse_times(chunk.batch), reader.read_entities(chunk.batch)
        form_counts: Counter[str] = Counter()
        for form, count in zip(parsed.forms, np.bincount(parsed.form_indices).tolist(), strict=False):
            form_counts[form] += count
        added = TimeProfile(
            reader,
            len(entities),
            float(np.fmin.reduce(parsed.times, initial=np.inf)),
            float(np.fmax.reduce(parsed.times, initial=-np.inf)),
            ReadingSample(entities, parsed.times),
            form_counts,
            parsed.order_counts,
            int(np.count_nonzero(entities == MISSING_ENTITY)),
        )
        profile = profile.merge(added)
    return profile


def _check_forms(table: InputTable, reader: TimeReader, form_counts: Counter[str]) -> tuple[str, ...]:
    """Raise DataError unless all times are comparable. Return a warning if their UTC offsets differ."""

    def describe_other_rows(expected: Collection[str]) -> str:
        return describe_rows(table, reader.columns, partial(_has_other_form, reader, expected))

    def select_most_frequent(*groups: Collection[str]) -> Collection[str]:
        return max(groups, key=lambda forms: sum(form_counts[form] for form in forms))

    name, timestamps = reader.time_column, sorted(form_counts.keys() - {INVALID, NUMBER})
    if form_counts[INVALID] or (form_counts[NUMBER] and timestamps):
        rows = describe_other_rows(select_most_frequent(timestamps, [NUMBER]))
        raise DataError(
            f"The time column '{name}' has missing or unparsable times: {rows}. Expected only numbers, or "
            "only dates such as 2024-03-01 12:00:00. Correct these rows, or leave them out with `where`."
        )
    offsets = list(filter(_OFFSET.fullmatch, timestamps))
    groups = [[form] for form in timestamps if form not in offsets] + [offsets] * bool(offsets)
    if len(groups) > 1:
        expected = select_most_frequent(*groups)
        zone = "no time zone" if LOCAL in expected else "a UTC offset" if expected is offsets else "one zone"
        raise DataError(
            f"The time column '{name}' has mixed time zones. Most times have {zone}, unlike "
            f"{describe_other_rows(expected)}. Give every time a UTC offset such as +02:00, or none."
        )
    zero_offsets = list(filter(_ZERO_OFFSET.fullmatch, offsets))
    groups = [[form] for form in offsets if form not in zero_offsets] + [zero_offsets] * bool(zero_offsets)
    if len(groups) <= 1:
        return ()
    return (
        f"The time column '{name}' has mixed time zones, so all times were converted to UTC. The offset "
        f"differs from the most frequent one in {describe_other_rows(select_most_frequent(*groups))}.",
    )


def _has_missing_entity(reader: TimeReader, batch: pa.RecordBatch) -> np.ndarray:
    return np.equal(reader.read_entities(batch), MISSING_ENTITY)


def _has_other_form(reader: TimeReader, expected: Collection[str], batch: pa.RecordBatch) -> np.ndarray:
    parsed = reader.parse_times(batch)
    return np.array([form not in expected for form in parsed.forms])[parsed.form_indices]
