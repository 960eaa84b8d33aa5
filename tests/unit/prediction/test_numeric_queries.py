import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, stats

from bnspark import AnswerWarning, DataError, SettingsError
from bnspark.core.cpds.piecewise_linear import PiecewiseLinear
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.variables import ColumnEncoding
from tests.support.gaussian_networks import (
    EDGES,
    build_model,
    create_age_model,
    create_gaussian_model,
    create_linear_cpd,
    create_mixture_model,
    create_numeric_column,
)
from tests.support.structured_networks import enable_chains

pytestmark = pytest.mark.filterwarnings("error", "ignore:This answer depends on an arc")


def condition_normal(mean, covariance, observed, values):
    gain = covariance[:, observed] @ np.linalg.inv(covariance[np.ix_(observed, observed)])
    return mean + gain @ (values - mean[observed]), covariance - gain @ covariance[observed]


def list_summary(answer):
    return np.array([answer.mean, answer.deviation, *answer.quantiles.values()])


@pytest.mark.parametrize(("seed", "variable_count"), [(0, 6), (1, 12), (2, 120)])
def test_gaussian_posteriors_equal_the_closed_form(seed, variable_count):
    model, mean, covariance = create_gaussian_model(seed, variable_count)
    observed = list(range(1, variable_count, 2))
    values = np.random.default_rng(seed).normal(size=len(observed))
    mean, covariance = condition_normal(mean, covariance, observed, values)
    answers = model.query(given={f"x{index}": value for index, value in zip(observed, values, strict=True)})
    for index in range(0, variable_count, 2):
        answer, normal = answers[f"x{index}"], stats.norm(mean[index], covariance[index, index] ** 0.5)
        expected = [normal.mean(), normal.std(), *normal.ppf(list(answer.quantiles))]
        assert list_summary(answer) == pytest.approx(expected) and answer.standard_error is None
        assert list(answer.values()) == pytest.approx(np.diff(normal.cdf([-np.inf, *EDGES, np.inf])))


def test_gaussian_posterior_equals_pgmpy():
    import pandas as pd
    from pgmpy.factors.continuous import LinearGaussianCPD
    from pgmpy.models import LinearGaussianBayesianNetwork

    model, _, _ = create_gaussian_model(3, 5)
    network, reference = model.network, LinearGaussianBayesianNetwork(model.arcs)
    for name, parents, cpd in zip(network.names, network.parents, network.cpds, strict=True):
        form, parent_names = cpd.to_linear_form(), [network.names[parent] for parent in parents]
        coefficients = [float(form.intercepts), *form.slopes]
        reference.add_cpds(LinearGaussianCPD(name, coefficients, float(form.variances) ** 0.5, parent_names))
    given = {"x1": 0.3, "x4": -2.0}
    names, means, covariance = reference.predict_probability(pd.DataFrame([given]))
    for name, mean, variance in zip(names, means[0], covariance.diagonal(), strict=True):
        answer = model.query(name, given)
        assert (answer.mean, answer.deviation**2) == pytest.approx((mean, variance), abs=1e-6)


def test_large_mean_loses_no_accuracy():
    x, y = create_numeric_column("x"), create_numeric_column("y")
    cpds = [create_linear_cpd([], 1e9, [], 1), create_linear_cpd([x], 0, [1], 1)]
    answer = build_model([x, y], [(), (0,)], cpds).query("x", {"y": 1e9 + 2})
    assert (answer.mean - 1e9, answer.deviation) == pytest.approx((1, 0.5**0.5), abs=1e-5)


@pytest.mark.parametrize(
    ("text", "lower", "upper"),
    [(">0.5", 0.5, np.inf), ("[-1, 0)", -1, 0), ("-3<x0<=0.2", -3, 0.2), (">15", 15, np.inf)],
)
def test_range_equals_the_truncated_normal(text, lower, upper):
    model, mean, covariance = create_gaussian_model(0, 4)
    scale = covariance[0, 0] ** 0.5
    truncated = stats.truncnorm((lower - mean[0]) / scale, (upper - mean[0]) / scale, mean[0], scale)
    source, other = model.query(["x0", "x3"], {"x0": text}).values()
    expected = [truncated.mean(), truncated.std(), *truncated.ppf(list(source.quantiles))]
    assert list_summary(source) == pytest.approx(expected)
    gain = covariance[0, 3] / covariance[0, 0]
    assert other.mean == pytest.approx(mean[3] + gain * (truncated.mean() - mean[0]))
    assert other.deviation**2 == pytest.approx(covariance[3, 3] + gain**2 * (truncated.var() - scale**2))


def test_two_ranges_equal_the_multivariate_normal_distribution_function():
    model, mean, covariance = create_gaussian_model(1, 3)
    joint = stats.multivariate_normal(mean, covariance, seed=0)
    expected = joint.cdf([0.5, 1, 0]) / joint.cdf([0.5, 1, np.inf])
    answer = model.query("x2", {"x0": "<0.5", "x1": "<1"})
    assert sum(list(answer.values())[:3]) == pytest.approx(expected, abs=2e-4)


