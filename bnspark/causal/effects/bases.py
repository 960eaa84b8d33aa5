"""The basis functions of the regressions. A term is a product of bases, and a design is a list of terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from bnspark.causal.effects.rows import Sample

type Entries = list[
    tuple[np.ndarray, np.ndarray | float]
]  # The nonzero columns of each row, and their values.


@dataclass(frozen=True, eq=False)
class Indicators:
    """One column for each group of intervals of a line. The last interval holds NaN."""

    line: int
    edges: np.ndarray  # It ends with infinity.
    columns: np.ndarray  # [interval]

    @property
    def size(self) -> int:
        return int(self.columns.max()) + 1

    def assign_columns(self, cells: np.ndarray) -> np.ndarray:
        return self.columns[np.searchsorted(self.edges, cells[self.line], "right")]

    def compute_entries(self, cells: np.ndarray) -> Entries:
        return [(self.assign_columns(cells), 1.0)]


@dataclass(frozen=True, eq=False)
class Spline:
    """A linear B-spline for each knot, constant beyond the outer knots. NaN maps to `missing_column`."""

    line: int
    knots: np.ndarray
    missing_column: int

    @property
    def size(self) -> int:
        return max(len(self.knots), self.missing_column + 1)

    def compute_entries(self, cells: np.ndarray) -> Entries:
        positions = np.interp(cells[self.line], self.knots, np.arange(len(self.knots)))
        positions[np.isnan(positions)] = self.missing_column
        columns = np.minimum(positions.astype(np.int32), self.size - 2)
        fractions = positions - columns
        return [(columns, 1 - fractions), (columns + 1, fractions)]


class CubicSpline(Spline):
    """Cubic B-splines, for a curve whose value at single points matters. NaN counts as the first knot."""

    @property
    def size(self) -> int:
        return len(self.knots) + 2

    def compute_entries(self, cells: np.ndarray) -> Entries:
        from scipy.interpolate import BSpline  # Only a numeric treatment needs this slow import.

        values = np.fmin(np.fmax(cells[self.line], self.knots[0]), self.knots[-1])
        if not len(values):
            return [(np.empty(0, np.int32), values)]
        matrix = BSpline.design_matrix(values, np.pad(self.knots, 3, "edge"), 3, extrapolate=True)
        return list(zip(matrix.indices.reshape(-1, 4).T, matrix.data.reshape(-1, 4).T, strict=True))


type Basis = Indicators | Spline
type Term = tuple[Basis, ...]  # The empty term is the intercept.


def count_columns(term: Term) -> int:
    return math.prod(basis.size for basis in term)


def build_design(terms: Sequence[Term], cells: np.ndarray) -> csr_array:
    """Return the matrix [row, column], with the columns of `terms` in order."""
    row_count, offset = cells.shape[1], 0
    computed = {basis: basis.compute_entries(cells) for basis in {basis for term in terms for basis in term}}
    width = sum(math.prod(len(computed[basis]) for basis in term) for term in terms)
    indices, data = np.empty((width, row_count), np.int32), np.empty((width, row_count))
    lines = iter(range(width))
    for term in terms:
        entries: Entries = [(np.zeros((), np.int32), 1.0)]
        for basis in term:
            entries = [
                (columns * basis.size + more_columns, values * more_values)
                for columns, values in entries
                for more_columns, more_values in computed[basis]
            ]
        for (columns, values), line in zip(entries, lines, strict=False):
            indices[line], data[line] = columns + offset, values
        offset += count_columns(term)
    row_starts = np.arange(row_count + 1, dtype=np.int32) * width
    return csr_array((data.T.ravel(), indices.T.ravel(), row_starts), shape=(row_count, offset))


def create_indicators(sample: Sample, line: int, is_numeric: bool, max_size: int) -> Indicators:
    """Return indicators of quantile groups, or of the most frequent states and of all others together."""
    values = sample.cells[line]
    is_missing = np.isnan(values)
    if is_numeric:
        return create_steps(sample, line, _compute_quantiles(sample, line, np.arange(1, max_size) / max_size))
    state_count = int(np.nanmax(values, initial=0)) + 1
    counts = np.bincount(
        np.where(is_missing, state_count, values).astype(int), sample.weights, state_count + 1
    )
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    columns = np.minimum(ranks, min(max_size, int(np.count_nonzero(counts))) - 1).astype(np.int32)
    return Indicators(line, np.append(np.arange(1, state_count), np.inf), columns)


def create_steps(sample: Sample, line: int, edges: np.ndarray) -> Indicators:
    """Return indicators of the intervals that start at `edges`."""
    has_missing = np.isnan(sample.cells[line]).any()
    columns = np.append(np.arange(len(edges) + 1), has_missing * (len(edges) + 1)).astype(np.int32)
    return Indicators(line, np.append(edges, np.inf), columns)


def create_spline(sample: Sample, line: int, knot_count: int, spline_type: type[Spline] = Spline) -> Basis:
    """Return a spline over the range of the line. Its knots are evenly spaced in normal scores."""
    extent = min(0.2 * knot_count, 2.6)
    levels = np.concatenate([[0], ndtr(np.linspace(-extent, extent, knot_count)[1:-1]), [1]])
    knots = _compute_quantiles(sample, line, levels)
    if len(knots) < 2:
        return create_steps(sample, line, knots[:0])
    return spline_type(line, knots, len(knots) if np.isnan(sample.cells[line]).any() else len(knots) // 2)


def _compute_quantiles(sample: Sample, line: int, levels: np.ndarray) -> np.ndarray:
    is_known = ~np.isnan(sample.cells[line])
    if not is_known.any():
        return np.empty(0)
    values, weights = sample.cells[line, is_known], sample.weights[is_known]
    return np.unique(np.quantile(values, levels, weights=weights, method="inverted_cdf"))
