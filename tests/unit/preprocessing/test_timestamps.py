"""Parsing of dates and timestamps, against the standard library."""

from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pytest

from bnspark.preprocessing.dates.calendar_table import compute_part
from bnspark.preprocessing.dates.timestamps import read_timestamps
from bnspark.preprocessing.type_inference import is_timestamp_text

FORMS = {
    "2024-03-15": "2024-03-15T00:00",
    "2024-03-15T08:09:10.123456789": "2024-03-15T08:09:10",
    "2024-03-15 08:09:10.5+05:30": "2024-03-15T02:39:10",
    "2024-03-15 23:00:00 -0200": "2024-03-16T01:00",
    "2024-03-15 24:00": "2024-03-16T00:00",
    "1969-12-31 23:59:59.5": "1969-12-31T23:59:59",
    "2024/3/5 8:09 UTC": "2024-03-05T08:09",
    "2024年3月5日": "2024-03-05T00:00",
    "15.03.2024 08:09": "2024-03-15T08:09",
    "3/15/69 12:05 AM": "1969-03-15T00:05",
    "3/15/68, 12:05:06 p.m.": "2068-03-15T12:05:06",
    "Fri, 15 Mar 2024 08:09:10 GMT+1": "2024-03-15T07:09:10",
    "15-MAR-24": "2024-03-15T00:00",
    "Sept. 5, 2024 1:02pm": "2024-09-05T13:02",
    "March 15 2024 08:09 PST": "2024-03-15T08:09",
}


def compute_seconds(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def read_seconds(cells, date_order=None):
    return read_timestamps("x", pa.array(cells)).select_order(date_order)


@pytest.mark.parametrize("invalid", [[], ["2023-02-29", "2024-03-15 25:00", "13/13/2024", "soon", "", None]])
def test_every_recognized_form_is_parsed_whatever_the_other_cells(invalid):
    assert all(map(is_timestamp_text, FORMS))
    expected = [*map(compute_seconds, FORMS.values()), *[np.nan] * len(invalid)]
    np.testing.assert_array_equal(read_seconds([*FORMS, *invalid]), expected)


@pytest.mark.parametrize(
    ("order", "expected"), [("day", "2024-04-03"), ("month", "2024-03-04"), (None, None)]
)
def test_ambiguous_date_needs_an_order(order, expected):
    seconds = compute_seconds(expected) if expected else np.nan
    np.testing.assert_array_equal(read_seconds(["03/04/2024"], order), [seconds])


@pytest.mark.parametrize("data_type", [pa.date32(), pa.date64(), pa.timestamp("ns", "Asia/Tokyo")])
def test_typed_cells_are_read_in_utc(data_type):
    cells = pa.array([date(2000, 1, 1), date(1950, 6, 7), None]).cast(data_type)[1:]
    for array in (cells, cells.dictionary_encode()):
        np.testing.assert_array_equal(read_seconds(array), [compute_seconds("1950-06-07"), np.nan])


def test_parts_match_the_standard_library():
    seconds = np.random.default_rng(0).integers(-4 * 10**9, 4 * 10**9, 500)
    moments = [datetime.fromtimestamp(second, UTC) for second in seconds.tolist()]
    actual = zip(
        *(compute_part(part, seconds).tolist() for part in ("hour", "weekday", "month")), strict=True
    )
    assert list(actual) == [(moment.hour, moment.weekday(), moment.month) for moment in moments]
