"""Structure constraints from prior knowledge, and their validation."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np

from bnspark.core.graph.dag import Graph, build_parents, find_cycle, list_arcs
from bnspark.core.graph.records import Parents
from bnspark.errors import SettingsError, format_unknown_name

DEFAULT_MAX_CELLS = 1_000_000

type Pair = tuple[int, int]


@dataclass(frozen=True)
class ConstraintConfig:
    """Prior knowledge by column name. The fields mean what the settings of the same names do."""

    require_arc: tuple[tuple[str, str], ...] = ()
    forbid_arc: tuple[tuple[str, str], ...] = ()
    require_link: tuple[tuple[str, str], ...] = ()
    forbid_link: tuple[tuple[str, str], ...] = ()
    tiers: tuple[tuple[str, ...], ...] = ()
    order: tuple[str, ...] = ()
    max_parents: int | None = None
    max_cells: int = DEFAULT_MAX_CELLS
    # Not settings. They are by variable index, and as in `StructureConstraints`.
    allowed_arcs: np.ndarray | None = field(default=None, compare=False)
    conditioned: frozenset[int] = frozenset()


def get_constrained_columns(config: ConstraintConfig) -> set[str]:
    """Return the columns that the arc, link, tier and order constraints name."""
    pairs = config.require_arc + config.forbid_arc + config.require_link + config.forbid_link
    return set(chain(*pairs, *config.tiers, config.order))


@dataclass(frozen=True, eq=False)
class StructureConstraints:
    """The constraints that every learned graph must satisfy, by variable index."""

    names: tuple[str, ...]
    allowed_arcs: np.ndarray  # bool [source, target]; the reverse of a required arc is not allowed
    required_edges: tuple[Pair, ...]  # Lower index first; `allowed_arcs` gives the permitted directions.
    max_parents: int
    max_cells: int
    cardinalities: tuple[int, ...]  # All 1 until the data is known.
    # The variables whose joint distribution is taken as given, such as the earlier steps of a series.
    conditioned: frozenset[int] = frozenset()

    @classmethod
    def from_config(cls, config: ConstraintConfig, names: Sequence[str]) -> "StructureConstraints":
        """Return the constraints over `names`. Raise SettingsError if no graph can satisfy `config`."""
        indices = {name: variable for variable, name in enumerate(names)}
        for name in sorted(get_constrained_columns(config) - indices.keys()):
            raise SettingsError(format_unknown_name("column", name, names))
        required_edges = {_resolve_pair(indices, pair) for pair in config.require_arc + config.require_link}
        constraints = cls(
            names=tuple(names),
            allowed_arcs=_build_allowed_arcs(config, indices),
            required_edges=tuple(sorted({(min(pair), max(pair)) for pair in required_edges})),
            max_parents=len(names) if config.max_parents is None else config.max_parents,
            max_cells=config.max_cells,
            cardinalities=(1,) * len(names),
            conditioned=config.conditioned,
        )
        constraints._check_required_edges()
        return constraints

    def with_cardinalities(self, cardinalities: Sequence[int]) -> "StructureConstraints":
        """Return a copy with `cardinalities`. Raise SettingsError if a required table exceeds `max_cells`."""
        constraints = replace(self, cardinalities=tuple(map(int, cardinalities)))
        for name, cardinality in zip(self.names, constraints.cardinalities, strict=True):
            if cardinality > self.max_cells:
                raise SettingsError(
                    f"'{name}' has {cardinality} states, which exceeds `max_cells={self.max_cells}`."
                )
        constraints._check_required_edges()
        return constraints

    @cached_property
    def required_neighbors(self) -> Parents:
        """For each variable, the variables that must be adjacent to it."""
        return build_parents(
            len(self.names), chain(self.required_edges, ((y, x) for x, y in self.required_edges))
        )

    def is_edge_required(self, x: int, y: int) -> bool:
        return y in self.required_neighbors[x]

    def is_within_limits(self, child: int, parents: Collection[int], max_cells: int | None = None) -> bool:
        """Return whether the family is within `max_parents` and `max_cells`."""
        cell_count = self.cardinalities[child]
        for parent in parents:
            cell_count *= self.cardinalities[parent]
            if cell_count > (max_cells or self.max_cells):
                return False
        return len(parents) <= self.max_parents

    def select_irreversible_arcs(self, arcs: Iterable[Pair]) -> list[Pair]:
        """Return the arcs whose reverse is forbidden."""
        return [(source, target) for source, target in arcs if not self.allowed_arcs[target, source]]

    def check_graph(self, parents: Graph) -> None:
        """Raise SettingsError if the graph has a cycle or violates a constraint."""
        if violation := self.find_violation(parents):
            raise SettingsError(f"The graph in `structure` {violation}.")

    def check_class_variable(self, target: str, algorithm: str) -> None:
        """Raise SettingsError unless `target` is a variable that may have children."""
        if target not in self.names:
            raise SettingsError(format_unknown_name("column", target, self.names))
        has_children = self.max_parents and self.allowed_arcs[self.names.index(target)].any()
        if len(self.names) > 1 and not has_children:
            raise SettingsError(
                f"`algorithm=\"{algorithm}\"` makes '{target}' a parent of the other columns, "
                "but the constraints forbid every such arc."
            )

    def find_violation(self, parents: Graph) -> str | None:
        """Return a description of the graph's first violation, or None if it has none."""
        if cycle := find_cycle(parents):
            return f"has a cycle: {self._format_path([*cycle, cycle[0]])}"
        for arc in list_arcs(parents):
            if not self.allowed_arcs[arc]:
                return f"has the arc {self._format_path(arc)}, which the constraints forbid"
        for x, y in self.required_edges:
            if x not in parents[y] and y not in parents[x]:
                return f"lacks the required link between '{self.names[x]}' and '{self.names[y]}'"
        for child, family in enumerate(parents):
            if not self.is_within_limits(child, family):
                return f"gives {self._describe_exceeded_limit(child, family)}"
        return None

    def _check_required_edges(self) -> None:
        for x, y in self.required_edges:
            if not self.allowed_arcs[x, y] and not self.allowed_arcs[y, x]:
                raise SettingsError(
                    f"Prior knowledge contradicts itself: a link between '{self.names[x]}' and "
                    f"'{self.names[y]}' is required, but the required and forbidden arcs and links, "
                    "`tiers` and `order` forbid both of its directions."
                )
        required_parents = build_parents(
            len(self.names), self.select_irreversible_arcs(list_arcs(self.required_neighbors))
        )
        if cycle := find_cycle(required_parents):
            raise SettingsError(f"The required arcs form a cycle: {self._format_path([*cycle, cycle[0]])}.")
        for child, family in enumerate(required_parents):
            if not self.is_within_limits(child, family):
                raise SettingsError(f"The required arcs give {self._describe_exceeded_limit(child, family)}.")
        if unorientable := self._find_unorientable_variables():
            raise SettingsError(
                f"The required links among {', '.join(self.names[v] for v in unorientable)} "
                "cannot be directed without a cycle or exceeding `max_parents` or `max_cells`."
            )

    def _find_unorientable_variables(self) -> list[int]:
        """Return the variables of required edges that remain after repeatedly removing a feasible sink."""
        remaining = {
            variable: set(required_neighbors)
            for variable, required_neighbors in enumerate(self.required_neighbors)
            if required_neighbors
        }
        pending = list(remaining)
        while pending:
            child = pending.pop()
            if (
                child in remaining
                and self.is_within_limits(child, remaining[child])
                and self.allowed_arcs[[*remaining[child]], child].all()
            ):
                for parent in remaining.pop(child):
                    remaining[parent].remove(child)
                    pending.append(parent)
        return list(remaining)

    def _format_path(self, variables: Iterable[int]) -> str:
        return " -> ".join(self.names[variable] for variable in variables)

    def _describe_exceeded_limit(self, child: int, parents: Collection[int]) -> str:
        family = f"'{self.names[child]}' {len(parents)} parents"
        if len(parents) > self.max_parents:
            return f"{family}, which exceeds `max_parents={self.max_parents}`"
        return f"{family} and a table that exceeds `max_cells={self.max_cells}`"


