"""Factors of structured CPDs: reduced by evidence, and decomposed where the table would be large.

A decomposition introduces auxiliary variables, whose cardinalities it appends to `cardinalities`. Summing
them out gives the CPD. `fixed` maps axes of a CPD, where the variable's own axis is the last, to states.
"""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from bnspark.core.cpds.base import Factor
from bnspark.core.cpds.decision_tree import DecisionTree
from bnspark.core.cpds.structured import StructuredCPD

_MAX_TERM_CELLS = 1 << 18
_MAX_PATHS = 1 << 12


def find_tested_axes(tree: DecisionTree, fixed: Mapping[int, int]) -> Sequence[int]:
    """Return the axes outside `fixed` that `tree` can test in the context `fixed`, in ascending order."""
    free_axes = [axis for axis in tree.scope if axis not in fixed]
    if len(free_axes) in (0, len(tree.scope)):
        return free_axes
    axes, offsets, reachable, tested = tree.axes.tolist(), tree.offsets.tolist(), {0}, set()
    for node, axis in enumerate(axes):  # A branch always leads to a later node.
        if node not in reachable:
            continue
        branches = tree.branches[offsets[node] : offsets[node + 1]].tolist()
        if axis in fixed:
            reachable.add(branches[fixed[axis]])
        else:
            reachable.update(branches)
            tested.add(axis)
            if len(tested) == len(free_axes):
                break
    return sorted(tested)


def expand_table(cpd: StructuredCPD, free_axes: Sequence[int], fixed: Mapping[int, int]) -> np.ndarray:
    """Return the table over the parents `free_axes`, then over the variable unless it is in `fixed`."""
    table = cpd.compute_probabilities(_create_grid(cpd, free_axes, fixed))
    state = fixed.get(len(cpd.shape) - 1)
    return table if state is None else table[..., state].copy()


def decompose_maximum(
    cpd: StructuredCPD, family: Sequence[int], fixed: Mapping[int, int], cardinalities: list[int]
) -> list[Factor] | None:
    """Return a chain of partial maxima for a CPD with Link.CUMULATIVE (Heckerman's temporal decomposition).

    Each term is the cumulative distribution of one cause's effect, and the variable is the largest effect.
    Returns None if a term is too large, or is not a cumulative distribution.
    """
    state, columns = fixed.get(len(family) - 1), list_severity_order(cpd)
    if state is not None:  # A partial maximum is then either below that state or equal to it.
        columns = columns[: columns.index(state) + 1][-2:]
    leak, causes = np.ones(len(columns)), []
    for tree, values in cpd.terms:
        axes, cumulative = find_tested_axes(tree, fixed), np.exp(values[:, columns])
        if prod(cpd.shape[axis] for axis in axes) * len(leak) ** 2 > _MAX_TERM_CELLS:
            return None
        if (np.diff(cumulative) < -1e-12).any():
            return None
        table = cumulative[tree.find_leaves(_create_grid(cpd, axes, fixed))]
        if axes:
            causes.append(([family[axis] for axis in axes], table))
        else:
            leak = leak * table.reshape(-1)
    if state is not None and len(columns) == 1:  # Every effect is absent, so the causes stay independent.
        return [(scope, table[..., 0]) for scope, table in [([], leak), *causes]]
    causes.sort(key=lambda cause: cause[0])  # Chains with the same order of causes give narrower cliques.
    maxima = [*range(len(cardinalities), len(cardinalities) + len(causes)), family[-1]]
    cardinalities += [len(leak)] * len(causes)
    factors: list[Factor] = [([maxima[0]], np.diff(leak, prepend=0.0).clip(0))]
    is_equal, is_raised = np.eye(len(leak)), np.triu(np.ones((len(leak), len(leak))), 1)
    for index, (scope, table) in enumerate(causes):
        masses = np.diff(table, prepend=0.0).clip(0)
        transition = is_equal * table[..., None, :] + is_raised * masses[..., None, :]
        factors.append(([*scope, *maxima[index : index + 2]], transition))
    last_scope, last_table = factors.pop()
    if state is None:
        return [*factors, (last_scope, last_table[..., np.argsort(columns)])]
    return [*factors, (last_scope[:-1], last_table[..., 1])]


def list_severity_order(cpd: StructuredCPD) -> list[int]:
    """Return the states of a CPD with Link.CUMULATIVE, from the lowest to the highest."""
    return cpd.thresholds.astype(int).tolist() or list(range(cpd.shape[-1]))


def decompose_tree(
    cpd: StructuredCPD, family: Sequence[int], fixed: Mapping[int, int], cardinalities: list[int]
) -> list[Factor] | None:
    """Return factors over a selector of the path through the CPD's only tree, or None if it has too many.

    The parents' states agree with exactly one path, so the selector may also be maximized out.
    """
    ((tree, values),) = cpd.terms
    leaves, path_masks = [], []
    # Each entry is a node, and for each tested axis the states that lead to that node.
    pending: list[tuple[int, dict[int, np.ndarray]]] = [(0 if tree.scope else ~0, {})]
    while pending:
        node, masks = pending.pop()
        if node < 0:
            leaves.append(~node)
            path_masks.append(masks)
            if len(leaves) > _MAX_PATHS:
                return None
            continue
        axis, branches = int(tree.axes[node]), tree.branches[tree.offsets[node] : tree.offsets[node + 1]]
        if axis in fixed:
            pending.append((int(branches[fixed[axis]]), masks))
            continue
        allowed = masks.get(axis, np.ones(len(branches), bool))
        for successor in np.unique(branches[allowed]).tolist():
            pending.append((successor, masks | {axis: allowed & (branches == successor)}))
    selector, state = len(cardinalities), fixed.get(len(family) - 1)
    cardinalities.append(len(leaves))
    factors: list[Factor] = [
        ([selector, family[-1]], values[leaves]) if state is None else ([selector], values[leaves, state])
    ]
    for axis in sorted(set().union(*path_masks)):
        unrestricted = np.ones(cpd.shape[axis])
        table = np.array([masks.get(axis, unrestricted) for masks in path_masks], float)
        factors.append(([selector, family[axis]], table))
    return factors


def _create_grid(cpd: StructuredCPD, free_axes: Sequence[int], fixed: Mapping[int, int]) -> list[np.ndarray]:
    """Return parent states that broadcast to one axis for each of `free_axes`. Untested parents get 0."""
    grids = np.indices([cpd.shape[axis] for axis in free_axes], sparse=True)
    states = {**fixed, **dict(zip(free_axes, grids, strict=True))}
    return [np.asarray(states.get(axis, 0)) for axis in range(len(cpd.shape) - 1)]
