"""Continuous CPDs: conditional linear Gaussian, with optional splines and monotone maps.

    transform(value) = Σ state terms' means + Σ effects + √(Σ state terms' variances) × residual

`residual_map(residual)` is standard normal. Over bins the CPD is a `StructuredCPD` with `Link.NORMAL`: each
effect is replaced by its mean and variance within the parent's bin.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple, Self

import numpy as np

from bnspark.core.cpds.base import ParentStates
from bnspark.core.cpds.continuous import ContinuousDistribution, LinearGaussianForm, ParentValues
from bnspark.core.cpds.decision_tree import DecisionTree
from bnspark.core.cpds.piecewise_linear import IDENTITY, PiecewiseLinear
from bnspark.core.cpds.structured import Link, StructuredCPD, Term
from bnspark.core.cpds.transformed_normal import TransformedNormal

_MAX_LINEAR_FORM_CELLS = 1 << 20


class Effect(NamedTuple):
    """The addend `slopes[states of condition_axes] × function(value of the parent at axis)`."""

    axis: int
    function: PiecewiseLinear
    state_moments: np.ndarray  # [the parent's state, 2]: the mean and the variance of `function` in it
    slopes: np.ndarray = np.ones(())  # One axis for each of `condition_axes`.
    condition_axes: tuple[int, ...] = ()

    def to_term(self) -> Term:
        """Return the mean and the variance of the effect, given the parents' states."""
        factors = self.slopes.reshape(-1, 1, 1) ** np.array([1, 2])
        moments = (factors * self.state_moments).reshape(*self.slopes.shape, -1, 2)
        return create_table_term((*self.condition_axes, self.axis), moments)


def create_table_term(axes: Sequence[int], moments: np.ndarray) -> Term:
    """Return the term whose mean and variance are `moments[states of the parents at axes]`."""
    groups = [np.arange(cardinality) for cardinality in moments.shape[:-1]]
    return Term(DecisionTree.from_groups(axes, groups), moments.reshape(-1, 2))


