"""The parser of Netica's DNET format, for nature, decision and utility nodes."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from bnspark.persistence.formats.base import NetworkFile
from bnspark.persistence.formats.blocks import (
    C_COMMENT,
    STRING,
    Block,
    Statement,
    check_list,
    parse_attributes,
    parse_blocks,
    split_items,
    unquote_string,
)
from bnspark.persistence.formats.declarations import (
    DeclaredTable,
    DeclaredVariable,
    NetworkFormatError,
    NodeType,
)
from bnspark.persistence.formats.diagram_assembly import assemble_diagram

_NODE_HEADER = re.compile(r"(define\s+)?node\s+([^\s(]+)\s*(\(.*\))?", re.DOTALL)
_NODE_TYPES = {"NATURE": NodeType.CHANCE, "DECISION": NodeType.DECISION, "UTILITY": NodeType.UTILITY}
_CONSTANT_KINDS = ("CONSTANT", "ASSUME")  # Titles, notes and the parameters of equations.
_TITLE = re.compile(rf'[(,]\s*+({STRING}|[^,()"]*+)')  # An entry may be empty.
_STATE_INDEX = re.compile(r"#([0-9]{1,9})")


class _Node(NamedTuple):
    name: str
    line: int | None
    attributes: dict[str, Statement]

    def get_word(self, key: str, default: str) -> str:
        return self.attributes[key].text.upper() if key in self.attributes else default

    def get_items(self, key: str) -> list[str]:
        return split_items(self.attributes.get(key))

    def create_error(self, problem: str, key: str = "") -> NetworkFormatError:
        line = self.attributes[key].line if key in self.attributes else self.line
        return NetworkFormatError(f"'{self.name}' {problem}", line)

    @property
    def is_continuous(self) -> bool:
        return self.get_word("discrete", "TRUE") == "FALSE"


def read_netica(text: str) -> NetworkFile:
    """Return the content of `text`. Raises NetworkFormatError if it is not a supported network."""
    networks = [block for block in parse_blocks(text, C_COMMENT).blocks if block.header.split()[0] == "bnet"]
    if len(networks) != 1:
        raise NetworkFormatError(f"it has {len(networks)} blocks 'bnet NAME {{ ... }}', expected one.")
    all_nodes = list(_parse_nodes(networks[0]))
    constants = {node.name for node in all_nodes if node.get_word("kind", "") in _CONSTANT_KINDS}
    nodes = [node for node in all_nodes if node.name not in constants]
    for node in nodes:
        if parent := min(constants.intersection(node.get_items("parents")), default=None):
            raise node.create_error(f"has the constant '{parent}' as a parent, which is not supported.")
    variables = list(map(_declare_variable, nodes))
    tables = list(map(_declare_table, nodes, variables))
    warnings = []
    if names := [table.variable for table in tables if table.default]:
        warnings.append(f"These nodes have no table, and are uniform as in Netica: {', '.join(names)}.")
    if names := [node.name for node in nodes if node.attributes.keys() & {"evidence", "value", "likelihood"}]:
        warnings.append(f"The findings that the file stores are not entered as evidence: {', '.join(names)}.")
    return replace(assemble_diagram(variables, tables), warnings=tuple(warnings))


def _parse_nodes(network: Block) -> Iterator[_Node]:
    """Yield the nodes, with the attributes that they inherit from `define node` blocks."""
    classes: dict[str, dict[str, Statement]] = {}
    for block in network.blocks:
        if header := _NODE_HEADER.fullmatch(block.header):
            node = _Node(header[2], block.line, {})
            for name in split_items(Statement(header[3] or "", None)):
                if name not in classes:
                    raise node.create_error(f"inherits from '{name}', which is not defined.")
                node.attributes.update(classes[name])
            node.attributes.update(parse_attributes(block.statements))
            if header[1]:
                classes[node.name] = node.attributes
            else:
                yield node


def _declare_variable(node: _Node) -> DeclaredVariable:
    if (kind := node.get_word("kind", "NATURE")) not in _NODE_TYPES:
        raise node.create_error(f"is of the kind {kind[:40]}, which is not supported.", "kind")
    if set(node.get_items("delays")) - {"0"}:
        raise node.create_error("has `delays`, so the network is dynamic. Expand it in Netica.", "delays")
    states = () if kind == "UTILITY" else _parse_states(node)
    return DeclaredVariable(node.name, states, (), node.line, _NODE_TYPES[kind])


def _parse_states(node: _Node) -> tuple[str, ...]:
    """A state is named by `states`, else by `statetitles`, else by `levels`, else by its index."""
    if "states" in node.attributes:
        return tuple(split_items(check_list(node.attributes["states"])))
    defaults = node.get_items("levels")
    if node.is_continuous:
        if not defaults:
            raise node.create_error("is continuous and has no `levels`. Discretize it in Netica.")
        defaults = [_format_interval(*bounds) for bounds in pairwise(defaults)]
    titles = _TITLE.findall(node.attributes["statetitles"].text) if "statetitles" in node.attributes else []
    if not defaults:
        count = node.get_word("numstates", "")
        defaults = list(map(str, range(int(count) if re.fullmatch(r"[0-9]{1,5}", count) else len(titles))))
    titles += [""] * len(defaults)
    return tuple(unquote_string(title.strip()) or name for title, name in zip(titles, defaults, strict=False))


def _format_interval(lower: str, upper: str) -> str:
    if lower == "-INFINITY":
        return f"< {upper}"
    if upper == "INFINITY":
        return f">= {lower}"
    return lower if lower == upper else f"{lower} to {upper}"


def _declare_table(node: _Node, variable: DeclaredVariable) -> DeclaredTable:
    table = DeclaredTable(node.name, tuple(node.get_items("parents")), line=node.line)
    if variable.node_type is NodeType.DECISION:
        return table  # Its `functable` is a policy.
    key = "probs" if "probs" in node.attributes else "functable"
    if key not in node.attributes:
        if "equation" in node.attributes:
            raise node.create_error("has an `equation` and no table. Apply Equation to Table in Netica.")
        if variable.node_type is NodeType.UTILITY:
            raise node.create_error("has no utilities in `functable`.")
        return replace(table, default=[repr(1 / len(variable.states)) for _ in variable.states])
    items, table = node.get_items(key), replace(table, line=node.attributes[key].line)
    if undefined := {"@undef", "*", "?"}.intersection(items):
        raise node.create_error(f"has the undefined entry {min(undefined)} in `{key}`.", key)
    if variable.node_type is NodeType.UTILITY:
        return replace(table, entries=items)
    rows = {item: _expand_item(node, key, item, variable.states) for item in dict.fromkeys(items)}
    return replace(table, entries=[entry for item in items for entry in rows[item]])


def _expand_item(node: _Node, key: str, item: str, states: tuple[str, ...]) -> list[str]:
    """Return the probability that `item` is, or the row of the one state that it names."""
    if literal := _STATE_INDEX.fullmatch(item):
        index: int | None = int(literal[1])
    elif key == "probs":
        return ["0" if item == "@imposs" else item]
    elif "states" in node.attributes and item in states:
        index = states.index(item)
    else:
        index = _find_level(node, item)
    if index is None or index >= len(states):
        raise node.create_error(f"has {item[:40]} in `{key}`, which denotes none of its states.", key)
    return ["1" if state == index else "0" for state in range(len(states))]


def _find_level(node: _Node, item: str) -> int | None:
    """Return the state whose level or interval has the number `item`. An interval includes its start."""
    try:
        value, levels = float(item), list(map(float, node.get_items("levels")))
    except ValueError:
        return None
    if not levels:
        return int(value) if value.is_integer() and value >= 0 else None
    if not node.is_continuous:
        return levels.index(value) if value in levels else None
    intervals = [sorted(bounds) for bounds in pairwise(levels)]
    matches = [index for index, (lower, upper) in enumerate(intervals) if lower == value == upper]
    matches += [index for index, (lower, upper) in enumerate(intervals) if lower <= value < upper]
    matches += [index for index, (_, upper) in enumerate(intervals) if value == upper]
    return matches[0] if matches else None
