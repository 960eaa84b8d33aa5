"""Choose the method of inference for each component of an unrolled network."""

import numpy as np

from bnspark.temporal.inference.discrete import find_discrete_components, solve_discrete
from bnspark.temporal.inference.kalman import find_linear_components, solve_linear
from bnspark.temporal.inference.nodes import find_nodes, list_family_positions, read_parents
from bnspark.temporal.inference.particles import solve_by_sampling
from bnspark.temporal.inference.posteriors import Posteriors, Request
from bnspark.temporal.template import Template
from bnspark.temporal.timeline import Timeline

_EXACT_METHODS = ((find_linear_components, solve_linear), (find_discrete_components, solve_discrete))


def compute_posteriors(
    template: Template,
    timeline: Timeline,
    is_requested: dict[int, np.ndarray],
    request: Request,
    allows_sampling: bool = True,
) -> Posteriors:
    """Return the posterior of each variable of `is_requested`, at the positions in its mask.

    Without `allows_sampling`, a posterior that has no exact solution stays NaN.
    """
    posteriors, mask = Posteriors(template, timeline, is_requested), np.zeros(timeline.codes.shape, bool)
    for variable, line in is_requested.items():
        mask[variable] = line
    nodes = find_nodes(template, timeline, mask, request.needs_likelihood)
    if request.needs_likelihood:
        _add_observed_families(template, timeline, posteriors.log_likelihoods)
    for find_components, solve in () if request.is_drawing else _EXACT_METHODS:
        if len(nodes) and (is_solvable := find_components(template, nodes, request)).any():
            solve(template, timeline, nodes.select_components(is_solvable), request, posteriors)
            nodes = nodes.select_components(~is_solvable)
    if len(nodes) and allows_sampling:
        solve_by_sampling(template, timeline, nodes, request, posteriors)
    return posteriors


def _add_observed_families(template: Template, timeline: Timeline, log_likelihoods: np.ndarray) -> None:
    """Add the log-likelihood of each cell that is observed along with its parents."""
    is_known = timeline.codes >= 0
    for index, candidates in list_family_positions(template, timeline):
        family = template.families[index]
        positions = candidates[is_known[family.variable, candidates]]
        for parent, lag in family.parents:
            positions = positions[is_known[parent, timeline.find_earlier_positions(positions, lag)]]
        log_likelihoods[positions] += family.compute_log_likelihood(
            *read_parents(family, timeline, positions),
            timeline.codes[family.variable, positions],
            timeline.get_values(family.variable, positions),
        )
