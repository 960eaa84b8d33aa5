"""The summary of an event log's result for a terminal."""

from bnspark.core.events import EventResult
from bnspark.formatting import escape_control_characters, format_table

_MAX_LISTED_ARCS = 10


def describe_event_result(result: EventResult) -> list[str]:
    """Return the paragraphs of the summary."""
    model, manifest, names = result.events, result.manifest, result.network.names
    sections = [
        f"Learned {len(result.arcs):,} arcs among {len(names):,} event types from {manifest['rows']:,} "
        f"events ({manifest['passes']:,} passes, {sum(stage.seconds for stage in result.trace):.1f} s)."
    ]
    if manifest["cut_short"]:
        sections.append("The search reached the time limit. This is the best graph found so far.")
    if strongest_arcs := sorted(result.arcs, key=lambda arc: -(arc.strength or 0))[:_MAX_LISTED_ARCS]:
        lines = [
            (
                f"  {names[arc.source]}",
                "->" if arc.compelled else "--",
                names[arc.target],
                "" if arc.delay is None else f"after {model.format_delay(arc.delay)}",
                f"explains {arc.attributed_fraction:.0%}",
                f"{arc.strength:,.0f} bits",
            )
            for arc in strongest_arcs
        ]
        sections.append(
            "Strongest arcs, with their median delays (-- where the data cannot determine the direction):\n"
            f"{format_table(lines, right_aligned=[5])}"
        )
    if holdout := manifest["holdout"]:
        column = holdout["group_column"]
        selection = (
            "the latest period" if column is None else f"grouped by '{escape_control_characters(column)}'"
        )
        sections.append(
            f"On {holdout['rows']:,} held-out events, {selection}: log-likelihood "
            f"{holdout['log_likelihood']:.4f} per event, against {holdout['baseline_log_likelihood']:.4f} "
            "without the arcs."
        )
    return sections
