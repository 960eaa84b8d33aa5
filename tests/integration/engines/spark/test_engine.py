import operator
import random
from datetime import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality
from pyspark.sql import functions as sql

import bnspark
from bnspark.engines.spark import serialization
from bnspark.engines.spark.engine import SparkEngine
from bnspark.engines.spark.task_planning import assign_chunk_ranges
from bnspark.errors import BnsparkError, DataError
from tests.support.engines import LENGTH, compute_lengths, open_table, read_rows, sort_rows, write_input
from tests.support.layouts import create_location


def get_numbers(chunk):
    return chunk.batch.column(0).to_numpy()


def sum_items(items):
    return sum(int(item.sum()) for item in items)


def test_serialized_items_round_trip_for_any_batch_size():
    generator = random.Random(0)
    items = [
        generator.randbytes(
            generator.choice([0, 990, 1024, 5000, 70_000, 204_780, 600_000]) + generator.randrange(40)
        )
        for _ in range(60)
    ]
    fragments = [fragment for item in items for fragment in serialization.serialize_item(item)]
    assert max(map(len, fragments)) < 256 * 1024  # Two fragments fit in half a heap region.
    assert list(serialization.deserialize_items(map(serialization.split_into_rows, fragments))) == items
    batches = [serialization.split_into_rows(fragment, 96) for fragment in fragments]
    cells = pa.Table.from_batches(batches).combine_chunks()
    for size in (1, 7, 10_000):
        assert list(serialization.deserialize_items(cells.to_batches(size))) == items


def test_chunk_ranges_cover_each_chunk_once_despite_wrong_estimates():
    generator = random.Random(0)
    for _ in range(300):
        cell_counts, task_count = (
            [generator.choice([0, 3, 10, 95, 1000]) for _ in range(generator.randrange(9))],
            generator.randrange(1, 12),
        )
        actual_chunks = [range(generator.randrange(120)) for _ in cell_counts]
        tasks = assign_chunk_ranges(cell_counts, 10, task_count)
        covered = [
            (split, chunk)
            for task in tasks
            for split, start, stop in task
            for chunk in actual_chunks[split][start:stop]
        ]
        assert covered == [(split, chunk) for split, chunks in enumerate(actual_chunks) for chunk in chunks]
        assert len(tasks) <= task_count
    assert assign_chunk_ranges([1000], 10, 2) == [[(0, 0, 50)], [(0, 50, None)]]


def test_pass_restores_session_state(spark):
    context = spark.sparkContext
    frame = spark.range(0, 100, 1, 12).where("id < 50").cache()  # Half of its partitions are empty.
    frame.count()
    context.setJobGroup("caller", "caller job")

    def get_session_state():
        cached = set(context._jsc.getPersistentRDDs())
        return (
            cached,
            spark.sql("SET").collect(),
            context.getLocalProperty("spark.job.description"),
            context.getJobTags(),
        )

    before = get_session_state()
    with open_table(frame) as table:
        dataset = table.cache_chunks(["id"], get_numbers)
        assert dataset.aggregate_items(sum_items, operator.add, "first") == 1225
        doubled = dataset.map_items(lambda item: item * 2)
        assert doubled.aggregate_items(sum_items, operator.add, "second") == 2450
        dataset.unpersist()
        assert doubled.aggregate_items(sum_items, operator.add, "third") == 2450
    assert get_session_state() == before and frame.storageLevel.useMemory
    last_job_id = max(context.statusTracker().getJobIdsForGroup("caller"))
    assert context._jsc.sc().statusStore().job(last_job_id).description().get() == "bnspark: third"
    for name in ("spark.jobGroup.id", "spark.job.description", "spark.job.interruptOnCancel"):
        context.setLocalProperty(name, None)
    frame.unpersist()


def test_single_row_group_uses_two_tasks_and_matches_local_chunks(spark, tmp_path):
    path = write_input(tmp_path / "t.parquet", {"n": np.arange(400_000)})
    results = []
    for session in (spark, None):
        with open_table(path, session) as table:
            results.append(
                table.aggregate_chunks(
                    ["n"],
                    lambda chunks: [{chunk.key: sum_items([get_numbers(chunk)]) for chunk in chunks}],
                    operator.add,
                    "",
                )
            )
    assert [len(result) for result in results[0]] == [2, 2]
    assert results[0][0] | results[0][1] == {key: n for result in results[1] for key, n in result.items()}


