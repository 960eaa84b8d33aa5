"""The encoded rows of whole entities, and their arrangement as consecutive steps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from bnspark.core.bin_values import get_bin_values
from bnspark.core.variables import MISSING, ColumnEncoding
from bnspark.inference.row_random import hash_keys
from bnspark.inference.row_solver import EncodedRows
from bnspark.inference.row_values import list_numeric_variables
from bnspark.preprocessing.series.tables import ENTITY_KEY, STEP_INDEX, TIME_VALUE
from bnspark.temporal.template import MAX_HOLE_CELLS, group_indices
from bnspark.temporal.timeline import Timeline

KEY_COLUMNS = (ENTITY_KEY, STEP_INDEX, TIME_VALUE)
_BATCH_CELLS = 1 << 20


class Layout(NamedTuple):
    timeline: Timeline
    row_positions: np.ndarray  # [row]: the position of its step.
    probe_positions: np.ndarray  # [probe]


@dataclass(frozen=True, eq=False)
class SeriesRows:
    """Rows in the order of `order_series`. `cells` has one column for each row, and no meaningful ages."""

    cells: Timeline
    is_static: np.ndarray  # [variable]
    is_first: np.ndarray  # [row]: of its entity.
    steps: np.ndarray  # [row]: as in STEP_INDEX.

    @classmethod
    def from_encoded(
        cls,
        variables: Sequence[ColumnEncoding],
        is_static: np.ndarray,
        rows: EncodedRows,
        keys: pa.RecordBatch,
    ) -> Self:
        """`keys` has the KEY_COLUMNS. A cell that names a bin gets the bin's mean as its number."""
        entities, steps, times = (keys[name].to_numpy() for name in KEY_COLUMNS)
        codes, values = np.maximum(rows.codes[: len(variables)], MISSING), {}
        for variable, line in zip(list_numeric_variables(variables), rows.values, strict=True):
            means = np.full(len(variables[variable].states) + 1, np.nan)
            means[: len(variables[variable].edges) + 1] = get_bin_values(variables[variable]).means
            values[variable] = np.where(np.isnan(line), means[codes[variable]], line)
        seeds = np.zeros(len(steps), np.uint64)
        hash_keys(np.array([entities.view(np.uint64), times.view(np.uint64)]), seeds)
        cells = Timeline(codes, values, np.zeros(len(steps), np.int64), seeds, np.zeros(len(steps), bool))
        series = cls(cells, is_static, np.append(True, entities[1:] != entities[:-1]), steps)
        for variable in np.flatnonzero(is_static).tolist():
            series._fill_static_cells(variable)
        return series

    def __len__(self) -> int:
        return len(self.steps)

    @cached_property
    def entities(self) -> np.ndarray:
        """[row]: the number of earlier entities."""
        return np.cumsum(self.is_first) - 1

    @cached_property
    def last_rows(self) -> np.ndarray:
        """[entity]"""
        return np.flatnonzero(np.append(self.is_first[1:], True))

    @cached_property
    def is_representative(self) -> np.ndarray:
        """[row]: it is the last reading of its step."""
        return np.append(self.is_first[1:] | (np.diff(self.steps) > 0), True)

    def select_rows(self, indices: np.ndarray) -> Self:
        """Return a copy of the rows at the ascending `indices`."""
        is_first = np.diff(self.entities[indices], prepend=-1) > 0
        return replace(
            self, cells=self.cells.select_positions(indices), is_first=is_first, steps=self.steps[indices]
        )

    def split_entities(self, horizon: int = 0) -> Iterator[np.ndarray]:
        """Yield the rows of batches of whole entities, whose timelines have about _BATCH_CELLS cells."""
        lengths = np.add.reduceat(self._count_steps(horizon)[0].clip(1), np.flatnonzero(self.is_first))
        batches = (np.cumsum(lengths) - lengths) * len(self.is_static) // _BATCH_CELLS
        yield from group_indices(batches[self.entities])

    def build_layout(self, horizon: int = 0, probe_rows: np.ndarray | None = None) -> Layout:
        """Return the steps of each entity, followed by `horizon` more, with a probe for each of `probe_rows`.

        `probe_rows` must not descend. A step without a reading has only its static cells.
        """
        counts, is_start = self._count_steps(horizon)
        row_steps, indices = np.cumsum(counts) - counts, np.arange(counts.sum())
        sources = np.repeat(np.arange(len(self)), counts)
        offsets = indices - row_steps[sources]
        ages = indices - np.maximum.accumulate(row_steps * is_start)[sources]
        probe_rows = np.empty(0, np.intp) if probe_rows is None else probe_rows
        probe_steps = row_steps[probe_rows]
        offsets = np.insert(offsets, probe_steps, 0)
        timeline = self.cells.select_positions(np.insert(sources, probe_steps, probe_rows))
        timeline = replace(
            timeline,
            ages=np.insert(ages, probe_steps, ages[probe_steps]),
            seeds=timeline.seeds + offsets.astype(np.uint64),
            is_probe=np.insert(np.zeros(len(ages), bool), probe_steps, True),
        )
        unobserved = np.flatnonzero(offsets)
        for variable in np.flatnonzero(~self.is_static).tolist():
            timeline.hide_cells(variable, unobserved)
        row_positions = row_steps + np.searchsorted(probe_steps, row_steps, "right")
        return Layout(timeline, row_positions, probe_steps + np.arange(len(probe_steps)))

    def _count_steps(self, horizon: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the steps from each row up to the next, and the mask of the rows that start a series."""
        distances = np.diff(self.steps)
        is_start = self.is_first | np.append(False, (distances - 1) * len(self.is_static) > MAX_HOLE_CELLS)
        counts = np.append(np.where(is_start[1:], 1, distances), 1)
        counts[self.last_rows] += horizon
        return counts, is_start

    def _fill_static_cells(self, variable: int) -> None:
        """Give each unknown cell the entity's previous value, or else its next."""
        is_known, rows = self.cells.codes[variable] >= 0, np.arange(len(self))
        earlier = np.maximum.accumulate(rows * (is_known | self.is_first))
        later = np.minimum.accumulate(np.where(is_known, rows, self.last_rows[self.entities])[::-1])[::-1]
        sources = np.where(is_known[earlier], earlier, later)
        self.cells.codes[variable] = self.cells.codes[variable, sources]
        if variable in self.cells.values:
            self.cells.values[variable] = self.cells.values[variable][sources]
