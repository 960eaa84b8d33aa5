"""The settings for attributing rows and changes to their causes."""

from dataclasses import dataclass

from bnspark.settings import ReadSettings
from bnspark.settings.parsers import create_integer_parser, declare_option, parse_boolean, parse_string


# fmt: off
@dataclass(frozen=True)
class AttributeSettings(ReadSettings):
    max_causes: int = declare_option(5, "inference", create_integer_parser(1),
        "The number of variables to list in root_causes.", "N")


@dataclass(frozen=True)
class AttributeChangeSettings(ReadSettings):
    weight: str | None = declare_option(None, "reading", parse_string,
        "A column of weights. Default: the model's, if the table has it.", "COLUMN")
    include_separating: bool = declare_option(False, "inference", parse_boolean,
        "Also attribute the change to a variable that separates the two tables, such as their month.")
# fmt: on
