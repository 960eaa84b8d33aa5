"""The display and interaction of the report page, in Chromium."""

from dataclasses import replace

import pytest

from bnspark.core.graph.records import AbsentLink, ArcProbability, Independence
from bnspark.report import views
from tests.support.browser import read_table, select_variable
from tests.support.inference import get_example_path
from tests.support.report import (
    SPECIAL_NAMES,
    build_chain,
    build_dense_result,
    build_random_result,
    build_special_name_result,
)
from tests.support.storage import load_result

pytestmark = pytest.mark.slow


def iterate_tab_texts(page):
    for tab in page.get_by_role("tab").all():
        tab.click()
        yield page.locator("[role=tabpanel]:visible").inner_text()


def assert_no_card_overlap(page, card_count):
    boxes = page.locator("#scene .card").evaluate_all(
        "cards => cards.map(card => card.getBoundingClientRect())"
    )
    assert len(boxes) == card_count
    for index, a in enumerate(boxes):
        for b in boxes[:index]:
            assert min(a["right"], b["right"]) <= max(a["left"], b["left"]) or (
                min(a["bottom"], b["bottom"]) <= max(a["top"], b["top"])
            )


def test_page_preserves_special_characters_in_names_and_states(open_report):
    page = open_report(build_special_name_result())
    assert page.locator("#scene .name").all_text_contents() == list(SPECIAL_NAMES)
    for name in SPECIAL_NAMES:
        select_variable(page, name)
        assert page.inner_text("#panel h2") == name
        assert page.locator("#panel .distribution .label").all_inner_texts() == list(SPECIAL_NAMES)
    page.locator("#panel .state").first.click()
    assert f"{SPECIAL_NAMES[-1]} = {SPECIAL_NAMES[0]}" in page.inner_text("#evidence .chip")
    assert all(SPECIAL_NAMES[0] in text for text in list(iterate_tab_texts(page))[:3])
    assert page.locator("img").count() == 0


def test_variable_panel_shows_markov_blanket_and_counts(open_report, learned_result):
    page = open_report(learned_result)
    page.locator("#scene .name", has_text="fault").click()
    assert sorted(page.locator("#panel .ranking bdi").all_inner_texts()) == ["alarm", "heat"]
    counts = learned_result.counts[learned_result.network.names.index("fault")]
    assert page.locator("#panel .cell small").all_inner_texts() == [
        f"{card_count:,}" for card_count in counts.ravel()
    ]
    page.get_by_text("Enlarge").click()
    assert page.locator("dialog .cell").count() == counts.size


def test_arc_panel_shows_strength_and_confidence(open_report, learned_result):
    arcs = [replace(learned_result.arcs[0], strength=12345.0, link_frequency=0.6), *learned_result.arcs[1:]]
    page = open_report(replace(learned_result, arcs=tuple(arcs)))
    lines = page.locator("#scene .arc")
    widths = [float(line.get_attribute("stroke-width")) for line in lines.locator(".line").all()]
    assert widths[0] > max(widths[1:])
    assert lines.locator("[stroke-dasharray]").count() == sum(not arc.compelled for arc in arcs) > 0
    lines.first.get_by_text("60%").click()
    assert "12,345 bits" in page.inner_text("#panel")
    assert "60%" in page.inner_text("#panel")


def test_pair_panel_shows_the_separating_set(open_report):
    independences = (
        Independence(4, 0, (2, 3), 0.001, 7.25, 4, 0.125),
        Independence(0, 2, (1,), 0.0, 1.0, 2, 0.6),
    )
    absent_links = (AbsentLink(0, 4, 0.35, 0.25, 0.1),)
    page = open_report(
        replace(build_random_result(build_chain(5)), independences=independences, absent_links=absent_links)
    )
    select_variable(page, "v0")
    select_variable(page, "v4", "#panel .search")
    for expected in ("Separated by v2, v3.", "7.25 on 4 degrees", "0.125", "35%", "Given just v3,"):
        assert expected in page.inner_text("#panel")
    page.locator("#scene .name", has_text="v2").click(modifiers=["Shift"])
    assert "Separated by v1." in page.inner_text("#panel")


