"""The connected components of a row's unknown cells, and the plan for integrating over each.

A component is a set of families that share unknown cells. It has configurations, which are enumerated or
sampled. In each, either all continuous cells are integrated in closed form, or one cell, the pivot, is
summed or integrated numerically.
"""

from typing import NamedTuple

import numpy as np

from bnspark.inference.packed_cpds import CARDINALITY
from bnspark.inference.row_gibbs import (
    BARREN,
    FIXED,
    HIDDEN,
    LINEAR_ARC,
    STATE_ARC,
    Chain,
    SamplingNetwork,
)
from bnspark.inference.row_values import BIN, FIRST_SEGMENT, IS_LINEAR, is_gaussian
from bnspark.jit import compile_inlined

# Columns of `Component.variables`. IS_INTEGRATED marks the families that the closed form or the pivot covers.
_ROOT, FIRST_FAMILY, NEXT_FAMILY, KIND, IS_INTEGRATED, LINEAR_INDEX, URGENCY = range(7)
# The kinds of unknown cell: only its state matters, its number is drawn or integrated, or it is linear.
DISCRETE, NUMERIC, LINEAR = range(3)
NONE = -1

_MAX_CONFIGURATIONS = 256  # More are sampled.
_MAX_LINEAR_CONFIGURATIONS = 4096  # Each is cheap, and the result is exact.


class Component(NamedTuple):
    """The scratch arrays of one thread."""

    variables: np.ndarray  # The last line stands for the fully observed families.
    families: np.ndarray  # Of the current component, parents first.
    members: np.ndarray  # The cells of a configuration.
    log_squares: np.ndarray  # [variable]: log Σ w² over the draws' partial weights w at its family


class Plan(NamedTuple):
    family_count: int
    member_count: int
    linear_count: int
    pivot: int
    is_enumerated: bool
    is_collapsed: bool  # Whether the pivot's integral is part of the weight, so that the pivot is not drawn.


def allocate_component(variable_count: int) -> Component:
    families, members = np.zeros((2, variable_count), np.int64)
    return Component(np.zeros((variable_count + 1, 7), np.int64), families, members, np.zeros(variable_count))


@compile_inlined
def find_root(component: Component, variable: int) -> int:
    table = component.variables
    while table[variable, _ROOT] != variable:
        table[variable, _ROOT] = table[table[variable, _ROOT], _ROOT]
        variable = table[variable, _ROOT]
    return variable


@compile_inlined
def find_components(network: SamplingNetwork, chain: Chain, component: Component) -> None:
    """Link the families of each component, parents first, from the FIRST_FAMILY of its root."""
    table, roles = component.variables, chain.roles
    for variable in range(len(table)):
        table[variable, _ROOT], table[variable, FIRST_FAMILY] = variable, NONE
    for variable in range(len(roles)):
        if roles[variable] == HIDDEN:
            for index in range(network.child_starts[variable], network.child_starts[variable + 1]):
                if roles[network.children[index]] < BARREN:
                    root = find_root(component, network.children[index])
                    table[root, _ROOT] = find_root(component, variable)
    for variable in network.order[::-1]:
        if roles[variable] < BARREN:
            root = len(roles) if roles[variable] == FIXED else find_root(component, variable)
            table[variable, NEXT_FAMILY], table[root, FIRST_FAMILY] = table[root, FIRST_FAMILY], variable


