from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize

from bnspark.core.cpds.noisy_max import NoisyMaxCPD
from bnspark.core.network import Network
from bnspark.inference.compiled_sampling import draw_forward_samples
from bnspark.learning.cpds.noisy_max import fit_noisy_max
from bnspark.statistics.block_statistics import create_statistics_from_codes


def sample_noisy_or(strengths, row_count, leak=0.02, prior=0.1, seed=0):
    """Return rows of the causes and then the effect, in which 1 means present."""
    random = np.random.default_rng(seed)
    causes = random.random((row_count, len(strengths))) < prior
    effect = (causes & (random.random(causes.shape) < strengths)).any(axis=1) | (
        random.random(row_count) < leak
    )
    return np.column_stack([causes, effect]).astype(np.int32)


def fit_last_column(codes, **options):
    statistics = create_statistics_from_codes(codes, (codes.max(axis=0) + 1).tolist(), **options)
    return fit_noisy_max(statistics, codes.shape[1] - 1, range(codes.shape[1] - 1)), statistics


def test_cpd_is_the_distribution_of_the_most_severe_effect():
    random, order = np.random.default_rng(0), [2, 0, 1]
    leak, first, second = (random.dirichlet(np.ones(3), size) for size in (None, 2, 4))
    expected = np.zeros((2, 4, 3))
    for x, y, *states in product(range(2), range(4), *[range(3)] * 3):
        expected[x, y, max(states, key=order.index)] += (
            leak[states[0]] * first[x, states[1]] * second[y, states[2]]
        )
    assert NoisyMaxCPD.from_effects(leak, [first, second], order).to_table() == pytest.approx(expected)


def test_compiled_kernels_follow_the_order_of_severity():
    leak = np.array([0.1, 0.3, 0.6])
    network = Network(("y",), (("b", "c", "a"),), ((),), (NoisyMaxCPD.from_effects(leak, [], [2, 0, 1]),))
    assert np.bincount(draw_forward_samples(network, 20_000, 0)[0]) / 20_000 == pytest.approx(leak, abs=0.015)


def test_fit_equals_the_maximum_of_the_likelihood():
    codes = sample_noisy_or([0.8, 0.5, 0.2], 20_000, prior=0.3)
    causes, effect = codes[:, :-1], codes[:, -1]

    def compute_loss(probabilities):
        off = (1 - probabilities[0]) * np.prod((1 - probabilities[1:]) ** causes, axis=1)
        return -np.log2(np.where(effect, 1 - off, off)).sum()

    reference = minimize(compute_loss, [0.1] * 4, bounds=[(1e-3, 0.999)] * 4)
    family, _ = fit_last_column(codes)
    assert [family.cpd.leak[1], *(rows[1, 1] for rows in family.cpd.effects)] == pytest.approx(
        reference.x, abs=5e-4
    )
    marginal_loss = compute_loss(np.array([effect.mean(), 0, 0, 0]))
    assert family.saving == pytest.approx(marginal_loss - reference.fun - 1.5 * np.log2(20_000), abs=0.1)


def test_fifty_parents_are_recovered_in_few_passes_whatever_their_coding():
    random = np.random.default_rng(1)
    strengths, is_flipped = random.uniform(0.05, 0.95, 50), np.append(random.random(50) < 0.5, True)
    family, statistics = fit_last_column(sample_noisy_or(strengths, 150_000, prior=0.03) ^ is_flipped)
    assert family.cpd.severity_order == (1, 0)
    on_states = 1 - is_flipped
    assert [
        rows[state, 0] for rows, state in zip(family.cpd.effects, on_states, strict=False)
    ] == pytest.approx(strengths, abs=0.05)
    assert not any(rows[1 - state, 0] for rows, state in zip(family.cpd.effects, on_states, strict=False))
    assert family.cpd.leak[0] == pytest.approx(0.02, abs=0.004)
    assert statistics.pass_count <= 8


@pytest.mark.parametrize("seed", range(6))
def test_order_of_severity_comes_from_the_rows(seed):
    random, row_count = np.random.default_rng(seed), 20_000
    cardinality = 3 + seed // 2
    causes = random.choice(3, (row_count, 4), p=[0.6, 0.2, 0.2])
    effects = random.dirichlet(np.ones(cardinality), (4, 3))
    effects[:, 0] = np.eye(cardinality)[0]
    cumulative = effects.cumsum(axis=-1)[np.arange(4), causes]
    severity = (random.random((row_count, 4, 1)) > cumulative[..., :-1]).sum(axis=-1).max(axis=1)
    order = random.permutation(cardinality)
    family, _ = fit_last_column(np.column_stack([(causes + 1) % 3, order[severity]]))
    assert family.cpd.severity_order == tuple(order)
    assert np.roll(family.cpd.effects, -1, axis=1)[..., order] == pytest.approx(effects, abs=0.06)


@pytest.mark.parametrize("row_count", [5_000, 70_000])
def test_weights_and_partitioning_do_not_change_the_fit(row_count):
    codes = sample_noisy_or([0.9, 0.6, 0.3, 0.0], row_count)
    distinct, weights = np.unique(codes, axis=0, return_counts=True)
    fits = [
        fit_last_column(codes),
        fit_last_column(codes[::-1], block_rows=999),
        fit_last_column(distinct, weights=weights),
    ]
    assert len({family.cpd.to_arrays()["values"].tobytes() for family, _ in fits}) == 1


def test_rows_that_intervene_on_the_child_are_left_out():
    codes = sample_noisy_or([0.7, 0.4], 6_000)
    experiment = np.repeat([-1, 0, 2], 2_000)
    codes[experiment == 2, 2] = 1
    actual, expected = fit_last_column(codes, experiment=experiment)[0], fit_last_column(codes[:4_000])[0]
    assert (actual.cpd.to_table(), actual.saving) == (
        pytest.approx(expected.cpd.to_table()),
        pytest.approx(expected.saving),
    )


def test_a_deterministic_or_gives_no_probability_of_zero():
    table = fit_last_column(sample_noisy_or([1.0, 1.0], 100_000, leak=0))[0].cpd.to_table()
    assert table[..., 1] == pytest.approx(np.array([[0, 1], [1, 1]]), abs=2e-4)
    assert table.min() > 0


def test_without_parents_the_leak_is_the_marginal():
    family, _ = fit_last_column(np.repeat([0, 1, 2], [1000, 7000, 2000])[:, None])
    assert family.cpd.leak == pytest.approx([0.1, 0.7, 0.2], abs=1e-3)
    assert (family.cpd.severity_order[0], family.saving) == (1, pytest.approx(0, abs=0.01))
