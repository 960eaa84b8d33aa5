import numpy as np
import pytest

import bnspark
from bnspark.core.graph.dag import find_ancestors
from tests.support.diagrams import (
    create_oil_diagram,
    create_random_diagram,
    enumerate_strategies,
    evaluate_policies,
    get_information,
)


def test_oil_wildcatter_tests_and_drills_unless_diffuse():
    answer = create_oil_diagram().to_model().decide()
    assert answer["expected_utility"] == pytest.approx(22.5)
    (rule,) = answer["policies"]["test"]
    assert (rule["choice"], rule["expected_utilities"]) == ("yes", pytest.approx({"yes": 22.5, "no": 20}))
    reachable = {
        rule["given"]["result"]: (rule["choice"], round(rule["probability"], 9))
        for rule in answer["policies"]["drill"]
        if rule["probability"]
    }
    assert reachable == {"closed": ("yes", 0.24), "open": ("yes", 0.35), "diffuse": ("no", 0.41)}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"oil": "wet"}, 50),
        ({"test": "no"}, 20),
        ({"test": "yes", "result": "closed"}, 77.5),
        ({"test": "yes", "drill": "yes"}, 10),
        ({"oil": {"wet", "soaking"}}, 110),
    ],
)
def test_given_conditions_on_evidence_and_fixes_decisions(given, expected):
    assert create_oil_diagram().to_model().decide(given)["expected_utility"] == pytest.approx(expected)


def test_evidence_below_an_open_decision_warns():
    with pytest.warns(bnspark.AnswerWarning, match="depends on the decision 'test'"):
        answer = create_oil_diagram().to_model().decide({"result": "closed"})
    assert answer["expected_utility"] == pytest.approx(77.5)


@pytest.mark.parametrize("limited_memory", [False, True])
@pytest.mark.parametrize("seed", range(60))
def test_solution_equals_brute_force(seed, limited_memory):
    has_three_decisions = seed % 3 == 0
    model = create_random_diagram(seed, 4, 2 + has_three_decisions, max_observed=2 - has_three_decisions)
    answer = model.decide(limited_memory=limited_memory)
    expected = enumerate_strategies(model, get_information(model, limited_memory))
    assert answer["expected_utility"] == pytest.approx(expected)
    assert evaluate_policies(model, answer["policies"]) == pytest.approx(expected)


def test_solution_with_evidence_equals_brute_force():
    checked_count = 0
    for seed in range(40):
        model = create_random_diagram(seed, 5)
        decisions = model.result.decision_problem.decisions
        candidates = [
            name
            for variable, name in enumerate(model.variables)
            if find_ancestors(model.network.parents, [variable]).isdisjoint(decisions)
        ]
        if candidates:
            distribution = model.query(candidates[-1])
            given = {candidates[-1]: max(distribution, key=distribution.get)}
            expected = enumerate_strategies(model, get_information(model), given)
            assert model.decide(given)["expected_utility"] == pytest.approx(expected)
            checked_count += 1
    assert checked_count > 20


@pytest.mark.parametrize("seed", range(20))
def test_exported_diagram_has_the_same_solution_in_pyagrum(tmp_path, seed):
    agrum = pytest.importorskip("pyagrum.influence_diagram")
    model = create_random_diagram(seed, 7, 3, max_cardinality=3, is_regular=True)
    model.export(tmp_path / "bnspark.bifxml")
    diagram = agrum.loadID(str(tmp_path / "bnspark.bifxml"))
    diagram.saveBIFXML(str(tmp_path / "agrum.xml"))
    answer = bnspark.load(tmp_path / "agrum.xml").decide()
    for decision, observed in get_information(model).items():
        for variable in observed:
            if not diagram.existsArc(model.variables[variable], model.variables[decision]):
                diagram.addArc(model.variables[variable], model.variables[decision])
    inference = agrum.ShaferShenoyLIMIDInference(diagram)
    inference.makeInference()
    # aGrUM writes six digits.
    assert answer["expected_utility"] == pytest.approx(inference.MEU()["mean"], abs=0.01)


def test_no_forgetting_reduces_a_markov_decision_process_to_its_current_state():
    random, stage_count = np.random.default_rng(0), 20
    transitions, rewards = random.dirichlet([1, 1, 1], (3, 2)), random.normal(size=(3, 2))
    diagram, values = bnspark.InfluenceDiagram().add_chance("x0", list("abc"), [1, 0, 0]), np.zeros(3)
    for stage in range(stage_count):
        family = [f"x{stage}", f"d{stage}"]
        diagram.add_decision(family[1], ["left", "right"], family[0]).add_utility(
            f"u{stage}", rewards, family
        )
        diagram.add_chance(f"x{stage + 1}", list("abc"), transitions, family)
        values = (rewards + transitions @ values).max(axis=1)
    answer = diagram.to_model().decide()
    assert answer["expected_utility"] == pytest.approx(values[0])
    assert list(answer["policies"]["d15"][0]["given"]) == ["x15"]


def test_too_many_interdependent_policies_are_refused():
    diagram = bnspark.InfluenceDiagram()
    for index in range(2):
        diagram.add_chance(f"x{index}", range(20), [0.05] * 20).add_decision(f"d{index}", [0, 1], f"x{index}")
    diagram.add_utility("u", np.random.default_rng(0).normal(size=(20, 20, 2, 2)), ["x0", "x1", "d0", "d1"])
    with pytest.raises(bnspark.BnsparkError, match="depend on each other"):
        diagram.to_model().decide()


def test_sampled_solution_is_within_its_standard_error():
    with pytest.warns(bnspark.AnswerWarning, match="approximate"):
        answer = create_oil_diagram().to_model().decide({"test": "yes"}, memory_limit=1e-5)
    assert 0 < answer["standard_error"] < 1
    assert answer["expected_utility"] == pytest.approx(22.5, abs=4 * answer["standard_error"])
