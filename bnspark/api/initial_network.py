"""The initial network of a dynamic network: the CPDs of the lagged copies.

A copy whose parents in the transition network all lie within the window takes that CPD. The others lack part
of their past, which makes them depend on each other, so a small search on a sample finds their parents.
"""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import shortest_path

from bnspark.api.training import train_network
from bnspark.core.graph.dag import list_arcs, sort_topologically
from bnspark.core.graph.records import Parents
from bnspark.core.result import Result
from bnspark.engines.local.engine import create_local_dataset
from bnspark.learning.structure.config import StructureConfig
from bnspark.learning.structure.constraints.prior_knowledge import ConstraintConfig
from bnspark.learning.structure.learners import ClassicLearner
from bnspark.preprocessing.series.blocks import SeriesBlock
from bnspark.preprocessing.series.windows import OrderedSeries, WindowLayout, Windows
from bnspark.settings import LearnSettings

_MAX_PARENTS = 4
_MAX_DISTANCE = 2  # In the transition network, between a copy and a candidate parent.


def add_initial_network(
    result: Result,
    series: OrderedSeries,
    sample: SeriesBlock,
    allowed_arcs: np.ndarray,
    settings: LearnSettings,
) -> Result:
    """Return `result`, whose lagged copies are roots, with their CPDs in the initial network.

    `allowed_arcs` holds the constraints of the transition network, which apply at every lag.
    """
    layout, past_layout = series.create_layout(), series.create_layout(min_lag=1)
    indices = {variable: index for index, variable in enumerate(layout.variables)}
    past = [indices[variable] for variable in past_layout.variables]
    if len(past) == len(indices):
        return result
    # For each copy: the result that has its CPD, its index there, and the window's index of each variable.
    origins = {}
    for lag in range(1, series.dynamics.max_lag):
        shifted = _shift_variables(layout, lag)
        for child, parents in enumerate(result.network.parents):
            is_current = not layout.variables[child][1] and shifted[child] != child
            if is_current and shifted.keys() >= set(parents):
                origins[shifted[child]] = result, child, shifted
    candidates = _find_candidate_arcs(layout, result.network.parents, allowed_arcs)
    candidates[:, list(origins)] = False
    searched = _search_sample(series, past_layout, sample, candidates[np.ix_(past, past)], settings)
    for index, child in enumerate(past):
        if layout.variables[child][1]:
            origins.setdefault(child, (searched, index, dict(enumerate(past))))
    return _replace_families(result, origins)


def _shift_variables(layout: WindowLayout, lag: int) -> dict[int, int]:
    """Return the variable `lag` steps before each variable that has one. A static one maps to itself."""
    indices = {variable: index for index, variable in enumerate(layout.variables)}
    shifted = {
        index: indices.get((variable, base_lag + lag)) if (variable, 1) in indices else index
        for (variable, base_lag), index in indices.items()
    }
    return {index: other for index, other in shifted.items() if other is not None}


def _find_candidate_arcs(layout: WindowLayout, graph: Parents, allowed_arcs: np.ndarray) -> np.ndarray:
    """Return bool [parent, child]. Only columns that share an ancestor can be dependent."""
    columns, lags = np.array(layout.variables).T
    adjacency = np.eye(columns.max() + 1)
    for parent, child in list_arcs(graph):
        adjacency[columns[parent], columns[child]] = 1
    is_ancestor = np.isfinite(shortest_path(adjacency, unweighted=True)).astype(np.float32)
    is_near = shortest_path(adjacency, directed=False, unweighted=True) <= _MAX_DISTANCE
    is_related = (is_near & (is_ancestor.T @ is_ancestor > 0))[np.ix_(columns, columns)]
    # Within a step, arcs follow the order of the transition network, so that its CPDs add no cycle.
    ranks = np.argsort(sort_topologically(graph))
    current = np.flatnonzero(lags == 0)
    is_exogenous = ~allowed_arcs.any(axis=0)
    allowed_arcs = allowed_arcs & ((ranks[:, None] < ranks) | is_exogenous[:, None])
    candidates = np.zeros_like(allowed_arcs)
    for lag in range(1, lags.max() + 1):
        sources, shifted = map(np.array, zip(*_shift_variables(layout, lag).items(), strict=True))
        is_child = np.isin(sources, current) & (sources != shifted)
        candidates[np.ix_(shifted, shifted[is_child])] = allowed_arcs[np.ix_(sources, sources[is_child])]
    return candidates & is_related


def _search_sample(
    series: OrderedSeries,
    layout: WindowLayout,
    sample: SeriesBlock,
    candidates: np.ndarray,
    settings: LearnSettings,
) -> Result:
    windows, max_parents = Windows(layout, sample), min(settings.max_parents or _MAX_PARENTS, _MAX_PARENTS)
    row_count = windows.row_count if windows.weights is None else int(windows.weights.sum())
    constraints = ConstraintConfig(
        max_parents=max_parents,
        max_cells=settings.max_cells,
        allowed_arcs=candidates,
        conditioned=frozenset(range(len(candidates))),
    )
    config = StructureConfig(ClassicLearner(), constraints=constraints).with_dense_score()
    with ExitStack() as cleanup:
        encoded = series.encode_windows(layout, create_local_dataset([sample]), row_count, cleanup)
        encoded.statistics.is_logged = False
        settings = replace(settings, target=None, noisy_or=(), noisy_max=())
        return train_network(encoded, (), None, config, settings).result


def _replace_families(result: Result, origins: Mapping[int, tuple[Result, int, Mapping[int, int]]]) -> Result:
    network, approximations = result.network, dict(result.approximations)
    parents, cpds, counts = list(network.parents), list(network.cpds), list(result.counts or ())
    statistics = dict(result.statistics)
    for child, (origin, index, indices) in origins.items():
        assert origin.counts is not None
        parents[child] = tuple(indices[parent] for parent in origin.network.parents[index])
        cpds[child], counts[child] = origin.network.cpds[index], origin.counts[index]
        if approximation := origin.approximations.get(index):
            subset = tuple(indices[parent] for parent in approximation.parents)
            approximations[child] = approximation._replace(parents=subset)
        statistics.pop(child, None)
        if index in origin.statistics:
            statistics[child] = origin.statistics[index]
    network = replace(network, parents=tuple(parents), cpds=tuple(cpds))
    return replace(
        result, network=network, counts=tuple(counts), statistics=statistics, approximations=approximations
    )
