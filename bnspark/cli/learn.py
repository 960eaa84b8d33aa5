"""`bnspark learn`"""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from bnspark.cli.flags import add_settings, get_flag_values
from bnspark.errors import SettingsError
from bnspark.formatting import escape_control_characters, format_table
from bnspark.settings import LearnSettings

if TYPE_CHECKING:
    from bnspark.api.context import ExecutionContext
    from bnspark.core.missingness import MissingnessMechanism
    from bnspark.core.result import Result
    from bnspark.core.variables import ColumnEncoding

_MAX_LISTED_ARCS = 10
_MAX_LISTED_STATES = 6
_MAX_LISTED_COLUMNS = 12


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "input", metavar="INPUT", help="A file, a directory, a glob, a URI or a catalog table."
    )
    parser.add_argument("--output", metavar="DIR", help="The directory for the result.")
    parser.add_argument(
        "--config", metavar="FILE", help="Settings in TOML, YAML or JSON. Flags override them."
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="Show how each column would be encoded, and exit."
    )
    add_settings(parser, LearnSettings)


def run_command(arguments: Namespace, context: "ExecutionContext") -> None:
    if arguments.output is None and not arguments.dry_run:
        raise SettingsError("Either --output DIR or --dry-run is required.")
    from bnspark.api.learning import learn_model, profile_table, read_settings
    from bnspark.cli.event_text import describe_event_result
    from bnspark.core.events import EventResult
    from bnspark.core.redaction import redact_secrets

    settings = read_settings(arguments.config, get_flag_values(arguments, LearnSettings), context)
    if arguments.dry_run:
        print(_format_profile(*profile_table(arguments.input, settings, context)))
        return
    model = learn_model(arguments.input, arguments.output, settings, context)
    if not settings.quiet:
        result, output = model.result, redact_secrets(arguments.output)
        sections = (
            describe_event_result(result) if isinstance(result, EventResult) else _describe_result(result)
        )
        closing = escape_control_characters(
            f"The result is in {output}. Open report.html there to explore it."
        )
        print("\n\n".join([*sections, closing]))


def _format_profile(columns: Sequence["ColumnEncoding"], row_count: int) -> str:
    from bnspark.core.variables import Treatment

    lines: list[Sequence[object]] = [("column", "treatment", "states", "why", "")]
    for column in columns:
        states = " | ".join(column.states[:_MAX_LISTED_STATES]) + " | ..." * (
            len(column.states) > _MAX_LISTED_STATES
        )
        cardinality = len(column.states) or ("auto" if column.treatment is Treatment.LATENT else "")
        lines.append((column.name, column.treatment, cardinality, column.reason, states))
    return f"{row_count:,} rows. Nothing was learned or written.\n\n{format_table(lines, right_aligned=[2])}"


def _describe_result(result: "Result") -> list[str]:
    from bnspark.core.variables import Treatment

    names, manifest = result.network.names, result.manifest
    seconds = sum(stage.seconds for stage in result.trace)
    sections = [
        f"Learned {len(result.arcs):,} arcs among {len(names):,} variables from {manifest['rows']:,} rows "
        f"({manifest['passes']:,} passes, {seconds:.1f} s)."
    ]
    if manifest["cut_short"]:
        sections.append("The search reached the time limit. This is the best network found so far.")
    if ignored_columns := [column for column in result.columns if column.treatment is Treatment.IGNORED]:
        listing = _format_column_list([(column.name, column.reason) for column in ignored_columns])
        sections.append(f"Set aside (name a column in --categorical to keep it):\n{listing}")
    if result.missingness:
        sections.append(
            f"Unknown values, and what their missingness depends on:\n{_format_missingness(result)}"
        )
    if latent_columns := [column for column in result.columns if column.treatment is Treatment.LATENT]:
        cardinalities = dict(manifest["settings"].get("latent") or ())
        descriptions = [
            (
                column.name,
                f"cardinality {len(column.states)}"
                + ", selected by the score" * (cardinalities.get(column.name) == "auto"),
            )
            for column in latent_columns
        ]
        sections.append(f"Latent variables:\n{_format_column_list(descriptions)}")
    if strongest_arcs := sorted(result.arcs, key=lambda arc: -(arc.strength or 0))[:_MAX_LISTED_ARCS]:
        lines = [
            (
                f"  {names[arc.source]}",
                "->" if arc.compelled else "--",
                names[arc.target],
                f"{arc.strength:,.0f} bits",
            )
            for arc in strongest_arcs
        ]
        sections.append(
            f"Strongest arcs (-- where the data cannot determine the direction):\n"
            f"{format_table(lines, right_aligned=[3])}"
        )
    if holdout := manifest["holdout"]:
        sections.append(escape_control_characters(_format_holdout(holdout)))
    return sections


def _format_column_list(rows: Sequence[Sequence[str]], right_aligned: Sequence[int] = ()) -> str:
    """Return an indented table of the first rows, and the number of the others."""
    lines = [(f"  {name}", *cells) for name, *cells in rows[:_MAX_LISTED_COLUMNS]]
    overflow = f"\n  and {len(rows) - len(lines):,} more" if len(rows) > len(lines) else ""
    return format_table(lines, right_aligned=right_aligned) + overflow


def _format_missingness(result: "Result") -> str:
    names = result.network.names

    def describe_mechanism(mechanism: "MissingnessMechanism") -> tuple[str, str, str]:
        fraction = mechanism.missing_count / (mechanism.missing_count + sum(mechanism.observed_counts))
        percentage = "<0.1%" if fraction < 0.0005 else ">99.9%" if fraction >= 0.9995 else f"{fraction:.1%}"
        dependencies = [names[parent] for parent in mechanism.parents]
        dependencies += [f"whether {names[parent]} is missing" for parent in mechanism.indicator_parents]
        return names[mechanism.variable], percentage, ", ".join(dependencies) or "nothing"

    mechanisms = sorted(result.missingness, key=lambda mechanism: -mechanism.missing_count)
    return _format_column_list(list(map(describe_mechanism, mechanisms)), right_aligned=[1])


def _format_holdout(holdout: Mapping[str, Any]) -> str:
    from bnspark.inference.row_errors import describe_errors

    target_metrics = ("rmse", "mae", "coverage") if "rmse" in holdout else ("accuracy", "log_loss", "auc")
    metric_names = [name for name in ("log_likelihood", *target_metrics) if holdout.get(name) is not None]
    metrics = ", ".join(f"{name.replace('_', '-')} {holdout[name]:.4f}" for name in metric_names)
    grouping = "" if holdout["group_column"] is None else f", grouped by '{holdout['group_column']}'"
    labelled_count = holdout.get("target_rows", holdout["rows"])
    labelled = "" if labelled_count == holdout["rows"] else f" ({labelled_count:,} score the target)"
    period = "" if holdout.get("start_time") is None else f" from time {holdout['start_time']}"
    sentences = [f"On {holdout['rows']:,} held-out rows{period}{labelled}{grouping}: {metrics}."]
    if "approximate_rows" in holdout:
        sentences.append(describe_errors(holdout))
    if "rows_also_in_training" in holdout:
        estimated = "" if holdout["rows_also_in_training_exact"] else "About "
        sentences.append(f"{estimated}{holdout['rows_also_in_training']:,} of them also occur in training.")
    return " ".join(sentences)
