"""Output that the executors write through pyarrow."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from bnspark.core.filesystem import Location
from bnspark.storage.arrow import ArrowFileSystem
from tests.support.engines import LENGTH, compute_lengths, open_table


@pytest.mark.parametrize("row_count", [0, 12])
def test_rows_and_counters_are_written_without_scratch_files(spark, tmp_path, row_count):
    frame = spark.range(0, row_count, 1, 3).selectExpr("string(id) AS text", "timestamp_seconds(id) AS time")
    destination = Location(ArrowFileSystem(fs.LocalFileSystem(), str(tmp_path)), "test://root", "/rows")
    with open_table(frame, spark) as table:
        counters = table.append_columns(["text"], compute_lengths, LENGTH).write_parquet(destination)
    written = pq.read_table(tmp_path / "rows").sort_by("time")
    assert written.column_names == ["text", "time", "length"]
    assert written["time"].cast(pa.int64()).to_pylist() == [index * 10**6 for index in range(row_count)]
    assert written["length"].to_pylist() == [len(str(index)) for index in range(row_count)]
    assert counters.tolist() == [12, 14] if row_count else counters is None
    assert [path.name for path in tmp_path.iterdir()] == ["rows"]
