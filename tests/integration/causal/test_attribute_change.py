"""`attribute-change`: the mechanisms behind a change between two tables."""

import json
import math

import numpy as np
import pandas as pd
import pytest

import bnspark
from bnspark.causal.attribution import change, refitting
from bnspark.cli import main
from bnspark.errors import DataError, SettingsError
from tests.support.attribution import (
    build_churn_model,
    build_linear_chain,
    compute_shapley_values,
    sample_linear_chain,
)

CHANGES = {"region": 0.6, "plan": [0.5, 0.8], "outage": 0.35, "churn": [[0.2, 0.3], [0.3, 0.7]]}


@pytest.fixture(autouse=True)
def limit_particles(monkeypatch):
    monkeypatch.setattr(change, "_MAX_PARTICLES", 1 << 12)


def sample_churn(seed, row_count=20_000, **changes):
    return build_churn_model(**changes).sample(row_count, seed=seed)


def get_share(summary, name):
    assert math.fsum(summary["contributions"].values()) == pytest.approx(summary["change"], abs=1e-12)
    return abs(summary["contributions"][name]) / sum(map(abs, summary["contributions"].values()))


@pytest.mark.parametrize("name", CHANGES)
def test_one_changed_mechanism_takes_the_change(name):
    before, after = sample_churn(0), sample_churn(1, **{name: CHANGES[name], "refund": [0.5, 0.9]})
    summary = build_churn_model().attribute_change(before, after, "churn=yes", quiet=True)
    assert summary["change"] == pytest.approx((after.churn == "yes").mean() - (before.churn == "yes").mean())
    assert get_share(summary, name) > 0.9
    assert summary["changed_mechanisms"] == [name]
    assert summary["contributions"].keys() == summary["intervals"].keys() == set(before)


def test_several_changes_get_their_shapley_values():
    expected = compute_shapley_values(
        CHANGES,
        lambda names: build_churn_model(**{name: CHANGES[name] for name in names}).query("churn")["yes"],
    )
    tables = sample_churn(0, 100_000), sample_churn(1, 100_000, **CHANGES)
    summary = build_churn_model().attribute_change(*tables, "churn", quiet=True)
    assert {name: summary["contributions"][name] for name in CHANGES} == pytest.approx(expected, abs=0.005)


def test_intervals_cover_the_true_contributions():
    changes = {name: CHANGES[name] for name in ("plan", "outage")}
    expected = compute_shapley_values(
        changes,
        lambda names: build_churn_model(**{name: changes[name] for name in names}).query("churn")["yes"],
    )
    model, errors = build_churn_model(), []
    for seed in range(20):
        tables = sample_churn(2 * seed, 3000), sample_churn(2 * seed + 1, 3000, **changes)
        intervals = model.attribute_change(*tables, "churn", quiet=True)["intervals"]
        errors += [
            (np.mean(intervals[name]) - value) / (np.ptp(intervals[name]) / 2)
            for name, value in expected.items()
        ]
    assert np.mean(np.abs(errors) < 1) >= 0.85
    assert np.std(errors) > 0.25  # The intervals are not needlessly wide.


def test_equal_tables_have_no_changed_mechanism():
    summary = build_churn_model().attribute_change(sample_churn(0), sample_churn(1), "churn", quiet=True)
    assert summary["changed_mechanisms"] == []
    assert sum(summary["contributions"].values()) == pytest.approx(summary["change"])


@pytest.mark.parametrize("name, expected", [("load", 5), ("heat", 10), ("wear", 5)])
def test_numeric_change_is_found_across_reversible_arcs(name, expected):
    before, after = sample_linear_chain(5000, 0), sample_linear_chain(5000, 1, **{name: 5})
    summary = bnspark.learn(before, quiet=True).attribute_change(before, after, "wear", quiet=True)
    assert summary["change"] == pytest.approx(after.wear.mean() - before.wear.mean(), abs=1e-9)
    assert summary["contributions"][name] == pytest.approx(expected, abs=0.6)


def test_shift_beyond_the_range_of_a_skewed_root():
    def sample_rows(seed, shift):
        random = np.random.default_rng(seed)
        size = random.exponential(1, 5000) + shift
        return pd.DataFrame({"size": size, "cost": 3 * size + random.normal(size=5000)})

    before = sample_rows(0, 0)
    model = bnspark.learn(before, tiers=[["size"], ["cost"]], quiet=True)
    assert get_share(model.attribute_change(before, sample_rows(1, 20), "cost", quiet=True), "size") > 0.9


def test_missing_cells_do_not_move_the_change_to_children():
    def hide_cells(rows):
        return rows.mask(np.random.default_rng(len(rows)).random(rows.shape) < 0.3)

    before, after = hide_cells(sample_churn(0)), hide_cells(sample_churn(1, 19_000, plan=CHANGES["plan"]))
    summary = build_churn_model().attribute_change(before, after, "churn", quiet=True)
    assert get_share(summary, "plan") > 0.9
    assert summary["before"] == pytest.approx((before.churn.dropna() == "yes").mean())
    before, after = hide_cells(sample_linear_chain(4000, 0)), hide_cells(sample_linear_chain(4100, 1, heat=3))
    assert get_share(build_linear_chain().attribute_change(before, after, "wear", quiet=True), "heat") > 0.9


