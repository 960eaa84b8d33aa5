"""The value-level sampler, against closed forms and enumeration."""

import numpy as np
import pytest

from bnspark.core.cpds.continuous import LinearGaussianForm
from bnspark.core.cpds.gaussian import GaussianCPD, compute_normal_bin_moments
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.network import Network
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.value_sampling import ValueSampler
from tests.support.structured_rows import create_structured_network, enumerate_joint

EDGES, STATES = (0.0,), ("<0", ">=0")


def create_chain_sampler():
    """x ~ N(0, 1), y ~ N(1 + 2x, 0.25), and z tells the bin of y."""
    root = LinearGaussianForm((), (), np.array(0.0), np.empty(0), np.array(1.0))
    child = LinearGaussianForm((), (0,), np.array(1.0), np.array([2.0]), np.array(0.25))
    cpds = (
        GaussianCPD.from_linear_form((), EDGES, root, []),
        GaussianCPD.from_linear_form((2,), EDGES, child, [compute_normal_bin_moments(EDGES, 0, 1)]),
        TabularCPD(np.eye(2)),
    )
    columns = [ColumnEncoding(name, STATES, "binned", edges=EDGES, is_continuous=True) for name in "xyz"]
    return ValueSampler(Network(tuple("xyz"), (STATES,) * 3, ((), (0,), (1,)), cpds), columns)


def test_continuous_cpds_read_the_values_of_their_parents():
    states, values = create_chain_sampler().sample_rows(100_000, np.random.default_rng(0))
    assert np.cov(values[0], values[1]) == pytest.approx(np.array([[1, 2], [2, 4.25]]), rel=0.02)
    assert np.array_equal(states, [values[variable] >= 0 for variable in range(3)])
    assert np.array_equal(states[1], states[2])


def test_clamped_value_reaches_the_children():
    values = create_chain_sampler().sample_rows(50_000, np.random.default_rng(0), {0: 3.0}).values
    assert (values[1].mean(), values[1].std()) == pytest.approx((7, 0.5), abs=0.01)


def test_structured_cpds_give_their_joint_distribution():
    network = create_structured_network(0, (2, 3, 4, 2, 3))
    sampler = ValueSampler(network, list(map(ColumnEncoding, network.names, network.states)))
    states = sampler.sample_rows(200_000, np.random.default_rng(0)).states
    expected = enumerate_joint(network).ravel()
    counts = np.bincount(np.ravel_multi_index(states, network.cardinalities), minlength=len(expected))
    assert counts / 200_000 == pytest.approx(expected, abs=0.004)
