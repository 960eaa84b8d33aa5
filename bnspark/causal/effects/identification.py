"""Choose the variables to adjust for, from a graph and prior knowledge."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations

from bnspark.causal.effects.orientations import MAX_ORIENTATIONS
from bnspark.causal.separation import (
    find_adjustment_set,
    find_connected_variables,
    find_descendants,
    is_adjustment_set,
)
from bnspark.core.graph.dag import build_parents, find_ancestors, list_arcs
from bnspark.core.graph.records import Parents
from bnspark.core.result import Result
from bnspark.core.variables import Treatment
from bnspark.errors import DataError, SettingsError
from bnspark.prediction.causal_knowledge import CausalKnowledge
from bnspark.preprocessing.cell_counts import format_names

MAX_ADJUSTMENT_SETS = 16
_MAX_VARIABLES = 48  # A set is larger only if the treatment has more parents.


@dataclass(frozen=True, eq=False)
class EffectProblem:
    result: Result
    knowledge: CausalKnowledge  # It includes that `treatment` precedes `outcome`.
    treatment: int
    outcome: int
    by: int | None
    unobserved: frozenset[int]  # Latent variables, and those whose column the table lacks.

    def format_variables(self, variables: Collection[int]) -> str:
        return format_names([f"'{self.result.network.names[variable]}'" for variable in sorted(variables)])

    def list_nearest_variables(self) -> list[int]:
        """Return all variables by their distance from the treatment, and then by the strength of an arc."""
        strengths = {(arc.source, arc.target): arc.strength or 0.0 for arc in self.result.arcs}
        neighbors: list[dict[int, float]] = [{} for _ in self.result.network.names]
        for source, target in list_arcs(self.result.network.parents):
            neighbors[source][target] = neighbors[target][source] = strengths.get((source, target), 0.0)
        nearest = [self.treatment, self.outcome]
        for variable in nearest:  # A breadth-first search, which extends the list that it iterates.
            unvisited = sorted(neighbors[variable].keys() - nearest)
            nearest += sorted(unvisited, key=neighbors[variable].__getitem__, reverse=True)
        return nearest + sorted(set(range(len(neighbors))).difference(nearest))


@dataclass(frozen=True)
class Identification:
    adjustment_sets: tuple[tuple[int, ...], ...]  # The first gives the estimate, and all give the range.
    open_variables: frozenset[int] = frozenset()  # Neighbors of the treatment whose direction matters.
    is_complete: bool = True  # Whether the sets cover all equivalent graphs.


def identify_effect(problem: EffectProblem, graphs: Sequence[Parents]) -> Identification:
    """Return adjustment sets that cover the equivalent `graphs`.

    Raises DataError if a graph has no valid set, and SettingsError if `by` is affected by the treatment.
    """
    treatment, outcome = problem.treatment, problem.outcome
    graphs = sorted(graphs, key=lambda graph: _rank_graph(problem, graph), reverse=True)
    is_complete = len(graphs) < MAX_ORIENTATIONS
    # The arc from the treatment to the outcome may be too weak to have been learned.
    graphs = [build_parents(len(graph), [*list_arcs(graph), (treatment, outcome)]) for graph in graphs]
    if problem.by is not None:
        graphs = [graph for graph in graphs if problem.by not in _find_affected_variables(problem, graph)]
        if not graphs:
            raise SettingsError(
                "`by` needs a variable that precedes the treatment, but "
                f"{problem.format_variables([problem.by])} follows it, so the subgroups would differ between "
                "treated and control rows. If it does precede the treatment, learn with `tiers`."
            )
    sets: list[set[int]] = []
    open_variables: set[int] = set()
    for graph in graphs:
        if any(is_adjustment_set(graph, treatment, outcome, variables) for variables in sets):
            continue
        variables = _select_variables(problem, graph)
        if variables is None and sets and problem.knowledge.is_graph_given:
            is_complete = False
        elif variables is None:
            raise _create_unidentified_error(problem, graph)
        elif variables not in sets:
            sets.append(variables)
            open_variables |= set(graph[treatment]) ^ set(graphs[0][treatment])
    if len(sets) > MAX_ADJUSTMENT_SETS:  # Both ends of the ranking have the most different sets.
        sets, is_complete = sets[: MAX_ADJUSTMENT_SETS // 2] + sets[-MAX_ADJUSTMENT_SETS // 2 :], False
    sorted_sets = tuple(tuple(sorted(variables)) for variables in sets)
    return Identification(sorted_sets, frozenset(open_variables), is_complete)


def _rank_graph(problem: EffectProblem, graph: Parents) -> tuple[bool, bool, int, int]:
    """Prefer a given graph, then a path to the outcome, then more confounders, then the model's arcs."""
    parents = set(graph[problem.treatment])
    difference = parents ^ set(problem.result.network.parents[problem.treatment])
    has_path = problem.treatment in find_ancestors(graph, [problem.outcome])
    return problem.knowledge.is_graph_given and not difference, has_path, len(parents), -len(difference)


