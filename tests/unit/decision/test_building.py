import json

import numpy as np
import pandas as pd
import pytest

import bnspark
from bnspark.cli import main
from tests.support.diagrams import create_oil_diagram


@pytest.fixture(scope="module")
def churn_model():
    random = np.random.default_rng(0)
    risk = random.random(6_000) < 0.3
    offer = random.random(6_000) < np.where(risk, 0.7, 0.2)
    churn = random.random(6_000) < np.where(risk, 0.7 - 0.4 * offer, 0.1)
    columns = {"risk": risk, "offer": offer, "churn": churn}
    frame = pd.DataFrame({name: np.where(values, "yes", "no") for name, values in columns.items()})
    frame["spend"] = random.normal(100 + 50 * risk, 10)
    return bnspark.learn(frame, tiers=["risk", "offer", "churn"], quiet=True)


def test_variable_of_a_learned_model_becomes_a_decision(churn_model, tmp_path):
    model = (
        bnspark.InfluenceDiagram(churn_model)
        .add_decision("offer", observed="risk")
        .add_chance("complaint", ["no", "yes"], {"no": [1, 0], "yes": [0.9, 0.1]}, "offer")
        .add_utility("cost", {"no": 0, "yes": -50}, "complaint")
        .add_utility("revenue", lambda spend, churn: spend * (churn == "no"), ["spend", "churn"])
        .to_model()
    )
    answer = model.decide()
    rules = {rule["given"]["risk"]: rule for rule in answer["policies"]["offer"]}
    assert (rules["no"]["choice"], rules["yes"]["choice"]) == ("no", "yes")
    assert answer["expected_utility"] == pytest.approx(0.7 * 90 + 0.3 * (105 - 5), abs=2)
    assert churn_model.result.decision_problem is None
    model.save(tmp_path / "result")
    model.export(tmp_path / "diagram.xmlbif")
    for name in ("result", "diagram.xmlbif"):
        loaded = bnspark.load(tmp_path / name)
        assert loaded.decide()["expected_utility"] == pytest.approx(answer["expected_utility"])
        assert loaded.states["complaint"] == ["no", "yes"]


def test_command_prints_the_policies_of_a_saved_diagram(tmp_path, capsys):
    create_oil_diagram().add_utility("constant  term", 5).to_model().save(tmp_path / "oil")
    assert main(["export", str(tmp_path / "oil"), str(tmp_path / "oil.xml")]) == 0
    assert main(["decide", str(tmp_path / "oil.xml"), "--given", "oil=wet", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["expected_utility"] == pytest.approx(55)
    assert main(["decide", str(tmp_path / "oil"), "--engine", "local"]) == 0
    assert capsys.readouterr().out.startswith("Expected utility: 27.5\n")


def test_format_without_decisions_is_refused(tmp_path):
    with pytest.raises(bnspark.SettingsError, match="BIF cannot hold decisions"):
        create_oil_diagram().to_model().export(tmp_path / "oil.bif")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("add_decision", ("loop", ["a", "b"], "loop"), "form a cycle: loop -> loop"),
        ("add_decision", ("sell",), "needs `options`"),
        ("add_decision", ("oil", ["a", "b"]), "already has"),
        ("add_decision", ("sell", ["a", "a"]), "distinct labels"),
        ("add_decision", ("sell", ["a", "b"], "oill"), "Did you mean 'oil'"),
        ("add_chance", ("price", ["a", "b"], [0.5, 0.6]), "sum to 1"),
        ("add_chance", ("price", ["a", "b"], [0.5, 0.5], "oil"), r"shape \(3, 2\)"),
        ("add_utility", ("tax", {"dry": 1, "wet": 2}, "oil"), "no entry for .'soaking'"),
        ("add_utility", ("tax", {"yes": 1}, ["test", "drill"]), "each of its 2 parents"),
        ("add_utility", ("tax", [1, np.inf], "test"), "finite numbers"),
        ("add_utility", ("tax", lambda test: test, "test"), "finite numbers"),
    ],
)
def test_invalid_node_is_rejected(method, arguments, message):
    with pytest.raises(bnspark.SettingsError, match=message):
        getattr(create_oil_diagram(), method)(*arguments).to_model()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "<FOR>test</FOR>",
            "<FOR>test</FOR><GIVEN>drill</GIVEN>",
            "cycle: result -> drill -> test -> result",
        ),
        ("<FOR>test</FOR>", "<FOR>test</FOR><GIVEN>fee</GIVEN>", "a utility has no children"),
        ("-10.0 0.0", "-10", "has 1 numbers, expected 2"),
        ("-10.0 0.0", "-10 nan", "must be finite"),
    ],
)
def test_invalid_file_is_rejected(tmp_path, old, new, message):
    path = tmp_path / "oil.xml"
    create_oil_diagram().to_model().export(path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(bnspark.DataError, match=message):
        bnspark.load(path)


def test_model_without_a_decision_or_a_utility_is_refused(churn_model):
    with pytest.raises(bnspark.DataError, match="no decision node"):
        churn_model.decide()
    with pytest.raises(bnspark.DataError, match="no utility node"):
        bnspark.InfluenceDiagram(churn_model).add_decision("offer").to_model().decide()
