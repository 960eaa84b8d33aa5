"""The tables that only the result of an event log has, and its edges.parquet."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import numpy as np
import pyarrow as pa

from bnspark.core.events import (
    ANY_TYPE,
    EventFormat,
    EventModel,
    EventResult,
    IntensityTerm,
    TermKind,
    TriggerArc,
    create_event_graph,
)
from bnspark.core.graph.records import AbsentLink, TraceStage
from bnspark.core.variables import ColumnEncoding
from bnspark.persistence.stored_fields import ENCODING_FIELDS, TRACE_FIELDS, from_stored_values

EVENT_TABLES = ("event_types", "event_terms", "related_entities")
MANIFEST_KEY = "event_log"
REQUIRED_TABLES = ("edges", "variables", "trace", *EVENT_TABLES)

_EDGE_TYPES = {"source": pa.string(), "target": pa.string(), "compelled": pa.bool_(), "lag": pa.int64()}
_EDGE_SCHEMA = pa.schema(
    {field.name: _EDGE_TYPES.get(field.name, pa.float64()) for field in fields(TriggerArc)}
)
_TERM_SCHEMA = pa.schema(
    dict.fromkeys(("target", "kind", "source"), pa.string())
    | {
        "is_related": pa.bool_(),
        "min_delay": pa.int64(),
        "max_delay": pa.int64(),
        "coefficient": pa.float64(),
    }
)


def build_event_table(result: EventResult, name: str) -> pa.Table:
    """Return the table `name`, which is "edges" or one of `EVENT_TABLES`."""
    model = result.events
    if name == "event_types":
        return pa.table(
            {
                "name": pa.array(model.type_names, pa.string()),
                "events": model.event_counts,
                "root_fraction": model.root_fractions,
                "repeat_fraction": model.repeat_fractions,
            }
        )
    if name == "related_entities":
        return pa.table({"first": model.related_entities[:, 0], "second": model.related_entities[:, 1]})
    rows = list(map(asdict, result.arcs) if name == "edges" else map(IntensityTerm._asdict, model.terms))
    names = {ANY_TYPE: None, **dict(enumerate(model.type_names))}
    return pa.Table.from_pylist(
        [_map_endpoints(row, names) for row in rows], _EDGE_SCHEMA if name == "edges" else _TERM_SCHEMA
    )


def read_event_result(tables: Mapping[str, pa.Table], manifest: dict[str, Any]) -> EventResult:
    """Return the result that `tables` store. Raises KeyError, TypeError or ValueError if they conflict."""
    types = tables["event_types"].to_pydict()
    names = tuple(types["name"])
    indices = {None: ANY_TYPE, **{name: index for index, name in enumerate(names)}}

    def read_rows(name: str) -> list[dict[str, Any]]:
        return [_map_endpoints(row, indices) for row in tables[name].to_pylist()] if name in tables else []

    relations = tables["related_entities"].to_pydict()
    model = EventModel(
        EventFormat(**manifest[MANIFEST_KEY]),
        names,
        tuple(IntensityTerm(**row)._replace(kind=TermKind(row["kind"])) for row in read_rows("event_terms")),
        np.array([relations["first"], relations["second"]], np.int64).T,
        tuple(types["events"]),
        tuple(types["root_fraction"]),
        tuple(types["repeat_fraction"]),
    )
    arcs = tuple(TriggerArc(**row) for row in read_rows("edges"))
    return EventResult(
        create_event_graph(names, arcs),
        tuple(
            ColumnEncoding(**from_stored_values(row, ENCODING_FIELDS))
            for row in tables["variables"].to_pylist()
        ),
        arcs,
        absent_links=tuple(AbsentLink(**row) for row in read_rows("absent_links")),
        trace=tuple(
            TraceStage(**from_stored_values(row, TRACE_FIELDS)) for row in tables["trace"].to_pylist()
        ),
        manifest=manifest,
        events=model,
    )


def _map_endpoints(row: dict[str, Any], mapping: Mapping[Any, Any]) -> dict[str, Any]:
    return row | {endpoint: mapping[row[endpoint]] for endpoint in ("source", "target")}
