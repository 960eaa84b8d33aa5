"""Restate the result of the structure search, which saw coarse bins, over the variables' finer states."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bnspark.core.cpds.structured import Term, TreeCPD
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.missingness import MissingnessMechanism
from bnspark.core.sufficient_statistics import STATE_GROUPS
from bnspark.inference.packed_cpds import to_structured
from bnspark.learning.cpds.fitted_family import FittedFamily


def refine_family(
    family: FittedFamily, groups: Sequence[np.ndarray], child_groups: np.ndarray, child_counts: np.ndarray
) -> FittedFamily:
    """Return the same table or tree over finer states. `groups[v]` maps the states of v to those of `family`.

    Within a group, the child's states have the proportions of `child_counts`.
    """
    parent_groups = [groups[parent] for parent in family.parents]
    shape = (*map(len, parent_groups), len(child_groups))
    if shape == family.cpd.shape:
        return family
    state_groups = np.concatenate([*parent_groups, child_groups])
    family = replace(family, statistics={**family.statistics, STATE_GROUPS: state_groups})
    weights = child_counts + 0.5
    proportions = weights / np.bincount(child_groups, weights)[child_groups]
    if isinstance(family.cpd, TabularCPD) and shape[:-1] == family.cpd.shape[:-1]:
        return replace(family, cpd=TabularCPD(family.cpd.table[..., child_groups] * proportions))
    ((tree, values),) = to_structured(family.cpd).terms
    term = Term(tree.split_states(parent_groups), values[:, child_groups] * proportions)
    return replace(family, cpd=TreeCPD(shape, (term,)))


def refine_mechanism(
    mechanism: MissingnessMechanism, groups: Sequence[np.ndarray], observed_counts: np.ndarray
) -> MissingnessMechanism:
    """Return `mechanism` over finer states."""
    probabilities = mechanism.probabilities
    for axis, parent in enumerate(mechanism.parents):
        probabilities = probabilities.take(groups[parent], axis=axis)
    return replace(mechanism, observed_counts=tuple(observed_counts.tolist()), probabilities=probabilities)
