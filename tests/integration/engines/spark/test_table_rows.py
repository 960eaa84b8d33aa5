"""The rows of a path, a DataFrame or a catalog table are those that Spark reads."""

import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pyarrow as pa
import pytest

import bnspark
from bnspark.engines.spark.file_trees import SnapshotFileTree, discover_spark_files
from bnspark.engines.spark.inputs import DataFrameInput
from bnspark.engines.spark.partition_types import infer_partition_type
from bnspark.errors import DataError
from bnspark.sources.discovery import discover_files
from tests.support.engines import collect_rows, open_table, read_rows, sort_rows, write_input
from tests.support.layouts import (
    GLOB_CASES,
    TABLE_FORMATS,
    TABLE_PATHS,
    mount_in_hadoop,
    override_conf,
    write_databricks_directory,
    write_glob_layout,
    write_managed_table,
)


@pytest.fixture
def hadoop_uri(spark, tmp_path):
    with mount_in_hadoop(spark, tmp_path) as uri:
        yield uri


@pytest.fixture(params=["hadoop", pytest.param("connect", marks=pytest.mark.slow)])
def list_paths(request, spark, hadoop_uri):
    """Lists relative paths through the JVM, or with only the calls that a Spark Connect client has."""

    def list_relative_paths(path):
        uri = f"{hadoop_uri}/{path}"
        if request.param == "hadoop":
            discovered = discover_spark_files(spark, uri)
        else:
            discovered = discover_files(uri, SnapshotFileTree(spark, uri))
        return [file.path.removeprefix(f"{hadoop_uri}/") for file in discovered.files]

    return list_relative_paths


def collect_dataframe(frame):
    return sort_rows(row.asDict() for row in frame.collect())


def test_globs_match_same_files_as_local_listing(tmp_path, list_paths):
    write_glob_layout(tmp_path)
    for glob, expected in GLOB_CASES:
        assert sorted(read_rows(tmp_path / path)[0]["n"] for path in list_paths(glob)) == expected, glob


@pytest.mark.parametrize("table_format", TABLE_FORMATS)
def test_table_format_raises_data_error_at_every_depth(tmp_path, list_paths, table_format):
    write_managed_table(tmp_path, table_format)
    for path in TABLE_PATHS if table_format == "Delta" else TABLE_PATHS[:3]:
        with pytest.raises(DataError, match=table_format):
            list_paths(path)


def test_pending_transaction_is_not_listed(tmp_path, list_paths):
    write_databricks_directory(tmp_path / "t")
    assert list_paths("t") == ["t/part-0-tid-1-a.parquet"]


def test_pending_transaction_is_not_read(spark, tmp_path, hadoop_uri):
    write_databricks_directory(tmp_path)
    assert read_rows(hadoop_uri, spark) == read_rows(tmp_path, spark, where="n > 0") == [{"n": 1}]


def test_narrow_numbers_widen_through_hadoop(spark, tmp_path, hadoop_uri):
    write_input(tmp_path / "k=01/1.parquet", {"n": pa.array([1], pa.int32())})
    write_input(tmp_path / "k=02/2.parquet", {"n": [2**40], "s": ["x"]})
    expected = [{"n": 1, "s": None, "k": "01"}, {"n": 2**40, "s": "x", "k": "02"}]
    for settings in ({}, {"where": "n > 0"}):
        assert sort_rows(read_rows(hadoop_uri, spark, **settings)) == sort_rows(expected)
    write_input(tmp_path / "k=02/2.parquet", {"n": ["x"]})
    with pytest.raises(DataError, match=r"'n' has type int32 .* but string"):
        read_rows(hadoop_uri, spark)


def test_file_truncated_after_hadoop_listing_raises_data_error(spark, tmp_path, hadoop_uri):
    write_input(tmp_path / "t.csv", "a,b\nx,y\nu,v\n")
    with open_table(hadoop_uri, spark) as table:
        write_input(tmp_path / "t.csv", "a,b\nx,y\n")
        with pytest.raises(DataError, match="changed during the run"):
            collect_rows(table)


def test_file_removed_after_hadoop_listing_raises_data_error(spark, tmp_path, hadoop_uri):
    paths = [write_input(tmp_path / f"{index}.csv", "a,b\nx,y\n") for index in range(2)]
    with open_table(hadoop_uri, spark) as table:
        paths[0].unlink()
        with pytest.raises(DataError, match="removed during the run"):
            collect_rows(table)


def test_partition_types_are_those_of_spark(spark, tmp_path):
    pairs = [
        ("01", "12"),
        ("1.5", "2"),
        ("1.5", "3000000000"),
        ("+1", "3000000000"),
        ("1e3", "1"),
        ("1e-3", "NaN"),
        ("1d", "2f"),
        ("007", "a"),
        ("2024-01-02", "2024-01-02 03:04:05"),
        ("2024-1-2", "2024-01-03"),
        ("2024-02-30", "2024-01-03"),
        ("1", "2024-01-03"),
        ("9" * 25, "1"),
        ("9" * 25, "0.5"),
        ("true", "false"),
    ]
    for values in zip(*pairs, strict=True):
        names = [f"p{index}={value.replace(':', '%3A')}" for index, value in enumerate(values)]
        write_input(tmp_path.joinpath(*names, "t.txt"), "x")
    inferred = spark.read.text(str(tmp_path)).dtypes[1:]
    for values, (_, expected) in zip(pairs, inferred, strict=True):
        assert infer_partition_type(values).partition("(")[0] == expected.partition("(")[0], values


