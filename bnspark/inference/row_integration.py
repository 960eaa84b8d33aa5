"""Row inference where variable elimination does not apply: over continuous cells, or at too high a cost.

Each component of a row (row_components.py) is a weighted sum over configurations. If they are sampled, the
sum is an importance sampling estimate, and the row has standard errors.
"""

import math

import numpy as np

from bnspark.inference.packed_cpds import CARDINALITY
from bnspark.inference.row_components import (
    DISCRETE,
    FIRST_FAMILY,
    KIND,
    NONE,
    Plan,
    allocate_component,
    find_components,
    find_root,
    plan_component,
)
from bnspark.inference.row_configurations import (
    IntegrationWorkspace,
    Request,
    integrate_cells,
)
from bnspark.inference.row_factors import reduce_family
from bnspark.inference.row_gibbs import (
    Chain,
    SamplingNetwork,
    allocate_chain,
    assign_roles,
)
from bnspark.inference.row_linear import allocate_system
from bnspark.inference.row_mixtures import (
    MEAN,
    Mixture,
    add_configuration,
    allocate_mixture,
    clear_sums,
    compute_average,
    compute_deviation,
    compute_errors,
    compute_quantile,
    get_total_weight,
    normalize_parts,
)
from bnspark.inference.row_proposals import allocate_guides, fit_guides, sort_by_urgency, weigh_configuration
from bnspark.inference.row_quadrature import allocate_intervals
from bnspark.inference.row_random import hash_keys
from bnspark.inference.row_values import (
    CENTER,
)
from bnspark.jit import compile_inlined, compile_merged, compile_nonallocating_kernel

# The lines of the result after those of the target's states, from the end. Unused ones are 0.
COMMON_TERM, PROBABILITY_ERROR, LIKELIHOOD_ERROR, MEAN_ERROR, TARGET_MEAN, LOWER, UPPER = range(-7, 0)
EXTRA_LINE_COUNT = -COMMON_TERM

# Sampling stops at these standard errors or at _MAX_SAMPLES, all for an `effort` of 1.
_PROBABILITY_TOLERANCE = 0.01
_LIKELIHOOD_TOLERANCE = 0.1
_MEAN_TOLERANCE = 0.04  # In posterior standard deviations.
_MAX_LIKELIHOOD_ERROR = 0.3  # Beyond it, a row is sampled again with another pivot.
_BATCH_SAMPLES = 64
_MAX_SAMPLES = 1024  # A rejected sample counts as the fraction of the families that it visited.


def integrate_rows(
    network: SamplingNetwork, codes: np.ndarray, values: np.ndarray, request: Request, levels: np.ndarray
) -> np.ndarray:
    """Return [line, row]: the target's log-posterior, or one line of zeros, and then the extra lines.

    The common term is the log-likelihood of the observed cells. LOWER and UPPER are the quantiles at `levels`
    [2, row]. Each row's samples are seeded by its content.
    """
    seeds, cardinality = np.zeros(codes.shape[1], np.uint64), len(request.state_values)
    hash_keys(np.ascontiguousarray(codes, np.uint64), seeds)
    hash_keys(np.where(np.isnan(values), 0.0, values + 0.0).view(np.uint64).copy(), seeds)
    workspace = IntegrationWorkspace(
        allocate_component(len(codes)),
        allocate_mixture(cardinality, request.is_numeric),
        allocate_system(network),
        allocate_guides(network),
        allocate_intervals(network),
        seeds,
    )
    results = np.zeros((codes.shape[1], cardinality + EXTRA_LINE_COUNT))
    chain, codes = allocate_chain(network, values), np.ascontiguousarray(codes, np.int16)
    _fill_results(network, chain, workspace, codes, request, np.array(levels, order="C"), results)
    # Few draws satisfy a child with little noise, such as a sum. Quadrature does, at a higher cost for each.
    indices = np.flatnonzero(results[:, LIKELIHOOD_ERROR] > _MAX_LIKELIHOOD_ERROR)
    if len(indices) and network.arc_kinds.any() and not request.integrates_leaf:
        request = request._replace(integrates_leaf=True)
        retried = integrate_rows(
            network, codes[:, indices], values[:, indices], request, levels[:, indices]
        ).T
        is_better = retried[:, LIKELIHOOD_ERROR] <= results[indices, LIKELIHOOD_ERROR]
        results[indices[is_better]] = retried[is_better]
    return results.T


