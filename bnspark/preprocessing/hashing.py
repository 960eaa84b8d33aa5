"""Seeded 64-bit hashes of values and rows, equal on both engines and for any partitioning."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnspark.jit import compile_nonallocating_kernel
from bnspark.preprocessing.parsing.numbers import parse_numbers, to_string_array
from bnspark.preprocessing.parsing.values import extract_values, fill_nulls, get_unsupported_type

MISSING_HASH = np.uint64(0)

_SEED_MULTIPLIER = 0x9E3779B97F4A7C15
_FNV_OFFSET_BASIS = 0xCBF29CE484222325
_FNV_PRIME = 0x100000001B3


def hash_values(name: str, cells: pa.Array, seed: int, null_values: Sequence[str] = ()) -> np.ndarray:
    """Return a uint64 for each cell, MISSING_HASH for nulls and `null_values`. 1, 1.0 and "1" are equal."""
    if get_unsupported_type(getattr(cells.type, "value_type", cells.type)) == "binary":
        return _apply_seed(_hash_bytes(cells), fill_nulls(cells.is_null().cast(pa.uint8()), 0) > 0, seed)
    column, sentinels = extract_values(name, cells), to_string_array(list(null_values))
    if isinstance(column.values, pa.Array):
        strings = column.values
        numbers = parse_numbers(strings)
        keys = np.where(np.isnan(numbers), _hash_bytes(strings), (numbers + 0.0).view(np.uint64))
        is_missing = (
            fill_nulls(pc.or_(strings.is_null(), pc.is_in(strings, sentinels)).cast(pa.uint8()), 0) > 0
        )
    else:
        numbers = column.values
        keys, is_missing = (numbers + 0.0).view(np.uint64), np.isnan(numbers)  # + 0.0 normalizes -0.0.
    if null_values:
        is_missing |= np.isin(numbers, parse_numbers(sentinels))
    hashes = _apply_seed(keys, is_missing, seed)
    return column.expand_to_rows(hashes, MISSING_HASH)


def hash_rows(rows: pa.RecordBatch, names: Sequence[str]) -> np.ndarray:
    """Return a uint64 for each row, from its values in the columns `names`."""
    hashes = np.zeros(rows.num_rows, np.uint64)
    for index, name in enumerate(names):
        hashes += hash_values(name, rows.column(name), seed=index)
    return hashes


def sum_by_hash(hashes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct hashes in ascending order, and the total weight of each."""
    distinct_hashes, indices = np.unique(hashes, return_inverse=True)
    totals = np.zeros(len(distinct_hashes), np.int64)
    np.add.at(totals, indices, weights)
    return distinct_hashes, totals


def _apply_seed(keys: np.ndarray, is_missing: np.ndarray, seed: int) -> np.ndarray:
    hashes = mix_hashes(keys, seed)
    hashes[is_missing] = MISSING_HASH
    return hashes


def mix_hashes(keys: np.ndarray, seed: int = 0) -> np.ndarray:
    """Mix `seed` into the uint64 `keys` with the finalizer of SplitMix64."""
    hashes = keys + np.uint64((seed + 1) * _SEED_MULTIPLIER % 2**64)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        hashes ^= hashes >> np.uint64(shift)
        hashes *= np.uint64(multiplier)
    hashes ^= hashes >> np.uint64(31)
    return hashes


def _hash_bytes(values: pa.Array) -> np.ndarray:
    hashes = np.empty(len(values), np.uint64)
    if len(values):
        values = values.cast(pa.large_binary())
        _, offset_buffer, data_buffer = values.buffers()
        offsets = np.frombuffer(
            memoryview(offset_buffer).toreadonly(), np.int64, values.offset + len(values) + 1
        )
        data = np.frombuffer(memoryview(data_buffer or b"").toreadonly(), np.uint8)
        _compute_fnv1a(data, offsets[values.offset :], hashes)
    return hashes


@compile_nonallocating_kernel
def _compute_fnv1a(data: np.ndarray, offsets: np.ndarray, hashes: np.ndarray) -> None:
    for index in range(len(hashes)):
        state = np.uint64(_FNV_OFFSET_BASIS)
        for position in range(offsets[index], offsets[index + 1]):
            state = (state ^ np.uint64(data[position])) * np.uint64(_FNV_PRIME)
        hashes[index] = state
