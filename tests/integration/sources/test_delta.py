"""Delta tables by path."""

import shutil
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, WriterProperties, write_deltalake

import bnspark
from bnspark import BnsparkError, DataError, SettingsError
from bnspark.api import context
from tests.support.delta import append_commit, delete_rows, edit_schema, read_actions, require_feature
from tests.support.engines import collect_rows, open_table, read_rows, sort_rows
from tests.support.layouts import mount_in_hadoop

DELETION_VECTORS = {"delta.enableDeletionVectors": "true"}


@pytest.fixture(params=["local", "spark"])
def session(request):
    return request.getfixturevalue("spark") if request.param == "spark" else None


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a table%20 é"


def write_table(path, columns, **options):
    path.mkdir(exist_ok=True)
    write_deltalake(path.as_uri(), pa.table(columns), **options)


def read_numbers(data, session=None, **settings):
    return sorted(row["n"] for row in read_rows(data, session, **settings))


def test_latest_version_is_read_unless_one_is_selected(path, session):
    write_table(path, {"n": [1, 2]})
    write_table(path, {"n": [3]}, mode="append")
    DeltaTable(path.as_uri()).create_checkpoint()
    DeltaTable(path.as_uri()).delete("n = 1")
    pq.write_table(pa.table({"n": [-1]}), path / "uncommitted.parquet")
    assert read_numbers(path, session) == [2, 3]
    assert read_numbers(f"{path}@v1", session, format="delta") == [1, 2, 3]
    assert read_numbers(f"file:{path}@v0", session) == [1, 2]


def test_existing_path_is_literal(tmp_path):
    write_table(tmp_path / "t", {"n": [1]})
    write_table(tmp_path / "t@v0", {"n": [2]})
    pq.write_table(pa.table({"n": [3]}), tmp_path / "t@v1")
    assert [read_numbers(tmp_path / name) for name in ("t@v0", "t@v0@v0", "t@v1")] == [[2], [2], [3]]
    assert read_numbers(shutil.copytree(tmp_path / "t", tmp_path / "t[1]")) == [1]


def test_partition_columns_have_declared_types_and_values(path, session):
    rows = pa.table(
        {
            "code": ["007", "a b/c", "x%20y", "é=:", None],
            "n": range(5),
            "day": [date(2024, 1, 2)] * 4 + [None],
            "time": pa.array([datetime(2024, 1, 2, 3, 4, 5, 6, UTC)] * 5, pa.timestamp("us", "UTC")),
            "flag": [True, False, True, None, False],
            "price": [Decimal("1.50")] * 5,
        }
    )
    write_table(path, rows, partition_by=["code", "day", "time", "flag", "price"])
    with open_table(path, session) as table:
        assert table.schema == rows.schema
        assert sorted(collect_rows(table), key=lambda row: row["n"]) == rows.to_pylist()
        assert sort_rows(collect_rows(table, ["flag"])) == sort_rows(rows.select(["flag"]).to_pylist())


def test_where_prunes_partitions_and_filters_rows(path, spark):
    columns = {"n": [1, 2, 3, 4], "month": ["01", "02", "10", "10"], "flag": [True, False, True, False]}
    write_table(path, columns, partition_by=["month", "flag"])
    assert read_numbers(path, spark, where="flag AND n > 1") == [3]
    assert read_numbers(path, spark, where="NOT flag") == [2, 4]
    shutil.rmtree(path / "month=01")  # A pruned file is not opened.
    assert read_numbers(path, spark, where="month >= '02'") == [2, 3, 4]


def test_schema_evolution_gives_the_schema_of_the_version(path, session):
    write_table(path, {"n": pa.array([1], pa.int32()), "nested": [{"a": 1}]})
    added = {"n": pa.array([2], pa.int32()), "nested": [{"a": 2, "b": "y"}], "label": ["x"]}
    write_table(path, added, mode="append", schema_mode="merge")
    require_feature(path, "typeWidening")
    edit_schema(path, lambda fields: [fields[0] | {"type": "double"}, *fields[1:]])
    assert sort_rows(read_rows(path, session)) == sort_rows(
        [
            {"n": 1.0, "nested": {"a": 1, "b": None}, "label": None},
            {"n": 2.0, "nested": {"a": 2, "b": "y"}, "label": "x"},
        ]
    )
    assert read_rows(f"{path}@v0") == [{"n": 1, "nested": {"a": 1}}]


