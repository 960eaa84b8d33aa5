"""The columns that terms are built from: each variable at its full resolution and with merged states."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from bnspark.core.cpds.decision_tree import DecisionTree
from bnspark.statistics.grouping import GroupedColumn
from bnspark.statistics.residuals import Columns, count_cells

_GROUP_COUNT = 6
_MIN_GROUPED_CARDINALITY = 10


@dataclass(frozen=True, eq=False)
class TermColumns:
    """Column v is variable v itself."""

    columns: tuple[GroupedColumn, ...]
    table_columns: tuple[int, ...]  # Each variable as the structure search saw it.
    coarse_columns: tuple[int, ...]  # Each variable in a few groups.

    @classmethod
    def from_marginals(
        cls, marginals: Sequence[np.ndarray], is_ordered: Sequence[bool], table_groups: Sequence[np.ndarray]
    ) -> "TermColumns":
        columns = [(variable, np.arange(len(counts))) for variable, counts in enumerate(marginals)]

        def add_column(variable: int, groups: np.ndarray) -> int:
            if groups.max() + 1 == len(groups):
                return variable
            columns.append((variable, groups))
            return len(columns) - 1

        table_columns = tuple(map(add_column, range(len(marginals)), table_groups))
        coarse_groups = map(_merge_states, marginals, is_ordered)
        coarse_columns = tuple(map(add_column, range(len(marginals)), coarse_groups))
        return cls(tuple(columns), table_columns, coarse_columns)

    @cached_property
    def cardinalities(self) -> list[int]:
        return [int(groups.max()) + 1 for _, groups in self.columns]

    @cached_property
    def _cell_counts(self) -> dict[Columns, int]:
        return {}

    def count_cells(self, term: Columns) -> int:
        if term not in self._cell_counts:
            self._cell_counts[term] = count_cells(self.cardinalities, term)
        return self._cell_counts[term]

    def get_resolutions(self, variable: int, *, is_exhaustive: bool) -> list[int]:
        """Return the finest and the coarsest column of `variable`, or all of them."""
        table_column = self.table_columns[variable] if is_exhaustive else variable
        return sorted({variable, table_column, self.coarse_columns[variable]})

    def list_interactions(
        self, variables: Sequence[int], max_cells: int, *, is_exhaustive: bool
    ) -> list[Columns]:
        """Return terms over `variables` within `max_cells`: the finest and the coarsest, or all of them."""
        resolutions = [sorted({variable, self.coarse_columns[variable]}) for variable in variables]
        sizes = {term: self.count_cells(term) for term in product(*resolutions)}
        terms = sorted((term for term in sizes if sizes[term] <= max_cells), key=sizes.__getitem__)
        return terms if is_exhaustive or len(terms) < 2 else [terms[0], terms[-1]]

    def get_variables(self, term: Columns) -> tuple[int, ...]:
        return tuple(self.columns[column][0] for column in term)

    def create_tree(self, term: Columns, parents: Sequence[int]) -> DecisionTree:
        """Return the tree over `parents` whose leaves are the cells of `term`."""
        axes = [parents.index(variable) for variable in self.get_variables(term)]
        return DecisionTree.from_groups(axes, [self.columns[column][1] for column in term])


def _merge_states(counts: np.ndarray, is_ordered: bool) -> np.ndarray:
    """Group ordered states into intervals of equal weight. Otherwise keep the most frequent states apart."""
    if len(counts) < _MIN_GROUPED_CARDINALITY:
        return np.arange(len(counts))
    if is_ordered:
        capped = np.minimum(counts, counts.sum() / _GROUP_COUNT) + 1e-9
        groups = ((np.cumsum(capped) - capped / 2) / capped.sum() * _GROUP_COUNT).astype(int)
    else:
        groups = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), _GROUP_COUNT)
    return np.unique(groups, return_inverse=True)[1]
