"""Least-squares regressions of many families, from the covariance matrix of their features."""

import math
from typing import NamedTuple, Self

import numpy as np

from bnspark.jit import compile_nonallocating_kernel, compile_reduction
from bnspark.learning.structure.scores.local_score import LocalScore

# The columns of a layout, which has a row for each variable. The predictors come in nested levels: level l
# has the first `layout[variable, FIRST_WIDTH + l]` of them.
RESPONSE_START, RESPONSE_COUNT, PREDICTOR_START, FIRST_WIDTH = range(4)
# A standardized predictor is skipped if the earlier ones leave less of its variance.
MIN_PIVOT = 1e-7
_MAX_PREDICTORS = 256


class Penalty(NamedTuple):
    """The complexity term of a score, in bits."""

    per_parameter: float
    per_arc: float

    @classmethod
    def from_score(cls, score: LocalScore, row_count: int) -> Self:
        """Return the penalty of `score`. A Dirichlet prior says nothing about slopes, so it gets BIC's."""
        cells, arcs = np.array([2.0, 1.0]), np.array([0, 1])
        per_parameter, per_arc = score.compute_penalty(cells, cells, arcs).tolist()
        return cls(math.log2(max(row_count, 1)) / 2 if score.is_bayesian else per_parameter, per_arc)


class Regressions(NamedTuple):
    explained: np.ndarray  # [family, level, response]: the explained variance, or 0 beyond the responses
    squared_norms: np.ndarray  # [family, level]: the squared Frobenius norm of the explained covariance
    predictor_counts: np.ndarray  # [family, level]


def run_regressions(
    covariances: np.ndarray,
    layout: np.ndarray,
    families: np.ndarray,
    matrix_indices: np.ndarray | None = None,
) -> Regressions:
    """Regress the child's responses on the parents' predictors, under `covariances[matrix_indices[i]]`."""
    shape, response_count = (
        (len(families), layout.shape[1] - FIRST_WIDTH),
        int(layout[:, RESPONSE_COUNT].max()),
    )
    result = Regressions(np.zeros((*shape, response_count)), np.zeros(shape), np.zeros(shape, np.int64))
    _regress_families(
        np.ascontiguousarray(covariances),
        np.zeros(len(families), np.int64) if matrix_indices is None else matrix_indices,
        np.ascontiguousarray(families, np.int64),
        layout,
        np.empty((_MAX_PREDICTORS + response_count, _MAX_PREDICTORS)),
        np.empty(_MAX_PREDICTORS, np.int64),
        *result,
    )
    return result


def solve_normal_equations(covariances: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the least-squares coefficients of standardized predictors, which may be collinear."""
    eigenvalues, vectors = np.linalg.eigh(covariances)
    inverses = np.divide(1, eigenvalues, np.zeros_like(eigenvalues), where=eigenvalues > MIN_PIVOT / 2)
    return vectors @ (inverses[..., None] * (vectors.swapaxes(-1, -2) @ targets))


@compile_reduction
def _dot_rows(matrix: np.ndarray, first: int, second: int, length: int) -> float:
    total = 0.0
    for index in range(np.uint64(length)):
        total += matrix[np.uint64(first), index] * matrix[np.uint64(second), index]
    return total


@compile_nonallocating_kernel
def _regress_families(
    covariances: np.ndarray,
    matrix_indices: np.ndarray,
    families: np.ndarray,
    layout: np.ndarray,
    factor: np.ndarray,
    columns: np.ndarray,
    explained: np.ndarray,
    squared_norms: np.ndarray,
    predictor_counts: np.ndarray,
) -> None:
    """Extend a Cholesky factor by one predictor at a time. Its last rows are those of the responses."""
    for family in range(len(families)):
        covariance, size = covariances[matrix_indices[family]], 0
        first_response = layout[families[family, 0], RESPONSE_START]
        response_count = layout[families[family, 0], RESPONSE_COUNT]
        for level in range(explained.shape[1]):
            for parent in families[family, 1:]:
                if parent < 0:
                    break
                start = layout[parent, PREDICTOR_START]
                previous_width = layout[parent, FIRST_WIDTH + level - 1] if level else 0
                for column in range(start + previous_width, start + layout[parent, FIRST_WIDTH + level]):
                    if size == _MAX_PREDICTORS:
                        break
                    for index in range(size):
                        remainder = covariance[column, columns[index]] - _dot_rows(factor, size, index, index)
                        factor[size, index] = remainder / factor[index, index]
                    pivot = covariance[column, column] - _dot_rows(factor, size, size, size)
                    if pivot > MIN_PIVOT:
                        factor[size, size], columns[size] = math.sqrt(pivot), column
                        for response in range(response_count):
                            row = _MAX_PREDICTORS + response
                            remainder = covariance[column, first_response + response]
                            factor[row, size] = (remainder - _dot_rows(factor, row, size, size)) / factor[
                                size, size
                            ]
                        size += 1
            predictor_counts[family, level] = size
            for first in range(response_count):
                for second in range(first + 1):
                    product = _dot_rows(factor, _MAX_PREDICTORS + first, _MAX_PREDICTORS + second, size)
                    squared_norms[family, level] += product * product * (1 + (second < first))
                    explained[family, level, first] = product
