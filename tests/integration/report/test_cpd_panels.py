"""Structured CPDs in the report page: exact answers, and how a variable's panel shows each kind."""

from dataclasses import replace

import numpy as np
import pytest

from bnspark.core.cpds.decision_tree import DecisionTree
from bnspark.core.cpds.noisy_max import NoisyMaxCPD
from bnspark.core.cpds.structured import AdditiveCPD, Term, TreeCPD
from bnspark.core.result import TabularApproximation
from tests.support.browser import locate_state_button, open_list_view, read_bars, read_table, select_variable
from tests.support.report import build_result, build_term, compute_joint, compute_marginals

pytestmark = pytest.mark.slow

_ROOTS = [[0.5, 0.5], [0.2, 0.3, 0.5]]
# If v0 is s0: leaf 0. Otherwise, if v1 is s1: leaf 1, and else leaf 2.
_TREE = DecisionTree(*(np.array(array, np.int32) for array in ([0, 1], [0, 2, 5], [~0, 1, ~2, ~1, ~2])))
_TREE_CPD = TreeCPD((2, 3, 2), (Term(_TREE, np.array([[0.9, 0.1], [0.6, 0.4], [0.25, 0.75]])),))


def open_cpd_panel(open_report, result):
    page = open_report(result)
    select_variable(page, "v2")
    return page


def test_exact_bars_equal_brute_force_for_each_kind_of_cpd(open_report):
    random = np.random.default_rng(0)
    shapes = {(): [4], (0,): [3, 4], (1,): [2, 4], (1, 0): [2, 3, 4]}
    additive = AdditiveCPD(
        (3, 2, 4), tuple(build_term(axes, random.normal(size=shape)) for axes, shape in shapes.items())
    )
    effects = [np.vstack([[0, 0, 1], random.dirichlet(np.ones(3), size - 1)]) for size in (2, 4)]
    noisy_max = NoisyMaxCPD.from_effects(np.array([0.0, 0.1, 0.9]), effects, [2, 0, 1])
    result = build_result([(), (), (0, 1), (1, 2), (0, 3)], [*_ROOTS, _TREE_CPD, additive, noisy_max])
    page, joint, likelihoods = open_list_view(open_report(result)), compute_joint(result.network), {}
    for variable, state in [(4, 0), (2, 1), (1, 2)]:
        locate_state_button(page, variable, state).click()
        likelihoods[variable] = np.eye(joint.shape[variable])[state]
        for bars, expected in zip(
            read_bars(page).values(), compute_marginals(joint, likelihoods), strict=True
        ):
            assert list(bars.values()) == pytest.approx(expected, abs=1e-12)
    assert "Approximate" not in page.inner_text("#evidence")


def test_tree_is_shown_as_rules_with_row_counts(open_report):
    counts = (np.array([60, 140]), np.array([50, 40, 110]), np.arange(12).reshape(2, 3, 2) * 10)
    result = replace(build_result([(), (), (0, 1)], [*_ROOTS, _TREE_CPD]), counts=counts)
    page = open_cpd_panel(open_report, result)
    assert page.inner_text("#cpd h3") == "Decision tree"
    assert read_table(page, "#cpd") == [
        ["v0 is s1 and v1 is s0 s2", "25.0%", "75.0%", "340"],
        ["v0 is s1 and v1 is s1", "60.0%", "40.0%", "170"],
        ["v0 is s0", "90.0%", "10.0%", "150"],
    ]


def test_tree_has_no_row_counts_if_the_counted_table_omits_a_parent(open_report):
    result = replace(
        build_result([(), (), (0, 1)], [*_ROOTS, _TREE_CPD]),
        counts=(np.ones(2, int), np.ones(3, int), np.ones((2, 2), int)),
        approximations={2: TabularApproximation((0,), np.full((2, 2), 0.5))},
    )
    assert read_table(open_cpd_panel(open_report, result), "#cpd")[0] == ["v0 is s0", "90.0%", "10.0%"]


def test_additive_cpd_is_shown_as_factors_on_the_odds(open_report):
    interaction = np.zeros((2, 3, 2))
    interaction[1, 0, 1] = 1
    terms = (
        build_term((), [3, 0]),
        build_term((0,), [[0, 0], [0, np.log(16)]]),
        build_term((0, 1), interaction),
    )
    page = open_cpd_panel(
        open_report, build_result([(), (), (0, 1)], [*_ROOTS, AdditiveCPD((2, 3, 2), terms)])
    )
    assert page.inner_text("#cpd h3") == "Additive model"
    assert page.locator("#cpd summary").all_inner_texts() == ["v0", "v0 × v1"]
    *main_effects, largest_interaction = read_table(page, "#cpd")[:3]
    assert main_effects == [["s0", "×0.25"], ["s1", "×4"]]
    assert largest_interaction == ["v0 is s1 and v1 is s0", f"×{np.exp(1 - 0.5 * 0.2):.2f}"]
    page.select_option("#cpd select", "s0")
    assert read_table(page, "#cpd")[:2] == [["s0", "×4"], ["s1", "×0.25"]]


def test_noisy_or_is_shown_as_a_leak_and_link_probabilities(open_report):
    effects = [np.array([[1, 0], [0.2, 0.8]]), np.array([[0.7, 0.3], [1, 0], [0, 1]])]
    cpd = NoisyMaxCPD.from_effects(np.array([0.99, 0.01]), effects)
    page = open_cpd_panel(open_report, build_result([(), (), (0, 1)], [*_ROOTS, cpd]))
    assert page.inner_text("#cpd h3") == "Noisy-OR"
    assert [(cause, probability) for cause, _, probability in read_table(page, "#cpd")] == [
        ("Leak: causes outside the network", "1.0%"),
        ("v0 is s1", "80.0%"),
        ("v1 is s0", "30.0%"),
        ("v1 is s2", "100%"),
    ]
