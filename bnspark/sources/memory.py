"""A table source over in-memory data: pandas DataFrames, Arrow tables, and objects that Arrow converts."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from bnspark.errors import DataError, SettingsError
from bnspark.sources.categories import declare_dictionaries
from bnspark.sources.schemas import cast_to_schema, check_names, normalize_schema, select_fields
from bnspark.sources.table_source import TableSource, get_chunk_row_count

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class MemorySource(TableSource):
    """An Arrow table in the driver's memory, with one split for each chunk."""

    table: pa.Table
    schema: pa.Schema
    frame: "pd.DataFrame | None" = None
    is_in_memory = True

    @property
    def split_cell_counts(self) -> list[int]:
        row_count = get_chunk_row_count(len(self.schema))
        return [row_count * len(self.schema)] * -(-self.table.num_rows // row_count)

    def read(self, split_index: int, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        row_count, schema = get_chunk_row_count(len(self.schema)), select_fields(self.schema, columns)
        for batch in self.table.slice(split_index * row_count, row_count).select(list(columns)).to_batches():
            yield cast_to_schema(batch, schema, {})


def create_memory_source(data: Any) -> TableSource:
    """Return a source for a pandas DataFrame, Arrow data or a mapping of columns. A source is returned as is.

    Raises SettingsError for any other type, and DataError if the data cannot be converted to a table.
    """
    if isinstance(data, TableSource):
        check_names(data.schema.names, "The table")
        return data
    pandas = sys.modules.get("pandas")
    frame = data if pandas and isinstance(data, pandas.DataFrame) else None
    table = _convert_arrow_data(data) if frame is None else _convert_frame(frame)
    check_names(table.column_names, "The table")
    table = table.select([name for name in table.column_names if not is_pandas_index(name)])
    columns = [_normalize_dictionary(column) for column in table.columns]
    return MemorySource(
        pa.table(columns, table.column_names), normalize_schema(declare_dictionaries(table)), frame
    )


def is_pandas_index(name: str) -> bool:
    """Return whether `name` is that of a column in which Arrow stores an unnamed pandas index."""
    return name.startswith("__index_level_") and name.endswith("__")


def _convert_arrow_data(data: Any) -> pa.Table:
    if not (isinstance(data, Mapping) or hasattr(data, "__arrow_c_stream__")):
        raise SettingsError(
            f"Cannot read a table from a {type(data).__name__}. Pass a path, a catalog table's name, "
            "a Spark or pandas DataFrame, an Arrow table, or a TableSource."
        )
    try:
        return data if isinstance(data, pa.Table) else pa.table(data)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise DataError(f"Cannot read a table from this {type(data).__name__}: {error}") from None


def _normalize_dictionary(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Arrow cannot concatenate dictionaries that contain a null, or that overflow their index type."""
    if not pa.types.is_dictionary(column.type):
        return column
    if any(chunk.dictionary.null_count for chunk in column.chunks):
        return column.cast(column.type.value_type)
    return column.cast(pa.dictionary(pa.int32(), column.type.value_type)) if column.num_chunks > 1 else column


def _convert_frame(frame: "pd.DataFrame") -> pa.Table:
    names = [str(name) for name in frame.columns]
    check_names(names, "The DataFrame")
    return pa.table([_convert_series(series) for _, series in frame.items()], names)


def _convert_series(series: "pd.Series") -> pa.Array | pa.ChunkedArray:
    import pandas as pd

    if isinstance(series.dtype, pd.CategoricalDtype):
        labels = _convert_series(pd.Series(series.cat.categories))
        labels = labels.combine_chunks() if isinstance(labels, pa.ChunkedArray) else labels
        codes = series.cat.codes.to_numpy()
        encoded = pa.DictionaryArray.from_arrays(
            pa.array(codes, mask=codes < 0), labels, ordered=series.cat.ordered
        )
        return encoded.dictionary_decode() if pa.types.is_nested(labels.type) else encoded
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if not isinstance(series.dtype, pd.IntervalDtype | pd.PeriodDtype) and not _has_mixed_time_zones(series):
        try:
            return pa.array(series, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):
            pass  # Objects of mixed types, or of a type that Arrow lacks, are converted to strings.
    return pa.array([str(value) for value in series], pa.string(), mask=series.isna().to_numpy())


def _has_mixed_time_zones(series: "pd.Series") -> bool:
    """Arrow would read a datetime without a time zone as UTC. As strings, the values keep the difference."""
    if series.dtype != object or not isinstance(next(iter(series.iloc[:100].dropna()), None), datetime):
        return False
    return len({str(getattr(value, "tzinfo", None)) for value in series.dropna()}) > 1
