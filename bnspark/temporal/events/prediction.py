"""The columns that `predict` appends to a log: the trigger and the root of each event."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnspark import logging
from bnspark.core.events import EventModel
from bnspark.core.execution import LazyOutput
from bnspark.core.shuffle import RowGroup
from bnspark.prediction.predictor import find_unused_name
from bnspark.temporal.events.blocks import EventBlock, History, create_block, mark_effective_events
from bnspark.temporal.events.layout import BlockLayout, plan_layout
from bnspark.temporal.events.reading import UNKNOWN_TYPE, EventLog
from bnspark.temporal.events.triggers import NO_TRIGGER, Triggers, find_triggers, get_max_delay

COUNTER_NAMES = ("rows", "root_rows", "unknown_type_rows")

type _EventKey = tuple[int, ...]  # The entity, the type and the tick.


class _OpenChains(NamedTuple):
    """The events of one block that are context in later blocks, and their roots within the block."""

    block: int
    keys: list[_EventKey]
    root_keys: list[_EventKey]
    root_cells: pa.RecordBatch


@dataclass(frozen=True, eq=False)
class TriggerPredictor:
    model: EventModel
    layout: BlockLayout
    output_schema: pa.Schema
    # For a chain that enters a block as context: the row of `root_cells` that holds its root.
    root_rows: dict[_EventKey, int] = field(default_factory=dict)
    root_cells: tuple[pa.RecordBatch, ...] = ()

    def _score_group(self, group: RowGroup) -> tuple[EventBlock, np.ndarray, Triggers, pa.RecordBatch]:
        """Return the block, each row's event, the triggers, and each event's type, time and entity cells."""
        block, indices = create_block(self.layout, group)
        triggers = find_triggers(
            self.model, History(block, self.layout, self.model.log_format.rate_prior_ticks)
        )
        rows = np.empty(len(triggers.roots), np.int64)
        rows[indices[indices >= 0]] = np.flatnonzero(indices >= 0)
        types = pa.array(self.model.type_names).take(
            pa.array(block.events.types, mask=block.events.types < 0)
        )
        columns = [types, *group.batch.select(self.layout.reader.time_reader.columns).take(rows).columns]
        return block, indices, triggers, pa.record_batch(columns, self.layout.reader.columns)

    def list_open_chains(self, group: RowGroup) -> _OpenChains:
        block, _, triggers, cells = self._score_group(group)
        is_open = mark_effective_events(block.events, self.layout.max_delay, block.stop_tick)
        is_open &= (block.events.ticks >= block.start_tick) & (
            block.stop_tick < self.layout.reader.tick_count
        )
        events, roots = np.flatnonzero(is_open), triggers.roots[is_open]
        return _OpenChains(
            block.index, _list_keys(block, events), _list_keys(block, roots), cells.take(roots)
        )

    def __call__(self, group: RowGroup) -> tuple[pa.RecordBatch, np.ndarray]:
        block, indices, found, cells = self._score_group(group)
        events, root_rows = indices[~group.is_context], np.arange(len(cells))
        context = np.flatnonzero(block.events.ticks < block.start_tick)
        root_rows[context] = [len(cells) + self.root_rows[key] for key in _list_keys(block, context)]
        cells = pa.concat_batches([cells, *(batch.cast(cells.schema) for batch in self.root_cells)])
        is_root, is_unknown = found.triggers[events] == NO_TRIGGER, block.events.types[events] == UNKNOWN_TYPE
        root_type, *root_cells = cells.take(root_rows[found.roots[events]]).columns
        if is_unknown.any():
            labels, label_indices = self.layout.reader.read_labels(group.batch)
            row_types = pa.array(labels, pa.string()).take(label_indices[~group.is_context])
            root_type = pc.coalesce(root_type, row_types)
        arrays = [
            *cells.take(pa.array(found.triggers[events], mask=is_root)).columns,
            pa.array(found.trigger_probabilities[events], mask=is_root),
            root_type,
            *root_cells,
            pa.array(is_root),
            pa.array(found.root_probabilities[events], mask=is_unknown),
        ]
        batch = pa.record_batch(arrays, self.output_schema.names).cast(self.output_schema)
        return batch, np.array([len(events), is_root.sum(), is_unknown.sum()])

    def report_counters(self, counters: np.ndarray | None) -> dict[str, Any]:
        """A lazy output has no `counters`."""
        if counters is None:
            return {}
        report: dict[str, Any] = dict(zip(COUNTER_NAMES, counters.tolist(), strict=True))
        logging.log_note(f"{report['root_rows']:,} of {report['rows']:,} events are roots.")
        if unknown_count := report["unknown_type_rows"]:
            logging.log_note(f"{unknown_count:,} events have a missing or unseen type. Each is its own root.")
        return report | {"added_columns": self.output_schema.names}


def predict_triggers(model: EventModel, log: EventLog) -> tuple[LazyOutput, TriggerPredictor]:
    """Return the rows of `log` with their triggers. Chains that cross time slices take a further pass."""
    layout = plan_layout(log, model.related_entities, get_max_delay(model))
    predictor, rows = TriggerPredictor(model, layout, _create_schema(log)), layout.shuffle_table(log.table)
    if layout.has_slices:
        dataset = rows.cache_groups(predictor.list_open_chains)
        blocks = dataset.aggregate_items(_list_items, operator.iadd, "follow the chains of triggers")
        dataset.unpersist()
        blocks.sort(key=lambda chains: chains.block)
        root_rows: dict[_EventKey, int] = {}
        pairs = (pair for chains in blocks for pair in zip(chains.keys, chains.root_keys, strict=True))
        for row, (key, root_key) in enumerate(pairs):
            root_rows[key] = root_rows.get(root_key, row)
        predictor = replace(
            predictor, root_rows=root_rows, root_cells=tuple(chains.root_cells for chains in blocks)
        )
    return rows.append_columns(predictor, predictor.output_schema), predictor


def _create_schema(log: EventLog) -> pa.Schema:
    schema = log.table.schema
    cell_types = [pa.string(), *(schema.field(name).type for name in log.reader.time_reader.columns)]
    cells = list(zip(("type", "time", "entity"), cell_types, strict=False))
    fields = [
        *((f"trigger_{name}", data_type) for name, data_type in cells),
        ("trigger_probability", pa.float64()),
        *((f"root_{name}", data_type) for name, data_type in cells),
        ("is_root", pa.bool_()),
        ("root_probability", pa.float64()),
    ]
    return pa.schema((find_unused_name(name, schema.names), data_type) for name, data_type in fields)


def _list_keys(block: EventBlock, indices: np.ndarray) -> list[_EventKey]:
    return list(map(tuple, np.column_stack(block.events.select_rows(indices)).tolist()))


def _list_items(items: Iterator[_OpenChains]) -> list[_OpenChains]:
    return list(items)
