import numpy as np
import pytest

from bnspark.core.cpds.piecewise_linear import PiecewiseLinear
from bnspark.statistics.moments import Feature, MomentStatistics
from bnspark.statistics.requests import RowSelection
from bnspark.statistics.value_sample import SampleRequest
from bnspark.statistics.values import run_reducers
from tests.support.value_sources import ArraySource

CELLS = np.random.default_rng(0).normal(size=(3, 5000)).cumsum(axis=0)


def compute_moments(source, features=None, conditions=(), selection=None):
    statistics = MomentStatistics(source, [np.array([0, 1, -1])] * len(source.cells))
    request = statistics.create_request(features or list(map(Feature, range(3))), conditions, selection)
    return statistics.compute_moments([request], "test")[0]


def draw_sample(source, row_count):
    request = SampleRequest([None] * len(source.cells), row_count)
    return request.to_sample(run_reducers(source, [request], "test")[0], source)


def test_moments_equal_numpy():
    moments = compute_moments(ArraySource(CELLS))
    np.testing.assert_allclose(moments.means[0] + moments.centers, CELLS.mean(axis=1), atol=1e-13)
    np.testing.assert_allclose(moments.covariances[0], np.cov(CELLS, bias=True), rtol=1e-12)


def test_large_mean_loses_no_accuracy():
    shifted = CELLS + 1e9
    expected = np.cov(shifted - 1e9, bias=True)
    np.testing.assert_allclose(compute_moments(ArraySource(shifted)).covariances[0], expected, rtol=1e-12)


def test_moments_do_not_depend_on_partitioning_or_order():
    shuffled = CELLS[:, np.random.default_rng(1).permutation(5000)]
    first, second = compute_moments(ArraySource(CELLS)), compute_moments(ArraySource(shuffled, block_rows=37))
    np.testing.assert_array_equal(first.covariances, second.covariances)


def test_weights_equal_repeated_rows():
    weights = np.random.default_rng(1).integers(1, 6, 5000)
    weighted, repeated = ArraySource(CELLS, weights), ArraySource(CELLS.repeat(weights, axis=1))
    np.testing.assert_array_equal(
        compute_moments(weighted).covariances, compute_moments(repeated).covariances
    )
    np.testing.assert_array_equal(draw_sample(weighted, 500).cells, draw_sample(repeated, 500).cells)


def test_groups_omit_unknown_states_missing_values_and_interventions():
    codes, experiment = np.arange(5000) % 3, np.arange(5000) % 5 - 1
    cells = np.vstack([CELLS[:2], codes])
    cells[0, ::7] = np.nan
    hinge = PiecewiseLinear(np.array([-1.0, 0, 1]), np.array([0.0, 0, 2]))
    source = ArraySource(cells, experiment=experiment, block_rows=999)
    moments = compute_moments(source, [Feature(0), Feature(1, hinge)], [2], RowSelection(frozenset({0})))
    for state in range(2):
        rows = cells[:, (codes == state) & ~np.isnan(cells[0]) & (experiment != 0)]
        assert moments.counts[state] == rows.shape[1]
        np.testing.assert_allclose(
            moments.covariances[state], np.cov(rows[0], 2 * rows[1].clip(0), bias=True)
        )


def test_difference_of_moments_is_that_of_the_other_rows():
    source = ArraySource(CELLS, experiment=(np.arange(5000) < 1000) - 1)
    rest = compute_moments(source) - compute_moments(source, selection=RowSelection(frozenset({0})))
    np.testing.assert_allclose(rest.covariances[0], np.cov(CELLS[:, :1000], bias=True))


def test_sample_does_not_depend_on_partitioning_or_order():
    first, second = (
        draw_sample(ArraySource(CELLS), 300),
        draw_sample(ArraySource(CELLS[:, ::-1], block_rows=170), 300),
    )
    np.testing.assert_array_equal(first.cells, second.cells)
    assert len(np.intersect1d(first.cells[0], CELLS[0])) == 300
    assert first.effective_count == pytest.approx(300)


def test_sample_keeps_the_share_of_a_frequent_row():
    sample = draw_sample(ArraySource(np.hstack([CELLS, np.zeros((3, 5000))]), block_rows=3000), 200)
    assert (sample.cells[0] == 0).sum() == 100
