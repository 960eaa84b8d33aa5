"""Influence diagrams in the report and the pictures."""

from dataclasses import replace

import numpy as np
import pytest

from bnspark.core.diagram import DecisionProblem, Utility
from bnspark.report.pictures import render_picture
from tests.support.browser import read_table
from tests.support.report import build_result


@pytest.fixture(scope="module")
def diagram_result():
    result = build_result(
        [(), (0,), ()], [[0.7, 0.3], np.eye(2), [0.5, 0.5]], ["rain", "forecast", "umbrella"]
    )
    utility = Utility("comfort", (0, 2), np.array([[100.0, 20], [0, 70]]))
    return replace(result, decision_problem=DecisionProblem({2: (1,)}, (utility,)))


def test_picture_has_information_arcs_and_utilities(diagram_result):
    source = render_picture(diagram_result, "dot").decode()
    assert '"forecast" -> "umbrella" [style="dotted"]' in source
    assert '"comfort" [label="comfort", shape="diamond"' in source
    assert render_picture(diagram_result, "svg").count(b'class="edge"') == 4


@pytest.mark.slow
def test_overview_lists_decisions_and_utilities(open_report, diagram_result):
    page = open_report(diagram_result)
    assert page.inner_text("#scene .decision .name") == "umbrella"
    assert "umbrella. It is made knowing forecast." in page.inner_text("#diagram")
    page.click("#diagram summary")
    page.wait_for_selector("#diagram table")
    assert read_table(page, "#diagram")[1:3] == [["s0", "s1", "20"], ["s1", "s0", "0"]]
