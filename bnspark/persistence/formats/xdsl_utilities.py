"""GeNIe's multi-attribute utility (MAU) nodes: weighted sums of utilities and of other MAU nodes."""

from collections.abc import Collection, Sequence
from xml.etree.ElementTree import Element

from bnspark.core.graph.dag import sort_topologically
from bnspark.persistence.formats.assembly import check_acyclic, reject_duplicates
from bnspark.persistence.formats.cells import parse_numbers
from bnspark.persistence.formats.declarations import DeclaredTable, NetworkFormatError
from bnspark.persistence.formats.linear_expressions import parse_linear_expression


def compute_utility_weights(utility_names: Sequence[str], mau_nodes: Sequence[Element]) -> dict[str, float]:
    """Return the factor of each utility in the total, which is the sum of the nodes without children."""
    names = [*utility_names, *(node.get("id", "") for node in mau_nodes)]
    reject_duplicates("it declares the variable", names)
    indices = {name: index for index, name in enumerate(names)}
    terms: list[dict[str, float]] = [{} for _ in utility_names]
    terms += [_parse_terms(node, indices) for node in mau_nodes]
    graph = tuple(tuple(map(indices.__getitem__, node_terms)) for node_terms in terms)
    check_acyclic(names, graph)
    weights: dict[str, float] = {}
    for index in reversed(sort_topologically(graph)):
        weight = weights.setdefault(names[index], 1.0)
        for parent, factor in terms[index].items():
            weights[parent] = weights.get(parent, 0.0) + weight * factor
    return weights


def _parse_terms(node: Element, utility_names: Collection[str]) -> dict[str, float]:
    """Return the weight of each parent of a MAU node."""
    name, parents = node.get("id", ""), node.findtext("parents", "").split()
    reject_duplicates(f"'{name}' lists the parent", parents)
    for parent in (parent for parent in parents if parent not in utility_names):
        raise NetworkFormatError(f"the parent '{parent}' of the MAU node '{name}' is not a utility.")
    expressions = [element.text or "" for element in node.iter("expression")]
    if not expressions:
        texts = node.findtext("weights", "").split()
        return dict(
            zip(parents, parse_numbers(DeclaredTable(name, ()), texts, len(parents), None), strict=True)
        )
    linear = parse_linear_expression(expressions[0].rpartition("=")[2]) if len(expressions) == 1 else None
    if linear is None or linear[0] or not linear[1].keys() <= set(parents):
        raise NetworkFormatError(
            f"the expression of the MAU node '{name}' is not a weighted sum of its parents."
        )
    return {parent: linear[1].get(parent, 0.0) for parent in parents}
