"""`bnspark evaluate`"""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from bnspark.cli import query_arguments
from bnspark.cli.flags import add_settings, resolve_flags
from bnspark.settings.inference import EvaluateSettings

if TYPE_CHECKING:
    from bnspark.api.context import ExecutionContext


def add_arguments(parser: ArgumentParser) -> None:
    query_arguments.add_model_argument(parser)
    query_arguments.add_input_argument(parser)
    parser.add_argument("--target", metavar="COLUMN", help="Also measure how well this column is predicted.")
    parser.add_argument("--output", metavar="FILE", help="Also write the JSON result to this file.")
    parser.add_argument(
        "--align-with",
        metavar="MODEL",
        help="Score under an encoding common to both models, so that their metrics are comparable.",
    )
    add_settings(parser, EvaluateSettings)


def run_command(arguments: Namespace, context: "ExecutionContext") -> None:
    from bnspark.api.evaluation import evaluate_result
    from bnspark.cli.evaluation_text import format_evaluation

    settings = resolve_flags(arguments, EvaluateSettings)
    result = context.load_result(arguments.model, arguments.encoding)
    summary = evaluate_result(
        result,
        arguments.input,
        arguments.target,
        arguments.output,
        settings,
        context,
        align_with=arguments.align_with,
    )
    print(
        query_arguments.format_json(summary)
        if arguments.json
        else format_evaluation(summary, arguments.align_with is not None)
    )
