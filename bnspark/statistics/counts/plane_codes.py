"""Count and translate the codes of a column in bit planes.

Few codes are matched against 64 rows at a time. With more, it is faster to decode each row.
"""

import numpy as np

from bnspark.jit import compile_nonallocating_kernel, to_read_only
from bnspark.statistics.counts.bit_planes import allocate_codes, count_planes, to_bit_planes, unpack_codes
from bnspark.statistics.counts.tile import match_code, popcount

MAX_MATCHED_CODES = 32


def decode_planes(planes: np.ndarray) -> np.ndarray:
    """Return the padded int32 codes in `planes`."""
    codes = allocate_codes(64 * planes.shape[1])
    unpack_codes(np.require(planes, requirements="W"), 0, planes.shape[1], codes)
    return codes


def translate_codes(codes: np.ndarray, lookup: np.ndarray) -> np.ndarray:
    """Return `lookup[codes]` for int32 arrays. NumPy would first widen `codes`."""
    output = np.empty(len(codes), np.int32)
    _gather_codes(to_read_only(codes), lookup, output)
    return output


def translate_planes(planes: np.ndarray, lookup: np.ndarray, cardinality: int) -> np.ndarray:
    """Return the planes of `lookup[code]`, which is below `cardinality`."""
    lookup = lookup.astype(np.int32)
    if len(lookup) > MAX_MATCHED_CODES:
        return to_bit_planes(translate_codes(decode_planes(planes), lookup), cardinality)
    output = np.zeros((count_planes(cardinality), planes.shape[1]), np.uint64)
    _translate_matches(np.require(planes, requirements="W"), lookup, _allocate_bitmap(planes), output)
    return output


def count_plane_codes(planes: np.ndarray, row_count: int, code_count: int) -> np.ndarray:
    """Return the number of rows with each code below `code_count`. Padding rows must have code 0."""
    counts = np.zeros(code_count, np.int64)
    _count_matches(planes, _allocate_bitmap(planes), counts)
    counts[0] -= 64 * planes.shape[1] - row_count
    return counts


def _allocate_bitmap(planes: np.ndarray) -> np.ndarray:
    return np.empty(planes.shape[1], np.uint64)


@compile_nonallocating_kernel
def _translate_matches(
    planes: np.ndarray, lookup: np.ndarray, bitmap: np.ndarray, output: np.ndarray
) -> None:
    for code in range(len(lookup)):
        match_code(planes, 0, code, bitmap)
        for plane in range(len(output)):
            if lookup[code] >> plane & 1:
                bits = output[plane]
                for word in range(len(bitmap)):
                    bits[word] |= bitmap[word]


@compile_nonallocating_kernel
def _gather_codes(codes: np.ndarray, lookup: np.ndarray, output: np.ndarray) -> None:
    for row in range(len(codes)):
        output[row] = lookup[np.uint32(codes[row])]


@compile_nonallocating_kernel
def _count_matches(planes: np.ndarray, bitmap: np.ndarray, counts: np.ndarray) -> None:
    for code in range(len(counts)):
        match_code(planes, 0, code, bitmap)
        row_count = 0
        for word in range(len(bitmap)):
            row_count += popcount(bitmap[word])
        counts[code] = row_count