def _resolve_pair(indices: dict[str, int], pair: tuple[str, str]) -> Pair:
    if pair[0] == pair[1]:
        raise SettingsError(f"Prior knowledge pairs '{pair[0]}' with itself, which is a cycle.")
    return indices[pair[0]], indices[pair[1]]


def _build_allowed_arcs(config: ConstraintConfig, indices: dict[str, int]) -> np.ndarray:
    allowed_arcs = ~np.eye(len(indices), dtype=bool)
    if config.allowed_arcs is not None:
        allowed_arcs &= config.allowed_arcs
    reversed_pairs = [(b, a) for a, b in config.require_arc + config.forbid_link]
    for pair in chain(config.forbid_arc, config.forbid_link, reversed_pairs):
        allowed_arcs[_resolve_pair(indices, pair)] = False
    for setting_name, groups in ("tiers", config.tiers), ("order", [(name,) for name in config.order]):
        rank = np.full(len(indices), np.nan)  # NaN compares as neither earlier nor later.
        for position, group in enumerate(groups):
            for name in group:
                if rank[indices[name]] < position:
                    raise SettingsError(f"`{setting_name}` contains '{name}' twice.")
                rank[indices[name]] = position
        allowed_arcs &= ~(rank[:, None] > rank)
    return allowed_arcs
