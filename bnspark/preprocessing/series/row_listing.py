"""Identify rows in a message, by their numbers, entities and times. This takes a pass of its own."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bnspark.core.execution import Chunk, InputTable

MAX_LISTED_ROWS = 6
_MAX_CELL_LENGTH = 60

type RowPredicate = Callable[[pa.RecordBatch], np.ndarray]


class _ChunkMatches(NamedTuple):
    key: int
    row_count: int
    match_count: int
    examples: list[tuple[int, str]]  # The index in the chunk, and the cells.


def format_cells(batch: pa.RecordBatch, row: int) -> str:
    """Return the cells of `row` as `name='value', ...`."""
    values = (column[row].as_py() for column in batch.columns)
    return ", ".join(
        f"{name} missing" if value is None else f"{name}={str(value)[:_MAX_CELL_LENGTH]!r}"
        for name, value in zip(batch.schema.names, values, strict=True)
    )


def describe_rows(table: InputTable, columns: Sequence[str], predicate: RowPredicate) -> str:
    """Return the first rows that satisfy `predicate`, with their 1-based numbers and their `columns`."""
    chunks = table.aggregate_chunks(columns, partial(_match_chunks, predicate), operator.add, "find the rows")
    descriptions, first_number = [], 1
    for chunk in sorted(chunks):
        descriptions += [f"row {first_number + row} ({cells})" for row, cells in chunk.examples]
        first_number += chunk.row_count
    unlisted_count = sum(chunk.match_count for chunk in chunks) - MAX_LISTED_ROWS
    suffix = f" and {unlisted_count:,} more" if unlisted_count > 0 else ""
    return ", ".join(descriptions[:MAX_LISTED_ROWS]) + suffix


def _match_chunks(predicate: RowPredicate, chunks: Iterator[Chunk]) -> list[_ChunkMatches]:
    matches = []
    for chunk in chunks:
        rows = np.flatnonzero(predicate(chunk.batch))
        examples = [(row, format_cells(chunk.batch, row)) for row in rows[:MAX_LISTED_ROWS].tolist()]
        matches.append(_ChunkMatches(chunk.key, len(chunk.batch), len(rows), examples))
    return matches
