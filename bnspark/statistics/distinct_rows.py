"""Statistics over the distinct rows of a table, each weighted by its frequency.

The counts are exactly those of the table. A long table of categorical columns often has several times fewer
distinct rows, and every pass of the structure search is then faster by about that factor.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from bnspark.logging import log_step
from bnspark.statistics.block_statistics import BlockStatistics
from bnspark.statistics.counts.block import Block
from bnspark.statistics.incomplete.patterns import (
    PatternLayout,
    RowPatterns,
    compute_hashes,
    merge_patterns,
    split_blocks,
)

# A search takes about a nanosecond for each row and pair of variables, and merging 30 for each row.
_MIN_VARIABLES = 8
_MIN_WORK = 1 << 29
_MIN_REDUCTION = 3
_SAMPLE_SIZE = 1 << 14
_BLOCK_ROWS = 1 << 19
_MIN_BLOCK_COUNT = 4


@contextmanager
def merge_equal_rows(statistics: BlockStatistics) -> Iterator[BlockStatistics]:
    """Yield a provider of the same counts over the distinct rows, or `statistics` if that is no faster."""
    variable_count = len(statistics.cardinalities)
    is_large = variable_count >= _MIN_VARIABLES and statistics.total_weight * variable_count**2 >= _MIN_WORK
    layout = PatternLayout(statistics.cardinalities, (-1,) * variable_count)
    # A sampling weight belongs to one row, so the bootstrap could not divide a sum of them.
    block_count = _count_merged_blocks(statistics, layout) if is_large and statistics.weight_unit == 1 else 0
    if not block_count:
        yield statistics
        return
    log_step("merging equal rows")
    blocks = statistics.blocks.repartition(
        partial(split_blocks, layout, block_count),
        partial(_create_block, layout, bool(statistics.intervened)),
        block_count,
    )
    with statistics.derive_statistics(blocks, statistics.cardinalities) as merged:
        yield merged


def _count_merged_blocks(statistics: BlockStatistics, layout: PatternLayout) -> int:
    """Return the number of blocks for the distinct rows, or 0 if the rows should not be merged."""
    fraction = min(_SAMPLE_SIZE / statistics.total_weight, 0.5)
    row_count, hashes = statistics.blocks.aggregate_items(
        partial(_sample_hashes, layout, fraction), _merge_samples, "count the distinct rows"
    )
    distinct_count = max(len(hashes), 1) / fraction
    if distinct_count * _MIN_REDUCTION > row_count:
        return 0
    # A power of two spreads evenly over most numbers of cores.
    return max(2 ** math.ceil(math.log2(distinct_count / _BLOCK_ROWS)), _MIN_BLOCK_COUNT)


def _sample_hashes(layout: PatternLayout, fraction: float, blocks: Iterator[Block]) -> tuple[int, set[int]]:
    """Return the number of rows that may be merged, and their hashes in the lowest `fraction`."""
    row_count, sample = 0, set[int]()
    for block in blocks:
        if block.units is None:  # Otherwise the bootstrap needs each row's unit.
            hashes = compute_hashes(layout.encode_block(block).keys, 0)
            sample.update(hashes[hashes < np.uint64(fraction * 2**64)].tolist())
            row_count += block.row_count
    return row_count, sample


def _merge_samples(first: tuple[int, set[int]], second: tuple[int, set[int]]) -> tuple[int, set[int]]:
    return first[0] + second[0], first[1] | second[1]


def _create_block(layout: PatternLayout, has_interventions: bool, parts: list[RowPatterns]) -> Block:
    """Sort by weight, so that each bit of the weights covers few tiles, then by codes, so that a tile has few
    joint states.
    """
    patterns = merge_patterns(parts)
    order = np.argsort(patterns.keys[0], stable=True)
    order = order[np.argsort(patterns.weights[order], stable=True)]
    key = int(compute_hashes(patterns.keys[:, :1], 0)[0])  # It seeds the block's half-samples.
    ordered = RowPatterns(patterns.keys.take(order, axis=1), patterns.weights[order])
    return layout.decode_block(key, ordered, has_interventions)
