"""Marginal independence tests of all variable pairs: the first pass of most algorithms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnspark.learning.structure.independence_tests.g_test import TEST_RESULT_DTYPE, IndependenceTester
from bnspark.learning.structure.search_context import SearchContext
from bnspark.statistics.requests import PAD
from bnspark.statistics.scheduler import Task

# A pair whose table exceeds both this and `max_cells` cannot be adjacent, and is not counted.
MAX_TESTED_CELLS = 1_000_000
_PAIRS_PER_REQUEST = 1 << 22  # Bounds the temporary arrays of the tests, about 150 bytes for each pair.


@dataclass(frozen=True, eq=False)
class PairwiseTests:
    context: SearchContext
    pairs: np.ndarray  # int32 [pair, 2], lower index first
    results: np.ndarray  # TEST_RESULT_DTYPE [pair]

    @cached_property
    def association(self) -> np.ndarray:
        """[x, y]: G² minus its degrees of freedom, which is comparable across cardinalities."""
        return self.to_matrix(self.results["statistic"] - self.results["degrees_of_freedom"])

    @cached_property
    def ranked_parents(self) -> np.ndarray:
        """[child, rank]: the candidate parents by descending association, right-padded with PAD."""
        return self.rank_by_association(self.context.candidate_arcs[:-1, :-1], self.context.variable_count)

    @cached_property
    def dependent(self) -> np.ndarray:
        """bool [x, y], with one more row and column for PAD."""
        return np.pad(self.to_matrix(~self.results["independent"]), (0, 1))

    @property
    def is_duplicate(self) -> np.ndarray:
        """bool [pair]: the states correspond one to one, so each state has a single nonzero cell."""
        # Valid if both variables have equally many.
        observed_state_counts = self.results["degrees_of_freedom"] ** 0.5 + 1
        return (self.results["nonzero_cell_count"] == observed_state_counts) & (observed_state_counts > 1)

    def rank_by_association(self, mask: np.ndarray, max_count: int) -> np.ndarray:
        """Return [x, rank]: the y with `mask[x, y]` by descending association, right-padded with PAD."""
        ranking = np.full((len(mask), max_count), PAD, np.int32)
        for x, row in enumerate(mask):  # Sorting all rows at once would copy the matrix three times.
            variables = np.flatnonzero(row)
            strongest = np.argsort(-self.association[x, variables], kind="stable")[:max_count]
            ranking[x, : len(strongest)] = variables[strongest]
        return ranking

    def to_matrix(self, values: np.ndarray) -> np.ndarray:
        """Return a symmetric matrix from one value for each tested pair."""
        matrix = np.zeros((self.context.variable_count, self.context.variable_count), values.dtype)
        x, y = self.pairs.T
        matrix[x, y] = matrix[y, x] = values
        return matrix


def run_pairwise_tests(context: SearchContext, tester: IndependenceTester) -> Task[PairwiseTests]:
    """Return the marginal test results of all pairs whose table is small enough to count."""
    pairs = np.column_stack(np.triu_indices(context.variable_count, 1)).astype(np.int32)
    pairs = pairs[context.count_cells(pairs) <= max(context.constraints.max_cells, MAX_TESTED_CELLS)]
    results = np.zeros(len(pairs), TEST_RESULT_DTYPE)
    for start in range(0, len(pairs), _PAIRS_PER_REQUEST):
        batch = slice(start, start + _PAIRS_PER_REQUEST)
        results[batch] = yield from tester.run_tests(pairs[batch], "every pair")
    return PairwiseTests(context, pairs, results)
