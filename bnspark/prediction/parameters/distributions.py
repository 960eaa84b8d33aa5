"""CPDs whose parameters are probabilities, in one distribution for each leaf: tables, trees and noisy-MAX."""

from abc import abstractmethod

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.noisy_max import NoisyMaxCPD
from bnspark.core.cpds.structured import TreeCPD
from bnspark.prediction.parameters.base import (
    MIN_PROBABILITY,
    FamilyRows,
    ParameterLabel,
    Parameters,
    TrainingRows,
    compute_laplace_variance,
    create_design,
    find_leaves,
    list_leaf_states,
)


class ProbabilityParameters(Parameters):
    """When one probability changes, the others of its distribution keep their ratios."""

    probabilities: np.ndarray  # [leaf, state]

    @abstractmethod
    def compute_scores(self, rows: FamilyRows) -> sparse.csr_array:
        """Return [row, parameter]: ∂ log P(child | parents), as if the probabilities were unconstrained."""

    def compute_gradient(self, rows: FamilyRows, weights: np.ndarray) -> np.ndarray:
        partials = self._compute_partials(rows, weights)
        # Where a state is certain, the others share the change equally.
        shares = np.maximum(self.probabilities, MIN_PROBABILITY)[..., None]
        others = _reduce_others(np.add, shares * partials) / np.maximum(
            _reduce_others(np.add, shares), MIN_PROBABILITY
        )
        return (partials - others).reshape(self.probabilities.size, -1)

    @property
    def first_reported_state(self) -> int:
        return int(self.probabilities.shape[1] <= 2)

    def _compute_partials(self, rows: FamilyRows, weights: np.ndarray) -> np.ndarray:
        return np.reshape(self.compute_scores(rows).T @ weights, (*self.probabilities.shape, -1))


class DirichletParameters(ProbabilityParameters):
    """Each row uses one leaf, so the leaves have independent Dirichlet posteriors."""

    shape: tuple[int, ...]

    @abstractmethod
    def find_leaves(self, rows: FamilyRows) -> np.ndarray:
        """Return the leaf of each row."""

    @abstractmethod
    def count_rows(self, training: TrainingRows) -> np.ndarray:
        """Return the training rows as [leaf, state]."""

    def compute_concentrations(self, training: TrainingRows) -> np.ndarray:
        """Return the parameters of the posteriors, as [leaf, state]."""
        return self.count_rows(training) + training.prior_weight / self.shape[-1]

    def find_table_leaves(self) -> np.ndarray:
        """Return the leaf of each joint state of the parents, with one axis for each."""
        states = np.indices((*self.shape[:-1], 1)).reshape(len(self.shape), -1)
        return self.find_leaves(FamilyRows(states, ())).reshape(self.shape[:-1])

    def compute_scores(self, rows: FamilyRows) -> sparse.csr_array:
        cells = (self.find_leaves(rows) * self.shape[-1] + rows.states[-1])[:, None]
        probabilities = np.maximum(self.probabilities.ravel()[cells], MIN_PROBABILITY)
        return create_design(cells, 1 / probabilities, self.probabilities.size)

    def compute_variance(self, rows: FamilyRows, weights: np.ndarray, training: TrainingRows) -> np.ndarray:
        partials, concentrations = (
            self._compute_partials(rows, weights),
            self.compute_concentrations(training),
        )
        totals = concentrations.sum(axis=1, keepdims=True)
        # A sample estimates a partial derivative only as well as the stored probability allows.
        means = (self.probabilities if rows.is_sampled else concentrations / totals)[..., None]
        deviations = partials - (means * partials).sum(axis=1, keepdims=True)
        return ((means * deviations**2).sum(axis=1) / (totals + 1)).sum(axis=0)


class TableParameters(DirichletParameters):
    def __init__(self, cpd: ConditionalDistribution) -> None:
        self.shape, self.probabilities = cpd.shape, cpd.to_table().reshape(-1, cpd.shape[-1])

    def find_leaves(self, rows: FamilyRows) -> np.ndarray:
        return np.ravel_multi_index(tuple(rows.states), self.shape) // self.shape[-1]

    def count_rows(self, training: TrainingRows) -> np.ndarray:
        assert training.counts is not None
        return training.counts.reshape(self.probabilities.shape)

    def get_label(self, index: int) -> ParameterLabel:
        *parent_states, state = map(int, np.unravel_index(index, self.shape))
        context = {axis: [parent_state] for axis, parent_state in enumerate(parent_states)}
        return ParameterLabel("probability", self.probabilities.flat[index], state, context)


