"""Tiles: row ranges of a block that are small enough for their bitmaps to stay in the CPU cache."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from bnspark.jit import compile_nonallocating_kernel, compile_subroutine
from bnspark.jit.targets import get_compilation_target
from bnspark.statistics.counts.bit_planes import unpack_codes

MAX_BITMAP_CARDINALITY = 64  # Variables with more states get no bitmaps.
CACHE_LINE_WORDS = 8

type Span = tuple[int, int]  # A tile's first word in its block, and its number of words.


def _emit_popcount(context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


def _emit_words_per_row(context: Any) -> Any:
    words = 24 if "+avx512vpopcntdq" in get_compilation_target().features else 6
    return types.int64(), lambda target, *_: target.get_constant(types.int64, words)


popcount: Any = intrinsic(_emit_popcount)
_words_per_row: Any = intrinsic(_emit_words_per_row)


@compile_nonallocating_kernel
def get_words_per_row() -> int:
    """Return the number of words whose popcount takes as long as counting one row of a sparse list.

    It is compiled, because it depends on the target of the machine code and not on the processor.
    """
    return _words_per_row()


class Tile(NamedTuple):
    """The bitmaps and codes of the current tile, computed for each variable on first use."""

    planes: np.ndarray  # The planes of the entire block.
    plane_offsets: np.ndarray
    cardinalities: np.ndarray
    bitmaps: np.ndarray  # [bitmap_offsets[variable] + state, word]
    bitmap_offsets: np.ndarray
    codes: np.ndarray  # [variable, row]
    loaded_tiles: np.ndarray  # [variable, 0 for bitmaps or 1 for codes]: the loaded tile's first word


def allocate_tile(
    planes: np.ndarray, plane_offsets: np.ndarray, cardinalities: np.ndarray, word_count: int
) -> Tile:
    bitmap_offsets = np.append(
        0, np.cumsum(np.where(cardinalities <= MAX_BITMAP_CARDINALITY, cardinalities, 0))
    )
    codes, loaded_tiles = (
        np.empty((len(cardinalities), word_count * 64), np.uint16),
        np.full((len(cardinalities), 2), -1),
    )
    return Tile(
        planes,
        plane_offsets,
        cardinalities,
        allocate_aligned_bitmaps(bitmap_offsets[-1], word_count),
        bitmap_offsets,
        codes,
        loaded_tiles,
    )


def allocate_aligned_bitmaps(bitmap_count: int, word_count: int) -> np.ndarray:
    """Return uninitialized bitmaps aligned to cache lines. A load across two lines costs twice as much."""
    buffer = np.empty(bitmap_count * word_count + CACHE_LINE_WORDS, np.uint64)
    offset = -buffer.ctypes.data // buffer.itemsize % CACHE_LINE_WORDS
    return buffer[offset : offset + bitmap_count * word_count].reshape(bitmap_count, word_count)


@compile_subroutine
def match_code(planes: np.ndarray, first_word: int, code: int, bitmap: np.ndarray) -> None:
    """Fill `bitmap` with the rows from `first_word` on that have `code` in `planes`."""
    for word in range(len(bitmap)):
        bitmap[word] = ~np.uint64(0)
    for plane in range(len(planes)):
        flip, bits = np.uint64(0) if (code >> plane) & 1 else ~np.uint64(0), planes[plane, first_word:]
        for word in range(len(bitmap)):
            bitmap[word] &= bits[word] ^ flip


@compile_subroutine
def fill_bitmaps(tile: Tile, span: Span, variable: int) -> None:
    bitmaps = tile.bitmaps[tile.bitmap_offsets[variable] : tile.bitmap_offsets[variable + 1]]
    if tile.loaded_tiles[variable, 0] != span[0]:
        tile.loaded_tiles[variable, 0] = span[0]
        variable_planes = tile.planes[tile.plane_offsets[variable] : tile.plane_offsets[variable + 1]]
        for state in range(len(bitmaps)):
            match_code(variable_planes, span[0], state, bitmaps[state, : span[1]])


@compile_subroutine
def fill_codes(tile: Tile, span: Span, variable: int) -> None:
    if tile.loaded_tiles[variable, 1] != span[0]:
        tile.loaded_tiles[variable, 1] = span[0]
        variable_planes = tile.planes[tile.plane_offsets[variable] : tile.plane_offsets[variable + 1]]
        unpack_codes(variable_planes, span[0], span[1], tile.codes[variable])
