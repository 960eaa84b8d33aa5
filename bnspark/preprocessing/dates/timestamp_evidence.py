"""Convert a timestamp in a query to the states of its calendar variables."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bnspark.core.variables import UNSEEN, ColumnEncoding
from bnspark.errors import PACKAGE_PREFIX, AnswerWarning, SettingsError
from bnspark.preprocessing.dates.calendar_table import collect_derivations
from bnspark.preprocessing.dates.timestamps import read_timestamps
from bnspark.preprocessing.encoders import get_encoder
from bnspark.preprocessing.parsing.numbers import to_string_array

_MISSING_TEXTS = ("", "(missing)", "None", "NaT", "nan", "<NA>")


def expand_timestamps(assignments: Mapping[Any, Any], columns: Sequence[ColumnEncoding]) -> dict[Any, Any]:
    """Return `assignments` with the calendar variables of a model's `columns` instead of their sources.

    A timestamp is a string, a date or a datetime. An explicit calendar variable keeps its value. A part
    that did not occur in training is left out, with an AnswerWarning. Raises SettingsError for a value that
    is no date, or whose day and month are ambiguous.
    """
    expanded, encodings = dict(assignments.items()), {column.name: column for column in columns}
    for derivation in collect_derivations(columns):
        if (source := derivation.source) not in expanded:
            continue
        text = str(expanded.pop(source))
        cells = to_string_array([text])
        seconds = read_timestamps(source, cells).select_order(derivation.date_order)
        if np.isnan(seconds[0]) and text not in (*_MISSING_TEXTS, *derivation.null_values):
            raise SettingsError(
                f"Cannot read '{text}' as a date for '{source}'. Write it as YYYY-MM-DD or YYYY-MM-DD HH:MM."
            )
        for name, array in derivation.derive_columns(cells).items():
            value = array[0].as_py()
            if name in expanded:
                continue
            if get_encoder(encodings[name]).encode_scalar(value) != UNSEEN:
                expanded[name] = value
                continue
            message = f"No training row has {value} as '{name}', so that part of '{source}' is left out."
            warnings.warn(message, AnswerWarning, skip_file_prefixes=(PACKAGE_PREFIX,))
    return expanded
