"""The probability that a type occurs on each entity, in each step after the end of a log.

The background and the observed events start future events at known rates, and each of these starts an
independent cascade. With `reach[a, d]` as the probability that the cascade of an event of type a has a target
event d steps later, the probability of none in step s is

    exp(-sum over a and u <= s of expected[a, u] * reach[a, s - u])
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.signal import fftconvolve

from bnspark.core.dynamics import Dynamics
from bnspark.core.events import ANY_TYPE, EventModel, IntensityTerm, TermKind
from bnspark.core.execution import LazyOutput
from bnspark.core.shuffle import RowGroup
from bnspark.prediction.predictor import find_unused_name
from bnspark.temporal.events.blocks import History, create_block
from bnspark.temporal.events.layout import BlockLayout, find_expiry_ticks, plan_layout
from bnspark.temporal.events.reading import EventLog
from bnspark.temporal.events.triggers import get_constants, get_max_delay, select_channel_terms
from bnspark.temporal.step_times import convert_times, select_time_type

STATES = ("absent", "present")

_MAX_GENERATIONS = 200
_TOLERANCE = 1e-9


def compute_reach(model: EventModel, target: int, step_ticks: int, horizon: int) -> np.ndarray:
    """Return `reach` as [type, steps later], for cascades within one entity."""
    terms = [
        term
        for term in model.terms
        if term.kind in (TermKind.TRIGGER, TermKind.ACTIVITY) and not term.is_related
    ]
    reach = np.zeros((len(model.type_names), horizon))
    reach[target, 0] = 1
    if not terms:
        return reach
    offspring = np.array([_compute_offspring(term, step_ticks, horizon) for term in terms])
    sources, targets = np.array([[term.source, term.target] for term in terms]).T
    is_pooled = sources == ANY_TYPE
    for _ in range(_MAX_GENERATIONS):
        branches = fftconvolve(offspring, reach[targets], axes=1)[:, :horizon]
        totals = np.tile(branches[is_pooled].sum(axis=0), (len(reach), 1))
        np.add.at(totals, sources[~is_pooled], branches[~is_pooled])
        reach, previous = -np.expm1(-np.maximum(totals, 0)), reach
        reach[target, 0] = 1
        if abs(reach - previous).max() < _TOLERANCE:
            break
    return reach


def _compute_offspring(term: IntensityTerm, step_ticks: int, horizon: int) -> np.ndarray:
    """Return the expected events that `term` adds in each later step, for an event anywhere in its step."""
    bounds = np.minimum(np.arange(horizon + 1.0) * step_ticks, term.max_delay + step_ticks)

    def count_pairs(offset: int) -> np.ndarray:
        """Count the pairs of non-negative integers whose sum plus `offset` is below each bound."""
        lengths = np.maximum(bounds - offset, 0)
        return np.asarray(lengths * (lengths + 1) / 2)

    start, stop = term.min_delay, term.max_delay + 1
    counts = (
        count_pairs(start)
        - count_pairs(stop)
        - count_pairs(start + step_ticks)
        + count_pairs(stop + step_ticks)
    )
    return np.diff(counts) * term.coefficient / step_ticks


@dataclass(frozen=True, eq=False)
class EventForecaster:
    model: EventModel
    layout: BlockLayout
    step_ticks: int
    reach: np.ndarray
    output_schema: pa.Schema

    def __call__(self, group: RowGroup) -> tuple[pa.RecordBatch, np.ndarray]:
        reader, horizon = self.layout.reader, self.reach.shape[1]
        history = History(
            create_block(self.layout, group)[0], self.layout, self.model.log_format.rate_prior_ticks
        )
        entities, rows = np.unique(reader.time_reader.read_entities(group.batch), return_index=True)
        probabilities = -np.expm1(-self._sum_cascades(history, entities)).ravel()
        steps = np.tile(np.arange(1, horizon + 1), len(entities))
        times = reader.end_time + steps * self.step_ticks * reader.resolution
        arrays = [
            *(group.batch[name].take(np.repeat(rows, horizon)) for name in reader.time_reader.columns[1:]),
            convert_times(times, self.output_schema.types[-4]),
            pa.array(steps),
            pa.array(STATES).take((probabilities > 0.5).astype(np.int8)),
            pa.MapArray.from_arrays(
                np.arange(0, 2 * len(steps) + 1, 2, dtype=np.int32),
                pa.array(STATES).take(np.tile([0, 1], len(steps))),
                np.column_stack([1 - probabilities, probabilities]).ravel(),
            ),
        ]
        return pa.record_batch(arrays, self.output_schema.names).cast(self.output_schema), np.array(
            [len(steps)]
        )

    def _sum_cascades(self, history: History, entities: np.ndarray) -> np.ndarray:
        """Return the expected cascades that have a target event, as [entity, step]."""
        horizon, entries, end_tick = self.reach.shape[1], history.entries, history.block.stop_tick
        steady_reach = self.step_ticks * np.cumsum(self.reach, axis=1)  # Of a rate that does not change.
        totals = np.tile(get_constants(self.model) @ steady_reach, (len(entities), 1))
        owners = np.minimum(np.searchsorted(entities, entries.entities), len(entities) - 1)
        is_effective = find_expiry_ticks(entries, history.max_delay) >= end_tick
        for channel in history.list_channels():
            members = np.flatnonzero((entries.types == channel) & (entities[owners] == entries.entities))
            rates = np.bincount(owners[members], minlength=len(entities)) / (end_tick - history.rate_origin)
            members = members[is_effective[members]]
            ages = end_tick - entries.ticks[members]
            for term in select_channel_terms(self.model, channel):
                if term.kind is TermKind.RATE:
                    totals += np.outer(rates, term.coefficient * steady_reach[term.target])
                elif (is_active := ages <= term.max_delay).any() and self.reach[term.target].any():
                    bounds = ages[is_active, None] + np.arange(horizon + 1.0) * self.step_ticks
                    expected = term.coefficient * np.diff(np.clip(bounds, term.min_delay, term.max_delay + 1))
                    cascades = fftconvolve(expected, self.reach[None, term.target], axes=1)[:, :horizon]
                    np.add.at(totals, owners[members[is_active]], np.maximum(cascades, 0))
        return totals

    def report_counters(self, counters: np.ndarray | None) -> dict[str, Any]:
        """A lazy output has no `counters`."""
        row_count, horizon = 0 if counters is None else int(counters[0]), self.reach.shape[1]
        return {
            "entities": row_count // horizon,
            "horizon": horizon,
            "rows": row_count,
            "columns": self.output_schema.names,
        }


def forecast_events(
    model: EventModel, log: EventLog, target: int, horizon: int
) -> tuple[LazyOutput, EventForecaster]:
    """Return a row for each entity of `log` and each step. Its time is the end of the step."""
    log_format, schema = model.log_format, log.table.schema
    step_ticks = max(round(log_format.step / log_format.resolution), 1)
    time_column, entity_column = log_format.time_column, log_format.entity_column
    axis = Dynamics(
        time_column, entity_column, 1, step_ticks * log_format.resolution, log_format.has_timestamps
    )
    keys = {} if entity_column is None else {entity_column: schema.field(entity_column).type}
    keys[time_column] = select_time_type(schema.field(time_column).type, axis, [log.reader.end_time])
    added = {
        "step": pa.int64(),
        "prediction": pa.string(),
        "probabilities": pa.map_(pa.string(), pa.float64()),
    }
    fields = [(find_unused_name(name, list(added)), data_type) for name, data_type in keys.items()]
    layout = plan_layout(log, model.related_entities, get_max_delay(model), allows_slices=False)
    reach = compute_reach(model, target, step_ticks, horizon)
    forecaster = EventForecaster(model, layout, step_ticks, reach, pa.schema([*fields, *added.items()]))
    return layout.shuffle_table(log.table).map_groups(forecaster, forecaster.output_schema), forecaster
