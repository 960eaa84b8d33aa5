"""The arguments that `forecast`, `filter` and `smooth` share, and the body of the last two."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from bnspark.cli import query_arguments
from bnspark.cli.flags import add_settings, resolve_flags
from bnspark.settings.temporal import SeriesSettings

if TYPE_CHECKING:
    from bnspark.api.context import ExecutionContext

_COLUMNS = (
    "prediction, probabilities and standard_error, which is 0 for an exact answer. For a continuous target, "
    "prediction is the mean, and prediction_lower and prediction_upper bound its interval. "
    "With --json, prints the counts of rows and of summed-out cells."
)


def add_series_arguments(parser: ArgumentParser, epilog: str, target_help: str) -> None:
    """`epilog` is completed by the names of the output columns."""
    parser.epilog = f"{epilog} {_COLUMNS}"
    query_arguments.add_model_argument(parser)
    query_arguments.add_input_argument(parser)
    parser.add_argument("--target", metavar="COLUMN", help=target_help)
    query_arguments.add_output_argument(parser)
    add_settings(parser, SeriesSettings)


def add_estimation_arguments(parser: ArgumentParser) -> None:
    target_help = "The variable to estimate. Default: the model's latent variable, or else its target."
    add_series_arguments(parser, "Adds the columns", target_help)


def run_estimation(arguments: Namespace, context: "ExecutionContext", *, is_smoothing: bool) -> None:
    from bnspark.api.forecasting import estimate_states

    settings = resolve_flags(arguments, SeriesSettings)
    result = context.load_result(arguments.model, arguments.encoding)
    report = estimate_states(
        result,
        arguments.input,
        arguments.target,
        arguments.output,
        settings,
        context,
        is_smoothing=is_smoothing,
    )
    if arguments.json:
        print(query_arguments.format_json(report))
