"""Learning from a long table whose equal rows are merged before the search."""

import logging

import pandas as pd
import pytest

import bnspark
from bnspark.statistics import distinct_rows
from tests.support.jobs import ROOT


@pytest.mark.parametrize("engine", ["local", "spark"])
def test_merging_equal_rows_changes_neither_graph_nor_counts(engine, tmp_path, monkeypatch, caplog, request):
    path = tmp_path / "rows.parquet"
    bnspark.load(ROOT / "scripts/example/machines.bif").sample(200_000, output=path, quiet=True)
    expected = bnspark.learn(path, quiet=True)
    monkeypatch.setattr(distinct_rows, "_MIN_WORK", 0)
    with caplog.at_level(logging.INFO, "bnspark"):
        merged = bnspark.learn(path, spark=request.getfixturevalue("spark") if engine == "spark" else None)
    assert "merging equal rows" in caplog.text
    assert merged.manifest["engine"] == engine
    pd.testing.assert_frame_equal(merged.edges, expected.edges)
    pd.testing.assert_frame_equal(merged.cpts, expected.cpts)
