"""Option metadata, and the parsers that validate a value from a flag, a file or a Python call."""

import csv
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from os import PathLike, fspath
from reprlib import Repr
from typing import Any

from bnspark.errors import format_unknown_name

# Returns the parsed value, or raises ValueError with a message that the caller prefixes with the keyword.
type Parser = Callable[[Any], Any]

_MAX_NUMBER = 10**15  # Exact as a float, and its product with a row count stays finite.
_SECONDS_PER_UNIT = {
    **{"us": 1e-6, "ms": 1e-3, "w": 604_800, "W": 604_800},
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hour", "hours"), 3_600),
    **dict.fromkeys(("d", "D", "day", "days"), 86_400),
}
_format_value = Repr(maxlevel=2, maxstring=80, maxother=80).repr  # Bounded for values of any depth.


@dataclass(frozen=True)
class Option:
    """The parser and the help text of a setting."""

    group: str
    parse: Parser
    help: str
    metavar: str
    repeatable: bool


def declare_option(default: Any, group: str, parse: Parser, help: str, metavar: str = "") -> Any:
    """Return a dataclass field with an `Option`. A default of `()` makes the flag repeatable."""
    return field(default=default, metadata={"option": Option(group, parse, help, metavar, default == ())})


def parse_string(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float | PathLike):
        raise ValueError(f"must be a string, not {_format_value(value)}")
    return fspath(value) if isinstance(value, PathLike) else str(value)


def parse_boolean(value: Any) -> bool:
    text = str(value).lower() if isinstance(value, str) or not isinstance(value, Iterable) else ""
    if text not in ("true", "false", "yes", "no"):
        raise ValueError(f"must be true or false, not {_format_value(value)}")
    return text in ("true", "yes")


def create_choice_parser(*choices: str) -> Parser:
    def parse_choice(value: Any) -> str:
        if parse_string(value) not in choices:
            raise ValueError(f"is invalid. {format_unknown_name('value', value, choices)}")
        return str(value)

    return parse_choice


def create_number_parser(
    min_value: float, max_value: float = math.inf, *, integer: bool = False, exclusive: bool = False
) -> Parser:
    """Return a parser for a finite number in a range, which excludes its bounds if `exclusive`."""
    number_type = "an integer" if integer else "a number"
    lower_bound = f"above {min_value:,}" if exclusive else f"of at least {min_value:,}"
    upper_bound = "" if max_value == math.inf else f" and {'below' if exclusive else 'at most'} {max_value:,}"

    def parse_number(value: Any) -> float:
        try:
            parsed = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            parsed = math.nan
        is_in_range = min_value < parsed < max_value if exclusive else min_value <= parsed <= max_value
        if not (is_in_range and math.isfinite(parsed)) or (integer and not parsed.is_integer()):
            raise ValueError(f"must be {number_type} {lower_bound}{upper_bound}, not {_format_value(value)}")
        if max_value == math.inf and parsed > _MAX_NUMBER:
            raise ValueError(f"must be at most {_MAX_NUMBER:,}, not {_format_value(value)}")
        return int(parsed) if integer else parsed

    return parse_number


def create_integer_parser(min_value: int, max_value: float = math.inf) -> Parser:
    """Return a parser for an integer from `min_value` to `max_value`, inclusive."""
    return create_number_parser(min_value, max_value, integer=True)


parse_seed = create_integer_parser(0, 2**32 - 1)


def parse_duration(value: Any) -> float:
    """Return a positive number as it is, and a timedelta or a string such as `5min` in seconds."""
    number, unit = value.total_seconds() if isinstance(value, timedelta) else value, "s"
    if isinstance(value, str) and (match := re.fullmatch(r"\s*([\d.]*)\s*([A-Za-z]+)\s*", value)):
        number, unit = match[1] or 1, match[2]
    try:
        return float(create_number_parser(0, 1e20, exclusive=True)(number) * _SECONDS_PER_UNIT[unit])
    except (KeyError, ValueError):
        raise ValueError(
            f"must be a positive number or a duration such as 30s, 5min, 1h or 1d, not {_format_value(value)}"
        ) from None


def _wrap_in_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _parse_strings(value: Any) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        raise ValueError(f"must be a list, not {_format_value(value)}")
    return tuple(map(parse_string, _wrap_in_list(value)))


def _split_names(value: Any) -> tuple[str, ...]:
    if not isinstance(value, str):
        return _parse_strings(value)
    if '"' not in value:
        return tuple(part.strip() for part in value.split(","))
    try:
        return tuple(next(csv.reader([value], skipinitialspace=True, strict=True)))
    except csv.Error:
        raise ValueError(f"has a misplaced quote in {_format_value(value)}") from None


