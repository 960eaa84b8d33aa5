"""The scanned chunks that an engine caches, and the table's profile that they merge to."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa

from bnspark.preprocessing.parsing.weights import check_total_weight
from bnspark.preprocessing.profiling.sketch import ColumnSketch


@dataclass(frozen=True)
class ScannedColumn:
    """Local code 0 is a missing value. The sketch's numbers have the next codes, then its strings."""

    sketch: ColumnSketch
    bit_planes: np.ndarray | None  # None if the column has too many distinct strings to be a variable.
    values: np.ndarray | None = None  # float64 [row]: the exact numbers, if the sketch's are rounded.
    is_lossy: bool = False  # Whether neither the sketch nor `values` has the exact numbers.


@dataclass(frozen=True)
class ScannedChunk:
    """The training rows of a chunk as local codes, and its held-out rows."""

    key: int
    row_count: int
    columns: tuple[ScannedColumn, ...]
    weights: np.ndarray | None
    held_out: pa.RecordBatch | None  # Not encoded, because these rows must not affect the encodings.
    held_out_weights: np.ndarray | None
    readings: tuple[np.ndarray, np.ndarray] | None = None  # The entity and the time of each row.
    first_rows: pa.RecordBatch | None = None  # From the table's first chunk, if it is not read as a series.


@dataclass(frozen=True)
class TableProfile:
    """The merged sketches of any number of chunks."""

    row_count: int = 0
    sketches: tuple[ColumnSketch, ...] = ()  # Empty if there was no chunk.
    has_held_out_rows: bool = False
    lossy_columns: frozenset[int] = frozenset()  # Those that are lossy in any chunk.
    first_rows: pa.RecordBatch | None = None

    def merge(self, other: "TableProfile") -> "TableProfile":
        """Return the profile of both sets of chunks. Raises DataError if the total weight is too large."""
        if not (self.sketches and other.sketches):
            return self if self.sketches else other
        row_count = self.row_count + other.row_count
        check_total_weight(row_count)
        sketches = tuple(map(ColumnSketch.merge, self.sketches, other.sketches))
        has_held_out_rows = self.has_held_out_rows or other.has_held_out_rows
        lossy_columns, first_rows = (
            self.lossy_columns | other.lossy_columns,
            self.first_rows or other.first_rows,
        )
        return TableProfile(row_count, sketches, has_held_out_rows, lossy_columns, first_rows)


def profile_chunks(chunks: Iterator[ScannedChunk]) -> TableProfile:
    """Return the merged profile of `chunks`."""
    return reduce(TableProfile.merge, map(_profile_chunk, chunks), TableProfile())


def _profile_chunk(chunk: ScannedChunk) -> TableProfile:
    row_count = chunk.row_count if chunk.weights is None else int(chunk.weights.sum())
    sketches = tuple(column.sketch for column in chunk.columns)
    lossy_columns = frozenset(index for index, column in enumerate(chunk.columns) if column.is_lossy)
    return TableProfile(row_count, sketches, bool(chunk.held_out), lossy_columns, chunk.first_rows)
