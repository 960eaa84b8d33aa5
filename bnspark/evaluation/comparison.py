"""The differences between two models. Variables and states are matched by name."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from bnspark import formatting
from bnspark.core.graph.dag import build_parents
from bnspark.core.graph.equivalence import compute_shd
from bnspark.core.graph.records import Parents
from bnspark.core.network import list_named_arcs
from bnspark.core.result import Result
from bnspark.evaluation.numeric_changes import NumericChange, find_numeric_changes
from bnspark.evaluation.parameter_changes import ParameterChange, find_largest_changes

DEFAULT_CHANGE_COUNT = 10

type Arcs = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class StateChange:
    variable: str
    added: tuple[str, ...]
    removed: tuple[str, ...]


@dataclass(frozen=True)
class Comparison:
    """How a second model differs from a first. The field names are JSON keys."""

    shd: int  # Between equivalence classes. A variable that a model lacks is isolated in that model.
    added: Arcs
    removed: Arcs
    reversed: Arcs  # With their direction in the second model.
    variables_added: tuple[str, ...]
    variables_removed: tuple[str, ...]
    states_changed: tuple[StateChange, ...]
    moved: tuple[ParameterChange, ...]
    not_compared: tuple[str, ...]  # Variables whose comparison would exceed the memory limit.
    numbers_moved: tuple[NumericChange, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as nested dictionaries, for JSON."""
        return asdict(self)

    def __str__(self) -> str:
        equivalence_note = (
            " The data cannot tell the two graphs apart." if self.reversed and not self.shd else ""
        )
        sections = {
            "Variables added": [[name] for name in self.variables_added],
            "Variables removed": [[name] for name in self.variables_removed],
            "States changed": [
                [change.variable, _format_states("+", change.added), _format_states("-", change.removed)]
                for change in self.states_changed
            ],
            "Arcs added": [[" -> ".join(arc)] for arc in self.added],
            "Arcs removed": [[" -> ".join(arc)] for arc in self.removed],
            "Arcs reversed, as they point now": [[" -> ".join(arc)] for arc in self.reversed],
            "Numbers that moved most": list(map(_format_numeric_change, self.numbers_moved)),
            "Probabilities that moved most": list(map(_format_change, self.moved)),
            "Probabilities not compared, for lack of memory": [[name] for name in self.not_compared],
        }
        paragraphs = [
            f"{title}\n{formatting.format_table([['', *row] for row in rows])}"
            for title, rows in sections.items()
            if rows
        ]
        return "\n\n".join([f"Structural Hamming distance: {self.shd}.{equivalence_note}", *paragraphs])


def compare_results(first: Result, second: Result, top: int = DEFAULT_CHANGE_COUNT) -> Comparison:
    """Return how `second` differs from `first`, with at most `top` parameter changes."""
    before, after = set(list_named_arcs(first.network)), set(list_named_arcs(second.network))
    reversed_arcs = {(target, source) for source, target in before} & after
    old_states, new_states = (
        dict(zip(result.network.names, result.network.states, strict=True)) for result in (first, second)
    )
    moved, not_compared = find_largest_changes(first, second, top)
    return Comparison(
        shd=compute_named_shd(before, after),
        added=tuple(sorted(after - before - reversed_arcs)),
        removed=tuple(sorted(arc for arc in before - after if arc[::-1] not in reversed_arcs)),
        reversed=tuple(sorted(reversed_arcs)),
        variables_added=tuple(sorted(new_states.keys() - old_states.keys())),
        variables_removed=tuple(sorted(old_states.keys() - new_states.keys())),
        states_changed=tuple(
            StateChange(
                name,
                _subtract_states(new_states[name], old_states[name]),
                _subtract_states(old_states[name], new_states[name]),
            )
            for name in sorted(old_states.keys() & new_states.keys())
            if set(old_states[name]) != set(new_states[name])
        ),
        moved=moved,
        not_compared=not_compared,
        numbers_moved=find_numeric_changes(first, second, top),
    )


def compute_named_shd(first: Iterable[Sequence[str]], second: Iterable[Sequence[str]]) -> int:
    """Return the structural Hamming distance between the CPDAGs of two DAGs, given as named arcs."""
    graphs = list(first), list(second)
    names = sorted({name for arcs in graphs for arc in arcs for name in arc})
    indices = {name: variable for variable, name in enumerate(names)}
    return compute_shd(*(_encode_arcs(arcs, indices) for arcs in graphs))


def _encode_arcs(arcs: Iterable[Sequence[str]], indices: dict[str, int]) -> Parents:
    return build_parents(len(indices), ((indices[source], indices[target]) for source, target in arcs))


def _subtract_states(states: Sequence[str], other_states: Sequence[str]) -> tuple[str, ...]:
    excluded = set(other_states)
    return tuple(state for state in states if state not in excluded)


def _format_states(sign: str, states: Sequence[str]) -> str:
    return f"{sign} {', '.join(states)}" if states else ""


def _format_condition(given: dict[str, str]) -> str:
    return " | " + ", ".join(f"{name}={state}" for name, state in given.items()) if given else ""


def _format_numeric_change(change: NumericChange) -> list[str]:
    subject = f"{change.parameter.replace('_', ' ')} of {change.variable}"
    return [
        f"{change.before:.6g} -> {change.after:.6g}",
        subject + ("" if change.parent is None else f" on {change.parent}") + _format_condition(change.given),
    ]


def _format_change(change: ParameterChange) -> list[str]:
    event = f"{change.variable}={change.state}" + _format_condition(change.given)
    return [
        f"{change.before:.4f} -> {change.after:.4f}",
        event + ("" if change.beyond_chance else "  (may be chance)"),
    ]
