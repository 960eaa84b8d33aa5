"""Masking of rare values, for the files that are meant for distribution: network files and the report.

A value that few rows hold can identify a person. Masking changes labels and descriptions, and rounds edges
and knots. The graph, the order of the states, the discrete CPDs and the counts stay as they are.
"""

import itertools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, Context, Decimal
from typing import Any

import numpy as np

from bnspark.core.result import Result
from bnspark.core.sufficient_statistics import OBSERVED_ROWS
from bnspark.core.variables import ENCODING_VERSION, ColumnEncoding, Treatment
from bnspark.preprocessing.knot_masking import mask_continuous_cpd

MIN_TABLE_ROWS = 1_000  # In a smaller table, ordinary categories have few rows too.
MIN_VALUE_ROWS = 10
MASK = "(hidden)"
RARE_LABEL = re.compile(r"\(rare \d+\)")  # Matches the placeholder of a masked state.

_EDGE_DIGITS = 2  # Significant digits that the lower edge of a sparse bin may keep.
_MIN_UNQUOTED_LENGTH = 5  # A shorter value is indistinguishable from the words and counts of a sentence.
_HOLDOUT_FAILURE_NOTE = "The hold-out could not be evaluated."  # The stored cause may quote held-out values.
_SENTINEL = re.compile(r".{0,5}|-?(\d)\1*(?:\.\d+)?", re.DOTALL)
_QUOTED_VALUE = re.compile(r"(?<!\w)'([^']*)'(?!\w)")
_SQL_LITERAL = r"""'(?:[^'\\]|\\.|'')*+'|"(?:[^"\\]|\\.|"")*+"|(?<![\w.])-?\d[\w.]*+"""
_SQL_TOKEN = re.compile(
    rf"""`[^`]*+`|<=>|<>
    |(?P<bound>(?:[<>]=?(?![=>])|\bbetween\b)\s*+(?:(?:date|timestamp)\s*+)?(?:{_SQL_LITERAL})
        (?:\s*+and\s*+(?:(?:date|timestamp)\s*+)?(?:{_SQL_LITERAL}))?)
    |(?P<literal>{_SQL_LITERAL})""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


def mask_rare_values(result: Result) -> Result:
    """Return `result` without any value that fewer than MIN_VALUE_ROWS rows are known or likely to hold.

    A result from fewer than MIN_TABLE_ROWS rows, or without counts, is returned unchanged.
    """
    if result.counts is None or _count_table_rows(result) < MIN_TABLE_ROWS:
        return result
    variables, state_counts = result.variables, count_state_rows(result)
    settings = result.manifest.get("settings", {})
    hidden_sentinels = _find_rare_sentinels(result, state_counts, settings.get("null_values") or ())
    user_binned = {name for name, _ in settings.get("bins") or ()}
    masked: dict[str, ColumnEncoding] = {}
    labels: dict[str, dict[str, str]] = {}
    for column, counts in zip(variables, state_counts, strict=True):
        coarsened = column if column.name in user_binned else _round_sparse_edges(column, counts)
        masked[column.name] = _mask_column(coarsened, counts, hidden_sentinels)
        labels[column.name] = dict(zip(column.states, masked[column.name].states, strict=True))
    public = {state for column in masked.values() for state in column.states}
    public |= {column.name for column in result.columns}
    rare = {value for column in variables for value in (*column.states, *column.infrequent_values)}
    rare = (rare | hidden_sentinels) - public

    def mask_quoted(text: str) -> str:
        return _QUOTED_VALUE.sub(lambda match: MASK if match[1] in rare else match[0], text)

    def mask_note(note: str) -> str:
        return mask_quoted(_mask_unquoted(note, rare))

    manifest = _mask_manifest(result.manifest, labels, mask_note)
    if settings:
        manifest["settings"] = mask_settings(settings, public, rare)
    columns = (masked.get(column.name, column) for column in result.columns)
    states = tuple(column.states for column in masked.values())
    cpds = tuple(map(mask_continuous_cpd, result.network.cpds, variables, masked.values()))
    return replace(
        result,
        network=replace(result.network, states=states, cpds=cpds),
        columns=tuple(replace(column, reason=mask_quoted(column.reason)) for column in columns),
        manifest=manifest,
    )


def _count_table_rows(result: Result) -> float:
    """Count the training rows and the held-out rows."""
    counted_row_count = max((int(table.sum()) for table in result.counts or ()), default=0)
    observed_row_count = max(
        (arrays.get(OBSERVED_ROWS, np.zeros(1)).sum() for arrays in result.statistics.values()), default=0
    )
    training_row_count = max(result.manifest.get("rows") or 0, counted_row_count, observed_row_count)
    return training_row_count + ((result.manifest.get("holdout") or {}).get("rows") or 0)


def count_state_rows(result: Result) -> list[np.ndarray]:
    """Count rows by state. A variable's table omits its intervened rows; its children's do not."""
    totals = [np.zeros(len(states), np.int64) for states in result.network.states]
    for child, (family, table) in enumerate(zip(result.table_parents, result.counts or (), strict=False)):
        for axis, variable in enumerate((*family, child)):
            if totals[variable].min() < MIN_VALUE_ROWS:
                other_axes = tuple(other for other in range(table.ndim) if other != axis)
                totals[variable] = np.maximum(totals[variable], table.sum(axis=other_axes))
    for mechanism in result.missingness:  # Expected counts include the rows in which the value is unknown.
        totals[mechanism.variable] = np.array(mechanism.observed_counts)
    for variable, column in enumerate(result.variables):
        totals[variable] = result.statistics.get(variable, {}).get(OBSERVED_ROWS, totals[variable])
        if column.treatment == Treatment.LATENT:  # No row holds these labels.
            totals[variable] = np.maximum(totals[variable], MIN_VALUE_ROWS)
    return totals


def _find_rare_sentinels(
    result: Result, state_counts: Sequence[np.ndarray], null_values: Collection[str]
) -> set[str]:
    """Find the `null_values` that are unlike a usual sentinel and that no column holds often."""
    missing_counts = {mechanism.variable: mechanism.missing_count for mechanism in result.missingness}
    for variable, column in enumerate(result.variables):
        if column.missing_state is not None:
            missing_counts[variable] = state_counts[variable][column.missing_state]
    frequent = {
        value
        for variable, column in enumerate(result.variables)
        if missing_counts.get(variable, 0) >= MIN_VALUE_ROWS
        for value in column.null_values
    }
    return {value for value in null_values if value not in frequent and not _SENTINEL.fullmatch(value)}


def _mask_column(
    column: ColumnEncoding, counts: np.ndarray, hidden_sentinels: Collection[str]
) -> ColumnEncoding:
    """Replace rare labels by placeholders, and drop `infrequent_values`, whose counts are not stored."""
    bin_count = len(column.edges) + 1 if column.edges else 0
    rare_indices = [
        index
        for index in range(bin_count, len(column.states))
        if counts[index] < MIN_VALUE_ROWS and index not in (column.infrequent_state, column.missing_state)
    ]
    states, existing_labels = list(column.states), set(column.states)
    placeholders = (
        label for number in itertools.count(1) if (label := f"(rare {number})") not in existing_labels
    )
    for index in rare_indices:
        states[index] = next(placeholders)
    reason_suffix = f"; values in fewer than {MIN_VALUE_ROWS} rows ({len(rare_indices):,}) are not named"
    return replace(
        column,
        states=tuple(states),
        infrequent_values=(),
        infrequent_counts=(),
        bin_quantiles=(),  # A quantile may be the value of a single row.
        # Under version 1, only the listed values would map to the infrequent state.
        encoding_version=ENCODING_VERSION if column.infrequent_values else column.encoding_version,
        null_values=tuple(value for value in column.null_values if value not in hidden_sentinels),
        reason=column.reason + (reason_suffix if rare_indices else ""),
    )


def _round_sparse_edges(column: ColumnEncoding, counts: np.ndarray) -> ColumnEncoding:
    """Round up the lower edge of each sparse bin, which may be the value of one of its rows.

    The edge stays inside that bin, so only the few rows of that bin can change state.
    """
    edges = list(column.edges)
    for index, edge in enumerate(column.edges):
        if 0 < counts[index + 1] < MIN_VALUE_ROWS:
            upper_edge = edges[index + 1] if index + 1 < len(edges) else np.inf
            rounded = (
                float(Context(digits, ROUND_CEILING).plus(Decimal(repr(float(edge)))))
                for digits in range(_EDGE_DIGITS, 18)
            )
            edges[index] = next((value for value in rounded if value < upper_edge), edge)
    if tuple(edges) == column.edges:
        return column
    from bnspark.preprocessing.discretization import format_bin_labels

    labels = format_bin_labels(tuple(edges))
    return replace(column, edges=tuple(edges), states=(*labels, *column.states[len(labels) :]))


def _mask_unquoted(note: str, rare: Collection[str]) -> str:
    if note.startswith(_HOLDOUT_FAILURE_NOTE):
        return _HOLDOUT_FAILURE_NOTE
    found = [value for value in rare if len(value) >= _MIN_UNQUOTED_LENGTH and value in note]
    for value in sorted(found, key=lambda value: (-len(value), value)):
        note = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", MASK, note)
    return note


def _mask_manifest(
    manifest: Mapping[str, Any], labels: Mapping[str, Mapping[str, str]], mask_note: Callable[[str], str]
) -> dict[str, Any]:
    """`labels` maps each variable's name to its original and masked state labels."""
    masked = {**manifest, "notes": list(map(mask_note, manifest.get("notes", ())))}
    if holdout := manifest.get("holdout"):
        classes = labels.get(holdout.get("target") or manifest.get("settings", {}).get("target"), {})
        masked["holdout"] = summary = dict(holdout)
        summary.pop("unknown_target_values", None)
        summary["confusion"] = {
            classes.get(actual, MASK): {
                classes.get(predicted, MASK): count for predicted, count in row.items()
            }
            for actual, row in holdout.get("confusion", {}).items()
        }
        if base_rate := holdout.get("base_rate"):
            summary["base_rate"] = base_rate | {"prediction": classes.get(base_rate.get("prediction"), MASK)}
    return masked


def mask_settings(
    settings: Mapping[str, Any], public: Collection[str], rare: Collection[str]
) -> dict[str, Any]:
    """Mask the settings that quote values. The rows that `where` rejects were never counted.

    A literal in `where` stays only if it is a frequent state, a range bound, or at most two characters long.
    """

    def mask_literal(match: re.Match[str], is_bound: bool) -> str:
        value = match[0].strip("'\"")
        is_safe = value in public or (value not in rare and (is_bound or len(value) <= 2))
        return match[0] if is_safe else f"'{MASK}'"

    def mask_token(token: re.Match[str]) -> str:
        if token.lastgroup is None:
            return token[0]
        return re.sub(_SQL_LITERAL, lambda match: mask_literal(match, token.lastgroup == "bound"), token[0])

    masked = dict(settings)
    if where := settings.get("where"):
        masked["where"] = _SQL_TOKEN.sub(mask_token, where)
    if null_values := settings.get("null_values"):
        masked["null_values"] = [
            MASK if value in rare and not _SENTINEL.fullmatch(value) else value for value in null_values
        ]
    return masked
