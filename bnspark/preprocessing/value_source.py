"""The exact values of a table's continuous columns: from the cached chunks, or else by another scan."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bnspark import logging
from bnspark.core.execution import Chunk, InputTable
from bnspark.errors import DataError
from bnspark.preprocessing.parsing.weights import get_weight_unit
from bnspark.preprocessing.profiling.chunks import ScannedChunk
from bnspark.preprocessing.profiling.scan import ChunkScanner
from bnspark.preprocessing.recoding import Recoder, decode_values
from bnspark.preprocessing.table_scan import TableScan
from bnspark.statistics.block_statistics import DATA_CHANGED, convert_total_weight
from bnspark.statistics.values import ValueBlock

type _Counted[Result] = tuple[Result, int]  # With the total weight of the rows.


class _ChunkValues:
    """The `ValueBlock` of a scanned chunk."""

    def __init__(self, recoder: Recoder, chunk: ScannedChunk) -> None:
        self._recoder, self._chunk, self._scan_indices = recoder, chunk, list(recoder.encodings)
        self.key, self.row_count, self.weights = chunk.key, chunk.row_count, chunk.weights
        self.experiment = recoder.recode_experiment(chunk)

    def read_values(self, variable: int) -> np.ndarray:
        return decode_values(self._chunk.columns[self._scan_indices[variable]], self.row_count)

    def read_codes(self, variable: int) -> np.ndarray:
        return self._recoder.recode_column(self._chunk, self._scan_indices[variable])


@dataclass(frozen=True)
class TableValues:
    """The `ValueSource` of a scanned table. Its variables are those of `recoder`."""

    table: InputTable
    scan: TableScan
    recoder: Recoder
    pass_numbers: Iterator[int]  # For the log.

    @property
    def row_count(self) -> int:
        return convert_total_weight(self.total_weight, get_weight_unit(self.scan.scanner.weight))[0]

    @property
    def total_weight(self) -> int:
        return self.scan.row_count

    @property
    def extents(self) -> Mapping[int, tuple[float, float]]:
        return {
            variable: self.scan.sketches[index].extent
            for variable, (index, column) in enumerate(self.recoder.encodings.items())
            if column.is_continuous
        }

    def aggregate_blocks[Result](
        self,
        function: Callable[[Iterator[ValueBlock]], Result],
        merge: Callable[[Result, Result], Result],
        name: str,
    ) -> Result:
        label = f"pass {next(self.pass_numbers)}: {name}"
        logging.log_step(label)
        process, merge_counted = (
            partial(_process_chunks, self.recoder, function),
            partial(_merge_counted, merge),
        )
        names = frozenset(column.name for column in self.recoder.encodings.values() if column.is_continuous)
        if names.isdisjoint(self.scan.uncached_values):
            result, row_count = self.scan.chunks.aggregate_items(process, merge_counted, label)
        else:
            scanner = replace(self.scan.scanner, unprofiled_columns=names)
            result, row_count = self.table.aggregate_chunks(
                scanner.required_columns, partial(_scan_chunks, scanner, process), merge_counted, label
            )
        if row_count != self.total_weight:
            raise DataError(DATA_CHANGED)
        return result


def _scan_chunks[Result](
    scanner: ChunkScanner, process: Callable[[Iterator[ScannedChunk]], Result], chunks: Iterator[Chunk]
) -> Result:
    return process(map(scanner, chunks))


def _process_chunks[Result](
    recoder: Recoder, function: Callable[[Iterator[ValueBlock]], Result], chunks: Iterator[ScannedChunk]
) -> _Counted[Result]:
    chunk_weights: list[int] = []

    def iter_blocks() -> Iterator[ValueBlock]:
        for chunk in chunks:
            if chunk.row_count:
                chunk_weights.append(chunk.row_count if chunk.weights is None else int(chunk.weights.sum()))
                yield _ChunkValues(recoder, chunk)

    return function(iter_blocks()), sum(chunk_weights)


def _merge_counted[Result](
    merge: Callable[[Result, Result], Result], first: _Counted[Result], second: _Counted[Result]
) -> _Counted[Result]:
    return merge(first[0], second[0]), first[1] + second[1]
