"""Construction of an influence diagram from declarations that include decision or utility nodes."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from bnspark.core.diagram import DecisionProblem, Utility, add_information_arcs
from bnspark.persistence.formats.assembly import (
    assemble_network,
    check_acyclic,
    order_tables,
    reject_duplicates,
)
from bnspark.persistence.formats.base import NetworkFile
from bnspark.persistence.formats.cells import parse_numbers
from bnspark.persistence.formats.declarations import (
    DeclaredTable,
    DeclaredVariable,
    NetworkFormatError,
    NodeType,
)


def assemble_diagram(nodes: Sequence[DeclaredVariable], tables: Sequence[DeclaredTable]) -> NetworkFile:
    """Return the content of a file. Raises NetworkFormatError on invalid declarations.

    The table of a decision is optional, and gives only its parents. That of a utility has `entries`.
    """
    if all(node.node_type is NodeType.CHANCE for node in nodes):
        return assemble_network(nodes, tables)
    reject_duplicates("it declares the variable", (node.name for node in nodes))
    decision_names = {node.name for node in nodes if node.node_type is NodeType.DECISION}
    ordered = order_tables(tables, [node.name for node in nodes], decision_names)
    node_tables = {node.name: table for node, table in zip(nodes, ordered, strict=True)}
    variables = [node for node in nodes if node.node_type is not NodeType.UTILITY]
    indices = {variable.name: index for index, variable in enumerate(variables)}
    for table in ordered:
        for parent in (name for name in table.parents if name not in indices):
            raise NetworkFormatError(
                f"the utility '{parent}' is a parent of '{table.variable}', but a utility has no children.",
                table.line,
            )
    parents = {name: tuple(map(indices.__getitem__, table.parents)) for name, table in node_tables.items()}
    file = assemble_network(
        variables,
        [
            _create_uniform_table(variable) if variable.name in decision_names else node_tables[variable.name]
            for variable in variables
        ],
    )
    decisions = {index: parents[name] for name, index in indices.items() if name in decision_names}
    check_acyclic(file.network.names, add_information_arcs(file.network.parents, decisions))
    utilities = tuple(
        Utility(name, parents[name], _parse_utilities(table, [variables[index] for index in parents[name]]))
        for name, table in node_tables.items()
        if name not in indices
    )
    return replace(file, decision_problem=DecisionProblem(decisions, utilities))


def _create_uniform_table(decision: DeclaredVariable) -> DeclaredTable:
    return DeclaredTable(decision.name, (), [repr(1 / len(decision.states)) for _ in decision.states])


def _parse_utilities(table: DeclaredTable, parents: Sequence[DeclaredVariable]) -> np.ndarray:
    shape = [len(parent.states) for parent in parents]
    values = np.reshape(parse_numbers(table, table.entries or (), prod(shape), table.line), shape)
    if not np.isfinite(values).all():
        raise NetworkFormatError(f"the utilities of '{table.variable}' must be finite.", table.line)
    return values
