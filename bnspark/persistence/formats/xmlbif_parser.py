"""The XMLBIF parser: version 0.3, and the earlier dialect of JavaBayes."""

from collections.abc import Container
from xml.etree.ElementTree import Element

from bnspark.persistence.formats.declarations import (
    Declarations,
    DeclaredRow,
    DeclaredTable,
    DeclaredVariable,
    NetworkFormatError,
    NodeType,
)
from bnspark.persistence.formats.xml_parsing import parse_document

_NODE_TYPES = {"decision": NodeType.DECISION, "utility": NodeType.UTILITY}


def parse_xmlbif(text: str) -> Declarations:
    """Return the declarations in `text`. Raises NetworkFormatError if it is not valid XMLBIF."""
    root = parse_document(text)
    networks = [root] if _get_tag(root) == "NETWORK" else _find_children(root, "NETWORK")
    if len(networks) != 1:
        raise NetworkFormatError(f"it has {len(networks)} <NETWORK> elements, expected 1.")
    variables = list(map(_parse_variable, _find_children(networks[0], "VARIABLE")))
    decisions = {variable.name for variable in variables if variable.node_type is NodeType.DECISION}
    # Before version 0.3, tables were <PROBABILITY> elements with their numbers in BIF's order.
    is_legacy = root.get("VERSION") != "0.3"
    tables = [
        _parse_table(element, decisions, state_slowest=False)
        for element in _find_children(networks[0], "DEFINITION")
    ]
    tables += [
        _parse_table(element, decisions, state_slowest=is_legacy)
        for element in _find_children(networks[0], "PROBABILITY")
    ]
    return variables, tables


def _get_tag(element: Element) -> str:
    return element.tag.rpartition("}")[2].upper()


def _find_children(element: Element, tag: str) -> list[Element]:
    return [child for child in element if _get_tag(child) == tag]


def _read_child_texts(element: Element, tag: str) -> tuple[str, ...]:
    return tuple((child.text or "").strip() for child in _find_children(element, tag))


def _read_single_text(element: Element, tag: str, description: str) -> str:
    texts = _read_child_texts(element, tag)
    if len(texts) != 1 or not texts[0]:
        raise NetworkFormatError(f"{description} must have exactly one non-empty <{tag}>.")
    return texts[0]


def _parse_variable(element: Element) -> DeclaredVariable:
    name = _read_single_text(element, "NAME", "each <VARIABLE>")
    node_type = _NODE_TYPES.get(element.get("TYPE", "").lower(), NodeType.CHANCE)
    states = _read_child_texts(element, "OUTCOME") or _read_child_texts(element, "VALUE")
    return DeclaredVariable(name, states, _read_child_texts(element, "PROPERTY"), node_type=node_type)


def _parse_table(element: Element, decisions: Container[str], state_slowest: bool) -> DeclaredTable:
    name = _read_single_text(element, "FOR", f"each <{_get_tag(element)}>")

    def read_numbers(parent: Element) -> list[str]:
        return _read_single_text(parent, "TABLE", f"the <{_get_tag(parent)}> of '{name}'").split()

    rows = [
        DeclaredRow(_read_child_texts(entry, "VALUE"), read_numbers(entry), None)
        for entry in _find_children(element, "ENTRY")
    ]
    defaults = list(map(read_numbers, _find_children(element, "DEFAULT")))
    if len(defaults) > 1:
        raise NetworkFormatError(f"'{name}' has a second <DEFAULT>.")
    has_entries = name not in decisions and (_find_children(element, "TABLE") or not (rows or defaults))
    entries = read_numbers(element) if has_entries else None
    default = defaults[0] if defaults else None
    return DeclaredTable(name, _read_child_texts(element, "GIVEN"), entries, state_slowest, rows, default)
