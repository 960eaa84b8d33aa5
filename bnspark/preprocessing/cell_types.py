"""Convert state labels and numbers to the Arrow type of a column."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from bnspark.core.variables import ColumnEncoding
from bnspark.preprocessing.parsing.numbers import parse_numbers, to_string_array
from bnspark.preprocessing.parsing.values import TICKS_PER_SECOND, to_arrow_array
from bnspark.sources.schemas import is_text

_DECIMAL_TYPE_NAME = re.compile(r"decimal\d+\((\d+), (-?\d+)\)")
_ZONED_TYPE_NAME = re.compile(r"timestamp\[(\w+), tz=(.+)\]")
_MAX_DECIMAL128_DIGITS = 38


def get_training_type(column: ColumnEncoding) -> pa.DataType:
    """Return the type that `column` had in training, or strings if that type holds no values."""
    with suppress(ValueError):
        if match := _DECIMAL_TYPE_NAME.fullmatch(column.source_type):
            precision, scale = map(int, match.groups())
            return (pa.decimal128 if precision <= _MAX_DECIMAL128_DIGITS else pa.decimal256)(precision, scale)
        if match := _ZONED_TYPE_NAME.fullmatch(column.source_type):
            return pa.timestamp(*match.groups())
        data_type = pa.type_for_alias(column.source_type)
        if not (types.is_null(data_type) or types.is_string_view(data_type)):
            return data_type
    return pa.string()


def convert_labels(labels: list[str], data_type: pa.DataType) -> pa.Array:
    """Return `labels` as `data_type`, with a null for each label that does not convert."""
    strings = to_string_array(labels)
    try:
        if types.is_duration(data_type):  # The labels are in seconds.
            ticks = np.rint(parse_numbers(strings) * TICKS_PER_SECOND[data_type.unit])
            return to_arrow_array(ticks).cast(pa.int64()).cast(data_type)
        if types.is_timestamp(data_type):  # The labels are in UTC, and have no zone offset.
            strings = strings.cast(pa.timestamp("us"))
        return strings.cast(data_type)
    except pa.ArrowNotImplementedError:
        return pa.nulls(len(labels), data_type)
    except pa.ArrowInvalid:
        if len(labels) == 1:
            return pa.nulls(1, data_type)
        return pa.concat_arrays([convert_labels([label], data_type) for label in labels])


def convert_numbers(numbers: np.ndarray, data_type: pa.DataType, decimal: str | None = None) -> pa.Array:
    """Return the nearest value of `data_type` to each finite number. Text has the mark `decimal`."""
    if types.is_duration(data_type):
        return convert_numbers(numbers * TICKS_PER_SECOND[data_type.unit], pa.int64()).view(data_type)
    if types.is_integer(data_type):
        limits = np.iinfo(str(data_type))
        numbers = np.rint(numbers.clip(limits.min, np.nextafter(float(limits.max), 0)))
    elif types.is_decimal(data_type):
        limit = np.nextafter(10.0 ** (data_type.precision - data_type.scale) - 10.0**-data_type.scale, 0)
        numbers = numbers.clip(-limit, limit)
    elif is_text(data_type) and (numbers == np.rint(numbers)).all():  # Arrow would write 1e+10.
        return convert_numbers(numbers, pa.int64()).cast(data_type)
    cells = to_arrow_array(numbers).cast(data_type, safe=False)
    return pc.replace_substring(cells, ".", ",") if is_text(data_type) and decimal == "," else cells
