"""The probability that one CPD gives to the state of its variable in each row."""

import numpy as np

from bnspark.core.cpds.base import ConditionalDistribution, ParentStates
from bnspark.core.cpds.structured import StructuredCPD
from bnspark.inference.packed_cpds import PackedCPDs, compute_distribution, pack_cpds
from bnspark.jit import compile_nonallocating_kernel


class FamilyScorer:
    """Picklable, and safe to share between threads."""

    def __init__(self, cpd: ConditionalDistribution) -> None:
        self._width = max(cpd.shape[-1], 2)
        self._source: PackedCPDs | np.ndarray = (
            pack_cpds((tuple(range(len(cpd.shape) - 1)),), [cpd])
            if isinstance(cpd, StructuredCPD)
            else cpd.to_table()
        )

    def compute_probabilities(self, parent_states: ParentStates, states: np.ndarray) -> np.ndarray:
        """Return P(`states` | `parent_states`) for each row. No state may be negative."""
        if isinstance(self._source, np.ndarray):
            return self._source[(*parent_states, states)]
        rows, probabilities = np.stack([*parent_states, states], 1, dtype=np.int32), np.empty(len(states))
        _fill_probabilities(self._source, rows, np.zeros(self._width), probabilities)
        return probabilities


@compile_nonallocating_kernel
def _fill_probabilities(
    cpds: PackedCPDs, rows: np.ndarray, distribution: np.ndarray, probabilities: np.ndarray
) -> None:
    for row in range(len(rows)):
        compute_distribution(cpds, 0, rows[row], distribution)
        probabilities[row] = distribution[rows[row, -1]]
