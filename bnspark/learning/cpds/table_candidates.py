"""Tables and trees for given parents, at the resolutions that can be counted."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bnspark.learning.cpds.count_cpds import fit_count_cpd
from bnspark.learning.cpds.fitted_family import FittedFamily
from bnspark.learning.cpds.refinement import refine_family
from bnspark.learning.cpds.search_space import SearchSpace
from bnspark.statistics.requests import RequestBatch, StatisticsProvider, count_tables
from bnspark.statistics.residuals import Columns

_MAX_CELLS = 1 << 17


@dataclass(frozen=True, eq=False)
class TableCandidates:
    """`statistics` has the columns of `space`."""

    space: SearchSpace
    statistics: StatisticsProvider
    is_ordered: Sequence[bool]
    smoothing: float | None

    def fit_families(self, graph: Mapping[int, Sequence[int]]) -> dict[int, FittedFamily]:
        """Return each child's best table or tree over its parents in `graph`, at the resolution of the
        structure search or a finer one.
        """
        columns = self.space.columns
        tables: list[Columns] = []
        for child, parents in graph.items():
            searched = tuple(columns.table_columns[parent] for parent in parents)
            finer = [(*searched, child), (*parents, child)]
            tables += dict.fromkeys(
                [(*searched, columns.table_columns[child]), *filter(self._is_small, finer)]
            )
        return self._fit_best(tables)

    def fit_strongest_parents(self, gains: Mapping[int, Mapping[int, float]]) -> dict[int, FittedFamily]:
        """Return each child's best tree over as many as can be counted of the parents with most `gains`."""
        columns = self.space.columns
        tables: list[Columns] = []
        for child, parent_gains in gains.items():
            for resolution in (range(len(columns.coarse_columns)), columns.table_columns):
                parents: list[int] = []
                for parent in sorted(parent_gains, key=lambda parent: -parent_gains[parent]):
                    if self._is_small((*(resolution[v] for v in (*parents, parent)), child)):
                        parents.append(parent)
                tables.append((*(resolution[parent] for parent in sorted(parents)), child))
        return self._fit_best(dict.fromkeys(tables))

    def _is_small(self, table: Columns) -> bool:
        max_cells = min(_MAX_CELLS, self.space.constraints.max_cells, 8 * self.statistics.row_count)
        return self.space.columns.count_cells(table) <= max_cells

    def _fit_best(self, tables: Iterable[Columns]) -> dict[int, FittedFamily]:
        space, tables = self.space, list(tables)
        children = [space.columns.get_variables(table)[-1] for table in tables]
        batch = RequestBatch.from_child_tables(tables, children, self.statistics.intervened)
        best: dict[int, FittedFamily] = {}
        for table, counts in zip(
            tables, count_tables(self.statistics, batch, "tables and trees"), strict=True
        ):
            *parents, child = variables = space.columns.get_variables(table)
            is_ordered = [self.is_ordered[parent] for parent in parents]
            family = fit_count_cpd(
                counts, parents, is_ordered, self.smoothing, space.constraints.required_neighbors[child]
            )
            groups = [np.empty(0)] * len(space.marginals)
            for variable, column in zip(variables, table, strict=True):
                groups[variable] = space.columns.columns[column][1]
            if child not in best or family.saving > best[child].saving:
                best[child] = refine_family(family, groups, groups[child], space.marginals[child])
        return best
