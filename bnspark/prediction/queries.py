"""Posterior queries, explanations and drivers, in terms of variable names and state labels."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from math import exp
from typing import Any

from bnspark.core.cpds.structured import StructuredCPD
from bnspark.core.graph.dag import get_markov_blanket
from bnspark.core.graph.records import Arc
from bnspark.core.result import Result
from bnspark.errors import PACKAGE_PREFIX, AnswerWarning, SettingsError
from bnspark.inference.automatic import AutomaticInference, Explanation
from bnspark.inference.base import InferenceEngine
from bnspark.inference.drivers import compute_entropy, rank_drivers
from bnspark.inference.elimination_order import MemoryLimitError
from bnspark.inference.evidence import Evidence
from bnspark.inference.interventions import find_reversible_arcs
from bnspark.inference.likelihood_weighting import LikelihoodWeighting
from bnspark.prediction.answer_labels import count_observed_rates, label_joint, label_marginal
from bnspark.prediction.answers import Distribution, NumericDistribution
from bnspark.prediction.intervention_checks import describe_intervention_risk
from bnspark.prediction.missing_evidence import attach_indicators, marginalize_indicators
from bnspark.preprocessing.query_encoding import QueryEncoder, is_scalar
from bnspark.settings.inference import PosteriorSettings, QuerySettings, resolve_query_settings

type Assignments = Mapping[str, Any] | None
type VariableNames = str | Sequence[str] | None

_CALLER_STACK_LEVEL = 4  # The code that called the method of Model.


class QueryService:
    """Implements the query methods of Model, and caches the encoder and the engines that they use."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.network = result.network
        self.arcs = result.arcs
        self.encoder = QueryEncoder(result)
        self._engines: dict[float, AutomaticInference] = {}  # By memory limit.

    def query(
        self,
        variables: VariableNames,
        given: Assignments,
        do: Assignments,
        joint: bool,
        options: Mapping[str, Any],
    ) -> dict[Any, Any]:
        """Return the marginal posteriors of `variables`, or their joint posterior. See `Model.query`."""
        settings = resolve_query_settings(options, PosteriorSettings)
        engine, evidence = self._prepare_inference(self._select_engine(settings), given, do)
        targets = self._resolve_targets(variables, evidence)
        groups = [targets] if joint else [[target] for target in targets]
        posteriors = engine.compute_posteriors(groups, evidence)
        states, columns = self.network.states, self.encoder.columns
        if joint:
            answers = [label_joint([states[target] for target in targets], *posteriors)]
        else:
            answers = [
                label_marginal(columns[target], states[target], target, posterior, evidence)
                for target, posterior in zip(targets, posteriors, strict=True)
            ]
            if self.result.target_counts and (target := self._find_default_target()) in targets:
                rates = count_observed_rates(self.result, target, evidence)
                answers[targets.index(target)].observed = rates if len(given or ()) == 1 else None
        self._warn_about_interventions(engine, targets, evidence)
        if settings.credible_level:
            from bnspark.prediction.parameters.intervals import add_credible_intervals

            for answer, group in zip(answers, groups, strict=True):
                add_credible_intervals(answer, self.result, engine.network, group, evidence, settings)
        errors = [answer.standard_error for answer in answers if answer.standard_error is not None]

        def combine_answers(distributions: list[Distribution]) -> dict[Any, Any]:
            if joint or (variables is not None and is_scalar(variables)):
                return distributions[0]
            return dict(zip((self.network.names[target] for target in targets), distributions, strict=True))

        if settings.approximate:
            return {"probabilities": combine_answers(answers), "standard_error": combine_answers(errors)}
        if errors:
            _warn_about_sampling(_describe_errors(errors))
        return combine_answers(answers)

    def explain(
        self, variables: VariableNames, given: Assignments, do: Assignments, options: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return the MAP assignment of `variables` with its probability. See `Model.explain`."""
        megabytes = resolve_query_settings(options).memory_limit
        engine, evidence = self._prepare_inference(self._get_automatic_engine(megabytes), given, do)
        targets = self._resolve_targets(variables, evidence)
        if variables is None:
            explanation = self._find_complete_explanation(engine, targets, evidence)
        else:
            explanation = engine.find_explanation(targets, evidence)
        self._warn_about_interventions(engine, targets, evidence)
        names, labels = self.network.names, self.network.states
        states, log_probability, log_error = explanation
        answer = {
            "explanation": {names[target]: labels[target][states[target]] for target in targets},
            "probability": exp(log_probability),
            "log_probability": log_probability,
        }
        if log_error is not None:
            answer |= {"approximate": True, "standard_error": exp(log_probability) * log_error}
            message = (
                "This answer is approximate: it is the best that a search found, and a more probable one may "
                f"exist. Its probability has a relative standard error of {log_error:.1%}."
            )
            warnings.warn(message, AnswerWarning, skip_file_prefixes=(PACKAGE_PREFIX,))
        return answer

    def drivers(self, name: str | None, given: Assignments, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the entropy, Markov blanket and ranked drivers of the target `name`. See `Model.drivers`."""
        target, settings = self.encoder.get_target(name), resolve_query_settings(options)
        engine, evidence = self._prepare_inference(self._select_engine(settings), given, None)
        if target is None:
            raise SettingsError("Name a target: this model was learned without one.")
        names = self.network.names
        if target in evidence.hard:
            raise SettingsError(f"The target '{names[target]}' is also in `given`, so it has no drivers.")
        entropy = compute_entropy(engine.compute_posterior([target], evidence))
        # The variables beyond `names` are indicators.
        drivers = [
            driver for driver in rank_drivers(engine, target, evidence) if driver.variable < len(names)
        ]
        markov_blanket = sorted(get_markov_blanket(self.network.parents, target))
        answer = {
            "target": names[target],
            "entropy": entropy,
            "markov_blanket": [names[variable] for variable in markov_blanket],
            "drivers": [
                {
                    "variable": names[variable],
                    "bits": bits,
                    "share": min(bits / entropy, 1.0) if bits and entropy else 0.0,
                    **({} if error is None else {"standard_error": error}),
                }
                for variable, bits, error in drivers
            ],
        }
        if errors := [driver.standard_error for driver in drivers if driver.standard_error is not None]:
            answer["approximate"] = True
            if not settings.approximate:
                _warn_about_sampling(f"{max(errors):.2g} bits")
        return answer

    def _find_complete_explanation(
        self, engine: AutomaticInference, targets: list[int], evidence: Evidence
    ) -> Explanation:
        """`targets` are all unassigned variables except the indicators, which are summed out."""
        with suppress(MemoryLimitError):
            if engine.network is self.network:
                return Explanation(*engine.exact.find_map_assignment(evidence))
            exact, reduced = marginalize_indicators(engine.exact, len(self.network.names), evidence)
            return Explanation(*exact.find_map_assignment(reduced))
        return engine.search_explanation(targets, evidence)

    def _prepare_inference[Engine: InferenceEngine](
        self, engine: Engine, given: Assignments, do: Assignments
    ) -> tuple[Engine, Evidence]:
        """Return the engine and the evidence. Both include indicators if `given` has missing values."""
        evidence, missing = self.encoder.encode_evidence(given, do)
        network, indicator_states = attach_indicators(self.result, missing)
        if not indicator_states:
            return engine, evidence
        return engine.with_network(network), replace(evidence, hard={**evidence.hard, **indicator_states})

    def _select_engine(self, settings: QuerySettings) -> InferenceEngine:
        if not settings.approximate:
            return self._get_automatic_engine(settings.memory_limit)
        columns = self.encoder.columns
        is_structured = any(isinstance(cpd, StructuredCPD) for cpd in self.network.cpds)
        if is_structured or any(column.is_continuous for column in columns):
            from bnspark.inference.monte_carlo.engine import MonteCarloInference  # Imports numba.

            return MonteCarloInference(self.network, columns, settings.seed, settings.samples)
        return LikelihoodWeighting(self.network, settings.samples, settings.seed)

    def _get_automatic_engine(self, megabytes: float) -> AutomaticInference:
        if megabytes not in self._engines:
            self._engines[megabytes] = AutomaticInference(self.network, self.encoder.columns, megabytes)
        return self._engines[megabytes]

    def _find_default_target(self) -> int:
        """Return the variable whose states are the columns of `target_counts`, or -1."""
        with suppress(SettingsError):
            if (target := self.encoder.get_target(None)) is not None:
                return target
        return -1

    def _resolve_targets(self, variables: VariableNames, evidence: Evidence) -> list[int]:
        if variables is None:
            targets = evidence.list_unassigned(len(self.network.names))
        else:
            targets = self.encoder.get_variables(variables)
        if not targets:
            raise SettingsError("The query has no variables. Name one, or leave one out of `given` and `do`.")
        return targets

    def _warn_about_interventions(
        self, engine: InferenceEngine, targets: list[int], evidence: Evidence
    ) -> None:
        if not evidence.interventions:
            return
        names, parents = self.network.names, engine.network.parents
        indicator_arcs = [
            Arc(parent, node, compelled=True)
            for node in range(len(names), len(parents))
            for parent in parents[node]
        ]
        if arcs := find_reversible_arcs([*self.arcs, *indicator_arcs], targets, evidence):
            arc_list = ", ".join(f"{names[arc.source]} -> {names[arc.target]}" for arc in arcs)
            message = (
                f"This answer depends on an arc direction that the data cannot tell: {arc_list}. "
                "The reverse direction fits observational data equally well and may give a different answer. "
                "`bnspark effect` or `Model.effect` gives the range of an effect over both."
            )
            warnings.warn(message, AnswerWarning, stacklevel=_CALLER_STACK_LEVEL)
        elif risk := describe_intervention_risk(self.result, evidence.interventions, targets):
            warnings.warn(risk, AnswerWarning, stacklevel=_CALLER_STACK_LEVEL)


def _describe_errors(errors: Sequence[Distribution]) -> str:
    description = f"{max(max(distribution.values()) for distribution in errors):.2g} in a probability"
    if len(errors) == 1 and isinstance(errors[0], NumericDistribution):
        description += f", and that of the mean is {errors[0].mean:.2g}"
    return description


def _warn_about_sampling(largest_error: str) -> None:
    message = (
        "This answer is approximate: exact inference is not feasible, so it was estimated by sampling. "
        f"The largest standard error is {largest_error}."
    )
    warnings.warn(message, AnswerWarning, skip_file_prefixes=(PACKAGE_PREFIX,))
