"""Formatting of an evaluation summary for a terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from bnspark.formatting import escape_control_characters, format_table
from bnspark.inference.row_errors import describe_errors
from bnspark.preprocessing.cell_counts import describe_cells

_METRIC_TITLES = {"accuracy": "accuracy", "log_loss": "log-loss", "auc": "AUC", "mean_cost": "mean cost"}
_MAX_CONFUSION_STATES = 20


def format_evaluation(summary: Mapping[str, Any], aligned: bool = False) -> str:
    """Return `summary` as text. `aligned` states that it was computed with `--align-with`."""
    sections = [
        f"Log-likelihood: {summary['log_likelihood']:.4f} nats per row, over {summary['rows']:,} rows"
    ]
    if "rmse" in summary:
        coverage_title = f"coverage of the {100 * summary['interval_level']:g}% interval"
        titles = {"rmse": "RMSE", "mae": "MAE", "coverage": coverage_title, "log_loss": "log-loss of the bin"}
        sections.append(_format_metrics(summary, titles, "mean"))
    elif "target" in summary:
        sections += (
            _format_metrics(summary, _METRIC_TITLES, "base rate"),
            _format_confusion_matrix(summary["confusion"]),
        )
    return "\n\n".join(
        [*sections, "\n".join(map(escape_control_characters, _generate_notes(summary, aligned)))]
    ).rstrip()


def _format_metrics(summary: Mapping[str, Any], titles: Mapping[str, str], baseline_title: str) -> str:
    rows = [
        [
            title,
            *(
                "n/a"
                if metrics[key] is None
                else format(metrics[key], ".5g" if key in ("rmse", "mae") else ".4f")
                for metrics in (summary, summary["base_rate"])
            ),
        ]
        for key, title in titles.items()
        if key in summary
    ]
    return format_table([[summary["target"], "model", baseline_title], *rows], right_aligned=(1, 2))


def _format_confusion_matrix(counts: Mapping[str, Mapping[str, int]]) -> str:
    if len(counts) > _MAX_CONFUSION_STATES:
        return f"The confusion matrix has {len(counts):,} states; use --json to print it."
    rows = [
        [actual, *(f"{count:,}" for count in predicted_counts.values())]
        for actual, predicted_counts in counts.items()
    ]
    return format_table([["actual \\ predicted", *counts], *rows], right_aligned=range(1, len(counts) + 1))


def _generate_notes(summary: Mapping[str, Any], aligned: bool) -> Iterator[str]:
    if unlabelled_count := summary["rows"] - summary.get("target_rows", summary["rows"]):
        yield (
            f"{unlabelled_count:,} rows have an empty or intervened target, "
            "and count only in the log-likelihood."
        )
    if unknown_count := summary.get("unknown_target_rows"):
        yield (
            f"{unknown_count:,} rows have a target value that the model lacks, "
            "and count as wrong (see --json)."
        )
    if impossible_count := summary["impossible_rows"]:
        yield f"{impossible_count:,} rows have probability zero under this model."
    yield from describe_cells(summary)
    if "approximate_rows" in summary:
        yield describe_errors(summary)
    if aligned:
        yield "The log-likelihood and log-loss are under the encoding common to both models."
    elif impossible_count or summary["unseen_cells"]:
        yield f"Unseen values and impossible rows count with probability {summary['unseen_probability']:g}."
