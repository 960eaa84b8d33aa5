"""Type inference: histogram resolution, number notations, declared types, sentinels and IDs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import bnspark
from bnspark.core.variables import MISSING, UNSEEN
from bnspark.errors import DataError
from bnspark.preprocessing import table_scan
from bnspark.preprocessing.encoders import encode_column
from bnspark.settings import ReadSettings
from tests.support.tables import assert_same_model, fit_encodings, learn


def add_label_noise(labels, fraction=0.05):
    return labels ^ (np.random.default_rng(1).random(len(labels)) < fraction)


def encode_values(column, values, **settings):
    return encode_column(column, pa.array(values), ReadSettings(**settings)).tolist()


def write_csv(directory, columns):
    pd.DataFrame(columns).to_csv(path := directory / "table.csv", index=False)
    return path


def create_latitudes(row_count):
    random = np.random.default_rng(0)
    is_local = random.random(row_count) < 0.9
    latitudes = np.where(
        is_local, random.normal(51.505, 0.002, row_count), random.uniform(-90, 90, row_count)
    )
    return pa.table({"lat": latitudes, "y": add_label_noise(latitudes > 51.505)})


@pytest.fixture
def scans(monkeypatch):
    """Records one entry for each scan of the source."""
    calls, run_scan = [], table_scan.TableScanner.run_scan
    monkeypatch.setattr(table_scan.TableScanner, "run_scan", lambda *args: calls.append(1) or run_scan(*args))
    return calls


def test_bins_resolve_a_dense_cluster_in_any_row_order():
    table = create_latitudes(1_000_000)
    model = learn(table, target="y")
    assert model.evaluate(table[:50_000], "y", quiet=True)["accuracy"] == pytest.approx(0.95, abs=0.006)
    assert_same_model(model, learn(table.sort_by("lat"), target="y"))


def test_refined_bins_are_equal_on_both_engines(spark, tmp_path):
    values = 1.7e12 + np.arange(40_000) * 0.037
    pd.DataFrame({"x": values, "k": values > values[9000]}).to_parquet(
        tmp_path / "t.parquet", row_group_size=9000
    )
    local = learn(tmp_path / "t.parquet", engine="local")
    assert_same_model(local, learn(tmp_path / "t.parquet", engine="spark", spark=spark))


@pytest.mark.parametrize("outliers", [[], np.linspace(-1e15, 1e15, 3000)])
def test_numbers_with_a_large_offset_get_bins_of_equal_weight(outliers):
    values = np.append(1.7e12 + np.arange(31_000) * 0.037, outliers)
    model = learn({"x": values}, max_bins=5)
    expected = np.bincount(np.searchsorted(model.result.variables[0].edges, values, "right"))
    np.testing.assert_array_equal(model.result.counts[0], expected)
    np.testing.assert_allclose(expected / len(values), [0.2] * 5, atol=0.04)


def test_ordinary_columns_and_round_point_masses_take_one_scan(scans):
    random = np.random.default_rng(0)
    values = random.normal(100, 15, 200_000)
    fit_encodings(
        {
            "x": values,
            "capped": np.minimum(values, 110),
            "zeros": values * (values > 105),
            "log": np.exp(values / 15),
        }
    )
    assert len(scans) == 1


@pytest.mark.parametrize("settings", [{}, {"categorical": ["v"]}])
def test_colliding_notations_stay_distinct_in_training_prediction_and_queries(tmp_path, settings):
    versions = np.tile(["1.1", "1.10", "1.2", "1.20"], 500)
    crashes = (versions == "1.10") ^ (np.arange(2000) < 100)
    model = learn(write_csv(tmp_path, {"v": versions, "crash": crashes}), target="crash", **settings)
    assert tuple(model.states["v"]) == ("1.1", "1.10", "1.2", "1.20")
    assert model.query("crash", {"v": "1.10"})["True"] == pytest.approx(0.95, abs=0.005)
    assert model.query("crash", {"v": 1.1})["True"] == pytest.approx(0.05, abs=0.005)
    model.save(tmp_path / "model")
    column = bnspark.load(tmp_path / "model").result.variables[1]
    assert encode_values(column, ["1.10", "1.1", "1.100"]) == [1, 0, UNSEEN]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x", [f"{major}.{minor}" for major in (1, 2) for minor in range(21)]),
        ("x", [f"{stem}.{tail}" for stem in (250, 401, 428, 584, 715) for tail in ("1", "10", "11", "2")]),
        ("icd9_code", [f"{stem}{tail}" for stem in range(250, 270) for tail in ("", ".0", ".1")]),
    ],
)
def test_many_codes_with_colliding_notations_stay_distinct(name, values):
    assert set(fit_encodings({name: values * 10})[name].states) == set(values)


def test_measurements_with_mixed_trailing_zeros_are_numbers(scans):
    values = np.random.default_rng(0).normal(37, 0.5, 4000).round(2)
    strings = [f"{value:.2f}" if index % 2 else str(value) for index, value in enumerate(values.tolist())]
    columns = fit_encodings({"x": strings, "clean": values, "ward_id": ["1", "1.0", "2", "2.0"] * 1000})
    assert columns["x"].edges == columns["clean"].edges != ()
    assert (columns["ward_id"].states, len(scans)) == (("1", "2"), 1)


def test_declared_categoricals_are_not_binned_and_keep_their_order(tmp_path):
    frame = pd.DataFrame(
        {
            "store": pd.Categorical(np.arange(1500) % 50),
            "size": pd.Categorical(
                ["low", "mid", "high"] * 500, ["low", "unused", "mid", "high"], ordered=True
            ),
            "rank": pd.Categorical([1.0, 2.5, 3.0] * 500, [3.0, 2.5, 1.0], ordered=True),
        }
    )
    for data in (frame, pa.table(frame)):
        columns = fit_encodings(data)
        assert columns["store"].states == tuple(map(str, range(50)))
        assert (columns["size"].states, columns["rank"].states) == (("low", "mid", "high"), ("3", "2.5", "1"))
    frame.to_parquet(tmp_path / "t.parquet")
    columns = fit_encodings(tmp_path / "t.parquet")
    assert (len(columns["store"].states), columns["size"].states) == (50, ("low", "mid", "high"))
    assert fit_encodings(frame, bins=["store=25"])["store"].edges == (25,)


def test_fractions_are_codes_only_under_a_code_name():
    values = np.tile(250 + np.arange(60) / 4, 20)
    columns = fit_encodings({"icd9_code": values, "mach_number": values})
    assert (len(columns["icd9_code"].states), columns["mach_number"].treatment) == (60, "binned")


def test_zero_padded_times_are_ordered_and_codes_are_not(tmp_path):
    minutes = np.random.default_rng(0).integers(0, 1440, 20_000)
    times = [f"{minute // 60:02}{minute % 60:02}" for minute in minutes]
    codes = [f"{minute % 200:05}" for minute in minutes[::-1]]
    path = write_csv(tmp_path, {"time": times, "zip": codes, "y": add_label_noise(minutes >= 510)})
    model = learn(path, target="y", holdout=0.2)
    assert model.evaluate(path, "y", quiet=True)["accuracy"] == pytest.approx(0.95, abs=0.007)
    assert [column.treatment for column in model.result.columns] == ["binned", "pooled", "categorical"]
    assert fit_encodings(path, bins=["time=830"])["time"].states == ("<830", ">=830")


def test_csv_sentinels_are_missing_and_reported_after_one_scan(tmp_path, scans, capsys):
    columns = {
        "grade": ["a", "b", "*", "*"],
        "count": ["1", "NULL", "\\N", "NaN"],
        "country": ["DE", "NA", "FR", "?"],
        "answer": ["YES", "NO", "NA", "N/A"],
        "stars": ["*", "**", "***", "*"],
    }
    profile = bnspark.profile(write_csv(tmp_path, columns), missing="state").set_index("name")
    assert profile.states.map(list).tolist() == [
        ["a", "b", "(missing)"],
        ["1", "(missing)"],
        ["DE", "FR", "NA", "(missing)"],
        ["NO", "YES", "(missing)"],
        ["*", "**", "***"],
    ]
    assert "'*' (2)" in profile.reason["grade"]
    assert "grade: '*' (2)" in capsys.readouterr().err
    assert len(scans) == 1


def test_null_values_replace_the_default_sentinels(tmp_path):
    column = fit_encodings(write_csv(tmp_path, {"c": ["a", "?", "x"]}), null_values="x")["c"]
    assert (column.states, encode_values(column, ["NULL"])) == (("?", "a"), [UNSEEN])


def test_unseen_default_sentinels_encode_as_missing(tmp_path):
    columns = fit_encodings(write_csv(tmp_path, {"c": ["a", "?"], "n": [1, 2], "country": ["DE", "FR"]}))
    assert encode_values(columns["c"], ["?", "NULL", "z"]) == [1, 1, UNSEEN]
    assert encode_values(columns["n"], ["NA", "2"]) == [MISSING, 1]
    assert encode_values(columns["n"], ["NA", "x"], null_values=("x",)) == [UNSEEN, MISSING]
    assert encode_values(columns["country"], ["NA", "?"]) == [UNSEEN, MISSING]


def test_sentinel_in_the_experiment_column_means_no_intervention(tmp_path):
    model = learn(write_csv(tmp_path, {"a": [0, 1, 1], "set": ["NA", "a", "?"]}), experiment="set")
    assert model.result.counts[0].tolist() == [1, 1]


def test_new_value_is_the_infrequent_category_from_encoding_version_2():
    column = fit_encodings({"c": ["a"] * 20 + ["b", "c"]}, max_states=2)["c"]
    assert encode_values(column, ["a", "b", "new", None]) == [0, 1, 1, MISSING]
    assert encode_values(replace(column, encoding_version=1), ["new"]) == [UNSEEN]


def test_column_whose_retained_states_cover_few_rows_is_an_id():
    random = np.random.default_rng(0)
    weights = 1 / np.arange(1, 701)
    columns = fit_encodings(
        {
            "email": [f"user{index}@example.org" for index in random.integers(0, 2000, 5000)],
            "diagnosis": [f"V{index}" for index in random.choice(700, 5000, p=weights / weights.sum())],
        }
    )
    assert columns["email"].reason.startswith("an ID")
    assert "@" not in columns["email"].reason
    assert (columns["email"].states, columns["diagnosis"].treatment) == ((), "pooled")


@pytest.mark.parametrize("setting", ["weight", "experiment"])
def test_messages_do_not_quote_cells(setting):
    with pytest.raises(DataError, match=f"{setting} column 'email'") as raised:
        fit_encodings({"email": ["user@example.org"], "k": [1]}, **{setting: "email"})
    assert "example" not in str(raised.value)


@pytest.mark.parametrize("weight", [10**15, 1e15, "1000000000000000"])
def test_excessive_weight_is_reported_as_too_large(weight):
    with pytest.raises(DataError, match=r"too large.*999,999,999,999,999"):
        fit_encodings({"w": [weight], "k": [1]}, weight="w")


@pytest.mark.parametrize("setting", ["structure", "start_from"])
def test_learning_from_a_sample_keeps_the_bins_of_the_model(tmp_path, setting):
    model = learn(create_latitudes(3000), tmp_path / "model", max_bins=8)
    refitted = learn(model.sample(3000), **{setting: str(tmp_path / "model")})
    assert refitted.states == model.states
    assert refitted.result.variables[0].edges == model.result.variables[0].edges


@pytest.mark.parametrize("name", ["g.edges", "graph"])
def test_structure_file_of_any_other_name_is_an_arc_list(tmp_path, name):
    (path := tmp_path / name).write_text("b -> a\n")
    assert list(learn({"a": [0, 1], "b": [0, 1]}, structure=str(path)).arcs) == [("b", "a")]


def test_structure_file_is_a_network_by_its_content(tmp_path):
    model = learn(create_latitudes(1000))
    model.export(tmp_path / "net.xmlbif")
    path = (tmp_path / "net.xmlbif").rename(tmp_path / "net.xml03")
    assert learn(create_latitudes(3000), structure=str(path)).states == model.states


def test_thousands_separator_is_detected_in_a_column_with_sentinels(tmp_path):
    column = fit_encodings(write_csv(tmp_path, {"x": ["1,234.5", "2.5", "?"], "k": "a"}))["x"]
    assert column.states == ("2.5", "1234.5")