@compile_nonallocating_kernel
def _fill_results(
    network: SamplingNetwork,
    chain: Chain,
    workspace: IntegrationWorkspace,
    codes: np.ndarray,
    request: Request,
    levels: np.ndarray,
    results: np.ndarray,
) -> None:
    component, mixture = workspace.component, workspace.mixture
    for row in range(len(results)):
        assign_roles(network, chain, codes, row, len(codes), request.target)
        find_components(network, chain, component)
        target_root = NONE if request.target == NONE else find_root(component, request.target)
        for variable in range(len(codes)):
            component.variables[variable, KIND] = DISCRETE
        for root in range(len(codes) + 1):
            is_needed = request.needs_likelihood or root == target_root
            if component.variables[root, FIRST_FAMILY] == NONE or not is_needed:
                continue
            target = request.target if root == target_root else NONE
            plan = plan_component(
                network,
                chain,
                component,
                root,
                target,
                request.is_numeric,
                request.integrates_leaf,
                request.effort,
            )
            log_total, count, part_count = _sum_configurations(
                network, chain, workspace, plan, request, target, row
            )
            if not plan.is_enumerated:
                errors = compute_errors(mixture, target != NONE, count)
                results[row, PROBABILITY_ERROR] += errors[0]
                results[row, LIKELIHOOD_ERROR] = math.hypot(results[row, LIKELIHOOD_ERROR], errors[1])
                results[row, MEAN_ERROR] += errors[2]
            if request.needs_likelihood or not log_total > -math.inf:
                results[row, COMMON_TERM] += log_total - (0.0 if plan.is_enumerated else math.log(count))
            if target == NONE or not log_total > -math.inf:
                continue
            for state in range(len(request.state_values)):
                results[row, state] = math.log(compute_average(mixture, state))
            if request.is_numeric:
                results[row, TARGET_MEAN] = network.values.scales[target, CENTER] + compute_average(
                    mixture, MEAN
                )
                parts = mixture.parts[:part_count]
                normalize_parts(parts, log_total)
                for index in range(len(levels)):
                    results[row, LOWER + index] = compute_quantile(
                        parts, plan.linear_count > 0, levels[index, row]
                    )


@compile_merged
def _sum_configurations(
    network: SamplingNetwork,
    chain: Chain,
    workspace: IntegrationWorkspace,
    plan: Plan,
    request: Request,
    target: int,
    row: int,
) -> tuple[float, int, int]:
    """Fill the mixture. Return the logarithm of its total weight, and its configuration and part counts."""
    component, mixture, has_target = workspace.component, workspace.mixture, target != NONE
    families, members = component.families[: plan.family_count], component.members[: plan.member_count]
    for family in families:
        reduce_family(network.cpds, chain.scratch, family, chain.states)
        component.log_squares[family] = -math.inf
    if not plan.is_enumerated:
        sort_by_urgency(network, chain, component, families)
        fit_guides(network, chain, families, workspace.guides, workspace.seeds, row)
    for member in members:
        chain.states[member] = 0
    clear_sums(mixture, has_target)
    maximum, work, count, part_count, is_running = -math.inf, 0.0, row - row, row - row, True
    while is_running:
        log_weight, visit_count = weigh_configuration(
            network, chain, component, plan, workspace.guides, count, workspace.seeds, row
        )
        work += visit_count / plan.family_count
        if log_weight > -math.inf:
            log_weight, part_count = integrate_cells(
                network, chain, workspace, plan, request, target, log_weight, part_count
            )
        if log_weight > -math.inf:
            maximum = add_configuration(mixture, has_target, log_weight, maximum)
        count += 1
        if plan.is_enumerated:
            is_running = _advance_states(network, chain, members)
        elif has_target and request.is_numeric and part_count + len(workspace.intervals) > len(mixture.parts):
            is_running = False
        elif count % _BATCH_SAMPLES == 0:
            is_running = work < _MAX_SAMPLES * request.effort and _is_imprecise(
                mixture, request, has_target, count
            )
    return maximum + math.log(get_total_weight(mixture)), count, part_count


@compile_inlined
def _advance_states(network: SamplingNetwork, chain: Chain, members: np.ndarray) -> bool:
    """Move to the next joint state of `members`. Return False after the last."""
    for member in members:
        chain.states[member] += 1
        if chain.states[member] < network.cpds.variables[member, CARDINALITY]:
            return True
        chain.states[member] = 0
    return False


@compile_inlined
def _is_imprecise(mixture: Mixture, request: Request, has_target: bool, count: int) -> bool:
    probability_error, log_error, mean_error = compute_errors(mixture, has_target, count)
    excess = max(probability_error / _PROBABILITY_TOLERANCE, log_error / _LIKELIHOOD_TOLERANCE)
    if mean_error > 0:
        excess = max(excess, mean_error / (_MEAN_TOLERANCE * compute_deviation(mixture)))
    return excess**2 * request.effort > 1 or count < _BATCH_SAMPLES * request.effort
