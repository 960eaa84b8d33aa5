"""`bnspark forecast`"""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from bnspark.cli.flags import resolve_flags
from bnspark.cli.query_arguments import format_json
from bnspark.cli.series_arguments import add_series_arguments
from bnspark.settings.temporal import SeriesSettings

if TYPE_CHECKING:
    from bnspark.api.context import ExecutionContext


def add_arguments(parser: ArgumentParser) -> None:
    add_series_arguments(
        parser,
        "Writes a row for each entity and step, with the entity, the time, step,",
        "The variable to forecast, or for an event log the event type. "
        "Default: the model's target, or else its latent variable.",
    )
    parser.add_argument(
        "--horizon",
        default=1,
        metavar="N",
        help="The number of steps after each entity's last row. Default: 1.",
    )


def run_command(arguments: Namespace, context: "ExecutionContext") -> None:
    from bnspark.api.forecasting import forecast_rows

    settings = resolve_flags(arguments, SeriesSettings)
    result = context.load_result(arguments.model, arguments.encoding)
    report = forecast_rows(
        result, arguments.input, arguments.target, arguments.horizon, arguments.output, settings, context
    )
    if arguments.json:
        print(format_json(report))
