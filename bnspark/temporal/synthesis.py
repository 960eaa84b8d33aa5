"""`sample` for a dynamic model: synthetic series, with their entity and time columns."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from bnspark.core.dynamics import find_current_variables
from bnspark.core.result import Result
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.value_sampling import SampledRows, ValueSampler
from bnspark.prediction.synthesizer import Synthesizer
from bnspark.preprocessing.cell_types import get_training_type
from bnspark.sources.schemas import is_text
from bnspark.temporal.step_times import advance_times, convert_times, select_time_type
from bnspark.temporal.template import MAX_HOLE_CELLS, get_dynamics

ENTITY_STEPS, SINGLE_SERIES_STEPS = 100, 10_000  # The default length of a series.
_FIRST_TIMESTAMP = 946_684_800.0  # 2000-01-01, in seconds since 1970.


class _SeriesSampler(ValueSampler):
    """Samples series of `step_count` steps. A row is a window, whose lagged copies repeat earlier rows."""

    def __init__(self, result: Result, step_count: int) -> None:
        variables = result.variables
        super().__init__(result.network, variables)
        dynamics, self.step_count = get_dynamics(result), step_count
        keys = list(zip(find_current_variables(variables), (column.lag for column in variables), strict=True))
        indices = {key: index for index, key in enumerate(keys)}
        # For each variable that the previous window determines, its source in that window.
        self.sources = {
            index: indices[current, lag - 1] if lag else index
            for (current, lag), index in indices.items()
            if lag or variables[index].name in dynamics.static_variables
        }
        # For each step of the initial network, the source of each variable in the first window.
        self.initial_sources = [
            [indices.get((current, lag + delay), index) for index, (current, lag) in enumerate(keys)]
            for delay in range(dynamics.max_lag, -1, -1)
        ]

    def sample_rows(
        self, row_count: int, generator: np.random.Generator, clamped: object = None
    ) -> SampledRows:
        series_count, step_count = -(-row_count // self.step_count), min(self.step_count, row_count)
        states, values = super().sample_rows(series_count, generator)
        windows = [
            SampledRows(states[sources], {variable: values[sources[variable]] for variable in values})
            for sources in self.initial_sources[:step_count]
        ]
        while len(windows) < step_count:
            states, values = windows[-1]
            shifted = {copy: values[source] for copy, source in self.sources.items() if source in values}
            window = SampledRows(np.zeros_like(states), shifted)
            window.states[list(self.sources)] = states[list(self.sources.values())]
            self.complete_rows(window, generator, self.sources)
            windows.append(window)
        states = np.stack([window.states for window in windows], axis=2).reshape(len(self.parents), -1)
        values = {
            variable: np.stack([window.values[variable] for window in windows], axis=1).ravel()[:row_count]
            for variable in windows[0].values
        }
        return SampledRows(states[:, :row_count], values)


class SeriesSynthesizer:
    """Generates series of `step_count` rows. Without an entity column, a long hole separates two series."""

    def __init__(
        self, result: Result, row_count: int, seed: int, is_complete: bool, step_count: int | None
    ) -> None:
        self.dynamics = dynamics = get_dynamics(result)
        self.step_count = step_count or (
            SINGLE_SERIES_STEPS if dynamics.entity_column is None else ENTITY_STEPS
        )
        if result.counts is None:  # The stored range is that of one step, which a series may leave.
            result = replace(result, columns=tuple(map(_remove_range, result.columns)))
        self.windows = Synthesizer(result, row_count, seed, is_complete)
        self.windows.sampler = _SeriesSampler(result, self.step_count)
        self.windows.rows_per_partition = (
            max(self.windows.rows_per_partition // self.step_count, 1) * self.step_count
        )
        self.partition_count = -(-row_count // self.windows.rows_per_partition)
        types = {column.name: get_training_type(column) for column in result.columns}
        time_type = select_time_type(types.get(dynamics.time_column, pa.string()), dynamics, [])
        keys = {dynamics.time_column: time_type}
        if dynamics.entity_column is not None:
            keys[dynamics.entity_column] = (
                pa.string() if is_text(types.get(dynamics.entity_column, pa.int64())) else pa.int64()
            )
        fields = {field.name: field.type for field in self.windows.schema} | keys
        names = [column.name for column in result.columns if column.name in fields and not column.lag]
        self.schema = pa.schema((name, fields[name]) for name in dict.fromkeys([*names, *keys]))

    def __call__(self, partition: int) -> pa.RecordBatch:
        batch, dynamics = self.windows(partition), self.dynamics
        rows = partition * self.windows.rows_per_partition + np.arange(batch.num_rows)
        series, steps = np.divmod(rows, self.step_count)
        if dynamics.entity_column is None:
            steps = rows + series * (MAX_HOLE_CELLS + 1)
        times = advance_times(np.full(len(rows), _FIRST_TIMESTAMP * dynamics.has_timestamps), steps, dynamics)
        arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
        arrays[dynamics.time_column] = convert_times(times, self.schema.field(dynamics.time_column).type)
        if dynamics.entity_column is not None:
            arrays[dynamics.entity_column] = pa.array(series).cast(
                self.schema.field(dynamics.entity_column).type
            )
        return pa.RecordBatch.from_arrays([arrays[name] for name in self.schema.names], schema=self.schema)


def _remove_range(column: ColumnEncoding) -> ColumnEncoding:
    return replace(column, segment_weights=(), point_weights=())
