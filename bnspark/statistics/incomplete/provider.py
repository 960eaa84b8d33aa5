"""Statistics of a table with missing cells: the E-step, run wherever the rows are cached."""

import math
import operator
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bnspark.core.execution import CachedDataset
from bnspark.core.graph.records import TraceStage
from bnspark.core.missingness import AugmentedNetwork
from bnspark.engines.local.engine import create_local_dataset
from bnspark.errors import DataError
from bnspark.inference.row_completion import RowCompleter, compute_max_completions
from bnspark.logging import log_step
from bnspark.statistics.block_statistics import DATA_CHANGED, BlockStatistics, convert_total_weight
from bnspark.statistics.counts.bit_planes import allocate_codes
from bnspark.statistics.counts.block import Block, make_block
from bnspark.statistics.incomplete.empty_rows import estimate_empty_row_count
from bnspark.statistics.incomplete.patterns import (
    PatternLayout,
    RowPatterns,
    compute_hashes,
    count_draws,
    merge_patterns,
    partition_patterns,
    sample_patterns,
    split_blocks,
)
from bnspark.statistics.requests import RequestBatch, count_tables

_PARTITION_CELLS = 1 << 23
_PARTITION_ROWS = (1 << 12, 1 << 17)
_MIN_DRIVER_PARTITIONS = 4  # So that threads share a small sample.
_MAX_EXPANSION = 4  # Counting with weights costs about as much as counting this many times the rows.
_SAMPLE_SEED = 1 << 62  # Disjoint from the seeds of completions.


@dataclass
class PassCost:
    """Work done on a table, its samples and its completions."""

    passes: int = 0
    tables: int = 0
    seconds: float = 0.0

    @contextmanager
    def measure(self) -> Iterator["PassCost"]:
        """Yield a cost that holds, once the block has ended, what the block added to this one."""
        cost, start = PassCost(-self.passes, -self.tables), time.perf_counter()
        yield cost
        cost.passes, cost.tables = cost.passes + self.passes, cost.tables + self.tables
        cost.seconds = time.perf_counter() - start

    def exclude_stages(self, stages: Iterable[TraceStage]) -> None:
        for stage in stages:
            self.passes, self.tables = self.passes - stage.passes, self.tables - stage.tables
            self.seconds -= stage.seconds


@dataclass(frozen=True)
class ExpectedCounts:
    tables: list[np.ndarray]  # Shaped like the network's. A row counts where the child is not barren.
    log_likelihood: float  # Nats.
    sampled_row_count: int  # The rows whose exact posterior was too large.


@dataclass(frozen=True)
class CompletedStatistics:
    """Two views of one completion of the rows."""

    variables: BlockStatistics
    with_indicators: BlockStatistics  # The variables, then the missingness indicator of each of `indicated`.
    indicated: tuple[int, ...]
    empty_row_count: int  # As in `IncompleteStatistics`.


