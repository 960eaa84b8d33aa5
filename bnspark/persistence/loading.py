"""Loading of a result directory or a network file. No content is executed or unpickled."""

import warnings
from collections.abc import Mapping
from dataclasses import replace

from bnspark.core.filesystem import Location
from bnspark.core.graph.records import Arc
from bnspark.core.network import Network
from bnspark.core.result import Result, TabularApproximation
from bnspark.core.variables import ColumnEncoding
from bnspark.errors import PACKAGE_PREFIX, AnswerWarning, DataError
from bnspark.persistence.approximation import SampledApproximations, describe_approximations
from bnspark.persistence.manifest import MANIFEST, check_version, compute_checksum, parse_manifest
from bnspark.persistence.manifest_schema import find_invalid_key
from bnspark.persistence.runs import RUNS, get_current_commit
from bnspark.storage.locations import translate_os_errors


def load_result(location: Location, encoding: str | None = None, file_name: str | None = None) -> Result:
    """Return the result at `location`. Raises DataError if it is missing, damaged or malformed.

    `encoding` and `file_name` apply to a network file. The suffix of `file_name`, by default the name of
    `location`, selects the format.
    """
    with translate_os_errors(DataError, "read the model", location):
        status = location.get_status()
        if status is None:
            raise DataError(f"The model {location} does not exist.")
        if status.is_directory:
            return replace(_load_directory(location), source_uri=location.uri)
        from bnspark.persistence.formats import read_network_file

        file = read_network_file(file_name or location.name, location.read(), encoding)
    for message in file.warnings:
        warnings.warn(message, AnswerWarning, skip_file_prefixes=(PACKAGE_PREFIX,))
    notes = list(file.warnings)
    if names := [file.network.names[child] for child in file.approximations]:
        notes.append(
            f"{describe_approximations(names)} Answers use their exact CPDs, which the file also holds."
        )
    return replace(
        create_result(file.network, file.columns, file.approximations),
        manifest={"notes": notes} if notes else {},
        source_uri=location.uri,
        decision_problem=file.decision_problem,
    )


def create_result(
    network: Network,
    columns: tuple[ColumnEncoding, ...] = (),
    approximations: Mapping[int, TabularApproximation] | None = None,
) -> Result:
    """Return a result for `network`, which has no counts or training statistics."""
    from bnspark.core.graph.equivalence import find_compelled_arcs

    compelled = find_compelled_arcs(network.parents)
    pairs = sorted((source, target) for target, family in enumerate(network.parents) for source in family)
    return Result(
        network,
        columns=columns or tuple(map(ColumnEncoding, network.names, network.states)),
        arcs=tuple(Arc(*pair, pair in compelled) for pair in pairs),
        approximations=SampledApproximations(network, approximations or {}) or {},
    )


def _load_directory(directory: Location) -> Result:
    """Load the current run. A directory without commits is a run directory or a copy of its files."""
    manifest_bytes = (directory / MANIFEST).read_if_exists()
    if manifest_bytes and (manifest := parse_manifest(manifest_bytes)):
        check_version(manifest, directory)  # A later format may store its runs differently.
    commit = get_current_commit(directory)
    if commit is None and manifest_bytes is None:
        raise DataError(f"{directory} holds no bnspark result: it has no {MANIFEST} and no committed run.")
    while True:
        try:
            return _load_run(directory / RUNS / commit.run if commit else directory)
        except DataError:
            attempted, commit = commit, get_current_commit(directory)
            if commit == attempted:  # Otherwise a writer removed the run during the read.
                raise


def _load_run(run: Location) -> Result:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from bnspark.persistence.tables import TABLES, list_required_tables, read_result

    manifest = parse_manifest((run / MANIFEST).read_if_exists() or b"")
    if manifest is not None:
        check_version(manifest, run)
    if manifest is None or not isinstance(manifest.get("files"), dict):
        raise _create_damage_error(run, f"{MANIFEST} is missing or is not a bnspark manifest")
    if (invalid_key := find_invalid_key(manifest)) is not None:
        raise _create_damage_error(run, f"the value of '{invalid_key}' in {MANIFEST} has the wrong type")
    required = set(list_required_tables(manifest)) - ({"cpds"} if manifest["format_version"] == 1 else set())
    files = {}
    try:
        for table in TABLES:
            name = f"{table}.parquet"
            if table not in required and name not in manifest["files"]:
                continue
            content = (run / name).read_if_exists()
            if content is None or compute_checksum(content) != manifest["files"].get(name):
                raise _create_damage_error(
                    run, f"{name} " + ("is missing" if content is None else "fails its checksum")
                )
            files[table] = pq.ParquetFile(pa.BufferReader(content))
        return read_result(files, manifest)
    except DataError:
        raise
    except (KeyError, TypeError, ValueError, pa.ArrowException) as error:
        raise _create_damage_error(run, f"its tables are inconsistent ({error})") from None


def _create_damage_error(run: Location, cause: str) -> DataError:
    return DataError(f"The result in {run} is damaged: {cause}. Restore it from a copy, or learn it again.")
