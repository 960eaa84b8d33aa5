import numpy as np
import pytest

from bnspark.errors import DataError
from bnspark.persistence.formats import read_network, write_network
from tests.support.exchange import build_random_network
from tests.unit.persistence.formats.test_writing import NETWORKS, _assert_table

UAI = """BAYES
3
2 3 2
3
3 0 1 2  # A comment.
1 0
1 1

12
0.1 0.9 0.2 0.8 0.3 0.7
0.4 0.6 0.5 0.5 1 0
2 0.25 0.75
3 1e-1 0.2 0.7
"""


def test_uai_varies_the_last_variable_of_a_scope_fastest():
    network = read_network("unnamed", UAI.encode())
    assert (network.names, network.states[1]) == (("var_0", "var_1", "var_2"), ("0", "1", "2"))
    assert network.parents == ((), (), (0, 1))
    assert network.to_tables()[2][..., 0].tolist() == [[0.1, 0.2, 0.3], [0.4, 0.5, 1]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("BAYES", "MARKOV", "line 1: it is a MARKOV network"),
        ("3 0 1 2", "3 0 1 3", "line 5: a variable's index is '3'"),
        ("1 1\n", "1 0\n", "expected 2"),
        ("0.2 0.7\n", "", "ends before the end of the table of 'var_1'"),
        ("0.2 0.7\n", "0.2 0.7\n5\n", "line 14: expected the end of the file"),
        ("0.25 0.75", "0.25 0.25", "line 12: .* sum to 0.5"),
    ],
)
def test_uai_rejects_invalid_content(old, new, message):
    with pytest.raises(DataError, match=message):
        read_network("n.uai", UAI.replace(old, new).encode())


def test_pgmpy_reads_the_same_factors():
    """pgmpy follows the specification's order only for the type MARKOV, which has the same syntax."""
    from pgmpy.readwrite import UAIReader

    for network in NETWORKS[1:4]:
        reader = UAIReader(string=write_network(".uai", network).decode().replace("BAYES", "MARKOV", 1))
        for child, (scope, values) in enumerate(reader.tables):
            assert scope == [f"var_{member}" for member in (*network.parents[child], child)]
            _assert_table(
                network, child, np.array(values, float).reshape([int(reader.domain[name]) for name in scope])
            )


def test_uai_that_pgmpy_writes_has_the_same_probabilities():
    from pgmpy.readwrite import BIFReader, UAIWriter

    # pgmpy sorts the variables by their number of states.
    expected = build_random_network(
        3, {name: list("wxyz"[:size]) for name, size in zip("abcdef", (2, 2, 3, 3, 4, 4), strict=True)}
    )
    text = str(UAIWriter(BIFReader(string=write_network(".bif", expected).decode()).get_model()))
    actual = read_network("n.uai", text.encode())
    assert actual.parents == expected.parents
    for table, expected_table in zip(actual.to_tables(), expected.to_tables(), strict=True):
        np.testing.assert_allclose(table, expected_table)
