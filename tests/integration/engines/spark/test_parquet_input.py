"""Parquet files and catalog tables on a Hadoop filesystem: Arrow decodes byte ranges that the JVM reads."""

import random
from contextlib import contextmanager
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow.parquet import encryption

import bnspark
from bnspark.engines.spark import byte_ranges, parquet_footers
from bnspark.engines.spark.inputs import DataFrameInput
from bnspark.engines.spark.parquet_input import HadoopParquetInput
from bnspark.errors import DataError
from bnspark.sources.listing import DataFile
from tests.support.engines import collect_rows, open_table, read_rows, sort_rows, write_input
from tests.support.layouts import mount_in_hadoop, override_conf


@pytest.fixture
def hadoop_uri(spark, tmp_path):
    with mount_in_hadoop(spark, tmp_path) as uri:
        yield uri


@contextmanager
def create_catalog_table(spark, definition):
    spark.sql(f"CREATE TABLE events {definition}")
    try:
        yield
    finally:
        spark.sql("DROP TABLE events")


def is_read_by_ranges(table, columns=None):
    source, _ = table.scan_columns(columns or table.schema.names)
    return isinstance(source, byte_ranges.ByteRangeSource)


def collect_dataframe(frame):
    return sort_rows(frame.toArrow().to_pylist())


def list_chunks(table, columns):
    chunks = table.aggregate_chunks(
        columns, lambda chunks: [(chunk.key, chunk.batch) for chunk in chunks], list.__add__, "chunks"
    )
    return {key: batch.to_pydict() for key, batch in chunks}


@pytest.mark.parametrize("seed", range(200))
def test_aligned_ranges_cover_the_requests_with_complete_records(seed, monkeypatch):
    monkeypatch.setattr(byte_ranges, "_MAX_SKIPPED_BYTES", 0)
    generator = random.Random(seed)
    file = DataFile("f", generator.choice([12, 256, 257, 8192, generator.randint(12, 100_000)]))
    starts = generator.choices(range(file.size), k=3)
    requests = [range(start, start + generator.randint(1, 9000)) for start in starts]
    is_read = np.zeros(file.size, bool)
    for aligned in byte_ranges.align_ranges(file, requests):
        assert not is_read[aligned.start :].any()
        for part in byte_ranges._split_into_record_ranges(file, aligned):
            assert len(part) % byte_ranges._get_record_length(file) == 0
            assert 0 <= part.start < part.stop <= file.size
            is_read[part.start : part.stop] = True
    assert all(is_read[request.start : request.stop].all() for request in requests)


def test_tasks_fetch_only_their_row_groups_and_columns(spark, tmp_path, hadoop_uri):
    generator, row_count = np.random.default_rng(0), 1_200_000
    columns = {
        "code": generator.integers(0, 4, row_count),
        "noise": generator.random(row_count),
        "a.b": generator.integers(0, 2, row_count),
    }
    path = write_input(tmp_path / "large.parquet", columns, row_group_size=400_000)
    with open_table(hadoop_uri, spark) as table, open_table(path) as local_table:
        tasks = table.scan_columns(["a.b", "code"])[0].tasks
        fetched = [sum(len(part) for request in task for part in request.ranges) for task in tasks]
        assert len(tasks) == 2 and sum(fetched) < path.stat().st_size / 5
        assert list_chunks(table, ["a.b", "code"]) == list_chunks(local_table, ["a.b", "code"])


