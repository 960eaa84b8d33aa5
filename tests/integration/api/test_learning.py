"""End-to-end learning on the local engine, including degenerate tables."""

import numpy as np
import pandas as pd
import pytest

import bnspark
from bnspark.errors import DataError, SettingsError
from tests.support.tables import (
    COLLIDER_AND_CHAIN,
    assert_same_model,
    get_links,
    get_neighbors,
    learn,
    sample_collider_and_chain,
)


@pytest.fixture(scope="module")
def table():
    return sample_collider_and_chain()


@pytest.mark.parametrize("algorithm", ["hybrid", "classic"])
def test_learn_recovers_known_structure_with_all_variables(table, algorithm):
    model = learn(table, algorithm=algorithm)
    assert set(model.arcs) == COLLIDER_AND_CHAIN
    assert model.variables == sorted(table.columns)


@pytest.mark.parametrize("algorithm", ["hybrid", "classic", "k2", "chow-liu"])
def test_learn_is_invariant_to_row_order_column_order_and_pass_budget(table, algorithm):
    shuffled = table.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2)
    assert_same_model(
        learn(table, algorithm=algorithm), learn(shuffled, algorithm=algorithm, pass_megabytes=1e-4)
    )


def test_learn_estimates_smoothed_or_maximum_likelihood_probabilities():
    rows = pd.DataFrame({"a": list("xxxy"), "b": list("pppq"), "c": list("uuvv")})
    constraints = {"require_arc": ["a->c", "b->c"], "forbid_link": ["a,b"]}
    smoothed, plain = (
        learn(rows, smoothing=1, **constraints).network.cpds[2].to_table(),
        learn(rows, smoothing=0, **constraints).network.cpds[2].to_table(),
    )
    np.testing.assert_allclose(smoothed[..., 0], [[2.5 / 4, 0.5], [0.5, 0.5 / 2]])
    np.testing.assert_allclose(plain[..., 0], [[2 / 3, 0.5], [0.5, 0]])


def test_learn_connects_duplicate_columns(table):
    model = learn(table.assign(copy=table.d))
    assert frozenset({"d", "copy"}) in get_links(model)
    assert get_neighbors(model, "d") | get_neighbors(model, "copy") >= {"c", "e"}


@pytest.mark.parametrize("algorithm", ["hybrid", "classic"])
@pytest.mark.parametrize("values", [[0, 1], [1, 2, 3], [-1, 1]])
def test_learn_finds_both_factors_of_product(algorithm, values):
    a, b = np.random.default_rng(0).choice(values, (2, 5000))
    model = learn(pd.DataFrame({"a": a, "b": b, "c": a * b}), algorithm=algorithm)
    if values != [-1, 1]:
        assert set(model.arcs) == {("a", "c"), ("b", "c")}
    elif algorithm == "hybrid":  # Each of the three is the product of the other two.
        assert sorted(map(len, model.network.parents)) == [0, 0, 2]


def test_learn_isolates_id_constant_and_empty_columns(table):
    ordered = table.sort_values("c")
    model = learn(ordered.assign(number=range(len(table)), constant=1, empty=None))
    assert set(model.arcs) == COLLIDER_AND_CHAIN
    assert set(model.variables) == {*table.columns, "constant", "empty"}


def test_learn_handles_forty_columns_of_200_states():
    codes = np.random.default_rng(0).integers(0, 200, (30_000, 40))
    wide = pd.DataFrame(np.char.add("s", codes.astype(str)), columns=[f"v{i:02}" for i in range(40)])
    model = learn(wide, max_states=200)
    assert (model.network.cardinalities, model.arcs) == ((200,) * 40, [])


@pytest.mark.parametrize("part", [np.s_[:10, :], np.s_[:1, :], np.s_[:, :1]])
def test_learn_accepts_tiny_tables(table, part, tmp_path):
    small = table.iloc[part]
    learn(small, tmp_path / "model")
    assert bnspark.load(tmp_path / "model").variables == sorted(small.columns)


