"""Decide from the model check which variables get candidates other than their tables.

A search over tables leaves a few discrepancies even where tables generated the rows. Repairing those adds
false arcs and gains almost nothing, so they are only recorded. Repair needs a pattern that tables cannot fit.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnspark.core.graph.dag import get_children
from bnspark.core.graph.records import Parents
from bnspark.learning.cpds.config import CPDConfig
from bnspark.learning.cpds.fitted_family import FittedFamily
from bnspark.learning.cpds.model_check import ModelCheck

_MAX_SMALL_ROW_COUNT = 1 << 16  # Up to this, the target gets an additive candidate even if the check passes.
_MAX_PARAMETER_COST = 0.05  # Nats per row. A given family whose table costs more gets an additive candidate.

# A larger pair table often fails only because the rows are too few for its family's table.
_MAX_SMALL_PAIR_CELLS = 16
_MAX_FAILED_FRACTION = 0.2  # Of all pairs.
_MAX_SIGNIFICANT_FRACTION, _SIGNIFICANT_SCORE = 0.1, 3.09  # Only small pairs count, at p < 0.001.
_MAX_DIVERGENCE = 0.05  # Nats per row, of one small pair.
# The information that the network omits from pairs that it makes nearly independent, for each variable.
_MAX_OMITTED_NATS, _MAX_OMITTED_NATS_PER_ROW = 25.0, 0.001
_WEAK_PAIR_NATS, _MAX_PAIR_NATS = 2.0, 5.0

_MIN_PARENT_COUNT, _MIN_FAILED_TABLE_ROWS, _MIN_TABLE_ROWS = 4, 100, 512
_MIN_HUB_PAIR_COUNT, _MIN_HUB_NATS, _MAX_HUB_RATIO = 6, 25.0, 0.25


class Hub(NamedTuple):
    """A variable through which the network implies a dependence between independent neighbors."""

    excess_nats: float  # The implied information of those pairs, minus the counted one.
    suspects: list[int]  # Its children that are independent of most of its other neighbors.


def list_misfit_variables(
    config: CPDConfig, families: Sequence[FittedFamily], check: ModelCheck, row_count: int
) -> set[int]:
    """Return the variables that get further candidates."""
    if not config.is_selecting:
        return set()
    children = set(config.noisy_variables)  # Additive models find their parents.
    is_small = check.observed.cardinalities[check.observed.pairs].prod(axis=1) <= _MAX_SMALL_PAIR_CELLS
    failed = check.failed
    has_bins = any(
        column.is_continuous or groups[-1] + 1 < len(groups)
        for column, groups in zip(config.variables, config.coarse_states, strict=True)
    )
    if not has_bins and config.fixed_graph is None:
        if _has_widespread_misfit(check, is_small, row_count):
            return set(range(len(families))) - config.constraints.conditioned
        failed = failed[is_small[failed] & (check.divergences[failed] > _MAX_DIVERGENCE)]
    children.update(check.observed.pairs[failed].ravel().tolist())
    children.update(_list_large_families(families, check))
    if config.fixed_graph is None:
        children.update(find_hubs(tuple(family.parents for family in families), check))
    if config.target is not None and (children or len(check.failed) or row_count <= _MAX_SMALL_ROW_COUNT):
        children.add(config.target)
    for child, parents in enumerate(config.fixed_graph or ()):
        cost = families[child].cpd.parameter_count * math.log(row_count) / 2
        if parents != families[child].parents or (
            len(parents) > 1 and cost > _MAX_PARAMETER_COST * row_count
        ):
            children.add(child)
    return children - config.settled - config.constraints.conditioned


def find_hubs(graph: Parents, check: ModelCheck) -> dict[int, Hub]:
    """Return the variables whose children may be parents that their tables could not afford.

    Each pair of such neighbors is only slightly dependent in the network, so their information is summed.
    """
    hubs, observed = {}, check.observed
    for variable, children in enumerate(get_children(graph)):
        neighbors = np.array([*children, *graph[variable]])
        if not children or math.comb(len(neighbors), 2) < _MIN_HUB_PAIR_COUNT:
            continue
        indices = observed.find_pairs(neighbors[: len(children), None], neighbors)  # [child, neighbor]
        is_independent = (indices >= 0) & observed.is_independent[indices]
        pairs = np.unique(indices[is_independent])
        counted, implied = observed.information[pairs].sum(), check.implied_information[pairs].sum()
        noise = math.sqrt(observed.degrees_of_freedom[pairs].sum() / 2)
        if (
            len(pairs) >= _MIN_HUB_PAIR_COUNT
            and implied - counted > max(_MIN_HUB_NATS, 4 * noise)
            and counted < _MAX_HUB_RATIO * implied
        ):
            is_suspect = 2 * is_independent.sum(axis=1) >= len(neighbors) - 1
            hubs[variable] = Hub(implied - counted, neighbors[: len(children)][is_suspect].tolist())
    return {variable: hub for variable, hub in hubs.items() if hub.suspects}


def _list_large_families(families: Sequence[FittedFamily], check: ModelCheck) -> list[int]:
    """Return the variables whose tables over many parents are very large, or large and in a failed pair.

    Pair tables barely show the error of such a table's sparse rows, but an intervention gives them weight.
    """
    failed = set(check.observed.pairs[check.failed].ravel().tolist())
    return [
        child
        for child, family in enumerate(families)
        if len(family.parents) >= _MIN_PARENT_COUNT + (child not in failed)
        and math.prod(family.cpd.shape[:-1])
        >= (_MIN_FAILED_TABLE_ROWS if child in failed else _MIN_TABLE_ROWS)
    ]


def _has_widespread_misfit(check: ModelCheck, is_small: np.ndarray, row_count: int) -> bool:
    """Return whether many pairs differ clearly, or very many differ slightly, as among rare items."""
    if len(check.failed) > _MAX_FAILED_FRACTION * len(is_small):
        return True
    if (check.scores[is_small] > _SIGNIFICANT_SCORE).sum() > _MAX_SIGNIFICANT_FRACTION * len(is_small):
        return True
    # A smaller sample from the network limits what can be resolved, so information is on its scale.
    scale = min(check.implied.row_counts.max() / check.observed.row_counts.max(), 1)
    counted, implied = scale * check.observed.information, scale * check.implied_information
    is_weak = is_small & ((implied < _WEAK_PAIR_NATS) if scale == 1 else (counted < _MAX_PAIR_NATS))
    omitted = np.minimum(counted - implied, _MAX_PAIR_NATS)[is_weak]
    limit = max(_MAX_OMITTED_NATS, _MAX_OMITTED_NATS_PER_ROW * row_count * scale)
    return bool(2 * omitted.sum() > limit * len(check.observed.cardinalities))
