import json
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bnspark
from bnspark import DataError, Model, SettingsError
from bnspark.cli import main
from bnspark.core.missingness import MissingnessMechanism
from bnspark.core.variables import ColumnEncoding
from bnspark.inference import row_imputation
from tests.support.incomplete import (
    condition_joint,
    create_random_network,
    draw_codes,
    enumerate_joint,
    mask_codes,
)
from tests.support.inference import create_model_from_network, create_network, create_weather_model


def create_model(parents, tables, *columns):
    """A model of v0, v1, ... with the states 0, 1, ..., except for the variables that `columns` encode."""
    network = create_network(parents, [np.array(table, float) for table in tables])
    encodings = {
        name: ColumnEncoding(name, tuple(map(str, range(len(states)))))
        for name, states in zip(network.names, network.states, strict=True)
    } | {column.name: column for column in columns}
    result = create_model_from_network(
        replace(network, states=tuple(column.states for column in encodings.values()))
    ).result
    return Model(replace(result, columns=tuple(encodings.values())))


def create_copy_model(column):
    """A model in which `column`, named v1, copies v0."""
    cardinality = len(column.states)
    return create_model([(), (0,)], [np.full(cardinality, 1 / cardinality), np.eye(cardinality)], column)


def to_table(codes):
    return pa.table({f"v{index}": pa.array(cells, mask=cells < 0) for index, cells in enumerate(codes.T)})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("arena_cells", "tolerance"), [(1 << 18, 1e-9), (1, 0.15)], ids=["exact", "gibbs"])
def test_modes_and_probabilities_match_enumeration(seed, arena_cells, tolerance, monkeypatch):
    monkeypatch.setattr(row_imputation, "_ARENA_CELLS", arena_cells)
    monkeypatch.setattr(row_imputation, "_BATCH_CELLS", 300)
    network = create_random_network(seed, concentration=3.0)
    codes, joint = mask_codes(draw_codes(network, 60, seed), 0.4, seed + 1), enumerate_joint(network)
    actual = (
        create_model(network.parents, network.tables).impute(to_table(codes), probabilities=True).to_pylist()
    )
    for row, filled in zip(codes, actual, strict=True):
        posterior = condition_joint(joint, row)
        for variable, code in enumerate(row):
            state, probability = filled[f"v{variable}"], filled[f"v{variable}_probability"]
            if code >= 0:
                assert (state, probability) == (code, None)
                continue
            marginal = np.moveaxis(posterior, variable, 0).reshape(joint.shape[variable], -1).sum(axis=1)
            marginal /= marginal.sum()
            assert probability == pytest.approx(marginal[state], abs=tolerance)
            assert marginal[state] >= marginal.max() - 2 * tolerance  # Both estimates have an error.


def test_draws_of_equal_rows_follow_the_joint_posterior():
    network, row, row_count = create_random_network(4), np.array([-1, 0, -1, -1, 1, -1]), 40_000
    model, table = create_model(network.parents, network.tables), to_table(np.tile(row, (row_count, 1)))
    drawn = model.impute(table, draw=True, seed=1)
    expected = condition_joint(enumerate_joint(network), row)
    expected *= row_count / expected.sum()
    counts = np.zeros(expected.shape)
    np.add.at(counts, tuple(column.to_numpy() for column in drawn.columns), 1)
    assert (abs(counts - expected) <= 4.5 * np.sqrt(expected)).all()
    assert drawn == model.impute(table, draw=True, seed=1, probabilities=True).select(table.column_names)
    assert drawn != model.impute(table, draw=True, seed=2)


def test_missingness_indicator_is_evidence():
    model = create_model([(), ()], [[0.7, 0.3], [0.5, 0.5]])
    mechanism = MissingnessMechanism(1, (50, 50), 50, (0,), (), np.array([0.1, 0.9]))
    model = Model(replace(model.result, missingness=(mechanism,)))
    actual = model.impute(to_table(np.array([[-1, -1], [-1, 0]])), probabilities=True)
    assert actual["v0"].to_pylist() == [1, 0]
    assert actual["v0_probability"].to_pylist() == pytest.approx([0.27 / 0.34, 0.63 / 0.66])


