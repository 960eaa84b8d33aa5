"""Statistics of columns that are derived from a provider's variables by merging states."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from bnspark.statistics.block_statistics import BlockStatistics
from bnspark.statistics.counts.block import Block, compute_plane_offsets
from bnspark.statistics.counts.plane_codes import translate_planes

type GroupedColumn = tuple[int, np.ndarray]  # A variable, and the group of each of its states.


class GroupedColumns:
    """Collects the distinct `columns` for `group_states`. Column v is variable v itself."""

    def __init__(self, cardinalities: Sequence[int]) -> None:
        self.columns: list[GroupedColumn] = []
        self._indices: dict[tuple[int, tuple[int, ...]], int] = {}
        for variable, cardinality in enumerate(cardinalities):
            self.add_column(variable, np.arange(cardinality))

    def add_column(self, variable: int, groups: np.ndarray) -> int:
        """Return the index of the column that has these `groups` of the states of `variable`."""
        index = self._indices.setdefault((variable, tuple(groups.tolist())), len(self.columns))
        if index == len(self.columns):
            self.columns.append((variable, groups))
        return index


@contextmanager
def group_states(statistics: BlockStatistics, columns: Sequence[GroupedColumn]) -> Iterator[BlockStatistics]:
    """Yield a provider of `columns`, which start with one for each variable. Its passes count as those of
    `statistics`.
    """
    cardinalities = tuple(int(groups.max()) + 1 for _, groups in columns)
    if cardinalities == statistics.cardinalities:
        yield statistics
        return
    blocks = statistics.blocks.map_items(partial(_group_block, statistics.cardinalities, columns))
    with statistics.derive_statistics(blocks, cardinalities) as grouped:
        yield grouped


def _group_block(cardinalities: Sequence[int], columns: Sequence[GroupedColumn], block: Block) -> Block:
    offsets, grouped = compute_plane_offsets(cardinalities), []
    for variable, groups in columns:
        planes = block.planes[offsets[variable] : offsets[variable + 1]]
        is_identity = np.array_equal(groups, np.arange(len(groups)))
        grouped.append(planes if is_identity else translate_planes(planes, groups, int(groups.max()) + 1))
    return replace(block, planes=np.concatenate(grouped))
