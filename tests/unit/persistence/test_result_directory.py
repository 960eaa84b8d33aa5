"""The files of a result directory, and the errors for a corrupted one."""

import json
import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from bnspark import DataError
from bnspark.core.cpds.tabular import to_tabular_cpds
from bnspark.persistence.loading import create_result
from tests.support.results import (
    SPECIAL_NAMES,
    build_structured_result,
    build_synthetic_result,
    get_result_content,
)
from tests.support.storage import load_result, publish_result

REQUIRED_COLUMNS = {
    "edges": {"source", "target", "compelled", "strength", "lag"},
    "cpds": {"variable", "kind", "parents", "parameter_count"},
    "variables": {"name", "used", "states", "treatment", "reason"},
    "cpts": {"variable", "parents", "parent_states", "state", "count", "probability"},
    "independences": {"x", "y", "separating_set", "statistic"},
    "trace": {"stage", "arcs", "description_length", "tables", "passes", "seconds"},
}


@pytest.fixture
def directory(tmp_path):
    publish_result(build_synthetic_result(), tmp_path / "model", False, extras={"report.html": b"<p>"})
    return tmp_path / "model"


def get_run_directory(directory):
    return directory / json.loads((directory / "manifest.json").read_text())["run"]


def build_minimal_result():
    """Return a result without arcs, counts or records."""
    network = build_synthetic_result().network
    cpts = tuple(np.full(states, 1 / states) for states in network.cardinalities)
    return create_result(replace(network, parents=((), (), ()), cpds=to_tabular_cpds(cpts)))


def test_cells_written_in_several_parts_give_the_same_table(directory, tmp_path, monkeypatch):
    monkeypatch.setattr("bnspark.persistence.cpt_table._PART_CELLS", 1)
    publish_result(build_synthetic_result(), tmp_path / "parts", False)
    parts, whole = (pq.ParquetFile(path / "cpts.parquet") for path in (tmp_path / "parts", directory))
    assert (parts.num_row_groups, whole.num_row_groups) == (3, 1)
    assert parts.read().equals(whole.read())
    assert get_result_content(load_result(tmp_path / "parts")) == get_result_content(build_synthetic_result())


@pytest.mark.parametrize(
    "build_result", [build_synthetic_result, build_minimal_result, build_structured_result]
)
def test_result_round_trips_and_pandas_and_spark_read_every_table(build_result, spark, tmp_path):
    publish_result(build_result(), tmp_path, False)
    assert get_result_content(load_result(tmp_path)) == get_result_content(build_result())
    assert (tmp_path / "absent_links.parquet").exists() == (build_result is build_synthetic_result)
    for path in tmp_path.glob("*.parquet"):
        frame, rows = pd.read_parquet(path), spark.read.parquet(str(path))
        assert REQUIRED_COLUMNS.get(path.stem, set()) <= set(frame.columns) == set(rows.columns)
        assert len(frame) == len(rows.collect())


def test_cpt_rows_have_the_labels_of_their_cells(directory):
    result = build_synthetic_result()
    network = result.network
    expected = [
        (
            name,
            [network.names[parent] for parent in network.parents[child]],
            [
                network.states[parent][state]
                for parent, state in zip(network.parents[child], cell, strict=False)
            ],
            network.states[child][cell[-1]],
            result.counts[child][cell],
            network.cpds[child].to_table()[cell],
            False,
        )
        for child, name in enumerate(network.names)
        for cell in product(*map(range, network.cpds[child].to_table().shape))
    ]
    rows = pd.read_parquet(directory / "cpts.parquet").itertuples(index=False)
    assert [
        (name, list(parents), list(states), *values) for name, parents, states, *values in rows
    ] == expected


def test_tables_store_variable_names(directory):
    assert pd.read_parquet(directory / "edges.parquet").source.tolist() == [
        SPECIAL_NAMES[0],
        SPECIAL_NAMES[2],
    ]
    assert pd.read_parquet(directory / "variables.parquet").used.tolist() == [True, False, True, True]
    assert list(pd.read_parquet(directory / "independences.parquet").separating_set[0]) == [SPECIAL_NAMES[1]]


def test_manifest_is_strict_json_without_secrets(tmp_path):
    run_record = {
        "input": "s3a://key:hunter2@bucket/rows",
        "settings": {"start_from": ("sc://host/;token=hunter2",)},
        "rows": np.int64(2**40),
        "holdout": {"log_loss": np.inf, "classes": ["https://shop/item?id=7"]},
    }
    publish_result(replace(build_synthetic_result(), manifest=run_record), tmp_path, False)
    text = (tmp_path / "manifest.json").read_text()
    manifest = json.loads(text, parse_constant=pytest.fail)
    assert "hunter2" not in text
    assert (manifest["format_version"], manifest["rows"]) == (2, 2**40)
    assert manifest["holdout"] == {"log_loss": None, "classes": ["https://shop/item?id=7"]}


def test_run_directory_and_top_level_files_load_independently(directory, tmp_path):
    shutil.copytree(get_run_directory(directory), tmp_path / "run")
    shutil.rmtree(directory / "runs")
    assert (
        get_result_content(load_result(tmp_path / "run"))
        == get_result_content(load_result(directory))
        == get_result_content(build_synthetic_result())
    )


@pytest.mark.parametrize(
    "name", ["manifest.json", "absent_links.parquet", *(f"{table}.parquet" for table in REQUIRED_COLUMNS)]
)
@pytest.mark.parametrize("damage", ["removed", "truncated", "flipped"])
def test_load_result_names_the_corrupted_file(directory, name, damage):
    file = get_run_directory(directory) / name
    content = file.read_bytes()
    file.unlink()
    if damage != "removed":
        file.write_bytes(content[:-9] if damage == "truncated" else content[:9] + b"\xfe" + content[10:])
    with pytest.raises(DataError, match=f"is damaged: {name}"):
        load_result(directory)


@pytest.mark.parametrize("is_top_level", [True, False])
def test_load_result_rejects_a_newer_format_version(directory, is_top_level):
    ((directory if is_top_level else get_run_directory(directory)) / "manifest.json").write_text(
        '{"format_version": 3}'
    )
    with pytest.raises(DataError, match=r"format version 3.*Upgrade bnspark"):
        load_result(directory)


def test_load_result_rejects_a_path_without_a_result(tmp_path):
    with pytest.raises(DataError, match="holds no bnspark result"):
        load_result(tmp_path)
    with pytest.raises(DataError, match="does not exist"):
        load_result(tmp_path / "absent")


def test_load_result_reads_a_network_file():
    result = load_result(Path(__file__).parents[3] / "scripts/example/machines.bif")
    names = result.network.names
    compelled = {(names[arc.source], names[arc.target]): arc.compelled for arc in result.arcs}
    assert compelled["age", "fault"] and not compelled["shift", "load"]
    assert result.counts is None and [column.name for column in result.variables] == list(names)
