"""Blocks: batches of encoded rows as bit planes, cached between passes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bnspark.inference.row_random import hash_keys
from bnspark.statistics.counts.bit_planes import count_planes, count_words, pack_weights, to_bit_planes
from bnspark.statistics.counts.transposition import list_first_planes, to_row_words
from bnspark.statistics.requests import RowSelection

NO_INTERVENTION = -1
UNIT_COUNT = 1 << 12
CHECKSUM_MODULUS = 1 << 64


@dataclass(frozen=True)
class Block:
    key: int
    row_count: int
    planes: np.ndarray  # uint64 [plane, word]: the planes of variable 0, then of variable 1, ...
    weights: np.ndarray | None  # int64 [row]
    experiment: np.ndarray | None  # int16 [row]: the intervened variable, or NO_INTERVENTION
    checksum: int  # A sum of row hashes, so it is independent of row order and partitioning.
    target_values: np.ndarray | None = None  # float64 [row] for a continuous target; NaN if it has no number.
    units: np.ndarray | None = None  # [row], below UNIT_COUNT. A half-sample has all rows of a unit or none.

    @property
    def weight(self) -> int:
        return self.row_count if self.weights is None else int(self.weights.sum())


def compute_plane_offsets(cardinalities: Sequence[int]) -> np.ndarray:
    """Return offsets such that variable v has planes[offsets[v]:offsets[v + 1]]."""
    return np.cumsum([0, *map(count_planes, cardinalities)], dtype=np.int64)


def make_block(
    key: int,
    row_count: int,
    columns: Iterable[np.ndarray],
    cardinalities: Sequence[int],
    weights: np.ndarray | None = None,
    experiment: np.ndarray | None = None,
) -> Block:
    """Return a block of `columns`, which are padded codes and are consumed one at a time."""
    planes = stack_planes(map(to_bit_planes, columns, cardinalities), row_count)
    return make_block_from_planes(key, row_count, planes, weights, experiment)


def stack_planes(columns: Iterable[np.ndarray], row_count: int) -> np.ndarray:
    """Return the planes of all `columns`, of which there may be none."""
    return np.concatenate([np.empty((0, count_words(row_count)), np.uint64), *columns])


def make_block_from_planes(
    key: int, row_count: int, planes: np.ndarray, weights: np.ndarray | None, experiment: np.ndarray | None
) -> Block:
    """Return a block with its checksum."""
    hashes = np.zeros(row_count, np.uint64) if experiment is None else experiment.astype(np.uint64)
    for first in range(0, len(planes), 64):
        hash_keys(to_row_words(planes[first:], list_first_planes(len(planes) - first), row_count), hashes)
    checksum = hashes.sum() if weights is None else hashes @ weights.astype(np.uint64)
    return Block(key, row_count, planes, weights, experiment, int(checksum))


def draw_units(units: np.ndarray, replicate: int, seed: int) -> np.ndarray:
    """Return, for each row, 1 if its unit is in the half-sample `replicate`, and otherwise 0."""
    return np.random.default_rng([seed, replicate]).integers(2, size=UNIT_COUNT).take(units)


def draw_half(weights: np.ndarray, generator: np.random.Generator, has_sampling_weights: bool) -> np.ndarray:
    """Return the weights of a half-sample. A sampling weight belongs to one row, so it is never divided."""
    if has_sampling_weights:
        return weights * generator.integers(2, size=len(weights))
    return generator.binomial(weights, 0.5)


def compute_weight_planes(
    block: Block, selection: RowSelection, seed: int, has_sampling_weights: bool = False
) -> np.ndarray:
    """Return the bit planes of each row's weight under `selection`.

    A half-sample includes each row, or each unit of a frequency weight, with probability 1/2.
    """
    generator = (
        None if selection.replicate is None else np.random.default_rng([seed, block.key, selection.replicate])
    )
    if selection.replicate is not None and block.units is not None:
        is_drawn = draw_units(block.units, selection.replicate, seed)
        planes = pack_weights(is_drawn if block.weights is None else is_drawn * block.weights)
    elif block.weights is not None:
        planes = pack_weights(
            draw_half(block.weights, generator, has_sampling_weights) if generator else block.weights
        )
    else:
        planes = np.full((1, count_words(block.row_count)), ~np.uint64(0))
        planes[0, -1] >>= np.uint64(-block.row_count % 64)
        if generator:
            planes &= generator.bit_generator.random_raw(planes.shape)
    if block.experiment is not None and selection.excluded_interventions:
        is_included = ~np.isin(block.experiment, list(selection.excluded_interventions))
        planes = planes & pack_weights(is_included.view(np.uint8)) if is_included.any() else planes[:0]
    return planes
