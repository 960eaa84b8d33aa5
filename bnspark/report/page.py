"""The report: a single HTML file with its styles, script and data inline."""

import json
import re
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

from bnspark.core.result import Result
from bnspark.report.content import build_page_content

# In dependency order. The scripts are concatenated into one scope, so top-level names must be unique.
_SCRIPTS = (
    *("dom", "format", "downloads", "columns", "tables", "model", "drawn-graph", "normal", "cpds"),
    *("junction-tree", "inference", "proposal", "tilts", "markov-chain", "sampling", "scheduler", "store"),
    *(
        "drivers",
        "numbers",
        "densities",
        "layout",
        "cards",
        "viewport",
        "arc-shapes",
        "graph",
        "search",
        "toolbar",
    ),
    *("table-panel", "target-rates", "interventions", "row-support", "evidence", "watched", "value-form"),
    *(
        "rules",
        "additive-panel",
        "gaussian-panel",
        "cpd-panel",
        "missingness",
        "model-check",
        "time",
        "event-log",
        "decisions",
    ),
    *(
        "arc-posterior",
        "pair-panel",
        "panel",
        "holdout-curves",
        "holdout",
        "target-tab",
        "list-tabs",
        "run-tab",
    ),
    *("scenario", "sharing", "main"),
)
_STYLES = ("base", "layout", "cards", "graph", "evidence", "content", "tables", "charts", "print")
_MODULE_SYNTAX = re.compile(r'^import [^;]*? from "\./[\w-]+\.js";\n|^export ', re.MULTILINE)


def render_report(result: Result) -> bytes:
    """Return the HTML report of `result`, encoded as UTF-8."""
    package = files("bnspark.report")
    style = "".join((package / "styles" / f"{name}.css").read_text("utf-8") for name in _STYLES)
    script = "".join((package / "scripts" / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    script = _MODULE_SYNTAX.sub("", script)
    data = json.dumps(build_page_content(result), ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    # User text enters the page only as JSON. Escaping "<" prevents it from closing the script element.
    data = data.replace("<", "\\u003c")
    style_hash, script_hash = _format_csp_hash(style), _format_csp_hash(script)
    policy = f"default-src 'none'; img-src data:; style-src {style_hash}; script-src {script_hash}"
    parts = {
        "policy": f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        "style": f"<style>{style}</style>",
        "data": f'<script type="application/json" id="data">{data}</script>',
        "script": f'<script type="module">{script}</script>',
    }
    template = (package / "page.html").read_text("utf-8")
    page = re.sub(r"<!-- insert (\w+) -->", lambda match: parts[match[1]], template)
    return page.encode(errors="backslashreplace")  # A lone surrogate becomes its JSON escape.


def _format_csp_hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
