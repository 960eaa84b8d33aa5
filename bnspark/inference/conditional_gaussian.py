"""Exact inference where the CPDs that a query depends on form a conditional linear Gaussian network.

For each configuration of the unobserved discrete parents, the continuous variables are jointly normal. The
density of their evidence then acts as soft evidence on that configuration, which a discrete engine handles.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from math import prod
from typing import NamedTuple

import numpy as np

from bnspark.core.bin_values import get_bin_values
from bnspark.core.cpds.base import compute_log
from bnspark.core.cpds.continuous import LinearGaussianForm
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.base import InferenceEngine, NoClosedFormError, Posterior
from bnspark.inference.elimination_order import MemoryLimitError
from bnspark.inference.evidence import UNBOUNDED, Evidence, ImpossibleEvidenceError, Interval
from bnspark.inference.factors import compute_log_sum_exp
from bnspark.inference.normal_mixtures import (
    NormalMixture,
    integrate_first_variable,
    solve_linear_gaussian,
    summarize_mixture,
)
from bnspark.inference.value_relevance import ValueGraph

type _Groups = Sequence[Sequence[int]]

_MAX_CONFIGURATIONS = 1 << 14
_MAX_DESIGN_CELLS = 1 << 24


class _Problem(NamedTuple):
    """The continuous part of a query, given the observed values."""

    discrete: list[int]  # The unobserved discrete parents, whose joint states are the configurations.
    latent: list[int]  # The continuous variables without a value: those of `mixture`.
    mixture: NormalMixture  # Weighted by the density of the observed values in each configuration.
    intervals: dict[int, Interval]  # The evidence on variables in `latent`.


class ConditionalGaussian:
    """Extends `discrete_engine` to continuous CPDs. `columns` gives the bins of each variable."""

    def __init__(self, discrete_engine: InferenceEngine, columns: Sequence[ColumnEncoding]) -> None:
        self.discrete_engine, self.network, self.columns = discrete_engine, discrete_engine.network, columns
        self.graph = ValueGraph(self.network, columns)

    def compute_posteriors(self, groups: _Groups, evidence: Evidence) -> list[Posterior]:
        """Return the posterior of each group, with a summary for a single continuous variable.

        Raises NoClosedFormError, MemoryLimitError or ImpossibleEvidenceError.
        """
        relevant = self.graph.find_relevant({variable for group in groups for variable in group}, evidence)
        continuous = relevant.intersection(self.graph.continuous_cpds)
        latent = continuous.difference(evidence.values)
        if any(len(group) > 1 and latent.intersection(group) for group in groups):
            raise NoClosedFormError("The joint distribution of bins has no closed form.")
        for variable in relevant - continuous:
            if latent.intersection(self.network.parents[variable]).difference(evidence.hard):
                raise NoClosedFormError("A discrete variable depends on an unobserved continuous one.")
        discrete_evidence = _restrict_evidence(evidence, relevant - continuous)
        if not continuous:
            return list(self.discrete_engine.compute_posteriors(groups, discrete_evidence))
        problem = self._condition_on_values(sorted(continuous), sorted(latent), evidence)
        prior = self.discrete_engine.compute_posterior(problem.discrete, discrete_evidence)
        log_weights = problem.mixture.log_weights + compute_log(prior).reshape(-1, 1)
        if not np.isfinite(log_weights).any():
            raise ImpossibleEvidenceError
        weighted = problem._replace(mixture=problem.mixture._replace(log_weights=log_weights))
        return [
            self._summarize_variable(group[0], weighted)
            if latent.intersection(group)
            else self._compute_discrete_posterior(group, problem, discrete_evidence)
            for group in groups
        ]

    @cached_property
    def _linear_forms(self) -> Mapping[int, LinearGaussianForm | None]:
        return {variable: cpd.to_linear_form() for variable, cpd in self.graph.continuous_cpds.items()}

    def _condition_on_values(self, continuous: list[int], latent: list[int], evidence: Evidence) -> _Problem:
        """Solve the equations (value - intercept - Σ slope × parent's value) / deviation = noise."""
        parents, known_states = self.network.parents, {**evidence.hard, **evidence.interventions}
        forms = {variable: form for variable in continuous if (form := self._linear_forms[variable])}
        discrete_parents = {
            parents[child][axis] for child, form in forms.items() for axis in form.discrete_axes
        }
        discrete = sorted(discrete_parents.difference(known_states))
        indices = {variable: index for index, variable in enumerate(latent)}
        unknown_values = self.graph.find_value_parents(continuous).difference(latent, evidence.values)
        if len(forms) < len(continuous) or unknown_values or not indices.keys().isdisjoint(discrete):
            raise NoClosedFormError("A CPD is not linear Gaussian, or depends on a variable that is not.")
        shape = [len(self.network.states[variable]) for variable in discrete]
        count = prod(shape)
        if count > _MAX_CONFIGURATIONS or count * len(continuous) * len(latent) > _MAX_DESIGN_CELLS:
            raise MemoryLimitError("The continuous variables have too many unobserved discrete parents.")
        states = known_states | dict(zip(discrete, np.indices(shape).reshape(len(shape), count), strict=True))
        design = np.zeros((count, len(continuous), len(latent)))
        responses, deviations = np.empty((2, count, len(continuous), 1))
        for equation, (child, form) in enumerate(forms.items()):
            configurations = tuple(states[parents[child][axis]] for axis in form.discrete_axes)
            responses[:, equation, 0] = form.intercepts[configurations]
            deviations[:, equation, 0] = np.sqrt(form.variances[configurations])
            members = [child, *(parents[child][axis] for axis in form.continuous_axes)]
            for member, coefficient in zip(members, [1.0, *-form.slopes[configurations].T], strict=True):
                if member in indices:
                    design[:, equation, indices[member]] = coefficient
                else:
                    responses[:, equation, 0] -= coefficient * evidence.values[member]
        mixture = solve_linear_gaussian(design / deviations, responses / deviations)
        mixture = mixture._replace(log_weights=mixture.log_weights - np.log(deviations).sum(axis=1))
        observed = (variable for variable in latent if variable in evidence.hard or variable in evidence.soft)
        return _Problem(
            discrete,
            latent,
            mixture,
            {variable: self._get_interval(variable, evidence) for variable in observed},
        )

    def _get_interval(self, variable: int, evidence: Evidence) -> Interval:
        if variable in evidence.ranges:
            return evidence.ranges[variable]
        likelihood = evidence.get_likelihood(variable, len(self.network.states[variable]))
        if np.ptp(np.trim_zeros(likelihood)):
            raise NoClosedFormError("Soft evidence on a continuous variable is not a range.")
        return Interval.from_bins(get_bin_values(self.columns[variable]).boundaries, likelihood)

    def _summarize_variable(self, variable: int, problem: _Problem) -> Posterior:
        mixture, interval = _integrate_ranges(problem, [variable]), problem.intervals.get(variable, UNBOUNDED)
        histogram, summary = summarize_mixture(
            mixture, interval, get_bin_values(self.columns[variable]).boundaries
        )
        return Posterior(histogram, summary=summary)

    def _compute_discrete_posterior(
        self, group: Sequence[int], problem: _Problem, evidence: Evidence
    ) -> Posterior:
        scope = [*problem.discrete, *(variable for variable in group if variable not in problem.discrete)]
        prior = self.discrete_engine.compute_posterior(scope, evidence)
        log_likelihood = compute_log_sum_exp(_integrate_ranges(problem, []).log_weights.T)
        log_joint = compute_log(prior).reshape(len(log_likelihood), -1) + log_likelihood[:, None]
        if log_joint.max() == -np.inf:
            raise ImpossibleEvidenceError
        joint = np.exp(log_joint - log_joint.max()).reshape(prior.shape)
        return Posterior(np.einsum(joint, range(len(scope)), list(map(scope.index, group))) / joint.sum())


def _restrict_evidence(evidence: Evidence, variables: set[int]) -> Evidence:
    """Keep the evidence on `variables`. Other known states become interventions, so no CPD weighs them."""
    hard = {variable: state for variable, state in evidence.hard.items() if variable in variables}
    soft = {variable: likelihood for variable, likelihood in evidence.soft.items() if variable in variables}
    clamped = {variable: state for variable, state in evidence.hard.items() if variable not in variables}
    return Evidence(hard, soft, {**evidence.interventions, **clamped})


def _integrate_ranges(problem: _Problem, targets: list[int]) -> NormalMixture:
    """Return the mixture of `targets`, given the ranges of all others."""
    intervals = {
        variable: interval for variable, interval in problem.intervals.items() if variable not in targets
    }
    mixture = problem.mixture.select_variables(
        [problem.latent.index(variable) for variable in (*intervals, *targets)]
    )
    return reduce(integrate_first_variable, intervals.values(), mixture)
