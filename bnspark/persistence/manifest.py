"""manifest.json: the record of a run, and the checksums of its files."""

import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bnspark import __version__
from bnspark.core.filesystem import Location
from bnspark.core.redaction import redact_secrets
from bnspark.errors import DataError

MANIFEST = "manifest.json"
FORMAT_VERSION = 2

_UNREDACTED_KEY = "holdout"  # Contains states, which are user data even if they look like URIs.


def compute_checksum(content: bytes) -> dict[str, Any]:
    """Return the size and SHA-256 digest of `content`, as the manifest stores them."""
    return {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}


def write_manifest(run_record: Mapping[str, Any], run_id: str, files: Mapping[str, bytes]) -> bytes:
    """Return the content of manifest.json, with secrets redacted and a checksum for each of `files`."""
    manifest: dict[str, Any] = {"format_version": FORMAT_VERSION, "run": run_id}
    for key, value in run_record.items():
        manifest.setdefault(key, _to_json_value(value, redact=key != _UNREDACTED_KEY))
    manifest["files"] = {name: compute_checksum(content) for name, content in files.items()}
    return (json.dumps(manifest, indent=2, ensure_ascii=False) + "\n").encode(errors="backslashreplace")


def parse_manifest(content: bytes) -> dict[str, Any] | None:
    """Return the manifest in `content`, or None if it is not a manifest of any version."""
    try:
        manifest = json.loads(content)
    except (ValueError, RecursionError):
        return None
    if not isinstance(manifest, dict) or not isinstance(manifest.get("format_version"), int):
        return None
    return manifest


def check_version(manifest: Mapping[str, Any], directory: Location) -> None:
    """Raise DataError if the format version of `manifest` is newer than `FORMAT_VERSION`."""
    if manifest["format_version"] > FORMAT_VERSION:
        raise DataError(
            f"The result in {directory} has format version {manifest['format_version']}, which is newer than "
            f"bnspark {__version__} supports (version {FORMAT_VERSION}). Upgrade bnspark."
        )


def _to_json_value(value: Any, redact: bool) -> Any:
    """Convert `value` to strict JSON, with null for NaN and infinity."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _to_json_value(item, redact) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item, redact) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return redact_secrets(value) if redact and isinstance(value, str) else value
