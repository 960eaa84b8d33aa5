import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm

from bnspark.core.cpds.decision_tree import DecisionTree
from bnspark.core.cpds.gaussian import GaussianCPD, create_table_term
from bnspark.core.cpds.piecewise_linear import PiecewiseLinear
from bnspark.core.cpds.structured import AdditiveCPD, Term, TreeCPD
from bnspark.inference.compiled_states import draw_states

# Parent 1 in state 0 decides alone. Otherwise the states 0 and 2 of parent 0 are merged.
TREE = DecisionTree(np.array([1, 0]), np.array([0, 2, 5]), np.array([~0, 1, ~1, ~2, ~1]))
LEAVES = np.array([[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]])


def test_tree_cpd_expands_to_its_leaves():
    cpd = TreeCPD((3, 2, 2), (Term(TREE, LEAVES),))
    assert cpd.to_table()[..., 1].tolist() == [[0.1, 0.5], [0.1, 0.8], [0.1, 0.5]]
    assert cpd.parameter_count == 3
    assert cpd.to_factor([7, 8, 9], {8: 1, 9: 0})[1].tolist() == [0.5, 0.2, 0.5]


def test_split_states_repeats_the_branch_of_each_coarse_state():
    tree = TREE.split_states([np.array([0, 1, 1, 2]), np.arange(2)])
    assert tree.find_leaves(np.ix_(range(4), range(2))).tolist() == [[0, 1], [0, 2], [0, 2], [0, 1]]


@pytest.mark.parametrize("seed", range(5))
def test_additive_cpd_is_the_softmax_of_its_terms_also_after_serialization(seed):
    generator = np.random.default_rng(seed)
    intercept, main, pair = (generator.normal(size=shape) for shape in [(1, 3), (4, 3), (5, 2, 3)])
    groups = np.array([0, 1, 1, 0])
    terms = (
        Term(DecisionTree.from_groups([], []), intercept),
        Term(DecisionTree.from_groups([0], [np.arange(4)]), main),
        Term(DecisionTree.from_groups([1, 0], [np.arange(5), groups]), pair.reshape(-1, 3)),
    )
    cpd = AdditiveCPD((4, 5, 3), terms)
    expected = softmax(intercept + main[:, None] + pair[:, groups].transpose(1, 0, 2), axis=-1)
    np.testing.assert_allclose(cpd.to_table(), expected)
    np.testing.assert_allclose(AdditiveCPD.from_arrays(cpd.shape, cpd.to_arrays()).to_table(), expected)


def test_bin_probabilities_follow_the_residual_map_in_numpy_and_in_the_kernel():
    # The map takes the residuals -1, 0 and 2 to the normal scores -2, 0 and 1.
    residual_map = PiecewiseLinear(np.array([-1.0, 0.0, 2.0]), np.array([-2.0, 0.0, 1.0]))
    noise = create_table_term([], np.array([10.0, 4.0]))
    cpd = GaussianCPD.from_parts([], [7.0, 12.0, 18.0], [noise], residual_map=residual_map)
    cumulative = norm.cdf([-3.0, 0.5, 2.0])
    np.testing.assert_allclose(cpd.to_table(), np.diff([0, *cumulative, 1]))
    levels = np.concatenate([cumulative - 1e-9, cumulative + 1e-9])
    assert draw_states(cpd, [], levels).tolist() == [0, 1, 2, 1, 2, 3]
