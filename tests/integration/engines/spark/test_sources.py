import gzip
import random

import pyarrow as pa
import pytest

import bnspark
from bnspark.engines.spark import hadoop
from bnspark.engines.spark.inputs import SourceInput
from bnspark.errors import DataError, SettingsError
from tests.support.engines import collect_rows, open_table, read_rows, sort_rows, write_input
from tests.support.layouts import mount_in_hadoop, override_conf

MESSY_CSV = '\ufeffTowns\r\ncode;town;size\r\n007; Köln ;30.5\r\n;;\r\n12;"Bad\r\nEms";NA\r\n3;Ulm;4\r\n'


@pytest.fixture
def hadoop_uri(spark, tmp_path):
    with mount_in_hadoop(spark, tmp_path) as uri:
        yield uri


@pytest.fixture
def partitioned_path(tmp_path):
    for day in (1, 2):
        write_input(
            tmp_path / f"days/day=2024-01-0{day}/code=00{day}/p.parquet", {"s": ["x", "y"], "n": [day, 5]}
        )
    return tmp_path / "days"


def test_formats_give_same_rows_on_each_engine_and_filesystem(spark, tmp_path, hadoop_uri, partitioned_path):
    write_input(tmp_path / "messy [1].csv.gz", gzip.compress(MESSY_CSV.encode()))
    write_input(tmp_path / "events/1.jsonl", '{"a": 1}\n')
    write_input(tmp_path / "events/2.jsonl", '{"a": "x", "b": 2}\n')
    write_input(partitioned_path / "day=2024-01-03/code=003/p.parquet", {"n": [7], "late": [True]})
    spark.range(3).write.orc(str(tmp_path / "orc"))
    for name in ("messy [1].csv.gz", "events", "days", "orc"):
        expected = sort_rows(read_rows(tmp_path / name))
        assert sort_rows(read_rows(tmp_path / name, spark)) == expected
        assert sort_rows(read_rows(f"{hadoop_uri}/{hadoop.escape_glob(name)}", spark)) == expected


def test_large_text_file_streams_through_hadoop(spark, tmp_path, hadoop_uri, monkeypatch):
    monkeypatch.setattr(hadoop, "MAX_SINGLE_ROW_BYTES", 1000)
    write_input(tmp_path / "large.csv", "a,b\n" + "".join(f'{n},"two\nlines"\n' for n in range(12_000)))
    write_input(tmp_path / "small.csv", "b,a\nx,y\n")
    with override_conf(spark, "spark.sql.files.maxPartitionBytes", "50000"):
        assert sort_rows(read_rows(hadoop_uri, spark)) == sort_rows(read_rows(tmp_path))


def test_partition_filter_skips_pruned_files(spark, partitioned_path, hadoop_uri):
    write_input(partitioned_path / "day=2024-01-03/code=003/p.parquet", "not Parquet")
    for data in (partitioned_path, f"{hadoop_uri}/days"):
        rows = read_rows(data, spark, where="DAY = '2024-01-02'")
        assert [(row["n"], row["code"]) for row in rows] == [(2, "002"), (5, "002")]


def test_row_filter_does_not_prune_partitions(spark, partitioned_path):
    assert [
        row["code"] for row in read_rows(partitioned_path, spark, where="n < 5 and day > '2024-01-01'")
    ] == ["002"]
    with open_table(partitioned_path, spark, where="monotonically_increasing_id() % 2 = 0") as table:
        assert collect_rows(table, ["s"]) == [{"s": "x"}] * 2


@pytest.mark.parametrize("ansi", ["true", "false"])
def test_filter_compares_csv_numbers_numerically(spark, tmp_path, ansi):
    with override_conf(spark, "spark.sql.ansi.enabled", ansi):
        rows = read_rows(
            write_input(tmp_path / "t.csv", MESSY_CSV), spark, where="size > 30 and code = '007'"
        )
    assert rows == [{"code": "007", "town": "Köln", "size": "30.5"}]


def test_filter_preserves_columns_with_special_names(spark, tmp_path):
    path = write_input(tmp_path / "t.csv", "a.b,_0,A,a\n9.5,p,q,r\n10.50,s,t,u\n")
    assert read_rows(path, spark, where="`a.b` > 10") == [{"a.b": "10.50", "_0": "s", "A": "t", "a": "u"}]


def test_catalog_table_is_read_by_name(spark):
    spark.range(5).createOrReplaceTempView("five_rows")
    assert read_rows("five_rows", where="id > 3") == [{"id": 4}]
    spark.catalog.dropTempView("five_rows")


