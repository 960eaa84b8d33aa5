"""The `bnspark` command.

A subcommand is a module with `add_arguments(parser)` and `run_command(arguments, context)`. Only the selected
module is imported, and it imports the library inside `run_command`, so `--help` loads no numeric library.
"""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from bnspark import __version__
from bnspark.cli import startup
from bnspark.cli.messages import print_message, translate_messages
from bnspark.errors import BnsparkError, SettingsError, format_unknown_name

COMMANDS = {
    "learn": "Learn a network from a table.",
    "update": "Add new rows to a model, under its graph and its encoding.",
    "query": "Compute the probabilities of variables, given evidence or interventions.",
    "explain": "Find the most probable explanation of some evidence.",
    "drivers": "Rank the variables by their mutual information with a target.",
    "decide": "Find the policies of an influence diagram that maximize the expected utility.",
    "effect": "Estimate the causal effect of a treatment on an outcome, from a table.",
    "rank-observations": "Rank the variables by the value of observing each next (value of information).",
    "rank-parameters": "Rank the parameters by their effect on an answer (sensitivity analysis).",
    "predict": "Predict a variable for every row of a table.",
    "forecast": "Forecast a variable for each entity, from its history.",
    "filter": "Estimate a variable in every row of a series, from the rows up to it.",
    "smooth": "Estimate a variable in every row of a series, from all its rows.",
    "impute": "Fill the missing cells of a table.",
    "attribute": "Find the root causes of each row, and the contributions to its prediction.",
    "attribute-change": "Split the change in a target between two tables over its causes.",
    "evaluate": "Measure how well a model fits a table.",
    "sample": "Draw rows from a model.",
    "compare": "Show how two models differ.",
    "export": "Write a model as a network file, a picture or a report.",
}


class _ArgumentParser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SettingsError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def _parse_arguments(argv: Sequence[str]) -> Namespace:
    parser = _ArgumentParser(
        prog="bnspark", description="Learn Bayesian networks from big tables, and use them."
    )
    parser.add_argument("--version", action="version", version=f"bnspark {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    if argv and not argv[0].startswith("-") and argv[0] not in COMMANDS:
        raise SettingsError(format_unknown_name("command", argv[0], COMMANDS))
    selected_parser: ArgumentParser = parser
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name in argv[:1]:
            from bnspark.cli.flags import StoreOnce

            command.register("action", None, StoreOnce)
            module = import_module(f"bnspark.cli.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run_command=module.run_command)
            selected_parser = command
    arguments, unknown_arguments = parser.parse_known_args(argv)
    if unknown_arguments and unknown_arguments[0].startswith("-"):
        flags = [
            token
            for token in selected_parser.format_help().split()
            if token.startswith("--") and token[-1].isalnum()
        ]
        raise SettingsError(
            format_unknown_name("option", unknown_arguments[0].split("=")[0], dict.fromkeys(flags))
        )
    if unknown_arguments:
        selected_parser.error(f"unexpected argument '{unknown_arguments[0]}'; quote a glob pattern or a list")
    return arguments


def main(argv: Sequence[str], *, whole_process: bool = False, is_job: bool = False) -> int:
    """Run the command in `argv` and return its exit status.

    `whole_process` enables optimizations that change process-wide state. `is_job` resolves paths without a
    scheme on Spark's default filesystem.
    """
    try:
        arguments = _parse_arguments(argv)
        if whole_process:
            startup.optimize_startup(uses_arrow=hasattr(arguments, "engine"))
        from bnspark.api.context import ExecutionContext

        with translate_messages(), ExecutionContext.for_command(vars(arguments), is_job=is_job) as context:
            arguments.run_command(arguments, context)
    except BnsparkError as error:
        print_message("error", error)
        return error.exit_status
    except MemoryError:
        print_message("error", "Out of memory. Use --engine spark for a large table, or a lower --max-cells.")
        return 1
    except KeyboardInterrupt:
        print_message("error", "Interrupted.")
        return 1
    return 0


def run() -> NoReturn:
    """Run the command in `sys.argv` and exit. This is the console script's entry point."""
    try:
        status = main(sys.argv[1:], whole_process=True)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader has exited, as `head` does. The flush at exit must not raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    sys.exit(status)
