import numpy as np
import pytest

import bnspark
from bnspark.errors import DataError
from bnspark.persistence.formats import read_network, read_network_file, write_network
from tests.support.exchange import build_random_network

NET = r"""% A comment with "a quote and { a brace
net { node_size = (80 40); HR_Desc = "50% done; {really}"; }
discrete node load { label = "\""; states = ("" "" ""); subtype=interval; state_values=(0 5 10 inf); }
node alarm { states = ("" ""); subtype = boolean; }
node fault { states = ("no, never" "yes (\"100%\")"); }
potential (load) { }
potential (alarm|) { data = (1 1); experience = 10; }
potential (fault | alarm load) {
  model_nodes = (); model_data = (Distribution (1, 1));
  data = (((0.1 0.9)  % alarm=false load=0 - 5
           (2e-1 .8) (0.3 0.7))
          ((0.4 0.6) (0.5 0.5) (1 0)));
  experience = ((1 2 3) (4 5 6));
}
"""
DIAGRAM = """class picnic {
  inputs = (); outputs = ();
  node rain { states = ("no" "yes"); }
  utility comfort { }
  decision tent { states = ("leave" "take"); }
  potential (rain) { data = (0.75 0.25); }
  potential (tent | rain) { }
  potential (comfort | rain tent) { data = ((10 8) (-20 5)); }
}
"""
GAUSSIAN = """net { }
node shift { states = ("day" "night"); }
continuous node load { }
continuous node heat { }
potential (shift) { data = (0.25 0.75); }
potential (load) { data = normal(10, 4); }
potential (heat | load shift) { data = (normal(1 + 2 * load, 1) normal(-3 - 0.5*load, 0.25)); }
"""


def test_hugin_reads_comments_escapes_subtypes_and_defaults():
    network = read_network("unnamed", NET.encode())
    assert network.states == (
        ("0 - 5", "5 - 10", "10 - inf"),
        ("false", "true"),
        ("no, never", 'yes ("100%")'),
    )
    load, alarm, fault = network.to_tables()
    np.testing.assert_allclose([*load, *alarm], [1 / 3] * 3 + [0.5] * 2)
    assert network.parents[2] == (1, 0)
    assert fault[..., 0].tolist() == [[0.1, 0.2, 0.3], [0.4, 0.5, 1]]


@pytest.mark.parametrize("suffix", [None, ".net", ".xdsl"])
def test_hugin_diagram_is_read_and_round_trips(suffix):
    file = read_network_file("n", DIAGRAM.encode())
    if suffix:
        file = read_network_file("n", write_network(suffix, file.network, (), None, file.decision_problem))
    (utility,) = file.decision_problem.utilities
    assert file.decision_problem.decisions == {1: (0,)}
    assert (utility.name, utility.parents, utility.table.tolist()) == ("comfort", (0, 1), [[10, 8], [-20, 5]])


def test_hugin_continuous_nodes_become_conditional_gaussian_cpds(tmp_path):
    (tmp_path / "n.net").write_text(GAUSSIAN)
    bnspark.load(tmp_path / "n.net").export(tmp_path / "copy.net")
    for name in ("n.net", "copy.net"):
        form = read_network(name, (tmp_path / name).read_bytes()).cpds[2].to_linear_form()
        np.testing.assert_allclose(
            [form.intercepts, form.slopes[:, 0], form.variances], [[1, -3], [2, -0.5], [1, 0.25]]
        )
    rows = bnspark.load(tmp_path / "n.net").sample(20_000, seed=1)
    assert rows["heat"].mean() == pytest.approx(0.25 * 21 + 0.75 * -8, abs=0.4)


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (NET, "(load) { }", "(load) { model_data = (Normal (0, 1)); }", "line 6: 'load' has an expression"),
        (NET, "node alarm", "function alarm", "line 4: 'alarm' is a function node"),
        (NET, "node alarm", "instance alarm : Other ()", "line 4: .*Instances of classes"),
        (NET, "(alarm|)", "(alarm load|)", "line 7: expected one variable"),
        (NET, "(1 0)));", "(1 0));", "line 10: expected a list in balanced"),
        (NET, "(1 0)", "(1)", "line 8: .* has 11 numbers, expected 12"),
        (NET, "(0.3 0.7)", "(0.3 0.3)", "line 8: .* sum to 0.6"),
        (NET, "6));\n}", "6));", "ends inside a block"),
        (NET, "potential (load) { }", "", "'load' has no table"),
        (GAUSSIAN, "2 * load", "load * load", "line 7: the mean .* not linear"),
        (GAUSSIAN, "(10, 4)", "(10, 0)", "line 6: the variance of 'load'"),
        (GAUSSIAN, "(shift)", "(shift | load)", "line 5: the continuous node 'load' is a parent"),
    ],
)
def test_hugin_rejects_invalid_or_unsupported_content(text, old, new, message):
    with pytest.raises(DataError, match=message):
        read_network("n.net", text.replace(old, new).encode())


def test_pgmpy_reads_a_parent_whose_name_ends_in_node():
    from pgmpy.readwrite import NETReader

    network = build_random_network(0, {f"{prefix}_node": ["a", "b"] for prefix in "pqrstu"})
    assert max(map(len, network.parents)) > 1
    assert NETReader(string=write_network(".net", network).decode()).variable_names == list(network.names)


@pytest.mark.parametrize("suffix", [".net", ".uai"])
def test_files_that_pyagrum_writes_have_the_same_probabilities(suffix, tmp_path):
    import pyagrum as gum

    gum.initRandom(1)
    reference = gum.fastBN("a[2]->c[2]<-b[3];d[4]->c->e[3]")
    gum.saveBN(reference, str(path := tmp_path / f"n{suffix}"))
    network = read_network("unnamed", path.read_bytes())
    for child, (name, parents) in enumerate(zip(network.names, network.parents, strict=True)):
        axes = [network.names[member] for member in (child, *reversed(parents))]
        np.testing.assert_allclose(
            network.cpds[child].to_table(), reference.cpt(name).reorganize(axes).toarray(), atol=1e-5
        )
