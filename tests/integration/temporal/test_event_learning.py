"""Learning from event logs: the graph, the settings, the result directory and bad input."""

import numpy as np
import pandas as pd
import pytest

import bnspark
from bnspark.cli import main
from bnspark.errors import DataError, SettingsError
from bnspark.temporal.events import layout, statistics
from tests.support.event_logs import COLUMNS, DAY, Effect, draw_effects, list_arcs, simulate_log

CHAIN = [Effect("a", "b", 0.8, 30, 25), Effect("b", "c", 0.5, 900, 25), Effect("b", "b", 0.2, 60)]
CHAIN_ARCS = [("a", "b"), ("b", "c")]


def list_counts(type_count, event_count):
    return {f"t{index}": event_count for index in range(type_count)}


@pytest.fixture(scope="module")
def log():
    return simulate_log({"a": 800, "b": 200, "c": 200, "d": 500}, CHAIN, device_count=200)


@pytest.fixture(scope="module")
def model(log):
    return bnspark.learn(log, **COLUMNS)


def test_chain_has_direct_arcs_with_their_delays(model):
    edges = model.edges
    assert model.arcs == CHAIN_ARCS
    assert edges["delay"].tolist() == pytest.approx([30, 900], rel=0.06)
    assert edges["lag"].tolist() == edges["delay"].tolist()
    assert edges["branching_ratio"].tolist() == pytest.approx([0.8, 0.5], rel=0.1)
    assert model.result.events.repeat_fractions == pytest.approx([0, 0.2, 0, 0], abs=0.04)


@pytest.mark.parametrize(
    "options",
    [{"spread": 1.5}, {"device_count": 1}, {"device_count": 100_000, "duration": 365 * DAY}, {"decimals": 3}],
    ids=str,
)
def test_random_graph_is_recovered(options):
    effects = draw_effects(6, 7, seed=1)
    assert set(
        bnspark.learn(simulate_log(list_counts(6, 500), effects, **options), **COLUMNS).arcs
    ) == list_arcs(effects)


def test_base_rates_and_bursts_give_no_arcs():
    rows = simulate_log(list_counts(6, 1_000), spread=2, burst_count=500)
    assert bnspark.learn(rows, **COLUMNS).arcs == []


@pytest.mark.parametrize(
    ("counts", "effects"),
    [
        ({"a": 5_000, "b": 10}, [Effect("a", "b", 0.01, 10)]),
        (list_counts(8, 200), [Effect(f"t{index}", "z", 0.3, 10) for index in range(8)]),
        (list_counts(4, 500), [Effect("t0", "t1", 0.4, 10), Effect("t1", "t0", 0.4, 10)]),
    ],
    ids=["dominant source", "common effect", "cycle"],
)
def test_arcs_are_not_taken_for_bursts(counts, effects):
    assert set(bnspark.learn(simulate_log(counts, effects), **COLUMNS).arcs) == list_arcs(effects)


@pytest.mark.parametrize(("mean_delay", "is_compelled"), [(1e-6, False), (0.2, True)])
def test_simultaneous_events_give_one_arc(mean_delay, is_compelled):
    rows = simulate_log({"z": 1_000, "b": 100}, [Effect("z", "b", 0.5, mean_delay)])
    edges = bnspark.learn(rows, **COLUMNS).edges
    assert edges[["source", "target", "lag", "compelled"]].to_numpy().tolist() == [
        ["z", "b", 0, is_compelled]
    ]


def test_triggers_cross_related_entities():
    edges = bnspark.learn(
        simulate_log({"a": 1_000, "b": 300}, [Effect("a", "b", 0.6, 20, crosses=True)]), **COLUMNS
    ).edges
    assert edges[["source", "target", "related_fraction"]].to_numpy().tolist() == [["a", "b", 1.0]]


def test_thinning_keeps_the_effect_of_a_rare_type(monkeypatch):
    monkeypatch.setattr(statistics, "MAX_SAMPLE_EVENTS", 1_000)
    model = bnspark.learn(simulate_log({"a": 60, "b": 40_000}, [Effect("a", "b", 1, 10)]), **COLUMNS)
    assert model.arcs == [("a", "b")]
    assert "thinned" in model.manifest["notes"][-1]


def test_result_ignores_row_order_other_columns_and_time_format(log, model):
    rows = log.sort_values("id").assign(
        time=lambda rows: pd.to_datetime(rows["time"] + 1_700_000_000, unit="s")
    )
    pd.testing.assert_frame_equal(bnspark.learn(rows.assign(end=None), **COLUMNS).edges, model.edges)


def test_both_engines_agree_on_sliced_blocks(log, spark, monkeypatch):
    monkeypatch.setattr(layout, "BLOCK_EVENTS", 400)
    rows = log.assign(device=np.where(log["device"] < 120, 0, log["device"]))
    frame = spark.createDataFrame(rows).repartition(3)
    local, distributed = bnspark.learn(rows, **COLUMNS), bnspark.learn(frame, **COLUMNS)
    assert local.arcs == CHAIN_ARCS
    assert distributed.result.events.terms == local.result.events.terms
    expected, actual = local.predict(rows, quiet=True), local.predict(frame, quiet=True).toPandas()
    pd.testing.assert_frame_equal(
        *(table.sort_values("id", ignore_index=True) for table in (actual, expected)), check_dtype=False
    )
    forecasts = [local.forecast(data, "c", 2, quiet=True) for data in (rows, frame)]
    assert len(forecasts[0]) == forecasts[1].count()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"forbid_arc": ["b->c"]}, [("a", "b"), ("a", "c")]),
        ({"tiers": [["c"], ["a", "b"]]}, [("a", "b")]),
        ({"require_arc": ["d->a"]}, [*CHAIN_ARCS, ("d", "a")]),
        ({"require_link": [("c", "b")]}, CHAIN_ARCS),
        ({"max_parents": 0}, []),
        ({"min_strength": 2}, [("a", "b")]),
        ({"max_delay": "2min"}, [("a", "b")]),
    ],
    ids=str,
)
def test_settings_constrain_the_graph(log, options, expected):
    assert bnspark.learn(log, **COLUMNS, **options).arcs == expected


