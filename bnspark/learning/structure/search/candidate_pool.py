"""The scored families that may belong to the best graph, and the selection of each round's candidates.

Real data gives thousands of such families for each variable, but few are competitive under any order that is
close to the current one. A family's *regret* is its cost above that of its child's best family, at the
earliest position that follows all its parents. A round uses the families with the lowest regret.
"""

import numpy as np

from bnspark.core.graph.records import Parents
from bnspark.jit import compile_nonallocating_kernel
from bnspark.learning.structure.families import to_families
from bnspark.learning.structure.scores.family_scorer import FamilyScorer
from bnspark.learning.structure.search.parent_sets import CandidateParentSets
from bnspark.statistics.requests import stack_padded
from bnspark.statistics.scheduler import Task

MAX_CANDIDATES_PER_VARIABLE = 1_000  # On average, before the dominated ones are removed.


class CandidatePool:
    """Collects the families that `scorer` scores, and discards those that it finds to be dominated."""

    def __init__(self, scorer: FamilyScorer) -> None:
        self._scorer = scorer
        self._batches: list[np.ndarray] = []  # Of families. They are stacked once in each round.
        self._costs = np.zeros(0)
        self._checked_count = 0  # This many families at the end do not dominate each other.

    def __len__(self) -> int:
        return len(self._costs)

    @property
    def is_dense(self) -> bool:
        """Whether the pool has families that the last `select_candidates` did not consider."""
        return len(self) > self._checked_count

    def add_families(self, requested: np.ndarray, graph: Parents) -> Task[None]:
        """Score the `requested` families. Add all newly scored families, and those of `graph`."""
        scorer, context = self._scorer, self._scorer.context
        parentless = context.parentless_families
        yield from scorer.score_families(stack_padded([parentless, requested]), "searching over orders")
        max_costs = yield from scorer.compute_costs(parentless, "single variables")
        max_costs[context.has_required_edge[:-1]] = np.inf
        batches = [stack_padded([to_families(graph), parentless[context.is_admissible(parentless)]])]
        cost_batches = [(yield from scorer.compute_costs(batches[0], "families"))]
        for families in scorer.pop_new_families():
            costs = yield from scorer.compute_costs(families, "families")
            is_viable = (costs < max_costs[families[:, 0]]) & context.is_admissible(families)
            batches.append(families.compress(is_viable, axis=0))
            cost_batches.append(costs[is_viable])
        self._batches = [*batches, *self._batches]
        self._costs = np.concatenate([*cost_batches, self._costs])

    def select_candidates(self, order: list[int] | None) -> CandidateParentSets:
        """Return the non-dominated families among those of low regret under `order`, or among all for None.

        They include the families of the graph that `add_families` received last, or better ones.
        """
        context, families = self._scorer.context, stack_padded(self._batches)
        max_count = MAX_CANDIDATES_PER_VARIABLE * context.variable_count
        is_selected = np.ones(len(self), bool)
        if order is not None and len(self) > max_count:
            regrets = compute_regrets(families, self._costs, order)
            is_selected = regrets <= np.partition(regrets, max_count)[max_count]
            is_selected[: context.variable_count] = True
        parent_sets = CandidateParentSets.from_families(
            families.compress(is_selected, axis=0),
            self._costs[is_selected],
            context.constraints.required_neighbors,
            int(is_selected[len(self) - self._checked_count :].sum()),
        )
        deferred, is_real = np.flatnonzero(~is_selected), parent_sets.is_real
        self._batches = [families.take(deferred, axis=0), parent_sets.families.compress(is_real, axis=0)]
        self._costs = np.append(self._costs[deferred], parent_sets.costs[is_real])
        self._checked_count = len(self) - len(deferred)
        return parent_sets


def compute_regrets(families: np.ndarray, costs: np.ndarray, order: list[int]) -> np.ndarray:
    """Return the regret of each of `families` under `order`."""
    regrets, min_costs = np.empty(len(costs)), np.full((len(order), len(order) + 1), np.inf)
    next_positions = np.append(np.argsort(order) + 1, 0)
    _fill_regrets(families, costs, next_positions, np.empty(len(costs), np.int32), min_costs, regrets)
    return regrets


@compile_nonallocating_kernel
def _fill_regrets(
    families: np.ndarray,
    costs: np.ndarray,
    next_positions: np.ndarray,
    earliest: np.ndarray,
    min_costs: np.ndarray,
    regrets: np.ndarray,
) -> None:
    """`min_costs` is [child, position], and `next_positions` is the position after each variable."""
    for family in range(len(families)):
        child, position = families[family, 0], 0
        for axis in range(1, families.shape[1]):
            position = max(position, next_positions[families[family, axis]])
        earliest[family] = position
        min_costs[child, position] = min(min_costs[child, position], costs[family])
    for child in range(len(min_costs)):
        for position in range(1, min_costs.shape[1]):
            min_costs[child, position] = min(min_costs[child, position], min_costs[child, position - 1])
    for family in range(len(families)):
        regrets[family] = costs[family] - min_costs[families[family, 0], earliest[family]]
