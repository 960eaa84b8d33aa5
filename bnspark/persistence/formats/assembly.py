"""Validation of a file's declarations, and construction of the network from them."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.graph.dag import find_cycle
from bnspark.core.graph.records import Parents
from bnspark.core.network import Network
from bnspark.core.result import TabularApproximation
from bnspark.errors import format_unknown_name
from bnspark.persistence.approximation import describe_approximations
from bnspark.persistence.formats.base import NetworkFile
from bnspark.persistence.formats.cells import (
    build_cells,
    check_sizes,
    describe_row,
    normalize_rows,
    resolve_case,
)
from bnspark.persistence.formats.cpd_properties import APPROXIMATION_KEY, restore_exact_cpd
from bnspark.persistence.formats.declarations import DeclaredTable, DeclaredVariable, NetworkFormatError
from bnspark.persistence.formats.encoding_property import ENCODING_KEY, restore_encoding
from bnspark.persistence.formats.properties import create_property_error, find_property


def assemble_network(variables: Sequence[DeclaredVariable], tables: Sequence[DeclaredTable]) -> NetworkFile:
    """Return the content of a file. Raises NetworkFormatError on invalid declarations."""
    _check_variables(variables)
    indices = {variable.name: index for index, variable in enumerate(variables)}
    tables = order_tables(tables, indices)
    parents = [tuple(indices[parent] for parent in table.parents) for table in tables]
    check_acyclic(list(indices), tuple(parents))
    states = [
        [variables[member].states for member in (*family, child)] for child, family in enumerate(parents)
    ]
    tabular = [child for child, table in enumerate(tables) if table.cpd is None]
    check_sizes([tables[child] for child in tabular], [states[child] for child in tabular])
    columns = tuple(map(restore_encoding, variables))
    reject_duplicates("the file names the variable", (column.name for column in columns))
    cpds, approximations, inexact_names = [], {}, []
    for child, (variable, table) in enumerate(zip(variables, tables, strict=True)):
        shape = tuple(len(columns[member].states) for member in (*parents[child], child))
        if table.cpd is not None:
            if table.cpd.shape != shape:
                raise create_property_error(variable, ENCODING_KEY, "the names")
            cpds.append(table.cpd)
            continue
        cells = build_cells(table, states[child])
        # The slices drop the placeholder state that the writer adds to a constant variable.
        describe = partial(describe_row, table, states[child])
        cpt = np.ascontiguousarray(normalize_rows(cells[tuple(map(slice, shape))], describe, table.line))
        exact = restore_exact_cpd(variable, parents[child], cells, indices, columns)
        if exact is None and find_property(variable, APPROXIMATION_KEY) is not None:
            inexact_names.append(columns[child].name)
        if exact is not None and exact[0] != parents[child]:
            approximations[child] = TabularApproximation(parents[child], cpt)
        parents[child], cpd = exact or (parents[child], TabularCPD(cpt))
        cpds.append(cpd)
    if approximations:
        check_acyclic(list(indices), tuple(parents))
    names, labels = tuple(column.name for column in columns), tuple(column.states for column in columns)
    warning = f"{describe_approximations(inexact_names)} The file does not hold their exact CPDs."
    network = Network(names, labels, tuple(parents), tuple(cpds))
    return NetworkFile(network, columns, approximations, (warning,) if inexact_names else ())


def check_acyclic(names: Sequence[str], parents: Parents) -> None:
    """Raise NetworkFormatError if the graph has a directed cycle."""
    if cycle := find_cycle(parents):
        path = " -> ".join(names[member] for member in [*dict.fromkeys(cycle), cycle[0]])
        raise NetworkFormatError(f"its arcs form a cycle: {path}.")


def reject_duplicates(subject: str, names: Iterable[str], line: int | None = None) -> None:
    """Raise NetworkFormatError if a name occurs twice. `subject` starts the message."""
    for name, count in Counter(names).items():
        if count > 1:
            raise NetworkFormatError(f"{subject} '{name}' twice.", line)


def _check_variables(variables: Sequence[DeclaredVariable]) -> None:
    if not variables:
        raise NetworkFormatError("it declares no variable.")
    reject_duplicates("it declares the variable", (variable.name for variable in variables))
    for variable in variables:
        if not variable.states:
            raise NetworkFormatError(f"'{variable.name}' has no states.", variable.line)
        reject_duplicates(f"'{variable.name}' lists the state", variable.states, variable.line)


def order_tables(
    tables: Sequence[DeclaredTable], names: Collection[str], optional_names: Collection[str] = ()
) -> list[DeclaredTable]:
    """Return the table of each of `names`. Those in `optional_names` default to one without parents."""
    by_name = {}
    for declared in tables:
        variable, *parents = (resolve_case(name, names) for name in (declared.variable, *declared.parents))
        table = replace(declared, variable=variable, parents=tuple(parents))
        for name in (table.variable, *table.parents):
            if name not in names:
                raise NetworkFormatError(
                    f"in the table of '{table.variable}': {format_unknown_name('variable', name, names)}",
                    table.line,
                )
        if table.variable in by_name:
            raise NetworkFormatError(f"'{table.variable}' has a second table.", table.line)
        reject_duplicates(f"'{table.variable}' lists the parent", table.parents, table.line)
        by_name[table.variable] = table
    for name in names:
        if name not in by_name and name not in optional_names:
            raise NetworkFormatError(f"'{name}' has no table of probabilities.")
    return [by_name.get(name, DeclaredTable(name, ())) for name in names]
