"""Inference over discrete series, against the joint table of the unrolled network."""

import numpy as np
import pytest

from bnspark import SettingsError
from tests.support.dynamic_models import (
    compute_joint,
    condition_joint,
    create_discrete_model,
    draw_history,
    read_evidence,
    to_matrix,
)

STEP_COUNT, HORIZON = 4, 2
MODELS = {
    "lag 1": ({"a": 2, "b": 2, "c": 2}, 1, ()),
    "lag 2": ({"a": 3, "b": 2}, 2, ()),
    "lag 3 with a static variable": ({"a": 2, "b": 2, "kind": 3}, 3, ("kind",)),
}


@pytest.fixture(scope="module", params=MODELS)
def case(request):
    model = create_discrete_model(len(request.param), *MODELS[request.param])
    return model, draw_history(model, 1, 12, STEP_COUNT)


def iterate_rows(model, rows):
    """Yield the position and the time of each row, with all the evidence of its entity."""
    for position, (machine, time) in enumerate(zip(rows.machine, rows.time, strict=True)):
        yield position, time, read_evidence(model, rows[rows.machine == machine])


def select_until(evidence, time):
    return {node: label for node, label in evidence.items() if node[1] <= time}


def normalize_weights(weights):
    return weights / weights.sum()


@pytest.mark.parametrize("method", ["filter", "smooth"])
def test_posteriors_equal_brute_force(case, method):
    model, rows = case
    nodes, joint = compute_joint(model, STEP_COUNT)
    for target in {"a", "b", "kind"} & set(rows):
        output = getattr(model, method)(rows, target, quiet=True)
        assert output[list(rows)].equals(rows)
        assert not output.standard_error.any()
        for position, time, evidence in iterate_rows(model, rows):
            evidence = evidence if method == "smooth" else select_until(evidence, time)
            expected = normalize_weights(
                condition_joint(nodes, joint, (target, time * (target != "kind")), evidence)
            )
            assert to_matrix(output.probabilities)[position] == pytest.approx(expected, abs=1e-12)


def test_forecast_equals_brute_force(case):
    model, rows = case
    nodes, joint = compute_joint(model, STEP_COUNT + HORIZON)
    output = model.forecast(rows, "b", HORIZON, quiet=True)
    assert list(output) == ["machine", "time", "step", "prediction", "probabilities", "standard_error"]
    assert sorted(zip(output.machine, output.step, strict=True)) == [
        (m, s) for m in range(12) for s in (1, 2)
    ]
    for row in output.itertuples():
        history = rows[rows.machine == row.machine]
        expected = normalize_weights(
            condition_joint(nodes, joint, ("b", row.time), read_evidence(model, history))
        )
        assert row.time == history.time.max() + row.step
        assert list(row.probabilities.values()) == pytest.approx(expected, abs=1e-12)
        assert row.prediction == f"s{expected.argmax()}"


def test_predict_hides_the_target_only_in_its_row(case):
    model, rows = case
    nodes, joint = compute_joint(model, STEP_COUNT)
    output, total = model.predict(rows, "a", quiet=True), 0
    assert output[list(rows)].equals(rows)
    for position, time, evidence in iterate_rows(model, rows):
        evidence = select_until(evidence, time)
        others = {node: label for node, label in evidence.items() if node != ("a", time)}
        expected = normalize_weights(condition_joint(nodes, joint, ("a", time), others))
        assert to_matrix(output.probabilities)[position] == pytest.approx(expected, abs=1e-12)
        now, before = (
            condition_joint(nodes, joint, ("a", 0), select_until(evidence, end)) for end in (time, time - 1)
        )
        assert output.log_likelihood.iloc[position] == pytest.approx(
            np.log(now.sum() / before.sum()), abs=1e-9
        )
        total += np.log(now.sum() / before.sum())
    metrics, labelled = model.evaluate(rows, "a", quiet=True), output.dropna(subset="a")
    assert metrics["log_likelihood"] == pytest.approx(total / len(rows))
    assert metrics["accuracy"] == pytest.approx((labelled.prediction == labelled.a).mean())
    assert metrics["absent_columns"] == []


def test_impute_takes_the_smoothed_mode(case):
    model, rows = case
    filled, smoothed = model.impute(rows, probabilities=True, quiet=True), model.smooth(rows, "a", quiet=True)
    is_missing = rows.a.isna()
    assert filled.a.tolist() == smoothed.prediction.tolist()
    assert not filled[list(rows)].isna().any(axis=None)
    expected = to_matrix(smoothed.probabilities[is_missing]).max(axis=1)
    assert filled.a_probability[is_missing].tolist() == pytest.approx(expected)


