import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax

from bnspark.learning.parameters.em import fit_parameters
from tests.support.incomplete import (
    condition_joint,
    create_random_network,
    draw_codes,
    enumerate_joint,
    mask_codes,
    open_statistics,
)


def maximize_likelihood_numerically(network, codes):
    """Return the tables that maximize the enumerated likelihood of the observed cells, and its logarithm."""
    patterns, weights = np.unique(codes, axis=0, return_counts=True)
    masks = np.array([condition_joint(np.ones(network.cardinalities), row).ravel() for row in patterns])
    ends = np.cumsum([table.size for table in network.tables])

    def build_tables(logits):
        parts = zip(np.split(logits, ends[:-1]), network.tables, strict=True)
        return [softmax(part.reshape(table.shape), axis=-1) for part, table in parts]

    def compute_loss(logits):
        return -weights @ np.log(masks @ enumerate_joint(network.with_tables(build_tables(logits))).ravel())

    optimum = minimize(compute_loss, np.zeros(ends[-1]), method="BFGS", jac="3-point")
    return build_tables(optimum.x), -optimum.fun


def reset_tables(network):
    return network.with_tables([np.full(table.shape, 1 / table.shape[-1]) for table in network.tables])


@pytest.mark.parametrize("seed", range(3))
def test_em_reaches_the_numerical_maximum(seed):
    network = create_random_network(seed, variable_count=3, max_parents=1, concentration=4)
    codes = mask_codes(draw_codes(network, 1_000, seed), 0.4, seed)
    with open_statistics(codes, network.cardinalities) as statistics:
        fit = fit_parameters(statistics, reset_tables(network), 0.0)
    tables, log_likelihood = maximize_likelihood_numerically(network, codes)
    assert fit.is_converged and fit.expected.log_likelihood == pytest.approx(log_likelihood, abs=1e-3)
    for actual, expected in zip(fit.network.tables, tables, strict=True):
        np.testing.assert_allclose(actual, expected, atol=2e-4)


def test_em_reports_an_exhausted_iteration_budget():
    network = create_random_network(0)
    with open_statistics(
        mask_codes(draw_codes(network, 1_000, 0), 0.6, 0), network.cardinalities
    ) as statistics:
        fit = fit_parameters(statistics, reset_tables(network), 1.0, max_iterations=3)
    assert (fit.is_converged, fit.iteration_count) == (False, 3)


def test_em_gives_an_unobserved_parent_state_the_marginal_rate():
    network = next(
        network
        for seed in range(100)
        if (network := create_random_network(seed, variable_count=2, max_parents=1)).parents == ((), (0,))
    )
    codes = np.zeros((2_000, 2), draw_codes(network, 1, 0).dtype)
    codes[:40, 1] = 1
    with open_statistics(mask_codes(codes, 0.1, 0), network.cardinalities) as statistics:
        start = fit_parameters(statistics, reset_tables(network), 1.0).network
        fit = fit_parameters(statistics, start, None)
    assert start.tables[1][1, 1] > 0.2
    assert fit.is_converged and fit.network.tables[1][1, 1] == pytest.approx(0.02, abs=0.005)
