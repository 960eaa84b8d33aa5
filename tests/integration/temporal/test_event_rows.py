"""`predict` and `forecast` on event logs."""

import numpy as np
import pandas as pd
import pytest

import bnspark
from bnspark.core.events import (
    ANY_TYPE,
    EventFormat,
    EventModel,
    EventResult,
    IntensityTerm,
    TermKind,
    create_event_graph,
)
from bnspark.errors import DataError, SettingsError
from bnspark.temporal.events import layout
from tests.support.event_logs import COLUMNS, Effect, simulate_log

STORM = [Effect("a", "b", 1.5, 10, 4), Effect("b", "c", 0.7, 60, 4), Effect("a", "d", 0.5, 20, crosses=True)]


def create_model(constants, windows, step=10):
    """The types are a, b, c. A window is (source, target, min_delay, max_delay, coefficient)."""
    terms = [
        IntensityTerm(target, TermKind.CONSTANT, ANY_TYPE, False, 0, 0, rate)
        for target, rate in enumerate(constants)
    ]
    terms += [
        IntensityTerm(target, TermKind.TRIGGER, source, False, *rest) for source, target, *rest in windows
    ]
    log_format, names = EventFormat("type", "time", "device", False, None, 1.0, 1.0, step), ("a", "b", "c")
    events = EventModel(log_format, names, tuple(terms), np.empty((0, 2), np.int64), (), (), ())
    return bnspark.Model(EventResult(create_event_graph(names, ()), (), (), events=events))


def create_rows(*events):
    return pd.DataFrame(events, columns=["type", "time", "device"])


def test_predict_gives_the_shares_of_the_intensity():
    model = create_model([0.01] * 3, [(0, 1, 0, 5, 0.06), (0, 1, 0, 20, 0.03), (1, 2, 1, 9, 0.03)])
    rows = create_rows(("c", 19, 1), ("a", 0, 1), ("a", 8, 1), ("b", 10, 1), ("b", 10, 2), ("new", 11, 1))
    output = model.predict(rows.set_axis(list("uvwxyz")), quiet=True)
    assert output.index.tolist() == list("uvwxyz")
    assert output["trigger_type"].fillna("").tolist() == ["b", "", "", "a", "", ""]
    assert output["trigger_probability"].dropna().tolist() == pytest.approx([0.03 / 0.04, 0.09 / 0.13])
    assert output["root_type"].tolist() == ["a", "a", "a", "a", "b", "new"]
    assert output["root_time"].tolist() == [8, 0, 8, 8, 10, 11]
    assert output["is_root"].tolist() == [False, True, True, False, True, True]


def test_predict_folds_storms_into_their_roots():
    counts = {"a": 1_000, "b": 100, "c": 100, "d": 100}
    model, rows = bnspark.learn(simulate_log(counts, STORM), **COLUMNS), simulate_log(counts, STORM, seed=1)
    output = model.predict(rows, quiet=True)
    roots = rows.set_index("id").loc[rows["root"], ["type", "time", "device"]].to_numpy()
    assert (output[["root_type", "root_time", "root_entity"]].to_numpy() == roots).all(axis=1).mean() > 0.98


def test_predict_follows_chains_across_slices(monkeypatch):
    model = create_model([1e-4] * 3, [(0, 1, 1, 5, 0.1), (1, 1, 1, 5, 0.1)])
    rows = create_rows(("a", 0, 1), *(("b", 3 * index, 1) for index in range(1, 200)), ("b", 700, 1))
    monkeypatch.setattr(layout, "BLOCK_EVENTS", 20)
    output = model.predict(rows.sample(frac=1, random_state=0), quiet=True).sort_index()
    assert output["root_time"].tolist() == [0] * 200 + [700]


def test_predict_checks_its_input():
    model, rows = create_model([0.1] * 3, []), create_rows(("a", 0, 1))
    assert model.predict(rows[:0], quiet=True).empty
    with pytest.raises(DataError, match="no column 'device'"):
        model.predict(rows[["type", "time"]], quiet=True)
    with pytest.raises(DataError, match="must hold numbers"):
        model.predict(rows.assign(time="2024-03-01"), quiet=True)
    with pytest.raises(SettingsError, match="Unknown event type 'x'"):
        model.forecast(rows, "x", 1, quiet=True)


def get_probabilities(forecast, device):
    return [dict(entry)["present"] for entry in forecast[forecast["device"] == device]["probabilities"]]


def test_forecast_of_a_direct_effect_is_poisson():
    model = create_model([1e-12, 0.001, 1e-12], [(0, 1, 6, 15, 0.1)])
    forecast = model.forecast(create_rows(("a", 100, 1), ("c", 0, 2)), "b", 3, quiet=True)
    assert forecast[forecast["device"] == 1][["time", "step"]].to_numpy().tolist() == [
        [110, 1],
        [120, 2],
        [130, 3],
    ]
    assert get_probabilities(forecast, 1) == pytest.approx(-np.expm1([-0.51, -0.51, -0.01]))
    assert get_probabilities(forecast, 2) == pytest.approx([-np.expm1(-0.01)] * 3)


def test_forecast_of_a_cascade_matches_simulation():
    windows = [(0, 1, 1, 12, 0.1), (1, 1, 1, 4, 0.08), (1, 2, 3, 9, 0.1)]
    constants, run_count = [0.004, 0.002, 0.001], 40_000
    generator, counts = np.random.default_rng(0), np.zeros((41, 3, run_count))
    counts[0, 0] = 1
    for tick in range(1, 41):
        rates = np.outer(constants, np.ones(run_count))
        for source, target, first, last, coefficient in windows:
            rates[target] += coefficient * counts[max(tick - last, 0) : max(tick - first + 1, 0), source].sum(
                axis=0
            )
        counts[tick] = generator.poisson(rates)
    expected = counts[1:, 2].reshape(20, 2, run_count).any(axis=1).mean(axis=1)
    forecast = create_model(constants, windows, step=2).forecast(
        create_rows(("a", 0, 1)), "c", 20, quiet=True
    )
    assert get_probabilities(forecast, 1) == pytest.approx(expected, abs=0.006)
