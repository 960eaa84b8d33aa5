"""cpts.parquet: one row for each cell of the tabular form of the network."""

from collections.abc import Collection, Iterator, Sequence
from math import prod

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bnspark.core.network import Network
from bnspark.core.result import Result

ROW_GROUP_SIZE = 1 << 17  # The unit in which loading skips cells.
_PART_CELLS = 4 * ROW_GROUP_SIZE


def build_cpt_table(result: Result) -> pa.Table:
    """Return the cells ordered by variable, with the child's state varying fastest."""
    return pa.concat_tables(iter_cpt_parts(result))


def iter_cpt_parts(result: Result) -> Iterator[pa.Table]:
    """Yield the rows of `build_cpt_table` for a few variables at a time, which bounds the memory."""
    network = result.tabular_network
    labels: dict[str, int] = {}
    codes = [
        np.array([labels.setdefault(state, len(labels)) for state in states], np.int32)
        for states in network.states
    ]
    state_labels = pa.array(list(labels), pa.string())
    part_indices = np.cumsum([prod(cpd.shape) for cpd in network.cpds]) // _PART_CELLS
    for part in np.unique(part_indices):
        yield _build_part(result, network, np.flatnonzero(part_indices == part).tolist(), codes, state_labels)


def _build_part(
    result: Result, network: Network, children: list[int], codes: Sequence[np.ndarray], state_labels: pa.Array
) -> pa.Table:
    families, cpds = (
        [network.parents[child] for child in children],
        [network.cpds[child] for child in children],
    )
    cell_counts = [prod(cpd.shape) for cpd in cpds]
    parents, parent_states, states = [], [], []
    for child, family, cpd in zip(children, families, cpds, strict=True):
        grid = np.empty((*cpd.shape[:-1], len(family)), np.int32)
        for axis, parent in enumerate(family):
            grid[..., axis] = codes[parent].reshape([-1] + [1] * (len(family) - axis - 1))
        configurations = grid.reshape(prod(cpd.shape[:-1]), len(family))
        parent_states.append(configurations.repeat(cpd.shape[-1], axis=0).ravel())
        parents.append(np.tile(np.array(family, np.int32), prod(cpd.shape)))
        states.append(np.tile(codes[child], len(configurations)))
    offsets = np.concatenate([[0], np.repeat([len(family) for family in families], cell_counts).cumsum()])
    names, variables = pa.array(network.names, pa.string()), np.array(children, np.int32)
    return pa.table(
        {
            "variable": _encode_labels([variables.repeat(cell_counts)], names),
            "parents": pa.LargeListArray.from_arrays(offsets, _encode_labels(parents, names)),
            "parent_states": pa.LargeListArray.from_arrays(
                offsets, _encode_labels(parent_states, state_labels)
            ),
            "state": _encode_labels(states, state_labels),
            "count": pa.nulls(sum(cell_counts), pa.int64())
            if result.counts is None
            else _concatenate_tables([result.counts[child] for child in children], pa.int64()),
            "probability": _concatenate_tables([cpd.to_cells() for cpd in cpds], pa.float64()),
            "approximate": np.isin(variables, list(result.approximations)).repeat(cell_counts),
        }
    )


def read_cells(
    file: pq.ParquetFile, column: str, shapes: Sequence[Sequence[int]], variables: Collection[int]
) -> dict[int, np.ndarray] | None:
    """Return the table of `column` for each of `variables`, or None if the column holds nulls.

    `shapes` has the shape of every variable's table. Only the row groups that hold the cells are decoded.
    Raises ValueError if the row count does not fit `shapes`.
    """
    metadata = file.metadata
    offsets = np.cumsum([0, *map(prod, shapes)]).tolist()
    if offsets[-1] != metadata.num_rows:
        raise ValueError(f"cpts.parquet has {metadata.num_rows:,} rows, expected {offsets[-1]:,}")
    group_sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    group_ends = np.cumsum(group_sizes)
    first_groups = np.searchsorted(group_ends, offsets[:-1], side="right").tolist()
    last_groups = np.searchsorted(group_ends, offsets[1:], side="left").tolist()
    is_read = np.zeros(len(group_sizes), bool)
    for variable in variables:
        is_read[first_groups[variable] : last_groups[variable] + 1] = True
    if not is_read.any():
        return {}
    values = file.read_row_groups(np.flatnonzero(is_read).tolist(), [column], use_threads=False)[column]
    if values.null_count:
        return None
    # DLPack, because `to_numpy` imports pandas, which takes longer than all the rest of a query.
    cells = np.concatenate([np.from_dlpack(chunk) for chunk in values.chunks])
    skipped_counts = np.cumsum(np.where(is_read, 0, group_sizes)).tolist()
    tables = {}
    for variable in variables:
        start = offsets[variable] - skipped_counts[first_groups[variable]]
        tables[variable] = cells[start : start + prod(shapes[variable])].reshape(shapes[variable])
    return tables


def _encode_labels(codes: Sequence[np.ndarray], labels: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(np.concatenate(codes), labels, safe=False)


def _concatenate_tables(tables: Sequence[np.ndarray], data_type: pa.DataType) -> pa.Array:
    return pa.array(np.concatenate([table.ravel() for table in tables]), data_type)
