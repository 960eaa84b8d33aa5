"""The graph as it is drawn: each column once, with the arcs between two columns merged over their lags."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from bnspark.core.dynamics import find_current_variables
from bnspark.core.events import EventResult
from bnspark.core.graph.dag import build_parents
from bnspark.core.graph.records import Arc, Parents
from bnspark.core.result import Result

_LAG_LEGEND = "Lag: how many steps earlier the parent is. No label: the same step."
_DELAY_LEGEND = "Label: the median delay."


@dataclass(frozen=True)
class DrawnArc:
    arc: Arc  # The strongest of the merged arcs, with both endpoints at lag 0.
    main_arc: int  # The index of that arc in Result.arcs.
    label: str = ""


@dataclass(frozen=True)
class DrawnGraph:
    """Variables are indices into the network. With lags or delays, the graph may have cycles."""

    variables: list[int]
    links: list[DrawnArc]  # Between different variables.
    loops: list[DrawnArc]  # From a variable to itself.
    parents: Parents  # By `links`, for each variable of the network.
    label_legend: str

    @cached_property
    def arcs(self) -> list[Arc]:
        return [link.arc for link in self.links]

    @cached_property
    def has_labels(self) -> bool:
        return any(drawn.label for drawn in (*self.links, *self.loops))


def build_drawn_graph(result: Result) -> DrawnGraph:
    """Return the graph of `result`, with each lagged copy merged into its variable."""
    if isinstance(result, EventResult):
        return _build_event_graph(result)
    columns, arcs = result.variables, result.arcs
    current = find_current_variables(columns)
    groups: dict[tuple[int, int], list[int]] = defaultdict(list)
    for index, arc in enumerate(arcs):
        groups[current[arc.source], current[arc.target]].append(index)
    links: list[DrawnArc] = []
    loops: list[DrawnArc] = []
    for (source, target), members in groups.items():
        members.sort(key=lambda index: -(arcs[index].strength or 0))
        compelled = any(arcs[index].compelled for index in members)
        merged = replace(arcs[members[0]], source=source, target=target, compelled=compelled)
        label = _format_lags(sorted(columns[arcs[index].source].lag for index in members))
        (loops if source == target else links).append(DrawnArc(merged, members[0], label))
    parents = build_parents(len(columns), ((link.arc.source, link.arc.target) for link in links))
    return DrawnGraph(sorted(set(current)), links, loops, parents, _LAG_LEGEND)


def _build_event_graph(result: EventResult) -> DrawnGraph:
    """Events that trigger their own type are no arcs, so the graph has no loops."""
    links = [
        DrawnArc(arc, index, result.events.format_delay(arc.delay)) for index, arc in enumerate(result.arcs)
    ]
    return DrawnGraph(
        list(range(len(result.network.names))), links, [], result.network.parents, _DELAY_LEGEND
    )


def _format_lags(lags: Sequence[int]) -> str:
    if not any(lags):
        return ""
    return f"lag{'s' * (len(lags) > 1)} {', '.join(map(str, lags))}"
