"""A decision tree that partitions the joint states of a CPD's parents."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bnspark.core.cpds.base import ParentStates


@dataclass(frozen=True, eq=False)
class DecisionTree:
    """Each node tests one parent, and has a branch for each of its states. Branches may be equal.

    Node 0 is the root. A branch holds the index of a later node, or ~leaf. A tree without nodes has one leaf.
    """

    axes: np.ndarray  # int32 [node]: the position of the tested parent among the CPD's parents
    offsets: np.ndarray  # int32 [node + 1]: state s of node i leads to branches[offsets[i] + s]
    branches: np.ndarray  # int32

    @classmethod
    def from_groups(cls, axes: Sequence[int], groups: Sequence[np.ndarray]) -> Self:
        """Return the tree with a leaf for each combination of groups, in C order.

        `groups[i]` maps each state of the parent `axes[i]` to its group, numbered from 0.
        """
        node_axes, widths, branches, level_size = [], [0], [np.empty(0, np.int64)], 1
        for level, (axis, state_groups) in enumerate(zip(axes, groups, strict=True)):
            group_count = int(state_groups.max()) + 1
            node_axes += [axis] * level_size
            widths += [len(state_groups)] * level_size
            successors = (np.arange(level_size)[:, None] * group_count + state_groups).ravel()
            branches.append(~successors if level == len(axes) - 1 else len(node_axes) + successors)
            level_size *= group_count
        return cls(
            np.array(node_axes, np.int32),
            np.cumsum(widths, dtype=np.int32),
            np.concatenate(branches).astype(np.int32),
        )

    def to_groups(self) -> dict[int, np.ndarray]:
        """Return the groups by axis, in the order of the tests, for a tree that `from_groups` returned."""
        groups = {}
        for node in np.sort(np.unique(self.axes, return_index=True)[1]).tolist():
            branches = self.branches[self.offsets[node] : self.offsets[node + 1]]
            successors = np.where(branches < 0, ~branches, branches)
            groups[int(self.axes[node])] = (successors - successors.min()).astype(np.intp)
        return groups

    @cached_property
    def scope(self) -> tuple[int, ...]:
        """The axes that some node tests, ascending."""
        return tuple(np.unique(self.axes).tolist())

    def find_leaves(self, parent_states: ParentStates) -> np.ndarray:
        """Return the leaf of each joint state. Only the parents in `scope` are broadcast together."""
        if not self.scope:
            return np.zeros((), np.intp)
        tested = np.broadcast_arrays(*(parent_states[axis] for axis in self.scope))
        states = np.array(tested).reshape(len(tested), -1)
        scope_indices = np.searchsorted(self.scope, self.axes)
        nodes = np.zeros(states.shape[1], np.intp)
        pending = np.arange(len(nodes))
        while len(pending):
            current = nodes[pending]
            nodes[pending] = self.branches[self.offsets[current] + states[scope_indices[current], pending]]
            pending = pending[nodes[pending] >= 0]
        return ~nodes.reshape(tested[0].shape)

    def split_states(self, groups: Sequence[np.ndarray]) -> Self:
        """Return this tree over finer states. `groups[axis]` maps each finer state to a present one."""
        branches = [
            self.branches[offset + groups[axis]]
            for axis, offset in zip(self.axes, self.offsets, strict=False)
        ]
        offsets = np.cumsum([0, *map(len, branches)], dtype=np.int32)
        return type(self)(self.axes, offsets, np.concatenate([self.branches[:0], *branches]))
