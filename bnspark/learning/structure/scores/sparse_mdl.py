"""The default score under `cpd="auto"`: MDL, with a lower price for the cells of large tables.

BIC charges ln(N)/2 for every cell, which is far too much where most cells have few rows or none. Here a set S
of variables with C joint states has the code length f(S) = N·H(S) + price(S), and a family's score is
f(family) - f(parents). Equivalent DAGs therefore have equal scores. Three codes give a price for all C cells:

    BIC      (C - 1) · ln(N)/2
    NML      the regret of the normalized maximum likelihood (Silander et al., 2018), if that is lower
    sparse   an enumerative code of the K occupied cells and their counts, if that is lower still

The price is a weighted mean of these. BIC has the weight 128/C, so a table of up to 128 cells has its MDL
score exactly. Of the rest, NML has the weight (512/C)^(1/4), and the sparse code has the remainder.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from bnspark.jit import compile_nonallocating_kernel, compile_subroutine
from bnspark.learning.structure.scores.count_scores import N_LOG_N, CountScore, MDLConfig
from bnspark.learning.structure.scores.local_score import LocalScore

_MAX_BIC_CELLS = 128
MAX_NML_CELLS = 512
# The sparse code alone charges almost nothing for a needless parent of a deterministic child. NML's part of
# the price must therefore keep growing with C, which it does only if its weight decays slowly.
_NML_DECAY = 0.25

# [count]: n ln n, and ln n!
_COUNT_TERMS = np.column_stack([N_LOG_N, gammaln(np.arange(len(N_LOG_N)) + 1)])


@dataclass(frozen=True)
class SparseMDLScore(CountScore):
    """The penalty is that of MDL. A fit includes the discount on it, so it can be negative."""

    row_count: int = 1

    def compute_fits(self, shapes: np.ndarray, cells: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        sizes = np.diff(offsets)
        fits = self._compute_dense_fits(shapes, cells, offsets, MAX_NML_CELLS)
        tables = np.flatnonzero(sizes > _MAX_BIC_CELLS)
        # Column 0 is the whole table, and column 1 + axis is its margin without that axis.
        cell_counts = sizes[tables, None] / np.pad(shapes[tables], ((0, 0), (1, 0)), constant_values=1)
        bic = (cell_counts - 1) * math.log(self.row_count) / 2
        nml = np.minimum(compute_regret(cell_counts, self.row_count), bic)
        nats = (nml - bic) * np.maximum(1 - _MAX_BIC_CELLS / cell_counts, 0)
        if (is_large := sizes[tables] > MAX_NML_CELLS).any():
            entropy, sparse = _compute_sparse_codes(
                shapes, cells, offsets, tables[is_large], cell_counts[is_large]
            )
            nml_weight = np.minimum(MAX_NML_CELLS / cell_counts[is_large], 1) ** _NML_DECAY
            weight = (1 - nml_weight) * np.maximum(1 - _MAX_BIC_CELLS / cell_counts[is_large], 0)
            nats[is_large] += entropy + weight * np.minimum(sparse - entropy - nml[is_large], 0)
        fits[tables] += (nats[:, :1] - nats[:, 1:]) / math.log(2)
        return fits


@dataclass(frozen=True)
class SparseMDLConfig:
    def create_score(self, row_count: int, variable_count: int) -> LocalScore:
        return SparseMDLScore(
            **vars(MDLConfig().create_score(row_count, variable_count)), row_count=max(row_count, 1)
        )


def compute_regret(cell_counts: np.ndarray, row_count: int) -> np.ndarray:
    """Return the NML regret of a multinomial in nats, approximately (Szpankowski and Weinberger, 2012)."""
    ratio = cell_counts / row_count
    root = (1 + np.sqrt(1 + 4 / ratio)) / 2
    return row_count * (np.log(ratio) + (ratio + 2) * np.log(root) - 1 / root) - np.log(root + 2 / ratio) / 2


def _compute_sparse_codes(
    shapes: np.ndarray, cells: np.ndarray, offsets: np.ndarray, tables: np.ndarray, cell_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return N·H and the length of the enumerative code, in nats, shaped like `cell_counts`.

    The code names K, the occupied cells, their counts, and then the sequence among those with these counts.
    """
    sums, max_size = np.zeros((*cell_counts.shape, 4)), int(cell_counts.max())
    indices, margin_indices = np.empty((2, max_size), np.uint32)
    _sum_occupied_cells(
        shapes,
        cells,
        offsets,
        tables,
        _COUNT_TERMS,
        indices,
        margin_indices,
        np.zeros(max_size, np.int64),
        sums,
    )
    n_log_n, log_factorials = sums[..., 0], sums[..., 1]
    occupied, totals = np.maximum(sums[..., 2], 1), np.maximum(sums[..., 3], 1)
    code_lengths = (
        np.log(cell_counts)
        + _compute_log_binomial(cell_counts, occupied)
        + _compute_log_binomial(totals - 1, occupied - 1)
        + (gammaln(totals + 1) - log_factorials)
    )
    return totals * np.log(totals) - n_log_n, code_lengths


def _compute_log_binomial(total: np.ndarray, selected: np.ndarray) -> np.ndarray:
    return gammaln(total + 1) - gammaln(selected + 1) - gammaln(total - selected + 1)


@compile_subroutine
def _sum_count_terms(counts: np.ndarray, indices: np.ndarray, terms: np.ndarray, sums: np.ndarray) -> None:
    """Write Σ n ln n, Σ ln n!, the number of terms and Σ n to `sums`, for the counts at `indices`."""
    n_log_n = log_factorials = 0.0
    total = 0
    for index in indices:
        count = counts[index]
        total += count
        if count < len(terms):
            n_log_n += terms[count, 0]
            log_factorials += terms[count, 1]
        else:
            n_log_n += count * math.log(count)
            log_factorials += math.lgamma(count + 1.0)
    sums[0], sums[1], sums[2], sums[3] = n_log_n, log_factorials, len(indices), total


@compile_nonallocating_kernel
def _sum_occupied_cells(
    shapes: np.ndarray,
    cells: np.ndarray,
    offsets: np.ndarray,
    tables: np.ndarray,
    terms: np.ndarray,
    indices: np.ndarray,
    margin_indices: np.ndarray,
    margin: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill `sums` ([table, 1 + axis, term]). Each table is read once, and its margins cost O(K) each."""
    for position, table in enumerate(tables):
        counts, occupied_count = cells[offsets[table] : offsets[table + 1]], 0
        for index in range(len(counts)):
            indices[np.uint64(occupied_count)] = index
            occupied_count += counts[index] > 0
        occupied, stride = indices[:occupied_count], np.uint32(len(counts))
        _sum_count_terms(counts, occupied, terms, sums[position, 0])
        for axis in range(shapes.shape[1]):
            block, stride = stride, np.uint32(stride // shapes[table, axis])
            if block == stride:
                for term in range(sums.shape[2]):
                    sums[position, 1 + axis, term] = sums[position, 0, term]
                continue
            margin_count = 0
            for cell in occupied:
                target = np.uint32(cell // block * stride + cell % stride)
                margin_indices[np.uint64(margin_count)] = target
                margin_count += margin[target] == 0
                margin[target] += counts[cell]
            _sum_count_terms(margin, margin_indices[:margin_count], terms, sums[position, 1 + axis])
            for target in margin_indices[:margin_count]:
                margin[target] = 0
