"""What each decision knows, which part of that matters, and the order in which decisions can be solved."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from bnspark.core.diagram import DecisionProblem, add_information_arcs
from bnspark.core.graph.dag import find_ancestors, get_children, sort_topologically
from bnspark.core.graph.records import Parents
from bnspark.inference.evidence import Evidence

type Information = Mapping[int, tuple[int, ...]]  # For each decision, the variables that it observes.


class Relevance(NamedTuple):
    """What the optimal policy of a decision depends on."""

    observed: tuple[int, ...]  # The requisite observations.
    utilities: tuple[int, ...]  # The indices of the utilities that the decision affects.
    decisions: frozenset[int]  # The other decisions whose policies it relies on.


def add_remembered_variables(parents: Parents, information: Information) -> Information:
    """Apply no-forgetting: a decision also observes its ancestor decisions and what they observed."""
    graph, remembered = add_information_arcs(parents, information), {}
    for decision, observed in information.items():
        earlier = sorted(find_ancestors(graph, observed).intersection(information))
        memory = [variable for other in earlier for variable in (*information[other], other)]
        remembered[decision] = tuple(dict.fromkeys([*observed, *memory]))
    return remembered


def analyze_relevance(parents: Parents, problem: DecisionProblem, evidence: Evidence) -> dict[int, Relevance]:
    """Return the relevance of each decision, in topological order, after Lauritzen and Nilsson's reduction.

    Removing an observation of one decision can make one of another unnecessary, so the reduction repeats.
    """
    information = {
        decision: tuple(variable for variable in observed if variable not in evidence.hard)
        for decision, observed in problem.decisions.items()
    }
    utility_parents = tuple(utility.parents for utility in problem.utilities)
    order = sort_topologically(add_information_arcs(parents, information))
    order = [variable for variable in order if variable in information]
    while True:
        previous, relevance = dict(information), {}
        for decision in reversed(order):
            graph = add_information_arcs(parents, information) + utility_parents
            relevance[decision] = _find_relevance(graph, len(parents), decision, order, evidence)
            information[decision] = relevance[decision].observed
        if information == previous:
            return {decision: relevance[decision] for decision in order}


def order_decisions(
    relevance: Mapping[int, Relevance], policy_counts: Mapping[int, float]
) -> list[tuple[int, bool]]:
    """Return the decisions in the order of solution, each with whether its policies must be enumerated.

    A decision can be optimized once those that it relies on are solved. Where decisions rely on each other in
    a cycle, the one with the fewest policies is enumerated.
    """
    pending, steps = {decision: set(entry.decisions) for decision, entry in relevance.items()}, []
    while pending:
        ready = [decision for decision, others in pending.items() if not others]
        graph = [pending.get(variable, set()) for variable in range(max(pending) + 1)]
        cyclic = (decision for decision in pending if decision in find_ancestors(graph, graph[decision]))
        selected = ready[-1] if ready else min(cyclic, key=policy_counts.__getitem__)
        steps.append((selected, not ready))
        del pending[selected]
        for others in pending.values():
            others.discard(selected)
    return steps


def _find_relevance(
    graph: Parents, variable_count: int, decision: int, decisions: Collection[int], evidence: Evidence
) -> Relevance:
    """The nodes of `graph` from `variable_count` on are the utilities."""
    children, known = get_children(graph), {*graph[decision], *evidence.hard}
    connected, _ = _run_bayes_ball(graph, children, [decision], known, evidence.soft)
    utilities = sorted(node for node in connected if node >= variable_count)
    visited, requisite = _run_bayes_ball(graph, children, utilities, known | {decision}, evidence.soft)
    return Relevance(
        tuple(variable for variable in graph[decision] if variable in visited),
        tuple(node - variable_count for node in utilities),
        frozenset(requisite.intersection(decisions) - {decision}),
    )


def _run_bayes_ball(
    parents: Parents, children: Parents, targets: Iterable[int], known: Collection[int], soft: Collection[int]
) -> tuple[set[int], set[int]]:
    """Return the nodes whose states, and those whose CPDs, can affect P(`targets` | `known`, `soft`)."""
    visits = {(target, True) for target in targets}  # A node, and whether the visit is from a child.
    queue, requisite = list(visits), set()
    for node, is_from_child in queue:
        successors = set() if node in known else {(child, False) for child in children[node]}
        if (node not in known) if is_from_child else (node in known or node in soft):
            requisite.add(node)
            successors.update((parent, True) for parent in parents[node])
        queue += successors - visits
        visits |= successors
    return {node for node, _ in visits}, requisite
