import json

import pytest

from bnspark import Model
from bnspark.cli import main
from tests.support.gaussian_networks import create_age_model, create_mixture_model
from tests.support.results import build_structured_result


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run_command_line(model, command, *arguments, status=0):
        model.save("model", overwrite=True)
        capsys.readouterr()
        assert main([command, "model", *arguments]) == status
        return capsys.readouterr()

    return run_command_line


@pytest.mark.parametrize(
    ("conditions", "given"),
    [
        (["age>50"], {"age": ">50"}),
        (["age <= 30"], {"age": "<=30"}),
        (["10<=age<30"], {"age": "[10, 30)"}),
        (["30>age>=10"], {"age": "[10, 30)"}),
        (["age>=10", "age<=30"], {"age": "[10, 30]"}),
        (["age=>=60"], {"age": 70}),
        (["age=[20, 60),>=60"], {"age": ">=20"}),
        (["children=1,3"], {"children": {"1", "3"}}),
        (["children={0, 2}"], {"children": {"0", "2"}}),
    ],
)
def test_ranges_and_sets_equal_their_python_form(run_cli, conditions, given):
    model = create_age_model()
    out, _ = run_cli(model, "query", "ill", "children", "--json", *(f"--given={text}" for text in conditions))
    expected = model.query(["ill", "children"], given)
    assert json.loads(out) == {name: pytest.approx(answer) for name, answer in expected.items()}


@pytest.mark.parametrize(
    ("conditions", "message"), [(["agee>5"], "Did you mean 'age'"), (["age>5", "age=7"], "twice")]
)
def test_invalid_range_exits_with_status_2(run_cli, conditions, message):
    flags = [f"--given={text}" for text in conditions]
    assert message in run_cli(create_age_model(), "query", "ill", *flags, status=2).err


def test_continuous_variable_prints_its_summary(run_cli):
    model, arguments = create_mixture_model(), ["y", "--given", "x=0.25", "--given", "group=a"]
    answer = json.loads(run_cli(model, "query", *arguments, "--json").out)
    assert list(answer) == ["mean", "deviation", "quantiles", "histogram"]
    assert [answer["mean"], answer["deviation"], answer["quantiles"]["0.975"]] == pytest.approx(
        [1.5, 1, 3.459964]
    )
    assert answer["histogram"][">=2"] == pytest.approx(0.3085375)
    lines = [line.split() for line in run_cli(model, "query", *arguments).out.splitlines()]
    assert ["mean", "1.5"] in lines and ["97.5%", "quantile", "3.46"] in lines and [">=2", "0.3085"] in lines
    estimate = json.loads(run_cli(model, "query", *arguments, "--json", "--approximate").out)
    assert estimate["standard_error"]["mean"] == pytest.approx(100_000**-0.5, rel=0.3)


def test_sampled_answers_state_their_errors_and_the_observed_rate(run_cli):
    result = build_structured_result()
    model, row_count = Model(result), result.target_counts[0][0].sum()
    out, err = run_cli(model, "query", "additive", "--given", "x0=a", "--json")
    assert list(json.loads(out)) == ["no", "yes"] and "largest standard error" in err
    details = json.loads(run_cli(model, "query", "additive", "--given", "x0=a", "--details").out)
    assert details["probabilities"] == json.loads(out) and 0 < details["standard_error"]["no"] <= 0.002
    assert details["observed"]["rows"] == row_count
    text = run_cli(model, "query", "additive", "--given", "x0=a").out
    assert "standard error  observed" in text and f"{row_count} training rows" in text
    assert "standard error" in run_cli(model, "drivers").out
    assert "approximate" in run_cli(model, "explain").out
