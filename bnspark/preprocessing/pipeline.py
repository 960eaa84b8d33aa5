"""Turn a table into statistics: scan and profile it, fit the encodings, and recode the cached chunks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from bnspark import logging
from bnspark.core.execution import CachedDataset, InputTable
from bnspark.core.variables import ColumnEncoding
from bnspark.preprocessing.cell_counts import format_names
from bnspark.preprocessing.column_roles import ColumnRoles, check_any_used
from bnspark.preprocessing.config import EncodingConfig
from bnspark.preprocessing.dates.calendar_scan import scan_with_calendar
from bnspark.preprocessing.encoder_fitting import (
    ColumnOverrides,
    create_binned_encoding,
    fit_encoding,
    should_compute_edges,
)
from bnspark.preprocessing.experiments import fit_experiment_encoding, map_interventions
from bnspark.preprocessing.fine_binning import map_to_coarse_states, refine_bins, select_coarse_edges
from bnspark.preprocessing.holdout import HoldoutSplitter
from bnspark.preprocessing.missing_values import apply_missing_value_policy
from bnspark.preprocessing.parse_options import InitialBins
from bnspark.preprocessing.parsing.sentinels import describe_sentinels
from bnspark.preprocessing.profiling.chunks import ScannedChunk
from bnspark.preprocessing.profiling.scan import ParseOptions
from bnspark.preprocessing.recoding import Recoder, create_statistics
from bnspark.preprocessing.series.times import TimeProfile, profile_times
from bnspark.preprocessing.supervised_binning import CandidateBins, count_candidate_bins
from bnspark.preprocessing.table_scan import TableScan
from bnspark.preprocessing.type_inference import count_case_variants
from bnspark.preprocessing.value_source import TableValues
from bnspark.settings import LearnSettings
from bnspark.statistics.block_statistics import BlockStatistics
from bnspark.statistics.values import ValueSource

_MAX_REPORTED_COLUMNS = 20


@dataclass(frozen=True)
class EncodedTable:
    """The fitted encodings of a table, and the statistics of its encoded training rows."""

    columns: tuple[ColumnEncoding, ...]  # All input columns, in input order, then the calendar variables.
    variables: tuple[ColumnEncoding, ...]  # The columns in the network, sorted by name.
    statistics: BlockStatistics
    has_missing_code: tuple[bool, ...]  # Whether `statistics` has a code for unknown values after the states.
    coarse_codes: tuple[np.ndarray, ...]  # For each code in `statistics`, its code in the structure search.
    scanned: CachedDataset[ScannedChunk]
    splitter: HoldoutSplitter | None
    values: ValueSource  # The numbers of the continuous variables.
    table: InputTable  # The input, with its calendar columns.
    recoder: Recoder  # Converts `scanned` to the blocks of `statistics`.
    times: TimeProfile | None  # None without `time_column`.
    first_rows: pa.RecordBatch | None  # For `describe_serial_dependence`.


@contextmanager
def encode_table(
    table: InputTable,
    roles: ColumnRoles,
    settings: LearnSettings,
    initial_bins: Mapping[str, InitialBins],
    has_fine_bins: bool = False,
) -> Iterator[EncodedTable]:
    """Yield the encoded table, and unpersist its cached data on exit.

    `initial_bins` holds the bins of an initial model by column name. Raises DataError if the table has no
    training row or no usable column, or if a column cannot be read as the settings require.
    """
    config = EncodingConfig.from_settings(settings)
    with ExitStack() as cleanup:
        times = None
        if settings.time_column is not None:
            times = profile_times(table, settings.time_column, settings.entity_column, settings)
        reader = times.reader if times else None
        scanner, roles, scan = scan_with_calendar(table, roles, config, initial_bins, cleanup, reader)
        overrides = [
            _get_overrides(options, roles, config) for options in scan.options[: len(roles.candidates)]
        ]
        scan = scanner.refine_histograms(scan, _find_bucketed_measurements(scan, overrides, config))
        _log_sentinels(scan)

        encodings = _fit_encodings(scan, roles, overrides, config)
        candidates = count_candidate_bins(encodings, scan, config)
        for index, bins in candidates.items():
            if edges := bins.select_coarse_edges(config.max_bins):
                reason = "numbers, cut where the target changes"
                encodings[index] = create_binned_encoding(
                    encodings[index], scan.sketches[index], edges, reason
                )
        coarse_codes = {index: np.arange(len(column.states)) for index, column in encodings.items()}
        if has_fine_bins:
            for index, column, coarse_edges in _refine_encodings(encodings, candidates, scan, config):
                encodings[index], coarse_codes[index] = column, map_to_coarse_states(column, coarse_edges)
        if config.numeric != "bins":
            encodings |= _mark_continuous(encodings, config)
        fitted = (
            apply_missing_value_policy(column, scan.sketches[index].missing_count, config)
            for index, column in encodings.items()
        )
        columns = {column.name: column for column in (*roles.columns, *fitted)}
        check_any_used(columns.values())
        used_encodings = {index: column for index, column in encodings.items() if column.is_used}
        variables = tuple(columns[column.name] for column in used_encodings.values())
        _log_case_variants(used_encodings, scan)

        recoder = Recoder(used_encodings)
        if config.experiment is not None:
            experiment = fit_experiment_encoding(columns[config.experiment], roles.columns)
            columns[experiment.name] = experiment
            index = len(roles.candidates)
            interventions = map_interventions(experiment, scan.sketches[index], roles.columns, variables)
            recoder = Recoder(used_encodings, index, interventions)

        for index, column in used_encodings.items():
            if column.is_continuous and column.name == config.target:
                recoder = replace(recoder, target_index=index)

        statistics = create_statistics(scan, recoder, config)
        cleanup.callback(statistics.blocks.unpersist)
        has_missing_code = tuple(
            size > len(column.states)
            for size, column in zip(statistics.cardinalities, variables, strict=True)
        )
        yield EncodedTable(
            tuple(column for column in columns.values() if column.is_used or not column.source_column),
            variables,
            statistics,
            has_missing_code,
            tuple(coarse_codes[index] for index in used_encodings),
            scan.chunks,
            scan.splitter,
            TableValues(scanner.table, scan, recoder, statistics.pass_numbers),
            scanner.table,
            recoder,
            times,
            scan.first_rows,
        )


def _get_overrides(options: ParseOptions, roles: ColumnRoles, config: EncodingConfig) -> ColumnOverrides:
    origin = "given" if config.has_explicit_bins(options.name) else "of the start model"
    return ColumnOverrides(
        is_required=options.name in roles.required,
        edges=options.edges,
        edges_reason=f"numbers, in the bins {origin}",
        categories=roles.categorical.get(options.name),
    )


def _find_bucketed_measurements(
    scan: TableScan, overrides: Sequence[ColumnOverrides], config: EncodingConfig
) -> list[int]:
    """Return the scan indices of the columns whose bin edges will come from an inexact histogram."""
    return [
        index
        for index, column_overrides in enumerate(overrides)
        if not scan.sketches[index].is_exact
        and should_compute_edges(scan.options[index].name, scan.sketches[index], column_overrides, config)
    ]


def _fit_encodings(
    scan: TableScan, roles: ColumnRoles, overrides: Sequence[ColumnOverrides], config: EncodingConfig
) -> dict[int, ColumnEncoding]:
    """Return the encoding of each candidate column, by its index in `scan`."""
    columns = {column.name: column for column in roles.columns}
    encodings = {}
    for index, name in enumerate(roles.candidates):
        options, sketch = scan.options[index], scan.sketches[index]
        unfitted = replace(
            columns[name],
            decimal=options.decimal,
            verbatim=options.verbatim,
            null_values=config.null_values or tuple(sketch.sentinel_counts),
        )
        encodings[index] = fit_encoding(unfitted, sketch, overrides[index], config)
    return encodings


def _refine_encodings(
    encodings: Mapping[int, ColumnEncoding],
    candidates: Mapping[int, CandidateBins],
    scan: TableScan,
    config: EncodingConfig,
) -> Iterator[tuple[int, ColumnEncoding, tuple[float, ...]]]:
    """Yield the scan index, the finer encoding and the coarse edges of each column with default bins."""
    for index, column in list(encodings.items()):
        has_classes = column.name == config.target and config.numeric == "bins"
        if not column.edges or has_classes or config.has_explicit_bins(column.name):
            continue
        sketch = scan.sketches[index]
        if scan.options[index].edges:
            yield index, column, select_coarse_edges(column, sketch)
        elif config.max_bins is None:
            supervised_edges = candidates[index].select_fine_edges() if index in candidates else ()
            yield index, refine_bins(column, sketch, supervised_edges), column.edges


def _mark_continuous(
    encodings: Mapping[int, ColumnEncoding], config: EncodingConfig
) -> dict[int, ColumnEncoding]:
    """Return the binned columns as continuous. A target's explicit `bins` are the classes to predict."""
    return {
        index: replace(column, is_continuous=True)
        for index, column in encodings.items()
        if column.edges and not (column.name == config.target and config.has_explicit_bins(column.name))
    }


def _log_sentinels(scan: TableScan) -> None:
    descriptions = [
        f"{options.name}: {describe_sentinels(sketch)}"
        for options, sketch in zip(scan.options, scan.sketches, strict=True)
        if sketch.sentinel_counts
    ]
    if descriptions:
        if (unlisted_count := len(descriptions) - _MAX_REPORTED_COLUMNS) > 0:
            descriptions[_MAX_REPORTED_COLUMNS:] = [f"and in {unlisted_count:,} more of the columns"]
        logging.log_note(
            f"Read as missing values (`null_values` replaces the list): {'; '.join(descriptions)}."
        )


def _log_case_variants(encodings: Mapping[int, ColumnEncoding], scan: TableScan) -> None:
    """The note names only the columns, because the values may be rare."""
    names = [column.name for index, column in encodings.items() if count_case_variants(scan.sketches[index])]
    if names:
        logging.log_note(
            f"Values that differ only in letter case are not merged, in: {format_names(names)}. "
            "If they have the same meaning, convert them to one case."
        )