def parse_names(value: Any) -> tuple[str, ...]:
    """Return the distinct names in a list, or in a comma-separated string with CSV quoting."""
    return tuple(dict.fromkeys(_split_names(value)))


def parse_name_groups(value: Any) -> tuple[tuple[str, ...], ...]:
    return tuple(map(parse_names, _wrap_in_list(value)))


def parse_pairs(value: Any) -> tuple[tuple[str, ...], ...]:
    """Return pairs of names. Each item is a list of two names, `A->B` or `A,B`."""
    parsed = []
    for item in _wrap_in_list(value):
        has_arrow = isinstance(item, str) and "->" in item
        pair = tuple(part.strip() for part in item.split("->")) if has_arrow else _split_names(item)
        if len(pair) != 2:
            raise ValueError(f"takes pairs of columns, as in A->B or A,B, not {_format_value(item)}")
        parsed.append(pair)
    return tuple(parsed)


class InMemoryGraph(str):
    """A graph that is given as an object. Its text stands for it in manifests, messages and copies."""

    arcs: tuple[tuple[str, ...], ...] = ()
    result: Any = None  # The `Result` of a model, which also has the states and the bins.

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (str(self),)


def parse_graph(value: Any) -> str:
    """Return a path, or the `InMemoryGraph` of a model, a directed graph, or arcs or their JSON text."""
    if isinstance(value, InMemoryGraph):
        return value
    if hasattr(getattr(value, "result", None), "network"):
        graph = InMemoryGraph("(a model in memory)")
        graph.result = value.result
        return graph
    if isinstance(value, str) and (value == "[]" or value.startswith('[["')):
        value = json.loads(value)
    if hasattr(value, "is_directed"):
        if not value.is_directed():
            raise ValueError("must be a directed graph, such as a networkx DiGraph")
        value = list(value.edges())
    if isinstance(value, str) or not isinstance(value, Iterable):
        return parse_string(value)
    if isinstance(value, Mapping) or hasattr(value, "columns"):
        raise ValueError(f"takes a model, a path, a list of arcs or a graph, not a {type(value).__name__}")
    arcs = tuple(dict.fromkeys(parse_pairs(value)))
    graph = InMemoryGraph(json.dumps(arcs, ensure_ascii=False))
    graph.arcs = arcs
    return graph


def parse_bin_edges(value: Any) -> tuple[tuple[str, tuple[float, ...]], ...]:
    """Return (column, edges) pairs from a mapping, or from strings such as `age=18,40,65`."""
    parsed = {}
    for item in value.items() if isinstance(value, Mapping) else _wrap_in_list(value):
        try:
            column, raw_edges = item.rsplit("=", 1) if isinstance(item, str) else item
            edges = tuple(
                map(float, raw_edges.split(",") if isinstance(raw_edges, str) else _wrap_in_list(raw_edges))
            )
        except (TypeError, ValueError, OverflowError):
            raise ValueError(
                f"takes a column and its edges, as in age=18,40,65, not {_format_value(item)}"
            ) from None
        if not edges or not all(map(math.isfinite, edges)) or list(edges) != sorted(set(edges)):
            raise ValueError(f"needs finite edges in ascending order for '{column}'")
        if parse_string(column) in parsed:
            raise ValueError(f"names '{column}' twice")
        parsed[parse_string(column)] = edges
    return tuple(parsed.items())


def create_latent_parser(max_cardinality: int) -> Parser:
    """Return a parser of (name, cardinality) pairs from a mapping, or from strings such as `segment=3`."""
    parse_cardinality = create_integer_parser(2, max_cardinality)

    def parse_latent_variables(value: Any) -> tuple[tuple[str, int | str], ...]:
        parsed = {}
        for item in value.items() if isinstance(value, Mapping) else _wrap_in_list(value):
            try:
                name, cardinality = item.rsplit("=", 1) if isinstance(item, str) else item
                name = parse_string(name).strip()
                if cardinality not in ("auto", "continuous"):
                    cardinality = parse_cardinality(cardinality)
            except (TypeError, ValueError):
                name = ""
            if not name:
                raise ValueError(
                    f"takes a name and a cardinality from 2 to {max_cardinality:,}, auto or continuous, as "
                    f"in segment=3, not {_format_value(item)}"
                )
            if name in parsed:
                raise ValueError(f"names '{name}' twice")
            parsed[name] = cardinality
        return tuple(parsed.items())

    return parse_latent_variables
