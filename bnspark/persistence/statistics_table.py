"""statistics.parquet: the sufficient statistics that `update` needs beyond the counts in cpts.parquet."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from bnspark.core.result import Result

_SCHEMA = pa.schema({"variable": pa.string(), "name": pa.string(), "values": pa.large_list(pa.float64())})


def build_statistics_table(result: Result) -> pa.Table:
    """Return one row for each array of `Result.statistics`, flattened."""
    rows = [
        {"variable": result.network.names[variable], "name": name, "values": np.ravel(array).astype(float)}
        for variable, arrays in sorted(result.statistics.items())
        for name, array in arrays.items()
    ]
    return pa.Table.from_pylist(rows, _SCHEMA)


def read_statistics(table: pa.Table, indices: Mapping[str, int]) -> dict[int, dict[str, np.ndarray]]:
    """Return `Result.statistics`. Raises KeyError if `table` names an unknown variable."""
    statistics: dict[int, dict[str, np.ndarray]] = {}
    for variable, name, values in zip(table["variable"], table["name"], table["values"], strict=True):
        array = np.array(np.from_dlpack(values.values))
        statistics.setdefault(indices[variable.as_py()], {})[name.as_py()] = array
    return statistics
