"""The data that the page receives. Fields are selected explicitly, so that no other value can leak."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.gaussian import GaussianCPD
from bnspark.core.cpds.structured import StructuredCPD
from bnspark.core.diagram import DecisionProblem
from bnspark.core.dynamics import Dynamics, find_current_variables
from bnspark.core.events import EventResult
from bnspark.core.graph.records import AbsentLink, Arc, ArcProbability, TraceStage
from bnspark.core.missingness import MissingnessMechanism
from bnspark.core.redaction import redact_secrets
from bnspark.core.result import Result
from bnspark.core.variables import MIN_VALUE_ROWS, ColumnEncoding
from bnspark.report.arrays import pack_arrays
from bnspark.report.command import build_repeat_command
from bnspark.report.continuous import build_value_arrays, list_resolutions, serialize_equation
from bnspark.report.event_log import serialize_event_log, serialize_triggers
from bnspark.report.observed_rates import build_target_arrays, summarize_model_check
from bnspark.report.separations import build_separation_arrays
from bnspark.report.structured_cpds import build_term_arrays, list_omitted_cpds
from bnspark.report.tables import build_table_arrays, compute_marginals, has_complete_tables
from bnspark.report.views import plan_views
from bnspark.report.widths import compute_arc_widths

MAX_ABSENT_LINKS = 5_000  # The page includes those with the highest frequency.
MAX_ARC_PROBABILITIES = 10_000  # The page includes the highest.
MAX_CONFUSION_CELLS = 2_000  # The page includes those with the highest count.
MAX_UTILITY_CELLS = 10_000  # The page omits the values of a larger utility.
MAX_MISSING_RATES = 100  # The page omits a larger table of missing rates.

_RUN_KEYS = ("rows", "engine", "passes", "tables", "score", "description_length", "cut_short", "versions")
_HOLDOUT_KEYS = (
    *("rows", "log_likelihood", "impossible_rows", "baseline_log_likelihood"),
    *("target_rows", "accuracy", "log_loss", "auc", "base_rate", "unknown_target_rows"),
    "curves",
    *("rmse", "mae", "coverage", "interval_level"),
    *("rows_also_in_training", "rows_also_in_training_exact", "group_column"),
)
_REPLICATES_NOTE = re.compile(r"(\d+) of \d+ replicates\.")


def build_page_content(result: Result) -> dict[str, Any]:
    """Return the JSON-serializable data that scripts/model.js reads."""
    network, manifest = result.network, result.manifest
    name = None if isinstance(result, EventResult) else manifest.get("settings", {}).get("target")
    target = network.names.index(name) if name in network.names else None
    absent_links = sorted(result.absent_links, key=lambda link: -link.link_frequency)[:MAX_ABSENT_LINKS]
    content = {
        "arcs": _serialize_arcs(result),
        "absentLinks": list(map(_serialize_link, absent_links)),
        "arcProbabilities": _serialize_arc_probabilities(result.arc_probabilities or ()) or None,
        "columns": list(map(_serialize_column, result.columns)),
        "missingness": list(map(_serialize_mechanism, result.missingness)),
        "trace": list(map(_serialize_stage, result.trace)),
        "run": _summarize_run(result) if "settings" in manifest else None,
        "notes": [redact_secrets(note) for note in manifest.get("notes", ())],
        "holdout": _summarize_holdout(manifest["holdout"]) if manifest.get("holdout") else None,
        "dynamics": result.dynamics and _serialize_dynamics(result.dynamics),
        "diagram": result.decision_problem and _serialize_diagram(result.decision_problem),
        "modelCheck": summarize_model_check(result),
    }
    return _replace_non_finite(content) | {
        "names": network.names,
        "parents": [list(map(int, parents)) for parents in network.parents],
        "target": target,
        "minValueRows": MIN_VALUE_ROWS,
        **(serialize_event_log(result) if isinstance(result, EventResult) else _serialize_variables(result)),
        **plan_views(result, target),
    }


def _serialize_variables(result: Result) -> dict[str, Any]:
    network = result.network
    has_all_cpds = has_complete_tables(result) and not list_omitted_cpds(network)
    return {
        "states": network.states,
        "currentVariables": find_current_variables(result.variables) if result.dynamics else None,
        "edges": [list(map(float, column.edges)) for column in result.variables],
        "resolutions": list_resolutions(result.variables),
        "cpds": list(map(_serialize_cpd, network.cpds, network.parents)),
        "hasAllCpds": has_all_cpds,
        "arrays": pack_arrays(_build_arrays(result, has_all_cpds)),
    }


def _serialize_arcs(result: Result) -> list[dict[str, Any]]:
    arcs = [
        _serialize_link(arc) | {"compelled": bool(arc.compelled), "strength": arc.strength, "width": width}
        for arc, width in zip(result.arcs, compute_arc_widths(result.arcs), strict=True)
    ]
    if isinstance(result, EventResult):
        return [arc | trigger for arc, trigger in zip(arcs, serialize_triggers(result), strict=True)]
    return arcs


def _build_arrays(result: Result, has_all_cpds: bool) -> dict[str, np.ndarray]:
    return {
        **build_table_arrays(result),
        **build_term_arrays(result),
        **build_value_arrays(result.variables),
        **build_target_arrays(result),
        **build_separation_arrays(result.independences, len(result.network.names)),
        **({} if has_all_cpds else {"marginals": compute_marginals(result)}),
    }


def _serialize_column(column: ColumnEncoding) -> dict[str, Any]:
    fields = {"name": column.name, "treatment": column.treatment, "reason": column.reason}
    if column.lag:
        return fields | {"lag": column.lag}
    if column.source_column is None:
        return fields
    return fields | {"calendar": {"source": column.source_column, "part": column.calendar_part}}


def _serialize_dynamics(dynamics: Dynamics) -> dict[str, Any]:
    return {
        "step": dynamics.step,
        "hasTimestamps": dynamics.has_timestamps,
        "timeColumn": dynamics.time_column,
    }


def _serialize_diagram(problem: DecisionProblem) -> dict[str, Any]:
    return {
        "decisions": [
            [int(variable), list(map(int, known))] for variable, known in problem.decisions.items()
        ],
        "utilities": [
            {
                "name": name,
                "parents": list(map(int, parents)),
                "values": table.ravel().tolist() if table.size <= MAX_UTILITY_CELLS else None,
            }
            for name, parents, table in problem.utilities
        ],
    }


def _serialize_cpd(cpd: ConditionalDistribution, parents: Sequence[int]) -> dict[str, Any]:
    if not isinstance(cpd, StructuredCPD):
        return {"kind": cpd.kind}
    equation = serialize_equation(cpd, parents) if isinstance(cpd, GaussianCPD) else None
    return {"kind": cpd.kind, "link": cpd.link.name.lower(), "equation": equation}


def _serialize_link(link: Arc | AbsentLink) -> dict[str, Any]:
    endpoints = {"source": int(link.source), "target": int(link.target)}
    if link.link_frequency is None:
        return endpoints
    return endpoints | {"confidence": [link.link_frequency, link.direction_frequency, link.reverse_frequency]}


def _serialize_arc_probabilities(arcs: Sequence[ArcProbability]) -> list[dict[str, Any]]:
    return [
        {
            "source": int(arc.source),
            "target": int(arc.target),
            "probability": float(arc.probability),
            "standardError": float(arc.standard_error),
        }
        for arc in sorted(arcs, key=lambda arc: -arc.probability)[:MAX_ARC_PROBABILITIES]
    ]


def _serialize_mechanism(mechanism: MissingnessMechanism) -> dict[str, Any]:
    rates = mechanism.probabilities
    return {
        "variable": int(mechanism.variable),
        "count": int(mechanism.missing_count),
        "fraction": mechanism.missing_count / (mechanism.missing_count + sum(mechanism.observed_counts)),
        "parents": list(map(int, mechanism.parents)),
        "indicatorParents": list(map(int, mechanism.indicator_parents)),
        "rates": rates.ravel().tolist() if 1 < rates.size <= MAX_MISSING_RATES else None,
    }


def _serialize_stage(stage: TraceStage) -> dict[str, Any]:
    return {
        "stage": stage.stage,
        "arcs": stage.arcs,
        "description_length": stage.description_length,
        "tables": stage.tables,
        "passes": stage.passes,
        "seconds": stage.seconds,
        "note": stage.note,
    }


def _count_finished_replicates(result: Result) -> int | None:
    """Return the count from the manifest, or from the trace note of a result that predates that key."""
    if (replicate_count := result.manifest.get("bootstrap_replicates")) is not None:
        return int(replicate_count)
    for stage in result.trace:
        if match := _REPLICATES_NOTE.match(stage.note or ""):
            return int(match[1])
    requested_count: int | None = result.manifest["settings"].get("bootstrap")
    return requested_count


def _summarize_run(result: Result) -> dict[str, Any]:
    manifest = result.manifest
    settings, source = manifest["settings"], manifest.get("input")
    return {name: manifest.get(name) for name in _RUN_KEYS} | {
        "input": source and redact_secrets(source),
        "algorithm": settings.get("algorithm"),
        "bootstrap": settings.get("bootstrap"),
        "finishedReplicates": _count_finished_replicates(result),
        "givenStructure": bool(settings.get("structure")),
        **build_repeat_command(source or "INPUT", settings),
    }


def _summarize_holdout(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Return only the metrics, because `summary` also contains values of held-out rows."""
    confusion = [
        (actual, predicted, row_count)
        for actual, predictions in summary.get("confusion", {}).items()
        for predicted, row_count in predictions.items()
        if row_count
    ]
    confusion.sort(key=lambda cell: -cell[2])
    return {name: summary.get(name) for name in _HOLDOUT_KEYS} | {
        "confusion": confusion[:MAX_CONFUSION_CELLS]
    }


def _replace_non_finite(value: Any) -> Any:
    """Replace NaN and infinity, which JSON cannot represent, with None. The page displays a dash."""
    if isinstance(value, Mapping):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
