"""Choose the bin edges of numeric columns by their association with the target."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bnspark.core.variables import ColumnEncoding
from bnspark.preprocessing.config import EncodingConfig
from bnspark.preprocessing.discretization import compute_quantile_edges, find_supervised_cuts
from bnspark.preprocessing.encoder_fitting import create_binned_encoding
from bnspark.preprocessing.fine_binning import find_optimal_cuts
from bnspark.preprocessing.missing_values import apply_missing_value_policy
from bnspark.preprocessing.recoding import Recoder, create_statistics
from bnspark.preprocessing.table_scan import TableScan
from bnspark.statistics.requests import RequestBatch, count_tables

_CANDIDATE_BIN_COUNT = 256  # The supervised edges are a subset of the edges of this many quantile bins.
_DEFAULT_MAX_BINS = 16


class CandidateBins(NamedTuple):
    """The target's classes in many narrow bins of one column."""

    edges: tuple[float, ...]
    counts: np.ndarray  # [bin, class]

    def select_coarse_edges(self, max_bins: int | None) -> tuple[float, ...]:
        cuts = find_supervised_cuts(self.counts, max_bins or _DEFAULT_MAX_BINS)
        return tuple(self.edges[cut - 1] for cut in cuts)

    def select_fine_edges(self) -> tuple[float, ...]:
        return tuple(self.edges[cut - 1] for cut in find_optimal_cuts(self.counts))


def count_candidate_bins(
    encodings: Mapping[int, ColumnEncoding], scan: TableScan, config: EncodingConfig
) -> dict[int, CandidateBins]:
    """Return the candidate bins of each binned column by scan index, or none without a target.

    Columns with fixed edges are skipped. This takes one pass over the cached chunks.
    """
    target_index = next((index for index, column in encodings.items() if column.name == config.target), None)
    if target_index is None:
        return {}
    candidates = {}
    for index, column in encodings.items():
        if column.edges and not scan.options[index].edges and index != target_index:
            sketch = scan.sketches[index]
            edges = compute_quantile_edges(sketch.numbers, sketch.number_counts, _CANDIDATE_BIN_COUNT)
            candidates[index] = create_binned_encoding(column, sketch, edges, "")
    if not candidates:
        return {}

    # Variable 0 is the target, so each table is [class, candidate state].
    statistics = create_statistics(
        scan, Recoder({target_index: encodings[target_index], **candidates}), config
    )
    requests = RequestBatch.from_variable_lists([(0, variable) for variable in range(1, len(candidates) + 1)])
    try:
        tables = count_tables(statistics, requests, "bins for the target")
    finally:
        statistics.blocks.unpersist()

    # Unlabelled rows are no class, unless missing values are a state.
    target = apply_missing_value_policy(encodings[target_index], 0, config)
    return {
        index: CandidateBins(column.edges, counts.T[: len(column.edges) + 1, : len(target.states)])
        for (index, column), counts in zip(candidates.items(), tables, strict=True)
    }
