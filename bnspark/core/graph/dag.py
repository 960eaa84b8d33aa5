"""Directed graphs, represented by the parents of each variable."""

import heapq
from collections.abc import Collection, Iterable, Sequence

from bnspark.core.graph.records import Parents

type Graph = Sequence[Collection[int]]


def build_parents(variable_count: int, arcs: Iterable[tuple[int, int]]) -> Parents:
    """Return the sorted parents of each variable, given (source, target) arcs."""
    parents: list[set[int]] = [set() for _ in range(variable_count)]
    for source, target in arcs:
        parents[target].add(source)
    return tuple(tuple(sorted(family)) for family in parents)


def list_arcs(parents: Graph) -> list[tuple[int, int]]:
    """Return the (source, target) arcs in ascending order."""
    return sorted((source, target) for target, family in enumerate(parents) for source in family)


def get_children(parents: Graph) -> Parents:
    """Return the sorted children of each variable."""
    return build_parents(len(parents), ((target, source) for source, target in list_arcs(parents)))


def sort_topologically(parents: Graph) -> list[int]:
    """Return the lexicographically smallest topological order. Raise ValueError if there is a cycle."""
    order = _sort_acyclic_part(parents)
    if len(order) < len(parents):
        raise ValueError("The graph has a cycle.")
    return order


def find_cycle(parents: Graph) -> list[int] | None:
    """Return the variables of one directed cycle in arc order, or None if the graph is acyclic."""
    unsorted = set(range(len(parents))).difference(_sort_acyclic_part(parents))
    if not unsorted:
        return None
    path_indices: dict[int, int] = {}
    variable = min(unsorted)
    while variable not in path_indices:  # Every unsorted variable has an unsorted parent.
        path_indices[variable] = len(path_indices)
        variable = min(unsorted.intersection(parents[variable]))
    cycle = list(path_indices)[path_indices[variable] :][::-1]
    first = cycle.index(min(cycle))
    return cycle[first:] + cycle[:first]


def get_markov_blanket(parents: Graph, variable: int) -> set[int]:
    """Return the parents of `variable`, its children and their other parents."""
    blanket = set(parents[variable])
    for child, family in enumerate(parents):
        if variable in family:
            blanket.update(family, (child,))
    return blanket - {variable}


def find_ancestors(parents: Graph, variables: Iterable[int]) -> set[int]:
    """Return `variables` and all their ancestors."""
    ancestors = set(variables)
    frontier = list(ancestors)
    while frontier:
        unvisited = set(parents[frontier.pop()]) - ancestors
        ancestors |= unvisited
        frontier.extend(unvisited)
    return ancestors


class Reachability:
    """The transitive closure of a DAG under arc insertion, as one ancestor bit set for each variable."""

    def __init__(self, parents: Graph) -> None:
        self._ancestors = [1 << variable for variable in range(len(parents))]
        self._children = [list(children) for children in get_children(parents)]
        for variable in sort_topologically(parents):
            for parent in parents[variable]:
                self._ancestors[variable] |= self._ancestors[parent]

    def has_path(self, source: int, target: int) -> bool:
        return bool(self._ancestors[target] >> source & 1)

    def add_arc(self, source: int, target: int) -> None:
        if self.has_path(source, target):
            return
        self._children[source].append(target)
        source_ancestors, pending = self._ancestors[source], [target]
        while pending:
            variable = pending.pop()
            if not self.has_path(source, variable):  # Otherwise its descendants are up to date as well.
                self._ancestors[variable] |= source_ancestors
                pending += self._children[variable]


def _sort_acyclic_part(parents: Graph) -> list[int]:
    """Kahn's algorithm. The order omits variables that are on a cycle or descend from one."""
    children = get_children(parents)
    in_degrees = [len(set(family)) for family in parents]
    ready = [variable for variable, count in enumerate(in_degrees) if not count]
    order = []
    while ready:
        order.append(heapq.heappop(ready))
        for child in children[order[-1]]:
            in_degrees[child] -= 1
            if not in_degrees[child]:
                heapq.heappush(ready, child)
    return order
