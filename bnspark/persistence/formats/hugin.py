"""Hugin's NET language, as also used by SamIam, bnlearn, aGrUM and pgmpy."""

import re
from collections.abc import Mapping, Sequence
from itertools import batched

import numpy as np

from bnspark.core.diagram import DecisionProblem, add_information_arcs
from bnspark.core.graph.records import Parents
from bnspark.core.network import Network
from bnspark.persistence.formats.base import NetworkFile
from bnspark.persistence.formats.identifiers import IdentifierRules, to_word_characters
from bnspark.persistence.formats.layout import compute_grid_positions
from bnspark.persistence.formats.table_format import TableWriter
from bnspark.persistence.formats.table_text import format_table_rows

_NET_START = re.compile(
    r"(?:\s++|%[^\n]*+)*+(?:net|class\s++\w++|(?:discrete\s++|continuous\s++)?node\s++\w++)"
    r"(?:\s++|%[^\n]*+)*+\{"
)
_KEYWORDS = {
    "net", "class", "node", "discrete", "continuous", "decision", "utility", "function", "temporal",
    "instance", "potential", "data", "states", "label", "name", "experience", "fading", "normal",
}  # fmt: skip
# pgmpy ends a state at a space, a comma or a parenthesis, and finds comments and tables inside strings.
_STATE = re.compile(r"(?!.*data=)[\w<>=+.:\[\]-]+", re.ASCII)
_COLUMN_SPACING, _ROW_SPACING = 160, 100


def _sanitize_name(text: str) -> str:
    text = text if re.fullmatch(r"\w+", text, re.ASCII) else to_word_characters(text)
    text = text if text[:1].isalpha() else f"x{text}"
    return f"{text}_" if text in _KEYWORDS else text


def _sanitize_state(text: str) -> str:
    return text if _STATE.fullmatch(text) else to_word_characters(text) or "_"


class HuginFormat(TableWriter):
    name = "Hugin NET"
    suffixes = (".net", ".hugin")
    supports_diagrams = True
    identifier_rules = IdentifierRules(_sanitize_name, _sanitize_state, allows_constants=False)

    def matches_content(self, text: str) -> bool:
        return _NET_START.match(text) is not None

    def read(self, text: str) -> NetworkFile:
        from bnspark.persistence.formats.hugin_parser import read_hugin

        return read_hugin(text)

    def format_network(self, network: Network, properties: Sequence[Mapping[str, str]]) -> str:
        return self.format_diagram(network, properties, DecisionProblem({}, ()))

    def format_diagram(
        self, network: Network, properties: Sequence[Mapping[str, str]], problem: DecisionProblem
    ) -> str:
        graph = add_information_arcs(network.parents, problem.decisions)
        graph += tuple(utility.parents for utility in problem.utilities)
        names = [*network.names, *(utility.name for utility in problem.utilities)]
        positions = _format_positions(graph)
        parts, tables = ["net\n{\n  node_size = (100 40);\n}\n"], []
        for variable, states in enumerate(network.states):
            is_decision = variable in problem.decisions
            attributes = {"states": f"({' '.join(f'"{state}"' for state in states)})"}
            attributes |= {"position": positions[variable]}
            attributes |= {key: f'"{value}"' for key, value in properties[variable].items()}
            parts.append(
                _format_block(f"{'decision' if is_decision else 'node'} {names[variable]}", attributes)
            )
            tables.append(None if is_decision else network.cpds[variable].to_table())
        for index, utility in enumerate(problem.utilities, len(network.names)):
            parts.append(_format_block(f"utility {utility.name}", {"position": positions[index]}))
            tables.append(np.atleast_1d(utility.table))
        for name, parents, table in zip(names, graph, tables, strict=True):
            # pgmpy reads "node " as the start of a declaration, even at the end of a parent's name.
            condition = " ".join(names[parent] for parent in parents).replace("node ", "node\n  ")
            header = f"potential ({name} | {condition})" if parents else f"potential ({name})"
            parts.append(_format_block(header, {} if table is None else {"data": _format_data(table)}))
        return "".join(parts)


def _format_positions(graph: Parents) -> dict[int, str]:
    """Hugin's y axis points up."""
    positions = compute_grid_positions(graph)
    last_row, _ = max(positions.values())
    return {
        node: f"({column * _COLUMN_SPACING} {(last_row - row) * _ROW_SPACING})"
        for node, (row, column) in positions.items()
    }


def _format_block(header: str, attributes: Mapping[str, str]) -> str:
    return f"\n{header}\n{{\n{''.join(f'  {key} = {value};\n' for key, value in attributes.items())}}}\n"


def _format_data(table: np.ndarray) -> str:
    """Return `table` with one level of parentheses for each axis."""
    groups = format_table_rows(table, "(", " ", ")\n").splitlines()
    for size in reversed(table.shape[:-1]):
        groups = ["(" + "\n    ".join(group) + ")" for group in batched(groups, size, strict=True)]
    return groups[0]
