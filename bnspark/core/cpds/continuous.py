"""The interface of CPDs that describe a variable's value, and not only its bin."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnspark.core.cpds.base import ParentStates

# One float array for each parent, which broadcasts with the states. NaN, or None for a whole parent, means
# that only the state is known. A parent that is not in `value_axes` is never read.
type ParentValues = Sequence[np.ndarray | None]


class LinearGaussianForm(NamedTuple):
    """value ~ Normal(intercept + Σ slope × parent's value, variance), for each joint discrete state."""

    discrete_axes: tuple[int, ...]  # The parents whose states index the arrays, ascending.
    continuous_axes: tuple[int, ...]  # The parents whose values have slopes, ascending.
    intercepts: np.ndarray  # One axis for each of `discrete_axes`.
    slopes: np.ndarray  # The same axes, then one entry for each of `continuous_axes`.
    variances: np.ndarray  # Shaped like `intercepts`.


class ValueDistribution(ABC):
    """The distribution of a variable's value in each of some rows. Arguments broadcast with the rows."""

    @abstractmethod
    def compute_log_density(self, values: np.ndarray | float) -> np.ndarray:
        """Return the natural logarithm of the density at `values`."""

    @abstractmethod
    def compute_cumulative(self, values: np.ndarray | float) -> np.ndarray:
        """Return P(value <= `values`)."""

    @abstractmethod
    def compute_quantile(self, levels: np.ndarray | float) -> np.ndarray:
        """Return the inverse of `compute_cumulative`. Uniform random `levels` give a sample."""

    @abstractmethod
    def compute_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the variance of each row."""


class ContinuousDistribution(ABC):
    """p(value | parents). A subclass is also a `ConditionalDistribution` over the variable's bins."""

    @property
    @abstractmethod
    def value_axes(self) -> tuple[int, ...]:
        """The positions of the parents whose values matter beyond their states, ascending."""

    @abstractmethod
    def condition_on(self, parent_states: ParentStates, parent_values: ParentValues) -> ValueDistribution:
        """Return the distribution of the value in each row. Every state must be valid."""

    def to_linear_form(self) -> LinearGaussianForm | None:
        """Return the CPD as a conditional linear Gaussian, or None if it is not one."""
        return None
