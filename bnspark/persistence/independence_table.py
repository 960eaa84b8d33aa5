"""Conversion between `IndependenceColumns` and the table `independences`, without a record for each row."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnspark.core.graph.independences import VALUE_TYPES, IndependenceColumns
from bnspark.core.result import Result
from bnspark.persistence.stored_fields import INDEPENDENCE_FIELDS


def build_independence_table(result: Result) -> pa.Table:
    """Return one row for each independence, with variable names instead of indices."""
    columns = IndependenceColumns.from_records(result.independences)
    names = pa.array(result.network.names, pa.string())
    arrays = {
        "x": names.take(columns.x),
        "y": names.take(columns.y),
        "separating_set": pa.ListArray.from_arrays(columns.set_offsets, names.take(columns.set_members)),
        **columns.values,
    }
    return pa.table({field.name: arrays[field.attribute] for field in INDEPENDENCE_FIELDS})


def read_independences(stored: pa.Table, indices: Mapping[str, int]) -> IndependenceColumns:
    """Return the rows of `stored`. Raises ValueError for a name that `indices` lacks."""
    arrays = {field.attribute: stored[field.name] for field in INDEPENDENCE_FIELDS}
    known_names = pa.array(sorted(indices, key=indices.__getitem__), pa.string())

    def to_indices(names: pa.ChunkedArray) -> np.ndarray:
        found = pc.index_in(names, known_names)
        if found.null_count:
            raise ValueError("independences.parquet names a variable that is not in the network")
        return np.asarray(found.to_numpy())

    set_sizes = pc.list_value_length(arrays["separating_set"]).to_numpy()
    return IndependenceColumns(
        to_indices(arrays["x"]),
        to_indices(arrays["y"]),
        np.cumulative_sum(set_sizes, dtype=np.int32, include_initial=True),
        to_indices(pc.list_flatten(arrays["separating_set"])),
        {name: np.asarray(arrays[name].to_numpy(), data_type) for name, data_type in VALUE_TYPES.items()},
    )
