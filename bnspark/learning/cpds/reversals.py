"""Find the arcs that the search over tables directed away from a variable because its table was full.

A variable with many independent parents cannot afford them in a table, so the search makes some of them its
children. The network then implies a dependence between these and its other neighbors that the rows lack.
"""

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from bnspark.core.graph.dag import Reachability, get_children
from bnspark.core.graph.records import Parents
from bnspark.learning.cpds.misfit import find_hubs
from bnspark.learning.cpds.model_check import ModelCheck
from bnspark.learning.structure.constraints.prior_knowledge import StructureConstraints

type Reversals = dict[int, list[int]]  # For some variables, the children that are to become parents.

_MAX_IMPLIED_RATIO = 0.5  # The counted association of a pair, relative to the implied one.


def list_reversible_children(graph: Parents, variable: int, constraints: StructureConstraints) -> list[int]:
    return [
        child
        for child, parents in enumerate(graph)
        if variable in parents
        and constraints.allowed_arcs[child, variable]
        and not constraints.is_edge_required(variable, child)
    ]


def find_reversals(
    graph: Parents,
    check: ModelCheck,
    constraints: StructureConstraints,
    fixed: Collection[int],
    misfit: Collection[int],
) -> Reversals:
    """Return the most promising reversals that share no variable, and that involve none in `fixed`.

    The evidence is a hub's pooled test, or else the failed pairs of two `misfit` variables.
    """
    neighbors = [{*parents, *children} for parents, children in zip(graph, get_children(graph), strict=True)]
    counted, implied = (
        tables.compute_associations()[check.failed] for tables in (check.observed, check.implied)
    )
    overstated = check.failed[counted < _MAX_IMPLIED_RATIO * implied]
    overstated = overstated[np.isin(check.observed.pairs[overstated], list(misfit)).all(axis=1)]
    divergences: Counter[int] = Counter()
    suspects: dict[int, set[int]] = {}
    for (x, y), divergence in zip(
        check.observed.pairs[overstated].tolist(), check.divergences[overstated], strict=True
    ):
        for variable in neighbors[x] & neighbors[y]:
            divergences[variable] += divergence
            suspects.setdefault(variable, set()).update((x, y))
    for variable, hub in find_hubs(graph, check).items():
        divergences[variable] += hub.excess_nats / check.observed.row_counts.max()
        suspects.setdefault(variable, set()).update(hub.suspects)
    reversals, used = {}, set(fixed)
    for variable in sorted(divergences, key=lambda variable: (-divergences[variable], variable)):
        children = [
            c for c in list_reversible_children(graph, variable, constraints) if c in suspects[variable]
        ]
        if children and used.isdisjoint([variable, *children]):
            reversals[variable] = children
            used.update([variable, *children])
    return reversals


def is_probable_sink(graph: Parents, target: int, reversals: Reversals) -> bool:
    """Return whether `reversals` involve the target, and spare no child that depends on it alone."""
    return target in reversals and all(
        child in reversals[target] for child, parents in enumerate(graph) if tuple(parents) == (target,)
    )


def remove_arcs(graph: Parents, reversals: Mapping[int, Collection[int]]) -> Parents:
    return tuple(
        tuple(parent for parent in parents if child not in reversals.get(parent, ()))
        for child, parents in enumerate(graph)
    )


def detach_children(
    graph: Parents, reversals: Reversals, check: ModelCheck, constraints: StructureConstraints
) -> Parents:
    """Return `graph` without the arcs of `reversals`, and without some other parents of their children.

    The search adds independent parents to cancel the dependence that the arcs imply. A parent that descends
    from the reversed variable would keep the child from becoming its parent.
    """
    detached, paths = list(remove_arcs(graph, reversals)), Reachability(graph)
    for variable, children in reversals.items():
        for child in children:
            indices = check.observed.find_pairs(np.array(detached[child], np.int64), np.array(child))
            detached[child] = tuple(
                parent
                for parent, index in zip(detached[child], indices, strict=True)
                if constraints.is_edge_required(parent, child)
                or not (
                    paths.has_path(variable, parent) or (index >= 0 and check.observed.is_independent[index])
                )
            )
    return tuple(detached)
