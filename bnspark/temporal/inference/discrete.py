"""Exact inference in components whose unknown nodes are discrete, as in a hidden Markov model.

A continuous node may be unknown too if it has no child. Its posterior is then a mixture over its parents.
"""

from collections.abc import Iterator

import numpy as np

from bnspark.core.cpds.base import compute_log
from bnspark.temporal.inference.discrete_kernel import Factors, Workspace, run_forward_backward
from bnspark.temporal.inference.nodes import KNOWN, Nodes, read_parents
from bnspark.temporal.inference.posteriors import Posteriors, Request
from bnspark.temporal.template import Family, Template, group_indices
from bnspark.temporal.timeline import Timeline

_CELLS_PER_SAMPLE = 8  # Of the mean frontier. One sample of a node costs as much as this many cells.
_MAX_FRONTIER_CELLS = 1 << 22
_MAX_STORED_CELLS = 1 << 25  # Of the beliefs of one segment, beyond _STORED_CELLS_PER_NODE.
_STORED_CELLS_PER_NODE = 256
_BATCH_CELLS = 1 << 22
_BLOCK_CELLS = 1 << 19  # Of the tables that one call of a CPD computes.
_LOG_SCALE = 1 << 24  # Sizes are summed as integer logarithms, which no other component can perturb.
_MIN_LOG_RATIO = -500.0  # Of two densities. An outlier must not look impossible.


def find_discrete_components(template: Template, nodes: Nodes, request: Request) -> np.ndarray:
    """Return the mask of the components that `solve_discrete` can solve at less cost than sampling."""
    is_density = np.array([family.density is not None for family in template.families])[nodes.families]
    is_invalid = is_density & (nodes.last_uses > np.arange(len(nodes))) & nodes.is_unknown
    for family, indices in nodes.group_by_family(template, is_density):
        assert family.density
        is_invalid[indices] |= (nodes.parents[indices][:, list(family.density.value_axes)] != KNOWN).any(
            axis=1
        )
    cells = _count_frontier_cells(nodes, _get_sizes(template, nodes))
    segments = nodes.find_segments(request.is_smoothing)[:-1]
    is_invalid[segments] |= np.add.reduceat(cells - _STORED_CELLS_PER_NODE, segments) > _MAX_STORED_CELLS
    is_invalid |= cells > _MAX_FRONTIER_CELLS
    excess = np.add.reduceat(cells - _CELLS_PER_SAMPLE * request.sample_count, nodes.starts)
    return (excess <= 0) & ~np.logical_or.reduceat(is_invalid, nodes.starts)


def solve_discrete(
    template: Template, timeline: Timeline, nodes: Nodes, request: Request, posteriors: Posteriors
) -> None:
    """Store the posteriors and the likelihoods of `nodes`."""
    sizes = _get_sizes(template, nodes)
    costs = np.add.reduceat(_count_configurations(nodes, sizes) * sizes, nodes.starts)
    for batch in nodes.split_components(costs, _BATCH_CELLS):
        _FactorBatch(template, timeline, batch).solve_factors(request, posteriors)


