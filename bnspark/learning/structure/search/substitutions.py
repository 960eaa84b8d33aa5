"""Moves that replace one parent by a conditioned variable.

In a series, the parents of a lagged variable can stand in for it. Adding the variable to such a family then
makes the table too large, and deleting a substitute loses too much, so hill climbing must do both at once.
"""

import numpy as np

from bnspark.learning.structure.families import append_members, has_parent, remove_each_parent
from bnspark.learning.structure.independence_tests.pairwise_tests import PairwiseTests

_CANDIDATES_PER_PARENT = 6


def generate_substitutions(pairwise: PairwiseTests, families: np.ndarray) -> np.ndarray:
    """Return `families` with each parent replaced by the conditioned variables that depend on it most."""
    context, conditioned = pairwise.context, np.array(sorted(pairwise.context.constraints.conditioned), int)
    if not len(conditioned):
        return families[:0]
    reduced, removed = remove_each_parent(families)
    ranks = np.argsort(-pairwise.association[np.ix_(removed, conditioned)], axis=1, kind="stable")
    candidates = conditioned[ranks[:, :_CANDIDATES_PER_PARENT]]
    is_optional = ~context.required_edges[reduced[:, 0], removed]
    row, column = np.nonzero(pairwise.dependent[removed[:, None], candidates] & is_optional[:, None])
    bases, added = reduced[row], candidates[row, column]
    substituted = append_members(bases, added)[~has_parent(bases, added) & (added != bases[:, 0])]
    substituted = substituted[context.is_admissible(substituted)]
    return substituted[context.count_cells(substituted) <= max(context.row_count, 1_000)]
