"""A dynamic model as the code for independent rows sees it: the variables of one step."""

from dataclasses import replace

import numpy as np

from bnspark.core.network import Network
from bnspark.core.result import Result
from bnspark.inference.value_sampling import ValueSampler

_MARGINAL_SAMPLE_COUNT = 10_000


def create_step_result(result: Result) -> Result:
    """Return the variables of the current step with their marginals, in the order of `Template.variables`.

    It serves to encode cells, to decode answers and to report on both. It has no arcs, so it answers nothing.
    """
    network, variables = result.network, result.variables
    current = [index for index, column in enumerate(variables) if not column.lag]
    if result.counts is None:
        generator = np.random.default_rng(0)
        states = ValueSampler(network, variables).sample_rows(_MARGINAL_SAMPLE_COUNT, generator).states
        counts = [np.bincount(states[index], minlength=len(network.states[index])) for index in current]
    else:
        counts = [
            result.counts[index].reshape(-1, len(network.states[index])).sum(axis=0) for index in current
        ]
    independent = Network.from_tables(
        tuple(network.names[index] for index in current),
        tuple(network.states[index] for index in current),
        ((),) * len(current),
        ((line + 1e-9) / (line + 1e-9).sum() for line in counts),
    )
    columns = tuple(column for column in result.columns if not column.lag)
    step_result = Result(independent, columns, (), manifest=result.manifest)
    return step_result if result.counts is None else replace(step_result, counts=tuple(counts))
