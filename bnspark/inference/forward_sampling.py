"""Seeded samples from the joint distribution of a network.

Rows are generated in partitions whose size depends only on the network, each from its own random stream. The
rows are therefore the same whichever engine, thread or executor generates a partition.
"""

from dataclasses import dataclass

import numpy as np

from bnspark.core.network import Network
from bnspark.inference.ancestral_sampling import AncestralSampler
from bnspark.inference.evidence import Evidence

_MAX_PARTITION_CELLS = 1 << 23
_MAX_PARTITION_ROWS = 1 << 17


@dataclass(frozen=True, eq=False)
class ForwardSampler:
    """Generates any partition of a sample of `row_count` rows."""

    sampler: AncestralSampler
    row_count: int
    seed: int

    @property
    def rows_per_partition(self) -> int:
        return get_partition_row_count(len(self.sampler.order))

    @property
    def partition_count(self) -> int:
        return -(-self.row_count // self.rows_per_partition)

    def sample_partition(self, index: int) -> np.ndarray:
        """Return the state codes of partition `index`, as int32 [variable, row]."""
        row_count = min(self.rows_per_partition, self.row_count - index * self.rows_per_partition)
        codes = np.empty((len(self.sampler.order), row_count), np.int32)
        self.sampler.sample_rows(row_count, np.random.default_rng([self.seed, index]), codes)
        return codes


def get_partition_row_count(variable_count: int) -> int:
    """Return the number of rows in each partition but the last."""
    return min(_MAX_PARTITION_ROWS, max(1, _MAX_PARTITION_CELLS // variable_count))


def create_sampler(network: Network, row_count: int, seed: int) -> ForwardSampler:
    """Return a sampler of `row_count` rows from `network`."""
    return ForwardSampler(AncestralSampler(network, Evidence()), row_count, seed)


def draw_samples(network: Network, row_count: int, seed: int) -> np.ndarray:
    """Return the state codes of `row_count` sampled rows, as int32 [row, variable]."""
    sampler = create_sampler(network, row_count, seed)
    empty = np.empty((len(network.names), 0), np.int32)
    return np.hstack([empty, *map(sampler.sample_partition, range(sampler.partition_count))]).T
