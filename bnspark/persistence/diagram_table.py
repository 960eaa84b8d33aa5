"""diagram.parquet: one row for each decision and each utility of an influence diagram."""

import numpy as np
import pyarrow as pa

from bnspark.core.diagram import DecisionProblem, Utility, add_information_arcs
from bnspark.core.graph.dag import find_cycle
from bnspark.core.network import Network
from bnspark.core.result import Result

_SCHEMA = pa.schema(
    {
        "name": pa.string(),
        "kind": pa.string(),
        "parents": pa.list_(pa.string()),
        "utilities": pa.list_(pa.float64()),
    }
)


def build_diagram_table(result: Result) -> pa.Table:
    """Return the table. `utilities` is flattened with the last of the parents varying fastest."""
    names, problem = result.network.names, result.decision_problem or DecisionProblem({}, ())
    nodes = [
        *((names[decision], "decision", observed, None) for decision, observed in problem.decisions.items()),
        *((name, "utility", parents, table.ravel()) for name, parents, table in problem.utilities),
    ]
    rows = [
        {"name": name, "kind": kind, "parents": [names[parent] for parent in parents], "utilities": values}
        for name, kind, parents, values in nodes
    ]
    return pa.Table.from_pylist(rows, _SCHEMA)


def read_decision_problem(table: pa.Table, network: Network) -> DecisionProblem:
    """Return the content of `table`. Raises KeyError or ValueError if it does not fit `network`."""
    indices = {name: index for index, name in enumerate(network.names)}
    decisions, utilities = {}, []
    for row in table.to_pylist():
        parents = tuple(indices[name] for name in row["parents"])
        if row["kind"] == "decision":
            decisions[indices[row["name"]]] = parents
        else:
            shape = [len(network.states[parent]) for parent in parents]
            utilities.append(Utility(row["name"], parents, np.reshape(row["utilities"], shape)))
    if find_cycle(add_information_arcs(network.parents, decisions)):
        raise ValueError("the arcs in diagram.parquet form a cycle")
    return DecisionProblem(decisions, tuple(utilities))
