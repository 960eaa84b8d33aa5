"""Encode the rows of a table with a model's column encodings."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from bnspark.core.variables import MISSING, ColumnEncoding
from bnspark.errors import DataError
from bnspark.inference.row_solver import EncodedRows
from bnspark.inference.row_values import list_numeric_variables
from bnspark.preprocessing.cell_counts import format_names
from bnspark.preprocessing.encoders import encode_column, get_encoder
from bnspark.settings import ReadSettings

_MAX_NUMBER = 1e100  # The square of a larger residual could overflow.


def encode_rows(
    variables: Sequence[ColumnEncoding], rows: pa.RecordBatch, settings: ReadSettings
) -> np.ndarray:
    """Return the codes as int32 [variable, row]. Every code of an absent column is MISSING."""
    present = dict(zip(rows.schema.names, rows.columns, strict=True))
    codes = np.empty((len(variables), rows.num_rows), np.int32)
    for column_codes, column in zip(codes, variables, strict=True):
        column_codes[:] = (
            encode_column(column, present[column.name], settings) if column.name in present else MISSING
        )
    return codes


def encode_evidence(
    variables: Sequence[ColumnEncoding],
    indicated: Sequence[int],
    rows: pa.RecordBatch,
    settings: ReadSettings,
    target: int | None = None,
) -> EncodedRows:
    """Return the codes of `rows`, followed by the indicators of the `indicated` variables, and their numbers.

    A cell that holds a bin's label or an infinite number has a code but no number.
    """
    names, numeric_variables = set(rows.schema.names), list_numeric_variables(variables)
    codes = encode_rows(variables, rows, settings)
    values = np.full((len(numeric_variables), rows.num_rows), np.nan)
    for line, variable in zip(values, numeric_variables, strict=True):
        if (column := variables[variable]).name in names:
            numbers = get_encoder(column).read_numbers(rows[column.name], settings.decimal)
            is_in_bin = (codes[variable] >= 0) & (codes[variable] <= len(column.edges))
            np.copyto(line, numbers, where=is_in_bin & (abs(numbers) < _MAX_NUMBER))
    if indicated:
        codes = np.vstack([codes, _encode_indicators(codes, indicated, variables, names, target)])
    is_present = np.array([column.name in names for column in variables] + [False] * len(indicated))
    return EncodedRows(codes, values, is_present)


def find_present_columns(names: Sequence[str], schema: pa.Schema) -> list[str]:
    """Return the `names` that occur in `schema`. Raises DataError if there are none."""
    input_names = set(schema.names)
    present = [name for name in names if name in input_names]
    if not present:
        raise DataError(
            f"The input has none of the model's columns. The model has {format_names(names)}; "
            f"the input has {format_names(schema.names)}."
        )
    return present


def _encode_indicators(
    codes: np.ndarray,
    indicated: Sequence[int],
    variables: Sequence[ColumnEncoding],
    present: Collection[str],
    target: int | None,
) -> np.ndarray:
    """Return the missingness indicators [indicator, row] of the `indicated` variables in `codes`.

    An indicator is unknown if its column is not `present`. So is that of `target`, which is missing whenever
    it is to be predicted.
    """
    indicators = np.full((len(indicated), codes.shape[1]), MISSING, codes.dtype)
    for index, variable in enumerate(indicated):
        if variable != target and variables[variable].name in present:
            indicators[index] = codes[variable] == MISSING
    return indicators
