"""Sampling weights at the boundary: their scale goes into the settings, and out of what is reported."""

import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bnspark.core.execution import InputTable
from bnspark.core.result import Result
from bnspark.core.sufficient_statistics import OBSERVED_ROWS
from bnspark.errors import SettingsError
from bnspark.preprocessing.parsing.weights import get_weight_unit
from bnspark.preprocessing.sampling_weights import resolve_weight_column
from bnspark.settings import LearnSettings
from bnspark.statistics.requests import RequestBatch, count_tables

if TYPE_CHECKING:
    from bnspark.preprocessing.pipeline import EncodedTable

_COUNT_KEYS = (
    "rows",
    "target_rows",
    "impossible_rows",
    "unknown_target_rows",
    "approximate_rows",
    "rows_also_in_training",
)


def resolve_weights(settings: LearnSettings, table: InputTable) -> LearnSettings:
    """Return `settings`, in which `weight` has the scale of its column if that holds sampling weights."""
    weight = resolve_weight_column(table, settings.weight, settings.decimal)
    if get_weight_unit(weight) == 1:
        return settings
    if settings.time_column is not None:
        raise SettingsError(f"With `time_column`, the `weight` column '{weight}' must hold integers.")
    resolved = copy.copy(settings)  # `replace` would drop `explicit_names`.
    object.__setattr__(resolved, "weight", weight)
    return resolved


def record_sampling_weights(result: Result, encoded: "EncodedTable", notes: list[str]) -> Result:
    """Return `result` with the unweighted rows of each state, for masking, and append a note on the scale."""
    weighted = encoded.statistics
    if weighted.weight_unit == 1:
        return result
    batch = RequestBatch.from_variable_lists([(variable,) for variable in range(len(encoded.variables))])
    statistics = dict(result.statistics)
    with weighted.drop_weights() as rows:
        for variable, counts in enumerate(count_tables(rows, batch, "unweighted rows")):
            observed = counts[: result.network.cardinalities[variable]]
            statistics[variable] = {**statistics.get(variable, {}), OBSERVED_ROWS: observed}
    notes.append(
        f"The weights are fractional, so they are sampling weights. The {rows.row_count:,} rows count as "
        f"{weighted.row_count:,}, their effective sample size."
    )
    return replace(result, statistics=statistics)


def rescale_counts(summary: dict[str, Any], weight: str | None) -> dict[str, Any]:
    """Return an evaluation with its counts in effective rows, if they are sums of sampling weights."""
    if (unit := get_weight_unit(weight)) == 1:
        return summary
    scaled = summary | {key: round(summary[key] / unit) for key in _COUNT_KEYS if summary.get(key)}
    if confusion := summary.get("confusion"):
        scaled["confusion"] = {
            actual: {predicted: round(count / unit) for predicted, count in row.items()}
            for actual, row in confusion.items()
        }
    if curves := summary.get("curves"):
        scaled["curves"] = [
            curve | {"calibration": [[*point[:2], round(point[2] / unit)] for point in curve["calibration"]]}
            for curve in curves
        ]
    return scaled
