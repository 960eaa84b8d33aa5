"""`bnspark drivers`"""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from bnspark.cli import query_arguments
from bnspark.errors import SettingsError
from bnspark.formatting import escape_control_characters, format_table
from bnspark.settings.inference import QuerySettings

if TYPE_CHECKING:
    from bnspark.api.context import ExecutionContext


def add_arguments(parser: ArgumentParser) -> None:
    query_arguments.add_model_argument(parser)
    parser.add_argument("variable", nargs="?", metavar="TARGET", help="Default: the model's target.")
    parser.add_argument("--target", metavar="COLUMN", help="An alternative to the TARGET argument.")
    query_arguments.add_query_arguments(parser, QuerySettings, interventions=False)


def run_command(arguments: Namespace, context: "ExecutionContext") -> None:
    targets = {arguments.variable, arguments.target} - {None}
    if len(targets) > 1:
        raise SettingsError("Name one target, as TARGET or with --target.")
    model = query_arguments.load_model(arguments, context)
    settings = query_arguments.get_query_settings(arguments)
    answer = model.drivers(
        next(iter(targets), None), query_arguments.parse_evidence(model, arguments), **settings
    )
    if arguments.json:
        print(query_arguments.format_json(answer))
        return
    blanket = answer["markov_blanket"]
    print(escape_control_characters(f"Markov blanket of {answer['target']}: {', '.join(blanket) or 'empty'}"))
    print(f"Uncertainty left in it: {answer['entropy']:.4f} bits\n")
    is_approximate = answer.get("approximate", False)
    rows = [
        (
            driver["variable"],
            f"{driver['bits']:.4f}",
            *([f"{driver['standard_error']:.4f}"] if is_approximate else []),
            f"{driver['share']:.1%}",
            "yes" * (driver["variable"] in blanket),
        )
        for driver in answer["drivers"]
    ]
    header = ("variable", "bits", *["standard error"] * is_approximate, "share", "in blanket")
    print(format_table([header, *rows], right_aligned=range(1, len(header) - 1)))
