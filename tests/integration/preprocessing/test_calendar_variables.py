"""Calendar variables: derivation in training, scoring and queries, settings, and sampled timestamps."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bnspark
from bnspark import AnswerWarning, DataError, SettingsError

PARTS = ["at_hour", "at_month", "at_weekday"]


def create_events(row_count=5000):
    """An event is late mostly in the evening, and paid mostly on weekends."""
    rng = np.random.default_rng(0)
    at = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 180 * 1440, row_count), "min")
    late = rng.random(row_count) < np.where(at.hour >= 18, 0.9, 0.1)
    paid = rng.random(row_count) < np.where(at.day_of_week >= 5, 0.9, 0.1)
    return pd.DataFrame({"late": late, "at": at.as_unit("us"), "paid": paid})


def learn(data, output=None, **settings):
    return bnspark.learn(data, output, quiet=True, **settings)


def get_reason(model, name="at"):
    return next(column.reason for column in model.result.columns if column.name == name)


def get_links(model):
    return {frozenset(arc) for arc in model.arcs}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("calendar") / "model"
    learn(create_events(), path)
    return bnspark.load(path)


def test_timestamps_give_the_model_of_explicit_calendar_columns(model):
    events = create_events()
    at = events.pop("at").dt
    explicit = learn(events.assign(at_hour=at.hour, at_weekday=at.day_name(), at_month=at.month))
    assert get_links(model) == get_links(explicit) >= {frozenset(["at_hour", "late"])}
    assert model.query("at_hour") == pytest.approx(explicit.query("at_hour"))
    assert list(model.states["at_weekday"])[:2] == ["Monday", "Tuesday"]


@pytest.mark.parametrize(
    "pattern", ["%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%a, %d %b %Y %H:%M:%S +0000"]
)
def test_text_gives_the_model_of_typed_timestamps(tmp_path, model, pattern):
    events = create_events()
    events.assign(at=events["at"].dt.strftime(pattern)).to_csv(tmp_path / "events.csv", index=False)
    from_text = learn(tmp_path / "events.csv")
    scores = [from_text.evaluate(tmp_path / "events.csv", quiet=True), model.evaluate(events, quiet=True)]
    assert scores[0]["log_likelihood"] == pytest.approx(scores[1]["log_likelihood"])
    assert pd.api.types.is_datetime64_dtype(from_text.sample(5)["at"])


def test_text_with_more_dates_than_a_sketch_holds_is_resolved_from_all_rows():
    at = pd.date_range("2024-03-01", periods=60_000, freq="20s")  # The last rows are after the 12th.
    model = learn(pd.DataFrame({"at": [*at.strftime("%d.%m.%Y %H:%M:%S"), "never", None]}))
    assert set(model.states) == {"at_hour", "at_weekday"}
    assert "the day is first; cells that are no valid date (1) are missing" in get_reason(model)


def test_ambiguous_dates_give_only_the_hour_and_a_note():
    frame = pd.DataFrame({"at": ["01/02/2024 08:00", "03/04/2024 09:00", "05/06/2024 08:00"] * 20})
    model = learn(frame)
    assert set(model.states) == {"at_hour"}
    assert any("whether the day or the month is first" in note for note in model.result.manifest["notes"])
    with pytest.raises(DataError, match="'at_month' cannot be derived"):
        learn(frame, target="at_month")


def test_only_parts_that_vary_become_variables_with_unused_names():
    days = pd.date_range("2024-03-01", periods=28).date
    model = learn(pd.DataFrame({"at": days, "AT_weekday": [0, 1] * 14}))
    assert [column.name for column in model.result.columns] == ["at", "AT_weekday", "at_weekday_2"]


def test_scoring_derives_the_variables_and_adds_none_to_the_output(model):
    rows = pd.DataFrame({"at": ["2024-02-03 20:00", "2024-02-03T20:00+12:00", "soon"], "paid": [None] * 3})
    predicted = model.predict(rows, target="late", quiet=True)
    assert list(predicted) == ["at", "paid", "prediction", "probabilities", "log_likelihood"]
    expected = [model.query("late", given)["true"] for given in ({"at_hour": 20}, {"at_hour": 8}, {})]
    assert [row["true"] for row in predicted.probabilities] == pytest.approx(expected, abs=0.01)
    imputed = model.impute(rows, quiet=True)
    assert imputed.to_dict("list") == {"at": list(rows["at"]), "paid": [True, True, False]}


def test_holdout_derives_the_variables():
    events = create_events()
    for data in (events, events.astype({"at": str})):
        assert learn(data, target="late", holdout=0.3).result.manifest["holdout"]["accuracy"] > 0.87


def test_query_accepts_a_timestamp(model):
    expected = model.query("late", {"at_hour": 20, "at_weekday": "Saturday", "at_month": 2})
    for value in ("2024-02-03 20:15", pd.Timestamp("2024-02-03 21:15+01:00")):
        assert model.query("late", {"at": value}) == expected
    with pytest.warns(AnswerWarning, match="at_month"):
        model.query("late", {"at": "2024-12-03 20:15"})
    with pytest.raises(SettingsError, match="Cannot read '03/04/2024'"):
        model.query("late", {"at": "03/04/2024"})


@pytest.mark.parametrize("data_type", ["datetime64[us]", str])
def test_settings_name_the_source_or_one_variable(data_type):
    events = create_events().astype({"at": data_type})
    assert set(learn(events, exclude=["at"]).states) == {"late", "paid"}
    assert set(learn(events, exclude=["at_month", "late"]).states) == {"at_hour", "at_weekday", "paid"}
    assert set(learn(events, columns=["at"]).states) == set(PARTS)
    assert set(learn(events, columns=["at_hour", "late"]).states) == {"at_hour", "late"}
    assert set(learn(events[:50], categorical=["at"]).states) == {"at", "late", "paid"}
    assert ("at_hour", "late") in learn(events, tiers=[["at"], ["late", "paid"]]).arcs
    assert ("late", "at_hour") in learn(events, tiers=[["at"], ["late"], ["at_hour"]]).arcs
    assert frozenset(["at_hour", "late"]) not in get_links(learn(events, forbid_link=[("at", "late")]))
    assert {(part, "paid") for part in PARTS} <= set(learn(events, require_arc=[("at", "paid")]).arcs)
    with pytest.raises(SettingsError, match="leaves it out"):
        learn(events, exclude=["at"], target="at_hour")


def test_structure_of_an_earlier_model_keeps_its_calendar_variables(model):
    refitted = learn(create_events().astype({"at": str}), structure=model.result.source_uri)
    assert set(refitted.arcs) == set(model.arcs)
    assert not any(column.treatment == "latent" for column in refitted.result.columns)


def test_null_values_apply_to_the_timestamps_and_not_to_their_parts():
    frame = pd.DataFrame({"at": ["2024-01-01 00:30", "2024-01-01 05:30", "1900-01-01 07:00"] * 20})
    model = learn(frame, null_values=["0", "1900-01-01 07:00"])
    assert {name: list(states) for name, states in model.states.items()} == {"at_hour": ["0", "5"]}


def test_sampled_timestamps_keep_the_dependences_the_range_and_the_resolution(model):
    events, sample = create_events(), model.sample(20_000)
    assert list(sample.dtypes.items()) == list(events.dtypes.items())
    at = sample["at"]
    assert sample.late.groupby(at.dt.hour >= 18).mean().tolist() == pytest.approx([0.1, 0.9], abs=0.03)
    assert sample.paid.groupby(at.dt.day_of_week >= 5).mean().tolist() == pytest.approx([0.1, 0.9], abs=0.03)
    assert events["at"].min() <= at.min() <= at.max() <= events["at"].max()
    assert (set(at.dt.second), at.dt.minute.nunique()) == ({0}, 60)


def test_sampled_timestamps_keep_a_constant_hour_and_missing_cells():
    at = pd.Series(pd.date_range("2020-01-06 09:00", periods=200, freq="7D", tz="UTC").repeat(10))
    sample = learn(pd.DataFrame({"at": at.mask(at.index % 5 == 0), "k": at.index % 2})).sample(5000)["at"]
    assert sample.isna().mean() == pytest.approx(0.2, abs=0.03)
    assert set(sample.dropna().dt.strftime("%a %H:%M %Z")) == {"Mon 09:00 UTC"}


def test_spark_gives_the_same_model_and_sample_in_any_session_time_zone(tmp_path, spark):
    events = create_events()
    events["zoned"] = events["at"].dt.tz_localize("Etc/GMT-9")
    events["text"] = events["at"].dt.strftime("%d/%m/%Y")
    pq.write_table(pa.Table.from_pandas(events), path := tmp_path / "events.parquet")
    local, original_zone = learn(path, engine="local"), spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    try:
        distributed = learn(spark.read.parquet(str(path)))
        score = distributed.evaluate(spark.read.parquet(str(path)), quiet=True)
        local.sample(500, tmp_path / "rows", spark=spark, quiet=True)
    finally:
        spark.conf.set("spark.sql.session.timeZone", original_zone)
    assert set(distributed.arcs) == set(local.arcs)
    assert score["log_likelihood"] == pytest.approx(local.evaluate(path, quiet=True)["log_likelihood"])
    expected = pa.Table.from_pandas(local.sample(500), preserve_index=False)
    assert pq.read_table(tmp_path / "rows").cast(expected.schema).equals(expected)


def test_edges_name_input_columns_and_keep_the_variables(model, tmp_path):
    edges, input_names = model.edges, {column.source_column or column.name for column in model.result.columns}
    assert {*edges["source"], *edges["target"]} <= input_names
    assert not {*edges["source_variable"], *edges["target_variable"]} <= input_names
    model.save(tmp_path / "model")
    assert bnspark.load(tmp_path / "model").arcs == model.arcs