@pytest.mark.parametrize("ansi", ["true", "false"])
def test_filter_sees_partition_types_of_spark(spark, tmp_path, ansi):
    for index, (rate, month) in enumerate([("0.5", "01"), ("1.5", "06"), ("2.0", "12")]):
        write_input(tmp_path / f"parquet/rate={rate}/month={month}/p.parquet", {"n": [index]})
        write_input(tmp_path / f"csv/rate={rate}/month={month}/p.csv", f"n,s\n{index},x\n")
    with override_conf(spark, "spark.sql.ansi.enabled", ansi):
        for name, where, expected in [
            ("parquet", "rate > 1", ["06", "12"]),
            ("parquet", "month <= '6'", ["01", "06"]),
            ("parquet", "rate > 1 and month <= '6' and n >= 0", ["06"]),
            ("csv", "rate > 1 and month <= '6' and n >= 0", ["06"]),
        ]:
            assert sorted(row["month"] for row in read_rows(tmp_path / name, spark, where=where)) == expected


def test_filter_compares_csv_numbers_among_default_sentinels(spark, tmp_path):
    path = write_input(tmp_path / "t.csv", "n,country\n9,NA\n10,NA\n?,NA\nNA,DE\n\\N,NA\nNaN,NA\n11,DE\n")
    assert read_rows(path, spark, where="n > '9' and country = 'NA'") == [{"n": "10", "country": "NA"}]


def test_column_default_of_catalog_table_is_read(spark, tmp_path):
    write_input(tmp_path / "1.parquet", {"n": [1]})
    spark.sql(f"CREATE TABLE with_default (n BIGINT) USING parquet LOCATION '{tmp_path}'")
    try:
        with open_table("with_default", spark) as table:
            assert not isinstance(table._input, DataFrameInput)
        spark.sql("ALTER TABLE with_default ADD COLUMN region STRING DEFAULT 'EU'")
        spark.sql("INSERT INTO with_default VALUES (2, 'US')")
        expected = [{"n": 1, "region": "EU"}, {"n": 2, "region": "US"}]
        assert sort_rows(read_rows("with_default", spark)) == sort_rows(expected)
    finally:
        spark.sql("DROP TABLE with_default")


def test_arrow_reads_only_unmodified_parquet_scans(spark, tmp_path):
    write_input(tmp_path / "k=1/p.parquet", {"k": [9, 9], "a": ["x", "y"], "b": ["u", "v"]})
    frame = spark.read.parquet(str(tmp_path))
    for candidate, is_read_by_arrow in [
        (frame, True),
        (frame.select("b", "k"), True),
        (spark.read.parquet(str(tmp_path / "k=1")), True),
        (spark.read.option("recursiveFileLookup", True).parquet(str(tmp_path)), True),
        (frame.selectExpr("a as b", "b as a"), False),
        (frame.select("A"), False),
        (frame.limit(1), False),
        (frame.where("k = 1"), True),
        (frame.where("a = 'x'"), True),
        (frame.where("upper(a) = 'X'"), False),
        (frame.where("k = 2"), False),
        (frame.sample(0.5, seed=1), False),
        (spark.read.schema("A string, k int").parquet(str(tmp_path)), True),
        (spark.read.option("datetimeRebaseMode", "LEGACY").parquet(str(tmp_path)), False),
    ]:
        with open_table(candidate) as table:
            assert isinstance(table._input, DataFrameInput) != is_read_by_arrow
            assert sort_rows(collect_rows(table)) == collect_dataframe(candidate)


def test_cached_dataframe_gives_cached_rows(spark, tmp_path):
    write_input(tmp_path / "p.parquet", {"a": ["x"]})
    frame = spark.read.parquet(str(tmp_path))
    assert read_rows(frame) == [{"a": "x"}]
    try:
        frame.cache().count()
        write_input(tmp_path / "p.parquet", {"a": ["y"]})
        assert read_rows(frame) == [{"a": "x"}]
    finally:
        frame.unpersist()


def test_predict_keeps_legacy_calendar_dates(spark, tmp_path, hadoop_uri):
    columns = {"a": ["x", "y"] * 20, "b": ["u", "v"] * 20}
    model = bnspark.learn(columns, quiet=True)
    with override_conf(spark, "spark.sql.parquet.datetimeRebaseModeInWrite", "LEGACY"):
        spark.sql("SELECT 'x' AS a, DATE '0001-01-01' AS day").write.parquet(str(tmp_path / "t"))
    for data in (spark.read.parquet(str(tmp_path / "t")), tmp_path / "t", f"{hadoop_uri}/t"):
        predictions = model.predict(data, "b", spark=spark)
        assert predictions.selectExpr("string(day)").head()[0] == date.min.isoformat()


@pytest.mark.slow
def test_concurrent_threads_learn_from_separate_dataframes(spark, tmp_path):
    write_input(tmp_path / "t/p.parquet", {"n": range(1000), "a": ["x", "y"] * 500, "b": ["u", "v"] * 500})
    frame, stdout = spark.read.parquet(str(tmp_path / "t")), sys.stdout
    expected = [1000, 463, 1000, 200, 1000, 300, 1000, 400]
    frames = [frame if count == 1000 else frame.where(f"n < {count}") for count in expected]

    def count_learned_rows(rows):
        return bnspark.learn(rows, exclude=["n"], quiet=True).manifest["rows"]

    with ThreadPoolExecutor(8) as executor:
        for _ in range(20):
            assert list(executor.map(count_learned_rows, frames)) == expected
    assert sys.stdout is stdout
