import math

import numpy as np
import pytest
from scipy.stats import dirichlet_multinomial, multinomial

from bnspark.learning.cpds import count_cpds
from bnspark.learning.cpds.count_cpds import compute_table_saving, fit_count_cpd
from bnspark.learning.cpds.evidence import compute_evidence


def draw_counts(table, row_count, seed=0):
    """Return the counts of rows from `table`, with uniform and independent parents."""
    return (
        np.random.default_rng(seed).multinomial(row_count, table.ravel() / table.sum()).reshape(table.shape)
    )


def create_binary_table(rates, shape):
    rates = np.broadcast_to(rates, shape)
    return np.stack([1 - rates, rates], axis=-1)


def fit_family(counts, is_ordered=False, smoothing=None, **options):
    parent_count = counts.ndim - 1
    return fit_count_cpd(
        counts, range(10, 10 + parent_count), [is_ordered] * parent_count, smoothing, **options
    )


def test_tree_merges_equivalent_states_in_one_node():
    rates = np.array([0.1, 0.5, 0.9])[np.arange(60) % 3]
    fitted = fit_family(draw_counts(create_binary_table(rates[:, None], (60, 4)), 30_000))
    assert (fitted.cpd.kind, fitted.parents, fitted.cpd.parameter_count) == ("tree", (10,), 3)
    assert len(fitted.cpd.terms[0].tree.axes) == 1
    np.testing.assert_allclose(fitted.cpd.to_table()[:, 1], rates, atol=0.02)


def test_tree_finds_context_specific_independence():
    first, second, third = np.ogrid[:8, :8, :8]
    table = create_binary_table(
        np.where(first < 3, np.where(second % 2, 0.1, 0.6), 0.3 + 0.6 * (third == 5)), (8,) * 3
    )
    fitted = fit_family(draw_counts(table, 20_000))
    # The three tests give 4 leaves in the best order, and at most 8 in any order.
    assert fitted.parents == (10, 11, 12) and fitted.cpd.parameter_count <= 8
    np.testing.assert_allclose(fitted.cpd.to_table(), table, atol=0.04)


def test_tree_finds_parents_that_matter_only_jointly():
    first, second = np.ogrid[:2, :2]
    table = create_binary_table(np.where(first == second, 0.1, 0.9)[..., None, None], (2, 2, 6, 6))
    fitted = fit_family(draw_counts(table, 5_000))
    assert (fitted.cpd.kind, fitted.parents) == ("table", (10, 11))


def test_ordered_parent_is_split_at_thresholds_also_where_it_has_no_rows():
    table = create_binary_table(np.where(np.arange(150) < 40, 0.2, 0.8), (150,))
    counts = draw_counts(table, 5_000)
    counts[[0, 20, 149]] = 0
    np.testing.assert_allclose(fit_family(counts, is_ordered=True).cpd.to_table(), table, atol=0.03)


def test_required_parent_is_retained_without_a_test():
    table = create_binary_table(np.where(np.arange(40) % 2, 0.2, 0.8), (3, 3, 40))
    fitted = fit_family(draw_counts(table, 20_000), required={11})
    assert (fitted.parents, fitted.cpd.terms[0].tree.scope) == ((11, 12), (1,))
    np.testing.assert_allclose(fitted.cpd.to_table(), table[0], atol=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_independent_child_saves_nothing(seed):
    counts = draw_counts(np.broadcast_to([0.6, 0.3, 0.1], (30, 30, 3)), 2_000, seed)
    assert fit_family(counts).saving <= 0


@pytest.mark.parametrize("seed", range(3))
def test_well_filled_random_table_stays_a_table(seed):
    table = np.random.default_rng(seed).dirichlet(np.ones(4), (4, 4, 4))
    counts = draw_counts(table, 100_000)
    fitted = fit_family(counts)
    assert (fitted.cpd.kind, fitted.parents) == ("table", (10, 11, 12))
    assert fitted.saving == compute_table_saving(counts)


def test_small_filled_table_skips_the_kernel(monkeypatch):
    monkeypatch.delattr(count_cpds, "grow_tree")
    assert fit_family(draw_counts(np.ones((3, 4, 2, 4)), 5_000)).cpd.kind == "table"


def test_zero_smoothing_gives_each_leaf_its_frequencies():
    counts = np.tile([[30, 0], [10, 20]], (60, 1))
    np.testing.assert_allclose(fit_family(counts, smoothing=0).cpd.to_table(), counts / 30)
    assert fit_family(counts).cpd.to_table().min() > 0


@pytest.mark.parametrize("shape", [(3,), (1, 1), (200, 1), (1, 200), (20, 1, 20, 3)])
@pytest.mark.parametrize("row_count", [0, 1, 300])
def test_degenerate_tables_give_distributions(shape, row_count):
    fitted = fit_family(draw_counts(np.ones(shape), row_count))
    assert math.isfinite(fitted.saving)
    np.testing.assert_allclose(fitted.cpd.to_table().sum(axis=-1), 1)


def test_saving_is_the_dirichlet_multinomial_evidence_less_the_choice_of_prior():
    rows = np.random.default_rng(0).multinomial(40, np.random.default_rng(1).dirichlet([4, 1, 0.1], 200))
    saving, prior = compute_evidence(rows)
    marginal = rows.sum(axis=0) / rows.sum()
    nats = (dirichlet_multinomial.logpmf(rows, prior, 40) - multinomial.logpmf(rows, 40, marginal)).sum()
    assert 2 < nats / math.log(2) - saving < 6
