"""`bnspark explain`"""

from argparse import ArgumentParser, Namespace
from math import log
from typing import TYPE_CHECKING

from bnspark.cli import query_arguments
from bnspark.formatting import format_table
from bnspark.settings.inference import ExactSettings

if TYPE_CHECKING:
    from bnspark.api.context import ExecutionContext


def add_arguments(parser: ArgumentParser) -> None:
    query_arguments.add_model_argument(parser)
    parser.add_argument(
        "variables",
        nargs="*",
        default=[],
        metavar="VARIABLE",
        help="The MAP variables; the others are summed out. Default: all unobserved variables.",
    )
    query_arguments.add_query_arguments(parser, ExactSettings)


def run_command(arguments: Namespace, context: "ExecutionContext") -> None:
    model = query_arguments.load_model(arguments, context)
    evidence, interventions = (
        query_arguments.parse_evidence(model, arguments),
        query_arguments.parse_assignments(model, "--do", arguments.do),
    )
    settings = query_arguments.get_query_settings(arguments)
    answer = model.explain(evidence, do=interventions, variables=arguments.variables or None, **settings)
    if arguments.json:
        print(query_arguments.format_json(answer))
        return
    probability = answer["probability"]
    probability_text = (
        query_arguments.format_probability(probability)
        if probability
        else f"10^{answer['log_probability'] / log(10):.0f}"
    )
    if answer.get("approximate"):
        probability_text += f" (approximate, standard error {answer['standard_error']:.2g})"
    print(format_table([("variable", "state"), *answer["explanation"].items()]))
    print(f"\nJoint probability of these states, given the evidence: {probability_text}")
