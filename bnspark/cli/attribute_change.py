"""`bnspark attribute-change`"""

import math
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from bnspark.cli import query_arguments
from bnspark.cli.flags import add_settings, resolve_flags
from bnspark.formatting import escape_control_characters, format_table
from bnspark.settings.attribution import AttributeChangeSettings

if TYPE_CHECKING:
    from bnspark.api.context import ExecutionContext


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "The contributions sum to the observed change. The intervals have 95% confidence."
    query_arguments.add_model_argument(parser)
    for name, description in (("before", "earlier"), ("after", "later")):
        help_text = f"The {description} rows: a file, a directory, a glob, a URI or a table."
        parser.add_argument(name, metavar=name.upper(), help=help_text)
    parser.add_argument(
        "--target",
        metavar="COLUMN[=STATE]",
        help="A numeric column for its mean, or a state for its rate. Default: the model's target. The state "
        "defaults to the second of two.",
    )
    add_settings(parser, AttributeChangeSettings)


def run_command(arguments: Namespace, context: "ExecutionContext") -> None:
    from bnspark.api.attribution import attribute_change

    settings = resolve_flags(arguments, AttributeChangeSettings)
    result = context.load_result(arguments.model, arguments.encoding)
    summary = attribute_change(result, arguments.before, arguments.after, arguments.target, settings, context)
    print(query_arguments.format_json(summary) if arguments.json else _format_summary(summary))


def _format_summary(summary: dict[str, Any]) -> str:
    """Every number has the decimals that give the change's interval two significant digits."""
    target, state, contributions = summary["target"], summary["state"], summary["contributions"]
    lower, upper = summary["change_interval"]
    decimals = max(1 - math.floor(math.log10((upper - lower) / 2 or 1e-3)), 0)

    def format_interval(bounds: list[float]) -> str:
        return " to ".join(f"{bound:+.{decimals}f}" for bound in bounds)

    heading = (
        f"{f'The mean of {target}' if state is None else f'P({target} = {state})'} went from "
        f"{summary['before']:.{decimals}f} to {summary['after']:.{decimals}f}, a change of "
        f"{summary['change']:+.{decimals}f} (95% interval {format_interval([lower, upper])})."
    )
    parts = [escape_control_characters(heading)]
    rows = [
        (
            name,
            f"{value:+.{decimals}f}",
            format_interval(summary["intervals"][name]),
            "yes" if name in summary["changed_mechanisms"] else "no",
        )
        for name, value in contributions.items()
        if value
    ]
    if rows:
        parts.append(format_table([("mechanism", "contribution", "95% interval", "changed"), *rows], (1, 2)))
    if others := [name for name, value in contributions.items() if not value]:
        parts.append(escape_control_characters(f"No contribution from: {', '.join(others)}."))
    return "\n\n".join(parts)
