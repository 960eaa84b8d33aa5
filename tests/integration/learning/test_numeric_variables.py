import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bnspark
from bnspark.preprocessing import table_scan

CHAIN = {frozenset("ab"), frozenset("bc")}


def learn(rows, **options):
    return bnspark.learn(rows, quiet=True, **options)


def get_arcs(model):
    return set(zip(model.edges.source, model.edges.target, strict=True))


def get_links(model):
    return set(map(frozenset, get_arcs(model)))


def get_cpd(model, name):
    return model.network.cpds[model.network.names.index(name)]


def sample_chain(row_count, draw_noise=np.random.Generator.standard_normal):
    random = np.random.default_rng(0)
    a = draw_noise(random, row_count)
    b = 1 + 0.9 * a + 0.5 * draw_noise(random, row_count)
    return pd.DataFrame({"a": a, "b": b, "c": -b + 0.5 * draw_noise(random, row_count)})


def sample_gaussian_network(seed, row_count, variable_count=16):
    """Return the rows and the arcs of a network whose last variable has nine parents."""
    random, columns, arcs = np.random.default_rng(seed), {}, set()
    for child in range(variable_count):
        parents = random.permutation(child)[: 9 if child == variable_count - 1 else 2]
        values = random.normal(size=row_count)
        for parent in parents:
            values += random.choice([-1, 1]) * random.uniform(0.3, 0.8) * columns[f"x{parent}"]
            arcs.add((f"x{parent}", f"x{child}"))
        columns[f"x{child}"] = values / values.std()
    return pd.DataFrame(columns), arcs


def sample_conditional_gaussian(row_count):
    random = np.random.default_rng(0)
    group, x = random.integers(2, size=row_count), random.normal(size=row_count)
    y = np.where(group, 1 + 2 * x, -x) + random.normal(size=row_count) * np.where(group, 0.5, 2)
    return pd.DataFrame({"group": np.array(["p", "q"])[group], "x": x, "y": y})


def fit_least_squares(rows, child, parents):
    """Return the coefficients, the unbiased variance and the log-likelihood, as bnlearn defines them."""
    design = np.column_stack([np.ones(len(rows)), rows[parents]])
    coefficients = np.linalg.lstsq(design, rows[child])[0]
    residuals = rows[child] - design @ coefficients
    variance = residuals @ residuals / (len(rows) - len(coefficients))
    return coefficients, variance, stats.norm.logpdf(residuals, scale=variance**0.5).sum()


CHAIN_VARIANTS = {
    "normal": lambda rows: rows,
    "lognormal": np.exp,
    "rounded": lambda rows: rows.round(2),
    "large mean": lambda rows: rows + 1e9,
    "zero-inflated": lambda rows: rows.assign(a=rows.a.clip(0), c=rows.c.clip(-1) + 1),
    "categorical ends": lambda rows: rows.assign(a=rows.a > 0, c=rows.c > -1),
    "heavy-tailed": lambda rows: sample_chain(len(rows), lambda random, size: random.standard_t(3, size)),
    "incomplete": lambda rows: rows.mask(np.random.default_rng(1).random(rows.shape) < 0.2),
    "incomplete lognormal": lambda rows: np.exp(rows).mask(np.random.default_rng(1).random(rows.shape) < 0.1),
}


@pytest.mark.parametrize("variant", CHAIN_VARIANTS)
def test_chain_gains_no_arc_from_what_bins_hide(variant):
    assert get_links(learn(CHAIN_VARIANTS[variant](sample_chain(100_000)))) == CHAIN


def test_bins_turn_the_chain_into_a_triangle():
    assert len(get_links(learn(sample_chain(100_000), numeric="bins"))) == 3


@pytest.mark.parametrize("seed", range(3))
def test_gaussian_network_is_recovered(seed):
    rows, arcs = sample_gaussian_network(seed, 30_000)
    model = learn(rows)
    true_model = learn(rows, require_arc=[f"{source}->{target}" for source, target in arcs])
    # Paths can cancel, so the true graph is not always the optimum.
    assert model.manifest["description_length"] <= true_model.manifest["description_length"] + 1e-3
    assert get_links(model) <= set(map(frozenset, arcs))
    assert get_arcs(model) >= {arc for arc in arcs if arc[1] == "x15"}


