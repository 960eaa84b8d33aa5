import json
from dataclasses import replace

import numpy as np
import pytest

import bnspark
from bnspark.cli import main
from bnspark.core.cpds.noisy_max import NoisyMaxCPD
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.inference.evidence import Evidence
from bnspark.prediction.parameters.linearization import Linearization, Statistic
from tests.support.diagrams import create_oil_diagram
from tests.support.gaussian_networks import create_mixture_model
from tests.support.inference import (
    compute_marginal,
    create_model_from_network,
    create_random_network,
    create_weather_model,
    enumerate_joint,
)
from tests.support.structured_networks import create_structured_network

STEP = 1e-7


def shift_probability(rows, index):
    """Raise one cell of `rows` [leaf, state] by STEP, and scale the rest of its row."""
    rows, (leaf, state) = rows.copy(), divmod(index, rows.shape[1])
    others = np.arange(rows.shape[1]) != state
    shares = rows[leaf] * others if rows[leaf, others].any() else others
    rows[leaf] += STEP * (~others - shares / shares.sum())
    return rows


def shift_parameter(cpd, index):
    if cpd.kind == "table":
        return TabularCPD(shift_probability(cpd.table.reshape(-1, cpd.shape[-1]), index).reshape(cpd.shape))
    if cpd.kind == "noisy-max":
        rows = shift_probability(np.vstack([cpd.leak, *cpd.effects]), index)
        leak, *effects, _ = np.split(rows, np.cumsum([1, *cpd.shape[:-1]]))
        return NoisyMaxCPD.from_effects(leak[0], effects, cpd.severity_order)
    values = np.vstack([term.values for term in cpd.terms])
    if cpd.kind == "tree":
        values = shift_probability(values, index)
    else:
        values.flat[index] += STEP
    parts = np.split(values, np.cumsum([len(term.values) for term in cpd.terms])[:-1])
    return replace(
        cpd, terms=tuple(term._replace(values=part) for term, part in zip(cpd.terms, parts, strict=True))
    )


@pytest.mark.parametrize("seed", range(16))
def test_gradient_equals_finite_differences_for_every_discrete_cpd(seed):
    if seed % 2:
        network = create_structured_network(seed, 5, 2)
    else:
        network = create_random_network(seed, 5, 2, zero_fraction=0.25, cardinalities=(2, 3))
    hard = {1: int(compute_marginal(enumerate_joint(network), [1]).argmax())}
    soft = {2: np.linspace(0.3, 1, network.cardinalities[2])}

    def compute_answer(cpds):
        marginal = compute_marginal(enumerate_joint(replace(network, cpds=cpds), hard, soft), [0])
        return marginal[0] / marginal.sum()

    statistic = Statistic([0], np.eye(network.cardinalities[0])[:, :1])
    columns = create_model_from_network(network).result.variables
    families = list(
        Linearization(network, columns, [statistic], Evidence(hard, soft), 100, 0).iterate_families()
    )
    assert families
    for variable, parameters, rows, weights in families:
        gradient, cpds = parameters.compute_gradient(rows, weights)[:, 0], network.cpds
        shifted = (shift_parameter(cpds[variable], index) for index in range(len(gradient)))
        answers = np.array(
            [compute_answer((*cpds[:variable], cpd, *cpds[variable + 1 :])) for cpd in shifted]
        )
        assert gradient == pytest.approx((answers - compute_answer(cpds)) / STEP, rel=1e-3, abs=1e-5)


def test_ranking_names_the_parameters_of_bayes_rule():
    answer = create_weather_model().rank_parameters("rain=yes", {"wet": "yes"})
    assert answer["probability"] == pytest.approx(0.18 / 0.26)
    ranking = [(entry["variable"], entry["given"], entry["value"]) for entry in answer["parameters"]]
    assert ranking == [("wet", {"rain": ["no"]}, 0.1), ("rain", {}, 0.2), ("wet", {"rain": ["yes"]}, 0.9)]
    expected = np.array([-0.18 * 0.8, 0.9 * 0.1, 0.2 * 0.08]) / 0.26**2
    assert [entry["derivative"] for entry in answer["parameters"]] == pytest.approx(expected)


def test_intervention_removes_the_parameters_above_it():
    answer = create_weather_model().rank_parameters("wet=yes", do={"rain": "yes"})
    assert [(entry["given"], entry["derivative"]) for entry in answer["parameters"]] == [
        ({"rain": ["yes"]}, pytest.approx(1))
    ]


def test_sampled_derivatives_are_within_their_standard_errors():
    model = create_model_from_network(create_structured_network(3))

    def index_derivatives(**settings):
        entries = model.rank_parameters("v0=s0", {"v1": "s1"}, **settings)["parameters"]
        return {
            json.dumps([entry[key] for key in ("variable", "state", "given", "value")]): entry
            for entry in entries
        }

    exact = index_derivatives(top=10_000)
    with pytest.warns(bnspark.AnswerWarning, match="approximate"):
        sampled = index_derivatives(memory_limit=1e-5)
    assert len(sampled) == 20
    for key, entry in sampled.items():
        assert entry["derivative"] == pytest.approx(exact[key]["derivative"], abs=5 * entry["standard_error"])


def test_gaussian_derivatives_equal_those_of_the_closed_form():
    """E[y] = Σ P(group) (intercept + slope × E[x | group])."""
    with pytest.warns(bnspark.AnswerWarning, match="approximate"):
        answer = create_mixture_model().rank_parameters("y")
    derivatives = {
        (entry["variable"], entry["parameter"], *entry["given"].get("group", ())): entry["derivative"]
        for entry in answer["parameters"]
        if entry["parameter"] != "variance"
    }
    expected = {
        ("group", "probability"): 1,
        **{("x", "intercept", "a"): 0.6, ("x", "intercept", "b"): -0.7},
        **{("y", "intercept", "a"): 0.3, ("y", "intercept", "b"): 0.7},
        **{("y", "slope", "a"): -0.3, ("y", "slope", "b"): 0.7},
    }
    assert answer["mean"] == pytest.approx(-0.3)
    assert derivatives == pytest.approx(expected, abs=0.05)


def test_command_ranks_the_probabilities_behind_an_expected_utility(tmp_path, capsys):
    create_oil_diagram().to_model().export(tmp_path / "oil.xml")
    assert main(["rank-parameters", str(tmp_path / "oil.xml"), "--top", "1", "--json"]) == 0
    (entry,) = json.loads(capsys.readouterr().out)["parameters"]
    # The policy earns 180 if soaking, 35 if wet and -28 if dry.
    assert (entry["state"], entry["derivative"]) == (
        "soaking",
        pytest.approx(180 - (0.3 * 35 - 0.5 * 28) / 0.8),
    )
    assert main(["rank-parameters", str(tmp_path / "oil.xml"), "--target", "result=open"]) == 0
    assert "probability of result=open given test=yes, oil=dry" in capsys.readouterr().out
