import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from bnspark.errors import DataError, SettingsError
from bnspark.preprocessing.encoders import encode_column
from bnspark.settings import ReadSettings
from tests.support.tables import assert_same_model, fit_encodings, learn

ROW_COUNT = 2000


@pytest.fixture(scope="module")
def raw_table():
    random = np.random.default_rng(0)
    rows = range(ROW_COUNT)
    return pa.table(
        {
            "row": np.arange(ROW_COUNT),
            "customer_id": random.integers(10**6, 10**8, ROW_COUNT // 2).repeat(2),
            "token": [f"u{row:x}" for row in rows],
            "remark": [f"it broke on day {row}" for row in rows],
            "seen": [datetime.datetime(2024, 1, 1 + row % 3) for row in rows],
            "day": [f"2024-01-{1 + row % 20:02}" for row in rows],
            "tags": [[row] for row in rows],
            "salary": random.integers(20_000, 900_000, ROW_COUNT),
            "children": random.integers(0, 12, ROW_COUNT),
            "zone": [f"{row % 40:03}" for row in rows],
            "fault_code": random.integers(0, 80, ROW_COUNT),
            "height": ["NA" if row % 7 == 0 else str(150 + row % 500 / 10) for row in rows],
            "constant": ["x"] * ROW_COUNT,
            "empty": pa.nulls(ROW_COUNT),
        }
    )


def test_profile_assigns_a_treatment_and_reason_to_each_column(raw_table):
    columns = fit_encodings(raw_table)
    ignore_reasons = {name: column.reason for name, column in columns.items() if not column.is_used}
    assert list(ignore_reasons) == ["row", "customer_id", "token", "remark", "seen", "day", "tags"]
    for name, cause in zip(
        ignore_reasons, ["ID", "ID", "ID", "free text", "timestamps", "dates", "nested"], strict=True
    ):
        assert cause in ignore_reasons[name]
    assert [name for name, column in columns.items() if column.edges] == ["salary", "height"]
    assert columns["children"].states == tuple(map(str, range(12)))
    assert columns["zone"].states[7] == "007"
    assert len(columns["fault_code"].states) == 80
    assert columns["height"].states[-1] == "NA"
    assert (columns["constant"].states, columns["empty"].states) == (("x",), ("(no value)",))


def test_required_column_is_used_or_raises(raw_table):
    columns = fit_encodings(raw_table, categorical=["seen"], require_link=[("token", "day")], target="row")
    assert [columns[name].treatment for name in ("seen", "token", "day", "row")] == [
        "categorical", "pooled", "calendar", "binned",
    ]  # fmt: skip
    with pytest.raises(DataError, match=r"'tags'.*nested"):
        fit_encodings(raw_table, columns=["tags", "zone"])
    with pytest.raises(DataError, match=r"'key'.*too many distinct"):
        fit_encodings(pd.DataFrame({"key": [f"k{row}" for row in range(60_000)]}), target="key")


def test_max_states_groups_infrequent_values_except_in_the_target():
    def create_skewed_values(cardinality):
        return [f"s{state:03}" for state in range(cardinality)] + ["s000", "s001"] * 500

    assert fit_encodings(pd.DataFrame({"c": create_skewed_values(100)}))["c"].infrequent_values == ()
    column = fit_encodings(pd.DataFrame({"c": [*create_skewed_values(120), "s119"]}))["c"]
    assert (len(column.states), len(column.infrequent_values), column.states[-2:]) == (
        100,
        21,
        ("s119", "(other)"),
    )
    assert len(fit_encodings(pd.DataFrame({"c": create_skewed_values(120)}), target="c")["c"].states) == 120


def test_missing_label_does_not_collide_with_values():
    column = fit_encodings(pd.DataFrame({"c": ["(missing)", None, ""]}), missing="state")["c"]
    assert (column.states, column.missing_state) == (("", "(missing)", "((missing))"), 2)


def test_unused_categories_are_not_states():
    table = pd.DataFrame(
        {"c": pd.Categorical(["b", "a"], ["z", "b", "a"]), "n": pd.Categorical([2, 1], [3, 2, 1])}
    )
    assert [column.states for column in fit_encodings(table).values()] == [("a", "b"), ("1", "2")]


def test_csv_sentinels_and_null_values_are_missing(tmp_path):
    (path := tmp_path / "t.csv").write_text("a,b\nNA,1\nNone,1.0\n?,-9\n,2\n")
    assert [column.states for column in fit_encodings(path).values()] == [
        ("None", "(missing)"),
        ("-9", "1", "2"),
    ]
    listed = fit_encodings(path, null_values="NA,?,-9", missing="state")
    assert [column.states for column in listed.values()] == [("None", "(missing)"), ("1", "2", "(missing)")]


@pytest.mark.parametrize("row_count", [300, 70_000])
def test_decimal_commas_and_thousands_separators_parse_like_plain_numbers(tmp_path, row_count):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"x": random.normal(0, 3000, row_count).round(3), "n": random.integers(0, 5000, row_count)}
    )
    table.to_csv(tmp_path / "clean.csv", index=False)
    table.to_csv(tmp_path / "commas.csv", index=False, sep=";", decimal=",")
    grouped = table.map("{:,}".format)
    grouped.to_csv(tmp_path / "english.csv", index=False)
    grouped.map(lambda text: text.translate(str.maketrans(".,", ",."))).to_csv(
        tmp_path / "german.csv", index=False, sep=";"
    )
    for name in ("commas", "english", "german"):
        assert_same_model(learn(tmp_path / "clean.csv"), learn(tmp_path / f"{name}.csv"))


