"""The value of information: what observing one more variable would gain, before its cost."""

from collections.abc import Iterator
from math import hypot
from typing import Any, NamedTuple

import numpy as np

from bnspark.core.diagram import DecisionProblem, add_information_arcs
from bnspark.core.graph.dag import find_ancestors
from bnspark.core.result import Result
from bnspark.decision.conditions import Assignments, prepare_inference
from bnspark.decision.policies import create_solver, warn_about_sampling
from bnspark.decision.solver import DiagramSolver, Strategy
from bnspark.errors import SettingsError
from bnspark.inference.base import compute_jackknife_error
from bnspark.inference.costs import minimize_expected_cost
from bnspark.preprocessing.query_encoding import QueryEncoder
from bnspark.preprocessing.target_classes import TargetClasses
from bnspark.settings.inference import ObservationSettings

_SIGNIFICANT_DIGITS = 12  # Smaller differences are rounding errors, which must not affect the ranking.


class _Observation(NamedTuple):
    variable: int
    value: float
    standard_error: float | None
    decisions: tuple[int, ...] = ()  # In a diagram, those that would see the variable.


def rank_for_diagram(result: Result, given: Assignments, settings: ObservationSettings) -> dict[str, Any]:
    """Return the gain in maximum expected utility from each variable. See `Model.rank_observations`."""
    observation_costs = _resolve_observation_costs(result, settings)
    solver = create_solver(result, given, settings)
    strategy = solver.find_strategy()
    observations = list(_measure_diagram(solver, strategy, len(result.network.names)))
    scale = max(float(np.abs(utility.table).max()) for utility in solver.problem.utilities)
    return {
        "expected_utility": strategy.expected_utility,
        **_rank_by_net_value(result, observations, observation_costs, scale),
    }


def rank_for_target(
    result: Result,
    name: str | None,
    given: Assignments,
    costs: np.ndarray | None,
    settings: ObservationSettings,
) -> dict[str, Any]:
    """Return the reduction of the expected cost of a prediction. Without `costs`, each error costs 1."""
    observation_costs, target = (
        _resolve_observation_costs(result, settings),
        QueryEncoder(result).get_target(name),
    )
    if target is None:
        raise SettingsError("Name a `target`: this model has no decisions, and was learned without a target.")
    classes = TargetClasses(result.variables[target])
    engine, evidence = prepare_inference(result, given, None, settings.memory_limit)
    if target in evidence.hard:
        raise SettingsError(f"The target '{classes.column.name}' is also in `given`.")
    matrix = 1 - np.eye(len(classes.states)) if costs is None else costs

    def compute_value(joint: np.ndarray) -> float:
        joint = joint[classes.states] / joint[classes.states].sum()
        uninformed, informed = (minimize_expected_cost(matrix, table)[1] for table in (joint.sum(1), joint))
        return float(uninformed - informed.sum())

    variables = [
        variable for variable in evidence.list_unassigned(len(result.variables)) if variable != target
    ]
    groups = [(target, variable) for variable in variables]
    observations = []
    for variable, joint in zip(
        variables, engine.compute_posteriors(groups, evidence) if groups else (), strict=True
    ):
        error = None
        if joint.replicates is not None:
            error = float(compute_jackknife_error(np.array(list(map(compute_value, joint.replicates)))))
        observations.append(_Observation(variable, compute_value(joint.probabilities), error))
    probabilities = engine.compute_posterior([target], evidence)[classes.states]
    prediction, expected_cost = minimize_expected_cost(matrix, probabilities / probabilities.sum())
    return {
        "target": classes.column.name,
        "prediction": classes.labels[int(prediction)],
        "expected_cost": float(expected_cost),
        **_rank_by_net_value(result, observations, observation_costs, float(np.abs(matrix).max())),
    }


def _measure_diagram(solver: DiagramSolver, base: Strategy, variable_count: int) -> Iterator[_Observation]:
    """Show each variable to the open decisions that neither precede nor observe it, and solve again."""
    information, evidence = solver.problem.decisions, solver.evidence
    graph = add_information_arcs(solver.engine.network.parents, information)
    for variable in evidence.list_unassigned(variable_count):
        ancestors = find_ancestors(graph, [variable])
        decisions = tuple(
            decision
            for decision in solver.relevance
            if decision not in ancestors and variable not in information[decision]
        )
        if variable in information or not decisions:
            continue
        extended = {decision: (*information[decision], variable) for decision in decisions}
        problem = DecisionProblem({**information, **extended}, solver.problem.utilities)
        informed = DiagramSolver(solver.engine, problem, evidence)
        if informed.relevance == solver.relevance:
            yield _Observation(variable, 0.0, None, decisions)
            continue
        *_, utility, error = informed.find_strategy()
        error = hypot(error or 0, base.standard_error or 0) or None
        yield _Observation(variable, utility - base.expected_utility, error, decisions)


def _resolve_observation_costs(result: Result, settings: ObservationSettings) -> dict[int, float]:
    encoder = QueryEncoder(result)
    return {encoder.get_variable(name): cost for name, cost in settings.observation_cost}


def _rank_by_net_value(
    result: Result, observations: list[_Observation], observation_costs: dict[int, float], scale: float
) -> dict[str, Any]:
    """Return the observations by descending net value. `scale` is the magnitude of the utilities."""
    names, entries = result.network.names, []
    decimals = _SIGNIFICANT_DIGITS - int(np.log10(scale or 1))
    for variable, value, error, decisions in observations:
        value, cost = max(0.0, round(value, decimals)), observation_costs.get(variable, 0.0)
        entries.append(
            {"variable": names[variable], "value": value, "cost": cost, "net_value": value - cost}
            | ({"decisions": [names[decision] for decision in decisions]} if decisions else {})
            | ({} if error is None else {"standard_error": error})
        )
    answer: dict[str, Any] = {"observations": sorted(entries, key=lambda entry: -entry["net_value"])}
    if errors := [entry.standard_error for entry in observations if entry.standard_error is not None]:
        answer["approximate"] = True
        warn_about_sampling(max(errors))
    return answer
