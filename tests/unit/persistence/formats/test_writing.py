from dataclasses import replace

import numpy as np
import pytest

from bnspark.core.network import Network
from bnspark.core.variables import ColumnEncoding
from bnspark.errors import DataError
from bnspark.persistence.formats import SUFFIXES, read_network, read_network_file, write_network
from tests.support.exchange import assert_same_network, build_random_network

SPECIAL_NAMES = {
    "income": ["<=50K", ">50K", "le_50K"],
    "Income": ["a, b", "a b", "a_b", "a  b", "a_b_2"],
    "色泽": ["青绿", "乌黑", "é", "e", "😀"],
    "default": ["table", "default", "table_"],
    "defaulted": ["1.5", "-1", "007", "7", "1e5", "1e"],
    "table1": ["", " ", "\x00", "line\nbreak", "_"],
    "a;b}\n": ['"', "'", "// x", "/* y", "<&>", "]]>"],
    "12": ["[0, 10)", "≥ 10", "5%", "a=b"],
    "constant": ["only"],
    "probability": ["never"],
}
ALPHABET = [*"abeE019_-.,;|(){}<=\"'/*% \n\t青é", "table", "default", "variable", "_2"]


def _generate_names(seed):
    random = np.random.default_rng(seed)

    def generate_strings(count):
        return list(dict.fromkeys("".join(random.choice(ALPHABET, random.integers(4))) for _ in range(count)))

    return {name: generate_strings(random.integers(1, 6)) for name in generate_strings(8)}


NETWORKS = [
    build_random_network(0, SPECIAL_NAMES),
    *(build_random_network(seed, _generate_names(seed), 2) for seed in range(25)),
]


def _build_encodings(network):
    first, *rest = map(ColumnEncoding, network.names, network.states)
    return [
        replace(
            first, treatment="pooled", infrequent_state=0, infrequent_values=("x;", "青"), null_values=("?",)
        ),
        *rest,
    ]


def _assert_table(network, variable, table):
    """Compare `table` with the variable's CPT, allowing a placeholder state for each constant."""
    cpt = network.cpds[variable].to_table()
    np.testing.assert_allclose(table[tuple(map(slice, cpt.shape))], cpt, atol=1e-6)
    assert all(
        size in (original, max(original, 2)) for size, original in zip(table.shape, cpt.shape, strict=True)
    )


@pytest.mark.parametrize("suffix", [suffix for suffix in SUFFIXES if ".json" not in suffix])
def test_names_and_probabilities_round_trip(suffix):
    for network in NETWORKS:
        assert_same_network(read_network(suffix, write_network(suffix, network)), network)


@pytest.mark.parametrize("suffix", [".bif", ".bifxml", ".net"])
def test_pyagrum_reads_the_same_probabilities(suffix, tmp_path):
    import pyagrum as gum

    path = tmp_path / f"n{suffix}"
    for network in NETWORKS:
        path.write_bytes(write_network(suffix, network, _build_encodings(network)))
        reference = gum.loadBN(str(path))
        for variable, parents in enumerate(network.parents):
            axes = [reference.variable(member).name() for member in (variable, *reversed(parents))]
            _assert_table(network, variable, reference.cpt(variable).reorganize(axes).toarray())


@pytest.mark.parametrize("suffix", [".bif", ".xmlbif", ".net"])
@pytest.mark.parametrize("networks", [NETWORKS[:2], pytest.param(NETWORKS[2:], marks=pytest.mark.slow)])
def test_pgmpy_reads_the_same_probabilities(suffix, networks, tmp_path):
    from pgmpy.readwrite import BIFReader, NETReader, XMLBIFReader

    path = tmp_path / f"n{suffix}"
    for network in networks:
        path.write_bytes(write_network(suffix, network, _build_encodings(network)))
        reference = {".bif": BIFReader, ".xmlbif": XMLBIFReader, ".net": NETReader}[suffix](
            str(path)
        ).get_model()
        names = list(reference.nodes)
        for variable, parents in enumerate(network.parents):
            table = reference.get_cpds(names[variable])
            assert table.variables[1:] == [names[parent] for parent in parents]
            _assert_table(network, variable, np.moveaxis(table.values, 0, -1))


def _build_single_variable_network(*states):
    return Network.from_tables(("x",), (states,), ((),), (np.full(len(states), 1 / len(states)),))


def test_write_network_preserves_valid_names():
    assert b"{ a_b_2, a_b, le_50K, 007, 1_5 }" in write_network(
        ".bif", _build_single_variable_network("a b", "a_b", "<=50K", "007", "1.5")
    )
    assert b"property" not in write_network(".bif", _build_single_variable_network("yes", "no"))
    assert "<OUTCOME>青绿</OUTCOME>".encode() in write_network(
        ".xml", _build_single_variable_network("青绿", "a, b")
    )


@pytest.mark.parametrize("suffix", [".bif", ".xmlbif", ".xdsl", ".net", ".uai"])
def test_column_encodings_round_trip(suffix):
    network = build_random_network(
        1, {"age": ["< 18", "≥ 18", "(gap)"], "town": ["Ur", "(other)"], "y": ["0", "1"]}
    )
    age, town, y = map(ColumnEncoding, network.names, network.states)
    columns = (
        replace(age, treatment="binned", edges=(18.0,), missing_state=2, decimal=",", null_values=("?",)),
        replace(town, treatment="pooled", infrequent_values=("Kish", "Uruk"), infrequent_state=1),
        replace(y, source_type="int64"),
    )
    content = write_network(suffix, network, [ColumnEncoding("id", treatment="set aside"), *columns])
    assert read_network_file(suffix, content).columns == columns


@pytest.mark.parametrize(
    ("old", "new"),
    [("{ a_b, c }", "{ c, a_b }"), ("%7D", ""), ("%7D", ",%22gap_state%22:2%7D"), (",%22c%22", ",1")],
)
def test_read_network_rejects_a_mismatched_property(old, new):
    edited = write_network(".bif", _build_single_variable_network("a b", "c")).decode().replace(old, new)
    with pytest.raises(DataError, match="the property 'bnspark' of 'x'"):
        read_network("n.bif", edited.encode())
