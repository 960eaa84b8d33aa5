"""GeNIe's XDSL format, which has syntax for noisy-MAX nodes and for influence diagrams.

GeNIe requires parents to precede their children, and the states of a noisy-MAX node to run from the most
severe to off. Where the writer reorders nodes or states, the property `bnspark_order` has the original order.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.noisy_max import NoisyMaxCPD
from bnspark.core.diagram import DecisionProblem, Utility, add_information_arcs
from bnspark.core.graph.dag import sort_topologically
from bnspark.core.graph.records import Parents
from bnspark.core.network import Network
from bnspark.persistence.formats.declarations import Declarations
from bnspark.persistence.formats.identifiers import IdentifierRules, sanitize_identifiers, to_word_characters
from bnspark.persistence.formats.layout import compute_grid_positions
from bnspark.persistence.formats.table_format import TableFormat
from bnspark.persistence.formats.table_text import format_table_rows

ORDER_KEY = "bnspark_order"

_XDSL_START = re.compile(r"(?:\s++|<\?.*?\?>|<!--.*?-->)*+<smile\b", re.DOTALL)
_NODE_WIDTH, _NODE_HEIGHT, _NODE_SPACING = 120, 40, 40


def _sanitize_identifier(prefix: str, text: str) -> str:
    """Return an identifier, which must start with a letter."""
    text = text if re.fullmatch(r"\w+", text, re.ASCII) else to_word_characters(text)
    return text if text[:1].isalpha() else prefix + text


class XdslFormat(TableFormat):
    name = "XDSL"
    suffixes = (".xdsl",)
    supports_diagrams = True
    identifier_rules = IdentifierRules(
        partial(_sanitize_identifier, "x"),
        partial(_sanitize_identifier, "s"),
        names_ignore_case=True,
        allows_constants=False,
    )

    def matches_content(self, text: str) -> bool:
        return _XDSL_START.match(text) is not None

    def has_syntax_for(self, cpd: ConditionalDistribution) -> bool:
        """Each parent of a noisy-MAX node must have a state without an effect."""
        return (
            isinstance(cpd, NoisyMaxCPD)
            and min(cpd.shape) > 1
            and all((term.values == 0).all(axis=1).any() for term in cpd.terms[1:])
        )

    def parse_text(self, text: str) -> Declarations:
        from bnspark.persistence.formats.xdsl_parser import parse_xdsl

        return parse_xdsl(text)

    def format_network(self, network: Network, properties: Sequence[Mapping[str, str]]) -> str:
        return self.format_diagram(network, properties, DecisionProblem({}, ()))

    def format_diagram(
        self, network: Network, properties: Sequence[Mapping[str, str]], problem: DecisionProblem
    ) -> str:
        graph = add_information_arcs(network.parents, problem.decisions)
        order = sort_topologically(graph)
        names = [*network.names, *(utility.name for utility in problem.utilities)]
        state_orders = [
            list(cpd.severity_order[::-1] if isinstance(cpd, NoisyMaxCPD) else range(cpd.shape[-1]))
            for cpd in network.cpds
        ]
        parts = [
            '<?xml version="1.0" encoding="UTF-8"?>\n<smile version="1.0" id="bnspark" numsamples="10000">\n'
        ]
        if order != sorted(order):
            original_order = _format_properties({ORDER_KEY: " ".join(names)})
            parts.append(f"  <properties>\n{original_order}  </properties>\n")
        parts.append("  <nodes>\n")
        parts += [
            _format_node(network, child, problem.decisions.get(child), state_orders, properties[child])
            for child in order
        ]
        parts += [_format_utility(utility, names, state_orders) for utility in problem.utilities]
        graph += tuple(utility.parents for utility in problem.utilities)
        if len(problem.utilities) > 1:
            graph += (tuple(range(len(network.names), len(names))),)
            names.append(sanitize_identifiers([*names, "total utility"], (), self.identifier_rules)[0][-1])
            parts.append(_format_sum(names[-1], [utility.name for utility in problem.utilities]))
        return "".join([*parts, "  </nodes>\n", _format_layout(names, graph), "</smile>\n"])


def _format_utility(utility: Utility, names: Sequence[str], state_orders: Sequence[list[int]]) -> str:
    parts = [f'    <utility id="{utility.name}">\n']
    if utility.parents:
        parts.append(_format_list("parents", (names[parent] for parent in utility.parents)))
    table = utility.table[np.ix_(*(state_orders[parent] for parent in utility.parents))]
    return "".join([*parts, _format_list("utilities", map(repr, table.ravel().tolist())), "    </utility>\n"])


def _format_sum(name: str, utility_names: Sequence[str]) -> str:
    body = _format_list("parents", utility_names) + _format_list("weights", ["1"] * len(utility_names))
    return f'    <mau id="{name}">\n{body}    </mau>\n'


def _format_node(
    network: Network,
    child: int,
    observed: tuple[int, ...] | None,
    state_orders: Sequence[list[int]],
    properties: Mapping[str, str],
) -> str:
    """`observed` has the parents of a decision, and is None for a chance node."""
    cpd, parents, states = network.cpds[child], observed or network.parents[child], network.states[child]
    family_orders = [state_orders[member] for member in (*parents, child)]
    tag = "noisymax" if isinstance(cpd, NoisyMaxCPD) else "cpt" if observed is None else "decision"
    parts = [f'    <{tag} id="{network.names[child]}">\n']
    parts += [f'      <state id="{states[state]}" />\n' for state in state_orders[child]]
    if parents:
        parts.append(_format_list("parents", (network.names[parent] for parent in parents)))
    if isinstance(cpd, NoisyMaxCPD):
        parts.append(_format_noisy_max(cpd, family_orders))
    elif observed is None:
        numbers = format_table_rows(cpd.to_table()[np.ix_(*family_orders)], "", " ", " ")
        parts.append(_format_list("probabilities", [numbers.rstrip()]))
    if state_orders[child] != sorted(state_orders[child]):
        properties = {**properties, ORDER_KEY: " ".join(states)}
    return "".join([*parts, _format_properties(properties), f"    </{tag}>\n"])


def _format_noisy_max(cpd: NoisyMaxCPD, family_orders: Sequence[list[int]]) -> str:
    """`strengths` lists each parent's states from the strongest to off, and orders `parameters`."""
    *parent_orders, child_order = family_orders
    strengths, rows = [], []
    for term, effect, order in zip(cpd.terms[1:], cpd.effects, parent_orders, strict=True):
        ranking = np.argsort(term.values[order].sum(axis=1), kind="stable")
        strengths += ranking.tolist()
        rows.append(effect[order][ranking])
    # Further digits are rounding errors of the logarithms that the CPD stores.
    parameters = np.vstack([*rows, cpd.leak])[:, child_order].round(15)
    return (_format_list("strengths", map(str, strengths)) if strengths else "") + _format_list(
        "parameters", map(repr, parameters.ravel().tolist())
    )


