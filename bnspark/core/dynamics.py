"""The time axis of a dynamic network, and the names of its lagged variables.

A dynamic network is one `Network` over a window of `max_lag + 1` steps. The variable `x` is the current step,
and `x[t-1]` is a lagged copy with the same encoding. The CPDs of the current step are the transition network,
and those of the lagged copies and of the static variables are the initial network.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from bnspark.core.variables import ColumnEncoding

_LAGGED_NAME = re.compile(r"(.+)\[t(?:-(\d{1,9}))?\]", re.DOTALL)


class Resampling(StrEnum):
    """How readings map to steps. Of several readings in one step, the last represents it."""

    NEAREST = "nearest"  # Consecutive readings are round(time difference / step) steps apart.
    LAST = "last"  # A reading is in step floor(time / step).


@dataclass(frozen=True)
class Dynamics:
    """How the rows of a table form series. `resampling` may be passed as its stored string."""

    time_column: str
    entity_column: str | None  # None if the table is one series.
    max_lag: int
    step: float  # In seconds if `has_timestamps`, and otherwise in the unit of the time column.
    has_timestamps: bool = False  # Whether the times are dates or timestamps, as opposed to numbers.
    resampling: Resampling = Resampling.NEAREST
    static_variables: tuple[str, ...] = ()  # They are constant for each entity, and have no lagged copy.
    date_order: str | None = None  # As in `ColumnEncoding`.

    def __post_init__(self) -> None:
        object.__setattr__(self, "resampling", Resampling(self.resampling))
        object.__setattr__(self, "static_variables", tuple(self.static_variables))


def format_lagged_name(name: str, lag: int) -> str:
    """Return the name of the variable `name` at `lag` steps before the current one."""
    return f"{name}[t-{lag}]" if lag else name


def parse_lagged_name(name: str) -> tuple[str, int] | None:
    """Return ("x", 2) for `x[t-2]`, ("x", 0) for `x[t]`, and None for a name without a lag."""
    match = _LAGGED_NAME.fullmatch(name)
    return (match[1], int(match[2] or 0)) if match else None


def strip_lag(name: str, column_names: Collection[str]) -> str:
    """Return the column that `name` refers to, with or without a lag such as `[t-1]`."""
    parsed = None if name in column_names else parse_lagged_name(name)
    return name if parsed is None else parsed[0]


def create_lagged_copy(column: ColumnEncoding, lag: int) -> ColumnEncoding:
    """Return the encoding of the variable `column` at a positive `lag`."""
    return replace(
        column,
        name=format_lagged_name(column.name, lag),
        reason=f"'{column.name}' at lag {lag}",
        lag=lag,
        current_variable=column.name,
        source_column=None,
        calendar_part=None,
    )


def find_current_variables(variables: Sequence[ColumnEncoding]) -> list[int]:
    """Return, for each of `variables`, the index of the same variable at lag 0."""
    indices = {column.name: index for index, column in enumerate(variables)}
    return [indices[column.current_variable or column.name] for column in variables]
