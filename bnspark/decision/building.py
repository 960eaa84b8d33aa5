"""Validation of the nodes that a program declares, and their addition to a model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.diagram import DecisionProblem, Utility, add_information_arcs
from bnspark.core.graph.dag import find_cycle
from bnspark.core.graph.records import Arc
from bnspark.core.network import Network
from bnspark.core.result import Result
from bnspark.core.variables import ColumnEncoding, Treatment
from bnspark.errors import SettingsError
from bnspark.preprocessing.query_encoding import QueryEncoder
from bnspark.settings.definitions import MAX_TABLE_CELLS

_SUM_TOLERANCE = 1e-4


class DeclaredNode(NamedTuple):
    name: str
    states: tuple[str, ...]  # Empty for a utility, and for a decision that is a variable of the base model.
    parents: tuple[str, ...]
    values: Any = None  # The probabilities or the utilities: an array, a mapping or a function.


def add_nodes(
    base: Result,
    chance_nodes: Sequence[DeclaredNode],
    decisions: Sequence[DeclaredNode],
    utilities: Sequence[DeclaredNode],
) -> Result:
    """Return `base` with the nodes. Raises SettingsError if they are invalid or form a cycle."""
    result = _append_variables(base, [node for node in (*chance_nodes, *decisions) if node.states])
    encoder = QueryEncoder(result)
    problem = base.decision_problem or DecisionProblem({}, ())
    information = dict(problem.decisions)
    for node in chance_nodes:
        parents = tuple(encoder.get_variables(node.parents))
        table = _normalize_rows(node, _tabulate_values(node, parents, encoder))
        result = _replace_family(result, encoder.get_variable(node.name), parents, table)
    for node in decisions:
        variable = encoder.get_variable(node.name)
        information[variable] = tuple(encoder.get_variables(node.parents))
        cardinality = len(result.network.states[variable])
        result = _replace_family(result, variable, (), np.full(cardinality, 1 / cardinality))
    if cycle := find_cycle(add_information_arcs(result.network.parents, information)):
        path = " -> ".join(result.network.names[variable] for variable in [*cycle, cycle[0]])
        raise SettingsError(f"The arcs of the influence diagram form a cycle: {path}.")
    tables = list(problem.utilities)
    for node in utilities:
        parents = tuple(encoder.get_variables(node.parents))
        tables.append(Utility(node.name, parents, _tabulate_values(node, parents, encoder)))
    if not information.keys().isdisjoint(range(len(base.network.names))):
        result = replace(result, discrepancies=None, target_counts={})  # They describe the observed policy.
    is_diagram = bool(information or tables)
    return replace(
        result, decision_problem=DecisionProblem(information, tuple(tables)) if is_diagram else None
    )


def _append_variables(base: Result, nodes: Sequence[DeclaredNode]) -> Result:
    """Append uniform roots. In a learned model they are latent and have no rows."""
    network, treatment = base.network, Treatment.CATEGORICAL if base.counts is None else Treatment.LATENT
    sizes = [len(node.states) for node in nodes]
    return replace(
        base,
        network=Network(
            (*network.names, *(node.name for node in nodes)),
            (*network.states, *(node.states for node in nodes)),
            (*network.parents, *[()] * len(nodes)),
            (*network.cpds, *(TabularCPD(np.full(size, 1 / size)) for size in sizes)),
        ),
        columns=(*base.columns, *(ColumnEncoding(node.name, node.states, treatment) for node in nodes)),
        counts=base.counts and (*base.counts, *(np.zeros(size, np.int64) for size in sizes)),
    )


def _replace_family(result: Result, child: int, parents: tuple[int, ...], table: np.ndarray) -> Result:
    """Give `child` a declared table. Its counts stay as a marginal, from which rare values are masked."""

    def replace_item[Item](items: tuple[Item, ...], item: Item) -> tuple[Item, ...]:
        return (*items[:child], item, *items[child + 1 :])

    network, counts = result.network, result.counts
    if counts is not None:
        marginal = counts[child].reshape(-1, table.shape[-1]).sum(axis=0)
        counts = replace_item(counts, np.broadcast_to(marginal, table.shape).copy())
    arcs = [arc for arc in result.arcs if arc.target != child]
    arcs += [Arc(parent, child, compelled=True) for parent in parents]
    return replace(
        result,
        network=replace(
            network,
            parents=replace_item(network.parents, parents),
            cpds=replace_item(network.cpds, TabularCPD(table)),
        ),
        arcs=tuple(sorted(arcs, key=lambda arc: (arc.source, arc.target))),
        counts=counts,
        statistics={other: arrays for other, arrays in result.statistics.items() if other != child},
        approximations={other: table for other, table in result.approximations.items() if other != child},
    )


def _tabulate_values(node: DeclaredNode, parents: Sequence[int], encoder: QueryEncoder) -> np.ndarray:
    """Return the node's values with one axis for each parent, and then one for its own states if any."""
    columns, values = [encoder.columns[parent] for parent in parents], node.values
    parent_shape = tuple(len(column.states) for column in columns)
    shape = (*parent_shape, len(node.states)) if node.states else parent_shape
    if prod(shape) > MAX_TABLE_CELLS:
        raise SettingsError(f"The table of '{node.name}' would exceed {MAX_TABLE_CELLS:,} cells.")
    is_flat = callable(values) or isinstance(values, Mapping)
    if callable(values):
        values = [values(*arguments) for arguments in product(*map(_list_arguments, columns))]
    elif isinstance(values, Mapping):
        values = _order_entries(node, parents, encoder)
    try:
        table = np.array(values, float)
    except (TypeError, ValueError):
        table = np.array(np.nan)
    if is_flat and table.shape[1:] == shape[len(parents) :] and table.ndim:
        table = table.reshape(shape)
    if table.shape != shape or not np.isfinite(table).all():
        axes = ", ".join(f"'{name}'" for name in (*node.parents, *[node.name] * bool(node.states)))
        raise SettingsError(
            f"The table of '{node.name}' must hold finite numbers in the shape {shape}, with one axis for "
            f"each of: {axes or 'no variable'}."
        )
    return table


