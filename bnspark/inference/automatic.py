"""The default inference engine: exact where that is feasible, and Monte Carlo otherwise."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from math import hypot, inf, log, prod
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from bnspark.core.cpds.base import compute_log
from bnspark.core.cpds.continuous import ContinuousDistribution
from bnspark.core.network import Network
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.base import InferenceEngine, NoClosedFormError, Posterior
from bnspark.inference.elimination_order import MemoryLimitError
from bnspark.inference.evidence import Evidence, ImpossibleEvidenceError
from bnspark.inference.junction_tree import JunctionTree

if TYPE_CHECKING:
    from bnspark.inference.conditional_gaussian import ConditionalGaussian
    from bnspark.inference.monte_carlo.engine import MonteCarloInference

_MAX_ESTIMATED_CELLS = 1 << 16  # Up to this size, a marginal MAP is read from the estimated posterior.
_MAX_CANDIDATES = 4


class Explanation(NamedTuple):
    states: dict[int, int]
    log_probability: float  # Given the evidence.
    log_error: float | None = None  # The standard error of `log_probability`. None for an exact maximum.


class AutomaticInference(InferenceEngine):
    """Posteriors treat continuous CPDs as densities. Searches and log-joints see them as bins.

    The imports are deferred, so that an exact query on a discrete network loads neither numba nor SciPy.
    """

    def __init__(self, network: Network, columns: Sequence[ColumnEncoding], megabytes: float) -> None:
        super().__init__(network)
        self.columns = columns
        self.exact = JunctionTree(network, megabytes)
        self._has_continuous_cpds = any(isinstance(cpd, ContinuousDistribution) for cpd in network.cpds)

    def with_network(self, network: Network) -> Self:
        return type(self)(network, self.columns, self.exact.megabytes)

    def compute_posteriors(self, groups: Sequence[Sequence[int]], evidence: Evidence) -> list[Posterior]:
        exact = self._conditional_gaussian if self._has_continuous_cpds else self.exact
        try:
            return list(exact.compute_posteriors(groups, evidence))
        except (MemoryLimitError, NoClosedFormError):
            return self._value_sampler.compute_posteriors(groups, evidence)

    def compute_log_joint(self, targets: Sequence[int], evidence: Evidence) -> np.ndarray:
        with suppress(MemoryLimitError):
            return self.exact.compute_log_joint(targets, evidence)
        return self._bin_sampler.compute_log_joint(targets, evidence)

    def find_explanation(self, targets: Sequence[int], evidence: Evidence) -> Explanation:
        """Return the most probable joint state of `targets`, with the other variables summed out."""
        if prod(self.exact.cardinalities[target] for target in targets) <= _MAX_ESTIMATED_CELLS:
            return self._maximize_posterior(targets, evidence)
        with suppress(MemoryLimitError):
            return Explanation(*self.exact.find_map_assignment(evidence, targets))
        return self.search_explanation(targets, evidence)

    def search_explanation(self, targets: Sequence[int], evidence: Evidence) -> Explanation:
        """Return the most probable joint state of `targets` that a search finds, which may be a local one."""
        from bnspark.inference.monte_carlo.modes import search_modes

        variables = evidence.list_unassigned(len(self.network.names))
        is_marginal = not set(targets).issuperset(variables)
        sampler = self._bin_sampler.factory.create_sampler(variables, evidence)
        modes = search_modes(sampler, np.random.default_rng(0))[list(targets)]
        distinct = list(dict.fromkeys(map(tuple, modes.T.tolist())))[: _MAX_CANDIDATES if is_marginal else 1]
        log_evidence, evidence_error = self._estimate_log_evidence(evidence)
        if not distinct or log_evidence == -inf:
            raise ImpossibleEvidenceError("The search found no state that is consistent with the evidence.")
        candidates = (
            self._score_states(dict(zip(targets, states, strict=True)), evidence) for states in distinct
        )
        states, log_joint, joint_error = max(candidates, key=lambda candidate: candidate.log_probability)
        return Explanation(
            states, min(log_joint - log_evidence, 0.0), hypot(joint_error or 0, evidence_error)
        )

    def _maximize_posterior(self, targets: Sequence[int], evidence: Evidence) -> Explanation:
        ((table, errors, *_),) = self.compute_posteriors([targets], evidence)
        states = np.unravel_index(table.argmax(), table.shape)
        assignment = dict(zip(targets, map(int, states), strict=True))
        log_error = None if errors is None else float(errors[states] / table[states])
        return Explanation(assignment, log(table[states]), log_error)

    def _score_states(self, states: dict[int, int], evidence: Evidence) -> Explanation:
        """Return `states` with log P(`states`, `evidence`)."""
        free = {
            variable: state for variable, state in states.items() if variable not in evidence.interventions
        }
        soft = {
            variable: likelihood for variable, likelihood in evidence.soft.items() if variable not in free
        }
        log_joint, error = self._estimate_log_evidence(
            Evidence({**evidence.hard, **free}, soft, evidence.interventions)
        )
        likelihoods = [
            evidence.soft[variable][free[variable]] for variable in evidence.soft if variable in free
        ]
        return Explanation(states, log_joint + float(compute_log(np.array(likelihoods)).sum()), error)

    def _estimate_log_evidence(self, evidence: Evidence) -> tuple[float, float]:
        with suppress(MemoryLimitError):
            return self.exact.compute_log_evidence(evidence), 0.0
        return self._bin_sampler.estimate_log_evidence(evidence)

    @cached_property
    def _conditional_gaussian(self) -> "ConditionalGaussian":
        from bnspark.inference.conditional_gaussian import ConditionalGaussian

        return ConditionalGaussian(self.exact, self.columns)

    @cached_property
    def _value_sampler(self) -> "MonteCarloInference":
        from bnspark.inference.monte_carlo.engine import MonteCarloInference

        return MonteCarloInference(self.network, self.columns)

    @cached_property
    def _bin_sampler(self) -> "MonteCarloInference":
        from bnspark.inference.monte_carlo.engine import MonteCarloInference

        return MonteCarloInference(self.network)
