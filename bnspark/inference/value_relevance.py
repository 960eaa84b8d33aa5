"""Relevance in networks with continuous CPDs, where knowing a variable's bin does not block a path."""

from collections.abc import Collection, Iterable, Sequence

from bnspark.core.cpds.continuous import ContinuousDistribution
from bnspark.core.graph.dag import get_children
from bnspark.core.network import Network
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.evidence import Evidence
from bnspark.inference.relevance import (
    find_requisite_variables,
    find_unassigned_ancestors,
    list_possibly_zero,
)


class ValueGraph:
    """A network's graph, and the CPDs that describe values. Without `columns`, all are seen as bins."""

    def __init__(self, network: Network, columns: Sequence[ColumnEncoding]) -> None:
        self.network = network
        self.children = get_children(network.parents)
        self.continuous_cpds = {
            variable: cpd
            for variable, cpd in enumerate(network.cpds[: len(columns)])
            if isinstance(cpd, ContinuousDistribution)
        }
        self._valued = self.find_value_parents(self.continuous_cpds).union(self.continuous_cpds)

    def find_value_parents(self, variables: Iterable[int]) -> set[int]:
        """Return the variables whose values the CPDs of `variables` read."""
        return {
            self.network.parents[variable][axis]
            for variable in variables
            if variable in self.continuous_cpds
            for axis in self.continuous_cpds[variable].value_axes
        }

    def find_assigned(self, evidence: Evidence) -> set[int]:
        """Return the variables about which `evidence` leaves nothing unknown."""
        hard = (
            variable
            for variable in evidence.hard
            if variable in evidence.values or variable not in self._valued
        )
        return {*hard, *evidence.interventions}

    def find_relevant(self, targets: Collection[int], evidence: Evidence) -> set[int]:
        """Return the variables whose CPDs affect the posterior of `targets`, or could rule out `evidence`."""
        parents, assigned = self.network.parents, self.find_assigned(evidence)
        free_targets = [target for target in targets if target not in assigned]
        possibly_zero = set(list_possibly_zero(self.network.cpds, evidence)).difference(self.continuous_cpds)
        requisite = find_requisite_variables(free_targets, evidence, parents, self.children, assigned)
        return requisite | find_unassigned_ancestors(possibly_zero, parents, assigned)
