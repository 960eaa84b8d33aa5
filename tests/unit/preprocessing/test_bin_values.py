"""The distribution within bins, against the rows that it was fitted from."""

import numpy as np
import pytest

from bnspark.core.bin_values import get_bin_values
from bnspark.core.variables import ColumnEncoding
from bnspark.preprocessing.discretization import compute_quantile_edges
from bnspark.preprocessing.encoder_fitting import create_binned_encoding
from bnspark.preprocessing.profiling.histogram import MAX_BUCKETS
from bnspark.preprocessing.profiling.resolution import find_resolution
from bnspark.preprocessing.profiling.sketch import ColumnSketch

# Two columns stay within MAX_BUCKETS rows, because more would need a scan that refines the histogram.
GENERATORS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "offset": lambda rng, size: 1e9 + rng.normal(size=min(size, MAX_BUCKETS)),
    "cents": lambda rng, size: rng.normal(20, 3, size).round(2),
    "fives": lambda rng, size: rng.poisson(40, size) * 5.0,
    "lognormal": lambda rng, size: rng.lognormal(0, 1.5, size),
    "zero_inflated": lambda rng, size: rng.exponential(50, size) * (rng.random(size) < 0.3),
    "spike": lambda rng, size: np.where(rng.random(size) < 0.4, 40, rng.integers(1, 99, size)).astype(float),
    "clock": lambda rng, size: rng.integers(5, 23, size) * 100.0 + rng.integers(0, 60, size),
    "clusters": lambda rng, size: rng.normal(1000 * rng.integers(0, 2, min(size, MAX_BUCKETS))),
    "sparse": lambda rng, size: rng.choice(np.arange(1, 41) ** 3, size).astype(float),
}


def fit_column(values, bin_count=8):
    sketch = ColumnSketch().merge(ColumnSketch(0, *np.unique(values, return_counts=True)))
    edges = compute_quantile_edges(sketch.numbers, sketch.number_counts, bin_count)
    return create_binned_encoding(ColumnEncoding("x"), sketch, edges, "")


def draw_values(values, seed=1):
    distribution = get_bin_values(fit_column(values))
    bins = distribution.find_bins(values)
    return distribution.compute_quantiles(bins, np.random.default_rng(seed).random(len(values)))


@pytest.mark.parametrize("row_count", [12, 200, 5000, 100_000])
@pytest.mark.parametrize("name", GENERATORS)
def test_draws_keep_the_bin_the_range_and_the_distribution(name, row_count):
    values = GENERATORS[name](np.random.default_rng(0), row_count)
    distribution, draws = get_bin_values(fit_column(values)), draw_values(values)
    assert np.array_equal(distribution.find_bins(draws), distribution.find_bins(values))
    assert values.min() <= distribution.minimum <= draws.min()
    assert draws.max() <= distribution.maximum <= values.max()
    ranks = [np.searchsorted(np.sort(sample), values, "right") for sample in (values, draws)]
    assert np.abs(ranks[0] - ranks[1]).max() / len(values) < 0.002 + 1.2 / np.sqrt(len(values))
    assert np.isfinite(distribution.compute_log_densities([*values, -np.inf, -1e30, 1e30, np.inf])).all()


@pytest.mark.parametrize("name", GENERATORS)
def test_moments_match_the_rows_of_each_bin(name):
    values = GENERATORS[name](np.random.default_rng(0), 100_000)
    distribution = get_bin_values(fit_column(values))
    bins = distribution.find_bins(values)
    for index, (mean, variance) in enumerate(zip(distribution.means, distribution.variances, strict=True)):
        rows = values[bins == index]
        assert mean == pytest.approx(rows.mean(), abs=0.08 * rows.std() + 1e-9, rel=0)
        assert np.sqrt(variance) == pytest.approx(rows.std(), rel=0.15, abs=1e-9)


@pytest.mark.parametrize("name", ["cents", "fives", "spike", "clock", "sparse"])
def test_density_and_cdf_are_those_of_one_distribution_on_the_grid(name):
    distribution = get_bin_values(fit_column(GENERATORS[name](np.random.default_rng(0), 20_000)))
    step = distribution.resolution
    grid = distribution.round_values(np.arange(distribution.minimum, distribution.maximum + step / 2, step))
    bins = distribution.find_bins(grid)
    masses = distribution.compute_cdf(bins, grid) - distribution.compute_cdf(bins, grid, inclusive=False)
    assert np.bincount(bins, masses) == pytest.approx(1)
    assert np.bincount(bins, masses * grid) == pytest.approx(distribution.means)
    assert np.exp(distribution.compute_log_densities(grid)) * step == pytest.approx(masses, abs=2e-3)


def test_log_density_is_close_to_the_true_density():
    training, test = np.random.default_rng(0).normal(size=(2, 25_000))
    distribution = get_bin_values(fit_column(training))
    bin_probabilities = np.bincount(distribution.find_bins(training)) / len(training)
    actual = (
        distribution.compute_log_densities(test) + np.log(bin_probabilities)[distribution.find_bins(test)]
    )
    assert actual.mean() == pytest.approx(np.mean(-(test**2) / 2 - np.log(2 * np.pi) / 2), abs=0.005)


def test_point_mass_without_resolution_has_its_probability():
    rng = np.random.default_rng(0)
    values = np.where(rng.random(20_000) < 0.05, np.pi, rng.normal(3, 1, 20_000))
    distribution = get_bin_values(fit_column(values))
    index = distribution.find_bins(np.pi)
    expected = (values == np.pi).sum() / (distribution.find_bins(values) == index).sum()
    jump = distribution.compute_cdf(index, np.pi) - distribution.compute_cdf(index, np.pi, inclusive=False)
    mass = np.exp(distribution.compute_log_densities(np.pi)) * distribution.cell_width
    assert (jump, mass) == pytest.approx((expected, expected), rel=0.03)


def test_draws_avoid_the_empty_intervals_of_the_column():
    rng = np.random.default_rng(0)
    assert np.mean(draw_values(GENERATORS["clock"](rng, 100_000)) % 100 >= 60) < 0.001
    assert np.mean(np.abs(draw_values(GENERATORS["clusters"](rng, 20_000)) - 500) < 490) < 0.003


@pytest.mark.parametrize("name", GENERATORS)
def test_no_stored_number_is_a_rare_value(name):
    values = np.append(GENERATORS[name](np.random.default_rng(0), 3000), [7_654_321_000] * 9)
    column = fit_column(values)
    distinct, counts = np.unique(values, return_counts=True)
    assert not np.isin([*column.segment_knots, *column.point_values], distinct[counts < 10]).any()
    assert get_bin_values(column).maximum < 7e9


@pytest.mark.parametrize(
    ("values", "expected"),
    [([3, 7], 1), ([-10, 25], 5), ([0.1 + 0.2, 1.25], 0.05), ([19.99, 5], 0.01), ([1 / 3, 1], 0)],
)
def test_find_resolution(values, expected):
    assert find_resolution(np.array(values, float)) == expected


def test_bins_without_a_stored_distribution_are_uniform():
    integers = get_bin_values(ColumnEncoding("x", edges=(18, 30, 65), source_type="int64"))
    assert integers.means.tolist() == [11.5, 23.5, 47, 82]
    assert integers.compute_quantiles([1, 1], [0, 1]).tolist() == [18, 29]
    floats = get_bin_values(ColumnEncoding("x", edges=(0.25, 0.5), source_type="double"))
    assert floats.compute_cdf([0, 1, 2], 0.3) == pytest.approx([1, 0.2, 0])
    assert floats.variances == pytest.approx(0.25**2 / 12)
