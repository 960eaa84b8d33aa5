import numpy as np
import pytest

from bnspark.core.cpds.noisy_max import NoisyMaxCPD
from bnspark.core.network import Network
from bnspark.errors import DataError
from bnspark.persistence.formats import read_network, write_network
from tests.support.exchange import build_random_network

# The rows of `parameters` are: dose high, low, none; virus yes, no; the leak.
XDSL = """<?xml version="1.0" encoding="ISO-8859-1"?>
<!-- A clinic. -->
<smile version="1.0" id="clinic" numsamples="10000">
<nodes>
  <cpt id="dose"><state id="low" /><state id="none" /><state id="high" />
    <probabilities>0.3 0.5 0.2</probabilities></cpt>
  <cpt id="virus"><state id="yes" /><state id="no" /><parents>dose</parents>
    <probabilities>0.1 0.9 0.2 0.8 0.4 0.6</probabilities><property id="source">a = b</property></cpt>
  <noisymax id="fever"><state id="severe" /><state id="mild" /><state id="absent" />
    <parents>dose virus</parents><strengths>2 0 1 0 1</strengths>
    <parameters>0.5 0.3 0.2 0.1 0.3 0.6 0 0 1 0.2 0.7 0.1 0 0 1 0.01 0.09 0.9</parameters></noisymax>
  <deterministic id="admit"><state id="yes" /><state id="no" /><parents>virus fever</parents>
    <resultingstates>yes yes no yes no no</resultingstates></deterministic>
</nodes>
</smile>"""


def test_noisy_max_rows_follow_the_strengths():
    network = read_network("clinic", XDSL.encode())
    assert (network.cpds[2].kind, network.states[2]) == ("noisy-max", ("severe", "mild", "absent"))
    dose, virus = [[0.1, 0.3, 0.6], [0, 0, 1], [0.5, 0.3, 0.2]], [[0.2, 0.7, 0.1], [0, 0, 1]]
    expected = np.zeros((3, 2, 3))
    for row in np.ndindex(3, 2):
        for states in np.ndindex(3, 3, 3):
            probability = dose[row[0]][states[0]] * virus[row[1]][states[1]] * [0.01, 0.09, 0.9][states[2]]
            expected[(*row, min(states))] += probability
    assert network.cpds[2].to_table() == pytest.approx(expected)


def test_tables_and_deterministic_nodes_have_the_last_parent_fastest():
    _, virus, _, admit = read_network("n.xdsl", XDSL.encode()).to_tables()
    assert virus[:, 0].tolist() == [0.1, 0.2, 0.4]
    assert admit[..., 0].tolist() == [[1, 1, 0], [1, 0, 0]]


def test_writer_reproduces_the_noisy_max_node():
    text = write_network(".xdsl", read_network("n.xdsl", XDSL.encode())).decode()
    assert "<strengths>2 0 1 0 1</strengths>" in text and "<property" not in text
    assert "<parameters>0.5 0.3 0.2 0.1 0.3 0.6 0.0 0.0 1.0 0.2 0.7 0.1 0.0 0.0 1.0 0.01 0.09 0.9<" in text


@pytest.mark.parametrize("seed", range(8))
def test_any_order_of_severity_round_trips_and_is_right_without_the_order_property(seed):
    random = np.random.default_rng(seed)
    tabular = build_random_network(seed, {"a": "xyz", "b": "xy", "c": "wxyz", "d": "xyz", "e": "xy"})
    cpds = list(tabular.cpds)
    for child in (0, 2, 4):
        *sizes, cardinality = cpds[child].shape
        order = random.permutation(cardinality)
        leak, *effects = (random.dirichlet(np.ones(cardinality), size) for size in (None, *sizes))
        for effect in effects:
            effect[random.integers(len(effect))] = np.eye(cardinality)[order[0]]
        cpds[child] = NoisyMaxCPD.from_effects(leak, effects, order)
    network = Network(tabular.names, tabular.states, tabular.parents, tuple(cpds))
    content = write_network(".xdsl", network)
    assert content.count(b"<noisymax") == 3
    restored = read_network("n.xdsl", content)
    assert (restored.names, restored.states, restored.parents) == (
        network.names,
        network.states,
        network.parents,
    )

    for loaded in (restored, read_network("n.xdsl", content.replace(b"bnspark_order", b"other"))):
        for child, parents in enumerate(network.parents):
            family = [loaded.names.index(network.names[member]) for member in (*parents, child)]
            indices = [
                list(map(loaded.states[member].index, sorted(loaded.states[member]))) for member in family
            ]
            assert loaded.cpds[family[-1]].to_table()[np.ix_(*indices)] == pytest.approx(
                cpds[child].to_table()
            )


def test_pgmpy_reads_the_same_probabilities(tmp_path):
    from pgmpy.readwrite import XDSLReader

    network = build_random_network(3, {"a": "xyz", "b": "xy", "c": "wxyz", "d": "xyz"})
    assert max(map(len, network.parents)) > 1
    (tmp_path / "n.xdsl").write_bytes(write_network(".xdsl", network))
    reference = XDSLReader(str(tmp_path / "n.xdsl")).get_model()
    for name, table in zip(network.names, network.to_tables(), strict=True):
        assert np.moveaxis(reference.get_cpds(name).values, 0, -1) == pytest.approx(table)


def test_a_file_from_pyagrum_has_the_first_parent_fastest(tmp_path):
    import pyagrum as gum

    reference = gum.fastBN("a[3]->c[2]<-b[4]")
    reference.cpt("c").fillWith([number for row in range(12) for number in (row / 20, 1 - row / 20)])
    gum.saveBN(reference, str(tmp_path / "n.xdsl"))
    network = read_network("n.xdsl", (tmp_path / "n.xdsl").read_bytes())
    child = network.names.index("c")
    axes = [network.names[member] for member in (child, *reversed(network.parents[child]))]
    assert network.cpds[child].to_table() == pytest.approx(reference.cpt("c").reorganize(axes).toarray())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</nodes>", '<decision id="treat" /></nodes>', "'treat' has no states"),
        ("</nodes>", '<utility id="cost" /></nodes>', "'cost' has 0 numbers, expected 1"),
        ("</nodes>", '<equation id="e" /></nodes>', "'e' is a <equation> node"),
        ("</nodes>", '</nodes><dynamic><cpt id="dose" order="1" /></dynamic>', "dynamic network"),
        ("2 0 1 0 1", "2 0 0 0 1", "the strengths of 'fever'"),
        ("2 0 1 0 1", "2 0 1 0", "the strengths of 'fever'"),
        (" 0.09 0.9", " 0.09", "'fever' has 17 numbers, expected 18"),
        (" 0.09 0.9", " 0.09 0.5", "row 6 of the parameters of 'fever' sum to 0.6"),
        ("yes no no<", "yes no<", "'admit' has 5 resulting states, expected 6"),
        ("yes no no<", "yes no maybe<", "Unknown state 'maybe'"),
        ("dose virus", "dose viru", "Unknown variable 'viru'"),
        ("0.3 0.5 0.2", "0.3 0.7", "'dose' has 2 numbers, expected 3"),
    ],
)
def test_invalid_file_is_rejected(old, new, message):
    with pytest.raises(DataError, match=message):
        read_network("n.xdsl", XDSL.replace(old, new).encode())
