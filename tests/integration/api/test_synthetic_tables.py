"""`sample` from learned models: types, numbers, missing cells and rare values."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bnspark
from bnspark import SettingsError

ROW_COUNT = 4000


def learn(data, output=None, **settings):
    return bnspark.learn(data, output, quiet=True, **settings)


def sample_table(model, directory, row_count=ROW_COUNT):
    model.sample(row_count, directory / "sample.parquet", quiet=True, overwrite=True)
    return pq.read_table(directory / "sample.parquet")


def create_people(row_count=ROW_COUNT):
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, row_count)
    return pd.DataFrame(
        {
            "zone": rng.choice(["007", "12", "A1"], row_count),
            "age": age,
            "price": rng.lognormal(age / 20, 0.4).round(2),
            "is_member": rng.random(row_count) < age / 100,
            "children": rng.integers(0, 4, row_count),
            "gain": rng.choice([0, 2500, 7688, 15024], row_count, p=[0.85, 0.05, 0.05, 0.05]) / 16,
        }
    )


def test_sample_keeps_the_order_and_the_types_of_a_stored_model(tmp_path):
    rng = np.random.default_rng(0)
    numbers, codes = rng.integers(0, 250, ROW_COUNT), rng.integers(0, 3, ROW_COUNT)
    table = pa.table(
        {
            "u": pa.array(numbers, pa.uint8()),
            "text": pa.array(numbers * 7).cast(pa.string()),
            "float": pa.array(rng.normal(size=ROW_COUNT), pa.float32()),
            "decimal": pa.array([Decimal(int(number)) / 4 for number in numbers], pa.decimal128(5, 2)),
            "duration": pa.array(numbers * 500, pa.duration("ms")),
            "code": pa.array(codes).cast(pa.large_string()),
            "level": pa.array(codes, pa.int16()),
            "flag": codes > 0,
            "day": [datetime.date(2024, 1, 1 + int(code)) for code in codes],
        }
    )
    learn(table, tmp_path / "model", categorical=["day"])
    sample = sample_table(bnspark.load(tmp_path / "model"), tmp_path)
    assert sample.schema == table.schema
    for name in set(table.column_names) - {"float"}:
        assert set(sample[name].to_pylist()) <= set(table[name].to_pylist())


def test_sample_of_a_csv_model_has_the_types_of_the_values(tmp_path):
    people = create_people()
    people.to_csv(tmp_path / "people.csv", sep=";", decimal=",", index=False)
    learn(tmp_path / "people.csv", tmp_path / "model")
    sample = bnspark.load(tmp_path / "model").sample(20_000)
    assert list(sample.dtypes.items()) == list(people.dtypes.items())
    assert set(sample.zone) == {"007", "12", "A1"}
    assert sample.price.equals(sample.price.round(2))
    for name in ("age", "price", "gain"):
        assert people[name].min() <= sample[name].min() <= sample[name].max() <= people[name].max()
        assert sample[name].mean() == pytest.approx(people[name].mean(), rel=0.05)
    assert sample.age.corr(np.log(sample.price)) > 0.8


@pytest.mark.parametrize("settings", [{}, {"bins": {"price": [10, 100]}}])
def test_sample_keeps_the_resolution_of_a_column_with_many_values(settings):
    prices = (np.random.default_rng(0).lognormal(6, 1, 60_000) + 3).round(2)
    sample = learn(pd.DataFrame({"price": prices}), **settings).sample(60_000).price
    assert sample.equals(sample.round(2))
    assert not sample.equals(sample.round(1))
    assert prices.min() <= sample.min() <= sample.max() <= prices.max()
    assert sample.median() == pytest.approx(np.median(prices), rel=0.03)


def test_sample_has_missing_cells_at_their_conditional_rates():
    people = create_people()
    rng = np.random.default_rng(1)
    people["children"] = people.children.mask(rng.random(ROW_COUNT) < np.where(people.is_member, 0.5, 0.05))
    model = learn(people)
    rates, expected = (
        rows.children.isna().groupby(rows.is_member).mean().tolist()
        for rows in (model.sample(20_000), people)
    )
    assert rates == pytest.approx(expected, abs=0.02)
    assert model.sample(1000, complete=True).notna().all(axis=None)


def test_sample_writes_frequent_members_of_the_infrequent_category_and_no_rare_value(tmp_path):
    counts = {"Paris": 2000, "Rome": 1500, "Oslo": 300, "Bern": 100, "Tiny": 9, "Only": 1}
    cities = np.repeat(list(counts), list(counts.values()))
    salaries = np.random.default_rng(0).normal(50_000, 5000, len(cities)).round()
    salaries[-1] = 987_654
    frame = pd.DataFrame({"city": cities, "home": cities, "salary": salaries})
    for max_states in (3, 100):
        learn(frame, tmp_path / "model", max_states=max_states, overwrite=True)
        sample = bnspark.load(tmp_path / "model").sample(100_000)
        expected = {city: count / 3900 for city, count in counts.items() if count >= 10}
        assert sample.city.value_counts(normalize=True).to_dict() == pytest.approx(expected, abs=0.01)
        assert sample.salary.max() < np.sort(salaries)[-2]


def test_sample_of_a_small_table_keeps_every_category():
    assert set(learn(pd.DataFrame({"kind": [*"aaaaabbbc"]})).sample(1000).kind) == set("abc")


def test_sample_writes_text_for_a_csv_column_of_numbers_and_strings(tmp_path):
    people = create_people()
    people["age"] = people.age.astype(str).mask(people.children == 0, "refused")
    people.to_csv(tmp_path / "people.csv", index=False)
    sample = learn(tmp_path / "people.csv").sample(2000)
    assert set(sample.age) <= set(people.age)
    assert (sample.age == "refused").mean() == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize("name", ["rows.csv", "ROWS.TSV.gz"])
def test_sample_rejects_the_suffix_of_a_text_format(tmp_path, name):
    with pytest.raises(SettingsError, match="written as Parquet"):
        learn(pd.DataFrame({"kind": [*"ab"]})).sample(5, tmp_path / name)
    assert not list(tmp_path.iterdir())
