"""The learning pipeline, which the job file, the command and `bnspark.learn` share."""

from __future__ import annotations

import os
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from bnspark import logging
from bnspark.api.context import ExecutionContext, is_spark_frame, resolve_address
from bnspark.api.export import save_result
from bnspark.api.initial_structure import InitialStructure, read_initial_structure
from bnspark.api.latent_variables import collect_latent_columns
from bnspark.api.model import Model
from bnspark.api.outputs import get_input_path, resolve_output
from bnspark.api.signatures import expose_settings
from bnspark.api.weights import record_sampling_weights, rescale_counts, resolve_weights
from bnspark.core.execution import InputTable
from bnspark.core.filesystem import Location
from bnspark.core.graph.records import TraceStage
from bnspark.core.network import Network
from bnspark.core.redaction import redact_secrets
from bnspark.core.result import Result
from bnspark.core.variables import ColumnEncoding
from bnspark.errors import BnsparkError, DataError, SettingsError
from bnspark.learning.structure.constraints.prior_knowledge import get_constrained_columns
from bnspark.persistence.publishing import check_output
from bnspark.persistence.run_record import build_run_record
from bnspark.preprocessing.cell_counts import format_names
from bnspark.preprocessing.column_roles import assign_roles
from bnspark.preprocessing.dates.calendar_names import (
    create_calendar_names,
    expand_constraints,
    expand_pairs,
    group_calendar_variables,
)
from bnspark.preprocessing.dates.calendar_scan import describe_unknown_orders
from bnspark.preprocessing.pipeline import EncodedTable, encode_table
from bnspark.preprocessing.series.detection import describe_serial_dependence
from bnspark.settings import LearnSettings, parse_file, resolve_settings
from bnspark.storage.files import read_bytes
from bnspark.storage.locations import Uri

if TYPE_CHECKING:
    from pandas import DataFrame
    from pyspark.sql import SparkSession

    from bnspark.api.training import TrainedNetwork
    from bnspark.learning.structure.config import StructureConfig


@dataclass(frozen=True)
class _TrainingRun:
    """The validated configuration and the encoded rows of one run."""

    settings: LearnSettings  # With the scale of sampling weights.
    config: StructureConfig
    table: InputTable
    encoded: EncodedTable
    latent_columns: tuple[ColumnEncoding, ...]
    initial_structure: InitialStructure | None
    destination: Location | None
    encoding_stage: TraceStage


@expose_settings(LearnSettings)
def learn(
    data: Any,
    output: Uri | None = None,
    *,
    config: Uri | None = None,
    spark: SparkSession | None = None,
    **options: Any,
) -> Model:
    """Learn the structure and the parameters of a Bayesian network from every row of a table.

    Args:
        data: A path, a glob, a URI, a catalog table's name, a Spark or pandas DataFrame, Arrow data or a
            `TableSource`.
        output: The directory in which to publish the result. By default nothing is written.
        config: A TOML, YAML or JSON file of settings.
        spark: A session to use. It is not stopped or reconfigured.
        **options: The settings of docs/settings.md, which override those in `config`.

    Returns:
        The learned model.

    Raises:
        SettingsError: A setting, a constraint or `output` is invalid.
        DataError: The table or the initial structure cannot be read.
        BnsparkError: Spark fails, or the result cannot be written.
    """
    session = data.sparkSession if is_spark_frame(data) else spark
    with ExecutionContext(resolve_address(options), session) as context:
        return learn_model(data, output, read_settings(config, options, context), context)


