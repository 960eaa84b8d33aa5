"""Views of a table whose chunks are ordered in time, for the commands that apply a dynamic network."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from bnspark.core.dynamics import Dynamics
from bnspark.core.execution import CachedDataset, Chunk, ColumnFunction, InputTable, LazyOutput, ShuffledRows
from bnspark.core.result import Result
from bnspark.core.shuffle import Routing, RowGroup, RowShuffle, take_rows
from bnspark.errors import PACKAGE_PREFIX, AnswerWarning, DataError
from bnspark.preprocessing.cell_counts import format_names
from bnspark.preprocessing.parsing.values import to_arrow_array
from bnspark.preprocessing.series.ordering import NO_ROW, OrderedReadings, SeriesPartitioner
from bnspark.preprocessing.series.row_listing import MAX_LISTED_ROWS, format_cells
from bnspark.preprocessing.series.time_parsing import TimeReader
from bnspark.preprocessing.series.times import TimeProfile, profile_times
from bnspark.settings import ReadSettings

# Further columns that a scan may request. They are not in the schema. See `OrderedReadings`.
ENTITY_KEY, STEP_INDEX, TIME_VALUE = "\0entity", "\0step", "\0time"
IS_CONTEXT = "\0context"  # uint8. With it, a chunk also has the rows around its own, which other chunks own.

type LaggedColumns = Mapping[str, tuple[str, int]]  # The source column and the lag, by name.


def add_lag_columns(table: InputTable, result: Result, settings: ReadSettings) -> InputTable:
    """Return `table` with the lagged copies of its columns that `result` has as variables.

    A copy is null before a series starts and across a hole. Raises DataError as `order_series` does.
    """
    if result.dynamics is None:
        return table
    lagged_columns = {
        column.name: (column.current_variable, column.lag)
        for column in result.columns
        if column.current_variable is not None and column.current_variable in table.schema.names
    }
    return SeriesTable(table, result.dynamics, settings, lagged_columns, splits_entities=True)


def order_series(table: InputTable, dynamics: Dynamics, settings: ReadSettings) -> "SeriesTable":
    """Return a view of `table` in which each chunk holds whole entities, sorted by entity and time.

    Raises DataError for an absent time or entity column and for invalid times. A scan of the view raises it
    for a repeated pair of entity and time.
    """
    return SeriesTable(table, dynamics, settings, {}, splits_entities=False)


def create_repetition_error(reader: TimeReader, rows: str) -> DataError:
    """Return the error for `rows`, which share their entity and time with another row."""
    subject, remedy = "an entity", "Keep one row for each"
    if reader.entity_column is None:
        subject, remedy = (
            "a series",
            "Set `entity_column` if the table has several series, or keep one of each",
        )
    return DataError(
        f"The table has repeated times in '{reader.time_column}': {rows}. Expected one row for each time of "
        f"{subject}. {remedy}. For a log of events, set `event_column`."
    )


@dataclass(frozen=True)
class _GroupArranger:
    """Converts the rows of a partition to a sorted chunk of `names`."""

    names: tuple[str, ...]
    reader: TimeReader
    partitioner: SeriesPartitioner
    lagged_columns: LaggedColumns

    @property
    def input_names(self) -> list[str]:
        names = (self._get_source(name)[0] for name in self.names)
        hidden = (ENTITY_KEY, STEP_INDEX, TIME_VALUE, IS_CONTEXT)
        return list(dict.fromkeys([*self.reader.columns, *(name for name in names if name not in hidden)]))

    def _get_source(self, name: str) -> tuple[str, int]:
        return self.lagged_columns.get(name, (name, 0))

    def route_rows(self, batch: pa.RecordBatch) -> Routing:
        return self.partitioner.route_readings(
            self.reader.read_entities(batch), self.reader.read_times(batch)
        )

    def arrange_group(self, group: RowGroup) -> tuple[Chunk, np.ndarray]:
        """Return the rows that `group` owns, and the index in `group` of each."""
        batch, reader, dynamics = group.batch, self.reader, self.partitioner.dynamics
        readings = OrderedReadings.from_readings(
            reader.read_entities(batch), reader.read_times(batch), dynamics
        )
        if len(repeated := readings.order[readings.find_repeated()]):
            keys = batch.select(reader.columns)
            cells = (f"({format_cells(keys, row)})" for row in repeated[:MAX_LISTED_ROWS].tolist())
            raise create_repetition_error(reader, f"the rows with {', '.join(dict.fromkeys(cells))}")
        is_context = group.is_context[readings.order]
        is_owned = ~is_context | (IS_CONTEXT in self.names)
        history = readings.find_history(dynamics.max_lag if self.lagged_columns else 0)[:, is_owned]
        indices = [to_arrow_array(readings.order[rows], rows == NO_ROW) for rows in history]
        hidden = {ENTITY_KEY: readings.entities, STEP_INDEX: readings.steps, TIME_VALUE: readings.times}
        hidden[IS_CONTEXT] = is_context.view(np.uint8)
        arrays = [
            to_arrow_array(hidden[source][is_owned]) if source in hidden else batch[source].take(indices[lag])
            for source, lag in map(self._get_source, self.names)
        ]
        return Chunk(group.partition, pa.record_batch(arrays, list(self.names))), readings.order[is_owned]

    def apply_to_group[Item](self, function: Callable[[Chunk], Item], group: RowGroup) -> Item:
        return function(self.arrange_group(group)[0])

    def append_to_group(self, function: ColumnFunction, group: RowGroup) -> tuple[pa.RecordBatch, np.ndarray]:
        chunk, rows = self.arrange_group(group)
        computed, counters = function(chunk)
        return take_rows(computed, np.argsort(rows)), counters


class SeriesTable:
    """An InputTable whose chunks are sorted by entity and time. Without `profile`, that takes a pass."""

    def __init__(
        self,
        table: InputTable,
        dynamics: Dynamics,
        settings: ReadSettings,
        lagged_columns: LaggedColumns,
        splits_entities: bool,
        profile: TimeProfile | None = None,
    ) -> None:
        self.profile = profile = profile or _profile_new_rows(table, dynamics, settings)
        lagged_fields = {
            name: table.schema.field(source).with_name(name) for name, (source, _) in lagged_columns.items()
        }
        self.engine, self.is_csv = table.engine, table.is_csv
        self.schema = pa.schema(({field.name: field for field in table.schema} | lagged_fields).values())
        partitioner = SeriesPartitioner.from_profile(dynamics, profile, len(self.schema), splits_entities)
        self._table, self._arranger = table, _GroupArranger((), profile.reader, partitioner, lagged_columns)

    def cache_chunks[Item](
        self, columns: Sequence[str], function: Callable[[Chunk], Item]
    ) -> CachedDataset[Item]:
        arranger, rows = self._order_rows(columns)
        return rows.cache_groups(partial(arranger.apply_to_group, function))

    def aggregate_chunks[Result](
        self,
        columns: Sequence[str],
        function: Callable[[Iterator[Chunk]], Result],
        merge: Callable[[Result, Result], Result],
        name: str,
    ) -> Result:
        chunks = self.cache_chunks(columns, _get_chunk)
        try:
            return chunks.aggregate_items(function, merge, name)
        finally:
            chunks.unpersist()

    def append_columns(
        self,
        columns: Sequence[str],
        function: ColumnFunction,
        added_schema: pa.Schema,
        replaced_fields: Sequence[pa.Field] = (),
    ) -> LazyOutput:
        arranger, rows = self._order_rows(columns)
        return rows.append_columns(partial(arranger.append_to_group, function), added_schema, replaced_fields)

    def map_chunks(self, columns: Sequence[str], function: ColumnFunction, schema: pa.Schema) -> LazyOutput:
        """Return the rows of `schema` that `function` computes from each chunk, which may be any number."""
        arranger, rows = self._order_rows(columns)
        return rows.map_groups(partial(arranger.apply_to_group, function), schema)

    def shuffle_rows(self, columns: Sequence[str], shuffle: RowShuffle) -> ShuffledRows:
        """Regroup input columns. The lagged columns are not available."""
        return self._table.shuffle_rows(columns, shuffle)

    def _order_rows(self, columns: Sequence[str]) -> tuple[_GroupArranger, ShuffledRows]:
        arranger = replace(self._arranger, names=tuple(columns))
        shuffle = RowShuffle(arranger.partitioner.partition_count, arranger.route_rows)
        return arranger, self.shuffle_rows(arranger.input_names, shuffle)


def _profile_new_rows(table: InputTable, dynamics: Dynamics, settings: ReadSettings) -> TimeProfile:
    names = [dynamics.time_column, dynamics.entity_column or dynamics.time_column]
    if absent := [name for name in dict.fromkeys(names) if name not in table.schema.names]:
        raise DataError(f"The model orders rows by {format_names(absent)}, which the input lacks.")
    profile = profile_times(
        table, dynamics.time_column, dynamics.entity_column, settings, dynamics.date_order
    )
    if profile.row_count and profile.reader.has_timestamps != dynamics.has_timestamps:
        expected = "dates or timestamps" if dynamics.has_timestamps else "numbers"
        raise DataError(f"The time column '{dynamics.time_column}' must hold {expected}, as in training.")
    for message in profile.warnings:
        warnings.warn(message, AnswerWarning, skip_file_prefixes=(PACKAGE_PREFIX,))
    return profile


def _get_chunk(chunk: Chunk) -> Chunk:
    return chunk
