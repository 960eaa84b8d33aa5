"""The CPTs and counts that the page embeds, within a fixed cell budget."""

from math import prod

import numpy as np

from bnspark.core.cpds.structured import StructuredCPD
from bnspark.core.result import Result

MAX_PAGE_CELLS = 4_000_000  # Up to this total, every table is complete, as inference in the page requires.
MAX_FLOAT64_CELLS = 500_000  # Above this total, the probabilities are packed as float32.
MAX_EXCERPT_CELLS = 200_000  # The total for all tables of a network that exceeds MAX_PAGE_CELLS.

_SAMPLE_COUNT = 10_000


def build_table_arrays(result: Result) -> dict[str, np.ndarray]:
    """Return arrays concatenated by variable. `rowCounts` and `rowIndices` identify the included rows.

    A variable with a structured CPD has no rows.
    """
    cpts = {
        variable: cpd.to_table().reshape(-1, cpd.shape[-1])
        for variable, cpd in enumerate(result.network.cpds)
        if not isinstance(cpd, StructuredCPD)
    }
    counts = {
        variable: table.reshape(cpts[variable].shape)
        for variable, table in enumerate(result.counts or ())
        if variable in cpts
    }
    sizes = [cpt.size for cpt in cpts.values()]
    is_complete = has_complete_tables(result)
    max_cells = MAX_PAGE_CELLS if is_complete else _compute_cell_limit(sizes, MAX_EXCERPT_CELLS)
    row_indices = [
        _select_rows(cpts[variable], counts.get(variable), max_cells) if variable in cpts else np.arange(0)
        for variable in range(len(result.network.names))
    ]

    def gather_cells(tables: dict[int, np.ndarray]) -> np.ndarray:
        cells = (table[row_indices[variable]].ravel() for variable, table in tables.items())
        return np.concatenate([np.empty(0), *cells])

    probabilities = gather_cells(cpts)
    if probabilities.size > MAX_FLOAT64_CELLS:
        probabilities = probabilities.astype(np.float32)
    arrays = {
        "rowCounts": np.array([len(rows) for rows in row_indices], np.uint32),
        "rowIndices": np.concatenate(row_indices).astype(np.uint32),
        "probabilities": probabilities,
    }
    return arrays | ({"counts": gather_cells(counts)} if result.counts else {})


def has_complete_tables(result: Result) -> bool:
    """Whether `build_table_arrays` includes every row of every table."""
    tabular_cpds = (cpd for cpd in result.network.cpds if not isinstance(cpd, StructuredCPD))
    return sum(prod(cpd.shape) for cpd in tabular_cpds) <= MAX_PAGE_CELLS


def compute_marginals(result: Result) -> np.ndarray:
    """Return the concatenated empirical or sampled marginals, for a page that cannot run inference."""
    # The expected counts of a variable with unknown values cover a biased subset of the rows.
    if result.counts and not result.missingness:
        totals = [count.reshape(-1, count.shape[-1]).sum(axis=0) for count in result.counts]
    else:
        from bnspark.inference.forward_sampling import draw_samples

        codes = draw_samples(result.network, _SAMPLE_COUNT, 0)
        cardinalities = result.network.cardinalities
        totals = [
            np.bincount(codes[:, index], minlength=cardinality)
            for index, cardinality in enumerate(cardinalities)
        ]
    return np.concatenate([total / max(total.sum(), 1) for total in totals])


def _compute_cell_limit(sizes: list[int], budget: int) -> int:
    """Return the max-min fair limit on cells per table: tables below the limit stay complete."""
    for index, size in enumerate(sorted(sizes)):
        limit = budget // (len(sizes) - index)
        if size > limit:
            return limit
        budget -= size
    return max(sizes)


def _select_rows(cpt: np.ndarray, counts: np.ndarray | None, max_cells: int) -> np.ndarray:
    """Return the indices of the rows with the highest counts, or of the first rows if `counts` is None."""
    max_rows = max(1, max_cells // cpt.shape[1])
    if max_rows >= len(cpt) or counts is None:
        return np.arange(min(max_rows, len(cpt)))
    return np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:max_rows])
