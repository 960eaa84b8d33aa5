"""Preconditioned L-BFGS for a convex function, as steps that a caller evaluates in batches."""

from collections import deque
from collections.abc import Callable

import numpy as np

type Preconditioner = Callable[[np.ndarray], np.ndarray]

_MEMORY = 8
_MAX_STEP = 3.0  # In any coordinate.


def _compute_dot_product(first: np.ndarray, second: np.ndarray) -> float:
    """Not BLAS, whose rounding depends on the number of threads."""
    return float(np.einsum("ij,ij->", first, second))


class LBFGS:
    """Proposes points. A proposal that is no better is discarded, but it still measures the curvature."""

    def __init__(self, initial_scale: float) -> None:
        self._pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)
        self._initial_scale = initial_scale
        self._damping = 1.0

    def record_step(self, step: np.ndarray, gradient_change: np.ndarray, is_accepted: bool) -> None:
        if (curvature := _compute_dot_product(step, gradient_change)) > 0:
            self._pairs.append((step, gradient_change, curvature))
        self._damping = min(2 * self._damping, 1.0) if is_accepted else self._damping / 2

    def propose_step(self, gradient: np.ndarray, precondition: Preconditioner) -> tuple[np.ndarray, float]:
        """Return the step from the best point, and the decrease that the quadratic model predicts.

        `precondition` multiplies by a positive definite estimate of the inverse Hessian.
        """
        direction, coefficients, scale = -gradient, [], self._initial_scale
        for step, change, curvature in reversed(self._pairs):
            coefficients.append(_compute_dot_product(step, direction) / curvature)
            direction -= coefficients[-1] * change
        if self._pairs:
            _, change, curvature = self._pairs[-1]
            scale = curvature / _compute_dot_product(change, precondition(change))
        direction = scale * precondition(direction)
        for (step, change, curvature), coefficient in zip(self._pairs, reversed(coefficients), strict=True):
            direction += (coefficient - _compute_dot_product(change, direction) / curvature) * step
        decrease = -_compute_dot_product(gradient, direction) / 2
        return self._damping * direction.clip(-_MAX_STEP, _MAX_STEP), decrease
