import re
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pytest

import bnspark
from bnspark.cli import main
from bnspark.core.cpds.gaussian import GaussianCPD, create_table_term
from bnspark.core.cpds.piecewise_linear import PiecewiseLinear, round_knots
from bnspark.core.network import Network
from bnspark.core.result import Result
from bnspark.core.variables import ColumnEncoding
from bnspark.preprocessing.encoders import encode_value
from bnspark.preprocessing.masking import mask_rare_values
from tests.support.results import build_structured_result, get_cpd_content

ROW_COUNT = 3000
PHONE_NUMBER = "call 555-0142"


def build_result(counts, states=("north", "south", "east"), manifest=None, **fields):
    table = np.array(counts)
    network = Network.from_tables(("x",), (states,), ((),), (table / table.sum(),))
    return Result(network, (ColumnEncoding("x", states, **fields),), (), (table,), manifest=manifest or {})


def read_decoded(path):
    return unquote(path.read_text())


@pytest.fixture(scope="module")
def table():
    generator = np.random.default_rng(0)
    ages = generator.integers(18, 90, ROW_COUNT)
    rows = range(ROW_COUNT)
    return pa.table(
        {
            "contact": [f"private{row}@example.org" if row % 100 == 1 else "none" for row in rows],
            "town": [f"private-town-{row}" if row % 20 == 0 else f"town-{row % 3}" for row in rows],
            "age": [PHONE_NUMBER if row == 7 else str(age) for row, age in enumerate(ages)],
            "plan": [
                "private-plan" if row % 400 == 3 else "senior" if age > 60 else "basic"
                for row, age in enumerate(ages)
            ],
        }
    )


@pytest.fixture(scope="module")
def directory(table, tmp_path_factory):
    output = tmp_path_factory.mktemp("masking") / "model"
    settings = {"target": "plan", "holdout": 0.2, "max_states": 40, "algorithm": "chow-liu"}
    bnspark.learn(table, output, engine="local", quiet=True, **settings)
    return output


def test_shared_files_name_no_rare_value(directory, tmp_path):
    model = bnspark.load(directory)
    assert "private-plan" in model.states["plan"]
    assert any(column.infrequent_values for column in model.result.variables)
    exports = [tmp_path / name for name in ("n.bif", "n.xmlbif", "n.html")]
    for path in exports:
        model.export(path)
    for path in (directory / "report.html", directory / "network.bif", *exports):
        text = re.sub(r'"seconds":[\d.]+', "", read_decoded(path))  # A time can have any digits.
        assert "town-1" in text
        assert "private" not in text
        assert "0142" not in text


def test_unknown_state_message_names_no_rare_value(directory, capsys):
    assert main(["query", str(directory), "age", "--given", "plan=privat-plan"]) == 2
    message = capsys.readouterr().err
    assert "senior" in message
    assert "private" not in message


def test_show_rare_values_names_them(directory, table, tmp_path):
    assert main(["export", str(directory), str(tmp_path / "n.bif"), "--show-rare-values"]) == 0
    bnspark.load(directory).save(tmp_path / "saved", show_rare_values=True)
    bnspark.learn(table, tmp_path / "learned", algorithm="chow-liu", show_rare_values=True, quiet=True)
    for name in ("n.bif", "saved/report.html", "learned/network.bif"):
        assert "private-plan" in read_decoded(tmp_path / name)


def test_masked_file_keeps_probabilities_and_predictions(directory, table):
    complete, masked = bnspark.load(directory), bnspark.load(directory / "network.bif")
    for actual, expected in zip(masked.network.cpds, complete.network.cpds, strict=True):
        np.testing.assert_array_equal(actual.to_table(), expected.to_table())
    rows = table.to_pandas()
    rows = rows[~rows.apply(lambda column: column.str.contains("private|call")).any(axis=1)]
    actual, expected = (model.predict(rows, "plan", quiet=True) for model in (masked, complete))
    assert list(actual["prediction"]) == list(expected["prediction"])
    np.testing.assert_allclose(actual["log_likelihood"], expected["log_likelihood"])


@pytest.mark.parametrize(
    ("counts", "manifest", "expected"),
    [
        ([981, 10, 9], {}, ("north", "south", "(rare 1)")),
        ([980, 10, 9], {}, ("north", "south", "east")),
        ([790, 1, 9], {"holdout": {"rows": 200}}, ("north", "(rare 1)", "(rare 2)")),
    ],
)
def test_thresholds_are_1000_table_rows_and_10_value_rows(counts, manifest, expected):
    assert mask_rare_values(build_result(counts, manifest=manifest)).network.states == (expected,)


def test_placeholders_avoid_existing_labels_and_preserve_the_missing_state():
    result = build_result([1000, 1, 1], ("(rare 1)", "Ann", "(missing)"), missing_state=2)
    assert mask_rare_values(result).network.states == (("(rare 1)", "(rare 2)", "(missing)"),)


def test_masked_infrequent_values_of_encoding_version_1_keep_their_state():
    result = build_result(
        [900, 100], ("north", "(other)"), infrequent_values=("Ann",), infrequent_state=1, encoding_version=1
    )
    (column,) = mask_rare_values(result).variables
    assert (column.infrequent_values, encode_value(column, "Ann")) == ((), 1)


