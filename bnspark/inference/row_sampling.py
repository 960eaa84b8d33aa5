"""Exact draws of a row's unknown cells from their posterior.

A row of weight w stands for w rows, so its weight is split multinomially over its completions.
"""

import math
from typing import NamedTuple

import numpy as np

from bnspark.inference.packed_cpds import PackedCPDs
from bnspark.inference.row_elimination import collect_factors, eliminate_slots, load_row, sum_scalar_messages
from bnspark.inference.row_factors import FactorScratch, fill_factor, reduce_family
from bnspark.inference.row_layout import (
    CARDINALITY,
    ELIMINATED,
    FIRST,
    NONE,
    OFFSET,
    SIZE,
    SLOT,
    STRIDE,
    VARIABLE,
    PackedNetwork,
    Workspace,
)
from bnspark.inference.row_random import draw_binomial, draw_uniform
from bnspark.jit import compile_inlined, compile_nonallocating_kernel

MAX_COMPLETIONS = 1 << 16  # Of one row. Beyond it, a completion's weight is no longer split.


class Completions(NamedTuple):
    """Completed rows, each with the index of the row that it completes."""

    codes: np.ndarray  # int16 [variable, completion]
    weights: np.ndarray
    rows: np.ndarray


@compile_inlined
def draw_state(distribution: np.ndarray, uniform: float) -> int:
    state = 0
    for index in range(len(distribution) - 1):
        uniform -= distribution[index]
        state += uniform >= 0
    while state and distribution[state] == 0:  # Rounding must not select an impossible last state.
        state -= 1
    return state


@compile_inlined
def _split_completion(
    output: Completions,
    index: int,
    end: int,
    limit: int,
    variable: int,
    distribution: np.ndarray,
    seeds: np.ndarray,
) -> int:
    """Divide completion `index` among the states of `variable`, appending from `end`. Return the new end."""
    row, remaining = output.rows[index], output.weights[index]
    if remaining == 1 or end + min(len(distribution), remaining) - 1 > limit:
        output.codes[variable, index] = draw_state(distribution, draw_uniform(seeds, row))
        return end
    last_state, mass, destination = draw_state(distribution, 2.0), 1.0, index
    for state in range(last_state + 1):
        weight = remaining
        if state < last_state and remaining:
            weight = draw_binomial(seeds, row, remaining, min(distribution[state] / max(mass, 1e-300), 1.0))
        if weight:
            for other in range(len(output.codes)):
                output.codes[other, destination] = output.codes[other, index]
            output.codes[variable, destination] = state
            output.weights[destination], output.rows[destination] = weight, row
            end += destination == end
            destination = end
        remaining, mass = remaining - weight, mass - distribution[state]
    return end


@compile_inlined
def _compute_prior(
    cpds: PackedCPDs | None,
    scratch: FactorScratch | None,
    network: PackedNetwork,
    workspace: Workspace,
    family: int,
    output: Completions,
    index: int,
) -> None:
    """Set `workspace.distribution` to that of a structured `family`, given completion `index`."""
    if cpds is None or scratch is None:
        return
    families, states = network.families, workspace.states
    variable = families[family, VARIABLE]
    for member in range(families[family, FIRST], families[family + 1, FIRST] - 1):
        parent = network.members[member, VARIABLE]
        states[parent] = output.codes[parent, index]
    reduce_family(cpds, scratch, variable, states)
    fill_factor(cpds, scratch, variable, family - family, states, workspace.distribution)


@compile_nonallocating_kernel
def draw_completions(
    network: PackedNetwork,
    workspace: Workspace,
    codes: np.ndarray,
    interventions: np.ndarray,
    weights: np.ndarray,
    seeds: np.ndarray,
    output: Completions,
    log_likelihoods: np.ndarray,
) -> int:
    """Fill `output`, which needs min(weight, MAX_COMPLETIONS) entries for each row. Return the number used.

    A row that is impossible or overflows the arena gets no completion, and the log-likelihood -inf or NaN.
    """
    families, members = network.families, network.members
    slots, factors, axes = workspace.slots, workspace.factors, workspace.axes
    end = len(codes) - len(codes)
    for row in range(len(weights)):
        load_row(codes, row, workspace)
        slot_count, factor_count, log_likelihood = collect_factors(
            network, workspace, len(codes), interventions[row], row < 0, weights[:0], row
        )
        fits = eliminate_slots(network, workspace, slot_count, factor_count, row >= 0)
        log_likelihood += sum_scalar_messages(workspace, factor_count, fits * (factor_count + slot_count - 1))
        log_likelihoods[row] = log_likelihood if fits else math.nan
        if not log_likelihoods[row] > -math.inf:
            continue
        first, end, limit = end, end + 1, end + min(weights[row], MAX_COMPLETIONS)
        for variable in range(len(codes)):
            output.codes[variable, first] = workspace.states[variable]
        output.weights[first], output.rows[first] = weights[row], row
        for message in range(factor_count + slot_count - 2, factor_count - 1, -1):
            slot = factors[message, ELIMINATED]
            variable, cardinality = slots[slot, VARIABLE], slots[slot, CARDINALITY]
            workspace.states[variable] = 0
            for index in range(first, end):
                cell = 0
                for axis in range(factors[message, FIRST], factors[message + 1, FIRST]):
                    cell += output.codes[slots[axes[axis, SLOT], VARIABLE], index] * axes[axis, STRIDE]
                size, distribution = factors[message, SIZE], workspace.distribution[:cardinality]
                for state in range(cardinality):
                    distribution[state] = workspace.arena[
                        factors[message, OFFSET] + (1 + state) * size + cell
                    ]
                end = _split_completion(output, index, end, limit, variable, distribution, seeds)
        for family in range(len(families) - 2, NONE, -1):  # The barren variables, parents first.
            variable = families[family, VARIABLE]
            for index in range(first, end if workspace.states[variable] < 0 else first):
                start = families[family, OFFSET]
                for member in range(families[family, FIRST], families[family + 1, FIRST] - 1):
                    start += output.codes[members[member, VARIABLE], index] * members[member, STRIDE]
                distribution = network.tables[start : start + families[family, CARDINALITY]]
                if start < 0:
                    _compute_prior(network.cpds, workspace.scratch, network, workspace, family, output, index)
                    distribution = workspace.distribution[: families[family, CARDINALITY]]
                end = _split_completion(output, index, end, limit, variable, distribution, seeds)
    return end
