"""A sample of the rows on the driver, which does not depend on their order or partitioning."""

import math
import operator
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from bnspark.engines.local.engine import create_local_dataset
from bnspark.inference.row_completion import IncompleteRows
from bnspark.statistics.block_statistics import BlockStatistics, count_stored_rows
from bnspark.statistics.counts.block import Block
from bnspark.statistics.incomplete.patterns import (
    PatternLayout,
    RowPatterns,
    merge_patterns,
    partition_patterns,
    sample_patterns,
    split_blocks,
)

_PARTITION_ROWS = 1 << 18
_DRIVER_BLOCK_COUNT = 4  # So that threads share the sample.
_SEED = 3 << 61  # Disjoint from the seeds of EM's samples and draws.


def collect_sample(statistics: BlockStatistics, row_count: int) -> BlockStatistics:
    """Return a provider of about `row_count` rows, or of all rows if there are no more.

    Equal rows are merged first, so that a row's content can seed how many of its copies are taken.
    """
    layout = PatternLayout(statistics.cardinalities, (-1,) * len(statistics.cardinalities))
    if statistics.row_count <= row_count:
        parts = statistics.blocks.aggregate_items(
            partial(_encode_blocks, layout), operator.add, "collect the rows"
        )
    else:
        partition_count = math.ceil(
            statistics.blocks.aggregate_items(count_stored_rows, operator.add, "size the sample")
            / _PARTITION_ROWS
        )
        sampled = statistics.blocks.repartition(
            partial(split_blocks, layout, partition_count),
            partial(_sample_parts, row_count / statistics.row_count, statistics.weight_unit),
            partition_count,
        )
        try:
            parts = sampled.aggregate_items(list, operator.add, "sample the rows")
        finally:
            sampled.unpersist()
    blocks = [
        _decode_block(layout, key, part, bool(statistics.intervened))
        for key, part in partition_patterns(merge_patterns(parts), _DRIVER_BLOCK_COUNT)
    ]
    sample = statistics.with_blocks(
        create_local_dataset(blocks), statistics.cardinalities, sum(block.weight for block in blocks)
    )
    sample.is_logged = False
    return sample


def decode_rows(sample: BlockStatistics) -> IncompleteRows:
    """Return the distinct rows of a provider from `collect_sample`."""
    layout = PatternLayout(sample.cardinalities, (-1,) * len(sample.cardinalities))
    parts = sample.blocks.aggregate_items(partial(_encode_blocks, layout), operator.add, "decode the rows")
    return layout.decode_patterns(merge_patterns(parts), (), 0)


def _encode_blocks(layout: PatternLayout, blocks: Iterator[Block]) -> list[RowPatterns]:
    return [layout.encode_block(block) for block in blocks if block.row_count]


def _sample_parts(fraction: float, weight_unit: float, parts: list[RowPatterns]) -> RowPatterns:
    """The seed depends on `fraction`, so that a sample of a sample does not repeat the draws."""
    return sample_patterns(merge_patterns(parts), fraction, _SEED + int(1 / fraction * 2**20), weight_unit)


def _decode_block(layout: PatternLayout, key: int, patterns: RowPatterns, has_interventions: bool) -> Block:
    weights = patterns.weights if (patterns.weights > 1).any() else None
    return replace(layout.decode_block(key, patterns, has_interventions), weights=weights)