@pytest.mark.parametrize("max_driver_files", [0, 100])
def test_files_of_every_size_are_read(spark, tmp_path, hadoop_uri, monkeypatch, max_driver_files):
    monkeypatch.setattr(parquet_footers, "_MAX_DRIVER_FILES", max_driver_files)
    write_input(tmp_path / "0.parquet", {"n": [1]}, store_schema=False, write_statistics=False)
    write_input(tmp_path / "1 [a],%20.parquet", {"n": range(100), "s": ["x", None] * 50})
    write_input(tmp_path / "2.parquet", {"n": range(60_000)}, compression="zstd", use_dictionary=False)
    write_input(tmp_path / "3.parquet", {"n": pa.array([], pa.int64())})
    write_input(tmp_path / "4.parquet", {"n": np.random.default_rng(0).integers(0, 2**60, 50_000)})
    write_input(tmp_path / "long footer.parquet", {"n": range(1500)}, row_group_size=1)
    with open_table(hadoop_uri, spark) as table:
        assert is_read_by_ranges(table)
        assert collect_rows(table) == read_rows(tmp_path)
        assert len(collect_rows(table, [])) == 111_601


def test_ordered_categories_are_read_through_hadoop(spark, tmp_path, hadoop_uri):
    sizes = pd.Categorical(["S", "L"] * 5, ["S", "M", "L"], ordered=True)
    pd.DataFrame({"size": sizes}).to_parquet(tmp_path / "t.parquet")
    with open_table(hadoop_uri, spark) as table, open_table(tmp_path) as local_table:
        assert table.schema.equals(local_table.schema, check_metadata=True)


def test_predictions_through_hadoop_equal_local_ones(spark, tmp_path, hadoop_uri):
    columns = {"row": range(3000), "a": ["x", "y", "y"] * 1000, "b": ["u", "v", "v"] * 1000}
    for name in ("1", "2"):
        write_input(tmp_path / f"k={name}/p.parquet", columns)
    model = bnspark.learn(hadoop_uri, spark=spark, exclude=["row"], quiet=True)
    actual = model.predict(hadoop_uri, "b", spark=spark).select("row", "k", "prediction")
    expected = model.predict(tmp_path, "b")[["row", "k", "prediction"]]
    assert collect_dataframe(actual) == sort_rows(expected.to_dict("records"))


@pytest.mark.parametrize("row_count", [10, 1000, 50_000, None])
def test_file_changed_after_listing_raises_data_error(spark, tmp_path, hadoop_uri, row_count):
    path = write_input(tmp_path / "t.parquet", {"n": range(1, 1001)})
    with open_table(hadoop_uri, spark) as table:
        write_input(path, {"n": range(row_count)}) if row_count else path.unlink()
        with pytest.raises(DataError, match="changed during the run" if row_count else "t.parquet"):
            collect_rows(table)


def test_spark_reads_timestamps_that_arrow_would_reject(spark, tmp_path, hadoop_uri):
    columns = {"time": pa.array([1_000_000_123], pa.timestamp("ns", "UTC")), "s": ["x"]}
    write_input(tmp_path / "t.parquet", columns, use_deprecated_int96_timestamps=True, store_schema=False)
    for data in (hadoop_uri, spark.read.parquet(hadoop_uri)):
        with open_table(data, spark) as table:
            assert is_read_by_ranges(table, ["s"]) and not is_read_by_ranges(table)
            assert collect_rows(table) == [{"time": datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC), "s": "x"}]


class PlainKmsClient(encryption.KmsClient):
    def __init__(self, _):
        super().__init__()

    def wrap_key(self, key, _):
        return key.hex()


def write_encrypted_file(path, row_count):
    configuration = encryption.EncryptionConfiguration(
        "f", column_keys={"c": ["secret"]}, plaintext_footer=True
    )
    factory = encryption.CryptoFactory(PlainKmsClient)
    properties = factory.file_encryption_properties(encryption.KmsConnectionConfig(), configuration)
    return write_input(
        path, {"secret": ["x"] * row_count, "s": ["y"] * row_count}, encryption_properties=properties
    )


def test_arrow_reads_the_plain_columns_of_a_large_encrypted_file(tmp_path):
    with open_table(write_encrypted_file(tmp_path / "t.parquet", 200_000)) as table:
        assert collect_rows(table, ["s"]) == [{"s": "y"}] * 200_000
        with pytest.raises(DataError, match="decrypt"):
            collect_rows(table, ["secret"])


