"""Fit the encoding of a column, and so its states, from its sketch."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from bnspark.core.variables import ColumnEncoding, Treatment
from bnspark.errors import DataError
from bnspark.preprocessing.config import EncodingConfig
from bnspark.preprocessing.discretization import (
    compute_bin_quantiles,
    compute_quantile_edges,
    format_bin_labels,
    get_default_bin_count,
)
from bnspark.preprocessing.parsing.numbers import format_number, parse_numbers, to_string_array
from bnspark.preprocessing.parsing.sentinels import describe_sentinels
from bnspark.preprocessing.profiling.sketch import MAX_NON_NUMERIC_VALUES, ColumnSketch
from bnspark.preprocessing.type_inference import (
    count_case_variants,
    get_ignore_reason,
    has_few_numbers,
    has_numeric_codes,
    is_numeric,
)
from bnspark.preprocessing.value_fitting import fit_value_distribution
from bnspark.settings.definitions import MAX_STATES

MISSING_LABEL = "(missing)"
INFREQUENT_LABEL = "(other)"
_MAX_INTEGER_CLASSES = 100


@dataclass(frozen=True)
class ColumnOverrides:
    """What the settings, the schema or an initial model specify for a column."""

    is_required: bool = False  # A required column is never ignored.
    edges: tuple[float, ...] = ()
    edges_reason: str = ""
    categories: tuple[str, ...] | None = None  # Not None if declared categorical; not empty if ordered.


def fit_encoding(
    unfitted: ColumnEncoding, sketch: ColumnSketch, overrides: ColumnOverrides, config: EncodingConfig
) -> ColumnEncoding:
    """Return `unfitted`, which has only a name and parsing options, with its treatment and states.

    Raises DataError if a required column has too many distinct values.
    """
    name = unfitted.name
    if not unfitted.is_used:  # See dates/calendar_scan.py.
        return unfitted
    if unfitted.source_column is not None:
        unfitted = replace(unfitted, null_values=(), decimal=None)
    if overrides.edges:
        column = fit_value_distribution(unfitted, sketch.unbinned or ColumnSketch())
        return _assign_bins(column, sketch, overrides.edges, overrides.edges_reason)
    ignore_reason = get_ignore_reason(name, sketch, config.max_states, overrides.categories is not None)
    if ignore_reason and not overrides.is_required:
        return replace(unfitted, treatment=Treatment.IGNORED, reason=ignore_reason)
    if _is_measurement(name, sketch, overrides, config):
        max_bins = config.max_bins or get_default_bin_count(sketch.numeric_row_count)
        if edges := compute_quantile_edges(sketch.numbers, sketch.number_counts, max_bins):
            return create_binned_encoding(unfitted, sketch, edges, "numbers, in bins of about equal weight")
    if sketch.string_counts is None or not sketch.is_exact:
        detail = f" (it looks like {ignore_reason})" if ignore_reason else ""
        raise DataError(
            f"Column '{name}' is named in the settings, but has too many distinct values to be a variable"
            f"{detail}. Group its values first, or exclude it."
        )
    value_counts = _get_ordered_counts(sketch, overrides.categories or (), unfitted.verbatim)
    max_states = MAX_STATES if name == config.target else config.max_states
    if name == config.target and len(value_counts) > max_states:
        raise DataError(
            f"The target '{name}' has {len(value_counts):,} classes; the limit is {max_states:,}."
        )
    return _create_categorical_encoding(unfitted, sketch, value_counts, max_states)


def should_compute_edges(
    name: str, sketch: ColumnSketch, overrides: ColumnOverrides, config: EncodingConfig
) -> bool:
    """Return whether `fit_encoding` will compute bin edges from the histogram of this column."""
    if overrides.edges or not _is_measurement(name, sketch, overrides, config):
        return False
    return overrides.is_required or not get_ignore_reason(name, sketch, config.max_states)


def create_binned_encoding(
    column: ColumnEncoding, sketch: ColumnSketch, edges: tuple[float, ...], reason: str
) -> ColumnEncoding:
    """Return `column` with a state for each bin, and with the distribution of the numbers in `sketch`."""
    if not (column.segment_weights or column.point_weights):  # The distribution is the same for any edges.
        column = fit_value_distribution(column, sketch)
    quantiles = compute_bin_quantiles(sketch.numbers, sketch.number_counts, edges)
    column = replace(column, bin_quantiles=tuple(quantiles.ravel().tolist()))
    return _assign_bins(column, sketch, edges, reason)


def _assign_bins(
    column: ColumnEncoding, sketch: ColumnSketch, edges: tuple[float, ...], reason: str
) -> ColumnEncoding:
    """The bins are followed by states for non-numeric values such as NA."""
    labels = format_bin_labels(edges)
    counts = {value: count for value, count in (sketch.string_counts or {}).items() if value not in labels}
    column = _assign_states(
        column, labels, dict(sorted(counts.items())), MAX_NON_NUMERIC_VALUES + 1, sketch.missing_count > 0
    )
    if counts:
        reason += f"; {len(counts):,} distinct non-numeric value{'s' * (len(counts) > 1)} outside the bins"
    return replace(column, treatment=Treatment.BINNED, edges=edges, reason=reason + _describe_values(sketch))


def _is_measurement(
    name: str, sketch: ColumnSketch, overrides: ColumnOverrides, config: EncodingConfig
) -> bool:
    if overrides.categories is not None or not is_numeric(sketch) or has_few_numbers(sketch):
        return False
    if not sketch.is_exact:
        return True
    has_integer_classes = (
        name == config.target
        and sketch.is_integer
        and len(sketch.numbers) <= min(_MAX_INTEGER_CLASSES, sketch.numeric_row_count / 10)
    )
    return not (has_integer_classes or has_numeric_codes(name, sketch))


def _get_ordered_counts(sketch: ColumnSketch, categories: tuple[str, ...], verbatim: bool) -> dict[str, int]:
    """Return the count of each label: `categories` first, then ascending numbers, then sorted strings."""
    order = np.argsort(sketch.numbers)
    counts = dict(
        zip(map(format_number, sketch.numbers[order]), sketch.number_counts[order].tolist(), strict=True)
    )
    counts |= sorted((sketch.string_counts or {}).items())
    if verbatim and not categories:  # Unparsed numbers are still sorted numerically.
        labels = list(counts)
        order = np.argsort(parse_numbers(to_string_array(labels)), kind="stable")
        categories = tuple(labels[index] for index in order)
    if not categories:
        return counts
    # A numeric category, such as 3.0, may be formatted differently from its label.
    labels = [
        category if category in counts or np.isnan(number) else format_number(number)
        for category, number in zip(categories, parse_numbers(to_string_array(list(categories))), strict=True)
    ]
    return {label: counts[label] for label in labels if label in counts} | counts


def _create_categorical_encoding(
    unfitted: ColumnEncoding, sketch: ColumnSketch, value_counts: dict[str, int], max_states: int
) -> ColumnEncoding:
    column = _assign_states(unfitted, (), value_counts, max_states, sketch.missing_count > 0)
    if infrequent_count := len(column.infrequent_values):
        reason = f"{len(value_counts):,} values, of which the {infrequent_count:,} rarest share one state"
        return replace(
            column, treatment=Treatment.INFREQUENT_GROUPED, reason=reason + _describe_values(sketch)
        )
    if len(column.states) == 1:
        reason = f"{'constant' if value_counts else 'always empty'}, so it can have no links"
        return replace(column, reason=reason + _describe_sentinels(sketch))
    if column.source_column is not None:
        return replace(column, reason=f"the {column.calendar_part} of {column.source_column}")
    return replace(column, reason="each value is a state" + _describe_values(sketch))


def _assign_states(
    column: ColumnEncoding,
    bin_labels: tuple[str, ...],
    value_counts: dict[str, int],
    max_value_states: int,
    has_missing: bool,
) -> ColumnEncoding:
    """The state order is: the bins, the frequent values, the infrequent category, the missing state."""
    infrequent: set[str] = set()
    if len(value_counts) > max_value_states:
        infrequent = set(sorted(value_counts, key=lambda value: -value_counts[value])[max_value_states - 1 :])
    states = [*bin_labels, *(value for value in value_counts if value not in infrequent)]
    infrequent_state = missing_state = None
    if infrequent:
        infrequent_state = len(states)
        states.append(_make_unique_label(INFREQUENT_LABEL, value_counts))
    if has_missing:
        missing_state = len(states)
        states.append(_make_unique_label(MISSING_LABEL, value_counts))
    return replace(
        column,
        states=tuple(states),
        infrequent_values=tuple(value for value in value_counts if value in infrequent),
        infrequent_counts=tuple(float(count) for value, count in value_counts.items() if value in infrequent),
        infrequent_state=infrequent_state,
        missing_state=missing_state,
    )


def _make_unique_label(label: str, values: Collection[str]) -> str:
    while label in values:
        label = f"({label})"
    return label


def _describe_values(sketch: ColumnSketch) -> str:
    """Return the clauses that follow the treatment in `ColumnEncoding.reason`."""
    clauses = ""
    if variant_count := count_case_variants(sketch):
        clauses += f"; {variant_count:,} values differ only in letter case and are not merged"
    return clauses + _describe_sentinels(sketch)


def _describe_sentinels(sketch: ColumnSketch) -> str:
    return f"; read as missing: {describe_sentinels(sketch)}" if sketch.sentinel_counts else ""
