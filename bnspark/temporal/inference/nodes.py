"""The part of an unrolled network that needs inference, divided into independent components.

Its nodes are the unknown cells on which a request or an observation depends, and their observed children.
Observed cells separate the components, so a series with few missing cells has many small ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from bnspark.temporal.template import Family, Template, group_indices
from bnspark.temporal.timeline import Timeline

if TYPE_CHECKING:
    from scipy.sparse import csr_array

KNOWN = -1  # In `parents`: the parent is observed, or the family has no such axis.


@dataclass(frozen=True, eq=False)
class Nodes:
    """Sorted by component, then by position, then topologically. Every field is indexed by node."""

    families: np.ndarray
    positions: np.ndarray
    parents: np.ndarray  # [node, axis of the CPD]: the node of an unknown parent, or KNOWN.
    is_unknown: np.ndarray
    is_requested: np.ndarray
    is_probe: np.ndarray
    has_evidence: np.ndarray  # Whether the node or one of its unknown descendants has an observed child.
    is_first: np.ndarray  # Of its component.

    def __len__(self) -> int:
        return len(self.families)

    @cached_property
    def starts(self) -> np.ndarray:
        """The first node of each component."""
        return np.flatnonzero(self.is_first)

    @cached_property
    def components(self) -> np.ndarray:
        return np.cumsum(self.is_first) - 1

    @cached_property
    def last_nodes(self) -> np.ndarray:
        """The last node of each node's component."""
        return (np.append(self.starts[1:], len(self)) - 1)[self.components]

    @cached_property
    def last_uses(self) -> np.ndarray:
        """The node after which a forward pass can sum out each node.

        The state of a pass is restored after a probe, so no earlier node is summed out within one.
        """
        indices = np.arange(len(self))
        last_uses, is_arc = indices.copy(), self.parents != KNOWN
        np.maximum.at(last_uses, self.parents[is_arc], np.nonzero(is_arc)[0])
        following = np.minimum.accumulate(np.where(self.is_probe, len(self), indices)[::-1])[::-1]
        return np.where(self.is_probe, last_uses, np.minimum(following[last_uses], self.last_nodes))

    def sum_frontier(self, weights: np.ndarray) -> np.ndarray:
        """Return, at each node, the sum of the integer `weights` of the nodes that are not yet summed out."""
        removed = np.bincount(self.last_uses, weights, len(self)).astype(np.int64)
        return np.cumsum(weights - removed) + removed

    def find_segments(self, is_smoothing: bool) -> np.ndarray:
        """Return the bounds of the ranges of nodes that share their evidence: components, or else steps."""
        is_start = (
            self.is_first if is_smoothing else self.is_first | (np.diff(self.positions, prepend=0) != 0)
        )
        return np.append(np.flatnonzero(is_start), len(self))

    def select_nodes(self, indices: np.ndarray) -> Self:
        """Return the nodes at `indices`, which must include their unknown parents."""
        renumbered = np.full(len(self) + 1, KNOWN, np.int32)
        renumbered[indices] = np.arange(len(indices))
        arrays = {field.name: getattr(self, field.name)[indices] for field in fields(self)}
        return type(self)(**arrays | {"parents": renumbered[arrays["parents"]]})

    def select_components(self, mask: np.ndarray) -> Self:
        return self if mask.all() else self.select_nodes(np.flatnonzero(mask[self.components]))

    def split_components(self, costs: np.ndarray, max_cost: int) -> Iterator[Self]:
        """Yield batches of whole components, whose `costs` [component] total about `max_cost`."""
        batches = (np.cumsum(costs) - costs) // max_cost
        for indices in group_indices(batches[self.components]):
            arrays = {field.name: getattr(self, field.name)[indices] for field in fields(self)}
            parents = np.maximum(arrays["parents"] - int(indices[0]), KNOWN)
            yield type(self)(**arrays | {"parents": parents})

    def group_by_family(self, template: Template, mask: np.ndarray) -> Iterator[tuple[Family, np.ndarray]]:
        """Yield each family with its nodes among those in `mask`."""
        selected = np.flatnonzero(mask)
        for indices in group_indices(self.families[selected]):
            yield template.families[self.families[selected[indices[0]]]], selected[indices]


