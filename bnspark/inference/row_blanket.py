"""The posterior of a target in complete rows, from its Markov blanket alone."""

from collections.abc import Sequence

import numpy as np

from bnspark.core.cpds.base import ConditionalDistribution, compute_log
from bnspark.core.graph.records import Parents
from bnspark.inference.row_gibbs import (
    HIDDEN,
    Chain,
    SamplingNetwork,
    allocate_chain,
    compute_conditional,
    pack_sampling_network,
    start_row,
)
from bnspark.jit import compile_nonallocating_kernel


class BlanketPosterior:
    """Picklable, and safe to share between threads."""

    def __init__(self, parents: Parents, cpds: Sequence[ConditionalDistribution], target: int) -> None:
        self._network = pack_sampling_network(parents, cpds)
        self._target, self._cardinality = target, cpds[target].shape[-1]

    def compute_log_posteriors(self, codes: np.ndarray) -> np.ndarray:
        """Return log P(target state | the other cells) as [state, row].

        `codes` is [variable, row], and the target's are ignored. Raises ValueError if another is negative.
        """
        codes = np.array(codes, np.int16, order="C")
        codes[self._target] = 0
        if codes.min(initial=0) < 0:
            raise ValueError("`codes` must have a state for every variable except the target.")
        codes[self._target] = -1
        posteriors = np.empty((codes.shape[1], self._cardinality))
        _fill_posteriors(self._network, allocate_chain(self._network), codes, self._target, posteriors)
        return compute_log(posteriors).T


@compile_nonallocating_kernel
def _fill_posteriors(
    network: SamplingNetwork, chain: Chain, codes: np.ndarray, target: int, posteriors: np.ndarray
) -> None:
    for row in range(len(posteriors)):
        start_row(network, chain, codes, row, len(codes))
        is_possible = compute_conditional(network, chain, target, HIDDEN, row < 0) > -np.inf
        for state in range(posteriors.shape[1]):
            posteriors[row, state] = chain.posterior[state] * is_possible
