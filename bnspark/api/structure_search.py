"""The first phase of learning: the structure search on coarse bins, by structural EM if cells are missing."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from bnspark.api.initial_structure import InitialStructure
from bnspark.api.latent_variables import align_given_tables
from bnspark.core.graph.records import LearnedStructure, Parents, TraceStage
from bnspark.core.missingness import MissingnessMechanism
from bnspark.core.variables import ColumnEncoding
from bnspark.learning.cpds.fitted_family import FittedFamily
from bnspark.learning.parameters.estimation import fit_tables
from bnspark.learning.structure.config import StructureConfig
from bnspark.learning.structure.constraints.prior_knowledge import StructureConstraints
from bnspark.learning.structure.pipeline import run_structure_learning
from bnspark.preprocessing.pipeline import EncodedTable
from bnspark.settings import LearnSettings
from bnspark.statistics.block_statistics import BlockStatistics
from bnspark.statistics.distinct_rows import merge_equal_rows
from bnspark.statistics.grouping import group_states

if TYPE_CHECKING:
    from bnspark.statistics.incomplete.provider import IncompleteStatistics

_MAX_RANGE = 1e100


@dataclass(frozen=True)
class SearchResult:
    """A network over the coarse states. The tables of the variables in `continuous` may be omitted."""

    structure: LearnedStructure
    tables: tuple[np.ndarray, ...]
    counts: tuple[np.ndarray, ...]
    mechanisms: tuple[MissingnessMechanism, ...] = ()
    warnings: tuple[str, ...] = ()
    continuous: Mapping[int, FittedFamily] = field(default_factory=dict)  # Over the fine states.
    settled: frozenset[int] = frozenset()  # Those in `continuous` that are linear Gaussian on all rows.
    closed: frozenset[int] = frozenset()  # The selection of CPDs must not give them further parents.
    incomplete: "IncompleteStatistics | None" = None  # What EM ran on. It stays open until `cleanup` ends.

    def restrict_arcs(self, constraints: StructureConstraints) -> StructureConstraints:
        """Return `constraints`, under which the variables in `closed` may have only their present parents."""
        allowed_arcs = constraints.allowed_arcs.copy()
        for child in self.closed:
            allowed_arcs[:, child] = np.isin(range(len(allowed_arcs)), self.structure.parents[child])
        return replace(constraints, allowed_arcs=allowed_arcs)


def search_structure(
    encoded: EncodedTable,
    latent_columns: Sequence[ColumnEncoding],
    initial: InitialStructure | None,
    graph: Parents | None,
    config: StructureConfig,
    settings: LearnSettings,
    cleanup: ExitStack,
) -> SearchResult:
    """Learn from counts if every cell is observed, and otherwise by structural EM.

    `graph` is the fixed graph or the start of the search, as read from `initial`.
    """
    names = [column.name for column in (*encoded.variables, *latent_columns)]
    measurements = _select_measurements(encoded)

    @cache
    def get_coarse_statistics() -> BlockStatistics:
        return cleanup.enter_context(group_states(encoded.statistics, list(enumerate(encoded.coarse_codes))))

    def search_bins() -> SearchResult:
        statistics = get_coarse_statistics()
        if latent_columns or any(encoded.has_missing_code):
            return _search_by_em(
                statistics, encoded, latent_columns, initial, graph, config, settings, cleanup
            )
        with nullcontext(statistics) if config.fixed_structure else merge_equal_rows(statistics) as merged:
            structure = run_structure_learning(merged, names, config, graph)
            return _fit_searched_tables(merged, SearchResult(structure, (), ()), settings)

    if not measurements:
        return search_bins()
    from bnspark.api.numeric_search import NumericSearch

    config = config.with_dense_score()  # Cheap cells would turn what a bin hides into arcs.
    numeric = NumericSearch(encoded, measurements, names[len(encoded.variables) :], config, settings)
    if numeric.model is None:
        return numeric.add_continuous_families(numeric.verify_arcs(search_bins(), get_coarse_statistics()))
    if graph and initial and config.fixed_structure:  # A continuous CPD may have more parents than a table.
        given = initial.restrict_to(names)
        graph = tuple(given[child] if child in measurements else graph[child] for child in range(len(graph)))
    # Without discrete variables, the search counts no table.
    statistics = encoded.statistics if len(measurements) == len(names) else get_coarse_statistics()
    result = numeric.add_continuous_families(SearchResult(numeric.learn_structure(statistics, graph), (), ()))
    if len(result.continuous) == len(names):
        omitted = (np.empty(0, np.int64),) * len(names)
        return replace(result, tables=omitted, counts=omitted)
    return _fit_searched_tables(get_coarse_statistics(), result, settings)


def _select_measurements(encoded: EncodedTable) -> frozenset[int]:
    """Return the continuous variables whose states are all bins, and whose variance a float can hold."""
    return frozenset(
        variable
        for variable, (low, high) in encoded.values.extents.items()
        if len(encoded.variables[variable].states) == len(encoded.variables[variable].edges) + 1
        and 1 / _MAX_RANGE < high - low < _MAX_RANGE
    )


def _fit_searched_tables(
    statistics: BlockStatistics, result: SearchResult, settings: LearnSettings
) -> SearchResult:
    """Return `result` with the tables of the variables that have no continuous CPD."""
    structure, start_time, initial_pass_count = result.structure, time.perf_counter(), statistics.pass_count
    graph = tuple(
        () if child in result.continuous else parents for child, parents in enumerate(structure.parents)
    )
    tables, counts = fit_tables(statistics, graph, settings.smoothing)
    cost = len(counts), statistics.pass_count - initial_pass_count, time.perf_counter() - start_time
    stage = TraceStage("fit probabilities", len(structure.arcs), structure.description_length, *cost)
    structure = replace(structure, trace=(*structure.trace, stage))
    return replace(result, structure=structure, tables=tables, counts=counts)


def _search_by_em(
    stored: BlockStatistics,
    encoded: EncodedTable,
    latent_columns: Sequence[ColumnEncoding],
    initial: InitialStructure | None,
    graph: Parents | None,
    config: StructureConfig,
    settings: LearnSettings,
    cleanup: ExitStack,
) -> SearchResult:
    from bnspark.learning.incomplete.latent import LatentVariable
    from bnspark.learning.incomplete.pipeline import learn_from_incomplete_data
    from bnspark.statistics.incomplete.provider import open_incomplete_statistics

    variables = (*encoded.variables, *latent_columns)
    latents = [
        LatentVariable(index, len(column.states) or None, has_labels=column.name not in dict(settings.latent))
        for index, column in enumerate(latent_columns, len(encoded.variables))
    ]
    given_tables = None
    if initial and initial.network is not None and graph and any(latent.has_labels for latent in latents):
        given_tables = align_given_tables(initial.network, variables, graph)
    statistics = cleanup.enter_context(
        open_incomplete_statistics(
            stored, encoded.has_missing_code, len(latents), settings.seed, settings.pass_megabytes
        )
    )
    names = [column.name for column in variables]
    fit = learn_from_incomplete_data(
        statistics, names, config, settings.smoothing, graph, latents, given_tables
    )
    return SearchResult(
        fit.structure, fit.tables, fit.counts, fit.mechanisms, fit.warnings, incomplete=statistics
    )
