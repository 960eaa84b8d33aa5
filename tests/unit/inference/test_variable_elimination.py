import gzip
import tracemalloc
from itertools import product

import numpy as np
import pytest

import bnspark
from bnspark.core.graph.dag import build_parents, find_cycle, list_arcs
from bnspark.core.graph.equivalence import compute_shd
from bnspark.core.variables import MISSING
from bnspark.inference.drivers import rank_drivers
from bnspark.inference.elimination_order import MemoryLimitError
from bnspark.inference.evidence import Evidence, ImpossibleEvidenceError
from bnspark.inference.forward_sampling import draw_samples
from bnspark.inference.interventions import find_reversible_arcs
from bnspark.inference.likelihood_weighting import LikelihoodWeighting
from bnspark.inference.variable_elimination import VariableElimination
from tests.support.inference import (
    compute_marginal,
    create_model_from_network,
    create_network,
    create_random_network,
    create_sensor_network,
    enumerate_joint,
    get_example_path,
)


def create_random_query(seed, zero_fraction):
    network, random = (
        create_random_network(seed, zero_fraction=zero_fraction),
        np.random.default_rng([seed, 1]),
    )
    observed, soft, interventions = {}, {}, {}
    for variable, cardinality in enumerate(network.cardinalities):
        draw = random.random()
        if draw < 0.4:
            (observed if draw < 0.3 else interventions)[variable] = int(random.integers(cardinality))
        elif draw < 0.5:
            soft[variable] = random.random(cardinality) * np.append(
                random.random(cardinality - 1) >= zero_fraction, 1
            )
    targets = random.choice(7, random.integers(1, 4), replace=False).tolist()
    return (
        network,
        targets,
        Evidence(observed, soft, interventions),
        enumerate_joint(network, observed, soft, interventions),
    )


@pytest.mark.parametrize("zero_fraction", [0, 0.5])
def test_posterior_and_map_equal_brute_force(zero_fraction):
    impossible_count = 0
    for seed in range(200):
        network, targets, evidence, joint = create_random_query(seed, zero_fraction)
        exact = VariableElimination(network)
        if not joint.any():
            impossible_count += 1
            with pytest.raises(ImpossibleEvidenceError):
                exact.compute_posterior(targets, evidence)
            with pytest.raises(ImpossibleEvidenceError):
                exact.find_map_assignment(evidence)
            continue
        np.testing.assert_allclose(
            exact.compute_posterior(targets, evidence), compute_marginal(joint, targets) / joint.sum()
        )
        states, log_probability = exact.find_map_assignment(evidence)
        assert joint[tuple(states[variable] for variable in range(7))] == pytest.approx(joint.max())
        assert np.exp(log_probability) == pytest.approx(joint.max() / joint.sum())
    assert (impossible_count > 20) == bool(zero_fraction)


@pytest.mark.parametrize("name", ["alarm", "hepar2", "andes"])
def test_posterior_equals_pyagrum(name, tmp_path):
    import pyagrum

    (tmp_path / "net.bif").write_bytes(gzip.decompress(get_example_path(name).read_bytes()))
    model, random = bnspark.load(get_example_path(name)), np.random.default_rng(0)
    network, reference_network = model.network, pyagrum.loadBN(str(tmp_path / "net.bif"))
    for count, row in enumerate(draw_samples(network, 8, 0)):
        target, soft_variable, *observed = random.choice(len(row), 2 + 4 * count, replace=False)
        given = {network.names[variable]: network.states[variable][row[variable]] for variable in observed}
        given[network.names[soft_variable]] = (
            random.random(network.cardinalities[soft_variable]) + 0.1
        ).tolist()
        engine = pyagrum.LazyPropagation(reference_network)
        engine.setEvidence(given)
        engine.addTarget(network.names[target])
        expected = engine.posterior(network.names[target]).toarray()
        assert list(model.query(network.names[target], given).values()) == pytest.approx(expected, abs=1e-6)


def test_conflicting_evidence_does_not_underflow():
    evidence = Evidence({sensor: int(sensor > 400) for sensor in range(1, 802)})
    exact = VariableElimination(create_sensor_network(801))
    assert exact.compute_posterior([0], evidence) == pytest.approx([0.001, 0.999])
    states, log_probability = exact.find_map_assignment(evidence)
    assert (states[0], log_probability) == (1, pytest.approx(np.log(0.999)))
    assert LikelihoodWeighting(exact.network, 2000, 0).compute_posterior([0], evidence)[1] == pytest.approx(
        0.999, 1e-3
    )


def test_memory_limit_applies_to_each_query():
    pairs = [(a, b) for a in range(40) for b in range(a)]
    network = create_network([()] * 40 + pairs, [[0.5, 0.5]] * 40 + [np.full((2, 2, 2), 0.5)] * len(pairs))
    with pytest.raises(MemoryLimitError, match="1024 MB"):
        VariableElimination(network).compute_posterior(
            [0], Evidence(dict.fromkeys(range(40, 40 + len(pairs)), 0))
        )
    assert VariableElimination(network).compute_posterior([0], Evidence({40: 0})) == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("seed", range(20))
def test_sliced_elimination_equals_unsliced(seed, monkeypatch):
    network, targets, evidence, _ = create_random_query(seed, 0)
    exact = VariableElimination(network)

    def compute_answers():
        likelihood = exact.compute_log_evidence(evidence)
        return [
            *exact.compute_posterior(targets, evidence).ravel(),
            likelihood,
            exact.find_map_assignment(evidence)[1],
        ]

    unsliced = compute_answers()
    monkeypatch.setattr("bnspark.inference.elimination_order._MAX_UNSLICED_CELLS", 0)
    assert compute_answers() == pytest.approx(unsliced)


