"""Forward sampling in a compiled kernel, for networks whose CPDs are too large to expand."""

import numpy as np

from bnspark.core.graph.dag import sort_topologically
from bnspark.core.network import Network
from bnspark.core.parallel import map_parallel
from bnspark.inference.monte_carlo.nodes import DiscreteNode, Rows
from bnspark.inference.packed_cpds import pack_cpds

_BLOCK_ROWS = 2000  # Each block has its own random stream, so the thread count does not affect the sample.


def draw_forward_samples(network: Network, row_count: int, seed: int) -> np.ndarray:
    """Return the state codes of `row_count` rows from the joint distribution, as int32 [variable, row]."""
    cpds, order = pack_cpds(network.parents, network.cpds), sort_topologically(network.parents)
    nodes = [DiscreteNode(variable, True, cpds, np.ones(len(network.states[variable]))) for variable in order]
    codes = np.empty((len(order), row_count), np.int32)

    def sample_block(start: int) -> None:
        generator = np.random.default_rng([seed, start])
        rows = Rows(np.zeros((len(order), min(_BLOCK_ROWS, row_count - start)), np.int32), {})
        for node in nodes:
            node.sample_variable(rows, generator)
        codes[:, start : start + _BLOCK_ROWS] = rows.states

    map_parallel(sample_block, range(0, row_count, _BLOCK_ROWS))
    return codes
