"""Ancestral sampling, which forward sampling and likelihood weighting share."""

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np

from bnspark.core.cpds.base import (
    ConditionalDistribution,
    ParentStates,
    SamplingBuffers,
    StateSampler,
    compute_log,
    sample_categorical,
)
from bnspark.core.cpds.structured import StructuredCPD
from bnspark.core.graph.dag import find_ancestors, sort_topologically
from bnspark.core.network import Network
from bnspark.inference.evidence import Evidence

_BLOCK_CELLS = 1 << 17  # The probabilities of this many cells stay in the processor's cache.
_MIN_COMPILED_WORK = 1 << 20  # Rows times states times terms.
_MIN_PROBABILITY = 1e-300


class AncestralSampler:
    """Samples each variable given its parents, in topological order, with evidence variables clamped.

    If `targets` is given, only they, the evidence variables and their ancestors are sampled.
    """

    def __init__(self, network: Network, evidence: Evidence, targets: Iterable[int] | None = None) -> None:
        self.cpds = network.cpds
        self.evidence = evidence
        self.parents = tuple(
            () if variable in evidence.interventions else parents
            for variable, parents in enumerate(network.parents)
        )
        self.order = sort_topologically(self.parents)
        if targets is not None:
            ancestors = find_ancestors(self.parents, {*targets, *evidence.hard, *evidence.soft})
            self.order = [variable for variable in self.order if variable in ancestors]
        conditioned = {*evidence.hard, *evidence.soft, *evidence.interventions}
        self.state_samplers = {
            variable: create_state_sampler(self.cpds[variable])
            for variable in self.order
            if variable not in conditioned
        }

    def sample_rows(
        self, row_count: int, generator: np.random.Generator, out: np.ndarray | Mapping[int, np.ndarray]
    ) -> np.ndarray:
        """Fill the int32 array `out[variable]` for each variable in `order`, and return the log-weights."""
        evidence, buffers, log_weights = self.evidence, SamplingBuffers(row_count), np.zeros(row_count)
        for variable in self.order:
            cpd, states = self.cpds[variable], out[variable]
            parent_states = [out[parent] for parent in self.parents[variable]]
            if variable in evidence.interventions:
                states.fill(evidence.interventions[variable])
            elif variable in evidence.hard:
                states.fill(evidence.hard[variable])
                log_weights += cpd.compute_log_probability(parent_states, evidence.hard[variable])
            elif variable in evidence.soft:
                # The proposal is proportional to probability * likelihood, and the weight is its normalizer.
                proposal = cpd.compute_probabilities(parent_states) * evidence.soft[variable]
                states[:], totals = sample_categorical(proposal, generator.random(out=buffers.uniform))
                log_weights += compute_log(totals)
            else:
                generator.random(out=buffers.uniform)
                self.state_samplers[variable](parent_states, buffers, states)
        return log_weights


def create_state_sampler(cpd: ConditionalDistribution) -> StateSampler:
    """Return the sampler of `cpd`. A structured CPD is evaluated in blocks of rows, to bound memory."""
    return partial(_fill_states, cpd) if isinstance(cpd, StructuredCPD) else cpd.create_sampler()


def sample_states(
    cpd: ConditionalDistribution,
    parent_states: ParentStates,
    uniform: np.ndarray,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Return a state for each number in `uniform`, in proportion to its probability times `weights` [state].

    If that product is zero for every state, `weights` alone decide.
    """
    states, block_size = np.empty(len(uniform), np.int32), max(_BLOCK_CELLS // cpd.shape[-1], 1)
    for start in range(0, len(uniform), block_size):
        rows = slice(start, start + block_size)
        probabilities = cpd.compute_probabilities([parent[rows] for parent in parent_states])
        if weights is not None:
            probabilities = np.maximum(probabilities, _MIN_PROBABILITY) * weights
        states[rows] = sample_categorical(probabilities, uniform[rows])[0]
    return states


def _fill_states(
    cpd: StructuredCPD, parent_states: ParentStates, buffers: SamplingBuffers, out: np.ndarray
) -> None:
    if len(out) * cpd.shape[-1] * len(cpd.terms) < _MIN_COMPILED_WORK:
        out[:] = sample_states(cpd, parent_states, buffers.uniform)
        return
    from bnspark.inference.compiled_states import draw_states  # Imports numba.

    out[:] = draw_states(cpd, parent_states, buffers.uniform)