@expose_settings(LearnSettings)
def profile(
    data: Any, *, config: Uri | None = None, spark: SparkSession | None = None, **options: Any
) -> DataFrame:
    """Report how `learn` would encode each column, without learning or writing anything.

    Args:
        data: A table, as for `learn`.
        config: A TOML, YAML or JSON file of settings.
        spark: A session to use. It is not stopped or reconfigured.
        **options: The settings of docs/settings.md, which override those in `config`.

    Returns:
        One row for each input column, with its treatment, the reason for it and its states.

    Raises:
        SettingsError: A setting or a constraint is invalid.
        DataError: The table cannot be read.
    """
    with ExecutionContext(resolve_address(options), spark) as context:
        columns, _ = profile_table(data, read_settings(config, options, context), context)
    model = Model(Result(Network.from_tables((), (), (), ()), columns, ()))
    return model.columns.drop(columns=["position", "parents"])


def learn_model(data: Any, output: Uri | None, settings: LearnSettings, context: ExecutionContext) -> Model:
    """Run the pipeline: encode, learn the structure, fit the parameters, evaluate and publish."""
    if settings.event_column is not None:
        from bnspark.api.event_learning import learn_event_log

        return Model(learn_event_log(data, output, settings, context))
    with logging.show_progress(settings.quiet), _prepare_run(data, output, settings, context) as run:
        notes = _log_notes(run, settings)
        trained = _train_network(run, settings)
        notes += trained.notes
        for message in trained.warnings:
            notes.append(message)
            warnings.warn(message, stacklevel=3)
        result = replace(trained.result, trace=(run.encoding_stage, *trained.result.trace))
        result = record_sampling_weights(result, run.encoded, notes)
        holdout = _evaluate_holdout(result, run, run.settings, notes) if settings.holdout else None
        totals = {
            "rows": run.encoded.statistics.row_count,
            "passes": sum(stage.passes for stage in result.trace),
            "tables": sum(stage.tables for stage in result.trace),
        }
        manifest = build_run_record(
            data, run.table.engine, totals, trained.structure, settings, notes, holdout
        )
        result = replace(result, manifest=manifest | context.input_record)
        if run.destination is not None:
            logging.log_step("writing the result")
            save_result(result, run.destination, overwrite=settings.overwrite)
        return Model(result)


def profile_table(
    data: Any, settings: LearnSettings, context: ExecutionContext
) -> tuple[tuple[ColumnEncoding, ...], int]:
    """Return the encoding of every column, and the row count."""
    if settings.event_column is not None:
        from bnspark.api.event_learning import profile_event_log

        return profile_event_log(data, settings, context)
    with logging.show_progress(settings.quiet), _prepare_run(data, None, settings, context) as run:
        return (*run.encoded.columns, *run.latent_columns), run.encoded.statistics.row_count


def read_settings(config: Uri | None, options: Mapping[str, Any], context: ExecutionContext) -> LearnSettings:
    """Return the settings in the file `config`, overridden by `options`. Raises SettingsError."""
    if config is None:
        return resolve_settings(LearnSettings, options)
    try:
        content = read_bytes(context.resolve_location(config, local_first=True))
    except DataError as error:
        raise SettingsError(str(error)) from None
    return resolve_settings(LearnSettings, parse_file(redact_secrets(os.fspath(config)), content), options)