def test_executor_error_reaches_caller_unchanged(spark, tmp_path):
    def raise_error(chunk):
        raise DataError("two\nlines")

    with open_table(write_input(tmp_path / "t.parquet", {"s": ["x"]}), spark) as table:
        for action in (
            lambda: (
                table.cache_chunks(["s"], raise_error).map_items(str).aggregate_items(list, operator.add, "")
            ),
            lambda: table.append_columns(["s"], raise_error, LENGTH).write_parquet(
                create_location(tmp_path / "out")
            ),
        ):
            with pytest.raises(DataError, match=r"^two\nlines$"):
                action()


def test_version_mismatch_error_explains_deployment(spark, monkeypatch):
    monkeypatch.setattr(bnspark, "__version__", "0.0.0")
    with pytest.raises(
        BnsparkError, match=r"cannot run bnspark: they have version .* driver 0\.0\.0.*--archives"
    ):
        read_rows(spark.range(1))


def test_dataframe_scan_preserves_special_characters(spark):
    values = [None, "", " ", "a,b", 'q"', "\r\n", "\x00", "é数🙂", "NULL", "x" * 3000]
    generator = random.Random(0)
    names = ["a.b", "with space", "tick`", "列", "A", "a"]
    rows = [generator.choices(values, k=6) for _ in range(100)]
    frame = spark.createDataFrame(rows, ",".join(f"c{i} string" for i in range(6))).toDF(*names)
    assert read_rows(frame) == [dict(zip(names, row, strict=True)) for row in rows]


def test_append_columns_preserves_dataframe_schema(spark, tmp_path):
    row = ("ab", 1, Decimal("1.50"), datetime(2024, 1, 2, 3), [1, None], {"k": (1.5,)})
    schema = (
        "`a.b` string, t tinyint, d decimal(5,2), at timestamp, l array<int>, m map<string,struct<x:float>>"
    )
    frame = spark.createDataFrame([row, (None,) * 6], schema).withMetadata("t", {"comment": "preserved"})
    expected = frame.withColumn("length", sql.coalesce(sql.length("`a.b`"), sql.lit(0)).cast("long"))
    frame.write.parquet(str(tmp_path / "in"))
    with open_table(frame) as table:
        result = table.append_columns(["a.b"], compute_lengths, LENGTH).to_native()[0]
    assert_df_equality(result, expected, ignore_nullable=True)
    assert result.schema["t"].metadata == {"comment": "preserved"}
    with open_table(tmp_path / "in", spark) as table:
        assert list(
            table.append_columns(["a.b"], compute_lengths, LENGTH).write_parquet(
                create_location(tmp_path / "out")
            )
        ) == [2, 2]
    written = spark.read.parquet(str(tmp_path / "out"))
    assert written.dtypes == expected.dtypes
    assert written.orderBy("length").collect() == expected.orderBy("length").collect()


def test_spark_engine_reads_pandas_dataframe(spark):
    frame = pd.DataFrame({"s": pd.Categorical(["ab", "c"]), "u": np.array([200, 3], np.uint8), "none": None})
    with open_table(frame, spark, where="u > 100") as table:
        assert table.append_columns(["s"], compute_lengths, LENGTH).to_native()[0].collect() == [
            ("ab", 200, None, 2)
        ]
    assert sort_rows(read_rows(frame, spark)) == sort_rows(read_rows(frame))


def test_generate_rows_preserves_batch_order(spark, tmp_path):
    rows = SparkEngine(spark).generate_rows(5, lambda n: pa.record_batch([[n] * n], schema=LENGTH), LENGTH)
    assert rows.write_parquet(create_location(tmp_path / "out")) is None
    assert pq.read_table(tmp_path / "out")["length"].to_pylist() == [1, 2, 2, 3, 3, 3, 4, 4, 4, 4]
