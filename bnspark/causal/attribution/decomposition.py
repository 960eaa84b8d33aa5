"""Express the prediction of a target as a link function of a sum, and explain each addend.

| The target's Markov blanket | The addends | The link |
|---|---|---|
| Few variables, none Gaussian | The posterior itself | Identity |
| Larger, for a target over states | The terms of an additive CPD, and the other log-factors | Softmax |
| The parents of a Gaussian target | The terms and the effects of its location | Its inverse transform |
| Any other, for a continuous target with children | A regression of the target on it | Identity |
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import softmax

from bnspark.causal.attribution.families import Family, select_rows
from bnspark.causal.attribution.shapley import (
    ExactExplainer,
    Explainer,
    RegressionExplainer,
    RowFunction,
    SampledExplainer,
    is_enumerable,
)
from bnspark.core.cpds.decision_tree import DecisionTree
from bnspark.core.cpds.gaussian import Effect, GaussianCPD
from bnspark.core.cpds.piecewise_linear import IDENTITY, PiecewiseLinear
from bnspark.core.cpds.structured import AdditiveCPD, Term
from bnspark.core.graph.dag import get_markov_blanket
from bnspark.inference.elimination_order import MemoryLimitError
from bnspark.inference.evidence import Evidence
from bnspark.inference.row_solver import RowSolver
from bnspark.inference.value_sampling import SampledRows
from bnspark.inference.variable_elimination import VariableElimination

_MIN_PROBABILITY = 1e-6  # On the logarithmic scale, a zero would outweigh all other evidence.
_NODE_COUNT = 16
_MAX_SAMPLED_COST = 32  # Variables times classes.
_REGRESSION_ROWS = 1 << 13


class Prediction(NamedTuple):
    """The explained quantity is Σ `class_values` × `posteriors` over the classes, or a continuous mean."""

    values: np.ndarray  # [row]
    posteriors: np.ndarray  # [row, class]


class Link(Protocol):
    def compute_slopes(self, class_values: np.ndarray, row: Prediction, base: Prediction) -> np.ndarray:
        """Return [row, output]: the mean gradient of the explained quantity between `base` and `row`."""


class IdentityLink:
    def compute_slopes(self, class_values: np.ndarray, row: Prediction, base: Prediction) -> np.ndarray:
        return class_values


class SoftmaxLink:
    def compute_slopes(self, class_values: np.ndarray, row: Prediction, base: Prediction) -> np.ndarray:
        start, end = (np.log(np.maximum(point.posteriors, _MIN_PROBABILITY)) for point in (base, row))
        slopes = np.zeros(end.shape)
        for node, weight in zip(*np.polynomial.legendre.leggauss(_NODE_COUNT), strict=True):
            posteriors = softmax(start + (node + 1) / 2 * (end - start), axis=1)
            means = (posteriors * class_values).sum(axis=1, keepdims=True)
            slopes += weight / 2 * posteriors * (class_values - means)
        return slopes


class TransformLink(NamedTuple):
    transform: PiecewiseLinear

    def compute_slopes(self, class_values: np.ndarray, row: Prediction, base: Prediction) -> np.ndarray:
        steps = self.transform(row.values) - self.transform(base.values)
        tangents = np.full(len(steps), 1 / self.transform.compute_derivative(base.values))
        return np.divide(row.values - base.values, steps, out=tangents, where=abs(steps) > 1e-9)[:, None]


class Decomposer:
    """`classes` are the target's states that a prediction covers, and `sample` has rows from the network."""

    def __init__(
        self, families: Sequence[Family], target: int, classes: Sequence[int], sample: SampledRows
    ) -> None:
        self._target_family, self._classes, self._sample = families[target], list(classes), sample
        self._families = [family for family in families if target in family.variables]
        self._cardinalities = [family.cpd.shape[-1] for family in families]
        self.blanket = sorted(get_markov_blanket([family.parents for family in families], target))

    def decompose_prediction(self, solver: RowSolver) -> tuple[list[Explainer], Link]:
        """Return an explainer for each addend, and the link."""
        if not self.blanket:
            return [], IdentityLink()
        target_family, has_gaussian = self._target_family, any(family.gaussian for family in self._families)
        if not has_gaussian and is_enumerable(self._list_states(self.blanket), len(self._classes)):
            function = partial(_compute_posteriors, self._families, target_family.child, self._classes)
            states = self._list_states(self.blanket)
            return [
                ExactExplainer(self.blanket, function, states, self._compute_joint(solver))
            ], IdentityLink()
        if target_family.column.is_continuous and len(self._families) > 1:
            return [self._regress_target()], TransformLink(IDENTITY)
        if target_family.gaussian:
            return self._explain_location(target_family.gaussian), TransformLink(
                target_family.gaussian.transform
            )
        explainers = []
        for family in self._families:
            if family is target_family and isinstance(family.cpd, AdditiveCPD):
                explainers += self._explain_terms(family.cpd.terms, self._classes)
            elif variables := sorted(set(family.variables) - {target_family.child}):
                function = partial(_compute_log_factors, family, target_family.child, self._classes)
                groups = None if family.gaussian else self._list_states(variables)
                explainers.append(self._create_explainer(variables, function, groups))
        return explainers, SoftmaxLink()

    def _regress_target(self) -> Explainer:
        forms = [family.gaussian and family.gaussian.to_linear_form() for family in self._families]
        is_linear = all(form and not form.discrete_axes for form in forms)
        values = self._sample.values[self._target_family.child]
        indices = np.flatnonzero(~np.isnan(values))
        sample = select_rows(self._sample, indices)
        return RegressionExplainer(
            self.blanket, values[indices, None], sample, self._cardinalities, is_linear
        )

    def _explain_location(self, cpd: GaussianCPD) -> list[Explainer]:
        target_family = self._target_family
        explainers = self._explain_terms(cpd.state_terms, [0])
        for effect in cpd.effects:
            variables = sorted(
                {target_family.parents[axis] for axis in (*effect.condition_axes, effect.axis)}
            )
            explainers.append(
                SampledExplainer(variables, partial(_evaluate_effect, target_family, effect), self._sample)
            )
        return explainers

    def _explain_terms(self, terms: Sequence[Term], outputs: Sequence[int]) -> list[Explainer]:
        parents = self._target_family.parents
        return [
            self._create_explainer(
                [parents[axis] for axis in tree.scope],
                partial(_evaluate_term, parents, Term(tree, values[:, outputs])),
                [_group_states(tree, axis) for axis in tree.scope],
            )
            for tree, values in terms
            if tree.scope
        ]

    def _create_explainer(
        self, variables: Sequence[int], function: RowFunction, groups: Sequence[np.ndarray] | None
    ) -> Explainer:
        """`groups` are as for `ExactExplainer`, or None if `function` reads values."""
        if groups and is_enumerable(groups, len(self._classes)):
            return ExactExplainer(variables, function, groups, self._estimate_joint(variables, groups))
        if len(variables) * len(self._classes) <= _MAX_SAMPLED_COST:
            return SampledExplainer(variables, function, self._sample)
        sample = select_rows(self._sample, slice(_REGRESSION_ROWS))
        return RegressionExplainer(variables, function(sample), sample, self._cardinalities)

    def _compute_joint(self, solver: RowSolver) -> np.ndarray:
        if solver.is_tabular:
            with suppress(MemoryLimitError):
                engine = VariableElimination(solver.network, solver.megabytes)
                return np.exp(engine.compute_log_joint(self.blanket, Evidence()))
        return self._estimate_joint(self.blanket, self._list_states(self.blanket))

    def _estimate_joint(self, variables: Sequence[int], groups: Sequence[np.ndarray]) -> np.ndarray:
        shape = [state_groups.max() + 1 for state_groups in groups]
        cells = np.ravel_multi_index(list(map(np.take, groups, self._sample.states[list(variables)])), shape)
        return np.bincount(cells, minlength=math.prod(shape)).reshape(shape) / len(cells)

    def _list_states(self, variables: Sequence[int]) -> list[np.ndarray]:
        return [np.arange(self._cardinalities[variable]) for variable in variables]


