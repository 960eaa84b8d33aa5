"""Zobrist hashing of variable sets and families, and a vectorized hash table from int64 to float64."""

from functools import cache

import numpy as np

from bnspark.jit import compile_kernel


@cache
def _generate_random_keys(variable_count: int) -> np.ndarray:
    """Return int64 [0 for a set member or 1 for a child, variable]."""
    random_keys = np.random.default_rng(0).integers(-(2**63), 2**63, (2, variable_count + 1), np.int64)
    random_keys[:, -1] = 0  # For PAD.
    return random_keys


def hash_variable_sets(tables: np.ndarray, variable_count: int) -> np.ndarray:
    """Return an order-independent key for each row: the sum of a random 64-bit key for each variable.

    Among ten million families, the probability of any collision is 3 in a million.
    """
    return np.einsum("ij->i", _generate_random_keys(variable_count)[0].take(tables))


def hash_children(children: np.ndarray, variable_count: int) -> np.ndarray:
    """Return the term that turns the key of a variable set into the key of a family with this child."""
    return _generate_random_keys(variable_count)[1][children]


def hash_families(families: np.ndarray, variable_count: int) -> np.ndarray:
    """Return a key for each row of `families`, which holds the child and then its parents."""
    return hash_variable_sets(families, variable_count) + hash_children(families[:, 0], variable_count)


def mark_first_occurrences(keys: np.ndarray) -> np.ndarray:
    """Return a boolean mask of the first occurrence of each key."""
    return HashTable().add(keys, np.zeros(len(keys)))


def find_distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of first occurrences, and each row's index among them. Entries must be >= -1."""
    random_keys = np.random.default_rng(0).integers(
        -(2**63), 2**63, (rows.shape[1], rows.max() + 2), np.int64
    )
    keys = random_keys[np.arange(rows.shape[1]), rows].sum(axis=1)
    first_indices = HashTable()
    distinct = first_indices.add(keys, np.arange(len(keys), dtype=np.float64))
    return distinct, (np.cumsum(distinct) - 1)[first_indices.get(keys).astype(np.int64)]


class HashTable:
    """A hash table with linear probing. NaN marks an empty slot. Keys must be uniformly distributed."""

    def __init__(self) -> None:
        self._keys, self._values = np.zeros(1, np.int64), np.full(1, np.nan)
        self._size = 0

    def get(self, keys: np.ndarray) -> np.ndarray:
        """Return the value of each key, or NaN if it is absent."""
        values = np.full(len(keys), np.nan)
        _get_or_insert(self._keys, self._values, keys, values)
        return values

    def add(self, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Insert the absent keys with their values, and return a boolean mask of those keys."""
        required_capacity = (self._size + len(keys)) * 3 // 2 + 1
        if required_capacity > len(self._keys):
            is_occupied = ~np.isnan(self._values)
            old_keys, old_values = self._keys[is_occupied], self._values[is_occupied]
            capacity = 1 << required_capacity.bit_length()
            self._keys, self._values = np.zeros(capacity, np.int64), np.full(capacity, np.nan)
            _get_or_insert(self._keys, self._values, old_keys, old_values)
        previous_values = values.copy()
        _get_or_insert(self._keys, self._values, keys, previous_values)
        is_new = np.isnan(previous_values)
        self._size += int(np.count_nonzero(is_new))
        return is_new


@compile_kernel
def _get_or_insert(
    slot_keys: np.ndarray, slot_values: np.ndarray, keys: np.ndarray, values: np.ndarray
) -> None:
    """Replace each of `values` by its key's stored value. An absent key is inserted and gives NaN."""
    mask = len(slot_keys) - 1
    for index in range(len(keys)):
        slot = keys[index] & mask
        while slot_values[slot] == slot_values[slot] and slot_keys[slot] != keys[index]:
            slot = (slot + 1) & mask
        stored_value = slot_values[slot]
        if stored_value != stored_value:
            slot_keys[slot] = keys[index]
            slot_values[slot] = values[index]
        values[index] = stored_value
