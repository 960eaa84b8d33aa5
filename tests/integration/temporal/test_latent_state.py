"""Learning and using a latent state over time: hidden Markov models and Kalman filters."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import bnspark
from bnspark import DataError, LinearGaussianCPD, SettingsError, TableCPD
from tests.support.dynamic_models import run_kalman_smoother, to_matrix

INITIAL = np.array([0.8, 0.15, 0.05])
TRANSITION = np.array([[0.95, 0.04, 0.01], [0.06, 0.88, 0.06], [0.15, 0.05, 0.8]])
ALARMS = np.array([[0.8, 0.15, 0.05], [0.3, 0.6, 0.1], [0.1, 0.3, 0.6]])
MEANS, DEVIATIONS = np.array([60.0, 63.0, 68.0]), np.array([2.0, 2.0, 3.0])
TIME = {"time_column": "time", "entity_column": "machine", "quiet": True}


def draw_markov_rows(machine_count, step_count, missing_rate=0.0):
    random = np.random.default_rng(0)

    def draw_states(probabilities):
        return (random.random(len(probabilities))[:, None] > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)

    steps = [draw_states(np.tile(INITIAL, (machine_count, 1)))]
    while len(steps) < step_count:
        steps.append(draw_states(TRANSITION[steps[-1]]))
    states = np.transpose(steps).ravel()
    rows = pd.DataFrame(
        {
            "alarm": np.array(["a", "b", "c"])[draw_states(ALARMS[states])],
            "heat": random.normal(MEANS[states], DEVIATIONS[states]),
            "noise": random.choice(["x", "y"], len(states)),
        }
    )
    machines, times = np.divmod(np.arange(len(states)), step_count)
    rows = rows.mask(random.random(rows.shape) < missing_rate)
    return rows.assign(machine=machines, time=times, site=np.array(["north", "south"])[machines % 2]), states


def build_markov_model():
    cpds = {
        "state[t-1]": TableCPD([0, 1, 2], INITIAL),
        "state": TableCPD([0, 1, 2], TRANSITION, "state[t-1]"),
        "alarm": TableCPD(["a", "b", "c"], ALARMS, "state"),
        "heat": LinearGaussianCPD(MEANS, {}, DEVIATIONS, "state"),
    }
    return bnspark.build(cpds).to_dynamic("time", "machine", latent="state")


def get_cpd(model, name):
    return model.network.cpds[model.variables.index(name)]


@pytest.fixture(scope="module")
def rows():
    return draw_markov_rows(150, 300, missing_rate=0.1)[0]


@pytest.fixture(scope="module")
def model(rows):
    return bnspark.learn(rows, latent={"state": 3}, **TIME)


def test_smoothing_equals_the_sum_over_all_paths():
    rows, model = draw_markov_rows(1, 7)[0], build_markov_model()
    likelihoods = ALARMS.T[rows.alarm.map("abc".index)] * norm.pdf(
        rows.heat.to_numpy()[:, None], MEANS, DEVIATIONS
    )
    paths = np.array(list(itertools.product(range(3), repeat=7)))
    weights = INITIAL[paths[:, 0]] * TRANSITION[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    weights *= likelihoods[range(7), paths].prod(axis=1)
    expected = [np.bincount(line, weights) / weights.sum() for line in paths.T]
    assert to_matrix(model.smooth(rows, quiet=True).probabilities) == pytest.approx(np.array(expected))
    assert model.predict(rows, quiet=True).log_likelihood.sum() == pytest.approx(np.log(weights.sum()))


def test_forecast_of_a_measurement_is_a_normal_mixture():
    rows, model = draw_markov_rows(1, 7)[0], build_markov_model()
    weights = to_matrix(model.filter(rows, quiet=True).probabilities)[-1] @ TRANSITION @ TRANSITION
    forecast = model.forecast(rows, "heat", 2, quiet=True).iloc[-1]
    assert forecast.prediction == pytest.approx(weights @ MEANS)
    assert weights @ norm.cdf(forecast.prediction_upper, MEANS, DEVIATIONS) == pytest.approx(0.95)


def test_seeded_markov_model_is_recovered(model):
    assert set(model.arcs) == {("state[t-1]", "state"), ("state", "alarm"), ("state", "heat")}
    assert model.result.dynamics.static_variables == ("site",)
    assert get_cpd(model, "state").to_table() == pytest.approx(TRANSITION, abs=0.015)
    assert get_cpd(model, "state[t-1]").to_table() == pytest.approx(INITIAL, abs=0.08)
    assert get_cpd(model, "alarm").to_table() == pytest.approx(ALARMS, abs=0.02)
    form = get_cpd(model, "heat").to_linear_form()
    assert form.intercepts == pytest.approx(MEANS, abs=0.15)
    assert np.sqrt(form.variances) == pytest.approx(DEVIATIONS, abs=0.1)


def test_learned_model_survives_saving(model, rows, tmp_path):
    model.save(tmp_path / "model")
    loaded, head = bnspark.load(tmp_path / "model"), rows.head(400)
    assert loaded.smooth(head, quiet=True).equals(model.smooth(head, quiet=True))


def test_learning_ignores_the_order_and_the_partitioning(model, rows, monkeypatch):
    monkeypatch.setattr("bnspark.preprocessing.series.ordering._PARTITION_ROWS", (5_000, 5_000))
    other = bnspark.learn(rows.sample(frac=1, random_state=0), latent={"state": 3}, **TIME)
    assert np.array_equal(get_cpd(other, "state").to_table(), get_cpd(model, "state").to_table())


def test_auto_selects_the_number_of_states():
    rows = draw_markov_rows(1, 5_000)[0][["time", "alarm", "heat"]]
    model = bnspark.learn(rows, latent={"state": "auto"}, time_column="time", quiet=True)
    assert model.states["state"] == ["0", "1", "2"]


@pytest.mark.parametrize(("persistence", "sensors"), [(0.9, ["precise", "rough"]), (1.0, ["precise"])])
def test_continuous_state_is_a_kalman_filter(persistence, sensors):
    random, levels = np.random.default_rng(1), [0.0]
    for shock in random.normal(0, 0.5, 9_999):
        levels.append(persistence * levels[-1] + shock)
    emission, errors = np.array([[1.0], [-3.0]])[: len(sensors)], np.array([1.0, 25.0])[: len(sensors)]
    readings = np.outer(levels, emission) + random.normal(0, np.sqrt(errors), (10_000, len(sensors)))
    readings[random.random(readings.shape) < 0.2] = np.nan
    rows = pd.DataFrame(readings + 500, columns=sensors).assign(time=range(10_000))
    model = bnspark.learn(rows, latent={"level": "continuous"}, time_column="time", quiet=True)
    transition = get_cpd(model, "level").to_linear_form()
    assert (transition.slopes[0], transition.variances) == pytest.approx((persistence, 0.25), abs=0.025)
    assert get_cpd(model, "precise").to_linear_form().variances == pytest.approx(1, abs=0.07)
    parameters = np.array([[persistence]]), np.array([[0.25]]), emission, errors, np.zeros(1), np.eye(1)
    means = run_kalman_smoother(*parameters, readings[:1_000])[1][0][:, 0]
    assert abs(model.smooth(rows.head(1_000), quiet=True).prediction - 500 - means).mean() < 0.05


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"latent": {"a": 2, "b": 2}}, SettingsError, "takes one variable"),
        ({"latent": {"a": 2}, "bootstrap": 10}, SettingsError, "`bootstrap` does not apply"),
        ({"latent": {"a": "continuous"}, "exclude": "heat"}, DataError, "needs a continuous column"),
        (
            {"latent": {"a": "continuous"}, "time_column": None, "entity_column": None},
            SettingsError,
            "time_column",
        ),
    ],
)
def test_invalid_latent_state_is_rejected(rows, options, error, message):
    with pytest.raises(error, match=message):
        bnspark.learn(rows.head(900), **TIME | options)


@pytest.mark.parametrize(
    ("cpds", "message"),
    [
        ({"x": LinearGaussianCPD()}, "no lagged variable"),
        ({"x": LinearGaussianCPD(), "x[t-1]": LinearGaussianCPD(slopes={"x": 1})}, "parent in a later step"),
        ({"x": TableCPD([0, 1], [0.5, 0.5]), "x[t-1]": TableCPD([1, 2], [0.5, 0.5])}, "same states"),
        (
            {"x": LinearGaussianCPD(slopes={"x[t-2]": 1}), "x[t-2]": LinearGaussianCPD()},
            r"CPD for 'x\[t-1\]'",
        ),
    ],
)
def test_to_dynamic_rejects_an_invalid_network(cpds, message):
    with pytest.raises(SettingsError, match=message):
        bnspark.build(cpds).to_dynamic("time")