@dataclass(frozen=True)
class IncompleteStatistics:
    """Rows in which no cell is observed have likelihood 1 under any network, and are not among these."""

    patterns: CachedDataset[RowPatterns]
    layout: PatternLayout
    total_weight: int
    indicated: tuple[int, ...]  # The variables with both observed and missing cells among these rows.
    empty_row_count: int  # The rows without an observed cell that independent missingness would add.
    stored_counts: tuple[np.ndarray, ...]  # Each variable's count of each stored code, over the whole table.
    intervened: frozenset[int]
    seed: int
    pass_megabytes: float
    usage: PassCost
    pass_numbers: Iterator[int]
    weight_unit: float = 1.0  # As in `BlockStatistics`.

    @property
    def row_count(self) -> int:
        return convert_total_weight(self.total_weight, self.weight_unit)[0]

    @property
    def unknown_variables(self) -> set[int]:
        """The variables with a missing cell among these rows, latent ones included."""
        return {
            *self.indicated,
            *(variable for variable, code in enumerate(self.layout.missing_codes) if code == 0),
        }

    @property
    def partially_observed(self) -> list[int]:
        """The variables that have missing cells in the whole table and are not latent."""
        return [variable for variable, code in enumerate(self.layout.missing_codes) if code > 0]

    def compute_expected_counts(self, network: AugmentedNetwork) -> ExpectedCounts:
        """Run one exact E-step. The sums are in fixed point, so they do not depend on the partitioning."""
        self.usage.passes += 1
        self.usage.tables += len(network.tables)
        count_scale = 1 << min(62 - self.total_weight.bit_length(), 40)
        likelihood_scale = 2.0 ** min(44 - self.total_weight.bit_length(), 30)
        function = partial(_sum_expected_counts, self.layout, network, count_scale, likelihood_scale)
        totals = self.patterns.aggregate_items(
            function, operator.add, f"pass {next(self.pass_numbers)}: expected counts"
        )
        total_weight, sampled_weight, log_likelihood = totals[-3:].tolist()
        if total_weight != self.total_weight:
            raise DataError(DATA_CHANGED)
        ends = np.cumsum([table.size for table in network.tables])
        parts = np.split(totals[:-3] / (count_scale * self.weight_unit), ends[:-1])
        tables = [part.reshape(table.shape) for part, table in zip(parts, network.tables, strict=True)]
        sampled_row_count = convert_total_weight(sampled_weight, self.weight_unit)[0]
        return ExpectedCounts(
            tables, log_likelihood / (likelihood_scale * self.weight_unit), sampled_row_count
        )

    @contextmanager
    def complete_rows(self, network: AugmentedNetwork, draw_index: int) -> Iterator[CompletedStatistics]:
        """Cache the rows with their missing cells drawn from their posterior under `network`."""
        seed = (self.seed << 24) + draw_index + 1
        blocks = self.patterns.map_items(
            partial(_complete_block, self.layout, network, self.indicated, seed, self.weight_unit)
        )
        cardinalities = network.cardinalities[: network.variable_count]
        providers = [
            BlockStatistics(
                blocks,
                sizes,
                self.total_weight,
                self.intervened,
                self.seed,
                self.pass_megabytes,
                self.pass_numbers,
                self.weight_unit,
            )
            for sizes in (cardinalities, cardinalities + (2,) * len(self.indicated))
        ]
        try:
            yield CompletedStatistics(providers[0], providers[1], self.indicated, self.empty_row_count)
        finally:
            blocks.unpersist()
            self.usage.passes += sum(provider.pass_count for provider in providers)
            self.usage.tables += sum(provider.table_count for provider in providers)

    @contextmanager
    def sample_rows(self, row_count: float, *, collect: bool) -> Iterator["IncompleteStatistics"]:
        """Cache about `row_count` rows, chosen by their content. With `collect`, they come to the driver."""
        fraction = min(row_count / self.row_count, 1.0)
        if fraction == 1 and not collect:
            yield self
            return
        sample = partial(
            sample_patterns, fraction=fraction, seed=_SAMPLE_SEED + self.seed, weight_unit=self.weight_unit
        )
        if collect:
            parts = self.patterns.aggregate_items(
                lambda items: list(map(sample, items)), operator.add, "sample the rows"
            )
            merged = merge_patterns(parts)
            partition_count = max(_count_partitions(self.layout, len(merged.weights)), _MIN_DRIVER_PARTITIONS)
            patterns = create_local_dataset(part for _, part in partition_patterns(merged, partition_count))
        else:
            patterns = self.patterns.map_items(sample)
        try:
            sample_size = _summarize(patterns, self.layout)[0]
            empty_row_count = round(self.empty_row_count * fraction)
            yield replace(self, patterns=patterns, total_weight=sample_size, empty_row_count=empty_row_count)
        finally:
            patterns.unpersist()


@contextmanager
def open_incomplete_statistics(
    stored: BlockStatistics,
    has_missing_code: Sequence[bool],
    latent_count: int,
    seed: int,
    pass_megabytes: float,
) -> Iterator[IncompleteStatistics]:
    """Merge the equal rows of `stored`, and append `latent_count` variables that are always missing.

    Where `has_missing_code` is set, the variable's last code in `stored` means a missing cell.
    """
    start_time = time.perf_counter()
    missing_codes = [
        size - 1 if is_set else -1
        for size, is_set in zip(stored.cardinalities, has_missing_code, strict=True)
    ]
    layout = PatternLayout(
        (*stored.cardinalities, *[1] * latent_count), (*missing_codes, *[0] * latent_count)
    )
    singles = RequestBatch.from_variable_lists([(variable,) for variable in range(len(missing_codes))])
    stored_counts = (
        *count_tables(stored, singles, "observed values"),
        *[np.array([stored.row_count])] * latent_count,
    )
    log_step("merging equal rows")
    completion_count = stored.blocks.aggregate_items(
        partial(_count_completions, layout, stored.weight_unit), operator.add, "size the completions"
    )
    partition_count = _count_partitions(layout, completion_count)
    patterns = stored.blocks.repartition(
        partial(split_blocks, layout, partition_count), merge_patterns, partition_count
    )
    try:
        total_weight, *missing_weights = _summarize(patterns, layout)
        row_count, *missing_counts = (
            convert_total_weight(weight, stored.weight_unit)[0] for weight in (total_weight, *missing_weights)
        )
        incomplete = tuple(
            variable for variable, count in enumerate(missing_weights) if 0 < count < total_weight
        )
        varying_counts = [
            count for count, size in zip(missing_counts, layout.cardinalities, strict=True) if size > 1
        ]
        usage = PassCost(stored.pass_count, stored.table_count, time.perf_counter() - start_time)
        yield IncompleteStatistics(
            patterns,
            layout,
            total_weight,
            incomplete,
            estimate_empty_row_count(varying_counts, row_count) if len(incomplete) > 1 else 0,
            stored_counts,
            stored.intervened,
            seed,
            pass_megabytes,
            usage,
            stored.pass_numbers,
            stored.weight_unit,
        )
    finally:
        patterns.unpersist()


