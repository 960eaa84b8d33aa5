"""Draw one variable's states in a compiled kernel, which pays for a structured CPD and many rows."""

import numpy as np

from bnspark.core.cpds.base import ConditionalDistribution, ParentStates
from bnspark.inference.packed_cpds import PackedCPDs, compute_distribution, pack_cpds
from bnspark.jit import compile_nonallocating_kernel


def draw_states(cpd: ConditionalDistribution, parent_states: ParentStates, uniform: np.ndarray) -> np.ndarray:
    """Return for each number in `uniform` the state at which the cumulative distribution exceeds it."""
    parent_rows = np.empty((len(uniform), len(parent_states)), np.int32)
    for axis, states in enumerate(parent_states):
        parent_rows[:, axis] = states
    packed, states = pack_cpds((tuple(range(len(parent_states))),), [cpd]), np.empty(len(uniform), np.int32)
    _fill_states(packed, parent_rows, uniform, np.zeros(max(cpd.shape[-1], 2)), cpd.shape[-1], states)
    return states


@compile_nonallocating_kernel
def _fill_states(
    cpds: PackedCPDs,
    parent_rows: np.ndarray,
    uniform: np.ndarray,
    probabilities: np.ndarray,
    cardinality: int,
    states: np.ndarray,
) -> None:
    for row in range(len(states)):
        compute_distribution(cpds, 0, parent_rows[row], probabilities)
        remainder = uniform[row]
        for state in range(cardinality):
            if probabilities[state] > 0:  # Rounding must not select an impossible last state.
                states[row], remainder = state, remainder - probabilities[state]
                if remainder < 0:
                    break
