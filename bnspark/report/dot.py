"""DOT source for a network, and for the difference between two networks."""

import re
from collections.abc import Iterable, Mapping, Sequence

from bnspark.core.diagram import DecisionProblem
from bnspark.core.graph.records import Arc
from bnspark.core.result import Result
from bnspark.core.variables import ColumnEncoding, Treatment
from bnspark.formatting import escape_control_characters
from bnspark.report.arc_selection import is_dense, select_strongest_arcs
from bnspark.report.drawn_graph import DrawnArc, build_drawn_graph
from bnspark.report.widths import compute_arc_widths

type Attributes = Mapping[str, object]
type Edge = tuple[str, str, Attributes]  # Source name, target name and DOT attributes.

_TEXT_COLOR, _LINE_COLOR, _BLUE, _ORANGE, _PURPLE = "#1c2733", "#5b6b7c", "#1f66b0", "#b4500f", "#7a3fa0"
_MAX_TOP_DOWN_VARIABLES = 40  # Larger networks have wide layers, which are more compact as columns.
_MAX_SPLINE_ARCS = 400  # Above this, Graphviz runs fewer iterations and draws straight edges.
_ENTITY_START = re.compile(r"&(?=#?\w*;)")
_INVALID_XML_CHARACTER = re.compile("[\ud800-\udfff\ufffe\uffff]")


def render_network_dot(result: Result, *, limit_arcs: bool = False) -> str:
    """Return the DOT source of the network, with a legend for the edge styles in use.

    With `limit_arcs`, a dense graph keeps only its strongest arcs.
    """
    names, graph = result.network.names, build_drawn_graph(result)
    target = result.manifest.get("settings", {}).get("target")
    links, problem = graph.links, result.decision_problem
    if limit_arcs and is_dense(len(graph.variables), len(links)):
        links = [links[index] for index in select_strongest_arcs(graph.arcs)]
    drawn_arcs = [*links, *graph.loops]
    arcs, total_count = [drawn.arc for drawn in drawn_arcs], len(graph.links) + len(graph.loops)
    target_style: dict[str, object] = {"penwidth": 2.5, "color": _BLUE, "fillcolor": "#e3eefa"}
    edges: list[Edge] = [
        (names[drawn.arc.source], names[drawn.arc.target], _build_arc_attributes(drawn, width))
        for drawn, width in zip(drawn_arcs, compute_arc_widths(arcs), strict=True)
    ]
    latent_names = [column.name for column in result.columns if column.treatment == Treatment.LATENT]
    legend = {
        _describe_selection(len(arcs), total_count): len(arcs) < total_count,
        "Wider: stronger.": any(arc.strength is not None for arc in arcs),
        "Dashed: the data cannot tell the direction.": not all(arc.compelled for arc in arcs),
        graph.label_legend: graph.has_labels,
        "%: replicates with the link.": any(arc.link_frequency is not None for arc in arcs),
        "Square corners: a decision. Dotted: what it observes. Diamond: a utility.": bool(problem),
        "Dashed ellipse: a latent variable.": bool(latent_names),
    }
    drawn_names = [names[variable] for variable in graph.variables]
    nodes: dict[str, dict[str, object]] = {
        name: target_style if name == target else {} for name in drawn_names
    }
    for name in nodes.keys() & latent_names:
        nodes[name] = nodes[name] | {"shape": "ellipse", "style": "dashed,filled"}
    if problem:
        _add_decision_problem(nodes, edges, problem, names)
    return _format_graph(nodes, edges, [sentence for sentence, is_relevant in legend.items() if is_relevant])


def _add_decision_problem(
    nodes: dict[str, dict[str, object]], edges: list[Edge], problem: DecisionProblem, names: Sequence[str]
) -> None:
    for decision, observed in problem.decisions.items():
        nodes[names[decision]] = nodes[names[decision]] | {"style": "filled", "penwidth": 2}
        edges += [(names[variable], names[decision], {"style": "dotted"}) for variable in observed]
    for utility in problem.utilities:
        nodes[utility.name] = {"shape": "diamond", "style": "filled"}
        edges += [(names[parent], utility.name, {}) for parent in utility.parents]


