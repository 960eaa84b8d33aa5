"""Conversion between a result and its Arrow tables. Tables hold names where a result holds indices."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bnspark.core.cpds.registry import TABLE_KIND, restore_cpd
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.dynamics import Dynamics, find_current_variables
from bnspark.core.events import EventResult
from bnspark.core.graph.records import AbsentLink, Arc, ArcProbability, TraceStage
from bnspark.core.network import Network
from bnspark.core.result import Result, TabularApproximation
from bnspark.core.variables import ColumnEncoding
from bnspark.persistence import event_tables
from bnspark.persistence.cpd_table import StoredCPD, build_cpd_table, read_stored_cpds
from bnspark.persistence.cpt_table import build_cpt_table, iter_cpt_parts, read_cells
from bnspark.persistence.diagram_table import build_diagram_table, read_decision_problem
from bnspark.persistence.independence_table import build_independence_table, read_independences
from bnspark.persistence.missingness_table import build_missingness_table, read_mechanisms
from bnspark.persistence.model_check_tables import (
    build_discrepancy_table,
    build_target_count_table,
    read_discrepancies,
    read_target_counts,
)
from bnspark.persistence.statistics_table import build_statistics_table, read_statistics
from bnspark.persistence.stored_fields import (
    ABSENT_LINK_FIELDS,
    ARC_FIELDS,
    ARC_PROBABILITY_FIELDS,
    ENCODING_FIELDS,
    TRACE_FIELDS,
    StoredField,
    StoredType,
    from_stored_values,
    to_stored_values,
)

OPTIONAL_TABLES: tuple[str, ...] = (
    "absent_links",
    "missingness",
    "discrepancies",
    "target_counts",
    "diagram",
    "statistics",
    "posterior",
)
OPTIONAL_TABLES += event_tables.EVENT_TABLES
TABLES = ("edges", "variables", "independences", "trace", "cpds", "cpts", *OPTIONAL_TABLES)

_ARROW_TYPES: dict[StoredType, pa.DataType] = {
    "string": pa.string(),
    "float": pa.float64(),
    "integer": pa.int64(),
    "boolean": pa.bool_(),
    "strings": pa.list_(pa.string()),
    "floats": pa.list_(pa.float64()),
    "variable": pa.string(),
}
_ENDPOINTS = ("source", "target")  # The first columns of `edges`.


class _RecordTable(NamedTuple):
    """A table with one row for each record."""

    record_type: type
    fields: Sequence[StoredField]
    get_records: Callable[[Result], Sequence[object]]


_RECORD_TABLES = {
    "edges": _RecordTable(Arc, ARC_FIELDS, lambda result: result.arcs),
    "absent_links": _RecordTable(AbsentLink, ABSENT_LINK_FIELDS, lambda result: result.absent_links),
    "posterior": _RecordTable(
        ArcProbability, ARC_PROBABILITY_FIELDS, lambda result: result.arc_probabilities or ()
    ),
    "trace": _RecordTable(TraceStage, TRACE_FIELDS, lambda result: result.trace),
}


def list_table_parts(result: Result) -> dict[str, Iterator[pa.Table]]:
    """Return each table of a result directory, in parts. Optional tables that do not apply are omitted."""
    applies = {
        "absent_links": _is_bootstrapped(result),
        "missingness": bool(result.missingness),
        "discrepancies": result.discrepancies is not None,
        "target_counts": bool(result.target_counts),
        "posterior": result.arc_probabilities is not None,
        "diagram": result.decision_problem is not None,
        "statistics": bool(result.statistics),
    }
    required = list_required_tables(result.manifest)
    return {
        name: iter_cpt_parts(result) if name == "cpts" else iter([build_table(result, name)])
        for name in TABLES
        if applies.get(name, name in required)
    }


def list_required_tables(manifest: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the tables that every result with this `manifest` has."""
    if event_tables.MANIFEST_KEY in manifest:
        return event_tables.REQUIRED_TABLES
    return tuple(name for name in TABLES if name not in OPTIONAL_TABLES)


