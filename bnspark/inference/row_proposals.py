"""The proposal distribution for importance sampling of a component's unknown cells.

A cell is drawn given its parents, as in likelihood weighting, but each state's probability is multiplied by
a guide: an estimate of the likelihood of the cell's observed children, from a few pilot sweeps. Some
configurations are drawn without guides (a defensive mixture), in case the pilot missed a mode.
"""

import math

import numpy as np

from bnspark.inference.packed_cpds import CARDINALITY, compute_bin_score
from bnspark.inference.row_components import IS_INTEGRATED, KIND, NUMERIC, URGENCY, Component, Plan
from bnspark.inference.row_factors import compute_location, fill_factor
from bnspark.inference.row_gibbs import (
    EVIDENCE,
    HIDDEN,
    Chain,
    SamplingNetwork,
    call_compute_conditional,
    draw_from_posterior,
)
from bnspark.inference.row_random import draw_uniform
from bnspark.inference.row_sampling import draw_state
from bnspark.inference.row_values import (
    BIN,
    END_LEVEL,
    FIRST_SEGMENT,
    HIGH,
    LOW,
    RESOLUTION,
    PackedValues,
    compute_normal_mass,
    compute_normal_quantile,
    compute_value,
    is_gaussian,
    set_value,
)
from bnspark.jit import compile_inlined, compile_merged

# The first axis of `guides` [4, variable, state]. The pilot sums the priors, and each half's posteriors.
_GUIDE, _PRIOR, _POSTERIOR = range(3)
_PILOT_ROUNDS = 6
_MAX_GUIDE_SHARE = 0.98  # Keeps every guide positive.
_UNGUIDED_FRACTION = 0.25


def allocate_guides(network: SamplingNetwork) -> np.ndarray:
    return np.zeros((4, len(network.order), network.cpds.variables[:, CARDINALITY].max()))


