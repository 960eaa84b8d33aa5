"""The `update` and `refit` operations: new rows under a model's graph and encoding."""

import time
import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bnspark import logging
from bnspark.api.context import ExecutionContext
from bnspark.api.export import save_result
from bnspark.api.new_rows import open_new_rows
from bnspark.api.outputs import check_overwrite_applies, get_input_path, resolve_output
from bnspark.api.training import has_ordered_states
from bnspark.core.filesystem import Location
from bnspark.core.graph.dag import find_ancestors
from bnspark.core.graph.records import TraceStage
from bnspark.core.redaction import redact_secrets
from bnspark.core.result import Result
from bnspark.core.sufficient_statistics import OBSERVED_ROWS
from bnspark.core.variables import Treatment
from bnspark.errors import PACKAGE_PREFIX, AnswerWarning, DataError, SettingsError
from bnspark.learning.cpds.tabulation import count_target_tables
from bnspark.learning.parameters.updating.config import UpdateConfig
from bnspark.learning.parameters.updating.pipeline import update_parameters
from bnspark.learning.structure.config import StructureConfig
from bnspark.persistence.approximation import complete_approximations
from bnspark.persistence.publishing import check_output
from bnspark.preprocessing.cell_counts import format_names, summarize_cells
from bnspark.preprocessing.dates.calendar_table import add_calendar_columns
from bnspark.preprocessing.masking import count_state_rows
from bnspark.preprocessing.series.tables import add_lag_columns
from bnspark.settings import LearnSettings
from bnspark.settings.definitions import SCORES
from bnspark.settings.updating import UpdateSettings
from bnspark.statistics.encoded_rows import EncodedRowStatistics
from bnspark.storage.locations import Uri


def update_result(
    result: Result, data: Any, output: Uri | None, settings: UpdateSettings, context: ExecutionContext
) -> Result:
    """Return `result` with the rows of `data` added, and publish it in `output`. See `Model.update`."""
    check_overwrite_applies(output, settings)
    _check_updatable(result, settings.forgetting_factor)
    result, start_time = complete_approximations(result), time.perf_counter()
    with logging.show_progress(settings.quiet):
        with context.open_table(data, settings) as source:
            input_path = get_input_path(data, settings)
            destination = _resolve_destination(result, output, input_path, settings, context)
            table = add_lag_columns(
                add_calendar_columns(source, result.columns, settings.null_values), result, settings
            )
            logging.log_step("reading and encoding the new rows")
            with open_new_rows(result, table, settings) as rows:
                record = {
                    "input": input_path and redact_secrets(input_path),
                    **context.input_record,
                    "engine": table.engine,
                    "rows": rows.row_count,
                    "forgetting_factor": settings.forgetting_factor,
                    **summarize_cells(result.variables, rows.summary.cell_counts, table.schema.names, None),
                }
                updated, unchanged_names = _add_rows(result, rows, table.schema.names, settings)
                record["unchanged_variables"] = unchanged_names
        cost = rows.stored.table_count, rows.stored.pass_count, time.perf_counter() - start_time
        updated = _record_update(
            updated, record, TraceStage("update", len(result.arcs), None, *cost), settings
        )
        if destination is not None:
            logging.log_step("writing the result")
            save_result(updated, destination, overwrite=settings.overwrite)
    return updated


def _check_updatable(result: Result, forgetting_factor: float) -> None:
    if any(column.lag and column.treatment == Treatment.LATENT for column in result.variables):
        raise SettingsError("A model with a latent state over time cannot be updated. Learn it again.")
    advice = "To fit it to the new rows alone, set `forgetting_factor=0`, or call `refit`."
    if forgetting_factor and result.manifest.get("edits"):
        raise SettingsError(f"This model was edited, so its counts no longer describe its CPDs. {advice}")
    if forgetting_factor and result.counts is None:
        raise SettingsError(
            f"This model has no counts to add rows to, since it is from a network file or from code. {advice}"
        )


def _resolve_destination(
    result: Result,
    output: Uri | None,
    input_path: str | None,
    settings: UpdateSettings,
    context: ExecutionContext,
) -> Location | None:
    """The model's own directory is a valid output, since a new run replaces the old one atomically."""
    if output is None:
        return None
    is_same_directory = context.resolve_location(output).uri == result.source_uri
    destination = resolve_output(
        output, context, input_path=input_path, results=[] if is_same_directory else [result]
    )
    check_output(destination, settings.overwrite)
    return destination