def test_lower_edge_of_a_sparse_bin_is_rounded_up():
    states = ("<125", "[125, 5550142)", ">=5550142")
    result = build_result([600, 600, 1], states, edges=(125.0, 5550142.0))
    (column,) = mask_rare_values(result).variables
    assert (column.edges, column.states) == ((125, 5600000), ("<125", "[125, 5600000)", ">=5600000"))
    user_binned = replace(result, manifest={"settings": {"bins": [["x", [125, 5550142]]]}})
    assert mask_rare_values(user_binned).variables == result.variables


def test_continuous_cpd_keeps_no_edge_or_knot_of_a_single_row():
    edges, knots = (125.0, 5550142.0), np.array([3.14159, 271.828182, 1414.21356, 5550142.0])
    transform = PiecewiseLinear(knots, np.log(knots))
    cpd = GaussianCPD.from_parts((), edges, [create_table_term((), np.array([5.0, 1.0]))], (), transform)
    result = build_result(
        [600, 600, 1], ("<125", "[125, 5550142)", ">=5550142"), edges=edges, source_type="double"
    )
    (masked,) = mask_rare_values(replace(result, network=replace(result.network, cpds=(cpd,)))).network.cpds
    assert masked.transform.knots.tolist() == pytest.approx([172, 272, 1410, 1_001_410])
    assert masked.transform.invert()(masked.thresholds) == pytest.approx([125, 5_600_000], rel=0.005)
    assert masked.to_table() == pytest.approx(cpd.to_table())


@pytest.mark.parametrize("seed", range(20))
def test_round_knots_preserves_the_function_and_is_idempotent(seed):
    random = np.random.default_rng(seed)
    knots = random.choice([0, 1e9]) + np.sort(random.lognormal(0, 2, random.integers(3, 12)))
    function = PiecewiseLinear(knots, np.sort(random.normal(size=len(knots))))
    rounded = round_knots(function)
    assert round_knots(rounded) is rounded and (rounded.slopes > 0).all()
    points = np.linspace(knots[0], knots[-1], 200)
    assert rounded(points) == pytest.approx(function(points), abs=0.03 * np.ptp(function.values))
    assert np.isin(rounded.knots, knots).sum() <= 1


def test_learned_continuous_cpds_hold_no_value_of_a_row_in_shared_files(tmp_path):
    random = np.random.default_rng(0)
    load = random.normal(50, 10, 5000)
    columns = {
        "load": load,
        "heat": load / 2 + random.normal(0, 2, len(load)),
        "wear": np.exp(np.sin(load / 8) + random.normal(0, 0.25, len(load))),
    }
    model = bnspark.learn(columns, tmp_path, numeric="auto", quiet=True)
    cpds = bnspark.load(tmp_path / "network.bif").network.cpds
    assert any(cpd.kind == "gaussian" and cpd.to_linear_form() is None for cpd in cpds)
    assert list(map(get_cpd_content, cpds)) == list(map(get_cpd_content, model.network.cpds))
    numbers = np.concatenate(
        [array for cpd in cpds if cpd.kind != "table" for array in cpd.to_arrays().values()]
    )
    for values in columns.values():
        assert not np.isin(abs(numbers), [*values, (values.min() + values.max()) / 2]).any()


def test_structured_model_names_no_rare_state_in_shared_files(tmp_path):
    result = build_structured_result()
    counts = (*result.counts[:5], np.array([1000, 997, 3]), *result.counts[6:])
    columns = list(result.columns)
    columns[5] = replace(columns[5], states=("a", "b", "private"))
    result = replace(
        result,
        network=replace(result.network, states=tuple(column.states for column in columns)),
        columns=tuple(columns),
        counts=counts,
        discrepancies=(replace(result.discrepancies[0], x=5, x_state=2),),
    )
    bnspark.Model(result).save(tmp_path)
    assert "private" in bnspark.load(tmp_path).states["x5"]
    assert bnspark.load(tmp_path / "network.bif").states["x5"] == ["a", "b", "(rare 1)"]
    assert not any("private" in read_decoded(tmp_path / name) for name in ("network.bif", "report.html"))


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("x = 'north' AND `a'1` >= '2026-01-01' AND id % 10 = 0", None),
        ("income BETWEEN 1000 AND 250000.5", None),
        ("x <> 'east' AND x > 'east'", "x <> '(hidden)' AND x > '(hidden)'"),
        ("name NOT IN ('O''Neil', \"Ann Lee\")", "name NOT IN ('(hidden)', '(hidden)')"),
        ("age < 100 AND id <=> 5550142", "age < 100 AND id <=> '(hidden)'"),
    ],
)
def test_where_keeps_only_safe_literals(where, expected):
    result = build_result([600, 600, 1], manifest={"settings": {"where": where}})
    assert mask_rare_values(result).manifest["settings"]["where"] == (expected or where)


def test_notes_and_null_values_are_masked():
    null_values = ("NA", "-999999", "555-0142")
    notes = ["'x' has 'east' and Atlantis.", "The hold-out could not be evaluated. The input has Ann."]
    manifest = {"notes": notes, "settings": {"null_values": list(null_values)}}
    result = build_result(
        [600, 600, 1], manifest=manifest, null_values=null_values, infrequent_values=("Atlantis",)
    )
    masked = mask_rare_values(result)
    assert masked.manifest["notes"] == [
        "'x' has (hidden) and (hidden).",
        "The hold-out could not be evaluated.",
    ]
    assert masked.manifest["settings"]["null_values"] == ["NA", "-999999", "(hidden)"]
    assert masked.variables[0].null_values == ("NA", "-999999")
