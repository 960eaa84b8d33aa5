"""`bnspark query`: print the marginal or joint posterior distribution of the query variables."""

from argparse import ArgumentParser, Namespace
from math import isfinite
from typing import TYPE_CHECKING, Any

from bnspark.cli import query_arguments
from bnspark.formatting import format_table
from bnspark.settings.inference import PosteriorSettings

if TYPE_CHECKING:
    from bnspark.api.context import ExecutionContext
    from bnspark.prediction.answers import Distribution


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "For the most probable explanation of some evidence, see `bnspark explain`."
    query_arguments.add_model_argument(parser)
    parser.add_argument("variables", nargs="+", metavar="VARIABLE", help="The query variables.")
    parser.add_argument("--joint", action="store_true", help="Compute their joint distribution.")
    parser.add_argument(
        "--details",
        action="store_true",
        help="Print JSON with the standard errors and the observed rates beside the probabilities.",
    )
    query_arguments.add_query_arguments(parser, PosteriorSettings)


def run_command(arguments: Namespace, context: "ExecutionContext") -> None:
    model = query_arguments.load_model(arguments, context)
    names, joint = list(dict.fromkeys(arguments.variables)), arguments.joint
    evidence = query_arguments.parse_evidence(model, arguments)
    interventions = query_arguments.parse_assignments(model, "--do", arguments.do)
    answer = model.query(
        names, evidence, do=interventions, joint=joint, **query_arguments.get_query_settings(arguments)
    )
    answer = answer["probabilities"] if arguments.approximate else answer
    distributions: list[Any] = [answer] if joint else [answer[name] for name in names]
    if not (arguments.json or arguments.details):
        headers = [names] if joint else [[name] for name in names]
        print("\n\n".join(map(_format_distribution, headers, distributions)))
        return

    def combine_values(values: list[Any]) -> Any:
        return values[0] if len(values) == 1 else dict(zip(names, values, strict=True))

    document = {"probabilities": combine_values(list(map(_convert_to_json, distributions)))}
    if arguments.approximate or arguments.details:
        errors = [distribution.standard_error for distribution in distributions]
        document["standard_error"] = errors[0] and combine_values(list(map(_convert_to_json, errors)))
    if arguments.credible_level:
        document["credible_intervals"] = combine_values(list(map(_convert_intervals, distributions)))
    if arguments.details:
        document["observed"] = combine_values([distribution.observed for distribution in distributions])
    print(query_arguments.format_json(document if len(document) > 1 else document["probabilities"]))


def _convert_to_json(distribution: "Distribution") -> dict[str, Any]:
    """Return `distribution` with string keys. A joint distribution nests one level for each variable."""
    if summary := _get_summary(distribution):
        mean, deviation, *quantiles = ((name, value if isfinite(value) else None) for name, value in summary)
        return dict([mean, deviation], quantiles=dict(quantiles), histogram=distribution)
    return _nest_states(distribution)


def _convert_intervals(distribution: Any) -> dict[str, Any]:
    if _get_summary(distribution):
        mean = distribution.mean_interval if isfinite(distribution.mean) else None
        return {"mean": mean, "histogram": distribution.credible_intervals}
    return _nest_states(distribution.credible_intervals)


def _nest_states(values: dict[Any, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for states, value in values.items():
        *outer_states, last_state = _to_tuple(states)
        level = nested
        for state in outer_states:
            level = level.setdefault(state, {})
        level[last_state] = value
    return nested


def _format_distribution(names: list[str], distribution: "Distribution") -> str:
    errors, observed = distribution.standard_error, distribution.observed
    intervals = distribution.credible_intervals or {}
    columns: dict[str, Any] = {
        "probability": distribution,
        "lower": {state: lower for state, (lower, _) in intervals.items()},
        "upper": {state: upper for state, (_, upper) in intervals.items()},
        "standard error": errors,
        "observed": observed and observed["probabilities"],
    }
    columns = {title: column for title, column in columns.items() if column}
    rows = [
        [
            *_to_tuple(states),
            *(query_arguments.format_probability(column[states]) for column in columns.values()),
        ]
        for states in distribution
    ]
    header = [*names, *columns]
    parts = [format_table([header, *rows], right_aligned=range(len(names), len(header)))]
    if _get_summary(distribution):
        parts.insert(0, _format_summary(names[0], distribution))
    if bounds := getattr(distribution, "mean_interval", None):
        parts.append(f"The credible interval of the mean is from {bounds[0]:.6g} to {bounds[1]:.6g}.")
    if observed:
        parts.append(
            f"Observed in the {observed['rows']:,} training rows in the state or bin of the evidence."
        )
    return "\n\n".join(parts)


def _format_summary(name: str, distribution: "Distribution") -> str:
    summary, errors = _get_summary(distribution), dict(_get_summary(distribution.standard_error))
    (_, mean), (_, deviation), *_ = summary
    # Large values with a small deviation need more digits to differ from each other.
    digits = 4 + (len(f"{abs(mean) / deviation:.0f}") if deviation > 0 else 8)
    rows = [
        [
            f"{float(key) * 100:g}% quantile" if key[0].isdigit() else key,
            f"{value:.{min(digits, 16)}g}",
            *([f"{errors[key]:.2g}"] if errors else []),
        ]
        for key, value in summary
    ]
    return format_table([[name, "value", "standard error"][: len(rows[0])], *rows], right_aligned=(1, 2))


def _get_summary(distribution: "Distribution | None") -> list[tuple[str, float]]:
    """Return the mean, the deviation and the quantiles by level, or nothing for a discrete variable."""
    from bnspark.prediction.answers import NumericDistribution

    if not isinstance(distribution, NumericDistribution):
        return []
    quantiles = ((str(level), value) for level, value in distribution.quantiles.items())
    return [("mean", distribution.mean), ("deviation", distribution.deviation), *quantiles]


def _to_tuple(states: Any) -> tuple[str, ...]:
    return states if isinstance(states, tuple) else (states,)
