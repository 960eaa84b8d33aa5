"""Unroll a dynamic network into an ordinary one, for queries that name several steps."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from bnspark.core.dynamics import find_current_variables
from bnspark.core.graph.records import Arc
from bnspark.core.network import Network
from bnspark.core.result import Result
from bnspark.errors import SettingsError

MAX_OFFSET = 1_000

type _Node = tuple[int, int]  # A variable at lag 0, and the number of steps after the current one.


def unroll_for_query(result: Result, *arguments: object) -> Result:
    """Return a network that has every step that `arguments` name, as in `x[t-3]`, `x[t]` or `x[t+2]`.

    An argument is a text with names in it, an iterable of such texts, or None. `result` is returned
    if it has all these names. Raises SettingsError for a step beyond MAX_OFFSET or with two names.
    """
    if result.dynamics is None:
        return result
    indices = {column.name: index for index, column in enumerate(result.variables) if not column.lag}
    alternatives = "|".join(map(re.escape, sorted(indices, key=len, reverse=True)))
    pattern = re.compile(rf"(?<!\w)({alternatives})\[t\s*(?:([+-])\s*(\d+))?\]")
    names: dict[_Node, str] = {}
    for text in _list_texts(arguments):
        for match in pattern.finditer(text):
            offset = int(match[2] + match[3]) if match[2] else 0
            if abs(offset) > MAX_OFFSET:
                raise SettingsError(f"'{match[0]}' is more than {MAX_OFFSET:,} steps from the current one.")
            node = indices[match[1]], 0 if match[1] in result.dynamics.static_variables else offset
            if names.setdefault(node, match[0]) != match[0]:
                raise SettingsError(f"'{names[node]}' and '{match[0]}' are the same variable. Use one name.")
    if set(names.values()) <= set(result.network.names):
        return result
    offsets = [offset for _, offset in names]
    return _unroll_network(result, min(-result.dynamics.max_lag, *offsets), max(0, *offsets), names)


def _list_texts(arguments: Iterable[object]) -> list[str]:
    groups = (
        argument if isinstance(argument, Iterable) and not isinstance(argument, str) else [argument]
        for argument in arguments
    )
    return [text for group in groups for text in group if isinstance(text, str)]


def _unroll_network(result: Result, first: int, last: int, names: Mapping[_Node, str]) -> Result:
    """Return the series from the step `first` to `last`, whose nodes have `names` or else default names."""
    assert result.dynamics is not None
    network, variables, current = result.network, result.variables, find_current_variables(result.variables)
    static = {index for index, name in enumerate(network.names) if name in result.dynamics.static_variables}
    families: dict[_Node, int] = {(index, 0): index for index in sorted(static)}
    for offset in range(first, last + 1):
        lag = max(first + result.dynamics.max_lag - offset, 0)
        families |= {
            (current[index], offset): index
            for index, column in enumerate(variables)
            if column.lag == lag and index not in static
        }
    nodes = {node: index for index, node in enumerate(families)}
    reversible = {(arc.source, arc.target) for arc in result.arcs if not arc.compelled}
    columns, parents, arcs = [], [], []
    for (variable, offset), family in families.items():
        name = names.get((variable, offset), network.names[variable] + f"[t{offset:+}]" * bool(offset))
        columns.append(replace(variables[variable], name=name, source_column=None, calendar_part=None))
        lags = {parent: variables[parent].lag - variables[family].lag for parent in network.parents[family]}
        sources = {
            parent: nodes[current[parent], 0 if parent in static else offset - lags[parent]]
            for parent in lags
        }
        parents.append(tuple(sources.values()))
        for parent, source in sources.items():
            is_reversible = not lags[parent] and (current[parent], variable) in reversible
            arcs.append(Arc(source, nodes[variable, offset], not is_reversible))
    unrolled = Network(
        tuple(column.name for column in columns),
        tuple(column.states for column in columns),
        tuple(parents),
        tuple(network.cpds[family] for family in families.values()),
    )
    unused = (column for column in result.columns if not column.is_used)
    return Result(unrolled, (*columns, *unused), tuple(arcs), manifest=result.manifest)
