"""Candidate parent sets, indexed for selecting one family per variable under a variable order.

Under an order, each variable takes its cheapest family whose conditions hold: every parent precedes it, and
every required neighbor that is not a parent follows it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnspark.core.graph.dag import Graph
from bnspark.jit import compile_nonallocating_kernel
from bnspark.learning.structure.families import has_parent
from bnspark.statistics.requests import PAD, pad_lists, stack_padded


@dataclass(frozen=True, eq=False)
class CandidateParentSets:
    """Families sorted by child, then by cost.

    Each child's last family is a sentinel, which has no conditions and a prohibitive cost.
    """

    families: np.ndarray
    costs: np.ndarray
    family_offsets: np.ndarray  # Child v has the families family_offsets[v]:family_offsets[v + 1].
    conditions: np.ndarray  # v for "v precedes the child", ~v for "v follows the child"
    condition_offsets: np.ndarray  # Family f has conditions[condition_offsets[f]:condition_offsets[f + 1]].

    @classmethod
    def from_families(
        cls, families: np.ndarray, costs: np.ndarray, required_neighbors: Graph, checked_count: int = 0
    ) -> "CandidateParentSets":
        """Return the non-dominated families. A cheaper family with a subset of the conditions dominates.

        The last `checked_count` families are known not to dominate each other.
        """
        variable_count, first_checked = len(required_neighbors), len(families) - checked_count
        cost_range = np.ptp(costs) if len(costs) else 0.0
        families = stack_padded([families, np.arange(variable_count, dtype=np.int32)[:, None]])
        costs = np.append(
            costs, np.full(variable_count, costs.max(initial=0) + variable_count * cost_range + 1)
        )
        order = np.argsort(costs, kind="stable")
        order = order[np.argsort(families[order, 0].astype(np.int16), kind="stable")]  # A radix sort.
        parent_sets = cls._from_sorted(families.take(order, axis=0), costs[order], required_neighbors)
        nondominated = np.zeros(len(order), bool)
        scratch = np.full((4, 2 * variable_count), -1), np.empty((len(order), 2), np.int64)
        _mark_nondominated(
            parent_sets.family_offsets,
            parent_sets.condition_offsets,
            parent_sets.conditions,
            (order >= first_checked) & (order < first_checked + checked_count),
            *scratch,
            nondominated,
        )
        nondominated[parent_sets.family_offsets[1:] - 1] = True
        return parent_sets.select_families(nondominated)

    def select_families(self, is_selected: np.ndarray) -> "CandidateParentSets":
        """Return the families in the mask `is_selected`, which must include the sentinels."""
        indices, condition_counts = np.flatnonzero(is_selected), np.diff(self.condition_offsets)
        return CandidateParentSets(
            stack_padded([self.families.take(indices, axis=0)]),
            self.costs[indices],
            np.searchsorted(indices, self.family_offsets),
            self.conditions.compress(np.repeat(is_selected, condition_counts)),
            np.cumulative_sum(condition_counts[indices], include_initial=True),
        )

    def mark_families_within(self, is_allowed: np.ndarray) -> np.ndarray:
        """Return bool [family]: `is_allowed[child, parent]` holds for all its parents."""
        row_starts = self.families[self.condition_families, 0] * np.int64(is_allowed.shape[1])
        is_violated = ~is_allowed.take(row_starts + self.condition_variables) & (self.conditions >= 0)
        is_within = np.ones(len(self.costs), bool)
        is_within[self.condition_families[is_violated]] = False
        return is_within

    @classmethod
    def _from_sorted(
        cls, families: np.ndarray, costs: np.ndarray, required_neighbors: Graph
    ) -> "CandidateParentSets":
        family_offsets = np.searchsorted(families[:, 0], np.arange(len(required_neighbors) + 1))
        is_parent = families[:, 1:] != PAD
        conditions = families[:, 1:][is_parent].astype(np.int64)
        condition_counts = np.einsum("ij->i", is_parent.view(np.int8), dtype=np.int64)  # A faster row sum.
        if any(required_neighbors):
            neighbor_table = pad_lists(sorted(neighbors) for neighbors in required_neighbors)
            constrained = np.setdiff1d(
                np.flatnonzero(neighbor_table[families[:, 0], 0] != PAD), family_offsets[1:] - 1
            )
            row, column = np.nonzero(neighbor_table[families[constrained, 0]] != PAD)
            neighbor = neighbor_table[families[constrained[row], 0], column]
            must_follow = ~has_parent(families[constrained[row]], neighbor)
            condition_families = np.append(
                np.repeat(np.arange(len(families)), condition_counts), constrained[row[must_follow]]
            )
            conditions = np.append(conditions, ~neighbor[must_follow])[
                np.argsort(condition_families, kind="stable")
            ]
            condition_counts = np.bincount(condition_families, minlength=len(families))
        condition_offsets = np.append(0, np.cumsum(condition_counts))
        return cls(families, costs, family_offsets, conditions, condition_offsets)

    @property
    def variable_count(self) -> int:
        return len(self.family_offsets) - 1

    @cached_property
    def is_real(self) -> np.ndarray:
        """bool [family]: it is not a sentinel."""
        is_real = np.ones(len(self.costs), bool)
        is_real[self.family_offsets[1:] - 1] = False
        return is_real

    @cached_property
    def condition_families(self) -> np.ndarray:
        """The family of each condition."""
        return np.repeat(np.arange(len(self.costs)), np.diff(self.condition_offsets))

    @cached_property
    def condition_variables(self) -> np.ndarray:
        """The variable of each condition."""
        return np.maximum(self.conditions, ~self.conditions)


@compile_nonallocating_kernel
def _mark_nondominated(
    family_offsets: np.ndarray,
    condition_offsets: np.ndarray,
    conditions: np.ndarray,
    is_checked: np.ndarray,
    condition_state: np.ndarray,
    list_nodes: np.ndarray,
    nondominated: np.ndarray,
) -> None:
    """Set `nondominated` for the families that no cheaper family dominates.

    Each such family joins the linked list of one of its conditions (the shortest list), so a later family is
    compared only with the lists of its own conditions. Families with `is_checked` have separate lists, which
    they skip. A node holds the next family and a 64-bit Bloom filter of the conditions.
    """
    last_holder, list_lengths, list_heads = condition_state[0], condition_state[1], condition_state[2:]
    for child in range(len(family_offsets) - 1):
        for family in range(family_offsets[child], family_offsets[child + 1]):
            family_conditions = conditions[condition_offsets[family] : condition_offsets[family + 1]]
            if len(family_conditions) == 0:  # It dominates all costlier families.
                nondominated[family] = True
                break
            signature = 0
            for condition in family_conditions:
                if last_holder[condition] < family_offsets[child]:
                    list_heads[0, condition] = list_heads[1, condition] = -1
                    list_lengths[condition] = 0
                last_holder[condition] = family
                signature |= 1 << (condition & 63)
            dominated, shortest, list_index = False, family_conditions[0], int(is_checked[family])
            for condition in family_conditions:
                shortest = condition if list_lengths[condition] < list_lengths[shortest] else shortest
                for compared_list in range(2 - list_index):
                    cheaper = list_heads[compared_list, condition]
                    while cheaper >= 0 and not dominated:
                        if not list_nodes[np.uint64(cheaper), 1] & ~signature:
                            dominated = True
                            for index in range(condition_offsets[cheaper], condition_offsets[cheaper + 1]):
                                dominated &= last_holder[conditions[index]] == family
                        cheaper = list_nodes[np.uint64(cheaper), 0]
            if not dominated:
                nondominated[family] = True
                list_nodes[family, 0], list_nodes[family, 1] = list_heads[list_index, shortest], signature
                list_heads[list_index, shortest] = family
                list_lengths[shortest] += 1
