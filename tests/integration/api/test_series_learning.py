"""Learning dynamic networks, against the networks that generated the rows."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import bnspark
from bnspark import DataError, SettingsError
from bnspark.preprocessing.series import ordering
from scripts.benchmark.dynamic_networks import DynamicNetwork
from tests.support.readings import list_lagged_arcs

SERIES = {"time_column": "time", "entity_column": "machine", "quiet": True}


def select_lagged(arcs):
    return {arc for arc in arcs if arc[2]}


def to_frame(**columns):
    """Return shuffled rows from arrays of [machine, time]."""
    machines, times = np.indices(next(iter(columns.values())).shape)
    frame = pd.DataFrame({"machine": machines.ravel(), "time": times.ravel()})
    return frame.assign(**{name: cells.ravel() for name, cells in columns.items()}).sample(
        frac=1, random_state=0
    )


def simulate_machines(machine_count=60, step_count=100):
    """`load` persists, `heat` follows it one step later, and `fault` depends on `heat` and on `make`."""
    random, shape = np.random.default_rng(0), (machine_count, step_count)
    load = np.cumsum(random.random(shape) < 0.2, axis=1) % 2
    heat = np.roll(load, 1, axis=1) ^ (random.random(shape) < 0.1)
    make = np.broadcast_to(np.arange(machine_count)[:, None] % 2, shape)
    fault = (random.random(shape) < 0.05 + 0.4 * heat + 0.3 * make).astype(int)
    return to_frame(load=load, heat=heat, make=make, fault=fault)


MACHINES = simulate_machines()
MACHINE_ARCS = {("load", "load", 1), ("load", "heat", 1), ("heat", "fault", 0), ("make", "fault", 0)}


@pytest.mark.parametrize(("variable_count", "max_lag", "seed"), [(20, 3, 0), (12, 1, 1)])
def test_lagged_arcs_are_recovered(variable_count, max_lag, seed):
    network = DynamicNetwork.generate(variable_count, max_lag, seed)
    model = bnspark.learn(network.simulate_table(250, 200), max_lag=max_lag, **SERIES)
    assert select_lagged(list_lagged_arcs(model)) == select_lagged(network.list_arcs())


def test_parent_that_is_marginally_independent_is_found():
    """In this network, the parents of a lagged variable can stand in for it."""
    network = DynamicNetwork.generate(100, 3)
    names = ["x017", "x020", "x045", "x072", "x090"]
    table = network.simulate_table(500, 200).select(["machine", "time", *names])
    arcs = list_lagged_arcs(bnspark.learn(table, max_lag=3, **SERIES))
    assert {arc for arc in arcs if arc[1] == "x072"} == {
        arc for arc in network.list_arcs() if arc[1] == "x072"
    }


def test_result_has_static_parents_and_round_trips(tmp_path):
    model = bnspark.learn(MACHINES, tmp_path / "model", max_lag=2, **SERIES)
    loaded = bnspark.load(tmp_path / "model")
    assert list_lagged_arcs(model) == list_lagged_arcs(loaded) == MACHINE_ARCS
    assert pq.read_table(tmp_path / "model" / "edges.parquet").num_rows == len(MACHINE_ARCS)
    assert loaded.result.dynamics == model.result.dynamics
    assert loaded.result.dynamics.static_variables == ("make",)
    assert loaded.query("heat", {"load[t-1]": 1})["1"] == pytest.approx(0.9, abs=0.02)
    assert not model.result.discrepancies


@pytest.mark.parametrize("max_lag", [1, 3])
def test_initial_network_matches_the_rows(max_lag):
    model = bnspark.learn(MACHINES, max_lag=max_lag, **SERIES)
    expected = MACHINES[MACHINES.load == 1].fault.mean()
    for suffix in "", "[t-1]", f"[t-{max_lag}]":
        assert model.query(f"fault{suffix}", {f"load{suffix}": 1})["1"] == pytest.approx(expected, abs=0.02)


def test_transition_counts_skip_entities_and_holes(monkeypatch):
    monkeypatch.setattr(ordering, "PARTITION_CELLS", 1)
    rows = simulate_machines(2, 9_000).sample(frac=0.8, random_state=1)[["machine", "time", "load"]]
    rows.loc[-1] = 99, 5, 1  # An entity with one row.
    rows["weight"] = 1 + rows.time % 3
    result = bnspark.learn(rows, weight="weight", **SERIES).result
    pairs = rows.merge(rows.assign(time=rows.time + 1), on=["machine", "time"], suffixes=("", "_before"))
    expected = pairs.pivot_table("weight", "load_before", "load", "sum")
    np.testing.assert_array_equal(result.counts[result.network.names.index("load")], expected)


def test_engines_agree(spark, monkeypatch, tmp_path):
    monkeypatch.setattr(ordering, "PARTITION_CELLS", 1)
    rows = simulate_machines(3, 4_000)
    rows["level"] = rows.heat + np.random.default_rng(0).standard_normal(len(rows))
    rows["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows.time, "min")
    rows.to_parquet(tmp_path / "rows.parquet", index=False, coerce_timestamps="us")
    options = {"holdout": 0.2, "bootstrap": 2, **SERIES}
    local = bnspark.learn(rows.sort_values("time"), **options)
    distributed = bnspark.learn(spark.read.parquet(str(tmp_path / "rows.parquet")).repartition(3), **options)
    pd.testing.assert_frame_equal(local.edges, distributed.edges)
    assert local.result.network.parents == distributed.result.network.parents
    assert local.manifest["holdout"] == distributed.manifest["holdout"]


def test_text_times_with_jitter_in_csv(tmp_path):
    jitter = np.random.default_rng(0).uniform(-20, 20, len(MACHINES))
    seconds = MACHINES.time * 300 + MACHINES.machine * 17 + jitter
    MACHINES.assign(time=pd.to_datetime(seconds.round(), unit="s")).to_csv(tmp_path / "rows.csv", index=False)
    model = bnspark.learn(tmp_path / "rows.csv", max_lag=2, **SERIES)
    assert list_lagged_arcs(model) == MACHINE_ARCS
    assert "A step is 5min" in model.manifest["notes"][0]


def test_last_reading_represents_its_step():
    earlier = MACHINES.assign(time=MACHINES.time * 10 + 2, load=0, heat=0, fault=0)
    rows = pd.concat([MACHINES.assign(time=MACHINES.time * 10 + 7), earlier])
    model, expected = bnspark.learn(rows, time_step=10, **SERIES), bnspark.learn(MACHINES, **SERIES)
    pd.testing.assert_frame_equal(model.edges, expected.edges)
    assert "leaves out 6,000 of 12,000 rows" in model.manifest["notes"][1]


def test_missing_values_add_no_arc():
    rows, random = simulate_machines(200), np.random.default_rng(1)
    for name in "load", "heat", "fault", "make":
        rows[name] = rows[name].mask(random.random(len(rows)) < 0.15)
    model = bnspark.learn(rows, max_lag=2, **SERIES)
    assert list_lagged_arcs(model) == MACHINE_ARCS
    assert model.query("heat", {"load[t-1]": 1})["1"] == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("shape", [(1, 20_000), (100, 200)])
@pytest.mark.parametrize(("numeric", "missing_rate"), [("auto", 0), ("bins", 0), ("auto", 0.05)])
def test_independent_random_walks_are_not_linked(shape, numeric, missing_rate):
    random = np.random.default_rng(0)
    walks = random.standard_normal((2, *shape)).cumsum(axis=2)
    walks[random.random(walks.shape) < missing_rate] = np.nan
    model = bnspark.learn(to_frame(a=walks[0], b=walks[1]), numeric=numeric, **SERIES)
    assert list_lagged_arcs(model) == {("a", "a", 1), ("b", "b", 1)}
    assert sum(map(len, model.result.network.parents)) == 2


@pytest.mark.parametrize("is_linear", [True, False])
@pytest.mark.parametrize("missing_rate", [0, 0.1])
def test_persistent_measurements_get_their_true_parents(is_linear, missing_rate):
    random = np.random.default_rng(0)
    cells = random.standard_normal((4, 40, 250))
    a, b, c, d = cells
    for step in range(2, 250):
        a[:, step] += 0.9 * a[:, step - 1]
        b[:, step] += 0.8 * b[:, step - 1] + 0.3 * (a[:, step - 2] if is_linear else np.abs(a[:, step - 2]))
        d[:, step] += 0.7 * d[:, step - 1] + 0.2 * b[:, step - 1] + 0.3 * c[:, step - 1]
    cells[random.random(cells.shape) < missing_rate] = np.nan
    model = bnspark.learn(to_frame(a=a, b=b, c=c, d=d), max_lag=2, **SERIES)
    expected = {(name, name, 1) for name in "abd"} | {("a", "b", 2), ("b", "d", 1), ("c", "d", 1)}
    assert list_lagged_arcs(model) == expected
    assert {cpd.kind for cpd in model.result.network.cpds[:4]} == {"gaussian"}


def test_change_of_a_persistent_measurement_is_found_as_a_cause():
    random = np.random.default_rng(0)
    shocks = random.laplace(size=(2, 200, 50))
    cause = 30 * random.standard_normal((200, 1)) + shocks[0].cumsum(axis=1)
    effect = shocks[1] + 0.3 * shocks[0]
    effect[random.random(effect.shape) < 0.05] = np.nan
    model = bnspark.learn(to_frame(cause=cause, effect=effect), forbid_arc=[("effect", "cause")], **SERIES)
    assert list_lagged_arcs(model) == {("cause", "cause", 1), ("cause", "effect", 0), ("cause", "effect", 1)}


def test_measurement_that_is_mostly_rounded_gets_a_continuous_cpd():
    random = np.random.default_rng(0)
    walks = 8 * random.standard_normal((200, 1)) + random.standard_normal((200, 50)).cumsum(axis=1)
    readings = np.where(random.random(walks.shape) < 0.9, walks.round(), walks.round(2))
    model = bnspark.learn(to_frame(reading=readings), **SERIES)
    assert model.result.network.cpds[0].kind == "gaussian"


@pytest.mark.parametrize("numeric", ["auto", "bins"])
def test_input_of_a_drifting_variable_is_found(numeric):
    random = np.random.default_rng(0)
    valve = random.integers(2, size=(20, 1_000))
    level = np.zeros(valve.shape)
    for step in range(1, 1_000):
        level[:, step] = 0.98 * level[:, step - 1] + valve[:, step - 1] + random.normal(0, 0.2, 20)
    model = bnspark.learn(to_frame(valve=valve, level=level), numeric=numeric, **SERIES)
    assert list_lagged_arcs(model) == {("level", "level", 1), ("valve", "level", 1)}


@pytest.mark.parametrize(
    ("options", "present", "absent"),
    [
        ({"forbid_arc": ["load->heat"]}, [], [("load", "heat", lag) for lag in range(3)]),
        ({"forbid_arc": ["load[t-1]->heat"]}, [("load", "heat", 2)], [("load", "heat", 1)]),
        ({"forbid_arc": ["load[t]->heat"]}, [("load", "heat", 1)], []),
        ({"forbid_arc": ["load->load"]}, [], [("load", "load", 1), ("load", "load", 2)]),
        ({"forbid_link": ["heat,load"]}, [], [("load", "heat", 1), ("heat", "load", 1)]),
        ({"forbid_link": ["heat,load[t-1]"]}, [], [("load", "heat", 1)]),
        (
            {"require_arc": ["fault[t-2]->load", "load->fault"]},
            [("fault", "load", 2), ("load", "fault", 0)],
            [],
        ),
        ({"require_arc": ["fault->fault"]}, [("fault", "fault", 1)], []),
        ({"tiers": ["heat", "load"]}, [("load", "load", 1)], [("load", "heat", 1)]),
    ],
)
def test_prior_knowledge_covers_lags(options, present, absent):
    arcs = list_lagged_arcs(bnspark.learn(MACHINES, max_lag=2, **options, **SERIES))
    assert arcs >= set(present)
    assert arcs.isdisjoint(absent)


def test_structure_and_start_from_take_a_dynamic_model(tmp_path):
    bnspark.learn(MACHINES, tmp_path / "model", require_arc=["fault->fault"], **SERIES)
    fixed = bnspark.learn(MACHINES, structure=tmp_path / "model", **SERIES)
    assert list_lagged_arcs(fixed) == {*MACHINE_ARCS, ("fault", "fault", 1)}
    started = bnspark.learn(MACHINES, start_from=tmp_path / "model", **SERIES)
    assert list_lagged_arcs(started) == MACHINE_ARCS
    assert not any("start model" in note for note in started.manifest["notes"])


def test_holdout_takes_the_latest_period():
    model = bnspark.learn(MACHINES, holdout=0.2, target="fault", **SERIES)
    expected = bnspark.learn(MACHINES[MACHINES.time < 80], target="fault", **SERIES)
    pd.testing.assert_frame_equal(model.edges, expected.edges)
    holdout, scored = model.manifest["holdout"], model.predict(MACHINES, quiet=True)
    assert (holdout["start_time"], holdout["rows"]) == (80, 1_200)
    assert holdout["log_likelihood"] == pytest.approx(scored[scored.time >= 80].log_likelihood.mean())


def test_holdout_by_takes_whole_entities():
    holdout = bnspark.learn(MACHINES, holdout=0.2, holdout_by="machine", **SERIES).manifest["holdout"]
    assert (holdout["group_column"], holdout["rows"]) == ("machine", 1_200)


def test_bootstrap_resamples_entities():
    """One machine of 40 supports the arc, so about half of the resamples lack it. Rows would all have it."""
    random = np.random.default_rng(0)
    a, b = random.integers(2, size=(2, 40, 500))
    a[0], b[0] = 2 + a[0], np.roll(a[0], 1)
    edges = bnspark.learn(to_frame(a=a, b=b), bootstrap=40, **SERIES).edges.set_index(
        ["source", "target", "lag"]
    )
    assert 0.3 < edges.link_frequency["a", "b", 1] < 0.8


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        ({"entity_column": None}, DataError, "Set `entity_column`"),
        ({"time_column": "tme"}, SettingsError, "time"),
        ({"time_column": None}, SettingsError, "`entity_column` needs `time_column`"),
        ({"entity_column": "time"}, SettingsError, "cannot name the same column"),
        ({"target": "time"}, SettingsError, "it is the time column"),
        ({"max_lag": 100}, DataError, "No series has 101 consecutive steps"),
        ({"time_step": "soon"}, SettingsError, "`time_step` must be"),
        ({"require_arc": ["load[t-2]->heat"]}, SettingsError, "`max_lag` is 1"),
        ({"require_arc": ["heat->load[t-1]"]}, SettingsError, "Arcs end in the current step"),
        ({"require_arc": ["heat->make"]}, SettingsError, "constant for each entity"),
    ],
)
def test_invalid_settings_are_explained(options, error_type, message):
    with pytest.raises(error_type, match=message):
        bnspark.learn(MACHINES, **SERIES | options)


def test_repeated_and_missing_keys_name_their_rows():
    rows = MACHINES.sort_values(["machine", "time"], ignore_index=True)
    with pytest.raises(DataError, match=r"row 204 \(time='3', machine='2'\), row 6,?001 \(time='3'"):
        bnspark.learn(pd.concat([rows, rows[203:204]]), **SERIES)
    with pytest.raises(DataError, match=r"row 8 \(time='7', machine missing\)\."):
        bnspark.learn(rows.assign(machine=rows.machine.mask(rows.index == 7)), **SERIES)


def test_datetime_objects_with_and_without_a_zone_are_rejected():
    times = [pd.Timestamp(day, unit="D", tz="UTC" if day != 2 else None) for day in range(5)]
    with pytest.raises(DataError, match=r"mixed time zones.*row 3 "):
        bnspark.learn(pd.DataFrame({"machine": 1, "time": times, "load": 0}), **SERIES)


def get_serial_notes(rows):
    notes = bnspark.learn(rows, quiet=True, algorithm="chow-liu", cpd="table").manifest["notes"]
    return [note for note in notes if "predecessors" in note]


def test_series_without_time_column_gets_a_note():
    (note,) = get_serial_notes(MACHINES)
    assert '`time_column="time"`' in note and '`entity_column="machine"`' in note
    walks = np.random.default_rng(0).standard_normal((500, 2)).cumsum(axis=0)
    assert get_serial_notes(pd.DataFrame(walks, columns=["a", "b"]))
    assert get_serial_notes(MACHINES.sort_values(["time", "machine"]).drop(columns="time"))


def test_independent_rows_get_no_note():
    random, row_count = np.random.default_rng(0), 5_000
    customers, dates = (
        random.integers(200, size=row_count),
        pd.date_range("2024", periods=row_count, freq="h"),
    )
    rows = pd.DataFrame({"customer_id": customers, "group": customers % 4, "size": random.normal(customers)})
    rows = rows.assign(color=random.choice(list("rgb"), row_count), score=random.integers(9, size=row_count))
    dated = rows.assign(date=dates, weekday=dates.day_name(), index=np.arange(row_count))
    for table in rows, dated, rows.sort_values("size"), rows.sort_values(["group", "color", "score"]):
        assert not get_serial_notes(table)
