"""The interface to the exact values of numeric variables, which blocks hold only as bins."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from bnspark.statistics.counts.block import draw_half, draw_units
from bnspark.statistics.requests import RowSelection


class ValueBlock(Protocol):
    """A batch of training rows, whose columns are decoded on request. It may have `Block.units`."""

    key: int
    row_count: int
    weights: np.ndarray | None  # int64 [row]
    experiment: np.ndarray | None  # int16 [row]: the intervened variable, or NO_INTERVENTION

    def read_values(self, variable: int) -> np.ndarray:
        """Return a numeric variable as float64, which is not finite where a cell has no number."""

    def read_codes(self, variable: int) -> np.ndarray:
        """Return the int32 codes of a variable, as in `Block`."""


class ValueSource(Protocol):
    """The training rows, with the values of the variables in `extents`."""

    @property
    def row_count(self) -> int:
        """As in `StatisticsProvider`. Under sampling weights, the source also has a `total_weight`."""

    @property
    def extents(self) -> Mapping[int, tuple[float, float]]:
        """The smallest and the largest finite value of each variable."""

    def aggregate_blocks[Result](
        self,
        function: Callable[[Iterator[ValueBlock]], Result],
        merge: Callable[[Result, Result], Result],
        name: str,
    ) -> Result:
        """Run one pass, as `CachedDataset.aggregate_items` does."""


def get_total_weight(source: ValueSource) -> int:
    """Return the sum of the weights in the blocks of `source`."""
    return getattr(source, "total_weight", source.row_count)


def compute_row_weights(
    block: ValueBlock, selection: RowSelection, seed: int, has_sampling_weights: bool = False
) -> np.ndarray | None:
    """Return the int64 weight of each row under `selection`, or None if all are 1."""
    is_excluding = block.experiment is not None and bool(selection.excluded_interventions)
    if selection.replicate is None and not is_excluding:
        return block.weights
    weights = np.ones(block.row_count, np.int64) if block.weights is None else block.weights
    if selection.replicate is not None and (units := getattr(block, "units", None)) is not None:
        weights = weights * draw_units(units, selection.replicate, seed)
    elif selection.replicate is not None:
        generator = np.random.default_rng([seed, block.key, selection.replicate])
        weights = draw_half(weights, generator, has_sampling_weights)
    if block.experiment is not None and is_excluding:
        weights = weights * ~np.isin(block.experiment, list(selection.excluded_interventions))
    return weights


class Reducer[State](Protocol):
    """A picklable statistic whose states merge in any order."""

    def add_block(self, state: State | None, block: ValueBlock) -> State:
        """Return `state`, which is None at first and may be modified, with the rows of `block` added."""

    def merge_states(self, first: State, second: State) -> State:
        """Return the state of the rows of both."""


def run_reducers(source: ValueSource, reducers: Sequence[Reducer[Any]], name: str) -> list[Any]:
    """Return the final state of each reducer, from one pass."""
    return source.aggregate_blocks(partial(_reduce_blocks, reducers), partial(_merge_states, reducers), name)


def _reduce_blocks(reducers: Sequence[Reducer[Any]], blocks: Iterator[ValueBlock]) -> list[Any]:
    states: list[Any] = [None] * len(reducers)
    for block in blocks:
        states = [reducer.add_block(state, block) for reducer, state in zip(reducers, states, strict=True)]
    return states


def _merge_states(reducers: Sequence[Reducer[Any]], first: list[Any], second: list[Any]) -> list[Any]:
    return [
        right if left is None else left if right is None else reducer.merge_states(left, right)
        for reducer, left, right in zip(reducers, first, second, strict=True)
    ]
