"""The predefined views of the graph, and their Graphviz layouts.

The page computes a layout itself for views that the reader requests, and for any view without one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from unicodedata import east_asian_width

from bnspark.core.events import EventResult
from bnspark.core.graph.dag import get_markov_blanket
from bnspark.core.result import Result
from bnspark.core.variables import ColumnEncoding
from bnspark.report.arc_selection import is_dense, select_strongest_arcs
from bnspark.report.drawn_graph import DrawnArc, DrawnGraph, build_drawn_graph
from bnspark.report.graphviz import LayoutJob, LayoutResult, run_graphviz

LAYOUT_TIMEOUT_SECONDS = 10.0
STRONGEST_ARC_COUNT = 15
MAX_FULL_VIEW_VARIABLES = 40  # A larger network opens on a partial view.
MAX_CARD_ROWS = 6  # A variable with more states shows the most probable ones.

# Layered layouts of larger views are slow to compute and too narrow to read.
_MAX_LAYERED_VARIABLES, _MAX_LAYERED_ARCS = 120, 250
_MAX_ARCS_FOR_BOTH_DIRECTIONS = 100  # Up to this, the page gets both a top-down and a left-to-right layout.
_NEIGHBORHOOD_SIZE = 12
_BOLD_WIDTH_FACTOR = 1.13
_TARGET_BADGE_WIDTH = 44
_MIN_TRUNCATED_CARD_WIDTH = 112  # Fits the row that says how many states are left out.
_DENSITY_SIZE = 140, 72
_EVENT_CARD_SIZE = 130, 67
_POINTS_PER_INCH = 72

type Size = tuple[int, int]


@dataclass(frozen=True)
class _View:
    view_type: str  # "neighborhood", "strongest" or "full"
    variables: list[int]
    arcs: list[int]  # Indices into DrawnGraph.arcs. The page can add the other arcs among `variables`.
    center: int | None = None


def plan_views(result: Result, target: int | None) -> dict[str, Any]:
    """Return the views with their layouts, and the card sizes. The page opens the first legible view."""
    graph = build_drawn_graph(result)
    title_widths = [
        _estimate_name_width(name) + _TARGET_BADGE_WIDTH * (variable == target)
        for variable, name in enumerate(result.network.names)
    ]
    for loop in graph.loops:
        badge_width = _estimate_name_width(loop.label)
        title_widths[loop.arc.source] = max(title_widths[loop.arc.source], badge_width)
    if isinstance(result, EventResult):
        card_sizes = [(max(width, _EVENT_CARD_SIZE[0]), _EVENT_CARD_SIZE[1]) for width in title_widths]
    else:
        card_sizes = list(map(_estimate_card_size, title_widths, result.variables))
    sizes = {"bars": card_sizes, "names": [(width, 30) for width in title_widths]}
    return _compute_view_layouts(graph, target, sizes) | {"sizes": sizes, "maxCardRows": MAX_CARD_ROWS}


def _compute_view_layouts(
    graph: DrawnGraph, target: int | None, sizes: Mapping[str, Sequence[Size]]
) -> dict[str, Any]:
    views = _choose_views(graph, target)
    requests = [(view, *variant) for view in views if view.arcs for variant in _list_layout_variants(view)]
    # Smallest first, so that most layouts finish before the timeout.
    requests.sort(key=lambda item: len(item[0].arcs))
    jobs = [_build_layout_job(graph, view, sizes[style], direction) for view, style, direction in requests]
    rendered = run_graphviz(jobs, LAYOUT_TIMEOUT_SECONDS) if jobs else LayoutResult(())
    layouts: dict[str, list[dict[str, Any]]] = {view.view_type: [] for view in views}
    for (view, style, direction), plain in zip(requests, rendered.outputs, strict=False):
        layouts[view.view_type].append(
            {"style": style, **_parse_plain_layout(graph, view, plain, direction is not None)}
        )
    return {
        "views": [
            {
                "type": view.view_type,
                "variables": view.variables,
                "arcs": view.arcs,
                "center": view.center,
                "layouts": layouts[view.view_type],
            }
            for view in views
        ],
        "links": list(map(_serialize_drawn_arc, graph.links)) if graph.has_labels else None,
        "loops": list(map(_serialize_drawn_arc, graph.loops)),
        "isDense": is_dense(len(graph.variables), len(graph.arcs)),
        "layoutFailure": rendered.failure,
    }


def _serialize_drawn_arc(drawn: DrawnArc) -> dict[str, Any]:
    endpoints = {"source": int(drawn.arc.source), "target": int(drawn.arc.target)}
    return endpoints | {
        "compelled": bool(drawn.arc.compelled),
        "mainArc": drawn.main_arc,
        "label": drawn.label,
    }


def _choose_views(graph: DrawnGraph, target: int | None) -> list[_View]:
    arcs, variable_count = graph.arcs, len(graph.variables)
    full_view = _View("full", graph.variables, list(range(len(arcs))))
    is_large = variable_count > MAX_FULL_VIEW_VARIABLES or len(arcs) > 2 * MAX_FULL_VIEW_VARIABLES
    ranked_arcs = sorted(full_view.arcs, key=lambda index: -(arcs[index].strength or 0))
    partial_views = [] if target is None else [_build_neighborhood_view(graph, target, ranked_arcs)]
    if len(arcs) > 2 * STRONGEST_ARC_COUNT and arcs[0].strength is not None:
        strongest = sorted(ranked_arcs[:STRONGEST_ARC_COUNT])
        endpoints = {endpoint for index in strongest for endpoint in (arcs[index].source, arcs[index].target)}
        partial_views.append(_View("strongest", sorted(endpoints), strongest))
    if len(arcs) > 2 * STRONGEST_ARC_COUNT and not partial_views:
        partial_views.append(_build_neighborhood_view(graph, _choose_center(graph), ranked_arcs))
    partial_views = [view for view in partial_views if view.arcs and view.arcs != full_view.arcs]
    has_dense_graph = is_dense(variable_count, len(arcs))
    # The strongest arcs of a dense graph seldom include those of the target.
    is_partial_first = is_large or (has_dense_graph and target is not None)
    views = [*partial_views, full_view] if is_partial_first else [full_view, *partial_views]
    return [_limit_arcs(graph, view) for view in views] if has_dense_graph else views


def _limit_arcs(graph: DrawnGraph, view: _View) -> _View:
    selected = select_strongest_arcs([graph.arcs[index] for index in view.arcs], view.center)
    return replace(view, arcs=[view.arcs[index] for index in selected])


def _build_neighborhood_view(graph: DrawnGraph, center: int, ranked_arcs: Sequence[int]) -> _View:
    """Return the Markov blanket of `center`, extended breadth-first by strong arcs if it is small.

    In a dense graph the blanket holds most variables, so the search starts from `center` alone.
    """
    endpoints = [{arc.source, arc.target} for arc in graph.arcs]
    members = {center}
    if not is_dense(len(graph.variables), len(graph.arcs)):
        members |= get_markov_blanket(graph.parents, center)
    reached: set[int] = set()
    while reached != members:
        reached = members.copy()
        for index in ranked_arcs:
            if len(members) < _NEIGHBORHOOD_SIZE and endpoints[index] & reached:
                members |= endpoints[index]
    return _View(
        "neighborhood",
        sorted(members),
        [index for index, pair in enumerate(endpoints) if pair <= members],
        center,
    )


def _choose_center(graph: DrawnGraph) -> int:
    """Return a connected variable whose Markov blanket has about 14 members, which fit on a screen."""
    blanket_sizes = [0] * len(graph.parents)
    for arc in graph.arcs:
        blanket_sizes[arc.target] += 1
        blanket_sizes[arc.source] += len(graph.parents[arc.target])
    return min(
        graph.variables,
        key=lambda variable: (blanket_sizes[variable] == 0, abs(blanket_sizes[variable] - 14)),
    )


def _list_layout_variants(view: _View) -> list[tuple[str, str | None]]:
    """Return (card style, rank direction) pairs. A direction of None selects a force-directed layout."""
    if len(view.variables) > _MAX_LAYERED_VARIABLES or len(view.arcs) > _MAX_LAYERED_ARCS:
        return [("names", None)]
    directions = ("TB", "LR") if len(view.arcs) <= _MAX_ARCS_FOR_BOTH_DIRECTIONS else ("LR",)
    return [(style, direction) for style in ("bars", "names") for direction in directions]


def _build_layout_job(
    graph: DrawnGraph, view: _View, sizes: Sequence[Size], direction: str | None
) -> LayoutJob:
    """Return a job whose nodes have no labels, so that Graphviz loads no fonts and parses no user text."""
    arcs = "".join(f"{graph.arcs[index].source}->{graph.arcs[index].target};" for index in view.arcs)
    if direction is None:
        source = f'digraph{{overlap=true;splines=none;node[shape=point,label=""];{arcs}}}'
        return LayoutJob(source, "plain", "sfdp")
    linked = {
        endpoint for index in view.arcs for endpoint in (graph.arcs[index].source, graph.arcs[index].target)
    }
    nodes = "".join(
        f"{variable}[width={sizes[variable][0] / _POINTS_PER_INCH:.3f},"
        f"height={sizes[variable][1] / _POINTS_PER_INCH:.3f}];"
        for variable in sorted(linked)
    )
    spacing = _choose_spacing(graph, view, direction)
    options = f"rankdir={direction};{spacing};nslimit=4;mclimit=0.6;"
    return LayoutJob(f'digraph{{{options}node[shape=box,fixedsize=true,label=""];{nodes}{arcs}}}', "plain")


def _choose_spacing(graph: DrawnGraph, view: _View, direction: str) -> str:
    """Return the Graphviz attributes that leave room for the labels, which the page draws on the arcs."""
    if not graph.has_labels:
        return "nodesep=0.22;ranksep=0.5;pack=16"
    label_width = 12 * max(_estimate_text_width(graph.links[index].label) for index in view.arcs)
    rank_separation = max(label_width + 44, 50) if direction == "LR" else 56
    return f"nodesep=0.36;ranksep={rank_separation / _POINTS_PER_INCH:.2f}"


def _parse_plain_layout(graph: DrawnGraph, view: _View, plain: bytes, is_layered: bool) -> dict[str, Any]:
    """Return the center of each variable of `view` (None if isolated), and each arc's Bézier points."""
    header, *lines = map(str.split, plain.decode().splitlines())
    height = float(header[3])

    def parse_points(numbers: Sequence[str]) -> list[int]:
        inches = (height - float(text) if index % 2 else float(text) for index, text in enumerate(numbers))
        return [round(value * _POINTS_PER_INCH) for value in inches]

    centers = {int(line[1]): parse_points(line[2:4]) for line in lines if line[0] == "node"}
    curves = {(int(line[1]), int(line[2])): parse_points(line[4:-2]) for line in lines if line[0] == "edge"}
    pairs = [(graph.arcs[index].source, graph.arcs[index].target) for index in view.arcs]
    return {
        "centers": [centers.get(variable) for variable in view.variables],
        "curves": [curves.get(pair) for pair in pairs] if is_layered else None,
    }


def _estimate_text_width(text: str) -> float:
    """Return the approximate width in em. The page truncates text that overflows."""
    return sum(
        1.0
        if east_asian_width(character) in "WF" or character in "mw"
        else 0.78
        if character.isupper()
        else 0.42
        if character in "fijlrt .,-"
        else 0.63
        for character in text[:60]
    )


def _estimate_name_width(name: str) -> int:
    return round(min(max(14 * _BOLD_WIDTH_FACTOR * _estimate_text_width(name) + 22, 56), 250))


def _estimate_card_size(title_width: int, column: ColumnEncoding) -> Size:
    """Return (width, height) in pixels. The height must match styles/cards.css and styles/charts.css."""
    states = column.states
    if column.is_continuous:
        width, height = _DENSITY_SIZE
        return max(title_width, width), 31 + height + 18 * (len(states) - len(column.edges) - 1)
    label_width = min(12 * max(map(_estimate_text_width, states[:100])), 120)
    min_width = _MIN_TRUNCATED_CARD_WIDTH * (len(states) > MAX_CARD_ROWS)
    return max(title_width, round(label_width) + 76, min_width), 31 + 18 * min(len(states), MAX_CARD_ROWS)