@pytest.mark.parametrize("holdout_by", [None, "device"])
def test_holdout_scores_the_arcs(log, holdout_by):
    manifest = bnspark.learn(log, **COLUMNS, holdout=0.25, holdout_by=holdout_by).manifest
    holdout, events = manifest["holdout"], log.drop_duplicates(["type", "time", "device"])
    assert holdout["rows"] + manifest["rows"] == len(events)
    assert holdout["rows"] == pytest.approx(len(events) / 4, rel=0.3)
    assert holdout["log_likelihood"] > holdout["baseline_log_likelihood"] + 2
    if holdout_by is None:
        assert holdout["rows"] == (events["time"] >= holdout["start_time"]).sum()


@pytest.mark.parametrize(("device_count", "unit"), [(1, "periods"), (200, "entities")])
def test_bootstrap_resamples_entities_or_periods(device_count, unit):
    model = bnspark.learn(
        simulate_log({"a": 400, "d": 400}, CHAIN, device_count=device_count), **COLUMNS, bootstrap=4
    )
    assert model.edges[["direction_frequency", "reverse_frequency"]].to_numpy().tolist() == [[1, 0], [1, 0]]
    assert unit in model.result.trace[-1].note


def test_command_publishes_a_result_that_loads(log, model, tmp_path, capsys):
    rows = pd.concat([log, log[:3].assign(type="secret")])
    rows.to_csv(tmp_path / "log.csv", index=False)
    flags = ["--event-column", "type", "--time-column", "time", "--entity-column", "device"]
    assert main(["learn", str(tmp_path / "log.csv"), *flags, "--output", str(tmp_path / "model")]) == 0
    assert "among 5 event types" in capsys.readouterr().out
    loaded, learned = bnspark.load(tmp_path / "model"), bnspark.learn(rows, **COLUMNS)
    assert loaded.result.arcs == learned.result.arcs
    assert loaded.result.events.terms == learned.result.events.terms
    assert loaded.variables == ["a", "b", "c", "d", "secret"]
    loaded.export(tmp_path / "graph.dot")
    for path in tmp_path / "graph.dot", tmp_path / "model" / "report.html":
        assert "(rare 1)" in path.read_text()
        assert "secret" not in path.read_text()


OPERATIONS = {
    "query": lambda model, rows, path: model.query("a"),
    "explain": lambda model, rows, path: model.explain(),
    "drivers": lambda model, rows, path: model.drivers("a"),
    "impute": lambda model, rows, path: model.impute(rows, quiet=True),
    "evaluate": lambda model, rows, path: model.evaluate(rows, quiet=True),
    "sample": lambda model, rows, path: model.sample(3),
    "compare": lambda model, rows, path: model.compare(model),
    "export": lambda model, rows, path: model.export(path / "model.bif"),
    "cpts": lambda model, rows, path: model.cpts,
    "to_pgmpy": lambda model, rows, path: model.to_pgmpy(),
    "update": lambda model, rows, path: model.update(rows, quiet=True),
    "attribute": lambda model, rows, path: model.attribute(rows, quiet=True),
    "effect": lambda model, rows, path: model.effect(rows, treatment="a", control=0, treated=1, outcome="b"),
    "start_from": lambda model, rows, path: bnspark.learn(rows, start_from=model, quiet=True),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_operations_on_variables_name_the_event_log(name, model, log, tmp_path):
    with pytest.raises(SettingsError, match="learned from an event log"):
        OPERATIONS[name](model, log, tmp_path)


@pytest.mark.parametrize(
    ("cells", "options", "error_type", "message"),
    [
        ({"time": ["1", "soon", "3"]}, {}, DataError, r"row 2 \(time='soon'"),
        ({"time": [1, 2, None]}, {}, DataError, r"row 3 \(time missing"),
        ({"time": [5, 5, 5]}, {}, DataError, "two different times"),
        ({"type": ["a", None, "b"]}, {}, DataError, r"row 2 \(type missing"),
        ({}, {"event_column": "typ"}, SettingsError, "Did you mean 'type'"),
        ({}, {"time_column": None, "entity_column": None}, SettingsError, "needs `time_column`"),
        ({}, {"max_lag": 3}, SettingsError, "`max_lag` does not apply"),
        ({}, {"forbid_arc": ["a->x"]}, SettingsError, "Unknown event type 'x'"),
        ({}, {"holdout": 0.5, "holdout_by": "type"}, SettingsError, "only the `entity_column`"),
    ],
)
def test_bad_input_gets_one_error(cells, options, error_type, message):
    rows = pd.DataFrame({"type": ["a", "b", "a"], "time": [1, 2, 3], "device": 0} | cells)
    with pytest.raises(error_type, match=message):
        bnspark.learn(rows, **COLUMNS | options)


@pytest.mark.parametrize("types", [["a", "a"], ["a", "b"]])
@pytest.mark.parametrize("options", [{}, {"bootstrap": 2, "holdout": 0.3}])
def test_two_events_give_an_empty_graph(types, options, tmp_path):
    rows = pd.DataFrame({"type": types, "time": [0, 5], "device": [0, 1]})
    model = bnspark.learn(rows, tmp_path / "model", **COLUMNS, **options)
    assert model.arcs == []
    assert model.predict(rows, quiet=True)["is_root"].all()
