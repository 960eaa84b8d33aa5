"""Sampling in the report page, compared with brute force and variable elimination, in Chromium."""

import numpy as np
import pytest

import bnspark
from bnspark.inference.forward_sampling import draw_samples
from tests.support.browser import open_list_view, read_bars, read_stated_margin, wait_for_margin
from tests.support.inference import get_example_path
from tests.support.report import (
    append_dense_component,
    build_dense_result,
    build_random_result,
    build_result,
    compute_joint,
    compute_marginals,
)

pytestmark = pytest.mark.slow

_CLICK_STATES_SCRIPT = """evidence => evidence.forEach(([variable, state]) =>
    document.querySelector(`#list .bars[data-variable="${variable}"] [data-state="${state}"]`).click())"""


def open_with_evidence(open_report, result, evidence):
    page = open_list_view(open_report(result))
    page.evaluate(_CLICK_STATES_SCRIPT, [[int(variable), int(state)] for variable, state in evidence.items()])
    return page


def assert_within_stated_margin(page, expected, max_margin):
    """`expected` maps variables to posteriors."""
    wait_for_margin(page, max_margin)
    margin, bars = read_stated_margin(page), read_bars(page)
    assert margin <= max_margin
    for variable, posterior in expected.items():
        # The margin is three standard errors, which one of hundreds of bars may just exceed.
        assert bars[variable] == pytest.approx(
            {state: posterior[state] for state in bars[variable]}, abs=1.5 * margin
        )


def query_posteriors(result, evidence, variables):
    names, states, model = result.network.names, result.network.states, bnspark.Model(result)
    given = {names[variable]: states[variable][state] for variable, state in evidence.items()}
    return {
        variable: list(model.query(names[variable], given).values())
        for variable in variables
        if variable not in evidence
    }


@pytest.mark.parametrize("observed", [(), (8,), (0, 4), (3, 5, 6, 7, 8)])
def test_sampled_bars_match_brute_force_on_a_dense_additive_network(open_report, observed):
    result = build_dense_result([4] * 9, 8, scale=1.0)
    joint = compute_joint(result.network)
    rarest_states = {variable: compute_marginals(joint, {})[variable].argmin() for variable in observed}
    expected = compute_marginals(
        joint, {variable: np.eye(4)[state] for variable, state in rarest_states.items()}
    )
    page = open_with_evidence(open_report, append_dense_component(result), rarest_states)
    assert_within_stated_margin(page, dict(enumerate(expected)), 0.02)
    assert "Approximate, by sampling" in page.inner_text("#evidence")


def test_sampling_finds_an_explanation_of_probability_one_in_a_million(open_report):
    copy = [[1 - 1e-6, 1e-6], [0, 1]]
    result = build_result([(), (0,), (1,)], [[1 - 1e-6, 1e-6], copy, copy])
    page = open_with_evidence(open_report, append_dense_component(result), {2: 1})
    assert_within_stated_margin(page, {0: [2 / 3, 1 / 3], 1: [1 / 3, 2 / 3]}, 0.02)
    assert "About 1 in 330,000 cases" in page.inner_text("#evidence")


@pytest.mark.parametrize(("name", "observed_count"), [("alarm", 20), ("pigs", 60)])
def test_sampled_bars_match_variable_elimination_with_many_observations(open_report, name, observed_count):
    result = bnspark.load(get_example_path(name)).result
    order = np.random.default_rng(0).permutation(len(result.network.names)).tolist()
    sample = draw_samples(result.network, 1, 1)[0]
    evidence = {variable: sample[variable] for variable in order[:observed_count]}
    expected = query_posteriors(result, evidence, order[: observed_count + 20])
    assert_within_stated_margin(
        open_with_evidence(open_report, append_dense_component(result), evidence), expected, 0.06
    )


def test_markov_chains_answer_where_importance_weights_degenerate(open_report):
    # In each of 40 groups, two binary variables are observed to agree, which no tilt of either can favor.
    agreement = [[[0.95, 0.05], [0.05, 0.95]], [[0.05, 0.95], [0.95, 0.05]]]
    parents = []
    cpds = []
    for first in range(0, 160, 4):
        parents += [(), (), (first + 1,), (first, first + 2)]
        cpds += [[0.6, 0.4], [0.5, 0.5], np.eye(2), agreement]
    result = build_result(parents, cpds)
    page = open_with_evidence(open_report, append_dense_component(result), dict.fromkeys(range(3, 160, 4), 0))
    second = 0.6 * 0.95 + 0.4 * 0.05
    assert_within_stated_margin(
        page, {0: [0.6, 0.4], 1: [second, 1 - second], 158: [second, 1 - second]}, 0.06
    )
    assert "Cases like this are rare." in page.inner_text("#evidence")  # Chains do not estimate how rare.


def test_tabular_network_of_high_treewidth_is_sampled(open_report):
    grid = [[index - 12] * (index >= 12) + [index - 1] * (index % 12 > 0) for index in range(144)]
    result = build_random_result(grid, 5)
    expected = query_posteriors(result, {13: 0}, [0, 1, 12, 14, 26])
    assert_within_stated_margin(open_with_evidence(open_report, result, {13: 0}), expected, 0.02)


def test_sampling_reports_impossible_evidence_and_recovers(open_report):
    result = append_dense_component(build_result([(), (0,)], [[0.25, 0.75], np.eye(2)]))
    page = open_with_evidence(open_report, result, {0: 0, 1: 1})
    wait_for_margin(page, 0)
    assert "impossible, or extremely rare" in page.inner_text("#evidence")
    assert "NaN" not in page.inner_text("body")
    page.get_by_label("Remove v0 = s0").click()
    assert_within_stated_margin(page, {0: [0, 1]}, 0.02)


def test_page_handles_events_while_it_samples(open_report):
    page = open_with_evidence(open_report, build_dense_result([6] * 50, 25), dict.fromkeys(range(30, 50), 0))
    page.get_by_role("tab", name="Guide").click()
    assert page.locator("#guide-tab").is_visible()
    assert page.get_attribute("body", "data-answer") in ("pending", "refining")
