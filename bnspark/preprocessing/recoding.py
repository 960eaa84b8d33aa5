"""Translate the chunk-local codes of a scan into blocks of table-wide state indices."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from bnspark.core.variables import ColumnEncoding
from bnspark.errors import DataError
from bnspark.preprocessing.config import EncodingConfig
from bnspark.preprocessing.encoders import get_encoder
from bnspark.preprocessing.parsing.numbers import format_number
from bnspark.preprocessing.parsing.weights import get_weight_unit
from bnspark.preprocessing.profiling.chunks import ScannedChunk, ScannedColumn
from bnspark.preprocessing.table_scan import TableScan
from bnspark.statistics.block_statistics import DATA_CHANGED, BlockStatistics
from bnspark.statistics.counts.bit_planes import to_bit_planes
from bnspark.statistics.counts.block import NO_INTERVENTION, Block, make_block_from_planes, stack_planes
from bnspark.statistics.counts.plane_codes import decode_planes, translate_codes, translate_planes

_NO_CODES = np.empty(0, np.int32)


@dataclass(frozen=True)
class Recoder:
    """Converts a `ScannedChunk` to a `Block` whose variables follow the order of `encodings`.

    Raises DataError if a chunk holds a value that the profile lacks, which means that the input changed.
    """

    encodings: Mapping[int, ColumnEncoding]  # By index among the scanned columns.
    experiment_index: int | None = None
    interventions: Mapping[str, int] = field(default_factory=dict)  # The variable for each experiment value.
    target_index: int | None = None  # The scanned column for `Block.target_values`.

    @property
    def cardinalities(self) -> list[int]:
        return [len(column.states) for column in self.encodings.values()]

    def get_target_name(self) -> str | None:
        """Return the name of the column for `Block.target_values`, if there is one."""
        return None if self.target_index is None else self.encodings[self.target_index].name

    def __call__(self, chunk: ScannedChunk) -> Block:
        planes = stack_planes(
            (self._recode_planes(chunk, index) for index in self.encodings), chunk.row_count
        )
        intervened = self.recode_experiment(chunk)
        block = make_block_from_planes(chunk.key, chunk.row_count, planes, chunk.weights, intervened)
        if self.target_index is None:
            return block
        return replace(block, target_values=decode_values(chunk.columns[self.target_index], chunk.row_count))

    def recode_column(self, chunk: ScannedChunk, index: int) -> np.ndarray:
        """Return the int32 state of each row in the scanned column `index`."""
        column = chunk.columns[index]
        if column.bit_planes is None and column.values is not None:
            return get_encoder(self.encodings[index]).encode_numbers(column.values).astype(np.int32)
        return translate_codes(
            _decode_local_codes(column, chunk.row_count), self._build_lookup(column, index)
        )

    def _recode_planes(self, chunk: ScannedChunk, index: int) -> np.ndarray:
        column, cardinality = chunk.columns[index], len(self.encodings[index].states)
        if column.bit_planes is None:
            return to_bit_planes(self.recode_column(chunk, index), cardinality)
        return translate_planes(column.bit_planes, self._build_lookup(column, index), cardinality)

    def _build_lookup(self, column: ScannedColumn, index: int) -> np.ndarray:
        """Return the state of each local code."""
        encoder = get_encoder(self.encodings[index])
        sketch = column.sketch
        # Padding rows have local code 0 too, so it needs a valid state even without missing values.
        missing_code = encoder.missing_code if sketch.missing_count else 0
        number_codes = encoder.encode_numbers(sketch.numbers) if len(sketch.numbers) else _NO_CODES
        string_codes = encoder.encode_labels(list(sketch.string_counts or ()))
        lookup = np.concatenate([[missing_code], number_codes, string_codes], dtype=np.int32)
        if lookup.min() < 0:
            raise DataError(DATA_CHANGED)
        return lookup

    def recode_experiment(self, chunk: ScannedChunk) -> np.ndarray | None:
        """Return the intervened variable of each row, or None without an experiment column."""
        if self.experiment_index is None:
            return None
        column = chunk.columns[self.experiment_index]
        values = [*map(format_number, column.sketch.numbers), *(column.sketch.string_counts or ())]
        if not self.interventions.keys() >= set(values):
            raise DataError(DATA_CHANGED)
        lookup = np.array([NO_INTERVENTION, *(self.interventions[value] for value in values)], np.int32)
        return translate_codes(_decode_local_codes(column, chunk.row_count), lookup).astype(np.int16)


def create_statistics(scan: TableScan, recoder: Recoder, config: EncodingConfig) -> BlockStatistics:
    """Return the statistics of the recoded chunks. The caller must unpersist their `blocks`."""
    blocks = scan.chunks.map_items(recoder)
    intervened = frozenset(recoder.interventions.values()) - {NO_INTERVENTION}
    return BlockStatistics(
        blocks,
        recoder.cardinalities,
        scan.row_count,
        intervened,
        config.seed,
        config.pass_megabytes,
        weight_unit=get_weight_unit(config.weight),
    )


def decode_values(column: ScannedColumn, row_count: int) -> np.ndarray:
    """Return the exact number in each row of `column`, or NaN. The column must not be lossy."""
    if column.values is not None:
        return column.values
    if column.is_lossy:
        raise DataError(DATA_CHANGED)
    numbers = np.concatenate(
        [[np.nan], column.sketch.numbers, [np.nan] * len(column.sketch.string_counts or ())]
    )
    return numbers.take(_decode_local_codes(column, row_count))


def _decode_local_codes(column: ScannedColumn, row_count: int) -> np.ndarray:
    if column.bit_planes is None:
        raise DataError(DATA_CHANGED)
    return decode_planes(column.bit_planes)[:row_count]
