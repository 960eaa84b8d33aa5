"""Learn a model with a latent state over time. docs/forecasting.md describes the method."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bnspark import logging
from bnspark.api.dynamic_building import add_dynamics
from bnspark.api.series_learning import create_dynamics
from bnspark.api.state_space_network import StateFamilies, convert_fit
from bnspark.api.training import TrainedNetwork
from bnspark.core.bin_values import get_bin_values
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.dynamics import format_lagged_name
from bnspark.core.graph.records import Arc, LearnedStructure, TraceStage
from bnspark.core.network import Network
from bnspark.core.result import Result
from bnspark.core.variables import ColumnEncoding
from bnspark.errors import DataError
from bnspark.learning.parameters.estimation import estimate_probabilities
from bnspark.learning.structure.constraints.prior_knowledge import ConstraintConfig, StructureConstraints
from bnspark.preprocessing.cell_counts import format_names
from bnspark.preprocessing.pipeline import EncodedTable
from bnspark.preprocessing.series.steps import format_step
from bnspark.preprocessing.series.tables import order_series
from bnspark.settings import LearnSettings
from bnspark.temporal.series_rows import KEY_COLUMNS
from bnspark.temporal.state_space.em import Fit, StateSpaceEM, count_parameters
from bnspark.temporal.state_space.models import HiddenMarkovModel, LinearModel
from bnspark.temporal.state_space.readings import (
    ReadingEncoder,
    ReadingSummary,
    merge_summaries,
    summarize_blocks,
)


def train_state_space_model(
    encoded: EncodedTable,
    latent: ColumnEncoding,
    constraints: ConstraintConfig,
    settings: LearnSettings,
) -> TrainedNetwork:
    """Fit a hidden Markov model, or for a continuous `latent` a linear Gaussian state-space model."""
    assert encoded.times is not None
    start_time, variables = time.monotonic(), encoded.variables
    dynamics = replace(create_dynamics(encoded.times, settings), max_lag=1)
    names = [column.name for column in variables]
    measurements = [index for index, column in enumerate(variables) if column.is_measurement]
    is_allowed = StructureConstraints.from_config(constraints, [*names, latent.name]).allowed_arcs[-1, :-1]
    encoder = ReadingEncoder(variables, measurements, settings, encoded.splitter)
    split_columns = encoded.splitter.required_columns if encoded.splitter else ()
    table = order_series(encoded.table, dynamics, settings)
    logging.log_step("ordering the rows in time")
    blocks = table.cache_chunks(list(dict.fromkeys([*names, *split_columns, *KEY_COLUMNS])), encoder)
    try:
        summarize = partial(summarize_blocks, [len(column.states) for column in variables])
        summary = blocks.aggregate_items(summarize, merge_summaries, "order the rows")
        if summary is None or summary.step_count == summary.series_count:
            raise DataError(f"No series has two steps of {format_step(dynamics)}. Check `time_step`.")
        em = StateSpaceEM(blocks, summary, settings.seed, start_time + (settings.time_limit or math.inf))
        logging.log_step(f"fitting '{latent.name}' by EM")
        fit = em.fit_blocks(_fit_sample(em, encoder, is_allowed, dict(settings.latent)[latent.name]))
    finally:
        blocks.unpersist()
    static = tuple(name for name, is_varying in zip(names, summary.is_varying, strict=True) if not is_varying)
    families = convert_fit(fit, latent, encoder, settings.smoothing)
    result = _build_result(encoded, families, _list_arcs(em, fit), summary, settings.smoothing)
    result = add_dynamics(result, replace(dynamics, static_variables=static))
    bits = _compute_description_length(fit, encoder, summary)
    outcome = f"EM {'converged' if fit.is_converged else 'did not converge'} in {em.pass_count} passes."
    cost = 0, em.pass_count + 1, time.monotonic() - start_time
    result = replace(
        result, trace=(TraceStage("fit the latent state", len(result.arcs), bits, *cost, outcome),)
    )
    structure = LearnedStructure(
        result.network.parents, result.arcs, bits, cut_short=time.monotonic() > em.deadline
    )
    notes = _log_notes(
        result, [name for index, name in enumerate(names) if index not in fit.model.children], settings
    )
    warnings = (
        () if fit.is_converged else (f"{outcome} The rows may determine the latent state only weakly.",)
    )
    return TrainedNetwork(result, structure, (*encoded.times.warnings, *warnings), notes)


def _fit_sample(
    em: StateSpaceEM, encoder: ReadingEncoder, is_allowed: np.ndarray, cardinality: int | str
) -> Fit:
    variables, measurements = encoder.variables, encoder.measurements
    children = frozenset(np.flatnonzero(is_allowed & em.summary.is_varying).tolist())
    children &= frozenset(measurements) if cardinality == "continuous" else children
    if not children:
        raise DataError(
            f"`latent` needs a {'continuous ' * (cardinality == 'continuous')}column that changes over time, "
            "and that prior knowledge allows as its child."
        )
    resolutions = [
        get_bin_values(variables[index]).resolution / encoder.get_scale(index)[1] for index in measurements
    ]
    fields = [len(column.states) for column in variables], measurements, np.array(resolutions), children
    if cardinality == "continuous":
        return em.fit_sample(LinearModel(*fields))
    if cardinality == "auto":
        return em.select_state_count(HiddenMarkovModel(*fields, 2))
    return em.fit_sample(HiddenMarkovModel(*fields, int(cardinality)))


def _list_arcs(em: StateSpaceEM, fit: Fit) -> tuple[Arc, ...]:
    """The latent variable follows the observed ones, and its lagged copy follows it."""
    (transition, links), latent = fit.model.compute_links(fit.statistics), len(fit.model.cardinalities)
    pairs = {(latent, child): links[child] for child in sorted(links)} | {(latent + 1, latent): transition}
    return tuple(Arc(*pair, True, em.compute_net_gain(link) / math.log(2)) for pair, link in pairs.items())


def _build_result(
    encoded: EncodedTable,
    families: StateFamilies,
    arcs: tuple[Arc, ...],
    summary: ReadingSummary,
    smoothing: float | None,
) -> Result:
    """The counts divide each state's observed count among the latent states, as the CPDs imply."""
    latent, marginal, cpds, counts = len(encoded.variables), families.marginal[:, None], [], []
    for variable, state_counts in enumerate(summary.state_counts):
        if variable in families.emissions:
            cpds.append(families.emissions[variable])
            joint = marginal * cpds[-1].to_table() + 1e-300
            counts.append(
                np.diff(np.rint(joint.cumsum(axis=0) / joint.sum(axis=0) * state_counts), axis=0, prepend=0)
            )
        else:
            cpds.append(TabularCPD(estimate_probabilities(state_counts, smoothing)))
            counts.append(state_counts)
    counts.append(marginal * families.transition.to_table() * (summary.step_count - summary.series_count))
    counts.append(families.initial.to_table() * summary.series_count)
    latents = families.column, replace(families.column, name=format_lagged_name(families.column.name, 1))
    variables = (*encoded.variables, *latents)
    network = Network(
        tuple(column.name for column in variables),
        tuple(column.states for column in variables),
        (*((latent,) * (variable in families.emissions) for variable in range(latent)), (latent + 1,), ()),
        (*cpds, families.transition, families.initial),
    )
    return Result(
        network,
        (*encoded.columns, *latents),
        arcs,
        tuple(np.rint(table).astype(np.int64) for table in counts),
    )


def _compute_description_length(fit: Fit, encoder: ReadingEncoder, summary: ReadingSummary) -> float:
    """Return BIC in bits. A variable without an arc is described by the frequencies of its states."""
    nats = count_parameters(fit) * math.log(summary.step_count) / 2 - fit.log_likelihood
    for variable, counts in enumerate(summary.state_counts):
        if variable not in fit.model.children:
            nats -= counts @ np.log(counts.clip(1) / max(counts.sum(), 1))
        elif variable in encoder.measurements:
            nats += counts.sum() * math.log(encoder.get_scale(variable)[1])
    return float(nats) / math.log(2)


def _log_notes(result: Result, unlinked_names: Sequence[str], settings: LearnSettings) -> tuple[str, ...]:
    assert result.dynamics is not None
    (name, _), notes = settings.latent[0], [f"A step is {format_step(result.dynamics)}."]
    if settings.max_lag > 1:
        notes.append(f"'{name}' carries the whole past, so `max_lag` is reduced to 1.")
    if unlinked_names:
        notes.append(
            f"These columns have no arc from '{name}', and so none at all: {format_names(unlinked_names)}."
        )
    for note in notes:
        logging.log_note(note)
    return tuple(notes)
