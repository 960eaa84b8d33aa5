"""`bnspark impute`"""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from bnspark.cli import query_arguments
from bnspark.cli.flags import add_settings, resolve_flags
from bnspark.settings.inference import ImputeSettings

if TYPE_CHECKING:
    from bnspark.api.context import ExecutionContext


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "The output has the rows, columns and types of the input. "
        "With --json, prints the counts of rows and of filled and unfilled cells."
    )
    query_arguments.add_model_argument(parser)
    query_arguments.add_input_argument(parser)
    query_arguments.add_output_argument(parser)
    add_settings(parser, ImputeSettings)


def run_command(arguments: Namespace, context: "ExecutionContext") -> None:
    from bnspark.api.imputation import impute_rows

    settings = resolve_flags(arguments, ImputeSettings)
    result = context.load_result(arguments.model, arguments.encoding)
    report = impute_rows(result, arguments.input, arguments.output, settings, context)
    if arguments.json:
        print(query_arguments.format_json(report))
