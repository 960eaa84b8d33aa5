"""Commit protocols: directories in which a data file need not belong to the table."""

import json
import re
from collections.abc import Callable, Collection, Iterable

from bnspark.errors import DataError

ICEBERG_DIRECTORY = "metadata"
STREAMING_LOG = "_spark_metadata"
DELTA_LOG = "_delta_log"
LOG_DIRECTORIES = {DELTA_LOG: "Delta", ".hoodie": "Hudi", STREAMING_LOG: "Structured Streaming"}
TABLE_MARKERS = {**LOG_DIRECTORIES, "_orc_acid_version": "Hive ACID", ICEBERG_DIRECTORY: "Iceberg"}
_ICEBERG_FILE = re.compile(r".*\.metadata\.json(\.gz)?|version-hint\.text")
_VERSIONED_NAME = re.compile(r"(.+)@v([0-9]{1,18})/?(\?[a-z_]+=.*)?", re.DOTALL)  # A URI may have options.
_TRANSACTION_ID = re.compile(r"-tid-(\d+)-")
_COMMIT_MARKER = re.compile(r"_committed_(\d+)")


def has_iceberg_metadata(names: Iterable[str]) -> bool:
    return any(map(_ICEBERG_FILE.fullmatch, names))


def create_table_format_error(directory: str, marker: str) -> DataError:
    delta_hint = f' To read the entire table, pass {directory} with `format="delta"`.' * (marker == DELTA_LOG)
    return DataError(
        f"{directory} has the transaction log ({marker}) of the {TABLE_MARKERS[marker]} table format, so its "
        "files may contain rows that are not in the table. Pass its name in Spark's catalog, or a DataFrame."
        + delta_hint
    )


def split_table_version(name: str) -> tuple[str, int | None]:
    """Return `name` without the suffix `@vN`, which selects version N of a Delta table, and N."""
    match = _VERSIONED_NAME.fullmatch(name)
    return (match[1] + (match[3] or ""), int(match[2])) if match else (name, None)


def get_transaction_id(name: str) -> str | None:
    """Return the Databricks transaction that wrote the file `name`."""
    match = _TRANSACTION_ID.search(name)
    return match[1] if match else None


def find_uncommitted_files(
    directory: str, names: Collection[str], read_file: Callable[[str], bytes | None]
) -> set[str]:
    """Return the `names` in `directory` that Databricks' commit protocol excludes from the table.

    Transaction N writes `_started_N`, data files with `-tid-N-` in their names, and then `_committed_N`,
    which lists the files that it added and removed. `read_file` returns None if it cannot open a marker.
    """
    transaction_ids = {name: transaction_id for name in names if (transaction_id := get_transaction_id(name))}
    commits = {
        match[1]: read_file(f"{directory}/{match[0]}")
        for match in map(_COMMIT_MARKER.fullmatch, names)
        if match
    }
    if len(commits) > 1 and None in commits.values():
        raise DataError(
            f"{directory} has several Databricks commits (_committed_N), and Spark Connect cannot read which "
            "files they removed. Pass the table's name in Spark's catalog, or a DataFrame."
        )
    excluded: set[str] = set()
    added: dict[str, set[str]] = {}
    for transaction_id, content in commits.items():
        try:
            changes = json.loads(content or "{}")
            excluded.update(changes.get("removed", ()))
            if "added" in changes:
                added[transaction_id] = set(changes["added"])
        except (ValueError, TypeError, AttributeError):
            raise DataError(f"{directory}/_committed_{transaction_id} is not valid JSON.") from None
    for name, transaction_id in transaction_ids.items():
        is_pending = transaction_id not in commits and f"_started_{transaction_id}" in names
        is_failed_attempt = transaction_id in added and name not in added[transaction_id]
        if is_pending or is_failed_attempt:
            excluded.add(name)
    return excluded
