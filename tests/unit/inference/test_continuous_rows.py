import numpy as np
import pytest
from scipy import stats

from bnspark.core.bin_values import get_bin_values
from bnspark.core.cpds.gaussian import Effect, GaussianCPD, create_table_term
from bnspark.core.cpds.piecewise_linear import IDENTITY, PiecewiseLinear
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.variables import ColumnEncoding
from tests.support.continuous_rows import (
    BIN_COUNT,
    BIN_MOMENTS,
    EDGES,
    create_column,
    create_linear_cpd,
    create_network,
    encode_numbers,
)
from tests.support.structured_rows import score_rows

GROUP = ColumnEncoding("group", ("a", "b"))
PRIOR = np.array([0.3, 0.7])
BEND = PiecewiseLinear(np.array([-1.0, 0.5, 2.0]), np.array([-1.5, 0.5, 1.25]))


def create_conditional_gaussian(seed, offset):
    """Return a network of a group and five numbers, and the joint normal distribution in each group."""
    random = np.random.default_rng(seed)
    mask = np.tril(random.random((5, 5)) < 0.6, -1)
    slopes, intercepts = random.normal(0, 0.8, (2, 5, 5)) * mask, random.normal(0, 1, (2, 5))
    variances = random.uniform(0.05, 1, (2, 5))
    shifted = intercepts + offset * (1 - slopes.sum(axis=2))
    cpds = [
        create_linear_cpd(shifted[:, i], slopes[:, i, mask[i]], variances[:, i], offset) for i in range(5)
    ]
    parents = ((), *((0, *(1 + np.flatnonzero(line)).tolist()) for line in mask))
    columns = [GROUP, *(create_column(f"x{index}", offset) for index in range(5))]
    mixing = np.linalg.inv(np.eye(5) - slopes)
    means, covariances = (
        np.einsum("gij,gj->gi", mixing, intercepts),
        (mixing * variances[:, None]) @ mixing.mT,
    )
    return create_network(columns, parents, [TabularCPD(PRIOR), *cpds]), columns, means, covariances


def compute_group_weights(group, row, means, covariances):
    known = np.flatnonzero(~np.isnan(row))
    densities = [
        stats.multivariate_normal.pdf(row[known], mean[known], covariance[np.ix_(known, known)])
        if len(known)
        else 1
        for mean, covariance in zip(means, covariances, strict=True)
    ]
    return PRIOR * densities * (1 if group < 0 else np.arange(2) == group)


@pytest.mark.parametrize(
    ("seed", "offset", "tolerance"), [*((seed, 0, 1e-9) for seed in range(5)), (0, 1e9, 1e-4)]
)
def test_conditional_gaussian_scores_equal_closed_forms(seed, offset, tolerance):
    network, columns, means, covariances = create_conditional_gaussian(seed, offset)
    random = np.random.default_rng(seed)
    numbers = random.multivariate_normal(means[0], covariances[0], 24).T
    numbers[random.random(numbers.shape) < np.linspace(0, 0.9, 24)] = np.nan
    groups = random.integers(-1, 2, 24, np.int32)
    codes = np.vstack([groups, encode_numbers(numbers)])
    by_group, by_number = (
        score_rows(network, target, codes, 100, columns, numbers + offset) for target in (0, 1 + seed)
    )
    assert not by_group.standard_errors.any() and not by_number.standard_errors.any()
    for index, row in enumerate(numbers.T.copy()):
        log_likelihood = np.log(compute_group_weights(groups[index], row, means, covariances).sum())
        for scores in (by_group, by_number):
            assert scores.log_likelihoods[index] == pytest.approx(log_likelihood, abs=tolerance * 10)
        weights = compute_group_weights(-1, row, means, covariances)
        assert np.exp(by_group.log_posteriors[:, index]) == pytest.approx(
            weights / weights.sum(), abs=tolerance
        )

        row[seed] = np.nan
        weights, known = (
            compute_group_weights(groups[index], row, means, covariances),
            np.flatnonzero(~np.isnan(row)),
        )
        gains = np.linalg.solve(covariances[:, known][:, :, known], covariances[:, known, seed, None])[..., 0]
        centers = means[:, seed] + (gains * (row - means)[:, known]).sum(axis=1)
        deviations = np.sqrt(covariances[:, seed, seed] - (gains * covariances[:, known, seed]).sum(axis=1))
        mean, *bounds = by_number.estimates[:, index] - offset
        levels = (
            stats.norm.cdf(np.array([*bounds, *EDGES])[:, None], centers, deviations)
            @ weights
            / weights.sum()
        )
        assert mean == pytest.approx(weights @ centers / weights.sum(), abs=tolerance)
        cumulative = np.exp(by_number.log_posteriors[:-1, index]).cumsum()
        assert levels == pytest.approx([0.05, 0.95, *cumulative], abs=tolerance)


