"""The coefficients and the variances of a Gaussian CPD. Its monotone maps count as known."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from bnspark.core.cpds.gaussian import Effect, GaussianCPD
from bnspark.core.cpds.transformed_normal import TransformedNormal
from bnspark.prediction.parameters.base import (
    FamilyRows,
    ParameterLabel,
    Parameters,
    TrainingRows,
    compute_laplace_variance,
    create_design,
    find_leaves,
    list_leaf_states,
)

# The steps of central differences, in deviations. A residual map puts jumps into the density, which only a
# wide step detects.
_SMOOTH_STEP, _WIDE_STEP = 1e-5, 0.05


class GaussianParameters(Parameters):
    """The parameters are the leaves' means, the coefficients of the effects, and the leaves' variances."""

    def __init__(self, cpd: GaussianCPD) -> None:
        self.cpd = cpd
        self.variance_terms = [term for term in cpd.state_terms if term.values[:, 1].any()]

    def compute_gradient(self, rows: FamilyRows, weights: np.ndarray) -> np.ndarray:
        normal, values = self._condition_on(rows), rows.values[-1]
        assert values is not None
        step = _SMOOTH_STEP if self.cpd.residual_map.is_linear else _WIDE_STEP
        log_density = normal.compute_log_density(values)

        def compute_ratio(shift: float, growth: float) -> np.ndarray:
            location, scale = normal.location + shift * normal.scale, normal.scale * np.sqrt(1 + growth)
            changed = replace(normal, location=location, scale=scale)
            return np.exp(np.minimum(changed.compute_log_density(values) - log_density, 50))

        mean_scores = (compute_ratio(step, 0) - compute_ratio(-step, 0)) / (2 * step * normal.scale)
        variance_scores = (compute_ratio(0, step) - compute_ratio(0, -step)) / (2 * step * normal.scale**2)
        pairs = zip(self._create_designs(rows), (mean_scores, variance_scores), strict=True)
        return np.vstack([design.T @ (scores[:, None] * weights) for design, scores in pairs])

    def compute_variance(self, rows: FamilyRows, weights: np.ndarray, training: TrainingRows) -> np.ndarray:
        gradient = self.compute_gradient(rows, weights)
        return compute_laplace_variance(gradient, self._compute_information, rows, training)

    def get_label(self, index: int) -> ParameterLabel:
        for tree, values in self.cpd.state_terms:
            if index < len(values):
                context = list_leaf_states(tree, self.cpd.shape, index)
                return ParameterLabel("intercept", values[index, 0], None, context)
            index -= len(values)
        for effect in self.cpd.effects:
            if index < effect.slopes.size:
                states = np.unravel_index(index, effect.slopes.shape) if effect.condition_axes else ()
                context = {
                    axis: [int(state)] for axis, state in zip(effect.condition_axes, states, strict=True)
                }
                slope = effect.slopes.flat[index] * _get_unit(effect)
                role = "slope" if effect.function.is_linear else "spline factor"
                return ParameterLabel(role, slope, None, context, effect.axis)
            index -= effect.slopes.size
            if index < _count_knots(effect):
                role = f"spline at {effect.function.knots[index]:.6g}"
                return ParameterLabel(role, effect.function.values[index], None, {}, effect.axis)
            index -= _count_knots(effect)
        for tree, values in self.variance_terms:
            if index < len(values):
                context = list_leaf_states(tree, self.cpd.shape, index)
                return ParameterLabel("variance", values[index, 1], None, context)
            index -= len(values)
        raise IndexError(index)

    def _condition_on(self, rows: FamilyRows) -> TransformedNormal:
        normal = self.cpd.condition_on(list(rows.states[:-1]), rows.values[:-1])
        return replace(normal, scale=np.broadcast_to(normal.scale, rows.states.shape[1]))

    def _compute_information(self, rows: FamilyRows) -> np.ndarray:
        """Return the mean Fisher information of a row, for normal residuals."""
        precisions = self._condition_on(rows).scale[:, None] ** -2.0
        pairs = zip(self._create_designs(rows), (precisions, precisions**2 / 2), strict=True)
        blocks = [design.T @ (design * weights) for design, weights in pairs]
        return np.asarray(sparse.block_diag(blocks).toarray() / len(precisions))

    def _create_designs(self, rows: FamilyRows) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Return [row, parameter]: the derivatives of each row's mean, and of its variance."""
        mean_blocks, variance_blocks = (
            [create_design(find_leaves(tree, rows)[:, None], 1.0, len(values)) for tree, values in terms]
            for terms in (self.cpd.state_terms, self.variance_terms)
        )
        mean_blocks += [
            block for effect in self.cpd.effects for block in _create_effect_designs(effect, rows)
        ]
        return sparse.hstack(mean_blocks, "csr"), sparse.hstack(variance_blocks, "csr")


def _create_effect_designs(effect: Effect, rows: FamilyRows) -> list[sparse.csr_array]:
    """Return the derivatives of the effect by its slopes and, for a spline, by its values at the knots."""
    function, states, values = effect.function, rows.states[effect.axis], rows.values[effect.axis]
    values = np.full(len(states), np.nan) if values is None else values
    conditions = np.ravel_multi_index(
        (*rows.states[list(effect.condition_axes)], 0 * states), (*effect.slopes.shape, 1)
    )[:, None]
    addends = np.where(np.isnan(values), effect.state_moments[states, 0], function(values))
    designs = [create_design(conditions, addends[:, None] / _get_unit(effect), effect.slopes.size)]
    if not function.is_linear:
        segments = np.searchsorted(function.knots[1:-1], values, "right")
        fractions = (values - function.knots[segments]) / np.diff(function.knots)[segments]
        entries = (
            np.nan_to_num(np.column_stack([1 - fractions, fractions])) * effect.slopes.ravel()[conditions]
        )
        designs.append(create_design(segments[:, None] + np.arange(2), entries, len(function.knots)))
    return designs


def _get_unit(effect: Effect) -> float:
    """Return the factor that turns a stored slope into one for each unit of the parent's value."""
    return float(effect.function.slopes[0] or 1) if effect.function.is_linear else 1.0


def _count_knots(effect: Effect) -> int:
    return 0 if effect.function.is_linear else len(effect.function.knots)
