import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import bnspark
from bnspark.cli import main
from tests.support.inference import create_weather_model

LEVELS = [0.025, 0.975]


@pytest.fixture(scope="module")
def model():
    """The large site has 300 failures in 1,000 rows, and the small one has 1 in 4."""
    rows = [("large", "yes")] * 300 + [("large", "no")] * 700 + [("small", "yes")] + [("small", "no")] * 3
    table = pd.DataFrame(rows, columns=["site", "failed"])
    return bnspark.learn(table, structure=[("site", "failed")], cpd="table", quiet=True)


@pytest.mark.parametrize(
    ("site", "counts", "tolerance"), [("large", (300, 700), 0.002), ("small", (1, 3), 0.02)]
)
def test_interval_of_a_table_cell_is_its_beta_posterior(model, site, counts, tolerance):
    answer = model.query("failed", {"site": site}, credible_level=0.95)
    expected = stats.beta.ppf(LEVELS, *np.add(counts, 0.5))
    assert answer.credible_intervals["yes"] == pytest.approx(expected, abs=tolerance)
    assert model.query("failed", {"site": site}).credible_intervals is None


def test_linearization_approximates_the_draws(model, monkeypatch):
    expected = model.query(["site", "failed"], joint=True, credible_level=0.9).credible_intervals
    monkeypatch.setattr("bnspark.prediction.parameters.intervals._MAX_DRAWN_CELLS", 0)
    for states, bounds in model.query(
        ["site", "failed"], joint=True, credible_level=0.9
    ).credible_intervals.items():
        assert bounds == pytest.approx(expected[states], abs=0.002)


def test_interval_of_a_gaussian_mean_is_that_of_least_squares():
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    table = pd.DataFrame({"x": 1_000 + x, "y": 3 * x + noise})
    learned = bnspark.learn(table, structure=[("x", "y")], numeric="gaussian", quiet=True)
    lower, upper = learned.query("y", {"x": 1_002}, credible_level=0.95).mean_interval
    expected = 1.96 * noise.std() * np.sqrt((1 + (2 - x.mean()) ** 2 / x.var()) / 400)
    assert (upper - lower) / 2 == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("kind", ["additive", "noisy-max"])
def test_interval_width_matches_the_spread_over_samples(kind):
    names, estimates, widths = list("abcdef"), [], []
    for seed in range(16):
        generator = np.random.default_rng(seed)
        causes = generator.integers(2, size=(2_000, 6))
        totals = causes.sum(axis=1)
        probabilities = expit(0.8 * totals - 2.4) if kind == "additive" else 1 - 0.9 * 0.8**totals
        cells = np.column_stack([causes, generator.random(2_000) < probabilities])
        table = pd.DataFrame(np.take(["no", "yes"], cells), columns=[*names, "y"])
        settings = {"noisy_or": "y"} if kind == "noisy-max" else {}
        learned = bnspark.learn(table, structure=[(name, "y") for name in names], quiet=True, **settings)
        assert learned.network.cpds[-1].kind == kind
        answer = learned.query("y", dict(zip(names, ["yes", "no"] * 3, strict=True)), credible_level=0.95)
        estimates.append(answer["yes"])
        widths.append(np.ptp(answer.credible_intervals["yes"]))
    assert 0.65 < np.mean(widths) / 3.92 / np.std(estimates, ddof=1) < 1.55


def test_command_prints_the_bounds(model, tmp_path, capsys):
    model.save(tmp_path / "model")
    arguments = [
        "query",
        str(tmp_path / "model"),
        "failed",
        "--given",
        "site=small",
        "--credible-level",
        "0.95",
    ]
    assert main([*arguments, "--json"]) == 0
    expected = model.query("failed", {"site": "small"}, credible_level=0.95).credible_intervals
    assert json.loads(capsys.readouterr().out)["credible_intervals"]["yes"] == list(expected["yes"])
    assert main(arguments) == 0
    assert capsys.readouterr().out.split()[:4] == ["failed", "probability", "lower", "upper"]


def test_network_without_counts_is_refused():
    with pytest.raises(bnspark.SettingsError, match="counts of a learned model"):
        create_weather_model().query("rain", credible_level=0.95)