def create_bent_cpd(parent_count, variance, transform=IDENTITY, residual_map=IDENTITY):
    effects = [Effect(axis, BEND, BIN_MOMENTS) for axis in range(parent_count)]
    noise = create_table_term((), np.array([0.2, variance]))
    return GaussianCPD.from_parts(
        [BIN_COUNT] * parent_count, EDGES, [noise], effects, transform, residual_map
    )


def create_nonlinear_chain(is_target_binned, child_variance):
    """Return x -> y -> (z, flag), where every continuous CPD is nonlinear."""
    random = np.random.default_rng(0)
    columns = [*map(create_column, "xyz"), GROUP]
    binned = TabularCPD(random.dirichlet(np.full(BIN_COUNT, 5), BIN_COUNT))
    cpds = [
        create_bent_cpd(0, 1.5),
        binned if is_target_binned else create_bent_cpd(1, 0.5, BEND, BEND),
        create_bent_cpd(1, child_variance, residual_map=BEND),
        TabularCPD(random.dirichlet([2, 2], BIN_COUNT)),
    ]
    return create_network(columns, ((), (0,), (1,), (1,)), cpds), columns


def compute_joint_density(network, columns, x, y, z, flag):
    def compute_density(variable, value, *parents):
        cpd, parent_states = network.cpds[variable], list(map(encode_numbers, parents))
        if isinstance(cpd, GaussianCPD):
            return np.exp(cpd.condition_on(parent_states, parents).compute_log_density(value))
        bins, states = get_bin_values(columns[variable]), encode_numbers(value)
        uniform = (bins.lows[0] < value) * (value < bins.highs[-1]) / (bins.highs - bins.lows)[states]
        return cpd.table[(*parent_states, states)] * uniform

    flag_probability = network.cpds[3].table[encode_numbers(y), flag]
    return compute_density(0, x) * compute_density(1, y, x) * compute_density(2, z, y) * flag_probability


def summarize_grid(grid, densities):
    probabilities = densities / densities.sum()
    mean = probabilities @ grid
    bounds = np.interp([0.05, 0.95], probabilities.cumsum() - probabilities / 2, grid)
    return (
        np.array([mean, *bounds]),
        np.sqrt(probabilities @ (grid - mean) ** 2),
        np.bincount(encode_numbers(grid), probabilities),
    )


@pytest.mark.parametrize("is_target_binned", [False, True])
@pytest.mark.parametrize("child_variance", [1.0, 1e-5])
def test_quadrature_over_a_target_with_children_equals_a_fine_grid(is_target_binned, child_variance):
    network, columns = create_nonlinear_chain(is_target_binned, child_variance)
    numbers = np.array([[0.3, np.nan, 0.9], [-2.2, np.nan, -1.7], [1.4, np.nan, 2.1]]).T
    codes = np.vstack([encode_numbers(numbers), [0, 1, 1]], dtype=np.int32)
    scores = score_rows(network, 1, codes, 100, columns, numbers)
    grid = np.arange(-12, 12, 1e-4) + 5e-5
    assert not scores.standard_errors.any()
    for index, (x, _, z) in enumerate(numbers.T):
        densities = compute_joint_density(network, columns, np.array(x), grid, z, codes[3, index])
        estimates, deviation, probabilities = summarize_grid(grid, densities)
        assert scores.estimates[:, index] == pytest.approx(estimates, abs=0.03 * deviation)
        assert np.exp(scores.log_posteriors[:, index]) == pytest.approx(probabilities, abs=0.01)
        assert scores.log_likelihoods[index] == pytest.approx(np.log(densities.sum() * 1e-4), abs=0.02)


