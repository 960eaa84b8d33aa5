"""The watched variable, matching row counts, interventions and hold-out curves, in Chromium."""

import warnings
from dataclasses import replace

import numpy as np
import pytest

import bnspark
from tests.support.browser import (
    click_state,
    read_table,
    read_watched_values,
    reload_page,
    select_variable,
    wait_for_margin,
)
from tests.support.inference import get_example_path
from tests.support.report import append_dense_component, build_chain, build_result, set_target

pytestmark = pytest.mark.slow

# v0 confounds v1 and v2. P(v2 = s1) is 0.42, 0.74 given v1 = s1, and 0.5 if v1 is set to s1.
_CONFOUNDED_CPTS = [
    [0.5, 0.5],
    [[0.9, 0.1], [0.1, 0.9]],
    [[[0.96, 0.04], [0.8, 0.2]], [[0.36, 0.64], [0.2, 0.8]]],
]


@pytest.fixture(scope="module")
def counted_page(open_shared_report):
    """v0 -> v1 -> v2 with 1,000 rows, in which the states of v0 and v1 occur together 0 to 600 times."""
    pair_counts = np.array([[600, 0, 4], [20, 300, 76]])
    cpts = [[0.6, 0.4], [[0.98, 0.01, 0.01], [0.05, 0.75, 0.2]], [[0.5, 0.5], [0.999, 0.001], [0.9, 0.1]]]
    counts = (pair_counts.sum(axis=1), pair_counts, np.array([[310, 310], [250, 50], [40, 40]]))
    return open_shared_report(replace(set_target(build_result(build_chain(3), cpts), "v2"), counts=counts))


@pytest.mark.parametrize(
    ("evidence", "sentence", "is_warning"),
    [
        ("given.v0=s0&given.v1=s0", "600 of 1,000 training rows are like this.", False),
        ("given.v0=s0&given.v1=s1", "No training row is like this", True),
        ("given.v0=s0&given.v1=s1&given.v2=s0", "No training row is like this", True),
        ("given.v0=s0&given.v1=s2", "Fewer than 10 training rows", True),
        ("given.v0=s1&given.v1=s0&do=v1", "Fewer than 30 training rows", True),
        ("given.v0=s0&given.v2=s1", "About 290 of 1,000 training rows would match.", False),
        ("given.v0=s1&given.v2=s1", "Only about 18 of 1,000 training rows", True),
        ("given.v0=s1&given.v1=s1&given.v2=s1", "Probably none of the 1,000 training rows", True),
    ],
)
def test_strip_reports_the_matching_row_count(counted_page, evidence, sentence, is_warning):
    counted_page.evaluate("fragment => { location.hash = fragment; }", evidence)
    assert sentence in counted_page.inner_text(".row-support")
    assert counted_page.locator("#evidence.warning").count() == is_warning


def test_target_stays_visible_with_its_prior_and_posterior(open_report):
    result = set_target(build_result(build_chain(4), [[0.5, 0.5], *[[[0.9, 0.1], [0.1, 0.9]]] * 3]), "v3")
    page = open_report(result, fragment="#select=v0&given.v2=s1")
    assert read_table(page, "#watched") == [["s0", "50.0%", "10.0%"], ["s1", "50.0%", "90.0%"]]
    assert page.locator("#scene .dimmed .name").all_inner_texts() == ["v2"]
    page.locator("#panel").evaluate("panel => panel.scrollTo(0, 1000)")
    assert 0 < page.locator("#watched").bounding_box()["y"] < 100
    assert "The network expects 50.0% of cases" in page.inner_text("#evidence")


@pytest.mark.parametrize("is_sampled", [False, True])
def test_intervention_is_shown_beside_the_observation(open_report, is_sampled):
    result = set_target(build_result([(), (0,), (0, 1)], _CONFOUNDED_CPTS), "v2")
    page = open_report(append_dense_component(result) if is_sampled else result, fragment="#given.v1=s1")
    page.get_by_label("Intervene on v1").click()
    if is_sampled:
        wait_for_margin(page, 0.02)
        page.wait_for_selector('#watched [data-value="NaN"]', state="detached")
    assert page.locator("#watched th.number").all_inner_texts() == ["Before", "If observed", "If set"]
    assert read_watched_values(page)[1] == pytest.approx([0.42, 0.74, 0.5], abs=0.03 if is_sampled else 1e-12)
    select_variable(page, "v2")
    assert page.inner_text("#query code") == "bnspark query MODEL v2 --do v1=s1"


def test_interventions_and_their_direction_warnings_equal_query(open_report):
    model = bnspark.load(get_example_path("asia"))
    page, random, outcomes = open_report(model.result), np.random.default_rng(0), set()
    for _ in range(25):
        target, intervened, observed = random.choice(sorted({*model.network.names} - {"either"}), 3, False)
        fragment = f"watch={target}&given.{intervened}=yes&do={intervened}&given.{observed}=no"
        page.evaluate("fragment => { location.hash = fragment; }", fragment)
        with warnings.catch_warnings(record=True, action="always") as caught:
            expected = model.query(target, {observed: "no"}, do={intervened: "yes"})
        assert [line[-1] for line in read_watched_values(page)] == pytest.approx(list(expected.values()))
        assert (f"The answer for {target} depends on a direction" in page.inner_text("#evidence")) == bool(
            caught
        )
        outcomes.add(bool(caught))
    assert outcomes == {False, True}


def test_any_variable_can_be_watched(counted_page):
    page = reload_page(counted_page, "#select=v0")
    page.get_by_role("button", name="Keep in sight").click()
    click_state(page, 1, 1)
    assert np.array(read_watched_values(page)) == pytest.approx(
        np.array([[0.6, 0.006 / 0.306], [0.4, 0.3 / 0.306]])
    )
    assert "watch=v0" in page.url


def test_holdout_curves_are_plotted_and_tabulated(open_report, learned_result):
    curve = {"state": 1, "auc": 0.85, "roc": [[0.1, 0.8, 0.7], [1, 1, 0.2]]}
    curves = [curve | {"calibration": [[0.2, 0.1, 100], [0.7, 0.8, 50]]}]
    manifest = learned_result.manifest | {"holdout": learned_result.manifest["holdout"] | {"curves": curves}}
    page = open_report(replace(learned_result, manifest=manifest), fragment="#tab=target")
    assert page.inner_text("#roc h3") == "ROC curve, AUC 0.850"
    (left, bottom), (x, y), (right, top) = (
        map(float, point.split(",")) for point in page.get_attribute("#roc .curve-line", "d")[1:].split("L")
    )
    assert [(x - left) / (right - left), (y - bottom) / (top - bottom)] == pytest.approx([0.1, 0.8])
    assert page.locator("#calibration circle").count() == 2
    page.click("#calibration summary")
    page.wait_for_selector("#calibration table")
    assert read_table(page, "#calibration") == [["20.0%", "10.0%", "100"], ["70.0%", "80.0%", "50"]]
