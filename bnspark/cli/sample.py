"""`bnspark sample`"""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from bnspark.cli import query_arguments
from bnspark.cli.flags import add_settings, resolve_flags
from bnspark.cli.query_arguments import add_encoding_argument
from bnspark.settings.temporal import SampleSettings

if TYPE_CHECKING:
    from bnspark.api.context import ExecutionContext


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="A result directory or a network file.")
    parser.add_argument("--rows", required=True, metavar="N", help="The number of rows to draw.")
    query_arguments.add_output_argument(parser)
    parser.add_argument(
        "--seed", default=0, metavar="N", help="The same seed gives the same rows. Default: 0."
    )
    parser.add_argument(
        "--complete", action="store_true", help="Write a value in the cells that would be unknown values."
    )
    add_encoding_argument(parser)
    add_settings(parser, SampleSettings)


def run_command(arguments: Namespace, context: "ExecutionContext") -> None:
    from bnspark.api.sampling import sample_rows

    settings = resolve_flags(arguments, SampleSettings)
    result = context.load_result(arguments.model, arguments.encoding)
    sample_rows(
        result,
        arguments.rows,
        arguments.output,
        settings,
        context,
        seed=arguments.seed,
        complete=arguments.complete,
    )