@dataclass(frozen=True, eq=False)
class GaussianCPD(StructuredCPD, ContinuousDistribution):
    """Build one with `from_parts` or `from_linear_form`. `terms` ends with one term for each effect."""

    kind = "gaussian"
    link = Link.NORMAL

    effects: tuple[Effect, ...] = ()
    transform: PiecewiseLinear = IDENTITY
    residual_map: PiecewiseLinear = IDENTITY  # The residual should have mean 0 and variance 1.

    @classmethod
    def from_parts(
        cls,
        parent_cardinalities: Sequence[int],
        edges: Sequence[float],
        state_terms: Sequence[Term],
        effects: Sequence[Effect] = (),
        transform: PiecewiseLinear = IDENTITY,
        residual_map: PiecewiseLinear = IDENTITY,
    ) -> Self:
        """Return the CPD whose states are the bins between `edges`.

        `state_terms` hold [leaf, (mean, variance)], and their variances must have a positive sum.
        """
        terms = (*state_terms, *(effect.to_term() for effect in effects))
        shape, thresholds = (*parent_cardinalities, len(edges) + 1), transform(np.array(edges, float))
        return cls(shape, terms, thresholds, tuple(effects), transform, residual_map)

    @classmethod
    def from_linear_form(
        cls,
        parent_cardinalities: Sequence[int],
        edges: Sequence[float],
        form: LinearGaussianForm,
        bin_moments: Sequence[np.ndarray],
    ) -> Self:
        """Return a conditional linear Gaussian CPD.

        `bin_moments` has [state, (mean, variance)] of the parent's value, for each of `form.continuous_axes`.
        """
        noise = create_table_term(form.discrete_axes, np.stack([form.intercepts, form.variances], axis=-1))
        effects = [
            Effect(axis, IDENTITY, moments, np.array(form.slopes[..., index]), form.discrete_axes)
            for index, (axis, moments) in enumerate(zip(form.continuous_axes, bin_moments, strict=True))
        ]
        return cls.from_parts(parent_cardinalities, edges, [noise], effects)

    @property
    def state_terms(self) -> tuple[Term, ...]:
        """The terms that depend on the parents' states alone."""
        return self.terms[: len(self.terms) - len(self.effects)]

    @property
    def value_axes(self) -> tuple[int, ...]:
        return tuple(sorted({effect.axis for effect in self.effects}))

    @property
    def parameter_count(self) -> int:
        slope_count = sum(effect.slopes.size + len(effect.function.knots) - 2 for effect in self.effects)
        return slope_count + sum(
            int(term.values.any(axis=0).sum()) * len(term.values) for term in self.state_terms
        )

    def get_residual_map(self) -> PiecewiseLinear:
        return self.residual_map

    def condition_on(self, parent_states: ParentStates, parent_values: ParentValues) -> TransformedNormal:
        location, variance = np.moveaxis(self._sum_state_terms(parent_states), -1, 0)
        for effect in self.effects:
            slopes = effect.slopes[tuple(parent_states[axis] for axis in effect.condition_axes)]
            values = parent_values[effect.axis]
            addends = np.array(np.nan) if values is None else effect.function(values)
            if (is_unknown := np.isnan(addends)).any():
                moments = effect.state_moments[parent_states[effect.axis]]
                addends = np.where(is_unknown, moments[..., 0], addends)
                variance = variance + is_unknown * slopes**2 * moments[..., 1]
            location = location + slopes * addends
        row_shape = np.broadcast_shapes(np.shape(location), *map(np.shape, parent_states))
        location, scale = np.broadcast_to(location, row_shape), np.broadcast_to(np.sqrt(variance), row_shape)
        return TransformedNormal(location, scale, self.transform, self.residual_map)

    def to_linear_form(self) -> LinearGaussianForm | None:
        functions = (self.transform, self.residual_map, *(effect.function for effect in self.effects))
        scopes = [term.tree.scope for term in self.state_terms]
        axes = tuple(sorted(set().union(*scopes, *(effect.condition_axes for effect in self.effects))))
        shape = tuple(self.shape[axis] for axis in axes)
        if not all(function.is_linear for function in functions) or prod(shape) > _MAX_LINEAR_FORM_CELLS:
            return None
        grids = dict(zip(axes, np.indices(shape), strict=True))
        states = [grids.get(axis, np.zeros(shape, np.intp)) for axis in range(len(self.shape) - 1)]
        intercepts, variances = self.condition_on(states, [np.zeros(())] * len(states)).compute_moments()
        slopes = np.zeros((*shape, len(self.value_axes)))
        for effect in self.effects:
            factors = effect.slopes[tuple(states[axis] for axis in effect.condition_axes)]
            gain = effect.function.slopes[0] / self.transform.slopes[0]
            slopes[..., self.value_axes.index(effect.axis)] += factors * gain
        return LinearGaussianForm(
            axes, self.value_axes, np.asarray(intercepts), slopes, np.asarray(variances)
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        effects = self.effects
        functions = (self.transform, self.residual_map, *(effect.function for effect in effects))
        effect_axes = [(*effect.condition_axes, effect.axis) for effect in effects]
        return StructuredCPD.to_arrays(replace(self, terms=self.state_terms)) | {
            "knot_counts": np.array([len(function.knots) for function in functions], np.int64),
            "knots": np.concatenate([function.knots for function in functions]),
            "knot_values": np.concatenate([function.values for function in functions]),
            "effect_axis_counts": np.array([len(axes) for axes in effect_axes], np.int64),
            "effect_axes": np.array([axis for axes in effect_axes for axis in axes], np.int64),
            "slopes": np.concatenate([[], *(effect.slopes.ravel() for effect in effects)]),
            "state_moments": np.concatenate([[], *(effect.state_moments.ravel() for effect in effects)]),
        }

    @classmethod
    def from_arrays(cls, shape: tuple[int, ...], arrays: Mapping[str, np.ndarray]) -> Self:
        knots, values = (
            _split_array(arrays[name], arrays["knot_counts"]) for name in ("knots", "knot_values")
        )
        transform, residual_map, *functions = map(PiecewiseLinear, knots, values)
        effect_axes = [
            axes.astype(int).tolist()
            for axes in _split_array(arrays["effect_axes"], arrays["effect_axis_counts"])
        ]
        if not all(axes and min(axes) >= 0 and max(axes) < len(shape) - 1 for axes in effect_axes):
            raise ValueError(f"An effect refers to none of the {len(shape) - 1} parents.")
        shapes = [[shape[axis] for axis in axes] for axes in effect_axes]
        slopes = _split_array(arrays["slopes"], [prod(sizes[:-1]) for sizes in shapes])
        moments = _split_array(arrays["state_moments"], [2 * sizes[-1] for sizes in shapes])
        effects = tuple(
            Effect(
                axes[-1], function, flat_moments.reshape(-1, 2), flat.reshape(sizes[:-1]), tuple(axes[:-1])
            )
            for axes, sizes, function, flat, flat_moments in zip(
                effect_axes, shapes, functions, slopes, moments, strict=True
            )
        )
        base = super().from_arrays(shape, arrays)
        terms = (*base.terms, *(effect.to_term() for effect in effects))
        return cls(shape, terms, base.thresholds, effects, transform, residual_map)

    def _sum_state_terms(self, parent_states: ParentStates) -> np.ndarray:
        """Return the parents' broadcast axes, then the mean and the variance."""
        return sum(
            (term.values[term.tree.find_leaves(parent_states)] for term in self.state_terms), np.zeros(2)
        )


def compute_normal_bin_moments(edges: Sequence[float], mean: float, deviation: float) -> np.ndarray:
    """Return [bin, (mean, variance)] of a normal distribution within each bin between `edges`."""
    from scipy.special import log_ndtr

    bounds = (np.array([-np.inf, *edges, np.inf]) - mean) / deviation
    # Bins above the mean are mirrored, because differences of numbers near 1 round to zero.
    signs = np.where(bounds[:-1] > 0, -1.0, 1.0)
    ends = np.sort([signs * bounds[:-1], signs * bounds[1:]], axis=0)
    log_lower, log_upper = log_ndtr(ends)
    ratios = np.exp(-(ends**2) / 2 - log_upper) / (-np.expm1(log_lower - log_upper) * np.sqrt(2 * np.pi))
    products = np.where(np.isfinite(ends), ends, 0) * ratios
    shifts = ratios[0] - ratios[1]
    variances = np.maximum(1 + products[0] - products[1] - shifts**2, 0)
    return np.column_stack([mean + deviation * signs * shifts, deviation**2 * variances])


def _split_array(array: np.ndarray, lengths: Sequence[int] | np.ndarray) -> list[np.ndarray]:
    if sum(lengths) != len(array):
        raise ValueError(f"Expected {sum(lengths)} numbers, found {len(array)}.")
    return np.split(array, np.cumsum(lengths, dtype=np.int64))[:-1]
