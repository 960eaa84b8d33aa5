"""`bnspark effect`"""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from bnspark.cli import query_arguments
from bnspark.cli.flags import add_settings, resolve_flags
from bnspark.formatting import escape_control_characters, format_table
from bnspark.settings.effects import EffectSettings

if TYPE_CHECKING:
    from bnspark.api.context import ExecutionContext


def add_arguments(parser: ArgumentParser) -> None:
    query_arguments.add_model_argument(parser)
    query_arguments.add_input_argument(parser)
    for flag, metavar, summary in [
        ("--treatment", "COLUMN", "The variable that would be set."),
        ("--control", "VALUE", "Its baseline: a state, a number, a range such as '<10', or states as a,b."),
        ("--treated", "VALUE", "The value to compare with the baseline."),
        ("--outcome", "COLUMN[=STATE]", "A state or a range for its probability, or a number for its mean."),
    ]:
        parser.add_argument(flag, metavar=metavar, required=True, help=summary)
    parser.add_argument(
        "--by", metavar="COLUMN", help="Also estimate the effect in each state of this column."
    )
    add_settings(parser, EffectSettings)


def run_command(arguments: Namespace, context: "ExecutionContext") -> None:
    from bnspark.api.effects import EffectQuestion, estimate_effect

    settings = resolve_flags(arguments, EffectSettings)
    model = query_arguments.load_model(arguments, context)
    states = model.states.get(arguments.treatment, ())
    control, treated = (
        query_arguments.split_states(text, states) or text for text in (arguments.control, arguments.treated)
    )
    question = EffectQuestion(arguments.treatment, control, treated, arguments.outcome, arguments.by)
    answer = estimate_effect(model.result, arguments.input, question, settings, context)
    print(query_arguments.format_json(answer) if arguments.json else _format_answer(answer))


def _format_answer(answer: dict[str, Any]) -> str:
    outcome, state, treatment = answer["outcome"], answer["outcome_state"], answer["treatment"]
    if state is None:
        measure = f"the mean of {outcome}"
    else:
        measure = f"P({outcome} {state})" if state.startswith(("<", ">")) else f"P({outcome} = {state})"
    overlap = answer["overlap"]
    lines = [
        f"Adjusted for: {_format_set(answer)}.",
        f"If every row had {treatment} = {answer['control']}, {measure} would be "
        f"{answer['control_mean']:.4g}. With {answer['treated']} it would be {answer['treated_mean']:.4g}.",
        f"Overlap: one of the treatments is rare in {overlap['weak_share']:.1%} of the rows, and practically "
        f"absent in {overlap['unsupported_share']:.1%}.",
    ]
    subgroups = {f"{answer['by']} = {label}": entry for label, entry in answer.get("subgroups", {}).items()}
    lines += [f"{title}: {entry['reason']}" for title, entry in subgroups.items() if "reason" in entry]
    title = f"The effect of {treatment} = {answer['treated']}, against {answer['control']}, on {measure}"
    parts = [
        escape_control_characters(title),
        _format_estimates("", {"all rows": answer} | subgroups, answer["confidence_level"]),
        "\n".join(map(escape_control_characters, lines)),
    ]
    if alternatives := {_format_set(entry): entry for entry in answer["alternatives"]}:
        parts.append(
            _format_estimates("in equivalent graphs, adjusted for", alternatives, answer["confidence_level"])
        )
    return "\n\n".join(parts)


def _format_set(entry: dict[str, Any]) -> str:
    return ", ".join(entry["adjustment_set"]) or "nothing"


def _format_estimates(title: str, entries: dict[str, dict[str, Any]], level: float) -> str:
    def format_difference(value: float | None) -> str:
        return "-" if value is None else f"{value:+.4f}" if 1e-3 <= abs(value) < 10 else f"{value:+.5g}"

    header = [title, "effect", f"{level * 100:g}% interval", "unadjusted", "rows"]
    rows = [
        [
            label,
            format_difference(entry["effect"]),
            " to ".join(map(format_difference, entry["interval"] or [None])),
            format_difference(entry["unadjusted"]),
            f"{entry['rows']:,}",
        ]
        for label, entry in entries.items()
    ]
    return format_table([header, *rows], right_aligned=range(1, len(header)))
