"""discrepancies.parquet and target_counts.parquet: how the network compares with its training rows."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from bnspark.core.graph.records import Discrepancy
from bnspark.core.result import Result

type States = Sequence[tuple[str, ...]]

_DISCREPANCY_SCHEMA = pa.schema(
    {
        "x": pa.string(),
        "y": pa.string(),
        "distance": pa.float64(),
        "x_state": pa.string(),
        "y_state": pa.string(),
        "row_count": pa.int64(),
        "observed": pa.float64(),
        "implied": pa.float64(),
    }
)
_TARGET_COUNT_SCHEMA = pa.schema(
    {"variable": pa.string(), "state": pa.string(), "counts": pa.list_(pa.int64())}
)


def build_discrepancy_table(result: Result) -> pa.Table:
    """Return one row for each pair of variables that the network misrepresents."""
    names, states = result.network.names, result.network.states
    rows = [
        {
            "x": names[record.x],
            "y": names[record.y],
            "distance": record.distance,
            "x_state": states[record.x][record.x_state],
            "y_state": states[record.y][record.y_state],
            "row_count": record.row_count,
            "observed": record.observed,
            "implied": record.implied,
        }
        for record in result.discrepancies or ()
    ]
    return pa.Table.from_pylist(rows, _DISCREPANCY_SCHEMA)


def read_discrepancies(
    table: pa.Table, indices: Mapping[str, int], states: States
) -> tuple[Discrepancy, ...]:
    """Return the records in `table`. Raises KeyError or ValueError if it does not fit the network."""
    records = []
    for row in table.to_pylist():
        x, y = indices[row["x"]], indices[row["y"]]
        cell = states[x].index(row["x_state"]), states[y].index(row["y_state"])
        records.append(
            Discrepancy(x, y, row["distance"], *cell, row["row_count"], row["observed"], row["implied"])
        )
    return tuple(records)


def build_target_count_table(result: Result) -> pa.Table:
    """Return one row for each state of each variable, with its row count for each state of the target."""
    network = result.network
    rows = [
        {"variable": network.names[variable], "state": state, "counts": counts}
        for variable, table in sorted(result.target_counts.items())
        for state, counts in zip(network.states[variable], table.tolist(), strict=True)
    ]
    return pa.Table.from_pylist(rows, _TARGET_COUNT_SCHEMA)


def read_target_counts(table: pa.Table, indices: Mapping[str, int], states: States) -> dict[int, np.ndarray]:
    """Return the counts by variable. Raises KeyError or ValueError if `table` does not fit the network."""
    variables = [indices[name] for name in dict.fromkeys(table["variable"].to_pylist())]
    if table["state"].to_pylist() != [state for variable in variables for state in states[variable]]:
        raise ValueError("target_counts.parquet does not list the states of its variables")
    if not variables:
        return {}
    counts = np.concatenate([np.from_dlpack(chunk.values) for chunk in table["counts"].chunks])
    offsets = np.cumsum([len(states[variable]) for variable in variables[:-1]], dtype=np.intp)
    return dict(zip(variables, np.split(counts.reshape(len(table), -1), offsets), strict=True))
