"""A result of format version 1, from a real run. Every later version must open it: never rewrite it."""

import json
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import bnspark
from bnspark.persistence.tables import build_table
from tests.support.results import get_result_content

STORED = Path(__file__).parent / "format_1"


@pytest.fixture(scope="module")
def model():
    return bnspark.load(STORED)


@pytest.mark.parametrize("name", ["edges", "absent_links", "variables", "cpts", "independences", "trace"])
def test_every_stored_value_is_in_the_loaded_result(model, name):
    stored = pq.read_table(STORED / f"{name}.parquet")
    assert all(column.null_count < len(column) for column in stored.columns)
    assert build_table(model.result, name).select(stored.column_names).to_pylist() == stored.to_pylist()


def test_saving_in_the_current_format_loses_nothing(model, tmp_path):
    model.save(tmp_path / "model")
    saved = bnspark.load(tmp_path / "model")
    assert saved.manifest["format_version"] == 2
    assert get_result_content(saved.result) == get_result_content(model.result)


def test_load_preserves_the_manifest(model):
    stored = json.loads((STORED / "manifest.json").read_text(encoding="utf-8"))
    assert stored["format_version"] == 1 and stored["holdout"]["rows"] > 0
    assert {key: model.result.manifest[key] for key in stored} == stored


def test_stored_encodings_apply_to_new_rows(model):
    columns = {column.name: column for column in model.result.columns}
    treatments = [columns[name].treatment for name in ("serial", "hours", "error code", "site", "rows")]
    assert treatments == ["set aside", "binned", "pooled", "excluded", "weight"]

    by_value = model.query(
        "fault", {"hours": "99999,5", "error code": columns["error code"].infrequent_values[0]}
    )
    by_label = model.query("fault", {"hours": ">=3490", "error code": "(other)"})
    assert by_value == by_label and by_value["磨损"] > 0.9

    rows = pd.DataFrame({"hours": ["5000,5", "NA"], "alarm": [None, "off"], "error code": ["E09", "E01"]})
    assert model.predict(rows, "fault").prediction.tolist() == ["磨损", "none"]
