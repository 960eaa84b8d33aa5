"""The settings for queries, prediction, imputation and evaluation."""

# ruff: noqa: RUF009
# `declare_option` returns a dataclass field.

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from bnspark.errors import SettingsError
from bnspark.settings import ReadSettings, RunSettings, resolve_settings
from bnspark.settings.costs import CostMatrix, parse_cost_matrix, parse_observation_costs
from bnspark.settings.parsers import (
    create_integer_parser,
    create_number_parser,
    declare_option,
    parse_boolean,
    parse_seed,
    parse_string,
)

QUERY_MEGABYTES = 1024.0
ROW_MEGABYTES = 512.0
INTERVAL_LEVEL = 0.9

_parse_megabytes = create_number_parser(0, 1 << 20, exclusive=True)
_COST_MATRIX_HELP = (
    "The cost of each prediction for each actual class of the target, as a CSV file with a row for each "
    "actual class, or as a mapping in JSON, YAML or TOML. The prediction minimizes the expected cost."
)


# fmt: off
@dataclass(frozen=True)
class ExactSettings:
    memory_limit: float = declare_option(QUERY_MEGABYTES, "inference", _parse_megabytes,
        "The memory limit for exact inference. Beyond it, the answer is approximate.", "MB")


@dataclass(frozen=True)
class QuerySettings(ExactSettings):
    approximate: bool = declare_option(False, "inference", parse_boolean,
        "Always estimate the result by sampling, and give its standard error.")
    samples: int = declare_option(100_000, "inference", create_integer_parser(2, 10**10),
        "The number of samples for --approximate.", "N")
    seed: int = declare_option(0, "inference", parse_seed, "The random seed for --approximate.", "N")


@dataclass(frozen=True)
class PosteriorSettings(QuerySettings):
    credible_level: float | None = declare_option(None, "inference",
        create_number_parser(0, 1, exclusive=True),
        "Add credible intervals with this probability, from the posterior of the parameters.", "P")


@dataclass(frozen=True)
class DecideSettings(ExactSettings, RunSettings):
    limited_memory: bool = declare_option(False, "inference", parse_boolean,
        "A decision knows only its parents, and forgets earlier decisions and observations (a LIMID).")


@dataclass(frozen=True)
class ObservationSettings(DecideSettings):
    cost_matrix: CostMatrix | str | None = declare_option(None, "inference", parse_cost_matrix,
        f"{_COST_MATRIX_HELP} Default: each error costs 1.", "FILE")
    observation_cost: tuple[tuple[str, float], ...] = declare_option((), "inference", parse_observation_costs,
        "The cost of observing a variable, in the units of the utilities or the costs.", "VARIABLE=COST")


@dataclass(frozen=True)
class SensitivitySettings(DecideSettings):
    top: int = declare_option(20, "inference", create_integer_parser(1), "The number of parameters.", "N")


@dataclass(frozen=True)
class PredictSettings(ReadSettings):
    memory_limit: float = declare_option(ROW_MEGABYTES, "running", _parse_megabytes,
        "The memory limit of each task for summing out the missing values of a row. Beyond it, the row is "
        "sampled.", "MB")
    interval_level: float = declare_option(INTERVAL_LEVEL, "inference",
        create_number_parser(0, 1, exclusive=True),
        "The probability of the central prediction interval for a continuous target.", "P")
    cost_matrix: CostMatrix | str | None = declare_option(None, "inference", parse_cost_matrix,
        _COST_MATRIX_HELP, "FILE")


@dataclass(frozen=True)
class EvaluateSettings(PredictSettings):
    weight: str | None = declare_option(None, "reading", parse_string,
        "A column of frequency weights. Default: the model's, if the table has it.",
        "COLUMN")
    experiment: str | None = declare_option(None, "reading", parse_string,
        "A column that identifies the intervened variable. Default: the model's, if the table has it.",
        "COLUMN")


@dataclass(frozen=True)
class ImputeSettings(ReadSettings):
    draw: bool = declare_option(False, "inference", parse_boolean,
        "Fill each row with a draw from its joint posterior, instead of the most probable values.")
    seed: int = declare_option(0, "inference", parse_seed,
        "The random seed for --draw. It gives the same values for the same input layout and engine.", "N")
    probabilities: bool = declare_option(False, "inference", parse_boolean,
        "Add a column NAME_probability for each model column, with the posterior of each filled value.")
# fmt: on


_QUERY_DEFAULTS = {settings_type: settings_type() for settings_type in (QuerySettings, PosteriorSettings)}


def resolve_query_settings[Settings: QuerySettings = QuerySettings](
    values: Mapping[str, Any],
    settings_type: type[Settings] = QuerySettings,  # type: ignore[assignment]
) -> Settings:
    """Return the validated settings of a query. Raises SettingsError for an invalid or inapplicable value."""
    if not values:
        return cast(Settings, _QUERY_DEFAULTS[settings_type])
    settings = resolve_settings(settings_type, values)
    for name in ("memory_limit",) if settings.approximate else ("samples", "seed"):
        if values.get(name) is not None:
            preposition = "without" if settings.approximate else "with"
            raise SettingsError(f"`{name}` applies only {preposition} `approximate=True`.")
    return settings
