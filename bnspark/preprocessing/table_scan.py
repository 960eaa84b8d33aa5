"""Scan and profile a table. Most tables need one scan; another follows only if the profile requires it."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import pyarrow as pa

from bnspark import logging
from bnspark.core.execution import CachedDataset, InputTable
from bnspark.errors import DataError
from bnspark.preprocessing.column_roles import ColumnRoles
from bnspark.preprocessing.config import EncodingConfig
from bnspark.preprocessing.holdout import HoldoutSplitter, create_splitter, update_splitter
from bnspark.preprocessing.parse_options import InitialBins, create_parse_options, update_parse_options
from bnspark.preprocessing.parsing.sentinels import count_sentinels_as_missing
from bnspark.preprocessing.profiling.chunks import ScannedChunk, TableProfile, profile_chunks
from bnspark.preprocessing.profiling.refinement import MAX_REFINEMENTS, find_refinement
from bnspark.preprocessing.profiling.scan import MAX_CACHED_VALUE_BYTES, ChunkScanner, ParseOptions
from bnspark.preprocessing.profiling.sketch import ColumnSketch
from bnspark.preprocessing.series.holdout import create_period_splitter
from bnspark.preprocessing.series.time_parsing import TimeReader


@dataclass(frozen=True)
class TableScan:
    """The cached chunks of a table. `options` and `sketches` have an entry for each scanned column."""

    options: tuple[ParseOptions, ...]
    splitter: HoldoutSplitter | None
    chunks: CachedDataset[ScannedChunk]
    sketches: tuple[ColumnSketch, ...]
    row_count: int  # The total weight of the training rows.
    scanner: ChunkScanner
    uncached_values: frozenset[str]  # The columns whose exact numbers `chunks` lack.
    first_rows: pa.RecordBatch | None  # As in `ScannedChunk`.


@dataclass(frozen=True)
class TableScanner:
    """Runs the scans of `table`. The cached chunks are unpersisted when `cleanup` exits."""

    table: InputTable
    config: EncodingConfig
    cleanup: ExitStack
    time_reader: TimeReader | None = None

    def scan_table(self, roles: ColumnRoles, initial_bins: Mapping[str, InitialBins]) -> TableScan:
        """Scan the table, and scan it again if the profile changes the parse options or the splitter.

        The scanned columns are `roles.candidates`, then the experiment column if there is one.
        Raises DataError if there are no training rows, or if `holdout` selects no row.
        """
        table, config = self.table, self.config
        scan = self.run_scan(create_parse_options(roles, config, initial_bins), self._create_splitter())
        options = update_parse_options(scan.options, scan.sketches, roles, config, initial_bins, table.is_csv)
        stable_sketches = {  # A column that is about to be parsed as numbers would still look like an ID.
            old.name: sketch
            for old, new, sketch in zip(scan.options, options, scan.sketches, strict=True)
            if new == old or new.verbatim
        }
        splitter = scan.splitter
        if self.time_reader is None:
            splitter = update_splitter(splitter, stable_sketches, config, table)
        if (options, splitter) == (scan.options, scan.splitter):
            return scan
        scan.chunks.unpersist()
        return self.run_scan(options, splitter)

    def _create_splitter(self) -> HoldoutSplitter | None:
        if self.time_reader and self.config.holdout and self.config.holdout_by is None:
            return create_period_splitter(self.table, self.time_reader, self.config.holdout)
        return create_splitter(self.config, self.table)

    def refine_histograms(self, scan: TableScan, column_indices: Sequence[int]) -> TableScan:
        """Scan again while any of these columns has a heavy bucket, and return the last scan."""
        original_sketches = scan.sketches
        for _ in range(MAX_REFINEMENTS):
            options = list(scan.options)
            for index in column_indices:
                if refinement := find_refinement(scan.sketches[index]):
                    refinements = (*options[index].refinements, refinement)
                    options[index] = replace(options[index], refinements=refinements)
            if tuple(options) == scan.options:
                break
            scan.chunks.unpersist()
            scan = self.run_scan(tuple(options), scan.splitter)
        # A refined scan sketches numbers that are already partly rounded, so only its histogram is valid.
        sketches = tuple(
            replace(old, numbers=new.numbers, number_counts=new.number_counts, rounded_counts=None)
            if new.refinement_depth
            else new
            for old, new in zip(original_sketches, scan.sketches, strict=True)
        )
        return replace(scan, sketches=sketches)

    def run_scan(self, options: tuple[ParseOptions, ...], splitter: HoldoutSplitter | None) -> TableScan:
        """Scan the columns of `options` once."""
        table, config = self.table, self.config
        logging.log_step(f"reading and profiling {len(options):,} columns")
        scanner = ChunkScanner(
            options,
            config.null_values,
            config.weight,
            config.decimal,
            splitter,
            table.is_csv,
            self.time_reader,
        )
        if config.numeric != "bins":
            scanner.value_bytes = MAX_CACHED_VALUE_BYTES
            scanner.value_columns = frozenset([config.target] if config.target else [])
        if self.time_reader:  # The shuffle needs all values, and then caches as many itself.
            scanner.value_columns = frozenset(column.name for column in options)
        if config.numeric == "gaussian":
            floats = {field.name for field in table.schema if pa.types.is_floating(field.type)}
            scanner.coarse_columns = frozenset(floats.difference(config.categorical))
        chunks = table.cache_chunks(scanner.required_columns, scanner)
        self.cleanup.callback(chunks.unpersist)
        profile = chunks.aggregate_items(profile_chunks, TableProfile.merge, "read and profile")
        _check_row_counts(profile, config)
        sketches = profile.sketches
        if table.is_csv and not config.null_values:  # A chunk keeps sentinels as strings until recoding.
            sketches = tuple(map(count_sentinels_as_missing, sketches))
        uncached_values = frozenset(options[index].name for index in profile.lossy_columns)
        return TableScan(
            options,
            splitter,
            chunks,
            sketches,
            profile.row_count,
            scanner,
            uncached_values,
            profile.first_rows,
        )


def _check_row_counts(profile: TableProfile, config: EncodingConfig) -> None:
    if profile.row_count == 0:
        filters = (
            (config.where, "pass `where`"),
            (config.weight, "have a weight above 0"),
            (config.holdout, "lie outside the hold-out"),
        )
        conditions = " and ".join(condition for setting, condition in filters if setting is not None)
        raise DataError(f"The table has no rows{' that ' * bool(conditions)}{conditions}.")
    if config.holdout and not profile.has_held_out_rows:
        raise DataError(
            f"`holdout={config.holdout}` drew none of the {profile.row_count:,} rows. Use a larger fraction."
        )
