import numpy as np
import pytest
from scipy import stats

from bnspark.core.cpds.continuous import LinearGaussianForm
from bnspark.core.cpds.gaussian import Effect, GaussianCPD, compute_normal_bin_moments, create_table_term
from bnspark.core.cpds.piecewise_linear import PiecewiseLinear

FORM = LinearGaussianForm((0,), (1,), np.array([1.0, -2.0]), np.array([[0.5], [3.0]]), np.array([4.0, 0.25]))
BIN_MOMENTS = np.array([[-1.0, 0.3], [0.0, 0.1], [2.0, 0.5]])


def create_linear_cpd():
    return GaussianCPD.from_linear_form((2, 3), (0.0, 1.5), FORM, [BIN_MOMENTS])


def create_nonlinear_cpd():
    spline = PiecewiseLinear(np.array([-1.0, 0.0, 2.0]), np.array([1.0, 0.0, 3.0]))
    return GaussianCPD.from_parts(
        (2, 3),
        (0.0, 1.5),
        [create_table_term((0,), np.array([[0.0, 1.0], [1.0, 2.0]]))],
        [Effect(1, spline, BIN_MOMENTS, np.array([1.0, -0.5]), (0,))],
        PiecewiseLinear(np.array([-1.0, 1.0, 5.0]), np.array([-2.0, 1.0, 3.0])),
        PiecewiseLinear(np.array([-2.0, 0.0, 3.0]), np.array([-2.5, 0.2, 2.0])),
    )


def test_linear_cpd_equals_the_normal_distribution():
    distribution = create_linear_cpd().condition_on(
        [np.array([0, 1]), np.array([2, 2])], [None, np.array([4, 1])]
    )
    expected = stats.norm([3.0, 1.0], [2.0, 0.5])
    np.testing.assert_allclose(distribution.compute_log_density(0.7), expected.logpdf(0.7))
    np.testing.assert_allclose(distribution.compute_cumulative(0.7), expected.cdf(0.7))
    np.testing.assert_allclose(distribution.compute_quantile(0.9), expected.ppf(0.9))
    np.testing.assert_allclose(distribution.compute_moments(), expected.stats())


def test_unknown_parent_value_uses_the_moments_of_its_bin():
    cpd, states = create_linear_cpd(), [np.array([1]), np.array([2])]
    expected = stats.norm(-2 + 3 * 2, np.sqrt(0.25 + 9 * 0.5))
    for values in (None, np.array([np.nan])):
        np.testing.assert_allclose(
            np.ravel(cpd.condition_on(states, [None, values]).compute_moments()), expected.stats()
        )
    np.testing.assert_allclose(cpd.to_table()[1, 2], np.diff(expected.cdf([-np.inf, 0, 1.5, np.inf])))


def test_linear_form_round_trips():
    for actual, expected in zip(create_linear_cpd().to_linear_form(), FORM, strict=True):
        np.testing.assert_allclose(actual, expected)
    assert create_nonlinear_cpd().to_linear_form() is None


def test_root_has_scalar_form_and_a_table():
    form = LinearGaussianForm((), (), np.array(1.0), np.empty(0), np.array(4.0))
    cpd = GaussianCPD.from_linear_form((), (1.0,), form, [])
    restored = GaussianCPD.from_arrays(cpd.shape, cpd.to_arrays())
    np.testing.assert_allclose(restored.to_table(), [0.5, 0.5])
    assert (restored.to_linear_form().intercepts, restored.to_linear_form().variances) == pytest.approx(
        (1, 4)
    )


def test_nonlinear_density_integrates_to_the_cumulative_and_the_moments():
    distribution = create_nonlinear_cpd().condition_on([np.array(1), np.array(2)], [None, np.array(1.0)])
    grid, step = np.linspace(-30, 60, 900_001, retstep=True)
    masses = np.exp(distribution.compute_log_density(grid)) * step
    mean = masses @ grid
    assert masses[grid <= 2].sum() == pytest.approx(distribution.compute_cumulative(2.0), abs=1e-4)
    assert distribution.compute_moments() == pytest.approx((mean, masses @ (grid - mean) ** 2), abs=5e-3)
    assert distribution.compute_cumulative(distribution.compute_quantile(0.95)) == pytest.approx(0.95)


def test_arrays_round_trip():
    cpd = create_nonlinear_cpd()
    restored = GaussianCPD.from_arrays(cpd.shape, cpd.to_arrays())
    parents = [np.array([0, 1]), np.array([2, 0])], [None, np.array([1.5, np.nan])]
    np.testing.assert_array_equal(restored.to_table(), cpd.to_table())
    np.testing.assert_array_equal(
        restored.condition_on(*parents).compute_log_density(2.0),
        cpd.condition_on(*parents).compute_log_density(2.0),
    )


@pytest.mark.parametrize("name", ["knots", "slopes", "state_moments", "effect_axes"])
def test_truncated_arrays_are_rejected(name):
    cpd = create_nonlinear_cpd()
    with pytest.raises(ValueError, match="Expected"):
        GaussianCPD.from_arrays(cpd.shape, cpd.to_arrays() | {name: cpd.to_arrays()[name][:-1]})


def test_normal_bin_moments_equal_the_truncated_normal():
    bounds = np.array([-np.inf, -9.0, 0.5, 2.0, 30.0, np.inf])
    expected = stats.truncnorm((bounds[:-1] - 1) / 2, (bounds[1:] - 1) / 2, 1, 2).stats()
    np.testing.assert_allclose(compute_normal_bin_moments(bounds[1:-1], 1, 2).T, expected, rtol=1e-6)
