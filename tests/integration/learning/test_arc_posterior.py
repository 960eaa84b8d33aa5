import numpy as np
import pandas as pd
import pytest

import bnspark
from bnspark.cli import main
from tests.support.inference import MACHINES


def get_probabilities(model):
    return {(row.source, row.target): row.probability for row in model.posterior.itertuples()}


@pytest.fixture(scope="module")
def machines():
    return bnspark.load(MACHINES).sample(1_000)


def test_command_stores_the_posterior_under_prior_knowledge(machines, tmp_path):
    machines.to_parquet(tmp_path / "rows.parquet")
    arguments = [str(tmp_path / "rows.parquet"), "--output", str(tmp_path / "model"), "--quiet"]
    assert main(["learn", *arguments, "--posterior-samples", "400", "--require-arc", "shift->age"]) == 0
    stored = pd.read_parquet(tmp_path / "model" / "posterior.parquet")
    assert list(stored.columns) == ["source", "target", "probability", "standard_error"]
    assert len(stored) == 14 * 13
    probabilities = get_probabilities(bnspark.load(tmp_path / "model"))
    assert (probabilities["shift", "age"], probabilities["age", "shift"]) == (1, 0)
    assert probabilities["fault", "noise"] + probabilities["noise", "fault"] > 0.95


def test_both_engines_give_the_same_posterior(machines, spark):
    local, distributed = (
        bnspark.learn(rows, posterior_samples=400, quiet=True).posterior
        for rows in (machines, spark.createDataFrame(machines[::-1]))
    )
    pd.testing.assert_frame_equal(local, distributed)


@pytest.mark.parametrize("missing_fraction", [0, 0.1])
def test_collider_of_numbers_is_directed(missing_fraction):
    generator = np.random.default_rng(0)
    a, b, noise = generator.normal(size=(3, 500))
    table = pd.DataFrame({"a": a, "b": b, "c": a + b + noise})
    table = table.mask(generator.random(table.shape) < missing_fraction)
    probabilities = get_probabilities(bnspark.learn(table, posterior_samples=100, quiet=True))
    assert min(probabilities["a", "c"], probabilities["b", "c"]) > 0.9


def test_incomplete_table_gets_a_note(machines):
    table = machines[["fault", "noise", "shift"]].mask(np.random.default_rng(0).random((1_000, 3)) < 0.1)
    model = bnspark.learn(table, posterior_samples=100, quiet=True)
    assert any("too confident" in note for note in model.manifest["notes"])
    assert len(model.posterior) == 6


def test_given_structure_has_no_posterior(machines):
    with pytest.raises(bnspark.SettingsError, match="cannot be used together"):
        bnspark.learn(machines, structure=MACHINES, posterior_samples=100)
