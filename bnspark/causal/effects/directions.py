"""Decide which graph describes the treatment's surroundings: the model's, or one from the order check."""

from collections.abc import Callable, Sequence

import numpy as np

from bnspark.causal.effects.identification import EffectProblem
from bnspark.causal.effects.orientations import list_orientations
from bnspark.causal.effects.rows import Sample
from bnspark.core.graph.dag import build_parents, get_children, list_arcs, sort_topologically
from bnspark.core.graph.equivalence import find_compelled_arcs
from bnspark.core.graph.records import Parents
from bnspark.core.variables import Treatment
from bnspark.errors import DataError, SettingsError

_MAX_CHECKED_VARIABLES = 24
_MIN_SAVING = 3.0  # Nats.
_MIN_COMPLETE_SHARE = 0.2


def list_candidate_graphs(
    problem: EffectProblem, draw_sample: Callable[[Sequence[int]], Sample]
) -> tuple[list[Parents], bool]:
    """Return the equivalent graphs to adjust by, and whether they come from the rows and not the model.

    `draw_sample` returns rows of some variables. Raises SettingsError if the outcome must precede the
    treatment, and DataError if the table lacks a variable whose direction is to be checked.
    """
    result, treatment, outcome = problem.result, problem.treatment, problem.outcome
    parents = result.network.parents
    reversible = {(arc.source, arc.target) for arc in result.arcs if not arc.compelled}
    if problem.knowledge.is_graph_given:
        compelled = find_compelled_arcs(parents)
    else:
        compelled = set(list_arcs(parents)) - reversible
    graphs = list_orientations(parents, compelled, problem.knowledge, treatment, outcome)
    if _can_check_order(problem) and (not graphs or _list_unordered_variables(problem)):
        nearest = [
            variable for variable in problem.list_nearest_variables() if variable not in problem.unobserved
        ]
        _check_neighbors_present(problem)
        variables = nearest[:_MAX_CHECKED_VARIABLES]
        if graph := _search_local_graph(problem, variables, draw_sample(variables), is_required=not graphs):
            return list_orientations(
                graph, find_compelled_arcs(graph), problem.knowledge, treatment, outcome
            ), True
    if not graphs:
        raise SettingsError(
            f"The model's graph makes the outcome {problem.format_variables([outcome])} a cause of the "
            f"treatment {problem.format_variables([treatment])}, and so does every equivalent graph. The "
            "treatment then has no effect. Exchange `treatment` and `outcome`, or correct the graph."
        )
    return graphs, False


def _can_check_order(problem: EffectProblem) -> bool:
    """The check would discard the directions from a given graph, a latent variable or an experiment."""
    roles = {column.treatment for column in problem.result.columns}
    return not problem.knowledge.is_graph_given and roles.isdisjoint((Treatment.LATENT, Treatment.EXPERIMENT))


def _list_unordered_variables(problem: EffectProblem) -> list[int]:
    precedes, treatment = problem.knowledge.precedes, problem.treatment
    unordered = np.flatnonzero(~precedes[treatment] & ~precedes[:, treatment]).tolist()
    return [variable for variable in unordered if variable != treatment]


def _check_neighbors_present(problem: EffectProblem) -> None:
    parents, treatment = problem.result.network.parents, problem.treatment
    neighbors = {*parents[treatment], *get_children(parents)[treatment]}
    if absent := problem.unobserved & neighbors.intersection(_list_unordered_variables(problem)):
        raise DataError(
            f"The input has no column for {problem.format_variables(absent)}, which the model links to the "
            "treatment and which may be a confounder. Add the column, or name the confounders in `adjust`."
        )


def _search_local_graph(
    problem: EffectProblem, variables: list[int], sample: Sample, is_required: bool
) -> Parents | None:
    """Return a graph that orders `variables` anew, or None if the model's graph describes them as well."""
    from bnspark.causal.effects.order_check import AdditiveScore, compute_graph_cost, search_graph

    result, knowledge, subset = problem.result, problem.knowledge, np.ix_(variables, variables)
    parents, columns = result.network.parents, result.variables
    is_complete = ~np.isnan(sample.cells).any(axis=0)
    if sample.weights[is_complete].sum() >= _MIN_COMPLETE_SHARE * sample.weights.sum():
        sample = sample.select_rows(is_complete)
    is_numeric = [bool(columns[variable].edges) for variable in variables]
    score = AdditiveScore(sample, is_numeric, knowledge.allowed_arcs[subset])
    order = [variables.index(variable) for variable in sort_topologically(parents) if variable in variables]
    others = [line for line in order if line > 1]  # The lines 0 and 1 are the treatment and the outcome.
    graph, best_order = search_graph(
        score, knowledge.precedes[subset], [order, [*others, 0, 1], [0, 1, *others]]
    )
    sink = _find_prediction_sink(problem)
    if not is_required and sink not in variables:
        induced = tuple(
            tuple(variables.index(parent) for parent in parents[child] if parent in variables)
            for child in variables
        )
        if (
            compute_graph_cost(score, induced, order)
            < compute_graph_cost(score, graph, best_order) + _MIN_SAVING
        ):
            return None
    # The treatment keeps the parents that the search did not see, and all that are known to precede it.
    retained = {
        parent
        for parent in parents[problem.treatment]
        if knowledge.precedes[parent, problem.treatment]
        or (
            parent not in variables
            and sink != problem.treatment
            and not knowledge.precedes[problem.treatment, parent]
        )
    }
    arcs = [(variables[source], variables[target]) for source, target in list_arcs(graph)]
    return build_parents(len(parents), [*arcs, *((parent, problem.treatment) for parent in retained)])


def _find_prediction_sink(problem: EffectProblem) -> int | None:
    """Return the model's target if its arcs may have been reversed for prediction."""
    network, name = problem.result.network, problem.result.manifest["settings"].get("target")
    if name not in network.names:
        return None
    target = network.names.index(name)
    is_sink = (
        network.cpds[target].kind in ("additive", "gaussian") and not get_children(network.parents)[target]
    )
    return target if is_sink else None
