"""Parsers of the costs of predictions and of observations."""

import csv
import math
from collections.abc import Mapping
from os import PathLike, fspath
from typing import Any

from bnspark.errors import SettingsError
from bnspark.settings.files import parse_file

type CostMatrix = dict[str, dict[str, float]]  # By actual class, then by predicted class.


def parse_cost_matrix(value: Any) -> CostMatrix | str:
    """Return a path, or the costs in a DataFrame, in nested mappings or in a mapping from pairs."""
    if isinstance(value, str | PathLike):
        return str(fspath(value))
    rows = value.to_dict("index") if hasattr(value, "columns") and hasattr(value, "to_dict") else value
    if not isinstance(rows, Mapping):
        raise ValueError(f"must be a file or map actual classes to their costs, not a {type(value).__name__}")
    matrix: CostMatrix = {}
    for key, row in rows.items():
        actual, entries = (key[0], {key[1]: row}) if isinstance(key, tuple) and len(key) == 2 else (key, row)
        if not isinstance(entries, Mapping):
            raise ValueError(f"must map the actual class '{actual}' to a cost for each predicted class")
        for predicted, cost in entries.items():
            subject = f"predicting '{predicted}' for '{actual}'"
            matrix.setdefault(str(actual), {})[str(predicted)] = _parse_cost(subject, cost)
    return matrix


def parse_cost_file(name: str, content: bytes) -> CostMatrix:
    """Return the matrix in a CSV, JSON, YAML or TOML file. Raises SettingsError if it is malformed."""
    try:
        is_mapping = name.lower().endswith((".json", ".yaml", ".yml", ".toml"))
        matrix = parse_cost_matrix(parse_file(name, content) if is_mapping else _parse_csv(content))
    except SettingsError:
        raise
    except (ValueError, csv.Error) as error:
        raise SettingsError(f"Cannot read the cost matrix {name}: it {error}.") from None
    assert not isinstance(matrix, str)
    return matrix


def parse_observation_costs(value: Any) -> tuple[tuple[str, float], ...]:
    """Return (variable, cost) pairs from a mapping, or from strings such as `xray=40`."""
    items = (
        value.items() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else [value]
    )
    costs: dict[str, float] = {}
    for item in items:
        pair = item.rsplit("=", 1) if isinstance(item, str) else item
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise ValueError(f"takes a variable and its cost, as in xray=40, not {item!r}")
        if (name := str(pair[0])) in costs:
            raise ValueError(f"names '{name}' twice")
        costs[name] = _parse_cost(f"'{name}'", pair[1])
    return tuple(costs.items())


def _parse_csv(content: bytes) -> dict[str, dict[str, str]]:
    """The header names the predicted classes, and the first column the actual ones."""
    lines = content.decode("utf-8-sig", "replace").splitlines()
    header, *rows = [[cell.strip() for cell in row] for row in csv.reader(lines) if row] or [[]]
    if not rows or len(header) < 2 or any(len(row) != len(header) for row in rows):
        raise ValueError("must have a header and rows of the same length, with commas between the fields")
    if len({row[0] for row in rows}) < len(rows) or len(set(header[1:])) < len(header) - 1:
        raise ValueError("names a class twice")
    return {
        actual: {predicted: cost for predicted, cost in zip(header[1:], costs, strict=True) if cost}
        for actual, *costs in rows
    }


def _parse_cost(subject: str, value: Any) -> float:
    try:
        cost = float(value)
    except (TypeError, ValueError, OverflowError):
        cost = math.nan
    if not math.isfinite(cost):
        raise ValueError(f"needs a finite number as the cost of {subject}")
    return cost
