import gzip
import json
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.orc
import pytest

from bnspark.core.parallel import map_parallel
from bnspark.errors import DataError, SettingsError
from bnspark.settings import ReadSettings
from bnspark.sources.discovery import discover_local_files
from bnspark.sources.files import FileLayout, FileReader, FileSplit
from bnspark.sources.formats import FILE_FORMATS, FileFormat
from bnspark.sources.text import lines
from tests.support.engines import collect_rows, open_table, read_rows, write_input


def test_partition_directories_become_losslessly_typed_columns(tmp_path):
    write_input(tmp_path / "day=2024-01-02/n=1/code=007/p.parquet", {"a": ["x"]})
    write_input(tmp_path / "day=2024-01-03/n=__HIVE_DEFAULT_PARTITION__/code=a%2Fb/p.parquet", {"a": ["y"]})
    write_input(tmp_path / "_SUCCESS", "")
    write_input(tmp_path / "_temporary/p.parquet", {"a": ["z"]})
    expected = [
        {"a": "x", "day": date(2024, 1, 2), "n": 1, "code": "007"},
        {"a": "y", "day": date(2024, 1, 3), "n": None, "code": "a/b"},
    ]
    assert read_rows(tmp_path) == read_rows(f"{tmp_path}/day=*") == read_rows(tmp_path.as_uri()) == expected
    with open_table(tmp_path) as table:
        assert collect_rows(table, ["n"]) == [{"n": 1}, {"n": None}]
        assert collect_rows(table, []) == [{}, {}]


def test_file_schemas_are_merged_by_column_name(tmp_path):
    write_input(tmp_path / "1.parquet", {"a": pa.array([1], pa.int32()), "b": ["x"], "c": pa.nulls(1)})
    write_input(tmp_path / "2.parquet", {"c": ["y"], "a": [2**40]})
    assert read_rows(tmp_path) == [{"a": 1, "b": "x", "c": None}, {"a": 2**40, "b": None, "c": "y"}]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("2.parquet", {"a": ["1"], "b": [1]}, "'a' has type int64 .* but string"),
        ("2.parquet", {"A": [1], "b": [1]}, "spelled 'A'"),
        ("2.parquet", {"z": [1]}, "no column in common"),
        ("2.parquet", "not Parquet", r"Cannot read .*2\.parquet"),
        ("2.csv", "a,b\n1,2\n", "several formats"),
        ("k=1/2.parquet", {"a": [1]}, "different partition columns"),
        ("_delta_log/0.json", "{}", "transaction log"),
    ],
)
def test_incompatible_file_raises_data_error(tmp_path, name, content, message):
    write_input(tmp_path / "1.parquet", {"a": [1], "b": [2]})
    write_input(tmp_path / name, content)
    with pytest.raises(DataError, match=message):
        read_rows(tmp_path)


def test_unreadable_input_raises_error_with_cause(tmp_path):
    path = write_input(tmp_path / "t.parquet", {"a": [1]})
    for data, settings, error_type, message in [
        (tmp_path / "absent.parquet", {}, DataError, "does not exist"),
        (f"{tmp_path}/*.csv", {}, DataError, "matches no file"),
        (path, {"separator": ";"}, SettingsError, "`separator` applies only to CSV"),
        ({"a": [1]}, {"skip_rows": 0}, SettingsError, "`skip_rows` applies only to CSV"),
        (write_input(tmp_path / "t.avro", "x"), {}, DataError, "Save .* as CSV"),
        (write_input(tmp_path / "t", "x"), {}, DataError, "not Parquet, set `format`"),
        (write_input(tmp_path / "t.export", "x"), {}, SettingsError, "`format`"),
        (3, {}, SettingsError, "from a int"),
    ]:
        with pytest.raises(error_type, match=message):
            read_rows(data, **settings)


def test_file_changed_after_listing_is_rejected(tmp_path):
    with open_table(write_input(tmp_path / "t.parquet", {"a": [1]})) as table:
        write_input(tmp_path / "t.parquet", {"a": [1, 2, 3]})
        with pytest.raises(DataError, match="changed during the run"):
            collect_rows(table)


def test_column_name_with_dot_is_not_a_nested_path(tmp_path):
    columns = pa.table({"a": [{"b": 1}], "a.b": ["x"], "`c": [2]})
    pyarrow.orc.write_table(columns, tmp_path / "t.orc")
    for path in (tmp_path / "t.orc", write_input(tmp_path / "t.parquet", columns)):
        with open_table(path) as table:
            assert collect_rows(table, ["`c", "a.b"]) == [{"`c": 2, "a.b": "x"}]
            assert collect_rows(table) == columns.to_pylist()


