"""Learn the structure and the CPDs from an encoded table, which may be incomplete."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from bnspark.api.arc_posterior import log_posterior_notes
from bnspark.api.initial_structure import InitialStructure
from bnspark.api.latent_variables import assign_state_numbers
from bnspark.api.noisy_variables import find_noisy_variables
from bnspark.api.structure_search import search_structure
from bnspark.core.graph.records import LearnedStructure, Parents
from bnspark.core.result import Result
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.value_sampling import SampledRows
from bnspark.learning.cpds.complete_rows import CompleteRows
from bnspark.learning.cpds.config import CPDConfig
from bnspark.learning.cpds.pipeline import CPDLearner
from bnspark.learning.structure.config import StructureConfig
from bnspark.learning.structure.constraints.prior_knowledge import StructureConstraints
from bnspark.learning.structure.pipeline import build_constraints
from bnspark.preprocessing.parsing.numbers import parse_numbers, to_string_array
from bnspark.preprocessing.pipeline import EncodedTable
from bnspark.settings import LearnSettings


@dataclass(frozen=True)
class TrainedNetwork:
    result: Result  # Without a manifest.
    structure: LearnedStructure
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # Already logged.


def selects_cpds(settings: LearnSettings, latent_columns: Sequence[ColumnEncoding]) -> bool:
    """Return whether CPDs other than tables are considered.

    `smoothing=0`, and `smoothing` with a given structure, ask for the textbook estimate of each table.
    """
    has_textbook_tables = settings.smoothing == 0 or (
        settings.structure and "smoothing" in settings.explicit_names
    )
    return settings.cpd == "auto" and not latent_columns and not has_textbook_tables


def train_network(
    encoded: EncodedTable,
    latent_columns: Sequence[ColumnEncoding],
    initial: InitialStructure | None,
    config: StructureConfig,
    settings: LearnSettings,
    conditioned_rows: SampledRows | None = None,
) -> TrainedNetwork:
    """Search for the structure, then check the network and select its CPDs. See `CPDConfig` for the rows."""
    names = [column.name for column in (*encoded.variables, *latent_columns)]
    deadline, is_selecting = (
        time.monotonic() + (config.time_limit or math.inf),
        selects_cpds(settings, latent_columns),
    )
    noisy_variables = find_noisy_variables(settings, initial, (*encoded.variables, *latent_columns))
    if max(encoded.statistics.cardinalities) <= 2:
        # Additive CPDs suit binary variables, and sparse tables would only multiply the candidate families.
        config = config.with_dense_score()
    given = graph = initial.restrict_to(names) if initial else None
    if given and config.fixed_structure and is_selecting:
        graph = _drop_uncountable_parents(given, encoded, settings.max_cells)
    with ExitStack() as cleanup:
        search = search_structure(encoded, latent_columns, initial, graph, config, settings, cleanup)
        latent_columns = [
            assign_state_numbers(column, table.shape[-1])
            for column, table in zip(latent_columns, search.tables[len(encoded.variables) :], strict=True)
        ]
        variables = (*encoded.variables, *latent_columns)
        target = names.index(settings.target) if settings.target in names else None
        if encoded.statistics.intervened:  # Arcs are then read as causes, and further ones seldom are.
            closed = set(range(len(names))) - {target, *noisy_variables}
            search = replace(search, closed=search.closed | closed)
        fixed_graph = None if config.learner.allows_arc_changes else search.structure.parents
        fixed_graph = (
            tuple(map(tuple, map(sorted, given))) if given and config.fixed_structure else fixed_graph
        )
        coarse_codes = (*encoded.coarse_codes, *(np.arange(len(column.states)) for column in latent_columns))
        cpd_config = CPDConfig(
            variables=variables,
            coarse_states=[
                codes[: len(column.states)] for codes, column in zip(coarse_codes, variables, strict=True)
            ],
            is_ordered=list(map(has_ordered_states, variables)),
            constraints=_fix_arcs(search.restrict_arcs(build_constraints(names, config, None)), fixed_graph),
            fixed_graph=fixed_graph,
            is_selecting=is_selecting,
            noisy_variables=noisy_variables,
            settled=search.settled,
            target=target,
            smoothing=settings.smoothing,
            min_strength=config.min_strength,
            deadline=deadline,
            conditioned_rows=conditioned_rows,
        )
        rows = CompleteRows(
            encoded.statistics,
            encoded.has_missing_code,
            search.incomplete,
            settings.seed,
            settings.pass_megabytes,
            cleanup,
        )
        result, structure = CPDLearner(
            cpd_config,
            search.structure,
            search.tables,
            search.counts,
            search.mechanisms,
            search.continuous,
            encoded.statistics,
            encoded.values,
            rows,
        ).learn_cpds()
    structure = replace(
        structure, cut_short=structure.cut_short or (is_selecting and time.monotonic() > deadline)
    )
    result = replace(result, columns=(*encoded.columns, *latent_columns))
    if (posterior := structure.posterior) is None:
        return TrainedNetwork(result, structure, search.warnings)
    notes = log_posterior_notes(result, search)
    result = replace(result, arc_probabilities=posterior.arcs)
    return TrainedNetwork(result, structure, (*search.warnings, *posterior.warnings), notes)


def has_ordered_states(column: ColumnEncoding) -> bool:
    """Numbers are ordered, unless there are so many that some share a state, as with codes."""
    if column.edges:
        return True
    return len(column.states) > 2 and not np.isnan(parse_numbers(to_string_array(list(column.states)))).any()


def _drop_uncountable_parents(graph: Parents, encoded: EncodedTable, max_cells: int) -> Parents:
    """Return `graph` without the families that only an additive CPD can hold."""
    sizes = [
        int(codes[len(column.states) - 1]) + 1
        for codes, column in zip(encoded.coarse_codes, encoded.variables, strict=True)
    ]
    return tuple(
        parents if math.prod(sizes[variable] for variable in (*parents, child)) <= max_cells else ()
        for child, parents in enumerate(graph)
    )


def _fix_arcs(constraints: StructureConstraints, graph: Parents | None) -> StructureConstraints:
    if graph is None:
        return constraints
    allowed_arcs = np.zeros_like(constraints.allowed_arcs)
    for child, parents in enumerate(graph):
        allowed_arcs[list(parents), child] = True
    edges = np.argwhere(np.triu(allowed_arcs | allowed_arcs.T)).tolist()
    return replace(constraints, allowed_arcs=allowed_arcs, required_edges=tuple((x, y) for x, y in edges))
