"""`bnspark update`"""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from bnspark.cli import query_arguments
from bnspark.cli.flags import add_settings, resolve_flags
from bnspark.settings.updating import UpdateSettings

if TYPE_CHECKING:
    from bnspark.api.context import ExecutionContext


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "The graph, the states and the bins stay as they are. "
        "With --json, prints the counts of rows and of missing and unseen cells."
    )
    query_arguments.add_model_argument(parser)
    parser.add_argument(
        "input", metavar="INPUT", help="The new rows: a file, a directory, a glob or a table."
    )
    parser.add_argument(
        "--output",
        required=True,
        metavar="DIR",
        help="The result directory. With --overwrite, it may be MODEL.",
    )
    add_settings(parser, UpdateSettings)


def run_command(arguments: Namespace, context: "ExecutionContext") -> None:
    from bnspark.api.updating import describe_update, update_result
    from bnspark.core.redaction import redact_secrets

    settings = resolve_flags(arguments, UpdateSettings)
    result = context.load_result(arguments.model, arguments.encoding)
    manifest = update_result(result, arguments.input, arguments.output, settings, context).manifest
    record = manifest["updates"][-1]
    if arguments.json:
        print(query_arguments.format_json(record | {"total_rows": manifest["rows"]}))
    elif not settings.quiet:
        print(f"Updated the model: {describe_update(record)} It now represents {manifest['rows']:,} rows.")
        print(f"Wrote {redact_secrets(arguments.output)}")
