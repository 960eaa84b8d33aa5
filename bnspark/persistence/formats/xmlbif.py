"""The XMLBIF 0.3 format, as used by JavaBayes, Weka, pgmpy and aGrUM."""

import re
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np

from bnspark.core.diagram import DecisionProblem, add_information_arcs
from bnspark.core.network import Network
from bnspark.persistence.formats.declarations import Declarations
from bnspark.persistence.formats.identifiers import IdentifierRules
from bnspark.persistence.formats.table_format import TableFormat
from bnspark.persistence.formats.table_text import format_table_rows
from bnspark.persistence.formats.xdsl import XdslFormat

_INVALID_XML_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def _sanitize_text(text: str) -> str:
    """Collapse whitespace, as readers do, and drop the control characters that XML cannot represent."""
    return " ".join(_INVALID_XML_CHARACTER.sub(" ", text).split()) or "_"


def _format_element(tag: str, text: str) -> str:
    return f"    <{tag}>{escape(text, quote=False)}</{tag}>\n"


def _format_variable(node_type: str, name: str, states: Sequence[str], properties: Mapping[str, str]) -> str:
    parts = [f'  <VARIABLE TYPE="{node_type}">\n', _format_element("NAME", name)]
    parts += [_format_element("OUTCOME", state) for state in states]
    parts += [_format_element("PROPERTY", f'{key} = "{value}"') for key, value in properties.items()]
    return "".join([*parts, "  </VARIABLE>\n"])


def _format_definition(name: str, parents: Sequence[str], table: np.ndarray | None) -> str:
    parts = ["  <DEFINITION>\n", _format_element("FOR", name)]
    parts += [_format_element("GIVEN", parent) for parent in parents]
    if table is not None:
        parts += ["    <TABLE>\n", format_table_rows(table, "      ", " ", "\n"), "    </TABLE>\n"]
    return "".join([*parts, "  </DEFINITION>\n"])


class XmlBifFormat(TableFormat):
    name = "XMLBIF"
    suffixes = (".xmlbif", ".bifxml", ".xml")
    supports_diagrams = True
    identifier_rules = IdentifierRules(_sanitize_text, _sanitize_text)

    def matches_content(self, text: str) -> bool:
        return re.match(r"\s*+<", text) is not None and not XdslFormat().matches_content(text)

    def parse_text(self, text: str) -> Declarations:
        from bnspark.persistence.formats.xmlbif_parser import parse_xmlbif

        return parse_xmlbif(text)

    def format_network(self, network: Network, properties: Sequence[Mapping[str, str]]) -> str:
        return self.format_diagram(network, properties, DecisionProblem({}, ()))

    def format_diagram(
        self, network: Network, properties: Sequence[Mapping[str, str]], problem: DecisionProblem
    ) -> str:
        names, decisions = network.names, problem.decisions
        parts = [
            '<?xml version="1.0" encoding="UTF-8"?>\n<BIF VERSION="0.3">\n<NETWORK>\n  <NAME>bnspark</NAME>\n'
        ]
        for variable, name in enumerate(names):
            node_type = "decision" if variable in decisions else "nature"
            parts.append(_format_variable(node_type, name, network.states[variable], properties[variable]))
        # aGrUM needs one outcome for a utility.
        parts += [_format_variable("utility", utility.name, ["0"], {}) for utility in problem.utilities]
        for variable, parents in enumerate(add_information_arcs(network.parents, decisions)):
            table = None if variable in decisions else network.cpds[variable].to_table()
            parts.append(_format_definition(names[variable], [names[parent] for parent in parents], table))
        for name, parents, table in problem.utilities:
            parts.append(
                _format_definition(name, [names[parent] for parent in parents], np.atleast_1d(table))
            )
        return "".join([*parts, "</NETWORK>\n</BIF>\n"])
