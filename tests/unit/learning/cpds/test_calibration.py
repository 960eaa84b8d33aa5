import numpy as np
import pytest

from bnspark.core.cpds.decision_tree import DecisionTree
from bnspark.core.cpds.structured import AdditiveCPD, Term
from bnspark.learning.cpds.calibration import calibrate_target
from bnspark.learning.cpds.fitted_family import FittedFamily
from bnspark.learning.cpds.model_check import NetworkSample

# The target, variable 2, has the rates 0.2 and 0.4 by variable 1, and ignores the independent variable 0.
MAIN_EFFECT = Term(DecisionTree.from_groups([0], [np.arange(2)]), np.log([[0.8, 0.2], [0.6, 0.4]]))
FAMILY = FittedFamily((1,), AdditiveCPD((2, 2), (MAIN_EFFECT,)), 10.0, (10.0,))
CODES = np.array([np.arange(20_000) % 10 == 0, np.arange(20_000) // 10 % 2], np.int32)
SAMPLE = NetworkSample(CODES, np.ones(CODES.shape, bool))
BY_PARENT = np.array([[4_000, 1_000], [3_000, 2_000]])


def test_rates_within_chance_leave_the_family_unchanged():
    counts = {0: np.array([[6_320, 2_680], [680, 320]]), 1: BY_PARENT}
    assert calibrate_target(FAMILY, SAMPLE, counts, [0, 1], 5) is FAMILY


def test_missed_rate_gains_a_parent_and_moves_close_to_the_observed_one():
    counts = {0: np.array([[6_500, 2_500], [500, 500]]), 1: BY_PARENT}
    family = calibrate_target(FAMILY, SAMPLE, counts, [0, 1], 5)
    assert family.parents == (0, 1)
    assert family.cpd.to_table()[1, :, 1].mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(("allowed", "max_parents"), [([1], 5), ([0, 1], 1)])
def test_constraints_keep_a_parent_out(allowed, max_parents):
    counts = {0: np.array([[6_500, 2_500], [500, 500]]), 1: BY_PARENT}
    assert calibrate_target(FAMILY, SAMPLE, counts, allowed, max_parents).parents == (1,)
