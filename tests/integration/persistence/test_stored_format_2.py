"""A result of format version 2, from a real run. Every later version must open it: never rewrite it.

It is a copy of a run's files without the report, and has a CPD of each kind. Its rows were generated with
heat = 20 + load / 2 + 3 at night + Normal(0, 2²), and with an alarm that dust causes with probability 0.8, a
leak with 0.6, and anything else with 0.03.
"""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import bnspark
from bnspark.persistence.tables import build_table
from tests.support.results import get_cpd_content, get_result_content

STORED = Path(__file__).parent / "format_2"


@pytest.fixture(scope="module")
def model():
    return bnspark.load(STORED)


@pytest.mark.parametrize("name", sorted(path.stem for path in STORED.glob("*.parquet")))
def test_every_stored_value_is_in_the_loaded_result(model, name):
    stored, loaded = pq.read_table(STORED / f"{name}.parquet"), build_table(model.result, name)
    assert stored.num_rows
    for column in stored.column_names:
        expected = stored[column].to_pylist()
        # Loading skips the expanded CPDs, so these probabilities come from the stored parameters.
        assert loaded[column].to_pylist() == (
            pytest.approx(expected) if column == "probability" else expected
        )


def test_directory_and_network_file_hold_the_same_cpds_of_every_kind(model):
    cpds = model.network.cpds
    assert {cpd.kind for cpd in cpds} == {"table", "tree", "additive", "noisy-max", "gaussian"}
    from_file = bnspark.load(STORED / "network.bif").network
    assert from_file.parents == model.network.parents
    assert list(map(get_cpd_content, from_file.cpds)) == list(map(get_cpd_content, cpds))


def test_answers_agree_with_the_generating_process(model):
    heat = model.query("heat", {"load": 60, "shift": "night"})
    assert (heat.mean, heat.deviation) == pytest.approx((53, 2), abs=0.15)
    assert model.query("alarm", {"dust": True, "leak": True})["quiet"] == pytest.approx(
        0.97 * 0.2 * 0.4, abs=0.01
    )


def test_saving_again_loses_nothing(model, tmp_path):
    model.save(tmp_path)
    saved = bnspark.load(tmp_path)
    assert get_result_content(saved.result) == get_result_content(model.result)
    stored = json.loads((STORED / "manifest.json").read_text(encoding="utf-8"))
    assert stored["format_version"] == 2 and "fault" in stored["tabular_approximations"]
    assert saved.manifest["tabular_approximations"] == stored["tabular_approximations"]