def test_parquet_strings_are_dictionary_encoded_unless_unique(tmp_path):
    ids = pa.array(np.arange(300_000)).cast(pa.string())
    path = write_input(tmp_path / "t.parquet", {"id": ids, "category": pa.repeat("x", len(ids))})
    with open_table(path) as table:
        column_types = table.aggregate_chunks(
            ["id", "category"],
            lambda chunks: {tuple(chunk.batch.schema.types) for chunk in chunks},
            set.union,
            "",
        )
    assert column_types == {(pa.string(), pa.dictionary(pa.int32(), pa.string()))}


@pytest.mark.parametrize("block_bytes", [40, 1 << 20])
def test_json_types_are_inferred_from_all_lines(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block_bytes)
    records = [{"n": 1, "m": 1, "d": "2024-01-02"}] * 9 + [{"n": 2.5, "m": "NA", "late": True, "deep": [1]}]
    content = "\n".join(map(json.dumps, records)) + "\n\n"
    rows = read_rows(write_input(tmp_path / "t.jsonl.gz", gzip.compress(content.encode())))
    assert rows[:9] == [{"n": 1.0, "m": "1", "d": "2024-01-02", "late": None, "deep": None}] * 9
    assert rows[9:] == [{"n": 2.5, "m": "NA", "d": None, "late": True, "deep": [1]}]


@pytest.mark.parametrize("line", ['{"a": ', "[1]", '{"a": 1, "a": 2}'])
def test_invalid_json_error_has_line_number(tmp_path, line):
    with pytest.raises(DataError, match="Line 2 "):
        read_rows(write_input(tmp_path / "t.jsonl", f'{{"a": 1}}\n{line}\n{{"a": 3}}\n'))


def test_pandas_object_and_extension_columns_preserve_values():
    frame = pd.DataFrame(
        {
            "mixed": [1, "x", None],
            7: pd.Categorical(["u", None, "v"], categories=["unused", "u", "v"]),
            "cut": pd.cut([1, 2, 3], [0, 2, 4]),
            "integer": pd.array([2**60 + 1, None, 3], "Int64"),
            "money": [Decimal("1.5"), None, Decimal("2.0")],
            "half": np.array([0.5, np.nan, 1], np.float16),
        },
        index=["p", "q", "p"],
    )
    assert [list(row.values()) for row in read_rows(frame)] == [
        ["1", "u", "(0, 2]", 2**60 + 1, Decimal("1.5"), 0.5],
        ["x", None, "(0, 2]", None, None, None],
        [None, "v", "(2, 4]", 3, Decimal("2.0"), 1.0],
    ]
    with pytest.raises(DataError, match="repeats the column name '1'"):
        read_rows(pd.DataFrame({1: [1], "1": [2]}))


def test_stored_pandas_index_is_dropped(tmp_path):
    pd.DataFrame({"a": [1, 2]}, index=[5, 3]).iloc[[0, 1, 0]].to_parquet(tmp_path / "t.parquet")
    assert read_rows(tmp_path / "t.parquet") == [{"a": 1}, {"a": 2}, {"a": 1}]


def test_registered_format_is_selected_by_suffix(tmp_path, monkeypatch):
    class ArrowReader(FileReader):
        def inspect(self, file, content):
            return FileLayout(pa.ipc.open_stream(content).schema, [FileSplit(file, file.size)])

        def read(self, split, content, schema):
            yield from pa.ipc.open_stream(content)

    class ArrowFormat(FileFormat):
        name, suffixes = "arrow", (".arrows",)

        def create_reader(self, files, settings, read_head):
            return ArrowReader()

    monkeypatch.setitem(FILE_FORMATS, "arrow", ArrowFormat())
    table = pa.table({"a": ["x", None], "b": [1, 2]})
    with pa.ipc.new_stream(tmp_path / "t.arrows", table.schema) as writer:
        writer.write_table(table)
    assert read_rows(tmp_path / "t.arrows") == table.to_pylist()


def test_snapshot_lists_each_file_version_once(tmp_path):
    paths = [
        write_input(tmp_path / f"{index}.parquet", {"a": [1, 2]}, row_group_size=1) for index in range(2)
    ]
    files = discover_local_files(str(tmp_path)).files
    source = FILE_FORMATS["parquet"].create_source(files, pa.schema([]), ReadSettings(), map_parallel)
    assert [(file.path, file.size, file.version.modified_ns) for file in source.snapshot] == [
        (str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths
    ]
