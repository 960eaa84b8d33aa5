import tracemalloc

import numpy as np
import pytest

from bnspark.core.cpds.decision_tree import DecisionTree
from bnspark.core.cpds.structured import Term, TreeCPD
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.inference import elimination_plans
from bnspark.inference.elimination_order import MemoryLimitError
from bnspark.inference.evidence import Evidence
from bnspark.inference.junction_tree import JunctionTree
from tests.support.inference import compute_marginal, enumerate_joint
from tests.support.structured_networks import (
    build_network,
    create_additive_cpd,
    create_noisy_or_network,
    create_random_evidence,
    create_structured_network,
)

THRESHOLDS = ("_MAX_CACHED_CELLS", "_MAX_EXPANDED_MAXIMUM_CELLS", "_MAX_EXPANDED_TREE_CELLS")


@pytest.mark.parametrize("zeroed_count", [0, 1, 3], ids=["cached", "expanded", "decomposed"])
def test_structured_cpds_equal_brute_force(zeroed_count, monkeypatch):
    for name in THRESHOLDS[:zeroed_count]:
        monkeypatch.setattr(elimination_plans, name, 0)
    for seed in range(60):
        network = create_structured_network(seed)
        engine, evidence = JunctionTree(network), create_random_evidence(seed, network)
        joint = enumerate_joint(network, evidence.hard, evidence.soft, evidence.interventions)
        joint /= joint.sum()
        for groups in ([(2, 5)], [(0, variable) for variable in range(1, 7)]):
            for group, posterior in zip(groups, engine.compute_posteriors(groups, evidence), strict=True):
                np.testing.assert_allclose(
                    posterior.probabilities, compute_marginal(joint, group), atol=1e-12
                )
        states, log_probability = engine.find_map_assignment(evidence)
        assert sorted(states) == list(range(7))
        assert np.exp(log_probability) == pytest.approx(joint.max())
        assert joint[tuple(states[variable] for variable in range(7))] == pytest.approx(joint.max())


def test_noisy_or_with_100_parents_is_exact():
    priors, strengths = np.random.default_rng(0).uniform(0.01, [[0.05], [0.9]], (2, 100))
    engine = JunctionTree(create_noisy_or_network(priors, strengths, 0.02), megabytes=1)
    absent = 0.98 * np.prod(1 - priors * strengths)
    absent_given_cause = absent * (1 - strengths) / (1 - priors * strengths)
    assert engine.compute_posterior([100], Evidence())[0] == pytest.approx(absent)
    for state, ratios in enumerate([absent_given_cause / absent, (1 - absent_given_cause) / (1 - absent)]):
        posteriors = engine.compute_posteriors([[cause] for cause in range(100)], Evidence({100: state}))
        assert [posterior.probabilities[1] for posterior in posteriors] == pytest.approx(priors * ratios)


def test_decision_list_with_60_parents_is_exact():
    """The variable depends on the index of the first parent that is in state 1."""
    branches = np.array([[node + 1 if node < 59 else ~60, ~node] for node in range(60)], np.int32).ravel()
    tree = DecisionTree(np.arange(60, dtype=np.int32), np.arange(0, 121, 2, dtype=np.int32), branches)
    rates = np.linspace(0.1, 0.9, 61)
    cpd = TreeCPD((2,) * 61, (Term(tree, np.column_stack([1 - rates, rates])),))
    engine = JunctionTree(
        build_network([*[()] * 60, range(60)], [*[TabularCPD(np.array([0.9, 0.1]))] * 60, cpd])
    )
    leaf_probabilities = [*0.1 * 0.9 ** np.arange(60), 0.9**60]
    assert engine.compute_posterior([60], Evidence())[1] == pytest.approx(rates @ leaf_probabilities)
    assert len(engine.plan_posterior([60], Evidence({2: 1})).steps) == 2


def test_large_additive_cpd_is_rejected_before_allocation():
    network = create_structured_network(0, 40, 39, (8,), [create_additive_cpd])
    tracemalloc.start()
    with pytest.raises(MemoryLimitError):
        list(JunctionTree(network).compute_posteriors([[variable] for variable in range(40)], Evidence()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 << 20
