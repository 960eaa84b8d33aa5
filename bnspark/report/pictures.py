"""Diagrams of a network, or of the difference between two, as DOT, SVG or PNG."""

import re

from bnspark.core.result import Result
from bnspark.errors import BnsparkError, SettingsError, format_unknown_name
from bnspark.report.dot import render_difference_dot, render_network_dot
from bnspark.report.graphviz import LayoutJob, run_graphviz

FORMATS = ("svg", "png", "dot")
RENDER_TIMEOUT_SECONDS = 60.0

_PNG_SIZE = 'graph [dpi=144, size="90,90"];'  # High resolution, and at most 13,000 pixels per side.


def render_picture(result: Result, format: str) -> bytes:
    """Return a diagram of the network in `format`. An SVG or PNG of a dense graph has its strongest arcs.

    Raises SettingsError if `format` is not in `FORMATS`, and BnsparkError if Graphviz fails.
    """
    return _render_dot(render_network_dot(result, limit_arcs=format != "dot"), format)


def render_difference(first: Result, second: Result, format: str) -> bytes:
    """Return a diagram of the changes from `first` to `second`, with variables matched by name."""
    return _render_dot(render_difference_dot(first, second, limit_arcs=format != "dot"), format)


def _render_dot(source: str, format: str) -> bytes:
    if format not in FORMATS:
        raise SettingsError(format_unknown_name("picture format", format, FORMATS))
    if format == "dot":
        return source.encode()
    if format == "png":
        source = source.replace("{", "{" + _PNG_SIZE, 1)
    layout = run_graphviz([LayoutJob(source, format)], RENDER_TIMEOUT_SECONDS)
    if layout.failure:
        raise BnsparkError(
            f"Cannot draw the network: {layout.failure}. A .dot or .html file needs no layout."
        )
    (picture,) = layout.outputs
    # Remove the titles, which would show escaped identifiers as tooltips.
    return re.sub(rb"<title>[^<]*</title>\n", b"", picture) if format == "svg" else picture
