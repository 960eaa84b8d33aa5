"""Lags and delays in the report and the pictures of a dynamic network and of an event log."""

from dataclasses import replace

import numpy as np
import pytest

from bnspark.core.dynamics import Dynamics, create_lagged_copy
from bnspark.core.events import EventFormat, EventModel, EventResult, TriggerArc, create_event_graph
from bnspark.core.variables import ColumnEncoding, Treatment
from bnspark.report.pictures import render_difference, render_picture
from tests.support.browser import read_table, read_watched_values, select_variable
from tests.support.report import build_result, set_target


@pytest.fixture(scope="module")
def dynamic_result():
    """x drives y at the lags 0 and 2, y drives x at lag 1, and x follows its previous value."""
    names = ["x", "y", "x[t-1]", "y[t-1]", "x[t-2]", "y[t-2]"]
    cpt = [[[0.9, 0.1], [0.7, 0.3]], [[0.4, 0.6], [0.2, 0.8]]]
    cpts = [cpt, cpt, [[0.8, 0.2], [0.2, 0.8]], *[[0.5, 0.5]] * 3]
    result = build_result([(2, 3), (0, 4), (4,), (), (), ()], cpts, names)
    current = result.columns[:2]
    return replace(
        set_target(result, "x"),
        columns=(*current, *(create_lagged_copy(column, lag) for lag in (1, 2) for column in current)),
        arcs=tuple(replace(arc, compelled=True) for arc in result.arcs if arc.target < 2),
        dynamics=Dynamics("time", None, 2, 300.0, has_timestamps=True),
    )


def test_picture_draws_each_column_once_with_lags_on_the_arcs(dynamic_result):
    source = render_picture(dynamic_result, "dot").decode()
    labels = {
        line.split(" [")[0].strip(): line.split('label=" ')[1] for line in source.splitlines() if "->" in line
    }
    assert labels == {'"x" -> "x"': 'lag 1"];', '"y" -> "x"': 'lag 1"];', '"x" -> "y"': 'lags 0, 2"];'}
    svg = render_picture(dynamic_result, "svg").decode()
    assert (svg.count('class="node"'), svg.count('class="edge"')) == (2, 3)


def test_difference_picture_draws_each_column_once(dynamic_result):
    arcs = tuple(arc for arc in dynamic_result.arcs if arc.source != 4)
    source = render_difference(dynamic_result, replace(dynamic_result, arcs=arcs), "dot").decode()
    assert "[t-" not in source
    assert any('"x" -> "y"' in line and 'label=" − lag 2"' in line for line in source.splitlines())


@pytest.mark.slow
def test_page_draws_each_column_once_with_lags_on_the_arcs(open_report, dynamic_result):
    page = open_report(dynamic_result)
    for view in ("full", "blanket&center=x"):  # Laid out by Graphviz, and by the page.
        page.evaluate("view => { location.hash = `view=${view}`; }", view)
        assert sorted(page.locator("#scene .name").all_inner_texts()) == ["x", "y"]
        assert sorted(page.locator("#scene .arc text").all_text_contents()) == ["lag 1", "lags 0, 2"]
    page.get_by_role("button", name="↻ lag 1").click()
    assert "The parent is 1 step earlier (one step is 5 min)." in page.inner_text("#panel")
    page.get_by_role("tab", name="Arcs").click()
    lags = {row[0]: row[1] for row in read_table(page, "#arcs-tab")}
    assert lags == {"x[t-1] → x": "1", "y[t-1] → x": "1", "x → y": "0", "x[t-2] → y": "2"}


@pytest.mark.slow
def test_evidence_at_an_earlier_step_passes_through_the_initial_network(open_report, dynamic_result):
    page = open_report(dynamic_result)
    select_variable(page, "x")
    page.click('#panel .bars[data-variable="4"] [data-state="1"]')
    assert read_watched_values(page)[1] == pytest.approx([0.45, 0.2 * 0.2 + 0.8 * 0.7])


@pytest.fixture(scope="module")
def event_result():
    """power -> link, a cycle between link and <b>, and an isolated type that is named like a column."""
    names = ("power", "link", "<b>", "time")
    arcs = tuple(
        TriggerArc(
            source,
            target,
            True,
            delay,
            delay=delay,
            delay_lower=2.0,
            delay_upper=900.0,
            branching_ratio=0.8,
            attributed_fraction=0.4,
        )
        for source, target, delay in [(0, 1, 12.0), (1, 2, 210.0), (2, 1, 5.0)]
    )
    log_format = EventFormat("alarm", "time", None, True, None, 1.0, 1.0, 60.0)
    fractions = (1.0, 0.1, 0.6, 1.0), (0.0, 0.1, 0.0, 0.0)
    events = EventModel(log_format, names, (), np.zeros((0, 2), int), (1000, 2000, 500, 30), *fractions)
    holdout = {"rows": 400, "log_likelihood": -7.5, "baseline_log_likelihood": -9.25}
    manifest = {"settings": {}, "rows": 3530, "holdout": holdout}
    columns = (ColumnEncoding("time", (), Treatment.TIME),)
    return EventResult(create_event_graph(names, arcs), columns, arcs, manifest=manifest, events=events)


def test_picture_of_an_event_log_has_delays_on_the_arcs(event_result):
    svg = render_picture(event_result, "svg").decode()
    assert [label for label in ("12 s", "3.5 min", "5 s", "median delay") if label not in svg] == []


@pytest.mark.slow
def test_page_of_an_event_log_has_delays_and_no_what_if(open_report, event_result):
    page = open_report(event_result)
    assert sorted(page.locator("#scene .arc text").all_text_contents()) == ["12 s", "3.5 min", "5 s"]
    assert page.locator("#evidence").is_hidden()
    assert page.locator("#panel .ranking").first.inner_text().split()[:2] == ["power", "800"]
    page.locator("#scene .arc text").get_by_text("5 s").click()
    assert page.inner_text("#panel h2") == "<b> → link"
    assert "Nine in ten delays are from 2 s to 15 min." in page.inner_text("#panel")
    select_variable(page, "<b>")
    assert read_table(page, "#panel") == [["link", "3.5 min", "40.0%"], ["link", "5 s", "0.8"]]
    page.locator("#scene .name", has_text="time").click(modifiers=["Shift"])
    assert "Neither was found to trigger the other" in page.inner_text("#panel")
    page.pdf()  # Builds every tab.
    text = " ".join(page.locator("main").evaluate("main => main.textContent").split())
    assert "Without arcs it is -9.25." in text
    assert not any(word in text for word in ("undefined", "NaN", "null"))