def _format_layout(names: Sequence[str], graph: Parents) -> str:
    """Return GeNIe's extension, with each node one row below its lowest parent."""
    parts = ['  <extensions>\n    <genie version="1.0" app="bnspark" name="bnspark">\n']
    for child, (depth, index) in compute_grid_positions(graph).items():
        left, top = (
            _NODE_SPACING + index * (_NODE_WIDTH + _NODE_SPACING),
            _NODE_SPACING + depth * (_NODE_HEIGHT + _NODE_SPACING),
        )
        parts.append(
            f'      <node id="{names[child]}">\n        <name>{names[child]}</name>\n'
            '        <interior color="e5f6f7" />\n        <outline color="000080" />\n'
            '        <font color="000000" name="Arial" size="8" />\n'
            f"        <position>{left} {top} {left + _NODE_WIDTH} {top + _NODE_HEIGHT}</position>\n"
            "      </node>\n"
        )
    return "".join([*parts, "    </genie>\n  </extensions>\n"])


def _format_list(tag: str, items: Iterable[str]) -> str:
    return f"      <{tag}>{' '.join(items)}</{tag}>\n"


def _format_properties(properties: Mapping[str, str]) -> str:
    return "".join(f'      <property id="{key}">{value}</property>\n' for key, value in properties.items())
