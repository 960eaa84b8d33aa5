"""The immutable inputs of a structure search."""

import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnspark.core.graph.dag import list_arcs
from bnspark.core.graph.equivalence import find_compelled_arcs
from bnspark.core.graph.records import Parents
from bnspark.learning.structure.constraints.prior_knowledge import Pair, StructureConstraints
from bnspark.learning.structure.families import count_members, has_parent
from bnspark.learning.structure.measurements import MeasurementModel
from bnspark.learning.structure.scores.local_score import LocalScore
from bnspark.statistics.requests import PAD, pad_lists


@dataclass(frozen=True, eq=False)
class SearchContext:
    """The score, constraints and data dimensions of a search.

    Arrays indexed by variable have one extra trailing entry, which the index PAD (-1) selects.
    """

    score: LocalScore
    constraints: StructureConstraints
    row_count: int
    intervened: frozenset[int] = frozenset()
    initial_graph: Parents | None = None  # For a warm start. It may violate `constraints`.
    deadline: float = np.inf  # On the clock of time.monotonic.
    min_strength: float = 0.0  # Bits per row.
    measurements: MeasurementModel | None = None

    @property
    def variable_count(self) -> int:
        return len(self.constraints.names)

    @property
    def tolerance(self) -> float:
        """The largest cost difference that is a tie. Rounding error in Σ n·log(n) grows with `row_count`."""
        return 1e-12 * max(self.row_count, 1000)

    def has_timed_out(self) -> bool:
        return time.monotonic() > self.deadline

    @cached_property
    def cardinalities(self) -> np.ndarray:
        return np.array([*self.constraints.cardinalities, 1], np.int64)

    @cached_property
    def is_measurement(self) -> np.ndarray:
        """bool [variable]: `measurements` scores and tests it."""
        variables = list(self.measurements.variables) if self.measurements else []
        return np.isin(np.arange(self.variable_count + 1), variables)

    @cached_property
    def parentless_families(self) -> np.ndarray:
        """The family of each variable with no parents."""
        return np.arange(self.variable_count, dtype=np.int32)[:, None]

    @cached_property
    def intervention_index(self) -> np.ndarray:
        """For each variable, its own index if it was intervened on, and otherwise PAD."""
        return np.array(
            [v if v in self.intervened else PAD for v in range(self.variable_count + 1)], np.int64
        )

    @cached_property
    def required_edges(self) -> np.ndarray:
        """bool [x, y]: x and y must be adjacent."""
        required_edges = np.zeros((self.variable_count + 1, self.variable_count + 1), bool)
        for x, y in self.constraints.required_edges:
            required_edges[x, y] = required_edges[y, x] = True
        return required_edges

    @cached_property
    def has_required_edge(self) -> np.ndarray:
        """bool [variable]: it has a required edge, so its empty parent set may be infeasible."""
        return np.array([*map(bool, self.constraints.required_neighbors), False])

    @cached_property
    def candidate_arcs(self) -> np.ndarray:
        """bool [child, parent]: the arc is allowed, and is required or joins two non-constant variables."""
        is_nonconstant = (self.cardinalities > 1) | self.is_measurement
        return np.pad(self.constraints.allowed_arcs.T, (0, 1)) & (
            np.outer(is_nonconstant, is_nonconstant) | self.required_edges
        )

    @cached_property
    def required_arcs(self) -> np.ndarray:
        """bool [child, parent]: the arc is required in this direction."""
        return self.required_edges & ~self.candidate_arcs.T

    @cached_property
    def _initial_families(self) -> np.ndarray:
        return pad_lists((child, *parents) for child, parents in enumerate(self.initial_graph or ()))

    def count_cells(self, tables: np.ndarray) -> np.ndarray:
        """Return the cell count of each table, as floats, which cannot wrap and are exact up to 2^53."""
        cell_counts, cardinalities = np.ones(len(tables)), self.cardinalities.astype(np.float64)
        with np.errstate(over="ignore"):
            for variables in tables.T:  # Faster than a reduction over short rows.
                cell_counts *= cardinalities.take(variables)
        return cell_counts

    def is_admissible(self, families: np.ndarray) -> np.ndarray:
        """Return which families satisfy the constraints, ignoring required edges of free direction."""
        child, parents = families[:, :1], families[:, 1:]
        admissible = count_members(families) <= self.constraints.max_parents + 1
        row_starts = child[:, 0] * np.int64(self.variable_count + 1)
        for parent in parents.T:
            admissible &= self.candidate_arcs.take(row_starts + parent) | (parent == PAD)
        if self.constraints.required_edges:
            admissible &= (
                self.required_arcs[child, parents].sum(axis=1)
                == self.required_arcs.sum(axis=1)[families[:, 0]]
            )
        return admissible & (self.count_cells(families) <= self.constraints.max_cells)

    def compute_arc_penalty(self, families: np.ndarray) -> np.ndarray:
        """Return the term that the search adds to each family's score.

        Each arc costs `min_strength` bits per row. An arc that is not in `initial_graph` also costs a few
        times `tolerance`, which breaks ties.
        """
        new_arc_counts = arc_counts = count_members(families) - 1
        if self.initial_graph is not None:
            for parent in self._initial_families[families[:, 0], 1:].T:
                new_arc_counts = new_arc_counts - (has_parent(families, parent) & (parent != PAD))
        return arc_counts * (self.min_strength * self.row_count) + new_arc_counts * (4 * self.tolerance)

    def find_compelled_arcs(self, graph: Parents) -> set[Pair]:
        """Return the arcs whose direction the equivalence class, interventions or constraints determine."""
        return find_compelled_arcs(
            graph, self.constraints.select_irreversible_arcs(list_arcs(graph)), self.intervened
        )
