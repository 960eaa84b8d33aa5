"""Detect, from the first rows of a table that is learned as independent rows, that it is a series.

A column depends on its past if adjacent rows resemble each other more than rows several steps apart. A
difference between entities, or between the groups of a sorted table, does not have that pattern.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bnspark.preprocessing.cell_counts import format_names
from bnspark.preprocessing.parsing.numbers import parse_numbers
from bnspark.preprocessing.parsing.values import extract_values
from bnspark.preprocessing.type_inference import has_code_name, split_name

_MAX_ROWS, _MAX_COLUMNS, _MAX_CANDIDATES = 8_192, 24, 2
_DISTANT_LAG, _MIN_PAIR_COUNT = 4, 50
_MAX_DISTANCE_RATIO, _MIN_Z_SCORE = 0.85, 6.0
_MIN_REGULAR_FRACTION = 0.9  # Of the changes of a counter, a sort key or a cycle.
_MIN_UNIQUE_FRACTION = 0.95  # Of the pairs of entity and time.
_TIME_WORDS = frozenset(
    [
        "t",
        "ts",
        "time",
        "timestamp",
        "datetime",
        "date",
        "step",
        "timestep",
        "tick",
        "cycle",
        "period",
        "frame",
        "epoch",
    ]
)
_CALENDAR_WORDS = frozenset(
    ["year", "quarter", "season", "month", "week", "weekend", "weekday", "day", "hour", "minute", "second"]
)
_ENTITY_WORDS = frozenset(
    [
        "entity",
        "machine",
        "device",
        "unit",
        "sensor",
        "engine",
        "asset",
        "station",
        "site",
        "host",
        "node",
        "vehicle",
        "patient",
        "subject",
        "user",
        "customer",
        "store",
        "series",
        "run",
    ]
)


class _Column(NamedTuple):
    ranks: np.ndarray  # float64 [row]: the index of the value in sorted order, or NaN if it is missing
    is_numeric: bool


def select_first_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return a copy of the part of a table's first chunk that `describe_serial_dependence` needs."""
    keys = [field.name for field in batch.schema if _is_time(field) or _is_entity(field.name)]
    names = dict.fromkeys([*keys[: _MAX_COLUMNS // 2], *batch.schema.names])
    return pa.concat_batches([batch.select(list(names)[:_MAX_COLUMNS]).slice(0, _MAX_ROWS)])


def describe_serial_dependence(rows: pa.RecordBatch | None, variable_names: Collection[str]) -> list[str]:
    """Return a note if some of `variable_names` clearly depend on their earlier rows."""
    if rows is None or len(rows) <= _MIN_PAIR_COUNT:
        return []
    columns = {name: _rank_cells(name, rows[name]) for name in rows.schema.names}
    for time_name, entity_name, order, entities in _iter_orders(rows.schema, columns):
        names = [
            name
            for name, column in columns.items()
            if name in variable_names
            and name not in (time_name, entity_name)
            and (_TIME_WORDS | _CALENDAR_WORDS).isdisjoint(split_name(name))
            and _is_serially_dependent(column.ranks[order], column.is_numeric, entities)
        ]
        if names:
            time_setting = f'`time_column="{time_name}"`' if time_name else "`time_column`"
            entity_setting = f'`entity_column="{entity_name}"`' if entity_name else "`entity_column`"
            return [
                f"The rows depend on their predecessors, in {format_names(names)}, but they are learned as "
                f"independent rows, which can link unrelated columns. To learn a dynamic network, set "
                f"{time_setting}, and {entity_setting} for several series. `max_lag` sets the longest lag."
            ]
    return []


def _is_time(field: pa.Field) -> bool:
    """The scan reads dates and timestamps as durations."""
    words = split_name(field.name)
    return bool(pa.types.is_temporal(field.type) or (words and words[-1] in _TIME_WORDS | _CALENDAR_WORDS))


def _is_entity(name: str) -> bool:
    return has_code_name(name) or not _ENTITY_WORDS.isdisjoint(split_name(name)[-1:])


def _rank_cells(name: str, cells: pa.Array) -> _Column:
    if pa.types.is_floating(cells.type):  # The conversion of float32 to short decimals is not needed.
        cells = cells.cast(pa.float64())
    column, is_numeric = extract_values(name, cells), True
    values = column.values
    if isinstance(values, pa.Array):
        numbers = parse_numbers(values)
        is_numeric = bool(np.isnan(numbers).sum() < len(numbers) / 2)
        values = numbers if is_numeric else np.arange(len(numbers), dtype=float)
    values = column.expand_to_rows(values, np.nan)
    return _Column(np.where(np.isnan(values), np.nan, np.unique(values, return_inverse=True)[1]), is_numeric)


def _iter_orders(
    schema: pa.Schema, columns: Mapping[str, _Column]
) -> Iterator[tuple[str | None, str | None, np.ndarray, np.ndarray]]:
    """Yield each plausible time column and entity column, with the order of the rows and their entities."""
    positions = np.arange(len(next(iter(columns.values())).ranks))
    time_names = [field.name for field in schema if _is_time(field) and columns[field.name].is_numeric]
    time_names.sort(key=lambda name: -np.nan_to_num(columns[name].ranks).max())
    entity_names = [name for name in columns if _is_entity(name) and name not in time_names]
    is_sorted = any(
        _is_sort_key(column.ranks)
        for name, column in columns.items()
        if name not in (*time_names, *entity_names)
    )
    for entity_name in (*entity_names[:_MAX_CANDIDATES], None):
        entities = columns[entity_name].ranks if entity_name else np.zeros(len(positions))
        for time_name in (*time_names[:_MAX_CANDIDATES], *([] if is_sorted else [None])):
            times = columns[time_name].ranks if time_name else positions
            order = np.argsort(entities * len(positions) + times, kind="stable")
            is_repeated = (np.diff(entities[order]) == 0) & ~(np.diff(times[order]) > 0)
            if is_repeated.mean() <= 1 - _MIN_UNIQUE_FRACTION:
                yield time_name, entity_name, order, entities[order]


def _is_sort_key(ranks: np.ndarray) -> bool:
    """Return whether equal values are adjacent, in few groups or in monotonic order."""
    changes = np.diff(ranks[~np.isnan(ranks)])
    change_count = np.count_nonzero(changes)
    if not 0 < change_count < len(changes):  # A counter does not reorder any rows.
        return False
    is_monotonic = np.count_nonzero(changes > 0) in (0, change_count)
    return bool(is_monotonic or change_count == np.nanmax(ranks) < len(changes) / 2)


def _is_serially_dependent(ranks: np.ndarray, is_numeric: bool, entities: np.ndarray) -> bool:
    current = ranks[_DISTANT_LAG:]
    near, far = current - ranks[_DISTANT_LAG - 1 : -1], current - ranks[:-_DISTANT_LAG]
    is_valid = (entities[_DISTANT_LAG:] == entities[:-_DISTANT_LAG]) & ~np.isnan(near + far)
    current, changes, far = current[is_valid], near[is_valid], far[is_valid]
    near, far = (np.abs(differences) if is_numeric else differences != 0 for differences in (changes, far))
    if len(near) < _MIN_PAIR_COUNT or near.sum() >= _MAX_DISTANCE_RATIO * far.sum():
        return False
    gains = far.astype(float) - near
    if gains.sum() < _MIN_Z_SCORE * np.sqrt(gains @ gains):
        return False
    return not _is_regular(current[changes != 0], changes[changes != 0], is_numeric)


def _is_regular(ranks: np.ndarray, changes: np.ndarray, is_numeric: bool) -> bool:
    """Return whether the `changes` that lead to `ranks` are those of a counter, a sort key or a cycle."""
    if not len(changes) or len(np.unique(ranks)) <= 2:
        return False
    if is_numeric:
        return bool(max((changes > 0).mean(), (changes < 0).mean()) >= _MIN_REGULAR_FRACTION)
    transition_count = len(np.unique(ranks * 2 * _MAX_ROWS + changes))
    return len(np.unique(ranks)) >= _MIN_REGULAR_FRACTION * transition_count
