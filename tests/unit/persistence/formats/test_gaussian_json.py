import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bnspark
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.persistence.formats import read_network, read_network_file, write_network
from tests.support.exchange import MACHINES

# a ~ N(10, 4), b ~ N(21, 17), c ~ N(-5.5, 1.5)
DOCUMENT = {
    "nodes": ["c", "a", "b"],
    "arcs": [["a", "b"], ["a", "c"], ["b", "c"]],
    "cpds": {
        "c": {
            "coefficients": {"(Intercept)": [0.0], "b": [-0.5], "a": [0.5]},
            "variance": [0.25],
            "parents": ["b", "a"],
        },
        "a": {"coefficients": {"(Intercept)": [10.0]}, "variance": [4.0], "parents": []},
        "b": {"coefficients": {"(Intercept)": [1.0], "a": [2.0]}, "variance": [1.0], "parents": ["a"]},
    },
}
JSON = json.dumps(DOCUMENT)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "n.json").write_text(JSON)
    return tmp_path / "n.json"


def test_bins_divide_each_marginal_into_equal_parts():
    from scipy.stats import norm

    columns = read_network_file("n", JSON.encode()).columns
    for column, mean, variance in zip(columns, (-5.5, 10, 21), (1.5, 4, 17), strict=True):
        assert column.is_continuous
        assert norm.cdf(column.edges, mean, variance**0.5) == pytest.approx(np.arange(1, 20) / 20, abs=0.01)


@pytest.mark.parametrize("suffix", [".json", ".json.gz", ".bif", ".xdsl", ""])
def test_document_round_trips_through_every_format(path, tmp_path, suffix):
    model, copy = bnspark.load(path), tmp_path / f"copy{suffix}"
    (model.export if suffix else model.save)(copy)
    bnspark.load(copy).export(tmp_path / "final.json")
    assert json.loads((tmp_path / "final.json").read_text()) == DOCUMENT


def test_pgmpy_gets_the_same_joint_distribution(path, tmp_path):
    from pgmpy.models import LinearGaussianBayesianNetwork

    converted = bnspark.load(path).to_pgmpy()
    assert isinstance(converted, LinearGaussianBayesianNetwork) and converted.check_model()
    mean, covariance = converted.to_joint_gaussian()
    assert mean == pytest.approx([10, 21, -5.5])
    assert np.diag(covariance) == pytest.approx([4, 17, 1.5])
    converted.save(str(tmp_path / "theirs.json"))
    assert not bnspark.load(path).compare(tmp_path / "theirs.json").numbers_moved


def test_other_encodings_are_stored_under_a_key_that_pgmpy_ignores(tmp_path):
    from pgmpy.models import LinearGaussianBayesianNetwork

    file = read_network_file("n.json", JSON.encode())
    columns = (replace(file.columns[0], null_values=("?",)), *file.columns[1:])
    (tmp_path / "n.json").write_bytes(write_network(".json", file.network, columns))
    assert bnspark.load(tmp_path / "n.json").result.variables == columns
    assert LinearGaussianBayesianNetwork.load(tmp_path / "n.json").get_cpds("b").beta.tolist() == [1, 2]


def test_other_networks_are_rejected_and_convert_to_tables(path, tmp_path):
    with pytest.raises(bnspark.SettingsError, match=r"only a linear Gaussian network, but .* discrete CPD"):
        bnspark.load(MACHINES).export(tmp_path / "machines.json")
    result = bnspark.load(path).result
    c, a, b = result.network.cpds
    mixed = bnspark.Model(
        replace(result, network=replace(result.network, cpds=(c, TabularCPD(a.to_table()), b)))
    )
    with pytest.warns(bnspark.AnswerWarning, match="since 'a' has a discrete CPD, so pgmpy gets tables"):
        assert pytest.approx(b.to_table()) == mixed.to_pgmpy().get_cpds("b").values.T


def test_structure_takes_the_graph_but_not_the_bins(path):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 3)), columns=list("abc"))
    model = bnspark.learn(rows, structure=path, quiet=True)
    assert sorted(map(list, model.arcs)) == DOCUMENT["arcs"]
    assert all(column.edges[0] < 0 < column.edges[-1] for column in model.result.variables)


def test_a_learned_model_is_exported_with_its_encodings(path, tmp_path):
    rows = bnspark.load(path).sample(20_000, seed=1)
    model = bnspark.learn(rows, structure=path, numeric="gaussian", quiet=True)
    model.export(tmp_path / "learned.json")
    cpd = json.loads((tmp_path / "learned.json").read_text())["cpds"]["b"]
    assert (cpd["coefficients"]["a"][0], cpd["variance"][0]) == pytest.approx((2, 1), abs=0.04)
    loaded = bnspark.load(tmp_path / "learned.json")
    assert loaded.states == model.states
    assert loaded.query("a", {"c": -4}).mean == pytest.approx(model.query("a", {"c": -4}).mean)


def test_compare_reports_coefficients_although_the_bins_differ(path, tmp_path):
    (tmp_path / "later.json").write_text(JSON.replace('"a": [0.5]', '"a": [2.0]'))
    difference = bnspark.load(path).compare(tmp_path / "later.json")
    changes = {
        (change.variable, change.parameter, change.parent): (change.before, change.after)
        for change in difference.numbers_moved
    }
    assert changes == {
        ("c", "mean", None): pytest.approx((-5.5, 9.5), abs=0.01),
        ("c", "slope", "a"): (0.5, 2.0),
        ("c", "deviation", None): pytest.approx((1.5**0.5, 4.5**0.5), rel=0.002),
    }
    assert "0.5 -> 2" in str(difference) and "slope of c on a" in str(difference)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[0.25]", "[0]", "the variance of 'c' is 0"),
        ("[0.25]", "[0.25, 1]", "the variance of 'c' must be one finite number"),
        ("[2.0]", "[NaN]", "the coefficient 'a' of 'b' must be one finite number"),
        ("[2.0]", "[1e200]", "'c' has mean .* out of range"),
        (', "a": [2.0]', "", "'b' must have one coefficient"),
        ('["a", "c"], ', "", "disagree on a -> c"),
        ('"parents": ["a"]', '"parents": ["x"]', "Unknown variable 'x'"),
        ('"a", "b"], "arcs"', '"a", "b", "d"], "arcs"', "'d' has no CPD"),
        (
            '[10.0]}, "variance": [4.0], "parents": []',
            '[1], "c": [1]}, "variance": [4], "parents": ["c"]',
            "cycle",
        ),
        ('"cpds"', '"bnspark": {"a": {"edges": "x"}}, "cpds"', "the encoding of 'a'"),
        ('"cpds"', '"tables"', "expected a linear Gaussian network"),
        ("}}}", "}}", "not valid JSON"),
    ],
)
def test_invalid_file_is_rejected(old, new, message):
    with pytest.raises(bnspark.DataError, match=message):
        read_network("n.json", JSON.replace(old, new).encode())
