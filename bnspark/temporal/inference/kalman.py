"""Exact inference in components whose nodes are linear Gaussian in their unknown parents."""

import numpy as np

from bnspark.core.cpds.transformed_normal import TransformedNormal
from bnspark.temporal.inference.kalman_kernel import Equations, Workspace, run_kalman_smoother
from bnspark.temporal.inference.nodes import KNOWN, Nodes, read_parents
from bnspark.temporal.inference.posteriors import Posteriors, Request
from bnspark.temporal.template import Template
from bnspark.temporal.timeline import Timeline

_MIN_VARIANCE = 1e-300


def find_linear_components(template: Template, nodes: Nodes, request: Request) -> np.ndarray:
    """Return the mask of the components that `solve_linear` can solve."""
    is_linear = np.zeros(len(nodes), bool)
    for family, indices in nodes.group_by_family(template, ~is_linear):
        if form := family.linear_form:
            is_linear[indices] = (nodes.parents[indices][:, list(form.discrete_axes)] == KNOWN).all(axis=1)
    return np.logical_and.reduceat(is_linear, nodes.starts)


def solve_linear(
    template: Template, timeline: Timeline, nodes: Nodes, request: Request, posteriors: Posteriors
) -> None:
    """Store the posteriors and the likelihoods of `nodes`."""
    equations, segments = (
        _build_equations(template, timeline, nodes),
        nodes.find_segments(request.is_smoothing),
    )
    width = nodes.sum_frontier(nodes.is_unknown.astype(int)).max()
    work = Workspace(
        np.zeros((3, width + 1, width)),
        np.zeros((2, width), np.int64),
        np.empty(len(nodes), np.int64),
        np.empty((np.diff(segments).max(), width)),
        np.empty(width),
    )
    results = np.empty((2, len(nodes)))
    is_requested = np.logical_or.reduceat(nodes.is_requested, segments[:-1])
    run_kalman_smoother(equations, segments, is_requested, work, results)
    means, deviations = results[0], np.sqrt(np.maximum(results[1], _MIN_VARIANCE))
    observed = ~nodes.is_unknown
    predictions = TransformedNormal(means[observed], deviations[observed])
    log_densities = predictions.compute_log_density(equations.observations[observed])
    np.add.at(posteriors.log_likelihoods, nodes.positions[observed], log_densities)
    for family, indices in nodes.group_by_family(template, nodes.is_requested):
        normals, ones = TransformedNormal(means[indices], deviations[indices]), np.ones(len(indices), np.intp)
        marginals = posteriors.marginals[family.variable]
        marginals.store_mixtures(nodes.positions[indices], normals, ones, ones, request)


def _build_equations(template: Template, timeline: Timeline, nodes: Nodes) -> Equations:
    """The observed parents go into the offsets."""
    slopes, (offsets, variances, observations) = np.zeros(nodes.parents.shape), np.empty((3, len(nodes)))
    for family, indices in nodes.group_by_family(template, np.ones(len(nodes), bool)):
        form, positions = family.linear_form, nodes.positions[indices]
        assert form is not None
        states, values = read_parents(family, timeline, positions)
        configurations = tuple(states[axis] for axis in form.discrete_axes)
        offsets[indices], variances[indices] = form.intercepts[configurations], form.variances[configurations]
        for index, axis in enumerate(form.continuous_axes):
            slopes[indices, axis] = form.slopes[..., index][configurations]
            offsets[indices] += slopes[indices, axis] * np.nan_to_num(np.asarray(values[axis]))
        observations[indices] = timeline.get_values(family.variable, positions)
    return Equations(
        nodes.parents,
        nodes.last_uses,
        nodes.is_first,
        nodes.is_probe,
        slopes,
        offsets,
        variances,
        observations,
    )
