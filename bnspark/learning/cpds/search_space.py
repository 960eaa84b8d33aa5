"""The fixed inputs of the selection of CPDs, and the costs of arcs."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bnspark.core.graph.records import Parents
from bnspark.learning.cpds.term_columns import TermColumns
from bnspark.learning.structure.constraints.prior_knowledge import StructureConstraints

# Nats per row that a further parent must save. Without it, enough rows turn every misfit into arcs.
_MIN_GAIN, _MIN_TARGET_GAIN = 1e-4, 3e-5
_MAX_GAIN_FACTOR, _MAX_INTERACTION_FACTOR = 15, 100  # Both minimums grow with the cardinality of the child.


@dataclass(frozen=True, eq=False)
class SearchSpace:
    columns: TermColumns
    marginals: Sequence[np.ndarray]
    constraints: StructureConstraints
    # [x][y]: the mutual information of a checked pair, as a fraction of the smaller entropy.
    associations: Sequence[Mapping[int, float]]
    table_graph: Parents  # The result of the structure search.
    target: int | None
    min_strength: float  # Bits per row.
    deadline: float  # By time.monotonic.

    def without_arcs(self, sources: int | np.ndarray, targets: int | slice) -> "SearchSpace":
        """Return the space in which no further arc leads from `sources` to `targets`."""
        allowed_arcs = self.constraints.allowed_arcs.copy()
        allowed_arcs[sources, targets] = False
        return replace(self, constraints=replace(self.constraints, allowed_arcs=allowed_arcs))

    def has_timed_out(self) -> bool:
        return time.monotonic() > self.deadline

    def get_min_gain(self, child: int) -> float:
        if child == self.target:
            return _MIN_TARGET_GAIN
        return _MIN_GAIN * min((len(self.marginals[child]) - 1) ** 2, _MAX_GAIN_FACTOR)

    def get_min_interaction_gain(self, child: int) -> float:
        """An interaction takes longer to evaluate the more states the child has, so it must save more."""
        free_count = len(self.marginals[child]) - 1
        if child == self.target:
            return _MIN_TARGET_GAIN * free_count / 2
        return _MIN_GAIN * min(free_count**2 / 2, _MAX_INTERACTION_FACTOR)

    def compute_arc_cost(self, parent: int, child: int, row_count: int) -> float:
        """Return the nats that the arc must save."""
        is_new = parent not in self.table_graph[child] and child not in self.table_graph[parent]
        per_row = self.min_strength * math.log(2) + is_new * self.get_min_gain(child)
        return math.log(len(self.marginals)) + per_row * row_count