def test_dataframe_over_parquet_keeps_its_transformations(spark, partitioned_path):
    frame = spark.read.parquet(str(partitioned_path))
    for derived in (frame, frame.select("n", "s"), frame.where("n = 5"), frame.selectExpr("n + 1 as n")):
        assert sort_rows(read_rows(derived)) == sort_rows(row.asDict() for row in derived.collect())


def test_unmodified_parquet_dataframe_is_decoded_by_arrow(spark, tmp_path):
    write_input(tmp_path / "n=1/p.parquet", {"s": ["x"]})
    write_input(tmp_path / "n=2/p.parquet", {"s": ["y"]})
    with open_table(spark.read.parquet(str(tmp_path))) as table:
        assert isinstance(table._input.arrow_input, SourceInput)
        assert collect_rows(table) == [{"s": "x", "n": 1}, {"s": "y", "n": 2}]


@pytest.mark.parametrize("column_count", [2, 65, 130])
def test_string_packing_preserves_values(spark, column_count):
    generator = random.Random(column_count)
    strings = [
        None,
        "",
        " ",
        "\0",
        "ÿ",
        "þ",
        "\uffff",
        "色泽",
        "a,b\n",
        "7 bytes",
        "8 bytes.",
        "8 bytes,",
        "x" * 300,
        "y" + "x" * 299,
    ]
    names = [f"t{column}" for column in range(column_count)]
    rows = [{"n": n, **{name: generator.choice(strings) for name in names}} for n in range(150)]
    rows += [{"n": -1, **dict.fromkeys(names, value)} for value in (None, "")]
    for row in rows[:100]:
        row["t1"] = f"{row['n']} with a long common suffix"
    names.insert(1, "n")
    schema = ", ".join(f"{name} {'int' if name == 'n' else 'string'}" for name in names)
    assert sort_rows(read_rows(spark.createDataFrame(rows, schema))) == sort_rows(rows)


def test_string_packing_preserves_many_distinct_values(spark):
    frame = spark.range(0, 3000, 1, 1).selectExpr("repeat(string(id), id % 7) AS a", "string(id % 3) AS b")
    assert read_rows(frame) == [{"a": str(n) * (n % 7), "b": str(n % 3)} for n in range(3000)]


def test_columns_of_different_collations_are_read_together(spark):
    frame = spark.sql("SELECT 'A' COLLATE UTF8_LCASE AS a, 'b' COLLATE UNICODE AS b, 'c' AS c")
    assert read_rows(frame) == [{"a": "A", "b": "b", "c": "c"}]


@pytest.mark.parametrize("invalid_bytes", [b"K\xf6ln", b"\xff\x00"])
def test_invalid_utf8_error_names_the_column(spark, tmp_path, invalid_bytes):
    path = write_input(
        tmp_path / "t.parquet", {"a": ["x", "y"], "b": pa.array([b"ok", invalid_bytes]).view(pa.string())}
    )
    for data in (path, spark.read.parquet(str(path)).limit(2)):
        with pytest.raises(DataError, match=r"'b' holds bytes that are not UTF-8"):
            bnspark.learn(data)
        assert list(bnspark.learn(data, exclude=["b"]).network.names) == ["a"]


def test_invalid_input_raises_short_redacted_error(spark, tmp_path, partitioned_path, hadoop_uri):
    ragged = write_input(tmp_path / "t.csv", "a,b\n1,2\n3\n4,5\n")
    for data, settings, error_type, message in [
        ("no_such.table_here", {}, DataError, "nor as a table"),
        (f"{hadoop_uri}/absent", {}, DataError, "does not exist"),
        (hadoop_uri.replace("//", "//me:hunter2@") + "/absent", {}, DataError, r"\*\*\*@"),
        (partitioned_path, {"where": "nn = 1"}, SettingsError, "`where` .*`nn`"),
        (partitioned_path, {"where": "n = = 1"}, SettingsError, "`where` .*Syntax"),
        (partitioned_path, {"where": "day = '2020-01-01'"}, DataError, "no partition satisfies"),
        (ragged, {}, DataError, "Line 3"),
        (ragged, {"where": "bb = 1"}, SettingsError, "`where` .*`bb`"),
        (ragged, {"where": "b = 2"}, DataError, "Line 3"),
        (partitioned_path, {"master": "local[7]"}, SettingsError, "already running"),
    ]:
        with pytest.raises(error_type, match=message) as raised:
            read_rows(data, spark, **settings)
        assert "hunter2" not in str(raised.value) and len(str(raised.value).splitlines()) <= 2
