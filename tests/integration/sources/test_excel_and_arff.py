import gzip
import sys
from datetime import date, datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

import bnspark
from bnspark.errors import DataError, SettingsError
from tests.support.engines import read_rows, write_input

HEADER = ["site", "load", "started", "is_open"]
CELLS = [
    ["a, b", 3, datetime(2024, 1, 2), True],
    ["c", "4.5", datetime(2024, 1, 2, 6, 30), False],
    ["d", 0.25, None, "#N/A"],
]
SHEET_ROWS = [
    dict(zip(HEADER, row, strict=True))
    for row in (
        ["a, b", "3", "2024-01-02 00:00:00", "true"],
        ["c", "4.5", "2024-01-02 06:30:00", "false"],
        ["d", "0.25", None, None],
    )
]
ARFF = r"""% Readings
@RELATION 'a yard'
@attribute 'sky cover' {clear, 'half, or more',
                        None}  % A comment.
@attribute count INTEGER [0,9]
@Attribute depth real
@attribute note string
@attribute day date "dd/MM/yyyy"
@data
'half, or more', 2, 1e-1, 'it\'s 50% "wet"', 02/01/2024 % A comment.

None,?,3,?,?
clear 1 -2.5 "a b" 03/01/2024
{2 4, 3 'x, y'}, {1}
"""
ARFF_ROWS = [
    dict(zip(["sky cover", "count", "depth", "note", "day"], row, strict=True))
    for row in (
        ["half, or more", 2, 0.1, 'it\'s 50% "wet"', date(2024, 1, 2)],
        ["None", None, 3, None, None],
        ["clear", 1, -2.5, "a b", date(2024, 1, 3)],
        ["clear", 0, 4, "x, y", None],
    )
]


def write_workbook(path, merged_range=None, **sheets):
    workbook = openpyxl.Workbook()  # Its first sheet stays empty.
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
        if merged_range:
            sheet.merge_cells(merged_range)
    workbook.save(path)
    return path


@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, *CELLS],
        [["Loads by site"], ["Exported", date(2024, 2, 1)], [], HEADER, CELLS[0], [], *CELLS[1:]],
        [["Loads by site"], [], *([None, None, *row] for row in (HEADER, *CELLS))],
    ],
)
def test_sheet_layouts_give_the_same_rows(tmp_path, rows):
    assert read_rows(write_workbook(tmp_path / "t.xlsx", data=rows)) == SHEET_ROWS


def test_sheet_options_and_merged_cells(tmp_path):
    path = write_workbook(
        tmp_path / "t.xlsx", "A2:A3", notes=[["x"]], data=[["title"], ["a", 1.5], [None, "2,5"]]
    )
    rows = read_rows(path, sheet="data", no_header=True, skip_rows=1, decimal=",")
    assert rows == [{"c1": "a", "c2": "1,5"}, {"c1": "a", "c2": "2,5"}]


def test_workbook_errors_name_the_cause(tmp_path, monkeypatch):
    totals = [["site", "load"], ["a", 1], [], ["b", 2], ["c", 4], ["Total", 7]]
    path = write_workbook(tmp_path / "t.xlsx", north=totals, south=[HEADER])
    for data, options, error, message in [
        (path, {}, SettingsError, "'north', 'south'. Set `sheet`"),
        (path, {"sheet": "nort"}, SettingsError, "north"),
        (path, {"sheet": "north"}, DataError, "Line 6 .* totals"),
        (path, {"separator": ";"}, SettingsError, "`separator` applies only to CSV"),
        (write_input(tmp_path / "t.csv", "a\nb\n"), {"sheet": "north"}, SettingsError, "only to Excel"),
        (write_input(tmp_path / "text.xls", "a\nb\n"), {}, DataError, "as a workbook"),
    ]:
        with pytest.raises(error, match=message):
            read_rows(data, **options)
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(SettingsError, match="the extra `excel`"):
        read_rows(path)


def test_arff_reads_types_quotes_comments_and_sparse_rows(tmp_path):
    assert read_rows(write_input(tmp_path / "t.arff", ARFF)) == ARFF_ROWS
    content = gzip.compress(ARFF.replace("\n", "\r\n").encode("utf-16"))
    assert read_rows(write_input(tmp_path / "t.arff.gz", content), encoding="utf-16") == ARFF_ROWS


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("None,?,3", "foggy,?,3", "Line 12 .* 'sky cover' that is not one of its declared values"),
        ("None,?,3", "None,?,x", "Line 12 .* 'depth' that is not a number"),
        ("None,?,3", "None,3", "Line 12 .* 4 values, expected 5"),
        ("03/01/2024", "2024-01-03", "Line 13 .* not a date"),
        ("{2 4", "{5 4", "Line 14 .* index 5"),
        ("{1}", "{2.5}", "Line 14 .* instance weight"),
        ("note string", "note relational", "Line 7 .* 'relational'"),
        ("@data", "", "Line 10 .* is not ARFF"),
    ],
)
def test_arff_errors_name_the_line(tmp_path, old, new, message):
    with pytest.raises(DataError, match=message):
        read_rows(write_input(tmp_path / "t.arff", ARFF.replace(old, new)))


def test_excel_and_arff_give_the_model_of_the_csv_file(tmp_path):
    random = np.random.default_rng(0)
    level = random.integers(3, size=300)
    frame = pd.DataFrame({"level": level, "heat": (level + random.normal(size=300)).round(2)})
    frame["shift"] = np.where(level + random.random(300) > 1.5, "day", "night")
    frame["started"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(2000, size=300), "h")
    frame.loc[::17, "heat"] = None
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    types = {"level": "numeric", "heat": "numeric", "shift": "{night,day}", "started": "date"}
    header = "".join(f"@attribute {name} {text}\n" for name, text in types.items())
    body = frame.to_csv(index=False, header=False, na_rep="?", date_format="%Y-%m-%dT%H:%M:%S")
    write_input(tmp_path / "t.arff", f"@relation t\n{header}@data\n{body}")
    expected, *models = (
        bnspark.learn(tmp_path / f"t.{suffix}", quiet=True) for suffix in ("csv", "xlsx", "arff")
    )
    for model in models:
        assert model.states == expected.states
        pd.testing.assert_frame_equal(model.cpts, expected.cpts)


@pytest.mark.parametrize("is_local", [True, False])
def test_spark_reads_the_same_rows(tmp_path, spark, monkeypatch, is_local):
    monkeypatch.setattr("bnspark.engines.spark.sources.has_local_default_filesystem", lambda _: is_local)
    workbook = write_workbook(tmp_path / "t.xlsx", notes=[["x"]], data=[["Title"], HEADER, *CELLS])
    assert read_rows(workbook, spark, sheet="data") == SHEET_ROWS
    assert read_rows(write_input(tmp_path / "t.arff", ARFF), spark) == ARFF_ROWS
