import numpy as np

from bnspark.core.variables import ColumnEncoding
from bnspark.preprocessing.fine_binning import find_optimal_cuts, map_to_coarse_states


def test_optimal_cuts_isolate_a_narrow_interval():
    counts = np.tile([80, 20], (50, 1))
    counts[30] = [5, 95]
    assert find_optimal_cuts(counts) == [30, 31]


def test_optimal_cuts_ignore_noise():
    hits = np.random.default_rng(0).binomial(200, 0.3, 100)
    assert find_optimal_cuts(np.column_stack([200 - hits, hits])) == []


def test_coarse_states_merge_bins_and_keep_other_states_apart():
    column = ColumnEncoding("x", ("<1", "[1, 2)", "[2, 3)", ">=3", "n/a", "(missing)"), edges=(1.0, 2.0, 3.0))
    assert map_to_coarse_states(column, (2.0,)).tolist() == [0, 0, 1, 1, 2, 3]
