"""A `ValueSource` over arrays."""

from dataclasses import dataclass
from functools import reduce

import numpy as np


@dataclass
class ArraySource:
    """A discrete variable's cells are its codes."""

    cells: np.ndarray  # [variable, row]
    weights: np.ndarray | None = None
    experiment: np.ndarray | None = None
    block_rows: int = 1 << 20

    @property
    def row_count(self):
        return self.cells.shape[1] if self.weights is None else int(self.weights.sum())

    @property
    def extents(self):
        return dict(enumerate(zip(np.nanmin(self.cells, axis=1), np.nanmax(self.cells, axis=1), strict=True)))

    def aggregate_blocks(self, function, merge, name):
        blocks = [ArrayBlock(self, start) for start in range(0, self.cells.shape[1], self.block_rows)]
        return reduce(merge, (function(iter(partition)) for partition in (blocks[::2], [], blocks[1::2])))


class ArrayBlock:
    def __init__(self, source, start):
        rows = slice(start, start + source.block_rows)
        self.key, self.cells = start, source.cells[:, rows]
        self.row_count = self.cells.shape[1]
        self.weights = None if source.weights is None else source.weights[rows]
        self.experiment = None if source.experiment is None else source.experiment[rows]

    def read_values(self, variable):
        return self.cells[variable]

    def read_codes(self, variable):
        return self.cells[variable].astype(np.int32)