@pytest.mark.parametrize("mode", ["name", "id"])
def test_column_mapping_follows_renamed_and_dropped_columns(path, session, mode):
    columns = {"a": ["x"], "b": [2], "old": [3], "key": ["k"], "nested": [[{"inner": 4}]]}
    columns["lookup"] = pa.array(
        [[("k", {"inner": 5})]], pa.map_(pa.string(), pa.struct({"inner": pa.int64()}))
    )
    write_table(path, columns, partition_by=["key"], configuration={"delta.columnMapping.mode": mode})

    def swap_names_and_replace_column(fields):
        metadata = {"delta.columnMapping.id": 99, "delta.columnMapping.physicalName": "col-new"}
        first, second, third, *others = fields
        return [first | {"name": "b"}, second | {"name": "a"}, third | {"metadata": metadata}, *others]

    edit_schema(path, swap_names_and_replace_column, **{"delta.columnMapping.maxColumnId": "99"})
    assert read_rows(path, session) == [
        {"b": "x", "a": 2, "old": None, "key": "k", "nested": [{"inner": 4}], "lookup": [("k", {"inner": 5})]}
    ]


def test_file_that_cannot_be_matched_by_physical_name_is_rejected(tmp_path):
    write_table(tmp_path / "id", {"n": [1]}, configuration={"delta.columnMapping.mode": "id"})
    renamed = {"delta.columnMapping.id": 1, "delta.columnMapping.physicalName": "other"}
    edit_schema(tmp_path / "id", lambda fields: [fields[0] | {"metadata": renamed}])
    with pytest.raises(DataError, match="maps columns by ID"):
        read_rows(tmp_path / "id")
    write_table(tmp_path / "case", {"n": [1]})
    edit_schema(tmp_path / "case", lambda fields: [fields[0] | {"name": "N"}])
    with pytest.raises(DataError, match="'N' of the Delta table is spelled 'n'"):
        read_rows(tmp_path / "case")


def test_deletion_vectors_remove_rows_in_every_split(path, session):
    row_count = 700_001  # More than one split, with row groups that do not start at a multiple of 8.
    options = {"partition_by": ["key"], "writer_properties": WriterProperties(max_row_group_size=150_001)}
    write_table(
        path, {"n": range(row_count), "key": ["a b%"] * row_count}, configuration=DELETION_VECTORS, **options
    )
    write_table(path, {"n": [-2, -1], "key": ["c", "c"]}, mode="append", **options)
    large_file, _ = read_actions(path, "add")
    stored = pq.read_table(next(path.glob("key=a*/*.parquet")), columns=["n"])["n"].to_numpy()
    deleted = {0, 150_000, 150_001, *np.random.default_rng(0).choice(690_000, 2000).tolist()}
    delete_rows(path, large_file, deleted)

    def list_numbers(chunks):
        return [number for chunk in chunks for number in chunk.batch["n"].to_pylist()]

    def count_rows(chunks):
        return sum(chunk.batch.num_rows for chunk in chunks)

    with open_table(path, session) as table:
        numbers = table.aggregate_chunks(["n"], list_numbers, list.__add__, "numbers")
        assert sorted(numbers) == sorted([-2, -1, *np.delete(stored, list(deleted)).tolist()])
        assert table.aggregate_chunks(["key"], count_rows, int.__add__, "count") == len(numbers)


def test_missing_deletion_vector_raises_data_error(path):
    write_table(path, {"n": [1, 2, 3]}, configuration=DELETION_VECTORS)
    delete_rows(path, read_actions(path, "add")[0], [1])
    assert (read_numbers(path), read_numbers(f"{path}@v0")) == ([1, 3], [1, 2, 3])
    next(path.glob("deletion_vector_*")).unlink()
    with pytest.raises(DataError, match="deletion_vector_"):
        read_rows(path)


def test_shallow_clone_reads_absolute_paths(tmp_path):
    write_table(tmp_path / "source", {"n": [1]})
    write_table(tmp_path / "clone", {"n": [2]})
    (action,) = read_actions(tmp_path / "source", "add")
    append_commit(
        tmp_path / "clone", {"add": action | {"path": (tmp_path / "source" / action["path"]).as_uri()}}
    )
    assert read_numbers(tmp_path / "clone") == [1, 2]


