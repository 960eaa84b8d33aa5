"""The settings for adding rows to a model."""

from dataclasses import dataclass

from bnspark.settings import ReadSettings
from bnspark.settings.parsers import create_number_parser, declare_option, parse_string


# fmt: off
@dataclass(frozen=True)
class RefitSettings(ReadSettings):
    weight: str | None = declare_option(None, "reading", parse_string,
        "A column of weights. Default: the model's, if the table has it.", "COLUMN")
    experiment: str | None = declare_option(None, "reading", parse_string,
        "A column that identifies the intervened variable. Default: the model's, if the table has it.",
        "COLUMN")
    smoothing: float | None = declare_option(None, "updating", create_number_parser(0),
        "The weight of a uniform Dirichlet prior in each row of a probability table. Default: the model's.",
        "ROWS")


@dataclass(frozen=True)
class UpdateSettings(RefitSettings):
    forgetting_factor: float = declare_option(1.0, "updating", create_number_parser(0, 1),
        "Multiply the weight of the model's old rows by this. With 0, only the new rows count.", "FACTOR")
# fmt: on
