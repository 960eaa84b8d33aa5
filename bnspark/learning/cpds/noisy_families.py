"""Give each declared variable its noisy-MAX CPD, and the causes that the search made its children.

A table cannot afford many parents, so the search over tables directs such arcs away from the variable.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bnspark.core.cpds.continuous import ContinuousDistribution
from bnspark.core.cpds.noisy_max import NoisyMaxCPD
from bnspark.core.graph.dag import find_cycle
from bnspark.core.graph.records import Arc
from bnspark.learning.cpds.config import CPDConfig
from bnspark.learning.cpds.count_cpds import compute_table_saving, fit_count_cpd
from bnspark.learning.cpds.fitted_family import FittedFamily
from bnspark.learning.cpds.noisy_max import MAX_PARENT_STATES, fit_noisy_max
from bnspark.learning.cpds.reversals import list_reversible_children
from bnspark.statistics.block_statistics import BlockStatistics
from bnspark.statistics.requests import RequestBatch, count_tables


def fit_noisy_families(
    statistics: BlockStatistics, families: Sequence[FittedFamily], arcs: Sequence[Arc], config: CPDConfig
) -> list[FittedFamily]:
    """Return `families` with a noisy-MAX CPD for each of `config.noisy_variables`.

    `arcs` are those of the structure search. They give the strengths that `families` lack.
    """
    naming_cost = math.log2(len(families))
    strengths = {(arc.source, arc.target): (arc.strength or 0.0) + naming_cost for arc in arcs}
    for child, family in enumerate(families):
        strengths |= {
            (parent, child): bits for parent, bits in zip(family.parents, family.strengths, strict=False)
        }
    selected = list(families)
    for variable in config.noisy_variables:
        for child, family in _select_causes(statistics, selected, variable, config).items():
            strengths.setdefault((child, variable), strengths.get((variable, child), 0.0))
            selected[child] = replace(
                family, strengths=tuple(strengths.get((parent, child), 0.0) for parent in family.parents)
            )
    return selected


def _select_causes(
    statistics: BlockStatistics, families: Sequence[FittedFamily], variable: int, config: CPDConfig
) -> dict[int, FittedFamily]:
    """Return the new family of each child that becomes a cause of `variable`, and then its own.

    All reversible arcs are reversed. The strongest are then restored while that shortens the description,
    since a true child says more about the variable than one of many causes does.
    """
    parents = families[variable].parents
    detached = _fit_detached_children(statistics, families, variable, config) if config.is_selecting else {}
    causes = sorted(detached, key=lambda child: detached[child].saving - families[child].saving)
    best = {variable: fit_noisy_max(statistics, variable, parents)}
    best_gain, previous_gain = best[variable].saving, -math.inf
    for first in range(len(causes)):
        changes = {child: detached[child] for child in causes[first:]}
        if not _is_admissible(families, changes, variable, config):
            continue
        family = fit_noisy_max(statistics, variable, [*parents, *changes])
        gain = family.saving + sum(new.saving - families[child].saving for child, new in changes.items())
        if gain <= previous_gain:
            break
        if (previous_gain := gain) > best_gain:
            best, best_gain = changes | {variable: family}, gain
    return best


def _fit_detached_children(
    statistics: BlockStatistics, families: Sequence[FittedFamily], variable: int, config: CPDConfig
) -> dict[int, FittedFamily]:
    """Return the family without `variable` of each reversible child that a table or a tree can describe."""
    graph, remaining = tuple(family.parents for family in families), {}
    for child in list_reversible_children(graph, variable, config.constraints):
        parents = [parent for parent in graph[child] if parent != variable]
        cell_count = math.prod(statistics.cardinalities[member] for member in (*parents, child))
        is_replaceable = not isinstance(families[child].cpd, ContinuousDistribution | NoisyMaxCPD)
        if is_replaceable and cell_count <= config.constraints.max_cells:
            remaining[child] = parents
    tables = [(*parents, child) for child, parents in remaining.items()]
    batch = RequestBatch.from_child_tables(tables, list(remaining), statistics.intervened)
    return {
        child: _fit_pruned_family(counts, table, config)
        for child, table, counts in zip(
            remaining, tables, count_tables(statistics, batch, "noisy-MAX causes"), strict=True
        )
    }


def _fit_pruned_family(counts: np.ndarray, family: Sequence[int], config: CPDConfig) -> FittedFamily:
    """Drop the parents whose gain is below their cost: causes may be dependent only given their effect."""
    *parents, child = family
    for axis in reversed(range(len(parents))):
        reduced = counts.sum(axis=axis)
        is_required = parents[axis] in config.constraints.required_neighbors[child]
        gain = compute_table_saving(counts) - compute_table_saving(reduced)
        if not is_required and gain < math.log2(len(config.variables)):
            counts = reduced
            del parents[axis]
    is_ordered = [config.is_ordered[parent] for parent in parents]
    return fit_count_cpd(counts, parents, is_ordered, config.smoothing, parents)


def _is_admissible(
    families: Sequence[FittedFamily], causes: Mapping[int, FittedFamily], variable: int, config: CPDConfig
) -> bool:
    graph = [causes.get(child, family).parents for child, family in enumerate(families)]
    parents = graph[variable] = (*graph[variable], *causes)
    return (
        len(parents) <= config.constraints.max_parents
        and sum(len(config.variables[parent].states) for parent in parents) <= MAX_PARENT_STATES
        and find_cycle(tuple(graph)) is None
    )
