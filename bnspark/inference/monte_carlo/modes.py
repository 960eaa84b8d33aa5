"""Search for the most probable joint state, where exact max-product elimination is too large."""

import numpy as np

from bnspark.core.cpds.base import compute_log
from bnspark.inference.monte_carlo.importance import ImportanceSampler, sum_log_factors
from bnspark.inference.monte_carlo.nodes import DiscreteNode, Rows

_BEAM_WIDTH = 512
_SAMPLE_ROWS = 8192
_START_COUNT = 24  # From each of the beam and the sample.
_MAX_SWEEPS = 10


def search_modes(sampler: ImportanceSampler, generator: np.random.Generator) -> np.ndarray:
    """Return local maxima of the joint probability as [variable, row], best first. None is impossible.

    Iterated conditional modes improves the best rows of a beam search and of an importance sample.
    """
    nodes = [node for node in sampler.nodes.values() if isinstance(node, DiscreteNode)]
    sampler.fit_proposal(generator)
    sample, _ = sampler.draw_rows(_SAMPLE_ROWS, generator)
    sampler.complete_rows(sample, generator)
    starts = [_sort_rows(nodes, rows)[:, :_START_COUNT] for rows in (sample, _search_beam(nodes, sample))]
    rows = Rows(np.ascontiguousarray(np.hstack(starts)), {})
    for _ in range(_MAX_SWEEPS):
        previous = rows.states.copy()
        for node in nodes:
            if node.is_latent and rows.row_count:
                rows.states[node.variable] = sampler.compute_log_blanket(node, rows).argmax(axis=1)
        if np.array_equal(previous, rows.states):
            break
    return _sort_rows(nodes, rows)


def _search_beam(nodes: list[DiscreteNode], sample: Rows) -> Rows:
    """Extend the most probable partial assignments by one variable at a time."""
    rows, scores = sample.select_rows(np.zeros(1, int)), np.zeros(1)
    for node in nodes:
        extended = scores[:, None] + compute_log(node.compute_probabilities(rows) * node.likelihood)
        best = np.argsort(-extended, axis=None, kind="stable")[:_BEAM_WIDTH]
        indices, states = np.unravel_index(best, extended.shape)
        rows, scores = rows.select_rows(indices), extended[indices, states]
        rows.states[node.variable] = states
    return rows


def _sort_rows(nodes: list[DiscreteNode], rows: Rows) -> np.ndarray:
    """Return the distinct possible rows in descending order of probability."""
    scores, indices = np.unique(-sum_log_factors(nodes, rows), return_index=True)
    return rows.states[:, indices[np.isfinite(scores)]]
