"""CPDs other than tables in the formats that declare tables."""

import re
from dataclasses import replace

import numpy as np
import pytest

import bnspark
from bnspark.api.converters import to_pgmpy
from bnspark.core.cpds.decision_tree import DecisionTree
from bnspark.core.cpds.noisy_max import NoisyMaxCPD
from bnspark.core.cpds.structured import AdditiveCPD, Term
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.network import Network
from bnspark.persistence.formats import read_network, write_network
from bnspark.persistence.formats.table_text import format_table_rows
from bnspark.persistence.loading import create_result
from tests.support.results import build_structured_result, get_cpd_content, get_result_content

SUFFIXES = [".bif", ".bifxml", ".xdsl"]


def get_network_content(model):
    content = get_result_content(model.result)
    return content["network"], content["approximations"]


def build_noisy_or_network(strengths, prior=0.1, leak=0.01):
    """Return independent causes of `effect`, whose state "yes" comes first."""
    causes = tuple(range(len(strengths)))
    effects = [np.array([[0, 1], [strength, 1 - strength]]) for strength in strengths]
    return Network(
        (*(f"cause {index}" for index in causes), "effect"),
        (*[("absent", "present")] * len(causes), ("yes", "no")),
        (*[()] * len(causes), causes),
        (
            *[TabularCPD(np.array([1 - prior, prior]))] * len(causes),
            NoisyMaxCPD.from_effects(np.array([leak, 1 - leak]), effects, (1, 0)),
        ),
    )


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_file_holds_the_exact_cpds_and_names_the_approximation(suffix, tmp_path):
    model, path = bnspark.Model(build_structured_result()), tmp_path / f"n{suffix}"
    with pytest.warns(bnspark.AnswerWarning, match="approximations over fewer parents: 'additive'"):
        model.export(path)
    assert path.read_text().count("tabular approximation over 2 of 30 parents") == 1
    loaded = bnspark.load(path)
    assert get_network_content(loaded) == get_network_content(model)
    assert "'additive'. Answers use their exact CPDs" in loaded.manifest["notes"][0]


@pytest.mark.parametrize("suffix", [".bif", ".bifxml"])
def test_pyagrum_reads_the_tabular_form(suffix, tmp_path):
    import pyagrum as gum

    model, path = bnspark.Model(build_structured_result()), tmp_path / f"n{suffix}"
    path.write_bytes(write_network(suffix, model.network, approximations=model.result.approximations))
    reference = gum.loadBN(str(path))
    for name, parents in (("tree", ["x1", "x0"]), ("additive", ["x2", "x0"])):
        expected = model.result.tabular_network.cpds[model.variables.index(name)].to_table()
        assert reference.cpt(name).reorganize([name, *parents]).toarray() == pytest.approx(expected, abs=1e-6)


def test_pgmpy_reads_the_tabular_form_from_bif_and_from_the_converter(tmp_path):
    from pgmpy.readwrite import BIFReader

    model = bnspark.Model(build_structured_result())
    model.save(tmp_path / "model")
    with pytest.warns(bnspark.AnswerWarning, match="approximations over fewer parents: 'additive'"):
        converted = to_pgmpy(model.network, model.result.approximations)
    for reference in (BIFReader(str(tmp_path / "model/network.bif")).get_model(), converted):
        cpd = reference.get_cpds("additive")
        assert cpd.variables == ["additive", "x0", "x2"]
        assert np.moveaxis(cpd.values, 0, -1) == pytest.approx(model.result.approximations[31].table)


def test_a_long_property_is_split_so_that_pyagrum_reads_the_file(tmp_path):
    import pyagrum as gum

    random = np.random.default_rng(0)
    terms = tuple(Term(DecisionTree.from_groups([], []), random.normal(size=(1, 50))) for _ in range(100))
    network = Network(
        ("y",), (tuple(f"s{state}" for state in range(50)),), ((),), (AdditiveCPD((50,), terms),)
    )
    content = write_network(".bif", network)
    assert b"bnspark_cpd_4 =" in content  # Without the split, pyAgrum would end the process.
    (tmp_path / "n.bif").write_bytes(content)
    assert gum.loadBN(str(tmp_path / "n.bif")).cpt("y").toarray() == pytest.approx(
        network.cpds[0].to_table(), abs=1e-6
    )
    assert get_cpd_content(read_network("n.bif", content).cpds[0]) == get_cpd_content(network.cpds[0])


