"""The DSC parser. A row of a table names the states of the parents by their indices."""

import re
from collections.abc import Mapping
from dataclasses import replace

from bnspark.persistence.formats.assembly import assemble_network
from bnspark.persistence.formats.base import NetworkFile
from bnspark.persistence.formats.blocks import (
    C_COMMENT,
    STRING,
    Block,
    Statement,
    parse_blocks,
    parse_family,
    shorten_text,
    split_items,
    unquote_string,
)
from bnspark.persistence.formats.declarations import (
    DeclaredRow,
    DeclaredTable,
    DeclaredVariable,
    NetworkFormatError,
)

# The network's name needs neither braces nor a semicolon, so it may precede the first block's header.
_HEADER = re.compile(
    rf"(?:(?:belief\s+)?network\s*(?:{STRING}|\S+)?\s*)??"
    r"(?:node\s+(?P<node>.+)|probability\s*(?P<family>\(.*\))|properties|(?:domain|distribution)\s.*|)",
    re.DOTALL,
)
_TYPE = re.compile(r"type\s*(?:[:=]|is)\s*discrete\s*\[\s*(\d{1,6})\s*\]\s*=?")
_ROW = re.compile(
    rf'(?:\((?P<labels>(?:{STRING}|[^()"])*+)\)|(?P<default>default))\s*[:=]?(?P<numbers>[^"]*)'
)
_LABEL = re.compile(rf'{STRING}|[^\s,"]++')


def read_dsc(text: str) -> NetworkFile:
    """Return the content of `text`. Raises NetworkFormatError if it is not a supported network."""
    variables, table_blocks = [], []
    for block in parse_blocks(text, C_COMMENT).blocks:
        if (header := _HEADER.fullmatch(block.header)) is None:
            raise NetworkFormatError(
                f"expected node or probability, but found {shorten_text(block.header)}.", block.line
            )
        line = (block.line or 1) + block.header.count("\n")
        if header["node"]:
            variables.append(_parse_node(unquote_string(header["node"]), block, line))
        elif header["family"]:
            table_blocks.append((DeclaredTable(*parse_family(header["family"], line), line=line), block))
    states = {variable.name: variable.states for variable in variables}
    return assemble_network(variables, [_parse_table(table, block, states) for table, block in table_blocks])


def _parse_node(name: str, block: Block, line: int) -> DeclaredVariable:
    for child in block.blocks:
        if declaration := _TYPE.fullmatch(child.header):
            states = [state for statement in child.statements for state in split_items(statement)]
            if len(states) != int(declaration[1]):
                raise NetworkFormatError(
                    f"'{name}' declares {declaration[1]} states but lists {len(states)}.", child.line
                )
            return DeclaredVariable(name, tuple(states), (), line)
    raise NetworkFormatError(f"'{name}' must have 'type : discrete [ N ] = {{ STATES }};'.", line)


def _parse_table(table: DeclaredTable, block: Block, states: Mapping[str, tuple[str, ...]]) -> DeclaredTable:
    rows, default = [], None
    for text, line in block.statements:
        if row := _ROW.fullmatch(text):
            numbers = split_items(Statement(row["numbers"], line))
            if row["default"]:
                default = numbers
            else:
                rows.append(DeclaredRow(_resolve_labels(row["labels"], table, states, line), numbers, line))
        elif text[0].isalpha():
            raise NetworkFormatError(
                f"the table of '{table.variable}' has {shorten_text(text)}. Only rows of probabilities are "
                "supported, not causal independence functions or shared distributions.",
                line,
            )
        else:
            rows.append(DeclaredRow((), split_items(Statement(text, line)), line))
    return replace(table, rows=rows, default=default)


def _resolve_labels(
    text: str, table: DeclaredTable, states: Mapping[str, tuple[str, ...]], line: int | None
) -> list[str]:
    """Return the state that each index or quoted name in `text` denotes."""
    labels = _LABEL.findall(text)
    for axis, (label, parent) in enumerate(zip(labels, table.parents, strict=False)):
        if not re.fullmatch(r"[0-9]{1,9}", label) or parent not in states:
            labels[axis] = unquote_string(label)
        elif int(label) < len(states[parent]):
            labels[axis] = states[parent][int(label)]
        else:
            raise NetworkFormatError(
                f"a row of '{table.variable}' has the index {label} for '{parent}', "
                f"expected 0 to {len(states[parent]) - 1}.",
                line,
            )
    return labels
