"""Readers of arc lists: a CSV or Parquet table, JSON, or lines of `A -> B`."""

import csv
import json
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from bnspark.errors import DataError

type Arcs = list[tuple[str, str]]

# The first pair is that of edges.parquet, and the last is bnlearn's.
_ENDPOINT_FIELD_NAMES = (("source_variable", "target_variable"), ("source", "target"), ("from", "to"))


def read_arcs(name: str, content: bytes) -> Arcs:
    """Return the distinct arcs in file order. Raises DataError if `content` is invalid.

    The suffix of `name` selects the reader. Any unknown suffix selects lines of text.
    """
    readers = {"csv": _read_csv, "parquet": _read_parquet, "json": _read_json}
    try:
        return list(dict.fromkeys(readers.get(name.lower().rpartition(".")[2], _read_lines)(content)))
    except (ValueError, OSError, csv.Error, RecursionError) as error:
        raise DataError(f"Cannot read the arcs in {name}: {str(error).rstrip('.')}.") from None


def _find_endpoint_fields(fields: list[str]) -> tuple[str, str]:
    original_names = {field.strip().lower(): field for field in fields}
    for source, target in _ENDPOINT_FIELD_NAMES:
        if source in original_names and target in original_names:
            return original_names[source], original_names[target]
    raise ValueError(f"expected the fields source and target, but found: {', '.join(fields) or 'none'}")


def _parse_arc(endpoints: Any, location: str) -> tuple[str, str]:
    if isinstance(endpoints, Mapping):
        endpoints = [endpoints[field] for field in _find_endpoint_fields(list(endpoints))]
    has_names = isinstance(endpoints, list | tuple) and all(
        isinstance(endpoint, str | int) and endpoint != "" for endpoint in endpoints
    )
    if not has_names or len(endpoints) != 2:
        raise ValueError(f"{location} does not name a source and a target")
    return str(endpoints[0]), str(endpoints[1])


def _read_csv(content: bytes) -> Arcs:
    reader = csv.reader(content.decode("utf-8-sig").splitlines(keepends=True), skipinitialspace=True)
    header = next(reader, [])
    _find_endpoint_fields(header)
    arcs = []
    for row in filter(any, reader):
        if len(row) != len(header):
            raise ValueError(f"line {reader.line_num} has {len(row)} fields, expected {len(header)}")
        arcs.append(
            _parse_arc(dict(zip(header, map(str.strip, row), strict=True)), f"line {reader.line_num}")
        )
    return arcs


def _read_parquet(content: bytes) -> Arcs:
    import pyarrow as pa
    import pyarrow.parquet as pq

    file = pq.ParquetFile(pa.BufferReader(content))
    rows = file.read(list(_find_endpoint_fields(file.schema_arrow.names))).to_pylist()
    return [_parse_arc(row, f"row {number}") for number, row in enumerate(rows, 1)]


def _read_json(content: bytes) -> Arcs:
    items = json.loads(content)
    if not isinstance(items, list):
        raise ValueError("it must be a list of pairs, or of objects with a source and a target")
    return [_parse_arc(item, f"item {number}") for number, item in enumerate(items, 1)]


def _read_lines(content: bytes) -> Arcs:
    arcs = []
    for number, line in enumerate(map(str.strip, content.decode("utf-8-sig").splitlines()), 1):
        if line and not line.startswith("#"):
            path = [name.strip() for name in line.split("->")]
            if len(path) < 2:
                raise ValueError(f"line {number} is not of the form A -> B")
            arcs += [_parse_arc(endpoints, f"line {number}") for endpoints in pairwise(path)]
    return arcs
