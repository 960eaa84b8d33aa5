"""Ordered views of a table, against lags that are looked up by (entity, time)."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from bnspark.core.dynamics import Dynamics
from bnspark.errors import DataError
from bnspark.preprocessing.series import ordering
from bnspark.preprocessing.series.steps import infer_step
from bnspark.preprocessing.series.tables import ENTITY_KEY, STEP_INDEX, SeriesTable, order_series
from bnspark.preprocessing.series.times import profile_times
from bnspark.settings import ReadSettings
from tests.support import engines

DYNAMICS = Dynamics("time", "machine", 2, 1.0)
LAGGED_COLUMNS = {"x[t-1]": ("x", 1), "x[t-2]": ("x", 2)}
SETTINGS = ReadSettings()


@pytest.fixture(params=["local", "spark"])
def session(request):
    return request.getfixturevalue("spark") if request.param == "spark" else None


def open_table(frame, session=None):
    data = session.createDataFrame(pa.Table.from_pandas(frame, preserve_index=False)) if session else frame
    return engines.open_table(data.repartition(3) if session else data, session)


def to_frame(output):
    rows, _ = output.to_native()
    return rows if isinstance(rows, pd.DataFrame) else rows.toPandas()


def create_readings():
    """Return shuffled rows with holes: one long entity, several short ones and one with a single row."""
    lengths = {"long": 14_000, "a": 50, "b": 7}
    keys = [(name, time) for name, length in lengths.items() for time in range(length)]
    frame = pd.DataFrame(keys, columns=["machine", "time"]).sample(frac=0.9, random_state=0)
    frame.loc[-1] = "single", 3
    return frame.assign(x=np.arange(len(frame), dtype=float))


def test_lagged_columns_stop_at_entities_and_holes(session, monkeypatch):
    monkeypatch.setattr(ordering, "PARTITION_CELLS", 1)
    frame, schema = create_readings(), pa.schema(dict.fromkeys(["one", "two", "partition"], pa.float64()))

    def copy_lags(chunk):
        partitions = pa.array(np.full(len(chunk.batch), float(chunk.key)))
        return pa.record_batch([*chunk.batch.columns, partitions], schema=schema), np.zeros(1, np.int64)

    with open_table(frame, session) as table:
        view = SeriesTable(table, DYNAMICS, SETTINGS, LAGGED_COLUMNS, splits_entities=True)
        actual = to_frame(view.append_columns(list(LAGGED_COLUMNS), copy_lags, schema))
    if session is None:
        pd.testing.assert_frame_equal(actual[frame.columns], frame)
    values = dict(zip(zip(frame.machine, frame.time, strict=True), frame.x, strict=True))
    one, two = (
        np.array([values.get(key, np.nan) for key in zip(actual.machine, actual.time - lag, strict=True)])
        for lag in (1, 2)
    )
    assert len(actual) == len(frame)
    np.testing.assert_array_equal(actual.one, one)
    np.testing.assert_array_equal(actual.two, np.where(np.isnan(one), np.nan, two))
    assert actual.partition[actual.machine == "long"].value_counts().max() < 5_000


def test_order_series_keeps_entities_whole_and_sorted(session, monkeypatch):
    monkeypatch.setattr(ordering, "PARTITION_CELLS", 1)
    frame, schema = create_readings(), pa.schema({"machine": pa.string(), "span": pa.int64()})

    def measure_spans(chunk):
        groups = chunk.batch.to_pandas().groupby(ENTITY_KEY)
        spans = groups[STEP_INDEX].last() - groups[STEP_INDEX].first()
        columns = [groups.machine.first().tolist(), spans.tolist()]
        return pa.record_batch(columns, schema=schema), np.zeros(1, np.int64)

    with open_table(frame, session) as table:
        view = order_series(table, DYNAMICS, SETTINGS)
        actual = to_frame(view.map_chunks(["machine", ENTITY_KEY, STEP_INDEX], measure_spans, schema))
        row_count = view.aggregate_chunks(
            ["x"], lambda chunks: sum(len(chunk.batch) for chunk in chunks), int.__add__, "count"
        )
    expected = frame.groupby("machine").time.agg(np.ptp)
    assert sorted(zip(actual.machine, actual.span, strict=True)) == list(expected.items())
    assert row_count == len(frame)


def test_repeated_times_are_named():
    frame = pd.DataFrame({"machine": ["a", "b", "b", "b"], "time": [1, 1, 2, 2], "x": 0})
    with open_table(frame) as table, pytest.raises(DataError, match=r"\(time='2', machine='b'\)"):
        order_series(table, DYNAMICS, SETTINGS).cache_chunks(["x"], repr)


def read_times(times):
    with open_table(pa.table({"time": times})) as table:
        profile = profile_times(table, "time", None, SETTINGS)
    return profile.sample.times.tolist(), profile


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([2, 1], [1, 2]),
        ([0.5, 0.25], [0.25, 0.5]),
        (["010", "2"], [2, 10]),
        ([1_700_000_000 * 10**9], [1.7e18]),
        ([datetime(1970, 1, 2).date()], [86_400]),
        ([datetime(1970, 1, 1) + timedelta(milliseconds=1500)], [1.5]),
        (["1970-01-01 00:00:01.25", "1970-01-02"], [1.25, 86_400]),
        (["1970-01-01T01:00:01.25+01:00"], [1.25]),
        (["1970-01-01T00:00:01Z", "1970-01-01T00:00:02+00:00"], [1, 2]),
        (["02/01/1970 00:00", "13/01/1970 00:00"], [86_400, 12 * 86_400]),
        (["01/02/1970 1:00 AM", "01/13/1970 12:00 AM"], [90_000, 12 * 86_400]),
    ],
)
def test_profile_times_reads_each_form(times, expected):
    actual, profile = read_times(times)
    assert actual == expected
    assert not profile.warnings


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([1, None, 3], r"unparsable times: row 2 \(time missing\)\."),
        (["1", "2", "soon"], r"row 3 \(time='soon'\)\."),
        (["2024-02-28", "2024-02-30", "2024-03-01", "7"], r"row 2 \(time='2024-02-30'\), row 4"),
        (["2024-01-01 10:00", "2024-01-01 11:00Z", "2024-01-01 12:00"], r"mixed time zones.*row 2 "),
        (["2024-01-01 10:00 CET", "2024-01-01 11:00 CET", "2024-01-01 12:00 EST"], r"time zones.*row 3 "),
        (["01/02/2024", "01/03/2024"], "whether the day or the month"),
    ],
)
def test_profile_times_names_invalid_rows(times, message):
    with pytest.raises(DataError, match=message):
        read_times(times)


def test_different_offsets_are_converted_with_a_warning():
    times, profile = read_times(
        ["1970-01-01T01:00+01:00", "1970-01-01T02:00+01:00", "1970-01-01T04:00+02:00"]
    )
    assert times == [0, 3_600, 7_200]
    assert "row 3 " in profile.warnings[0]


@pytest.mark.parametrize(
    ("intervals", "given_step", "expected"),
    [
        (np.diff(np.arange(1_000) * 0.1), None, (0.1, "nearest")),
        (np.random.default_rng(0).geometric(0.4, 1_000) * 5.0, None, (5, "nearest")),
        (np.diff(np.arange(999) * 60 + np.random.default_rng(0).uniform(-9, 9, 999)), None, (60, "nearest")),
        (np.linspace(1, 19, 1_001), None, (10, "last")),
        (np.ones(100), 2.0, (2, "last")),
        (np.full(100, 60.0), 60.0, (60, "nearest")),
    ],
)
def test_infer_step(intervals, given_step, expected):
    assert infer_step(intervals, given_step) == expected
