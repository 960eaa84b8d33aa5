"""The reader of a Delta table's Parquet files. It applies column mapping and deletion vectors."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bnspark.errors import DataError
from bnspark.sources.columnar import ParquetReader
from bnspark.sources.files import FileLayout, FileReader, FileSplit
from bnspark.sources.listing import DataFile

_PHYSICAL_NAME_KEY = b"delta.columnMapping.physicalName"
_COLUMN_ID_KEY = b"delta.columnMapping.id"
_FIELD_ID_KEY = b"PARQUET:field_id"


class DeltaReader(FileReader):
    """Reads data files into the table's logical columns.

    Args:
        schema: The table's schema, with the field metadata of column mapping.
        mapping_mode: The table's `delta.columnMapping.mode`: "none", "name" or "id".
        deleted_rows: By path, a bitmap in the layout of `np.packbits`. Rows beyond its end are not deleted.
    """

    def __init__(self, schema: pa.Schema, mapping_mode: str, deleted_rows: Mapping[str, np.ndarray]) -> None:
        self._parquet_reader, self._deleted_rows = ParquetReader(), deleted_rows
        self._physical_fields = {
            field.name: field if mapping_mode == "none" else _to_physical_field(field) for field in schema
        }
        self._names_by_id = _index_names_by_id(schema, _COLUMN_ID_KEY) if mapping_mode == "id" else None

    def inspect(self, file: DataFile, content: pa.NativeFile) -> FileLayout:
        """Raises DataError if matching the columns by their exact physical names would be wrong."""
        layout = self._parquet_reader.inspect(file, content)
        expected_names = {field.name.casefold(): field.name for field in self._physical_fields.values()}
        for name in layout.schema.names:
            if (expected_name := expected_names.get(name.casefold(), name)) != name:
                raise DataError(
                    f"Column '{expected_name}' of the Delta table is spelled '{name}' in {file.path}."
                )
        if self._names_by_id is not None:
            stored_names = _index_names_by_id(pq.read_schema(content), _FIELD_ID_KEY)
            if not stored_names or any(
                self._names_by_id.get(key, name) != name for key, name in stored_names.items()
            ):
                raise DataError(
                    f"The Delta table maps columns by ID, and the field IDs of {file.path} do not match its "
                    "physical column names. Pass the table's name in Spark's catalog, or a DataFrame."
                )
        return layout

    def read(self, split: FileSplit, content: pa.NativeFile, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        physical_schema = pa.schema(self._physical_fields[name] for name in schema.names)
        logical_fields = dict(zip(physical_schema.names, schema, strict=True))
        batches = self._parquet_reader.read(split, content, physical_schema)
        if (bitmap := self._deleted_rows.get(split.file.path)) is not None:
            batches = _drop_deleted_rows(batches, bitmap, _find_first_row(split, content))
        for batch in batches:
            fields = [logical_fields[name] for name in batch.schema.names]
            # Nested fields are matched by physical name in the cast, and renamed by the view.
            columns = [
                column.cast(self._physical_fields[field.name].type).view(field.type)
                if pa.types.is_nested(field.type)
                else column
                for column, field in zip(batch.columns, fields, strict=True)
            ]
            yield pa.record_batch(columns, [field.name for field in fields]) if columns else batch


def _get_physical_name(field: pa.Field) -> str:
    return str((field.metadata or {}).get(_PHYSICAL_NAME_KEY, field.name.encode()).decode())


def _to_physical_field(field: pa.Field) -> pa.Field:
    data_type = field.type
    if pa.types.is_struct(data_type):
        data_type = pa.struct(map(_to_physical_field, data_type))
    elif pa.types.is_map(data_type):
        data_type = pa.map_(_to_physical_field(data_type.key_field), _to_physical_field(data_type.item_field))
    elif pa.types.is_list(data_type):
        data_type = pa.list_(_to_physical_field(data_type.value_field))
    return pa.field(_get_physical_name(field), data_type, field.nullable)


def _index_names_by_id(fields: Iterable[pa.Field], id_key: bytes) -> dict[bytes, str]:
    """Return the physical names of `fields`, including nested ones, by the ID in the metadata `id_key`."""
    names = {}
    for field in fields:
        if field_id := (field.metadata or {}).get(id_key):
            names[field_id] = _get_physical_name(field)
        names |= _index_names_by_id(map(field.type.field, range(field.type.num_fields)), id_key)
    return names


def _find_first_row(split: FileSplit, content: pa.NativeFile) -> int:
    """Return the index in the file of the first row of `split`."""
    if not split.span or not split.span.start:
        return 0
    footer = pq.read_metadata(content)
    return sum(footer.row_group(index).num_rows for index in range(split.span.start))


def _drop_deleted_rows(
    batches: Iterable[pa.RecordBatch], bitmap: np.ndarray, first_row: int
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        stop_row = first_row + batch.num_rows
        bits = np.unpackbits(bitmap[first_row // 8 : stop_row // 8 + 1])[first_row % 8 :][: batch.num_rows]
        is_selected = np.pad(bits, (0, batch.num_rows - len(bits))) == 0
        yield batch.filter(is_selected) if batch.num_columns else batch.slice(0, int(is_selected.sum()))
        first_row = stop_row
