"""The values of bnspark's variable properties: percent-encoded JSON, which other tools ignore."""

import json
from collections.abc import Mapping
from itertools import count, takewhile
from typing import Any
from urllib.parse import quote, unquote

from bnspark.persistence.formats.declarations import DeclaredVariable, NetworkFormatError

_MAX_VALUE_LENGTH = 12_000  # aGrUM's BIF reader exits the process on a much longer token.


def encode_record(record: Mapping[str, Any]) -> str:
    """Return `record` as the value of a property."""
    # Other readers end a property at ; " } or a comment delimiter, and split it at =.
    return quote(json.dumps(record, separators=(",", ":")), safe=",:[]()")


def decode_record(value: str) -> dict[str, Any]:
    """Return the inverse of `encode_record`. Raises RecursionError, TypeError or ValueError."""
    record = json.loads(unquote(value))
    if not isinstance(record, dict):
        raise TypeError(record)
    return record


def split_long_values(properties: Mapping[str, str]) -> dict[str, str]:
    """Return `properties`, with the rest of each long value under the keys KEY_2, KEY_3 and so on."""
    return {
        f"{key}_{number}" if start else key: value[start : start + _MAX_VALUE_LENGTH]
        for key, value in properties.items()
        for number, start in enumerate(range(0, len(value), _MAX_VALUE_LENGTH), 1)
    }


def find_property(variable: DeclaredVariable, key: str) -> str | None:
    """Return the value of the first property `key` of `variable`, joined with its continuations, or None."""
    values: dict[str, str] = {}
    for text in variable.properties:
        name, _, value = text.partition("=")
        values.setdefault(name.strip(), value.strip().strip('"'))
    if key not in values:
        return None
    continuation_keys = takewhile(values.__contains__, (f"{key}_{number}" for number in count(2)))
    return "".join(values[name] for name in (key, *continuation_keys))


def create_property_error(variable: DeclaredVariable, key: str, subject: str) -> NetworkFormatError:
    """Return the error for the invalid property `key`, which overrides `subject`."""
    return NetworkFormatError(
        f"the property '{key}' of '{variable.name}' is invalid or does not match the variable. "
        f"Remove it to read {subject} as declared.",
        variable.line,
    )