def _build_arc_attributes(drawn: DrawnArc, width: float) -> Attributes:
    attributes: dict[str, object] = {"penwidth": width}
    if not drawn.arc.compelled:
        attributes |= {"style": "dashed", "arrowhead": "empty"}
    frequency = "" if drawn.arc.link_frequency is None else f"{drawn.arc.link_frequency:.0%}"
    if label := " · ".join(filter(None, (drawn.label, frequency))):
        attributes["label"] = f" {label}"
    return attributes


def render_difference_dot(first: Result, second: Result, *, limit_arcs: bool = False) -> str:
    """Return both graphs overlaid. Each type of change has a distinct sign, line style and color.

    With `limit_arcs`, a dense overlay keeps only the strongest changed arcs and the strongest unchanged arcs.
    """
    before, after = _get_compelled_by_arc(first), _get_compelled_by_arc(second)
    styles: dict[str, Attributes] = {
        "Grey: in both.": {"color": "#9aa7b4"},
        "+ Bold: only in the second.": _build_change_style("+", _BLUE, "bold"),
        "− Dotted: only in the first.": _build_change_style("−", _ORANGE, "dotted"),
        "R Bold: reversed; drawn as in the second.": _build_change_style("R", _PURPLE, "bold"),
        "~ Dashed: reversed, but neither can tell the direction.": _build_change_style(
            "~", _LINE_COLOR, "dashed"
        ),
        "? Dashed: only one of them can tell the direction.": _build_change_style("?", _PURPLE, "dashed"),
    }
    unchanged, added, removed, reversed_, equivalent, compelled_changed = styles
    changes = {pair: removed for pair in before if pair not in after and pair[::-1] not in after}
    for pair, compelled in after.items():
        if pair in before:
            changes[pair] = unchanged if compelled == before[pair] else compelled_changed
        elif pair[::-1] in before:
            changes[pair] = reversed_ if compelled or before[pair[::-1]] else equivalent
        else:
            changes[pair] = added
    first_names, second_names = set(first.network.names), set(second.network.names)
    nodes: dict[str, Attributes] = {name: {} for name in sorted(first_names | second_names)}
    nodes |= {name: {"color": _BLUE, "penwidth": 2.5} for name in second_names - first_names}
    nodes |= {
        name: {"color": _ORANGE, "style": "rounded,dotted", "penwidth": 2}
        for name in first_names - second_names
    }
    total_count = len(changes)
    if limit_arcs and is_dense(len(nodes), total_count):
        changed = {pair for pair, change in changes.items() if change != unchanged}
        drawn = _select_pairs(first, second, changed) | _select_pairs(first, second, changes.keys() - changed)
        changes = {pair: changes[pair] for pair in drawn}
    present_changes = {
        *changes.values(),
        *([added] if second_names - first_names else []),
        *([removed] if first_names - second_names else []),
    }
    edges = [(source, target, styles[change]) for (source, target), change in sorted(changes.items())]
    legend = [_describe_selection(len(edges), total_count)] if len(edges) < total_count else []
    nodes, edges = _merge_lagged_copies(nodes, edges, (*first.columns, *second.columns))
    return _format_graph(nodes, edges, legend + [change for change in styles if change in present_changes])


def _merge_lagged_copies(
    nodes: Mapping[str, Attributes], edges: Iterable[Edge], columns: Iterable[ColumnEncoding]
) -> tuple[dict[str, Attributes], list[Edge]]:
    """Return the graph in which an edge from a lagged copy starts at its variable, labeled with the lag."""
    copies = {
        column.name: (column.current_variable, column.lag) for column in columns if column.current_variable
    }
    merged: list[Edge] = []
    for source, target, attributes in edges:
        variable, lag = copies.get(source, (source, 0))
        label = {"label": f"{attributes.get('label', '')} lag {lag}"} if lag else {}
        merged.append((variable, target, {**attributes, **label}))
    return {name: attributes for name, attributes in nodes.items() if name not in copies}, merged