@pytest.mark.parametrize(
    ("states", "values", "dtype"),
    [
        (("a", "b"), ["a", "b"], "str"),
        (("a", "b"), ["a", "b"], object),
        (("a", "b"), ["a", "b"], pd.CategoricalDtype(["z", "b", "a"], ordered=True)),
        (("a", "b"), ["a", "b"], "category"),
        (("1", "2"), [1, 2], "UInt8"),
        (("1", "2"), [1, 2], "int64[pyarrow]"),
        (("0.1", "2"), [0.1, 2], "float32"),
        (("0.1", "2"), [0.1, 2], "Sparse[float64]"),
        (("FALSE", "TRUE"), [False, True], "boolean"),
        (("false", "true"), [False, True], object),
        (("2020-01-01", "2020-01-02"), [date(2020, 1, 1), date(2020, 1, 2)], object),
        (
            ("2020-01-01 00:00:00.000000", "2020-01-02 00:00:00.000000"),
            [datetime(2020, 1, 1, tzinfo=UTC), datetime(2020, 1, 2, tzinfo=UTC)],
            "datetime64[ns, Asia/Tokyo]",
        ),
    ],
)
def test_pandas_index_and_dtype_are_preserved(states, values, dtype):
    def create_frame(cells):
        return pd.DataFrame({"v1": pd.Series(cells, dtype=dtype), 5: np.nan, "v0": [0, 1]}).set_axis(
            ["x", "x"]
        )

    incomplete = create_frame([values[0], None])
    actual = create_copy_model(ColumnEncoding("v1", states)).impute(incomplete)
    pd.testing.assert_frame_equal(actual, create_frame(values))
    assert incomplete.v1.isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("data_type", "expected"),
    [
        (pa.float64(), [1.8, 2.75, 9.5]),
        (pa.int8(), [2, None, 10]),  # No integer is in [2.5, 3).
        (pa.decimal128(4, 1), [Decimal("1.8"), Decimal("2.8"), Decimal("9.5")]),
        (pa.duration("ms"), [timedelta(seconds=seconds) for seconds in (1.8, 2.75, 9.5)]),
        (pa.null(), ["1.8", "2.75", "9.5"]),
    ],
)
def test_bin_becomes_its_median_in_the_column_type(data_type, expected):
    quantiles = (0, 1, 1.8, 2, 2.4, 2.5, 2.6, 2.75, 2.8, 2.99, 3, 4, 9.5, 20, 30)
    column = ColumnEncoding(
        "v1", ("<2.5", "[2.5, 3)", ">=3"), "binned", edges=(2.5, 3), bin_quantiles=quantiles
    )
    states = [state for state, value in enumerate(expected) if value is not None]
    actual = create_copy_model(column).impute(
        pa.table({"v0": states, "v1": pa.nulls(len(states), data_type)})
    )
    assert actual["v1"].to_pylist() == [expected[state] for state in states]


def test_bins_without_quantiles_are_interpolated():
    column = ColumnEncoding("v1", ("<10", "[10, 30)", ">=30"), "binned", edges=(10, 30), source_type="int64")
    actual = create_copy_model(column).impute(pa.table({"v0": [0, 1, 2], "v1": pa.nulls(3)}))
    assert actual["v1"].to_pylist() == [5, 20, 40]


