"""The count table of each family, and a smaller one for each CPD that does not expand within `max_cells`."""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from bnspark.core.graph.records import Arc
from bnspark.core.result import TabularApproximation
from bnspark.learning.cpds.config import CPDConfig
from bnspark.learning.cpds.fitted_family import FittedFamily
from bnspark.learning.parameters.estimation import estimate_probabilities
from bnspark.statistics.requests import RequestBatch, StatisticsProvider, count_tables

_MAX_APPROXIMATION_CELLS = 20_000


def count_families(
    statistics: StatisticsProvider,
    families: Mapping[int, FittedFamily],
    arcs: Sequence[Arc],
    config: CPDConfig,
) -> tuple[dict[int, np.ndarray], dict[int, TabularApproximation]]:
    """Return the counts and the approximations, by variable. An approximation has the strongest parents.

    If `statistics` has missing cells, a table counts the rows that have its whole family.
    """
    strengths = {(arc.source, arc.target): arc.strength or 0.0 for arc in arcs}
    cardinalities, max_cells, parents = config.cardinalities, config.constraints.max_cells, {}
    for child, family in families.items():
        parents[child] = family.parents
        if prod(family.cpd.shape) > max_cells:
            ranked = sorted(family.parents, key=lambda parent: -strengths[parent, child])
            parents[child] = _select_parents(
                child, ranked, cardinalities, min(max_cells, _MAX_APPROXIMATION_CELLS)
            )
    tables = [(*family, child) for child, family in parents.items()]
    batch = RequestBatch.from_child_tables(tables, list(parents), statistics.intervened)
    counts = {
        table[-1]: np.ascontiguousarray(cells[tuple(slice(cardinalities[variable]) for variable in table)])
        for table, cells in zip(tables, count_tables(statistics, batch, "family counts"), strict=True)
    }
    return counts, {
        child: TabularApproximation(family, estimate_probabilities(counts[child], config.smoothing))
        for child, family in parents.items()
        if family != families[child].parents
    }


def _select_parents(
    child: int, ranked: Sequence[int], cardinalities: Sequence[int], max_cells: int
) -> tuple[int, ...]:
    selected, cell_count = [], cardinalities[child]
    for parent in ranked:
        if cell_count * cardinalities[parent] <= max_cells:
            selected.append(parent)
            cell_count *= cardinalities[parent]
    return tuple(sorted(selected))


def count_target_tables(
    stored: StatisticsProvider, cardinalities: Sequence[int], target: int | None
) -> dict[int, np.ndarray]:
    """Return `Result.target_counts`. `stored` has no latent variable, and may have missing cells."""
    column_count = len(stored.cardinalities)
    if target is None or target >= column_count or column_count == 1:
        return {}
    variables = [variable for variable in range(column_count) if variable != target]
    batch = RequestBatch.from_variable_lists([(target, variable) for variable in variables])
    return {
        variable: np.ascontiguousarray(table[: cardinalities[target], : cardinalities[variable]].T)
        for variable, table in zip(
            variables, count_tables(stored, batch, "the target by each variable"), strict=True
        )
    }
