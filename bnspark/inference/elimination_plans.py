"""Plan exact inference from the scopes of the factors, before any large factor is allocated."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import prod

from bnspark.core.cpds.base import Factor
from bnspark.core.cpds.structured import Link, StructuredCPD
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.graph.dag import Graph, get_children
from bnspark.core.network import Network
from bnspark.inference.decomposition import (
    decompose_maximum,
    decompose_tree,
    expand_table,
    find_tested_axes,
    list_severity_order,
)
from bnspark.inference.elimination_order import (
    CELLS_PER_MEGABYTE,
    EliminationStep,
    MemoryLimitError,
    find_elimination_order,
)
from bnspark.inference.evidence import Evidence

_MAX_CACHED_CELLS = 1 << 17  # A structured CPD of up to this size is expanded once, and then sliced.
_MAX_EXPANDED_MAXIMUM_CELLS = 1 << 8
_MAX_EXPANDED_TREE_CELLS = 1 << 20
_EXPANSION_COPIES = 4  # The number of temporary tables during an expansion.
# With structured CPDs, time is bounded too: about one second of cell operations for 1024 MB.
_WORK_PER_MEGABYTE = 2 * CELLS_PER_MEGABYTE


@dataclass
class EliminationPlan:
    """The factors of a query, and the steps that eliminate all their variables but the targets."""

    cardinalities: Sequence[int]  # Of the network's variables, then of the auxiliary ones.
    factors: list[Factor]
    deferred: list[tuple[list[int], Callable[[], Factor]]] = field(default_factory=list)  # With the scope.
    steps: list[EliminationStep] = field(default_factory=list)
    expansion_cells: int = 0
    expansion_work: int = 0  # In cell operations.

    @property
    def product_cells(self) -> int:
        """The total size of the products of all steps."""
        get_cardinality = self.cardinalities.__getitem__
        return sum(prod(map(get_cardinality, (variable, *others))) for variable, others, _ in self.steps)

    def build_factors(self) -> list[Factor]:
        return self.factors + [build_factor() for _, build_factor in self.deferred]


class EliminationPlanner:
    """Creates the plans of one network, and caches its small expanded CPDs."""

    def __init__(self, network: Network, megabytes: float) -> None:
        self.network = network
        self.megabytes = megabytes
        self.cardinalities = network.cardinalities
        self.families = [(*parents, child) for child, parents in enumerate(network.parents)]
        self.children = get_children(network.parents)
        self.non_tabular = {
            variable for variable, cpd in enumerate(network.cpds) if not isinstance(cpd, TabularCPD)
        }
        self._expanded: dict[int, TabularCPD] = {}

    def reduce_parents(self, assignments: Mapping[int, int]) -> Graph:
        """Return each variable's parents, without those that its CPD ignores given `assignments`."""
        if not self.non_tabular:
            return self.network.parents
        parents: list[Collection[int]] = list(self.network.parents)
        for child in self.non_tabular.intersection(
            child for variable in assignments for child in self.children[variable]
        ):
            if isinstance(cpd := self.network.cpds[child], StructuredCPD):
                family, fixed = self.families[child], self._get_fixed_axes(child, assignments)
                parents[child] = {
                    family[axis] for term in cpd.terms for axis in find_tested_axes(term.tree, fixed)
                }
        return parents

    def create_plan(
        self,
        relevant: set[int],
        parents: Graph,
        evidence: Evidence,
        assignments: Mapping[int, int],
        targets: Sequence[int],
        *,
        is_maximizing: bool = False,
    ) -> EliminationPlan:
        """Plan the elimination over the CPDs of `relevant`, given the `parents` from `reduce_parents`.

        Raises MemoryLimitError if the plan exceeds the memory limit, or the time that corresponds to it.
        """
        cpds, families = self.network.cpds, self.families
        factors: list[Factor] = [
            ((variable,), likelihood)
            for variable, likelihood in evidence.soft.items()
            if variable not in assignments
        ]
        factors += [
            cpds[variable].to_factor(families[variable], assignments)
            for variable in sorted(relevant - self.non_tabular)
        ]
        plan = EliminationPlan(self.cardinalities, factors)
        non_tabular = sorted(relevant & self.non_tabular)
        if non_tabular:
            plan.cardinalities = cardinalities = list(self.cardinalities)
            for variable in non_tabular:
                self._add_cpd(plan, cardinalities, variable, parents[variable], assignments, is_maximizing)
                self.check_work(plan.expansion_work)
        scopes = [scope for scope, _ in plan.factors] + [scope for scope, _ in plan.deferred]
        plan.steps = find_elimination_order(
            scopes, targets, plan.cardinalities, self.megabytes, _EXPANSION_COPIES * plan.expansion_cells
        )
        if non_tabular:
            self.check_work(plan.expansion_work + plan.product_cells)
        return plan

    def check_work(self, work: float) -> None:
        """Raise MemoryLimitError if `work` cell operations exceed what the memory limit allows."""
        if work > self.megabytes * _WORK_PER_MEGABYTE:
            raise MemoryLimitError(
                f"Exact inference would compute more than {self.megabytes:g} MB of tables."
            )

    def _add_cpd(
        self,
        plan: EliminationPlan,
        cardinalities: list[int],
        variable: int,
        parents: Collection[int],
        assignments: Mapping[int, int],
        is_maximizing: bool,
    ) -> None:
        """Add the decomposition of the variable's CPD to `plan`, or else its deferred table."""
        cpd, family = self.network.cpds[variable], self.families[variable]
        free_parents = [parent for parent in family[:-1] if parent in parents and parent not in assignments]
        cells = prod(self.cardinalities[member] for member in (*free_parents, variable))
        scope = free_parents if variable in assignments else [*free_parents, variable]
        if isinstance(cpd, StructuredCPD):
            fixed, factors = self._get_fixed_axes(variable, assignments), None
            if cpd.link is Link.CUMULATIVE and cells > _MAX_EXPANDED_MAXIMUM_CELLS:
                # Partial maxima must be summed out, but the lowest state needs none.
                if not is_maximizing or assignments.get(variable) == list_severity_order(cpd)[0]:
                    factors = decompose_maximum(cpd, family, fixed, cardinalities)
            elif cpd.link is Link.IDENTITY and len(cpd.terms) == 1 and cells > _MAX_EXPANDED_TREE_CELLS:
                factors = decompose_tree(cpd, family, fixed, cardinalities)
            if factors is not None:
                plan.factors += factors
                return
            plan.deferred.append((scope, partial(self._expand_cpd, cpd, variable, scope, fixed)))
            plan.expansion_work += cells * (3 + len(cpd.terms) // 4)
        else:
            plan.deferred.append((scope, partial(cpd.to_factor, family, assignments)))
            plan.expansion_work += cells
        plan.expansion_cells += cells

    def _expand_cpd(
        self, cpd: StructuredCPD, variable: int, scope: list[int], fixed: Mapping[int, int]
    ) -> Factor:
        family = self.families[variable]
        if prod(cpd.shape) > _MAX_CACHED_CELLS or len(family) > _MAX_CACHED_CELLS.bit_length():
            return scope, expand_table(
                cpd, [family.index(other) for other in scope if other != variable], fixed
            )
        if variable not in self._expanded:
            self._expanded[variable] = TabularCPD(expand_table(cpd, range(len(family) - 1), {}))
        states = {member: fixed.get(axis, 0) for axis, member in enumerate(family) if member not in scope}
        return self._expanded[variable].to_factor(family, states)

    def _get_fixed_axes(self, variable: int, assignments: Mapping[int, int]) -> dict[int, int]:
        family = self.families[variable]
        return {axis: assignments[member] for axis, member in enumerate(family) if member in assignments}
