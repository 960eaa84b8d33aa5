"""Atomic publishing of a result: a concurrent reader gets the previous result or the new one.

1. Write the run directory and a staged copy of its files. A full disk fails here, before any visible change.
2. Commit, by writing one empty marker.
3. Move the staged copies to the top level. manifest.json is removed first and restored last.
4. Remove old runs.

Unlike `storage.replacement`, this never renames a directory, so there is nothing to roll back.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from bnspark.core.filesystem import Location
from bnspark.core.result import Result
from bnspark.errors import BnsparkError, SettingsError
from bnspark.persistence.cpt_table import ROW_GROUP_SIZE
from bnspark.persistence.manifest import MANIFEST, check_version, parse_manifest, write_manifest
from bnspark.persistence.runs import RUNS, Commit, generate_run_id, get_current_commit, remove_old_runs
from bnspark.persistence.tables import TABLES, list_table_parts
from bnspark.storage.locations import translate_os_errors
from bnspark.storage.staging import check_overwrite, check_writable, remove_on_exit

RESULT_FILES = (MANIFEST, *(f"{table}.parquet" for table in TABLES), "network.bif", "report.html")


def check_output(directory: Location, overwrite: bool) -> None:
    """Raise SettingsError if `publish_result` cannot or must not write to `directory`."""
    with translate_os_errors(SettingsError, "write to", directory):
        _check_replaceable(directory, overwrite)
        if (directory / RUNS).get_status():
            check_writable(directory / RUNS)
        check_writable(directory)


def publish_result(
    result: Result, directory: Location, overwrite: bool, extras: Iterable[tuple[str, bytes]] = ()
) -> None:
    """Write the tables of `result`, and `extras`: names such as report.html, each with its content.

    Raises SettingsError if `directory` must not be replaced, and BnsparkError if a write fails.
    """
    run = generate_run_id()
    files = {f"{name}.parquet": _serialize_table(parts) for name, parts in list_table_parts(result).items()}
    files |= extras
    files[MANIFEST] = write_manifest(_build_run_record(result), f"{RUNS}/{run}", files)
    with translate_os_errors(BnsparkError, "write the result to", directory):
        _check_replaceable(directory, overwrite)
        copies = directory / RUNS / generate_run_id()
        with remove_on_exit(copies):
            _write_files(copies, files)
            commit = _commit_run(directory, run, files, overwrite)
            with translate_os_errors(
                BnsparkError, "refresh the top-level copies of the committed result in", directory
            ):
                _refresh_copies(directory, commit, copies)
        remove_old_runs(directory)


def _build_run_record(result: Result) -> dict[str, Any]:
    """Return the manifest of `result`, with the parents of each tabular approximation if there are any."""
    names = result.network.names
    record = {key: value for key, value in result.manifest.items() if key != "tabular_approximations"}
    if result.dynamics:
        record["dynamics"] = asdict(result.dynamics)
    if result.approximations:
        record["tabular_approximations"] = {
            names[child]: [names[parent] for parent in approximation.parents]
            for child, approximation in sorted(result.approximations.items())
        }
    return record


def _serialize_table(parts: Iterator[pa.Table]) -> bytes:
    sink, table = pa.BufferOutputStream(), next(parts)
    # A dictionary of mostly distinct floats takes ten times as long to write as the floats.
    dictionary_columns = [
        f"{field.name}.list.element" if field.type.num_fields else field.name
        for field in table.schema
        if not pa.types.is_floating(field.type)
    ]
    # Without Arrow's schema, every reader sees plain strings and lists, not dictionaries.
    with pq.ParquetWriter(
        sink, table.schema, use_dictionary=dictionary_columns, store_schema=False, write_statistics=False
    ) as writer:
        for part in chain([table], parts):
            writer.write_table(part, ROW_GROUP_SIZE)
    return bytes(sink.getvalue().to_pybytes())


def _write_files(directory: Location, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (directory / name).write(content)


def _check_replaceable(directory: Location, overwrite: bool) -> Commit | None:
    """Return the commit that a new run would supersede. Raises SettingsError if none may be written."""
    status = directory.get_status()
    if status and not status.is_directory:
        raise SettingsError(f"The output {directory} is a file. A result needs a directory.")
    # List the files before the commits, so that a concurrent writer's copies are not taken for foreign files.
    entries = [entry for entry in directory.list_directory() if entry.name in RESULT_FILES]
    current = get_current_commit(directory)
    manifest = None
    with suppress(FileNotFoundError, IsADirectoryError):
        manifest = parse_manifest((directory / MANIFEST).read())
    is_result = current is not None or (manifest is not None and "run" in manifest and "files" in manifest)
    foreign_names = [entry.name for entry in entries if entry.is_directory or not is_result]
    check_overwrite(directory, overwrite, has_content=is_result, foreign_names=foreign_names)
    if manifest and manifest.get("run") == f"{RUNS}/{directory.name}" and directory.parent.name == RUNS:
        raise SettingsError(f"{directory} is a run directory, which never changes. Choose another output.")
    if manifest:
        check_version(manifest, directory)
    return current


def _commit_run(directory: Location, run: str, files: Mapping[str, bytes], overwrite: bool) -> Commit:
    commit = None
    try:
        _write_files(directory / RUNS / run, files)
        previous = _check_replaceable(directory, overwrite)
        commit = Commit(previous.number + 1 if previous else 1, run)
        (directory / RUNS / commit.marker).write(b"")
    except BaseException:
        with suppress(OSError):
            if commit is None or (directory / RUNS / commit.marker).get_status() is None:
                (directory / RUNS / run).remove_path()
        raise
    return commit


def _refresh_copies(directory: Location, commit: Commit, copies: Location) -> None:
    """Move the current run's files to the top level.

    Each writer checks afterwards that its commit is still current, and otherwise repeats with the newer run.
    The last writer therefore leaves a consistent set.
    """
    while True:
        if get_current_commit(directory) == commit:
            names = {entry.name for entry in copies.list_directory()}
            for name in [MANIFEST, *(name for name in RESULT_FILES if name not in names)]:
                (directory / name).remove_path()
            for name in sorted(names - {MANIFEST}):
                (copies / name).move_path(directory / name)
            if get_current_commit(directory) == commit:
                (copies / MANIFEST).move_path(directory / MANIFEST)
        current = get_current_commit(directory)
        if current is None or current == commit:
            return
        commit = current
        copies.remove_path()
        run = directory / RUNS / commit.run
        with suppress(FileNotFoundError):  # The run was removed; the next iteration detects that.
            _write_files(
                copies,
                {
                    entry.name: (run / entry.name).read()
                    for entry in run.list_directory()
                    if entry.name[0] != "."
                },
            )
