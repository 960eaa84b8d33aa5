"""A particle filter, for the components that have no exact solution. Smoothing has a fixed lag.

The components of a batch advance together, one stage at a time: a stage is a position relative to the start
of a component. The particles form islands that are resampled separately, and whose spread gives the standard
errors. Random numbers depend on the entity and the step, so a result does not depend on its batch.
"""

from collections import defaultdict

import numpy as np

from bnspark.core.bin_values import get_bin_values
from bnspark.core.cpds.base import SamplingBuffers
from bnspark.inference.row_random import hash_keys
from bnspark.temporal.inference.nodes import KNOWN, Nodes, read_parents
from bnspark.temporal.inference.particle_summaries import (
    ISLAND_COUNT,
    compute_island_error,
    count_states,
    store_draws,
    store_estimates,
    sum_islands,
)
from bnspark.temporal.inference.posteriors import Posteriors, Request
from bnspark.temporal.template import Family, Template, group_indices
from bnspark.temporal.timeline import Timeline

SMOOTHING_LAG = 16  # The later steps that a smoothed posterior uses. More would leave few distinct ancestors.
_BATCH_SAMPLES = 1 << 21
_WORKING_SLOTS = 12  # The temporary arrays of a component, counted as stored nodes.
_MIN_LOG_PROBABILITY = -690.0  # An observation that no particle allows leaves the weights unchanged.
_MIN_LEVEL = 2.0**-54

type _Parents = tuple[list[np.ndarray], list[np.ndarray | None]]


def solve_by_sampling(
    template: Template, timeline: Timeline, nodes: Nodes, request: Request, posteriors: Posteriors
) -> None:
    """Store estimates of the posteriors and of the likelihoods of `nodes`."""
    costs = (_count_slots(template, nodes, request) + _WORKING_SLOTS) * request.sample_count
    for batch in nodes.split_components(costs, _BATCH_SAMPLES):
        _ParticleFilter(template, timeline, batch, request, posteriors).run_stages()


def _count_slots(template: Template, nodes: Nodes, request: Request) -> np.ndarray:
    """Return the number of unknown nodes whose samples each component must hold at a time."""
    span = (template.max_lag + 1) * (1 + nodes.is_probe.any()) + SMOOTHING_LAG * request.is_smoothing
    keys = nodes.components * (nodes.positions.max() + span + 1) + nodes.positions
    totals = np.append(0, np.cumsum(nodes.is_unknown))
    return np.maximum.reduceat(totals[1:] - totals[np.searchsorted(keys, keys - span)], nodes.starts)


