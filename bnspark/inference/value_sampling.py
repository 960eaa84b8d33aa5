"""Ancestral sampling of the values of numeric variables, as well as the states of all variables."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bnspark.core.bin_values import get_bin_values
from bnspark.core.cpds.base import SamplingBuffers
from bnspark.core.cpds.continuous import ContinuousDistribution, ValueDistribution
from bnspark.core.graph.dag import find_ancestors, sort_topologically
from bnspark.core.network import Network
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.ancestral_sampling import create_state_sampler

_MIN_LEVEL = 2.0**-54  # The quantile at 0 is infinite.


class SampledRows(NamedTuple):
    states: np.ndarray  # int32 [variable, row]
    values: dict[int, np.ndarray]  # float64 [row] by numeric variable. NaN where the state is not a bin.


class ValueSampler:
    """Samples each variable given its parents, in topological order.

    A continuous CPD gives a value, which is rounded and clipped as the column's values are, and the state is
    its bin. Any other CPD gives a state, and the value is drawn within that bin. If `targets` is given, only
    they and their ancestors are sampled. Without continuous CPDs, the states are those of `AncestralSampler`.
    """

    def __init__(
        self, network: Network, variables: Sequence[ColumnEncoding], targets: Iterable[int] | None = None
    ) -> None:
        self.parents, self.cpds = network.parents, network.cpds
        self.order = sort_topologically(self.parents)
        if targets is not None:
            ancestors = find_ancestors(self.parents, set(targets))
            self.order = [variable for variable in self.order if variable in ancestors]
        self.bin_values = {
            variable: get_bin_values(variables[variable])
            for variable in self.order
            if variables[variable].edges
        }
        self.state_samplers = {
            variable: create_state_sampler(self.cpds[variable])
            for variable in self.order
            if not isinstance(self.cpds[variable], ContinuousDistribution)
        }

    def sample_rows(
        self, row_count: int, generator: np.random.Generator, clamped: Mapping[int, float] | None = None
    ) -> SampledRows:
        """Return `row_count` rows, in which each numeric variable in `clamped` has the given value."""
        rows = SampledRows(np.zeros((len(self.parents), row_count), np.int32), {})
        for variable, value in (clamped or {}).items():
            rows.states[variable] = self.bin_values[variable].find_bins(value)
            rows.values[variable] = np.full(row_count, float(value))
        self.complete_rows(rows, generator, clamped or ())
        return rows

    def complete_rows(
        self, rows: SampledRows, generator: np.random.Generator, known: Collection[int]
    ) -> None:
        """Sample, in place, every variable but those in `known`, whose states `rows` already holds."""
        buffers, (value_generator,) = SamplingBuffers(rows.states.shape[1]), generator.spawn(1)
        for variable in self.order:
            if variable not in known:
                generator.random(out=buffers.uniform)
                self._sample_variable(variable, rows, buffers)
            if variable in self.bin_values and variable not in rows.values:
                rows.values[variable] = self.draw_values(variable, rows.states[variable], value_generator)

    def draw_values(self, variable: int, states: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Return a value within the bin of each of `states`, or NaN for a state that is not a bin."""
        distribution = self.bin_values[variable]
        last_bin = len(distribution.edges)
        values = distribution.compute_quantiles(np.minimum(states, last_bin), generator.random(len(states)))
        return np.where(states > last_bin, np.nan, values)

    def condition_on_parents(self, variable: int, rows: SampledRows) -> ValueDistribution:
        """Return the distribution in each row of `variable`, which must have a continuous CPD."""
        cpd, parents = self.cpds[variable], self.parents[variable]
        assert isinstance(cpd, ContinuousDistribution)
        return cpd.condition_on(
            [rows.states[parent] for parent in parents], list(map(rows.values.get, parents))
        )

    def _sample_variable(self, variable: int, rows: SampledRows, buffers: SamplingBuffers) -> None:
        if variable in self.state_samplers:
            parent_states = [rows.states[parent] for parent in self.parents[variable]]
            self.state_samplers[variable](parent_states, buffers, rows.states[variable])
            return
        levels, distribution = np.maximum(buffers.uniform, _MIN_LEVEL), self.bin_values[variable]
        values = distribution.round_values(self.condition_on_parents(variable, rows).compute_quantile(levels))
        rows.states[variable], rows.values[variable] = distribution.find_bins(values), values