def _count_partitions(layout: PatternLayout, row_count: int) -> int:
    partition_rows = np.clip(_PARTITION_CELLS // len(layout.cardinalities), *_PARTITION_ROWS)
    return max(math.ceil(row_count / partition_rows), 1)


def _count_completions(layout: PatternLayout, weight_unit: float, blocks: Iterator[Block]) -> int:
    total = 0
    for block in blocks:
        if block.weights is None:
            total += block.row_count
        else:  # A latent variable is stored with one code, and has at least two states.
            rows = layout.decode_patterns(layout.encode_block(block), (), 0)
            rows = replace(rows, weights=count_draws(rows.weights, weight_unit))
            total += compute_max_completions(rows, tuple(max(size, 2) for size in layout.cardinalities))
    return total


def _summarize(patterns: CachedDataset[RowPatterns], layout: PatternLayout) -> list[int]:
    """Return the number of rows, followed by each variable's number of missing cells."""

    def count_missing(items: Iterator[RowPatterns]) -> np.ndarray:
        totals = np.zeros(1 + len(layout.cardinalities), np.int64)
        for item in items:
            rows = layout.decode_patterns(item, (), 0)
            totals += [rows.weights.sum(), *(rows.weights[codes < 0].sum() for codes in rows.codes)]
        return totals

    return patterns.aggregate_items(count_missing, operator.add, "count the missing cells").tolist()


def _sum_expected_counts(
    layout: PatternLayout,
    network: AugmentedNetwork,
    count_scale: int,
    likelihood_scale: float,
    items: Iterator[RowPatterns],
) -> np.ndarray:
    """Return the flat counts, then the number of rows, that of sampled rows, and the log-likelihood."""
    completer = RowCompleter(network)
    totals = np.zeros(sum(table.size for table in network.tables) + 3, np.int64)
    for item in items:
        rows = layout.decode_patterns(item, network.indicated, 0)
        log_likelihoods, sampled = completer.add_expected_counts(rows, totals[:-3], count_scale)
        terms = np.rint(log_likelihoods * likelihood_scale * rows.weights).astype(np.int64)
        totals[-3:] += rows.weights.sum(), rows.weights[sampled].sum(), terms.sum()
    return totals


def _complete_block(
    layout: PatternLayout,
    network: AugmentedNetwork,
    incomplete: tuple[int, ...],
    seed: int,
    weight_unit: float,
    item: RowPatterns,
) -> Block:
    rows = layout.decode_patterns(item, network.indicated, seed)
    draw_counts = count_draws(rows.weights, weight_unit)
    completions = RowCompleter(network).draw(replace(rows, weights=draw_counts))
    count, weights = len(completions.weights), completions.weights
    if weight_unit != 1:  # A row's first completion takes the remainder of its weight.
        parts, remainders = np.divmod(rows.weights, draw_counts)
        drawn_rows, first_completions = np.unique(completions.rows, return_index=True)
        weights = weights * parts[completions.rows]
        weights[first_completions] += remainders[drawn_rows]
    is_expanded = weight_unit == 1 and weights.sum() <= _MAX_EXPANSION * count
    copies = np.repeat(np.arange(count), weights - 1) if is_expanded else np.empty(0, np.int64)
    sources = np.append(completions.rows, completions.rows[copies])

    def iterate_columns() -> Iterator[np.ndarray]:
        buffer = allocate_codes(len(sources))
        for codes in completions.codes[: network.variable_count]:
            buffer[:count], buffer[count : len(sources)] = codes, codes.take(copies)
            yield buffer
        for variable in incomplete:
            buffer[: len(sources)] = rows.codes[variable].take(sources) < 0
            yield buffer

    return make_block(
        int(compute_hashes(item.keys[:, :1], 0).sum()),
        len(sources),
        iterate_columns(),
        network.cardinalities[: network.variable_count] + (2,) * len(incomplete),
        None if is_expanded else weights.copy(),
        rows.interventions[sources] if (rows.interventions >= 0).any() else None,
    )
