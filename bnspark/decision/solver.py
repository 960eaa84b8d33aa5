"""The optimal strategy of an influence diagram, by backward induction over queries to an inference engine.

A solved decision becomes a chance variable whose CPD is its policy. An unsolved one stays uniform, which
gives a positive probability to every situation that any strategy can reach.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from math import inf, prod
from typing import NamedTuple

import numpy as np

from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.diagram import DecisionProblem, Utility
from bnspark.decision.information import analyze_relevance, order_decisions
from bnspark.errors import BnsparkError
from bnspark.inference.base import InferenceEngine, compute_jackknife_error
from bnspark.inference.evidence import Evidence, ImpossibleEvidenceError

MAX_ENUMERATED_STRATEGIES = 1 << 14
_MAX_JOINT_CELLS = 1 << 24
_TIE_TOLERANCE = 1e-12  # Relative to the largest utility.

# For each solved decision, the index of the chosen option, with one axis for each requisite observation.
type Choices = Mapping[int, np.ndarray]


class Strategy(NamedTuple):
    choices: Choices
    # [*observations, option]: the expected sum of the utilities that the decision affects. NaN if impossible.
    option_utilities: Mapping[int, np.ndarray]
    expected_utility: float
    standard_error: float | None  # None if inference was exact.


class DiagramSolver:
    """Solves `problem` over the network of `engine`. Its decisions must have no evidence."""

    def __init__(self, engine: InferenceEngine, problem: DecisionProblem, evidence: Evidence) -> None:
        self.engine, self.problem, self.evidence = engine, problem, evidence
        self.cardinalities = engine.network.cardinalities
        self.relevance = analyze_relevance(engine.network.parents, problem, evidence)
        self._tolerance = _TIE_TOLERANCE * max(np.abs(utility.table).max() for utility in problem.utilities)

    def find_strategy(self) -> Strategy:
        """Return an optimal strategy. Among options of equal utility, it takes the first.

        Raises BnsparkError if the diagram is too large, and ImpossibleEvidenceError for such evidence.
        """
        policy_counts = {
            decision: self.cardinalities[decision] ** min(prod(self._get_policy_shape(decision)), 64)
            for decision in self.relevance
        }
        steps = order_decisions(self.relevance, policy_counts)
        enumerated = [decision for decision, is_enumerated in steps if is_enumerated]
        if prod(policy_counts[decision] for decision in enumerated) > MAX_ENUMERATED_STRATEGIES:
            raise BnsparkError(
                f"The best policy for '{self.engine.network.names[enumerated[0]]}' and those for other "
                f"decisions depend on each other, and there are over {MAX_ENUMERATED_STRATEGIES:,} to "
                "enumerate. Order the decisions by letting each observe the previous one, and do not set "
                "`limited_memory`."
            )
        strategy = self._solve_steps(steps, {}, {})
        option_utilities = {
            decision: self._compute_option_utilities(decision, strategy.choices) for decision in enumerated
        }
        return strategy._replace(option_utilities={**strategy.option_utilities, **option_utilities})

    def create_engine(self, choices: Choices) -> InferenceEngine:
        """Return the engine for the network in which the decisions in `choices` follow their policies."""
        network = self.engine.network
        parents, cpds = list(network.parents), list(network.cpds)
        for decision, options in choices.items():
            parents[decision] = self.relevance[decision].observed
            cpds[decision] = TabularCPD(np.eye(self.cardinalities[decision])[options])
        return self.engine.with_network(replace(network, parents=tuple(parents), cpds=tuple(cpds)))

    def _solve_steps(
        self, steps: Sequence[tuple[int, bool]], choices: Choices, option_utilities: Mapping[int, np.ndarray]
    ) -> Strategy:
        """Complete the partial strategy `choices` with the decisions in `steps`."""
        choices, option_utilities = dict(choices), dict(option_utilities)
        for index, (decision, is_enumerated) in enumerate(steps):
            if is_enumerated:
                return self._enumerate_policies(decision, steps[index + 1 :], choices, option_utilities)
            option_utilities[decision] = self._compute_option_utilities(decision, choices)
            values = np.nan_to_num(option_utilities[decision], nan=-inf)
            is_optimal = values >= values.max(axis=-1, keepdims=True) - self._tolerance
            choices[decision] = np.asarray(is_optimal.argmax(axis=-1))
        return Strategy(choices, option_utilities, *self._evaluate_choices(choices))

    def _enumerate_policies(
        self,
        decision: int,
        steps: Sequence[tuple[int, bool]],
        choices: Choices,
        option_utilities: Mapping[int, np.ndarray],
    ) -> Strategy:
        best, shape = None, self._get_policy_shape(decision)
        for options in product(range(self.cardinalities[decision]), repeat=prod(shape)):
            with suppress(ImpossibleEvidenceError):
                policy = {decision: np.reshape(options, shape)}
                strategy = self._solve_steps(steps, {**choices, **policy}, option_utilities)
                if best is None or strategy.expected_utility > best.expected_utility + self._tolerance:
                    best = strategy
        if best is None:
            raise ImpossibleEvidenceError
        return best

    def _compute_option_utilities(self, decision: int, choices: Choices) -> np.ndarray:
        """Each option is a separate query, so that sampled estimates share their random numbers."""
        observed, indices, _ = self.relevance[decision]
        utilities = [self.problem.utilities[index] for index in indices]
        engine = self.create_engine({other: choices[other] for other in choices if other != decision})
        groups = [self._create_group((*observed, decision), utility) for utility in utilities]
        values = np.full((*self._get_policy_shape(decision), self.cardinalities[decision]), np.nan)
        for option in range(self.cardinalities[decision]):
            evidence = replace(self.evidence, interventions={decision: option})
            with suppress(ImpossibleEvidenceError), np.errstate(invalid="ignore"):
                posteriors = engine.compute_posteriors(groups, evidence) if groups else ()
                values[..., option] = sum(
                    _sum_utility(joint, group, utility, len(observed))
                    / joint.reshape(*values.shape[:-1], -1).sum(axis=-1)
                    for (joint, *_), group, utility in zip(posteriors, groups, utilities, strict=True)
                )
        return values

    def _evaluate_choices(self, choices: Choices) -> tuple[float, float | None]:
        """Return the expected total utility, and its standard error if it was sampled."""
        utilities = self.problem.utilities
        groups = [self._create_group((), utility) or [0] for utility in utilities]
        posteriors = self.create_engine(choices).compute_posteriors(groups, self.evidence)
        total, replicates = 0.0, []
        for posterior, group, utility in zip(posteriors, groups, utilities, strict=True):
            total += float(_sum_utility(posterior.probabilities, group, utility, 0))
            if posterior.replicates is not None:
                replicates.append([_sum_utility(joint, group, utility, 0) for joint in posterior.replicates])
        return total, float(compute_jackknife_error(np.sum(replicates, axis=0))) if replicates else None

    def _create_group(self, variables: Sequence[int], utility: Utility) -> list[int]:
        """Return `variables`, then the other parents of `utility`."""
        group = list(dict.fromkeys([*variables, *utility.parents]))
        if prod(self.cardinalities[variable] for variable in group) > _MAX_JOINT_CELLS:
            names = ", ".join(f"'{self.engine.network.names[variable]}'" for variable in group)
            raise BnsparkError(
                f"The expectation of the utility '{utility.name}' needs a table of over {_MAX_JOINT_CELLS:,} "
                f"cells, for {names}. Let the decisions observe fewer variables, put the known ones in "
                "`given`, or set `limited_memory`."
            )
        return group

    def _get_policy_shape(self, decision: int) -> list[int]:
        return [self.cardinalities[variable] for variable in self.relevance[decision].observed]


def _sum_utility(joint: np.ndarray, group: list[int], utility: Utility, axis_count: int) -> np.ndarray:
    """Return Σ `joint` × utility over all but the first `axis_count` variables of `group`."""
    utility_axes = list(map(group.index, utility.parents))
    return np.einsum(joint, range(len(group)), utility.table, utility_axes, range(axis_count))
