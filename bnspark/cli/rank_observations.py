"""`bnspark rank-observations`: print the value of observing each variable next."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from bnspark.cli import query_arguments
from bnspark.formatting import escape_control_characters, format_table
from bnspark.settings.inference import ObservationSettings

if TYPE_CHECKING:
    from bnspark.api.context import ExecutionContext

_COLUMNS = ("value", "cost", "net_value", "standard_error")


def add_arguments(parser: ArgumentParser) -> None:
    query_arguments.add_model_argument(parser)
    parser.add_argument(
        "--target",
        metavar="COLUMN",
        help="The variable to predict. Default: the decisions of a diagram, or the model's target.",
    )
    query_arguments.add_query_arguments(parser, ObservationSettings, interventions=False)


def run_command(arguments: Namespace, context: "ExecutionContext") -> None:
    model = query_arguments.load_model(arguments, context)
    evidence = query_arguments.parse_evidence(model, arguments)
    answer = model.rank_observations(
        arguments.target, evidence, **query_arguments.get_query_settings(arguments)
    )
    if arguments.json:
        print(query_arguments.format_json(answer))
        return
    if "target" in answer:
        title = f"Prediction: {answer['prediction']}, with an expected cost of {answer['expected_cost']:.6g}"
    else:
        title = f"Expected utility: {answer['expected_utility']:.6g}"
    keys = _COLUMNS if answer.get("approximate") else _COLUMNS[:-1]
    rows = [
        [entry["variable"], *(f"{entry.get(key, 0):.4g}" for key in keys)] for entry in answer["observations"]
    ]
    header = ["variable", *(key.replace("_", " ") for key in keys)]
    print(escape_control_characters(title), format_table([header, *rows], range(1, len(header))), sep="\n\n")
