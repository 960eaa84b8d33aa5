import pytest

from bnspark.errors import DataError
from bnspark.persistence.formats import read_network_file, write_network

XDSL_DIAGRAM = """<smile version="1.0" id="picnic"><nodes>
<cpt id="rain"><state id="no"/><state id="yes"/><probabilities>0.75 0.25</probabilities></cpt>
<decision id="tent"><state id="leave"/><state id="take"/><parents>rain</parents></decision>
<utility id="comfort"><parents>rain tent</parents><utilities>10 8 -20 5</utilities></utility>
<utility id="cost"><parents>tent</parents><utilities>0 3</utilities></utility>
<utility id="fee"><utilities>-1</utilities></utility>
<mau id="net_value"><parents>comfort cost</parents><weights>2 -1</weights></mau>
<mau id="total"><parents>net_value comfort</parents><expression>0.5*net_value+comfort</expression></mau>
</nodes></smile>
"""


@pytest.mark.parametrize("suffix", [None, ".xdsl", ".net"])
def test_mau_weights_scale_the_utilities(suffix):
    file = read_network_file("n", XDSL_DIAGRAM.encode())
    if suffix:
        file = read_network_file("n", write_network(suffix, file.network, (), None, file.decision_problem))
    assert file.decision_problem.decisions == {1: (0,)}
    assert {name: (parents, table.tolist()) for name, parents, table in file.decision_problem.utilities} == {
        "comfort": ((0, 1), [[20, 16], [-40, 10]]),
        "cost": ((1,), [0, -1.5]),
        "fee": ((), -1),
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.5*net_value+comfort", "Max(net_value,comfort)", "'total' is not a weighted sum"),
        ("comfort cost<", "comfort rain<", "the parent 'rain' of the MAU node"),
        ("comfort cost<", "comfort total<", "cycle"),
        ("2 -1", "2", "'net_value' has 1 numbers, expected 2"),
    ],
)
def test_unsupported_mau_node_is_rejected(old, new, message):
    with pytest.raises(DataError, match=message):
        read_network_file("n", XDSL_DIAGRAM.replace(old, new).encode())
