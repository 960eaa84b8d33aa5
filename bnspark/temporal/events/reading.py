"""Read the rows of a log as integers: an entity's hash, a type's index and a tick."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bnspark.core.events import EventModel
from bnspark.core.execution import Chunk, InputTable
from bnspark.errors import DataError, SettingsError, format_unknown_name
from bnspark.preprocessing.parsing.numbers import format_number
from bnspark.preprocessing.parsing.values import extract_values, get_unsupported_type
from bnspark.preprocessing.series.row_listing import describe_rows
from bnspark.preprocessing.series.time_parsing import TimeReader
from bnspark.preprocessing.series.times import TimeProfile, profile_times
from bnspark.settings import ReadSettings

MAX_TYPES = 2_000
UNKNOWN_TYPE = -1
CELL_COUNT = 4_096  # The intervals of equal length in a histogram of times.

_MAX_TICKS = 2**40


class Events(NamedTuple):
    entities: np.ndarray
    types: np.ndarray
    ticks: np.ndarray

    def select_rows(self, rows: np.ndarray) -> "Events":
        return Events(*(column[rows] for column in self))


@dataclass(frozen=True)
class EventReader:
    """Reads batches of one log. Its ticks are in `range(tick_count)`."""

    event_column: str
    time_reader: TimeReader
    type_names: tuple[str, ...]
    start_time: float
    end_time: float
    resolution: float

    @property
    def columns(self) -> list[str]:
        return [self.event_column, *self.time_reader.columns]

    @property
    def tick_count(self) -> int:
        return round((self.end_time - self.start_time) / self.resolution) + 1

    @property
    def cell_ticks(self) -> int:
        return -(-self.tick_count // CELL_COUNT)

    def read_labels(self, batch: pa.RecordBatch) -> tuple[list[str | None], np.ndarray]:
        """Return types as text, with None for a missing value, and each row's index into them."""
        column = extract_values(self.event_column, batch[self.event_column])
        if isinstance(column.values, pa.Array):
            labels, indices = column.values.to_pylist(), np.arange(len(column.values))
        else:
            numbers, indices = np.unique(column.values, return_inverse=True)
            labels = [None if math.isnan(number) else format_number(number) for number in numbers.tolist()]
        labels = [None if not label or label in self.time_reader.null_values else label for label in labels]
        return [*labels, None], column.expand_to_rows(indices, len(labels))

    def read_ticks(self, batch: pa.RecordBatch) -> np.ndarray:
        offsets = self.time_reader.read_times(batch) - self.start_time
        return np.rint(offsets / self.resolution).astype(np.int64)

    def read_events(self, batch: pa.RecordBatch) -> Events:
        """Return an event for each row. A type that is not in `type_names` is UNKNOWN_TYPE."""
        labels, indices = self.read_labels(batch)
        codes: dict[str | None, int] = {name: code for code, name in enumerate(self.type_names)}
        types = np.array([codes.get(label, UNKNOWN_TYPE) for label in labels], np.int32)[indices]
        return Events(self.time_reader.read_entities(batch), types, self.read_ticks(batch))


@dataclass(frozen=True)
class EventLog:
    """A table whose times are valid, and its reader."""

    table: InputTable
    reader: EventReader
    row_count: int
    warnings: tuple[str, ...]


def profile_log(
    table: InputTable, event_column: str, time_column: str, entity_column: str | None, settings: ReadSettings
) -> EventLog:
    """Find the types and the clock of a log. Raises DataError, which names the rows, for invalid cells."""
    if event_column not in table.schema.names:
        raise SettingsError(format_unknown_name("`event_column`", event_column, table.schema.names))
    if event_column in (time_column, entity_column):
        raise SettingsError("`event_column` must differ from `time_column` and `entity_column`.")
    _check_type_column(table, event_column)
    times = profile_times(table, time_column, entity_column, settings)
    if not times.max_time > times.min_time:
        raise DataError(f"An event log needs at least two different times in '{time_column}'.")
    unit = _choose_time_unit(times)
    reader = EventReader(event_column, times.reader, (), times.min_time, times.max_time, unit)
    counts, divisor = table.aggregate_chunks(
        reader.columns, partial(_profile_chunks, reader), _merge_profiles, "count the event types"
    )
    if counts[None]:
        rows = describe_rows(table, reader.columns, partial(_has_missing_type, reader))
        raise DataError(
            f"The event column '{event_column}' has missing values: {rows}. "
            "Fill them in, or leave these rows out with `where`."
        )
    names = tuple(sorted(name for name in counts if name is not None))
    reader = replace(reader, type_names=names, resolution=float(f"{unit * max(divisor, 1):.15g}"))
    return EventLog(table, reader, times.row_count, times.warnings)


def open_log(table: InputTable, model: EventModel, settings: ReadSettings) -> EventLog:
    """Return `table` as a log with the types and the clock of `model`. Raises DataError if it is none."""
    log_format = model.log_format
    for name in (log_format.event_column, log_format.time_column, log_format.entity_column):
        if name is not None and name not in table.schema.names:
            raise DataError(f"The input has no column '{name}', which the model of the event log needs.")
    _check_type_column(table, log_format.event_column)
    times = profile_times(
        table, log_format.time_column, log_format.entity_column, settings, log_format.date_order
    )
    if times.row_count and times.reader.has_timestamps != log_format.has_timestamps:
        expected = "timestamps" if log_format.has_timestamps else "numbers"
        raise DataError(f"The time column '{log_format.time_column}' must hold {expected}, as in learning.")
    start, end = (times.min_time, times.max_time) if times.row_count else (0.0, 0.0)
    reader = EventReader(
        log_format.event_column, times.reader, model.type_names, start, end, log_format.resolution
    )
    return EventLog(table, reader, times.row_count, times.warnings)


def _check_type_column(table: InputTable, name: str) -> None:
    data_type = table.schema.field(name).type
    if get_unsupported_type(data_type):
        raise DataError(f"The `event_column` '{name}' has the unsupported type {data_type}.")


def _choose_time_unit(times: TimeProfile) -> float:
    """Return the smallest power of ten that exceeds the rounding errors, and gives at most _MAX_TICKS."""
    rounding_error = math.ulp(max(abs(times.min_time), abs(times.max_time)))
    min_unit = max((times.max_time - times.min_time) / _MAX_TICKS, 4 * rounding_error)
    return 10.0 ** math.ceil(math.log10(min_unit))


type _Profile = tuple[Counter[str | None], int]  # The rows of each type, and the common divisor of the ticks.


def _profile_chunks(reader: EventReader, chunks: Iterator[Chunk]) -> _Profile:
    profile: _Profile = Counter(), 0
    for chunk in chunks:
        labels, indices = reader.read_labels(chunk.batch)
        counts: Counter[str | None] = Counter()
        for label, count in zip(labels, np.bincount(indices).tolist(), strict=False):
            counts[label] += count
        profile = _merge_profiles(profile, (counts, int(np.gcd.reduce(reader.read_ticks(chunk.batch)))))
    return profile


def _merge_profiles(first: _Profile, second: _Profile) -> _Profile:
    counts = first[0] + second[0]
    if len(counts) > MAX_TYPES:
        raise DataError(
            f"The `event_column` has more than {MAX_TYPES:,} distinct values. "
            "It must hold each event's type, not an ID or a message."
        )
    return counts, math.gcd(first[1], second[1])


def _has_missing_type(reader: EventReader, batch: pa.RecordBatch) -> np.ndarray:
    labels, indices = reader.read_labels(batch)
    return np.array([label is None for label in labels])[indices]
