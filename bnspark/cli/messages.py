"""Errors, warnings and notes as the command prints them.

The library names a setting by its Python keyword in backticks, with or without a value. The command prints
the flag instead:

    `max_cells`       --max-cells
    `engine="local"`  --engine local
    `overwrite=True`  --overwrite
"""

import re
import shlex
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from bnspark.formatting import escape_control_characters

if TYPE_CHECKING:
    from logging import LogRecord

# The keywords that are flags, but not fields of a settings class.
_ARGUMENT_KEYWORDS = (
    *("align_with", "config", "do", "given", "joint", "output", "rows", "top"),
    *("by", "control", "outcome", "treated", "treatment"),
)

# The first two alternatives consume the text that must not be translated.
_TOKEN_PATTERN = r"""(?x)
    (?<!\w) (?P<quote>['"]) .*? (?P=quote) (?!\w)   # A quoted value. An apostrophe in a word is no quote.
    | \[[A-Z][A-Z0-9_.]{5,}\]\ .*                   # Spark's message, which has column names in backticks.
    | `(?P<keyword>\w+) (?:=(?P<value>".*?"|'.*?'|[^`\n]+))? `
"""


def translate_keywords(message: str) -> str:
    """Return `message` with each known keyword in backticks replaced by its flag."""
    if "`" not in message:
        return message
    from bnspark.settings import LearnSettings, format_flag, get_options
    from bnspark.settings.attribution import AttributeChangeSettings
    from bnspark.settings.effects import EffectSettings
    from bnspark.settings.inference import EvaluateSettings, ObservationSettings, PosteriorSettings
    from bnspark.settings.updating import UpdateSettings

    keywords = set(_ARGUMENT_KEYWORDS).union(
        *map(
            get_options,
            (
                LearnSettings,
                EvaluateSettings,
                PosteriorSettings,
                ObservationSettings,
                EffectSettings,
                AttributeChangeSettings,
                UpdateSettings,
            ),
        )
    )

    def translate_token(match: re.Match[str]) -> str:
        if match["keyword"] not in keywords:
            return match[0]
        flag, value = format_flag(match["keyword"]), match["value"]
        if value in (None, "True"):
            return flag
        # The quotes stay if a shell needs them.
        if value[0] in "'\"" and shlex.quote(value[1:-1]) == value[1:-1]:
            value = value[1:-1]
        return f"{flag} {value}"

    return re.sub(_TOKEN_PATTERN, translate_token, message)


def print_message(severity: str, message: object) -> None:
    """Print an error or a warning on standard error."""
    lines = map(escape_control_characters, translate_keywords(str(message)).splitlines())
    print(f"bnspark: {severity}:", "\n".join(lines), file=sys.stderr)


@contextmanager
def translate_messages() -> Iterator[None]:
    """Translate the keywords in the warnings and log records of the block."""
    from bnspark.logging import LOGGER

    def translate_record(record: "LogRecord") -> bool:
        record.msg = translate_keywords(record.msg)
        return True

    with warnings.catch_warnings():
        warnings.filterwarnings("always", category=UserWarning, module="bnspark")
        warnings.showwarning = lambda message, *_, **__: print_message("warning", message)
        LOGGER.addFilter(translate_record)
        try:
            yield
        finally:
            LOGGER.removeFilter(translate_record)
