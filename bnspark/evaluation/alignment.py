"""Make the likelihoods of two models comparable when their encodings differ.

The common encoding of a column is the pair (a, b) of a value's states in the two models, with MISSING where
a model has no state for the value. Each model is extended to these pairs with the frequencies n of the
evaluation rows, independently of all other columns:

    P(a, b) = P(a) * n(a, b) / n(a) * n(a != MISSING) / n  if a != MISSING
    P(a, b) = n(a, b) / n, with the variable summed out    if a == MISSING

Cells that have a state in neither model are not counted in n. Both extensions are distributions over the same
outcomes, so neither coarser bins nor fewer categories or columns raise the likelihood. The added factors
depend on the pair counts alone, so alignment needs no additional inference.

A column that is continuous in both models, on one scale, keeps its densities: all its bins count as one
state. For any other continuous column, the density is divided by the model's own density within the bin,
which leaves a factor that stands for P(a).
"""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Sequence
from math import fsum, log

import numpy as np

from bnspark.core.bin_values import get_bin_values
from bnspark.core.variables import MISSING, ColumnEncoding
from bnspark.evaluation.accumulator import PairCounts, count_pairs


def find_common_densities(
    variables: Sequence[ColumnEncoding], other_variables: Sequence[ColumnEncoding]
) -> set[str]:
    """Return the names of the columns whose densities are comparable between the two models."""
    scales, other_scales = (
        {(column.name, _get_density_scale(column)) for column in columns if column.is_continuous}
        for columns in (variables, other_variables)
    )
    return {name for name, _ in scales & other_scales}


def _get_density_scale(column: ColumnEncoding) -> float:
    """Return the width of the cell that a number stands for, or 0 if no density depends on it."""
    bin_values = get_bin_values(column)
    return bin_values.cell_width if column.point_values else bin_values.resolution


def merge_density_bins(
    variables: Sequence[ColumnEncoding], codes: np.ndarray, density_names: Collection[str]
) -> dict[str, np.ndarray]:
    """Return the codes by column name, with the code 0 for every bin of the columns in `density_names`."""
    return {
        column.name: np.where((line > 0) & (line <= len(column.edges)), 0, line)
        if column.name in density_names
        else line
        for column, line in zip(variables, codes, strict=True)
    }


def count_state_pairs(codes: np.ndarray, other_codes: np.ndarray, weights: np.ndarray) -> PairCounts:
    """Return the weight of each pair of `codes` and `other_codes`, over rows with a state in either."""
    counted = (codes >= 0) | (other_codes >= 0)
    return count_pairs(
        np.maximum(codes[counted], MISSING), np.maximum(other_codes[counted], MISSING), weights[counted]
    )


def compute_log_adjustment(pair_counts: PairCounts) -> float:
    """Return the sum over the rows of the log of the factor that extends P(a) to P(a, b)."""
    state_counts: Counter[int] = Counter()
    for (state, _), count in pair_counts.items():
        state_counts[state] += count
    row_count = state_counts.total()
    encoded_count = row_count - state_counts[MISSING]
    return fsum(
        count
        * log(
            count / row_count
            if state == MISSING
            else count * encoded_count / (state_counts[state] * row_count)
        )
        for (state, _), count in pair_counts.items()
        if count
    )


def compute_fingerprint(variables: Sequence[ColumnEncoding]) -> str:
    """Return a hash that is equal for two models only if they encode values alike, so metrics compare."""
    return _hash_lines(sorted(map(_serialize_encoding, variables)))


def _serialize_encoding(column: ColumnEncoding) -> str:
    fields = [
        column.name,
        sorted(column.states),
        list(map(float, column.edges)),
        sorted(column.infrequent_values),
    ]
    if column.infrequent_state is not None and column.encoding_version >= 2:
        # In encoding version 1, unseen values have no state. Stored fingerprints depend on this exact string.
        fields.append("new values take the pool state")
    if column.is_continuous:
        fields.append(f"density on the scale {_get_density_scale(column)!r}")
    return json.dumps(fields)


def compute_common_fingerprint(
    variables: Sequence[ColumnEncoding], other_variables: Sequence[ColumnEncoding] | None
) -> str:
    """Return the fingerprint of the common encoding, which is symmetric in the two models."""
    fingerprints = sorted({compute_fingerprint(variables), compute_fingerprint(other_variables or variables)})
    return fingerprints[0] if len(fingerprints) == 1 else _hash_lines(fingerprints)


def _hash_lines(lines: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]