def test_ambiguous_comma_raises_unless_decimal_is_set(tmp_path):
    (path := tmp_path / "t.csv").write_text("price;kind\n1,234;a\n2,500;b\n17;a\n")
    with pytest.raises(DataError, match=r"'price'.*'1,234'.*`decimal"):
        fit_encodings(path)
    assert fit_encodings(path, decimal=",")["price"].states == ("1.234", "2.5", "17")
    assert fit_encodings(path, decimal=".")["price"].states == ("17", "1234", "2500")


def test_comma_separated_lists_remain_strings(tmp_path):
    (path := tmp_path / "t.csv").write_text("answers;kind\n1,2;a\n1,2,3;b\n2;a\n")
    assert fit_encodings(path)["answers"].states == ("2", "1,2", "1,2,3")


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"target": "salry"}, SettingsError, "Did you mean 'salary'"),
        ({"exclude": ["zone"], "target": "zone"}, SettingsError, "'zone' is named by `target`, but"),
        ({"weight": "row", "forbid_link": ["row,zone"]}, SettingsError, "it is the weight column"),
        ({"bins": ["token=1,2"]}, DataError, "`bins` names 'token'"),
    ],
)
def test_invalid_column_settings_raise(raw_table, settings, error, message):
    with pytest.raises(error, match=message):
        fit_encodings(raw_table, **settings)


def test_table_without_usable_columns_or_rows_raises(raw_table):
    with pytest.raises(DataError, match=r"no usable column.*'token': an ID"):
        fit_encodings(raw_table.select(["token", "tags"]))
    with pytest.raises(DataError, match="no rows"):
        fit_encodings(raw_table[:0])


FORMATTERS = {
    "plus": "{:+.2f}".format,
    "minus sign": lambda x: f"{x:.2f}".replace("-", "\u2212"),
    "accounting": lambda x: f"(${-x:,.2f})" if x < 0 else f"${x:,.2f}",
    "trailing minus": lambda x: f"{abs(x):.2f}" + "-" * (x < 0),
    "French": lambda x: f"{x:,.2f} €".replace(",", "\u202f").replace(".", ","),
    "Swiss": lambda x: f"{x:,.2f}".replace(",", "'"),
    "full width": lambda x: "".join(chr(ord(character) + 0xFEE0) for character in f"{x:.2f}"),
    "percent": "{:.2f}%".format,
    "comma": lambda x: f"{x:.2f}".replace(".", ","),
}


@pytest.mark.parametrize(
    ("form", "row_count"), [*((form, 300) for form in FORMATTERS), ("accounting", 60_000)]
)
def test_formatted_numbers_are_parsed_in_fitting_and_encoding(tmp_path, form, row_count):
    clean = pd.DataFrame({"x": np.random.default_rng(0).normal(0, 3000, row_count).round(2), "k": "a"})
    formatted = clean.assign(x=[FORMATTERS[form](x) for x in clean.x.tolist()])
    formatted.to_csv(tmp_path / "t.csv", index=False)
    edges = fit_encodings(clean)["x"].edges
    for data in (tmp_path / "t.csv", formatted):
        column = fit_encodings(data)["x"]
        assert (column.edges, len(column.states)) == (edges, len(edges) + 1)
        codes = encode_column(column, pa.array(formatted.x), ReadSettings())
        np.testing.assert_array_equal(codes, np.searchsorted(edges, clean.x, "right"))


def test_few_percentages_mixed_currencies_and_phone_numbers_remain_strings():
    rows = range(120)
    table = {
        "discount": [f"{row % 3}0%" for row in rows],
        "price": [f"{'$€'[row % 2]}{row % 40}" for row in rows],
        "phone": [f"+4917012{row * row:05}" for row in rows],
    }
    columns = fit_encodings(table)
    assert columns["discount"].states == ("00%", "10%", "20%")
    assert columns["price"].states[0] == "$0"
    assert not columns["phone"].is_used


def test_ambiguous_point_raises_unless_decimal_is_set(tmp_path):
    (path := tmp_path / "t.csv").write_text("price;kind\n1.234;a\n2.500;b\n870;a\n")
    with pytest.raises(DataError, match=r"'1.234' beside '870'.*`decimal"):
        fit_encodings(path)
    assert fit_encodings(path, decimal=",")["price"].states == ("870", "1234", "2500")


def test_decimal_type_is_a_number_at_any_scale_and_under_any_mark():
    values = [Decimal(0), Decimal("1.234")]
    table = {f"scale {scale}": pa.array(values, pa.decimal128(38, scale)) for scale in (3, 18)}
    assert [column.states for column in fit_encodings(table, decimal=",").values()] == [("0", "1.234")] * 2


@pytest.mark.parametrize("form", ["%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y %H:%M:%S"])
def test_dates_with_month_names_give_calendar_variables(form):
    days = [datetime.date(2024, 1 + row % 12, 1 + row % 3).strftime(form) for row in range(100)]
    assert fit_encodings({"day": days, "k": ["a"] * 100})["day_month"].states == tuple(map(str, range(1, 13)))


def test_readings_with_many_detection_limits_are_still_numbers():
    readings = [str(row / 10) if row % 5 else f"<0.{row % 9}" for row in range(500)]
    column = fit_encodings({"lead": readings})["lead"]
    assert (column.treatment, len(column.infrequent_values)) == ("binned", 4)


def test_sparse_ids_are_ignored_and_large_amounts_are_used():
    random = np.random.default_rng(0)
    small, long = (
        random.choice(10**6, 500, replace=False),
        random.choice(9 * 10**8, 500, replace=False) + 10**8,
    )
    amounts = random.lognormal(20, 2, 500).astype(int)
    table = pd.DataFrame(
        {"customerid": small, "order_no": small, "acct": long, "paid": small, "sales": amounts}
    )
    assert [name for name, column in fit_encodings(table).items() if column.is_used] == ["paid", "sales"]
