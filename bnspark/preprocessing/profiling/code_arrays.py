"""Compiled loops over arrays of dictionary codes."""

import numpy as np

from bnspark.jit import compile_nonallocating_kernel, to_read_only


def count_codes(codes: np.ndarray, weights: np.ndarray | None, code_count: int) -> np.ndarray:
    """Return the total weight of each code below `code_count`. Without `weights`, each row counts 1."""
    # Four interleaved accumulators avoid a store-to-load dependency within a run of equal codes.
    counts = np.zeros((4 if code_count < 1024 else 1, code_count), np.int64)
    _accumulate_counts(to_read_only(codes), _to_weight_array(weights), counts)
    return counts.sum(axis=0)


def count_rounded_rows(
    numbers: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray | None,
    lower_bounds: np.ndarray,
    bucket_counts: np.ndarray,
) -> np.ndarray:
    """Return `bucket_counts` without the rows that equal their bucket's lower bound. `codes` start at 1."""
    counts = bucket_counts.copy()
    numbers = to_read_only(numbers)
    _subtract_lower_bound_rows(numbers, codes, _to_weight_array(weights), lower_bounds, counts)
    return counts


def _to_weight_array(weights: np.ndarray | None) -> np.ndarray:
    return np.empty(0, np.int64) if weights is None else weights


@compile_nonallocating_kernel
def _accumulate_counts(codes: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> None:
    accumulator_mask = len(counts) - 1
    for row in range(len(codes)):
        counts[row & accumulator_mask, np.uint32(codes[row])] += weights[row] if len(weights) else 1


@compile_nonallocating_kernel
def _subtract_lower_bound_rows(
    numbers: np.ndarray, codes: np.ndarray, weights: np.ndarray, lower_bounds: np.ndarray, counts: np.ndarray
) -> None:
    for row in range(len(numbers)):
        if codes[row] and numbers[row] == lower_bounds[codes[row] - 1]:
            counts[codes[row] - 1] -= weights[row] if len(weights) else 1
