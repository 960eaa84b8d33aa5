"""The missingness model, updated from the rows in which an indicator's parents are observed."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from bnspark.core.missingness import MissingnessMechanism
from bnspark.core.result import Result
from bnspark.core.variables import Treatment
from bnspark.learning.parameters.updating.config import UpdateConfig
from bnspark.learning.parameters.updating.count_families import get_table_counts
from bnspark.statistics.encoded_rows import EncodedRowStatistics
from bnspark.statistics.grouping import GroupedColumns, group_states
from bnspark.statistics.requests import RequestBatch, count_tables


def list_applicable_mechanisms(result: Result, absent: Collection[int]) -> list[MissingnessMechanism]:
    """Return the mechanisms without those that involve the missingness of an absent column."""
    excluded = set(absent)
    while dependents := {
        mechanism.variable
        for mechanism in result.missingness
        if mechanism.variable not in excluded and excluded.intersection(mechanism.indicator_parents)
    }:
        excluded |= dependents
    return [mechanism for mechanism in result.missingness if mechanism.variable not in excluded]


def update_mechanisms(
    result: Result, rows: EncodedRowStatistics, absent: Collection[int], config: UpdateConfig
) -> tuple[MissingnessMechanism, ...]:
    """Return a mechanism for each column that has had an unknown cell. An absent one keeps its rates."""
    cardinalities, known = result.network.cardinalities, {item.variable: item for item in result.missingness}
    for variable in config.children:
        is_column = result.variables[variable].treatment != Treatment.LATENT
        if rows.has_missing_code[variable] and is_column and variable not in known:
            counts = get_table_counts(result, variable).reshape(-1, cardinalities[variable]).sum(axis=0)
            known[variable] = MissingnessMechanism(variable, tuple(counts.tolist()), 0, (), (), np.array(0.0))
    mechanisms = [known[variable] for variable in sorted(known) if variable in config.children]
    columns, tables = GroupedColumns(rows.stored.cardinalities), []
    for mechanism in mechanisms:
        indicators = (
            columns.add_column(member, np.arange(rows.stored.cardinalities[member]) // cardinalities[member])
            for member in (*mechanism.indicator_parents, mechanism.variable)
        )
        tables += [(mechanism.variable,), (*mechanism.parents, *indicators)]
    if not tables:
        return result.missingness
    with group_states(rows.stored, columns.columns) as statistics:
        answers = count_tables(statistics, RequestBatch.from_variable_lists(tables), "missing cells")
    applicable = {item.variable for item in list_applicable_mechanisms(result, absent)}
    for mechanism, state_counts, table in zip(mechanisms, answers[::2], answers[1::2], strict=True):
        is_informative = mechanism.variable in applicable or not (
            mechanism.variable in absent or mechanism.indicator_parents
        )
        known[mechanism.variable] = _add_rows(mechanism, state_counts, table * is_informative, config)
    return tuple(known[variable] for variable in sorted(known))


def _add_rows(
    mechanism: MissingnessMechanism, state_counts: np.ndarray, table: np.ndarray, config: UpdateConfig
) -> MissingnessMechanism:
    """The old rows' counts by parent are not stored, so they are taken in the proportions of the new rows."""
    old_counts = config.forgetting_factor * np.array([*mechanism.observed_counts, mechanism.missing_count])
    counts = np.rint(old_counts + _resize_table(state_counts, old_counts.shape)).astype(np.int64).tolist()
    table = _resize_table(table, (*mechanism.probabilities.shape, 2))
    new_counts = table.sum(axis=-1)
    weights = new_counts * old_counts.sum() / state_counts.sum() + bool(mechanism.probabilities.ndim)
    probabilities = np.divide(
        weights * mechanism.probabilities + table[..., 1],
        weights + new_counts,
        out=np.array(mechanism.probabilities, float),
        where=new_counts > 0,
    )
    return replace(
        mechanism, observed_counts=tuple(counts[:-1]), missing_count=counts[-1], probabilities=probabilities
    )


def _resize_table(table: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Cut off the codes of missing parents, and add zeros for the indicators that are never set."""
    table = table[tuple(map(slice, shape))]
    return np.pad(table, [(0, size - present) for size, present in zip(shape, table.shape, strict=True)])