class TreeParameters(DirichletParameters):
    def __init__(self, cpd: TreeCPD) -> None:
        self.shape, ((self.tree, self.probabilities),) = cpd.shape, cpd.terms

    def find_leaves(self, rows: FamilyRows) -> np.ndarray:
        return find_leaves(self.tree, rows)

    def count_rows(self, training: TrainingRows) -> np.ndarray:
        if training.counts is None:
            leaves = self.find_leaves(training.draw_sample())
            fractions = np.bincount(leaves, minlength=len(self.probabilities)) / len(leaves)
            return training.row_count * fractions[:, None] * self.probabilities
        counts = np.zeros(self.probabilities.shape)
        np.add.at(counts, self.find_table_leaves(), training.counts)
        return counts

    def get_label(self, index: int) -> ParameterLabel:
        leaf, state = divmod(index, self.shape[-1])
        context = list_leaf_states(self.tree, self.shape, leaf)
        return ParameterLabel("probability", self.probabilities[leaf, state], state, context)


class NoisyMaxParameters(ProbabilityParameters):
    """The leaves are the leak, then the states of each parent."""

    def __init__(self, cpd: NoisyMaxCPD) -> None:
        self.probabilities, self.order = np.vstack([cpd.leak, *cpd.effects]), list(cpd.severity_order)
        self.starts = np.cumsum([0, 1, *cpd.shape[:-1]])[:-1]

    def compute_scores(self, rows: FamilyRows) -> sparse.csr_array:
        cardinality, ranks = len(self.order), np.argsort(self.order)
        leaves = self.starts + np.vstack([0 * rows.states[-1], rows.states[:-1]]).T  # [row, cause]
        rank = ranks[rows.states[-1]][:, None]
        cumulative = np.pad(self.probabilities[:, self.order].cumsum(axis=1), ((0, 0), (1, 0)))
        # The probabilities that all other causes stay at or below the child's state, and below it.
        at_most, below = (_reduce_others(np.multiply, cumulative[leaves, rank + offset]) for offset in (1, 0))
        probability = cumulative[leaves, rank + 1].prod(axis=1) - cumulative[leaves, rank].prod(axis=1)
        partials = at_most[..., None] * (ranks <= rank[..., None]) - below[..., None] * (
            ranks < rank[..., None]
        )
        scores = partials.reshape(len(leaves), -1) / np.maximum(probability, MIN_PROBABILITY)[:, None]
        cells = leaves[..., None] * cardinality + np.arange(cardinality)
        return create_design(cells.reshape(scores.shape), scores, self.probabilities.size)

    def compute_variance(self, rows: FamilyRows, weights: np.ndarray, training: TrainingRows) -> np.ndarray:
        def compute_information(sample: FamilyRows) -> np.ndarray:
            scores = self.compute_scores(sample)
            # A row of probability zero has unbounded scores, and carries no information.
            scores.data = np.where(abs(scores.data) < MIN_PROBABILITY**-0.5, scores.data, 0)
            return np.asarray((scores.T @ scores).toarray() / scores.shape[0])

        prior = block_diag(*(np.diag(row) - np.outer(row, row) for row in self.probabilities))
        gradient = self.compute_scores(rows).T @ weights
        return compute_laplace_variance(gradient, compute_information, rows, training, prior)

    def get_label(self, index: int) -> ParameterLabel:
        leaf, state = divmod(index, len(self.order))
        cause = int(np.searchsorted(self.starts, leaf, "right")) - 1
        context = {cause - 1: [leaf - int(self.starts[cause])]} if cause else {}
        return ParameterLabel("effect" if cause else "leak", self.probabilities[leaf, state], state, context)


def _reduce_others(operation: np.ufunc, operands: np.ndarray) -> np.ndarray:
    """Reduce axis 1 without each operand in turn. Undoing it afterwards would lose small terms and zeros."""
    result = np.full(operands.shape, float(operation.identity))
    result[:, 1:] = operation.accumulate(operands[:, :-1], axis=1)
    result[:, :-1] = operation(result[:, :-1], operation.accumulate(operands[:, :0:-1], axis=1)[:, ::-1])
    return result
