"""`bnspark rank-parameters`: print the parameters to which an answer is most sensitive."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from bnspark.cli import query_arguments
from bnspark.formatting import escape_control_characters, format_table
from bnspark.settings.inference import SensitivitySettings

if TYPE_CHECKING:
    from bnspark.api.context import ExecutionContext

_COLUMNS = ("value", "derivative", "standard_error")
_MAX_LISTED_STATES = 3


def add_arguments(parser: ArgumentParser) -> None:
    query_arguments.add_model_argument(parser)
    parser.add_argument(
        "--target",
        metavar="COLUMN[=STATE]",
        help="The answer: the probability of a state (by default the most probable), or the mean of a "
        "continuous variable. Default: the expected utility of an influence diagram, or the model's target.",
    )
    query_arguments.add_query_arguments(parser, SensitivitySettings)


def run_command(arguments: Namespace, context: "ExecutionContext") -> None:
    model = query_arguments.load_model(arguments, context)
    answer = model.rank_parameters(
        arguments.target,
        query_arguments.parse_evidence(model, arguments),
        do=query_arguments.parse_assignments(model, "--do", arguments.do),
        **query_arguments.get_query_settings(arguments),
    )
    if arguments.json:
        print(query_arguments.format_json(answer))
        return
    keys = _COLUMNS if answer.get("approximate") else _COLUMNS[:-1]
    rows = [
        [*(f"{entry.get(key, 0):.4g}" for key in keys), _format_parameter(entry)]
        for entry in answer["parameters"]
    ]
    header = [*(key.replace("_", " ") for key in keys), "parameter"]
    title = escape_control_characters(_format_answer(answer))
    print(title, format_table([header, *rows], right_aligned=range(len(keys))), sep="\n\n")


def _format_answer(answer: dict[str, Any]) -> str:
    if "expected_utility" in answer:
        return f"Expected utility: {answer['expected_utility']:.6g}"
    if "mean" in answer:
        return f"Mean of {answer['target']}: {answer['mean']:.6g}"
    probability = query_arguments.format_probability(answer["probability"])
    return f"Probability of {answer['state']} for {answer['target']}: {probability}"


def _format_parameter(entry: dict[str, Any]) -> str:
    text = f"{entry['parameter']} of {entry['variable']}"
    text += "" if entry["state"] is None else f"={entry['state']}"
    text += "" if entry["parent"] is None else f" on {entry['parent']}"
    conditions = [f"{name}={_format_states(states)}" for name, states in entry["given"].items()]
    return f"{text} given {', '.join(conditions)}" if conditions else text


def _format_states(states: list[str]) -> str:
    if len(states) > _MAX_LISTED_STATES:
        states = [*states[: _MAX_LISTED_STATES - 1], f"{len(states) - _MAX_LISTED_STATES + 1} more"]
    return states[0] if len(states) == 1 else f"{{{', '.join(states)}}}"
