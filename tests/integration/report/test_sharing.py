"""The scenario in the address, the saved copy, the picture and the printout, in Chromium."""

import io
from dataclasses import replace
from urllib.parse import parse_qsl, urlencode, urlsplit

import numpy as np
import pypdfium2
import pytest
from PIL import Image

import bnspark
from tests.support.browser import (
    click_state,
    download_bytes,
    read_copied_text,
    read_watched_values,
    reload_page,
    select_variable,
)
from tests.support.report import SPECIAL_NAMES, build_chain, build_random_result, build_special_name_result

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shared_page(open_shared_report, learned_result):
    return open_shared_report(learned_result)


def read_scenario(page):
    """Return the active tab, the panel's title and the evidence."""
    chips = [text.removesuffix("×") for text in page.locator(".chip").all_text_contents()]
    return page.inner_text("[role=tab][aria-selected=true]"), page.text_content("#panel h2"), chips


def export_scenario(page, label):
    page.get_by_role("button", name="Share").click()
    return download_bytes(page, page.get_by_role("button", name=label))


def test_back_and_forward_step_through_evidence_selection_and_tab(shared_page, learned_result):
    page, alarm = reload_page(shared_page), learned_result.network.names.index("alarm")
    click_state(page, alarm, learned_result.network.states[alarm].index("on"))
    select_variable(page, "heat")
    page.get_by_role("tab", name="Arcs").click()
    page.wait_for_url("**/*#tab=arcs*")
    scenarios = [("Arcs", "heat"), ("Network", "heat"), ("Network", "Overview")]
    for scenario in scenarios:
        assert read_scenario(page) == (*scenario, ["alarm = on"])
        page.go_back()
    assert read_scenario(page) == ("Network", "Overview", [])
    page.go_forward()
    assert read_scenario(page) == ("Network", "Overview", ["alarm = on"])


def test_copied_link_restores_the_scenario_and_its_answer(shared_page, result_directory):
    page = reload_page(shared_page, "#tab=target&select=season&given.alarm=on&given.heat=%3C20&do=heat")
    page.get_by_role("button", name="Share").click()
    link = read_copied_text(page, page.get_by_role("button", name="Copy the link").click)
    reload_page(page, "#" + urlsplit(link).fragment)
    assert read_scenario(page) == ("Drivers", "season", ["alarm = on", "heat is set to <20"])
    with pytest.warns(bnspark.AnswerWarning):
        expected = bnspark.load(result_directory).query("fault", {"alarm": "on"}, do={"heat": "<20"})
    assert [line[-1] for line in read_watched_values(page)] == pytest.approx(list(expected.values()))


def test_invalid_address_is_reported_and_the_valid_part_applies(shared_page):
    invalid = {"given.<img src=x>": "a", "given.season": "spring", "above.heat": "NaN", "tab": "__proto__"}
    page = reload_page(shared_page, "#" + urlencode(invalid | {"given.alarm": "on", "view": "pair"}) + "&%")
    assert read_scenario(page) == ("Network", "Overview", ["alarm = on"])
    assert "evidence on 3 variables" in page.inner_text("#scenario-notice")


def test_saved_copy_opens_on_its_scenario_and_keeps_user_text_as_text(open_report):
    page = open_report(build_special_name_result())
    select_variable(page, SPECIAL_NAMES[0])
    page.locator("#panel .state").nth(1).click()
    expected = ("Network", SPECIAL_NAMES[0], [f"{SPECIAL_NAMES[0]} = {SPECIAL_NAMES[1]}"])
    saved = export_scenario(page, "Save a copy")
    assert b"<img" not in saved
    copy = open_report(saved)
    assert read_scenario(copy) == expected
    copy.get_by_role("button", name="Clear").click()
    assert read_scenario(open_report(export_scenario(copy, "Save a copy")))[2] == []
    copy.go_back()
    assert read_scenario(copy) == expected


def test_address_and_saved_copy_name_a_masked_state_by_its_placeholder(open_report, tmp_path):
    result = build_random_result([()], names=["site"], states=[["north", "555-0100"]])
    bnspark.Model(replace(result, counts=(np.array([2000, 3]),))).export(tmp_path / "masked.html")
    page = open_report((tmp_path / "masked.html").read_bytes())
    click_state(page, 0, 1)
    assert b"555-0100" not in export_scenario(page, "Save a copy")
    assert dict(parse_qsl(urlsplit(page.url).fragment))["given.site"] == "(rare 1)"


def test_picture_has_the_entire_graph_whatever_the_zoom(open_report):
    result = build_random_result(build_chain(3), names=["a\x01<b>", "\ud800&", "c"])
    page = open_report(result, fragment="#given.c=s0")
    fitted = Image.open(io.BytesIO(export_scenario(page, "Save a picture"))).convert("RGB")
    for _ in range(3):
        page.keyboard.press("+")
    zoomed = Image.open(io.BytesIO(export_scenario(page, "Save a picture"))).convert("RGB")
    assert np.array_equal(fitted, zoomed)
    pixel_counts = {color: count for count, color in fitted.getcolors(1 << 24)}
    bar_color, evidence_color = (0xB9, 0xD6, 0xF5), (0xFF, 0xF4, 0xDC)
    assert min(pixel_counts[bar_color], pixel_counts[evidence_color]) > 1000


def read_pdf_pages(page):
    document = pypdfium2.PdfDocument(page.pdf(format="A4"))
    return [" ".join(sheet.get_textpage().get_text_bounded().split()) for sheet in document]


def test_pdf_has_the_scenario_every_tab_and_the_selected_cpd(shared_page):
    page = reload_page(shared_page, "#tab=run&select=fault&given.alarm=on")
    texts = read_pdf_pages(page)
    assert "What if alarm = on" in texts[0]
    headings = [
        "Probability table",
        "Overview",
        "Confusion matrix",
        "Strength, bits",
        "ticket Ignored",
        "Stages",
    ]
    assert [text for text in (*headings, "Keyboard", "Model check") if text not in " ".join(texts)] == []
    assert page.locator("[role=tabpanel]:visible").count() == 1


def test_pdf_has_the_uncropped_graph_and_every_paged_row(open_report):
    names = [f"node{index:02}x" for index in range(60)]
    parents = [(), *(((child - 1) // 3,) for child in range(1, 60))]
    page = open_report(build_random_result(parents, names=names), fragment="#view=full")
    for _ in range(5):
        page.keyboard.press("+")
    texts = read_pdf_pages(page)
    assert all(name in texts[0] for name in names)
    assert " ".join(texts).count("Reversible") == 59
    page.get_by_role("tab", name="Arcs").click()
    assert page.locator("#arcs-tab tbody tr").count() == 50


def test_pdf_scales_a_wide_table_to_the_paper(open_report):
    page = open_report(build_random_result(build_chain(2), [2, 20]), fragment="#select=v1")
    assert " ".join(f"s{state}" for state in range(20)) in " ".join(read_pdf_pages(page))