def test_learned_quantiles_are_stored_but_masked_in_network_files(tmp_path):
    numbers = np.arange(2000.0) ** 2
    model = bnspark.learn({"size": numbers, "is_large": numbers >= 1e6}, max_bins=2, numeric="bins")
    model.save(tmp_path / "model")
    column = next(
        column for column in bnspark.load(tmp_path / "model").result.columns if column.name == "size"
    )
    bins = np.split(numbers, np.searchsorted(numbers, column.edges))
    expected = [values[len(values) * tenth // 10] for values in bins for tenth in (1, 3, 5, 7, 9)]
    assert list(column.bin_quantiles) == expected
    drawn = model.impute({"size": [np.nan] * 500}, draw=True)
    assert set(drawn["size"].to_pylist()) == set(expected)
    for name in ("network.bif", "report.html"):
        assert str(int(expected[-1])) not in (tmp_path / "model" / name).read_text()
    model.export(tmp_path / "unmasked.bif", show_rare_values=True)
    assert column.bin_quantiles in [
        other.bin_quantiles for other in bnspark.load(tmp_path / "unmasked.bif").result.columns
    ]


def test_infrequent_values_divide_the_probability_of_their_state():
    column = ColumnEncoding(
        "v0", ("a", "(other)"), "pooled", infrequent_values=tuple("wxyz"), infrequent_state=1
    )
    model, table = create_model([()], [[0.4, 0.6]], column), pa.table({"v0": pa.nulls(8000, pa.string())})
    assert set(model.impute(table)["v0"].to_pylist()) == {"a"}
    drawn = model.impute(table, draw=True, probabilities=True).to_pandas()
    expected = {"a": 0.4} | dict.fromkeys("wxyz", 0.15)
    assert drawn.v0.value_counts(normalize=True).to_dict() == pytest.approx(expected, abs=0.02)
    assert dict(zip(drawn.v0, drawn.v0_probability, strict=True)) == pytest.approx(expected)


@pytest.mark.parametrize("draw", [False, True])
def test_masked_states_are_not_values(draw):
    column = ColumnEncoding("v0", ("(rare 1)", "a", "(other)"), "pooled", infrequent_state=2)
    actual = create_model([()], [[0.4, 0.1, 0.5]], column).impute({"v0": [None] * 50}, draw=draw)
    assert set(actual["v0"].to_pylist()) == {"a"}


def test_missing_state_is_filled_from_the_other_states():
    column = ColumnEncoding("v0", ("a", "b", "(missing)"), missing_state=2)
    model = create_model([(), (0,)], [[0.1, 0.3, 0.6], [[1, 0], [0.5, 0.5], [0, 1]]], column)
    actual = model.impute({"v0": [None, "a"], "v1": [None, 0]}, probabilities=True).to_pylist()[0]
    assert actual == pytest.approx({"v0": "b", "v1": 0, "v0_probability": 0.75, "v1_probability": 0.625})


def test_skipped_columns_are_unchanged_and_reported(tmp_path):
    table = pa.table(
        {"flag": ["Y", None, None] * 20, "spouse": ["a", "b", None] * 20, "note": ["x", None, "y"] * 20}
    )
    table = table.append_column("color", pa.array(["red", None, "blue"] * 20))
    model = bnspark.learn(table, missing_as_state="spouse", exclude="note")
    table = table.set_column(3, "color", pa.nulls(60, pa.float64()))
    report = model.impute(table, tmp_path / "filled")
    assert pq.read_table(tmp_path / "filled") == table
    assert (report["filled_cells"], report["unfilled_cells"]) == ({}, {"flag": 40, "spouse": 20, "color": 60})
    assert report["skipped_columns"] == {
        "flag": "a flag that has one value or is missing",
        "spouse": "missing was declared a state",
        "note": "not in the model",
        "color": "no state is a value of type double",
    }


@pytest.mark.parametrize("draw", [False, True])
def test_impossible_row_is_filled_and_counted(draw, tmp_path):
    model = create_model([(), (0,), (0,)], [[0.5, 0.5], np.eye(2), np.eye(2)[::-1]])
    report = model.impute(to_table(np.array([[1, 0, -1], [0, 0, -1]])), tmp_path / "filled", draw=draw)
    assert report["impossible_rows"] == 1
    assert pq.read_table(tmp_path / "filled")["v2"].to_pylist() == [0, 1]


def test_command_fills_csv_sentinels_as_text(tmp_path, capsys):
    rows = ["low;1,5", "high;2,5"] * 50
    (tmp_path / "train.csv").write_text("\n".join(["level;size", *rows, ""]))
    (tmp_path / "new.csv").write_text("level;size\nlow;?\n?;2,50\nhigh;\nnew;1,5\n")
    bnspark.learn(tmp_path / "train.csv").save(tmp_path / "model")
    paths = [str(tmp_path / name) for name in ("model", "new.csv", "filled")]
    assert main(["impute", *paths[:2], "--output", paths[2], "--null-values", "?", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["filled_cells"], report["unseen_cells"]) == ({"level": 1, "size": 2}, {"level": 1})
    expected = {"level": ["low", "high", "high", "new"], "size": ["1,5", "2,50", "2,5", "1,5"]}
    assert pq.read_table(paths[2]).to_pydict() == expected


def test_probability_column_avoids_input_names_and_absent_column_is_not_added():
    with pytest.warns(UserWarning, match="wet_probability_2"):
        actual = create_weather_model().impute({"wet": [None], "WET_probability": [7]}, probabilities=True)
    assert actual.to_pylist() == [
        pytest.approx({"wet": "no", "WET_probability": 7, "wet_probability_2": 0.74})
    ]


def test_empty_table_keeps_its_columns():
    frame = pd.DataFrame({"wet": pd.Series([], dtype="str")})
    pd.testing.assert_frame_equal(create_weather_model().impute(frame), frame)


def test_invalid_input_is_rejected(tmp_path):
    path = tmp_path / "rows.parquet"
    pq.write_table(pa.table({"wet": ["yes", None]}), path)
    with pytest.raises(DataError, match="none of the model's columns"):
        create_weather_model().impute({"other": [1]})
    with pytest.raises(DataError, match="nested type"):
        create_weather_model().impute({"wet": [[1]]})
    with pytest.raises(SettingsError, match="`seed` applies only"):
        create_weather_model().impute(path, seed=3)
    with pytest.raises(SettingsError, match="holds the input"):
        create_weather_model().impute(path, path, overwrite=True)


def test_spark_output_equals_local_output(spark, tmp_path):
    network = create_random_network(0)
    model = create_model(network.parents, network.tables)
    table = to_table(mask_codes(draw_codes(network, 300, 0), 0.3, 1)).append_column(
        "id", pa.array(range(300))
    )
    table = table.set_column(0, "v0", table["v0"].cast(pa.string())).set_column(1, "v1", pa.nulls(300))
    pq.write_table(table.drop_columns("v1"), tmp_path / "rows.parquet")
    frame = spark.read.parquet(str(tmp_path / "rows.parquet")).selectExpr(
        "v0", "null v1", *table.column_names[2:]
    )
    actual = model.impute(frame.repartition(3), probabilities=True).orderBy("id").collect()
    assert [row.asDict() for row in actual] == model.impute(table, probabilities=True).to_pylist()
    local_report = model.impute(tmp_path / "rows.parquet", tmp_path / "local", engine="local")
    assert (
        model.impute(tmp_path / "rows.parquet", tmp_path / "spark", engine="spark", spark=spark)
        == local_report
    )
    assert pq.read_table(tmp_path / "spark").to_pylist() == pq.read_table(tmp_path / "local").to_pylist()
