"""The settings for forecasting, filtering, smoothing and sampling series."""

from dataclasses import dataclass

from bnspark.settings import ReadSettings, RunSettings
from bnspark.settings.inference import INTERVAL_LEVEL
from bnspark.settings.parsers import create_integer_parser, create_number_parser, declare_option, parse_seed

SAMPLE_COUNT = 2_560  # Gives a probability a standard error of at most 0.01, if the weights are equal.
ROW_SAMPLE_COUNT = 1_024  # For `predict`, `evaluate` and `impute`, which may sample most rows of a table.
MAX_HORIZON = 10_000


# fmt: off
@dataclass(frozen=True)
class SeriesSettings(ReadSettings):
    interval_level: float = declare_option(INTERVAL_LEVEL, "inference",
        create_number_parser(0, 1, exclusive=True),
        "The probability of the central interval for a continuous target.", "P")
    samples: int = declare_option(SAMPLE_COUNT, "inference", create_integer_parser(16, 1_000_000),
        "The number of particles where exact inference is not feasible. It also raises the limit of exact "
        "inference.", "N")
    seed: int = declare_option(0, "inference", parse_seed, "The random seed of the particles.", "N")


@dataclass(frozen=True)
class SampleSettings(RunSettings):
    steps: int | None = declare_option(None, "inference", create_integer_parser(1, 10**7),
        "The rows of each series, for a dynamic model. Default: 100 for each entity, or else 10,000.", "N")
# fmt: on
