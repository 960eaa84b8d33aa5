import numpy as np
import pandas as pd
import pytest

from bnspark.errors import DataError
from tests.support.tables import assert_same_model, learn, sample_collider_and_chain


@pytest.fixture(scope="module")
def expanded():
    table = sample_collider_and_chain()
    table["size"] = np.random.default_rng(0).integers(0, 40, len(table)) * 1.5 + 30 * (table.e == "top")
    return table


def test_weighted_rows_give_the_same_model_as_expanded_rows(expanded):
    aggregated = expanded.value_counts().reset_index()
    aggregated.loc[len(aggregated)] = ["never"] * 6 + [1e9, 0]
    weighted, plain = learn(aggregated, weight="count", target="e"), learn(expanded, target="e")
    assert_same_model(weighted, plain)
    assert weighted.manifest["rows"] == len(expanded)
    assert weighted.edges.strength.tolist() == plain.edges.strength.tolist()


def test_holdout_splits_the_weight_of_a_row():
    model = learn(pd.DataFrame({"a": ["x", "y"], "n": [30_000, 10_000]}), weight="n", holdout=0.25)
    assert model.result.counts[0].tolist() == pytest.approx([22_500, 7_500], rel=0.02)
    assert model.manifest["rows"] + model.manifest["holdout"]["rows"] == 40_000


@pytest.mark.parametrize(
    ("weights", "cause"),
    [([1, -2], "negative"), ([1, None], "missing"), (["1", "x"], "not a weight")],
)
def test_invalid_weight_raises(weights, cause):
    with pytest.raises(DataError, match=f"weight column 'n'.*{cause}"):
        learn(pd.DataFrame({"a": ["x", "y"], "n": weights}), weight="n")
