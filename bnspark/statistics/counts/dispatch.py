"""Count tables over one block, choosing a kernel for each request group. Both kernels give equal counts.

The masked kernel is faster if a few joint states cover most rows, and the row-wise kernel otherwise. The
choice is based on a sample of the block.
"""

import numpy as np

from bnspark.jit import compile_nonallocating_kernel, compile_subroutine
from bnspark.statistics.counts.masked import count_masked
from bnspark.statistics.counts.request_groups import find_request_group
from bnspark.statistics.counts.rowwise import (
    count_joint_states,
    count_rowwise,
    fill_joint_states,
    unpack_requested_codes,
)
from bnspark.statistics.counts.tile import MAX_BITMAP_CARDINALITY, get_words_per_row, popcount

_SAMPLE_WORDS = 8
_HISTOGRAM_SIZE = 4093  # A prime, so that joint states are spread evenly.
# Costs per row, relative to counting one row of the sparse list.
_SPARSE_INSERT_COST = 6
_ROWWISE_TABLE_COST = 0.3
_ROWWISE_AXIS_COST = 0.05
_UNPACK_COST = 0.8  # For each variable that the row-wise kernel decodes.
_SPLIT_POPCOUNTS = 3.0  # The cost of building a mask, in popcounts.


def count_block(
    planes: np.ndarray,
    plane_offsets: np.ndarray,
    weights: np.ndarray,
    cardinalities: np.ndarray,
    requests: np.ndarray,
    starts: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Add the table of `requests[i]` to the cells from `starts[i]` on. `weights` are bit planes."""
    requests = requests.astype(np.int64)
    for bit, row_mask in enumerate(weights):
        if len(words := np.flatnonzero(row_mask)):
            selected = planes if len(words) == len(row_mask) else planes.take(words, axis=1)
            _count_rows(
                selected, plane_offsets, cardinalities, row_mask[words], 1 << bit, requests, starts, cells
            )


def _count_rows(
    planes: np.ndarray,
    plane_offsets: np.ndarray,
    cardinalities: np.ndarray,
    row_mask: np.ndarray,
    weight: int,
    requests: np.ndarray,
    starts: np.ndarray,
    cells: np.ndarray,
) -> None:
    sample_planes = np.ascontiguousarray(planes[:, :: -(-planes.shape[1] // _SAMPLE_WORDS)])
    sample_codes = unpack_requested_codes(
        sample_planes, plane_offsets, requests, np.arange(64 * sample_planes.shape[1])
    )
    joint_states, histogram = np.empty(sample_codes.shape[1], np.uint32), np.zeros(_HISTOGRAM_SIZE, np.int16)
    use_masks = np.empty(len(requests), bool)
    saving = _select_kernels(
        sample_codes, cardinalities, row_mask, requests, joint_states, histogram, use_masks
    )
    if saving < _UNPACK_COST * min(len(cardinalities), int((requests[~use_masks] >= 0).sum())):
        use_masks[:] = True
    for kernel, selected in (count_masked, use_masks), (count_rowwise, ~use_masks):
        if selected.any():
            kernel(
                planes,
                plane_offsets,
                cardinalities,
                row_mask,
                weight,
                requests[selected],
                starts[selected],
                cells,
            )


@compile_nonallocating_kernel
def _select_kernels(
    sample_codes: np.ndarray,
    cardinalities: np.ndarray,
    row_mask: np.ndarray,
    requests: np.ndarray,
    joint_states: np.ndarray,
    histogram: np.ndarray,
    use_masks: np.ndarray,
) -> float:
    """Set `use_masks` where the masked kernel is cheaper. Return the cost saved on the other requests."""
    row_count = first = 0
    for word in range(len(row_mask)):
        row_count += popcount(row_mask[word])
    selected_fraction, saving = row_count / (64 * len(row_mask)), 0.0
    popcount_cost = 1 / (64 * get_words_per_row())
    while first < len(requests):
        prefix_length, end = find_request_group(requests, first)
        variables, popcounts_per_mask, max_cardinality = requests[first, :prefix_length], _SPLIT_POPCOUNTS, 0
        for variable in variables:
            max_cardinality = max(max_cardinality, cardinalities[variable])
        for variable in requests[first:end, prefix_length]:
            popcounts_per_mask, max_cardinality = (
                popcounts_per_mask + cardinalities[variable] - 1,
                max(max_cardinality, cardinalities[variable]),
            )
        rowwise_cost = selected_fraction * (
            _ROWWISE_TABLE_COST * (end - first) + _ROWWISE_AXIS_COST * (prefix_length + 1)
        )
        mask_count, sparse_fraction = count_joint_states(cardinalities, variables), 0.0
        if mask_count * popcounts_per_mask * popcount_cost > rowwise_cost:
            fill_joint_states(joint_states, sample_codes, cardinalities, variables)
            mask_count, sparse_fraction = _estimate_sparsity(joint_states, histogram)
        masked_cost = (
            mask_count * popcounts_per_mask * popcount_cost
            + selected_fraction * sparse_fraction * (end - first + _SPARSE_INSERT_COST)
        )
        if max_cardinality > MAX_BITMAP_CARDINALITY:
            masked_cost = np.inf
        for index in range(first, end):
            use_masks[index] = masked_cost <= rowwise_cost
        first, saving = end, saving + max(masked_cost - rowwise_cost, 0.0)
    return saving


@compile_subroutine
def _estimate_sparsity(joint_states: np.ndarray, histogram: np.ndarray) -> tuple[int, float]:
    """Estimate the number of repeated joint states, and the fraction of rows that masks would not cover."""
    distinct_count = repeated_count = 0
    for row in range(len(joint_states)):
        slot = joint_states[row] % np.uint32(_HISTOGRAM_SIZE)
        histogram[slot] += 1
        distinct_count += histogram[slot] == 1
        repeated_count += histogram[slot] == 2
    for slot in range(len(histogram)):
        histogram[slot] = 0
    return repeated_count, (distinct_count - repeated_count) / len(joint_states)
