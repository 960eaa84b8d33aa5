import gzip
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from bnspark.errors import DataError, SettingsError
from bnspark.persistence.formats import network_files, read_network
from tests.support.exchange import MACHINES, assert_same_network

# P(wet | rain, hose), as [rain][hose][wet].
WET = [[[0.9, 0.1], [0.8, 0.2], [0.7, 0.3]], [[0.6, 0.4], [0.5, 0.5], [0.0, 1.0]]]
HEAD = """network garden { }
variable rain { type discrete [ 2 ] { yes, no }; }
variable hose { type discrete [ 3 ] { <5, 5-12, 12+ }; }
variable wet { type discrete [ 2 ] { yes, no }; }
probability ( rain ) { table 0.25, 0.75; }
probability ( hose ) { table 0.2, 0.3, 0.5; }
"""
ROWS = """probability ( wet | rain, hose ) {
  (no, 12+) 0, 1;
  (yes, <5) 0.9, 0.1;
  (no, <5) 0.6, 0.4;
  (yes, 12+) 7e-1, 3E-1;
  (yes, 5-12) .8, .2;
  (no, 5-12) 0.5, 0.5;
}
"""
QUOTED = """// Comments and "quotes, and no commas or bars.
network "garden" { property "author = a; b"; }
variable "rain" { type discrete[2] { "yes" "no" }; property "position = (1, 2)" ; } /* a
long comment */
variable "hose" { // 3 values
  property see http://example.org/hose;
  type discrete[3] { "<5" "5-12" "12+" }; }
variable "wet" { type discrete[2] { "yes" "no" }; }
probability ( "wet" "rain" "hose" ) { table 0.9 0.8 0.7 0.6 0.5 0.0  0.1 0.2 0.3 0.4 0.5 1.0 ; }
probability ( "rain" ) { table 0.25 0.75 ; }
probability ( "hose" ) { default 0.2 0.3 0.5 ; }
"""
XML = """<BIF VERSION="0.3"><NETWORK><NAME>garden</NAME>
<VARIABLE TYPE="nature"><NAME>rain</NAME><OUTCOME>yes</OUTCOME><OUTCOME> no </OUTCOME></VARIABLE>
<VARIABLE><NAME>hose</NAME><OUTCOME>&lt;5</OUTCOME><OUTCOME>5-12</OUTCOME><OUTCOME>12+</OUTCOME></VARIABLE>
<VARIABLE><NAME>wet</NAME><OUTCOME>yes</OUTCOME><OUTCOME>no</OUTCOME><PROPERTY/></VARIABLE>
<DEFINITION><FOR>wet</FOR><GIVEN>rain</GIVEN><GIVEN>hose</GIVEN>
<TABLE>0.9 0.1 0.8 0.2 0.7 0.3 <!-- no rain --> 0.6 0.4 0.5 0.5 0 1</TABLE></DEFINITION>
<DEFINITION><FOR>rain</FOR><TABLE>0.25 0.75</TABLE></DEFINITION>
<DEFINITION><FOR>hose</FOR><TABLE>0.2 0.3 0.5</TABLE></DEFINITION>
</NETWORK></BIF>"""
DIALECTS = {
    "rows in any order.bif": HEAD + ROWS,
    "no commas.bif": (HEAD + ROWS).replace(",", ""),
    "from Windows.BIF": "\ufeff" + (HEAD + ROWS).replace("\n", "\r\n"),
    "one line.bif": (HEAD + ROWS).replace("\n", ""),
    "default row.bif": HEAD + ROWS.replace("(no, <5)", "default"),
    "complete tables.bif": QUOTED,
    "plain.xmlbif": XML,
    "internal DTD.xml": '<!DOCTYPE BIF [<!ELEMENT BIF (NETWORK)*><!ATTLIST VARIABLE TYPE (nature) "nature">]>'
    + XML,
    "namespace.bifxml": XML.replace("<BIF", '<BIF xmlns="urn:example"'),
}


