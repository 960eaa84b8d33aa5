"""Predictions under a cost matrix, which is float64 [actual class, predicted class]."""

import numpy as np

_TIE_TOLERANCE = 1e-12  # Relative to the largest cost.


def minimize_expected_cost(costs: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the class of least expected cost for each column of `probabilities` [class, row], and that cost.

    Among classes equal up to rounding, the first wins.
    """
    # BLAS would round a row differently depending on its position in the batch.
    expected = np.einsum("ap,a...->p...", costs, np.ascontiguousarray(probabilities))
    minimum = expected.min(axis=0)
    return (expected <= minimum + _TIE_TOLERANCE * np.abs(costs).max()).argmax(axis=0), minimum