def test_conditional_gaussian_posteriors_equal_numerical_integration():
    def integrate_joint(group, power=0, upper=10):
        weight, mean, scale, slope = [(0.3 * 0.1, -1, 1, 2), (0.7 * 0.6, 1, 0.5, -1)][group]
        return integrate.quad(
            lambda x: x**power * weight * stats.norm.pdf(x, mean, scale) * stats.norm.pdf(0.5, 1 + slope * x),
            -10,
            upper,
        )[0]

    x, group = create_mixture_model().query(["x", "group"], {"y": 0.5, "flag": "yes"}).values()
    total = integrate_joint(0) + integrate_joint(1)
    assert group["a"] == pytest.approx(integrate_joint(0) / total)
    assert x.mean == pytest.approx((integrate_joint(0, 1) + integrate_joint(1, 1)) / total)
    assert sum(integrate_joint(index, 0, x.quantiles[0.25]) for index in (0, 1)) == pytest.approx(total / 4)


def test_explanation_of_named_variables_uses_the_value():
    model, given = create_mixture_model(), {"x": 0.05}
    weights = [0.3 * stats.norm.pdf(0.05, -1, 1), 0.7 * stats.norm.pdf(0.05, 1, 0.5)]
    answer = model.explain(given, variables="group")
    assert answer["explanation"] == {"group": "b"}
    assert answer["probability"] == pytest.approx(weights[1] / sum(weights))


@pytest.mark.parametrize("condition", [1e300, ">1e9"])
def test_evidence_whose_density_underflows_is_impossible(condition):
    with pytest.raises(DataError, match="probability zero"):
        create_mixture_model().query("y", {"x": condition})


def test_intervention_sets_a_value():
    y, group = create_mixture_model().query(["y", "group"], do={"x": 3.25}).values()
    assert y.mean == pytest.approx(1 + 3.25 * (0.3 * 2 - 0.7)) and group["a"] == pytest.approx(0.3)


@pytest.mark.parametrize("uses_chains", [False, True])
def test_sampled_summaries_are_within_their_standard_errors(uses_chains, monkeypatch):
    if uses_chains:
        enable_chains(monkeypatch)
    model, z_scores = create_mixture_model(), []
    conditions = [{}, {"y": -4.5}, {"y": ">2", "flag": "no"}, {"x": "[0, 1)"}, {"x": ">=-1,<0.3", "y": "<0"}]
    for seed, given in enumerate(conditions * 3):
        exact = model.query(["group", "x"], given)
        estimates, errors = model.query(
            ["group", "x"], given, approximate=True, samples=20_000, seed=seed
        ).values()
        z_scores.append((estimates["group"]["a"] - exact["group"]["a"]) / errors["group"]["a"])
        z_scores += list(
            (list_summary(estimates["x"]) - list_summary(exact["x"])) / list_summary(errors["x"])
        )
    assert (0.3 if uses_chains else 0.7) < np.std(z_scores) < 1.3 and np.abs(z_scores).max() < 4.5


def test_nonlinear_model_is_sampled_with_a_stated_error():
    x, y = create_numeric_column("x"), create_numeric_column("y")
    cpd = create_linear_cpd([x], 0, [1], 0.01)
    magnitude = cpd.effects[0]._replace(
        function=PiecewiseLinear(np.array([-1.0, 0, 1]), np.array([1.0, 0, 1]))
    )
    model = build_model(
        [x, y], [(), (0,)], [create_linear_cpd([], 0.5, [], 1), replace(cpd, effects=(magnitude,))]
    )
    grid = np.linspace(-6, 6, 20_001)
    expected = np.average(grid, weights=stats.norm.pdf(grid, 0.5) * stats.norm.pdf(1.7, np.abs(grid), 0.1))
    with pytest.warns(AnswerWarning, match="approximate.*that of the mean"):
        answer = model.query("x", {"y": 1.7})
    assert answer.mean == pytest.approx(expected, abs=4 * answer.standard_error.mean)
    assert answer.standard_error.mean < answer.deviation / 50


def test_discrete_child_sees_the_bin_of_a_continuous_parent():
    rates = np.linspace(0.1, 0.9, 6)
    cpds = [create_linear_cpd([], 0, [], 1), TabularCPD(np.column_stack([1 - rates, rates]))]
    model = build_model(
        [create_numeric_column("x"), ColumnEncoding("alarm", ("off", "on"))], [(), (0,)], cpds
    )
    assert model.query("alarm", {"x": 1.5})["on"] == pytest.approx(rates[4])
    masses = np.diff(stats.norm.cdf([0.5, 1, 2, np.inf]))
    with pytest.warns(AnswerWarning, match="approximate"):
        answer = model.query("alarm", {"x": ">0.5"})
    assert answer["on"] == pytest.approx(
        np.average(rates[3:], weights=masses), abs=4 * answer.standard_error["on"]
    )


