import numpy as np
import pandas as pd
import pyagrum
import pytest

import bnspark
from bnspark.learning.incomplete import pipeline, structural_em
from bnspark.learning.parameters import em
from tests.support.tables import assert_same_model, get_links, learn

LABELS = np.array(["high", "low", "mid"])
CHAIN = {frozenset("ab"), frozenset("bc"), frozenset("cd")}
# Each step copies its parent with probability 0.8, and is uniform otherwise.
P_SAME_AFTER_TWO_STEPS = 0.8**2 + (1 - 0.8**2) / 3


def draw_chain(row_count=6_000, seed=0):
    """Return the complete rows of a -> b -> c -> d."""
    random = np.random.default_rng(seed)
    codes = [random.integers(0, 3, row_count)]
    for _ in range(3):
        codes.append(np.where(random.random(row_count) < 0.8, codes[-1], random.integers(0, 3, row_count)))
    return pd.DataFrame({name: LABELS[column] for name, column in zip("abcd", codes, strict=True)})


def mask_cells(frame, rate=0.25, seed=1):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < rate)


def get_stage_note(model, stage):
    return model.trace.set_index("stage").note[stage]


def get_dependences(model):
    return {
        row.variable: [*row.depends_on, *row.depends_on_missing] for row in model.missingness.itertuples()
    }


@pytest.mark.parametrize("algorithm", ["hybrid", "classic", "k2", "chow-liu"])
def test_cells_missing_completely_at_random_add_no_arc(algorithm):
    model = learn(mask_cells(draw_chain()), algorithm=algorithm)
    assert get_links(model) == CHAIN
    answer = model.query("c", {"a": "mid"})
    assert list(answer) == list(LABELS) and answer["mid"] == pytest.approx(P_SAME_AFTER_TWO_STEPS, abs=0.03)
    assert get_dependences(model) == {name: [] for name in "abcd"}
    assert model.manifest["rows"] == 6_000 and model.manifest["passes"] == model.trace.passes.sum()
    assert get_stage_note(model, "fit probabilities").startswith("EM converged")


@pytest.mark.parametrize("algorithm", ["naive-bayes", "tan"])
def test_classifiers_learn_from_incomplete_rows(algorithm):
    model = learn(mask_cells(draw_chain()), algorithm=algorithm, target="b")
    assert {("b", "a"), ("b", "c"), ("b", "d")} <= set(model.arcs)
    assert model.query("c", {"b": "low"})["low"] == pytest.approx(0.8 + 0.2 / 3, abs=0.04)


def test_missingness_that_depends_on_another_column_is_unbiased_and_reported():
    frame = draw_chain(20_000)
    frame.loc[(frame.a == "high") & (np.random.default_rng(2).random(len(frame)) < 0.8), "b"] = None
    assert (frame.b.dropna() == "high").mean() < 0.2
    model = learn(frame)
    assert get_links(model) == CHAIN and get_dependences(model) == {"b": ["a"]}
    assert model.query("b")["high"] == pytest.approx(1 / 3, abs=0.015)
    np.testing.assert_allclose(model.missingness.probabilities[0], [0.8, 0, 0], atol=0.02)


def test_the_state_policy_applies_to_all_or_to_named_columns():
    frame = mask_cells(draw_chain())
    states = learn(frame, missing="state").states
    assert all(labels == [*LABELS, "(missing)"] for labels in states.values())
    model = learn(frame, missing_as_state=["b"])
    assert [name for name, labels in model.states.items() if "(missing)" in labels] == ["b"]
    assert list(model.missingness.variable) == ["a", "c", "d"]


