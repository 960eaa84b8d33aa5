"""Continuous and calendar variables in the report page, in Chromium."""

import shlex
from dataclasses import replace

import numpy as np
import pytest

from bnspark.core.cpds.continuous import LinearGaussianForm
from bnspark.core.cpds.gaussian import Effect, GaussianCPD, create_table_term
from bnspark.core.cpds.piecewise_linear import PiecewiseLinear
from bnspark.core.variables import ColumnEncoding, Treatment
from tests.support.browser import read_table, select_variable
from tests.support.report import build_result, compute_joint, compute_marginals, set_target

pytestmark = pytest.mark.slow

# Both variables are uniform within the bins [0, 10), [10, 20) and [20, 60).
_EDGES, _KNOTS, _BIN_MEANS = (10.0, 20.0), (0.0, 10.0, 20.0, 60.0), np.array([5, 15, 40])
_BIN_MOMENTS = np.column_stack([_BIN_MEANS, np.diff(_KNOTS) ** 2 / 12])
_LINEAR_FORM = LinearGaussianForm((), (0,), np.array(3.0), np.array([0.5]), np.array(16.0))


def build_continuous_result(cpd=None, **fields):
    """Return x -> y, by default with y = 3 + 0.5 x + noise of deviation 4."""
    cpd = cpd or GaussianCPD.from_linear_form([3], _EDGES, _LINEAR_FORM, [_BIN_MOMENTS])
    result = build_result([(), (0,)], [[0.4, 0.2, 0.4], cpd], names="xy")
    fields = {"segment_knots": _KNOTS, "segment_weights": (100.0,) * 3, "is_continuous": True} | fields
    columns = (
        replace(column, treatment=Treatment.BINNED, edges=_EDGES, **fields) for column in result.columns
    )
    return replace(result, columns=tuple(columns))


def set_value_evidence(page, name, comparison, *values):
    select_variable(page, name)
    page.select_option(".value-form select", comparison)
    for index, value in enumerate(values):
        page.locator(".value-form input").nth(index).fill(str(value))
    page.get_by_role("button", name="Assume").click()


def read_mean(page, variable):
    return float(page.get_attribute(f'#scene .density[data-variable="{variable}"]', "data-mean"))


def test_card_draws_probability_over_width_with_the_mean_and_the_deviation(open_report):
    page = open_report(build_continuous_result())
    density = page.locator('#scene .density[data-variable="0"]')
    steps = density.locator(".posterior-density").get_attribute("d").split("V")[1:-1]
    heights = np.array([100 - float(step.partition("H")[0]) for step in steps])
    assert heights / heights[0] == pytest.approx([1, 0.5, 0.25])
    variance = np.array([0.4, 0.2, 0.4]) @ (_BIN_MOMENTS[:, 1] + (_BIN_MEANS - 21) ** 2)
    assert density.locator(".moments").inner_text() == f"21 ± {variance**0.5:.1f}"
    assert page.locator("#scene .state").count() == 0


@pytest.mark.parametrize(
    ("comparison", "values", "likelihood", "mean", "arguments"),
    [
        ("equal to", [12.5], [0, 1, 0], 12.5, ["x=12.5"]),
        ("above", [15], [0, 0.5, 1], (0.1 * 17.5 + 0.4 * 40) / 0.5, ["x>15"]),
        ("between", [5, 30], [0.5, 1, 0.25], (0.2 * 7.5 + 0.2 * 15 + 0.1 * 25) / 0.5, ["x>=5", "x<=30"]),
    ],
)
def test_value_and_range_evidence_equal_brute_force(
    open_report, comparison, values, likelihood, mean, arguments
):
    result = build_continuous_result()
    page = open_report(result)
    set_value_evidence(page, "x", comparison, *values)
    expected = compute_marginals(compute_joint(result.network), {0: likelihood})[1] @ _BIN_MEANS
    assert [read_mean(page, 0), read_mean(page, 1)] == pytest.approx([mean, expected], abs=1e-9)
    assert page.locator("#scene .prior-density").count() == 2
    select_variable(page, "y")
    assert shlex.split(page.inner_text("#query code"))[5::2] == arguments


