"""Refitting a CPD to rows in memory."""

import numpy as np
import pytest

import bnspark
from bnspark import LinearGaussianCPD, TableCPD
from bnspark.causal.attribution import refitting
from bnspark.causal.attribution.families import Family, list_families
from bnspark.causal.attribution.refitting import generalize_family, refit_family
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.ancestral_sampling import sample_states
from bnspark.inference.value_sampling import SampledRows, ValueSampler
from tests.support.structured_networks import ALL_CPD_FACTORIES, create_additive_cpd


@pytest.mark.parametrize("create_cpd", ALL_CPD_FACTORIES)
def test_refit_follows_the_rows_of_an_unseen_parent_state(create_cpd, monkeypatch):
    monkeypatch.setattr(refitting, "_MAX_TABLE_CELLS", 0)
    random = np.random.default_rng(0)
    family = Family(2, (0, 1), create_cpd(random, (3, 2, 3)), ColumnEncoding("y", ("a", "b", "c")))
    parents = [random.integers(size, size=40_000) for size in (4, 2)]
    states = sample_states(family.cpd, [parents[0] % 3, parents[1]], random.random(40_000))
    states[parents[0] == 3] = random.choice(3, np.count_nonzero(parents[0] == 3), p=[0.1, 0.2, 0.7])
    rows = SampledRows(np.array([*parents, states], np.int32), {})
    table = refit_family(generalize_family(family, [4, 2, 3]), rows).cpd.to_table()
    assert table[3].mean(axis=0) == pytest.approx([0.1, 0.2, 0.7], abs=0.03)
    assert table[:3].mean(axis=(0, 1)) == pytest.approx(family.cpd.to_table().mean(axis=(0, 1)), abs=0.02)


def test_additive_refit_recovers_other_weights(monkeypatch):
    monkeypatch.setattr(refitting, "_MAX_TABLE_CELLS", 0)
    random = np.random.default_rng(1)
    old, new = (create_additive_cpd(random, (3, 2, 2, 3), 0.5) for _ in range(2))
    parents = [random.integers(size, size=60_000) for size in (3, 2, 2)]
    rows = SampledRows(np.array([*parents, sample_states(new, parents, random.random(60_000))], np.int32), {})
    family = generalize_family(Family(3, (0, 1, 2), old, ColumnEncoding("y", ("a", "b", "c"))), old.shape)
    assert refit_family(family, rows).cpd.to_table() == pytest.approx(new.to_table(), abs=0.025)


def test_gaussian_refit_recovers_conditional_slopes():
    def build_result(intercepts, slopes, deviation):
        output = LinearGaussianCPD(intercepts, {"x": slopes}, deviation, parents=["mode"])
        cpds = {
            "mode": TableCPD(["a", "b"], [0.5, 0.5]),
            "x": LinearGaussianCPD(100, deviation=5),
            "y": output,
        }
        return bnspark.build(cpds).result

    old, new = build_result([0, 1], [1, 2], 1), build_result([30, -5], [0.5, 2], 2)
    rows = ValueSampler(new.network, new.variables).sample_rows(40_000, np.random.default_rng(0))
    family = generalize_family(list_families(old.network, old.variables)[2], old.network.cardinalities)
    form = refit_family(family, rows).cpd.to_linear_form()
    assert form.slopes.ravel() == pytest.approx([0.5, 2], abs=0.01)
    assert form.intercepts == pytest.approx([30, -5], abs=1)
    assert form.variances == pytest.approx([4, 4], rel=0.03)
