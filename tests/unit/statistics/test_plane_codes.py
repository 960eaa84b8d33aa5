import numpy as np
import pytest

from bnspark.statistics.counts.bit_planes import to_bit_planes
from bnspark.statistics.counts.plane_codes import count_plane_codes, decode_planes, translate_planes
from bnspark.statistics.counts.transposition import NO_PLANE, from_row_words, to_row_words


@pytest.mark.parametrize("row_count", [1, 64, 65, 5000])
@pytest.mark.parametrize("code_count", [1, 2, 5, 32, 33, 700])
def test_counts_and_translations_match_numpy(row_count, code_count):
    generator = np.random.default_rng([row_count, code_count])
    codes = generator.integers(code_count, size=row_count, dtype=np.int32)
    planes, lookup = to_bit_planes(codes, code_count), generator.integers(11, size=code_count)
    assert (
        count_plane_codes(planes, row_count, code_count).tolist()
        == np.bincount(codes, None, code_count).tolist()
    )
    assert decode_planes(translate_planes(planes, lookup, 11))[:row_count].tolist() == lookup[codes].tolist()


@pytest.mark.parametrize("row_count", [1, 64, 2048, 2049, 5000])
def test_row_words_hold_the_bits_of_their_planes(row_count):
    generator = np.random.default_rng(row_count)
    bits = generator.integers(2, size=(100, row_count), dtype=np.uint8)
    planes = np.packbits(np.pad(bits, [(0, 0), (0, -row_count % 64)]), axis=1, bitorder="little").view(
        np.uint64
    )
    plane_indices = generator.permutation([*range(100), *[NO_PLANE] * 28]).reshape(2, 64)
    expected = [
        sum(
            bits[plane].astype(np.uint64) << np.uint64(bit)
            for bit, plane in enumerate(word)
            if plane != NO_PLANE
        )
        for word in plane_indices
    ]
    words = to_row_words(planes, plane_indices, row_count)
    assert np.array_equal(words, expected)
    assert np.array_equal(from_row_words(words, plane_indices), planes)
