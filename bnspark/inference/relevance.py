"""Find the CPDs on which a query depends. `assigned` variables are known, and block paths through them."""

from collections.abc import Container, Iterable, Sequence

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.graph.dag import Graph
from bnspark.inference.evidence import Evidence


def find_unassigned_ancestors(variables: Iterable[int], parents: Graph, assigned: Container[int]) -> set[int]:
    """Return `variables` and their ancestors along unassigned parents. Barren variables sum to one."""
    visited = set(variables)
    queue = list(visited)
    for variable in queue:
        for parent in parents[variable]:
            if parent not in visited and parent not in assigned:
                visited.add(parent)
                queue.append(parent)
    return visited


def find_requisite_variables(
    targets: Sequence[int], evidence: Evidence, parents: Graph, children: Graph, assigned: Container[int]
) -> set[int]:
    """Return the variables whose CPDs affect the posterior of the unassigned `targets`."""
    ancestors = find_unassigned_ancestors([*targets, *evidence.hard, *evidence.soft], parents, assigned)
    visited = set(targets)
    queue = list(targets)
    for variable in queue:
        for parent in parents[variable]:
            if parent not in visited and parent not in assigned:
                visited.add(parent)
                queue.append(parent)
        if variable not in assigned:
            for child in children[variable]:
                if child in ancestors and child not in visited and variable in parents[child]:
                    visited.add(child)
                    queue.append(child)
    return visited


def list_possibly_zero(cpds: Sequence[ConditionalDistribution], evidence: Evidence) -> list[int]:
    """Return the evidence variables that matter even if d-separated, since they could be impossible."""
    hard = [
        variable for variable, state in evidence.hard.items() if not cpds[variable].is_always_possible(state)
    ]
    return [*hard, *evidence.soft]
