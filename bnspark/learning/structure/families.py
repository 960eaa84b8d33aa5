"""Batches of families: int32 rows of a child and then its parents in any order, right-padded with PAD."""

import numpy as np

from bnspark.core.graph.dag import Graph
from bnspark.core.graph.records import Parents
from bnspark.statistics.requests import PAD, pad_lists


def to_families(graph: Graph) -> np.ndarray:
    """Return one family for each variable of `graph`, in variable order."""
    return pad_lists((child, *sorted(parents)) for child, parents in enumerate(graph))


def to_graph(families: np.ndarray) -> Parents:
    """Return the graph of one family for each variable, given in variable order."""
    return tuple(tuple(sorted(v for v in row if v != PAD)) for row in families[:, 1:].tolist())


def count_members(rows: np.ndarray) -> np.ndarray:
    """Return the number of variables in each row."""
    return np.einsum("ij->i", (rows != PAD).view(np.int8), dtype=np.int64)  # Faster than `sum` on short rows.


def get_last_two(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the last two variables of each row: X and Y for a test (Z..., X, Y)."""
    row_indices, lengths = np.arange(len(rows)), count_members(rows)
    return rows[row_indices, lengths - 2], rows[row_indices, lengths - 1]


def append_members(rows: np.ndarray, *new_members: np.ndarray) -> np.ndarray:
    """Append variables to each row. Tables that differ only in their last axis are cheapest to count."""
    extended = np.full((len(rows), rows.shape[1] + len(new_members)), PAD, np.int32)
    extended[:, : rows.shape[1]] = rows
    lengths = count_members(rows)
    for offset, variables in enumerate(new_members):
        extended[np.arange(len(rows)), lengths + offset] = variables
    return extended


def remove_each_parent(families: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return every family obtained by removing one parent, and the removed parents."""
    family_indices, column = np.nonzero(families[:, 1:] != PAD)
    reduced = families[family_indices]
    row_indices, last_column = np.arange(len(reduced)), count_members(reduced) - 1
    removed = reduced[row_indices, column + 1]
    reduced[row_indices, column + 1] = reduced[row_indices, last_column]
    reduced[row_indices, last_column] = PAD
    return reduced, removed


def has_parent(families: np.ndarray, variables: np.ndarray) -> np.ndarray:
    """Return whether `variables[i]` is a parent in `families[i]`, for each i."""
    return (families[:, 1:] == variables[:, None]).any(axis=1)
