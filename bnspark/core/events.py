"""The model of an event log: a multivariate Hawkes process with piecewise-constant kernels.

Time is discrete, in ticks of the log's clock. The intensity of a type on an entity is its expected number of
events in one tick, and is the sum of the type's terms.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, NoReturn

import numpy as np

from bnspark.core.graph.records import Arc, Parents
from bnspark.core.network import Network
from bnspark.core.result import Result
from bnspark.core.variables import ColumnEncoding
from bnspark.errors import SettingsError

ANY_TYPE = -1  # As a source: all types together.
HISTORY_LENGTH = 8  # Only the latest events of each type have an effect, which bounds the work per event.

_SECONDS_PER_UNIT = {"d": 86_400, "h": 3_600, "min": 60, "s": 1, "ms": 1e-3}


class TermKind(StrEnum):
    """What the coefficient of a term multiplies. All kinds but TRIGGER form the background."""

    CONSTANT = "constant"
    RATE = "rate"  # The source's events per tick on the entity so far.
    TRIGGER = "trigger"  # The number of the source's events between `min_delay` and `max_delay` ticks ago.
    ACTIVITY = "activity"  # The same number, as a sign of a burst or a drift. No event is a trigger.


class IntensityTerm(NamedTuple):
    target: int
    kind: TermKind
    source: int  # The index of an event type, or ANY_TYPE.
    is_related: bool  # Whether the source's events are those of the related entities.
    min_delay: int
    max_delay: int  # Inclusive.
    coefficient: float

    @property
    def is_trigger(self) -> bool:
        return self.kind is TermKind.TRIGGER


@dataclass(frozen=True)
class EventFormat:
    """The columns and the clock of a log. Durations are in seconds if `has_timestamps`."""

    event_column: str
    time_column: str
    entity_column: str | None
    has_timestamps: bool
    date_order: str | None  # As in `ColumnEncoding`.
    resolution: float  # The duration of a tick.
    rate_prior_ticks: float  # Added to the elapsed time in a RATE term, which keeps early rates moderate.
    step: float  # The duration of a step of `forecast`.


@dataclass(frozen=True, eq=False)
class EventModel:
    """The intensities of the event types. The tuples of numbers are indexed by type."""

    log_format: EventFormat
    type_names: tuple[str, ...]
    terms: tuple[IntensityTerm, ...]
    related_entities: np.ndarray  # int64 [pair, 2]: the hashes of two entities. Each pair occurs once.
    event_counts: tuple[int, ...]
    root_fractions: tuple[float, ...]  # The fraction of the events that the background explains.
    repeat_fractions: tuple[float, ...]  # The fraction that events of the same type explain.

    def format_delay(self, delay: float | None) -> str:
        """Return `delay` with three significant digits, and with a unit if the times are timestamps."""
        if delay is None:
            return ""
        if not self.log_format.has_timestamps:
            return f"{delay:,.0f}" if delay >= 100 else f"{delay:.3g}"
        units = (unit for unit, seconds in _SECONDS_PER_UNIT.items() if delay >= 2 * seconds)
        unit = "s" if delay == 0 or 1 <= delay < 2 else next(units, "ms")
        return f"{delay / _SECONDS_PER_UNIT[unit]:.3g} {unit}"


@dataclass(frozen=True)
class TriggerArc(Arc):
    """An arc between event types. The delays are None for a required arc that explains no event."""

    lag: int = 0  # `delay`, rounded up.
    delay: float | None = None  # The median.
    delay_lower: float | None = None  # The 5% quantile.
    delay_upper: float | None = None  # The 95% quantile.
    branching_ratio: float = 0.0  # The target's events that one event of the source triggers, on average.
    attributed_fraction: float = 0.0  # The fraction of the target's events that the source triggers.
    related_fraction: float = 0.0  # The fraction of these whose trigger is on a related entity.


def _reject_operation() -> NoReturn:
    raise SettingsError(
        "This operation needs a network of variables, but the model was learned from an event log "
        "(`event_column`). It supports predict, forecast, and the export of pictures and the report."
    )


class EventGraph(Network):
    """The graph of event types, which may have cycles.

    It has no states and no CPDs. Reading either raises SettingsError, and so does every operation on a
    network of variables, without a check of its own.
    """

    def __init__(self, names: tuple[str, ...], parents: Parents) -> None:
        vars(self).update(names=names, parents=parents)

    def __repr__(self) -> str:
        return f"EventGraph(names={self.names!r}, parents={self.parents!r})"

    states = cpds = property(lambda self: _reject_operation())  # type: ignore[assignment]


@dataclass(frozen=True, eq=False)
class EventResult(Result):
    """The result for an event log. `network` is an `EventGraph`, and each of `arcs` is a `TriggerArc`."""

    arcs: tuple[TriggerArc, ...]
    events: EventModel = field(kw_only=True)

    @property
    def variables(self) -> tuple[ColumnEncoding, ...]:
        _reject_operation()


def create_event_graph(names: tuple[str, ...], arcs: tuple[TriggerArc, ...]) -> EventGraph:
    """Return the graph that has `arcs`."""
    parents: list[list[int]] = [[] for _ in names]
    for arc in arcs:
        parents[arc.target].append(arc.source)
    return EventGraph(names, tuple(tuple(sorted(family)) for family in parents))
