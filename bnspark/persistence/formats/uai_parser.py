"""The UAI parser. In a table, the last variable of the scope is the child, and varies fastest.

aGrUM and pgmpy write other orders, which the parser recognizes.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from math import prod

import numpy as np

from bnspark.persistence.formats.cells import check_sizes, parse_numbers
from bnspark.persistence.formats.declarations import (
    Declarations,
    DeclaredTable,
    DeclaredVariable,
    NetworkFormatError,
)

_ANNOTATION = re.compile(r"^# (variable|property) (\d{1,9}) (.+)$", re.MULTILINE)
_AGRUM_SCOPE = re.compile(r"[\d ]*\d {3}# (.*\S)\s*")  # aGrUM appends the child's name to each scope.
_MIN_SUM_ERROR = 1e-9


class _Tokens:
    """The whitespace-separated tokens of a file, and the position of the next one."""

    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        rows = [line.partition("#")[0].split() for line in self.lines]
        self._tokens = [token for row in rows for token in row]
        self._line_ends = np.fromiter(accumulate(map(len, rows)), int)
        self._position = 0

    @property
    def line(self) -> int:
        """The line number of the last token that was read."""
        return int(self._line_ends.searchsorted(self._position)) + 1

    @property
    def remaining_count(self) -> int:
        return len(self._tokens) - self._position

    def read_texts(self, count: int, subject: str) -> list[str]:
        if count > self.remaining_count:
            raise NetworkFormatError(f"the file ends before the end of {subject}.", self.line)
        self._position += count
        return self._tokens[self._position - count : self._position]

    def read_integer(self, subject: str, minimum: int, maximum: int) -> int:
        (text,) = self.read_texts(1, subject)
        if not re.fullmatch(r"[0-9]{1,18}", text) or not minimum <= int(text) <= maximum:
            raise NetworkFormatError(
                f"{subject} is {text[:40]!r}, expected an integer from {minimum} to {maximum:,}.", self.line
            )
        return int(text)


def parse_uai(text: str) -> Declarations:
    """Return the declarations in `text`. Raises NetworkFormatError unless it is a valid BAYES file."""
    tokens = _Tokens(text)
    _check_network_type(tokens)
    max_count = tokens.remaining_count  # No valid count exceeds the number of tokens.
    variable_count = tokens.read_integer("the number of variables", 1, max_count)
    sizes = [tokens.read_integer("a number of states", 1, max_count) for _ in range(variable_count)]
    if sum(sizes) > max_count:
        raise NetworkFormatError("the file is too short for its numbers of states.", tokens.line)
    scopes, agrum_names = [], {}
    for _ in range(tokens.read_integer("the number of tables", 1, max_count)):
        size = tokens.read_integer("the size of a scope", 1, variable_count)
        scopes.append([tokens.read_integer("a variable's index", 0, variable_count - 1) for _ in range(size)])
        if comment := _AGRUM_SCOPE.fullmatch(tokens.lines[tokens.line - 1]):
            agrum_names[scopes[-1][-1]] = comment[1]
    is_agrum = len(agrum_names) == variable_count
    variables = _declare_variables(text, sizes, agrum_names if is_agrum else {})
    tables = []
    for *parents, child in scopes:
        parents = parents[::-1] if is_agrum else parents  # aGrUM varies the first parent fastest.
        table = DeclaredTable(variables[child].name, tuple(variables[parent].name for parent in parents))
        check_sizes([table], [[variables[member].states for member in (*parents, child)]])
        count = tokens.read_integer(f"the size of the table of '{table.variable}'", 1, 10**18)
        table = replace(table, line=tokens.line)
        entries = tokens.read_texts(count, f"the table of '{table.variable}'")
        tables.append(replace(table, entries=entries))
    if tokens.remaining_count:
        (extra,) = tokens.read_texts(1, "the file")
        raise NetworkFormatError(f"expected the end of the file, but found {extra[:40]!r}.", tokens.line)
    if _is_child_slowest(tables, [[sizes[member] for member in scope] for scope in scopes]):
        tables = [replace(table, parents=table.parents[::-1], state_slowest=True) for table in tables]
    return variables, tables


def _check_network_type(tokens: _Tokens) -> None:
    (network_type,) = tokens.read_texts(1, "the network type")
    if network_type.upper() == "MARKOV":
        raise NetworkFormatError(
            "it is a MARKOV network, whose factors are undirected. Only the type BAYES is supported.",
            tokens.line,
        )
    if network_type.upper() != "BAYES":
        raise NetworkFormatError(f"expected BAYES, but found {network_type[:40]!r}.", tokens.line)


def _declare_variables(text: str, sizes: Sequence[int], names: dict[int, str]) -> list[DeclaredVariable]:
    annotations = defaultdict(list)
    for kind, index, value in _ANNOTATION.findall(text):
        annotations[kind, int(index)].append(value)
    variables = []
    for index, size in enumerate(sizes):
        labels = " ".join(annotations["variable", index]).split()
        if len(labels) != size + 1:
            labels = [names.get(index, f"var_{index}"), *map(str, range(size))]
        variables.append(
            DeclaredVariable(labels[0], tuple(labels[1:]), tuple(annotations["property", index]))
        )
    return variables


@np.errstate(all="ignore")
def _is_child_slowest(tables: Sequence[DeclaredTable], shapes: Sequence[Sequence[int]]) -> bool:
    """Return whether the tables sum to 1 only with the scopes reversed, as pgmpy writes them."""
    fastest_error = slowest_error = 0.0
    for table, shape in zip(tables, shapes, strict=True):
        cells = np.array(parse_numbers(table, table.entries or (), prod(shape), table.line))
        if len(shape) > 1:
            fastest_error = max(fastest_error, float(abs(cells.reshape(-1, shape[-1]).sum(axis=1) - 1).max()))
            slowest_error = max(slowest_error, float(abs(cells.reshape(shape[-1], -1).sum(axis=0) - 1).max()))
    return fastest_error > max(_MIN_SUM_ERROR, 100 * slowest_error)
