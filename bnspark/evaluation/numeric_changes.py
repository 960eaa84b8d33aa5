"""The numeric summaries of continuous variables that differ most between two models.

Unlike the probabilities of bins, these are comparable when the models have different bins.
"""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnspark.core.bin_values import get_bin_values
from bnspark.core.cpds.continuous import ContinuousDistribution
from bnspark.core.result import Result
from bnspark.core.variables import ColumnEncoding

_TOLERANCE = 1e-9


@dataclass(frozen=True)
class NumericChange:
    """A number that describes `variable` in two models. The field names are JSON keys."""

    variable: str
    # The marginal's "mean" or "deviation", or a linear CPD's "intercept", "slope" or "residual_deviation".
    parameter: str
    parent: str | None  # For a slope. It is 0 in a model that lacks the arc.
    given: dict[str, str]  # The states of the discrete parents.
    before: float
    after: float


class _Coefficients(NamedTuple):
    """A conditional linear Gaussian CPD, whose arrays have one axis for each of `states`."""

    states: dict[str, tuple[str, ...]]  # Of the discrete parents, sorted by name.
    arrays: dict[tuple[str, str | None], np.ndarray]  # By parameter and parent.


def find_numeric_changes(before: Result, after: Result, top: int) -> tuple[NumericChange, ...]:
    """Return the `top` largest changes, measured in standard deviations of the variable."""
    old_moments, new_moments = (
        {column.name: _compute_moments(column) for column in result.variables if column.is_continuous}
        for result in (before, after)
    )
    deviations = {name: deviation for name, (_, deviation) in (old_moments | new_moments).items()}
    changes = []
    for name in sorted(old_moments.keys() & new_moments.keys()):
        changes += [
            NumericChange(name, parameter, None, {}, *values)
            for parameter, *values in zip(
                ("mean", "deviation"), old_moments[name], new_moments[name], strict=True
            )
        ]
        old, new = _get_coefficients(before, name), _get_coefficients(after, name)
        if old and new and old.states.keys() == new.states.keys():
            changes += _compare_coefficients(name, old, new)

    def measure_change(change: NumericChange) -> float:
        parent_deviation = 1.0 if change.parent is None else deviations.get(change.parent, 1.0)
        return abs(change.after - change.before) * parent_deviation / (deviations[change.variable] or 1.0)

    return tuple(
        heapq.nlargest(
            top, (change for change in changes if measure_change(change) > _TOLERANCE), measure_change
        )
    )


def _compute_moments(column: ColumnEncoding) -> tuple[float, float]:
    """Return the mean and the standard deviation of the column's stored distribution."""
    values = get_bin_values(column)
    mean = float(np.average(values.means, weights=values.bin_weights))
    return mean, math.sqrt(
        np.average(values.variances + (values.means - mean) ** 2, weights=values.bin_weights)
    )


def _get_coefficients(result: Result, name: str) -> _Coefficients | None:
    network = result.network
    child = network.names.index(name)
    cpd, parents = network.cpds[child], network.parents[child]
    if not isinstance(cpd, ContinuousDistribution) or (form := cpd.to_linear_form()) is None:
        return None
    states = {network.names[parents[axis]]: network.states[parents[axis]] for axis in form.discrete_axes}
    arrays: dict[tuple[str, str | None], np.ndarray] = {
        ("intercept", None): form.intercepts,
        ("residual_deviation", None): np.sqrt(form.variances),
    }
    for index, axis in enumerate(form.continuous_axes):
        arrays["slope", network.names[parents[axis]]] = form.slopes[..., index]
    order = [list(states).index(parent) for parent in sorted(states)]
    return _Coefficients(
        dict(sorted(states.items())), {key: np.transpose(array, order) for key, array in arrays.items()}
    )


def _compare_coefficients(name: str, old: _Coefficients, new: _Coefficients) -> Iterator[NumericChange]:
    """Yield each coefficient in the configuration of the discrete parents in which it changed most."""
    common_states = {
        parent: [state for state in states if state in old.states[parent]]
        for parent, states in new.states.items()
    }
    if not all(common_states.values()):
        return

    def select_values(model: _Coefficients, key: tuple[str, str | None]) -> np.ndarray:
        indices = (list(map(model.states[parent].index, states)) for parent, states in common_states.items())
        array = np.broadcast_to(model.arrays.get(key, 0.0), tuple(map(len, model.states.values())))
        return np.asarray(array[np.ix_(*indices)])

    for key in new.arrays | old.arrays:
        before, after = select_values(old, key), select_values(new, key)
        cell = np.unravel_index(np.argmax(abs(after - before)), before.shape)
        given = {
            parent: states[code] for (parent, states), code in zip(common_states.items(), cell, strict=True)
        }
        yield NumericChange(name, *key, given, float(before[cell]), float(after[cell]))