@pytest.mark.parametrize("is_target_binned", [False, True])
def test_sampling_over_two_unknown_numbers_is_within_its_errors(is_target_binned):
    network, columns = create_nonlinear_chain(is_target_binned, 0.3)
    numbers = np.full((3, 8), np.nan)
    numbers[2] = np.linspace(-2, 2, 8)
    codes = np.vstack([encode_numbers(numbers), [0, 1] * 4], dtype=np.int32)
    scores, grid = score_rows(network, 0, codes, 100, columns, numbers), np.arange(-8, 8, 0.02) + 0.01
    assert scores.standard_errors[[0, 2]].all()  # The likelihood sums over the bins of x if y is binned.
    for index, (probability_error, log_error, mean_error) in enumerate(scores.standard_errors.T):
        joint = compute_joint_density(
            network, columns, grid[:, None], grid, numbers[2, index], codes[3, index]
        )
        estimates, deviation, probabilities = summarize_grid(grid, joint.sum(axis=1))
        assert scores.estimates[0, index] == pytest.approx(estimates[0], abs=4 * mean_error)
        assert scores.estimates[1:, index] == pytest.approx(estimates[1:], abs=0.25 * deviation)
        assert np.exp(scores.log_posteriors[:, index]) == pytest.approx(
            probabilities, abs=4 * probability_error
        )
        assert scores.log_likelihoods[index] == pytest.approx(
            np.log(joint.sum() * 0.02**2), abs=4 * log_error or 0.01
        )


def test_rounded_numbers_use_their_cell_and_outliers_stay_finite():
    columns = [GROUP, create_column("x", resolution=1.0, segment_knots=(-5.5, 5.5), segment_weights=(100.0,))]
    network = create_network(
        columns, ((), (0,)), [TabularCPD(PRIOR), create_linear_cpd([0, 1], [[], []], [0.25, 0.25])]
    )
    numbers = np.array([[0.0, 2.0, 500.0]])
    codes = np.vstack([[0, 0, 0], encode_numbers(numbers)], dtype=np.int32)
    scores = score_rows(network, 0, codes, 100, columns, numbers)
    cells = [
        np.log(stats.norm.sf(value - 0.5, 0, 0.5) - stats.norm.sf(value + 0.5, 0, 0.5)) for value in (0, 2)
    ]
    expected = np.log(PRIOR[0]) + np.array([*cells, stats.norm.logsf(499.5, 0, 0.5)])
    assert scores.log_likelihoods == pytest.approx(expected, rel=1e-9)
    assert scores.possible.all() and scores.select_best_states().tolist() == [0, 1, 1]


def test_sampling_resolves_two_unknown_addends_of_an_observed_sum():
    columns = list(map(create_column, ("x", "y", "sum")))
    uniform = TabularCPD(np.array([0, 0, 0, 0.25, 0.25, 0.25, 0.25, 0, 0, 0]))  # On [-2, 2).
    cpds = [uniform, create_linear_cpd(0, [0.5], 1), create_linear_cpd(0, [1, 1], 1e-10)]
    numbers = np.array([[np.nan], [np.nan], [0.7]])
    network = create_network(columns, ((), (0,), (0, 1)), cpds)
    scores = score_rows(network, 0, encode_numbers(numbers), 100, columns, numbers)
    grid = np.arange(-2, 2, 1e-3) + 5e-4
    densities = stats.norm.pdf(0.7, 1.5 * grid) / 4
    estimates, deviation, _ = summarize_grid(grid, densities)
    assert scores.standard_errors[2, 0] < 0.1 * deviation
    assert scores.estimates[:, 0] == pytest.approx(estimates, abs=0.3 * deviation)
    assert scores.log_likelihoods[0] == pytest.approx(np.log(densities.sum() * 1e-3), abs=0.3)
