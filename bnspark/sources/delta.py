"""Delta tables by path. The deltalake package reads the log, and `DeltaReader` the data files.

The files of one version are listed once, on the driver. Data files are immutable, so a later commit does not
affect the run, and executors do not need deltalake.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa

from bnspark.core.filesystem import Location, RemoteFileSystem
from bnspark.core.redaction import redact_secrets
from bnspark.errors import BnsparkError, DataError
from bnspark.sources.delta_reader import DeltaReader
from bnspark.sources.file_table import FileTable
from bnspark.sources.files import FileLayout, FileSource, group_splits, inspect_file
from bnspark.sources.formats import FileMapper
from bnspark.sources.listing import DataFile, get_remote_path
from bnspark.sources.memory import is_pandas_index
from bnspark.sources.schemas import check_names, normalize_schema, select_fields

if TYPE_CHECKING:
    from deltalake import DeltaTable

_READER_FEATURES = {
    "columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "typeWidening-preview",
    "v2Checkpoint", "vacuumProtocolCheck", "variantType", "variantType-preview",
}  # fmt: skip
_ALTERNATIVE = "Pass its name in Spark's catalog, or a DataFrame."


def list_delta_table(
    location: Location,
    version: int | None,
    filesystem: RemoteFileSystem | None,
    storage_options: Mapping[str, str],
) -> FileTable:
    """Return the files of `version`, by default the latest. `filesystem` is None for a local table.

    Raises DataError if that version cannot be read or has no rows, and BnsparkError without deltalake.
    """
    uri = location.uri if filesystem else location.path
    description = (
        f"the Delta table {uri}" if version is None else f"version {version} of the Delta table {uri}"
    )
    with _translate_delta_errors(description):
        from deltalake import DeltaTable

        table = DeltaTable(_to_delta_uri(uri), version, dict(storage_options))
        _check_features(table, uri)
        metadata, version = table.metadata(), table.version()
        declared_schema = pa.schema(table.schema().to_arrow())
        actions = _read_add_actions(table)
        files = [
            DataFile(
                _resolve_file_path(uri, action["path"]),
                action["size_bytes"],
                action.get("partition") or dict.fromkeys(metadata.partition_columns),
                filesystem=filesystem,
            )
            for action in actions
        ]
        deleted_rows = _read_deletion_vectors(table, uri, actions, files)
    if not files:
        raise DataError(
            f"The input {uri} has no rows: version {version} of the Delta table has no data file."
        )
    check_names(declared_schema.names, "The table")
    mapping_mode = metadata.configuration.get("delta.columnMapping.mode", "none").lower()
    reader = DeltaReader(declared_schema, mapping_mode, deleted_rows)
    schema = normalize_schema(
        pa.schema(field for field in declared_schema if not is_pandas_index(field.name))
    )
    return FileTable(
        sorted(files, key=lambda file: file.path),
        select_fields(schema, metadata.partition_columns),
        partial(_create_source, reader, schema, version),
        has_declared_partition_types=True,
        snapshot={"format": "delta", "table_id": metadata.id, "version": version},
    )


@contextmanager
def _translate_delta_errors(description: str) -> Iterator[None]:
    try:
        yield
    except (BnsparkError, KeyboardInterrupt, SystemExit):
        raise
    except ModuleNotFoundError:
        raise BnsparkError(
            f"Reading {description} needs the deltalake package: pip install 'bnspark[delta]'."
        ) from None
    except BaseException as error:  # deltalake raises many types, and a Rust panic is not an Exception.
        cause = " ".join(re.sub(r"\x1b\[[\d;]*m|↳", "", str(error)).split()).rstrip(".")
        raise DataError(
            redact_secrets(f"Cannot read {description} from its transaction log: {cause}.")
        ) from None


def _to_delta_uri(uri: str) -> str:
    """Return `uri` as a URL. deltalake decodes percent escapes, even in a plain path."""
    if uri.startswith("/"):
        return "file://" + quote(uri)
    path = get_remote_path(uri)
    root = re.sub("^gcs:", "gs:", re.sub("^s3n:", "s3:", uri.removesuffix(path)))
    return root + quote(path)


def _check_features(table: DeltaTable, uri: str) -> None:
    if unsupported := set(table.protocol().reader_features or ()) - _READER_FEATURES:
        raise DataError(
            f"The Delta table {uri} requires the reader feature '{min(unsupported)}', which bnspark does not "
            f"support. {_ALTERNATIVE}"
        )


def _read_add_actions(table: DeltaTable) -> list[dict[str, Any]]:
    actions = pa.table(table.get_add_actions())
    names = [
        name
        for name in ("path", "size_bytes", "partition", "deletion_vector")
        if name in actions.schema.names
    ]
    return list(actions.select(names).to_pylist())


def _resolve_file_path(table_uri: str, encoded_path: str) -> str:
    """Return the path or URI of a data file. A shallow clone refers to its files by absolute URIs."""
    is_local, path = table_uri.startswith("/"), unquote(encoded_path)
    scheme, separator, remainder = path.partition(":/")
    if not (separator and scheme.isalnum()):
        return posixpath.join(table_uri, path)
    if is_local and scheme == "file":
        return "/" + remainder.lstrip("/")
    table_scheme, _, table_remainder = table_uri.partition("://")
    if not is_local and remainder.startswith(f"/{table_remainder.partition('/')[0]}/"):
        return f"{table_scheme}:/{remainder}"
    raise DataError(
        f"The Delta table {table_uri} refers to {redact_secrets(path)}, which is on another filesystem or in "
        f"another bucket. {_ALTERNATIVE}"
    )


def _read_deletion_vectors(
    table: DeltaTable, uri: str, actions: Sequence[Mapping[str, Any]], files: Sequence[DataFile]
) -> dict[str, np.ndarray]:
    """Return, by path, a packed bitmap of the deleted rows of each file that has a deletion vector."""
    expected_counts = {
        file.path: action["deletion_vector"]["cardinality"]
        for file, action in zip(files, actions, strict=True)
        if action.get("deletion_vector")
    }
    bitmaps, counts = {}, {}
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()) if expected_counts else ():
        for file_uri, selection in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
            path, is_deleted = _resolve_file_path(uri, file_uri), ~selection.values.to_numpy(False)
            bitmaps[path], counts[path] = np.packbits(is_deleted), int(is_deleted.sum())
    for path, expected_count in expected_counts.items():
        if counts.get(path, 0) != expected_count:
            raise DataError(
                f"The deletion vector of {path} has {counts.get(path, 0):,} rows, but the Delta log records "
                f"{expected_count:,}. {_ALTERNATIVE}"
            )
    return bitmaps


def _create_source(
    reader: DeltaReader, schema: pa.Schema, version: int, files: Sequence[DataFile], map_files: FileMapper
) -> FileSource:
    layouts = map_files(partial(_inspect_data_file, reader, version), files)
    splits = [split for layout in layouts for split in layout.splits]
    return FileSource(reader, schema, group_splits(splits, len(schema)))


def _inspect_data_file(reader: DeltaReader, version: int, file: DataFile) -> FileLayout:
    try:
        return inspect_file(reader, file)
    except DataError as error:
        if not isinstance(error.__context__, FileNotFoundError):
            raise
    raise DataError(
        f"Version {version} of the Delta table needs {file.path}, which does not exist. VACUUM removes the "
        "files of old versions, so read a later version."
    )
