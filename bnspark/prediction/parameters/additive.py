"""The weights of an additive CPD, whose posterior is normal by Laplace's approximation."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.special import softmax

from bnspark.core.cpds.structured import AdditiveCPD
from bnspark.prediction.parameters.base import (
    FamilyRows,
    ParameterLabel,
    Parameters,
    TrainingRows,
    create_design,
    find_leaves,
    list_leaf_states,
)

_INTERCEPT_VARIANCE = 100.0
_PRIOR_ROUNDS = 30
_MAX_SOLVER_STEPS = 40
_SOLVER_TOLERANCE = 0.005  # The relative increase of a variance at which conjugate gradients stop.
_MAX_SAMPLE_CELLS = 1 << 19  # Rows × states. It bounds the time for a variable with many states.


class AdditiveParameters(Parameters):
    """The parameters are [leaf, state], with the leaves of all terms in order."""

    def __init__(self, cpd: AdditiveCPD) -> None:
        self.cpd, self.values = cpd, np.vstack([term.values for term in cpd.terms])
        self.starts = np.cumsum([0, *(len(term.values) for term in cpd.terms)])

    def compute_gradient(self, rows: FamilyRows, weights: np.ndarray) -> np.ndarray:
        design, probabilities = self._evaluate_rows(rows)
        residuals = -probabilities
        residuals[np.arange(len(residuals)), rows.states[-1]] += 1
        return np.column_stack([(design.T @ (column[:, None] * residuals)).ravel() for column in weights.T])

    def compute_variance(self, rows: FamilyRows, weights: np.ndarray, training: TrainingRows) -> np.ndarray:
        sample = training.draw_sample().select_rows(slice(_MAX_SAMPLE_CELLS // self.cpd.shape[-1]))
        design, probabilities = self._evaluate_rows(sample)
        row_weight = training.row_count / len(probabilities)
        diagonal = row_weight * (design.T @ (probabilities * (1 - probabilities)))
        precisions = self._estimate_prior_precisions(diagonal)

        def multiply_hessian(direction: np.ndarray) -> np.ndarray:
            changes = probabilities * (design @ direction)
            changes -= probabilities * changes.sum(axis=1, keepdims=True)
            return np.asarray(row_weight * (design.T @ changes) + precisions * direction)

        gradients = self.compute_gradient(rows, weights).T.reshape(-1, *self.values.shape)
        return np.array(
            [
                _compute_inverse_form(multiply_hessian, diagonal + precisions, gradient)
                for gradient in gradients
            ]
        )

    def get_label(self, index: int) -> ParameterLabel:
        leaf, state = divmod(index, self.cpd.shape[-1])
        term = int(np.searchsorted(self.starts, leaf, "right")) - 1
        context = list_leaf_states(self.cpd.terms[term].tree, self.cpd.shape, leaf - int(self.starts[term]))
        return ParameterLabel("logit", self.values[leaf, state], state, context)

    @property
    def first_reported_state(self) -> int:
        return int(self.cpd.shape[-1] <= 2)

    def _evaluate_rows(self, rows: FamilyRows) -> tuple[sparse.csr_array, np.ndarray]:
        """Return the indicators [row, leaf] and the probabilities [row, state]."""
        leaves = np.column_stack([find_leaves(term.tree, rows) for term in self.cpd.terms])
        design = create_design(leaves + self.starts[:-1], 1.0, len(self.values))
        return design, softmax(design @ self.values, axis=1)

    def _estimate_prior_precisions(self, information: np.ndarray) -> np.ndarray:
        """Return [leaf, 1]. A result does not store each term's prior variance, so EM recovers it."""
        squares = (self.values - self.values.mean(axis=1, keepdims=True)) ** 2
        sizes, variances = np.diff(self.starts), np.ones((len(self.values), 1))
        for _ in range(_PRIOR_ROUNDS):
            moments = (squares + 1 / (information + 1 / variances)).mean(axis=1)
            term_variances = np.add.reduceat(moments, self.starts[:-1]) / sizes
            variances = np.repeat(np.where(sizes > 1, term_variances, _INTERCEPT_VARIANCE), sizes)[:, None]
        return 1 / variances


def _compute_inverse_form(
    multiply: Callable[[np.ndarray], np.ndarray], diagonal: np.ndarray, vector: np.ndarray
) -> float:
    """Return vᵀ H⁻¹ v by preconditioned conjugate gradients.

    The form converges long before the solution does, which is all that SciPy's solver can test.
    """
    residual, direction, total = vector, vector / diagonal, 0.0
    norm = float(np.vdot(residual, direction))
    for _ in range(_MAX_SOLVER_STEPS):
        if norm <= 0:
            break
        product = multiply(direction)
        step = norm / float(np.vdot(direction, product))
        total += step * norm
        if step * norm < _SOLVER_TOLERANCE * total:
            break
        residual = residual - step * product
        previous_norm, norm = norm, float(np.vdot(residual, residual / diagonal))
        direction = residual / diagonal + norm / previous_norm * direction
    return total
