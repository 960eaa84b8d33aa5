"""Shapley values of mechanisms, by simulating networks that mix the mechanisms of two tables.

A particle draws t uniformly, and takes each mechanism from the later table with probability t (Owen, 1972).
It is simulated again with each mechanism swapped, from the same random numbers. The mean difference in the
outcome is the mechanism's Shapley value. A dynamic network is unrolled, and a swap applies to every step.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bnspark.causal.attribution.families import Family
from bnspark.causal.attribution.table_sample import Outcome
from bnspark.core.bin_values import get_bin_values
from bnspark.core.cpds.base import SamplingBuffers
from bnspark.core.cpds.structured import StructuredCPD
from bnspark.core.dynamics import find_current_variables
from bnspark.core.graph.dag import sort_topologically
from bnspark.inference.ancestral_sampling import create_state_sampler
from bnspark.inference.value_sampling import SampledRows

_UNROLLED_STEPS = 24
_MIN_LEVEL = 2.0**-54

type _Node = tuple[int, int]  # A variable and a step. The initial network has the step -1.


class _Cells(NamedTuple):
    """A node in the base particles, and in those of each swap that can affect it."""

    swaps: list[int]  # Ascending. -1 stands for the base particles.
    states: np.ndarray  # [index in `swaps`, particle]
    values: np.ndarray | None

    def select_swaps(self, swaps: Sequence[int]) -> tuple[np.ndarray, np.ndarray | None]:
        positions = {swap: index for index, swap in enumerate(self.swaps)}
        indices = [positions.get(swap, 0) for swap in swaps]
        return self.states[indices].ravel(), None if self.values is None else self.values[indices].ravel()


class MixtureSimulator:
    """The mechanisms of each table see the `separating` variables as that table has them."""

    def __init__(
        self,
        families: Sequence[Family],
        outcome: Outcome,
        separating: Collection[int],
        static: Collection[int],
    ) -> None:
        self._outcome, self._separating = outcome, separating
        self._current = find_current_variables([family.column for family in families])
        self._parents = self._unroll_graph(families, static)
        self._swaps: dict[_Node, list[int]] = {}
        for node, parents in self._parents.items():
            inherited = (self._swaps.get(parent, ()) for parent in parents)
            self._swaps[node] = sorted({-1, self._current[node[0]]}.union(*inherited))
        self.variables = sorted({variable for variable, _ in self._parents})
        self.particle_cost = sum(
            len(swaps) * _estimate_cost(families[node[0]]) for node, swaps in self._swaps.items()
        )

    def compute_values(
        self,
        families: Sequence[Mapping[int, Family]],
        rows: Sequence[SampledRows],
        particle_count: int,
        seed: int,
    ) -> np.ndarray:
        """Return the Shapley value of each variable, given each table's `families` and complete `rows`."""
        generator, cells = np.random.default_rng(seed), dict[_Node, _Cells]()
        fractions = (np.arange(particle_count) + generator.random()) / particle_count
        is_later = generator.random((len(self._current), particle_count)) < fractions
        sources = [generator.integers(table.states.shape[1], size=particle_count) for table in rows]
        for node, swaps in self._swaps.items():
            variable, player = node[0], self._current[node[0]]
            tables = (is_later[player] ^ np.equal(swaps, player)[:, None]).ravel()
            inputs = [
                cells[parent].select_swaps(swaps) if parent in cells else None
                for parent in self._parents[node]
            ]
            levels = np.maximum(generator.random((2, particle_count)), _MIN_LEVEL)
            states, values = np.empty(len(tables), np.int32), np.empty(len(tables))
            for table, table_rows in enumerate(rows):
                indices, family = np.flatnonzero(tables == table), families[table][variable]
                particles = indices % particle_count
                parent_cells = [
                    _take_cells(known, indices)
                    if known
                    else _take_cells(
                        (table_rows.states[parent], table_rows.values.get(parent)), sources[table][particles]
                    )
                    for parent, known in zip(family.parents, inputs, strict=True)
                ]
                states[indices], values[indices] = _draw_cells(
                    family, parent_cells, levels[:, particles], table_rows
                )
            shape = len(swaps), particle_count
            cells[node] = _Cells(
                swaps, states.reshape(shape), values.reshape(shape) if variable in rows[0].values else None
            )
        return self._average_differences(cells[node], is_later)

    def _average_differences(self, target: _Cells, is_later: np.ndarray) -> np.ndarray:
        state_values, players = self._outcome.state_values, target.swaps[1:]
        outcomes = np.asarray(target.values if state_values is None else state_values[target.states])
        differences = np.nan_to_num(outcomes[1:] - outcomes[0])
        values = np.zeros(len(is_later))
        values[players] = np.where(is_later[players], -differences, differences).mean(axis=1)
        return values

    def _unroll_graph(self, families: Sequence[Family], static: Collection[int]) -> dict[_Node, list[_Node]]:
        """Return the parents of the target's last step and of its ancestors, in topological order."""
        lags = [family.column.lag for family in families]
        copies = {(self._current[variable], lag): variable for variable, lag in enumerate(lags)}

        def locate_parent(parent: int, step: int) -> _Node:
            if step < 0 or parent in static:
                return parent, -1
            current, parent_step = self._current[parent], step - lags[parent]
            return (current, parent_step) if parent_step >= 0 else (copies[current, -parent_step], -1)

        parents: dict[_Node, list[_Node]] = {}
        pending = [locate_parent(self._outcome.variable, _UNROLLED_STEPS - 1)]
        while pending:
            variable, step = node = pending.pop()
            if node not in parents and variable not in self._separating:
                parents[node] = [locate_parent(parent, step) for parent in families[variable].parents]
                pending += parents[node]
        order = sort_topologically([family.parents for family in families])
        return {
            node: parents[node] for node in sorted(parents, key=lambda node: (node[1], order.index(node[0])))
        }


def _estimate_cost(family: Family) -> int:
    """Return the approximate nanoseconds of one draw."""
    cpd = family.cpd
    term_cost = sum(20 + term.values.shape[1] for term in cpd.terms) if isinstance(cpd, StructuredCPD) else 0
    return 40 + 5 * len(family.parents) + term_cost // 2


def _take_cells(
    cells: tuple[np.ndarray, np.ndarray | None], indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    return cells[0][indices], None if cells[1] is None else cells[1][indices]


def _draw_cells(
    family: Family,
    parents: Sequence[tuple[np.ndarray, np.ndarray | None]],
    levels: np.ndarray,
    rows: SampledRows,
) -> tuple[np.ndarray, np.ndarray | float]:
    """Return the states and the values at `levels` [2, particle]. Within a bin, `rows` give the value."""
    parent_states, column = [states for states, _ in parents], family.column
    if family.gaussian:
        distribution = family.gaussian.condition_on(parent_states, [values for _, values in parents])
        values = distribution.compute_quantile(levels[0])
        return get_bin_values(column).find_bins(values), values
    buffers, states = SamplingBuffers(levels.shape[1]), np.empty(levels.shape[1], np.int32)
    buffers.uniform[:] = levels[0]
    create_state_sampler(family.cpd)(parent_states, buffers, states)
    if not column.edges:
        return states, np.nan
    observed, bins = np.sort(rows.values[family.child]), np.minimum(states, len(column.edges))
    bounds = np.searchsorted(observed, [-np.inf, *column.edges, np.inf])
    counts = np.diff(bounds)[bins]
    values = observed.take(bounds[bins] + (levels[1] * counts).astype(np.intp), mode="clip")
    return states, np.where(
        states > bins, np.nan, np.where(counts, values, get_bin_values(column).means[bins])
    )
