"""Inference over linear Gaussian series, against a textbook Kalman filter and smoother."""

from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest

from tests.support.dynamic_models import create_linear_model, run_kalman_smoother

TRANSITION, NOISE = np.array([[0.9, 1.0], [-0.1, 0.7]]), np.diag([0.3, 0.1])
EMISSION, ERRORS = np.array([[1.0, 0.0], [0.5, -2.0]]), np.array([1.0, 0.4])
INITIAL = np.array([2.0, 0.0]), np.diag([4.0, 1.0])
STATES, SENSORS, STEP_COUNT, HORIZON = ["position", "speed"], ["y0", "y1"], 60, 3


@pytest.fixture(scope="module")
def model():
    equations = {
        (name, 1): (INITIAL[0][index], INITIAL[1][index, index], {}) for index, name in enumerate(STATES)
    }
    for index, name in enumerate(STATES):
        slopes = {(parent, 1): slope for parent, slope in zip(STATES, TRANSITION[index], strict=True)}
        equations[name, 0] = 0.0, NOISE[index, index], slopes
    for lag in (1, 0):
        for index, name in enumerate(SENSORS):
            slopes = {(parent, lag): slope for parent, slope in zip(STATES, EMISSION[index], strict=True)}
            equations[name, lag] = 0.0, ERRORS[index], slopes
    return create_linear_model(equations)


@pytest.fixture(scope="module")
def readings(model):
    values = model.sample(STEP_COUNT, quiet=True)[SENSORS].to_numpy(copy=True)
    values[1:-1][np.random.default_rng(0).random((STEP_COUNT - 2, 2)) < 0.3] = np.nan
    values[20:27] = np.nan
    return values


@pytest.fixture(scope="module")
def rows(readings):
    frame = pd.DataFrame(readings, columns=SENSORS).assign(machine="m", time=range(STEP_COUNT))
    return frame.drop(range(21, 26)).sample(frac=1, random_state=0)


def run_textbook(readings):
    return run_kalman_smoother(TRANSITION, NOISE, EMISSION, ERRORS, *INITIAL, readings)


@pytest.mark.parametrize("method", ["filter", "smooth"])
def test_states_equal_the_textbook(model, readings, rows, method):
    means, covariances = run_textbook(readings)[method == "smooth"]
    for index, name in enumerate(STATES):
        output = getattr(model, method)(rows, name, interval_level=0.8, quiet=True)
        mean, deviation = means[rows.time, index], np.sqrt(covariances[rows.time, index, index])
        assert output.prediction.tolist() == pytest.approx(mean, abs=1e-9)
        assert output.prediction_deviation.tolist() == pytest.approx(deviation, abs=1e-9)
        assert output.prediction_upper.tolist() == pytest.approx(mean + NormalDist().inv_cdf(0.9) * deviation)
        assert not output.standard_error.any()


def test_forecast_equals_the_textbook(model, readings, rows):
    means, covariances = run_textbook(np.vstack([readings, np.full((HORIZON, 2), np.nan)]))[0]
    output = model.forecast(rows, "y1", HORIZON, quiet=True)
    variances = EMISSION[1] @ covariances[-HORIZON:] @ EMISSION[1] + ERRORS[1]
    assert output.prediction.tolist() == pytest.approx(means[-HORIZON:] @ EMISSION[1])
    assert output.prediction_deviation.tolist() == pytest.approx(np.sqrt(variances))
    assert [sum(row.values()) for row in output.probabilities] == pytest.approx([1] * HORIZON)


def test_predict_and_impute_equal_the_textbook(model, readings, rows):
    _, (smoothed, _), log_likelihoods = run_textbook(readings)
    output = model.predict(rows, "y0", quiet=True)
    assert output.log_likelihood.tolist() == pytest.approx(log_likelihoods[rows.time], abs=1e-9)
    for time in rows.time:
        hidden = readings[: time + 1].copy()
        hidden[time, 0] = np.nan
        assert output.prediction[time] == pytest.approx(run_textbook(hidden)[0][0][-1, 0])
    expected = np.where(np.isnan(readings), smoothed @ EMISSION.T, readings)[rows.time]
    assert model.impute(rows, quiet=True)[SENSORS].to_numpy() == pytest.approx(expected)


def test_query_equals_the_textbook(model, readings):
    given = {
        f"{name}[t{step - 5:+}]": value
        for step, row in enumerate(readings[:8])
        for name, value in zip(SENSORS, row, strict=True)
        if not np.isnan(value) and step != 5
    }
    means, covariances = run_textbook(np.where(np.arange(8)[:, None] == 5, np.nan, readings[:8]))[1]
    answer = model.query("speed", given | {"y0[t-5]": readings[0, 0]})
    assert (answer.mean, answer.deviation**2) == pytest.approx((means[5, 1], covariances[5, 1, 1]))


@pytest.mark.parametrize("method", ["filter", "smooth"])
def test_particles_approach_the_textbook(model, readings, rows, method, monkeypatch):
    monkeypatch.setattr("bnspark.temporal.inference.solver._EXACT_METHODS", ())
    means, covariances = run_textbook(readings)[method == "smooth"]
    output = getattr(model, method)(rows, "position", samples=20_000, quiet=True)
    differences = output.prediction - means[rows.time, 0]
    assert abs(differences).mean() < 0.06
    assert 0.5 < np.sqrt((differences**2).mean() / (output.prediction_standard_error**2).mean()) < 2
    assert abs(output.prediction_deviation / np.sqrt(covariances[rows.time, 0, 0]) - 1).mean() < 0.05
