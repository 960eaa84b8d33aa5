"""Recognition of a Delta table's path, with an optional version as in `events@v12`."""

from collections.abc import Callable

from bnspark.core.filesystem import Location
from bnspark.core.redaction import redact_secrets
from bnspark.errors import DataError, SettingsError
from bnspark.settings import ReadSettings
from bnspark.sources.file_table import FileTable
from bnspark.sources.formats import reject_csv_options
from bnspark.sources.transactions import DELTA_LOG, split_table_version
from bnspark.storage.locations import normalize_root, translate_os_errors
from bnspark.storage.uris import parse_arrow_uri

type LocationResolver = Callable[[str], Location]


def find_delta_table(
    name: str, settings: ReadSettings, resolve_location: LocationResolver, *, can_search: bool = True
) -> FileTable | None:
    """Return the Delta table whose root directory `name` is, or None if it is another input.

    Without `can_search`, the filesystem is accessed only if `format` or a version suffix implies Delta.
    Raises DataError if the table cannot be read, or if one is implied and `name` is not one.
    """
    table_name, version = split_table_version(name)
    is_implied = settings.format == "delta" or version is not None
    if settings.format not in (None, "delta") or not (can_search or is_implied):
        return None
    try:
        with translate_os_errors(DataError, "read", name):
            location = resolve_location(name)
            if version is not None and location.get_status():  # A path that exists is taken literally.
                table_name, version, is_implied = name, None, settings.format == "delta"
            elif version is not None:
                location = resolve_location(table_name)
            has_log = (location / DELTA_LOG).get_status() is not None
    except (DataError, SettingsError):
        if is_implied:
            raise
        return None  # File discovery reports the error, unless `name` is a glob or a catalog table's name.
    if has_log:
        reject_csv_options(settings, f"{location} is a Delta table")
        return _list_table(table_name, location, version)
    if is_implied:
        raise DataError(
            f"The input {redact_secrets(table_name)} is not a Delta table: it has no {DELTA_LOG}."
        )
    return None


def _list_table(name: str, location: Location, version: int | None) -> FileTable:
    from bnspark.sources.delta import list_delta_table
    from bnspark.storage.arrow import open_arrow_filesystem

    if not normalize_root(location.root):
        return list_delta_table(location, version, None, {})
    uri = parse_arrow_uri(name)
    if uri is None or not uri.has_options:
        uri = parse_arrow_uri(location.uri)  # Hadoop may have supplied the scheme or the authority.
    if uri is None:
        raise DataError(
            f"{location} is a Delta table on a filesystem that only Hadoop can open. Pass its name in "
            "Spark's catalog, or a DataFrame."
        )
    filesystem = open_arrow_filesystem(uri)
    region_options = {"AWS_REGION": filesystem.region} if filesystem.region else {}
    return list_delta_table(location, version, filesystem, region_options | uri.build_delta_options())