def _find_affected_variables(problem: EffectProblem, graph: Parents) -> set[int]:
    later = problem.knowledge.find_later_variables(problem.treatment) - set(graph[problem.treatment])
    return find_descendants(graph, [problem.treatment, *later]) - set(graph[problem.treatment])


def _select_variables(problem: EffectProblem, graph: Parents) -> set[int] | None:
    """Return a valid set that also has the variables from which a weak arc may have been pruned.

    Those are the ancestors of the treatment or the outcome, and all that are known to precede the treatment.
    A collider among the latter is left out, because it would open a path between its parents.
    """
    treatment, outcome = problem.treatment, problem.outcome
    ancestors = find_ancestors(graph, (treatment, outcome))
    earlier = problem.knowledge.find_earlier_variables(treatment) - ancestors
    colliders = find_descendants(graph, (variable for variable in earlier if _is_collider(graph, variable)))
    candidates = (ancestors | (earlier - colliders)) - _find_affected_variables(problem, graph)
    nearest = [variable for variable in problem.list_nearest_variables() if variable in candidates]
    by = set() if problem.by is None else {problem.by}
    generous = {*graph[treatment], *nearest[:_MAX_VARIABLES]} - problem.unobserved
    for variables in generous, find_adjustment_set(graph, treatment, outcome, problem.unobserved):
        if variables is not None and is_adjustment_set(graph, treatment, outcome, variables | by):
            return variables | by
    return None


def _is_collider(graph: Parents, variable: int) -> bool:
    return any(a not in graph[b] and b not in graph[a] for a, b in combinations(graph[variable], 2))


def _create_unidentified_error(problem: EffectProblem, graph: Parents) -> DataError:
    treatment, outcome = problem.treatment, problem.outcome
    subject = (
        f"The effect of {problem.format_variables([treatment])} on {problem.format_variables([outcome])}"
    )
    if (
        problem.by is not None
        and find_adjustment_set(graph, treatment, outcome, problem.unobserved) is not None
    ):
        return DataError(
            f"{subject} is not identifiable within the subgroups of "
            f"{problem.format_variables([problem.by])}, which is a collider between unobserved variables. "
            "Omit `by`."
        )
    given = find_ancestors(graph, (treatment, outcome)) - find_descendants(graph, [treatment])
    backdoor_graph = [tuple(parent for parent in family if parent != treatment) for family in graph]
    confounders = set(problem.unobserved)
    for source in treatment, outcome:
        confounders &= find_connected_variables(backdoor_graph, [source], given - problem.unobserved)
    columns = problem.result.variables
    if latent := {variable for variable in confounders if columns[variable].treatment == Treatment.LATENT}:
        return DataError(
            f"{subject} is not identifiable by adjustment: it is confounded by the latent variable "
            f"{problem.format_variables(latent)}, and no set of observed variables blocks that path."
        )
    return DataError(
        f"{subject} is not identifiable from this table: the input has no column for the confounder "
        f"{problem.format_variables(confounders)}, and no other columns block the path through it."
    )
