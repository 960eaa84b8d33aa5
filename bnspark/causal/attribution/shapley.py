"""Interventional Shapley values of a vector-valued function of some variables.

The value of a set S is the mean of the function when S keeps the row's cells and the other variables follow
the model's distribution. An unknown cell is never in S, so its Shapley value is zero.
"""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from scipy import sparse

from bnspark.causal.attribution.families import select_rows
from bnspark.inference.value_sampling import SampledRows

type RowFunction = Callable[[SampledRows], np.ndarray]  # Returns [row, output] for complete rows.

_MAX_EXACT_VARIABLES = 8
_MAX_EXACT_CELLS = 1 << 19
_PERMUTATION_COUNT = 8
_CENTERING_EVALUATIONS = 1 << 19
_MIN_CENTERING_ROWS = 1 << 11
_PRIOR_ROWS, _SLOPE_PRIOR_ROWS = 10.0, 1e-6


class Explainer(Protocol):
    variables: Sequence[int]

    def compute_values(self, rows: SampledRows) -> np.ndarray:
        """Return the Shapley values as [index in `variables`, row, output]."""


def is_enumerable(groups: Sequence[np.ndarray], output_count: int) -> bool:
    """Return whether a function of these `groups` of states suits `ExactExplainer`."""
    cell_count = math.prod(int(state_groups.max()) + 2 for state_groups in groups) * output_count
    return len(groups) <= _MAX_EXACT_VARIABLES and cell_count <= _MAX_EXACT_CELLS


class ExactExplainer:
    """Explains a function of states.

    For each of `variables`, `groups` maps each state to a group of states that `function` does not
    distinguish. `joint` is the distribution of the groups, with an axis for each variable.
    """

    def __init__(
        self, variables: Sequence[int], function: RowFunction, groups: Sequence[np.ndarray], joint: np.ndarray
    ) -> None:
        self.variables, self._groups, count = variables, groups, len(variables)
        grid = np.zeros((max(variables) + 1, joint.size), np.int32)
        for variable, state_groups, cells in zip(variables, groups, np.indices(joint.shape), strict=True):
            grid[variable] = np.unique(state_groups, return_index=True)[1][cells.ravel()]
        table = function(SampledRows(grid, {})).reshape(*joint.shape, -1)
        # The last index of an axis stands for a variable outside S.
        self._set_values = np.empty((*np.add(joint.shape, 1), table.shape[-1]))
        self._sets = np.indices([2] * count, bool).reshape(count, -1).T
        for is_member in self._sets:
            weights = joint.sum(tuple(np.flatnonzero(is_member)), keepdims=True)
            index = tuple(slice(-1) if flag else -1 for flag in is_member)
            self._set_values[index] = (table * weights[..., None]).sum(tuple(np.flatnonzero(~is_member)))
        weights = np.array([1 / (count * math.comb(count - 1, size)) for size in range(count)] + [0])
        sizes = self._sets.sum(axis=1, keepdims=True)
        self._coefficients = np.where(self._sets, weights[sizes - 1], -weights[sizes])

    def compute_values(self, rows: SampledRows) -> np.ndarray:
        *shape, output_count = self._set_values.shape
        states, outside = rows.states[list(self.variables)], np.subtract(shape, 1)[:, None]
        strides = np.cumprod([1, *shape[:0:-1]])[::-1, None]
        cells = np.array([groups[line.clip(0)] for groups, line in zip(self._groups, states, strict=True)])
        offsets = np.where(states < 0, 0, cells - outside) * strides  # From the last cell, the empty set.
        table, values = self._set_values.reshape(-1, output_count), np.zeros((*states.shape, output_count))
        for is_member, coefficients in zip(self._sets, self._coefficients, strict=True):
            values += coefficients[:, None, None] * table.take(offsets[is_member].sum(axis=0) - 1, axis=0)
        return values * (states >= 0)[..., None]


