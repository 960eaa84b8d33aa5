"""The interface through which answers are differentiated with respect to the parameters of a CPD.

The gradient of a posterior expectation E[f] is Σ over rows of weight × score, where a row is a joint state of
the family, its weight is P(row | evidence) (E[f | row] - E[f]), and its score is ∂ log P(child | parents).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bnspark.core.cpds.decision_tree import DecisionTree

# Stands in for a probability of zero. A joint probability is linear in it, so the quotient stays exact.
MIN_PROBABILITY = 1e-60
# The evidence of a query counts as this many training rows, which bounds the variance of a parameter that the
# forward sample never reaches.
_QUERY_ROWS = 0.25
_FLAT_PRIOR_RATIO = 1e8


class FamilyRows(NamedTuple):
    """Joint states of the parents and then the child."""

    states: np.ndarray  # [member, row]
    values: Sequence[np.ndarray | None]  # For each member, its values if they are known.
    is_sampled: bool = False  # Otherwise the rows enumerate all joint states.

    def select_rows(self, rows: slice) -> "FamilyRows":
        values = [None if column is None else column[rows] for column in self.values]
        return FamilyRows(self.states[:, rows], values, self.is_sampled)


class TrainingRows(NamedTuple):
    """What is known about the rows from which a CPD was estimated."""

    row_count: float
    counts: np.ndarray | None  # Shaped like the CPD. None if it is too large to expand.
    draw_sample: Callable[[], FamilyRows]  # Rows from the network, which stand in for the training rows.
    prior_weight: float  # Of a uniform Dirichlet prior on each distribution.


class ParameterLabel(NamedTuple):
    role: str  # Such as "probability" or "slope".
    value: float
    state: int | None  # The child's state that the parameter concerns.
    context: dict[int, list[int]]  # Where it applies: the states of some parents, by axis.
    axis: int | None = None  # The parent whose value it multiplies.


class Parameters(ABC):
    """The parameters of one CPD, as a flat vector."""

    @abstractmethod
    def compute_gradient(self, rows: FamilyRows, weights: np.ndarray) -> np.ndarray:
        """Return the derivatives [parameter, output], given `weights` [row, output]."""

    @abstractmethod
    def compute_variance(self, rows: FamilyRows, weights: np.ndarray, training: TrainingRows) -> np.ndarray:
        """Return the posterior variance of each output, to first order in these parameters."""

    @abstractmethod
    def get_label(self, index: int) -> ParameterLabel:
        """Return the meaning and the value of a parameter."""

    @property
    def first_reported_state(self) -> int:
        """The parameters of earlier states are redundant, and are left out of a ranking."""
        return 0


def find_leaves(tree: DecisionTree, rows: FamilyRows) -> np.ndarray:
    """Return the leaf of each row."""
    return np.broadcast_to(tree.find_leaves(list(rows.states)), rows.states.shape[1])


def create_design(columns: np.ndarray, entries: np.ndarray | float, column_count: int) -> sparse.csr_array:
    """Return the sparse matrix that has `entries` in `columns` [row, entry]."""
    offsets = np.arange(len(columns) + 1) * columns.shape[1]
    data = np.broadcast_to(entries, columns.shape).ravel()
    return sparse.csr_array((data, columns.ravel(), offsets), (len(columns), column_count))


def compute_laplace_variance(
    gradient: np.ndarray,
    compute_information: Callable[[FamilyRows], np.ndarray],
    rows: FamilyRows,
    training: TrainingRows,
    prior_covariance: np.ndarray | None = None,
) -> np.ndarray:
    """Return gᵀ (C⁻¹ + H)⁻¹ g for each column g of `gradient`, with the Fisher information H.

    `compute_information` gives the mean over some rows. The prior covariance C is flat by default.
    """
    information = training.row_count * compute_information(training.draw_sample())
    information += _QUERY_ROWS * compute_information(rows)
    if prior_covariance is None:
        diagonal = information.diagonal()
        prior_covariance = np.diag(_FLAT_PRIOR_RATIO / np.where(diagonal > 0, diagonal, np.inf))
    system = np.eye(len(information)) + prior_covariance @ information  # C may be singular.
    return (gradient * np.linalg.solve(system, prior_covariance @ gradient)).sum(axis=0).clip(0)


def list_leaf_states(tree: DecisionTree, shape: Sequence[int], leaf: int) -> dict[int, list[int]]:
    """Return the states of each parent that occur on the paths to `leaf`, unless all of them do."""
    starts = np.cumsum([0, *(shape[axis] for axis in tree.scope)])
    ranges = {axis: slice(starts[index], starts[index + 1]) for index, axis in enumerate(tree.scope)}
    masks = np.zeros((len(tree.axes) + 1, starts[-1]), bool)  # By node. The last is that of the leaf.
    masks[0] = True
    branch_nodes = np.repeat(np.arange(len(tree.axes)), np.diff(tree.offsets))
    ancestors = frontier = np.array([~leaf])
    while len(frontier):
        frontier = np.unique(branch_nodes[np.isin(tree.branches, frontier)])
        ancestors = np.union1d(ancestors, frontier)
    for node in ancestors[1:]:
        branches = tree.branches[tree.offsets[node] : tree.offsets[node + 1]]
        for successor in np.intersect1d(branches, ancestors):
            mask = masks[node].copy()
            mask[ranges[tree.axes[node]]] &= branches == successor
            masks[max(successor, -1)] |= mask
    selected = {axis: masks[-1, states] for axis, states in ranges.items()}
    return {axis: np.flatnonzero(mask).tolist() for axis, mask in selected.items() if not mask.all()}