def test_arc_posteriors_are_listed_and_shown_for_a_pair(open_report):
    arcs = (ArcProbability(0, 1, 0.6, 0.01), ArcProbability(1, 0, 0.4, 0.01), ArcProbability(0, 2, 0.05, 0.0))
    result = replace(build_random_result(build_chain(3)), arc_probabilities=arcs)
    page = open_report(result, fragment="#tab=arcs")
    assert read_table(page, "#arc-posterior") == [
        ["v0 → v1", "60.0%", "1.0%", "Yes"],
        ["v1 → v0", "40.0%", "1.0%", "Reversed"],
        ["v0 → v2", "5.0%", "0%", "No"],
    ]
    page.locator("#arc-posterior .link").first.click()
    assert " ".join(page.inner_text("#panel .properties").split()) == "v0 → v1 60.0% v1 → v0 40.0%"


def test_tabs_show_drivers_holdout_columns_and_run(open_report, learned_result):
    _, drivers, _, columns, run, _ = iterate_tab_texts(open_report(learned_result))
    assert drivers.index("alarm") < drivers.index("season")
    assert f"{learned_result.manifest['holdout']['accuracy']:.1%}" in drivers
    assert "ticket\tIgnored" in columns
    assert "heat\tBinned" in columns
    flags = ("--target fault", "--bins heat=20,27", "--max-states 4", "--holdout 0.2", "--bootstrap 5")
    assert all(flag in run for flag in (*flags, "--cpd table", "--numeric bins"))
    assert all(stage.stage.lower() in run.lower() for stage in learned_result.trace)
    assert f"{learned_result.manifest['description_length']:,.0f}" in run


def test_keyboard_selects_variables_and_sets_evidence(open_report):
    page = open_report(load_result(get_example_path("asia")))
    for key in ["/", "x", "r", "Enter", "Tab", "Tab", "Enter"]:
        page.keyboard.press(key)
    assert "xray = yes" in page.inner_text("#evidence")
    for key in ["Escape", "ArrowUp", "Enter"]:
        page.keyboard.press(key)
    assert page.inner_text("#panel h2") == "either"


def test_drag_pans_without_clicking_and_wheel_zooms(open_report):
    page = open_report(load_result(get_example_path("asia")))
    state = page.locator("#scene .state").first
    before = state.bounding_box()
    page.mouse.move(before["x"] + 5, before["y"] + 5)
    page.mouse.down()
    page.mouse.move(before["x"] + 105, before["y"] + 55, steps=5)
    page.mouse.up()
    assert state.bounding_box()["x"] == pytest.approx(before["x"] + 100, abs=1)
    assert page.locator(".chip").count() == 0
    state.dispatch_event("wheel", {"deltaY": -100})
    assert state.bounding_box()["width"] > before["width"]


def test_large_network_opens_on_a_partial_view_and_search_finds_any_variable(open_report):
    page = open_report(load_result(get_example_path("pigs")))
    assert page.locator("#scene .card").count() < 30
    select_variable(page, "p82140988")
    assert page.inner_text("#scene .selected .name") == "p82140988"
    assert_no_card_overlap(page, 69)
    page.get_by_text("Show all").click()
    assert_no_card_overlap(page, 441)


def test_page_computes_a_fallback_layout_after_a_timeout(open_report, monkeypatch):
    monkeypatch.setattr(views, "LAYOUT_TIMEOUT_SECONDS", 0.001)
    page = open_report(load_result(get_example_path("alarm")))
    assert "did not finish" in page.inner_text("#legend")
    page.select_option("#view", label="Full network")
    assert_no_card_overlap(page, 37)
    assert page.locator("#scene .arc").count() == 46


@pytest.mark.parametrize("card_count", [1, 30])
def test_page_renders_a_network_without_arcs(open_report, card_count):
    page = open_report(build_random_result([()] * card_count))
    assert_no_card_overlap(page, card_count)
    assert "No arcs" in page.inner_text("#panel")


def test_narrow_viewport_has_no_horizontal_overflow(open_report, learned_result):
    page = open_report(learned_result, 360, 700)
    select_variable(page, "fault")
    for text in iterate_tab_texts(page):
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert not {"undefined", "null", "NaN", "false"} & set(text.split())


def test_dense_network_opens_on_its_strongest_arcs_and_the_slider_adds_the_others(open_report):
    result = build_dense_result([2] * 25, 8)
    page = open_report(result)
    page.select_option("#view", label="Full network")
    assert_no_card_overlap(page, 25)
    assert (page.locator("#scene .arc").count(), page.inner_text("#arc-count")) == (37, "37 of 164 arcs")
    select_variable(page, "v12")
    assert page.locator("#scene .arc.selected").count() == 16
    page.get_by_label("Arcs shown").press("End")
    assert page.locator("#scene .arc").count() == len(result.arcs) == 164
