"""Present the windows of ordered series as an `EncodedTable`, so that every learner applies unchanged."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from bnspark import logging
from bnspark.core.dynamics import Dynamics, create_lagged_copy
from bnspark.core.execution import CachedDataset
from bnspark.errors import DataError, SettingsError
from bnspark.preprocessing.pipeline import EncodedTable
from bnspark.preprocessing.series.blocks import (
    SeriesBlock,
    SeriesOrderer,
    SeriesSummary,
    compute_row_bytes,
    merge_samples,
    merge_summaries,
    sample_blocks,
    summarize_blocks,
)
from bnspark.preprocessing.series.ordering import SeriesPartitioner
from bnspark.preprocessing.series.row_listing import describe_rows
from bnspark.preprocessing.series.steps import format_step
from bnspark.preprocessing.series.tables import create_repetition_error
from bnspark.preprocessing.series.time_parsing import TimeReader
from bnspark.preprocessing.series.times import TimeProfile
from bnspark.settings.definitions import MAX_COLUMNS
from bnspark.statistics.counts.bit_planes import allocate_codes
from bnspark.statistics.counts.block import NO_INTERVENTION, Block, make_block
from bnspark.statistics.values import ValueBlock

_MAX_SAMPLE_WINDOWS, _MAX_SAMPLE_BYTES = 1 << 17, 48 << 20
# The bootstrap resamples entities if they are as many as this number of entities of equal length.
_MIN_RESAMPLED_ENTITIES = 30


@dataclass(frozen=True)
class WindowLayout:
    """The variables of a window, each as its index among the encoded variables and its lag."""

    variables: tuple[tuple[int, int], ...]
    unit_index: int = 0  # The row of `SeriesBlock.units` that the bootstrap resamples.

    def map_interventions(self, variables: np.ndarray) -> np.ndarray:
        """Return the index at lag 0 of each encoded variable, or NO_INTERVENTION."""
        indices = np.full(
            max(len(self.variables), variables.max(initial=0) + 1) + 1, NO_INTERVENTION, np.int16
        )
        for index, (variable, lag) in enumerate(self.variables):
            if not lag:
                indices[variable] = index
        return indices[variables]


class Windows:
    """The `ValueBlock` of a `SeriesBlock`. A window has the weight and the intervention of its last step."""

    def __init__(self, layout: WindowLayout, block: SeriesBlock) -> None:
        self._layout, self._rows, self._history = layout, block.rows, block.history.astype(np.intp)
        self.key, self.row_count, self.units = (
            block.key,
            block.history.shape[1],
            block.units[layout.unit_index],
        )
        weights, experiment, current = block.rows.weights, block.rows.experiment, self._history[0]
        self.weights = None if weights is None else weights[current]
        self.experiment = None if experiment is None else layout.map_interventions(experiment[current])

    def read_values(self, variable: int) -> np.ndarray:
        source, lag = self._layout.variables[variable]
        return self._rows.values[source].take(self._history[lag])

    def read_codes(self, variable: int) -> np.ndarray:
        source, lag = self._layout.variables[variable]
        return self._rows.codes[source].take(self._history[lag]).astype(np.int32)


@dataclass(frozen=True)
class WindowValues:
    """The `ValueSource` of windows."""

    blocks: CachedDataset[SeriesBlock]
    layout: WindowLayout
    row_count: int
    extents: Mapping[int, tuple[float, float]]

    def aggregate_blocks[Result](
        self,
        function: Callable[[Iterator[ValueBlock]], Result],
        merge: Callable[[Result, Result], Result],
        name: str,
    ) -> Result:
        logging.log_step(name)
        return self.blocks.aggregate_items(partial(_apply_to_windows, function, self.layout), merge, name)


@dataclass(frozen=True)
class OrderedSeries:
    """The training rows of `encoded`, ordered in time."""

    encoded: EncodedTable
    dynamics: Dynamics
    blocks: CachedDataset[SeriesBlock]
    summary: SeriesSummary

    def create_layout(self, min_lag: int = 0) -> WindowLayout:
        """Return the static variables, then all others at each lag from `min_lag`.

        Adding to the lags of a family therefore preserves the order of its variables.
        """
        varying, sizes = np.flatnonzero(self.summary.is_varying).tolist(), self.summary.entity_sizes
        variables = [(variable, 0) for variable in np.flatnonzero(~self.summary.is_varying).tolist()]
        variables += [(v, lag) for lag in range(min_lag, self.dynamics.max_lag + 1) for v in varying]
        has_many_entities = np.square(sizes / sizes.sum()).sum() <= 1 / _MIN_RESAMPLED_ENTITIES
        return WindowLayout(tuple(variables), 0 if has_many_entities else 1)

    def collect_sample(self) -> SeriesBlock:
        """Return a bounded random sample of the windows, which depends only on their entities and times."""
        window_bytes = compute_row_bytes(self.encoded.variables) * (self.dynamics.max_lag + 1)
        fraction = min(_MAX_SAMPLE_WINDOWS, _MAX_SAMPLE_BYTES / window_bytes) / self.summary.window_count
        sample = partial(sample_blocks, int(min(fraction, 1) * (2**32 - 1)))
        return merge_samples(self.blocks.aggregate_items(sample, operator.add, "sample the windows"))

    def encode_windows(
        self, layout: WindowLayout, blocks: CachedDataset[SeriesBlock], row_count: int, cleanup: ExitStack
    ) -> EncodedTable:
        """Return the table of the windows in `blocks`, whose total weight is `row_count`."""
        encoded, sources = self.encoded, [variable for variable, _ in layout.variables]
        variables = tuple(
            create_lagged_copy(encoded.variables[variable], lag) if lag else encoded.variables[variable]
            for variable, lag in layout.variables
        )
        cardinalities = [encoded.statistics.cardinalities[variable] for variable in sources]
        target_name = encoded.recoder.get_target_name()
        target = next((index for index, column in enumerate(variables) if column.name == target_name), None)
        window_blocks = blocks.map_items(partial(_create_block, layout, cardinalities, target))
        cleanup.callback(window_blocks.unpersist)
        statistics = encoded.statistics.with_blocks(window_blocks, cardinalities, row_count)
        intervened = layout.map_interventions(np.array(sorted(statistics.intervened), np.intp))
        statistics.intervened = frozenset(intervened.tolist()) - {NO_INTERVENTION}
        extents = encoded.values.extents
        extents = {index: extents[variable] for index, variable in enumerate(sources) if variable in extents}
        return replace(
            encoded,
            columns=(*encoded.columns, *(column for column in variables if column.lag)),
            variables=variables,
            statistics=statistics,
            has_missing_code=tuple(encoded.has_missing_code[variable] for variable in sources),
            coarse_codes=tuple(encoded.coarse_codes[variable] for variable in sources),
            values=WindowValues(blocks, layout, row_count, extents),
        )


def order_encoded_rows(
    encoded: EncodedTable, dynamics: Dynamics, profile: TimeProfile, cleanup: ExitStack
) -> OrderedSeries:
    """Shuffle and sort the rows of `encoded`, and find the static variables.

    Raises DataError if an entity has two rows with the same time, or if there is no window.
    """
    logging.log_step("ordering the rows in time")
    partitioner = SeriesPartitioner.from_profile(dynamics, profile, compute_row_bytes(encoded.variables) // 8)
    missing_codes = tuple(
        len(column.states) if has_code else None
        for column, has_code in zip(encoded.variables, encoded.has_missing_code, strict=True)
    )
    orderer = SeriesOrderer(encoded.recoder, partitioner, missing_codes, profile.row_count)
    blocks = encoded.scanned.repartition(
        orderer.split_chunks, orderer.combine_parts, partitioner.partition_count
    )
    cleanup.callback(blocks.unpersist)
    summary = blocks.aggregate_items(summarize_blocks, merge_summaries, "order the rows")
    assert summary is not None
    if summary.repeated:
        predicate = partial(_has_reading, profile.reader, summary.repeated)
        raise create_repetition_error(
            profile.reader, describe_rows(encoded.table, profile.reader.columns, predicate)
        )
    if not summary.window_count:
        raise DataError(
            f"No series has {dynamics.max_lag + 1:,} consecutive steps of {format_step(dynamics)}, which "
            f"`max_lag={dynamics.max_lag}` needs. Lower `max_lag`, or set `time_step`."
        )
    static = tuple(encoded.variables[variable].name for variable in np.flatnonzero(~summary.is_varying))
    series = OrderedSeries(encoded, replace(dynamics, static_variables=static), blocks, summary)
    _check_names(series)
    return series


def _check_names(series: OrderedSeries) -> None:
    encoded, variables = series.encoded, series.create_layout().variables
    if len(variables) > MAX_COLUMNS:
        raise SettingsError(
            f"`max_lag={series.dynamics.max_lag}` gives {len(variables):,} variables with their copies "
            f"(limit: {MAX_COLUMNS:,}). Lower it, or select fewer `columns`."
        )
    names = {create_lagged_copy(encoded.variables[variable], lag).name for variable, lag in variables if lag}
    if used_names := names.intersection(column.name for column in encoded.columns):
        raise DataError(f"The column '{min(used_names)}' has the name of a lagged variable. Rename it.")


def _has_reading(
    reader: TimeReader, readings: Sequence[tuple[int, float]], batch: pa.RecordBatch
) -> np.ndarray:
    entities, times = reader.read_entities(batch), reader.read_times(batch)
    return np.logical_or.reduce([(entities == entity) & (times == time) for entity, time in readings])


def _create_block(
    layout: WindowLayout, cardinalities: Sequence[int], target: int | None, block: SeriesBlock
) -> Block:
    windows = Windows(layout, block)

    def iter_columns() -> Iterator[np.ndarray]:
        buffer = allocate_codes(windows.row_count)
        for variable in range(len(cardinalities)):
            buffer[: windows.row_count] = windows.read_codes(variable)
            yield buffer

    created = make_block(
        windows.key, windows.row_count, iter_columns(), cardinalities, windows.weights, windows.experiment
    )
    target_values = None if target is None else windows.read_values(target)
    return replace(created, target_values=target_values, units=windows.units)


def _apply_to_windows[Result](
    function: Callable[[Iterator[ValueBlock]], Result], layout: WindowLayout, blocks: Iterator[SeriesBlock]
) -> Result:
    return function(Windows(layout, block) for block in blocks if len(block.hashes))
