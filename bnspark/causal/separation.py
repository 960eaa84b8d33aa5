"""d-separation and adjustment sets in a DAG. Variables are indices."""

from collections.abc import Collection, Iterable

from bnspark.core.graph.dag import Graph, find_ancestors, get_children


def find_descendants(parents: Graph, variables: Iterable[int]) -> set[int]:
    """Return `variables` and all their descendants."""
    return find_ancestors(get_children(parents), variables)


def find_connected_variables(parents: Graph, sources: Iterable[int], given: Collection[int]) -> set[int]:
    """Return the variables that an active path joins to `sources`, by Bayes ball (Shachter, 1998).

    The result includes the members of `given` at which such a path ends.
    """
    children, frontier = get_children(parents), [(source, True) for source in sources]
    visited = set(frontier)
    while frontier:
        variable, is_from_child = frontier.pop()
        is_given = variable in given
        moves = [] if is_given else [(child, False) for child in children[variable]]
        if is_from_child != is_given:
            moves += [(parent, True) for parent in parents[variable]]
        frontier += set(moves) - visited
        visited.update(moves)
    return {variable for variable, _ in visited}


def is_d_separated(
    parents: Graph, first: Iterable[int], second: Iterable[int], given: Collection[int]
) -> bool:
    """Return whether `given` blocks every path between the disjoint sets `first` and `second`."""
    return find_connected_variables(parents, first, given).isdisjoint(second)


def is_adjustment_set(parents: Graph, treatment: int, outcome: int, variables: Collection[int]) -> bool:
    """Return whether `variables` satisfy the adjustment criterion of Shpitser et al. (2010)."""
    on_paths = _find_causal_path_variables(parents, treatment, outcome)
    if not find_descendants(parents, on_paths).union((treatment, outcome)).isdisjoint(variables):
        return False
    return is_d_separated(
        _remove_causal_paths(parents, treatment, outcome), [treatment], [outcome], variables
    )


def find_adjustment_set(
    parents: Graph, treatment: int, outcome: int, unobserved: Collection[int] = ()
) -> set[int] | None:
    """Return the observed ancestors of both variables that do not descend from `treatment`.

    If that set is not valid then no set is (van der Zander et al., 2014), and the result is None.
    """
    variables = find_ancestors(parents, (treatment, outcome)) - find_descendants(parents, [treatment])
    variables -= {outcome, *unobserved}
    return variables if is_adjustment_set(parents, treatment, outcome, variables) else None


def minimize_adjustment_set(parents: Graph, treatment: int, outcome: int, variables: set[int]) -> set[int]:
    """Return a valid subset of the result of `find_adjustment_set` from which no variable can be removed.

    It keeps the variables nearest to `outcome`, which give the smallest variance.
    """
    graph = _remove_causal_paths(parents, treatment, outcome)
    for source in outcome, treatment:
        variables = variables & find_connected_variables(graph, [source], variables)
    return variables


def _find_causal_path_variables(parents: Graph, treatment: int, outcome: int) -> set[int]:
    return (find_descendants(parents, [treatment]) & find_ancestors(parents, [outcome])) - {treatment}


def _remove_causal_paths(parents: Graph, treatment: int, outcome: int) -> Graph:
    """Return the proper back-door graph, which lacks the first arc of each causal path."""
    on_paths = _find_causal_path_variables(parents, treatment, outcome)
    return [
        set(family) - {treatment} if child in on_paths else family for child, family in enumerate(parents)
    ]
