"""`bnspark predict`"""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from bnspark.cli import query_arguments
from bnspark.cli.flags import add_settings, resolve_flags
from bnspark.settings.inference import PredictSettings

if TYPE_CHECKING:
    from bnspark.api.context import ExecutionContext


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Adds the columns prediction, probabilities and log_likelihood, the anomaly score. "
        "For a continuous target, prediction is the mean, and prediction_lower and prediction_upper "
        "bound its interval. "
        "With --cost-matrix, expected_cost is added. "
        "For an event log, adds the trigger and the root of each event instead. "
        "With --json, prints the counts of rows and of summed-out cells."
    )
    query_arguments.add_model_argument(parser)
    query_arguments.add_input_argument(parser)
    parser.add_argument(
        "--target",
        metavar="COLUMN",
        help="The column to predict. Default: the model's target. "
        "Without a target, only log_likelihood is added.",
    )
    query_arguments.add_output_argument(parser)
    add_settings(parser, PredictSettings)


def run_command(arguments: Namespace, context: "ExecutionContext") -> None:
    from bnspark.api.prediction import predict_rows

    settings = resolve_flags(arguments, PredictSettings)
    result = context.load_result(arguments.model, arguments.encoding)
    report = predict_rows(result, arguments.input, arguments.target, arguments.output, settings, context)
    if arguments.json:
        print(query_arguments.format_json(report))