def build_table(result: Result, name: str) -> pa.Table:
    """Return the table `name`, which is one of `TABLES`. The labels in `cpts` are dictionary-encoded."""
    if isinstance(result, EventResult) and name in ("edges", *event_tables.EVENT_TABLES):
        return event_tables.build_event_table(result, name)
    builders = {
        "cpds": build_cpd_table,
        "cpts": build_cpt_table,
        "variables": _build_variable_table,
        "independences": build_independence_table,
        "missingness": build_missingness_table,
        "discrepancies": build_discrepancy_table,
        "target_counts": build_target_count_table,
        "diagram": build_diagram_table,
        "statistics": build_statistics_table,
    }
    if name in builders:
        return builders[name](result)
    table = _RECORD_TABLES[name]
    records, names = table.get_records(result), pa.array(result.network.names, pa.string())
    columns = {field.name: _build_column(records, field, names) for field in table.fields}
    stored = pa.table(columns, _build_schema(table.fields))
    return _name_input_columns(stored, result) if name == "edges" else stored


def _name_input_columns(edges: pa.Table, result: Result) -> pa.Table:
    """Return `edges` between input columns. The variables, which may be derived, get further columns."""
    encodings = result.variables
    input_names = {
        column.name: encodings[current].source_column or encodings[current].name
        for column, current in zip(encodings, find_current_variables(encodings), strict=True)
    }
    lags = [encodings[arc.source].lag - encodings[arc.target].lag for arc in result.arcs]
    edges = edges.append_column("lag", pa.array(lags, pa.int64()))
    for index, endpoint in enumerate(_ENDPOINTS):
        variables = edges[endpoint]
        columns = pa.array([input_names[name] for name in variables.to_pylist()], pa.string())
        edges = edges.set_column(index, endpoint, columns).append_column(f"{endpoint}_variable", variables)
    return edges


def read_result(files: Mapping[str, pq.ParquetFile], manifest: dict[str, Any]) -> Result:
    """Return the result that `files` store. Raises KeyError, TypeError or ValueError if they conflict."""
    tables = {name: file.read(use_threads=False) for name, file in files.items() if name != "cpts"}
    if event_tables.MANIFEST_KEY in manifest:
        return event_tables.read_event_result(tables, manifest)
    variables = tables["variables"].to_pylist()
    used = sorted((row for row in variables if row["position"] is not None), key=lambda row: row["position"])
    indices = {row["name"]: index for index, row in enumerate(used)}
    states = tuple(tuple(row["states"]) for row in used)
    parents = tuple(tuple(indices[name] for name in row["parents"]) for row in used)
    stored_cpds = (
        read_stored_cpds(tables["cpds"], indices, parents)
        if "cpds" in tables
        else [StoredCPD(TABLE_KIND, {})] * len(parents)
    )
    network, approximations, counts = _read_parameters(
        Network(tuple(indices), states, parents, ()), stored_cpds, files["cpts"]
    )
    for index, endpoint in enumerate(_ENDPOINTS):
        if f"{endpoint}_variable" in tables["edges"].column_names:  # Format 1 has no derived variables.
            tables["edges"] = tables["edges"].set_column(
                index, endpoint, tables["edges"][f"{endpoint}_variable"]
            )
    records = {
        name: _read_records(tables[name], table, indices)
        for name, table in _RECORD_TABLES.items()
        if name in tables
    }
    optional_fields: dict[str, Any] = {}
    if "independences" in tables:
        optional_fields["independences"] = read_independences(tables["independences"], indices)
    if "missingness" in tables:
        optional_fields["missingness"] = read_mechanisms(
            tables["missingness"], indices, network.cardinalities
        )
    if "discrepancies" in tables:
        optional_fields["discrepancies"] = read_discrepancies(tables["discrepancies"], indices, states)
    if "statistics" in tables:
        optional_fields["statistics"] = read_statistics(tables["statistics"], indices)
    if "target_counts" in tables:
        optional_fields["target_counts"] = read_target_counts(tables["target_counts"], indices, states)
    if "dynamics" in manifest:
        optional_fields["dynamics"] = Dynamics(**manifest["dynamics"])
    if "diagram" in tables:
        optional_fields["decision_problem"] = read_decision_problem(tables["diagram"], network)
    return Result(
        network=network,
        columns=tuple(ColumnEncoding(**from_stored_values(row, ENCODING_FIELDS)) for row in variables),
        arcs=records.get("edges", ()),
        counts=counts,
        absent_links=records.get("absent_links", ()),
        arc_probabilities=records.get("posterior"),
        trace=records.get("trace", ()),
        approximations=approximations,
        manifest=manifest,
        **optional_fields,
    )


