"""The numbers of a declared table: their size limits, parsing and validation."""

from collections.abc import Callable, Collection, Sequence
from math import prod

import numpy as np

from bnspark.errors import format_unknown_name
from bnspark.persistence.approximation import MAX_TABLE_PARENTS
from bnspark.persistence.formats.declarations import DeclaredTable, NetworkFormatError
from bnspark.settings.definitions import MAX_TABLE_CELLS

_ROUNDING_TOLERANCE = 0.0201  # Accepts a row of six times 0.17, which sums to 1.02.
# Rows whose sum is this close to 1 are not rescaled, so that a round trip is bit-exact.
_NORMALIZED_TOLERANCE = 1e-12
MAX_NETWORK_CELLS = 4 * MAX_TABLE_CELLS

type FamilyStates = Sequence[tuple[str, ...]]  # The states of each parent, then of the child.


def resolve_case(name: str, declared_names: Collection[str]) -> str:
    """Return the only declared name that equals `name` apart from case, or else `name` itself."""
    if name in declared_names:
        return name
    matches = [declared for declared in declared_names if declared.casefold() == name.casefold()]
    return matches[0] if len(matches) == 1 else name


def check_sizes(tables: Sequence[DeclaredTable], states: Sequence[FamilyStates]) -> None:
    """Check the sizes before allocation, because one default row can declare a table of any size."""
    cell_counts = [prod(map(len, family)) for family in states]
    for table, cell_count in zip(tables, cell_counts, strict=True):
        if cell_count > MAX_TABLE_CELLS or len(table.parents) > MAX_TABLE_PARENTS:
            raise NetworkFormatError(
                f"the table of '{table.variable}' exceeds the limit of {MAX_TABLE_CELLS:,} cells "
                f"and {MAX_TABLE_PARENTS} parents.",
                table.line,
            )
    if sum(cell_counts) > MAX_NETWORK_CELLS:
        raise NetworkFormatError(f"its tables together exceed the limit of {MAX_NETWORK_CELLS:,} cells.")


def parse_numbers(
    table: DeclaredTable, texts: Sequence[str], expected_count: int, line: int | None
) -> list[float]:
    """Return `texts` as floats. Raises NetworkFormatError unless they are `expected_count` numbers."""
    if len(texts) != expected_count:
        raise NetworkFormatError(
            f"the table of '{table.variable}' has {len(texts):,} numbers, expected {expected_count:,}.", line
        )
    try:
        return list(map(float, texts))
    except ValueError as error:
        raise NetworkFormatError(f"in the table of '{table.variable}': {error}.", line) from None


def build_cells(table: DeclaredTable, states: FamilyStates) -> np.ndarray:
    """Return the unnormalized table, with one axis for each parent and the child's axis last."""
    *parent_cardinalities, cardinality = map(len, states)
    cells = np.zeros((prod(parent_cardinalities), cardinality))
    filled = np.full(len(cells), table.entries is not None or table.default is not None)
    if table.default is not None:
        cells[:] = parse_numbers(table, table.default, cardinality, table.line)
    if table.entries is not None:
        entries = np.array(parse_numbers(table, table.entries, cells.size, table.line))
        cells[:] = (
            entries.reshape(cardinality, -1).T if table.state_slowest else entries.reshape(-1, cardinality)
        )
    if table.rows:
        row_indices = _find_row_indices(table, states)
        cells[row_indices] = [parse_numbers(table, row.numbers, cardinality, row.line) for row in table.rows]
        filled[row_indices] = True
    if not filled.all():
        missing = np.unravel_index(filled.argmin(), parent_cardinalities) if parent_cardinalities else ()
        raise NetworkFormatError(f"{describe_row(table, states, missing)} are missing.", table.line)
    return cells.reshape(*parent_cardinalities, cardinality)


def _find_row_indices(table: DeclaredTable, states: FamilyStates) -> list[int]:
    """Return the row index of each labelled row of `table`."""
    codes = [{state: code for code, state in enumerate(parent_states)} for parent_states in states[:-1]]
    row_indices: dict[int, None] = {}
    for labels, _, line in table.rows:
        if len(labels) != len(codes):
            raise NetworkFormatError(
                f"a row of '{table.variable}' names {len(labels)} states for {len(codes)} parents.", line
            )
        index = 0
        for parent, label, code in zip(table.parents, labels, codes, strict=True):
            if label not in code and (label := resolve_case(label, code)) not in code:
                problem = format_unknown_name(f"state of {parent}", label, code)
                raise NetworkFormatError(f"in the table of '{table.variable}': {problem}", line)
            index = index * len(code) + code[label]
        if index in row_indices:
            raise NetworkFormatError(f"'{table.variable}' has a second row for ({', '.join(labels)}).", line)
        row_indices[index] = None
    return list(row_indices)


def describe_row(table: DeclaredTable, states: FamilyStates, row: Sequence[int | np.integer]) -> str:
    """Return the subject of a message about the probabilities for the parent states `row`."""
    condition = ", ".join(f"{table.parents[axis]}={states[axis][code]}" for axis, code in enumerate(row))
    return f"the probabilities of '{table.variable}'" + (f" given {condition}" if condition else "")


def normalize_rows(
    cells: np.ndarray, describe: Callable[[Sequence[np.integer]], str], line: int | None = None
) -> np.ndarray:
    """Return `cells` scaled to sum to 1 over the last axis. `describe` names a row in an error message."""
    valid = (cells >= 0) & (cells <= 1 + _ROUNDING_TOLERANCE)
    if not valid.all():
        *row, _ = cell = tuple(np.argwhere(~valid)[0])
        raise NetworkFormatError(
            f"{describe(row)} contain {cells[cell]:g}, which is not between 0 and 1.", line
        )
    sums = cells.sum(axis=-1, keepdims=True)
    errors = abs(sums - 1)
    if errors.max() > _ROUNDING_TOLERANCE:
        *row, _ = cell = tuple(np.argwhere(errors > _ROUNDING_TOLERANCE)[0])
        raise NetworkFormatError(f"{describe(row)} sum to {sums[cell]:g}, not 1.", line)
    return cells / np.where(errors > _NORMALIZED_TOLERANCE, sums, 1)
