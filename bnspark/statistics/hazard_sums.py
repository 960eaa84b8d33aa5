"""The likelihood of noisy-OR models and its derivatives, summed where the rows are cached.

A row is positive with probability 1 - exp(-η), where η is the sum of the hazards of the row's features.
Feature 0 is the leak, which every row has, and each state of each parent is a further feature. The other rows
contribute η itself, which pair tables determine, so only positive rows are summed here.

Sums are in fixed point, so they do not depend on the order of the rows. Each has two int64 limbs, because the
curvature of one row ranges from 0 to 1/η².
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bnspark.jit import compile_inlined, compile_nonallocating_kernel
from bnspark.statistics.block_statistics import BlockStatistics, PartialCounts
from bnspark.statistics.counts.block import Block, compute_plane_offsets
from bnspark.statistics.counts.plane_codes import decode_planes

_SUM_BITS = 62
_LOSS_ROW, _SLOPE_ROW, _FIRST_CURVATURE_ROW = range(3)


class HazardRequest(NamedTuple):
    state: int  # The rows in which the child has this state are positive.
    hazards: np.ndarray  # [feature]: non-negative, and positive for the leak


class HazardSums(NamedTuple):
    loss: float  # -Σ log(1 - exp(-η))
    gradient: np.ndarray
    hessian: np.ndarray


class FamilyFeatures(NamedTuple):
    """A family's features. A pass skips each reference state, whose sums follow from the others."""

    child: int
    parents: tuple[int, ...]
    offsets: np.ndarray  # [parent + 1]: state s of parent i is the feature offsets[i] + s
    reference_states: np.ndarray  # [parent]


def sum_hazard_derivatives(
    statistics: BlockStatistics, features: FamilyFeatures, requests: Sequence[HazardRequest]
) -> Iterator[HazardSums]:
    """Yield the sums of each request over the rows that do not intervene on the child."""
    size, offsets = int(features.offsets[-1]), features.offsets
    expansion = np.eye(size)  # A reference state's indicator is the leak's minus those of the other states.
    for start, end, state in zip(offsets, offsets[1:], features.reference_states, strict=False):
        expansion[start + state, start:end], expansion[start + state, 0] = -1, 1
    shape = (_FIRST_CURVATURE_ROW + size, size, 2)
    limb_scale = 2.0 ** min(_SUM_BITS - statistics.total_weight.bit_length(), 52)
    batch_size = max(statistics.cells_per_pass // math.prod(shape), 1)
    for first in range(0, len(requests), batch_size):
        batch = requests[first : first + batch_size]
        # No addend exceeds (1 + 1/η)², and η is at least the leak.
        scales = [limb_scale / 4.0 ** math.frexp(1 + 1 / request.hazards[0])[1] for request in batch]
        sum_blocks = partial(
            _sum_blocks, statistics.cardinalities, features, batch, scales, limb_scale, shape
        )
        totals = statistics.run_pass(sum_blocks, "fit noisy-MAX", len(batch))
        for limbs, scale in zip(totals.reshape(-1, *shape), scales, strict=True):
            sums = (limbs[..., 0] + limbs[..., 1] / limb_scale) / (scale * statistics.weight_unit)
            upper = sums[_FIRST_CURVATURE_ROW:]
            hessian = expansion @ (upper + np.triu(upper, 1).T) @ expansion.T
            yield HazardSums(sums[_LOSS_ROW, 0], -expansion @ sums[_SLOPE_ROW], hessian)


def _sum_blocks(
    cardinalities: Sequence[int],
    features: FamilyFeatures,
    requests: Sequence[HazardRequest],
    scales: Sequence[float],
    limb_scale: float,
    shape: tuple[int, ...],
    blocks: Iterator[Block],
) -> PartialCounts:
    sums = np.zeros((len(requests), *shape), np.int64)
    totals, plane_offsets = PartialCounts(sums.ravel()), compute_plane_offsets(cardinalities)
    references = features.offsets[:-1] + features.reference_states
    scratch = np.zeros(len(features.parents) + 1, np.uint32)
    for block in blocks:
        totals.record_block(block)
        if not block.row_count:
            continue
        states = _decode_column(block, plane_offsets, features.child)
        if block.experiment is not None:
            states[block.experiment == features.child] = -1
        active = np.empty((len(features.parents), block.row_count), np.uint16)
        for axis, parent in enumerate(features.parents):
            active[axis] = _decode_column(block, plane_offsets, parent) + features.offsets[axis]
        weights = np.ones(block.row_count, np.int64) if block.weights is None else block.weights
        for request, scale, out in zip(requests, scales, sums, strict=True):
            rows = np.flatnonzero(states == request.state)
            hazards = request.hazards.copy()  # A read-only array would trigger a second compilation.
            _add_rows(active, rows, weights[rows], hazards, references, scale, limb_scale, scratch, out)
    return totals


def _decode_column(block: Block, plane_offsets: np.ndarray, variable: int) -> np.ndarray:
    return decode_planes(block.planes[plane_offsets[variable] : plane_offsets[variable + 1]])[
        : block.row_count
    ]


@compile_inlined
def _to_limbs(scaled: float, limb_scale: float, weight: int) -> tuple[int, int]:
    high = int(scaled)
    return high * weight, int((scaled - high) * limb_scale) * weight


@compile_nonallocating_kernel
def _add_rows(
    active: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    hazards: np.ndarray,
    references: np.ndarray,
    scale: float,
    limb_scale: float,
    row_features: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add `rows` to `sums` [loss | slope | curvature's feature, feature, limb]. `active` is [parent, row]."""
    for index in range(len(rows)):
        hazard, feature_count, weight = hazards[0], 1, weights[index]
        for axis in range(len(active)):
            feature = active[axis, rows[index]]
            hazard += hazards[feature]
            row_features[feature_count] = feature
            feature_count += feature != references[axis]
        slope = 1 / math.expm1(hazard)
        loss_limbs = _to_limbs(math.log1p(slope) * scale, limb_scale, weight)
        slope_limbs = _to_limbs(slope * scale, limb_scale, weight)
        high, low = _to_limbs(slope * (1 + slope) * scale, limb_scale, weight)
        sums[_LOSS_ROW, 0, 0] += loss_limbs[0]
        sums[_LOSS_ROW, 0, 1] += loss_limbs[1]
        for first in range(feature_count):
            sums[_SLOPE_ROW, row_features[first], 0] += slope_limbs[0]
            sums[_SLOPE_ROW, row_features[first], 1] += slope_limbs[1]
            curvatures = sums[_FIRST_CURVATURE_ROW + row_features[first]]
            for second in range(np.uint64(first), np.uint64(feature_count)):
                curvatures[row_features[second], 0] += high
                curvatures[row_features[second], 1] += low
