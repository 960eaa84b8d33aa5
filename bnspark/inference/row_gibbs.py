"""Gibbs sampling of one row's unknown cells, started from a forward draw.

Only cells with an observed descendant are swept. The others are barren, and are drawn given their parents.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.gaussian import GaussianCPD
from bnspark.core.graph.dag import get_children, sort_topologically
from bnspark.core.graph.records import Parents
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.packed_cpds import CARDINALITY, PackedCPDs, pack_cpds
from bnspark.inference.row_factors import FactorScratch, allocate_scratch, fill_factor, reduce_family
from bnspark.inference.row_random import draw_uniform
from bnspark.inference.row_sampling import draw_state
from bnspark.inference.row_values import (
    NO_VALUES,
    PackedValues,
    find_gaussian_cpds,
    is_gaussian,
    list_numeric_variables,
    load_values,
    pack_values,
)
from bnspark.jit import compile_inlined, compile_nonallocating_kernel, compile_subroutine

# The roles of a variable in a row. EVIDENCE is observed and has an unknown parent, and FIXED has none.
FIXED, EVIDENCE, HIDDEN, BARREN, INTERVENED = range(5)
# What a child reads of its parent: only the state, the number, or the number through an affine score.
STATE_ARC, VALUE_ARC, LINEAR_ARC = range(3)


class SamplingNetwork(NamedTuple):
    cpds: PackedCPDs
    values: PackedValues
    order: np.ndarray  # Parents before their children.
    child_starts: np.ndarray  # [variable + 1], into `children` and `arc_kinds`
    children: np.ndarray
    arc_kinds: np.ndarray
    zero_probability: float


class Chain(NamedTuple):
    """The scratch arrays of one thread."""

    states: np.ndarray
    roles: np.ndarray
    posterior: np.ndarray  # Of the variable that is being updated.
    scratch: FactorScratch


def pack_sampling_network(
    parents: Parents,
    cpds: Sequence[ConditionalDistribution],
    zero_probability: float = 0.0,
    columns: Sequence[ColumnEncoding] = (),
) -> SamplingNetwork:
    """Return the flat form that the samplers read. With `columns`, they read numbers too."""
    children, packed = get_children(parents), pack_cpds(parents, cpds)
    gaussians, numeric = find_gaussian_cpds(cpds, columns), set(list_numeric_variables(columns))
    arc_kinds = [
        _classify_arc(gaussians[child], parents[child].index(parent))
        if child in gaussians and parent in numeric
        else STATE_ARC
        for parent, group in enumerate(children)
        for child in group
    ]
    return SamplingNetwork(
        packed,
        pack_values(parents, cpds, packed, columns),
        np.array(sort_topologically(parents), np.int64),
        np.cumsum([0, *map(len, children)]),
        np.array([child for group in children for child in group], np.int64),
        np.array(arc_kinds, np.int64),
        zero_probability,
    )


def _classify_arc(cpd: GaussianCPD, axis: int) -> int:
    functions = [effect.function for effect in cpd.effects if effect.axis == axis]
    if not functions:
        return STATE_ARC
    scopes = [
        *(term.tree.scope for term in cpd.state_terms),
        *(effect.condition_axes for effect in cpd.effects),
    ]
    is_linear = all(function.is_linear for function in (*functions, cpd.residual_map))
    return LINEAR_ARC if is_linear and not any(axis in scope for scope in scopes) else VALUE_ARC


def allocate_chain(network: SamplingNetwork, values: np.ndarray = NO_VALUES) -> Chain:
    scratch = allocate_scratch(network.cpds, network.values, values, network.zero_probability)
    count = len(network.order)
    return Chain(np.zeros(count, np.int64), np.zeros(count, np.int64), scratch.distribution.copy(), scratch)


@compile_inlined
def assign_roles(
    network: SamplingNetwork, chain: Chain, codes: np.ndarray, row: int, intervened: int, target: int
) -> None:
    """Load a row. `target` is HIDDEN even if it has no observed descendant."""
    states, roles = chain.states, chain.roles
    load_values(chain.scratch.values, row)
    for variable in network.order[::-1]:
        states[variable] = codes[variable, row]
        if states[variable] >= 0:
            roles[variable] = INTERVENED if variable == intervened else FIXED
            continue
        roles[variable] = HIDDEN if variable == target else BARREN
        for child in network.children[network.child_starts[variable] : network.child_starts[variable + 1]]:
            if roles[child] == FIXED:
                roles[child] = EVIDENCE
            if roles[child] <= HIDDEN:
                roles[variable] = HIDDEN


@compile_inlined
def start_row(network: SamplingNetwork, chain: Chain, codes: np.ndarray, row: int, intervened: int) -> None:
    """Load a row, and reduce each family that has an unknown member."""
    assign_roles(network, chain, codes, row, intervened, len(codes))
    for variable in range(len(codes)):
        if EVIDENCE <= chain.roles[variable] <= BARREN:
            reduce_family(network.cpds, chain.scratch, variable, chain.states)


@compile_inlined
def compute_conditional(
    network: SamplingNetwork, chain: Chain, variable: int, last_role: int, is_integrated: bool
) -> float:
    """Set `chain.posterior` to the normalized product of the CPDs of `variable` and of its children.

    Only children with a role up to `last_role` count. `is_integrated` omits the CPDs that read the variable's
    number. The state of `variable` becomes -1. Return the logarithm of the product's sum. That is -inf if a
    child is impossible in every state. It is then ignored, so that a chain can leave an impossible start.
    """
    cpds, scratch, posterior = network.cpds, chain.scratch, chain.posterior
    cardinality, factor = np.uint64(cpds.variables[variable, CARDINALITY]), scratch.distribution
    chain.states[variable], scratch.free_parents[0], log_sum, product = -1, variable, 0.0, 1.0
    for state in range(cardinality):
        posterior[state] = 1.0
    first = network.child_starts[variable]
    # The variable's own family comes first. One call of `fill_factor` serves all, since each is inlined.
    for index in range(first - 1, network.child_starts[variable + 1] if last_role else first):
        is_child = index >= first
        family = network.children[index] if is_child else variable
        reads_number = (
            network.arc_kinds[index] != STATE_ARC if is_child else is_gaussian(scratch.values, family)
        )
        if (is_child and chain.roles[family] > last_role) or (is_integrated and reads_number):
            continue
        fill_factor(cpds, scratch, family, min(index - first + 1, 1), chain.states, factor)
        if is_child and is_gaussian(scratch.values, family):
            log_sum += _compute_exponentials(factor, cardinality)
        total = 0.0
        for state in range(cardinality):
            factor[state] *= posterior[state]
            total += factor[state]
        if not total > 1e-300:
            log_sum = -math.inf
            continue
        for state in range(cardinality):
            posterior[state] = factor[state] * (1 / total)
        if product * total < 1e-200:
            log_sum, product = log_sum + math.log(product), 1.0
        product *= total
    return log_sum + math.log(product)


@compile_subroutine
def call_compute_conditional(
    network: SamplingNetwork, chain: Chain, variable: int, last_role: int, is_integrated: bool
) -> float:
    """Like `compute_conditional`, but compiled once for all its callers."""
    return compute_conditional(network, chain, variable, last_role, is_integrated)


@compile_inlined
def _compute_exponentials(logarithms: np.ndarray, count: np.uint64) -> float:
    """Replace `logarithms` by their exponentials over the largest one, and return its logarithm."""
    maximum = -1e300
    for index in range(count):
        maximum = max(maximum, logarithms[index])
    for index in range(count):
        logarithms[index] = math.exp(logarithms[index] - maximum)
    return maximum


@compile_inlined
def draw_from_posterior(network: SamplingNetwork, chain: Chain, variable: int, uniform: float) -> None:
    chain.states[variable] = draw_state(
        chain.posterior[: network.cpds.variables[variable, CARDINALITY]], uniform
    )


@compile_nonallocating_kernel
def run_gibbs(
    network: SamplingNetwork,
    chain: Chain,
    codes: np.ndarray,
    interventions: np.ndarray,
    seeds: np.ndarray,
    burn_in_sweeps: int,
    sweep_count: int,
    starts: np.ndarray,
    marginals: np.ndarray,
) -> None:
    """Replace the unknown `codes` by their states after the last sweep.

    Each of the `sweep_count` sweeps after the burn-in adds the conditional distribution of each unknown cell
    to `marginals`, from `starts[variable, row]` on (Rao-Blackwellization).
    """
    for row in range(len(seeds)):
        start_row(network, chain, codes, row, interventions[row])
        for sweep in range(1 + burn_in_sweeps + sweep_count):  # Sweep 0 is the forward draw.
            for variable in network.order:
                role = chain.roles[variable]
                if role != HIDDEN and (role != BARREN or sweep < burn_in_sweeps):
                    continue
                log_sum = compute_conditional(network, chain, variable, HIDDEN if sweep else FIXED, row < 0)
                draw_from_posterior(network, chain, variable, draw_uniform(seeds, row))
                if sweep > burn_in_sweeps and log_sum > -math.inf:
                    for state in range(network.cpds.variables[variable, CARDINALITY]):
                        marginals[starts[variable, row] + state] += chain.posterior[state]
        for variable in range(len(codes)):
            codes[variable, row] = chain.states[variable]
