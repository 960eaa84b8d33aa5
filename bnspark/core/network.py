"""A Bayesian network over discrete variables."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.tabular import TabularCPD, to_tabular_cpds
from bnspark.core.graph.records import Parents


@dataclass(frozen=True, eq=False)
class Network:
    """A DAG with a CPD for each variable. Every field is indexed by variable."""

    names: tuple[str, ...]
    states: tuple[tuple[str, ...], ...]
    parents: Parents
    cpds: tuple[ConditionalDistribution, ...]

    @classmethod
    def from_tables(
        cls,
        names: tuple[str, ...],
        states: tuple[tuple[str, ...], ...],
        parents: Parents,
        tables: Iterable[np.ndarray],
    ) -> "Network":
        """Create a network whose CPDs are all tabular."""
        return cls(names, states, parents, to_tabular_cpds(tables))

    def to_tables(self) -> tuple[np.ndarray, ...]:
        """Return every CPD expanded to a dense table."""
        return tuple(cpd.to_table() for cpd in self.cpds)

    @property
    def cardinalities(self) -> tuple[int, ...]:
        return tuple(map(len, self.states))


def remove_cpds(network: Network, variables: Iterable[int]) -> Network:
    """Return `network`, in which each of `variables` has no parents and a uniform CPD."""
    parents, cpds = list(network.parents), list(network.cpds)
    for variable in variables:
        cardinality = len(network.states[variable])
        parents[variable], cpds[variable] = (), TabularCPD(np.full(cardinality, 1 / cardinality))
    return replace(network, parents=tuple(parents), cpds=tuple(cpds))


def list_named_arcs(network: Network) -> list[tuple[str, str]]:
    """Return each arc as the names of its source and its target."""
    families = zip(network.names, network.parents, strict=True)
    return [(network.names[parent], name) for name, parents in families for parent in parents]
