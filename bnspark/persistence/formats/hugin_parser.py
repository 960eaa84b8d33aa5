"""The parser of Hugin's NET language, for chance, decision and utility nodes."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import batched, pairwise
from math import prod

from bnspark.persistence.formats.base import NetworkFile
from bnspark.persistence.formats.blocks import (
    Block,
    Statement,
    check_list,
    parse_attributes,
    parse_blocks,
    parse_family,
    shorten_text,
    split_items,
)
from bnspark.persistence.formats.cells import check_sizes
from bnspark.persistence.formats.declarations import (
    DeclaredTable,
    DeclaredVariable,
    NetworkFormatError,
    NodeType,
)
from bnspark.persistence.formats.diagram_assembly import assemble_diagram
from bnspark.persistence.formats.hugin_gaussian import PLACEHOLDER_STATES, attach_gaussian_cpds

_NODE_HEADER = re.compile(r"(?:(discrete|continuous)\s+)?(node|decision|utility|function)\s+(\S+)")
_POTENTIAL_HEADER = re.compile(r"potential\s*(\(.*\))", re.DOTALL)
_NODE_TYPES = {"node": NodeType.CHANCE, "decision": NodeType.DECISION, "utility": NodeType.UTILITY}


def read_hugin(text: str) -> NetworkFile:
    """Return the content of `text`. Raises NetworkFormatError if it is not a supported network."""
    variables, continuous_names, potentials = [], set(), []
    for block in _list_declarations(parse_blocks(text, r"%[^\n]*+")):
        if header := _NODE_HEADER.fullmatch(block.header):
            variables.append(_parse_node(block, *header.groups()))
            if header[1] == "continuous":
                continuous_names.add(header[3])
        elif header := _POTENTIAL_HEADER.fullmatch(block.header):
            table = DeclaredTable(*parse_family(header[1], block.line), line=block.line)
            potentials.append((table, parse_attributes(block.statements)))
        elif block.header != "net":
            raise NetworkFormatError(
                f"expected net, node, decision, utility or potential, but found "
                f"{shorten_text(block.header)}. Instances of classes and temporal clones are not supported.",
                block.line,
            )
    by_name = {variable.name: variable for variable in variables}
    tables, gaussian_data = [], {}
    for table, attributes in potentials:
        if table.variable in continuous_names:
            gaussian_data[table.variable] = attributes.get("data", Statement("", table.line))
            tables.append(replace(table, default=["0.5", "0.5"]))
        elif parent := min(continuous_names.intersection(table.parents), default=None):
            raise NetworkFormatError(
                f"the continuous node '{parent}' is a parent of '{table.variable}', which is not continuous.",
                table.line,
            )
        else:
            tables.append(_parse_potential(table, attributes, by_name))
    file = assemble_diagram(variables, tables)
    return attach_gaussian_cpds(file, continuous_names, gaussian_data) if continuous_names else file


def _list_declarations(root: Block) -> list[Block]:
    """Return the blocks of the network, or of the file's only class."""
    for text, line in root.statements:
        raise NetworkFormatError(f"expected a block in braces, but found {shorten_text(text)}.", line)
    classes = [block for block in root.blocks if block.header.split()[0] == "class"]
    if classes and len(root.blocks) > 1:
        raise NetworkFormatError("it has several classes. Save the flattened network.", root.blocks[1].line)
    return classes[0].blocks if classes else root.blocks


def _parse_node(block: Block, kind: str | None, category: str, name: str) -> DeclaredVariable:
    if category == "function" or (kind == "continuous" and category != "node"):
        description = f"{kind or ''} {category}".strip()
        raise NetworkFormatError(f"'{name}' is a {description} node, which is not supported.", block.line)
    if kind == "continuous":
        return DeclaredVariable(name, PLACEHOLDER_STATES, (), block.line)
    attributes = parse_attributes(block.statements)
    properties = tuple(f"{key}={value.text}" for key, value in attributes.items())
    return DeclaredVariable(name, _parse_states(attributes), properties, block.line, _NODE_TYPES[category])


def _parse_states(attributes: Mapping[str, Statement]) -> tuple[str, ...]:
    """A state without a label is named by its value, its interval, or else its index."""
    labels = split_items(check_list(attributes["states"])) if "states" in attributes else []
    defaults, subtype = split_items(attributes.get("state_values")), split_items(attributes.get("subtype"))
    if subtype == ["interval"]:
        defaults = [f"{lower} - {upper}" for lower, upper in pairwise(defaults)]
    elif subtype == ["boolean"]:
        defaults = ["false", "true"]
    if labels and len(defaults) != len(labels):
        defaults = list(map(str, range(len(labels))))
    return tuple(label or default for label, default in zip(labels or defaults, defaults, strict=True))


def _parse_potential(
    table: DeclaredTable, attributes: Mapping[str, Statement], variables: Mapping[str, DeclaredVariable]
) -> DeclaredTable:
    """As in Hugin, a table without `data` is uniform, or zero for a utility. A row of ones is uniform."""
    variable = variables.get(table.variable)
    if variable and variable.node_type is NodeType.DECISION:
        return table  # Its `data` is a policy.
    if "data" not in attributes and "model_data" in attributes:
        raise NetworkFormatError(
            f"'{table.variable}' has an expression in `model_data` and no `data`. "
            "Generate its table in Hugin, and save the network again.",
            table.line,
        )
    entries = split_items(check_list(attributes["data"])) if "data" in attributes else None
    if variable is None:
        return replace(table, entries=entries)
    if variable.node_type is NodeType.UTILITY:
        family = [variables[parent].states for parent in table.parents if parent in variables]
        check_sizes([table], [family])
        return replace(table, entries=["0"] * prod(map(len, family)) if entries is None else entries)
    uniform_row = [repr(1 / len(variable.states)) for _ in variable.states]
    if entries is None or not uniform_row:
        return replace(table, default=uniform_row)
    ones = ("1",) * len(uniform_row)
    rows = (uniform_row if row == ones else row for row in batched(entries, len(ones), strict=False))
    return replace(table, entries=[entry for row in rows for entry in row])
