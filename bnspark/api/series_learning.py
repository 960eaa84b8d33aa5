"""Learn a dynamic network from a table over time. docs/time.md describes the method."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from bnspark import logging
from bnspark.api.initial_network import add_initial_network
from bnspark.api.initial_structure import InitialStructure
from bnspark.api.training import TrainedNetwork, train_network
from bnspark.core.dynamics import Dynamics, Resampling
from bnspark.core.graph.records import TraceStage
from bnspark.core.result import Result
from bnspark.core.variables import ColumnEncoding
from bnspark.errors import DataError
from bnspark.inference.value_sampling import SampledRows
from bnspark.learning.continuous.drift import find_unrelated_arcs
from bnspark.learning.structure.config import StructureConfig
from bnspark.learning.structure.constraints.lags import expand_over_lags
from bnspark.learning.structure.pipeline import build_constraints
from bnspark.preprocessing.cell_counts import format_names
from bnspark.preprocessing.pipeline import EncodedTable
from bnspark.preprocessing.series.steps import format_step, infer_step
from bnspark.preprocessing.series.times import TimeProfile
from bnspark.preprocessing.series.windows import OrderedSeries, Windows, order_encoded_rows
from bnspark.settings import LearnSettings

_MAX_CHECKED_CELLS, _MAX_CHECKED_ROWS = 1 << 22, 1 << 17


def create_dynamics(profile: TimeProfile, settings: LearnSettings) -> Dynamics:
    """Return the time axis for `profile`. Raises DataError if the step cannot be inferred."""
    intervals, reader = profile.sample.compute_intervals(), profile.reader
    if not len(intervals) and settings.time_step is None:
        raise DataError(
            f"The step cannot be inferred: no series has two distinct times in '{reader.time_column}'. "
            "Check `time_column` and `entity_column`, or set `time_step`."
        )
    step, resampling = infer_step(intervals, settings.time_step)
    return Dynamics(
        reader.time_column,
        reader.entity_column,
        settings.max_lag,
        step,
        reader.has_timestamps,
        resampling,
        date_order=reader.date_order,
    )


def train_dynamic_network(
    encoded: EncodedTable, initial: InitialStructure | None, config: StructureConfig, settings: LearnSettings
) -> TrainedNetwork:
    """Order the rows of `encoded`, learn the transition network from windows, and add the initial one."""
    assert encoded.times is not None
    start_time = time.perf_counter()
    with ExitStack() as cleanup:
        series = order_encoded_rows(encoded, create_dynamics(encoded.times, settings), encoded.times, cleanup)
        notes = _describe_series(series, encoded.times, settings)
        for note in notes:
            logging.log_note(note)
        layout, sample = series.create_layout(), series.collect_sample()
        windows = series.encode_windows(layout, series.blocks, series.summary.window_weight, cleanup)
        ordering = TraceStage("order in time", None, None, 0, 0, time.perf_counter() - start_time)
        # EM draws a missing lagged cell from its posterior, so it needs the initial network throughout.
        is_incomplete = any(windows.has_missing_code)
        constraints = expand_over_lags(config.constraints, windows.variables, is_incomplete)
        past_rows = _read_conditioned_rows(Windows(layout, sample), windows.variables)
        config = replace(config, constraints=constraints)
        if not config.fixed_structure and (is_incomplete or settings.numeric == "bins"):
            config = _forbid_unrelated_arcs(config, windows.variables, past_rows)
        allowed_arcs = build_constraints(
            [column.name for column in windows.variables], config, None
        ).allowed_arcs
        trained = train_network(windows, (), initial, config, settings, past_rows)
    result = _select_transition_records(replace(trained.result, dynamics=series.dynamics))
    result = replace(result, trace=(ordering, *result.trace))
    if not is_incomplete:
        logging.log_step("learning the initial network")
        start_time = time.perf_counter()
        result = add_initial_network(result, series, sample, allowed_arcs, settings)
        stage = TraceStage("initial network", len(result.arcs), None, 0, 0, time.perf_counter() - start_time)
        result = replace(result, trace=(*result.trace, stage))
    return TrainedNetwork(result, trained.structure, (*encoded.times.warnings, *trained.warnings), notes)


def _forbid_unrelated_arcs(
    config: StructureConfig, variables: Sequence[ColumnEncoding], rows: SampledRows
) -> StructureConfig:
    """Return `config` without the arcs into drifting variables that only their bins would support."""
    constraints = build_constraints([column.name for column in variables], config, None)
    is_unrelated = find_unrelated_arcs(variables, rows)
    for x, y in constraints.required_edges:
        is_unrelated[x, y] = is_unrelated[y, x] = False
    allowed_arcs = constraints.allowed_arcs & ~is_unrelated
    return replace(config, constraints=replace(config.constraints, allowed_arcs=allowed_arcs))


def _read_conditioned_rows(sample: Windows, variables: Sequence[ColumnEncoding]) -> SampledRows:
    """Return windows of equal weight, for the model check to draw the current step from."""
    row_count = min(_MAX_CHECKED_CELLS // len(variables), _MAX_CHECKED_ROWS)
    rows = np.arange(min(sample.row_count, row_count))
    if sample.weights is not None:
        probabilities = sample.weights / sample.weights.sum()
        rows = np.random.default_rng(0).choice(sample.row_count, row_count, p=probabilities)
    return SampledRows(
        np.array([sample.read_codes(variable)[rows] for variable in range(len(variables))]),
        {index: sample.read_values(index)[rows] for index, column in enumerate(variables) if column.edges},
    )


def _select_transition_records(result: Result) -> Result:
    """Return `result` without the records that concern only lagged copies."""
    lags = [column.lag for column in result.variables]
    return replace(
        result,
        arcs=tuple(arc for arc in result.arcs if not lags[arc.target]),
        absent_links=tuple(link for link in result.absent_links if not lags[link.target]),
        independences=tuple(test for test in result.independences if not (lags[test.x] and lags[test.y])),
    )


def _describe_series(series: OrderedSeries, profile: TimeProfile, settings: LearnSettings) -> tuple[str, ...]:
    dynamics, summary = series.dynamics, series.summary
    origin = "" if settings.time_step else " (inferred; `time_step` sets it)"
    notes = [
        f"A step is {format_step(dynamics)}{origin}. The transition network is learned from "
        f"{summary.window_count:,} windows of {dynamics.max_lag + 1:,} consecutive steps."
    ]
    if dynamics.resampling == Resampling.LAST or summary.superseded_count:
        notes.append(
            "The readings are resampled: the last reading in each step represents it, and a step without a "
            f"reading is a hole. This leaves out {summary.superseded_count:,} of {profile.row_count:,} rows."
        )
    names = [column.name for column in series.encoded.variables if len(column.states) > 1]
    if static := [name for name in names if name in dynamics.static_variables]:
        notes.append(
            f"These columns are constant for each entity, so they have no lags: {format_names(static)}."
        )
    return tuple(notes)
