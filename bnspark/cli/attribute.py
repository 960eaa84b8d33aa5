"""`bnspark attribute`"""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from bnspark.cli import query_arguments
from bnspark.cli.flags import add_settings, resolve_flags
from bnspark.settings.attribution import AttributeSettings

if TYPE_CHECKING:
    from bnspark.api.context import ExecutionContext


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Adds the columns root_causes and root_cause_scores. With a target, also adds contributions, which "
        "sum to explained_value minus base_value, and explained_class. "
        "With --json, prints the counts of rows and of summed-out cells."
    )
    query_arguments.add_model_argument(parser)
    query_arguments.add_input_argument(parser)
    parser.add_argument(
        "--target",
        metavar="COLUMN[=STATE]",
        help="The prediction to explain. Default: the model's target. The state defaults to the second of "
        "two classes, and otherwise to each row's predicted class.",
    )
    query_arguments.add_output_argument(parser)
    add_settings(parser, AttributeSettings)


def run_command(arguments: Namespace, context: "ExecutionContext") -> None:
    from bnspark.api.attribution import attribute_rows

    settings = resolve_flags(arguments, AttributeSettings)
    result = context.load_result(arguments.model, arguments.encoding)
    report = attribute_rows(result, arguments.input, arguments.target, arguments.output, settings, context)
    if arguments.json:
        print(query_arguments.format_json(report))
