"""A view of a table that has calendar columns, which are derived from its timestamps in each scan."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from bnspark.core.execution import CachedDataset, Chunk, ColumnFunction, InputTable, LazyOutput, ShuffledRows
from bnspark.core.shuffle import RowShuffle
from bnspark.core.variables import ColumnEncoding
from bnspark.preprocessing.dates.timestamps import SECONDS_PER_DAY, SECONDS_PER_HOUR, read_timestamps
from bnspark.preprocessing.parsing.numbers import to_string_array
from bnspark.preprocessing.parsing.values import to_arrow_array

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
SECONDS = "seconds"  # The part that is the whole timestamp. Training profiles it, but it is no variable.
PART_TYPES = {"hour": pa.int32(), "weekday": pa.string(), "month": pa.int32(), SECONDS: pa.duration("s")}
_FIRST_WEEKDAY = WEEKDAYS.index("Thursday")  # Of January 1, 1970.


@dataclass(frozen=True)
class Derivation:
    """The columns that are derived from one column of timestamps."""

    source: str
    parts: Mapping[str, str]  # The part that each derived column holds, by its name.
    date_order: str | None = None
    null_values: tuple[str, ...] = ()

    def derive_columns(self, cells: pa.Array) -> dict[str, pa.Array]:
        """Return each derived column for the `cells` of the source."""
        readings = read_timestamps(self.source, cells, self.null_values)
        seconds, arrays = readings.select_order(self.date_order), {}
        for name, part in self.parts.items():
            # Both readings of an ambiguous date have the same hour.
            values = np.fmax(*readings) if part == "hour" and self.date_order is None else seconds
            is_missing = np.isnan(values)
            numbers = compute_part(part, np.where(is_missing, 0, values).astype(np.int64))
            if part == SECONDS:
                arrays[name] = to_arrow_array(numbers, is_missing).view(PART_TYPES[part])
                continue
            arrays[name] = to_arrow_array(numbers.astype(np.int32), is_missing)
            if part == "weekday":
                arrays[name] = pa.DictionaryArray.from_arrays(arrays[name], to_string_array(list(WEEKDAYS)))
        return arrays


def compute_part(part: str, seconds: np.ndarray) -> np.ndarray:
    """Return the hour from 0, the weekday from 0 for Monday, or the month from 1, of int64 `seconds`."""
    match part:
        case "hour":
            return seconds // SECONDS_PER_HOUR % 24
        case "weekday":
            return (seconds // SECONDS_PER_DAY + _FIRST_WEEKDAY) % 7
        case "month":
            return seconds.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12 + 1
    return seconds


def collect_derivations(
    columns: Iterable[ColumnEncoding], null_values: tuple[str, ...] = ()
) -> list[Derivation]:
    """Return the derivation of the calendar variables among `columns`, for each source."""
    stored_null_values: dict[str, tuple[str, ...]] = {}
    groups: dict[str, list[ColumnEncoding]] = {}
    for column in columns:
        stored_null_values[column.name] = column.null_values
        if column.source_column is not None:
            groups.setdefault(column.source_column, []).append(column)
    return [
        Derivation(
            source,
            {column.name: str(column.calendar_part) for column in group},
            group[0].date_order,
            (*stored_null_values.get(source, ()), *null_values),
        )
        for source, group in groups.items()
    ]


def add_calendar_columns(
    table: InputTable, columns: Iterable[ColumnEncoding], null_values: tuple[str, ...] = ()
) -> InputTable:
    """Return `table` with those calendar variables among a model's `columns` whose source it has."""
    derivations = [
        derivation
        for derivation in collect_derivations(columns, null_values)
        if derivation.source in table.schema.names
    ]
    return CalendarTable(table, derivations) if derivations else table


@dataclass(frozen=True)
class _ChunkDeriver:
    """Converts a chunk of input columns to a chunk of `names`, some of which are derived."""

    names: tuple[str, ...]
    derivations: tuple[Derivation, ...]

    @property
    def input_names(self) -> list[str]:
        sources = {name: derivation.source for derivation in self.derivations for name in derivation.parts}
        return list(dict.fromkeys(sources.get(name, name) for name in self.names))

    def derive_batch(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
        for derivation in self.derivations:
            arrays |= derivation.derive_columns(batch[derivation.source])
        return pa.record_batch([arrays[name] for name in self.names], list(self.names))

    def __call__(self, chunk: Chunk) -> Chunk:
        return Chunk(chunk.key, self.derive_batch(chunk.batch))


class CalendarTable:
    """An InputTable with derived columns. They hide input columns of the same name, and are never output."""

    def __init__(self, table: InputTable, derivations: Sequence[Derivation]) -> None:
        self._table, self._derivations = table, derivations
        self._derived_fields = {
            name: pa.field(name, PART_TYPES[part])
            for derivation in derivations
            for name, part in derivation.parts.items()
        }
        self.engine, self.is_csv = table.engine, table.is_csv
        self.schema = pa.schema(
            ({field.name: field for field in table.schema} | self._derived_fields).values()
        )

    def cache_chunks[Item](
        self, columns: Sequence[str], function: Callable[[Chunk], Item]
    ) -> CachedDataset[Item]:
        deriver = self._create_deriver(columns)
        return self._table.cache_chunks(deriver.input_names, partial(_apply_to_chunk, function, deriver))

    def aggregate_chunks[Result](
        self,
        columns: Sequence[str],
        function: Callable[[Iterator[Chunk]], Result],
        merge: Callable[[Result, Result], Result],
        name: str,
    ) -> Result:
        deriver = self._create_deriver(columns)
        aggregate = partial(_apply_to_chunks, function, deriver)
        return self._table.aggregate_chunks(deriver.input_names, aggregate, merge, name)

    def append_columns(
        self,
        columns: Sequence[str],
        function: ColumnFunction,
        added_schema: pa.Schema,
        replaced_fields: Sequence[pa.Field] = (),
    ) -> LazyOutput:
        deriver = self._create_deriver(columns)
        append = partial(_apply_to_chunk, function, deriver)
        return self._table.append_columns(deriver.input_names, append, added_schema, replaced_fields)

    def shuffle_rows(self, columns: Sequence[str], shuffle: RowShuffle) -> ShuffledRows:
        deriver = self._create_deriver(columns)
        derivations = (deriver.derive_batch, *shuffle.derivations)
        return self._table.shuffle_rows(deriver.input_names, replace(shuffle, derivations=derivations))

    def _create_deriver(self, columns: Sequence[str]) -> _ChunkDeriver:
        needed = (derivation for derivation in self._derivations if derivation.parts.keys() & set(columns))
        return _ChunkDeriver(tuple(columns), tuple(needed))


def _apply_to_chunk[Item](function: Callable[[Chunk], Item], deriver: _ChunkDeriver, chunk: Chunk) -> Item:
    return function(deriver(chunk))


def _apply_to_chunks[Result](
    function: Callable[[Iterator[Chunk]], Result], deriver: _ChunkDeriver, chunks: Iterator[Chunk]
) -> Result:
    return function(map(deriver, chunks))
