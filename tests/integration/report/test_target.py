"""The drivers, the observed rates and the model check in the report page, in Chromium."""

from dataclasses import replace

import numpy as np
import pytest

import bnspark
from bnspark.core.graph.records import Discrepancy
from tests.support.browser import read_table, select_variable
from tests.support.inference import get_example_path
from tests.support.report import append_dense_component, build_result, set_target

pytestmark = pytest.mark.slow


@pytest.fixture
def counted_result():
    """The network gives v1 = s1 the rates 10%, 40% and 50%. The rows have 12%, 30%, and only 3 in s2."""
    result = build_result([(), (0,)], [[0.6, 0.39, 0.01], [[0.9, 0.1], [0.6, 0.4], [0.5, 0.5]]])
    return replace(set_target(result, "v1"), target_counts={0: np.array([[528, 72], [280, 120], [0, 3]])})


def read_driver_bits(page):
    page.get_by_role("tab", name="Drivers").click()
    page.wait_for_selector('#drivers:is([data-status="exact"], [data-status="sampled"])', timeout=120_000)
    while page.locator("#drivers .more").is_visible():
        page.click("#drivers .more")
    return {name: float(bits.removeprefix("≈ ")) for name, _, bits, _ in read_table(page, "#drivers")}


@pytest.mark.parametrize("is_sampled", [False, True])
def test_drivers_match_the_api(open_report, is_sampled):
    model = bnspark.load(get_example_path("asia"))
    expected = {item["variable"]: item["bits"] for item in model.drivers("lung")["drivers"] if item["bits"]}
    result = set_target(model.result, "lung")
    page = open_report(append_dense_component(result) if is_sampled else result)
    assert read_driver_bits(page) == pytest.approx(expected, rel=0.005, abs=0.01 * is_sampled)
    assert ("≈" in page.inner_text("#drivers")) == is_sampled


def test_target_tab_and_pair_panel_show_observed_rates_except_for_rare_states(open_report, counted_result):
    expected = [
        ["s0", "600", "90.0%", "88.0%", "10.0%", "12.0%"],
        ["s1", "400", "60.0%", "70.0%", "40.0%", "30.0%"],
        ["s2", "<10", "50.0%*", "–", "50.0%*", "–"],
    ]
    page = open_report(counted_result)
    select_variable(page, "v0")
    select_variable(page, "v1", "#panel .search")
    assert read_table(page, "#pair-rates") == [[*line[:2], *line[4:]] for line in expected]
    page.get_by_role("tab", name="Drivers").click()
    assert read_table(page, "#target-tab .target-rates") == expected


def test_what_if_on_one_driver_shows_the_observed_rate(open_report, counted_result):
    page = open_report(counted_result)
    page.click('#scene .bars[data-variable="0"] [data-state="1"]')
    assert page.inner_text(".observed-rate") == "v1: s1 40.0% in the network, 30.0% observed (400 rows)."
    page.click('#scene .bars[data-variable="0"] [data-state="2"]')
    assert page.inner_text(".observed-rate").startswith("Fewer than 10 rows")
    page.click('#scene .bars[data-variable="1"] [data-state="0"]')
    assert page.inner_text(".observed-rate") == ""


def test_model_check_lists_discrepancies_in_the_overview_and_the_pair_panel(open_report, counted_result):
    page = open_report(replace(counted_result, discrepancies=(Discrepancy(0, 1, 0.04, 1, 1, 400, 0.3, 0.4),)))
    sentence = "Where v0 is s1 (400 rows), v1 is s1 in 30.0% of the rows. The network says 40.0%."
    assert sentence in page.inner_text("#model-check")
    page.click("#model-check .link")
    assert sentence in page.inner_text("#panel .notice")


def test_model_check_distinguishes_no_discrepancy_from_no_check(open_report, counted_result):
    assert "No pair" in open_report(replace(counted_result, discrepancies=())).inner_text("#model-check")
    assert open_report(counted_result).locator("#model-check").count() == 0