@contextmanager
def _prepare_run(
    data: Any, output: Uri | None, settings: LearnSettings, context: ExecutionContext
) -> Iterator[_TrainingRun]:
    """Run every check that needs no rows, then scan and encode the table."""
    from bnspark.api.training import selects_cpds
    from bnspark.learning.structure.config import StructureConfig
    from bnspark.learning.structure.pipeline import build_constraints

    config = StructureConfig.from_settings(settings)
    with context.open_table(data, settings) as table:
        start_time = time.perf_counter()
        destination = None
        if output is not None:
            destination = resolve_output(output, context, input_path=get_input_path(data, settings))
            check_output(destination, settings.overwrite)
        initial = read_initial_structure(settings, context)
        fixed_names = (
            {column.name for column in initial.variables} if initial and settings.structure else set()
        )
        column_names = [*table.schema.names, *create_calendar_names(table.schema, settings)]
        latent_columns = collect_latent_columns(settings, initial, column_names)
        latent_names = [column.name for column in latent_columns]
        constrained_names = get_constrained_columns(config.constraints) | fixed_names
        roles = assign_roles(table.schema, settings, constrained_names, latent_names, table.is_csv)
        names = [*roles.possible_variables, *latent_names]
        if settings.time_column is None:  # The lagged variables are known only after the scan.
            build_constraints(names, config, initial.restrict_to(names) if initial else None)
        settings = resolve_weights(settings, table)
        with encode_table(
            table, roles, settings, initial.bins if initial else {}, selects_cpds(settings, latent_columns)
        ) as encoded:
            stage = TraceStage("read and encode", None, None, 0, 0, time.perf_counter() - start_time)
            if groups := group_calendar_variables(encoded.columns):
                config = StructureConfig.from_settings(expand_constraints(settings, groups))
                initial = initial and replace(initial, arcs=expand_pairs(initial.arcs, groups))
            yield _TrainingRun(
                settings, config, encoded.table, encoded, latent_columns, initial, destination, stage
            )


def _train_network(run: _TrainingRun, settings: LearnSettings) -> TrainedNetwork:
    from bnspark.api.training import train_network

    if settings.time_column is None:
        return train_network(run.encoded, run.latent_columns, run.initial_structure, run.config, settings)
    if settings.latent:
        from bnspark.api.state_space_learning import train_state_space_model

        return train_state_space_model(run.encoded, run.latent_columns[0], run.config.constraints, settings)
    from bnspark.api.series_learning import train_dynamic_network

    return train_dynamic_network(run.encoded, run.initial_structure, run.config, settings)


def _log_notes(run: _TrainingRun, settings: LearnSettings) -> list[str]:
    """Log and return notes on the start model, the target and the hold-out split."""
    notes = describe_unknown_orders(run.encoded.columns)
    if run.initial_structure and settings.start_from:
        if run.initial_structure.network is not None:
            logging.log_note(
                "`start_from` keeps the bins and starts from the graph, but the probabilities come from "
                "this table alone. To add rows to the old counts, use `update`."
            )
        notes += run.initial_structure.describe_differences((*run.encoded.variables, *run.latent_columns))
    if names := [column.name for column in run.latent_columns if column.name not in dict(settings.latent)]:
        notes.append(
            f"The table has no column for these variables, so they are latent: {format_names(names)}."
        )
    if any(column.name == settings.target and column.edges for column in run.encoded.variables):
        notes.append(f"The target '{settings.target}' is numeric, so its classes are bins.")
    input_names = [column.name for column in run.encoded.variables if column.source_column is None]
    notes += describe_serial_dependence(run.encoded.first_rows, input_names)
    splitter = run.encoded.splitter
    if splitter and splitter.group_column is not None and settings.holdout_by is None:
        notes.append(
            f"The ID column '{splitter.group_column}' repeats, so the hold-out takes whole groups of "
            "rows by it. Set `holdout_by` to group by another column."
        )
    for note in notes:
        logging.log_note(note)
    return notes


def _evaluate_holdout(
    result: Result, run: _TrainingRun, settings: LearnSettings, notes: list[str]
) -> dict[str, Any] | None:
    """Return the hold-out metrics. On failure, warn, append the cause to `notes` and return None."""
    from bnspark.evaluation.holdout import evaluate_held_out

    logging.log_step("evaluating on the held-out rows")
    try:
        if result.dynamics is not None:
            from bnspark.api.series_holdout import evaluate_held_out_series

            return evaluate_held_out_series(result, run.encoded, settings)
        return rescale_counts(
            evaluate_held_out(result, run.encoded.table, run.encoded, settings), settings.weight
        )
    except BnsparkError as error:  # The network is still valid, and may have taken hours to learn.
        notes.append(f"The hold-out could not be evaluated. {error}")
        warnings.warn(notes[-1], stacklevel=4)
        return None
