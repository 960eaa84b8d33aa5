"""What is known about the causal order of a model's variables, apart from its graph."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bnspark.core.result import Result
from bnspark.learning.structure.constraints.prior_knowledge import ConstraintConfig, StructureConstraints
from bnspark.prediction.intervention_checks import has_learned_graph
from bnspark.preprocessing.dates.calendar_names import expand_constraints, group_calendar_variables
from bnspark.settings import LearnSettings

_PAIR_SETTINGS = ("require_arc", "forbid_arc")


@dataclass(frozen=True, eq=False)
class CausalKnowledge:
    precedes: np.ndarray  # bool [a, b]: b cannot be an ancestor of a. It is transitive.
    allowed_arcs: np.ndarray  # bool [source, target]
    is_graph_given: bool  # Whether the graph came from the user, and not from a search.

    @classmethod
    def from_result(cls, result: Result) -> "CausalKnowledge":
        """Return the knowledge in the settings that `result` was learned with, and in its time axis."""
        stored, names = result.manifest.get("settings", {}), result.network.names
        knowledge: dict[str, Any] = {
            name: tuple(stored.get(name) or ()) for name in ("tiers", *_PAIR_SETTINGS)
        }
        settings = replace(LearnSettings(), **knowledge)
        settings = expand_constraints(settings, group_calendar_variables(result.columns))
        # Columns that were ignored in learning can occur in the stored settings.
        tiers = tuple(tuple(name for name in tier if name in names) for tier in settings.tiers)
        required, forbidden = (
            tuple(pair for pair in getattr(settings, name) if set(pair).issubset(names))
            for name in _PAIR_SETTINGS
        )
        ordering = StructureConstraints.from_config(
            ConstraintConfig(require_arc=required, tiers=tiers), names
        )
        precedes = ~ordering.allowed_arcs.T & ~np.eye(len(names), dtype=bool)
        static_names = result.dynamics.static_variables if result.dynamics else ()
        lags = np.array(
            [np.inf if column.name in static_names else column.lag for column in result.variables]
        )
        precedes = close_transitively(np.where(lags[:, None] == lags, precedes, lags[:, None] > lags))
        allowed_arcs = ~precedes.T
        for source, target in forbidden:
            allowed_arcs[names.index(source), names.index(target)] = False
        return cls(precedes, allowed_arcs, not has_learned_graph(result))

    def with_order(self, earlier: int, later: int) -> "CausalKnowledge":
        """Return the knowledge with the assumption that `earlier` precedes `later`."""
        before, after = self.precedes[:, earlier].copy(), self.precedes[later].copy()
        before[earlier] = after[later] = True
        precedes = self.precedes | np.outer(before, after)
        return replace(self, precedes=precedes, allowed_arcs=self.allowed_arcs & ~precedes.T)

    def find_earlier_variables(self, variable: int) -> set[int]:
        return set(np.flatnonzero(self.precedes[:, variable]).tolist())

    def find_later_variables(self, variable: int) -> set[int]:
        return set(np.flatnonzero(self.precedes[variable]).tolist())


def close_transitively(relation: np.ndarray) -> np.ndarray:
    """Return the transitive closure of the boolean matrix `relation`, by Warshall's algorithm."""
    closure = relation.copy()
    for middle in np.flatnonzero(relation.any(axis=0) & relation.any(axis=1)):
        closure[closure[:, middle]] |= closure[middle]
    return closure