@compile_merged
def fit_guides(
    network: SamplingNetwork,
    chain: Chain,
    families: np.ndarray,
    guides: np.ndarray,
    seeds: np.ndarray,
    row: int,
) -> None:
    """Set the guide of each unknown cell of `families`. A round is a forward draw and then one sweep."""
    for variable in families:
        for state in range(network.cpds.variables[variable, CARDINALITY]):
            for line in range(len(guides)):
                guides[line, variable, state] = 0.0
    for step in range(2 * _PILOT_ROUNDS):
        for variable in families:
            if chain.roles[variable] != HIDDEN:
                continue
            for is_posterior in range(1 + step % 2):
                call_compute_conditional(network, chain, variable, EVIDENCE * is_posterior, step < 0)
                line = _PRIOR + is_posterior * (1 + step // _PILOT_ROUNDS)
                for state in range(network.cpds.variables[variable, CARDINALITY] * (step % 2)):
                    guides[line, variable, state] += chain.posterior[state]
            draw_from_posterior(network, chain, variable, draw_uniform(seeds, row))
    for variable in families:
        _combine_pilot_sums(guides, variable, network.cpds.variables[variable, CARDINALITY])


@compile_inlined
def _combine_pilot_sums(guides: np.ndarray, variable: int, cardinality: int) -> None:
    """Trust the ratio of the posteriors to the priors as far as the two halves of the pilot overlap."""
    overlap = 0.0
    for state in range(cardinality):
        overlap += min(guides[_POSTERIOR, variable, state], guides[_POSTERIOR + 1, variable, state])
    share = min(math.sqrt(overlap * 2 / _PILOT_ROUNDS), _MAX_GUIDE_SHARE)
    for state in range(cardinality):
        posterior = guides[_POSTERIOR, variable, state] + guides[_POSTERIOR + 1, variable, state]
        prior = guides[_PRIOR, variable, state]
        guides[_GUIDE, variable, state] = share * posterior / prior + 1 - share if prior > 1e-200 else 1.0


@compile_inlined
def sort_by_urgency(
    network: SamplingNetwork, chain: Chain, component: Component, families: np.ndarray
) -> None:
    """Reorder `families` so that no cell is drawn before an observed descendant needs it."""
    table = component.variables
    for index in range(len(families) - 1, -1, -1):
        family = families[index]
        table[family, URGENCY] = len(families) if chain.roles[family] == HIDDEN else index
        for child in network.children[network.child_starts[family] : network.child_starts[family + 1]]:
            if chain.roles[family] == HIDDEN and chain.roles[child] <= HIDDEN:
                table[family, URGENCY] = min(table[family, URGENCY], table[child, URGENCY])
    for index in range(1, len(families)):  # A stable insertion sort.
        family, position = families[index], index
        while position and table[families[position - 1], URGENCY] > table[family, URGENCY]:
            families[position] = families[position - 1]
            position -= 1
        families[position] = family


@compile_merged
def weigh_configuration(
    network: SamplingNetwork,
    chain: Chain,
    component: Component,
    plan: Plan,
    guides: np.ndarray,
    sample_index: int,
    seeds: np.ndarray,
    row: int,
) -> tuple[float, int]:
    """Draw the members unless they are enumerated, and multiply the families that are not integrated.

    Return the log-weight, which is -inf for a rejected draw, and the number of families visited.
    """
    scratch, log_product, log_ratio, log_weight, visit_count = chain.scratch, 0.0, 0.0, 0.0, 0
    is_guided = plan.is_enumerated or draw_uniform(seeds, row) >= _UNGUIDED_FRACTION
    for family in component.families[: plan.family_count]:
        visit_count += 1
        if component.variables[family, IS_INTEGRATED]:
            continue
        is_drawn = chain.roles[family] == HIDDEN and not plan.is_enumerated
        if is_drawn:
            chain.states[family] = -1
        fill_factor(network.cpds, scratch, family, row - row, chain.states, chain.posterior)
        if is_drawn:
            log_ratio += _draw_cell(network, chain, component, family, guides, is_guided, seeds, row)
            continue
        log_product += (
            chain.posterior[0] if is_gaussian(scratch.values, family) else math.log(chain.posterior[0])
        )
        if plan.is_enumerated:
            continue
        log_weight = log_product + _mix_proposals(log_ratio)
        if not log_weight > -math.inf:
            return -math.inf, visit_count
        # Rejection control: a light draw mostly ends here, and one that survives makes up for the others.
        # The threshold is the earlier weights' root mean square, scaled by the work that remains.
        earlier = component.log_squares[family] - math.log(max(sample_index, 1))
        component.log_squares[family] = np.logaddexp(component.log_squares[family], 2 * log_weight)
        shortfall = (earlier + math.log(0.5 - 0.5 * visit_count / plan.family_count)) / 2 - log_weight
        if shortfall > 0:
            if draw_uniform(seeds, row) >= math.exp(-shortfall):
                return -math.inf, visit_count
            log_product += shortfall
    return log_product + (0.0 if plan.is_enumerated else _mix_proposals(log_ratio)), visit_count


@compile_inlined
def _mix_proposals(log_ratio: float) -> float:
    """Turn the log-ratio of the CPDs to the guided proposal into that to the mixture of both."""
    return -math.log(_UNGUIDED_FRACTION + (1 - _UNGUIDED_FRACTION) * math.exp(-log_ratio))


@compile_inlined
def _draw_cell(
    network: SamplingNetwork,
    chain: Chain,
    component: Component,
    variable: int,
    guides: np.ndarray,
    is_guided: bool,
    seeds: np.ndarray,
    row: int,
) -> float:
    """Draw a cell whose CPD is in `chain.posterior`. Return the log-ratio of that to the guided proposal."""
    values, weights, total = chain.scratch.values, chain.posterior, 0.0
    cardinality = network.cpds.variables[variable, CARDINALITY]
    for state in range(np.uint64(cardinality)):
        guided_weight = weights[state] * guides[_GUIDE, variable, state]
        weights[state], total = guided_weight if is_guided else weights[state], total + guided_weight
    drawn = draw_state(weights[:cardinality], (total if is_guided else 1.0) * draw_uniform(seeds, row))
    chain.states[variable] = drawn
    if component.variables[variable, KIND] == NUMERIC:
        if is_gaussian(values, variable):
            value = _draw_gaussian_value(network, chain, variable, draw_uniform(seeds, row))
        else:
            value = _draw_binned_value(values, variable, drawn, seeds, row)
        set_value(values, variable, value)
    return math.log(total / guides[_GUIDE, variable, drawn])


@compile_inlined
def _draw_gaussian_value(network: SamplingNetwork, chain: Chain, variable: int, uniform: float) -> float:
    """Return a draw from the variable's CPD, restricted to its current bin."""
    cpds, values, state = network.cpds, chain.scratch.values, chain.states[variable]
    location, scale = compute_location(cpds, chain.scratch, variable, chain.states)
    lower = compute_bin_score(cpds, variable, state, location, scale)
    upper = compute_bin_score(cpds, variable, state + 1, location, scale)
    sign = -1.0 if lower > 0 else 1.0  # Levels near 1 would round.
    level = compute_normal_mass(-math.inf, min(sign * lower, sign * upper))
    score = sign * compute_normal_quantile(level + uniform * compute_normal_mass(lower, upper))
    return compute_value(values, variable, min(max(score, lower), upper), location, scale)


@compile_inlined
def _draw_binned_value(values: PackedValues, variable: int, state: int, seeds: np.ndarray, row: int) -> float:
    """Return a draw within the bin `state`, or NaN for the state of missing values."""
    segments, level, value = values.segments, draw_uniform(seeds, row), math.nan
    for segment in range(
        values.variables[variable, FIRST_SEGMENT], values.variables[variable + 1, FIRST_SEGMENT]
    ):
        if segments[segment, BIN] == state:
            value = segments[segment, LOW] + draw_uniform(seeds, row) * (
                segments[segment, HIGH] - segments[segment, LOW]
            )
            if segments[segment, END_LEVEL] > level:
                break
    resolution = values.scales[variable, RESOLUTION]
    return np.rint(value / resolution) * resolution if resolution else value