@pytest.mark.parametrize("name", DIALECTS)
@pytest.mark.parametrize("compressed", [False, True])
def test_read_network_accepts_every_dialect(name, compressed):
    content = DIALECTS[name].encode()
    network = (
        read_network(f"{name}.gz", gzip.compress(content)) if compressed else read_network(name, content)
    )
    assert network.names == ("rain", "hose", "wet")
    assert network.states == (("yes", "no"), ("<5", "5-12", "12+"), ("yes", "no"))
    assert network.parents == ((), (), (0, 1))
    assert [cpt.tolist() for cpt in network.to_tables()] == [[0.25, 0.75], [0.2, 0.3, 0.5], WET]


def test_bif_names_may_contain_spaces_and_keywords():
    text = """variable air flow { type discrete [ 2 ] { very low, table }; }
    variable table { type discrete [ 1 ] { always on }; }
    probability ( air flow ) { table 0.5, 0.5; }
    probability ( table | air flow ) { ( very low ) 1; ( table ) 1; }"""
    network = read_network("n.bif", text.encode())
    assert (network.names, network.parents) == (("air flow", "table"), ((), (0,)))
    assert network.states == (("very low", "table"), ("always on",))


def test_read_network_normalizes_rounded_probabilities():
    text = (HEAD + ROWS).replace("0.2, 0.3, 0.5", "0.3333, 0.3333, 0.3333")
    assert read_network("n.bif", text.encode()).cpds[1].to_table() == pytest.approx([1 / 3] * 3, abs=1e-15)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("( rain ) { table", "( rain | wet ) { default", "cycle: (rain -> wet -> rain|wet -> rain -> wet)"),
        ("( rain ) { table", "( rain | rain ) { default", "cycle: rain -> rain"),
        ("0.2, 0.3, 0.5", "0.5, 0.5", "line 6: the table of 'hose' has 2 numbers, expected 3"),
        ("0.6, 0.4", "0.6, 0.3, 0.1", "line 10: the table of 'wet' has 3 numbers, expected 2"),
        ("0.6, 0.4", "0.6, 0.2", "'wet' given rain=no, hose=<5 sum to 0.8"),
        ("0.6, 0.4", "-0.5, 1.5", "'wet' given rain=no, hose=<5 contain -0.5"),
        ("0.6, 0.4", "nan, 0.4", "contain nan"),
        ("0.6, 0.4", "0.6, x", "line 10: in the table of 'wet'.*'x'"),
        ("(no, <5) 0.6, 0.4;", "", "'wet' given rain=no, hose=<5 are missing"),
        ("(no, <5)", "(yes, <5)", r"line 10: 'wet' has a second row for \(yes, <5\)"),
        ("(no, <5)", "(noo, <5)", "line 10: .*Unknown state of rain 'noo'. Did you mean 'no'"),
        ("(no, <5)", "(no)", "line 10: a row of 'wet' names 1 states for 2 parents"),
        ("rain, hose )", "rain, house )", "line 7: .*Unknown variable 'house'"),
        ("rain, hose )", "rain, rain )", "lists the parent 'rain' twice"),
        ("probability ( rain ) { table 0.25, 0.75; }", "", "'rain' has no table"),
        ("table 0.25, 0.75;", "", "the probabilities of 'rain' are missing"),
        ("( hose )", "( rain )", "line 6: 'rain' has a second table"),
        ("variable hose", "variable rain", "declares the variable 'rain' twice"),
        ("5-12, 12+ }", "12+, 12+ }", r"line 3: 'hose' lists the state '12\+' twice"),
        ("[ 3 ]", "[ 4 ]", "line 3: 'hose' declares 4 states but lists 3"),
        ("variable wet", "varable wet", "line 4: expected .*'variable'.*but found 'varable wet"),
        ("0.5, 0.5;\n}", "0.5, 0.5;", "found the end of the file"),
        (HEAD + ROWS, "", "declares no variable"),
    ],
)
def test_invalid_bif_error_reports_the_location(old, new, message):
    with pytest.raises(DataError, match=f"Cannot read the network n.bif: .*{message}"):
        read_network("n.bif", (HEAD + ROWS).replace(old, new).encode())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("n.bif", b"\n\xff", "line 2: the text is not UTF-8"),
        ("n.bif.gz", b"\x1f\x8bplain", "not a valid gzip file"),
        ("n.bif.gz", gzip.compress(HEAD.encode())[:-12], "not a valid gzip file"),
        ("n.xml", XML[:-3].encode(), "not valid XML.*line 9"),
        ("n.xml", b"<html/>", "0 <NETWORK> elements"),
        ("n.xml", XML.replace("0.25 0.75", "1").encode(), "'rain' has 1 numbers, expected 2"),
    ],
)
def test_read_network_rejects_invalid_encoding_gzip_and_xml(name, content, message):
    with pytest.raises(DataError, match=message):
        read_network(name, content)


