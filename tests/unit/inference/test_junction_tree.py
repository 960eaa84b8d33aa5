import numpy as np
import pytest

from bnspark.inference import factors
from bnspark.inference.drivers import rank_drivers
from bnspark.inference.evidence import Evidence, ImpossibleEvidenceError
from bnspark.inference.junction_tree import JunctionTree
from tests.support.inference import (
    compute_marginal,
    create_network,
    create_random_network,
    create_sensor_network,
    enumerate_joint,
)
from tests.support.structured_networks import create_random_evidence


@pytest.mark.parametrize("shared", [(), (3,), (5, 1)])
@pytest.mark.parametrize("zero_fraction", [0, 0.5])
def test_tree_posteriors_equal_brute_force(shared, zero_fraction):
    for seed in range(60):
        network = create_random_network(seed, zero_fraction=zero_fraction)
        evidence = create_random_evidence(seed, network)
        joint = enumerate_joint(network, evidence.hard, evidence.soft, evidence.interventions)
        groups = [(*shared, variable) for variable in range(7) if variable not in shared]
        posteriors = JunctionTree(network).compute_tree_posteriors(groups, evidence)
        if not joint.any():
            with pytest.raises(ImpossibleEvidenceError):
                list(posteriors)
            continue
        for group, posterior in zip(groups, posteriors, strict=True):
            np.testing.assert_allclose(posterior.probabilities, compute_marginal(joint, group) / joint.sum())


def test_conflicting_evidence_does_not_underflow():
    evidence = Evidence({sensor: int(sensor > 400) for sensor in range(1, 802)})
    root, sensor = JunctionTree(create_sensor_network(802)).compute_tree_posteriors([[0], [802]], evidence)
    assert root.probabilities == pytest.approx([0.001, 0.999])
    assert sensor.probabilities[0] == pytest.approx(2 * 0.001 * 0.999)


def test_groups_are_answered_separately_when_the_tree_exceeds_the_memory_limit():
    pairs = [(a, b) for a in range(30) for b in range(a)]
    conjunction = [[[1, 0], [1, 0]], [[1, 0], [0, 1]]]
    network = create_network([()] * 30 + pairs, [[0.5, 0.5]] * 30 + [conjunction] * len(pairs))
    groups = [[variable] for variable in range(30, 30 + len(pairs))]
    posteriors = JunctionTree(network, megabytes=1).compute_posteriors(groups, Evidence())
    assert [posterior.probabilities[1] for posterior in posteriors] == pytest.approx([0.25] * len(pairs))


def test_drivers_of_a_chain_eliminate_each_variable_once(monkeypatch):
    step_counts, eliminate_buckets = [], factors._eliminate_buckets

    def count_steps(bucket_factors, steps, *eliminators):
        step_counts.append(len(steps))
        return eliminate_buckets(bucket_factors, steps, *eliminators)

    monkeypatch.setattr(factors, "_eliminate_buckets", count_steps)
    parents = [(), *((variable,) for variable in range(999))]
    network = create_network(parents, [[0.5, 0.5], *[[[0.999, 0.001], [0.001, 0.999]]] * 999])
    drivers = rank_drivers(JunctionTree(network), 0, Evidence())
    assert sum(step_counts) == 999
    flip = (1 - 0.998**999) / 2
    assert drivers[-1][:2] == (999, pytest.approx(1 + flip * np.log2(flip) + (1 - flip) * np.log2(1 - flip)))
