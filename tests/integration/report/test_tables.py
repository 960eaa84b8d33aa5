"""Sorting, filtering, copying and downloading the report's tables, in Chromium."""

import csv
import io
from dataclasses import replace

import numpy as np
import pytest

from tests.support.browser import download_bytes, read_copied_text, read_table, reload_page
from tests.support.report import build_chain, build_random_result, build_result

pytestmark = pytest.mark.slow

# Each label, and its field in a file.
_LABELS = {
    "=1+1": "'=1+1",
    "+A1": "'+A1",
    "-2+3": "'-2+3",
    "@SUM(A1)": "'@SUM(A1)",
    " \t=A1": " \t'=A1",
    'a;=1,"b"': 'a;\'=1,"b"',
    "-5": "-5",
    "[-5, -3)": "[-5, -3)",
    "色泽": "色泽",
}


@pytest.fixture(scope="module")
def chain_page(open_shared_report):
    """The arc from v(i) has the strength 100 i, and that from v0 has none."""
    result = build_result(build_chain(61), [[0.5, 0.5]] + [np.eye(2)] * 60)
    arcs = tuple(replace(arc, strength=100.0 * arc.source or None) for arc in result.arcs)
    return open_shared_report(replace(result, arcs=arcs))


@pytest.fixture(scope="module")
def cpt_result():
    result = build_random_result(build_chain(2), names=["=x", "y"], states=[list(_LABELS), ["-a", "b"]])
    return replace(result, counts=(np.ones(9, int), 1000 * np.arange(18).reshape(9, 2)))


@pytest.fixture(scope="module")
def cpt_page(open_shared_report, cpt_result):
    return open_shared_report(cpt_result)


def download_rows(page, scope):
    content = download_bytes(page, page.locator(scope).get_by_role("button", name="CSV"))
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def read_first_column(page, scope):
    return page.locator(f"{scope} tbody td:first-child").all_text_contents()


def test_sorting_covers_all_pages_and_compares_numbers_by_value(chain_page):
    page = reload_page(chain_page, "#tab=arcs")
    for title, expected in [("Strength, bits", [59, 58]), ("Strength, bits", [1, 2]), ("Arc", range(12))]:
        page.locator("#arcs-tab .sort", has_text=title).click()
        sources = [text.split()[0] for text in read_first_column(page, "#arcs-tab")]
        assert sources[: len(expected)] == [f"v{index}" for index in expected]
    assert page.inner_text("#arcs-tab [aria-sort=ascending]") == "Arc"


@pytest.mark.parametrize(
    ("filters", "sources"),
    [
        ({"Strength, bits": ">5,700"}, [59, 58]),
        ({"Strength, bits": "200..300"}, [3, 2]),
        ({"Strength, bits": "<=1000", "Arc": "v1"}, [10, 9, 1]),
        ({"Strength, bits": "1200", "Direction": "revers"}, [12]),
        ({"Direction": "compelled"}, []),
    ],
)
def test_filters_combine_and_apply_to_the_download(chain_page, filters, sources):
    page = reload_page(chain_page, "#tab=arcs")
    for title, query in filters.items():
        page.get_by_label(f"Filter {title}").fill(query)
    assert page.inner_text("#arcs-tab .match-count") == f"{len(sources)} of 60 lines"
    assert len(read_table(page, "#arcs-tab")) == len(sources)
    assert [row[1] for row in download_rows(page, "#arcs-tab")[1:]] == [f"v{index}" for index in sources]


def test_filter_on_probabilities_is_in_percent(cpt_page, cpt_result):
    page = reload_page(cpt_page, "#select=y")
    page.locator("#cpd").get_by_role("button", name="Filter").click()
    page.get_by_label("Filter b").fill(">40")
    expected = np.array(list(_LABELS))[cpt_result.network.cpds[1].to_table()[:, 1] > 0.4]
    assert read_first_column(page, "#cpd") == expected.tolist() != []


def test_csv_has_exact_values_separate_counts_and_no_formula(cpt_page, cpt_result):
    header, *rows = download_rows(reload_page(cpt_page, "#select=y"), "#cpd")
    assert header == ["'=x", "'-a", "'-a (rows)", "b", "b (rows)", "Rows"]
    assert [row[0].removeprefix("'") if "\t" in row[0] else row[0] for row in rows] == list(_LABELS.values())
    numbers = np.array([row[1:5] for row in rows], float)
    assert numbers[:, ::2].tolist() == cpt_result.network.cpds[1].to_table().tolist()
    assert numbers[:, 1::2].tolist() == cpt_result.counts[1].tolist()


def test_copying_gives_a_cell_for_each_value(cpt_page, cpt_result):
    page = reload_page(cpt_page, "#select=y")
    first, second = cpt_result.network.cpds[1].to_table()[1]
    expected = f"'+A1\t{first:.1%}\t2,000\t{second:.1%}\t3,000\t5,000"
    copied = read_copied_text(page, page.locator("#cpd").get_by_role("button", name="Copy").click)
    assert copied.splitlines()[2] == expected
    page.locator("#cpd tbody tr").nth(1).evaluate("row => getSelection().selectAllChildren(row)")
    assert read_copied_text(page, lambda: page.keyboard.press("Control+c")).splitlines() == [expected]


def test_labels_stay_in_view_while_a_wide_table_scrolls(open_report):
    page = open_report(build_random_result([(), (), (0, 1)], [6, 5, 30]), fragment="#select=v2")
    container = page.locator("#cpd .scroll-container")
    container.evaluate("node => { node.scrollIntoView(); node.scrollTo(600, 60); }")
    page.wait_for_selector("#cpd .has-more-columns")
    area = container.bounding_box()
    first, second, third = (
        page.locator("#cpd tbody tr").last.locator("td").nth(i).bounding_box() for i in range(3)
    )
    assert (first["x"], second["x"]) == pytest.approx((area["x"], area["x"] + first["width"]), abs=1)
    assert third["x"] < area["x"]
    assert page.locator("#cpd thead").bounding_box()["y"] == pytest.approx(area["y"], abs=1)
