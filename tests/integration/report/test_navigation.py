"""Search, stable rows, zoom keys and a phone's window, in Chromium."""

import numpy as np
import pytest

from tests.support.browser import open_list_view, reload_page, select_variable
from tests.support.inference import get_example_path
from tests.support.report import build_chain, build_random_result, set_target
from tests.support.storage import load_result

pytestmark = pytest.mark.slow

# The size on the screen of each visible text, and whether an ancestor cuts off a percentage.
_MEASURE_TEXT_SCRIPT = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), texts = [];
  while (walker.nextNode()) {
    const node = walker.currentNode.parentElement, text = walker.currentNode.data.trim();
    if (!text || !node.checkVisibility()) continue;
    const scene = node.closest("#scene"), scale = scene ? new DOMMatrix(scene.style.transform).a : 1;
    const clip = node.closest(".state, .watched td, .scroll-container");
    const isCut = node.getBoundingClientRect().right > clip?.getBoundingClientRect().right + 1;
    texts.push([text, parseFloat(getComputedStyle(node).fontSize) * scale, isCut]);
  }
  return texts;
}"""


@pytest.fixture(scope="module")
def city_page(open_shared_report):
    states = [[f"city {index}" for index in range(100)], ["no", "yes"]]
    result = build_random_result(build_chain(2), names=["city", "late"], states=states)
    return open_shared_report(set_target(result, "late"))


@pytest.fixture(scope="module")
def chain_page(open_shared_report):
    return open_shared_report(set_target(build_random_result(build_chain(200)), "v50"))


def list_visible_cards(page):
    script = """cards => cards.filter(card => {
        const [box, area] = [card, card.closest("#canvas")].map(node => node.getBoundingClientRect());
        return box.left >= area.left && box.right <= area.right
            && box.top >= area.top && box.bottom <= area.bottom;
    }).map(card => card.firstChild.textContent)"""
    return set(page.locator("#scene .card").evaluate_all(script))


@pytest.mark.parametrize("view", ["neighborhood", "full"])
def test_search_shows_the_neighbors_of_a_variable_that_is_already_drawn(chain_page, view):
    page = reload_page(chain_page, f"#view={view}")
    assert page.locator("#scene .name", has_text="v45").count() == 1
    select_variable(page, "v45")
    assert list_visible_cards(page) >= {"v44", "v45", "v46"}


def test_search_finds_a_state_and_enter_assumes_it(city_page):
    page = reload_page(city_page)
    page.fill("#search input", "Y 87")
    assert page.locator("#search [role=option]").all_inner_texts() == ["city = city 87"]
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    assert page.text_content(".chip") == "city = city 87×"


def test_filter_narrows_many_states_and_survives_evidence(city_page):
    page = reload_page(city_page, "#select=city")
    page.get_by_label("Filter 100 states").fill("99")
    page.click("#panel .state:visible")
    assert page.locator("#panel .state:visible .label").all_inner_texts() == ["city 99"]
    assert page.text_content(".chip") == "city = city 99×"


@pytest.mark.parametrize("area", ["#scene", "#list"])
def test_second_click_at_the_same_position_removes_the_same_state(city_page, area):
    page = reload_page(city_page, "#given.late=yes")
    if area == "#list":
        open_list_view(page)
    rows = page.locator(f'{area} .bars[data-variable="0"] .state')
    labels = rows.locator(".label").all_inner_texts()
    for index in (0, 4, 2):
        box = rows.nth(index).bounding_box()
        for chip_count in (2, 1):
            page.mouse.click(box["x"] + 10, box["y"] + 5)
            assert page.locator(".chip").count() == chip_count
            assert rows.locator(".label").all_inner_texts() == labels
            assert rows.nth(index).bounding_box() == pytest.approx(box, abs=0.5)


def test_cards_stay_still_when_the_evidence_strip_grows(open_report):
    page = open_report(load_result(get_example_path("asia")), width=900)
    card, strip = page.locator("#scene .card").last, page.locator("#evidence")
    box, strip_height = card.bounding_box(), strip.bounding_box()["height"]
    page.locator('#scene [data-state="0"]').evaluate_all("rows => rows.forEach(row => row.click())")
    page.evaluate("new Promise(resolve => requestAnimationFrame(() => requestAnimationFrame(resolve)))")
    assert strip.bounding_box()["height"] > strip_height
    assert card.bounding_box() == pytest.approx(box, abs=0.5)


def test_plus_and_minus_zoom_anywhere_but_in_a_text_field(city_page):
    page = reload_page(city_page)
    card = page.locator("#scene .card").first
    width = card.bounding_box()["width"]
    steps = [("body", "+", 1.3), ("#panel", "-", 1), ("#view", "-", 1 / 1.3), ("#search input", "+", 1 / 1.3)]
    for selector, key, factor in steps:
        page.press(selector, key)
        assert card.bounding_box()["width"] == pytest.approx(factor * width, abs=1)


def assert_legible_text(page):
    texts = page.evaluate(_MEASURE_TEXT_SCRIPT)
    assert [text for text, size, _ in texts if size < 10] == []
    assert [text for text, _, is_cut in texts if is_cut and text == "100%"] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_phone_shows_legible_text_and_entire_percentages_on_every_tab(open_report, learned_result):
    page = open_report(learned_result, 390, 800, "#given.alarm=on&do=alarm&select=alarm")
    for tab in page.get_by_role("tab").all():
        tab.click()
        assert_legible_text(page)


def test_phone_opens_a_large_graph_legibly_at_the_target_and_keeps_it_visible(open_report):
    page = open_report(set_target(load_result(get_example_path("alarm")), "CO"), 390, 800, "#view=full")
    assert_legible_text(page)
    assert "CO" in list_visible_cards(page)
    select_variable(page, "HR")
    page.locator("#panel .state").first.click()
    assert_legible_text(page)
    page.evaluate("scrollTo(0, 600)")
    watched, panel = (page.locator(selector).bounding_box() for selector in ("#watched", "#panel"))
    assert 0 <= watched["y"] < panel["y"] - watched["height"]
    assert np.isclose(watched["width"], 390)