def test_holdout_rows_are_excluded_from_states_and_counts(table):
    rows = table[:300].assign(rare=[f"r{row % 100}" if row < 100 else "common" for row in range(300)])
    model = learn(rows, holdout=0.4, target="c", max_states=200)
    training_row_count, holdout_metrics = model.manifest["rows"], model.manifest["holdout"]
    assert training_row_count + holdout_metrics["rows"] == 300
    assert {int(counts.sum()) for counts in model.result.counts} == {training_row_count}
    assert 45 < len(model.states["rare"]) < 75
    assert holdout_metrics["accuracy"] > 0.7


def test_interventions_orient_arc_and_are_excluded_from_counts():
    random = np.random.default_rng(0)
    intervened = random.choice(["", "cause", "effect"], 6000)
    cause = random.integers(0, 2, 6000)
    effect = np.where(intervened == "effect", 1, cause ^ (random.random(6000) < 0.1))
    rows = pd.DataFrame({"effect": effect, "cause": cause, "set": intervened})
    model = learn(rows, experiment="set")
    assert (model.arcs, model.edges.compelled.tolist()) == ([("cause", "effect")], [True])
    assert model.result.counts[1].sum() == (intervened != "effect").sum()
    assert_same_model(
        model, learn(rows.assign(set=rows.set.map({"": 0, "effect": 1, "cause": 2})), experiment="set")
    )
    with pytest.raises(DataError, match="Did you mean 'cause'"):
        learn(rows.replace("cause", "caus"), experiment="set")


def test_start_from_reuses_bins_and_reports_differences(table, tmp_path):
    size = np.random.default_rng(0).normal(size=len(table))
    first = learn(table.assign(size=size, level=size), tmp_path / "first")
    current_table = table.drop(columns="alone").assign(size=size + 1, level=table.a, new=table.e)
    second = learn(current_table, start_from=tmp_path / "first")
    assert second.states["size"] == first.states["size"]
    assert second.states["level"] == ["low", "mid"]
    assert [note.split(": ")[1] for note in second.manifest["notes"]] == ["alone.", "new.", "level."]


def test_fixed_structure_is_fitted_unchanged(table, tmp_path):
    (arcs := tmp_path / "arcs.txt").write_text("e -> alone\nb -> a\n")
    assert set(learn(table, structure=arcs).arcs) == {("e", "alone"), ("b", "a")}


@pytest.mark.parametrize(
    ("text", "cause"), [("a -> b\nb -> a\n", "cycle"), ("a -> alon\n", "Did you mean 'alone'")]
)
def test_invalid_structure_is_rejected_before_scan(table, tmp_path, text, cause):
    (arcs := tmp_path / "arcs.txt").write_text(text)
    with pytest.raises(SettingsError, match=cause):  # A scan would report the negative weights first.
        learn(table.assign(w=-1), structure=arcs, weight="w")


def test_required_parents_over_max_cells_are_rejected():
    codes = np.random.default_rng(0).integers(0, 20, (500, 9))
    rows = pd.DataFrame(codes, columns=list("abcdefghz"))
    with pytest.raises(SettingsError, match="`max_cells=1000000`"):
        learn(rows, require_arc=[(parent, "z") for parent in "abcdefgh"])


def test_profile_reports_column_treatments(table):
    plan = bnspark.profile(table.assign(number=range(len(table))), quiet=True).set_index("name")
    assert plan.treatment.to_dict() == dict.fromkeys(table.columns, "categorical") | {"number": "set aside"}


def test_start_from_refits_bins_after_distribution_shift(tmp_path):
    x, noise = np.random.default_rng(0).normal(size=(2, 3000))
    rows = pd.DataFrame({"x": x, "y": x + noise / 3})
    learn(rows, tmp_path / "first")
    shifted_model = learn(rows + 100, start_from=tmp_path / "first")
    assert_same_model(shifted_model, learn(rows + 100))
    assert shifted_model.manifest["notes"] == ["Variables whose states differ from the start model's: x, y."]
