"""Exact inference by variable elimination."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Self

import numpy as np

from bnspark.core.network import Network
from bnspark.inference.base import InferenceEngine, Posterior
from bnspark.inference.elimination_order import MemoryLimitError
from bnspark.inference.elimination_plans import EliminationPlan, EliminationPlanner
from bnspark.inference.evidence import Evidence, ImpossibleEvidenceError
from bnspark.inference.factors import maximize_product, sum_out, sum_out_in_log_space
from bnspark.inference.relevance import (
    find_requisite_variables,
    find_unassigned_ancestors,
    list_possibly_zero,
)
from bnspark.settings.inference import QUERY_MEGABYTES

if TYPE_CHECKING:
    from bnspark.inference.row_layout import PackedNetwork

_ARENA_CELLS_PER_MEGABYTE = (1 << 20) // 16  # Each cell has a value and an index.


class VariableElimination(InferenceEngine):
    """Eliminates only the variables that are relevant to a query, within a memory limit of `megabytes`."""

    def __init__(self, network: Network, megabytes: float = QUERY_MEGABYTES) -> None:
        super().__init__(network)
        self.megabytes = megabytes
        self.cardinalities = network.cardinalities
        self.planner = EliminationPlanner(network, megabytes)
        self.constants = {variable: 0 for variable, states in enumerate(network.states) if len(states) == 1}

    def with_network(self, network: Network) -> Self:
        return type(self)(network, self.megabytes)

    def compute_posteriors(self, groups: Sequence[Sequence[int]], evidence: Evidence) -> Iterator[Posterior]:
        return (Posterior(self.compute_posterior(group, evidence)) for group in groups)

    def compute_posterior(self, targets: Sequence[int], evidence: Evidence) -> np.ndarray:
        assignments = self._collect_assignments(evidence)
        free_targets = [target for target in targets if target not in assignments]
        plan = self._plan_free_targets(free_targets, evidence, assignments)
        table, log_total = sum_out(plan.build_factors(), plan.steps, free_targets)
        if log_total == -inf:
            raise ImpossibleEvidenceError
        return self._insert_assigned_axes(table, targets, assignments)

    def plan_posterior(self, targets: Sequence[int], evidence: Evidence) -> EliminationPlan:
        """Return the plan of `compute_posterior`. Raises MemoryLimitError if it exceeds the limit."""
        assignments = self._collect_assignments(evidence)
        free_targets = [target for target in targets if target not in assignments]
        return self._plan_free_targets(free_targets, evidence, assignments)

    def _plan_free_targets(
        self, free_targets: list[int], evidence: Evidence, assignments: Mapping[int, int]
    ) -> EliminationPlan:
        parents = self.planner.reduce_parents(assignments)
        relevant = find_requisite_variables(
            free_targets, evidence, parents, self.planner.children, assignments
        )
        relevant |= find_unassigned_ancestors(
            list_possibly_zero(self.network.cpds, evidence), parents, assignments
        )
        return self.planner.create_plan(relevant, parents, evidence, assignments, free_targets)

    def compute_log_joint(self, targets: Sequence[int], evidence: Evidence) -> np.ndarray:
        assignments = self._collect_assignments(evidence)
        parents = self.planner.reduce_parents(assignments)
        free_targets = [target for target in targets if target not in assignments]
        relevant = find_unassigned_ancestors(
            [*free_targets, *evidence.hard, *evidence.soft], parents, assignments
        )
        plan = self.planner.create_plan(relevant, parents, evidence, assignments, free_targets)
        log_joint = sum_out_in_log_space(plan.build_factors(), plan.steps, free_targets)
        return log_joint.reshape([self.cardinalities[target] for target in targets])

    def find_map_assignment(
        self, evidence: Evidence, targets: Sequence[int] | None = None
    ) -> tuple[dict[int, int], float]:
        """Without `targets`, use max-product elimination. That result includes the assigned variables."""
        if targets is not None:
            return super().find_map_assignment(evidence, targets)
        assignments, variables = self._collect_assignments(evidence), range(len(self.cardinalities))
        relevant, parents = (
            variables - evidence.interventions.keys(),
            self.planner.reduce_parents(assignments),
        )
        plan = self.planner.create_plan(relevant, parents, evidence, assignments, (), is_maximizing=True)
        states, log_maximum = maximize_product(plan.build_factors(), plan.steps)
        if log_maximum == -inf:
            raise ImpossibleEvidenceError
        states = {variable: state for variable, state in states.items() if variable in variables}
        return states | assignments, min(log_maximum - self.compute_log_evidence(evidence), 0.0)

    def compute_row_log_joints(self, codes: np.ndarray, target: int | None) -> np.ndarray:
        """Use the compiled kernel, and plan an elimination order only for rows that exceed its arena."""
        from bnspark.inference.row_joints import ARENA_CELLS, compute_log_joints  # Imports numba.

        arena_cells = max(1, min(ARENA_CELLS, int(self.megabytes * _ARENA_CELLS_PER_MEGABYTE)))
        terms = compute_log_joints(self._packed_network, codes, target, arena_cells)
        for row in np.flatnonzero(np.isnan(terms[-1])):
            try:
                terms[:-1, row], terms[-1, row] = self._compute_row_log_joint(codes[:, row], target), 0.0
            except MemoryLimitError as error:
                unobserved_count = np.count_nonzero(codes[:, row] < 0)
                raise MemoryLimitError(
                    f"A row has {unobserved_count:,} of the model's {len(codes):,} variables unobserved. "
                    f"{error} Supply more columns, raise `memory_limit`, or learn with a lower `max_parents`."
                ) from None
        return terms

    @cached_property
    def _packed_network(self) -> "PackedNetwork":
        from bnspark.inference.row_layout import pack_network  # Imports numba.

        return pack_network(self.network.parents, self.network.cpds)

    def _collect_assignments(self, evidence: Evidence) -> dict[int, int]:
        return {**self.constants, **evidence.hard, **evidence.interventions}

    def _insert_assigned_axes(
        self, table: np.ndarray, targets: Sequence[int], assignments: Mapping[int, int]
    ) -> np.ndarray:
        """Extend the `table` of the unassigned `targets` to all of them."""
        if table.ndim == len(targets):
            return table
        posterior = np.zeros([self.cardinalities[target] for target in targets])
        posterior[tuple(assignments.get(target, slice(None)) for target in targets)] = table
        return posterior
