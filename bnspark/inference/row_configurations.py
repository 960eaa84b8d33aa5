"""What one configuration of a component contributes: its integral, and the target's posterior in it."""

import math
from typing import NamedTuple

import numpy as np

from bnspark.inference.packed_cpds import fill_bin_probabilities
from bnspark.inference.row_components import (
    KIND,
    NONE,
    NUMERIC,
    Component,
    Plan,
)
from bnspark.inference.row_gibbs import (
    HIDDEN,
    Chain,
    SamplingNetwork,
    call_compute_conditional,
)
from bnspark.inference.row_linear import LinearSystem, integrate_linear_cells
from bnspark.inference.row_mixtures import (
    MEAN,
    SECOND_MOMENT,
    Mixture,
    set_part,
)
from bnspark.inference.row_quadrature import MASS, VALUE, integrate_pivot
from bnspark.inference.row_values import (
    BIN,
    CENTER,
    HIGH,
    INVERSE_RESIDUAL_MAP,
    LOW,
    TRANSFORM,
    apply_function,
    compute_score_slope,
    set_value,
)
from bnspark.jit import compile_inlined, compile_merged


class Request(NamedTuple):
    target: int  # Or NONE.
    is_numeric: bool  # Whether to compute the mean and the quantiles of the target's number.
    needs_likelihood: bool  # If not, only the target's component is solved, and the common term is 0.
    effort: float  # Multiplies the number of samples.
    state_values: np.ndarray  # [state of the target]: the mean less the center, for the error of the mean
    integrates_leaf: bool = False  # Whether to prefer a pivot that is a number without unknown children.


class IntegrationWorkspace(NamedTuple):
    """The scratch arrays of one thread."""

    component: Component
    mixture: Mixture
    system: LinearSystem
    guides: np.ndarray
    intervals: np.ndarray
    seeds: np.ndarray


@compile_merged
def integrate_cells(
    network: SamplingNetwork,
    chain: Chain,
    workspace: IntegrationWorkspace,
    plan: Plan,
    request: Request,
    target: int,
    log_weight: float,
    part_count: int,
) -> tuple[float, int]:
    """Integrate the linear cells or the pivot, and set the target's statistics.

    Return `log_weight` and `part_count`, updated.
    """
    mixture, statistics, pivot = workspace.mixture, workspace.mixture.statistics, plan.pivot
    is_numeric = target != NONE and request.is_numeric
    for index in range(len(statistics) - 1 if target != NONE else 0):
        statistics[index] = 0.0
    if plan.linear_count:
        log_integral, mean, deviation = integrate_linear_cells(
            network, chain, workspace.component, plan, workspace.system
        )
        log_weight += log_integral
        if is_numeric:
            _store_normal(network, chain, mixture, target, mean, deviation)
            set_part(
                mixture, part_count, network.values.scales[target, CENTER] + mean, deviation, 1.0, log_weight
            )
            part_count += 1
    elif pivot != NONE:
        is_integrated, interval_count = workspace.component.variables[pivot, KIND] == NUMERIC, 0
        set_value(chain.scratch.values, pivot, math.nan)
        log_integral = call_compute_conditional(network, chain, pivot, HIDDEN + pivot - pivot, is_integrated)
        if is_integrated:
            interval_count, log_factor = integrate_pivot(network, chain, pivot, workspace.intervals)
            log_integral += log_factor
        log_weight += log_integral if plan.is_collapsed or not log_integral > -math.inf else 0.0
        if pivot == target and is_integrated:
            intervals, center = workspace.intervals[:interval_count], network.values.scales[target, CENTER]
            part_count = _store_intervals(mixture, intervals, center, log_weight, part_count)
        elif pivot == target:
            for state in range(len(request.state_values)):
                statistics[state] = chain.posterior[state]
    if is_numeric and not plan.linear_count and pivot != target:
        value = chain.scratch.values.current[target]
        log_weight = -math.inf if math.isnan(value) else log_weight  # The missing state is no class.
        offset = value - network.values.scales[target, CENTER]
        statistics[chain.states[target]], statistics[MEAN], statistics[SECOND_MOMENT] = 1.0, offset, offset**2
        set_part(mixture, part_count, value, value, 1.0, log_weight)
        part_count += log_weight > -math.inf
    if target != NONE and not is_numeric:
        if pivot != target:
            statistics[chain.states[target]] = 1.0
        for state in range(len(request.state_values)):
            statistics[MEAN] += statistics[state] * request.state_values[state]
            statistics[SECOND_MOMENT] += statistics[state] * request.state_values[state] ** 2
    return log_weight, part_count


@compile_inlined
def _store_normal(
    network: SamplingNetwork, chain: Chain, mixture: Mixture, target: int, mean: float, deviation: float
) -> None:
    """Set the statistics of a linear target, whose `mean` is relative to its center."""
    values, center = chain.scratch.values, network.values.scales[target, CENTER]
    location = apply_function(values, values.variables[target, TRANSFORM], center + mean)
    scale = deviation * compute_score_slope(values, target, center + mean, location, 1.0)
    # The residual map may shift the scores, which must be 0 at the mean.
    location -= scale * apply_function(
        values, values.variables[target, TRANSFORM] + INVERSE_RESIDUAL_MAP, 0.0
    )
    fill_bin_probabilities(network.cpds, target, location, scale, mixture.statistics)
    mixture.statistics[MEAN], mixture.statistics[SECOND_MOMENT] = mean, mean**2 + deviation**2


@compile_inlined
def _store_intervals(
    mixture: Mixture, intervals: np.ndarray, center: float, log_weight: float, part_count: int
) -> int:
    statistics = mixture.statistics
    for index in range(len(intervals)):
        mass, offset = intervals[index, MASS], intervals[index, VALUE] - center
        statistics[int(intervals[index, BIN])] += mass
        statistics[MEAN] += mass * offset
        statistics[SECOND_MOMENT] += mass * offset**2
        if mass > 1e-9 and part_count < len(mixture.parts):
            set_part(mixture, part_count, intervals[index, LOW], intervals[index, HIGH], mass, log_weight)
            part_count += 1
    return part_count
