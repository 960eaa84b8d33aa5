"""The settings of `effect`."""

from dataclasses import dataclass

from bnspark.settings import ReadSettings
from bnspark.settings.parsers import create_number_parser, declare_option, parse_names, parse_string


# fmt: off
@dataclass(frozen=True)
class EffectSettings(ReadSettings):
    weight: str | None = declare_option(None, "reading", parse_string,
        "A column of weights. Default: the model's, if the table has it.", "COLUMN")
    adjust: tuple[str, ...] = declare_option((), "inference", parse_names,
        "Adjust for exactly these variables. Default: those that the graph and prior knowledge call for.",
        "A,B,...")
    confidence_level: float = declare_option(0.95, "inference", create_number_parser(0, 1, exclusive=True),
        "The level of the confidence intervals.", "P")
# fmt: on
