"""The choice of each table's axis order. Scores and tests do not depend on it, but the counting cost does.

A pass splits the rows once for all tables that differ only in their last variable, and reuses the leading
variables that consecutive tables have in common.
"""

import numpy as np

from bnspark.learning.structure.families import count_members
from bnspark.learning.structure.search_context import SearchContext
from bnspark.statistics.hash_table import hash_variable_sets

_MIN_ROW_COUNT = 50_000  # With fewer rows, choosing the order costs more than it saves.


def arrange_axes(context: SearchContext, tables: np.ndarray) -> np.ndarray:
    """Return `tables`, each with its variables permuted so that many tables share a prefix."""
    if context.row_count < _MIN_ROW_COUNT or tables.shape[1] <= 2:
        return tables
    tables, lengths = np.sort(tables, axis=1)[:, ::-1].copy(), count_members(tables)
    for length in range(tables.shape[1], 1, -1):
        rows = np.flatnonzero(lengths >= length)
        keys = hash_variable_sets(tables[rows, :length], context.variable_count)
        _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
        prefixes = tables[rows[first_indices], :length]
        axes = _select_last_axes(prefixes, context.variable_count)
        last_variables = prefixes[np.arange(len(prefixes)), axes]
        leading = prefixes[np.arange(length) != axes[:, None]].reshape(len(prefixes), length - 1)
        tables[rows, :length] = np.column_stack([leading, last_variables])[inverse]
    return tables


def _select_last_axes(tables: np.ndarray, variable_count: int) -> np.ndarray:
    """Return an axis of each table, such that removing these axes leaves few distinct variable sets.

    This is a set cover problem. Each table votes for all its subsets, and then joins the most popular one.
    """
    member_keys = hash_variable_sets(tables.reshape(-1, 1), variable_count).reshape(tables.shape)
    _, subsets = np.unique(member_keys.sum(axis=1, keepdims=True) - member_keys, return_inverse=True)
    row_indices, voted = np.arange(len(tables)), subsets.ravel()
    for _ in range(3):
        votes = np.bincount(voted, minlength=subsets.size)
        axes = (votes[subsets] * subsets.size + subsets).argmax(axis=1)
        voted = subsets[row_indices, axes]
    return axes
