"""Arguments and output formats shared by the commands that use a model."""

import json
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from bnspark.cli.flags import add_settings, get_flag_values
from bnspark.errors import SettingsError

if TYPE_CHECKING:
    from bnspark.api.context import ExecutionContext
    from bnspark.api.model import Model

_LIKELIHOOD_PATTERN = re.compile(r"(.*?):\s*([-+]?[\d.]+(?:[eE][-+]?\d+)?)\s*(?:,\s*|$)", re.DOTALL)
_NUMBER = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_COMPARISON_PATTERN = re.compile(rf"(?P<name>.*?[^=])(?P<condition>[<>]=?\s*{_NUMBER})\s*")
_CHAINED_COMPARISON_PATTERN = re.compile(
    rf"\s*(?P<bound>{_NUMBER})\s*(?P<operator>[<>]=?){_COMPARISON_PATTERN.pattern}"
)


def add_model_argument(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="A result directory or a network file.")
    parser.add_argument("--json", action="store_true", help="Print the result as JSON.")


def add_input_argument(parser: ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help="A file, a directory, a glob, a URI or a table.")


def add_output_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--output", required=True, metavar="PATH", help="The path of the Parquet output.")


def add_encoding_argument(parser: ArgumentParser) -> None:
    """Add --encoding to a command that has no CSV settings."""
    parser.add_argument(
        "--encoding", metavar="NAME", help="The encoding of a network file that is not UTF-8."
    )


def add_query_arguments(parser: ArgumentParser, settings: type, *, interventions: bool = True) -> None:
    flags = [
        (
            "--given",
            "VARIABLE=STATE",
            "Evidence: a state, a value, states with commas between them, or nothing if it is missing. "
            "A range is written 'age>60' or '20<=age<30'.",
        ),
        ("--soft", "VARIABLE=STATE:ODDS,...", "Soft evidence, as likelihoods: smoke=yes:0.9,no:0.2."),
        ("--do", "VARIABLE=STATE", "An intervention: set a state or a value independently of the parents."),
    ]
    group = parser.add_argument_group("evidence")
    for name, metavar, summary in flags if interventions else flags[:-1]:
        group.add_argument(name, action="append", default=[], metavar=metavar, help=f"{summary} Repeatable.")
    add_encoding_argument(parser)
    add_settings(parser, settings)
    parser.set_defaults(settings=settings)


def load_model(arguments: Namespace, context: "ExecutionContext") -> "Model":
    """Return the model. A dynamic one is unrolled over the steps that `arguments` name, as in `x[t+2]`."""
    from bnspark.api.model import Model
    from bnspark.temporal.unrolling import unroll_for_query

    texts = (vars(arguments).get(name) for name in ("variables", "target", "given", "soft", "do"))
    return Model(unroll_for_query(context.load_result(arguments.model, arguments.encoding), *texts))


def get_query_settings(arguments: Namespace) -> dict[str, Any]:
    return get_flag_values(arguments, arguments.settings)


def parse_evidence(model: "Model", arguments: Namespace) -> dict[str, Any]:
    """Return the hard and soft evidence as the `given` argument of the model's methods."""
    hard_evidence = _parse_conditions(model, arguments.given)
    soft_evidence: dict[str, dict[str, str]] = {}
    for text in arguments.soft:
        name, likelihoods = _split_assignment("--soft", text, model.states)
        matches = list(_LIKELIHOOD_PATTERN.finditer(likelihoods))
        if not matches or matches[-1].end() != len(likelihoods):
            raise SettingsError(f"--soft takes VARIABLE=STATE:ODDS,STATE:ODDS,..., not '{text}'.")
        for state, likelihood in (match.groups() for match in matches):
            if (
                name in hard_evidence
                or soft_evidence.setdefault(name, {}).setdefault(state, likelihood) != likelihood
            ):
                raise SettingsError(f"There is evidence on '{name}' twice.")
    return hard_evidence | soft_evidence


def parse_assignments(model: "Model", flag: str, texts: Sequence[str]) -> dict[str, str]:
    """Return the states in `texts`, by variable. Raises SettingsError for a malformed or conflicting item."""
    assignments: dict[str, str] = {}
    states = model.states
    for text in texts:
        name, value = _split_assignment(flag, text, states)
        if assignments.setdefault(name, value) != value:
            raise SettingsError(f"{flag} has '{name}' twice, as '{assignments[name]}' and as '{value}'.")
    return assignments


def _parse_conditions(model: "Model", texts: Sequence[str]) -> dict[str, Any]:
    """Return the states, sets of states and ranges in `texts`, by variable. Ranges are intersected."""
    states = model.states
    ranges: dict[str, list[str]] = {}
    assignments = []
    for text in texts:
        is_assignment = "=" in text and _split_assignment("--given", text, states)[0] in states
        if not is_assignment and (comparison := _split_comparison(text)):
            ranges.setdefault(comparison[0], []).append(comparison[1])
        else:
            assignments.append(text)
    conditions: dict[str, Any] = parse_assignments(model, "--given", assignments)
    for name, value in conditions.items():
        conditions[name] = split_states(value, states.get(name, ())) or value
    for name in ranges.keys() & conditions.keys():
        raise SettingsError(f"There is evidence on '{name}' twice.")
    return conditions | {name: ",".join(parts) for name, parts in ranges.items()}


def _split_comparison(text: str) -> tuple[str, str] | None:
    """Return the variable in `age>60` or `20<=age<30`, and its range as the model's methods take it."""
    if match := _CHAINED_COMPARISON_PATTERN.fullmatch(text):
        mirrored = match["operator"].translate(str.maketrans("<>", "><"))
        return match["name"].strip(), f"{mirrored}{match['bound']},{match['condition']}"
    match = _COMPARISON_PATTERN.fullmatch(text)
    return (match["name"].strip(), match["condition"]) if match else None


def split_states(text: str, states: Collection[str]) -> set[str] | None:
    """Return the members of `{a,b}`, or of `a,b` if all are states. A state may contain commas."""
    if text in states:
        return None
    has_braces = text.startswith("{") and text.endswith("}")
    parts, members = (text[1:-1] if has_braces else text).split(","), set()
    while parts:
        prefixes = [",".join(parts[:count]).strip() for count in range(1, len(parts) + 1)]
        count = max((count for count, prefix in enumerate(prefixes, 1) if prefix in states), default=1)
        members.add(prefixes[count - 1])
        del parts[:count]
    return members if has_braces or (len(members) > 1 and members.issubset(states)) else None


def _split_assignment(flag: str, text: str, states: dict[str, Any]) -> tuple[str, str]:
    """Split `text` into a variable and a value. Both may contain `=`.

    Prefer the split that yields a variable and one of its states, then the longest variable name.
    """
    candidates = [
        (text[:index], text[index + 1 :]) for index, character in enumerate(text) if character == "="
    ]
    if not candidates:
        raise SettingsError(f"{flag} takes VARIABLE=STATE, not '{text}'.")
    candidates += [(name.strip(), value.strip()) for name, value in candidates]

    def rank_candidate(candidate: tuple[str, str]) -> tuple[bool, int]:
        variable_states: Collection[str] = states.get(candidate[0], ())
        return candidate[1] in variable_states, len(candidate[0]) if variable_states else -1

    return max(candidates, key=rank_candidate)


def format_json(answer: Any) -> str:
    return json.dumps(answer, indent=2, allow_nan=False)


def format_probability(value: float) -> str:
    """Return four decimals, or scientific notation if those would round a positive `value` to zero."""
    return f"{value:.4f}" if value == 0 or value >= 0.0001 else f"{value:.1e}"