def test_weak_linear_arc_is_found():
    rows = sample_chain(300_000)
    rows["d"] = 0.012 * rows.a + np.random.default_rng(1).normal(size=len(rows))
    assert any("d" in link for link in get_links(learn(rows)))


@pytest.mark.parametrize("offset", [0, 1e9])
def test_linear_parameters_and_bic_equal_least_squares(offset):
    rows = sample_chain(500) + offset
    model = learn(rows, numeric="gaussian", score="bic", require_arc=["a->b", "b->c"], forbid_link=["a,c"])
    fits = [fit_least_squares(rows - offset, *family) for family in (("a", []), ("b", ["a"]), ("c", ["b"]))]
    for name, (coefficients, variance, _) in zip("abc", fits, strict=True):
        form = get_cpd(model, name).to_linear_form()
        np.testing.assert_allclose([*form.slopes, form.variances], [*coefficients[1:], variance], rtol=1e-9)
    bic = sum(fit[2] for fit in fits) - 8 * math.log(500) / 2
    assert model.manifest["description_length"] == pytest.approx(-bic / math.log(2), rel=1e-7)


@pytest.mark.parametrize("numeric", ["gaussian", "auto"])
def test_each_group_gets_a_separate_regression(numeric):
    rows = sample_conditional_gaussian(4000)
    model = learn(rows, numeric=numeric)
    assert get_arcs(model) == {("group", "y"), ("x", "y")}
    form = get_cpd(model, "y").to_linear_form()
    for state, (_, group) in enumerate(rows.groupby("group")):
        coefficients, variance, _ = fit_least_squares(group, "y", ["x"])
        actual = [form.intercepts[state], *form.slopes[state], form.variances[state]]
        np.testing.assert_allclose(actual, [*coefficients, variance], rtol=1e-8)


def test_nonlinear_cpd_has_the_true_quantiles():
    random = np.random.default_rng(0)
    x = random.normal(size=30_000)
    model = learn(pd.DataFrame({"x": x, "y": np.exp(np.sin(2 * x) + 0.2 * random.standard_t(4, len(x)))}))
    assert get_arcs(model) == {("x", "y")}
    assert not model.edges.compelled.any()
    points = np.array([-1.0, 0.3, 1.5])
    distribution = get_cpd(model, "y").condition_on([np.zeros(3, int)], [points])
    for level in (0.05, 0.5, 0.95):
        expected = np.exp(np.sin(2 * points) + 0.2 * stats.t.ppf(level, 4))
        np.testing.assert_allclose(distribution.compute_quantile(level), expected, rtol=0.05)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_columns_whose_variance_overflows_keep_their_bins(scale):
    model = learn(sample_chain(1000) * scale)
    assert get_links(model) == CHAIN
    assert get_cpd(model, "b").kind != "gaussian"


def test_zero_inflated_column_keeps_its_bins():
    assert get_cpd(learn(CHAIN_VARIANTS["zero-inflated"](sample_chain(5000))), "c").kind != "gaussian"


@pytest.mark.parametrize(
    "draw_noise", [np.random.Generator.standard_normal, np.random.Generator.standard_exponential]
)
def test_copies_and_sums_add_no_further_arcs(draw_noise):
    a, b, noise = draw_noise(np.random.default_rng(0), (3, 20_000))
    rows = pd.DataFrame({"a": a, "b": b, "total": a + b, "c": noise, "c2": noise, "c3": 2 * noise})
    links = get_links(learn(rows))
    assert {link for link in links if "total" in link or "a" in link} == {
        frozenset({"total", end}) for end in "ab"
    }
    assert len(links) == 4


def test_incomplete_gaussian_table_has_unbiased_parameters():
    rows = sample_chain(50_000)
    rows["b"] = rows.b.mask((rows.c > -1) & (np.random.default_rng(1).random(len(rows)) < 0.6))
    form = get_cpd(learn(rows, require_arc=["a->b", "b->c"]), "b").to_linear_form()
    np.testing.assert_allclose([form.intercepts, *form.slopes, form.variances], [1, 0.9, 0.25], atol=0.015)


