"""Bit planes: plane p of a column holds bit p of every row's code, with 64 rows in each word."""

import numpy as np

from bnspark.jit import compile_nonallocating_kernel, to_read_only
from bnspark.statistics.counts.bit_vectors import extract_bits, insert_bits
from bnspark.statistics.counts.transposition import from_row_words, list_first_planes


def count_planes(cardinality: int) -> int:
    """Return the number of bits in the largest code of a variable."""
    return (cardinality - 1).bit_length()


def count_words(row_count: int) -> int:
    """Return the number of 64-bit words in a plane."""
    return (row_count + 63) // 64


def allocate_codes(row_count: int) -> np.ndarray:
    """Return a zeroed int32 array for codes, padded to a multiple of 64 as the kernels require."""
    return np.zeros(count_words(row_count) * 64, np.int32)


def to_bit_planes(codes: np.ndarray, cardinality: int) -> np.ndarray:
    """Return the uint64 [plane, word] planes of int32 `codes`. Padding rows have code 0."""
    if len(codes) % 64:
        codes = np.append(codes, np.zeros(-len(codes) % 64, np.int32))
    planes = np.empty((count_planes(cardinality), len(codes) // 64), np.uint64)
    _pack_codes(to_read_only(codes), planes)
    return planes


def pack_weights(weights: np.ndarray) -> np.ndarray:
    """Return the planes of int64 `weights`. Padding rows have weight 0."""
    plane_indices = list_first_planes(int(weights.max(initial=0)).bit_length())
    return from_row_words(weights.astype(np.int64, copy=False).view(np.uint64)[None], plane_indices)


@compile_nonallocating_kernel
def _pack_codes(codes: np.ndarray, planes: np.ndarray) -> None:
    """Write the bits of padded `codes` to `planes`."""
    for word in range(planes.shape[1]):
        for plane in range(planes.shape[0]):
            planes[plane, word] = extract_bits(codes, word * 64, 1 << plane)


@compile_nonallocating_kernel
def unpack_codes(planes: np.ndarray, first_word: int, word_count: int, codes: np.ndarray) -> None:
    """Decode the words from `first_word` on into the start of the contiguous `codes`."""
    for word in range(word_count):
        word_codes = codes[word * 64 : word * 64 + 64]
        for row in range(64):
            word_codes[row] = 0
        for plane in range(planes.shape[0]):
            insert_bits(codes, word * 64, 1 << plane, planes[plane, first_word + word])
