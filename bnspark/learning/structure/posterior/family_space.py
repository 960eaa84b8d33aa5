"""The parent sets that the posterior sums over: all of them, or those around the sampled ones."""

import math

import numpy as np

from bnspark.learning.structure.families import append_members, remove_each_parent
from bnspark.learning.structure.posterior.gibbs import FamilyList
from bnspark.learning.structure.scores.family_scorer import FamilyScorer
from bnspark.learning.structure.search.candidates import estimate_counting_cost
from bnspark.statistics.hash_table import HashTable, hash_families
from bnspark.statistics.requests import PAD, pad_lists, stack_padded
from bnspark.statistics.scheduler import Task

_ROUND_BUDGET = 12_000_000  # In the units of `estimate_counting_cost`.
_MEASUREMENT_COST = 1_000
_MAX_ADDITIONS = 1 << 21  # The additions that one round ranks.
_MAX_CELLS_PER_ROW, _MIN_CELL_LIMIT, _MAX_CELL_LIMIT = 16, 10_000, 1 << 18
_SEED_PARENT_COUNT = 8
_MAX_DROPPED_PROBABILITY = 0.002  # For each variable.
_PURPOSE = "parent sets for the posterior"


class FamilySpace:
    """A growing set of scored families. A family keeps its index."""

    def __init__(self, scorer: FamilyScorer) -> None:
        self.scorer, self.context = scorer, scorer.context
        self.families, self.log_weights = np.empty((0, 1), np.int32), np.empty(0)
        self._indices = HashTable()
        self._ranked_parents = np.empty((0, 0), np.int32)  # [child, rank], by the gain as the only parent.

    def find_indices(self, families: np.ndarray) -> np.ndarray:
        """Return the index of each family, or -1."""
        indices = self._indices.get(hash_families(families, self.context.variable_count))
        return np.nan_to_num(indices, nan=-1).astype(np.int64)

    def add_families(self, families: np.ndarray) -> Task[None]:
        """Score and add those of `families` that are new."""
        families = families[self.find_indices(families) < 0]
        keys = hash_families(families, self.context.variable_count)
        first = np.sort(np.unique(keys, return_index=True)[1])
        if not len(first):
            return
        families = stack_padded([families[first]])
        self._indices.add(keys[first], len(self.families) + np.arange(len(first), dtype=float))
        costs = yield from self.scorer.compute_costs(families, _PURPOSE)
        self.families = stack_padded([self.families, families])
        self.log_weights = np.append(self.log_weights, -math.log(2) * costs)

    def list_all_families(self) -> np.ndarray | None:
        """Return every admissible family of a few variables, or None if scoring them exceeds the budget."""
        count = self.context.variable_count
        children, masks = np.indices((count, 1 << count)).reshape(2, -1)
        parents = np.sort(np.where(masks[:, None] >> np.arange(count) & 1, np.arange(count), PAD))[:, ::-1]
        families = np.column_stack([children, parents]).astype(np.int32)
        families = families[self.context.is_admissible(families)]
        return families if self._estimate_costs(families).sum() <= _ROUND_BUDGET else None

    def add_seeds(self, start: np.ndarray) -> Task[None]:
        """Add the families in `start`, those with one parent, and the neighbors of the best ones."""
        context = self.context
        required = pad_lists(
            (child, *np.flatnonzero(row)) for child, row in enumerate(context.required_arcs[:-1])
        )
        children, parents = np.nonzero(context.candidate_arcs & ~context.required_arcs)
        singles = append_members(required[children], parents)
        is_admissible = context.is_admissible(singles)
        children, parents, singles = children[is_admissible], parents[is_admissible], singles[is_admissible]
        yield from self.add_families(stack_padded([start, required, singles]))
        order = np.lexsort((-self.log_weights[self.find_indices(singles)], children))
        ranks = np.arange(len(order)) - np.searchsorted(children, children)
        self._ranked_parents = np.full((context.variable_count, ranks.max(initial=0) + 1), PAD, np.int32)
        self._ranked_parents[children, ranks] = parents[order]
        frequencies = np.zeros(len(self.families))
        frequencies[self.find_indices(singles[order])] = (ranks < _SEED_PARENT_COUNT) * 0.2 / (1 + ranks)
        frequencies[self.find_indices(start)] = 1
        yield from self.add_neighbors(frequencies)

    def add_neighbors(self, frequencies: np.ndarray) -> Task[None]:
        """Add what one removal, addition or swap makes of each family, by frequency and within the budget."""
        context, visited = self.context, self.families[frequencies > 0]
        reduced, _ = remove_each_parent(visited)
        bases, priorities = stack_padded([visited, reduced]), frequencies[frequencies > 0]
        priorities = np.append(priorities, priorities[np.nonzero(visited[:, 1:] != PAD)[0]] / 2)
        keys = hash_families(bases, context.variable_count)
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        bases, priorities = bases[first], np.bincount(inverse, priorities)
        widths = np.ceil(priorities / priorities.sum() * _MAX_ADDITIONS).clip(
            0, self._ranked_parents.shape[1]
        )
        rows = np.repeat(np.arange(len(bases)), widths.astype(int))
        ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
        parents = self._ranked_parents[bases[rows, 0], ranks]
        is_valid = (bases[rows] != parents[:, None]).all(axis=1) & (parents != PAD)
        order = np.argsort((ranks + _SEED_PARENT_COUNT) / priorities[rows], kind="stable")
        order = order[is_valid[order]]
        additions = append_members(bases[rows[order]], parents[order])
        max_cells = np.clip(_MAX_CELLS_PER_ROW * context.row_count, _MIN_CELL_LIMIT, _MAX_CELL_LIMIT)
        additions = additions[
            context.is_admissible(additions) & (context.count_cells(additions) <= max_cells)
        ]
        costs = self._estimate_costs(additions) * np.isnan(self.scorer.get_cached_scores(additions))
        additions = additions[np.cumsum(costs) <= _ROUND_BUDGET]
        yield from self.add_families(stack_padded([reduced[context.is_admissible(reduced)], additions]))

    def create_list(self, retained: np.ndarray) -> tuple[FamilyList, np.ndarray]:
        """Return the families for sampling, which include the indices `retained`, and their indices.

        A dominated family stays, since it has a share of the sum. But a DAG can replace a family by a subset,
        so the ratio of their weights bounds its probability. Only families with tiny bounds are dropped.
        """
        context, children = self.context, self.families[:, 0]
        reduced, removed = remove_each_parent(self.families)
        owners, subsets = np.nonzero(self.families[:, 1:] != PAD)[0], self.find_indices(reduced)
        is_replaceable = (subsets >= 0) & ~context.required_edges[reduced[:, 0], removed]
        owners, subsets, best = owners[is_replaceable], subsets[is_replaceable], self.log_weights.copy()
        for _ in range(self.families.shape[1] - 1):
            np.maximum.at(best, owners, best[subsets])
        bounds = np.exp(self.log_weights - best)
        bounds[retained] = 1
        order = np.lexsort((bounds, children))
        cumulative = np.append(0, np.cumsum(bounds[order]))
        dropped = cumulative[1:] - cumulative[np.searchsorted(children[order], children[order])]
        indices = order[dropped > _MAX_DROPPED_PROBABILITY]
        indices = indices[np.lexsort((indices, -self.log_weights[indices], children[indices]))]
        offsets = np.searchsorted(children[indices], np.arange(context.variable_count + 1))
        neighbors = pad_lists((*variables, PAD) for variables in context.constraints.required_neighbors)
        families = np.ascontiguousarray(stack_padded([self.families[indices]]))
        return FamilyList(families, self.log_weights[indices], offsets, neighbors), indices

    def _estimate_costs(self, families: np.ndarray) -> np.ndarray:
        has_values = self.context.is_measurement[families].any(axis=1)
        return estimate_counting_cost(self.context.count_cells(families)) + _MEASUREMENT_COST * has_values