def _select_pairs(first: Result, second: Result, pairs: Iterable[tuple[str, str]]) -> set[tuple[str, str]]:
    """Return the strongest of `pairs`, which are the names of arcs in `first` or `second`."""
    strengths = {
        (result.network.names[arc.source], result.network.names[arc.target]): arc.strength
        for result in (first, second)
        for arc in result.arcs
    }
    indices = {name: index for index, name in enumerate({*first.network.names, *second.network.names})}
    ordered = sorted(pairs)
    arcs = [
        Arc(indices[source], indices[target], True, strengths[source, target]) for source, target in ordered
    ]
    return {ordered[index] for index in select_strongest_arcs(arcs)}


def _describe_selection(drawn_count: int, total_count: int) -> str:
    return f"{drawn_count:,} of {total_count:,} arcs are drawn, strongest first. A .dot file has all."


def _build_change_style(sign: str, color: str, style: str) -> Attributes:
    width = 2.5 if style == "bold" else 1.8
    line = {"color": color, "style": style, "penwidth": width}
    return line | {"label": f" {sign}", "fontcolor": color, "fontsize": 14}


def _get_compelled_by_arc(result: Result) -> dict[tuple[str, str], bool]:
    names = result.network.names
    return {(names[arc.source], names[arc.target]): arc.compelled for arc in result.arcs}


def _format_graph(nodes: Mapping[str, Attributes], edges: Sequence[Edge], legend: Iterable[str]) -> str:
    ids = {name: _quote_string(_escape_label(name)) for name in nodes}
    # Escaped names can collide: a line break, and a literal backslash-n.
    if len(set(ids.values())) < len(ids):
        ids = {name: f"n{index}" for index, name in enumerate(nodes)}
    font = {"fontname": "Helvetica,Arial,sans-serif", "fontcolor": _TEXT_COLOR}
    graph = font | {
        "rankdir": "TB" if len(nodes) <= _MAX_TOP_DOWN_VARIABLES else "LR",
        "nodesep": 0.22,
        "pad": 0.2,
        "fontsize": 10,
        "labeljust": "l",
    }
    if len(edges) > _MAX_SPLINE_ARCS:
        graph |= {"nslimit": 1, "nslimit1": 2, "mclimit": 0.2, "splines": "line", "ranksep": 1.5}
    node = font | {"shape": "box", "style": "rounded,filled", "fillcolor": "#f6f8fa", "color": _LINE_COLOR}
    statements = [
        f"graph{_format_attributes(graph)}",
        # Graphviz can crash on an empty line in a label, so the line above the legend is a space.
        'label=" \\l{}"'.format("".join(f"{sentence}\\l" for sentence in legend)),
        f"node{_format_attributes(node | {'fontsize': 12, 'height': 0.36, 'margin': '0.14,0.05'})}",
        f"edge{_format_attributes(font | {'color': _LINE_COLOR, 'fontsize': 10, 'arrowsize': 0.8})}",
        *(
            ids[name] + _format_attributes({"label": _escape_label(name), **attributes})
            for name, attributes in nodes.items()
        ),
        *(
            f"{ids[source]} -> {ids[target]}{_format_attributes(attributes)}"
            for source, target, attributes in edges
        ),
    ]
    return "digraph network {\n" + "".join(f"  {statement};\n" for statement in statements) + "}\n"


def _format_attributes(attributes: Attributes) -> str:
    return " [" + ", ".join(f"{key}={_quote_string(str(value))}" for key, value in attributes.items()) + "]"


def _escape_label(name: str) -> str:
    """Escape character entities, which Graphviz expands, and characters that SVG cannot represent."""
    return _ENTITY_START.sub("&amp;", _INVALID_XML_CHARACTER.sub("\ufffd", escape_control_characters(name)))


def _quote_string(text: str) -> str:
    """Return a DOT string. Escaping backslashes also disables the label escape sequences of Graphviz."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