@compile_inlined
def plan_component(
    network: SamplingNetwork,
    chain: Chain,
    component: Component,
    root: int,
    target: int,
    is_numeric: bool,
    integrates_leaf: bool,
    effort: float,
) -> Plan:
    """Fill `component`. `target` is NONE outside its component, and the rest is as in `Request`."""
    table, family_count = component.variables, 0
    family = table[root, FIRST_FAMILY]
    while family != NONE:
        component.families[family_count], table[family, IS_INTEGRATED] = family, False
        family, family_count = table[family, NEXT_FAMILY], family_count + 1
    families = component.families[:family_count]
    linear_count = _assign_kinds(network, chain, component, families, target if is_numeric else NONE)
    numeric_count, numeric_cell, configuration_count = 0, NONE, 1.0
    for family in families:
        if chain.roles[family] == HIDDEN and table[family, KIND] == NUMERIC:
            numeric_count, numeric_cell = numeric_count + 1, family
        elif chain.roles[family] == HIDDEN and table[family, KIND] == DISCRETE:
            configuration_count *= network.cpds.variables[family, CARDINALITY]
    pivot = NONE if linear_count else target
    if linear_count:
        is_enumerated = configuration_count <= _MAX_LINEAR_CONFIGURATIONS
    elif numeric_count:
        is_enumerated = numeric_count == 1 and configuration_count <= _MAX_CONFIGURATIONS
        is_enumerated &= numeric_cell == target or _has_only_bins(network, numeric_cell)
        pivot = numeric_cell if is_enumerated else target
        for family in families[: family_count * integrates_leaf]:
            if table[family, KIND] == NUMERIC and _has_only_bins(network, family):
                pivot = pivot if _has_hidden_child(network, chain, family) else family
    else:
        configuration_count /= 1 if target == NONE else network.cpds.variables[target, CARDINALITY]
        is_enumerated = configuration_count <= _MAX_CONFIGURATIONS * effort
    is_collapsed = pivot != NONE and (is_enumerated or not _has_hidden_child(network, chain, pivot))
    member_count = 0
    for family in families:
        if chain.roles[family] != HIDDEN:
            continue
        if table[family, KIND] == LINEAR or (is_collapsed and family == pivot):
            table[family, IS_INTEGRATED] = True
            for index in range(network.child_starts[family], network.child_starts[family + 1]):
                table[network.children[index], IS_INTEGRATED] = True
        else:
            component.members[member_count] = family
            member_count += 1
    return Plan(family_count, member_count, linear_count, pivot, is_enumerated, is_collapsed)


@compile_inlined
def _assign_kinds(
    network: SamplingNetwork, chain: Chain, component: Component, families: np.ndarray, numeric_target: int
) -> int:
    """Set the KIND of each unknown cell. Return the number of linear cells. The target is the last."""
    table, values, is_linear = component.variables, network.values, True
    for family in families:
        table[family, KIND] = NUMERIC if family == numeric_target else DISCRETE
        if chain.roles[family] != HIDDEN:
            continue
        has_linear_arcs = True
        for index in range(network.child_starts[family], network.child_starts[family + 1]):
            child = network.children[index]
            if chain.roles[child] < BARREN:
                has_number = chain.roles[child] == HIDDEN or not np.isnan(chain.scratch.values.current[child])
                has_linear_arcs &= has_number and network.arc_kinds[index] == LINEAR_ARC
                if network.arc_kinds[index] != STATE_ARC:
                    table[family, KIND] = NUMERIC
        if table[family, KIND] == NUMERIC or is_gaussian(values, family):
            is_linear &= has_linear_arcs and values.variables[family, IS_LINEAR] != 0
    linear_count = 0
    for family in families:
        if is_linear and chain.roles[family] == HIDDEN and is_gaussian(values, family):
            table[family, KIND], table[family, LINEAR_INDEX] = LINEAR, linear_count
            linear_count += family != numeric_target
    if is_linear and numeric_target != NONE:
        table[numeric_target, LINEAR_INDEX] = linear_count
        linear_count += 1
    return linear_count


@compile_inlined
def _has_hidden_child(network: SamplingNetwork, chain: Chain, variable: int) -> bool:
    hidden_count = 0
    for index in range(network.child_starts[variable], network.child_starts[variable + 1]):
        hidden_count += chain.roles[network.children[index]] == HIDDEN
    return hidden_count > 0


@compile_inlined
def _has_only_bins(network: SamplingNetwork, variable: int) -> bool:
    """Return False if a numeric variable also has a state for missing values."""
    last_segment = network.values.variables[variable + 1, FIRST_SEGMENT] - 1
    return network.values.segments[last_segment, BIN] + 1 == network.cpds.variables[variable, CARDINALITY]
