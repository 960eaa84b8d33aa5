"""Operations on runs of equal values in sorted arrays."""

import numpy as np


def mark_run_starts(*columns: np.ndarray) -> np.ndarray:
    """Return a mask of the rows that differ from their predecessor in any of `columns`."""
    is_start = np.ones(len(columns[0]), bool)
    is_start[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return is_start


def find_run_starts(*columns: np.ndarray) -> np.ndarray:
    """Return, for each row, the index of the first row of its run."""
    is_start = mark_run_starts(*columns)
    return np.maximum.accumulate(np.where(is_start, np.arange(len(is_start)), 0))


def expand_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `(index, value)` for every value in `range(starts[index], stops[index])`, as two arrays."""
    lengths = np.maximum(stops - starts, 0)
    indices = np.repeat(np.arange(len(starts)), lengths)
    return indices, np.arange(len(indices)) + (starts - np.cumsum(lengths) + lengths)[indices]
