"""The property `bnspark`, which restores a variable's name, states and column encoding.

It holds the fields of the `ColumnEncoding` that differ from the declaration.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from bnspark.core.variables import BIN_QUANTILE_LEVELS, CALENDAR_PARTS, ColumnEncoding
from bnspark.persistence.formats.declarations import DeclaredVariable
from bnspark.persistence.formats.properties import (
    create_property_error,
    decode_record,
    encode_record,
    find_property,
)
from bnspark.persistence.stored_fields import (
    ENCODING_FIELDS,
    StoredType,
    from_stored_values,
    to_stored_values,
)

ENCODING_KEY = "bnspark"
# `reason` only explains a decision, and does not affect how data is encoded.
_PROPERTY_FIELDS = [field for field in ENCODING_FIELDS if field.name != "reason"]
_SCALAR_TYPES = {"string": str, "integer": int, "boolean": bool}


def format_encoding_property(column: ColumnEncoding, name: str, states: tuple[str, ...]) -> dict[str, str]:
    """Return the property of a variable that is declared with `name` and `states`, if it needs one."""
    record = to_encoding_record(column, ColumnEncoding(name, states))
    return {ENCODING_KEY: encode_record(record)} if record else {}


def restore_encoding(variable: DeclaredVariable) -> ColumnEncoding:
    """Return the encoding of `variable`. Raises NetworkFormatError if its property is invalid."""
    declared = ColumnEncoding(variable.name, variable.states)
    if (value := find_property(variable, ENCODING_KEY)) is None:
        return declared
    try:
        column = apply_encoding_record(declared, decode_record(value))
        cardinalities = len(column.states), len(declared.states)
        if cardinalities in ((len(declared.states),) * 2, (1, 2)) and not _is_reordered(
            column.states, declared.states
        ):
            return column
    except (ValueError, TypeError, OverflowError, RecursionError):
        pass
    raise create_property_error(variable, ENCODING_KEY, "the names")


def to_encoding_record(column: ColumnEncoding, declared: ColumnEncoding) -> dict[str, Any]:
    """Return the stored values of `column` that differ from those of `declared`."""
    defaults = to_stored_values(declared, _PROPERTY_FIELDS)
    values = to_stored_values(column, _PROPERTY_FIELDS)
    return {name: value for name, value in values.items() if value != defaults[name]}


def apply_encoding_record(declared: ColumnEncoding, record: Mapping[str, Any]) -> ColumnEncoding:
    """Return `declared` updated from `record`. Raises OverflowError, TypeError or ValueError if invalid."""
    column = replace(declared, **from_stored_values(record, ENCODING_FIELDS))
    for field in ENCODING_FIELDS:
        value = getattr(column, field.attribute)
        if value is not getattr(declared, field.attribute) and not _has_type(value, field.data_type):
            raise TypeError(field.name)
    cardinality = len(column.states)
    is_valid = (
        len(set(column.states)) == cardinality > len(column.edges)
        and len(column.bin_quantiles) in (0, (len(column.edges) + 1) * len(BIN_QUANTILE_LEVELS))
        and all(
            state is None or 0 <= state < cardinality
            for state in (column.infrequent_state, column.missing_state)
        )
        and column.decimal in (None, ".", ",")
        and len(column.infrequent_counts) in (0, len(column.infrequent_values))
        and column.calendar_part in ((None,) if column.source_column is None else CALENDAR_PARTS)
        and column.date_order in (None, "day", "month")
        and all(map(_is_ascending, (column.edges, column.segment_knots, column.point_values)))
        and len(column.segment_weights) == max(len(column.segment_knots) - 1, 0)
        and len(column.point_weights) == len(column.point_values)
        and min(
            (column.resolution, *column.segment_weights, *column.point_weights, *column.infrequent_counts)
        )
        >= 0
    )
    if not is_valid:
        raise ValueError(record)
    return column


def _has_type(value: Any, data_type: StoredType) -> bool:
    if data_type in ("strings", "floats"):
        item_type: StoredType = "string" if data_type == "strings" else "float"
        return isinstance(value, tuple) and all(_has_type(item, item_type) for item in value)
    if data_type == "float":
        return isinstance(value, int | float) and math.isfinite(value)
    return isinstance(value, _SCALAR_TYPES[data_type])


def _is_ascending(numbers: Sequence[float]) -> bool:
    return all(first < second for first, second in pairwise(numbers))


def _is_reordered(original: Sequence[str], written: Sequence[str]) -> bool:
    """Return whether a state that was written unchanged is now at a different index."""
    indices = {state: index for index, state in enumerate(original)}
    return any(indices.get(state, index) != index for index, state in enumerate(written[: len(original)]))
