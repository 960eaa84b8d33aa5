"""Prediction, evaluation and imputation with continuous variables, and beyond exact inference."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

import bnspark
from bnspark import Model, logging
from bnspark.cli.evaluation_text import format_evaluation
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.variables import ColumnEncoding
from bnspark.errors import SettingsError
from bnspark.prediction.predictor import Predictor
from bnspark.settings.inference import PredictSettings
from tests.support.continuous_rows import BIN_COUNT, EDGES, create_column, create_linear_cpd, create_network
from tests.support.inference import create_model_from_network
from tests.support.structured_rows import create_structured_network, draw_masked_codes, enumerate_joint

DEVIATION = np.sqrt(0.2)  # Of y given x and z: the precision is 1 + 2².


def create_model(columns, parents, cpds):
    result = create_model_from_network(create_network(columns, parents, cpds)).result
    return Model(replace(result, columns=tuple(columns)))


@pytest.fixture(scope="module")
def chain():
    """x ~ N(0, 1), y ~ N(x, 1) and z ~ N(2y, 1)."""
    cpds = [create_linear_cpd(0, slopes, 1) for slopes in ([], [1], [2])]
    return create_model(list(map(create_column, "xyz")), ((), (0,), (1,)), cpds)


@pytest.fixture(scope="module")
def rows():
    x, y_noise, z_noise = np.random.default_rng(0).normal(size=(3, 2000))
    return pd.DataFrame({"x": x, "y": x + y_noise, "z": 2 * (x + y_noise) + z_noise})


def compute_mean(rows):
    return (rows.x + 2 * rows.z) / 5


def compute_log_likelihoods(rows):
    return stats.norm.logpdf([rows.x, rows.y - rows.x, rows.z - 2 * rows.y]).sum(axis=0)


@pytest.mark.parametrize("as_text", [False, True])
def test_predict_gives_the_mean_the_interval_and_the_density(chain, rows, as_text):
    predicted = chain.predict(rows.astype(str) if as_text else rows, "y", interval_level=0.8, quiet=True)
    added = ["prediction", "prediction_lower", "prediction_upper", "probabilities", "log_likelihood"]
    assert list(predicted)[3:] == added
    expected = stats.norm.ppf([0.5, 0.1, 0.9], compute_mean(rows).to_numpy()[:, None], DEVIATION)
    np.testing.assert_allclose(predicted[added[:3]], expected, atol=1e-9)
    np.testing.assert_allclose(predicted.log_likelihood, compute_log_likelihoods(rows))
    probabilities = list(dict(predicted.probabilities[0]).values())
    assert np.cumsum(probabilities)[:-1] == pytest.approx(stats.norm.cdf(EDGES, expected[0, 0], DEVIATION))


def test_predict_treats_labels_unseen_values_and_empty_tables(chain):
    table = pd.DataFrame({"x": ["bin 5", "text", None, "1e999"], "z": [None] * 4})
    predicted = chain.predict(table, "y", quiet=True)
    assert 0 < predicted.prediction[0] < 1 and predicted.prediction[1:3].tolist() == pytest.approx(
        [0, 0], abs=1e-9
    )
    assert np.exp(predicted.log_likelihood[:3]).tolist() == pytest.approx([stats.norm.cdf(1) - 0.5, 1e-9, 1])
    assert np.isfinite(predicted.prediction[3]) and chain.predict(table[:0], "y", quiet=True).shape == (0, 7)
    with pytest.raises(SettingsError, match="`interval_level` must be a number above 0 and below 1"):
        chain.predict(table, "y", interval_level=90)


def test_binned_continuous_target_mixes_the_distributions_within_bins():
    table = np.zeros((2, BIN_COUNT))
    table[0, [2, 6]], table[1, 5] = (0.25, 0.75), 1  # The bins [-3, -2), [1, 2) and [0, 1).
    columns = [ColumnEncoding("group", ("a", "b")), create_column("y")]
    model = create_model(columns, ((), (0,)), [TabularCPD(np.array([0.5, 0.5])), TabularCPD(table)])
    predicted = model.predict(pd.DataFrame({"group": ["a", "b"]}), "y", quiet=True)
    expected = [[0.5, -2.8, 2 - 0.05 / 0.75], [0.5, 0.05, 0.95]]
    np.testing.assert_allclose(predicted[["prediction", "prediction_lower", "prediction_upper"]], expected)


def test_evaluate_gives_weighted_regression_metrics(chain, rows):
    table = rows.assign(y=rows.y.mask(rows.index < 10), copies=1 + rows.index % 3)
    summary = chain.evaluate(table, "y", weight="copies", quiet=True)
    errors, weights = abs(rows.y - compute_mean(rows))[10:], table.copies[10:]
    assert summary["rmse"] == pytest.approx(np.average(errors**2, weights=weights) ** 0.5)
    assert summary["mae"] == pytest.approx(np.average(errors, weights=weights))
    assert summary["coverage"] == np.average(errors <= stats.norm.ppf(0.95) * DEVIATION, weights=weights)
    assert summary["base_rate"]["rmse"] == pytest.approx(np.average(rows.y[10:] ** 2, weights=weights) ** 0.5)
    assert "coverage of the 90% interval" in format_evaluation(
        json.loads(json.dumps(summary, allow_nan=False))
    )


def test_alignment_compares_densities_and_bins_on_one_scale(chain, rows):
    plain = chain.evaluate(rows, quiet=True)
    assert plain["log_likelihood"] == pytest.approx(compute_log_likelihoods(rows).mean())
    assert chain.evaluate(rows, align_with=chain, quiet=True) == plain
    binned = bnspark.learn(rows, numeric="bins", cpd="table", quiet=True)
    first, second = (
        one.evaluate(rows, align_with=other, quiet=True) for one, other in ((chain, binned), (binned, chain))
    )
    assert first["encoding"] == second["encoding"] != plain["encoding"]
    assert 0 < first["log_likelihood"] - second["log_likelihood"] < 1  # The true model wins.


def test_alignment_does_not_depend_on_the_unit_of_a_column(rows):
    differences = []
    for table in (rows, rows * 1024):
        models = [
            bnspark.learn(table, numeric=numeric, cpd="table", quiet=True) for numeric in ("auto", "bins")
        ]
        first, second = (
            models[index].evaluate(table, align_with=models[1 - index], quiet=True) for index in (0, 1)
        )
        differences.append(first["log_likelihood"] - second["log_likelihood"])
    assert differences[0] == pytest.approx(differences[1], abs=0.2)  # A density would shift by 3 log(1024).


def test_impute_fills_the_posterior_mean(chain, rows):
    filled = chain.impute(rows.assign(y=np.nan), probabilities=True, quiet=True)
    np.testing.assert_allclose(filled.y, compute_mean(rows), atol=1e-9)
    cumulative = stats.norm.cdf(np.array([-np.inf, *EDGES, np.inf])[:, None], filled.y, DEVIATION)
    bins = np.searchsorted(EDGES, filled.y, "right")
    np.testing.assert_allclose(filled.y_probability, np.diff(cumulative, axis=0)[bins, rows.index])


def test_impute_draws_from_the_joint_posterior(chain):
    table = pd.DataFrame({"x": np.nan, "y": np.nan, "z": [3.0] * 5000})
    drawn = chain.impute(table, draw=True, quiet=True)[["x", "y"]]
    gains = np.array([2, 4]) / 9  # The covariances with z, over its variance.
    np.testing.assert_allclose(drawn.mean(), 3 * gains, atol=0.04)
    np.testing.assert_allclose(
        drawn.cov(), np.array([[1, 1], [1, 2]]) - 9 * np.outer(gains, gains), atol=0.04
    )


@pytest.mark.parametrize("kind", ["table", "additive"])
def test_rows_beyond_the_memory_limit_are_sampled_and_reported(kind, tmp_path, capsys):
    network = create_structured_network(2, (4,) * 10, 7, [kind], 0.5)
    model, (target, given) = (
        create_model_from_network(network),
        np.argsort(list(map(len, network.parents)), stable=True)[[5, -1]],
    )
    codes = draw_masked_codes(network, 50, 0, 0)
    table = pd.DataFrame(
        {f"v{variable}": [f"s{code}" for code in codes[variable]] for variable in (target, given)}
    )
    pairs = np.einsum(enumerate_joint(network), range(10), [int(given), int(target)])
    settings = {"target": f"v{target}", "memory_limit": 0.001}

    summary = model.predict(table[[f"v{given}"]], output=tmp_path / "out", **settings)
    assert summary["approximate_rows"] == 50 and 0 < summary["standard_error"] < 0.005
    assert "The answers for 50 rows are approximate" in capsys.readouterr().err
    predicted = pd.read_parquet(tmp_path / "out")
    actual = [list(dict(probabilities).values()) for probabilities in predicted.probabilities]
    expected = (pairs / pairs.sum(axis=1, keepdims=True))[codes[given]]
    np.testing.assert_allclose(actual, expected, atol=4 * summary["standard_error"])

    metrics = model.evaluate(table, quiet=True, **settings)
    log_likelihood = np.log(pairs[codes[given], codes[target]]).mean()
    assert metrics["log_likelihood"] == pytest.approx(
        log_likelihood, abs=4 * metrics["log_likelihood_standard_error"]
    )
    assert "are approximate" in format_evaluation(metrics)


def test_lazy_output_notes_that_rows_may_be_approximate(chain, capsys):
    predictor = Predictor(chain.result, 1, pa.schema({"x": pa.float64()}), PredictSettings())
    with logging.show_progress(False):
        predictor.report_counters(None)
    assert "may be approximate" in capsys.readouterr().err
