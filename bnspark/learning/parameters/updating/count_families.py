"""Tables and trees, which their counts determine."""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.structured import TreeCPD
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.result import Result
from bnspark.core.sufficient_statistics import FRACTIONAL_COUNTS, GROUPED_COUNTS, STATE_GROUPS
from bnspark.learning.cpds.count_cpds import fit_count_cpd
from bnspark.learning.cpds.fitted_family import FittedFamily
from bnspark.learning.cpds.refinement import refine_family
from bnspark.learning.parameters.estimation import estimate_probabilities, round_counts
from bnspark.learning.parameters.updating.config import UpdateConfig
from bnspark.statistics.block_statistics import BlockStatistics
from bnspark.statistics.grouping import GroupedColumns, group_states
from bnspark.statistics.requests import RequestBatch, count_tables

# By child: the counts over its `table_parents`, and for a table or a tree those over its groups of states.
type NewCounts = Mapping[int, tuple[np.ndarray, np.ndarray | None]]


def get_state_groups(result: Result, child: int) -> list[np.ndarray]:
    """Return, for each parent and then `child`, the groups of states over which its CPD is fitted."""
    shape = result.network.cpds[child].shape
    if (flat := result.statistics.get(child, {}).get(STATE_GROUPS)) is None:
        return list(map(np.arange, shape))
    return np.split(flat.astype(np.intp), np.cumsum(shape)[:-1])


def get_table_counts(result: Result, child: int) -> np.ndarray:
    """Return `Result.counts` of `child` before rounding, or zeros if there are none."""
    shape = [result.network.cardinalities[member] for member in (*result.table_parents[child], child)]
    if result.counts is None:
        return np.zeros(shape)
    return result.statistics.get(child, {}).get(FRACTIONAL_COUNTS, result.counts[child]).reshape(shape)


def get_grouped_counts(result: Result, child: int) -> np.ndarray:
    """Return the counts over the groups of `get_state_groups`, or zeros if there are none."""
    shape = [int(groups.max()) + 1 for groups in get_state_groups(result, child)]
    if (counts := result.statistics.get(child, {}).get(GROUPED_COUNTS)) is not None:
        return counts.reshape(shape)
    counts = get_table_counts(result, child)
    return counts.reshape(shape) if counts.size == prod(shape) else np.zeros(shape)


def merge_states(table: np.ndarray, groups: Sequence[np.ndarray]) -> np.ndarray:
    """Return the sums of `table` over the `groups` of each axis."""
    for axis, axis_groups in enumerate(groups):
        if (group_count := int(axis_groups.max()) + 1) < len(axis_groups):
            table = np.moveaxis(np.tensordot(table, np.eye(group_count)[axis_groups], (axis, 0)), -1, axis)
    return table


def count_new_rows(statistics: BlockStatistics, result: Result, children: Sequence[int]) -> NewCounts:
    """Return the counts of `children` in `statistics`, in which no cell may be missing."""
    columns, table_parents = GroupedColumns(statistics.cardinalities), result.table_parents
    tables = {child: [(*table_parents[child], child)] for child in children}
    for child in children:
        if isinstance(result.network.cpds[child], TabularCPD | TreeCPD):
            members = (*result.network.parents[child], child)
            tables[child].append(tuple(map(columns.add_column, members, get_state_groups(result, child))))
    requests = {table: child for child in children for table in tables[child]}
    batch = RequestBatch.from_child_tables(list(requests), list(requests.values()), statistics.intervened)
    with group_states(statistics, columns.columns) as grouped:
        counts = dict(
            zip(requests, count_tables(grouped, batch, "family counts", is_rounded=False), strict=True)
        )
    return {
        child: (counts[table], counts[others[0]] if others else None)
        for child, (table, *others) in tables.items()
    }


def fit_count_family(
    result: Result, child: int, counts: np.ndarray, marginal: np.ndarray, config: UpdateConfig
) -> ConditionalDistribution:
    """Return the CPD that learning selects for the grouped `counts`. `marginal` has the child's counts."""
    parents, groups = result.network.parents[child], get_state_groups(result, child)
    cpd: ConditionalDistribution | None = None
    if config.is_selecting or isinstance(result.network.cpds[child], TreeCPD):
        is_ordered = [config.is_ordered[parent] for parent in parents]
        cpd = fit_count_cpd(round_counts(counts), parents, is_ordered, config.smoothing, parents).cpd
    if not isinstance(cpd, TreeCPD):
        cpd = TabularCPD(estimate_probabilities(counts, config.smoothing))
    family = FittedFamily(tuple(range(len(parents))), cpd, 0.0)
    return refine_family(family, groups, groups[-1], marginal).cpd
