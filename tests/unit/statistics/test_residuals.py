import numpy as np
import pytest
from scipy.special import softmax

from bnspark.statistics.block_statistics import create_statistics_from_codes
from bnspark.statistics.grouping import group_states
from bnspark.statistics.requests import RequestBatch, count_tables
from bnspark.statistics.residuals import ResidualRequest, sum_residuals
from bnspark.statistics.row_sample import collect_sample, decode_rows


def draw_codes(generator, cardinalities, row_count):
    return np.column_stack([generator.integers(0, size, row_count) for size in cardinalities])


@pytest.mark.parametrize("cardinality", [2, 3, 8, 21])
def test_residual_tables_equal_numpy(cardinality):
    generator = np.random.default_rng(cardinality)
    cardinalities = [cardinality, 4, 3]
    codes = draw_codes(generator, cardinalities, 2_500)
    row_weights, experiment = generator.integers(1, 5, 2_500), generator.integers(-1, 3, 2_500)
    weights = generator.normal(size=(1 + 4 + 12, cardinality))
    statistics = create_statistics_from_codes(
        codes, cardinalities, weights=row_weights, experiment=experiment
    )

    (tables,) = sum_residuals(statistics, [ResidualRequest(0, [(), (1,), (2, 1)], weights, [(2,)])], "test")

    cells = [codes[:, 0] * 0, 1 + codes[:, 1], 5 + codes[:, 2] * 4 + codes[:, 1], 17 + codes[:, 2]]
    probabilities = softmax(sum(weights[indices] for indices in cells[:3]), axis=1)
    included = (row_weights * (experiment != 0))[:, None]
    residuals, curvatures = np.zeros((2, 20, cardinality))
    for indices in cells:
        np.add.at(residuals, indices, included * (np.eye(cardinality)[codes[:, 0]] - probabilities))
        np.add.at(curvatures, indices, included * probabilities * (1 - probabilities))
    assert tables.row_count == included.sum()
    assert tables.loss == pytest.approx(
        -included[:, 0] @ np.log(probabilities[np.arange(2_500), codes[:, 0]])
    )
    np.testing.assert_allclose(tables.residuals, residuals, atol=1e-3)
    np.testing.assert_allclose(tables.curvatures, curvatures, atol=1e-3)


def test_residual_tables_are_bit_identical_for_any_order_blocks_and_pass_budget():
    generator = np.random.default_rng(0)
    codes = draw_codes(generator, [5, 4, 3], 3_000)
    requests = [
        ResidualRequest(0, [(), (1,)], generator.normal(size=(5, 5)), [(1, 2)]),
        ResidualRequest(2, [(), (0, 1)], generator.normal(size=(21, 3))),
    ]
    whole = create_statistics_from_codes(codes, [5, 4, 3])
    split = create_statistics_from_codes(
        generator.permutation(codes), [5, 4, 3], block_rows=77, pass_megabytes=1e-4
    )

    for first, second in zip(*(sum_residuals(one, requests, "test") for one in (whole, split)), strict=True):
        assert first.loss == second.loss
        assert np.array_equal(first.residuals, second.residuals)
    assert (whole.pass_count, split.pass_count) == (1, 2)


def test_grouped_columns_count_the_merged_states():
    codes = np.array([[0, 0], [1, 1], [2, 1], [3, 0], [3, 1]])
    statistics = create_statistics_from_codes(codes, [4, 2])
    with group_states(
        statistics, [(0, np.arange(4)), (1, np.arange(2)), (0, np.array([0, 0, 1, 1]))]
    ) as grouped:
        (table,) = count_tables(grouped, RequestBatch.from_variable_lists([(2, 1)]), "test")
    assert table.tolist() == [[1, 1], [1, 2]]
    assert statistics.pass_count == 1


def test_sample_keeps_the_proportion_of_a_repeated_row_in_any_layout():
    generator = np.random.default_rng(1)
    codes = draw_codes(generator, [50, 50], 40_000)
    codes[:12_000] = 0
    first, second = (
        decode_rows(
            collect_sample(create_statistics_from_codes(rows, [50, 50], block_rows=block_rows), 4_000)
        )
        for rows, block_rows in [(codes, 40_000), (generator.permutation(codes), 999)]
    )
    assert np.array_equal(first.codes, second.codes)
    assert np.array_equal(first.weights, second.weights)
    assert first.weights.sum() == pytest.approx(4_000, abs=200)
    assert first.weights.max() / first.weights.sum() == pytest.approx(0.3, abs=0.03)
