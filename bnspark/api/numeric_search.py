"""The structure search of a table that has numeric measurements."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bnspark.api.structure_search import SearchResult
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.graph.records import LearnedStructure, Parents, TraceStage
from bnspark.learning.continuous.cpd_fitting import ContinuousFitter
from bnspark.learning.continuous.incomplete import fit_incomplete_normal, prune_binned_graph
from bnspark.learning.continuous.parent_growth import grow_parents
from bnspark.learning.continuous.pipeline import create_mixed_model, learn_mixed_structure, summarize_values
from bnspark.learning.continuous.sample_model import NumericTable
from bnspark.learning.continuous.scorer import MixedModel
from bnspark.learning.cpds.arcs import update_structure
from bnspark.learning.cpds.fitted_family import FittedFamily
from bnspark.learning.parameters.estimation import estimate_probabilities
from bnspark.learning.structure.config import StructureConfig
from bnspark.learning.structure.pipeline import build_constraints
from bnspark.learning.structure.trace import Stage
from bnspark.preprocessing.pipeline import EncodedTable
from bnspark.settings import LearnSettings
from bnspark.statistics.moments import MomentStatistics
from bnspark.statistics.requests import RequestBatch, StatisticsProvider, count_tables


class NumericSearch:
    """Creating one takes the first pass over the values."""

    def __init__(
        self,
        encoded: EncodedTable,
        measurements: frozenset[int],
        latent_names: Sequence[str],
        config: StructureConfig,
        settings: LearnSettings,
    ) -> None:
        self.config, self.is_forced = config, settings.numeric == "gaussian"
        columns, self.smoothing, start_time = encoded.variables, settings.smoothing, time.perf_counter()
        self.names, has_latents = [*(column.name for column in columns), *latent_names], bool(latent_names)
        state_groups = [
            np.where(np.arange(len(codes)) < len(column.states), codes, -1)
            for codes, column in zip(encoded.coarse_codes, columns, strict=True)
        ]
        statistics = MomentStatistics(encoded.values, state_groups, settings.seed)
        self.table = table = NumericTable(columns, measurements, statistics, encoded.statistics.intervened)
        self.score = config.score.create_score(table.row_count, len(columns))
        is_numeric, is_complete = len(measurements) == len(columns), not any(encoded.has_missing_code)
        moments, self.sample = summarize_values(table, not (self.is_forced and is_numeric and is_complete))
        # None if the search needs structural EM over bins.
        self.model: MixedModel | None = None
        is_complete &= moments.counts[0] == table.row_count  # An infinite value counts as missing.
        if is_complete and not has_latents:
            self.model = create_mixed_model(
                table, moments, self.sample, self.is_forced, settings.cpd == "auto"
            )
        elif is_numeric and self.sample and not has_latents:
            linear = fit_incomplete_normal(table, self.sample, self.is_forced, config.constraints.conditioned)
            self.model = MixedModel(table, linear, None, self.is_forced, False) if linear else None
        self._seconds = time.perf_counter() - start_time

    def learn_structure(self, statistics: StatisticsProvider, graph: Parents | None) -> LearnedStructure:
        """Return the structure under `model`. `graph` is the fixed graph or the start of the search."""
        assert self.model is not None
        return learn_mixed_structure(statistics, self.names, self.config, graph, self.model)

    def verify_arcs(self, result: SearchResult, statistics: StatisticsProvider) -> SearchResult:
        """Return a result over bins without the arcs that the values do not support.

        In a series, it also gains arcs that only the values support. `statistics` has the coarse states.
        """
        config, structure, start_time = self.config, result.structure, time.perf_counter()
        if config.fixed_structure or not config.learner.allows_arc_changes or self.sample is None:
            return result
        cardinalities = [table.shape[-1] for table in result.tables]
        constraints = build_constraints(self.names, config, None).with_cardinalities(cardinalities)
        graph = structure.parents
        if constraints.conditioned:
            graph, added = grow_parents(self.table, self.sample, graph, self.score, constraints)
            structure = replace(structure, arcs=(*structure.arcs, *added))
        graph = prune_binned_graph(self.table, self.sample, graph, self.score, constraints)
        tables, counts = list(result.tables), list(result.counts)
        for child, table in _count_changed_families(result, graph, statistics).items():
            counts[child], tables[child] = table, estimate_probabilities(table, self.smoothing)
        families = [
            FittedFamily(parents, TabularCPD(table), 0.0)
            for parents, table in zip(graph, tables, strict=True)
        ]
        structure = update_structure(structure, families, constraints, self.table.intervened)
        stage = TraceStage(
            Stage.VERIFICATION.value, len(structure.arcs), None, 0, 0, time.perf_counter() - start_time
        )
        structure = replace(structure, trace=(*structure.trace, stage))
        return replace(result, structure=structure, tables=tuple(tables), counts=tuple(counts))

    def add_continuous_families(self, result: SearchResult) -> SearchResult:
        """Return `result` with the continuous CPDs. Their stage accounts for all passes over the values."""
        structure, start_time, model = result.structure, time.perf_counter(), self.model
        linear, sample_model = (model.linear, model.sample_model) if model else (None, None)
        max_cells, is_series = self.config.constraints.max_cells, bool(self.config.constraints.conditioned)
        fitter = ContinuousFitter(
            self.table, self.score, max_cells, self.is_forced, self.sample, linear, sample_model, is_series
        )
        families = fitter.fit_families(structure.parents)
        # With missing cells, a CPD over bins is credited with the drawn cells too. In a series it would
        # then replace a regression that predicts the next value better.
        is_final = self.is_forced or (model is None and is_series)
        settled = frozenset(child for child in families if is_final or (model and model.is_linear[child]))
        cost = 0, self.table.statistics.pass_count, self._seconds + time.perf_counter() - start_time
        note = f"{len(families):,} of {len(self.table.measurements):,} numeric variables are continuous."
        stage = TraceStage(
            Stage.CONTINUOUS_CPDS.value, len(structure.arcs), structure.description_length, *cost, note
        )
        structure = replace(structure, trace=(*structure.trace, stage))
        closed = frozenset(
            child
            for child, parents in enumerate(structure.parents)
            # In a series, another lag would make up for what the bins of a parent hide.
            if is_series and not self.table.measurements.isdisjoint(parents)
        )
        return replace(result, structure=structure, continuous=families, settled=settled, closed=closed)


def _count_changed_families(
    result: SearchResult, graph: Parents, statistics: StatisticsProvider
) -> dict[int, np.ndarray]:
    """Return the counts of the families that `graph` changes. A new parent needs the rows that have it."""
    counts, extended = {}, {}
    for child, (old, new) in enumerate(zip(result.structure.parents, graph, strict=True)):
        if not set(new) <= set(old):
            extended[child] = (*new, child)
        elif axes := tuple(axis for axis, parent in enumerate(old) if parent not in new):
            counts[child] = result.counts[child].sum(axis=axes)
    if extended:
        batch = RequestBatch.from_child_tables(list(extended.values()), list(extended), statistics.intervened)
        for child, table in zip(extended, count_tables(statistics, batch, "extended families"), strict=True):
            counts[child] = table[tuple(slice(result.tables[member].shape[-1]) for member in extended[child])]
    return counts
