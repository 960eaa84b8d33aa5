import json
from dataclasses import replace

import numpy as np
import pytest

from bnspark.cli import main
from bnspark.core.cpds.tabular import to_tabular_cpds
from bnspark.core.network import Network
from bnspark.evaluation.comparison import StateChange, compare_results
from bnspark.persistence.loading import create_result
from tests.support.exchange import MACHINES, build_random_network
from tests.support.results import build_structured_result


def create_uniform_result(names, *arcs):
    parents = tuple(tuple(names.index(arc[0]) for arc in arcs if arc[1] == name) for name in names)
    cpts = tuple(np.full((2,) * (len(family) + 1), 0.5) for family in parents)
    return create_result(Network.from_tables(tuple(names), (("0", "1"),) * len(names), parents, cpts))


def create_two_variable_result(parents, first, second, states=("0", "1")):
    return create_result(
        Network.from_tables(("a", "b"), (("0", "1"), states), parents, (np.array(first), np.array(second)))
    )


def test_shd_is_zero_for_reversal_within_equivalence_class():
    actual = compare_results(
        create_uniform_result("abc", "ab", "bc"), create_uniform_result("cba", "ba", "bc")
    )
    assert (actual.shd, actual.added, actual.removed, actual.reversed) == (0, (), (), (("b", "a"),))
    assert "cannot tell" in str(actual)


def test_shd_counts_both_arcs_of_new_collider():
    actual = compare_results(
        create_uniform_result("abcde", "ab", "bc", "de"), create_uniform_result("abcde", "ab", "cb", "ad")
    )
    assert actual.shd == 4
    assert (actual.added, actual.removed, actual.reversed) == ((("a", "d"),), (("d", "e"),), (("c", "b"),))


def test_shd_counts_arcs_of_added_and_removed_variables():
    actual = compare_results(
        create_uniform_result("abc", "ab", "bc"), create_uniform_result("abd", "ab", "db")
    )
    assert (actual.variables_added, actual.variables_removed, actual.shd) == (("d",), ("c",), 3)
    assert compare_results(create_uniform_result("ab", "ab"), create_uniform_result("cd")).shd == 1


def test_states_are_matched_by_name():
    first = create_two_variable_result(((), (0,)), [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], ("x", "y"))
    second = create_two_variable_result(
        ((), (0,)), [0.5, 0.5], [[0.1, 0.0, 0.9], [0.5, 0.2, 0.3]], ("y", "z", "x")
    )
    actual = compare_results(first, second)
    assert actual.states_changed == (StateChange("b", ("z",), ()),)
    assert [vars(change) for change in actual.moved] == [
        {
            "variable": "b",
            "state": "y",
            "given": {"a": "1"},
            "before": 0.8,
            "after": 0.5,
            "beyond_chance": True,
        }
    ]


def test_probabilities_are_compared_across_a_reversed_arc():
    forward = create_two_variable_result(((), (0,)), [0.5, 0.5], [[0.9, 0.1], [0.3, 0.7]])
    assert (
        compare_results(
            forward, create_two_variable_result(((1,), ()), [[0.75, 0.25], [0.125, 0.875]], [0.6, 0.4])
        ).moved
        == ()
    )
    (change,) = compare_results(
        forward, create_two_variable_result(((1,), ()), [[0.75, 0.25], [0.5, 0.5]], [0.6, 0.4])
    ).moved
    assert (change.variable, change.given) == ("a", {"b": "1"})
    assert (change.before, change.after) == pytest.approx((0.125, 0.5))


@pytest.mark.parametrize("seed", range(5))
def test_comparison_ignores_parent_order(seed):
    network = build_random_network(seed, {"a": "xy", "b": "xyz", "c": "wxyz", "d": "xy", "e": "xyz"})
    cpts = tuple(np.moveaxis(cpt.T, 0, -1) for cpt in network.to_tables())
    reordered = replace(
        network, parents=tuple(family[::-1] for family in network.parents), cpds=to_tabular_cpds(cpts)
    )
    assert (
        str(compare_results(create_result(network), create_result(reordered)))
        == "Structural Hamming distance: 0."
    )


def test_significant_change_ranks_above_larger_insignificant_change():
    first = create_two_variable_result(((), (0,)), [0.999, 0.001], [[0.5, 0.5], [0.5, 0.5]])
    second = create_two_variable_result(((), (0,)), [0.999, 0.001], [[0.6, 0.4], [0.75, 0.25]])
    assert [change.given for change in compare_results(first, second, top=1).moved] == [{"a": "1"}]
    counted = replace(second, counts=(np.array([1000, 1]), np.array([[600, 400], [1, 0]])))
    moved = compare_results(first, counted).moved
    assert [(change.given, change.beyond_chance) for change in moved] == [
        ({"a": "0"}, True),
        ({"a": "1"}, False),
    ]


def test_a_cpd_that_cannot_be_expanded_is_compared_given_the_parents_of_its_table():
    before = build_structured_result()
    assert compare_results(before, before).moved == ()
    *cpds, additive = before.network.cpds
    first, *others = additive.terms
    shifted = first._replace(values=first.values + np.array([[0, 0], [0, 0], [2, -2]]))
    after = replace(
        before, network=replace(before.network, cpds=(*cpds, replace(additive, terms=(shifted, *others))))
    )
    actual = compare_results(before, after, top=3)
    assert actual.not_compared == () and actual.moved[0].beyond_chance
    assert {(change.variable, *change.given, change.given["x0"]) for change in actual.moved} == {
        ("additive", "x0", "x2", "c")
    }

    change, random = actual.moved[0], np.random.default_rng(0)
    states = [random.choice(3, 20_000, p=cpd.to_table()) for cpd in cpds[:30]]
    states[0], states[2] = 2, "abc".index(change.given["x2"])
    for result, probability in ((before, change.before), (after, change.after)):
        expected = result.network.cpds[-1].compute_probabilities(states).mean(axis=0)
        assert probability == pytest.approx(expected[["no", "yes"].index(change.state)], abs=0.02)


def test_compare_command_prints_json_and_writes_picture(tmp_path, capsys):
    later, picture = tmp_path / "later.bif", tmp_path / "difference.dot"
    later.write_text(MACHINES.read_text().replace("table 0.6, 0.4", "table 0.2, 0.8"))
    command = ["compare", str(MACHINES), str(later), "--json", "--picture", str(picture)]
    assert main(command) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer["shd"] == 0
    assert answer["moved"] == [
        {"variable": "shift", "state": "day", "given": {}, "before": 0.6, "after": 0.2, "beyond_chance": True}
    ]
    assert "digraph" in picture.read_text()
    assert main(command) == 2
    assert main([*command, "--overwrite"]) == 0
    assert main([*command[:3], "--overwrite"]) == main([*command[:3], "--top", "-1"]) == 2
