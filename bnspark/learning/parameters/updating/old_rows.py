"""A sample from the network that stands in for the old rows, for CPDs without sufficient statistics.

The old rows' log-likelihood, as a function of the parameters θ, is replaced by

    -N × E[KL(old CPD ‖ CPD with θ)], averaged over the network's distribution of the parents.

It has its maximum at the old parameters, and their Fisher information as its curvature. That is a Laplace
posterior with a full covariance matrix and with the higher-order terms, and nothing has to be stored for it.
"""

import math
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnspark.core.result import Result
from bnspark.inference.value_sampling import SampledRows, ValueSampler
from bnspark.statistics.block_statistics import BlockStatistics
from bnspark.statistics.encoded_rows import cache_on_driver, open_encoded_rows

_MAX_ROWS, _MAX_CELLS = 1 << 17, 1 << 25


@dataclass(eq=False)
class OldRows:
    """The sample is drawn on first use."""

    result: Result
    row_count: float
    weight_unit: float  # That of the new rows, with which the sample is pooled.
    cleanup: ExitStack

    @property
    def weight(self) -> int:
        """The number of old rows for which each sampled row stands."""
        max_rows = min(_MAX_ROWS, _MAX_CELLS // len(self.result.network.names))
        return max(math.ceil(self.row_count / max_rows), 1)

    @cached_property
    def sample(self) -> SampledRows:
        sampler = ValueSampler(self.result.network, self.result.variables)
        return sampler.sample_rows(max(round(self.row_count / self.weight), 1), np.random.default_rng(0))

    @cached_property
    def statistics(self) -> BlockStatistics | None:
        """None if the old rows are forgotten."""
        if self.row_count < 1:
            return None
        chunks = cache_on_driver(self.sample.states, {}, round(self.weight * self.weight_unit))
        stored = self.cleanup.enter_context(
            open_encoded_rows(chunks, self.result.network.cardinalities, self.weight_unit)
        ).stored
        stored.is_logged = False
        return stored
