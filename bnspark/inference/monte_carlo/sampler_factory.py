"""Create the sampler of a query: select its variables, and give each the node that suits its evidence."""

from collections.abc import Collection, Sequence

import numpy as np

from bnspark.core.bin_values import get_bin_values
from bnspark.core.cpds.base import compute_log
from bnspark.core.graph.dag import sort_topologically
from bnspark.core.network import Network
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.evidence import UNBOUNDED, Evidence, Interval
from bnspark.inference.monte_carlo.continuous_nodes import ContinuousNode, FreeNode, TruncatedNode
from bnspark.inference.monte_carlo.importance import ImportanceSampler
from bnspark.inference.monte_carlo.nodes import DiscreteNode, Node
from bnspark.inference.packed_cpds import pack_cpds
from bnspark.inference.relevance import find_unassigned_ancestors
from bnspark.inference.value_relevance import ValueGraph


class SamplerFactory:
    """Holds what the queries on one network share. Without `columns`, every variable is discrete."""

    def __init__(self, network: Network, columns: Sequence[ColumnEncoding]) -> None:
        self.network, self.columns = network, columns
        self.packed = pack_cpds(network.parents, network.cpds)
        self.order = sort_topologically(network.parents)
        self.graph = ValueGraph(network, columns)

    def create_sampler(self, targets: Collection[int] | None, evidence: Evidence) -> ImportanceSampler:
        """Return a sampler for the posterior of `targets`, or without them for P(`evidence`)."""
        assigned = self.graph.find_assigned(evidence)
        if targets is None:
            relevant = find_unassigned_ancestors(
                [*evidence.hard, *evidence.soft], self.network.parents, assigned
            )
        else:
            relevant = self.graph.find_relevant(targets, evidence)
        valued = self.graph.find_value_parents(relevant)
        nodes = {
            variable: self._create_node(variable, evidence, variable not in assigned, variable in valued)
            for variable in self.order
            if variable in relevant
        }
        return ImportanceSampler(nodes, self.graph.children, evidence)

    def _create_node(self, variable: int, evidence: Evidence, is_latent: bool, needs_value: bool) -> Node:
        cardinality = len(self.network.states[variable])
        likelihood = evidence.get_likelihood(variable, cardinality)
        interval = evidence.ranges.get(variable, UNBOUNDED)
        if (cpd := self.graph.continuous_cpds.get(variable)) is None:
            bin_values = get_bin_values(self.columns[variable]) if needs_value and is_latent else None
            return DiscreteNode(variable, is_latent, self.packed, likelihood, bin_values, interval)
        boundaries = get_bin_values(self.columns[variable]).boundaries
        arguments = variable, cpd, self.network.parents[variable], boundaries
        if not is_latent:
            return ContinuousNode(*arguments)
        if variable in evidence.ranges:
            return TruncatedNode(*arguments, interval, np.zeros(cardinality))
        if variable in evidence.hard or variable in evidence.soft:
            return TruncatedNode(
                *arguments, Interval.from_bins(boundaries, likelihood), compute_log(likelihood)
            )
        return FreeNode(*arguments)