def test_continuous_child_reweighs_the_values_within_the_bins_of_its_parent():
    ages = create_age_model()
    age = ages.result.variables[0]
    cpds = [ages.network.cpds[0], create_linear_cpd([age], 0, [0.1], 0.25)]
    model = build_model([age, create_numeric_column("y")], [(), (0,)], cpds)
    assert model.query("y", {"age": 47}).mean == pytest.approx(4.7)
    weights = np.repeat([0.2 / 20, 0.5 / 40, 0.3 / 20], [20, 40, 20]) * stats.norm.pdf(
        5.5, np.arange(80) / 10, 0.5
    )
    with pytest.warns(AnswerWarning, match="approximate"):
        answer = model.query("age", {"y": 5.5, "age": ">50"})
    expected = np.average(np.arange(51, 80), weights=weights[51:])
    assert answer.mean == pytest.approx(expected, abs=4 * answer.standard_error.mean)


def test_binned_variable_is_summarized_through_its_bins():
    model, ages = create_age_model(), np.arange(80)
    weights = np.repeat([0.2 * 0.1 / 20, 0.5 * 0.2 / 40, 0.3 * 0.5 / 20], [20, 40, 20]) * (ages > 10)
    answer = model.query("age", {"ill": "yes", "age": ">10"})
    assert answer.mean == pytest.approx(np.average(ages, weights=weights), abs=1e-3)
    assert answer.deviation**2 == pytest.approx(np.cov(ages, aweights=weights, bias=True), rel=1e-3)
    expected = np.quantile(ages, list(answer.quantiles), weights=weights, method="inverted_cdf")
    assert list(answer.quantiles.values()) == expected.tolist()
    estimate, errors = model.query("age", {"ill": "yes"}, approximate=True).values()
    assert estimate.mean == pytest.approx(model.query("age", {"ill": "yes"}).mean, abs=4 * errors.mean + 1e-9)


def test_numeric_answer_is_a_mapping_of_bins():
    answer = pickle.loads(pickle.dumps(create_age_model().query("age")))
    assert answer == answer["histogram"] == pytest.approx({"<20": 0.2, "[20, 60)": 0.5, ">=60": 0.3})
    assert answer["mean"] == pytest.approx(0.2 * 9.5 + 0.5 * 39.5 + 0.3 * 69.5) and "mean=" in repr(answer)
    assert create_age_model().query("age", {"age": "47"}).quantiles[0.01] == 47
    with pytest.raises(KeyError):
        answer["median"]


@pytest.mark.parametrize("is_continuous", [False, True])
@pytest.mark.parametrize(
    ("condition", "counts"),
    [
        (">60", [0, 0, 19]),
        (">=50", [0, 10, 20]),
        ("> 50", [0, 9, 20]),
        ("<=20", [20, 1, 0]),
        ("10<=age<30", [10, 10, 0]),
        ("(10, 30]", [9, 11, 0]),
        (">9.5,<21", [10, 1, 0]),
        (">200", [0, 0, 1]),
        ({"<20", ">=60"}, [20, 0, 20]),
        (["<20", "[20, 60)"], [20, 40, 0]),
    ],
)
def test_range_weighs_bins_by_their_share_of_it(condition, counts, is_continuous):
    weights = np.array([0.2 / 20, 0.5 / 40, 0.3 / 20]) * counts
    answer = create_age_model(is_continuous=is_continuous).query("ill", {"age": condition})
    assert answer["yes"] == pytest.approx(np.average([0.1, 0.2, 0.5], weights=weights))


@pytest.mark.parametrize("condition", [">1", {2, 3}, ["2", "3"], ("3", "2"), [0, 0, 1, 1]])
def test_categorical_evidence_can_be_a_set_or_a_range(condition):
    answer = create_age_model().query("children", {"children": condition})
    assert list(answer.values()) == pytest.approx([0, 0, 2 / 3, 1 / 3])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"given": {"age": ">30,<31"}}, "contains none"),
        ({"given": {"children": ">3"}}, "contains none"),
        ({"given": {"ill": ">3"}}, "Choose from: no, yes"),
        ({"given": {"ill": set()}}, "one or more"),
        ({"given": {"ill": {"yes", None}}}, "one or more"),
        ({"given": {"ill": ["yes", "maybe"]}}, "Choose from: no, yes"),
        ({"given": {"children": [1, 2]}}, "pass a set"),
        ({"do": {"age": ">30"}}, "one state or value"),
    ],
)
def test_invalid_ranges_and_sets_are_rejected(arguments, message):
    with pytest.raises(SettingsError, match=message):
        create_age_model().query("children", **arguments)
