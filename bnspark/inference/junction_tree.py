"""Exact inference for many marginals at once, by two passes over a junction tree."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import prod

import numpy as np

from bnspark.inference.base import Posterior
from bnspark.inference.elimination_order import CELLS_PER_MEGABYTE, MemoryLimitError
from bnspark.inference.elimination_plans import EliminationPlan
from bnspark.inference.evidence import Evidence, ImpossibleEvidenceError
from bnspark.inference.factors import collect_conditionals
from bnspark.inference.relevance import find_unassigned_ancestors
from bnspark.inference.variable_elimination import VariableElimination

type _Groups = Sequence[Sequence[int]]

_MIN_GROUPS = 4  # Fewer separate eliminations are faster than a calibration.
_MIN_SPLIT_GROUPS = 64
_STEP_WORK = 5_000  # The fixed cost of an elimination step, in cell operations.
_CALIBRATION_COST = 3  # Relative to one elimination.
_TABLES_PER_CLIQUE = 3


class JunctionTree(VariableElimination):
    """Answers groups that differ only in their last variable from one calibrated tree.

    The cliques are those of an elimination order, each extended by the variables that the groups share.
    Separate eliminations prune more, so they answer the groups for which they are cheaper.
    """

    def compute_posteriors(self, groups: _Groups, evidence: Evidence) -> Iterator[Posterior]:
        if len(groups) < _MIN_GROUPS or len({tuple(group[:-1]) for group in groups}) > 1:
            return super().compute_posteriors(groups, evidence)
        return self._compute_many_posteriors(groups, evidence)

    def _compute_many_posteriors(self, groups: _Groups, evidence: Evidence) -> Iterator[Posterior]:
        tree_plan = None
        with suppress(MemoryLimitError):
            tree_plan = self._plan_tree(groups, evidence)
        if tree_plan is not None and tree_plan.product_cells <= _STEP_WORK * len(tree_plan.steps):
            yield from self._calibrate_tree(tree_plan, groups, evidence)
            return
        # The mean cost of a separate elimination is estimated from three of the groups.
        probes = (groups[0], groups[len(groups) // 2], groups[-1])
        plans = [self.plan_posterior(group, evidence) for group in probes]
        separate_work = len(groups) * np.mean([_estimate_work(plan) for plan in plans])
        if tree_plan is not None and _CALIBRATION_COST * _estimate_work(tree_plan) <= separate_work:
            yield from self._calibrate_tree(tree_plan, groups, evidence)
            return
        if self.planner.non_tabular:
            cell_work = np.mean([plan.expansion_work + plan.product_cells for plan in plans])
            self.planner.check_work(len(groups) * float(cell_work) / _CALIBRATION_COST)
        if len(groups) < _MIN_SPLIT_GROUPS:
            yield from super().compute_posteriors(groups, evidence)
        else:  # Half of the groups have fewer ancestors, and so a narrower tree.
            yield from self.compute_posteriors(groups[: len(groups) // 2], evidence)
            yield from self.compute_posteriors(groups[len(groups) // 2 :], evidence)

    def compute_tree_posteriors(self, groups: _Groups, evidence: Evidence) -> Iterator[Posterior]:
        """Answer `groups` from a single tree. Raises MemoryLimitError if it exceeds the memory limit."""
        return self._calibrate_tree(self._plan_tree(groups, evidence), groups, evidence)

    def _plan_tree(self, groups: _Groups, evidence: Evidence) -> EliminationPlan:
        assignments = self._collect_assignments(evidence)
        shared = [variable for variable in groups[0][:-1] if variable not in assignments]
        parents = self.planner.reduce_parents(assignments)
        queried = [group[-1] for group in groups if group[-1] not in assignments]
        relevant = find_unassigned_ancestors(
            [*shared, *queried, *evidence.hard, *evidence.soft], parents, assignments
        )
        plan = self.planner.create_plan(relevant, parents, evidence, assignments, shared)
        belief_cells = sum(
            prod(plan.cardinalities[member] for member in {variable, *neighbours, *shared})
            for variable, neighbours, _ in plan.steps
        )
        if _TABLES_PER_CLIQUE * belief_cells > self.megabytes * CELLS_PER_MEGABYTE:
            raise MemoryLimitError(f"The junction tree would need more than {self.megabytes:g} MB.")
        return plan

    def _calibrate_tree(
        self, plan: EliminationPlan, groups: _Groups, evidence: Evidence
    ) -> Iterator[Posterior]:
        """Collect toward the root, then distribute: P(clique) = P(variable | separator) P(separator)."""
        assignments = self._collect_assignments(evidence)
        shared = [variable for variable in groups[0][:-1] if variable not in assignments]
        conditionals, root_belief = collect_conditionals(plan.build_factors(), plan.steps, shared)
        if not root_belief.any():
            raise ImpossibleEvidenceError
        step_indices = {variable: index for index, (variable, _, _) in enumerate(plan.steps)}
        beliefs: dict[int | None, tuple[list[int], np.ndarray]] = {None: (shared, root_belief)}
        for variable, neighbours, _ in reversed(plan.steps):
            parent = min(neighbours.difference(shared), key=step_indices.__getitem__, default=None)
            separator = [*shared, *neighbours.difference(shared)]
            clique = [*separator, variable]
            scope, conditional = conditionals.pop()
            belief = np.einsum(
                _compute_marginal(*beliefs[parent], separator),
                range(len(separator)),
                conditional,
                list(map(clique.index, scope)),
                range(len(clique)),
            )
            beliefs[variable] = clique, belief
        for group in groups:
            if group[-1] in assignments:
                table = root_belief
            else:
                table = _compute_marginal(*beliefs[group[-1]], [*shared, group[-1]])
            yield Posterior(self._insert_assigned_axes(table / table.sum(), group, assignments))


def _compute_marginal(scope: list[int], table: np.ndarray, output_scope: list[int]) -> np.ndarray:
    return np.einsum(table, range(len(scope)), list(map(scope.index, output_scope)))


def _estimate_work(plan: EliminationPlan) -> int:
    return plan.expansion_work + plan.product_cells + _STEP_WORK * len(plan.steps)
