from dataclasses import replace
from xml.etree import ElementTree

import pytest
from pygraphviz import AGraph

from bnspark.errors import SettingsError
from bnspark.report.pictures import render_difference, render_picture
from tests.support.missingness import build_incomplete_result
from tests.support.report import (
    SPECIAL_NAMES,
    build_chain,
    build_dense_result,
    build_random_result,
    build_special_name_result,
)


def extract_svg_texts(svg):
    return [text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")]


def parse_dot(dot):
    return AGraph(string=dot.decode())


def test_svg_and_dot_preserve_special_characters_in_names():
    result = build_special_name_result()
    assert set(SPECIAL_NAMES) <= set(extract_svg_texts(render_picture(result, "svg")))
    assert set(SPECIAL_NAMES) <= set(extract_svg_texts(render_difference(result, result, "svg")))
    graph = parse_dot(render_picture(result, "dot"))
    assert (graph.number_of_nodes(), graph.number_of_edges()) == (len(SPECIAL_NAMES), len(SPECIAL_NAMES) - 1)
    assert set(SPECIAL_NAMES) <= set(extract_svg_texts(graph.draw(format="svg", prog="dot")))


def test_diagram_escapes_control_characters():
    result = build_random_result(build_chain(4), names=["a\nb", r"a\nb", "bell\a\0", "\uffff"])
    assert parse_dot(render_picture(result, "dot")).number_of_nodes() == 4
    assert {r"a\nb", r"bell\x07\x00", "\ufffd"} <= set(extract_svg_texts(render_picture(result, "svg")))


def test_edge_styles_show_strength_reversibility_and_confidence():
    result = build_random_result([(), (), (0, 1), (), (3,)])
    arcs = [
        replace(arc, strength=bits, link_frequency=0.8)
        for arc, bits in zip(result.arcs, [100, 25, -3], strict=True)
    ]
    graph = parse_dot(render_picture(replace(result, arcs=tuple(arcs)), "dot"))
    edges = [graph.get_edge(*pair).attr for pair in [("v0", "v2"), ("v1", "v2"), ("v3", "v4")]]
    assert [float(edge["penwidth"]) for edge in edges] == [5.5, 3.25, 1.0]
    assert [edge["style"] for edge in edges] == ["", "", "dashed"]
    assert {edge["label"].strip() for edge in edges} == {"80%"}


def test_render_difference_marks_each_change_with_a_sign():
    first = build_random_result([(), (), (0, 1), (), (3,), (), (5,), (), (7,)], names="abcdefghi")
    second = build_random_result([(2,), (), (1,), (4,), (), (), (5,), (), (7,)], names="abcdefghj")
    graph = parse_dot(render_difference(first, second, "dot"))
    signs = {tuple(edge): edge.attr["label"].strip() for edge in graph.edges()}
    assert signs == {
        ("c", "a"): "R",
        ("b", "c"): "?",
        ("e", "d"): "~",
        ("f", "g"): "",
        ("h", "i"): "−",
        ("h", "j"): "+",
    }


def test_diagram_of_a_learned_network_has_a_legend(learned_result):
    texts = extract_svg_texts(render_picture(learned_result, "svg"))
    assert {*learned_result.network.names, "Wider: stronger.", "%: replicates with the link."} <= set(texts)


def test_render_picture_accepts_blank_names():
    assert render_picture(build_random_result(build_chain(3), names=["", " ", "a"]), "png").startswith(
        b"\x89PNG"
    )


def test_png_size_is_bounded():
    png = render_picture(build_random_result(build_chain(150)), "png")
    assert png.startswith(b"\x89PNG")
    assert 1000 < int.from_bytes(png[16:20]) <= 13_000


def test_unknown_format_error_lists_supported_formats():
    with pytest.raises(SettingsError, match="svg, png, dot"):
        render_picture(build_random_result(build_chain(2)), "gif")


def test_dot_marks_only_latent_variables():
    source = render_picture(build_incomplete_result(), "dot").decode()
    assert [line.split()[0] for line in source.splitlines() if 'shape="ellipse"' in line] == ['"v0"']
    assert "a latent variable" in source


def test_picture_of_a_dense_network_draws_its_strongest_arcs_and_dot_keeps_all():
    result = build_dense_result([2] * 100, 22)
    svg = render_picture(result, "svg")
    assert svg.count(b'class="edge"') == 150
    assert "150 of 1,947 arcs are drawn, strongest first. A .dot file has all." in extract_svg_texts(svg)
    assert parse_dot(render_picture(result, "dot")).number_of_edges() == 1947


def test_difference_of_dense_networks_draws_the_changes():
    first = build_dense_result([2] * 25, 8)
    texts = extract_svg_texts(render_difference(first, replace(first, arcs=first.arcs[3:]), "svg"))
    assert [text.strip() for text in texts].count("−") == 3
    assert "40 of 164 arcs are drawn, strongest first. A .dot file has all." in texts