class _FactorBatch:
    def __init__(self, template: Template, timeline: Timeline, nodes: Nodes) -> None:
        self.template, self.timeline, self.nodes = template, timeline, nodes
        self.sizes = _get_sizes(template, nodes)
        self.counts = _count_configurations(nodes, self.sizes)
        self.offsets = np.append(0, np.cumsum(self.counts * self.sizes))

    def solve_factors(self, request: Request, posteriors: Posteriors) -> None:
        nodes, (tables, log_scales) = self.nodes, self._compute_tables()
        factors = Factors(
            nodes.parents, nodes.last_uses, nodes.is_first, nodes.is_probe, self.sizes, self.offsets, tables
        )
        segments = nodes.find_segments(request.is_smoothing)
        is_requested = np.logical_or.reduceat(nodes.is_requested, segments[:-1])
        totals, joints = np.empty(len(nodes)), np.zeros(len(tables))
        run_forward_backward(
            factors, segments, is_requested, self._allocate_workspace(segments), totals, joints
        )
        np.add.at(posteriors.log_likelihoods, nodes.positions, compute_log(totals.clip(0)) + log_scales)
        for family, indices in self._iterate_blocks(nodes.is_requested):
            marginals, counts = posteriors.marginals[family.variable], self.counts[indices]
            weights, positions = joints[self._list_cells(indices)], nodes.positions[indices]
            if family.density:
                parts = family.density.condition_on(*self._enumerate_parents(family, indices))
                marginals.store_mixtures(positions, parts, weights, counts, request)
            else:
                probabilities = np.add.reduceat(weights.reshape(counts.sum(), -1), np.cumsum(counts) - counts)
                marginals.store_states(positions, probabilities, request)

    def _compute_tables(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the factors, and the logarithm of the number by which each was divided."""
        nodes, tables, log_scales = self.nodes, np.ones(self.offsets[-1]), np.zeros(len(self.nodes))
        for family, indices in self._iterate_blocks(nodes.is_unknown):
            if not family.density:
                probabilities = family.discrete_cpd.compute_probabilities(
                    self._enumerate_parents(family, indices)[0]
                )
                shape = (self.counts[indices].sum(), family.cpd.shape[-1])
                tables[self._list_cells(indices)] = np.broadcast_to(probabilities, shape).ravel()
        for family, indices in self._iterate_blocks(~nodes.is_unknown):
            counts = self.counts[indices]
            positions = np.repeat(nodes.positions[indices], counts)
            log_likelihoods = family.compute_log_likelihood(
                *self._enumerate_parents(family, indices),
                self.timeline.codes[family.variable, positions],
                self.timeline.get_values(family.variable, positions),
            )
            log_scales[indices] = np.maximum.reduceat(log_likelihoods, np.cumsum(counts) - counts).clip(
                -1e300
            )
            log_ratios = log_likelihoods - np.repeat(log_scales[indices], counts)
            log_ratios = log_ratios.clip(_MIN_LOG_RATIO) if family.density else log_ratios
            tables[self._list_cells(indices)] = np.exp(log_ratios)
        return tables, log_scales

    def _iterate_blocks(self, mask: np.ndarray) -> Iterator[tuple[Family, np.ndarray]]:
        for family, indices in self.nodes.group_by_family(self.template, mask):
            for block in group_indices(
                np.cumsum(self.counts[indices]) * family.cpd.shape[-1] // _BLOCK_CELLS
            ):
                yield family, indices[block]

    def _list_cells(self, indices: np.ndarray) -> np.ndarray:
        counts = self.offsets[indices + 1] - self.offsets[indices]
        return np.repeat(self.offsets[indices], counts) + _list_group_offsets(counts)

    def _enumerate_parents(
        self, family: Family, indices: np.ndarray
    ) -> tuple[list[np.ndarray], list[np.ndarray | None]]:
        """Return the states and the values of the parents, for each configuration of each of the nodes."""
        counts = self.counts[indices]
        states, values = read_parents(family, self.timeline, np.repeat(self.nodes.positions[indices], counts))
        configurations = _list_group_offsets(counts)
        for axis in reversed(range(len(states))):
            parents = self.nodes.parents[indices, axis]
            if (parents != KNOWN).any():
                sizes = np.repeat(np.where(parents == KNOWN, 1, self.sizes[parents]), counts)
                configurations, digits = np.divmod(configurations, sizes)
                states[axis] = states[axis] + digits
        return states, values

    def _allocate_workspace(self, segments: np.ndarray) -> Workspace:
        cells = _count_frontier_cells(self.nodes, self.sizes)
        depth, width = (
            np.diff(segments).max() + 2,
            self.nodes.sum_frontier((self.sizes > 1).astype(int)).max(),
        )
        return Workspace(
            np.empty(np.add.reduceat(cells, segments[:-1]).max() + cells.max()),
            np.zeros(depth, np.int64),
            np.empty((depth, width + 1), np.int32),
            np.empty((2, cells.max()), np.int64),
            np.empty((2, cells.max())),
        )


def _get_sizes(template: Template, nodes: Nodes) -> np.ndarray:
    """Return the number of states that are enumerated for each node."""
    sizes = np.array([1 if family.density else family.cpd.shape[-1] for family in template.families])
    return np.where(nodes.is_unknown, sizes[nodes.families], 1)


def _count_configurations(nodes: Nodes, sizes: np.ndarray) -> np.ndarray:
    return np.append(sizes, 1)[nodes.parents].prod(axis=1)


def _count_frontier_cells(nodes: Nodes, sizes: np.ndarray) -> np.ndarray:
    """Return an upper bound on the size of each product of a belief and a factor, up to 2 ** 32."""
    bits = nodes.sum_frontier(np.ceil(np.log2(sizes) * _LOG_SCALE).astype(np.int64)) / _LOG_SCALE
    return (np.exp2(np.minimum(bits, 32)) + 0.5).astype(np.int64)


def _list_group_offsets(counts: np.ndarray) -> np.ndarray:
    """Return the concatenation of `range(count)` for each of `counts`."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