def test_an_edited_table_replaces_the_cpd_with_a_warning(tmp_path):
    result = build_structured_result()
    text = write_network(".bif", result.network, approximations=result.approximations).decode()
    (tmp_path / "n.bif").write_text(re.sub(r"\(c, c\) [^,]+, [^,]+;", "(c, c) 0.25, 0.75;", text))
    with pytest.warns(bnspark.AnswerWarning, match="'additive'. The file does not hold their exact CPDs"):
        model = bnspark.load(tmp_path / "n.bif")
    assert [cpd.kind for cpd in model.network.cpds[-2:]] == ["tree", "table"]
    assert model.query("additive", {"x0": "c", "x2": "c"})["yes"] == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("%22x1%22", "%22x9%22"),
        ("%22axes%22:[0", "%22axes%22:[7"),
        ("%22branches%22:[", "%22branches%22:[0,"),
        ("arrays", "x"),
    ],
)
def test_an_invalid_cpd_property_is_rejected(old, new):
    text = write_network(".bif", build_structured_result(3).network).decode()
    with pytest.raises(bnspark.DataError, match="the property 'bnspark_cpd' of 'tree' is invalid"):
        read_network("n.bif", text.replace(old, new).encode())


@pytest.mark.parametrize("suffix", [".bif", ".xdsl"])
def test_noisy_or_with_fifty_parents_is_saved_and_exported_without_counts(suffix, tmp_path):
    strengths = np.full(50, 0.02)
    strengths[[7, 30]] = 0.9, 0.8
    network = build_noisy_or_network(strengths)
    (tmp_path / f"n{suffix}").write_bytes(write_network(suffix, network))
    bnspark.load(tmp_path / f"n{suffix}").save(tmp_path / "model")
    result = bnspark.load(tmp_path / "model").result
    assert result.network.parents == network.parents
    assert [effect[1, 0] for effect in result.network.cpds[-1].effects] == pytest.approx(strengths)

    parents, table = result.approximations[50]
    assert {7, 30} <= set(parents) and len(parents) < 15
    others_off = np.prod(1 - 0.1 * np.delete(strengths, parents))
    for present in ([], [7], [30]):
        expected = 0.99 * others_off * np.prod(1 - strengths[present])
        assert table[(*(int(parent in present) for parent in parents), 1)] == pytest.approx(
            expected, abs=0.005
        )


def test_a_small_noisy_or_expands_exactly():
    result = create_result(build_noisy_or_network([0.5, 0.9], leak=0.2))
    assert not result.approximations
    assert result.tabular_network.cpds[-1].to_table()[..., 1] == pytest.approx(
        np.array([[0.8, 0.08], [0.4, 0.04]])
    )


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_structured_cpd_may_have_a_constant_parent(suffix):
    cpd = NoisyMaxCPD.from_effects(np.array([0.5, 0.5]), [np.array([[1.0, 0.0]])])
    network = Network(("c", "y"), (("only",), ("no", "yes")), ((), (0,)), (TabularCPD(np.ones(1)), cpd))
    loaded = read_network(suffix, write_network(suffix, network))
    assert (loaded.states, loaded.cpds[1].kind, loaded.cpds[1].shape) == (network.states, "noisy-max", (1, 2))


def test_learning_starts_from_a_model_with_structured_cpds(tmp_path):
    model = bnspark.Model(replace(build_structured_result(), manifest={}))
    model.save(tmp_path / "model")
    rows = model.sample(3000, seed=2)
    for start in (tmp_path / "model", tmp_path / "model/network.bif"):
        learned = bnspark.learn(rows, start_from=start, cpd="table", quiet=True)
        assert {frozenset(arc) for arc in learned.arcs} >= {frozenset(("x0", "additive"))}


@pytest.mark.parametrize("repetitions", [1, 500])
def test_format_table_rows_writes_labels_and_shortest_decimals(repetitions):
    table = np.tile([[[0.0, 1.0]], [[1e-30, 0.1 + 0.2]]], (repetitions, 1, 1, 1))
    prefixes = [f"{number}, " for number in range(repetitions)]
    text = format_table_rows(table, "(", ", ", ";\n", [prefixes, ["a, ", "b, "], ["c) "]])
    assert text == "".join(
        f"({prefix}a, c) 0.0, 1.0;\n({prefix}b, c) 1e-30, 0.30000000000000004;\n" for prefix in prefixes
    )


@pytest.mark.parametrize("suffix", [".bif", ".bifxml"])
def test_a_large_table_with_tiny_probabilities_round_trips_and_pyagrum_reads_it(suffix, tmp_path):
    import pyagrum as gum

    table = np.random.default_rng(0).dirichlet(np.full(40, 0.05), 30)
    states = tuple(tuple(f"s{state}" for state in range(size)) for size in table.shape)
    network = Network.from_tables(("x", "y"), states, ((), (0,)), (np.full(30, 1 / 30), table))
    (tmp_path / f"n{suffix}").write_bytes(write_network(suffix, network))
    assert bnspark.load(tmp_path / f"n{suffix}").network.cpds[1].to_table().tolist() == table.tolist()
    assert gum.loadBN(str(tmp_path / f"n{suffix}")).cpt("y").toarray() == pytest.approx(table, abs=1e-6)
