"""Tests on the row sample: of conditional independence, and of joint normality."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc

from bnspark.learning.continuous.linear_scores import to_nested_families
from bnspark.learning.continuous.regression import RESPONSE_COUNT, run_regressions
from bnspark.learning.continuous.sample_model import SampleModel
from bnspark.learning.structure.families import get_last_two

_FAMILYWISE_ALPHA = 1e-4


def compute_test_statistics(model: SampleModel, tests: np.ndarray) -> np.ndarray:
    """Return [3, test]: the statistic, the degrees of freedom and the rows of each test (Z..., X, Y).

    X is added to an additive regression of Y on Z, and the reverse. The more significant of the two counts.
    """
    x, y = get_last_two(tests)
    forward, backward = (
        _run_addition_tests(model, *to_nested_families(tests, *ends)) for ends in ((x, y), (y, x))
    )
    forward_excess, backward_excess = (
        (statistic - dof) / np.sqrt(np.maximum(dof, 1)) for statistic, dof, _ in (forward, backward)
    )
    return np.where(forward_excess >= backward_excess, forward, backward)


def find_gaussian_variables(model: SampleModel) -> list[int]:
    """Return the variables that appear jointly normal, and independent of all other variables."""
    variable_count = len(model.table.columns)
    is_normal = np.array([model.features[variable].is_normal for variable in range(variable_count)])
    if not is_normal.any():
        return []
    # The ordered pairs (child, parent) with a normal member.
    pairs = np.argwhere((is_normal | is_normal[:, None]) & ~np.eye(variable_count, dtype=bool))
    alpha = _FAMILYWISE_ALPHA / max(len(pairs), 1)
    statistic, dof, _ = _run_addition_tests(model, pairs, pairs[:, :1])
    adjacency = np.zeros((variable_count, variable_count), bool)
    adjacency[*pairs.T] = (dof > 0) & (chdtrc(np.maximum(dof, 1), statistic) < alpha)

    pairs = pairs[is_normal[pairs].all(axis=1)]
    fits = run_regressions(model.get_covariance()[None], model.layout, pairs)
    shares, counts = np.maximum(1 - fits.explained[..., 0], 1e-6), fits.predictor_counts
    row_counts = np.maximum(model.sample.effective_count - counts[:, 1:] - 2, 0)
    statistic, dof = row_counts * np.log(shares[:, :1] / shares[:, 1:]), counts[:, 1:] - counts[:, :1]
    is_normal[pairs[(chdtrc(np.maximum(dof, 1), statistic) < alpha).any(axis=1)]] = False

    _, components = connected_components(adjacency, directed=False)
    return np.flatnonzero(~np.isin(components, components[~is_normal])).tolist()


def _run_addition_tests(model: SampleModel, families: np.ndarray, reduced: np.ndarray) -> np.ndarray:
    """Return [3, test] for the likelihood ratios. A numeric child is represented by its normal scores."""
    results = np.zeros((3, len(families)))
    subjects = np.where(np.isin(families[:, 0], list(model.table.intervened)), families[:, 0], -1)
    for subject in np.unique(subjects).tolist():
        indices = np.flatnonzero(subjects == subject)
        child, covariance = families[indices, 0], model.get_covariance(subject)
        after, before = (
            run_regressions(covariance[None], model.layout, rows[indices]) for rows in (families, reduced)
        )
        responses, counts = np.arange(after.explained.shape[2]), model.layout[child, RESPONSE_COUNT, None]
        is_used = np.where(
            model.table.is_measurement[child, None], responses == counts - 1, responses < counts
        )
        after_share, before_share = (np.maximum(1 - fit.explained[:, -1], 1e-6) for fit in (after, before))
        row_count = model.sample.effective_count * model.select_rows(subject).mean()
        residual_dof = np.maximum(row_count - after.predictor_counts[:, -1] - 1, 0)
        results[0, indices] = residual_dof * (np.log(before_share / after_share) * is_used).sum(axis=1).clip(
            0
        )
        results[1, indices] = (after.predictor_counts - before.predictor_counts)[:, -1] * is_used.sum(axis=1)
        results[2, indices] = row_count
    return results