def test_impute_draws_from_the_joint_posterior():
    model = create_discrete_model(3, {"a": 2, "b": 2})
    rows = model.sample(12_000, steps=3, quiet=True).assign(b="s0")
    rows["a"] = rows.a.where(rows.time == 2, None).replace("s0", "s1")
    drawn = model.impute(rows, draw=True, quiet=True).pivot(index="machine", columns="time", values="a")
    nodes, joint = compute_joint(model, 3)
    evidence = read_evidence(model, rows[rows.machine == 0])
    expected = np.array(
        [condition_joint(nodes, joint, ("a", 1), evidence | {("a", 0): a}) for a in ("s0", "s1")]
    )
    frequencies = [[((drawn[0] == a) & (drawn[1] == b)).mean() for b in ("s0", "s1")] for a in ("s0", "s1")]
    assert np.array(frequencies) == pytest.approx(normalize_weights(expected), abs=0.025)


def test_sample_follows_the_unrolled_network(case):
    model, _ = case
    rows = model.sample(20_000 * STEP_COUNT, steps=STEP_COUNT, quiet=True)
    series, (nodes, joint) = rows.pivot(index="machine", columns="time"), compute_joint(model, STEP_COUNT)
    assert set(rows) == {"machine", "time", *(name for name, _ in nodes)}
    for node in nodes:
        expected = condition_joint(nodes, joint, ("a", 3), {node: "s0"})[0]
        assert ((series["a", 3] == "s0") & (series[node] == "s0")).mean() == pytest.approx(
            expected, abs=0.012
        )


def test_query_takes_evidence_at_several_steps(case):
    model, _ = case
    nodes, joint = compute_joint(model, 6)
    answer = model.query(["a[t]", "b[t+2]"], {"a[t-3]": "s1", "b[t-1]": "s0", "a[t+1]": "s0"})
    evidence = {("a", 0): "s1", ("b", 2): "s0", ("a", 4): "s0"}
    for name, node in ("a[t]", ("a", 3)), ("b[t+2]", ("b", 5)):
        assert list(answer[name].values()) == pytest.approx(
            normalize_weights(condition_joint(nodes, joint, node, evidence))
        )


def test_intervention_leaves_the_past_unchanged():
    model = create_discrete_model(0, {"a": 2, "b": 2})
    assert model.query("b[t-1]", do={"a[t+1]": "s0"}) == pytest.approx(model.query("b[t-1]"))
    assert model.query("a[t+2]", do={"a[t+1]": "s0"}) != pytest.approx(model.query("a[t+2]"), abs=1e-3)
    with pytest.raises(SettingsError, match="more than 1,000 steps"):
        model.query("a[t+1001]")


@pytest.mark.parametrize("method", ["filter", "smooth", "forecast"])
def test_sampled_posteriors_are_within_their_standard_errors(method, monkeypatch):
    model = create_discrete_model(5, {"a": 3, "b": 2, "c": 2}, 2)
    rows, arguments = draw_history(model, 2, 90, 30, missing_rate=0.5), ["a", 3][: 1 + (method == "forecast")]
    exact = getattr(model, method)(rows, *arguments, quiet=True)
    monkeypatch.setattr("bnspark.temporal.inference.discrete._CELLS_PER_SAMPLE", 0)
    sampled = getattr(model, method)(rows, *arguments, quiet=True)
    differences = abs(to_matrix(sampled.probabilities) - to_matrix(exact.probabilities)).max(axis=1)
    errors = sampled.standard_error.to_numpy()
    assert (errors > 0).mean() > 0.4
    assert np.sqrt((differences**2).mean()) < 0.03
    assert 0.6 < np.sqrt((differences**2).mean() / (errors**2).mean()) < 1.6
    half = getattr(model, method)(rows[rows.machine % 2 == 0], *arguments, quiet=True)
    assert half.probabilities.tolist() == sampled[sampled.machine % 2 == 0].probabilities.tolist()


def test_sampled_predictions_approach_the_exact_ones(monkeypatch):
    model = create_discrete_model(5, {"a": 3, "b": 2, "c": 2}, 2)
    rows = draw_history(model, 2, 30, 20, missing_rate=0.4)
    exact = model.predict(rows, "a", quiet=True)
    monkeypatch.setattr("bnspark.temporal.inference.discrete._CELLS_PER_SAMPLE", 0)
    sampled = model.predict(rows, "a", quiet=True)
    assert 0 < abs(to_matrix(sampled.probabilities) - to_matrix(exact.probabilities)).mean() < 0.01
    assert 0 < abs(sampled.log_likelihood - exact.log_likelihood).mean() < 0.02


def test_first_step_of_a_wide_forecast_is_exact():
    model = create_discrete_model(1, {f"x{index}": 3 for index in range(20)}, 2)
    rows = model.sample(15, steps=5, quiet=True)
    output = model.forecast(rows, "x19", 8, quiet=True)
    assert (output.standard_error == 0).tolist() == (output.step == 1).tolist()
    assert output.standard_error.max() < 0.015
    history = (
        rows[rows.machine == output.machine[0]].tail(2).drop(columns=["machine", "time"]).to_dict("records")
    )
    given = {
        f"{name}[t-{2 - index}]": value for index, row in enumerate(history) for name, value in row.items()
    }
    assert output.probabilities[0] == pytest.approx(model.query("x19", given))
