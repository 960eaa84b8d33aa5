"""The weighted rows of each family from which the derivatives of an answer follow. See base.py."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.gaussian import GaussianCPD
from bnspark.core.cpds.noisy_max import NoisyMaxCPD
from bnspark.core.cpds.structured import AdditiveCPD, TreeCPD
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.network import Network
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.elimination_order import MemoryLimitError
from bnspark.inference.evidence import Evidence
from bnspark.inference.value_relevance import ValueGraph
from bnspark.inference.variable_elimination import VariableElimination
from bnspark.prediction.parameters.additive import AdditiveParameters
from bnspark.prediction.parameters.base import MIN_PROBABILITY, FamilyRows, Parameters
from bnspark.prediction.parameters.distributions import NoisyMaxParameters, TableParameters, TreeParameters
from bnspark.prediction.parameters.gaussian import GaussianParameters
from bnspark.prediction.parameters.sampling import RowSampler, select_family

if TYPE_CHECKING:
    from bnspark.inference.monte_carlo.nodes import Rows

_MAX_FAMILY_CELLS = 1 << 20
_PARAMETER_TYPES: dict[type, Callable[[Any], Parameters]] = {
    TreeCPD: TreeParameters,
    NoisyMaxCPD: NoisyMaxParameters,
    AdditiveCPD: AdditiveParameters,
    GaussianCPD: GaussianParameters,
}


class Statistic(NamedTuple):
    """A function of some variables. An answer is the sum of the posterior expectations of such functions."""

    group: Sequence[int]
    table: np.ndarray  # One axis for each of `group`, then one for the outputs.
    is_mean: bool = False  # Whether the last output is the value of the only variable, tabulated by bin.


class WeightedFamily(NamedTuple):
    variable: int
    parameters: Parameters
    rows: FamilyRows
    weights: np.ndarray  # [row, output]


def create_parameters(cpd: ConditionalDistribution) -> Parameters:
    """Return the parameters of `cpd`. One of an unknown kind is treated as its table."""
    return _PARAMETER_TYPES.get(type(cpd), TableParameters)(cpd)


def tabulate_mean(column: ColumnEncoding, probabilities: np.ndarray) -> np.ndarray:
    """Return a function of the state whose expectation changes as the mean of the non-missing values does."""
    from bnspark.core.bin_values import get_bin_values

    means = get_bin_values(column).means
    total = probabilities[: len(means)].sum() or 1.0
    deviations = (means - probabilities[: len(means)] @ means / total) / total
    return np.pad(deviations, (0, len(probabilities) - len(means)))


class Linearization:
    """Enumerates each family exactly where that is feasible, and otherwise draws `sample_count` rows.

    The variables of `network` beyond `columns` are missingness indicators, whose parameters count as known.
    """

    def __init__(
        self,
        network: Network,
        columns: Sequence[ColumnEncoding],
        statistics: Sequence[Statistic],
        evidence: Evidence,
        megabytes: float,
        sample_count: int,
    ) -> None:
        self.network, self.statistics, self.evidence = network, statistics, evidence
        self.megabytes, self.graph = megabytes, ValueGraph(network, columns)
        self.targets = {variable for statistic in statistics for variable in statistic.group}
        relevant = self.graph.find_relevant(self.targets, evidence)
        self.variables = sorted(variable for variable in relevant if variable < len(columns))
        self.sampler = RowSampler(network, columns, sample_count)

    def iterate_families(self) -> Iterator[WeightedFamily]:
        """Yield the families on whose parameters the answer depends."""
        is_exact = self.graph.continuous_cpds.keys().isdisjoint(self.variables)
        for variable in self.variables:
            parameters, family = create_parameters(self.network.cpds[variable]), self.get_family(variable)
            if is_exact:
                try:
                    yield WeightedFamily(variable, parameters, *self._enumerate_family(family))
                    continue
                except MemoryLimitError:
                    is_exact = False  # A failed plan takes long, and the sample serves all families.
            rows, weights = self._weighted_sample
            yield WeightedFamily(variable, parameters, select_family(rows, family), weights)

    def get_family(self, variable: int) -> tuple[int, ...]:
        return (*self.network.parents[variable], variable)

    @cached_property
    def _engine(self) -> VariableElimination:
        cpds = list(self.network.cpds)
        for variable in self.variables:
            cpds[variable] = _replace_zeros(cpds[variable])
        return VariableElimination(replace(self.network, cpds=tuple(cpds)), self.megabytes)

    def _enumerate_family(self, family: Sequence[int]) -> tuple[FamilyRows, np.ndarray]:
        cardinalities = self.network.cardinalities
        assigned = {**self._engine.constants, **self.evidence.hard, **self.evidence.interventions}
        free = [member for member in family if member not in assigned]
        shape, weights = [cardinalities[member] for member in free], np.zeros(())
        for group, table, _ in self.statistics:
            scope = list(dict.fromkeys([*free, *group]))
            cell_count = max(prod(cardinalities[member] for member in scope), prod(shape) * table.shape[-1])
            if cell_count > _MAX_FAMILY_CELLS:
                raise MemoryLimitError
            joint = self._engine.compute_posterior(scope, self.evidence)
            axes, table_axes = range(len(scope)), [*map(scope.index, group), len(scope)]
            centered = table - np.einsum(joint, axes, table, table_axes, [len(scope)])
            weights = weights + np.einsum(joint, axes, centered, table_axes, [*axes[: len(free)], len(scope)])
        grids = dict(zip(free, np.indices(shape).reshape(len(free), prod(shape)), strict=True))
        states = [
            grids[member] if member in grids else np.full(prod(shape), assigned[member]) for member in family
        ]
        return FamilyRows(np.array(states), [None] * len(family)), weights.reshape(prod(shape), -1)

    @cached_property
    def _weighted_sample(self) -> "tuple[Rows, np.ndarray]":
        rows, probabilities = self.sampler.draw_posterior(self.targets, self.evidence)
        outputs = np.zeros((len(probabilities), self.statistics[0].table.shape[-1]))
        for group, table, is_mean in self.statistics:
            outputs += table[tuple(rows.states[list(group)])]
            if is_mean and group[0] in self.graph.continuous_cpds:
                outputs[:, -1] = rows.values[group[0]]
        return rows, probabilities[:, None] * (outputs - probabilities @ outputs)


def _replace_zeros(cpd: ConditionalDistribution) -> ConditionalDistribution:
    """Return `cpd` with MIN_PROBABILITY for zero, so that the derivative at zero can be computed."""
    if isinstance(cpd, TreeCPD):
        terms = (term._replace(values=np.maximum(term.values, MIN_PROBABILITY)) for term in cpd.terms)
        return replace(cpd, terms=tuple(terms))
    is_expandable = isinstance(cpd, TabularCPD) or prod(cpd.shape) <= _MAX_FAMILY_CELLS
    if is_expandable and not all(map(cpd.is_always_possible, range(cpd.shape[-1]))):
        return TabularCPD(np.maximum(cpd.to_table(), MIN_PROBABILITY))
    return cpd