def _group_states(tree: DecisionTree, axis: int) -> np.ndarray:
    """Return a group for each state of a parent, such that all nodes send a group along one branch."""
    branches = [
        tree.branches[tree.offsets[node] : tree.offsets[node + 1]]
        for node in np.flatnonzero(tree.axes == axis)
    ]
    return np.unique(branches, axis=1, return_inverse=True)[1].ravel()


def _evaluate_term(parents: Sequence[int], term: Term, rows: SampledRows) -> np.ndarray:
    states = [rows.states[parent if axis in term.tree.scope else 0] for axis, parent in enumerate(parents)]
    return term.values[term.tree.find_leaves(states)]


def _evaluate_effect(family: Family, effect: Effect, rows: SampledRows) -> np.ndarray:
    states, values = family.get_parent_states(rows), rows.values[family.parents[effect.axis]]
    addends = np.where(
        np.isnan(values), effect.state_moments[states[effect.axis], 0], effect.function(values)
    )
    return (effect.slopes[tuple(states[axis] for axis in effect.condition_axes)] * addends)[:, None]


def _compute_log_factors(
    family: Family, target: int, classes: Sequence[int], rows: SampledRows
) -> np.ndarray:
    """Return the log-likelihood of `family` [row, class], if `target` had each class."""
    states = np.pad(rows.states, ((0, max(target + 1 - len(rows.states), 0)), (0, 0)))
    log_factors = []
    for state in classes:
        states[target] = state
        log_factors.append(family.compute_log_likelihoods(SampledRows(states, rows.values)))
    relative = np.column_stack(log_factors) - np.max(log_factors, axis=0)[:, None]
    return np.maximum(relative, math.log(_MIN_PROBABILITY))


def _compute_posteriors(
    families: Sequence[Family], target: int, classes: Sequence[int], rows: SampledRows
) -> np.ndarray:
    return softmax(sum(_compute_log_factors(family, target, classes, rows) for family in families), axis=1)
