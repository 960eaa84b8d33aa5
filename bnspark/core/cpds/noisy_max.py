"""The leaky noisy-MAX CPD. Noisy-OR is the case of two states.

Each parent, and the leak, independently produces a state, and the variable takes the most severe of them.
The probabilities are Díez's net parameters: those of a parent do not include the leak.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bnspark.core.cpds.base import ParentStates, compute_log
from bnspark.core.cpds.decision_tree import DecisionTree
from bnspark.core.cpds.structured import Link, StructuredCPD, Term


@dataclass(frozen=True, eq=False)
class NoisyMaxCPD(StructuredCPD):
    """Build one with `from_effects`. The first term is the leak, and each parent has one further term.

    A term holds log P(at most as severe as the state), and `thresholds` holds `severity_order`.
    """

    kind = "noisy-max"
    link = Link.CUMULATIVE

    @classmethod
    def from_effects(
        cls, leak: np.ndarray, effects: Sequence[np.ndarray], severity_order: Sequence[int] | None = None
    ) -> Self:
        """Return the CPD in which state s of parent i produces a state drawn from `effects[i][s]`.

        `leak` is the distribution when no parent has an effect. `severity_order` lists the variable's states
        from off to the most severe, and defaults to their own order.
        """
        order = np.arange(len(leak)) if severity_order is None else np.array(severity_order)
        trees = _create_trees([len(effect) for effect in effects])
        values = (_accumulate_log(np.atleast_2d(rows), order) for rows in (leak, *effects))
        return cls((*map(len, effects), len(leak)), tuple(map(Term, trees, values)), order.astype(float))

    @classmethod
    def from_arrays(cls, shape: tuple[int, ...], arrays: Mapping[str, np.ndarray]) -> Self:
        cpd = super().from_arrays(shape, arrays)
        if len(cpd.thresholds) != shape[-1]:
            raise ValueError("expected the order of severity of all states")
        for term, tree, leaf_count in zip(
            cpd.terms, _create_trees(shape[:-1]), (1, *shape[:-1]), strict=True
        ):
            is_same_tree = np.array_equal(term.tree.axes, tree.axes) and np.array_equal(
                term.tree.branches, tree.branches
            )
            if not is_same_tree or len(term.values) != leaf_count:
                raise ValueError("expected the leak, then a term for each parent with a leaf for each state")
        return cpd

    @property
    def severity_order(self) -> tuple[int, ...]:
        """The variable's states, from off to the most severe."""
        return tuple(map(int, self.thresholds))

    @property
    def leak(self) -> np.ndarray:
        """The distribution of the variable when no parent has an effect."""
        return self._to_probabilities(self.terms[0].values[0])

    @property
    def effects(self) -> tuple[np.ndarray, ...]:
        """For each parent, [its state, the variable's state]: what it would produce as the only cause."""
        return tuple(self._to_probabilities(term.values) for term in self.terms[1:])

    @property
    def parameter_count(self) -> int:
        return (1 + sum(cardinality - 1 for cardinality in self.shape[:-1])) * (self.shape[-1] - 1)

    def compute_probabilities(self, parent_states: ParentStates) -> np.ndarray:
        addends = (term.values[states] for term, states in zip(self.terms[1:], parent_states, strict=True))
        return self._to_probabilities(sum(addends, self.terms[0].values[0]))

    def is_always_possible(self, state: int) -> bool:
        lowest_total = sum(term.values[:, state].min() for term in self.terms)
        return bool(self.leak[state] * np.exp(lowest_total) > np.finfo(float).eps)

    def _to_probabilities(self, log_cumulative: np.ndarray) -> np.ndarray:
        order = list(self.severity_order)
        return np.diff(np.exp(log_cumulative[..., order]), prepend=0.0).clip(0)[..., np.argsort(order)]


def _create_trees(parent_cardinalities: Sequence[int]) -> list[DecisionTree]:
    return [
        DecisionTree.from_groups([], []),
        *(
            DecisionTree.from_groups([axis], [np.arange(size)])
            for axis, size in enumerate(parent_cardinalities)
        ),
    ]


def _accumulate_log(probabilities: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return log P(at most as severe as the state), in the shape of `probabilities` [row, state]."""
    cumulative = probabilities[:, order].cumsum(axis=1)
    return compute_log(cumulative / cumulative[:, -1:])[:, np.argsort(order)]
