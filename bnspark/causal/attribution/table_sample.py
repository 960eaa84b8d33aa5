"""One pass over a table: the exact mean of a target, and a sample that depends only on the rows' content."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bnspark.core.bin_values import get_bin_values
from bnspark.core.execution import Chunk, InputTable
from bnspark.core.variables import MISSING, ColumnEncoding
from bnspark.errors import DataError
from bnspark.evaluation.accumulator import FIXED_POINT_SCALE, sum_fixed_point
from bnspark.inference.value_sampling import SampledRows
from bnspark.preprocessing.parsing.weights import get_weight_unit, parse_weights
from bnspark.preprocessing.row_encoding import encode_evidence
from bnspark.settings import ReadSettings
from bnspark.statistics.value_sample import SampleRequest
from bnspark.statistics.values import ValueBlock, run_reducers

_SAMPLE_CELLS, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 1 << 23, 1 << 15, 1 << 19
_MIN_ROWS = 2
_MAX_REPEATS = 4  # The sample repeats rows to represent fractional weights.


class Outcome(NamedTuple):
    """The number whose mean is compared: a variable's value, or a number for each of its states."""

    variable: int
    state_values: np.ndarray | None  # NaN for no outcome. The last two are for UNSEEN and MISSING.


class TableSample(NamedTuple):
    rows: SampledRows  # Of equal weight, in random order. An unseen category is a further state.
    mean: float  # Of the outcome, over all rows.
    variance: float  # Of `mean`.
    row_count: int  # The weight of the rows that have an outcome, or their effective number.
    variance_factor: float  # How much more a statistic of `rows` varies than one of independent rows.


@dataclass
class _Block:
    """The codes of the variables, followed by the values of the numeric ones."""

    key: int
    row_count: int
    weights: np.ndarray | None
    codes: np.ndarray
    values: np.ndarray
    outcomes: np.ndarray
    experiment: np.ndarray | None = None

    def read_codes(self, variable: int) -> np.ndarray:
        return self.codes[variable]

    def read_values(self, variable: int) -> np.ndarray:
        return self.values[variable - len(self.codes)]


class _OutcomeSums(NamedTuple):
    """The `Reducer` of the total weight and of the weighted sum of the outcomes, in multiples of `unit`."""

    unit: float

    def add_block(self, state: tuple[int, int] | None, block: ValueBlock) -> tuple[int, int]:
        assert isinstance(block, _Block) and block.weights is not None
        sums = int(block.weights.sum()), sum_fixed_point(block.outcomes / self.unit, block.weights)
        return self.merge_states(state or (0, 0), sums)

    def merge_states(self, first: tuple[int, int], second: tuple[int, int]) -> tuple[int, int]:
        return first[0] + second[0], first[1] + second[1]


@dataclass(frozen=True)
class BlockEncoder:
    """Encodes chunks, without the rows that have no outcome or no weight."""

    columns: Sequence[ColumnEncoding]
    outcome: Outcome
    weight: str | None
    settings: ReadSettings

    @property
    def numeric_variables(self) -> list[int]:
        return [variable for variable, column in enumerate(self.columns) if column.edges]

    def encode_chunks(self, chunks: Iterator[Chunk]) -> Iterator[ValueBlock]:
        # Only a model with a continuous variable has its numbers read.
        columns = [replace(column, is_continuous=bool(column.edges)) for column in self.columns]
        target, state_values = self.outcome
        for chunk in chunks:
            rows = encode_evidence(columns, (), chunk.batch, self.settings)
            weights = np.ones(chunk.batch.num_rows, np.int64)
            if self.weight is not None:
                weights = parse_weights(self.weight, chunk.batch[self.weight], self.settings.decimal)
            outcomes = (
                rows.values[self.numeric_variables.index(target)]
                if state_values is None
                else state_values[rows.codes[target]]
            )
            if len(indices := np.flatnonzero(~np.isnan(outcomes) & (weights > 0))):
                rows = rows.select_rows(indices)
                yield _Block(
                    chunk.key, len(indices), weights[indices], rows.codes, rows.values, outcomes[indices]
                )


@dataclass
class _Source:
    table: InputTable
    encoder: BlockEncoder
    row_count: int = 0
    extents: Mapping[int, tuple[float, float]] = field(default_factory=dict)

    def aggregate_blocks[Result](
        self,
        function: Callable[[Iterator[ValueBlock]], Result],
        merge: Callable[[Result, Result], Result],
        name: str,
    ) -> Result:
        needed = {self.encoder.weight, *(column.name for column in self.encoder.columns)}
        names = [name for name in self.table.schema.names if name in needed]
        return self.table.aggregate_chunks(
            names, partial(_apply_to_blocks, function, self.encoder), merge, name
        )


def _apply_to_blocks[Result](
    function: Callable[[Iterator[ValueBlock]], Result], encoder: BlockEncoder, chunks: Iterator[Chunk]
) -> Result:
    return function(encoder.encode_chunks(chunks))


def sample_table(table: InputTable, encoder: BlockEncoder, label: str) -> TableSample:
    """Return the sample of `table`, whose name is `label`. Raises DataError for fewer than two rows."""
    columns, numeric, (target, state_values) = encoder.columns, encoder.numeric_variables, encoder.outcome
    # The last two entries are for the codes UNSEEN and MISSING.
    groups: list[np.ndarray | None] = [
        np.array([*range(len(column.states)), MISSING if column.edges else len(column.states), MISSING])
        for column in columns
    ]
    size = min(max(_SAMPLE_CELLS // (len(columns) + len(numeric)), _MIN_SAMPLE_ROWS), _MAX_SAMPLE_ROWS)
    request, source = SampleRequest(groups + [None] * len(numeric), size), _Source(table, encoder)
    spread = 1.0 if state_values is not None else float(np.ptp(get_bin_values(columns[target]).means))
    unit = math.ldexp(1, math.frexp(spread)[1] - 20)
    state, sums = run_reducers(source, [request, _OutcomeSums(unit)], f"sample {label}")
    source.row_count, total = sums or (0, 0)
    row_count = round(source.row_count / get_weight_unit(encoder.weight))
    if row_count < _MIN_ROWS:
        raise DataError(
            f"The {label} table needs at least two rows with a value of '{columns[target].name}'."
        )
    size = min(size, max(len(state.weights), _MAX_REPEATS * row_count))
    sample = replace(request, row_count=size).to_sample(state, source)
    states, values = np.split(sample.cells, [len(columns)])
    rows = SampledRows(
        np.nan_to_num(states, nan=MISSING).astype(np.int32), dict(zip(numeric, values, strict=True))
    )
    outcomes = rows.values[target] if state_values is None else state_values[rows.states[target]]
    return TableSample(
        rows,
        total / (FIXED_POINT_SCALE * source.row_count) * unit,
        float(outcomes.var(ddof=1)) / row_count,
        row_count,
        sample.row_count / min(sample.effective_count, row_count),
    )
