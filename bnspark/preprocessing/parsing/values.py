"""Normalize cells of any Arrow type to floats or strings, so that encoding is independent of the type."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from bnspark.errors import create_utf8_error
from bnspark.preprocessing.parsing.numbers import INTEGER_LIMIT

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


@dataclass(frozen=True)
class ColumnValues:
    """A column as floats or as dictionary-encoded strings. A null or a NaN is a missing value."""

    values: pa.Array | np.ndarray
    # The int32 index into `values` of each row, or len(values) for a null. None if `values` is per row.
    indices: np.ndarray | None

    def expand_to_rows(self, results: np.ndarray, null_result: float | np.number) -> np.ndarray:
        """Return a result for each row, given `results` for each of `values` and the result for nulls."""
        if self.indices is None:
            return results
        return np.append(results, np.array(null_result, results.dtype))[self.indices]


def get_unsupported_type(data_type: pa.DataType) -> str | None:
    """Return "nested", "binary" or "timestamp" if the type is not a variable by default, or else None."""
    if types.is_nested(data_type) or isinstance(data_type, pa.BaseExtensionType):
        return "nested"
    if (
        types.is_binary(data_type)
        or types.is_large_binary(data_type)
        or types.is_fixed_size_binary(data_type)
    ):
        return "binary"
    if types.is_temporal(data_type) and not types.is_duration(data_type):
        return "timestamp"
    return None


def extract_values(name: str, cells: pa.Array | pa.ChunkedArray) -> ColumnValues:
    """Return the normalized `cells` of the column `name`. Raises DataError for invalid UTF-8."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if not types.is_dictionary(cells.type):
        if (numbers := _convert_to_floats(cells)) is not None:
            return ColumnValues(numbers, None)
        cells = _convert_to_strings(cells).dictionary_encode()
    numbers = _convert_to_floats(cells.dictionary)
    values = _convert_to_strings(cells.dictionary) if numbers is None else numbers
    if isinstance(values, pa.Array):
        try:
            values.validate(full=True)  # Parquet and Spark do not validate strings.
        except pa.ArrowInvalid:
            raise create_utf8_error(f"Column '{name}'") from None
    return ColumnValues(values, fill_nulls(cells.indices.cast(pa.int32()), len(values)))


def fill_nulls(cells: pa.Array, fill_value: float) -> np.ndarray:
    """Return fixed-width `cells` as a NumPy array. Arrow's `to_numpy` would import pandas, which is slow."""
    unmasked = pa.Array.from_buffers(cells.type, len(cells), [None, cells.buffers()[1]], 0, cells.offset)
    values = np.from_dlpack(unmasked) if len(cells) else np.empty(0, cells.type.to_pandas_dtype())
    if cells.null_count:
        return np.where(
            np.from_dlpack(cells.is_null().cast(pa.uint8())), np.array(fill_value, values.dtype), values
        )
    return values


def to_mask(booleans: pa.Array) -> np.ndarray:
    """Return `booleans` as a NumPy array, with False for a null."""
    return fill_nulls(booleans.cast(pa.uint8()), 0).astype(bool)


def to_arrow_array(numbers: np.ndarray, is_null: np.ndarray | None = None) -> pa.Array:
    """Wrap `numbers` without `pa.array`, which would import pandas."""
    validity = None if is_null is None else pa.py_buffer(np.packbits(~is_null, bitorder="little"))
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)


def _convert_to_floats(cells: pa.Array) -> np.ndarray | None:
    data_type = cells.type
    if types.is_duration(data_type):
        return (
            fill_nulls(cells.cast(pa.int64()).cast(pa.float64(), safe=False), np.nan)
            / TICKS_PER_SECOND[data_type.unit]
        )
    if types.is_floating(data_type):
        numbers = fill_nulls(cells.cast(pa.float64()), np.nan)
        if data_type.bit_width != 32:
            return numbers
        from bnspark.preprocessing.profiling.histogram import convert_to_shortest_doubles  # It loads numba.

        return convert_to_shortest_doubles(numbers)
    if types.is_decimal(data_type):  # Casting through a string rounds to the nearest float.
        numbers = fill_nulls(cells.cast(pa.string()).cast(pa.float64()), np.nan)
        return None if (abs(numbers) >= INTEGER_LIMIT).any() else numbers
    if types.is_integer(data_type):
        bounds = pc.min_max(cells).as_py().values() if data_type.bit_width == 64 else ()
        if all(abs(bound or 0) < INTEGER_LIMIT for bound in bounds):
            return fill_nulls(cells.cast(pa.float64()), np.nan)
    return None


def _convert_to_strings(cells: pa.Array) -> pa.Array:
    if types.is_timestamp(
        cells.type
    ):  # Engines differ in unit and time zone, so normalize to UTC microseconds.
        cells = cells.cast(pa.timestamp("us"), safe=False)
    return cells.cast(pa.string(), safe=False)
