"""Count tables with bitmap masks, one tile at a time.

The tile's rows are split by a group's prefix, and consecutive prefixes reuse the levels that they have in
common. For a joint state with a mask, a cell is the popcount of that mask ANDed with the bitmap of a state of
the last variable, and the last state follows by subtraction. Rows in the sparse list are counted singly.
"""

import numpy as np

from bnspark.jit import compile_nonallocating_kernel, compile_subroutine
from bnspark.statistics.counts.levels import Levels, allocate_levels, intersect_bitmaps, split_level
from bnspark.statistics.counts.request_groups import find_request_group
from bnspark.statistics.counts.tile import (
    CACHE_LINE_WORDS,
    Span,
    Tile,
    allocate_tile,
    fill_bitmaps,
    fill_codes,
    get_words_per_row,
    popcount,
)

TILE_WORDS = 256

# For one state of a table's last variable: (bitmap index, its cell, the last state's cell, stride). The cells
# are those of joint state 0, and the stride is the distance to those of the next joint state.
type CellUpdate = tuple[int, int, int, int]


def count_masked(
    planes: np.ndarray,
    plane_offsets: np.ndarray,
    cardinalities: np.ndarray,
    row_mask: np.ndarray,
    weight: int,
    requests: np.ndarray,
    starts: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Add `weight` to the tables for each row in `row_mask`.

    No requested variable may have more than `MAX_BITMAP_CARDINALITY` states.
    """
    word_count = min(TILE_WORDS, -(-planes.shape[1] // CACHE_LINE_WORDS) * CACHE_LINE_WORDS)
    min_mask_rows = word_count // get_words_per_row() + 4  # A joint state with fewer rows is sparse.
    tile = allocate_tile(planes, plane_offsets, cardinalities, word_count)
    levels = allocate_levels(requests.shape[1] + 1, word_count, 64 * word_count // min_mask_rows + 1)
    _count_tiles(tile, levels, row_mask, weight, min_mask_rows, requests, starts, cells)


@compile_nonallocating_kernel
def _count_tiles(
    tile: Tile,
    levels: Levels,
    row_mask: np.ndarray,
    weight: int,
    min_mask_rows: int,
    requests: np.ndarray,
    starts: np.ndarray,
    cells: np.ndarray,
) -> None:
    for first_word in range(0, len(row_mask), len(levels.new_sparse_rows)):
        word_count = min(len(levels.new_sparse_rows), len(row_mask) - first_word)
        span = first_word, word_count
        levels.mask_row_counts[0] = intersect_bitmaps(
            row_mask[first_word:], row_mask[first_word:], word_count, levels.masks[0]
        )
        levels.mask_offsets[1] = 1
        built_level_count = first = 0
        while first < len(requests) and levels.mask_row_counts[0]:
            prefix_length, end = find_request_group(requests, first)
            for level in range(prefix_length):
                if level >= built_level_count or levels.path[level] != requests[first, level]:
                    split_level(tile, levels, span, level, requests[first, level], min_mask_rows)
                    built_level_count = level + 1
            _count_group(
                tile,
                levels,
                span,
                prefix_length,
                requests[first:end, prefix_length],
                starts[first:end],
                weight,
                cells,
            )
            first = end


@compile_subroutine
def _count_group(
    tile: Tile,
    levels: Levels,
    span: Span,
    prefix_length: int,
    last_variables: np.ndarray,
    starts: np.ndarray,
    weight: int,
    cells: np.ndarray,
) -> None:
    mask_range = levels.mask_offsets[prefix_length], levels.mask_offsets[prefix_length + 1]
    pending_count = 0
    # The last three updates, of which `pending_count` are not applied yet. The initial value sets the type.
    a = b = c = (prefix_length, prefix_length, prefix_length, prefix_length)
    for index in range(len(last_variables)):
        variable, start = last_variables[index], starts[index]
        cardinality = tile.cardinalities[variable]
        fill_bitmaps(tile, span, variable)
        for mask in range(mask_range[0], mask_range[1]):
            cells[start + levels.mask_states[mask] * cardinality + cardinality - 1] += (
                levels.mask_row_counts[mask] * weight
            )
        for state in range(cardinality - 1):
            d = (tile.bitmap_offsets[variable] + state, start + state, start + cardinality - 1, cardinality)
            pending_count += 1
            if pending_count == 4:
                _apply_four_updates(tile.bitmaps, levels, mask_range, span[1], (a, b, c, d), weight, cells)
                pending_count = 0
            a, b, c = b, c, d
        if levels.sparse_row_counts[prefix_length]:
            fill_codes(tile, span, variable)
            codes, table, joint_states = tile.codes[variable], cells[start:], levels.row_states[prefix_length]
            for position in range(levels.sparse_row_counts[prefix_length]):
                table[np.uint64(joint_states[position] * cardinality + codes[levels.rows[position]])] += (
                    weight
                )
    for update in (c, b, a):
        if pending_count > 0:
            pending_count -= 1
            for mask in range(mask_range[0], mask_range[1]):
                row_count = 0
                for word in range(span[1]):
                    row_count += popcount(levels.masks[mask, word] & tile.bitmaps[update[0], word])
                _transfer_count(update, levels.mask_states[mask], row_count * weight, cells)


@compile_subroutine
def _transfer_count(update: CellUpdate, joint_state: int, count: int, cells: np.ndarray) -> None:
    """Move `count` from the last state's cell, which starts with all rows, to the cell of `update`."""
    cells[update[1] + joint_state * update[3]] += count
    cells[update[2] + joint_state * update[3]] -= count


@compile_subroutine
def _apply_four_updates(
    bitmaps: np.ndarray,
    levels: Levels,
    mask_range: Span,
    word_count: int,
    updates: tuple[CellUpdate, ...],
    weight: int,
    cells: np.ndarray,
) -> None:
    """Apply four updates in one loop, because loading a mask takes longer than one popcount over it."""
    first, second, third, fourth = (
        bitmaps[updates[0][0]],
        bitmaps[updates[1][0]],
        bitmaps[updates[2][0]],
        bitmaps[updates[3][0]],
    )
    for mask in range(mask_range[0], mask_range[1]):
        a = b = c = d = 0
        mask_bits = levels.masks[mask]
        for word in range(word_count):
            a += popcount(mask_bits[word] & first[word])
            b += popcount(mask_bits[word] & second[word])
            c += popcount(mask_bits[word] & third[word])
            d += popcount(mask_bits[word] & fourth[word])
        for update, row_count in ((updates[0], a), (updates[1], b), (updates[2], c), (updates[3], d)):
            _transfer_count(update, levels.mask_states[mask], row_count * weight, cells)