@pytest.mark.parametrize(("comparison", "mean"), [("below", 1.5), ("at most", 2)])
def test_range_of_integers_distinguishes_strict_limits(open_report, comparison, mean):
    page = open_report(build_continuous_result(resolution=1.0, segment_knots=(-0.5, 9.5, 19.5, 59.5)))
    set_value_evidence(page, "x", comparison, 4)
    assert read_mean(page, 0) == pytest.approx(mean)


@pytest.mark.parametrize(
    ("comparison", "values", "message"),
    [("above", [], "Enter a number"), ("between", [9, 2], "must not exceed"), ("above", [99], "no value")],
)
def test_invalid_range_sets_no_evidence(open_report, comparison, values, message):
    page = open_report(build_continuous_result())
    set_value_evidence(page, "x", comparison, *values)
    assert message in page.get_by_role("alert").inner_text()
    assert page.locator(".chip").count() == 0


def test_linear_gaussian_cpd_is_shown_as_its_equation(open_report):
    page = open_report(build_continuous_result())
    select_variable(page, "y")
    assert page.inner_text("#cpd .equation") == "y = 3 + 0.5 × x + noise"
    assert "normal, with a standard deviation of 4." in page.inner_text("#cpd")


def test_spline_and_transformation_are_shown_as_curves(open_report):
    bend = PiecewiseLinear(np.array([0.0, 15, 60]), np.array([0.0, 10, 12]))
    effect = Effect(0, bend, np.column_stack([bend(_BIN_MEANS), np.ones(3)]))
    cpd = GaussianCPD.from_parts([3], _EDGES, [create_table_term((), np.array([1.0, 4]))], [effect], bend)
    page = open_report(build_continuous_result(cpd))
    select_variable(page, "y")
    assert page.inner_text("#cpd .equation") == "g(y) = 1 + f1(x) + noise"
    assert page.locator("#cpd .vertical-axis").last.inner_text().split() == ["11.1", "3.33"]


def test_bin_probabilities_follow_a_skewed_residual(open_report):
    skew = PiecewiseLinear(np.array([-1.0, -0.3, 0.2, 4]), np.array([-3.0, 0, 0.8, 2.5]))
    state_term = create_table_term((0,), np.array([[5.0, 25], [15, 100], [30, 400]]))
    cpd = GaussianCPD.from_parts([3], _EDGES, [state_term], residual_map=skew)
    cumulative = cpd.condition_on([np.arange(3)[:, None]], [None]).compute_cumulative(np.array(_EDGES))
    expected = np.array([0.4, 0.2, 0.4]) @ np.diff(cumulative, prepend=0, append=1) @ _BIN_MEANS
    assert read_mean(open_report(build_continuous_result(cpd)), 1) == pytest.approx(expected, abs=1e-8)


def test_target_tab_shows_means_and_regression_metrics(open_report):
    table = [[0.8, 0.2, 0], [0, 1, 0], [0, 0.2, 0.8]]
    holdout = {"rows": 50, "rmse": 4.25, "mae": 3.5, "coverage": 0.88}
    result = set_target(build_continuous_result(table), "y", holdout=holdout)
    page = open_report(replace(result, target_counts={0: np.array([[50, 50, 0], [0, 40, 0], [0, 0, 60]])}))
    page.get_by_role("tab", name="Drivers").click()
    expected = [["s0", "100", "7", "10"], ["s1", "40", "15", "15"], ["s2", "60", "35", "40"]]
    assert read_table(page, "#target-tab .target-rates") == expected
    assert page.locator(".tile .headline").all_inner_texts()[:3] == ["4.25", "3.5", "88.0%"]


def test_calendar_variable_names_its_source_column(open_report):
    result = build_result([()], [[0.5, 0.5]], names=["sent_hour"])
    derived = replace(result.columns[0], source_column="sent", calendar_part="hour")
    page = open_report(
        replace(set_target(result, None), columns=(ColumnEncoding("sent", (), Treatment.CALENDAR), derived))
    )
    select_variable(page, "sent_hour")
    assert "The hour of the column sent." in page.inner_text("#panel")
    page.get_by_role("tab", name="Columns").click()
    assert "sent_hour\tHour of sent" in page.inner_text("#columns-tab")
