"""The conditional probabilities that differ most between two models.

Each common variable is compared given the parents of its table in the second model. If a model's CPD has
other parents, inference computes that conditional distribution. Variables and states are matched by name.
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from bnspark.core.cpds.registry import TABLE_KIND
from bnspark.core.result import Result
from bnspark.inference.base import InferenceEngine
from bnspark.inference.elimination_order import MemoryLimitError
from bnspark.inference.evidence import Evidence
from bnspark.inference.variable_elimination import VariableElimination

_MEGABYTES_PER_QUERY = 64.0  # Low, because there may be one query for each variable.
_TOLERANCE = 1e-9
_SAMPLE_ROWS = 100_000
_MIN_SAMPLED_ROWS = 100  # For a parent configuration.
_MAX_SAMPLED_CELLS = 1 << 22


@dataclass(frozen=True)
class ParameterChange:
    """P(variable = state | given) in two models. The field names are JSON keys."""

    variable: str
    state: str
    given: dict[str, str]
    before: float
    after: float
    beyond_chance: bool  # Whether the change exceeds three standard errors, which are 0 without counts.


class _ComparedModel:
    """One of the two models, addressed by variable names and state labels."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.engine: InferenceEngine = VariableElimination(result.network, _MEGABYTES_PER_QUERY)
        self.indices = {name: variable for variable, name in enumerate(result.network.names)}
        self.states = dict(zip(result.network.names, result.network.states, strict=True))

    def compute_conditional(
        self, family: Sequence[str], states: Sequence[Sequence[str]]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return P(`family[-1]` | `family[:-1]`) at `states`, and an upper bound on its sampling variance."""
        network, counts = self.result.network, self.result.counts
        variables = [self.indices[name] for name in family]
        child, simulation_variance = variables[-1], np.zeros(())
        cpd_scope = [*network.parents[child], child]
        if sorted(cpd_scope) == sorted(variables) and child not in self.result.approximations:
            axes = [cpd_scope.index(variable) for variable in variables]
            table = network.cpds[child].to_table().transpose(axes)
            row_counts = counts[child].transpose(axes).sum(axis=-1, keepdims=True) if counts else np.inf
        else:
            joint, sample_size = self._compute_joint(variables)
            parent_marginal = joint.sum(axis=-1, keepdims=True)
            parent_marginal[parent_marginal <= _MIN_SAMPLED_ROWS / sample_size] = np.nan
            table, simulation_variance = joint / parent_marginal, 0.25 / (parent_marginal * sample_size)
            row_counts = parent_marginal * counts[child].sum() if counts else np.inf
        variance = np.broadcast_to(
            0.25 / (row_counts * self._estimate_observed_fraction(variables) + 1) + simulation_variance,
            table.shape,
        )
        cells = np.ix_(*map(self._encode_states, family, states))
        return table[cells], variance[cells]

    def _compute_joint(self, variables: Sequence[int]) -> tuple[np.ndarray, float]:
        """Return P(`variables`), and the size of the sample that it comes from, which is infinite if exact.

        Raises MemoryLimitError if it is too large, or if inference on a tabular network is.
        """
        network = self.result.network
        try:
            return self.engine.compute_posterior(variables, Evidence()), np.inf
        except MemoryLimitError:
            shape = [len(network.states[variable]) for variable in variables]
            if all(cpd.kind == TABLE_KIND for cpd in network.cpds) or prod(shape) > _MAX_SAMPLED_CELLS:
                raise
        cells = np.ravel_multi_index(tuple(self._sample[variables]), shape)
        return np.bincount(cells, minlength=prod(shape)).reshape(shape) / _SAMPLE_ROWS, _SAMPLE_ROWS

    @cached_property
    def _sample(self) -> np.ndarray:
        from bnspark.inference.compiled_sampling import draw_forward_samples

        return draw_forward_samples(self.result.network, _SAMPLE_ROWS, seed=0)

    def _estimate_observed_fraction(self, variables: Sequence[int]) -> float:
        """Return the fraction of the counts of `variables[-1]` in which all of `variables` were observed.

        Expected counts include rows with unknown values, which would understate the sampling variance.
        """
        fraction, counts = 1.0, self.result.counts
        for mechanism in self.result.missingness:
            if counts and mechanism.variable in variables:
                observed_count = sum(mechanism.observed_counts)
                is_child = mechanism.variable == variables[-1]
                total = counts[variables[-1]].sum() if is_child else observed_count + mechanism.missing_count
                fraction *= max(observed_count, 1) / max(total, observed_count, 1)
        return fraction

    def _encode_states(self, name: str, states: Sequence[str]) -> list[int]:
        codes = {state: code for code, state in enumerate(self.states[name])}
        return [codes[state] for state in states]


def find_largest_changes(
    before: Result, after: Result, top: int
) -> tuple[tuple[ParameterChange, ...], tuple[str, ...]]:
    """Return the `top` largest changes, significant ones first, and the variables past the memory limit."""
    first, second = _ComparedModel(before), _ComparedModel(after)
    common_states = {
        name: [state for state in states if state in intersection]
        for name, states in second.states.items()
        if (intersection := set(states) & set(first.states.get(name, ())))
    }
    changes: list[ParameterChange] = []
    skipped, table_parents = [], after.table_parents
    for name in sorted(common_states) if top else ():
        parents = (after.network.names[parent] for parent in table_parents[second.indices[name]])
        family = [*sorted(parent for parent in parents if parent in common_states), name]
        try:
            changes += _find_family_changes(
                first, second, family, [common_states[member] for member in family], top
            )
        except MemoryLimitError:
            skipped.append(name)
    largest = heapq.nlargest(
        top, changes, key=lambda change: (change.beyond_chance, abs(change.after - change.before))
    )
    return tuple(largest), tuple(skipped)


def _find_family_changes(
    first: _ComparedModel,
    second: _ComparedModel,
    family: Sequence[str],
    states: Sequence[Sequence[str]],
    top: int,
) -> Iterator[ParameterChange]:
    """Yield the largest change within each of the `top` parent configurations that changed most."""
    before, before_variance = first.compute_conditional(family, states)
    after, after_variance = second.compute_conditional(family, states)
    difference = np.nan_to_num(abs(after - before)).round(12)
    # Significant changes rank first. Otherwise, configurations with few observations would dominate.
    is_significant = difference > _TOLERANCE + 3 * np.sqrt(before_variance + after_variance)
    priority = (difference + is_significant).reshape(-1, difference.shape[-1])
    for row in np.argsort(-priority.max(axis=1), kind="stable")[:top]:
        cell = np.unravel_index(row * priority.shape[1] + priority[row].argmax(), difference.shape)
        if difference[cell] > _TOLERANCE:
            *parent_states, state = (labels[code] for labels, code in zip(states, cell, strict=True))
            given = dict(zip(family[:-1], parent_states, strict=True))
            yield ParameterChange(
                family[-1], state, given, float(before[cell]), float(after[cell]), bool(is_significant[cell])
            )