@pytest.mark.parametrize("variant", ["normal", "lognormal"])
def test_result_is_the_same_for_any_order_weights_and_cache(variant, monkeypatch):
    rows = CHAIN_VARIANTS[variant](sample_chain(40_000))
    weights = np.arange(len(rows)) % 2 + 1
    expected = learn(rows.loc[rows.index.repeat(weights)])
    monkeypatch.setattr(table_scan, "MAX_CACHED_VALUE_BYTES", 0)
    actual = learn(rows.assign(weight=weights)[::-1], weight="weight")
    pd.testing.assert_frame_equal(actual.edges, expected.edges)
    np.testing.assert_array_equal(get_cpd(actual, "b").to_table(), get_cpd(expected, "b").to_table())


def test_engines_agree(spark):
    rows = sample_conditional_gaussian(3000)
    local, distributed = learn(rows), learn(spark.createDataFrame(rows).repartition(3))
    pd.testing.assert_frame_equal(distributed.edges, local.edges)
    np.testing.assert_array_equal(get_cpd(distributed, "y").to_table(), get_cpd(local, "y").to_table())


@pytest.mark.parametrize("numeric", ["gaussian", "auto"])
def test_interventions_orient_arcs_and_are_excluded_from_the_fit(numeric):
    rows, random = sample_chain(6000), np.random.default_rng(1)
    is_set = rows.index < 2000
    rows.loc[is_set, "b"] = random.normal(3, 1, 2000)
    rows["c"] = -rows.b + random.normal(0, 0.5, 6000)
    model = learn(
        rows.assign(experiment=np.where(is_set, "b", None)), experiment="experiment", numeric=numeric
    )
    assert get_arcs(model) == {("a", "b"), ("b", "c")}
    expected = fit_least_squares(rows[~is_set], "b", ["a"])[0][1]
    assert get_cpd(model, "b").to_linear_form().slopes[0] == pytest.approx(expected)


@pytest.mark.parametrize("variant", ["normal", "lognormal", "incomplete"])
def test_bootstrap_supports_the_true_links(variant):
    model = learn(CHAIN_VARIANTS[variant](sample_chain(3000)), bootstrap=6)
    assert get_links(model) == CHAIN
    assert (model.edges.link_frequency == 1).all()


@pytest.mark.parametrize("variant", ["normal", "lognormal"])
@pytest.mark.parametrize("algorithm", ["classic", "k2", "chow-liu"])
def test_other_algorithms_find_the_chain(algorithm, variant):
    assert get_links(learn(CHAIN_VARIANTS[variant](sample_chain(3000)), algorithm=algorithm)) == CHAIN


def test_constraints_hold_in_the_linear_search():
    rows, _ = sample_gaussian_network(0, 3000)
    model = learn(
        rows, max_parents=3, require_arc=["x15->x0"], require_link=["x3,x14"], forbid_link=["x0,x1"]
    )
    assert ("x15", "x0") in get_arcs(model)
    assert frozenset({"x3", "x14"}) in get_links(model)
    assert frozenset({"x0", "x1"}) not in get_links(model)
    assert model.edges.target.value_counts().max() == 3


def test_given_structure_and_warm_start_keep_a_large_family(tmp_path):
    rows, _ = sample_gaussian_network(0, 5000)
    first = learn(rows, output=tmp_path / "model")
    for setting in ("structure", "start_from"):
        model = learn(rows, **{setting: str(tmp_path / "model")})
        assert get_arcs(model) == get_arcs(first)
        np.testing.assert_allclose(*(get_cpd(m, "x15").to_linear_form().slopes for m in (model, first)))


def test_held_out_rows_are_not_fitted():
    rows = sample_chain(2000)
    rows["site"] = np.arange(2000) // 10
    model = learn(rows, numeric="gaussian", holdout=0.3, holdout_by="site", columns=["a"])
    assert 1000 < model.manifest["rows"] < 1800
    assert get_cpd(model, "a").to_linear_form().intercepts != pytest.approx(rows.a.mean())