def _list_arguments(column: ColumnEncoding) -> list[Any]:
    """Return what a function receives for each state: the mean of a bin, and otherwise the label."""
    if not column.edges:
        return list(column.states)
    from bnspark.core.bin_values import get_bin_values

    means = get_bin_values(column).means.tolist()
    return [*means, *column.states[len(means) :]]


def _order_entries(node: DeclaredNode, parents: Sequence[int], encoder: QueryEncoder) -> list[Any]:
    """Return the values of a mapping from the parents' states, with the last parent varying fastest."""
    entries = {}
    for key, value in node.values.items():
        labels = key if isinstance(key, tuple) else (key,)
        if len(labels) != len(parents):
            raise SettingsError(
                f"The key {key!r} in the table of '{node.name}' must name one state for each of its "
                f"{len(parents)} parents."
            )
        entries[tuple(map(encoder.get_state, parents, labels))] = value
    states = [encoder.columns[parent].states for parent in parents]
    indices = list(np.ndindex(*map(len, states)))
    for index in (index for index in indices if index not in entries):
        labels = tuple(names[state] for names, state in zip(states, index, strict=True))
        raise SettingsError(f"The table of '{node.name}' has no entry for {labels!r}.")
    return [entries[index] for index in indices]


def _normalize_rows(node: DeclaredNode, table: np.ndarray) -> np.ndarray:
    totals = table.sum(axis=-1, keepdims=True)
    is_invalid = (table < 0).any(axis=-1) | (abs(totals[..., 0] - 1) > _SUM_TOLERANCE)
    if is_invalid.any():
        raise SettingsError(
            f"The probabilities of '{node.name}' must be non-negative and sum to 1 in each row, but one row "
            f"is {table[is_invalid][0].tolist()}."
        )
    return table / totals