def test_commit_during_run_does_not_change_the_rows(path, session):
    write_table(path, {"n": [1, 2]})
    with open_table(path, session) as table:
        write_table(path, {"n": [3]}, mode="overwrite")
        assert collect_rows(table) == [{"n": 1}, {"n": 2}]
        DeltaTable(path.as_uri()).vacuum(0, dry_run=False, enforce_retention_duration=False)
        with pytest.raises(DataError, match="removed during the run"):
            collect_rows(table)
    with pytest.raises(DataError, match=r"Version 0 .* VACUUM"):
        read_rows(f"{path}@v0", session)


def test_table_beyond_memory_is_read_on_spark(path, spark, monkeypatch):
    write_table(path, {"n": [1, 2]})
    monkeypatch.setattr(context, "get_memory_bytes", lambda: 1)
    with open_table(path) as table:
        assert (table.engine, collect_rows(table)) == ("spark", [{"n": 1}, {"n": 2}])


def test_invalid_input_raises_error_with_cause(tmp_path, monkeypatch):
    for name in ("t", "empty", "feature"):
        write_table(tmp_path / name, {"n": [1]})
    DeltaTable(tmp_path / "empty").delete()
    require_feature(tmp_path / "feature", "unknownFeature")
    for name, settings, error_type, message in [
        ("t@v7", {}, DataError, "Cannot read version 7 of the Delta table"),
        ("absent@v0", {}, DataError, "absent is not a Delta table"),
        ("absent", {"format": "delta"}, DataError, "absent is not a Delta table"),
        ("t", {"format": "parquet"}, DataError, 'format="delta"'),
        ("t/*.parquet", {}, DataError, "transaction log"),
        ("t", {"separator": ";"}, SettingsError, "is a Delta table"),
        ("empty", {}, DataError, "has no rows"),
        ("feature", {}, DataError, "unknownFeature"),
    ]:
        with pytest.raises(error_type, match=message):
            read_rows(tmp_path / name, **settings)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(BnsparkError, match=r"bnspark\[delta\]"):
        read_rows(tmp_path / "t")


def test_manifest_records_the_version(path, tmp_path, session):
    rows = {"a": ["x", "y"] * 50, "b": ["u", "v"] * 50}
    write_table(path, rows, partition_by=["a"])
    write_table(path, rows, partition_by=["a"], mode="append")
    options = {"spark": session, "quiet": True}
    snapshot = {"format": "delta", "table_id": DeltaTable(path.as_uri()).metadata().id, "version": 1}

    bnspark.learn(path, tmp_path / "model", cpd="table", **options)
    model = bnspark.load(tmp_path / "model")
    assert (model.manifest["input_snapshot"], model.manifest["rows"], len(model.arcs)) == (snapshot, 200, 1)
    updated = model.update(f"{path}@v0", **options)
    assert updated.manifest["updates"][-1]["input_snapshot"] == snapshot | {"version": 0}
    model.predict(f"{path}@v0", target="b", output=tmp_path / "scored", **options)
    scored = pq.read_table(tmp_path / "scored")
    assert scored.num_rows == 100 and scored["prediction"].to_pylist() == scored["b"].to_pylist()
    with pytest.raises(SettingsError, match="lies inside the input"):
        model.predict(f"{path}@v0", target="b", output=path / "scored", **options)


def test_table_on_filesystem_that_only_hadoop_opens_is_rejected(tmp_path, spark):
    write_table(tmp_path / "t", {"n": [1]})
    with mount_in_hadoop(spark, tmp_path) as uri, pytest.raises(DataError, match="only Hadoop can open"):
        read_rows(f"{uri}/t", spark)


def test_attribute_change_compares_two_versions(path):
    write_table(path, {"a": ["x", "y"] * 100, "b": ["u", "v"] * 100})
    write_table(path, {"a": ["x"] * 200, "b": ["u"] * 200}, mode="append")
    model = bnspark.learn(path, cpd="table", quiet=True)
    report = model.attribute_change(f"{path}@v0", f"{path}@v1", "b=u", quiet=True)
    assert report["change"] == pytest.approx(0.25, abs=0.01)
