import numpy as np
import pytest

from bnspark.core.cpds.tabular import to_tabular_cpds
from bnspark.core.graph.dag import get_markov_blanket
from bnspark.core.variables import MISSING, UNSEEN
from bnspark.inference import row_joints
from bnspark.inference.elimination_order import MemoryLimitError
from bnspark.inference.evidence import Evidence
from bnspark.inference.forward_sampling import draw_samples
from bnspark.inference.row_inference import RowScorer
from bnspark.inference.row_layout import pack_network
from bnspark.inference.row_products import compute_exponential
from bnspark.inference.row_solver import EncodedRows, RowSolver
from bnspark.inference.variable_elimination import VariableElimination
from tests.support.inference import (
    compute_marginal,
    create_random_network,
    create_sensor_network,
    enumerate_joint,
)
from tests.support.structured_rows import score_rows


@pytest.mark.parametrize(
    ("zero_fraction", "absent_count", "arena_cells"),
    [(0, 0, 1 << 20), (0.4, 0, 1 << 20), (0, 4, 1 << 20), (0.4, 0, 8)],
)
def test_score_with_missing_values_equals_brute_force(zero_fraction, absent_count, arena_cells, monkeypatch):
    monkeypatch.setattr(row_joints, "ARENA_CELLS", arena_cells)
    for seed in range(30):
        network, random = (
            create_random_network(seed, zero_fraction=zero_fraction),
            np.random.default_rng(seed),
        )
        codes = random.integers(0, network.cardinalities, (20, 7)).T.astype(np.int32)
        codes[random.random(codes.shape) < np.linspace(0, 1, 20)] = MISSING
        codes[random.random(codes.shape) < 0.05] = UNSEEN
        codes[:absent_count] = MISSING
        target = seed % 7
        scores = score_rows(network, target, codes)
        np.testing.assert_allclose(
            score_rows(network, None, codes).log_likelihoods,
            scores.log_likelihoods,
            atol=1e-12,
        )
        for row, cells in enumerate(codes.T):
            observed = {variable: code for variable, code in enumerate(cells) if code >= 0}
            likelihood = enumerate_joint(network, observed).sum() * 1e-9 ** np.sum(cells == UNSEEN)
            assert np.exp(scores.log_likelihoods[row]) == pytest.approx(likelihood, rel=1e-9, abs=0)
            observed.pop(target, None)
            joint = compute_marginal(enumerate_joint(network, observed), [target])
            assert scores.possible[row] == joint.any()
            assert np.exp(scores.log_posteriors[:, row]) == pytest.approx(joint / (joint.sum() or 1))


@pytest.mark.parametrize("zero_fraction", [0, 0.4])
def test_predict_target_equals_brute_force(zero_fraction):
    for seed in range(30):
        network, target = create_random_network(seed, max_parents=2, zero_fraction=zero_fraction), seed % 7
        random = np.random.default_rng(seed)
        codes = random.integers(0, network.cardinalities, (20, 7)).T.astype(np.int32)
        codes[random.random(codes.shape) < 0.4] = MISSING
        rows = EncodedRows(codes, np.empty((0, 20)), np.ones(7, bool))
        scores = RowScorer(RowSolver(network, 100), target).predict_target(rows)
        for row, cells in enumerate(codes.T):
            observed = {v: code for v, code in enumerate(cells) if code >= 0 and v != target}
            joint = compute_marginal(enumerate_joint(network, observed), [target])
            assert scores.possible[row] == joint.any()
            assert np.exp(scores.log_posteriors[:, row]) == pytest.approx(joint / (joint.sum() or 1))


def test_posterior_needs_no_arena_for_cells_that_are_separated_from_the_target():
    network = create_sensor_network(3)
    uniform = np.full((2, 2, 2, 2), 0.5)
    parents = (*network.parents, (), (), (), (4, 5, 6))
    cpds = (*network.cpds, *to_tabular_cpds([uniform[0, 0, 0]] * 3 + [uniform]))
    codes = np.array([[MISSING, 0, 0, 0, MISSING, MISSING, MISSING, 0]], np.int32).T
    packed = pack_network(parents, cpds)

    assert np.isnan(row_joints.compute_log_joints(packed, codes, 0, 8)[-1, 0])
    joints = row_joints.compute_log_joints(packed, codes, 0, 8, needs_likelihood=False)
    assert np.exp(joints[:2, 0]) == pytest.approx([0.5 * 0.999**3, 0.5 * 0.001**3])


def test_compute_exponential_equals_numpy():
    exponents = [0.0, *-np.geomspace(1e-12, 707, 500)]
    np.testing.assert_allclose(list(map(compute_exponential, exponents)), np.exp(exponents), rtol=1e-15)
    assert (compute_exponential(0.0), compute_exponential(-1000.0)) == (1, 0)


def test_score_equals_single_queries_on_large_dense_network():
    network = create_random_network(0, variable_count=300, max_parents=6, cardinalities=(2, 3))
    codes = draw_samples(network, 12, 0).T.astype(np.int32)
    codes[np.random.default_rng(0).random(codes.shape) < 0.2] = MISSING
    scores, engine = (
        score_rows(network, 5, codes),
        VariableElimination(network),
    )
    for row, cells in enumerate(codes.T.tolist()):
        evidence = Evidence(
            {variable: code for variable, code in enumerate(cells) if code >= 0 and variable != 5}
        )
        assert np.exp(scores.log_posteriors[:, row]) == pytest.approx(engine.compute_posterior([5], evidence))


def test_score_does_not_underflow_with_hundreds_of_observations():
    codes = np.array([[MISSING, *[0] * 400, *[1] * 401, MISSING]], np.int32).T
    scores = score_rows(create_sensor_network(802), 802, codes)
    assert np.exp(scores.log_posteriors[0, 0]) == pytest.approx(2 * 0.999 * 0.001)
    assert scores.log_likelihoods[0] == pytest.approx(np.log(0.5) + 400 * np.log(0.999 * 0.001))


def test_posterior_is_bitwise_independent_of_cells_outside_markov_blanket():
    network = create_random_network(1, variable_count=40, max_parents=2, cardinalities=(3,))
    codes = np.random.default_rng(0).integers(MISSING, 3, (40, 50), np.int32)
    codes[sorted(get_markov_blanket(network.parents, 0))] = 1
    assert not np.ptp(score_rows(network, 0, codes).log_posteriors, axis=1).any()


def test_exact_engine_raises_when_row_exceeds_memory_limit():
    network = create_random_network(0, variable_count=300, max_parents=6, cardinalities=(3,))
    codes = np.where(np.arange(300) % 4, MISSING, 0).astype(np.int32)[:, None]
    with pytest.raises(MemoryLimitError, match=r"225 of the model's 300 .* 10 MB.*`memory_limit`"):
        VariableElimination(network, 10).compute_row_log_joints(codes, 1)
