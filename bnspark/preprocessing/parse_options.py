"""The parse options of each column: initial ones from the settings, and an update from the table profile."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bnspark.core.variables import Treatment
from bnspark.errors import DataError
from bnspark.preprocessing.column_roles import ColumnRoles
from bnspark.preprocessing.config import EncodingConfig
from bnspark.preprocessing.discretization import format_bin_labels
from bnspark.preprocessing.parsing.number_formats import (
    find_mark_for_duplicate_numbers,
    has_distinct_notations,
    has_zero_padded_numbers,
)
from bnspark.preprocessing.parsing.numbers import resolve_decimal_mark
from bnspark.preprocessing.profiling.scan import ParseOptions
from bnspark.preprocessing.profiling.sketch import MAX_NON_NUMERIC_VALUES, ColumnSketch
from bnspark.preprocessing.type_inference import MAX_CATEGORICAL_INTEGERS, is_numeric

_MIN_EXPECTED_ROWS = 30  # Drift is tested only if this many rows are expected outside the largest bin.


@dataclass(frozen=True)
class InitialBins:
    """The bins of a column in an initial model."""

    edges: tuple[float, ...]
    max_bin_fraction: float  # The fraction of the numeric rows in the largest bin.


def create_parse_options(
    roles: ColumnRoles, config: EncodingConfig, initial_bins: Mapping[str, InitialBins]
) -> tuple[ParseOptions, ...]:
    """Return the options for the first scan: of `roles.candidates`, then of the experiment column."""
    edges = {
        name: bins.edges
        for name, bins in initial_bins.items()
        if name not in config.categorical and len(bins.edges) < (config.max_bins or math.inf)
    }
    edges |= config.bins
    derived = {
        column.name
        for column in roles.columns
        if column.source_column or column.treatment == Treatment.CALENDAR
    }
    options = [
        ParseOptions(
            name,
            config.decimal,
            edges.get(name, ()),
            detect_formats=name not in roles.categorical,
            is_derived=name in derived,
        )
        for name in roles.candidates
    ]
    return (*options, *([] if config.experiment is None else [ParseOptions(config.experiment)]))


def update_parse_options(
    column_options: tuple[ParseOptions, ...],
    sketches: Sequence[ColumnSketch],
    roles: ColumnRoles,
    config: EncodingConfig,
    initial_bins: Mapping[str, InitialBins],
    is_csv: bool,
) -> tuple[ParseOptions, ...]:
    """Return the options with the detected number formats, and without initial bins that no longer fit.

    Raises DataError if a decimal mark is ambiguous, or if `bins` names a column that is not numeric.
    """
    column_marks = {
        options.name: sketch.decimal_marks
        for options, sketch in zip(column_options, sketches, strict=True)
        if _can_reparse_numbers(options, sketch, is_csv)
    }
    certain_marks = {mark for marks in column_marks.values() for mark in marks if mark in (".", ",")}
    table_mark = next(iter(certain_marks)) if len(certain_marks) == 1 else None
    updated = []
    for options, sketch in zip(column_options, sketches, strict=True):
        name, marks = options.name, column_marks.get(options.name, frozenset())
        mark = resolve_decimal_mark(name, marks, table_mark) if marks else None
        if name in column_marks and sketch.units:
            decimal = options.decimal or mark or "."
            options = replace(options, decimal=decimal, formatted=True, detect_formats=False)
        # Plain numbers are already parsed correctly. Numbers that contain a comma were read as strings.
        elif (mark == "," and marks != {"short"}) or (mark == "." and _has_unparsed_numbers(sketch)):
            options = replace(options, decimal=mark, detect_formats=False)
        elif options.detect_formats and has_zero_padded_numbers(
            name, sketch, bool(options.edges), config.max_states
        ):
            options = replace(options, zero_padded=True, detect_formats=False)
        elif options.edges:
            if not _should_keep_edges(options, sketch, roles, config, initial_bins):
                options = replace(options, edges=())
        elif name != config.experiment and has_distinct_notations(name, sketch, name in roles.categorical):
            options = replace(options, verbatim=True, detect_formats=False)
        elif not _has_non_numeric_content(sketch) and (
            mark := find_mark_for_duplicate_numbers(name, sketch, options.decimal)
        ):
            options = replace(options, decimal=mark, formatted=True, detect_formats=False)
        updated.append(options)
    return tuple(updated)


def _can_reparse_numbers(options: ParseOptions, sketch: ColumnSketch, is_csv: bool) -> bool:
    """Return whether the strings may be numbers in another format. A few values such as 10% stay strings."""
    if _has_non_numeric_content(sketch):
        return False
    if is_csv and not sketch.units:
        return True
    has_many_values = (
        sketch.string_counts is None
        or bool(options.edges)
        or len(sketch.numbers) + len(sketch.string_counts) > MAX_CATEGORICAL_INTEGERS
    )
    has_single_unit = len(sketch.units - {""}) <= 1
    return options.detect_formats and has_many_values and _has_unparsed_numbers(sketch) and has_single_unit


def _has_non_numeric_content(sketch: ColumnSketch) -> bool:
    """Return whether the column has many non-numeric strings, or lists such as 1,2,3."""
    sample = sketch.non_numeric_sample
    return len(sample) > MAX_NON_NUMERIC_VALUES or any(
        "," in value and value[0].isdigit() for value in sample
    )


def _has_unparsed_numbers(sketch: ColumnSketch) -> bool:
    if sketch.string_counts is None:
        return True
    return len(sketch.string_counts) + len(sketch.sentinel_counts) > len(sketch.non_numeric_sample)


def _should_keep_edges(
    options: ParseOptions,
    sketch: ColumnSketch,
    roles: ColumnRoles,
    config: EncodingConfig,
    initial_bins: Mapping[str, InitialBins],
) -> bool:
    """Return whether the explicit or initial bin edges still fit the column."""
    is_explicit = config.has_explicit_bins(options.name)
    numeric_sketch = _count_bin_labels_as_numbers(sketch, options.edges)
    if numeric_sketch.string_counts != {} and not is_numeric(numeric_sketch):
        if is_explicit:
            raise DataError(f"`bins` names '{options.name}', but that column holds text, not numbers.")
        return False
    # A column that holds mostly bin labels cannot be discretized again.
    if is_explicit or numeric_sketch.numeric_row_count > 2 * sketch.numeric_row_count:
        return True
    return not (options.name in roles.categorical or _has_drifted(sketch, initial_bins[options.name]))


def _count_bin_labels_as_numbers(sketch: ColumnSketch, edges: tuple[float, ...]) -> ColumnSketch:
    """Count each bin label, as found in rows sampled from a model, as the lower bound of its bin."""
    string_counts = dict(sketch.string_counts or {})
    counts = np.array([string_counts.pop(label, 0) for label in format_bin_labels(edges)], np.int64)
    if not counts.any():
        return sketch
    labels = ColumnSketch(numbers=np.array([-np.inf, *edges])[counts > 0], number_counts=counts[counts > 0])
    return replace(sketch, string_counts=string_counts).merge(labels)


def _has_drifted(sketch: ColumnSketch, bins: InitialBins) -> bool:
    """Return whether the rows outside the largest bin are fewer than a quarter of the expected number."""
    expected_count = (1 - bins.max_bin_fraction) * sketch.numeric_row_count
    actual_count = sketch.numeric_row_count - sketch.number_counts.max(initial=0)
    return bool(expected_count >= _MIN_EXPECTED_ROWS and actual_count < expected_count / 4)
