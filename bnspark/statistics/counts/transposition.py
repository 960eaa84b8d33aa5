"""Conversion between bit planes and 64-bit words that each hold bits of one row."""

import numpy as np

from bnspark.jit import compile_nonallocating_kernel, compile_subroutine

NO_PLANE = -1
_STRIP_WORDS = 32  # A strip of 64 planes fits the L1 cache.


def list_first_planes(plane_count: int) -> np.ndarray:
    """Return the `plane_indices` of a single word whose bits come from the first `plane_count` planes."""
    bits = np.arange(64)[None]
    return np.where(bits < plane_count, bits, NO_PLANE)


def to_row_words(planes: np.ndarray, plane_indices: np.ndarray, row_count: int) -> np.ndarray:
    """Return uint64 [word, row], in which bit b of word w comes from plane `plane_indices[w, b]`."""
    words = np.empty((len(plane_indices), row_count), np.uint64)
    _fill_row_words(np.require(planes, requirements=("C", "W")), plane_indices, _allocate_strip(), words)
    return words


def from_row_words(words: np.ndarray, plane_indices: np.ndarray) -> np.ndarray:
    """Invert `to_row_words`. Padding rows are zero."""
    planes = np.empty((plane_indices.max() + 1, -(-words.shape[1] // 64)), np.uint64)
    _fill_planes(np.require(words, requirements=("C", "W")), plane_indices, _allocate_strip(), planes)
    return planes


def _allocate_strip() -> np.ndarray:
    return np.zeros((64, _STRIP_WORDS), np.uint64)


@compile_subroutine
def _transpose_strip(strip: np.ndarray) -> None:
    """Transpose each column of `strip` as a 64 x 64 bit matrix, by swapping ever smaller submatrices."""
    size, mask = 32, np.uint64(0xFFFFFFFF)
    while size:
        shift = np.uint64(size)
        for index in range(64):
            if not index & size:
                upper, lower = strip[index], strip[index + size]
                for word in range(_STRIP_WORDS):
                    difference = (upper[word] >> shift ^ lower[word]) & mask
                    upper[word] ^= difference << shift
                    lower[word] ^= difference
        size //= 2
        mask ^= mask << np.uint64(size)


@compile_nonallocating_kernel
def _fill_row_words(
    planes: np.ndarray, plane_indices: np.ndarray, strip: np.ndarray, words: np.ndarray
) -> None:
    for word in range(len(words)):
        for first in range(0, planes.shape[1], _STRIP_WORDS):
            for bit in range(64):
                plane = plane_indices[word, bit]
                for index in range(min(_STRIP_WORDS, planes.shape[1] - first)):
                    strip[bit, index] = np.uint64(0) if plane == NO_PLANE else planes[plane, first + index]
            _transpose_strip(strip)
            output = words[word, 64 * first : 64 * (first + _STRIP_WORDS)]
            for row in range(len(output)):
                output[row] = strip[row & 63, row >> 6]


@compile_nonallocating_kernel
def _fill_planes(words: np.ndarray, plane_indices: np.ndarray, strip: np.ndarray, planes: np.ndarray) -> None:
    for word in range(len(words)):
        for first in range(0, planes.shape[1], _STRIP_WORDS):
            source = words[word, 64 * first :]
            for row in range(64 * _STRIP_WORDS):
                strip[row & 63, row >> 6] = source[row] if row < len(source) else np.uint64(0)
            _transpose_strip(strip)
            for bit in range(64):
                if plane_indices[word, bit] != NO_PLANE:
                    output = planes[plane_indices[word, bit], first : first + _STRIP_WORDS]
                    for index in range(len(output)):
                        output[index] = strip[bit, index]
