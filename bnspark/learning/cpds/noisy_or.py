"""Maximum likelihood for noisy-OR models, by Newton's method with non-negative hazards.

The loss is convex in the hazards, -log(1 - probability). See statistics/hazard_sums.py for the features.
"""

import math
from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from bnspark.statistics.block_statistics import BlockStatistics
from bnspark.statistics.hazard_sums import FamilyFeatures, HazardRequest, HazardSums, sum_hazard_derivatives

# Further negative rows for each feature, and positive ones for the leak, so that no probability is 0.
PRIOR_ROWS = 0.5
_TOLERANCE = 0.01  # Nats. A step that is predicted to gain less is the last one.
_MAX_EVALUATIONS = 60
_MIN_LEAK_RATIO = 0.25  # Of the leak after a step to that before it. The loss has a pole at a leak of 0.
_RIDGE = 1e-9  # Relative to the diagonal. The states of a parent are collinear with the leak.
_MIN_CURVATURE = 1e-6


class NoisyOrProblem(NamedTuple):
    state: int  # The child's state in the positive rows.
    negative_counts: np.ndarray  # [feature]: the negative rows that have the feature
    initial_hazards: np.ndarray
    is_free: np.ndarray  # [feature]. The other hazards stay 0.


class NoisyOrFit(NamedTuple):
    hazards: np.ndarray
    loss: float  # The negative log-likelihood in nats, of the rows and the prior's rows.


def fit_noisy_ors(
    statistics: BlockStatistics, features: FamilyFeatures, problems: Sequence[NoisyOrProblem]
) -> list[NoisyOrFit]:
    """Return the solution of each problem. Each pass serves all that have not converged."""
    solvers, fits = list(map(_minimize_loss, problems)), {}
    pending = {index: next(solver) for index, solver in enumerate(solvers)}
    while pending:
        requests = [HazardRequest(problems[index].state, hazards) for index, hazards in pending.items()]
        for index, sums in zip(
            list(pending), sum_hazard_derivatives(statistics, features, requests), strict=True
        ):
            try:
                pending[index] = solvers[index].send(sums)
            except StopIteration as stop:
                fits[index] = stop.value
                del pending[index]
    return [fits[index] for index in range(len(problems))]


def compute_prior_loss(hazards: np.ndarray) -> float:
    """Return the part of `NoisyOrFit.loss` that is due to the prior's rows."""
    return PRIOR_ROWS * (float(hazards.sum()) - math.log(-math.expm1(-hazards[0])))


def _minimize_loss(problem: NoisyOrProblem) -> Generator[np.ndarray, HazardSums, NoisyOrFit]:
    """Yield the hazards at which the sums are needed. A step that raises the loss is halved."""
    best, step = NoisyOrFit(problem.initial_hazards, math.inf), np.zeros(len(problem.is_free))
    for _ in range(_MAX_EVALUATIONS):
        hazards = np.maximum(best.hazards + step, 0)
        sums = yield hazards
        loss = sums.loss + float(problem.negative_counts @ hazards) + compute_prior_loss(hazards)
        if loss > best.loss + _TOLERANCE + 1e-14 * loss:
            step /= 2
            continue
        best = NoisyOrFit(hazards, loss)
        gradient, hessian = sums.gradient + problem.negative_counts + PRIOR_ROWS, sums.hessian
        leak_slope = 1 / math.expm1(hazards[0])
        gradient[0] -= PRIOR_ROWS * leak_slope
        hessian[0, 0] += PRIOR_ROWS * leak_slope * (1 + leak_slope)
        step = _compute_step(hazards, gradient, hessian, problem.is_free)
        if (gain := -float(step @ (gradient + hessian @ step / 2))) < _TOLERANCE:
            return NoisyOrFit(np.maximum(hazards + step, 0), loss - gain)
    return best


def _compute_step(
    hazards: np.ndarray, gradient: np.ndarray, hessian: np.ndarray, is_free: np.ndarray
) -> np.ndarray:
    """Return the step that minimizes the quadratic model within the bounds, as non-negative least squares."""
    free = np.flatnonzero(is_free & ((hazards > 0) | (gradient < 0)))
    norms = np.sqrt(np.maximum(hessian.diagonal()[free], _MIN_CURVATURE))
    correlations = hessian[np.ix_(free, free)] / np.outer(norms, norms)
    # Rounding can leave eigenvalues that are slightly negative.
    ridge = _RIDGE - 2 * min(np.linalg.eigvalsh(correlations)[0], 0)
    root = cholesky(correlations + ridge * np.eye(len(free)))
    bounds = np.where(free == 0, _MIN_LEAK_RATIO * hazards[0], 0)
    target = root @ ((hazards[free] - bounds) * norms) - solve_triangular(
        root, gradient[free] / norms, trans="T"
    )
    step = np.zeros(len(hazards))
    step[free] = bounds + nnls(root, target, maxiter=100 * len(free))[0] / norms - hazards[free]
    return step
