import numpy as np
import pytest

from bnspark.core.cpds.tabular import TabularCPD
from bnspark.inference.compiled_sampling import draw_forward_samples
from bnspark.inference.evidence import Evidence, ImpossibleEvidenceError
from bnspark.inference.junction_tree import JunctionTree
from bnspark.inference.monte_carlo import estimation
from bnspark.inference.monte_carlo.engine import MonteCarloInference
from tests.support.inference import compute_marginal, create_network, create_random_network, enumerate_joint
from tests.support.structured_networks import (
    build_network,
    create_additive_cpd,
    create_random_evidence,
    create_structured_network,
    enable_chains,
)


def compute_z_scores(network, group, evidence, expected, **options):
    (estimate,) = MonteCarloInference(network, **options).compute_posteriors([group], evidence)
    errors, varies = estimate.probabilities - expected, (expected > 0) & (expected < 1 - 1e-12)
    assert errors[~varies] == pytest.approx(0, abs=1e-9)
    return errors[varies] / estimate.standard_error[varies], estimate.standard_error.max()


@pytest.mark.parametrize(("uses_chains", "seed_count"), [(False, 40), (True, 20)])
def test_errors_match_standard_errors(uses_chains, seed_count, monkeypatch):
    if uses_chains:
        enable_chains(monkeypatch)
    z_scores = []
    for seed in range(seed_count):
        network = create_structured_network(seed)
        evidence, group = create_random_evidence(seed, network), [3, 1][: 1 + seed % 2]
        joint = enumerate_joint(network, evidence.hard, evidence.soft, evidence.interventions)
        expected = compute_marginal(joint, group) / joint.sum()
        scores, max_error = compute_z_scores(network, group, evidence, expected, seed=seed)
        assert uses_chains or max_error < 1.2 * estimation.TARGET_ERROR
        z_scores += scores.tolist()
    assert 0.4 < np.std(z_scores) < 1.25 and np.abs(z_scores).max() < 4.5


def test_errors_match_standard_errors_on_tables_with_zeros():
    z_scores = []
    for seed in range(40):
        network = create_random_network(seed, zero_fraction=0.5)
        row = draw_forward_samples(network, 1, seed)[:, 0].tolist()
        evidence = Evidence({variable: row[variable] for variable in (1, 2, 3)})
        joint = enumerate_joint(network, evidence.hard)
        expected = compute_marginal(joint, [0, 4]) / joint.sum()
        z_scores += compute_z_scores(network, [0, 4], evidence, expected, seed=seed)[0].tolist()
    assert 0.6 < np.std(z_scores) < 1.25 and np.abs(z_scores).max() < 4.5


def test_rare_cause_far_above_the_evidence_is_found():
    copy = [[1 - 1e-7, 1e-7], [0.1, 0.9]]
    network = create_network([(), (0,), (1,), (2,)], [[1 - 1e-6, 1e-6], copy, copy, copy])
    joint = enumerate_joint(network, {3: 1})
    expected = compute_marginal(joint, [0]) / joint.sum()
    z_scores, max_error = compute_z_scores(network, [0], Evidence({3: 1}), expected)
    assert np.abs(z_scores).max() < 4 and max_error < 0.005


@pytest.mark.parametrize("scale", [0.4, 1])
def test_errors_are_honest_with_40_observed_variables(scale):
    z_scores = []
    for seed in range(3):
        random = np.random.default_rng(seed)
        parents = [range(variable) for variable in range(8)]
        parents += [random.choice(8, 4, replace=False).tolist() for _ in range(40)]
        cpds = [create_additive_cpd(random, (4,) * (len(family) + 1), scale) for family in parents]
        network = build_network(parents, cpds)
        evidence = Evidence({variable: int(random.integers(4)) for variable in range(8, 48)})
        expected = JunctionTree(network).compute_posterior([seed], evidence)
        (estimate,) = MonteCarloInference(network).compute_posteriors([[seed]], evidence)
        z_scores += ((estimate.probabilities - expected) / estimate.standard_error).tolist()
    assert np.abs(z_scores).max() < 4


def test_chains_move_deterministically_linked_variables_together(monkeypatch):
    enable_chains(monkeypatch)
    sensor = [[0.7, 0.3], [0.2, 0.8]]
    network = create_network([(), (0,), (1,)], [[0.5, 0.5], np.eye(2), sensor])
    z_scores, max_error = compute_z_scores(network, [0], Evidence({2: 1}), np.array([3, 8]) / 11)
    assert np.abs(z_scores).max() < 4 and max_error < 0.01  # Stuck chains would have an error of 0.028.


def test_estimate_depends_on_the_seed_and_not_on_earlier_queries():
    network, evidence = create_structured_network(1), Evidence({2: 0})
    engine = MonteCarloInference(network)
    first = engine.compute_posterior([0, 1], evidence)
    engine.compute_posterior([4], Evidence({2: 1}))
    np.testing.assert_array_equal(engine.compute_posterior([0, 1], evidence), first)
    assert (MonteCarloInference(network, seed=1).compute_posterior([0, 1], evidence) != first).any()


@pytest.mark.parametrize("uses_chains", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_log_evidence_is_within_its_standard_error(seed, uses_chains, monkeypatch):
    if uses_chains:
        enable_chains(monkeypatch)
    network = create_structured_network(seed)
    evidence = create_random_evidence(seed, network)
    joint = enumerate_joint(network, evidence.hard, evidence.soft, evidence.interventions)
    estimate, error = MonteCarloInference(network).estimate_log_evidence(evidence)
    assert estimate == pytest.approx(np.log(joint.sum()), abs=4 * error + 1e-9)
    assert error < (0.05 if uses_chains else 0.01)


def test_impossible_evidence_is_rejected():
    network = build_network([(), ()], [TabularCPD(np.array([0.5, 0.5])), TabularCPD(np.array([1.0, 0.0]))])
    with pytest.raises(ImpossibleEvidenceError, match="probability zero"):
        MonteCarloInference(network).compute_posterior([0], Evidence({1: 1}))


def test_forward_samples_follow_the_joint_distribution():
    network = create_structured_network(3, variable_count=4, cardinalities=(1, 2, 3))
    cells = np.ravel_multi_index(draw_forward_samples(network, 50_001, 0), network.cardinalities)
    expected = enumerate_joint(network).ravel()
    assert np.bincount(cells, minlength=len(expected)) / len(cells) == pytest.approx(expected, abs=0.008)
