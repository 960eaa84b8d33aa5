"""The formats that declare discrete variables and a table for each."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from bnspark.core.cpds.registry import TABLE_KIND
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.diagram import DecisionProblem
from bnspark.core.network import Network
from bnspark.persistence.formats.base import NetworkFile, NetworkFormat
from bnspark.persistence.formats.cpd_properties import format_cpd_properties
from bnspark.persistence.formats.declarations import Declarations
from bnspark.persistence.formats.diagram_assembly import assemble_diagram
from bnspark.persistence.formats.encoding_property import format_encoding_property
from bnspark.persistence.formats.identifiers import IdentifierRules, sanitize_identifiers
from bnspark.persistence.formats.properties import split_long_values


class TableWriter(NetworkFormat):
    """Writes tables. A subclass implements the syntax; identifiers and properties are shared."""

    identifier_rules: ClassVar[IdentifierRules]

    @abstractmethod
    def format_network(self, network: Network, properties: Sequence[Mapping[str, str]]) -> str:
        """Return the file text of `network`, whose names and states already satisfy `identifier_rules`.

        Each CPD is tabular, or one that `has_syntax_for` accepts. `properties` has the keys and values of
        each variable, which need no escaping.
        """

    def format_diagram(
        self, network: Network, properties: Sequence[Mapping[str, str]], problem: DecisionProblem
    ) -> str:
        """Like `format_network`, for a format that `supports_diagrams`. The utilities have valid names."""
        raise NotImplementedError

    def write(self, content: NetworkFile) -> str:
        network, problem = content.network, content.decision_problem
        utilities = problem.utilities if problem else ()
        node_names = (*network.names, *(utility.name for utility in utilities))
        node_names, states = sanitize_identifiers(node_names, network.states, self.identifier_rules)
        names, utility_names = node_names[: len(states)], node_names[len(states) :]
        properties = list(map(format_encoding_property, content.columns, names, states))
        parents, cpds = list(network.parents), list(network.cpds)
        for child, cpd in enumerate(network.cpds):
            if self.has_syntax_for(cpd):
                continue
            approximation = content.approximations.get(child)
            parents[child], table = approximation or (parents[child], cpd.to_table())
            if not self.identifier_rules.allows_constants:
                table = _expand_constants(table)
            cpds[child] = TabularCPD(table)
            if cpd.kind != TABLE_KIND:
                parent_names = [names[parent] for parent in network.parents[child]]
                properties[child] |= format_cpd_properties(cpd, parent_names, table, bool(approximation))
        declared = replace(network, names=names, states=states, parents=tuple(parents), cpds=tuple(cpds))
        properties = list(map(split_long_values, properties))
        if problem is None:
            return self.format_network(declared, properties)
        renamed = (
            utility._replace(name=name) for utility, name in zip(utilities, utility_names, strict=True)
        )
        return self.format_diagram(declared, properties, replace(problem, utilities=tuple(renamed)))


class TableFormat(TableWriter):
    """A format that also reads only tables, so that their validation is shared too."""

    @abstractmethod
    def parse_text(self, text: str) -> Declarations:
        """Return the variables and tables that `text` declares. Raises NetworkFormatError on bad syntax."""

    def read(self, text: str) -> NetworkFile:
        return assemble_diagram(*self.parse_text(text))


def _expand_constants(cpt: np.ndarray) -> np.ndarray:
    """Return `cpt` with a second state, of probability zero, for each constant variable."""
    if cpt.shape[-1] == 1:
        cpt = np.concatenate([cpt, np.zeros_like(cpt)], axis=-1)
    return np.broadcast_to(cpt, [max(size, 2) for size in cpt.shape])
