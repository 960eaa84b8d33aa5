"""The settings `noisy_or` and `noisy_max`."""

import numpy as np
import pandas as pd
import pytest

import bnspark
from tests.unit.learning.cpds.test_noisy_max import sample_noisy_or
from tests.unit.persistence.formats.test_xdsl import XDSL

LABELS = [("no", "yes"), (False, True), ("absent", "present"), (0, 1), ("normal", "abnormal")]


def build_rows(strengths, row_count, **options):
    """Return causes c0, c1, ... with each pair of LABELS in turn, and y, whose off state sorts last."""
    *causes, effect = sample_noisy_or(strengths, row_count, **options).T
    columns = {f"c{index}": np.array(LABELS[index % 5])[codes] for index, codes in enumerate(causes)}
    return pd.DataFrame(columns | {"y": np.array(["ok", "failed"])[effect]})


def get_cpd(model, name):
    return model.network.cpds[model.variables.index(name)]


@pytest.mark.parametrize("cpd", ["auto", "table"])
def test_noisy_or_works_with_any_labels_and_survives_saving(cpd, tmp_path):
    strengths = [0.9, 0.7, 0.5, 0.6, 0.8]
    bnspark.learn(build_rows(strengths, 20_000, prior=0.2), tmp_path, noisy_or=["y"], cpd=cpd, quiet=True)
    for model in map(bnspark.load, (tmp_path, tmp_path / "network.bif")):
        assert sorted(model.arcs) == [(f"c{index}", "y") for index in range(5)]
        assert get_cpd(model, "y").kind == "noisy-max"
        for index, strength in enumerate(strengths):
            given = {f"c{other}": labels[other == index] for other, labels in enumerate(LABELS)}
            assert model.query("y", given)["ok"] == pytest.approx(0.98 * (1 - strength), abs=0.03)


@pytest.mark.parametrize("setting", [None, "target", "structure"])
def test_fifty_causes_become_parents(setting, tmp_path):
    arcs = [(f"c{index}", "y") for index in range(50)]
    (tmp_path / "arcs.txt").write_text("\n".join(map(" -> ".join, arcs)))
    options = {"structure": tmp_path / "arcs.txt", "target": "y"}
    rows = build_rows(np.linspace(0.4, 0.9, 50), 30_000, prior=0.03)
    model = bnspark.learn(
        rows, noisy_or=["y"], quiet=True, **({setting: options[setting]} if setting else {})
    )
    assert sorted(model.arcs) == sorted(arcs)
    given = {f"c{index}": LABELS[index % 5][index == 49] for index in range(50)}
    assert model.query("y", given)["failed"] == pytest.approx(0.9, abs=0.04)


def test_a_true_child_stays_a_child():
    rows = build_rows(np.linspace(0.5, 0.9, 25), 30_000, prior=0.05)
    rows["alarm"] = (rows.y == "failed") ^ (np.random.default_rng(5).random(len(rows)) < 0.1)
    model = bnspark.learn(rows, noisy_or=["y"], quiet=True)
    assert set(model.arcs) == {("y", "alarm"), *((f"c{index}", "y") for index in range(25))}


def test_noisy_max_nodes_of_a_given_network_are_fitted_again(tmp_path):
    (tmp_path / "n.xdsl").write_text(XDSL)
    original = bnspark.load(tmp_path / "n.xdsl")
    model = bnspark.learn(original.sample(30_000, seed=1), structure=tmp_path / "n.xdsl", quiet=True)
    order = get_cpd(model, "fever").severity_order
    assert [model.states["fever"][state] for state in order] == ["absent", "mild", "severe"]
    given = {"dose": "high", "virus": "yes"}
    assert model.query("fever", given) == pytest.approx(original.query("fever", given), abs=0.02)


def test_missing_cells_are_unknown_values():
    rows = build_rows([0.9, 0.7, 0.5], 20_000, prior=0.3).astype(str)
    rows = rows.mask(np.random.default_rng(1).random(rows.shape) < 0.1)
    model = bnspark.learn(rows, noisy_or=["y"], quiet=True)
    assert get_cpd(model, "y").kind == "noisy-max"
    given = {"c0": "yes", "c1": "false", "c2": "absent"}
    assert model.query("y", given)["failed"] == pytest.approx(0.9, abs=0.03)


def test_both_engines_fit_the_same_parameters(spark):
    rows = build_rows([0.9, 0.7, 0.5], 60_000, prior=0.3)
    tables = [
        get_cpd(bnspark.learn(data, noisy_or=["y"], cpd="table", quiet=True), "y").to_table().tolist()
        for data in (rows, spark.createDataFrame(rows).repartition(3))
    ]
    assert tables[0] == tables[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noisy_or": ["grad"]}, "`noisy_or` is invalid. Unknown variable 'grad'. Did you mean 'grade'"),
        ({"noisy_or": ["grade"]}, "'grade', which has 3 states, expected 2. Use `noisy_max`"),
        ({"noisy_max": ["flag"], "missing": "state"}, r"'flag', which has the state '\(missing\)'"),
        ({"noisy_max": ["grade"], "latent": {"h": 2}}, "cannot be used in a network with latent variables"),
    ],
)
def test_an_unsuitable_variable_is_rejected(options, message):
    rows = pd.DataFrame({"grade": ["low", "medium", "high"] * 50, "flag": ["yes", "no", None] * 50})
    with pytest.raises(bnspark.SettingsError, match=message):
        bnspark.learn(rows, quiet=True, **options)
