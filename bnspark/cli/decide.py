"""`bnspark decide`: print the optimal policies of an influence diagram."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from bnspark.cli import query_arguments
from bnspark.formatting import format_table
from bnspark.settings.inference import DecideSettings

if TYPE_CHECKING:
    from bnspark.api.context import ExecutionContext


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "--given also takes the option of a decision that has been made."
    query_arguments.add_model_argument(parser)
    query_arguments.add_query_arguments(parser, DecideSettings, interventions=False)


def run_command(arguments: Namespace, context: "ExecutionContext") -> None:
    model = query_arguments.load_model(arguments, context)
    evidence = query_arguments.parse_evidence(model, arguments)
    answer = model.decide(evidence, **query_arguments.get_query_settings(arguments))
    if arguments.json:
        print(query_arguments.format_json(answer))
        return
    tables = [_format_policy(name, rules) for name, rules in answer["policies"].items()]
    print("\n\n".join([f"Expected utility: {answer['expected_utility']:.6g}", *tables]))


def _format_policy(name: str, rules: list[dict[str, Any]]) -> str:
    options = list(dict.fromkeys(option for rule in rules for option in rule["expected_utilities"]))
    header = [*rules[0]["given"], "frequency", name, *(f"utility of {option}" for option in options)]
    rows = [
        [
            *rule["given"].values(),
            query_arguments.format_probability(rule["probability"]),
            rule["choice"],
            *(
                "n/a" if (utility := rule["expected_utilities"].get(option)) is None else f"{utility:.6g}"
                for option in options
            ),
        ]
        for rule in rules
    ]
    observed_count = len(rules[0]["given"])
    return format_table([header, *rows], [observed_count, *range(observed_count + 2, len(header))])
