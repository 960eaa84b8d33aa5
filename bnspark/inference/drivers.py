"""Rank the drivers of a target: the other variables, by their mutual information with it."""

from typing import NamedTuple

import numpy as np

from bnspark.inference.base import InferenceEngine, Posterior, compute_jackknife_error
from bnspark.inference.evidence import Evidence

_SIGNIFICANT_DECIMALS = 12  # Smaller differences are rounding errors, which must not affect the ranking.


class Driver(NamedTuple):
    variable: int
    bits: float  # The mutual information with the target.
    standard_error: float | None  # None unless the engine gave replicates of its estimate.


def rank_drivers(engine: InferenceEngine, target: int, evidence: Evidence) -> list[Driver]:
    """Return the unassigned variables in descending order of I(variable; `target` | `evidence`)."""
    unassigned = evidence.list_unassigned(len(engine.network.names))
    variables = [variable for variable in unassigned if variable != target]
    if not variables:
        return []
    posteriors = engine.compute_posteriors([(target, variable) for variable in variables], evidence)
    return sorted(map(_measure_driver, variables, posteriors), key=lambda driver: -driver.bits)


def compute_entropy(distribution: np.ndarray) -> float:
    """Return the entropy of `distribution` in bits."""
    probabilities = distribution[distribution > 0]
    return abs(float(probabilities @ np.log2(probabilities)))


def _measure_driver(variable: int, joint: Posterior) -> Driver:
    """Sampling noise inflates mutual information, so the jackknife estimate of that bias is subtracted."""
    bits, error = _compute_mutual_information(joint.probabilities), None
    if joint.replicates is not None:
        replicates = np.array(list(map(_compute_mutual_information, joint.replicates)))
        bits -= (len(replicates) - 1) * (float(replicates.mean()) - bits)
        error = float(compute_jackknife_error(replicates))
    return Driver(variable, max(0.0, round(bits, _SIGNIFICANT_DECIMALS)), error)


def _compute_mutual_information(joint: np.ndarray) -> float:
    return compute_entropy(joint.sum(axis=0)) + compute_entropy(joint.sum(axis=1)) - compute_entropy(joint)
