import pytest

from bnspark.errors import DataError, SettingsError
from bnspark.persistence.formats import read_network, read_network_file, write_network

DSC = """belief network "yard"
node rain { name : "Rain; {today}"; type : discrete [ 2 ] = { "1", "0" }; position : (1, 2); }
node hose { type = discrete[3] { "off", "low, steady", "high" }; }  // A comment.
node wet.lawn { type : discrete [ 2 ] = { "no", "yes" }; }
probability ( rain ) { 0.2, 0.8; }
probability ( hose ) { 0.5, 0.3, 0.2; }
probability ( wet.lawn | rain, hose ) {
  (1, 0) : 0.9, 0.1;
  default : 0.5, 0.5;
  (0, 2) = 0.2, 0.8;
}
"""
DNET = r"""// ~->[DNET-1]->~
bnet yard {
comment = "See http://example.org; a \"long\" \
	line";
visual V1 { nodefont = font {shape= "Arial"; size= 9;}; NodeSet Node {Color = 0xc0c0c0;}; };
define node binary { kind = NATURE; discrete = TRUE; states = (no, yes); };
node TITLE1 { kind = CONSTANT; discrete = FALSE; parents = (); };
node rain (binary) { parents = (); evidence = yes; };
node heat { discrete = FALSE; levels = (-INFINITY, 10, 20, INFINITY); statetitles = (, "mild, dry", );
	parents = (rain); probs = // < 10  10 to 20  >= 20
	((0.1, 0.2, 0.7), (#1)); numcases = (3, 4); };
node wet (binary) { parents = (rain, heat); functable = ((no, no, #1), (yes, yes, no)); };
node flow { discrete = FALSE; levels = (0, 5, 9); parents = (heat); functable = (0, 5, 9); };
node hose { kind = DECISION; discrete = TRUE; levels = (0, 2.5); parents = (rain); };
node U { kind = UTILITY; discrete = FALSE; parents = (wet, hose); functable = (0, -1, 5, 4); };
};
"""


@pytest.mark.parametrize("header", ['belief network "yard"', 'network "yard" { version is 1; }'])
def test_dsc_rows_are_indices_with_a_default(header):
    network = read_network("unnamed", DSC.replace('belief network "yard"', header).encode())
    assert network.names == ("rain", "hose", "wet.lawn")
    assert network.states[:2] == (("1", "0"), ("off", "low, steady", "high"))
    assert network.to_tables()[2][..., 0].tolist() == [[0.5, 0.5, 0.2], [0.9, 0.5, 0.5]]


def test_netica_reads_levels_titles_function_tables_and_diagrams():
    file = read_network_file("unnamed", DNET.encode())
    assert dict(zip(file.network.names, file.network.states, strict=True)) == {
        "rain": ("no", "yes"),
        "heat": ("< 10", "mild, dry", ">= 20"),
        "wet": ("no", "yes"),
        "flow": ("0 to 5", "5 to 9"),
        "hose": ("0", "2.5"),
    }
    rain, heat, wet, flow, _ = file.network.to_tables()
    assert (rain.tolist(), heat.tolist()) == ([0.5, 0.5], [[0.1, 0.2, 0.7], [0, 1, 0]])
    assert (wet[..., 1].tolist(), flow[:, 1].tolist()) == ([[0, 0, 1], [1, 1, 0]], [0, 1, 1])
    assert file.decision_problem.decisions == {4: (0,)}
    assert file.decision_problem.utilities[0].table.tolist() == [[0, -1], [5, 4]]
    assert [warning.rpartition(": ")[2] for warning in file.warnings] == ["rain.", "rain."]


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (DSC, "(0, 2)", "(0, 3)", "line 10: .* index 3 for 'hose'"),
        (DSC, "default : 0.5, 0.5", "function : max", "line 9: .*causal independence"),
        (DSC, "default : 0.5, 0.5;", "", "line 7: .* rain=1, hose=off are missing"),
        (DSC, "[3]", "[4]", "line 3: 'hose' declares 4 states"),
        (DNET, "evidence = yes", 'equation = "p(rain) = 1"', "line 8: 'rain' has an `equation`"),
        (DNET, "0.1, 0.2", "@undef, 0.2", "line 10: 'heat' has the undefined entry"),
        (DNET, "(0, 5, 9); }", "(0, 5, 10); }", "line 13: 'flow' has 10 in `functable`"),
        (DNET, "levels = (0, 5, 9);", "", "line 13: 'flow' is continuous"),
        (DNET, "numcases = (3, 4)", "delays = ((1))", "line 11: 'heat' has `delays`"),
        (DNET, "parents = (heat)", "parents = (TITLE1)", "the constant 'TITLE1'"),
    ],
)
def test_invalid_or_unsupported_content_is_rejected(text, old, new, message):
    with pytest.raises(DataError, match=message):
        read_network("unnamed", text.replace(old, new).encode())


@pytest.mark.parametrize("suffix", [".dsc", ".dne"])
def test_read_only_format_is_not_written(suffix):
    with pytest.raises(SettingsError, match="only read"):
        write_network(suffix, read_network("n.dsc", DSC.encode()))
