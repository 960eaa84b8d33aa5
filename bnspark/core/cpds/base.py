"""The interface of conditional probability distributions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import ClassVar, Self

import numpy as np

type Factor = tuple[Sequence[int], np.ndarray]  # A scope, and a table with one axis for each variable in it.
type ParentStates = Sequence[np.ndarray]  # One integer array for each parent. They broadcast together.
# Takes the parents' states, the buffers and an int32 output array, which it fills with sampled states.
type StateSampler = Callable[[ParentStates, "SamplingBuffers", np.ndarray], None]


class SamplingBuffers:
    """Arrays of `row_count` elements that all variables reuse, since page faults cost more than sampling."""

    def __init__(self, row_count: int) -> None:
        self.uniform = np.empty(row_count)  # The input: one random number in [0, 1) for each row.
        self.scratch_indices = np.empty(row_count, np.intp)
        self.scratch_values = np.empty(row_count)


class ConditionalDistribution(ABC):
    """P(variable | parents), with the parents in the order that the network lists them.

    A subclass implements `shape` and `compute_probabilities`, and may override the other methods for speed.
    Instances must be immutable and picklable, since threads share them and executors receive them.
    """

    kind: ClassVar[str] = "table"  # The name in results. A CPD of the kind "table" is stored as its table.

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The cardinality of each parent, then that of the variable."""

    @abstractmethod
    def compute_probabilities(self, parent_states: ParentStates) -> np.ndarray:
        """Return P(state | `parent_states`) as float64: the parents' broadcast axes, then the state axis."""

    @property
    def parameter_count(self) -> int:
        """The number of free parameters."""
        return prod(self.shape[:-1]) * (self.shape[-1] - 1)

    def compute_log_probability(self, parent_states: ParentStates, state: int) -> np.ndarray:
        """Return log P(`state` | `parent_states`), which is -inf where the probability is zero."""
        return compute_log(self.compute_probabilities(parent_states)[..., state])

    def is_always_possible(self, state: int) -> bool:
        """Return True only if P(`state` | parents) > 0 for all parent states. Inference then prunes more."""
        return False

    def create_sampler(self) -> StateSampler:
        """Return a picklable function that samples states by inverting the cumulative distribution."""
        return self._sample_states

    def to_factor(self, family: Sequence[int], assignments: Mapping[int, int]) -> Factor:
        """Return the factor over `family` (the parents, then the variable), reduced by `assignments`.

        Assigned variables are left out of the scope. Callers must not modify the table.
        """
        scope = [variable for variable in family if variable not in assignments]
        *parent_indices, states = (
            [assignments[variable]] if variable in assignments else list(range(cardinality))
            for variable, cardinality in zip(family, self.shape, strict=True)
        )
        table = self.compute_probabilities(np.ix_(*parent_indices))[..., states]
        table = np.broadcast_to(table, (*map(len, parent_indices), len(states)))
        return scope, table[tuple(0 if variable in assignments else slice(None) for variable in family)]

    def to_table(self) -> np.ndarray:
        """Return the float64 probabilities as a dense array of `shape`. Callers must not modify it."""
        return self.to_factor(range(len(self.shape)), {})[1]

    def to_cells(self) -> np.ndarray:
        """Return the probabilities as a result stores them: flat, with the variable's state changing fastest.

        `TabularCPD.from_cells` reads them back.
        """
        return self.to_table().ravel()

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the parameters as named flat arrays of integers or floats, for `from_arrays`."""
        raise NotImplementedError

    @classmethod
    def from_arrays(cls, shape: tuple[int, ...], arrays: Mapping[str, np.ndarray]) -> Self:
        """Return the inverse of `to_arrays`. Raises KeyError or ValueError if `arrays` are inconsistent."""
        raise NotImplementedError

    def _sample_states(self, parent_states: ParentStates, buffers: SamplingBuffers, out: np.ndarray) -> None:
        out[:] = sample_categorical(self.compute_probabilities(parent_states), buffers.uniform)[0]


def sample_categorical(weights: np.ndarray, uniform: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a state for each number in `uniform`, and the totals of `weights` ([row, state] or [state])."""
    cumulative = np.cumsum(weights, axis=-1)
    totals = cumulative[..., -1]
    return ((uniform * totals)[:, None] >= cumulative[..., :-1]).sum(axis=1), totals


def compute_log(probabilities: np.ndarray) -> np.ndarray:
    """Return the natural logarithm, with -inf for zero and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)
