"""Structured CPDs in a result directory."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bnspark import DataError
from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.gaussian import GaussianCPD, create_table_term
from bnspark.core.cpds.registry import CPD_KINDS, restore_cpd
from bnspark.core.network import Network
from bnspark.persistence.cpt_table import read_cells
from bnspark.persistence.loading import create_result
from tests.support.results import build_structured_result, get_result_content
from tests.support.storage import load_result, publish_result


@dataclass(frozen=True)
class BernoulliCPD(ConditionalDistribution):
    probability: float
    kind = "bernoulli"
    shape = (2,)

    def compute_probabilities(self, parent_states):
        return np.array([1 - self.probability, self.probability])

    def to_arrays(self):
        return {"probability": np.array([self.probability])}

    @classmethod
    def from_arrays(cls, shape, arrays):
        return cls(arrays["probability"].item())


def create_single_variable_result(cpd):
    return create_result(Network(("x",), (("low", "high"),), ((),), (cpd,)))


def test_files_describe_each_cpd_and_name_the_approximation(tmp_path):
    result = build_structured_result()
    publish_result(result, tmp_path, False)
    assert get_result_content(load_result(tmp_path)) == get_result_content(result)
    cpds = pd.read_parquet(tmp_path / "cpds.parquet").tail(3)
    assert list(cpds.columns[:4]) == ["variable", "kind", "parents", "parameter_count"]
    assert cpds.kind.tolist() == ["table", "tree", "additive"]
    assert cpds.parameter_count.tolist() == [2, 8, 94]
    cpts = pd.read_parquet(tmp_path / "cpts.parquet")
    assert cpts.approximate.equals(cpts.variable == "additive")
    assert list(cpts.parents.iloc[-1]) == ["x0", "x2"]
    tree_cells = cpts.probability[cpts.variable == "tree"]
    assert tree_cells.tolist() == result.network.cpds[-2].to_table().ravel().tolist()
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert manifest["tabular_approximations"] == {"additive": ["x0", "x2"]}


@pytest.mark.parametrize("discrepancies", [None, ()])
def test_an_unchecked_model_differs_from_one_without_discrepancies(tmp_path, discrepancies):
    publish_result(replace(build_structured_result(3), discrepancies=discrepancies), tmp_path, False)
    assert load_result(tmp_path).discrepancies == discrepancies


def test_gaussian_cpd_round_trips(tmp_path):
    cpd = GaussianCPD.from_parts((), [0.5], [create_table_term((), np.array([1.0, 4.0]))])
    result = create_single_variable_result(cpd)
    publish_result(result, tmp_path, False)
    assert get_result_content(load_result(tmp_path)) == get_result_content(result)


def test_a_kind_loads_only_while_it_is_registered(tmp_path, monkeypatch):
    publish_result(create_single_variable_result(BernoulliCPD(0.25)), tmp_path, False)
    with pytest.raises(DataError, match="'x' is of the unknown kind 'bernoulli'"):
        load_result(tmp_path)
    monkeypatch.setitem(CPD_KINDS, "bernoulli", BernoulliCPD)
    assert load_result(tmp_path).network.cpds == (BernoulliCPD(0.25),)


@pytest.mark.parametrize(
    ("name", "index", "value"),
    [
        ("axes", 0, 2),
        ("axes", 0, -2),
        ("branches", 0, 0),  # A cycle.
        ("branches", 0, 3),
        ("branches", -1, -5),
        ("values", 0, np.nan),
        ("values", 0, 2.0),
        ("node_counts", 0, 1),
        ("leaf_counts", 0, 1),
    ],
)
def test_restore_cpd_rejects_invalid_arrays(name, index, value):
    cpd = build_structured_result(3).network.cpds[-2]
    arrays = {name: array.copy() for name, array in cpd.to_arrays().items()}
    assert restore_cpd("x", "tree", cpd.shape, arrays).to_table().tolist() == cpd.to_table().tolist()
    arrays[name][index] = value
    with pytest.raises(ValueError, match="the CPD of 'x' is invalid"):
        restore_cpd("x", "tree", cpd.shape, arrays)


@pytest.mark.parametrize("seed", range(10))
def test_read_cells_returns_the_requested_tables_for_any_row_group_size(seed):
    random = np.random.default_rng(seed)
    shapes = [tuple(random.integers(1, 5, 2).tolist()) for _ in range(8)]
    tables = [random.random(shape) for shape in shapes]
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"x": np.concatenate(tables, axis=None)}), sink, row_group_size=seed + 1)
    variables = np.flatnonzero(random.random(8) < 0.4).tolist()
    actual = read_cells(pq.ParquetFile(pa.BufferReader(sink.getvalue())), "x", shapes, variables)
    assert {variable: table.tolist() for variable, table in actual.items()} == {
        variable: tables[variable].tolist() for variable in variables
    }