class SampledExplainer:
    """Explains any function, from fixed permutations and background rows of the model's `sample`.

    Each permutation is followed by its reverse, so that two variables share their interaction equally. The
    values are centered on `sample`, which removes the error of the background rows from the main effects.
    """

    def __init__(self, variables: Sequence[int], function: RowFunction, sample: SampledRows) -> None:
        self.variables, self._function = variables, function
        generator = np.random.default_rng(0)
        orders = [generator.permutation(len(variables)) for _ in range(_PERMUTATION_COUNT // 2)]
        paths = [(row, order[::step]) for row, order in enumerate(orders) for step in (1, -1)]
        self._paths = paths[:1] if len(variables) == 1 else paths
        self._background = select_rows(sample, np.arange(len(orders)))
        row_count = max(_CENTERING_EVALUATIONS // (len(self._paths) * len(variables)), _MIN_CENTERING_ROWS)
        self._means = self._average_paths(select_rows(sample, slice(row_count))).mean(axis=1, keepdims=True)

    def compute_values(self, rows: SampledRows) -> np.ndarray:
        is_known = rows.states[list(self.variables)] >= 0
        return (self._average_paths(rows) - self._means) * is_known[..., None]

    def _average_paths(self, rows: SampledRows) -> np.ndarray:
        totals = [np.zeros(())] * len(self.variables)
        for background_row, order in self._paths:
            previous = self._function(select_rows(self._background, np.array([background_row])))
            hybrid = select_rows(self._background, np.full(rows.states.shape[1], background_row))
            for index in order:
                variable = self.variables[index]
                is_known = rows.states[variable] >= 0
                np.copyto(hybrid.states[variable], rows.states[variable], where=is_known)
                if variable in rows.values:
                    np.copyto(hybrid.values[variable], rows.values[variable], where=is_known)
                current = self._function(hybrid)
                totals[index], previous = totals[index] + current - previous, current
        return np.array(totals) / len(self._paths)


class RegressionExplainer:
    """Explains an additive approximation of a costly function, whose `outputs` [row, output] it is given.

    Each variable has an effect for each of its states, unless `is_linear`, and a slope if it has values.
    """

    def __init__(
        self,
        variables: Sequence[int],
        outputs: np.ndarray,
        sample: SampledRows,
        cardinalities: Sequence[int],
        is_linear: bool = False,
    ) -> None:
        self.variables = variables
        self._state_counts = {variable: 0 if is_linear else cardinalities[variable] for variable in variables}
        self._moments = {
            variable: (np.nanmean(values), np.nanstd(values) or 1.0)
            for variable, values in sample.values.items()
            if variable in variables
        }
        blocks = [self._encode_variable(variable, sample) for variable in variables]
        design = sparse.hstack(blocks, "csr")
        priors = np.concatenate(
            [[_PRIOR_ROWS] * count + [_SLOPE_PRIOR_ROWS] for count in self._state_counts.values()]
        )
        gram = (design.T @ design).toarray() + np.diag(priors)
        weights = np.linalg.solve(gram, design.T @ (outputs - outputs.mean(axis=0)))
        self._weights = np.split(weights, np.cumsum([block.shape[1] for block in blocks])[:-1])
        self._means = [(block @ part).mean(axis=0) for block, part in zip(blocks, self._weights, strict=True)]

    def compute_values(self, rows: SampledRows) -> np.ndarray:
        values = [
            self._encode_variable(variable, rows) @ weights - mean
            for variable, weights, mean in zip(self.variables, self._weights, self._means, strict=True)
        ]
        return np.array(values) * (rows.states[list(self.variables)] >= 0)[..., None]

    def _encode_variable(self, variable: int, rows: SampledRows) -> sparse.csr_array:
        """Return the indicator of each state, followed by the standardized value or by 0."""
        states, count = rows.states[variable], self._state_counts[variable]
        entries = np.column_stack([np.full(len(states), float(count > 0)), np.zeros(len(states))])
        if variable in self._moments:
            mean, deviation = self._moments[variable]
            entries[:, 1] = np.nan_to_num((rows.values[variable] - mean) / deviation)
        indices = np.column_stack([states.clip(0, count), np.full(len(states), count)])
        return sparse.csr_array(
            (entries.ravel(), indices.ravel(), 2 * np.arange(len(states) + 1)), (len(states), count + 1)
        )