def test_sliced_elimination_stays_within_memory_limit():
    pairs = [(a, b) for a in range(4) for b in range(a)]
    random = np.random.default_rng(0)
    tables = [random.dirichlet([1, 1], (50, 50)) for _ in pairs]
    exact = VariableElimination(
        create_network([()] * 4 + pairs, [np.full(50, 0.02)] * 4 + tables), megabytes=8
    )
    expected = np.einsum(
        "ba,ca,cb,da,db,dc->a", *(table[..., 0] for table in tables)
    )  # 50 MB as a single table.
    tracemalloc.start()
    answer = exact.compute_posterior([0], Evidence(dict.fromkeys(range(4, 10), 0)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert answer == pytest.approx(expected / expected.sum()) and peak < 8 << 20


def test_likelihood_weighting_errors_match_standard_errors():
    z_scores = []
    for seed in range(60):
        network, targets, evidence, joint = create_random_query(seed, 0)
        (estimate,) = LikelihoodWeighting(network, 3000, seed).compute_posteriors([targets[:1]], evidence)
        error = estimate.probabilities - compute_marginal(joint, targets[:1]) / joint.sum()
        varies = estimate.standard_error > 1e-9
        assert error[~varies] == pytest.approx(0, abs=1e-9)
        z_scores += (error[varies] / estimate.standard_error[varies]).tolist()
    assert 0.75 < np.std(z_scores) < 1.25


@pytest.mark.parametrize("seed", range(5))
def test_likelihood_weighting_approximates_exact_engine_through_the_interface(seed):
    network = create_random_network(seed, variable_count=4, cardinalities=(2, 3))
    exact, approximate = VariableElimination(network), LikelihoodWeighting(network, 20_000, seed)
    evidence = Evidence({0: 1})
    expected_log_evidence = np.log(enumerate_joint(network, evidence.hard).sum())
    assert approximate.compute_log_evidence(evidence) == pytest.approx(expected_log_evidence, abs=0.05)
    expected_log_map = exact.find_map_assignment(evidence)[1]
    assert approximate.find_map_assignment(evidence)[1] == pytest.approx(expected_log_map, abs=0.1)
    codes = np.array([[1, 0], [MISSING, MISSING], [MISSING, 1], [0, MISSING]], np.int32)
    terms = [engine.compute_row_log_joints(codes, 1) for engine in (exact, approximate)]
    expected, actual = (np.exp(lines[:-1] + lines[-1]) for lines in terms)
    assert actual / actual.sum(axis=0) == pytest.approx(expected / expected.sum(axis=0), abs=0.03)
    assert np.log(actual.sum(axis=0)) == pytest.approx(np.log(expected.sum(axis=0)), abs=0.05)


def test_likelihood_weighting_is_seeded_and_rejects_impossible_evidence():
    network = create_network([(), (0,)], [[0.5, 0.5], [[1, 0], [1, 0]]])
    first, repeated, reseeded = (
        LikelihoodWeighting(network, 999, seed).compute_posterior([0], Evidence())[0] for seed in (1, 1, 2)
    )
    assert first == repeated != reseeded
    with pytest.raises(ImpossibleEvidenceError, match="probability zero"):
        LikelihoodWeighting(network, 100, 0).compute_posterior([0], Evidence({1: 1}))


def test_rank_drivers_sorts_by_conditional_mutual_information():
    for seed in range(20):
        network = create_random_network(seed)
        joint = enumerate_joint(network, {6: 0})
        ranked = [driver[:2] for driver in rank_drivers(VariableElimination(network), 0, Evidence({6: 0}))]
        assert sorted(variable for variable, _ in ranked) == [1, 2, 3, 4, 5]
        assert [bits for _, bits in ranked] == sorted((bits for _, bits in ranked), reverse=True)
        for variable, bits in ranked:
            pair = compute_marginal(joint, [0, variable]) / joint.sum()
            expected = (pair * np.log2(pair / np.outer(pair.sum(1), pair.sum(0)))).sum()
            assert bits == pytest.approx(expected, abs=1e-9)


def generate_equivalent_networks(network):
    """Yield every Markov equivalent network with the same joint distribution."""
    joint, arcs = enumerate_joint(network), list_arcs(network.parents)
    for flips in product((1, -1), repeat=len(arcs)):
        parents = build_parents(joint.ndim, [arc[::flip] for arc, flip in zip(arcs, flips, strict=True)])
        if not find_cycle(parents) and compute_shd(parents, network.parents) == 0:
            tables = [compute_marginal(joint, [*family, child]) for child, family in enumerate(parents)]
            yield create_network(parents, [table / table.sum(-1, keepdims=True) for table in tables])


def test_find_reversible_arcs_flags_queries_on_which_equivalent_networks_differ():
    differing_count = false_positive_count = 0
    for seed in range(25):
        network = create_random_network(seed, variable_count=5, max_parents=2, cardinalities=(2,))
        arcs, engines = (
            create_model_from_network(network).result.arcs,
            list(map(VariableElimination, generate_equivalent_networks(network))),
        )
        for evidence in (
            Evidence(interventions={0: 1}),
            Evidence({2: 0}, {}, {0: 1}),
            Evidence(interventions={0: 1, 3: 0}),
        ):
            differs = np.ptp([engine.compute_posterior([1], evidence)[0] for engine in engines]) > 1e-9
            flagged = bool(find_reversible_arcs(arcs, [1], evidence))
            assert flagged or not differs
            differing_count, false_positive_count = (
                differing_count + differs,
                false_positive_count + (flagged and not differs),
            )
    assert false_positive_count < differing_count / 2
