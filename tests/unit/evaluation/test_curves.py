import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from bnspark.evaluation.accumulator import compute_score_histograms
from bnspark.evaluation.curves import compute_curves


def compute_binary_curves(probabilities, actual, states=(0, 1)):
    log_posteriors = np.log([1 - probabilities, probabilities])
    weights = np.ones(len(actual), np.int64)
    return compute_curves(compute_score_histograms(log_posteriors, actual, weights), states)


def test_curves_of_two_scores_equal_hand_computed_points():
    probabilities = np.repeat([0.2, 0.7], [100, 50])
    actual = np.repeat([0, 1, 0, 1], [90, 10, 10, 40])
    _, curve = compute_binary_curves(probabilities, actual, states=(0, 2))
    assert curve["state"] == 2
    assert np.array(curve["roc"]) == pytest.approx(np.array([[0.1, 0.8, 0.7], [1, 1, 0.2]]), abs=1e-4)
    expected = np.array([[0.2, 0.1, 100], [0.7, 0.8, 50]])
    assert np.array(curve["calibration"]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("row_count", [60, 5000])
def test_curves_match_the_rows_and_no_group_has_fewer_than_ten(row_count):
    random = np.random.default_rng(0)
    probabilities = random.beta(2, 3, row_count)
    actual = (random.random(row_count) < probabilities).astype(int)
    _, curve = compute_binary_curves(probabilities, actual)
    assert curve["auc"] == pytest.approx(roc_auc_score(actual, probabilities), abs=1e-4)
    for *rates, threshold in curve["roc"]:
        expected = [np.mean(probabilities[actual == label] >= threshold) for label in (0, 1)]
        assert rates == pytest.approx(expected, abs=1e-3)
    predicted, observed, sizes = np.array(curve["calibration"]).T
    assert sizes.min() >= 10 and sizes.sum() == row_count
    groups = np.split(np.argsort(probabilities), np.cumsum(sizes[:-1]).astype(int))
    assert predicted == pytest.approx([probabilities[group].mean() for group in groups], abs=1e-4)
    assert observed == pytest.approx([actual[group].mean() for group in groups], abs=1e-4)


def test_class_with_fewer_than_ten_rows_has_no_curve():
    assert compute_binary_curves(np.full(100, 0.1), np.repeat([0, 1], [91, 9])) == []
