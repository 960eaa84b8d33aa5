"""Independent chains over a growing space of families, and the arc frequencies in their samples."""

from itertools import batched

import numpy as np
from scipy import sparse

from bnspark.core.parallel import map_parallel
from bnspark.learning.structure.posterior.family_space import FamilySpace
from bnspark.learning.structure.posterior.gibbs import BLOCK_SIZE, run_chain
from bnspark.statistics.requests import PAD

CHAIN_COUNT = 8
_MIN_POWER = 0.4  # Annealing from this power of the posterior disperses the chains.
_UNIFORM_FRACTION = 0.15  # Of the members of a block. The others are likely neighbors of a member.
# A sweep has more steps where they are cheap: where the variables, and the families of each, are few.
_STEPS_PER_VARIABLE, _SWEEP_BUDGET = (0.5, 4), 600
_MAX_BATCH_STEPS = 1 << 16


class Chains:
    """The current DAG of each chain, as indices into `space`."""

    def __init__(self, space: FamilySpace, start: np.ndarray, seed: int) -> None:
        self.space, self.variable_count = space, len(start)
        self.states = np.tile(space.find_indices(start), (CHAIN_COUNT, 1))
        self._generators = np.random.default_rng([seed, 3]).spawn(CHAIN_COUNT)
        self._frequencies = np.bincount(self.states[0]).astype(float)  # Of the families, in the last run.

    def draw_samples(self, burn_in: int, sample_count: int, anneals: bool) -> np.ndarray:
        """Advance each chain by one sweep for each sample. Return the frequencies [chain, family]."""
        candidates, indices = self.space.create_list(self.states.ravel())
        positions = np.full(len(self.space.families), -1)
        positions[indices] = np.arange(len(indices))
        arcs = self.sum_arcs(self._frequencies)
        affinities = sparse.csr_array(arcs + arcs.T)
        step_cost = self.variable_count + len(indices) / self.variable_count
        step_count = round(self.variable_count * np.clip(_SWEEP_BUDGET / step_cost, *_STEPS_PER_VARIABLE))
        powers = np.append(np.geomspace(_MIN_POWER if anneals else 1, 1, burn_in), np.ones(sample_count))

        def advance_chain(chain: int) -> np.ndarray:
            generator, state = self._generators[chain], positions[self.states[chain]]
            counts = np.zeros(len(positions))
            for batch in batched(range(len(powers)), max(_MAX_BATCH_STEPS // step_count, 1), strict=False):
                sweeps = np.array(batch)
                blocks = _draw_blocks(affinities, len(sweeps) * step_count, generator)
                blocks = blocks.reshape(len(sweeps), step_count, BLOCK_SIZE)
                samples = run_chain(candidates, state, blocks, powers[sweeps], generator)
                counts += np.bincount(indices[samples[sweeps >= burn_in]].ravel(), minlength=len(counts))
                state = samples[-1].astype(np.int64)
            self.states[chain] = indices[state]
            return counts / sample_count

        frequencies = np.array(list(map_parallel(advance_chain, range(CHAIN_COUNT))))
        self._frequencies = frequencies.mean(axis=0)
        return frequencies

    def sum_arcs(self, frequencies: np.ndarray) -> sparse.csr_array:
        """Return [source, target]: the total of `frequencies` over the families that have each arc."""
        visited = np.flatnonzero(frequencies)
        families = self.space.families[visited]
        rows, columns = np.nonzero(families[:, 1:] != PAD)
        arcs = families[rows, columns + 1], families[rows, 0]
        return sparse.csr_array((frequencies[visited[rows]], arcs), (self.variable_count,) * 2)


def _draw_blocks(
    affinities: sparse.csr_array, block_count: int, generator: np.random.Generator
) -> np.ndarray:
    """Return [block, member]. They do not depend on the chain's state, so the stationary law is unchanged."""
    variable_count, cumulative = affinities.shape[0], np.append(0, np.cumsum(np.sqrt(affinities.data)))
    neighbors, bounds = np.append(affinities.indices, 0), cumulative[affinities.indptr]
    blocks = generator.integers(variable_count, size=(block_count, BLOCK_SIZE))
    for member in range(1, BLOCK_SIZE):
        pending = np.arange(block_count)
        while len(pending):
            anchors = blocks[pending, generator.integers(member, size=len(pending))]
            lower, upper = bounds[anchors], bounds[anchors + 1]
            drawn = neighbors[np.searchsorted(cumulative, generator.uniform(lower, upper), "right") - 1]
            is_uniform = (generator.random(len(pending)) < _UNIFORM_FRACTION) | (lower == upper)
            blocks[pending, member] = np.where(
                is_uniform, generator.integers(variable_count, size=len(pending)), drawn
            )
            pending = pending[(blocks[pending, :member] == blocks[pending, member, None]).any(axis=1)]
    return blocks
