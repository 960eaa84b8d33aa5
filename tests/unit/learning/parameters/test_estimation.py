import itertools

import numpy as np
import pytest

from bnspark.learning.parameters.estimation import estimate_probabilities


def draw_counts(seed, shape, row_count, concentration=0.5):
    """Return the counts of a random table with unevenly filled rows, and that table."""
    random = np.random.default_rng(seed)
    table = random.dirichlet(np.full(shape[-1], concentration), shape[:-1])
    joint = random.dirichlet(np.full(table[..., 0].size, 0.5)).reshape(*shape[:-1], 1) * table
    return random.multinomial(row_count, joint.ravel()).reshape(shape), table


def test_explicit_smoothing_is_a_uniform_prior():
    counts = np.array([[3, 1], [0, 0], [0, 2]])
    np.testing.assert_allclose(estimate_probabilities(counts, 2)[:, 0], [4 / 6, 1 / 2, 1 / 4])
    np.testing.assert_allclose(estimate_probabilities(counts, 0)[:, 0], [3 / 4, 1 / 2, 0])


def test_parentless_variable_has_a_prior_of_one_row():
    np.testing.assert_allclose(estimate_probabilities(np.array([3, 0]), None), [3.5 / 4, 0.5 / 4])


def test_empty_row_gives_a_rare_state_its_marginal_rate():
    counts = np.array([[[4970, 10, 10, 10], [2982, 6, 6, 6]], [[1988, 4, 4, 4], [0, 0, 0, 0]]])
    np.testing.assert_allclose(estimate_probabilities(counts, None)[1, 1, 1:], 0.002, rtol=0.1)


def test_empty_row_follows_the_most_informative_parent():
    counts = np.array([[[900, 100], [890, 110]], [[200, 800], [0, 0]]])
    assert estimate_probabilities(counts, None)[1, 1, 1] == pytest.approx(0.8, abs=0.03)


def test_deterministic_table_is_hardly_smoothed():
    assert estimate_probabilities(np.eye(20, dtype=int) * 5, None).diagonal().min() > 0.99


def test_distinctive_row_keeps_its_rate_among_equal_rows():
    counts = np.array([[890, 110]] * 500 + [[240, 160]])
    assert estimate_probabilities(counts, None)[-1, 1] == pytest.approx(0.4, abs=0.03)


def test_irrelevant_parent_is_smoothed_away():
    counts = np.random.default_rng(0).multinomial(10, [0.7, 0.3], 300)
    error = np.abs(estimate_probabilities(counts, None)[:, 0] - 0.7).mean()
    assert error < np.abs(counts[:, 0] / 10 - 0.7).mean() / 5


@pytest.mark.parametrize("row_count", [0, 1, 40, 100_000])
@pytest.mark.parametrize("shape", [(1,), (3, 1), (1, 3), (4, 3), (2, 2, 2), (3, 2, 4, 5)])
def test_estimate_is_positive_and_invariant_to_parent_order(shape, row_count):
    counts, _ = draw_counts(row_count, shape, row_count)
    table = estimate_probabilities(counts, None)
    assert table.min() > 0
    np.testing.assert_allclose(table.sum(axis=-1), 1)
    for order in itertools.permutations(range(len(shape) - 1)):
        axes = (*order, len(order))
        np.testing.assert_allclose(
            estimate_probabilities(counts.transpose(axes), None), table.transpose(axes)
        )


def test_tied_parents_are_treated_alike():
    table = estimate_probabilities(np.array([[[9, 1], [2, 3]], [[2, 3], [0, 0]]]), None)
    np.testing.assert_allclose(table[0, 1], table[1, 0])


@pytest.mark.parametrize("seed", range(3))
def test_well_filled_rows_keep_their_frequencies(seed):
    counts, _ = draw_counts(seed, (4, 5, 3), 100_000)
    filled = counts.sum(axis=-1) >= 1_000
    frequencies = counts[filled] / counts[filled].sum(axis=-1, keepdims=True)
    np.testing.assert_allclose(estimate_probabilities(counts, None)[filled], frequencies, atol=0.005)


@pytest.mark.parametrize("concentration", [0.05, 5.0])
def test_estimated_weight_predicts_better_than_a_fixed_weight(concentration):
    counts, table = draw_counts(0, (12, 12, 6), 1_500, concentration)
    weights = counts.sum(axis=-1, keepdims=True) * table
    estimated, fixed = ((weights * np.log(estimate_probabilities(counts, one))).sum() for one in (None, 1))
    assert estimated > fixed