def test_parameters_of_a_given_structure_equal_pyagrum(tmp_path):
    frame = mask_cells(draw_chain(1_500)[["a", "b", "c"]], 0.3).dropna(how="all")
    frame.to_csv(tmp_path / "rows.csv", index=False, na_rep="?")
    (tmp_path / "graph.arcs").write_text("a -> b -> c\n")
    model = learn(tmp_path / "rows.csv", structure=tmp_path / "graph.arcs", smoothing=0)

    template = pyagrum.fastBN("->".join(f"{name}{{high|low|mid}}" for name in "abc"))
    learner = pyagrum.BNLearner(str(tmp_path / "rows.csv"), template, ["?"])
    learner.useSmoothingPrior(1e-9)
    learner.useEMWithDiffCriterion(1e-8, 0.1)  # Without noise in its start, it stops after two iterations.
    expected = learner.learnParameters(template.dag())
    for row in model.cpts.itertuples():
        cell = {row.variable: row.state, **dict(zip(row.parents, row.parent_states, strict=True))}
        assert row.probability == pytest.approx(expected.cpt(row.variable)[cell], abs=1e-4)


def test_a_value_that_is_ordered_only_for_the_ill_predicts_illness(tmp_path):
    random = np.random.default_rng(0)
    is_ill = random.random(10_000) < 0.2
    is_ordered = random.random(10_000) < np.where(is_ill, 0.9, 0.05)
    lab = np.where(is_ordered, random.choice(["high", "normal"], 10_000), None)
    learn(pd.DataFrame({"ill": np.where(is_ill, "yes", "no"), "lab": lab}), tmp_path / "model", target="ill")
    model = bnspark.load(tmp_path / "model")
    assert model.arcs == [] and get_dependences(model) == {"lab": ["ill"]}

    rows = pd.DataFrame({"lab": ["normal", None], "ill": [None, None]})
    actual = [probabilities["yes"] for probabilities in model.predict(rows).probabilities]
    assert actual == pytest.approx([0.18 / (0.18 + 0.04), 0.02 / (0.02 + 0.76)], abs=0.02)
    expected = [np.log(model.query("lab")["normal"]), 0]  # The indicator is not part of the likelihood.
    assert model.predict(rows).log_likelihood.tolist() == pytest.approx(expected)
    without_column = model.predict(rows[["ill"]]).probabilities[0]["yes"]
    assert without_column == pytest.approx(0.2, abs=0.02)
    labelled = rows.assign(ill=["yes", "no"])
    assert model.evaluate(labelled, "ill")["log_loss"] == pytest.approx(
        -np.log([actual[0], 1 - actual[1]]).mean()
    )


def test_a_flag_with_one_value_has_a_missing_state():
    frame = draw_chain()
    model = learn(frame.assign(flag=np.where(frame.a == "low", "Y", None)))
    assert model.states["flag"] == ["Y", "(missing)"] and frozenset(["a", "flag"]) in get_links(model)


def test_unlabelled_rows_inform_the_other_variables():
    frame = draw_chain(8_000)
    frame.loc[300:, "d"] = None
    model = learn(frame, target="d")
    assert get_links(model) == CHAIN and model.states["d"] == list(LABELS)
    assert model.cpts.query("variable == 'a'")["count"].sum() == 8_000


def test_row_order_aggregation_and_empty_rows_do_not_change_the_model():
    frame = mask_cells(draw_chain()).dropna(how="all")
    model = learn(frame)
    assert_same_model(learn(frame.sample(frac=1, random_state=0)[list("dbca")]), model)
    assert_same_model(learn(frame.value_counts(dropna=False).reset_index(), weight="count"), model)
    assert_same_model(learn(frame.reindex(range(9_000))), model)


def test_a_column_without_any_value_is_an_isolated_node():
    model = learn(mask_cells(draw_chain()).assign(empty=np.nan))
    assert get_links(model) == CHAIN and model.query("empty") == {"(no value)": 1.0}


def test_huge_weights_give_the_exact_distribution():
    """The weights are proportional to the distribution of the chain a -> b -> c with 30% of cells missing."""
    step = 0.8 * np.eye(3) + 0.2 / 3
    joint = np.einsum("ab,bc->abc", step, step) / 3
    reveal = np.hstack([0.7 * np.eye(3), np.full((3, 1), 0.3)])
    weights = np.rint(np.einsum("abc,ax,by,cz->xyz", joint, reveal, reveal, reveal) * 1e11).astype(np.int64)
    index = pd.MultiIndex.from_product([[*LABELS, None]] * 3, names=list("abc"))
    model = learn(index.to_frame(index=False).assign(count=weights.ravel()), weight="count")
    assert get_links(model) == {frozenset("ab"), frozenset("bc")}
    assert model.query("c", {"a": "mid"})["mid"] == pytest.approx(P_SAME_AFTER_TWO_STEPS, abs=1e-4)