class _ParticleFilter:
    """Each component has a ring of slots, and each slot holds the samples of one unknown node."""

    def __init__(
        self, template: Template, timeline: Timeline, nodes: Nodes, request: Request, posteriors: Posteriors
    ) -> None:
        self.template, self.timeline, self.nodes = template, timeline, nodes
        self.request, self.posteriors = request, posteriors
        self.size = -(-request.sample_count // ISLAND_COUNT) * ISLAND_COUNT
        counts, components = _count_slots(template, nodes, request), nodes.components
        self.slot_components = np.repeat(np.arange(len(counts)), counts)
        self.slots = (np.cumsum(counts) - counts)[components] + np.cumsum(nodes.is_unknown) % counts[
            components
        ]
        self.states = np.zeros((counts.sum(), self.size), np.int32)
        self.values = np.zeros((counts.sum(), self.size if timeline.values else 0))
        self.log_weights = np.full((len(counts), self.size), -np.log(self.size))
        self.stages = nodes.positions - nodes.positions[nodes.starts][components]
        seeds = timeline.seeds[nodes.positions]
        hash_keys(np.array([nodes.families, np.full(len(nodes), request.seed)], np.uint64), seeds)
        self.shifts = (seeds >> np.uint64(11)) * 2.0**-53  # [node]: two independent uniform numbers.
        self.selectors = self.shifts * 2.0**26 % 1

    def run_stages(self) -> None:
        nodes, requested = self.nodes, np.flatnonzero(self.nodes.is_requested)
        due = np.minimum(
            self.stages + SMOOTHING_LAG * self.request.is_smoothing, self.stages[nodes.last_nodes]
        )
        ranks = np.array([family.rank for family in self.template.families])[nodes.families]
        order = (ranks * len(self.template.families) + nodes.families) * 2 + nodes.is_unknown
        pending = defaultdict(list)
        for indices in group_indices(
            due[requested] * len(self.template.families) + nodes.families[requested]
        ):
            pending[due[requested[indices[0]]]].append(requested[indices])
        stages = {self.stages[indices[0]]: indices for indices in group_indices(self.stages)}
        for stage in sorted(stages.keys() | pending.keys()):
            indices = stages.get(stage, requested[:0])
            self._run_stage([indices[group] for group in group_indices(order[indices])], pending[stage])

    def _run_stage(self, groups: list[np.ndarray], requests: list[np.ndarray]) -> None:
        """Process `groups` of nodes in order, and then store the posteriors of the groups in `requests`."""
        nodes, observed = self.nodes, [group for group in groups if not self.nodes.is_unknown[group[0]]]
        weighted = np.concatenate([np.empty(0, np.intp), *observed])
        components, first = np.unique(nodes.components[weighted], return_index=True)
        previous, weighted = self.log_weights[components], weighted[first]
        for group in groups:
            family = self.template.families[nodes.families[group[0]]]
            (self._sample_nodes if nodes.is_unknown[group[0]] else self._update_weights)(family, group)
        weights = self._normalize_weights(weighted, previous)
        for group in requests:
            self._store_posteriors(self.template.families[nodes.families[group[0]]], group)
        is_probe = nodes.is_probe[weighted]
        self.log_weights[components[is_probe]] = previous[is_probe]
        is_degenerate = (weights**2).sum(axis=1) * self.size > 2
        if (selected := weighted[is_degenerate & ~is_probe]).size:
            self._resample_particles(selected)

    def _gather_parents(self, family: Family, indices: np.ndarray) -> _Parents:
        """Return arrays that broadcast to [node, particle]."""
        states, values = read_parents(family, self.timeline, self.nodes.positions[indices, None])
        for axis, parents in enumerate(self.nodes.parents[indices].T[: len(states)]):
            is_known = (parents == KNOWN)[:, None]
            if not is_known.all():
                sampled = self.states[self.slots[parents]]
                states[axis] = np.where(is_known, states[axis], sampled) if is_known.any() else sampled
                if (known := values[axis]) is not None:
                    values[axis] = np.where(is_known, known, self.values[self.slots[parents]])
        return states, values

    def _draw_uniform(self, indices: np.ndarray, stream: int) -> np.ndarray:
        """Return [node, particle]: a Latin hypercube sample in each island, with a shift for each node."""
        key = [self.request.seed, self.stages[indices[0]], self.nodes.families[indices[0]], stream]
        generator, island_size = np.random.default_rng(key), self.size // ISLAND_COUNT
        strata = generator.permuted(np.tile(np.arange(island_size), (ISLAND_COUNT, 1)), axis=1).ravel()
        uniform = (strata + generator.random(self.size)) / island_size + self.shifts[indices, None]
        uniform -= uniform >= 1
        return uniform

    def _sample_nodes(self, family: Family, indices: np.ndarray) -> None:
        (states, values), slots = self._gather_parents(family, indices), self.slots[indices]
        uniform = self._draw_uniform(indices, 0)
        if family.density:
            numbers = family.density.condition_on(states, values).compute_quantile(uniform.clip(_MIN_LEVEL))
            self.states[slots] = np.searchsorted(get_bin_values(family.column).boundaries, numbers, "right")
            self.values[slots] = numbers
            return
        buffers, sampled = SamplingBuffers(uniform.size), np.empty(uniform.shape, np.int32)
        buffers.uniform = uniform.ravel()
        flat_states = [np.broadcast_to(line, uniform.shape).ravel() for line in states]
        family.state_sampler(flat_states, buffers, sampled.ravel())
        self.states[slots] = sampled
        if last_bin := len(family.column.edges):
            levels = self._draw_uniform(indices, 1)
            numbers = get_bin_values(family.column).compute_quantiles(np.minimum(sampled, last_bin), levels)
            self.values[slots] = np.where(sampled > last_bin, np.nan, numbers)

    def _update_weights(self, family: Family, indices: np.ndarray) -> None:
        positions = self.nodes.positions[indices, None]
        log_likelihoods = family.compute_log_likelihood(
            *self._gather_parents(family, indices),
            self.timeline.codes[family.variable, positions],
            self.timeline.get_values(family.variable, positions),
        )
        minimum = -np.inf if family.density else _MIN_LOG_PROBABILITY
        self.log_weights[self.nodes.components[indices]] += np.maximum(log_likelihoods, minimum)

    def _normalize_weights(self, indices: np.ndarray, previous: np.ndarray) -> np.ndarray:
        """Store the likelihood of each node's step, given the `previous` log-weights. Return the weights."""
        components, positions = self.nodes.components[indices], self.nodes.positions[indices]
        peaks = self.log_weights[components].max(axis=1, keepdims=True)
        weights = np.exp(self.log_weights[components] - peaks)
        totals = weights.sum(axis=1, keepdims=True)
        weights /= totals
        log_totals = peaks + np.log(totals)
        self.log_weights[components] -= log_totals
        if self.request.needs_likelihood:
            np.add.at(self.posteriors.log_likelihoods, positions, log_totals[:, 0])
            errors = compute_island_error(sum_islands(weights - np.exp(previous)))
            np.hypot.at(self.posteriors.likelihood_errors, positions, errors)
        return weights

    def _resample_particles(self, indices: np.ndarray) -> None:
        """Resample each island systematically, in the component of each of the nodes."""
        components, island_size = self.nodes.components[indices], self.size // ISLAND_COUNT
        log_weights = self.log_weights[components].reshape(-1, ISLAND_COUNT, island_size)
        cumulative = np.exp(log_weights - log_weights.max(axis=2, keepdims=True)).cumsum(axis=2)
        ends = cumulative / cumulative[..., -1:] * island_size + self.selectors[indices, None, None]
        copies = np.diff(ends.astype(np.intp), prepend=0)
        ancestors = np.repeat(np.arange(copies.size) % self.size, copies.ravel()).reshape(-1, self.size)
        slots = np.flatnonzero(np.isin(self.slot_components, components))
        sources = (
            slots[:, None] * self.size + ancestors[np.searchsorted(components, self.slot_components[slots])]
        )
        self.states[slots] = self.states.take(sources)
        if self.values.size:
            self.values[slots] = self.values.take(sources)
        self.log_weights[components] = -np.log(self.size)

    def _store_posteriors(self, family: Family, indices: np.ndarray) -> None:
        nodes, marginals, slots = self.nodes, self.posteriors.marginals[family.variable], self.slots[indices]
        components, positions = nodes.components[indices], nodes.positions[indices]
        weights, states = np.exp(self.log_weights[components]), self.states[slots]
        values = self.values[slots] if family.column.edges else None
        if self.request.is_drawing:
            store_draws(
                marginals, positions, weights, states, values, self.selectors[nodes.starts[components]]
            )
            return
        cardinality = len(family.column.states)
        masses = count_states(weights, states, cardinality)
        # Without evidence below a node, averaging its CPD has less variance and misses no rare state.
        if not family.density and (barren := np.flatnonzero(~nodes.has_evidence[indices])).size:
            for block in np.array_split(barren, min(len(barren), cardinality)):
                conditionals = family.discrete_cpd.compute_probabilities(
                    self._gather_parents(family, indices[block])[0]
                )
                masses[block] = sum_islands(weights[block, :, None] * conditionals)
        store_estimates(marginals, positions, masses, weights, values, self.request)