@pytest.mark.parametrize("max_table_cells", [0, 4096])
def test_new_state_is_a_change_of_its_variable(max_table_cells, monkeypatch):
    monkeypatch.setattr(refitting, "_MAX_TABLE_CELLS", max_table_cells)
    before, after = sample_churn(0), sample_churn(1).astype(str)
    after.loc[:3999, ["outage", "churn"]] = "planned", "yes"
    model = bnspark.learn(
        before, target="churn", tiers=[["region", "plan", "outage"], ["churn"], ["refund"]], quiet=True
    )
    assert get_share(model.attribute_change(before, after, quiet=True), "outage") > 0.9


def test_separating_variable_passes_the_change_on():
    before, after = sample_churn(0).assign(month="May"), sample_churn(1, outage=0.4).assign(month="June")
    tiers = [["month", "region"], ["plan", "outage"], ["churn"], ["refund"]]
    model = bnspark.learn(pd.concat([before, after]), tiers=tiers, quiet=True)
    summary = model.attribute_change(before, after, "churn", quiet=True)
    assert summary["separating_variables"] == ["month"] and get_share(summary, "outage") > 0.9
    summary = model.attribute_change(before, after, "churn", include_separating=True, quiet=True)
    assert get_share(summary, "month") > 0.9


def test_dynamic_change_goes_to_the_mechanism_and_not_to_its_history():
    def sample_series(seed, shift):
        random, (load, heat), steps = np.random.default_rng(seed), np.zeros((2, 100)), []
        for step in range(-20, 40):
            heat = 0.7 * heat + load + random.normal(size=100)
            load = 0.5 * load + shift + random.normal(size=100)
            steps.append(pd.DataFrame({"machine": range(100), "step": step, "load": load, "heat": heat}))
        return pd.concat(steps[20:], ignore_index=True)

    before = sample_series(0, 0)
    model = bnspark.learn(before, time_column="step", entity_column="machine", quiet=True)
    summary = model.attribute_change(before, sample_series(1, 0.5), "heat", quiet=True)
    assert summary["contributions"].keys() == {"load", "heat"} and get_share(summary, "load") > 0.9


def test_weights_and_row_order_do_not_matter():
    model, tables = build_churn_model(), [sample_churn(0, 4000), sample_churn(1, 4000, outage=0.4)]
    expected = model.attribute_change(*tables, "churn", quiet=True)
    counted = [rows.value_counts().rename("n").reset_index() for rows in tables]
    assert model.attribute_change(*counted, "churn", weight="n", quiet=True) == expected


def test_fractional_weights_count_as_their_effective_number():
    before, after = sample_churn(0, 5000).assign(w=0.5), sample_churn(1, 5000)
    after["w"] = np.where(after.outage == "yes", 0.3, 0.1)
    summary = build_churn_model().attribute_change(before, after, "churn", weight="w", quiet=True)
    assert summary["after"] == pytest.approx(np.average(after.churn == "yes", weights=after.w), abs=1e-5)
    effective_count = after.w.sum() ** 2 / (after.w**2).sum()
    assert summary["rows"] == pytest.approx({"before": 5000, "after": effective_count}, abs=1)
    assert summary["changed_mechanisms"] == ["outage"]


def test_invalid_tables_and_targets_are_reported():
    model, rows = build_churn_model(), sample_churn(0, 100)
    with pytest.raises(DataError, match=r"The after table lacks .*: plan"):
        model.attribute_change(rows, rows.drop(columns=["plan", "survey"]), "churn", quiet=True)
    with pytest.raises(DataError, match="The before table needs at least two rows"):
        model.attribute_change(rows.assign(churn=None), rows, "churn", quiet=True)
    with pytest.raises(SettingsError, match="`target` is required"):
        model.attribute_change(rows, rows, quiet=True)
    grades = bnspark.build({"grade": bnspark.TableCPD(list("abc"), [0.2, 0.3, 0.5])})
    with pytest.raises(SettingsError, match="grade=STATE"):
        grades.attribute_change(rows, rows, "grade", quiet=True)


def test_command_agrees_with_spark(tmp_path, capsys, spark):
    model, paths = build_churn_model(), [str(tmp_path / name) for name in ("model", "a.parquet", "b.parquet")]
    model.save(paths[0])
    sample_churn(0, 3000).to_parquet(paths[1])
    sample_churn(1, 3000, outage=0.5).to_parquet(paths[2])
    assert main(["attribute-change", *paths, "--target", "churn=yes"]) == 0
    assert capsys.readouterr().out.splitlines()[3].split()[::5] == ["outage", "yes"]
    assert main(["attribute-change", *paths, "--target", "churn=yes", "--json"]) == 0
    frames = [spark.read.parquet(path).repartition(3) for path in paths[1:]]
    assert model.attribute_change(*frames, "churn=yes", quiet=True) == json.loads(capsys.readouterr().out)
