"""Sensitivity analysis: the derivative of an answer with respect to each parameter, ranked by magnitude."""

from collections.abc import Iterator
from heapq import nlargest
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from bnspark.core.result import Result
from bnspark.decision.conditions import Assignments, prepare_inference
from bnspark.decision.policies import create_solver, warn_about_sampling
from bnspark.errors import SettingsError
from bnspark.inference.automatic import AutomaticInference
from bnspark.inference.evidence import Evidence
from bnspark.prediction.answer_labels import label_marginal
from bnspark.prediction.parameters.base import ParameterLabel
from bnspark.prediction.parameters.linearization import (
    Linearization,
    Statistic,
    WeightedFamily,
    tabulate_mean,
)
from bnspark.preprocessing.query_encoding import QueryEncoder
from bnspark.settings.inference import SensitivitySettings

_SAMPLE_ROWS = 1 << 17
_MIN_DERIVATIVE = 1e-40  # Smaller ones come from the stand-in for a probability of zero.
_BATCH_COUNT = 16  # The parts of a sample, whose spread gives the standard errors.


class _Derivative(NamedTuple):
    variable: int
    label: ParameterLabel
    derivative: float
    standard_error: float | None
    magnitude: float  # Less two standard errors, so that sampling noise does not rank first.


def rank_for_query(
    result: Result,
    outcome: str | None,
    given: Assignments,
    do: Assignments,
    settings: SensitivitySettings,
) -> dict[str, Any]:
    """Return the derivatives of the probability or the mean of `outcome`. See `Model.rank_parameters`."""
    encoder = QueryEncoder(result)
    target, state = (encoder.get_target(None), None) if outcome is None else encoder.split_outcome(outcome)
    if target is None:
        raise SettingsError("Name a `target`: this model has no decisions, and was learned without a target.")
    column, labels = encoder.columns[target], result.network.states[target]
    engine, evidence = prepare_inference(result, given, do, settings.memory_limit, needs_values=True)
    if target in evidence.hard or target in evidence.interventions:
        raise SettingsError(f"The target '{column.name}' is also in `given` or `do`.")
    (posterior,) = engine.compute_posteriors([[target]], evidence)
    answer: dict[str, Any] = {"target": column.name}
    if state is None and column.is_continuous:
        table = tabulate_mean(column, posterior.probabilities)
        answer["mean"] = label_marginal(column, labels, target, posterior, evidence)["mean"]
    else:
        state = labels[int(posterior.probabilities.argmax())] if state is None else state
        event, missing = encoder.encode_evidence({column.name: state}, None)
        if missing:
            raise SettingsError(f"`target` must name a state of '{column.name}', not a missing value.")
        table = event.get_likelihood(target, len(labels))
        label = labels[event.hard[target]] if target in event.hard else str(state)
        answer |= {"state": label, "probability": float(posterior.probabilities @ table)}
    statistic = Statistic([target], table[:, None], is_mean="mean" in answer)
    return answer | _rank_derivatives(result, engine, [statistic], evidence, settings)


def rank_for_diagram(result: Result, given: Assignments, settings: SensitivitySettings) -> dict[str, Any]:
    """Return the derivatives of the maximum expected utility, which hold while the policies stay optimal."""
    solver = create_solver(result, given, settings)
    strategy = solver.find_strategy()
    statistics = [Statistic(parents, table[..., None]) for _, parents, table in solver.problem.utilities]
    engine = solver.create_engine(strategy.choices)
    assert isinstance(engine, AutomaticInference)
    ranking = _rank_derivatives(result, engine, statistics, solver.evidence, settings)
    return {"expected_utility": strategy.expected_utility, **ranking}


def _rank_derivatives(
    result: Result,
    engine: AutomaticInference,
    statistics: list[Statistic],
    evidence: Evidence,
    settings: SensitivitySettings,
) -> dict[str, Any]:
    network, megabytes = engine.network, settings.memory_limit
    linearization = Linearization(network, result.variables, statistics, evidence, megabytes, _SAMPLE_ROWS)
    decisions = result.decision_problem.decisions if result.decision_problem else {}
    candidates = (
        derivative
        for family in linearization.iterate_families()
        if family.variable not in decisions
        for derivative in islice(_iterate_derivatives(family), settings.top)
    )
    ranked = nlargest(settings.top, candidates, key=lambda entry: entry.magnitude)
    answer: dict[str, Any] = {"parameters": [_format_derivative(result, entry) for entry in ranked]}
    if errors := [entry.standard_error for entry in ranked if entry.standard_error is not None]:
        answer["approximate"] = True
        warn_about_sampling(max(errors))
    return answer


def _iterate_derivatives(family: WeightedFamily) -> Iterator[_Derivative]:
    """Yield the nonzero derivatives by descending magnitude."""
    variable, parameters, rows, weights = family
    bounds = np.linspace(0, len(weights), _BATCH_COUNT + 1 if rows.is_sampled else 2).astype(int)
    parts = np.hstack(
        [
            parameters.compute_gradient(rows.select_rows(slice(start, stop)), weights[start:stop])
            for start, stop in pairwise(bounds)
        ]
    )
    derivatives = parts.sum(axis=1)
    errors = parts.std(axis=1, ddof=1) * _BATCH_COUNT**0.5 if rows.is_sampled else np.zeros(len(parts))
    magnitudes = abs(derivatives) - 2 * errors
    order = np.argsort(-magnitudes, kind="stable")
    for index in order[abs(derivatives[order]) > _MIN_DERIVATIVE].tolist():
        label = parameters.get_label(index)
        if label.state is None or label.state >= parameters.first_reported_state:
            error = float(errors[index]) if rows.is_sampled else None
            yield _Derivative(variable, label, float(derivatives[index]), error, float(magnitudes[index]))


def _format_derivative(result: Result, entry: _Derivative) -> dict[str, Any]:
    names, states, label = result.network.names, result.network.states, entry.label
    parents = result.network.parents[entry.variable]
    return {
        "variable": names[entry.variable],
        "parameter": label.role,
        "state": None if label.state is None else states[entry.variable][label.state],
        "parent": None if label.axis is None else names[parents[label.axis]],
        "given": {
            names[parents[axis]]: [states[parents[axis]][state] for state in selected]
            for axis, selected in label.context.items()
        },
        "value": float(label.value),
        "derivative": entry.derivative,
    } | ({} if entry.standard_error is None else {"standard_error": entry.standard_error})
