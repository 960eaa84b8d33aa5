import numpy as np
import pytest

from bnspark.core.missingness import augment_network
from bnspark.inference import row_completion, row_layout, row_solver
from bnspark.inference.row_blanket import BlanketPosterior
from bnspark.inference.row_completion import IncompleteRows, RowCompleter
from tests.support.incomplete import condition_joint
from tests.support.structured_rows import (
    create_structured_network,
    draw_masked_codes,
    enumerate_joint,
    score_rows,
)


@pytest.fixture(autouse=True)
def disable_expansion(monkeypatch):
    monkeypatch.setattr(row_layout, "MAX_EXPANDED_CELLS", 0)
    monkeypatch.setattr(row_completion, "_EXTRA_COST_PER_SWEEP", 1 << 20)


def create_rows(codes, weight=1):
    row_count = codes.shape[1]
    seeds = np.random.default_rng(0).integers(0, 2**64, row_count, np.uint64)
    codes = np.ascontiguousarray(codes, np.int16)
    return IncompleteRows(codes, np.full(row_count, weight), np.full(row_count, -1, np.int16), seeds)


def compute_posterior(joint, row, variable):
    marginal = np.einsum(condition_joint(joint, row), range(joint.ndim), [variable])
    return marginal / marginal.sum()


@pytest.mark.parametrize("seed", range(14))
def test_scores_equal_enumeration(seed):
    network, target = create_structured_network(seed), seed // 2
    codes, joint = draw_masked_codes(network, 16, np.linspace(0, 1, 16), seed), enumerate_joint(network)
    scores = score_rows(network, target, codes)
    for index, row in enumerate(codes.T.copy()):
        assert scores.log_likelihoods[index] == pytest.approx(np.log(condition_joint(joint, row).sum()))
        row[target] = -1
        assert np.exp(scores.log_posteriors[:, index]) == pytest.approx(compute_posterior(joint, row, target))


@pytest.mark.parametrize(("arena_cells", "tolerance"), [(1 << 15, 1e-10), (1, 0.3)], ids=["exact", "gibbs"])
def test_marginals_equal_enumeration(arena_cells, tolerance):
    errors = []
    for seed in range(7):
        network = create_structured_network(seed, scale=0.5)
        codes, joint = draw_masked_codes(network, 10, 0.5, seed), enumerate_joint(network)
        completer = RowCompleter(augment_network(network, []), arena_cells)
        for variable, actual in enumerate(completer.compute_marginals(create_rows(codes))):
            for row, distribution in zip(codes.T[codes[variable] < 0], actual, strict=True):
                errors.append(abs(distribution - compute_posterior(joint, row, variable)).max())
    assert max(errors) < tolerance and np.mean(errors) < tolerance / 10


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("row_count", "weight", "arena_cells"),
    [(20_000, 1, 1 << 15), (2, 10_000, 1 << 15), (20_000, 1, 1)],
    ids=["exact", "weighted", "gibbs"],
)
def test_draws_follow_the_posterior(row_count, weight, arena_cells, seed):
    network, row = create_structured_network(seed, scale=0.5), np.array([-1, 1, -1, -1, 2, -1, -1])
    completer = RowCompleter(augment_network(network, []), arena_cells, burn_in_sweeps=12)
    completions = completer.draw(create_rows(np.tile(row[:, None], row_count), weight))
    posterior = condition_joint(enumerate_joint(network), row)
    counts, expected = np.zeros(posterior.shape), posterior / posterior.sum() * 20_000
    np.add.at(counts, tuple(completions.codes), completions.weights)
    assert counts[posterior > 0].sum() == 20_000
    assert (abs(counts - expected) <= 4.5 * np.sqrt(expected) + 2).all()


@pytest.mark.parametrize("target", range(7))
def test_blanket_posteriors_equal_enumeration(target):
    network = create_structured_network(target // 2)
    codes, joint = draw_masked_codes(network, 10, 0, target), enumerate_joint(network)
    actual = BlanketPosterior(network.parents, network.cpds, target).compute_log_posteriors(codes)
    codes[target] = -1
    expected = [compute_posterior(joint, row, target) for row in codes.T]
    np.testing.assert_allclose(np.exp(actual.T), expected, rtol=1e-9)


def compute_z_scores(network, target, codes, monkeypatch):
    """Return the errors of sampled probabilities and log-likelihoods, in their stated standard errors."""
    exact = score_rows(network, target, codes)
    with monkeypatch.context() as patch:
        patch.setattr(row_solver, "_MAX_COST", -1)
        sampled = score_rows(network, target, codes)
    assert not exact.standard_errors.any()
    probability_errors = abs(np.exp(sampled.log_posteriors) - np.exp(exact.log_posteriors)).max(axis=0)
    errors = np.array([probability_errors, abs(sampled.log_likelihoods - exact.log_likelihoods)])
    stated = sampled.standard_errors[:2]
    assert errors[stated == 0].max(initial=0) < 1e-9
    return [line[limits > 0] / limits[limits > 0] for line, limits in zip(errors, stated, strict=True)]


@pytest.mark.parametrize("missing_fraction", [0.5, 0.85])
def test_sampled_scores_are_within_their_standard_errors(missing_fraction, monkeypatch):
    z_scores = []
    for seed in range(7):
        network = create_structured_network(seed, (2, 3, 4) * 4, scale=0.7)
        codes = draw_masked_codes(network, 50, missing_fraction, seed)
        z_scores.append(compute_z_scores(network, seed, codes, monkeypatch))
    for parts in zip(*z_scores, strict=True):
        scores = np.concatenate(parts)
        assert len(scores) > 50 and scores.max() < 5 and 0.3 < np.sqrt(np.mean(scores**2)) < 1.4


def test_sampled_scores_do_not_depend_on_the_other_rows():
    network = create_structured_network(0, (5,) * 30, 12, ["additive"], 0.3)
    codes = draw_masked_codes(network, 40, 0.6, 0)
    forward, backward = (score_rows(network, 3, rows) for rows in (codes, codes[:, :9:-1].copy()))
    assert forward.standard_errors.any(axis=0).all()
    np.testing.assert_array_equal(forward.log_posteriors[:, :9:-1], backward.log_posteriors)
    np.testing.assert_array_equal(forward.log_likelihoods[:9:-1], backward.log_likelihoods)