def _add_rows(
    result: Result, rows: EncodedRowStatistics, column_names: Collection[str], settings: UpdateSettings
) -> tuple[Result, list[str]]:
    """Return the updated result, and the variables about whose CPDs the rows say nothing."""
    names, factor = result.network.names, settings.forgetting_factor
    observed = [variable for variable, counts in enumerate(rows.summary.state_row_counts) if counts.any()]
    if not observed:
        raise DataError("No cell of the input holds a value that the model knows.")
    decisions = result.decision_problem.decisions if result.decision_problem else {}
    children = sorted((find_ancestors(result.network.parents, observed) | set(observed)) - set(decisions))
    absent = {variable for variable, name in enumerate(names) if name not in column_names}
    updated = update_parameters(result, rows, _create_config(result, children, rows, settings), absent)

    statistics = dict(updated.statistics)
    for variable, counts in enumerate(map(np.add, count_state_rows(result), rows.summary.state_row_counts)):
        statistics[variable] = {**statistics.get(variable, {}), OBSERVED_ROWS: counts}
    target = result.manifest.get("settings", {}).get("target")
    target_counts = {}
    if result.target_counts and target in names:
        new_counts = count_target_tables(rows.stored, result.network.cardinalities, names.index(target))
        for variable, counts in result.target_counts.items():
            target_counts[variable] = np.rint(factor * counts).astype(np.int64) + new_counts[variable]
    unchanged_names = [
        names[variable] for variable in sorted(set(range(len(names))).difference(children, decisions))
    ]
    return replace(updated, statistics=statistics, target_counts=target_counts), unchanged_names


def _create_config(
    result: Result, children: list[int], rows: EncodedRowStatistics, settings: UpdateSettings
) -> UpdateConfig:
    """Apply the settings that the model was learned with. A network file has none."""
    learned, variables = result.manifest.get("settings", {}), result.variables
    smoothing = learned.get("smoothing") if settings.smoothing is None else settings.smoothing
    old_row_count = settings.forgetting_factor * (result.manifest.get("rows") or 0)
    has_textbook_tables = smoothing == 0 or (learned.get("structure") and smoothing is not None)
    has_latents = any(column.treatment == Treatment.LATENT for column in variables)
    score = None
    if learned.get("numeric") == "auto":
        name = learned["score"] if learned.get("score") in SCORES else LearnSettings.score
        score_config = StructureConfig.from_settings(LearnSettings(score=name)).score
        score = score_config.create_score(round(old_row_count + rows.row_count), len(variables))
    return UpdateConfig(
        children=children,
        forgetting_factor=settings.forgetting_factor,
        old_row_count=old_row_count,
        is_ordered=list(map(has_ordered_states, variables)),
        smoothing=smoothing,
        is_selecting=learned.get("cpd") == "auto" and not has_textbook_tables and not has_latents,
        score=score,
    )


def _record_update(
    result: Result, record: Mapping[str, Any], stage: TraceStage, settings: UpdateSettings
) -> Result:
    """Drop what was measured with the old parameters, and note what still describes the old rows."""
    old, factor = result.manifest, settings.forgetting_factor
    problems = describe_problems(record)
    for problem in problems:
        warnings.warn(problem, AnswerWarning, skip_file_prefixes=(PACKAGE_PREFIX,))
    manifest = {
        **{key: value for key, value in old.items() if key not in ("edits", "files", "run")},
        "rows": round(factor * (old.get("rows") or 0)) + record["rows"],
        "description_length": None,
        "holdout": None,
        "updates": [*old.get("updates", ()), dict(record)],
    }
    if settings.smoothing is not None:
        manifest["settings"] = {**old.get("settings", {}), "smoothing": settings.smoothing}
    notes = [note for note in old.get("notes", ()) if not note.startswith(("Update ", "Edited: "))]
    if "updates" not in old and any(arc.strength is not None for arc in result.arcs):
        notes.append(
            f"The graph, the strengths of its arcs and the encoding were learned from "
            f"{old.get('rows') or 0:,} rows. The probabilities were updated since, without a model check or "
            "a hold-out evaluation."
        )
    manifest["notes"] = [
        *notes,
        " ".join([f"Update {len(manifest['updates'])}: {describe_update(record)}", *problems]),
    ]
    return replace(result, manifest=manifest, trace=(*result.trace, stage), discrepancies=None)


def describe_update(record: Mapping[str, Any]) -> str:
    """Return a sentence about an entry of the manifest's `updates`."""
    factor, row_count = record["forgetting_factor"], record["rows"]
    if not factor:
        return f"refitted to {row_count:,} rows."
    return f"added {row_count:,} rows" + f", with the older rows weighted by {factor:g}" * (factor < 1) + "."


def describe_problems(record: Mapping[str, Any]) -> list[str]:
    """Return sentences on the cells that an update could not use. They quote no value, which may be rare."""
    unseen = [f"{name} ({count:,})" for name, count in record["unseen_cells"].items()]
    problems = {
        "Values that the model has no state for were counted as unknown, in: {}. To give them states, learn "
        "again with `structure` set to this model.": unseen,
        "The input lacks these columns, whose values were treated as unknown: {}.": record["absent_columns"],
        "The input says nothing about these variables, whose CPDs are unchanged: {}.": record[
            "unchanged_variables"
        ],
    }
    return [template.format(format_names(names)) for template, names in problems.items() if names]
