"""The model of which cells are missing, and a network augmented with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.structured import StructuredCPD
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.graph.records import Parents
from bnspark.core.network import Network


@dataclass(frozen=True, eq=False)
class AugmentedNetwork:
    """The network's variables, followed by binary missingness indicators (0 observed, 1 missing).

    An indicator is never a parent of a network variable, so dropping the indicators leaves the network's
    own distribution.
    """

    parents: Parents
    distributions: tuple[np.ndarray | ConditionalDistribution, ...]  # An array is a table.
    indicated: tuple[int, ...] = ()  # The variable of each indicator.

    @cached_property
    def cpds(self) -> tuple[ConditionalDistribution, ...]:
        return tuple(TabularCPD(cpd) if isinstance(cpd, np.ndarray) else cpd for cpd in self.distributions)

    @cached_property
    def tables(self) -> tuple[np.ndarray, ...]:
        """The table of each CPD. Raises TypeError if one is structured, since its table may be too large."""
        if any(isinstance(cpd, StructuredCPD) for cpd in self.cpds):
            raise TypeError("A network with a structured CPD has no `tables`. Use `cpds`.")
        return tuple(cpd.to_table() for cpd in self.cpds)

    @property
    def cardinalities(self) -> tuple[int, ...]:
        return tuple(cpd.shape[-1] for cpd in self.distributions)

    @property
    def variable_count(self) -> int:
        """The number of variables that are not indicators."""
        return len(self.parents) - len(self.indicated)

    @property
    def graph(self) -> Parents:
        """The parents of the variables that are not indicators."""
        return self.parents[: self.variable_count]

    @property
    def parameter_count(self) -> int:
        return sum(cpd.parameter_count for cpd in self.cpds)

    def with_tables(self, tables: Sequence[np.ndarray]) -> "AugmentedNetwork":
        return replace(self, distributions=tuple(tables))

    def drop_indicators(self) -> "AugmentedNetwork":
        return AugmentedNetwork(self.graph, self.distributions[: self.variable_count])


@dataclass(frozen=True, eq=False)
class MissingnessMechanism:
    """How often one variable was missing in training, and what that depends on."""

    variable: int
    observed_counts: tuple[int, ...]  # The rows in which each state was observed.
    missing_count: int
    parents: tuple[int, ...]  # The variables whose values its missingness depends on.
    indicator_parents: tuple[int, ...]  # The variables whose missingness its missingness depends on.
    probabilities: np.ndarray  # Of being missing, with an axis for each of `parents`, then of the others.


def augment_network(network: Network, mechanisms: Sequence[MissingnessMechanism]) -> AugmentedNetwork:
    """Return `network` with an indicator for each mechanism that has a parent or is one."""
    linked = {variable for mechanism in mechanisms for variable in mechanism.indicator_parents}
    modeled = [
        mechanism
        for mechanism in mechanisms
        if mechanism.parents or mechanism.indicator_parents or mechanism.variable in linked
    ]
    indices = {mechanism.variable: index for index, mechanism in enumerate(modeled, len(network.names))}
    parents = [
        (*mechanism.parents, *(indices[variable] for variable in mechanism.indicator_parents))
        for mechanism in modeled
    ]
    tables = [
        np.stack([1 - mechanism.probabilities, mechanism.probabilities], axis=-1) for mechanism in modeled
    ]
    return AugmentedNetwork((*network.parents, *parents), (*network.cpds, *tables), tuple(indices))


def extract_mechanism(network: AugmentedNetwork, variable: int, counts: np.ndarray) -> MissingnessMechanism:
    """Return the mechanism of `variable`, given the `counts` of its states and then of missing cells."""
    *observed_counts, missing_count = counts.tolist()
    family: tuple[int, ...] = ()
    probabilities = np.array(missing_count / counts.sum())
    if variable in network.indicated:
        indicator = network.variable_count + network.indicated.index(variable)
        family, probabilities = network.parents[indicator], network.cpds[indicator].to_table()[..., 1]
    return MissingnessMechanism(
        variable,
        tuple(observed_counts),
        missing_count,
        tuple(node for node in family if node < network.variable_count),
        tuple(
            network.indicated[node - network.variable_count]
            for node in family
            if node >= network.variable_count
        ),
        probabilities,
    )


def to_network(augmented: AugmentedNetwork, network: Network) -> Network:
    """Return `network` with the indicators of `augmented`, which was built from it, as further variables."""
    names = tuple(f"{network.names[variable]} is missing" for variable in augmented.indicated)
    cpds = (*network.cpds, *augmented.cpds[augmented.variable_count :])
    states = (*network.states, *[("false", "true")] * len(names))
    return Network((*network.names, *names), states, augmented.parents, cpds)