def _read_parameters(
    graph: Network, stored_cpds: Sequence[StoredCPD], cpts: pq.ParquetFile
) -> tuple[Network, dict[int, TabularApproximation], tuple[np.ndarray, ...] | None]:
    """Return `graph` with its CPDs, the tabular approximations and the counts."""
    cardinalities, variables = graph.cardinalities, range(len(stored_cpds))

    def get_shapes(families: Iterable[Sequence[int]]) -> list[tuple[int, ...]]:
        return [
            tuple(cardinalities[member] for member in (*family, child))
            for child, family in enumerate(families)
        ]

    subsets = {
        child: stored.approximation_parents
        for child, stored in enumerate(stored_cpds)
        if stored.approximation_parents is not None
    }
    table_shapes = get_shapes(subsets.get(child, graph.parents[child]) for child in variables)
    # The labels follow from `variables`, and an exact expansion from its CPD, so neither is decoded.
    required = [child for child in variables if child in subsets or stored_cpds[child].kind == TABLE_KIND]
    tables = read_cells(cpts, "probability", table_shapes, required)
    if tables is None:
        raise ValueError("cpts.parquet has a null probability")
    counts = read_cells(cpts, "count", table_shapes, variables)
    cpds = tuple(
        TabularCPD(tables[child])
        if stored.kind == TABLE_KIND
        else restore_cpd(graph.names[child], stored.kind, shape, stored.arrays)
        for child, (stored, shape) in enumerate(zip(stored_cpds, get_shapes(graph.parents), strict=True))
    )
    approximations = {child: TabularApproximation(subset, tables[child]) for child, subset in subsets.items()}
    return replace(graph, cpds=cpds), approximations, None if counts is None else tuple(counts.values())


def _is_bootstrapped(result: Result) -> bool:
    replicate_count = result.manifest.get("settings", {}).get("bootstrap")
    return bool(
        replicate_count or result.absent_links or any(arc.link_frequency is not None for arc in result.arcs)
    )


def _build_schema(fields: Sequence[StoredField]) -> pa.Schema:
    return pa.schema({field.name: _ARROW_TYPES[field.data_type] for field in fields})


def _build_column(records: Sequence[object], field: StoredField, names: pa.Array) -> pa.Array:
    """Return `field` of every record, with variable indices replaced by their `names`."""
    values = list(map(attrgetter(field.attribute), records))
    if field.data_type == "variable":
        return names.take(pa.array(values, pa.int64()))
    return pa.array(values, _ARROW_TYPES[field.data_type])


def _read_records(stored: pa.Table, table: _RecordTable, indices: Mapping[str, int]) -> tuple[Any, ...]:
    """Return a record for each row of `stored`, with variable names replaced by their `indices`."""
    rows = stored.to_pylist()
    for field in table.fields:
        if field.data_type == "variable":
            for row in rows:
                row[field.name] = indices[row[field.name]]
    return tuple(table.record_type(**from_stored_values(row, table.fields)) for row in rows)


def _build_variable_table(result: Result) -> pa.Table:
    """Return one row for each input column: its encoding, and its index and parents in the network."""
    network = result.network
    indices = {name: index for index, name in enumerate(network.names)}
    rows = []
    for column in result.columns:
        index = indices.get(column.name)
        parents = [] if index is None else [network.names[parent] for parent in network.parents[index]]
        rows.append(
            to_stored_values(column, ENCODING_FIELDS)
            | {"used": column.is_used, "position": index, "parents": parents}
        )
    schema = (
        _build_schema(ENCODING_FIELDS)
        .insert(1, pa.field("used", pa.bool_()))
        .append(pa.field("position", pa.int64()))
        .append(pa.field("parents", pa.list_(pa.string())))
    )
    return pa.Table.from_pylist(rows, schema)
