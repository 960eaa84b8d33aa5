"""Means and covariances of numeric variables, for each joint state of some discrete variables.

Each feature is mapped to a fixed interval around zero, so a large mean costs no accuracy. Each product of two
features is rounded to an integer before it is added. The sums are then exact, and the same for any
partitioning and order of the rows. A weight of w equals w copies of the row.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from bnspark.core.cpds.piecewise_linear import IDENTITY, PiecewiseLinear
from bnspark.jit import compile_nonallocating_kernel, to_read_only
from bnspark.statistics.grouping import GroupedColumn
from bnspark.statistics.requests import RowSelection
from bnspark.statistics.values import (
    ValueBlock,
    ValueSource,
    compute_row_weights,
    get_total_weight,
    run_reducers,
)

# Adding this to a float below 2^51 rounds it to an integer, which is then the difference of the bit patterns.
ROUNDING_OFFSET = 1.5 * 2.0**52
ROUNDING_OFFSET_BITS = int(np.float64(ROUNDING_OFFSET).view(np.int64))
_SLICE_ROWS = 8192
_TILE_ROWS = 256
_MAX_CELLS_PER_PASS = 1 << 23
_NO_INDICES = np.empty(0, np.int64)


class Feature(NamedTuple):
    variable: int
    function: PiecewiseLinear = IDENTITY


class Moments(NamedTuple):
    """The arrays have a leading axis for the joint states of the conditions, in C order."""

    counts: np.ndarray  # float64 [group]
    means: np.ndarray  # [group, feature], relative to `centers`
    covariances: np.ndarray  # [group, feature, feature], by maximum likelihood
    centers: np.ndarray  # [feature]

    def __sub__(self, part: "Moments") -> "Moments":
        """Return the moments of the rows that are not in `part`."""
        counts = self.counts - part.counts
        total_shares, part_shares = (side.counts / np.maximum(counts, 1) for side in (self, part))
        offsets = part.means - self.means
        covariances = total_shares[:, None, None] * self.covariances - part_shares[:, None, None] * (
            part.covariances + total_shares[:, None, None] * offsets[:, :, None] * offsets[:, None, :]
        )
        return Moments(counts, self.means - part_shares[:, None] * offsets, covariances, self.centers)

    def add_rows(self, other: "Moments") -> "Moments":
        """Return the moments of the rows of both, relative to these `centers`."""
        counts = self.counts + other.counts
        shares = (other.counts / np.where(counts > 0, counts, 1))[:, None]
        offsets = other.means + (other.centers - self.centers) - self.means
        spread = (shares * (1 - shares) * offsets)[:, :, None] * offsets[:, None, :]
        covariances = self.covariances + shares[:, :, None] * (other.covariances - self.covariances) + spread
        return Moments(counts, self.means + shares * offsets, covariances, self.centers)

    def select_features(self, indices: np.ndarray) -> "Moments":
        """Return the moments of the features at `indices`."""
        covariances = self.covariances[:, indices[:, None], indices]
        return Moments(self.counts, self.means[:, indices], covariances, self.centers[indices])

    def merge_groups(self) -> "Moments":
        """Return the moments of all rows, as one group."""
        shares = self.counts / (self.counts.sum() or 1)
        means = shares @ self.means
        offsets = self.means - means
        covariance = np.tensordot(shares, self.covariances, 1) + (shares * offsets.T) @ offsets
        return Moments(self.counts.sum(keepdims=True), means[None], covariance[None], self.centers)


@dataclass(frozen=True, eq=False)
class MomentRequest:
    """The `Reducer` of the moments of `features`. Rows in which a feature is not finite are left out."""

    features: tuple[Feature, ...]
    extents: Mapping[int, tuple[float, float]]
    total_weight: int
    conditions: tuple[GroupedColumn, ...] = ()  # A code whose group is negative is left out too.
    selection: RowSelection = field(default_factory=RowSelection)
    seed: int = 0
    row_count: int | None = None  # That `total_weight` stands for. It differs under sampling weights.

    @property
    def has_sampling_weights(self) -> bool:
        return self.row_count not in (None, self.total_weight)

    @property
    def group_count(self) -> int:
        return prod(int(groups.max()) + 1 for _, groups in self.conditions)

    @property
    def unit(self) -> float:
        """The bound on a scaled feature: the largest for which the sums of products fit 63 bits."""
        return 2.0 ** (min(50, 62 - self.total_weight.bit_length()) // 2)

    @cached_property
    def scaling(self) -> tuple[np.ndarray, np.ndarray]:
        """The center of each feature's range, and the factor that maps the range to ±`unit`."""
        bounds = np.zeros((len(self.features), 2))
        for index, (variable, function) in enumerate(self.features):
            extent = self.extents[variable]
            values = function(np.clip([*extent, *function.knots], *extent))
            bounds[index] = values.min() / 2, values.max() / 2
        radii = bounds[:, 1] - bounds[:, 0]
        # A round center, because CPDs store it and the extreme values may identify a person.
        steps = 2.0 ** np.floor(np.log2(np.where(radii > 0, radii, 1)))
        centers = np.rint(bounds.sum(axis=1) / steps) * steps
        return centers, self.unit / np.maximum(radii + np.abs(centers - bounds.sum(axis=1)), steps)

    def add_block(self, state: np.ndarray | None, block: ValueBlock) -> np.ndarray:
        width = len(self.features) + 1
        sums = np.zeros((self.group_count, width, width), np.int64) if state is None else state
        columns = [to_read_only(block.read_values(variable)) for variable, _ in self.features]
        rows, groups, weights = self._sort_rows(block, columns)
        tile = np.full((width, min(_SLICE_ROWS, block.row_count)), self.unit)
        for start in range(0, len(rows), _SLICE_ROWS):
            part = slice(start, start + _SLICE_ROWS)
            for column, parameters, out in zip(columns, self._feature_parameters, tile[1:], strict=True):
                _load_feature(column, rows[part], *parameters, out)
            self.add_rows(tile, groups[part], weights[part], sums)
        return sums

    def find_usable_rows(self, columns: Sequence[np.ndarray], row_count: int) -> np.ndarray:
        """Return a mask of the rows in which every column is finite."""
        is_usable = np.ones(row_count, bool)
        for column in columns:
            is_usable &= np.isfinite(column)
        return is_usable

    def add_rows(self, tile: np.ndarray, groups: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
        """Add the first rows of `tile` [constant and scaled features, row], one for each of `groups`."""
        _add_products(tile, groups, weights, sums)

    def merge_states(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return first + second

    def to_moments(self, sums: np.ndarray) -> Moments:
        """Return the moments for the final state, which holds the lower triangles."""
        centers, factors = self.scaling
        products = (np.tril(sums) + np.tril(sums, -1).swapaxes(1, 2)) / self.unit**2
        counts = products[:, 0, 0]
        averages = products / np.maximum(counts, 1)[:, None, None]
        means, scales = averages[:, 0, 1:], self.unit / factors
        covariances = averages[:, 1:, 1:] - means[:, :, None] * means[:, None, :]
        if self.has_sampling_weights:
            counts = counts / self.total_weight * self.row_count
        return Moments(counts, means * scales, covariances * np.outer(scales, scales), centers)

    @cached_property
    def _feature_parameters(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The knots, values and slopes of each scaled feature. A line is anchored inside the range."""
        parameters = []
        for (variable, function), center, factor in zip(self.features, *self.scaling, strict=True):
            knots = np.array(self.extents[variable][:1]) if function.is_linear else function.knots[:-1]
            parameters.append(
                (knots.astype(float), (function(knots) - center) * factor, function.slopes * factor)
            )
        return parameters

    def _sort_rows(
        self, block: ValueBlock, columns: Sequence[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the included rows sorted by group, their groups, and their weights or an empty array."""
        weights = compute_row_weights(block, self.selection, self.seed, self.has_sampling_weights)
        is_included = self.find_usable_rows(columns, block.row_count)
        if weights is not None:
            is_included &= weights > 0
        groups = np.zeros(block.row_count, np.int64)
        for variable, code_groups in self.conditions:
            states = code_groups.take(block.read_codes(variable))
            is_included &= states >= 0
            groups = groups * (int(code_groups.max()) + 1) + states
        rows = np.flatnonzero(is_included)
        if self.conditions:  # Narrow integers get a radix sort.
            rows = rows[np.argsort(groups[rows].astype(np.min_scalar_type(self.group_count)), kind="stable")]
        return rows, groups[rows], _NO_INDICES if weights is None or weights.max() <= 1 else weights[rows]


@dataclass
class MomentStatistics:
    """Creates and serves requests for moments."""

    source: ValueSource
    state_groups: Sequence[np.ndarray]  # For each variable, the state of each code, or -1 if it is unknown.
    seed: int = 0
    pass_count: int = 0

    def create_request(
        self,
        features: Sequence[Feature],
        conditions: Sequence[int] = (),
        selection: RowSelection | None = None,
    ) -> MomentRequest:
        """Return the request for `features`, for each joint state of the variables `conditions`."""
        columns = tuple((variable, self.state_groups[variable]) for variable in conditions)
        source, selection = self.source, selection or RowSelection()
        return MomentRequest(
            tuple(features),
            source.extents,
            get_total_weight(source),
            columns,
            selection,
            self.seed,
            source.row_count,
        )

    def compute_moments(self, requests: Sequence[MomentRequest], name: str) -> list[Moments]:
        """Return the moments of each request, in as few passes as memory allows."""
        cells = np.cumsum([request.group_count * (len(request.features) + 1) ** 2 for request in requests])
        pass_indices, moments = cells // _MAX_CELLS_PER_PASS, []
        for index in np.unique(pass_indices):
            batch = [requests[position] for position in np.flatnonzero(pass_indices == index).tolist()]
            self.pass_count += 1
            states = run_reducers(self.source, batch, name)
            moments += [request.to_moments(sums) for request, sums in zip(batch, states, strict=True)]
        return moments


@compile_nonallocating_kernel
def _load_feature(
    column: np.ndarray,
    rows: np.ndarray,
    knots: np.ndarray,
    values: np.ndarray,
    slopes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the piecewise-linear function of `column[rows]`. `knots` holds the start of each segment."""
    if len(knots) == 1:
        knot, value, slope = knots[0], values[0], slopes[0]
        for index in range(len(rows)):
            out[index] = value + slope * (column[np.uint64(rows[index])] - knot)
        return
    for index in range(len(rows)):
        point, segment, length = column[np.uint64(rows[index])], 0, len(knots)
        while length > 1:
            half = length >> 1
            segment += half * (knots[np.uint64(segment + half)] <= point)
            length -= half
        out[index] = values[segment] + slopes[segment] * (point - knots[segment])


@compile_nonallocating_kernel
def _add_products(features: np.ndarray, groups: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """Add the rounded products of `features` [feature, row] to the lower triangle of each row's group."""
    start = 0
    while start < len(groups):
        group, end = groups[start], start + 1
        while end < min(start + _TILE_ROWS, len(groups)) and groups[end] == group:
            end += 1
        for first in range(len(features)):
            left = features[first, start:end]
            for second in range(first + 1):
                right, total = features[second, start:end], np.int64(0)
                if len(weights):
                    tile_weights = weights[start:end]
                    for row in range(len(left)):
                        bits = np.float64(left[row] * right[row] + ROUNDING_OFFSET).view(np.int64)
                        total += (bits - ROUNDING_OFFSET_BITS) * tile_weights[row]
                else:
                    for row in range(len(left)):
                        total += np.float64(left[row] * right[row] + ROUNDING_OFFSET).view(np.int64)
                    total -= ROUNDING_OFFSET_BITS * len(left)  # Both sides wrap around alike.
                sums[group, first, second] += total
        start = end
