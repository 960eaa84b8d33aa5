"""Inference in the report page, compared with `bnspark query`, in Chromium."""

import json
import shlex
from dataclasses import replace

import numpy as np
import pytest

import bnspark
from bnspark.cli import main
from bnspark.core.cpds.tabular import to_tabular_cpds
from bnspark.inference.forward_sampling import draw_samples
from bnspark.report import tables
from tests.support.browser import locate_state_button, open_list_view, read_bars
from tests.support.inference import get_example_path
from tests.support.report import build_random_result

pytestmark = pytest.mark.slow


def assert_bars_match_query(page, model, evidence, queried):
    names, states = model.network.names, model.network.states
    given = {names[variable]: states[variable][state] for variable, state in evidence.items()}
    bars = read_bars(page)
    for variable in queried:
        if variable in evidence:
            expected = {state: float(state == evidence[variable]) for state in bars[variable]}
        else:
            answer = model.query(names[variable], given)
            expected = {state: answer[states[variable][state]] for state in bars[variable]}
        assert bars[variable] == pytest.approx(expected, abs=1e-9)


def check_random_evidence(open_report, model, click_count=5, query_count=40):
    page, random = open_list_view(open_report(model.result)), np.random.default_rng(1)
    order = random.permutation(len(model.network.names)).tolist()
    sample, evidence = draw_samples(model.network, 1, 1)[0], {}
    assert_bars_match_query(page, model, evidence, order[:query_count])
    for variable in order[: min(click_count, len(order) - 1)]:
        evidence[variable] = int(sample[variable])
        locate_state_button(page, variable, evidence[variable]).click()
        assert_bars_match_query(page, model, evidence, order[:query_count])


@pytest.mark.parametrize("name", ["asia", "alarm", "pigs"])
def test_bars_equal_query_on_known_networks(open_report, name):
    check_random_evidence(
        open_report, bnspark.load(get_example_path(name)), query_count=10 if name == "pigs" else 40
    )


def test_bars_equal_query_on_a_learned_network_with_bins(open_report, result_directory):
    model = bnspark.load(result_directory)
    assert any(column.edges for column in model.result.variables)
    check_random_evidence(open_report, model)


@pytest.mark.parametrize("seed", range(4))
def test_bars_equal_query_on_random_graphs_with_loops_components_and_constants(open_report, seed):
    random = np.random.default_rng(seed)
    parents = [
        [int(parent) for parent in random.permutation(child) if random.random() < 0.25] for child in range(14)
    ]
    result = build_random_result(parents, random.integers(1, 5, 14).tolist(), seed=seed)
    check_random_evidence(open_report, bnspark.Model(result))


def test_two_hundred_rare_observations_do_not_underflow(open_report):
    network = build_random_result([()] + [(0,)] * 200).network
    rare = np.array([[1e-3, 1 - 1e-3], [1.005e-3, 1 - 1.005e-3]])
    result = build_random_result(network.parents)
    result = replace(
        result, network=replace(network, cpds=to_tabular_cpds((np.array([0.5, 0.5]), *[rare] * 200)))
    )
    page = open_list_view(open_report(result))
    page.locator('#list [data-state="0"]').evaluate_all("rows => rows.slice(1).forEach(row => row.click())")
    assert read_bars(page)[0][0] == pytest.approx(1 / (1 + 1.005**200), abs=1e-9)


def test_panel_query_command_matches_the_bars(open_report, result_directory, learned_result, capsys):
    page = open_list_view(open_report(learned_result))
    heat, fault = map(learned_result.network.names.index, ["heat", "fault"])
    locate_state_button(page, heat, 1).click()
    page.click(f'#list .card[data-variable="{fault}"] .name')
    arguments = shlex.split(page.inner_text("#query code"))
    assert (
        main(
            [str(result_directory) if argument == "MODEL" else argument for argument in arguments[1:]]
            + ["--json"]
        )
        == 0
    )
    answer = json.loads(capsys.readouterr().out)
    assert list(read_bars(page)[fault].values()) == pytest.approx(list(answer.values()), abs=1e-6)


def test_impossible_evidence_is_reported_and_removable(open_report):
    model = bnspark.load(get_example_path("asia"))
    page = open_list_view(open_report(model.result))
    lung, either = map(model.network.names.index, ["lung", "either"])
    locate_state_button(page, lung, 0).click()
    locate_state_button(page, either, 1).click()
    assert "impossible" in page.inner_text("#evidence")
    assert "NaN" not in page.inner_text("body")
    page.get_by_label("Remove either = no").click()
    assert "5.5% of cases" in page.inner_text("#evidence")
    assert_bars_match_query(page, model, {lung: 0}, range(8))


def test_page_over_the_size_limit_suggests_the_query_command(open_report, monkeypatch):
    monkeypatch.setattr(tables, "MAX_PAGE_CELLS", 500_000)
    result = build_random_result([(), (), (0, 1)], 100)
    page = open_list_view(open_report(result))
    assert "too many parameters" in page.inner_text("#evidence")
    before = read_bars(page)[0]
    assert before == pytest.approx(
        {state: result.network.cpds[0].to_table()[state] for state in before}, abs=0.02
    )
    page.locator('#list .bars[data-variable="1"] .state').first.click()
    assert page.inner_text("#evidence .command code").startswith("bnspark query MODEL v0 --given v1=s")
