import numpy as np
import pandas as pd
import pytest

from bnspark.preprocessing.discretization import compute_quantile_edges, find_supervised_cuts
from tests.support.tables import fit_encodings, get_links, learn


def compute_edges(values, max_bins):
    return compute_quantile_edges(*np.unique(values, return_counts=True), max_bins)


def test_quantile_edges_are_short_decimals():
    assert compute_edges(np.arange(1000) + 0.37, 4) == (250, 500, 750)


def test_quantile_edges_isolate_a_heavy_value():
    values = np.concatenate([np.zeros(9700), np.arange(1, 151), -np.arange(1, 151)])
    sizes = np.bincount(np.searchsorted(compute_edges(values, 5), values, "right"))
    assert sizes[2] == 9700
    assert sizes[[0, 1, 3, 4]] == pytest.approx(75, abs=10)


@pytest.mark.parametrize("seed", range(40))
def test_quantile_edges_respect_max_bins_and_leave_no_bin_empty(seed):
    random = np.random.default_rng(seed)
    values = np.round(random.standard_cauchy(random.integers(2, 400)), random.integers(0, 3))
    values = np.append(
        values, random.choice([*values, np.inf, -np.inf], 5).repeat(random.integers(0, 200, 5))
    )
    max_bins = int(random.integers(2, 12))
    edges = compute_edges(values, max_bins)
    assert len(edges) < max_bins
    assert np.isfinite(edges).all()
    assert np.bincount(np.searchsorted(edges, values, "right"), minlength=len(edges) + 1).all()


def test_supervised_cuts_match_changes_in_class_distribution():
    assert find_supervised_cuts(np.array([[90, 10]] * 3 + [[10, 90]] * 2 + [[90, 10]] * 4), 16) == [3, 5]
    assert find_supervised_cuts(np.array([[52, 48], [47, 53], [50, 50]]), 16) == []


def test_target_enables_supervised_binning():
    random = np.random.default_rng(0)
    x, other = random.uniform(0, 100, (2, 60_000))
    table = pd.DataFrame({"x": x, "other": other, "y": random.random(len(x)) < np.where(x >= 37, 0.9, 0.1)})
    columns = fit_encodings(table, target="y", cpd="table")
    assert columns["x"].edges == pytest.approx([37], abs=0.4)
    assert "equal weight" in columns["other"].reason


def test_binning_preserves_dependence_in_a_zero_inflated_column():
    random = np.random.default_rng(0)
    gain = np.where(random.random(20_000) < 0.03, random.lognormal(8, 1, 20_000), 0)
    table = pd.DataFrame({"gain": gain, "rich": random.random(len(gain)) < np.where(gain > 3000, 0.9, 0.1)})
    model = learn(table)
    assert get_links(model) == {frozenset({"gain", "rich"})}
    assert (
        model.query("rich", {"gain": 20_000})["true"] > 0.8 > 0.2 > model.query("rich", {"gain": 0})["true"]
    )


def test_explicit_edges_are_exact_within_histogram_buckets():
    values = np.random.default_rng(0).normal(size=100_000)
    model = learn(pd.DataFrame({"x": values}), bins={"x": [-0.123456, 1]})
    assert model.states["x"] == ["<-0.123456", "[-0.123456, 1)", ">=1"]
    assert model.result.counts[0].tolist() == np.histogram(values, [-9, -0.123456, 1, 9])[0].tolist()


def test_training_counts_match_stored_edges():
    values = np.append(np.random.default_rng(1).normal(size=100_000), [np.inf, -np.inf, np.nan])
    model = learn(pd.DataFrame({"x": values}))
    expected = np.bincount(np.searchsorted(model.result.variables[0].edges, values[:-1], "right"))
    assert model.result.counts[0].tolist() == expected.tolist()
    assert model.missingness.missing_rows.tolist() == [1]