def test_spark_reads_files_with_encrypted_columns(spark, tmp_path, hadoop_uri):
    write_encrypted_file(tmp_path / "t.parquet", 1)
    for data in (hadoop_uri, spark.read.parquet(str(tmp_path))):
        with open_table(data, spark) as table:
            assert collect_rows(table, ["s"]) == [{"s": "y"}]


def test_partitioned_catalog_table_gives_the_rows_of_spark(spark, tmp_path, hadoop_uri):
    write_input(tmp_path / "t/day=2024-01-01/zone=007/p.parquet", {"Color": ["red"], "n": [1]})
    write_input(tmp_path / "t/day=2024-01-02/zone=__HIVE_DEFAULT_PARTITION__/p.parquet", {"n": [2]})
    write_input(tmp_path / "t/day=2024-01-09/zone=unregistered/p.parquet", {"n": [-1]})
    write_input(tmp_path / "elsewhere/day=1999-01-01/p.parquet", {"Color": ["blue"], "n": [3]})
    definition = (
        "(color VARCHAR(9), n BIGINT, day DATE, zone STRING) USING parquet PARTITIONED BY (day, zone)"
    )
    with create_catalog_table(spark, f"{definition} LOCATION '{hadoop_uri}/t'"):
        spark.sql(
            "ALTER TABLE events ADD PARTITION (day='2024-01-01', zone='007') "
            "PARTITION (day='2024-01-02', zone='__HIVE_DEFAULT_PARTITION__') "
            f"PARTITION (day='2024-01-03', zone='é/x') LOCATION '{hadoop_uri}/elsewhere/day=1999-01-01'"
        )
        for where, row_count, is_decoded_by_arrow in [
            (None, 3, True),
            ("day > '2024-01-01'", 2, True),
            ("zone is null or zone like '0%'", 2, True),
            ("day > '2024-01-01' and n < 3", 1, True),
            ("zone is null or color = 'red'", 2, True),
            ("n % 2 = 1", 2, False),
            ("day = (select max(day) from events)", 1, False),
            ("day < '2000-01-01'", 0, False),
        ]:
            expected = collect_dataframe(spark.table("events").where(where or "true"))
            with open_table("events", spark, where=where) as table:
                assert is_read_by_ranges(table) == is_decoded_by_arrow, where
                assert sort_rows(collect_rows(table)) == expected and len(expected) == row_count
        with override_conf(spark, "spark.sql.caseSensitive", "true"):
            assert [row["color"] for row in read_rows("events", spark)] == [None] * 3


def test_column_types_of_catalog_table_give_the_values_of_spark(spark, hadoop_uri):
    query = (
        "SELECT id, TIMESTAMP '1950-01-02 03:04:05.678901' AS time, "
        "TIMESTAMP_NTZ '2024-01-02 03:04:05' AS local, "
        "1.50 AS price, array(id) AS items, id = 1 AS flag, 0.5D AS rate FROM range(2)"
    )
    definition = f"USING parquet PARTITIONED BY (flag, rate) LOCATION '{hadoop_uri}/t' AS {query}"
    with create_catalog_table(spark, definition), open_table("events", spark) as table:
        assert isinstance(table._input.arrow_input, HadoopParquetInput)
        for columns, is_decoded_by_arrow in [
            (["id", "time", "local", "price", "flag"], True),
            (["rate"], False),
        ]:
            assert is_read_by_ranges(table, columns) == is_decoded_by_arrow
            assert sort_rows(collect_rows(table, columns)) == collect_dataframe(
                spark.sql(query).select(columns)
            )


def test_padded_char_column_is_read_by_spark(spark, tmp_path, hadoop_uri):
    write_input(tmp_path / "p.parquet", {"code": ["a"]})
    definition = f"(code CHAR(3)) USING parquet LOCATION '{hadoop_uri}'"
    with create_catalog_table(spark, definition), open_table("events", spark) as table:
        assert isinstance(table._input, DataFrameInput)
        assert collect_rows(table) == [{"code": "a  "}]