def test_prior_knowledge_and_the_bootstrap_apply():
    model = learn(mask_cells(draw_chain()), require_arc=["d->c"], forbid_link=["a,b"], bootstrap=6)
    assert ("d", "c") in model.arcs and frozenset("ab") not in get_links(model)
    assert model.manifest["bootstrap_replicates"] == 6
    assert model.edges.query("source == 'd'").link_frequency.tolist() == [1.0]


def test_experiments_orient_arcs_among_incomplete_columns():
    frame, random = draw_chain(12_000)[["a", "b"]], np.random.default_rng(3)
    is_set = np.arange(len(frame)) % 2 == 0
    frame.loc[is_set, "b"] = random.choice(LABELS, is_set.sum())
    model = learn(mask_cells(frame).assign(set=np.where(is_set, "b", None)), experiment="set")
    assert model.arcs == [("a", "b")] and model.edges.compelled.all()
    assert model.query("b", {"a": "low"})["low"] == pytest.approx(0.8 + 0.2 / 3, abs=0.03)


def test_em_that_has_not_converged_says_so(monkeypatch):
    monkeypatch.setattr(em, "compute_tolerance", lambda network, row_count: -1.0)
    monkeypatch.setattr(pipeline, "fit_parameters", lambda *arguments: em.fit_parameters(*arguments, 4))
    with pytest.warns(UserWarning, match="EM did not converge in 4 iterations"):
        model = learn(mask_cells(draw_chain(500)))
    assert (
        "did not converge" in get_stage_note(model, "fit probabilities")
        and "did not converge" in model.manifest["notes"][0]
    )


def test_a_value_that_few_rows_hold_stays_masked_despite_its_expected_count(tmp_path):
    frame = draw_chain(5_000)
    frame["contact"] = pd.Series(["none"] * 47 + ["ann@example.org"] * 3)
    frame["contact_known"] = frame.a
    learn(frame, tmp_path / "model", require_arc=["contact->contact_known"])
    for name in "network.bif", "report.html":
        assert b"example.org" not in (tmp_path / "model" / name).read_bytes()


def test_spark_gives_the_local_model_through_all_sample_sizes(spark, monkeypatch):
    monkeypatch.setattr(structural_em, "_FIRST_SAMPLE_ROWS", (100, 400))
    frame = mask_cells(draw_chain())
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    model = learn(spark.createDataFrame(rows, "a string, b string, c string, d string").repartition(3))
    expected = learn(frame)
    assert model.trace.note.str.contains("on 5,9").any() and get_links(model) == CHAIN
    assert_same_model(model, expected)
    assert model.cpts.probability.tolist() == expected.cpts.probability.tolist()


@pytest.mark.parametrize("seed", range(3))
def test_noise_in_seldom_observed_columns_adds_no_arc(seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({f"c{index}": random.choice(LABELS, 10_000) for index in range(12)})
    frame.iloc[:, :6] = mask_cells(frame.iloc[:, :6], 0.95, seed + 10)
    assert learn(frame).arcs == []


@pytest.mark.parametrize(("columns", "rate"), [("ab", 0.3), ("ab", 0.8), ("abc", 0.3), ("abcd", 0.6)])
def test_skipped_empty_rows_do_not_make_missingness_look_dependent(columns, rate):
    model = learn(mask_cells(draw_chain(20_000)[list(columns)], rate))
    assert get_dependences(model) == {name: [] for name in columns}


def test_columns_that_exclude_each_other_are_reported_as_dependent():
    frame = draw_chain()[["a", "b"]]
    frame.loc[::2, "a"] = frame.loc[1::2, "b"] = None
    assert sorted(get_dependences(learn(frame)).values()) in ([[], ["a"]], [[], ["b"]])
