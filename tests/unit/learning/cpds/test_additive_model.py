import numpy as np
import pytest
from scipy.special import expit, logsumexp
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from bnspark.learning.cpds.additive_model import AdditiveModel, fit_weights
from bnspark.learning.cpds.lbfgs import LBFGS
from bnspark.learning.cpds.term_columns import TermColumns
from bnspark.statistics.block_statistics import create_statistics_from_codes
from bnspark.statistics.residuals import sum_residuals


def create_model(codes, cardinalities):
    """Return a model of column 0 without terms, and the statistics of `codes`."""
    marginals = [
        np.bincount(column, minlength=size) for column, size in zip(codes.T, cardinalities, strict=True)
    ]
    columns = TermColumns.from_marginals(
        marginals, [False] * len(marginals), list(map(np.arange, cardinalities))
    )
    return AdditiveModel.from_marginal(0, columns, marginals[0]), create_statistics_from_codes(
        codes, cardinalities
    )


@pytest.mark.parametrize("seed", range(3))
def test_fitted_probabilities_equal_scikit_learn_with_the_same_prior(seed):
    generator = np.random.default_rng(seed)
    first = generator.integers(0, 5, 3_000)
    second = (first + generator.integers(0, 3, 3_000)) % 4
    logits = generator.normal(size=(5, 3))[first] + generator.normal(size=(4, 3))[second]
    child = (logits + generator.gumbel(size=logits.shape)).argmax(axis=1)
    model, statistics = create_model(np.column_stack([child, first, second]), [3, 5, 4])
    model.add_terms([(1,), (2,)], [0.05, 0.05])

    fit_weights(statistics, [model], 50)

    features = np.hstack([np.eye(5)[first], np.eye(4)[second]])
    expected = LogisticRegression(alpha=20, tol=1e-8).fit(features, child).predict_proba(features)
    np.testing.assert_allclose(
        model.to_cpd([1, 2]).compute_probabilities([first, second]), expected, atol=0.01
    )
    assert statistics.pass_count <= 15


def test_screened_evidence_approximates_the_marginal_likelihood_by_quadrature():
    generator = np.random.default_rng(0)
    parent, noise = generator.integers(0, 9, (2, 9_000))
    child = (generator.random(9_000) < expit(np.linspace(-0.4, 0.4, 9)[parent])).astype(int)
    model, statistics = create_model(np.column_stack([child, parent, noise]), [2, 9, 9])

    (tables,) = sum_residuals(statistics, [model.create_request([(1,), (2,)])], "test")
    evidences, variances = model.screen_candidates([(1,), (2,)], tables)

    # The logit of a cell is the difference of two weights, so it has twice their variance.
    grid, base = np.linspace(-2, 2, 4_001), np.log(child.mean() / (1 - child.mean()))
    expected = 0.0
    for state in range(9):
        hits, total = child[parent == state].sum(), np.sum(parent == state)
        gains = hits * grid - total * (np.logaddexp(0, base + grid) - np.logaddexp(0, base))
        expected += logsumexp(gains + norm.logpdf(grid, scale=np.sqrt(2 * variances[0])), b=grid[1] - grid[0])
    assert evidences[0] == pytest.approx(expected, abs=3)
    assert evidences[1] < 1.5


def test_lbfgs_solves_an_ill_conditioned_quadratic():
    generator = np.random.default_rng(0)
    factor = generator.normal(size=(6, 6))
    hessian, solution = factor @ factor.T + 0.1 * np.eye(6), generator.normal(size=(6, 1))
    optimizer, offset = LBFGS(1.0), -solution
    for _ in range(40):
        step, _ = optimizer.propose_step(hessian @ offset, lambda vector: vector / np.diag(hessian)[:, None])
        is_better = ((offset + step).T @ hessian @ (offset + step) < offset.T @ hessian @ offset).item()
        optimizer.record_step(step, hessian @ step, is_better)
        offset = offset + step * is_better
    assert np.abs(offset).max() < 1e-4