def find_nodes(template: Template, timeline: Timeline, is_requested: np.ndarray, keeps_all: bool) -> Nodes:
    """Return the components with a cell of `is_requested` [variable, position], or all if `keeps_all`."""
    from scipy.sparse.csgraph import connected_components

    nodes = _list_candidates(template, timeline, is_requested)
    if not len(nodes):
        return nodes
    has_evidence = _find_ancestors(nodes.parents, ~nodes.is_unknown)
    is_relevant = has_evidence | _find_ancestors(nodes.parents, nodes.is_requested)
    nodes = replace(nodes, has_evidence=has_evidence).select_nodes(np.flatnonzero(is_relevant))
    labels = connected_components(_build_adjacency(nodes.parents), directed=False)[1][:-1]
    ranks = np.array([family.rank for family in template.families])[nodes.families]
    order = np.lexsort((nodes.positions * (ranks.max(initial=0) + 1) + ranks, labels))
    if not keeps_all:
        order = order[np.isin(labels[order], labels[nodes.is_requested])]
    return replace(nodes.select_nodes(order), is_first=np.diff(labels[order], prepend=-1) != 0)


def list_family_positions(template: Template, timeline: Timeline) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the index of a family, and positions at which it applies, for every age and variable."""
    ages = np.minimum(timeline.ages, template.max_lag)
    for positions in group_indices(ages):
        for family in template.family_indices[ages[positions[0]]].tolist():
            yield family, positions


def read_parents(
    family: Family, timeline: Timeline, positions: np.ndarray
) -> tuple[list[np.ndarray], list[np.ndarray | None]]:
    """Return the states and the values of the parents at `positions`. An unknown parent has state 0."""
    states: list[np.ndarray] = []
    values: list[np.ndarray | None] = []
    for axis, (parent, lag) in enumerate(family.parents):
        sources = timeline.find_earlier_positions(positions, lag)
        states.append(np.maximum(timeline.codes[parent, sources], 0))
        is_read = family.density and axis in family.density.value_axes
        values.append(timeline.get_values(parent, sources) if is_read else None)
    return states, values


def _list_candidates(template: Template, timeline: Timeline, is_requested: np.ndarray) -> Nodes:
    """Return the cells that are unknown or have an unknown parent, in no useful order."""
    is_unknown = timeline.codes < 0
    axis_count = max(1, *(len(family.parents) for family in template.families))
    parts = []
    for index, positions in list_family_positions(template, timeline):
        family = template.families[index]
        is_candidate = is_unknown[family.variable, positions]
        for parent, lag in family.parents:
            is_candidate |= is_unknown[parent, timeline.find_earlier_positions(positions, lag)]
        selected = positions[is_candidate]
        parent_cells = np.full((len(selected), axis_count), KNOWN)
        for axis, (parent, lag) in enumerate(family.parents):
            parent_cells[:, axis] = parent * len(timeline) + timeline.find_earlier_positions(selected, lag)
        parts.append(
            (np.full(len(selected), index), family.variable * len(timeline) + selected, parent_cells)
        )
    families, cells, parent_cells = map(np.concatenate, zip(*parts, strict=True))
    unknown = is_unknown.ravel()[cells]
    node_indices = np.full(is_unknown.size + 1, KNOWN, np.int32)
    node_indices[cells[unknown]] = np.flatnonzero(unknown)
    positions, unset = cells % len(timeline), np.zeros(len(cells), bool)
    requested, is_probe = unknown & is_requested.ravel()[cells], timeline.is_probe[positions]
    return Nodes(families, positions, node_indices[parent_cells], unknown, requested, is_probe, unset, unset)


def _find_ancestors(parents: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the mask of the nodes in `mask` and of their ancestors."""
    from scipy.sparse.csgraph import breadth_first_order

    graph = _build_adjacency(parents, np.flatnonzero(mask))
    is_reached = np.zeros(len(parents) + 1, bool)
    is_reached[breadth_first_order(graph, len(parents), return_predecessors=False)] = True
    return is_reached[:-1]


def _build_adjacency(parents: np.ndarray, sources: np.ndarray | None = None) -> "csr_array":
    """Return the graph from each node to its parents, and from one more node to `sources`."""
    from scipy.sparse import csr_array

    is_arc = parents != KNOWN
    targets = parents[is_arc] if sources is None else np.concatenate([parents[is_arc], sources])
    offsets = np.concatenate([[0], np.cumsum(is_arc.sum(axis=1)), [len(targets)]])
    return csr_array((np.ones(len(targets)), targets, offsets), shape=(len(parents) + 1,) * 2)
