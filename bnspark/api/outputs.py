"""Resolution of an output path, with the checks that protect the inputs and the output."""

import os
from collections.abc import Sequence

from bnspark.api.context import ExecutionContext
from bnspark.core.filesystem import Location
from bnspark.core.redaction import redact_secrets
from bnspark.core.result import Result
from bnspark.errors import SettingsError
from bnspark.persistence.protection import check_model_preserved
from bnspark.settings import ReadSettings, RunSettings
from bnspark.storage.locations import Uri, get_local_path, normalize_root, translate_os_errors


def resolve_output(
    uri: Uri, context: ExecutionContext, *, input_path: str | None = None, results: Sequence[Result] = ()
) -> Location:
    """Return the location of the output `uri`.

    Raises SettingsError if the output overlaps `input_path` or the stored files of one of `results`, or if it
    is on a disk that is deleted when the job ends.
    """
    output = context.resolve_location(uri)
    with translate_os_errors(SettingsError, "write to", output):
        for result in results:
            check_model_preserved(result, output)
        _check_persistent(output, context)
        if input_path is not None:
            _check_disjoint(output, input_path, context)
    return output


def get_input_path(data: object, settings: ReadSettings) -> str | None:
    """Return the path, glob or URI that `data` names, or None for any other input."""
    return os.fspath(data) if isinstance(data, str | os.PathLike) and settings.format != "table" else None


def check_overwrite_applies(output: Uri | None, settings: RunSettings) -> None:
    """Raise SettingsError if `overwrite` is set without an output."""
    if output is None and settings.overwrite:
        raise SettingsError("`overwrite` applies only when there is an output.")


def _check_persistent(output: Location, context: ExecutionContext) -> None:
    if not normalize_root(output.root) and (driver := context.find_ephemeral_driver(output.path)):
        raise SettingsError(
            f"The output {output} is on the local disk of the {driver}, and would be lost when the job ends. "
            "Use a URI on shared storage, such as s3a:// or hdfs://, or a path on a mounted network volume."
        )


def _check_disjoint(output: Location, input_path: str, context: ExecutionContext) -> None:
    """Reject an output that contains the input, or that a later run would read as part of the input."""
    from bnspark.sources.globs import expand_glob, is_glob
    from bnspark.sources.transactions import split_table_version

    if get_local_path(input_path) is None and not output.root:
        return
    source = context.resolve_location(input_path, local_first=True)
    if normalize_root(source.root) != normalize_root(output.root):
        return
    patterns = [source.path] if source.get_status() else []
    table_path, version = split_table_version(source.path)
    if version is not None and not patterns:
        patterns.append(table_path.rstrip("/"))
    if is_glob(source.path):
        patterns += expand_glob(source.path)
    for pattern in patterns:
        if relation := _describe_overlap(output.path, pattern):
            raise SettingsError(
                f"The output {output} {relation} the input {redact_secrets(input_path)}. "
                "Choose another output."
            )


def _describe_overlap(output_path: str, input_pattern: str) -> str | None:
    from bnspark.sources.globs import compile_segment

    names, globs = (path.strip("/").split("/") for path in (output_path, input_pattern))
    pairs = zip(names, globs, strict=False)
    if not all(name == glob or compile_segment(glob).match(name) for name, glob in pairs if name):
        return None
    if len(names) <= len(globs):
        return "holds"
    is_hidden = any(name.startswith(("_", ".")) for name in names[len(globs) :])  # Readers skip these names.
    return None if is_hidden else "lies inside"
