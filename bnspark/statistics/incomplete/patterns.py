"""The distinct rows of an incomplete table, each with its total weight.

Equal rows must get independent draws, and a draw must not depend on a row's position. So equal rows are
merged, in one shuffle by the hash of their content, and each distinct row is seeded by that hash.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, pairwise

import numpy as np

from bnspark.core.variables import MISSING
from bnspark.inference.row_completion import IncompleteRows
from bnspark.inference.row_random import hash_keys, thin_weights
from bnspark.jit import compile_nonallocating_kernel
from bnspark.statistics.counts.bit_planes import count_planes
from bnspark.statistics.counts.block import (
    NO_INTERVENTION,
    Block,
    compute_plane_offsets,
    make_block_from_planes,
)
from bnspark.statistics.counts.transposition import NO_PLANE, from_row_words, to_row_words

_HASH, _WEIGHT, _KEY_OFFSET = range(3)  # The columns of an entry in the hash table of `merge_patterns`.
_MERGED_BLOCK_COUNT = 16  # Bounds the memory of a task before the shuffle.


@dataclass(frozen=True)
class RowPatterns:
    """Distinct rows in the order of their hashes."""

    keys: np.ndarray  # uint64 [word, row]: the codes as bit fields
    weights: np.ndarray  # int64 [row]


@dataclass(frozen=True)
class PatternLayout:
    """How codes are stored in a key. The last field is the intervened variable plus one."""

    cardinalities: tuple[int, ...]  # As stored in blocks, with the code of a missing value.
    missing_codes: tuple[int, ...]  # -1 for a complete variable.

    @cached_property
    def fields(self) -> np.ndarray:
        """[field, (word, shift, mask, missing code)]"""
        fields, word, shift = [], 0, 0
        sizes = (*self.cardinalities, len(self.cardinalities) + 1)
        for size, missing_code in zip(sizes, (*self.missing_codes, -1), strict=True):
            bits = count_planes(size)
            word, shift = (word, shift) if shift + bits < 64 else (word + 1, 0)
            fields.append((word, shift, (1 << bits) - 1, missing_code))
            shift += bits
        return np.array(fields, np.int64)

    @cached_property
    def _plane_indices(self) -> np.ndarray:
        """[word, bit]: the plane of a block that holds this bit of a key."""
        indices = np.full((self.fields[-1, 0] + 1, 64), NO_PLANE)
        offsets = pairwise(compute_plane_offsets(self.cardinalities))
        for (word, shift, *_), (first, end) in zip(self.fields, offsets, strict=False):
            indices[word, shift : shift + end - first] = range(first, end)
        return indices

    def encode_block(self, block: Block) -> RowPatterns:
        """Return the rows of `block`, not yet merged."""
        keys = to_row_words(block.planes, self._plane_indices, block.row_count)
        if block.experiment is not None:
            keys[-1] |= (block.experiment - NO_INTERVENTION).astype(np.uint64) << np.uint64(
                self.fields[-1, 1]
            )
        return RowPatterns(
            keys, np.ones(block.row_count, np.int64) if block.weights is None else block.weights
        )

    def decode_block(self, key: int, patterns: RowPatterns, has_interventions: bool) -> Block:
        """Invert `encode_block`."""
        experiment = None
        if has_interventions:
            experiment = (patterns.keys[-1] >> np.uint64(self.fields[-1, 1])).astype(
                np.int16
            ) + NO_INTERVENTION
        planes = from_row_words(patterns.keys, self._plane_indices)
        return make_block_from_planes(key, len(patterns.weights), planes, patterns.weights, experiment)

    def drop_empty_rows(self, patterns: RowPatterns) -> RowPatterns:
        """Return `patterns` without the rows in which every cell that could vary is missing."""
        codes = [code for code, size in zip(self.missing_codes, self.cardinalities, strict=True) if size > 1]
        if min(codes, default=-1) < 0:
            return patterns
        is_empty = np.ones(len(patterns.weights), bool)
        for word in range(len(patterns.keys)):
            fields = [field for field in self.fields[:-1].tolist() if field[0] == word]
            mask = sum(mask << shift for _, shift, mask, _ in fields)
            missing = sum(max(code, 0) << shift for _, shift, _, code in fields)
            is_empty &= patterns.keys[word] & np.uint64(mask) == np.uint64(missing)
        return RowPatterns(patterns.keys.compress(~is_empty, axis=1), patterns.weights[~is_empty])

    def decode_patterns(self, patterns: RowPatterns, indicated: Sequence[int], seed: int) -> IncompleteRows:
        """Return the codes of all variables, followed by a missingness indicator for each of `indicated`."""
        keys, count = np.require(patterns.keys, requirements=("C", "W")), len(self.cardinalities)
        codes = np.empty((count + len(indicated) + 1, keys.shape[1]), np.int16)
        _extract_fields(keys, self.fields, codes)
        interventions = codes[count] + np.int16(NO_INTERVENTION)
        for index, variable in enumerate(indicated, count):
            codes[index] = codes[variable] < 0
        weights = np.require(patterns.weights, requirements=("C", "W"))
        return IncompleteRows(codes[:-1], weights, interventions, compute_hashes(keys, seed))


def compute_hashes(keys: np.ndarray, seed: int) -> np.ndarray:
    hashes = np.full(keys.shape[1], seed, np.uint64)
    hash_keys(np.require(keys, requirements=("C", "W")), hashes)
    return hashes


def merge_patterns(parts: Iterable[RowPatterns]) -> RowPatterns:
    """Return the distinct rows of `parts`, of which there is at least one."""
    entries, slots, entry_count = np.empty((0, 0), np.uint64), np.zeros(0, np.uint32), 0
    for part in parts:
        keys, weights = (np.require(array, requirements=("C", "W")) for array in (part.keys, part.weights))
        if len(entries) <= (row_count := entry_count + len(weights)):
            entries.resize((1 << row_count.bit_length(), _KEY_OFFSET + len(keys)), refcheck=False)
            slots = np.zeros(2 * len(entries), np.uint32)
            _index_entries(entries[:entry_count], slots)
        entry_count = _merge_rows(keys, weights, compute_hashes(keys, 0), slots, entries, entry_count)
    columns = entries.take(np.argsort(entries[:entry_count, _HASH]), axis=0).T
    return RowPatterns(columns[_KEY_OFFSET:].copy(), columns[_WEIGHT].astype(np.int64))


def split_blocks(
    layout: PatternLayout, partition_count: int, blocks: Iterator[Block]
) -> Iterator[tuple[int, RowPatterns]]:
    """Yield the rows of `blocks`, partly merged, each part with the index of its partition."""
    for group in batched((block for block in blocks if block.row_count), _MERGED_BLOCK_COUNT, strict=False):
        patterns = layout.drop_empty_rows(merge_patterns(map(layout.encode_block, group)))
        yield from partition_patterns(patterns, partition_count)


def partition_patterns(patterns: RowPatterns, partition_count: int) -> Iterator[tuple[int, RowPatterns]]:
    """Yield the non-empty parts of `patterns` by ranges of hashes, each with the index of its partition."""
    indices = (compute_hashes(patterns.keys, 0) >> np.uint64(32)) * np.uint64(partition_count) >> np.uint64(
        32
    )
    bounds = np.searchsorted(indices, np.arange(partition_count + 1, dtype=np.uint64)).tolist()
    for index, (start, end) in enumerate(pairwise(bounds)):
        if start < end:
            yield index, RowPatterns(patterns.keys[:, start:end], patterns.weights[start:end])


def count_draws(weights: np.ndarray, weight_unit: float) -> np.ndarray:
    """Return the number of equal parts into which random draws divide each weight: about one for each row."""
    return weights if weight_unit == 1 else np.maximum(np.rint(weights / weight_unit), 1).astype(np.int64)


def sample_patterns(patterns: RowPatterns, fraction: float, seed: int, weight_unit: float = 1) -> RowPatterns:
    """Return a sample that holds each part of `count_draws` with probability `fraction`."""
    draw_counts = count_draws(patterns.weights, weight_unit)
    weights = draw_counts.copy()
    thin_weights(compute_hashes(patterns.keys, seed), weights, fraction)
    if weight_unit != 1:
        weights *= patterns.weights // draw_counts
    indices = np.flatnonzero(weights)
    return RowPatterns(patterns.keys.take(indices, axis=1), weights[indices])


@compile_nonallocating_kernel
def _index_entries(entries: np.ndarray, slots: np.ndarray) -> None:
    mask = np.uint64(len(slots) - 1)
    for entry in range(len(entries)):
        slot = entries[entry, _HASH] & mask
        while slots[slot]:
            slot = (slot + np.uint64(1)) & mask
        slots[slot] = entry + 1


@compile_nonallocating_kernel
def _merge_rows(
    keys: np.ndarray,
    weights: np.ndarray,
    hashes: np.ndarray,
    slots: np.ndarray,
    entries: np.ndarray,
    entry_count: int,
) -> int:
    """Add the rows to a hash table with linear probing, and return its new number of `entries`.

    A slot holds the index of an entry plus one, or 0 if it is empty.
    """
    mask = np.uint64(len(slots) - 1)
    for row in range(len(weights)):
        slot, is_equal = hashes[row] & mask, False
        while slots[slot] and not is_equal:
            entry, is_equal = entries[slots[slot] - 1], True
            for word in range(len(keys)):
                is_equal &= entry[_KEY_OFFSET + word] == keys[word, row]
            if is_equal:
                entry[_WEIGHT] += np.uint64(weights[row])
            slot = (slot + np.uint64(1)) & mask
        if not is_equal:
            entry = entries[entry_count]
            entry[_HASH], entry[_WEIGHT] = hashes[row], weights[row]
            for word in range(len(keys)):
                entry[_KEY_OFFSET + word] = keys[word, row]
            entry_count += 1
            slots[slot] = entry_count
    return entry_count


@compile_nonallocating_kernel
def _extract_fields(keys: np.ndarray, fields: np.ndarray, codes: np.ndarray) -> None:
    for field in range(len(fields)):
        words, shift, mask = keys[fields[field, 0]], np.uint64(fields[field, 1]), np.uint64(fields[field, 2])
        output, missing_code = codes[field], fields[field, 3]
        for row in range(len(words)):
            code = np.int64(words[row] >> shift & mask)
            output[row] = MISSING if code == missing_code else code
