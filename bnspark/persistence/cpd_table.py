"""cpds.parquet: one row for each variable, with the kind and the exact parameters of its CPD.

The cells of a tabular CPD are in cpts.parquet, so its row has no arrays.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bnspark.core.cpds.registry import TABLE_KIND
from bnspark.core.graph.records import Parents
from bnspark.core.result import Result

_MAX_INT64 = np.iinfo(np.int64).max
_SUMMARY_SCHEMA = pa.schema(
    {
        "variable": pa.string(),
        "kind": pa.string(),
        "parents": pa.list_(pa.string()),
        "parameter_count": pa.int64(),
        "approximation_parents": pa.list_(pa.string()),
    }
)
_ARRAY_COLUMNS = {"integer_arrays": np.int64, "float_arrays": np.float64}


class StoredCPD(NamedTuple):
    kind: str
    arrays: dict[str, np.ndarray]
    approximation_parents: tuple[int, ...] | None = None  # None if cpts.parquet has the exact table.


def build_cpd_table(result: Result) -> pa.Table:
    """Return the table, in the order of the network's variables."""
    network, names = result.network, result.network.names
    rows = [
        {
            "variable": names[child],
            "kind": cpd.kind,
            "parents": [names[parent] for parent in network.parents[child]],
            "parameter_count": min(cpd.parameter_count, _MAX_INT64),
            "approximation_parents": [names[parent] for parent in result.approximations[child].parents]
            if child in result.approximations
            else None,
        }
        for child, cpd in enumerate(network.cpds)
    ]
    table = pa.Table.from_pylist(rows, _SUMMARY_SCHEMA)
    arrays = [{} if cpd.kind == TABLE_KIND else cpd.to_arrays() for cpd in network.cpds]
    for column, data_type in _ARRAY_COLUMNS.items():
        table = table.append_column(column, _build_array_column(arrays, np.dtype(data_type)))
    return table


def read_stored_cpds(table: pa.Table, indices: Mapping[str, int], parents: Parents) -> list[StoredCPD]:
    """Return the entry of each variable. Raises KeyError or ValueError if `table` does not fit the graph."""
    if table["variable"].to_pylist() != list(indices):
        raise ValueError("cpds.parquet does not list the network's variables")
    stored_cpds = []
    for family, row in zip(parents, table.select(["kind", "approximation_parents"]).to_pylist(), strict=True):
        names = row["approximation_parents"]
        subset = None if names is None else tuple(indices[name] for name in names)
        if subset is not None and (row["kind"] == TABLE_KIND or not set(subset) <= set(family)):
            raise ValueError("a tabular approximation does not fit its CPD")
        stored_cpds.append(StoredCPD(row["kind"], {}, subset))
    for variable, stored in enumerate(stored_cpds):
        for column in _ARRAY_COLUMNS if stored.kind != TABLE_KIND else ():
            for entry in table[column][variable]:
                stored.arrays[entry["name"].as_py()] = np.array(np.from_dlpack(entry["values"].values))
    return stored_cpds


def _build_array_column(arrays: Sequence[Mapping[str, np.ndarray]], data_type: np.dtype) -> pa.Array:
    """Return, for each variable, a list of the name and values of each array that `data_type` stores."""
    is_float = data_type.kind == "f"
    selected = [
        {name: array for name, array in named.items() if (array.dtype.kind == "f") == is_float}
        for named in arrays
    ]
    values = [array.astype(data_type, casting="safe") for named in selected for array in named.values()]
    entries = pa.StructArray.from_arrays(
        [
            pa.array([name for named in selected for name in named], pa.string()),
            pa.array(values, pa.list_(pa.from_numpy_dtype(data_type))),
        ],
        ["name", "values"],
    )
    return pa.ListArray.from_arrays(np.cumsum([0, *map(len, selected)], dtype=np.int32), entries)
