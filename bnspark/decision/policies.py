"""The solution of an influence diagram, in terms of variable names and state labels."""

import warnings
from math import isnan
from typing import Any

import numpy as np

from bnspark.core.diagram import DecisionProblem, add_information_arcs
from bnspark.core.graph.dag import find_ancestors
from bnspark.core.result import Result
from bnspark.decision.conditions import Assignments, prepare_inference
from bnspark.decision.information import add_remembered_variables
from bnspark.decision.solver import DiagramSolver, Strategy
from bnspark.errors import PACKAGE_PREFIX, AnswerWarning, DataError, SettingsError
from bnspark.settings.inference import DecideSettings


def solve_diagram(result: Result, given: Assignments, settings: DecideSettings) -> dict[str, Any]:
    """Return the maximum expected utility and the policy of each decision. See `Model.decide`."""
    solver = create_solver(result, given, settings)
    strategy = solver.find_strategy()
    names, states = result.network.names, result.network.states
    assert result.decision_problem is not None
    policies = {
        names[decision]: [_create_rule({}, states[decision][solver.evidence.hard[decision]], 1.0, {})]
        for decision in result.decision_problem.decisions
        if decision in solver.evidence.hard
    }
    policies |= {names[decision]: _list_rules(solver, strategy, decision) for decision in solver.relevance}
    answer = {"expected_utility": strategy.expected_utility, "policies": policies}
    if strategy.standard_error is not None:
        answer |= {"approximate": True, "standard_error": strategy.standard_error}
        warn_about_sampling(strategy.standard_error)
    return answer


def create_solver(result: Result, given: Assignments, settings: DecideSettings) -> DiagramSolver:
    """Return the solver of the decisions that are not in `given`.

    Raises DataError if the model has no decision or no utility, and SettingsError for invalid evidence.
    """
    problem, names = result.decision_problem, result.network.names
    if problem is None or not (problem.decisions and problem.utilities):
        missing_type = "utility" if problem and problem.decisions else "decision"
        raise DataError(
            f"The model has no {missing_type} node, so there is nothing to decide. Read an influence diagram "
            "from a network file, or build one with bnspark.InfluenceDiagram."
        )
    engine, evidence = prepare_inference(result, given, None, settings.memory_limit)
    for decision in evidence.soft.keys() & problem.decisions.keys():
        raise SettingsError(f"'{names[decision]}' is a decision, so `given` must name one of its options.")
    parents, information = engine.network.parents, problem.decisions
    if not settings.limited_memory:
        information = add_remembered_variables(parents, information)
    information = {
        decision: information[decision] for decision in information if decision not in evidence.hard
    }
    graph = add_information_arcs(parents, information)
    for decision in sorted(find_ancestors(graph, [*evidence.hard, *evidence.soft]).intersection(information)):
        message = (
            f"The evidence depends on the decision '{names[decision]}', whose options are therefore compared "
            "as if each had produced that evidence. If the decision has been made, add it to `given`."
        )
        warnings.warn(message, AnswerWarning, skip_file_prefixes=(PACKAGE_PREFIX,))
    return DiagramSolver(engine, DecisionProblem(information, problem.utilities), evidence)


def warn_about_sampling(standard_error: float) -> None:
    message = (
        "This answer is approximate: exact inference is not feasible, so it was estimated by sampling. "
        f"The largest standard error is {standard_error:.2g}."
    )
    warnings.warn(message, AnswerWarning, skip_file_prefixes=(PACKAGE_PREFIX,))


def _list_rules(solver: DiagramSolver, strategy: Strategy, decision: int) -> list[dict[str, Any]]:
    """Return a rule for each joint state of the decision's observations that some strategy can reach."""
    network, observed = solver.engine.network, solver.relevance[decision].observed
    probabilities = np.ones(())
    if observed:
        probabilities = solver.create_engine(strategy.choices).compute_posterior(observed, solver.evidence)
    options, rules = network.states[decision], []
    for index in np.ndindex(probabilities.shape):
        values = zip(options, strategy.option_utilities[decision][index].tolist(), strict=True)
        if utilities := {option: value for option, value in values if not isnan(value)}:
            situation = {
                network.names[variable]: network.states[variable][state]
                for variable, state in zip(observed, index, strict=True)
            }
            choice = options[strategy.choices[decision][index]]
            rules.append(_create_rule(situation, choice, float(probabilities[index]), utilities))
    return rules


def _create_rule(
    situation: dict[str, str], choice: str, probability: float, utilities: dict[str, float]
) -> dict[str, Any]:
    return {"given": situation, "choice": choice, "probability": probability, "expected_utilities": utilities}