def test_unknown_suffix_error_lists_supported_suffixes():
    with pytest.raises(SettingsError, match=r"\.bif, \.xmlbif"):
        read_network("n.neta", b"")


def test_xmlbif_rejects_entities_and_ignores_external_dtds(tmp_path):
    external_file = tmp_path / "other.txt"
    external_file.write_text("from another file")
    for entity in (f'SYSTEM "{external_file.as_uri()}"', '"text"'):
        text = f"<!DOCTYPE BIF [<!ENTITY e {entity}>]>" + XML.replace(">yes<", ">&e;<")
        with pytest.raises(DataError, match="declares an entity"):
            read_network("n.xml", text.encode())
    external_file.write_text("not a DTD, so reading it would fail")
    actual = read_network("n.xml", f'<!DOCTYPE BIF SYSTEM "{external_file.as_uri()}">{XML}'.encode())
    assert_same_network(actual, read_network("n.xml", XML.encode()))


def test_read_network_enforces_table_and_decompression_limits(monkeypatch):
    names = [f"v{number}" for number in range(30)]
    text = "".join(f"variable {name} {{ type discrete [2] {{ a, b }}; }}\n" for name in names)
    text += "".join(f"probability ({name}) {{ table 1, 0; }}\n" for name in names[1:])
    text += f"probability (v0 | {', '.join(names[1:])}) {{ default 1, 0; }}"
    with pytest.raises(DataError, match="the table of 'v0' exceeds the limit"):
        read_network("n.bif", text.encode())
    monkeypatch.setattr(network_files, "MAX_FILE_BYTES", 1000)
    with pytest.raises(DataError, match="decompresses to more than"):
        read_network("n.bif.gz", gzip.compress(b" " * 1001))


@pytest.mark.parametrize(("name", "text"), [("n.bif", HEAD + ROWS), ("n.bif", QUOTED), ("n.xml", XML)])
def test_corrupted_file_yields_a_valid_network_or_a_data_error(name, text):
    random, rejected_count = np.random.default_rng(0), 0
    for _ in range(400):
        start = random.integers(len(text))
        corrupted = (
            text[:start] + random.choice(list('{}()[];,|"<>/ 0x\r')) + text[start + random.integers(6) :]
        )
        try:
            network = read_network(name, corrupted.encode())
        except DataError:
            rejected_count += 1
        else:
            assert all(np.allclose(cpt.sum(axis=-1), 1) for cpt in network.to_tables())
    assert rejected_count > 100


@pytest.mark.parametrize("name", ["child", "insurance", "machines"])
def test_read_network_matches_pgmpy(name):
    from pgmpy.readwrite import BIFReader

    example_file = Path(find_spec("pgmpy").origin).parent / f"utils/example_models/{name}.bif.gz"
    content = MACHINES.read_bytes() if name == "machines" else gzip.decompress(example_file.read_bytes())
    network, reference = read_network("n.bif", content), BIFReader(string=content.decode())
    assert list(network.names) == reference.variable_names
    for variable, states, parents, cpt in zip(
        network.names, network.states, network.parents, network.to_tables(), strict=True
    ):
        assert list(states) == reference.variable_states[variable]
        assert [network.names[parent] for parent in parents] == reference.variable_parents[variable]
        np.testing.assert_allclose(
            cpt.reshape(-1, len(states)).T, reference.variable_cpds[variable], atol=1e-6
        )
