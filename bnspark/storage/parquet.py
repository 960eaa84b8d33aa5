"""Writing one Parquet file to any location, in types that Spark reads."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bnspark.core.filesystem import Location
from bnspark.core.output_types import cast_losslessly, to_parquet_type
from bnspark.errors import BnsparkError, DataError
from bnspark.storage.arrow import ArrowFileSystem
from bnspark.storage.locations import translate_os_errors

_LOCAL_ROOTS = ("", "file:", "file://")
# Spark 3 rejects dates before 1582 unless the writer's version identifies their calendar.
_GREGORIAN_CALENDAR_METADATA = {"org.apache.spark.version": "3.5.0"}


@contextmanager
def open_parquet_writer(file: Location, schema: pa.Schema) -> Iterator[Callable[[list[pa.Array]], None]]:
    """Yield a function that appends the columns of one batch to `file`. The write is not atomic.

    Raises DataError if Parquet cannot store a type or a value, and BnsparkError if the filesystem fails.
    """
    schema = pa.schema([(field.name, to_parquet_type(field.type)) for field in schema])
    _check_parquet_types(schema)

    def write_columns(columns: list[pa.Array]) -> None:
        converted = map(cast_losslessly, schema.names, columns, schema.types)
        writer.write_batch(pa.RecordBatch.from_arrays(list(converted), schema=schema))

    with (
        translate_os_errors(BnsparkError, "write", file),
        _open_output(file) as sink,
        pq.ParquetWriter(sink, schema) as writer,
    ):
        writer.add_key_value_metadata(_GREGORIAN_CALENDAR_METADATA)
        yield write_columns


@contextmanager
def _open_output(file: Location) -> Iterator[pa.NativeFile]:
    if isinstance(file.filesystem, ArrowFileSystem):
        with file.filesystem.open_output(file.path) as sink:
            yield sink
    elif file.root in _LOCAL_ROOTS:
        os.makedirs(os.path.dirname(os.path.abspath(file.path)), exist_ok=True)
        with pa.OSFile(file.path, "wb") as sink:
            yield sink
    else:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "rows")
            with pa.OSFile(str(path), "wb") as sink:
                yield sink
            file.write(path.read_bytes())


def _check_parquet_types(schema: pa.Schema) -> None:
    for field in schema:
        if pa.types.is_nested(field.type) or pa.types.is_interval(field.type):
            try:
                pq.ParquetWriter(pa.MockOutputStream(), pa.schema([field])).close()
            except pa.ArrowNotImplementedError:
                raise DataError(
                    f"Parquet has no type for column '{field.name}', which holds {field.type}."
                ) from None
