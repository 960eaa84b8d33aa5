"""Posteriors for the rows of series: filtered, smoothed, predicted from the other cells, and forecast."""

from typing import NamedTuple

import numpy as np

from bnspark.temporal.inference.posteriors import Marginals, Request
from bnspark.temporal.inference.solver import compute_posteriors
from bnspark.temporal.series_rows import SeriesRows
from bnspark.temporal.template import Template

SAMPLED_HISTORY_STEPS = 50  # A sampled forecast starts this many steps before an entity's last row.


class RowEstimates(NamedTuple):
    marginals: dict[int, Marginals]  # By variable. Their `positions` are rows.
    log_likelihoods: np.ndarray  # [row]: given the earlier steps.
    likelihood_errors: np.ndarray  # [row]


def estimate_rows(
    template: Template,
    rows: SeriesRows,
    requested_rows: dict[int, np.ndarray],
    request: Request,
    hidden_variable: int | None = None,
) -> RowEstimates:
    """Return the posterior of each variable in its ascending `requested_rows`.

    The posteriors of a row ignore its own cell of `hidden_variable`, which is still evidence for later rows.
    That excludes smoothing. Smoothing gives all readings of one step the posterior of that step.
    """
    marginals = {
        variable: Marginals(template.variables[variable], indices)
        for variable, indices in requested_rows.items()
    }
    estimates = RowEstimates(marginals, *np.zeros((2, len(rows))))
    for indices in rows.split_entities():
        _estimate_batch(template, rows.select_rows(indices), indices[0], request, hidden_variable, estimates)
    return estimates


def _estimate_batch(
    template: Template,
    rows: SeriesRows,
    start: int,
    request: Request,
    hidden_variable: int | None,
    estimates: RowEstimates,
) -> None:
    """Fill `estimates` from the row `start` on. Earlier readings of a step and hidden cells get probes."""
    has_probe = np.zeros((len(rows), 2), bool)
    has_probe[:, 0] = ~rows.is_representative & (not request.is_smoothing)
    if hidden_variable is not None:
        has_probe[:, 1] = rows.cells.codes[hidden_variable] >= 0
    probe_rows, is_hiding = np.nonzero(has_probe)
    timeline, positions, probes = rows.build_layout(probe_rows=probe_rows)
    positions[probe_rows[is_hiding == 0]] = probes[is_hiding == 0]
    requested_positions = positions.copy()
    if hidden_variable is not None:
        timeline.hide_cells(hidden_variable, probes[is_hiding == 1])
        requested_positions[probe_rows[is_hiding == 1]] = probes[is_hiding == 1]
    selections, is_requested = {}, {}
    for variable, marginals in estimates.marginals.items():
        indices = np.arange(*np.searchsorted(marginals.positions, [start, start + len(rows)]))
        selections[variable] = indices, requested_positions[marginals.positions[indices] - start]
        is_requested[variable] = np.bincount(selections[variable][1], minlength=len(timeline)) > 0
    posteriors = compute_posteriors(template, timeline, is_requested, request)
    for variable, (indices, selected) in selections.items():
        solved = posteriors.marginals[variable]
        estimates.marginals[variable].copy_from(solved, indices, np.searchsorted(solved.positions, selected))
    estimates.log_likelihoods[start : start + len(rows)] = posteriors.log_likelihoods[positions]
    estimates.likelihood_errors[start : start + len(rows)] = posteriors.likelihood_errors[positions]


def forecast_steps(
    template: Template, rows: SeriesRows, target: int, horizon: int, request: Request
) -> Marginals:
    """Return the posterior of `target` at each of the next `horizon` steps, for one entity after another.

    Where the whole horizon has no exact solution, it is sampled from the recent history. The first step may
    still be exact.
    """
    forecasts = Marginals(template.variables[target], np.arange(len(rows.last_rows) * horizon))
    all_indices = forecasts.positions.reshape(-1, horizon)

    def solve_entities(selected: np.ndarray, step_count: int, allows_sampling: bool) -> None:
        subset, entities = rows.select_rows(selected), np.unique(rows.entities[selected])
        for indices in subset.split_entities(step_count):
            batch = subset.select_rows(indices)
            timeline, positions, _ = batch.build_layout(step_count)
            is_requested = np.zeros(len(timeline), bool)
            is_requested[positions[batch.last_rows, None] + 1 + np.arange(step_count)] = True
            solved = compute_posteriors(
                template, timeline, {target: is_requested}, request, allows_sampling
            ).marginals[target]
            is_solved = ~np.isnan(solved.probabilities[:, 0])
            outputs = all_indices[entities[subset.entities[indices[batch.last_rows]]], :step_count].ravel()
            is_solved &= np.isnan(forecasts.probabilities[outputs, 0])
            forecasts.copy_from(solved, outputs[is_solved], np.flatnonzero(is_solved))

    def find_pending_rows(step_count: int) -> np.ndarray:
        return np.isnan(forecasts.probabilities[all_indices[:, :step_count], 0]).any(axis=1)[rows.entities]

    for step_count in dict.fromkeys([horizon, 1]):
        if (is_pending := find_pending_rows(step_count)).any():
            solve_entities(np.flatnonzero(is_pending), step_count, False)
    if (is_pending := find_pending_rows(horizon)).any():
        delays = rows.steps[rows.last_rows[rows.entities]] - rows.steps
        solve_entities(
            np.flatnonzero(is_pending & (delays < SAMPLED_HISTORY_STEPS + template.max_lag)), horizon, True
        )
    return forecasts
