"""CPDs whose size does not grow with the product of the parents' cardinalities.

Each is a sum of terms followed by a link function. Compiled kernels, the report's scripts and the result
files handle that one form, so a new kind of CPD needs no code there unless it needs a new link.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import ClassVar, NamedTuple, Self

import numpy as np

from bnspark.core.cpds.base import ConditionalDistribution, ParentStates
from bnspark.core.cpds.decision_tree import DecisionTree
from bnspark.core.cpds.piecewise_linear import IDENTITY, PiecewiseLinear


class Link(IntEnum):
    """How the sum of the terms gives the probability of each state."""

    IDENTITY = 0  # The sum is the probabilities.
    SOFTMAX = 1  # The sum is their logarithms, up to a constant.
    CUMULATIVE = 2  # The sum is log P(variable <= state), and may be -inf.
    NORMAL = 3  # The sum is the mean and the variance of a normal distribution that `thresholds` divide.


class Term(NamedTuple):
    tree: DecisionTree
    values: np.ndarray  # float64 [leaf, state], or [leaf, 2] under Link.NORMAL


@dataclass(frozen=True, eq=False)
class StructuredCPD(ConditionalDistribution):
    """P(variable | parents) = link(Σ over the terms of `values[leaf of the parents' states]`)."""

    link: ClassVar[Link]

    cardinalities: tuple[int, ...]  # Of each parent, then of the variable.
    terms: tuple[Term, ...]
    # Under Link.NORMAL, state i is the interval from thresholds[i - 1] to thresholds[i].
    # Under Link.CUMULATIVE, these are the states in ascending severity, if that is not their own order.
    thresholds: np.ndarray = field(default_factory=lambda: np.empty(0))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cardinalities

    @property
    def parameter_count(self) -> int:
        return sum(len(term.values) for term in self.terms) * (self.shape[-1] - 1)

    def get_residual_map(self) -> PiecewiseLinear:
        """Under Link.NORMAL, return the map that makes (threshold - mean) / deviation standard normal."""
        return IDENTITY

    def compute_probabilities(self, parent_states: ParentStates) -> np.ndarray:
        total = np.zeros(self.terms[0].values.shape[1])
        for addend in sorted(
            (term.values[term.tree.find_leaves(parent_states)] for term in self.terms), key=np.size
        ):
            total = total + addend
        row_shape = np.broadcast_shapes(*map(np.shape, parent_states))
        return np.broadcast_to(self._apply_link(total), (*row_shape, self.shape[-1]))

    def to_arrays(self) -> dict[str, np.ndarray]:
        trees = [term.tree for term in self.terms]
        return {
            "node_counts": np.array([len(tree.axes) for tree in trees], np.int64),
            "leaf_counts": np.array([len(term.values) for term in self.terms], np.int64),
            "axes": np.concatenate([tree.axes for tree in trees]),
            "branches": np.concatenate([tree.branches for tree in trees]),
            "values": np.concatenate([term.values.ravel() for term in self.terms]),
            "thresholds": self.thresholds,
        }

    @classmethod
    def from_arrays(cls, shape: tuple[int, ...], arrays: Mapping[str, np.ndarray]) -> Self:
        width = 2 if cls.link is Link.NORMAL else shape[-1]
        values = np.split(arrays["values"].reshape(-1, width), np.cumsum(arrays["leaf_counts"])[:-1])
        axes = np.split(arrays["axes"].astype(np.int32), np.cumsum(arrays["node_counts"])[:-1])
        terms, start = [], 0
        for node_axes, leaf_values in zip(axes, values, strict=True):
            offsets = np.cumsum([0, *np.take(shape, node_axes)], dtype=np.int32)
            branches = arrays["branches"][start : start + offsets[-1]].astype(np.int32)
            terms.append(Term(DecisionTree(node_axes, offsets, branches), leaf_values))
            start += int(offsets[-1])
        return cls(shape, tuple(terms), arrays["thresholds"])

    def _apply_link(self, total: np.ndarray) -> np.ndarray:
        match self.link:
            case Link.IDENTITY:
                return total
            case Link.SOFTMAX:
                weights = np.exp(total - total.max(axis=-1, keepdims=True))
                return weights / weights.sum(axis=-1, keepdims=True)
            case Link.CUMULATIVE:
                return np.diff(np.exp(total), prepend=0.0).clip(0)
            case Link.NORMAL:
                from scipy.special import ndtr

                residuals = (np.array([-np.inf, *self.thresholds, np.inf]) - total[..., :1]) / np.sqrt(
                    total[..., 1:]
                )
                bounds = self.get_residual_map()(residuals)
                # The upper tail is mirrored, because differences of numbers near 1 round to zero.
                lower, upper = np.diff(ndtr(bounds)), -np.diff(ndtr(-bounds))
                return np.where(bounds[..., :-1] > 0, upper, lower)


@dataclass(frozen=True, eq=False)
class TreeCPD(StructuredCPD):
    """One distribution for each leaf of a decision tree, the only term. It includes merged states."""

    kind = "tree"
    link = Link.IDENTITY

    def is_always_possible(self, state: int) -> bool:
        return bool(self.terms[0].values[:, state].all())


@dataclass(frozen=True, eq=False)
class AdditiveCPD(StructuredCPD):
    """A multinomial logistic model. Its terms are the intercept, main effects and interactions."""

    kind = "additive"
    link = Link.SOFTMAX

    def is_always_possible(self, state: int) -> bool:
        return True
