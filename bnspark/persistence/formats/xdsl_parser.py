"""The XDSL parser, for `cpt`, `deterministic`, `noisymax`, `decision`, `utility` and `mau` nodes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from bnspark.core.cpds.noisy_max import NoisyMaxCPD
from bnspark.errors import format_unknown_name
from bnspark.persistence.formats.cells import check_sizes, normalize_rows, parse_numbers
from bnspark.persistence.formats.declarations import (
    Declarations,
    DeclaredTable,
    DeclaredVariable,
    NetworkFormatError,
    NodeType,
)
from bnspark.persistence.formats.xdsl import ORDER_KEY
from bnspark.persistence.formats.xdsl_utilities import compute_utility_weights
from bnspark.persistence.formats.xml_parsing import parse_document

_NODE_TYPES = dict.fromkeys(("cpt", "deterministic", "noisymax"), NodeType.CHANCE) | {
    "decision": NodeType.DECISION,
    "utility": NodeType.UTILITY,
}


class _Node(NamedTuple):
    element: Element
    variable: DeclaredVariable
    listed_states: list[str]
    state_indices: list[int]  # The index in `listed_states` of each state of `variable`.


def parse_xdsl(text: str) -> Declarations:
    """Return the declarations in `text`. Raises NetworkFormatError if it is not a supported XDSL network."""
    root = parse_document(text)
    if root.tag != "smile":
        raise NetworkFormatError(f"its root element is <{root.tag}>, expected <smile>.")
    nodes = [_parse_node(element) for element in root.iterfind("nodes/*") if element.tag != "mau"]
    if root.find("dynamic/*") is not None:
        raise NetworkFormatError("it is a dynamic network. Unroll it in GeNIe first.")
    by_name = {node.variable.name: node for node in nodes}
    order = _find_original_order(root.find("properties"), [node.variable.name for node in nodes])
    # GeNIe varies the last parent fastest. aGrUM, which names itself as the application, varies the first.
    is_agrum = any(genie.get("app", "").startswith("aGrUM") for genie in root.iterfind("extensions/genie"))
    utility_names = [node.variable.name for node in nodes if node.element.tag == "utility"]
    weights = compute_utility_weights(utility_names, root.findall("nodes/mau"))
    tables = [_parse_table(node, by_name, is_agrum, weights) for node in nodes]
    return [nodes[index].variable for index in order], tables


def _parse_node(element: Element) -> _Node:
    name = element.get("id")
    if not name:
        raise NetworkFormatError(f"a <{element.tag}> node has no id.")
    if element.tag not in _NODE_TYPES:
        raise NetworkFormatError(
            f"'{name}' is a <{element.tag}> node. The supported types are {', '.join(_NODE_TYPES)} and mau."
        )
    states = [state.get("id", "") for state in element.iterfind("state")]
    if "" in states:
        raise NetworkFormatError(f"a state of '{name}' has no id.")
    indices = _find_original_order(element, states)
    properties = tuple(f"{item.get('id')}={item.text or ''}" for item in element.iterfind("property"))
    return _Node(
        element,
        DeclaredVariable(
            name, tuple(states[index] for index in indices), properties, node_type=_NODE_TYPES[element.tag]
        ),
        states,
        indices,
    )


def _find_original_order(element: Element | None, identifiers: Sequence[str]) -> list[int]:
    """Return the indices of `identifiers` in the order that a property of `element` lists, if it fits."""
    indices = {identifier: index for index, identifier in enumerate(identifiers)}
    original = [] if element is None else _read_list(element, f"property[@id='{ORDER_KEY}']")
    is_permutation = len(indices) == len(identifiers) and sorted(original) == sorted(identifiers)
    return (
        [indices[identifier] for identifier in original] if is_permutation else list(range(len(identifiers)))
    )


def _read_list(element: Element, path: str) -> list[str]:
    return element.findtext(path, "").split()


def _parse_table(
    node: _Node, nodes: Mapping[str, _Node], reverse_parents: bool, utility_weights: Mapping[str, float]
) -> DeclaredTable:
    parents = tuple(_read_list(node.element, "parents"))
    table = DeclaredTable(node.variable.name, parents[::-1] if reverse_parents else parents)
    for name in table.parents:
        if name not in nodes:
            problem = format_unknown_name("variable", name, nodes)
            raise NetworkFormatError(f"in the parents of '{table.variable}': {problem}")
    family = [nodes[name] for name in table.parents] + [node] * (node.element.tag != "utility")
    for member in family:
        if not member.listed_states:
            raise NetworkFormatError(f"'{member.variable.name}' has no states.")
    if node.element.tag == "decision":
        return table
    if node.element.tag == "noisymax":
        return replace(table, cpd=_parse_noisy_max(table, family))
    check_sizes([table], [[member.variable.states for member in family]])
    shape = [len(member.listed_states) for member in family]
    if node.element.tag == "cpt":
        entries = _read_list(node.element, "probabilities")
    elif node.element.tag == "utility":
        utilities = parse_numbers(table, _read_list(node.element, "utilities"), prod(shape), None)
        entries = [repr(utility * utility_weights[table.variable]) for utility in utilities]
    else:
        entries = _expand_resulting_states(node, prod(shape[:-1]))
    if family and len(entries) == prod(shape):
        indices = np.ix_(*(member.state_indices for member in family))
        entries = np.array(entries, object).reshape(shape)[indices].ravel().tolist()
    return replace(table, entries=entries)


def _expand_resulting_states(node: _Node, row_count: int) -> list[str]:
    """Return the table entries of a deterministic node, which names one state for each row."""
    name, results = node.variable.name, _read_list(node.element, "resultingstates")
    if len(results) != row_count:
        raise NetworkFormatError(f"'{name}' has {len(results):,} resulting states, expected {row_count:,}.")
    if unknown := sorted(set(results).difference(node.listed_states)):
        problem = format_unknown_name("state", unknown[0], node.listed_states)
        raise NetworkFormatError(f"in the resulting states of '{name}': {problem}")
    return ["1" if state == result else "0" for result in results for state in node.listed_states]


def _parse_noisy_max(table: DeclaredTable, family: Sequence[_Node]) -> NoisyMaxCPD:
    """`parameters` has a row for each state of each parent, in the order of `strengths`, and then the leak.

    The node's listed states run from the most severe to off.
    """
    *parents, child = family
    *sizes, cardinality = (len(member.listed_states) for member in family)
    offsets = np.cumsum([0, *sizes]).tolist()
    texts = _read_list(child.element, "parameters")
    numbers = parse_numbers(table, texts, (offsets[-1] + 1) * cardinality, None)
    rows = normalize_rows(
        np.reshape(numbers, (-1, cardinality)),
        lambda row: f"the probabilities in row {row[0] + 1} of the parameters of '{table.variable}'",
    )[:, child.state_indices]
    natural_order = [str(state) for size in sizes for state in range(size)]
    strengths = _read_list(child.element, "strengths") or natural_order
    effects = []
    for parent, start, size in zip(parents, offsets, sizes, strict=False):
        ranking = strengths[start : start + size]
        if len(strengths) != offsets[-1] or set(ranking) != set(natural_order[start : start + size]):
            raise NetworkFormatError(
                f"the strengths of '{table.variable}' must list each state index of each parent once."
            )
        effects.append(rows[start + np.argsort(list(map(int, ranking)))[parent.state_indices]])
    return NoisyMaxCPD.from_effects(rows[-1], effects, np.argsort(child.state_indices)[::-1].tolist())
