"""The interface between learners and data: batches of requests for integer contingency tables."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Protocol

import numpy as np

PAD = -1


@dataclass(frozen=True)
class RowSelection:
    """The rows that a table counts. Frequency weights always apply."""

    # Exclude the rows in which any of these variables was intervened on.
    excluded_interventions: frozenset[int] = frozenset()
    # Count only the random half-sample with this index.
    replicate: int | None = None


@dataclass(frozen=True)
class RequestBatch:
    """Requests for contingency tables. Requests that differ only in their last variable are cheapest."""

    variables: np.ndarray  # int32 [request, axis], padded at the end with PAD; at least one variable each
    selection_indices: np.ndarray  # int32 [request], an index into `selections`
    selections: tuple[RowSelection, ...] = (RowSelection(),)

    @classmethod
    def from_variable_lists(
        cls, variable_lists: Sequence[Sequence[int]], selection: RowSelection | None = None
    ) -> "RequestBatch":
        """Return a request for each variable list, all over `selection` (by default, all rows)."""
        lengths = np.fromiter(map(len, variable_lists), np.int64, len(variable_lists))
        variables = np.full((len(variable_lists), lengths.max(initial=1)), PAD, np.int32)
        variables[np.arange(variables.shape[1]) < lengths[:, None]] = list(
            chain.from_iterable(variable_lists)
        )
        return cls(variables, np.zeros(len(variable_lists), np.int32), (selection or RowSelection(),))

    @classmethod
    def from_families(cls, parents: Sequence[Sequence[int]], intervened: frozenset[int]) -> "RequestBatch":
        """Return a request (*parents, child) for each variable, without the rows that intervene on it."""
        tables = [(*family, child) for child, family in enumerate(parents)]
        return cls.from_child_tables(tables, range(len(parents)), intervened)

    @classmethod
    def from_child_tables(
        cls, tables: Sequence[Sequence[int]], children: Sequence[int], intervened: frozenset[int]
    ) -> "RequestBatch":
        """Return a request for each of `tables`, without the rows that intervene on its child."""
        batch = cls.from_variable_lists(tables)
        indices = {child: index for index, child in enumerate(sorted(intervened), 1)}
        batch.selection_indices[:] = [indices.get(child, 0) for child in children]
        return replace(
            batch,
            selections=(RowSelection(), *(RowSelection(frozenset({child})) for child in sorted(intervened))),
        )


@dataclass(frozen=True)
class CountTables:
    """The tables of one pass, for the requests `first`, `first + 1`, ... of a batch."""

    first: int
    cells: np.ndarray  # int64; each table in C order, with its axes in the order of its request
    offsets: np.ndarray  # int64; request `first + i` has cells[offsets[i]:offsets[i + 1]]
    unrounded_cells: np.ndarray | None = None  # float64, under sampling weights


class StatisticsProvider(Protocol):
    """The source of sufficient statistics. Learners access the data only through this interface.

    Variables and states are integer indices. An implementation must return exact counts, and equal counts for
    equal requests throughout its lifetime, however the requests are batched. `BlockStatistics` implements it
    for both engines.

    Attributes:
        cardinalities: The number of states of each variable.
        row_count: The number of rows, the sum of their frequency weights, or their effective sample size.
        intervened: The variables that were intervened on in at least one row.
        cells_per_pass: The memory budget of one pass, in table cells.
        pass_count: The number of passes over the data so far.
        table_count: The number of tables counted so far.
    """

    cardinalities: tuple[int, ...]
    row_count: int
    intervened: frozenset[int]
    cells_per_pass: int
    pass_count: int
    table_count: int

    def count_batch(self, batch: RequestBatch, name: str) -> Iterator[CountTables]:
        """Yield the contingency tables of `batch` in request order, as one `CountTables` for each pass.

        Each table counts the rows of its `RowSelection`. A pass holds at most `cells_per_pass` cells, or a
        single larger table. `name` labels the passes in the log.

        Raises:
            SettingsError: A table has more than `MAX_TABLE_CELLS` cells.
            DataError: The rows have changed since an earlier pass.
        """


def count_tables(
    statistics: StatisticsProvider, batch: RequestBatch, name: str, *, is_rounded: bool = True
) -> list[np.ndarray]:
    """Return each table of `batch`, with one axis for each variable. All tables must fit in memory.

    Unless `is_rounded`, sampling weights give tables of floats.
    """
    tables = []
    for counts in statistics.count_batch(batch, name):
        flat = counts.cells if is_rounded or counts.unrounded_cells is None else counts.unrounded_cells
        flat_tables = np.split(flat, counts.offsets[1:-1])
        for request, cells in zip(batch.variables[counts.first :], flat_tables, strict=False):
            tables.append(cells.reshape([statistics.cardinalities[v] for v in request if v != PAD]))
    return tables


def pad_lists(lists: Iterable[Sequence[int]]) -> np.ndarray:
    """Return `lists` as the rows of an int32 array, padded at the end with PAD."""
    return RequestBatch.from_variable_lists(list(lists)).variables


def stack_padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate padded arrays of different widths, and drop trailing columns that hold only PAD."""
    stacked = np.full((sum(map(len, arrays)), max(array.shape[1] for array in arrays)), PAD, np.int32)
    start = 0
    for array in arrays:
        stacked[start : start + len(array), : array.shape[1]] = array
        start += len(array)
    width = stacked.shape[1]
    while width > 1 and (stacked[:, width - 1] == PAD).all():
        width -= 1
    return np.ascontiguousarray(stacked[:, :width])
