"""An index of `CandidateParentSets` for finding a variable's cheapest feasible family.

Each child assigns one bit to each of its most frequent parents. A family's mask has the bits of its parents,
so one AND with the bits of the child's successors rejects nearly every infeasible family. A family that
passes is checked against its conditions, which also cover the variables that have no bit.
"""

from typing import NamedTuple

import numpy as np

from bnspark.learning.structure.search.parent_sets import CandidateParentSets
from bnspark.statistics.requests import PAD

MASK_BITS = 63


class CandidateIndex(NamedTuple):
    """The arrays of `CandidateParentSets`, with bit masks and an inverted index of its conditions."""

    costs: np.ndarray
    family_offsets: np.ndarray
    condition_offsets: np.ndarray
    conditions: np.ndarray
    family_masks: np.ndarray
    bit_variables: np.ndarray  # [child, bit], right-padded with at least one PAD.
    # The families with a condition on each variable, in one group for each child, cheapest first.
    group_offsets: np.ndarray
    group_child: np.ndarray
    group_masks: np.ndarray  # The variable's bit in the child's masks, or 0 if it has none.
    member_offsets: np.ndarray
    group_members: np.ndarray
    member_masks: np.ndarray  # family_masks[group_members], for sequential reads.


def build_candidate_index(parent_sets: CandidateParentSets) -> CandidateIndex:
    variable_count = parent_sets.variable_count
    condition_order = np.argsort(parent_sets.condition_variables.astype(np.int16), kind="stable")
    variables = parent_sets.condition_variables[condition_order]
    group_members = parent_sets.condition_families[condition_order]
    children = parent_sets.families[:, 0].astype(np.int64)[group_members]
    group_starts = np.flatnonzero(np.diff(variables * variable_count + children, prepend=-1))
    member_offsets = np.append(group_starts, len(group_members))
    group_variable, group_child = variables[group_starts], children[group_starts]
    group_sizes = np.diff(member_offsets)

    # A variable that some family requires to follow the child gets no bit.
    groups = np.flatnonzero(np.minimum.reduceat(parent_sets.conditions[condition_order], group_starts) >= 0)
    groups = groups[np.lexsort((-group_sizes[groups], group_child[groups]))]
    bits = np.arange(len(groups)) - np.searchsorted(group_child[groups], group_child[groups])
    groups, bits = groups[bits < MASK_BITS], bits[bits < MASK_BITS]
    bit_variables = np.full((variable_count, MASK_BITS + 1), PAD, np.int64)
    bit_variables[group_child[groups], bits] = group_variable[groups]
    group_masks = np.zeros(len(group_starts), np.int64)
    group_masks[groups] = 1 << bits
    family_masks = np.zeros(len(parent_sets.costs), np.int64)
    np.add.at(family_masks, group_members, np.repeat(group_masks, group_sizes))
    return CandidateIndex(
        parent_sets.costs,
        parent_sets.family_offsets,
        parent_sets.condition_offsets,
        parent_sets.conditions,
        family_masks,
        bit_variables,
        np.searchsorted(group_variable, np.arange(variable_count + 1)),
        group_child,
        group_masks,
        member_offsets,
        group_members,
        family_masks[group_members],
    )
