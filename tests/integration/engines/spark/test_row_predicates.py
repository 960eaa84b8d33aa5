"""Conditions that Arrow evaluates select the rows that Spark selects."""

import random
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest

import bnspark
from bnspark.engines.spark.inputs import DataFrameInput
from tests.support.engines import collect_rows, open_table, write_input
from tests.support.layouts import mount_in_hadoop

VALUES = {
    "s": pa.array(["", "B", "a", "ab", "é", "😀", "\uffff"]),
    "n": pa.array([-(2**40), -1, 0, 7]),
    "small": pa.array([-3, 0, 5], pa.int8()),
    "x": pa.array([float("-inf"), -0.0, 0.0, 0.1, float("nan")]),
    "single": pa.array([0.1, 0.3, float("nan")], pa.float32()),
    "flag": pa.array([False, True]),
    "day": pa.array([date(1969, 12, 31), date(2024, 2, 29)]),
    "time": pa.array([datetime(1960, 1, 1, tzinfo=UTC), datetime(2024, 1, 1, 0, 0, 0, 1, UTC)]),
}
LITERALS = {
    "s": ["''", "'B'", "'a'", "'é'", "'\uffff'"],
    "n": ["-1", "0", "7", "-1099511627776"],
    "small": ["0Y", "5Y"],
    "x": ["0D", "0.1D", "-0D"],
    "single": ["0.1F", "0.3F"],
    "flag": ["true", "false"],
    "day": ["DATE '1969-12-31'", "DATE '2024-02-29'"],
    "time": ["TIMESTAMP '1960-01-01 00:00:00Z'", "TIMESTAMP '2024-01-01 00:00:00.000001Z'"],
}
OTHER_CONDITIONS = [
    "flag", "s like 'a%'", "s like '%b'", "s like '%b%'", "s in ('a', 'é')", "k = 1", "day is null",
    f"n in ({', '.join(map(str, range(20)))})", "x is not null",
]  # fmt: skip
QUICK_SEED_COUNT, SEED_COUNT = 2, 12


def generate_condition(generator, depth):
    if depth:
        operands = (generate_condition(generator, generator.randrange(depth)) for _ in range(2))
        return generator.choice(["({} and {})", "({} or {})", "not ({} and {})"]).format(*operands)
    if generator.random() < 0.3:
        return generator.choice(OTHER_CONDITIONS)
    name = generator.choice(list(LITERALS))
    return f"{name} {generator.choice(['=', '!=', '<', '<=', '>', '>='])} {generator.choice(LITERALS[name])}"


@pytest.mark.parametrize(
    "seed",
    [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= QUICK_SEED_COUNT)) for seed in range(SEED_COUNT)],
)
def test_selected_rows_equal_those_of_spark(spark, tmp_path, seed):
    generator = random.Random(seed)
    for key in (0, 1):
        columns = {
            name: values.take(generator.choices([*range(len(values)), None], k=60))
            for name, values in VALUES.items()
        }
        write_input(
            tmp_path / f"k={key}/p.parquet",
            {"id": range(60 * key, 60 * key + 60), **columns},
            row_group_size=3,
        )
    conditions = [generate_condition(generator, generator.randrange(3)) for _ in range(10)]
    with mount_in_hadoop(spark, tmp_path) as hadoop_uri:
        frame = spark.read.parquet(hadoop_uri if seed % 2 else str(tmp_path))
        # As projections, the conditions are evaluated for every row, whatever the statistics say.
        results = frame.selectExpr("id", *conditions).collect()
        for index, condition in enumerate(conditions, 1):
            expected = sorted(row[0] for row in results if row[index])
            with open_table(frame.where(condition).select("id")) as table:
                assert not expected or not isinstance(table._input, DataFrameInput), condition
                assert sorted(row["id"] for row in collect_rows(table)) == expected, condition


@pytest.mark.parametrize(
    "condition",
    [
        "x = double('NaN')",
        "x in (1D, 2D)",
        "n in (2, null)",
        "n = x",
        "s collate UTF8_LCASE = 'a'",
    ],
)
def test_spark_evaluates_other_conditions(spark, tmp_path, condition):
    write_input(
        tmp_path / "p.parquet",
        {"x": [float("nan"), 1.0], "n": [2, 1], "s": ["A", "b"]},
        write_statistics=False,
    )
    with open_table(tmp_path, spark, where=condition) as table:
        assert isinstance(table._input, DataFrameInput)
        assert len(collect_rows(table)) == 1


def test_statistics_exclude_row_groups(spark, tmp_path):
    write_input(tmp_path / "p.parquet", {"n": range(100)}, row_group_size=10)
    with open_table(tmp_path, spark, where="n < 15 or n = 72") as table:
        (splits,) = table._input.arrow_input._source.split_groups
        assert [split.span for split in splits] == [range(2), range(7, 8)]
        assert [row["n"] for row in collect_rows(table)] == [*range(15), 72]


def test_values_of_excluded_rows_are_not_states(spark, tmp_path):
    write_input(tmp_path / "p.parquet", {"a": ["x", "y", "z"] * 20, "b": ["u", "v", "w"] * 20})
    model = bnspark.learn(tmp_path, spark=spark, where="a != 'z'", quiet=True)
    assert [column.states for column in model.result.columns] == [("x", "y"), ("u", "v")]
