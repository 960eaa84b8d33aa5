"""The rows that `sample` writes: a synthetic table with the columns and the types of the training table."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from bnspark.core.graph.dag import sort_topologically
from bnspark.core.missingness import MissingnessMechanism
from bnspark.core.result import Result
from bnspark.core.variables import MIN_VALUE_ROWS, ColumnEncoding, Treatment
from bnspark.inference.ancestral_sampling import sample_states
from bnspark.inference.forward_sampling import get_partition_row_count
from bnspark.inference.value_sampling import SampledRows, ValueSampler
from bnspark.preprocessing.dates.timestamp_sampling import TimestampDecoder
from bnspark.preprocessing.masking import mask_rare_values
from bnspark.preprocessing.synthetic_cells import CellDecoder


class Synthesizer:
    """Generates any partition of `row_count` rows, on a thread or an executor.

    Partitions and their random streams are those of inference/forward_sampling.py.
    """

    def __init__(self, result: Result, row_count: int, seed: int, is_complete: bool = False) -> None:
        self.variables, self.row_count, self.seed = result.variables, row_count, seed
        self.rows_per_partition = get_partition_row_count(len(self.variables))
        self.partition_count = -(-row_count // self.rows_per_partition)
        self.sampler = ValueSampler(result.network, self.variables)
        self.mechanisms = () if is_complete else _sort_mechanisms(result.missingness)
        masked = mask_rare_values(result)
        min_rows = 0 if masked is result else MIN_VALUE_ROWS  # A small table is returned unmasked.
        self.decoders = [
            CellDecoder(column, public_states, min_rows)
            for column, public_states in zip(self.variables, masked.network.states, strict=True)
        ]
        self.timestamp_decoders = {
            column.name: TimestampDecoder(column) for column in result.columns if _can_draw_timestamps(column)
        }
        data_types = {decoder.column.name: decoder.data_type for decoder in self.decoders}
        data_types |= {name: decoder.data_type for name, decoder in self.timestamp_decoders.items()}
        self.schema = pa.schema(
            (column.name, data_types[column.name])
            for column in result.columns
            if column.name in data_types and column.source_column not in self.timestamp_decoders
        )

    def __call__(self, partition: int) -> pa.RecordBatch:
        row_count = min(self.rows_per_partition, self.row_count - partition * self.rows_per_partition)
        generator = np.random.default_rng([self.seed, partition])
        rows = self.sampler.sample_rows(row_count, generator)
        is_missing = _draw_missing_cells(self.mechanisms, rows.states, generator)
        arrays: dict[str, pa.Array] = {}
        parts: dict[str | None, dict[str, pa.Array]] = {}
        for variable, (column, decoder) in enumerate(zip(self.variables, self.decoders, strict=True)):
            states, numbers = self._replace_rare_values(variable, rows, generator)
            if column.source_column not in self.timestamp_decoders:
                arrays[column.name] = decoder.decode_cells(
                    states, numbers, is_missing.get(variable), generator
                )
                continue
            cells = decoder.decode_cells(states, numbers, None, generator)
            parts.setdefault(column.source_column, {})[str(column.calendar_part)] = cells
        for name, timestamp_decoder in self.timestamp_decoders.items():
            # The calendar variables of one timestamp are missing together, so the first stands for all.
            variable = next(
                index for index, column in enumerate(self.variables) if column.source_column == name
            )
            mask = is_missing.get(variable, rows.states[variable] == self.variables[variable].missing_state)
            arrays[name] = timestamp_decoder.draw_cells(parts[name], mask, generator)
        return pa.RecordBatch.from_arrays([arrays[name] for name in self.schema.names], schema=self.schema)

    def _replace_rare_values(
        self, variable: int, rows: SampledRows, generator: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the states and the numbers, with each rare value drawn again among the frequent ones."""
        states, numbers = rows.states[variable], rows.values.get(variable)
        fractions = self.decoders[variable].usable_fractions
        if (fractions == 1).all():
            return states, numbers
        indices = np.flatnonzero(generator.random(len(states)) >= fractions[states])
        weights = np.where(np.arange(len(fractions)) == self.variables[variable].missing_state, 0, fractions)
        if not weights.any():  # Every value is rare, and is decoded as a null.
            return states, numbers
        parent_states = [rows.states[parent, indices] for parent in self.sampler.parents[variable]]
        states = states.copy()
        uniform = generator.random(len(indices))
        states[indices] = sample_states(self.sampler.cpds[variable], parent_states, uniform, weights)
        if numbers is not None:
            numbers = numbers.copy()
            numbers[indices] = self.sampler.draw_values(variable, states[indices], generator)
        return states, numbers


def _can_draw_timestamps(column: ColumnEncoding) -> bool:
    return column.treatment == Treatment.CALENDAR and bool(column.segment_weights or column.point_weights)


def _sort_mechanisms(mechanisms: Sequence[MissingnessMechanism]) -> tuple[MissingnessMechanism, ...]:
    """Return `mechanisms` so that each follows those of its `indicator_parents`."""
    indices = {mechanism.variable: index for index, mechanism in enumerate(mechanisms)}
    parents = [tuple(indices[parent] for parent in mechanism.indicator_parents) for mechanism in mechanisms]
    return tuple(mechanisms[index] for index in sort_topologically(parents))


def _draw_missing_cells(
    mechanisms: Sequence[MissingnessMechanism], states: np.ndarray, generator: np.random.Generator
) -> dict[int, np.ndarray]:
    """Return a mask of the missing cells for each variable that has a mechanism."""
    masks: dict[int, np.ndarray] = {}
    for mechanism in mechanisms:
        indicators = (masks[parent].view(np.uint8) for parent in mechanism.indicator_parents)
        probabilities = mechanism.probabilities[(*states[list(mechanism.parents)], *indicators)]
        masks[mechanism.variable] = generator.random(states.shape[1]) < probabilities
    return masks
